/* Lowers convolutions, transposed ones and nearest upsampling to kernels between maps. The rewrites have left
 * only layers that the allowed recipes cover. */
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "ir/schedule/maps.h"

float *rcc_read_constant_view(struct rcc_lowering *l, const struct rcc_view *view)
{
    const struct rcc_constant *constant = view->storage->constant;
    int64_t count = rcc_shape_elements(&view->shape), stored_count = rcc_shape_elements(&constant->shape);
    float *stored = RCC_NEW_ARRAY(&l->ctx->arena, float, stored_count);
    float *values = RCC_NEW_ARRAY(&l->ctx->arena, float, count);
    rcc_constant_read_floats(constant, 0, 1, stored_count, stored);
    for (int64_t i = 0; i < count; i++) {
        int64_t at = view->first.col, rest = i;
        for (int d = view->shape.rank - 1; d >= 0; rest /= view->shape.dims[d--])
            at += rest % view->shape.dims[d] * view->step[d].col;
        values[i] = stored[at];
    }
    return values;
}

const struct rcc_constant *rcc_constant_of_floats(struct rcc_lowering *l, const struct rcc_shape *shape,
                                                  float *values)
{
    return rcc_constant_of_tensor(&l->ctx->arena, &(struct rcc_tensor){RCC_F32, *shape, values});
}

static const struct rcc_constant *in_order(struct rcc_lowering *l, const struct rcc_view *view)
{
    return rcc_view_is_whole(view) ? view->storage->constant
                                   : rcc_constant_of_floats(l, &view->shape, rcc_read_constant_view(l, view));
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

/* Spare filters get a bias of 0, as they have weights of 0. */
static struct rcc_view bias_table(struct rcc_lowering *l, const struct rcc_geometry *layer,
                                  const struct rcc_constant *bias)
{
    struct rcc_shape shape = {1, {rcc_written_channels(layer, RCC_F16)}};
    float *values = RCC_NEW_ARRAY(&l->ctx->arena, float, shape.dims[0]);
    rcc_constant_read_floats(bias, 0, 1, layer->filters, values);
    return rcc_constant_view(l, rcc_constant_of_floats(l, &shape, values));
}

struct rcc_view rcc_convolve(struct rcc_lowering *l, const struct rcc_view *x,
                             const struct rcc_geometry *layer, const struct rcc_constant *weights,
                             const struct rcc_constant *bias)
{
    struct rcc_shape shape = {
        RCC_MAP_RANK, {x->shape.dims[0], layer->filters, rcc_output_height(layer), rcc_output_width(layer)}};
    struct rcc_view map = rcc_as_finite_map(l, x), result = rcc_new_map(l, RCC_F16, &shape);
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

static struct rcc_geometry layer_of(const struct rcc_node *node)
{
    const int64_t *in = node->inputs[0]->shape.dims;
    return (struct rcc_geometry){in[RCC_HEIGHT_AXIS],  in[RCC_WIDTH_AXIS],
                                 in[RCC_CHANNEL_AXIS], node->shape.dims[RCC_CHANNEL_AXIS],
                                 node->attrs.window,   .depthwise = node->attrs.groups > 1};
}

static struct rcc_view lower_layer(struct rcc_lowering *l, const struct rcc_geometry *layer,
                                   const struct rcc_view *weights)
{
    const struct rcc_node *node = l->node;
    struct rcc_view x = rcc_operand_value(l, 0), bias = rcc_operand_value(l, node->input_count - 1);
    if (!weights->storage->constant || !bias.storage->constant ||
        (layer->depthwise && node->attrs.groups != layer->channels) ||
        !rcc_conv_is_covered(layer, rcc_stream_dtype(node->dtype), l->search->allowed_recipes)) {
        rcc_internal_error(l->ctx, node->loc, "%s '%s' was not rewritten into a form that a recipe covers",
                           rcc_ops[node->op].name, node->name);
        return (struct rcc_view){0};
    }
    int64_t pixels = rcc_is_spread(layer) ? rcc_input_pixels(layer) : rcc_m(layer);
    int64_t macs = x.shape.dims[0] * pixels * rcc_k(layer) * rcc_n(layer);
    l->program->macs += macs;
    l->program->npu_macs += macs;
    return rcc_convolve(l, &x, layer, in_order(l, weights),
                        node->input_count > 2 ? in_order(l, &bias) : NULL);
}

struct rcc_view rcc_lower_conv(struct rcc_lowering *l)
{
    struct rcc_geometry layer = layer_of(l->node);
    struct rcc_view weights = rcc_operand_value(l, 1);
    return lower_layer(l, &layer, &weights);
}
