/* From kernels to a schedule. */
#pragma once

#include "compiler/cost/tiling.h"
#include "ir/kernel/kernels.h"
#include "ir/schedule/schedule.h"

/* Picks layouts, tiles, banks, cores, chains and offsets for every entry point. No choice here changes a
 * result. Returns NULL after reporting. */
struct rcc_schedule *rcc_plan(struct rcc_ctx *ctx, struct rcc_program *programs, enum rcc_target target,
                              struct rcc_search *search);
