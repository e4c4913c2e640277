/* Runs host steps. Results are the same bytes for every instruction set and number of threads. */
#pragma once

#include "ir/host/step.h"
#include "runtime/host/pool.h"

enum rcc_host_isa { RCC_HOST_ISA_BEST, RCC_HOST_ISA_PORTABLE };

/* Never changes once made, so any number of instances may run it at once. */
struct rcc_host_plan;

/* The step must have passed rcc_host_step_fault. The struct is copied; the arrays that it points to must
 * outlive the plan. NULL if memory runs out. */
struct rcc_host_plan *rcc_host_prepare(const struct rcc_host_step *step, enum rcc_host_isa isa);
void rcc_host_plan_destroy(struct rcc_host_plan *plan);

/* Bytes that a run on `pool` needs, at any alignment. One workspace of the largest size serves every step. */
size_t rcc_host_workspace_size(const struct rcc_host_plan *plan, const struct rcc_pool *pool);

enum rcc_host_status {
    RCC_HOST_OK,
    RCC_HOST_BAD_INDEX,
    RCC_HOST_DIVISION_BY_ZERO,
    RCC_HOST_OVERFLOW,
    RCC_HOST_TOO_MANY
};

struct rcc_host_result {
    enum rcc_host_status status;
    int64_t index, bound; /* of RCC_HOST_BAD_INDEX and RCC_HOST_TOO_MANY */
    unsigned non_finite;  /* a bit for each enum rcc_guard_kind that met an infinity or a NaN */
};

/* `buffers` holds the address of each buffer. Allocates nothing. After a failure, the outputs are garbage. */
struct rcc_host_result rcc_host_run(const struct rcc_host_plan *plan, uint8_t *const *buffers,
                                    struct rcc_pool *pool, void *workspace);
