#include "runtime/sim/features.h"

#include <string.h>

enum { CACHE_LINE_LANES = 16, ATOMS_AT_ONCE = 512 };

/* Windows that start past the input hold only padding, so they can all share one place. */
static int window_start(const struct rcc_sim_side *side, int out)
{
    return (int)rcc_min((int64_t)out * side->stride, rcc_sim_input_end(side));
}

static int held_pixels(const struct rcc_sim_side *side)
{
    return window_start(side, side->out - 1) + rcc_sim_window_reach(side);
}

/* Those at the far end that no window reaches are left out. */
static int fetched_pixels(const struct rcc_sim_side *side)
{
    return (int)rcc_min(side->in, rcc_ceil_div(rcc_max(held_pixels(side) - side->pad, 0), side->spread));
}

/* Odd channels among the first 32 of a depthwise group take the second byte (measured:
 * gregordinary/rockchip-npu-notes). Floats are only ever padded with 0. */
static uint32_t padding_lane(const struct rcc_sim_conv *conv, int lane)
{
    uint32_t bytes = conv->windows.pad_value;
    int8_t even = (int8_t)bytes, odd = (int8_t)(conv->depthwise && lane % 32 < 16 ? bytes >> 8 : bytes);
    return (uint32_t)(uint16_t)odd << 16 | (uint16_t)even;
}

static void fill_with_padding(const struct rcc_sim_conv *conv, const struct rcc_sim_features *features,
                              uint32_t *pixels, size_t count)
{
    if (!conv->windows.pad_value) {
        memset(pixels, 0, count * features->pixel_stride * sizeof *pixels);
        return;
    }
    for (size_t x = 0; x < count; x++)
        for (size_t lane = 0; lane < features->pixel_stride; lane++)
            pixels[x * features->pixel_stride + lane] = padding_lane(conv, (int)lane);
}

static void gather(const struct rcc_sim_conv *conv, struct rcc_sim_patch patch, uint8_t *atoms)
{
    size_t pixel_bytes = rcc_sim_bytes_of(conv, conv->windows.packed_channels);
    if (!pixel_bytes) {
        rcc_sim_gather(&conv->features, patch, atoms);
        return;
    }
    memset(atoms, 0, (size_t)patch.pixels * RCC_SIM_ATOM);
    for (size_t x = 0; x < (size_t)patch.pixels; x++)
        memcpy(atoms + x * RCC_SIM_ATOM, conv->features.memory + (patch.first_pixel + x) * pixel_bytes,
               pixel_bytes);
}

static void fetch_line(const struct rcc_sim_conv *conv, int y, int width, uint32_t *pixels, size_t stride)
{
    int surfaces = rcc_sim_bytes_of(conv, conv->channels) / RCC_SIM_ATOM;
    size_t atom_lanes = RCC_SIM_ATOM / rcc_sim_lane_bytes(conv->format);
    uint8_t atoms[ATOMS_AT_ONCE * RCC_SIM_ATOM];
    struct rcc_sim_patch patch = {0};
    for (; patch.first_surface < surfaces; patch.first_surface += patch.surfaces) {
        patch.surfaces = (int)rcc_min(RCC_SIM_MAX_PATCH_SURFACES, surfaces - patch.first_surface);
        for (int x = 0; x < width; x += patch.pixels) {
            patch.first_pixel = y * conv->windows.x.in + x;
            patch.pixels = (int)rcc_min(ATOMS_AT_ONCE / patch.surfaces, width - x);
            gather(conv, patch, atoms);
            uint32_t *lanes = pixels + x * stride + patch.first_surface * atom_lanes;
            size_t count = patch.surfaces * atom_lanes, at_once = count == stride ? patch.pixels : 1;
            for (size_t i = 0; i < (size_t)patch.pixels; i += at_once)
                conv->dpu.routines->expand(conv->format, lanes + i * stride,
                                           atoms + i * patch.surfaces * RCC_SIM_ATOM, (int)(count * at_once));
        }
    }
    /* Nobody knows what the fourth atom holds where three take its room, so weights there must be 0. */
    const uint32_t unknown = 0x42800000; /* 64.0f */
    int first = rcc_sim_lanes_of(conv, conv->channels), end = rcc_sim_lanes_of(conv, conv->weight_channels);
    for (int x = 0; first < end && x < width; x++)
        for (int lane = first; lane < end; lane++)
            pixels[x * stride + lane] = unknown;
}

static void fetch_lines(const struct rcc_sim_conv *conv, const struct rcc_sim_features *features)
{
    const struct rcc_sim_side *across = &conv->windows.x, *down = &conv->windows.y;
    int width = fetched_pixels(across), height = fetched_pixels(down);
    int held_width = held_pixels(across), held_height = held_pixels(down);
    for (int at = 0; at < held_height; at++) {
        uint32_t *line = features->lanes + at * features->line_stride;
        int y = (at - down->pad) / down->spread;
        bool has_input = width && at >= down->pad && y < height && at == down->pad + y * down->spread;
        if (!has_input || across->spread > 1) {
            fill_with_padding(conv, features, line, held_width);
        } else {
            int end = across->pad + width;
            fill_with_padding(conv, features, line, across->pad);
            fill_with_padding(conv, features, line + end * features->pixel_stride, held_width - end);
        }
        if (has_input)
            fetch_line(conv, y, width, line + across->pad * features->pixel_stride,
                       across->spread * features->pixel_stride);
    }
}

bool rcc_sim_fetch_features(struct rcc_sim_core *core, const struct rcc_sim_conv *conv,
                            struct rcc_sim_features *out_features)
{
    size_t stride = rcc_sim_lanes_of(conv, conv->weight_channels);
    /* An odd number of cache lines keeps long pixels out of each other's cache sets. */
    if (stride >= 8 * (size_t)CACHE_LINE_LANES)
        stride = (size_t)(rcc_ceil_div((int64_t)stride, CACHE_LINE_LANES) | 1) * CACHE_LINE_LANES;
    size_t line_stride = stride * held_pixels(&conv->windows.x);
    uint32_t *lanes =
        rcc_sim_reserve(core, &core->features, sizeof *lanes * line_stride * held_pixels(&conv->windows.y));
    *out_features = (struct rcc_sim_features){&conv->windows, lanes, stride, line_stride};
    if (lanes && !conv->reuse_features)
        fetch_lines(conv, out_features);
    return lanes;
}

void rcc_sim_find_windows(const struct rcc_sim_features *features, int first_pixel, int count,
                          size_t *out_starts)
{
    const struct rcc_sim_side *across = &features->windows->x, *down = &features->windows->y;
    int y = first_pixel / across->out, x = first_pixel % across->out;
    for (int i = 0; i < count; y++, x = 0)
        for (size_t line = window_start(down, y) * features->line_stride; i < count && x < across->out; x++)
            out_starts[i++] = line + window_start(across, x) * features->pixel_stride;
}

size_t rcc_sim_tap_offset(const struct rcc_sim_features *features, int tap)
{
    const struct rcc_sim_side *across = &features->windows->x, *down = &features->windows->y;
    return features->line_stride * down->dilation * (tap / across->size) +
           features->pixel_stride * across->dilation * (tap % across->size);
}
