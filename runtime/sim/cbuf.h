/* The convolution buffer: 12 banks, split between features and weights. */
#pragma once

#include "runtime/sim/port.h"
#include "runtime/sim/windows.h"

struct rcc_sim_conv;

/* What the task before left there. */
struct rcc_sim_cbuf {
    bool filled, depthwise;
    int data_banks, weight_banks, type, filter_count;
    struct rcc_sim_windows windows;
    struct rcc_sim_port features, weights;
};

/* The last three atoms of a pixel take the room of four. */
static inline int rcc_sim_room_in_cbuf(int atoms)
{
    return atoms + (atoms % 4 == 3);
}

/* Checks the bank split and the reuse bits, counts what is fetched, and notes what the banks will hold. */
bool rcc_sim_cbuf_admit(struct rcc_sim_core *core, const struct rcc_sim_conv *conv);
