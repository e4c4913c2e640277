/* No raw output of the LUT is published. These rules reproduce the errors that gregordinary/rocket-userspace
 * and oRKLLM/ork-driver measured on boards, and are not known to be exact. */
#include <math.h>

#include "runtime/sim/dpu.h"

void rcc_sim_lut_access(struct rcc_sim_core *core, enum rcc_reg reg, uint32_t value, bool tasks_overlap)
{
    struct rcc_sim_lut *lut = &core->lut;
    if (reg == DPU_LUT_ACCESS_CFG) {
        lut->writing = rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_ACCESS_TYPE, value);
        lut->table = (int)rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_TABLE_ID, value);
        lut->address = (int)rcc_field_get(DPU_LUT_ACCESS_CFG_LUT_ADDR, value);
    } else if (lut->writing && tasks_overlap) {
        rcc_sim_halt(core, RCC_SIM_BAD_PROGRAM, reg,
                     "loading the LUT in a chain with ping-pong on stalls at random");
    } else if (lut->writing && lut->address >= RCC_SIM_LUT_ENTRIES) {
        rcc_sim_halt(core, RCC_SIM_UNMODELLED, reg, "entry %d is past the end of the table", lut->address);
    } else if (lut->writing) {
        lut->loaded_count += !lut->loaded[lut->table][lut->address];
        lut->loaded[lut->table][lut->address] = true;
        lut->entries[lut->table][lut->address++] = (int16_t)value;
    }
}

static double slope(struct rcc_sim_core *core, enum rcc_field scale, enum rcc_field shift)
{
    return ldexp((int16_t)rcc_sim_get(core, scale), -rcc_sim_get(core, shift));
}

bool rcc_sim_lut_decode(struct rcc_sim_core *core, struct rcc_sim_lookup *out_lookup)
{
    static const enum rcc_field zero[] = {DPU_LUT_CFG_LUT_CAL_SEL,   DPU_LUT_CFG_LUT_UFLOW_PRIORITY,
                                          DPU_LUT_CFG_LUT_EXPAND_EN, DPU_LUT_CFG_LUT_ROAD_SEL,
                                          DPU_LUT_LE_END_LUT_LE_END, DPU_LUT_LO_START_LUT_LO_START};
    if (core->lut.loaded_count < 2 * RCC_SIM_LUT_ENTRIES)
        return rcc_sim_halt(core, RCC_SIM_MISSING_STATE, DPU_EW_CFG,
                            "the task uses the LUT, but this core holds only %d of its %d entries",
                            core->lut.loaded_count, 2 * RCC_SIM_LUT_ENTRIES);
    rcc_sim_only(core, DPU_LUT_CFG_LUT_HYBRID_PRIORITY, 1);
    rcc_sim_only(core, DPU_LUT_CFG_LUT_OFLOW_PRIORITY, 1);
    rcc_sim_only(core, DPU_LUT_CFG_LUT_LO_LE_MUX, 2);
    rcc_sim_only(core, DPU_LUT_INFO_LUT_LE_INDEX_SELECT, RCC_SIM_LUT_STEP_BITS);
    rcc_sim_only(core, DPU_LUT_INFO_LUT_LO_INDEX_SELECT, RCC_SIM_LUT_STEP_BITS);
    rcc_sim_only(core, DPU_LUT_LE_START_LUT_LE_START, -RCC_SIM_LUT_HALF_RANGE);
    rcc_sim_only(core, DPU_LUT_LO_END_LUT_LO_END, RCC_SIM_LUT_HALF_RANGE);
    *out_lookup =
        (struct rcc_sim_lookup){.lut = &core->lut,
                                .under_slope = slope(core, DPU_LUT_LE_SLOPE_SCALE_LUT_LE_SLOPE_UFLOW_SCALE,
                                                     DPU_LUT_LE_SLOPE_SHIFT_LUT_LE_SLOPE_UFLOW_SHIFT),
                                .over_slope = slope(core, DPU_LUT_LO_SLOPE_SCALE_LUT_LO_SLOPE_OFLOW_SCALE,
                                                    DPU_LUT_LO_SLOPE_SHIFT_LUT_LO_SLOPE_OFLOW_SHIFT)};
    return rcc_sim_only_zero(core, zero, RCC_COUNT(zero));
}
