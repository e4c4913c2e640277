/* Lowers convolutions to kernels between maps. The rewrites have left only float layers that the allowed
 * recipes cover. */
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "ir/schedule/maps.h"

const struct rcc_constant *rcc_constant_of_floats(struct rcc_lowering *l, const struct rcc_shape *shape,
                                                  float *values)
{
    return rcc_constant_of_tensor(&l->ctx->arena, &(struct rcc_tensor){RCC_F32, *shape, values});
}

static struct rcc_view packed_by_tap(struct rcc_lowering *l, const struct rcc_geometry *layer,
                                     enum rcc_dtype dtype, const struct rcc_constant *weights)
{
    static const int64_t first = 0;
    int64_t rows = layer->depthwise ? 1 : layer->filters, taps = rcc_window_taps(&layer->window);
    struct rcc_storage *storage = rcc_new_storage(l, RCC_PACKED, dtype, 1, rows, layer->channels);
    storage->home = RCC_HOME_CONSTANT;
    storage->constant = rcc_constant_intern(&l->ctx->arena, &l->constants, weights);
    storage->source = (struct rcc_weight_source){&first, layer->channels * taps, taps};
    storage->taps = taps;
    storage->tile_rows = layer->depthwise ? 1 : rcc_filter_group(dtype);
    storage->stored_rows = rcc_round_up(rows, storage->tile_rows);
    storage->stored_cols = rcc_weight_channels(layer, dtype);
    return rcc_matrices_view(storage, &(struct rcc_shape){2, {rows, layer->channels}});
}

struct rcc_view rcc_conv_features(struct rcc_lowering *l, const struct rcc_view *x, enum rcc_dtype dtype,
                                  bool takes_pixels)
{
    if (rcc_is_map(x, dtype) || x->storage->constant || !takes_pixels)
        return rcc_as_finite_map(l, x, dtype);
    struct rcc_view map = rcc_new_map(l, dtype, &x->shape);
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

struct rcc_kernel *rcc_new_convolution(struct rcc_lowering *l, const struct rcc_view *map,
                                       const struct rcc_geometry *layer, const struct rcc_constant *weights,
                                       enum rcc_dtype out)
{
    enum rcc_dtype in = map->storage->dtype;
    struct rcc_shape shape = {
        RCC_MAP_RANK,
        {map->shape.dims[0], layer->filters, rcc_output_height(layer), rcc_output_width(layer)}};
    struct rcc_view result = rcc_new_map(l, out, &shape);
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_CONV);
    kernel->geometry = *layer;
    kernel->a = rcc_pixels_of(map);
    kernel->c = rcc_pixels_of(&result);
    kernel->weights = packed_by_tap(l, layer, in, weights);
    rcc_map_facts(l, result.storage)->written_cols = rcc_written_channels(layer, in);
    return kernel;
}

struct rcc_view rcc_convolve_map(struct rcc_lowering *l, const struct rcc_view *x,
                                 const struct rcc_geometry *layer, const struct rcc_constant *weights,
                                 const struct rcc_constant *bias)
{
    struct rcc_view map =
        rcc_conv_features(l, x, RCC_F16, rcc_conv_takes_pixels(layer, RCC_F16, l->search->allowed_recipes));
    struct rcc_kernel *kernel = rcc_new_convolution(l, &map, layer, weights, RCC_F16);
    kernel->epilogue.has_bias = bias != NULL;
    if (bias)
        kernel->bias = bias_table(l, layer, bias);
    struct rcc_view result = rcc_map_planes(&kernel->c);
    result.held = map.held;
    return result;
}

struct rcc_geometry rcc_layer_of(const struct rcc_node *conv)
{
    const int64_t *in = conv->inputs[0]->shape.dims;
    return (struct rcc_geometry){in[RCC_HEIGHT_AXIS],  in[RCC_WIDTH_AXIS],
                                 in[RCC_CHANNEL_AXIS], conv->shape.dims[RCC_CHANNEL_AXIS],
                                 conv->attrs.window,   .depthwise = conv->attrs.groups > 1};
}

struct rcc_view rcc_report_uncovered(struct rcc_lowering *l)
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
    struct rcc_geometry layer = rcc_layer_of(node);
    const struct rcc_constant *weights = node->inputs[1]->constant,
                              *last = node->inputs[node->input_count - 1]->constant;
    bool is_transposed = node->op == RCC_OP_CONV_TRANSPOSE;
    if ((is_transposed && !rcc_spread_layer(&layer, node->attrs.output_pad)) || !weights || !last ||
        (layer.depthwise && node->attrs.groups != layer.channels) ||
        !rcc_conv_is_covered(&layer, rcc_stream_dtype(node->dtype), l->search->allowed_recipes))
        return rcc_report_uncovered(l);
    if (is_transposed)
        weights = turned_weights(l, weights);
    rcc_count_npu_macs(l, node);
    return rcc_convolve_map(l, &x, &layer, weights, node->input_count > 2 ? last : NULL);
}
