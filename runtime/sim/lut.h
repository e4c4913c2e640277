/* The DPU's lookup table: two halves of 513 entries, interpolated, with a slope beyond each end. */
#pragma once

#include "runtime/sim/sim.h"

struct rcc_sim_core;

enum { RCC_SIM_LUT_ENTRIES = 513 };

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
    int under_scale, under_shift, over_scale, over_shift;
};

bool rcc_sim_lut_decode(struct rcc_sim_core *core, struct rcc_sim_lookup *out_lookup);

/* In place. Integers are within int32. A float is first rounded to the nearest integer; a NaN stays. */
void rcc_sim_look_up_integers(const struct rcc_sim_lookup *lookup, int64_t *values, int count);
void rcc_sim_look_up_floats(const struct rcc_sim_lookup *lookup, float *values, int count);
