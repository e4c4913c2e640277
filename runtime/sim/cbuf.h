/* The convolution buffer: 12 banks, split between features and weights. */
#pragma once

#include "runtime/sim/port.h"

struct rcc_sim_conv;

/* What the task before left there. */
struct rcc_sim_cbuf {
    bool filled;
    int data_banks, weight_banks, type, window_width, filter_count;
    struct rcc_sim_port features, weights;
};

/* Checks the bank split and the reuse bits, counts what is fetched, and notes what the banks will hold. */
bool rcc_sim_cbuf_admit(struct rcc_sim_core *core, const struct rcc_sim_conv *conv);
