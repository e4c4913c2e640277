/* Lowers nearest upsampling of maps. The rewrites have left no other resize. */
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "ir/graph/resample.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"

/* Each filter passes its own channel, under whichever tap meets a pixel of the spread input. */
static const struct rcc_constant *repeating_weights(struct rcc_lowering *l, const struct rcc_geometry *layer)
{
    int64_t taps = rcc_window_taps(&layer->window), channels = layer->channels;
    struct rcc_shape shape = {RCC_MAP_RANK,
                              {channels, channels, layer->window.size[RCC_Y], layer->window.size[RCC_X]}};
    float *weights = RCC_NEW_ARRAY(&l->ctx->arena, float, rcc_shape_elements(&shape));
    for (int64_t i = 0; i < channels * taps; i++)
        weights[i / taps * channels * taps + i] = 1;
    return rcc_constant_of_floats(l, &shape, weights);
}

static struct rcc_view by_filters(struct rcc_lowering *l, const struct rcc_view *x, int64_t factor)
{
    const int64_t *in = x->shape.dims;
    struct rcc_view map = rcc_as_finite_map(l, x, RCC_F16), result = rcc_new_map(l, RCC_F16, &l->node->shape);
    for (int64_t first = 0; first < in[RCC_CHANNEL_AXIS]; first += RCC_K_BLOCK) {
        struct rcc_geometry layer = rcc_upsampling_layer(in[RCC_HEIGHT_AXIS], in[RCC_WIDTH_AXIS],
                                                         in[RCC_CHANNEL_AXIS] - first, factor);
        if (!rcc_conv_is_covered(&layer, RCC_F16, l->search->allowed_recipes))
            return rcc_report_uncovered(l);
        struct rcc_view slice = rcc_view_slice(&map, RCC_CHANNEL_AXIS, first, layer.channels, 1);
        struct rcc_view part = rcc_convolve_map(l, &slice, &layer, repeating_weights(l, &layer), NULL);
        rcc_move_map(l, part.storage, result.storage, first);
    }
    result.held = map.held;
    return result;
}

static struct rcc_view repeat_along(struct rcc_lowering *l, const struct rcc_view *map,
                                    enum rcc_map_axis axis, int64_t factor)
{
    const int64_t *in = map->shape.dims;
    struct rcc_shape shape = map->shape;
    shape.dims[RCC_HEIGHT_AXIS + axis] *= factor;
    struct rcc_view result = rcc_new_map(l, RCC_I8, &shape);
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_STREAM);
    kernel->geometry =
        rcc_repeating_layer(in[RCC_HEIGHT_AXIS], in[RCC_WIDTH_AXIS], in[RCC_CHANNEL_AXIS], axis, factor);
    kernel->a = rcc_pixels_of(map);
    kernel->c = rcc_pixels_of(&result);
    return result;
}

/* Copies whole atoms. The two added dimensions count the copies of a pixel. */
static struct rcc_view on_host(struct rcc_lowering *l, const struct rcc_view *map, int64_t factor)
{
    struct rcc_view result = rcc_new_map(l, RCC_I8, &l->node->shape);
    struct rcc_view from = rcc_whole_surfaces(*map), to = rcc_whole_surfaces(result);
    const int64_t *in = from.shape.dims, height = in[RCC_HEIGHT_AXIS], width = in[RCC_WIDTH_AXIS];
    struct rcc_view once, repeated;
    rcc_view_reshape(&from, &(struct rcc_shape){6, {in[0], in[1], height, 1, width, 1}}, &once);
    rcc_view_reshape(&to, &(struct rcc_shape){6, {in[0], in[1], height, factor, width, factor}}, &repeated);
    struct rcc_host_builder b =
        rcc_host_begin(l, &repeated.shape, RCC_I8, "no board has upsampled int8 on the NPU");
    rcc_host_store(&b, rcc_host_load(&b, &once), &repeated);
    return result;
}

struct rcc_view rcc_lower_resize(struct rcc_lowering *l)
{
    struct rcc_view x = rcc_operand_value(l, 0);
    const int64_t factor = rcc_resize_repeats(&l->ctx->arena, l->node), *out = l->node->shape.dims;
    if (factor < 2)
        return rcc_report_uncovered(l);
    if (l->node->dtype != RCC_I8)
        return by_filters(l, &x, factor);
    struct rcc_view map = rcc_as_map(l, &x, RCC_I8);
    if (!(l->search->allowed_recipes & RCC_RECIPE_BIT(NOTCHED_COPY)) || factor > UINT8_MAX ||
        out[RCC_WIDTH_AXIS] * factor > RCC_MAX_STREAM_ATOMS)
        return on_host(l, &map, factor);
    map = repeat_along(l, &map, RCC_X, factor);
    return repeat_along(l, &map, RCC_Y, factor);
}
