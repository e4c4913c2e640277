/* Rules for the look-up table. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

#define FIELD(name) rcc_task_field(task, name)

enum { STEP = 32, HALF_RANGE = 16384 };

static bool has_known_geometry(const struct rcc_task_state *task)
{
    return task->values[DPU_LUT_CFG] == 0x68 && task->values[DPU_LUT_INFO] == 0x50500 &&
           FIELD(DPU_LUT_LE_START_LUT_LE_START) == -HALF_RANGE &&
           FIELD(DPU_LUT_LO_END_LUT_LO_END) == HALF_RANGE && !task->values[DPU_LUT_LE_END] &&
           !task->values[DPU_LUT_LO_START];
}

/* MINUS_EXP is subtracted from an fp16 exponent without regard to zero. */
static bool can_give_zero(const struct rcc_core_state *core, int64_t offset)
{
    for (int table = 0; table < 2; table++) {
        for (int j = 0; j + 1 < RCC_LUT_ENTRIES; j++) {
            int64_t from = core->lut[table][j] + offset, to = core->lut[table][j + 1] + offset;
            for (int step = 0; from * to <= 0 && step <= STEP; step++)
                if (from + (((to - from) * step) >> 5) == 0)
                    return true;
        }
    }
    return false;
}

void rcc_check_lut(struct rcc_verifier *v, const struct rcc_task_state *task)
{
    const struct rcc_core_state *core = v->core;
    rcc_require(v, !core->loads_lut || !v->ping_pong_chain, RCC_RULE_LUT_PING_PONG,
                "it loads the LUT in a chain with ping-pong on");
    if (!rcc_uses_lut(task))
        return;
    rcc_require(v, has_known_geometry(task), RCC_RULE_DATAPATH,
                "the LUT has another geometry than two tables of 512 steps about 0");
    bool is_loaded = core->lut_filled[0] == RCC_LUT_ENTRIES && core->lut_filled[1] == RCC_LUT_ENTRIES;
    rcc_require(v, is_loaded || !v->knows_history, RCC_RULE_LUT_LOADED,
                "it uses the LUT, which its job has not loaded whole");
    if (is_loaded && FIELD(DPU_OUT_CVT_SHIFT_MINUS_EXP) && FIELD(DPU_DATA_FORMAT_OUT_PRECISION) == RCC_FP16)
        rcc_require(v, !can_give_zero(core, FIELD(DPU_OUT_CVT_OFFSET_OUT_CVT_OFFSET)), RCC_RULE_LUT_ZERO,
                    "the table can give exactly zero while MINUS_EXP is set");
}
