/* Depthwise convolution: each channel has one filter of its own. */
#include <string.h>

#include "runtime/sim/features.h"

enum { TILE_PIXELS = 64, TILE_CHANNELS = 32, AT_ONCE = 8, THREADED_MACS = 1 << 20 };

struct depthwise {
    const struct rcc_sim_conv *conv;
    struct rcc_sim_features features;
    const uint32_t *weights; /* as lanes */
    const size_t *tap_offsets;
    int channel_tiles;
};

/* AT_ONCE channels of one window and of their filters. */
struct window {
    const uint8_t *features, *weights;
    size_t weight_stride; /* bytes from tap to tap */
};

static void sum_floats(const struct depthwise *task, struct window window, uint32_t *out_sums)
{
    typedef float floats __attribute__((vector_size(sizeof(float) * AT_ONCE / 2)));
    floats sums[2] = {{0}, {0}}, features[2], weights[2];
    for (int tap = 0, taps = rcc_sim_tap_count(task->conv); tap < taps; tap++) {
        memcpy(features, window.features + task->tap_offsets[tap], sizeof features);
        memcpy(weights, window.weights + tap * window.weight_stride, sizeof weights);
        sums[0] += features[0] * weights[0];
        sums[1] += features[1] * weights[1];
    }
    memcpy(out_sums, sums, sizeof sums);
}

static void sum_integers(const struct depthwise *task, struct window window, const int64_t *weight_offsets,
                         uint32_t *out_sums)
{
    int32_t products[AT_ONCE] = {0}, totals[AT_ONCE] = {0};
    for (int tap = 0, taps = rcc_sim_tap_count(task->conv); tap < taps; tap++) {
        int16_t features[AT_ONCE], weights[AT_ONCE];
        memcpy(features, window.features + task->tap_offsets[tap], sizeof features);
        memcpy(weights, window.weights + tap * window.weight_stride, sizeof weights);
        for (int i = 0; i < AT_ONCE; i++) {
            products[i] += features[i] * weights[i];
            totals[i] += features[i];
        }
    }
    for (int i = 0; i < AT_ONCE; i++)
        out_sums[i] = (uint32_t)rcc_sim_saturate(products[i] + totals[i] * weight_offsets[i], 32);
}

static void sum_channels(const struct depthwise *task, int channel, const size_t *starts, int pixels,
                         uint32_t *out_sums)
{
    const struct rcc_sim_conv *conv = task->conv;
    int first = channel - channel % conv->block_channels;
    int block = (int)rcc_min(conv->block_channels, conv->weight_channels - first);
    struct window window = {
        .weights = (const uint8_t *)(task->weights + rcc_sim_lanes_of(conv, first * rcc_sim_tap_count(conv) +
                                                                                channel - first)),
        .weight_stride = sizeof(uint32_t) * rcc_sim_lanes_of(conv, block)};
    const uint32_t *lanes = task->features.lanes + rcc_sim_lanes_of(conv, channel);
    int64_t weight_offsets[AT_ONCE];
    for (int i = 0; i < AT_ONCE; i++)
        weight_offsets[i] = rcc_sim_dpu_weight_offset(&conv->dpu, channel + i);
    for (int pixel = 0; pixel < pixels; pixel++, out_sums += TILE_CHANNELS) {
        window.features = (const uint8_t *)(lanes + starts[pixel]);
        if (conv->dpu.is_float)
            sum_floats(task, window, out_sums);
        else
            sum_integers(task, window, weight_offsets, out_sums);
    }
}

static void run_tile(const void *context, int index)
{
    const struct depthwise *task = context;
    const struct rcc_sim_conv *conv = task->conv;
    struct rcc_sim_span span = {.first_pixel = index / task->channel_tiles * TILE_PIXELS,
                                .first_channel = index % task->channel_tiles * TILE_CHANNELS,
                                .channels = TILE_CHANNELS};
    span.pixels = (int)rcc_min(TILE_PIXELS, conv->dpu.width * conv->dpu.height - span.first_pixel);
    size_t starts[TILE_PIXELS];
    rcc_sim_find_windows(&task->features, span.first_pixel, span.pixels, starts);
    uint32_t sums[TILE_PIXELS * TILE_CHANNELS] = {0};
    for (int i = 0; i < TILE_CHANNELS && span.first_channel + i < conv->channels; i += AT_ONCE)
        sum_channels(task, span.first_channel + i, starts, span.pixels, sums + i);
    rcc_sim_dpu_finish_sums(&conv->dpu, span, sums);
}

bool rcc_sim_run_depthwise(struct rcc_sim_core *core, const struct rcc_sim_conv *conv)
{
    enum { MOST_TAPS = 31 * 31 };
    int taps = rcc_sim_tap_count(conv), lanes = taps * rcc_sim_lanes_of(conv, conv->weight_channels);
    size_t tap_offsets[MOST_TAPS];
    uint32_t *weights = rcc_sim_reserve(core, &core->weights, sizeof *weights * lanes);
    struct depthwise task = {.conv = conv,
                             .weights = weights,
                             .tap_offsets = tap_offsets,
                             .channel_tiles = conv->dpu.channels / TILE_CHANNELS};
    if (!weights || !rcc_sim_fetch_features(core, conv, &task.features))
        return false;
    conv->dpu.routines->expand(conv->format, weights, conv->weights.memory, lanes);
    for (int tap = 0; tap < taps; tap++)
        tap_offsets[tap] = sizeof(uint32_t) * rcc_sim_tap_offset(&task.features, tap);
    int64_t pixels = (int64_t)conv->dpu.width * conv->dpu.height;
    rcc_sim_pool_run(core->pool, pixels * lanes >= THREADED_MACS,
                     (int)rcc_ceil_div(pixels, TILE_PIXELS) * task.channel_tiles, run_tile, &task);
    return true;
}
