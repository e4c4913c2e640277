/* What no board has been shown to do right. A bundle may do it in a task that it grades as derived. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum { FEWEST_LOOKUPS_ON_ROCKET = 4096 };

static bool has_negative_entry(const struct rcc_core_state *core)
{
    for (int table = 0; table < 2; table++)
        for (int j = 0; j < core->lut_filled[table]; j++)
            if (core->lut[table][j] < 0)
                return true;
    return false;
}

static void check_lookup(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    rcc_require(v, !FIELD(DPU_OUT_CVT_SHIFT_MINUS_EXP) || !has_negative_entry(v->core), RCC_RULE_LUT_SIGNED,
                "its table has negative entries while MINUS_EXP is set");
    if (!(v->drivers & RCC_TARGET_ROCKET))
        return;
    rcc_require(v, v->core->loads_lut, RCC_RULE_LUT_RELOAD,
                "it uses an earlier task's table, and rocket may run it");
    int64_t elements = (FIELD(DPU_DATA_CUBE_WIDTH_WIDTH) + 1) * (FIELD(DPU_DATA_CUBE_HEIGHT_HEIGHT) + 1) *
                       (FIELD(DPU_DATA_CUBE_CHANNEL_CHANNEL) + 1);
    rcc_require(v, rcc_is_convolution(task) || elements >= FEWEST_LOOKUPS_ON_ROCKET, RCC_RULE_LUT_SMALL,
                "it looks up only %" PRId64 " elements, and rocket may run it", elements);
}

static void check_pooling(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    int64_t across = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_WIDTH) + 1,
            down = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_HEIGHT) + 1;
    int64_t stride_x = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_WIDTH) + 1,
            stride_y = FIELD(PPU_POOLING_KERNEL_CFG_KERNEL_STRIDE_HEIGHT) + 1;
    int64_t width = FIELD(PPU_DATA_CUBE_IN_WIDTH_CUBE_IN_WIDTH) + 1,
            height = FIELD(PPU_DATA_CUBE_IN_HEIGHT_CUBE_IN_HEIGHT) + 1;
    rcc_require(v, (stride_x >= across && stride_y >= down) || width <= (rcc_max(across, down) < 5 ? 34 : 20),
                RCC_RULE_POOL_MARGIN, "its windows overlap on a map %" PRId64 " wide", width);
    rcc_require(v,
                FIELD(PPU_DATA_CUBE_OUT_WIDTH_CUBE_OUT_WIDTH) * stride_x + across >=
                        FIELD(PPU_POOLING_PADDING_CFG_PAD_LEFT) + width &&
                    FIELD(PPU_DATA_CUBE_OUT_HEIGHT_CUBE_OUT_HEIGHT) * stride_y + down >=
                        FIELD(PPU_POOLING_PADDING_CFG_PAD_TOP) + height,
                RCC_RULE_POOL_MARGIN, "it is given a last row or column that no window reads");
}

/* Any task of one core may run beside any of another in the same stage, or in an item that is not waited for.
 */
static void check_weight_buffer(struct rcc_verifier *v, uint64_t buffer)
{
    bool is_shared = true;
    for (int core = 0; core < RCC_CORES; core++) {
        const struct rcc_weight_fetch *other = &v->cores[core].f16_weights;
        is_shared &=
            core == v->place || other->stage != v->stage || (other->buffer == buffer && !other->has_others);
        const struct rcc_fetching_items *items = &v->f16_fetches[core];
        is_shared &=
            !v->moment || (items->buffer == buffer ? items->other : items->latest) <= v->moment->seen[core];
    }
    if (v->moment) {
        struct rcc_fetching_items *items = &v->f16_fetches[v->place];
        *items = (struct rcc_fetching_items){buffer, v->moment->seen[v->place],
                                             items->buffer == buffer ? items->other : items->latest};
    }
    rcc_require(v, is_shared, RCC_RULE_WEIGHT_BUFFERS,
                "it fetches fp16 weights from %s, while another core may fetch them from another buffer",
                v->buffers[buffer].name);
    struct rcc_weight_fetch *own = &v->core->f16_weights;
    if (own->stage != v->stage)
        *own = (struct rcc_weight_fetch){v->stage, buffer, false};
    own->has_others |= own->buffer != buffer;
}

void rcc_check_unshown(struct rcc_verifier *v, const struct rcc_binding *bindings)
{
    const struct rcc_task_state *task = &v->core->task;
    if (task->enable & RCC_ENABLE_PPU)
        check_pooling(v, task);
    if (rcc_uses_lut(task))
        check_lookup(v, task);
    /* On rocket no two cores share any buffer, and boards run that without trouble. */
    if (v->drivers & RCC_TARGET_RKNPU && rcc_is_convolution(task) &&
        FIELD(CNA_CONV_CON1_IN_PRECISION) == RCC_FP16 && bindings[CNA_DCOMP_ADDR0].is_bound)
        check_weight_buffer(v, bindings[CNA_DCOMP_ADDR0].buffer);
}
