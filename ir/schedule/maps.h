/* Tasks on maps. A port is at its tile's first pixel and surface, and has the `span` and `width` of the whole
 * map. The task's geometry is the tile's own: the lines that it fetches, and the padding that it still needs.
 * Filter tiles are whole groups (rcc_output_group); a depthwise one moves its input as well.
 * A standalone task takes a run of pixels in each surface: one line, or whole lines of the map. */
#pragma once

#include "ir/schedule/task.h"

/* The largest sides of a tile that boards have convolved (Mesa), and the widest packed input. */
enum { RCC_MAX_MAP_SIDE = 320, RCC_MAX_PACKED_WIDTH = 256, RCC_MAX_PACKED_CHANNELS = 4 };

static inline bool rcc_maps_convolve(enum rcc_dtype in, enum rcc_dtype out)
{
    return in == RCC_I8 ? out == RCC_I8 || out == RCC_I32 : in == RCC_F16 && out == RCC_F16;
}

static inline bool rcc_map_holds(const struct rcc_port *port, int64_t height, int64_t width)
{
    return width <= port->width && (height - 1) * port->width + width <= port->span;
}

/* The PPU writes its lines with no gap between them. */
static inline bool rcc_pool_writes_a_run(const struct rcc_task *task)
{
    return rcc_output_width(&task->geometry) == task->c.width || rcc_output_height(&task->geometry) == 1;
}

struct rcc_map_tile {
    struct rcc_geometry geometry;
    int64_t first_input, first_output; /* pixels, in the two maps */
};

/* The task for those rows and columns of a layer's result, with all its channels and filters. A convolution
 * that yields whole lines also fetches whole lines; a pool fetches only what its windows read. */
struct rcc_map_tile rcc_cut_map_tile(enum rcc_kind kind, const struct rcc_geometry *layer,
                                     struct rcc_range rows, struct rcc_range cols);

/* Bytes into a layer's weights of the group that starts at `filter`. At the end of the last group, their
 * size.
 */
int64_t rcc_filter_offset(const struct rcc_geometry *layer, enum rcc_dtype dtype, int64_t filter);

/* Gives the weights all the banks that the features leave. False if those are too few. */
bool rcc_share_banks(struct rcc_task *task);

/* True if some tiling of the layer rests on allowed recipes alone, with a bias too unless the input is
 * spread. Such a tiling is one group of filters by all of the result, by the rows of one input line, or by
 * one pixel. */
bool rcc_conv_is_covered(const struct rcc_geometry *layer, enum rcc_dtype dtype, uint64_t allowed_recipes);

/* The same for a layer with these types, this form of input and this epilogue. */
struct rcc_conv_kind {
    enum rcc_dtype in, out;
    enum rcc_form input;
    struct rcc_epilogue epilogue;
};

bool rcc_conv_kind_is_covered(const struct rcc_geometry *layer, const struct rcc_conv_kind *kind,
                              uint64_t allowed_recipes);

/* True if allowed recipes cover a standalone kernel on maps with this epilogue, whatever its size. Only a
 * look-up also needs RCC_MIN_LUT_ELEMENTS. */
bool rcc_stream_is_covered(enum rcc_dtype dtype, const struct rcc_epilogue *epilogue, bool x_per_channel,
                           uint64_t allowed_recipes);

/* The geometry of a standalone kernel with no epilogue that repeats each pixel along one axis. It rests on
 * the recipe NOTCHED_COPY. */
static inline struct rcc_geometry rcc_repeating_layer(int64_t height, int64_t width, int64_t channels,
                                                      enum rcc_map_axis axis, int64_t factor)
{
    struct rcc_geometry layer = {height, width, channels, channels, RCC_UNIT_WINDOW, .depthwise = true};
    layer.window.size[axis] = factor;
    layer.window.pad[axis] = layer.window.pad[RCC_MAP_AXES + axis] = factor - 1;
    layer.gaps[axis] = (uint8_t)(factor - 1);
    return layer;
}

/* Nearest upsampling of the first block of `channels`, by identity weights over a spread input. */
static inline struct rcc_geometry rcc_upsampling_layer(int64_t height, int64_t width, int64_t channels,
                                                       int64_t factor)
{
    int64_t block = rcc_min(channels, RCC_K_BLOCK), gap = factor - 1;
    return (struct rcc_geometry){height,
                                 width,
                                 block,
                                 block,
                                 {{factor, factor}, {1, 1}, {1, 1}, {gap, gap, gap, gap}},
                                 .gaps = {(uint8_t)gap, (uint8_t)gap}};
}

/* A transposed convolution of `layer`'s sizes and window as an ordinary one over a spread input. False if it
 * has no such form. */
bool rcc_spread_layer(struct rcc_geometry *layer, const int64_t output_pad[RCC_MAP_AXES]);

/* As rcc_conv_is_covered, for input in the form RCC_PIXELS. */
bool rcc_conv_takes_pixels(const struct rcc_geometry *layer, enum rcc_dtype dtype, uint64_t allowed_recipes);

/* The part of rcc_task_recipes for a convolution on maps. */
uint64_t rcc_map_conv_recipes(const struct rcc_task *task);
