/* Windows that slide over a map of pixels. The NPU has one engine for products, which convolves, so a matmul
 * is the convolution of a map one pixel wide with the unit window. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "ir/base/numbers.h"

enum rcc_map_axis { RCC_Y, RCC_X, RCC_MAP_AXES };
enum { RCC_TOP, RCC_LEFT, RCC_BOTTOM, RCC_RIGHT };

/* Along an axis, result i reads the pixels i * stride + tap * dilation - pad, for each tap below the size. */
struct rcc_window {
    int64_t size[RCC_MAP_AXES], stride[RCC_MAP_AXES], dilation[RCC_MAP_AXES];
    int64_t pad[2 * RCC_MAP_AXES]; /* before each axis, then after each */
};

#define RCC_UNIT_WINDOW         \
    {                           \
        {1, 1}, {1, 1}, {1, 1}, \
        {                       \
            0                   \
        }                       \
    }

/* From the first tap to the last. */
static inline int64_t rcc_window_extent(const struct rcc_window *window, enum rcc_map_axis axis)
{
    return (window->size[axis] - 1) * window->dilation[axis] + 1;
}

static inline int64_t rcc_window_taps(const struct rcc_window *window)
{
    return window->size[RCC_Y] * window->size[RCC_X];
}

static inline int64_t rcc_padded_lines(const struct rcc_window *window, enum rcc_map_axis axis, int64_t lines)
{
    return window->pad[axis] + lines + window->pad[RCC_MAP_AXES + axis];
}

/* How many windows fit along `lines` of input and their padding. */
static inline int64_t rcc_output_lines(const struct rcc_window *window, enum rcc_map_axis axis, int64_t lines)
{
    int64_t travel = rcc_padded_lines(window, axis, lines) - rcc_window_extent(window, axis);
    /* The planner's searches ask this of every task that they try, and a division is slow. */
    return travel < 0 ? 0 : window->stride[axis] == 1 ? travel + 1 : travel / window->stride[axis] + 1;
}

struct rcc_range {
    int64_t first, count;
};

/* Lines of a map, and the padding that is read on either side of them. */
struct rcc_halo {
    struct rcc_range lines;
    int64_t before, after;
};

/* What the windows of `output` reach in a map of `lines`. The count is below 1 if that is only padding. */
static inline struct rcc_halo rcc_input_lines(const struct rcc_window *window, enum rcc_map_axis axis,
                                              int64_t lines, struct rcc_range output)
{
    int64_t start = output.first * window->stride[axis] - window->pad[axis];
    int64_t end = start + (output.count - 1) * window->stride[axis] + rcc_window_extent(window, axis);
    int64_t first = rcc_max(start, 0), past = rcc_min(end, lines);
    return (struct rcc_halo){{first, past - first}, first - start, end - past};
}

/* A map, and what is computed from it. It has no hidden bytes, so that it can be part of a cache's key. */
struct rcc_geometry {
    int64_t height, width, channels; /* of the input */
    int64_t filters;                 /* the result's channels */
    struct rcc_window window;
    bool depthwise;             /* each filter reads only its own channel */
    uint8_t gaps[RCC_MAP_AXES]; /* zeros put between the input's pixels before the window slides over them:
                                   a transposed convolution's stride, less 1 */
    bool reserved[5];
};

static inline struct rcc_geometry rcc_matmul_geometry(int64_t m, int64_t k, int64_t n)
{
    return (struct rcc_geometry){m, 1, k, n, .window = RCC_UNIT_WINDOW};
}

static inline struct rcc_geometry rcc_elementwise_geometry(int64_t m, int64_t n)
{
    return (struct rcc_geometry){m, 1, n, n, RCC_UNIT_WINDOW, .depthwise = true};
}

static inline bool rcc_is_unit_window(const struct rcc_window *window)
{
    return !memcmp(window, &(struct rcc_window)RCC_UNIT_WINDOW, sizeof *window);
}

static inline int64_t rcc_input_pixels(const struct rcc_geometry *geometry)
{
    return geometry->height * geometry->width;
}

/* The lines that the window slides over. */
static inline int64_t rcc_spread_lines(const struct rcc_geometry *geometry, enum rcc_map_axis axis)
{
    int64_t lines = axis == RCC_Y ? geometry->height : geometry->width;
    return lines + (lines - 1) * geometry->gaps[axis];
}

static inline bool rcc_is_spread(const struct rcc_geometry *geometry)
{
    return geometry->gaps[RCC_Y] || geometry->gaps[RCC_X];
}

static inline int64_t rcc_output_height(const struct rcc_geometry *geometry)
{
    return rcc_output_lines(&geometry->window, RCC_Y, rcc_spread_lines(geometry, RCC_Y));
}

static inline int64_t rcc_output_width(const struct rcc_geometry *geometry)
{
    return rcc_output_lines(&geometry->window, RCC_X, rcc_spread_lines(geometry, RCC_X));
}

/* As a matrix product: m pixels of n results, each of which sums k terms. */
static inline int64_t rcc_m(const struct rcc_geometry *geometry)
{
    return rcc_output_height(geometry) * rcc_output_width(geometry);
}

static inline int64_t rcc_k(const struct rcc_geometry *geometry)
{
    return rcc_window_taps(&geometry->window) * (geometry->depthwise ? 1 : geometry->channels);
}

static inline int64_t rcc_n(const struct rcc_geometry *geometry)
{
    return geometry->filters;
}

/* The input lines behind a range of the result's pixels, which is whole lines. Unless there is padding below
 * the map, a tile may run on into spare lines. */
static inline struct rcc_halo rcc_tile_halo(const struct rcc_geometry *geometry, struct rcc_range pixels)
{
    int64_t width = rcc_output_width(geometry);
    struct rcc_range lines =
        width > 1 ? (struct rcc_range){pixels.first / width, pixels.count / width} : pixels;
    return rcc_input_lines(&geometry->window, RCC_Y,
                           geometry->window.pad[RCC_BOTTOM] ? geometry->height : INT64_MAX, lines);
}
