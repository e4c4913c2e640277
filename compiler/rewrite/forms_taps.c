/* Forms that reach a covered window by adding or dropping work that changes nothing. */
#include "compiler/rewrite/forms_builder.h"

enum { LONGEST_SIDE = 31 }; /* that the registers hold */

static int64_t pick_dilated(const void *state, const int64_t *at)
{
    const struct rcc_conv_layer *layer = state;
    int64_t taps[RCC_MAP_AXES];
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t line = at[RCC_FIRST_MAP_AXIS + axis], dilation = layer->window.dilation[axis];
        taps[axis] = line / dilation;
        if (line % dilation || taps[axis] >= layer->window.size[axis])
            return -1;
    }
    return rcc_place_in(layer->weights, at[0], at[1], taps[RCC_Y], taps[RCC_X]);
}

/* Zeros fill the gaps of a dilated window. Variant 1 also adds them below and to the right, up to the odd
 * square that a depthwise task needs. */
struct rcc_node *rcc_with_zero_taps(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    struct rcc_conv_layer dense = *layer;
    dense.is_arranged = true;
    int64_t longest =
        rcc_max(rcc_window_extent(&layer->window, RCC_Y), rcc_window_extent(&layer->window, RCC_X));
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t extent = rcc_window_extent(&layer->window, axis);
        dense.window.size[axis] = variant ? rcc_max(longest | 1, 3) : extent;
        dense.window.dilation[axis] = 1;
        dense.window.pad[RCC_MAP_AXES + axis] += dense.window.size[axis] - extent;
    }
    if (longest > LONGEST_SIDE || (variant && layer->groups == 1) ||
        !memcmp(&dense.window, &layer->window, sizeof dense.window))
        return NULL;
    struct rcc_shape shape = {4,
                              {rcc_filters_of(layer), rcc_channels_of(layer->weights),
                               dense.window.size[RCC_Y], dense.window.size[RCC_X]}};
    dense.weights = rcc_form_filters(f, layer, shape, pick_dilated, layer);
    return rcc_form_layer(f, &dense);
}

/* On a small map, the outer taps of a dilated window meet only padding. */
struct rcc_node *rcc_without_idle_taps(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    (void)variant;
    const struct rcc_window *w = &layer->window;
    struct rcc_conv_layer trimmed = *layer;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t travel = (rcc_result_lines(layer, axis) - 1) * w->stride[axis], dilation = w->dilation[axis];
        int64_t *before = &trimmed.window.pad[axis], *after = before + RCC_MAP_AXES;
        struct rcc_range taps = {0, w->size[axis]};
        for (; taps.count > 1 && *before > travel && *before >= dilation; taps.first++, taps.count--)
            *before -= dilation;
        for (; taps.count > 1 && (taps.count - 1) * dilation - *before >= rcc_lines_of(layer->x, axis) &&
               *after >= dilation;
             taps.count--)
            *after -= dilation;
        trimmed.window.size[axis] = taps.count;
        trimmed.window.dilation[axis] = taps.count > 1 ? dilation : 1;
        trimmed.weights = rcc_form_part(f, trimmed.weights, RCC_FIRST_MAP_AXIS + axis, taps);
    }
    return memcmp(&trimmed.window, w, sizeof *w) ? rcc_form_layer(f, &trimmed) : NULL;
}

static int64_t pick_first(const void *state, const int64_t *at)
{
    (void)state;
    (void)at;
    return 0;
}

/* Convolves at every pixel, and then keeps some with a window of one tap, which can stride where others
 * cannot. */
struct rcc_node *rcc_with_stride_last(struct rcc_former *f, const struct rcc_conv_layer *layer, int variant)
{
    (void)variant;
    const int64_t *stride = layer->window.stride;
    if (stride[RCC_Y] * stride[RCC_X] == 1 || rcc_window_taps(&layer->window) == 1 || layer->gains)
        return NULL;
    struct rcc_conv_layer everywhere = *layer, kept = {.window = RCC_UNIT_WINDOW,
                                                       .groups = rcc_filters_of(layer),
                                                       .feeds_map = layer->feeds_map,
                                                       .is_arranged = true};
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        everywhere.window.stride[axis] = 1;
        kept.window.stride[axis] = stride[axis];
    }
    everywhere.feeds_map = everywhere.is_arranged = true;
    kept.x = rcc_form_layer(f, &everywhere);
    struct rcc_node *one =
        rcc_form_constant(f, rcc_constant_scalar(&f->r->ctx->arena, layer->weights->dtype, 1));
    kept.weights = rcc_form_picked(f, one, (struct rcc_shape){4, {kept.groups, 1, 1, 1}}, pick_first, NULL);
    return rcc_form_layer(f, &kept);
}
