/* A convolution's input as lanes [y][x][channel], spread and with its padding. Any tap of any window is then
 * at the sum of two offsets. */
#pragma once

#include "runtime/sim/conv.h"

struct rcc_sim_features {
    const struct rcc_sim_windows *windows;
    uint32_t *lanes;
    size_t pixel_stride, line_stride;
};

/* With DATA_REUSE the lanes are those that the task before left. */
bool rcc_sim_fetch_features(struct rcc_sim_core *core, const struct rcc_sim_conv *conv,
                            struct rcc_sim_features *out_features);

/* Where the windows of `count` output pixels start. */
void rcc_sim_find_windows(const struct rcc_sim_features *features, int first_pixel, int count,
                          size_t *out_starts);
size_t rcc_sim_tap_offset(const struct rcc_sim_features *features, int tap);
