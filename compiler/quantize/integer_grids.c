/* Reads scales and zero points, and tells which ops quantised values can pass through. */
#include "compiler/quantize/integer_parts.h"
#include "compiler/rewrite/forms.h"

bool rcc_has_dequantize(const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->op == RCC_OP_DEQUANTIZE)
            return true;
    return false;
}

static double element_of(const struct rcc_constant *constant, int64_t index)
{
    int64_t element;
    rcc_constant_read_as(constant, index, 1, 1, constant->dtype, &element);
    return rcc_load_real(constant->dtype, &element, 0);
}

double *rcc_values_along(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_shape *shape,
                         int axis)
{
    int64_t given = rcc_shape_elements(&node->shape), count = axis < 0 ? 1 : shape->dims[axis];
    bool is_list = axis >= 0 && given == count && rcc_last_dim(&node->shape, shape->rank - axis) == count;
    const struct rcc_constant *constant = given == 1 || is_list ? rcc_fixed_value(ctx, node) : NULL;
    if (!constant)
        return NULL;
    double *values = RCC_NEW_ARRAY(&ctx->arena, double, count);
    for (int64_t i = 0; i < count; i++) {
        values[i] = i < given ? element_of(constant, i) : values[0];
        if (!isfinite(values[i]))
            return NULL;
    }
    return values;
}

static const struct rcc_node *quantised_side(const struct rcc_node *node)
{
    return node->op == RCC_OP_QUANTIZE ? node : node->inputs[0];
}

double *rcc_zeros_along(struct rcc_ctx *ctx, const struct rcc_node *node, int axis)
{
    const struct rcc_node *zero = rcc_optional_operand(node, RCC_ZERO_OPERAND);
    enum rcc_dtype dtype = quantised_side(node)->dtype;
    int64_t count = axis < 0 ? 1 : node->shape.dims[axis];
    if (!rcc_is_byte(dtype) || !rcc_shape_equal(&node->shape, &node->inputs[0]->shape))
        return NULL;
    double *zeros =
        zero ? rcc_values_along(ctx, zero, &node->shape, axis) : RCC_NEW_ARRAY(&ctx->arena, double, count);
    for (int64_t i = 0; zeros && dtype == RCC_U8 && i < count; i++)
        zeros[i] -= RCC_U8_OFFSET;
    return zeros;
}

bool rcc_grid_of(struct rcc_ctx *ctx, const struct rcc_node *node, struct rcc_grid *out_grid)
{
    /* Within these, any ratio of scales, or of a product of two to a third, is a normal f32. */
    const double least = 0x1p-40, most = 0x1p40;
    if (node->op != RCC_OP_QUANTIZE && node->op != RCC_OP_DEQUANTIZE)
        return false;
    const double *zero = rcc_zeros_along(ctx, node, -1);
    const double *scale = zero ? rcc_values_along(ctx, node->inputs[1], &node->shape, -1) : NULL;
    if (!scale || *scale < least || *scale > most)
        return false;
    *out_grid = (struct rcc_grid){*scale, (int64_t)*zero};
    return true;
}

bool rcc_clamp_of(const struct rcc_node *node, double *out_low, double *out_high)
{
    bool is_clip = node->op == RCC_OP_CLIP, is_relu = node->op == RCC_OP_RELU || node->op == RCC_OP_RELU6;
    *out_low = is_clip ? node->attrs.min : is_relu ? 0 : -INFINITY;
    *out_high = is_clip ? node->attrs.max : node->op == RCC_OP_RELU6 ? 6 : INFINITY;
    return is_clip || is_relu;
}

bool rcc_picks_elements(const struct rcc_node *node)
{
    if (node->op == RCC_OP_RESIZE)
        return node->attrs.resize.mode == RCC_RESIZE_NEAREST &&
               node->attrs.resize.coordinates != RCC_TF_CROP_AND_RESIZE;
    return rcc_op_has(node->op, RCC_TRAIT_MOVES) || node->op == RCC_OP_MAX_POOL ||
           node->op == RCC_OP_REDUCE_MAX;
}

int rcc_shifted_operand(struct rcc_ctx *ctx, const struct rcc_node *node)
{
    bool commutes = node->op == RCC_OP_ADD || node->op == RCC_OP_MUL;
    int places = commutes ? 2 : node->op == RCC_OP_SUB || node->op == RCC_OP_DIV;
    for (int place = 0; place < places; place++) {
        const struct rcc_node *by = node->inputs[!place];
        int long_axes = 0;
        for (int d = 0; d < by->shape.rank; d++)
            long_axes += by->shape.dims[d] > 1;
        if (long_axes <= 1 && rcc_shape_equal(&node->inputs[place]->shape, &node->shape) &&
            rcc_fixed_value(ctx, by))
            return place;
    }
    return -1;
}

bool rcc_is_short_average(const struct rcc_node *node)
{
    const int64_t *size = node->attrs.window.size;
    if (node->op == RCC_OP_AVG_POOL)
        return rcc_max(size[RCC_Y], size[RCC_X]) <= RCC_LONGEST_AVERAGE;
    if (node->op != RCC_OP_REDUCE_MEAN)
        return false;
    const struct rcc_shape *shape = &node->inputs[0]->shape;
    return shape->rank == 3 && node->attrs.axis == 2 &&
           shape->dims[2] <= (int64_t)RCC_LONGEST_AVERAGE * RCC_LONGEST_AVERAGE;
}

static const struct rcc_node *behind_views(const struct rcc_node *node)
{
    for (int i = 0; i < RCC_FARTHEST_OPERAND && rcc_is_view(node); i++)
        node = node->inputs[0];
    return node;
}

bool rcc_is_filled(struct rcc_ctx *ctx, const struct rcc_node *node, double *out_value)
{
    node = behind_views(node);
    const struct rcc_constant *constant =
        rcc_shape_elements(&node->shape) == 1 ? rcc_fixed_value(ctx, node) : node->constant;
    if (!constant)
        return false;
    *out_value = element_of(constant, 0);
    for (int64_t i = 1, count = rcc_shape_elements(&constant->shape); i < count; i++)
        if (element_of(constant, i) != *out_value)
            return false;
    return true;
}

bool rcc_is_dequantized(const struct rcc_node *node)
{
    return behind_views(node)->op == RCC_OP_DEQUANTIZE;
}
