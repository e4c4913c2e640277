/* A hand-built bundle that uses all that the runtime offers: three cores, a chain, host steps, prepared
 * weights, state and two entry points, "m4" and "m8".
 *
 *     input  x: f16[M, 32], divisor: i32[1]
 *     output y: f16[3, M, 32]    x with its columns rotated by 3, by 2, and by 2 and doubled
 *     output total: i32[1]       state that grows by 12 / divisor in each run */
#pragma once

#include "ir/bundle/bundle.h"
#include "ir/schedule/schedule.h"

enum { SHIFT_COLS = 32, SHIFT_TASKS = 8, SHIFT_JOBS = 6 };

/* Core 1's second job does its task `repeats` more times. */
struct rcc_schedule *shift_schedule(struct rcc_ctx *ctx, int repeats);

/* Writes a file of that name in the test's folder, and returns its path. `edit` may be NULL. */
const char *shift_bundle_write(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, const char *name,
                               void (*edit)(struct rcc_bundle *bundle));

void shift_fill_input(uint16_t *x, int rows, int seed);
bool shift_output_is_right(const uint16_t *x, const uint16_t *y, int rows);
