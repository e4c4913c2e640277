/* The DPU's lookup table: two halves of 513 entries, interpolated, with a slope beyond each end. */
#pragma once

#include "runtime/sim/sim.h"

struct rcc_sim_core;

/* The one geometry in use: LE covers [-16384, 0] and LO [0, 16384], with 32 indices from entry to entry. */
enum {
    RCC_SIM_LUT_ENTRIES = 513,
    RCC_SIM_LUT_STEP_BITS = 5,
    RCC_SIM_LUT_HALF_RANGE = (RCC_SIM_LUT_ENTRIES - 1) << RCC_SIM_LUT_STEP_BITS
};

/* There is one copy, not one for each register group. A zeroed struct holds no table. */
struct rcc_sim_lut {
    int16_t entries[2][RCC_SIM_LUT_ENTRIES];
    bool loaded[2][RCC_SIM_LUT_ENTRIES];
    int loaded_count;
    bool writing;
    int table, address;
};

/* A write to LUT_ACCESS_CFG or LUT_ACCESS_DATA, which acts at once. */
void rcc_sim_lut_access(struct rcc_sim_core *core, enum rcc_reg reg, uint32_t value, bool tasks_overlap);

struct rcc_sim_lookup {
    const struct rcc_sim_lut *lut;
    double under_slope, over_slope;
};

bool rcc_sim_lut_decode(struct rcc_sim_core *core, struct rcc_sim_lookup *out_lookup);
