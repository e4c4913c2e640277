/* A task of the CNA and CORE blocks, decoded. */
#pragma once

#include "runtime/sim/dpu.h"

struct rcc_sim_conv {
    enum rcc_sim_type type;
    enum rcc_sim_format format;
    bool depthwise;
    bool reuse_features, reuse_weights;
    struct rcc_sim_windows windows;
    int channels;        /* of the input: whole atoms */
    int weight_channels; /* the same, or an atom more */
    int filter_count;
    /* Weights are [group][block][y][x][filter][channel]. The last group and the last block are short. */
    int group_filters, block_channels;
    int64_t filter_bytes;
    struct rcc_sim_port features, weights;
    struct rcc_sim_dpu dpu;
};

static inline int rcc_sim_bytes_of(const struct rcc_sim_conv *conv, int channels)
{
    return channels * rcc_sim_type_bits(conv->type) / 8;
}

static inline int rcc_sim_lanes_of(const struct rcc_sim_conv *conv, int channels)
{
    return rcc_sim_bytes_of(conv, channels) / rcc_sim_lane_bytes(conv->format);
}

static inline int rcc_sim_tap_count(const struct rcc_sim_conv *conv)
{
    return conv->windows.x.size * conv->windows.y.size;
}

/* Both send their sums through the DPU. */
bool rcc_sim_run_mac_array(struct rcc_sim_core *core, const struct rcc_sim_conv *conv);
bool rcc_sim_run_depthwise(struct rcc_sim_core *core, const struct rcc_sim_conv *conv);
