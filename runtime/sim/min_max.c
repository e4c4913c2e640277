/* The DPU's min/max unit, in the one form that the vendor's softmax shows: the greatest fp16 channel of each
 * pixel of a line, written as a packed array. */
#include "ir/base/fp16.h"
#include "runtime/sim/dpu.h"

enum { MAXIMUM_VALUE_ONLY = 7, ATOM_CHANNELS = 8 };

static float greatest_channel(const struct rcc_sim_dpu *dpu, int x)
{
    float greatest[ATOM_CHANNELS], values[ATOM_CHANNELS];
    dpu->routines->expand(RCC_SIM_FROM_F16, greatest, rcc_sim_port_atom(&dpu->input, 0, 0, x), ATOM_CHANNELS);
    for (int surface = 1; surface < dpu->input.surfaces.count; surface++) {
        dpu->routines->expand(RCC_SIM_FROM_F16, values, rcc_sim_port_atom(&dpu->input, surface, 0, x),
                              ATOM_CHANNELS);
        dpu->routines->apply(RCC_SIM_MAX, greatest, values, 0, ATOM_CHANNELS);
    }
    float result = greatest[0];
    for (int i = 1; i < ATOM_CHANNELS; i++)
        result = isnan(result) || result > greatest[i] ? result : greatest[i];
    return result;
}

bool rcc_sim_run_min_max(struct rcc_sim_core *core)
{
    struct rcc_sim_dpu dpu = {0};
    if (!rcc_sim_only(core, DPU_DATA_CUBE_HEIGHT_MINMAX_CTL, MAXIMUM_VALUE_ONLY) ||
        !rcc_sim_only(core, DPU_DATA_CUBE_HEIGHT_HEIGHT, 0) ||
        !rcc_sim_dpu_decode_standalone(core, &dpu, true))
        return false;
    if (dpu.width % ATOM_CHANNELS)
        return rcc_sim_unmodelled(core, DPU_DATA_CUBE_WIDTH_WIDTH);
    /* It counts atoms, although the TRM says 8 bytes. */
    if (!rcc_sim_only(core, DPU_FEATURE_MODE_CFG_SURF_LEN, dpu.width / ATOM_CHANNELS))
        return false;
    for (int first = 0; first < dpu.width; first += ATOM_CHANNELS) {
        float results[ATOM_CHANNELS];
        for (int i = 0; i < ATOM_CHANNELS; i++)
            results[i] = greatest_channel(&dpu, first + i);
        dpu.routines->store_f16(dpu.output.memory + 2 * (size_t)first, results, ATOM_CHANNELS);
    }
    rcc_sim_dpu_count(core, &dpu);
    return true;
}
