/* Convolutions over [N, C, H, W]. */
#include <stdlib.h>

#include "compiler/reference/evaluate.h"

/* The windows of this many pixels are gathered at a time, and multiplied as a matrix. */
enum { PIXEL_BLOCK = 64 };

/* One group of one image. */
struct part {
    const struct rcc_window *window;
    const int64_t *in, *out; /* height and width */
    int64_t channels, filters;
    const double *x, *w;
    double *y;
};

static struct part part_of(const struct rcc_evaluation *e, int64_t index)
{
    const struct rcc_node *node = e->node;
    const int64_t *in = node->inputs[0]->shape.dims, *out = node->shape.dims;
    int64_t groups = node->attrs.groups, channels = in[1] / groups, filters = out[1] / groups;
    return (struct part){&node->attrs.window,
                         in + 2,
                         out + 2,
                         channels,
                         filters,
                         e->in[0].reals + index * channels * in[2] * in[3],
                         e->in[1].reals +
                             index % groups * filters * channels * rcc_window_taps(&node->attrs.window),
                         e->out.reals + index * filters * out[2] * out[3]};
}

/* Where a tap of the window at `pixel` of the map `from` falls in the map `to`; -1 in its padding. */
static int64_t tap_place(const struct rcc_window *window, const int64_t *from, const int64_t *to,
                         int64_t pixel, int64_t tap)
{
    int64_t y = pixel / from[RCC_X] * window->stride[RCC_Y] +
                tap / window->size[RCC_X] * window->dilation[RCC_Y] - window->pad[RCC_TOP];
    int64_t x = pixel % from[RCC_X] * window->stride[RCC_X] +
                tap % window->size[RCC_X] * window->dilation[RCC_X] - window->pad[RCC_LEFT];
    return y < 0 || y >= to[RCC_Y] || x < 0 || x >= to[RCC_X] ? -1 : y * to[RCC_X] + x;
}

static void add_bias(const struct rcc_evaluation *e)
{
    const int64_t *out = e->node->shape.dims, pixels = out[2] * out[3];
    for (int64_t plane = 0; e->node->input_count > 2 && plane < out[0] * out[1]; plane++)
        for (int64_t i = 0; i < pixels; i++)
            e->out.reals[plane * pixels + i] += e->in[2].reals[plane % out[1]];
}

/* The weights are [filters][channels][taps]. */
static void convolve_block(const struct part *p, struct rcc_range pixels, double *scratch)
{
    int64_t taps = rcc_window_taps(p->window), count = pixels.count, plane = p->in[RCC_Y] * p->in[RCC_X];
    double *sums = scratch, *windows = scratch + p->filters * count;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t places[PIXEL_BLOCK];
        for (int64_t i = 0; i < count; i++)
            places[i] = tap_place(p->window, p->out, p->in, pixels.first + i, tap);
        for (int64_t c = 0; c < p->channels; c++)
            for (int64_t i = 0; i < count; i++)
                windows[(c * taps + tap) * count + i] = places[i] < 0 ? 0 : p->x[c * plane + places[i]];
    }
    memset(sums, 0, (size_t)(p->filters * count) * sizeof *sums);
    rcc_reference_multiply(p->w, windows, sums, p->filters, p->channels * taps, count);
    for (int64_t k = 0; k < p->filters; k++)
        memcpy(p->y + k * p->out[RCC_Y] * p->out[RCC_X] + pixels.first, sums + k * count,
               (size_t)count * sizeof *sums);
}

bool rcc_evaluate_conv(const struct rcc_evaluation *e)
{
    struct part p = part_of(e, 0);
    int64_t pixels = p.out[RCC_Y] * p.out[RCC_X];
    double *scratch = rcc_reference_allocate(
        e->ctx, e->node, (p.filters + p.channels * rcc_window_taps(p.window)) * PIXEL_BLOCK);
    if (!scratch)
        return false;
    for (int64_t index = 0; index < e->node->shape.dims[0] * e->node->attrs.groups; index++) {
        p = part_of(e, index);
        for (int64_t first = 0; first < pixels; first += PIXEL_BLOCK)
            convolve_block(&p, (struct rcc_range){first, rcc_min(PIXEL_BLOCK, pixels - first)}, scratch);
    }
    free(scratch);
    add_bias(e);
    return true;
}

/* The weights are [channels][filters][taps]. Each pixel of the operand adds to a window of the result. */
static void scatter_block(const struct part *p, struct rcc_range pixels, int64_t tap)
{
    int64_t places[PIXEL_BLOCK], taps = rcc_window_taps(p->window);
    for (int64_t i = 0; i < pixels.count; i++)
        places[i] = tap_place(p->window, p->in, p->out, pixels.first + i, tap);
    for (int64_t k = 0; k < p->filters; k++) {
        double sums[PIXEL_BLOCK] = {0};
        for (int64_t c = 0; c < p->channels; c++) {
            const double *x = p->x + c * p->in[RCC_Y] * p->in[RCC_X] + pixels.first;
            double weight = p->w[(c * p->filters + k) * taps + tap];
            for (int64_t i = 0; i < pixels.count; i++)
                sums[i] += weight * x[i];
        }
        for (int64_t i = 0; i < pixels.count; i++)
            if (places[i] >= 0)
                p->y[k * p->out[RCC_Y] * p->out[RCC_X] + places[i]] += sums[i];
    }
}

bool rcc_evaluate_conv_transpose(const struct rcc_evaluation *e)
{
    for (int64_t index = 0; index < e->node->shape.dims[0] * e->node->attrs.groups; index++) {
        struct part p = part_of(e, index);
        int64_t pixels = p.in[RCC_Y] * p.in[RCC_X];
        for (int64_t first = 0; first < pixels; first += PIXEL_BLOCK)
            for (int64_t tap = 0; tap < rcc_window_taps(p.window); tap++)
                scatter_block(&p, (struct rcc_range){first, rcc_min(PIXEL_BLOCK, pixels - first)}, tap);
    }
    add_bias(e);
    return true;
}
