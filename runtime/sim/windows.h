/* Which pixels of its input a convolution's windows cover. */
#pragma once

#include <stdint.h>

/* Along x or along y. A spread input has `spread - 1` zeros between pixels, and `pad` counts on that. */
struct rcc_sim_side {
    int in, out, size, stride, dilation, pad, spread;
};

struct rcc_sim_windows {
    struct rcc_sim_side x, y;
    int packed_channels; /* of an input that is [y][x][channel]; 0 for atoms */
    uint32_t pad_value;
};

/* From the start of the padding. */
static inline int rcc_sim_input_end(const struct rcc_sim_side *side)
{
    return side->pad + (side->in - 1) * side->spread + 1;
}

static inline int rcc_sim_window_reach(const struct rcc_sim_side *side)
{
    return (side->size - 1) * side->dilation + 1;
}
