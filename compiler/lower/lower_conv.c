/* Lowers convolutions and nearest upsampling to kernels between maps. The rewrites have left only layers that
 * the allowed recipes cover. */
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "ir/graph/resample.h"
#include "ir/schedule/maps.h"

const struct rcc_constant *rcc_constant_of_floats(struct rcc_lowering *l, const struct rcc_shape *shape,
                                                  float *values)
{
    return rcc_constant_of_tensor(&l->ctx->arena, &(struct rcc_tensor){RCC_F32, *shape, values});
}

static struct rcc_view packed_by_tap(struct rcc_lowering *l, const struct rcc_geometry *layer,
                                     const struct rcc_constant *weights)
{
    static const int64_t first = 0;
    int64_t rows = layer->depthwise ? 1 : layer->filters, taps = rcc_window_taps(&layer->window);
    struct rcc_storage *storage = rcc_new_storage(l, RCC_PACKED, RCC_F16, 1, rows, layer->channels);
    storage->home = RCC_HOME_CONSTANT;
    storage->constant = rcc_constant_intern(&l->ctx->arena, &l->constants, weights);
    storage->source = (struct rcc_weight_source){&first, layer->channels * taps, taps};
    storage->taps = taps;
    storage->tile_rows = layer->depthwise ? 1 : rcc_filter_group(RCC_F16);
    storage->stored_rows = rcc_round_up(rows, storage->tile_rows);
    storage->stored_cols = rcc_weight_channels(layer, RCC_F16);
    return rcc_matrices_view(storage, &(struct rcc_shape){2, {rows, layer->channels}});
}

/* A first layer reads the pixels that the host writes for it without their spare lanes, where it can. */
static struct rcc_view features_for(struct rcc_lowering *l, const struct rcc_view *x,
                                    const struct rcc_geometry *layer)
{
    if (rcc_is_map(x, RCC_F16) || x->storage->constant ||
        !rcc_conv_takes_pixels(layer, RCC_F16, l->search->allowed_recipes))
        return rcc_as_finite_map(l, x, RCC_F16);
    struct rcc_view map = rcc_new_map(l, RCC_F16, &x->shape);
    map.storage->name = x->storage->name;
    map.storage->form = RCC_PIXELS;
    map.storage->stored_cols = map.storage->cols;
    rcc_host_copy(l, x, &map);
    return map;
}

/* Spare filters get a bias of 0, as they have weights of 0. */
static struct rcc_view bias_table(struct rcc_lowering *l, const struct rcc_geometry *layer,
                                  const struct rcc_constant *bias)
{
    struct rcc_shape shape = {1, {rcc_written_channels(layer, RCC_F16)}};
    float *values = RCC_NEW_ARRAY(&l->ctx->arena, float, shape.dims[0]);
    rcc_constant_read_floats(bias, 0, 1, layer->filters, values);
    return rcc_constant_view(l, rcc_constant_of_floats(l, &shape, values));
}

struct rcc_view rcc_convolve_map(struct rcc_lowering *l, const struct rcc_view *x,
                                 const struct rcc_geometry *layer, const struct rcc_constant *weights,
                                 const struct rcc_constant *bias)
{
    struct rcc_shape shape = {
        RCC_MAP_RANK, {x->shape.dims[0], layer->filters, rcc_output_height(layer), rcc_output_width(layer)}};
    struct rcc_view map = features_for(l, x, layer), result = rcc_new_map(l, RCC_F16, &shape);
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_CONV);
    kernel->geometry = *layer;
    kernel->a = rcc_pixels_of(&map);
    kernel->c = rcc_pixels_of(&result);
    kernel->weights = packed_by_tap(l, layer, weights);
    kernel->epilogue.has_bias = bias != NULL;
    if (bias)
        kernel->bias = bias_table(l, layer, bias);
    rcc_map_facts(l, result.storage)->written_cols = rcc_written_channels(layer, RCC_F16);
    result.held = map.held;
    return result;
}

static struct rcc_view report_uncovered(struct rcc_lowering *l)
{
    rcc_internal_error(l->ctx, l->node->loc, "%s '%s' was not rewritten into a form that a recipe covers",
                       rcc_ops[l->node->op].name, l->node->name);
    return (struct rcc_view){0};
}

/* From [C, K, KH, KW] to [K, C, KH, KW], with each window turned half around. */
static const struct rcc_constant *turned_weights(struct rcc_lowering *l, const struct rcc_constant *weights)
{
    const int64_t *dims = weights->shape.dims, taps = dims[2] * dims[3];
    struct rcc_shape shape = {RCC_MAP_RANK, {dims[1], dims[0], dims[2], dims[3]}};
    float *turned = RCC_NEW_ARRAY(&l->ctx->arena, float, rcc_shape_elements(&shape));
    for (int64_t i = 0; i < dims[0] * dims[1]; i++)
        rcc_constant_read_floats(weights, (i % dims[0] * dims[1] + i / dims[0] + 1) * taps - 1, -1, taps,
                                 turned + i * taps);
    return rcc_constant_of_floats(l, &shape, turned);
}

struct rcc_view rcc_lower_conv(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view x = rcc_operand_value(l, 0);
    const int64_t *in = x.shape.dims;
    struct rcc_geometry layer = {in[RCC_HEIGHT_AXIS],  in[RCC_WIDTH_AXIS],
                                 in[RCC_CHANNEL_AXIS], node->shape.dims[RCC_CHANNEL_AXIS],
                                 node->attrs.window,   .depthwise = node->attrs.groups > 1};
    const struct rcc_constant *weights = node->inputs[1]->constant,
                              *last = node->inputs[node->input_count - 1]->constant;
    bool is_transposed = node->op == RCC_OP_CONV_TRANSPOSE;
    if ((is_transposed && !rcc_spread_layer(&layer, node->attrs.output_pad)) || !weights || !last ||
        (layer.depthwise && node->attrs.groups != layer.channels) ||
        !rcc_conv_is_covered(&layer, rcc_stream_dtype(node->dtype), l->search->allowed_recipes))
        return report_uncovered(l);
    if (is_transposed)
        weights = turned_weights(l, weights);
    int64_t macs = rcc_macs_of(node);
    l->program->macs += macs;
    l->program->npu_macs += macs;
    return rcc_convolve_map(l, &x, &layer, weights, node->input_count > 2 ? last : NULL);
}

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

struct rcc_view rcc_lower_resize(struct rcc_lowering *l)
{
    struct rcc_view x = rcc_operand_value(l, 0);
    const int64_t *in = x.shape.dims, factor = rcc_resize_repeats(&l->ctx->arena, l->node);
    struct rcc_view map = rcc_as_finite_map(l, &x, RCC_F16), result = rcc_new_map(l, RCC_F16, &l->node->shape);
    for (int64_t first = 0; first < in[RCC_CHANNEL_AXIS]; first += RCC_K_BLOCK) {
        struct rcc_geometry layer = rcc_upsampling_layer(in[RCC_HEIGHT_AXIS], in[RCC_WIDTH_AXIS],
                                                         in[RCC_CHANNEL_AXIS] - first, factor);
        if (factor < 2 || !rcc_conv_is_covered(&layer, RCC_F16, l->search->allowed_recipes))
            return report_uncovered(l);
        struct rcc_view slice = rcc_view_slice(&map, RCC_CHANNEL_AXIS, first, layer.channels, 1);
        struct rcc_view part = rcc_convolve_map(l, &slice, &layer, repeating_weights(l, &layer), NULL);
        rcc_move_map(l, part.storage, result.storage, first);
    }
    result.held = map.held;
    return result;
}
