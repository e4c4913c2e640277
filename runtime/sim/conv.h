/* A task of the CNA and CORE blocks, decoded. */
#pragma once

#include "runtime/sim/dpu.h"

struct rcc_sim_conv {
    enum rcc_sim_type type;
    enum rcc_sim_format format;
    bool depthwise;
    bool packed_input; /* one fp16 value a pixel, read into channel 0 */
    bool in_line;      /* windows are side by side within a line, as in a matmul: no stride, gap or border */
    bool reuse_features, reuse_weights;
    int64_t width, height, channels; /* of the input */
    int window_width, window_height, filter_count;
    int stride_x, stride_y, dilation_x, dilation_y, pad_left, pad_top;
    uint32_t pad_value;
    int group_filters, block_channels; /* weights are [group][block][y][x][group_filters][block_channels] */
    int64_t group_bytes;
    struct rcc_sim_port features, weights;
    struct rcc_sim_dpu dpu; /* which has the output's size */
};

/* Both send their sums through the DPU. */
bool rcc_sim_run_mac_array(struct rcc_sim_core *core, const struct rcc_sim_conv *conv);
void rcc_sim_run_depthwise(const struct rcc_sim_conv *conv);
