#include "runtime/steps.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/error.h"
#include "runtime/host/curve_table.h"

regcc_status rcc_steps_prepare(const struct rcc_bundle *bundle, const struct rcc_step_record *records,
                               size_t count, struct rcc_steps *out_steps, regcc_error *error)
{
    *out_steps = (struct rcc_steps){bundle, records, calloc(count + 1, sizeof(struct rcc_host_plan *)), 0};
    if (!out_steps->plans)
        return rcc_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        struct rcc_host_step step = rcc_bundle_step(bundle, &records[i]);
        out_steps->plans[i] = rcc_host_prepare(&step, RCC_HOST_ISA_BEST);
        if (!out_steps->plans[i])
            return rcc_no_memory(error);
        out_steps->count++;
    }
    rcc_host_tabulate(out_steps->plans, count);
    return REGCC_OK;
}

void rcc_steps_free(struct rcc_steps *steps)
{
    for (size_t i = 0; i < steps->count; i++)
        rcc_host_plan_destroy(steps->plans[i]);
    free(steps->plans);
}

void *rcc_steps_workspace(const struct rcc_steps *steps, const struct rcc_pool *pool)
{
    size_t largest = 1;
    for (size_t i = 0; i < steps->count; i++) {
        size_t size = rcc_host_workspace_size(steps->plans[i], pool);
        largest = size > largest ? size : largest;
    }
    return malloc(largest);
}

regcc_status rcc_steps_run(const struct rcc_steps *steps, struct rcc_span which, uint8_t *const *buffers,
                           struct rcc_pool *pool, void *workspace, bool *brought_non_finite,
                           regcc_error *error)
{
    for (uint32_t i = which.first; i < which.first + which.count; i++) {
        struct rcc_host_result result = rcc_host_run(steps->plans[i], buffers, pool, workspace);
        const char *node = rcc_bundle_name(steps->bundle, steps->records[i].name);
        *brought_non_finite |= result.non_finite >> RCC_GUARD_STRAND_START & 1;
        if (!result.status && result.non_finite >> RCC_GUARD_STRAND_END & 1 && !*brought_non_finite)
            result.status = RCC_HOST_OVERFLOW;
        if (!result.status && result.non_finite >> RCC_GUARD_ROUNDING & 1)
            return RCC_FAIL(error, REGCC_OUT_OF_RANGE,
                            "node '%s' has a NaN or an infinity on these inputs, which int8 cannot hold; "
                            "check the inputs that it comes from, or compile without --quantize int8",
                            node);
        switch (result.status) {
        case RCC_HOST_OK:
            break;
        case RCC_HOST_BAD_INDEX:
            return RCC_FAIL(error, REGCC_BAD_DATA,
                            "node '%s' got the index %" PRId64 " into %" PRId64
                            " items; check the inputs that it comes from",
                            node, result.index, result.bound);
        case RCC_HOST_TOO_MANY:
            return RCC_FAIL(error, REGCC_BAD_DATA,
                            "node '%s' counted %" PRId64 ", but its bound is %" PRId64
                            "; compile with a larger one",
                            node, result.index, result.bound);
        case RCC_HOST_DIVISION_BY_ZERO:
            return RCC_FAIL(error, REGCC_BAD_DATA,
                            "node '%s' divided an integer by 0; check the inputs that the divisor comes from",
                            node);
        case RCC_HOST_OVERFLOW:
            return RCC_FAIL(error, REGCC_OUT_OF_RANGE,
                            "node '%s' overflowed fp16 on these inputs; compile with --overflow avoid, "
                            "which keeps it in fp32",
                            node);
        }
    }
    return REGCC_OK;
}
