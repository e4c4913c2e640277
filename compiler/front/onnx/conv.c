/* Conv as a matmul with a row for each window. */
#include <inttypes.h>

#include "compiler/front/onnx/layers.h"

/* `rows` is [batches, windows, terms]; the terms are in the order of one filter's elements. */
static struct rcc_node *times_filters(struct rcc_onnx_op *op, struct rcc_node *rows, struct rcc_node *weights)
{
    if (!weights)
        return NULL;
    const struct rcc_shape *shape = &weights->shape;
    struct rcc_shape matrix = {2, {shape->dims[0], rcc_onnx_span(shape, 1, shape->rank)}};
    return rcc_onnx_binary(op, RCC_OP_MATMUL, rows,
                           rcc_onnx_swap_axes(op, rcc_onnx_reshape(op, weights, &matrix), 0, 1));
}

static bool is_patches(const struct rcc_onnx_sides *axes)
{
    for (int i = 0; i < axes->rank; i++) {
        const struct rcc_onnx_side *side = &axes->sides[i];
        if (side->window.size[RCC_Y] > 1 &&
            (side->window.stride[RCC_Y] != side->window.size[RCC_Y] || side->window.dilation[RCC_Y] > 1))
            return false;
    }
    return true;
}

/* Windows that do not overlap are a permutation of the input. */
static struct rcc_node *patch_rows(struct rcc_onnx_op *op, struct rcc_node *x,
                                   const struct rcc_onnx_sides *axes)
{
    int rank = axes->rank, perm[RCC_MAX_RANK] = {0};
    struct rcc_shape split = {RCC_ONNX_FIRST_SIDE + 2 * rank, {x->shape.dims[0], x->shape.dims[1]}};
    struct rcc_shape rows = {3, {split.dims[0], 1, split.dims[1]}};
    perm[1 + rank] = 1;
    for (int i = 0; i < rank; i++) {
        const struct rcc_onnx_side *side = &axes->sides[i];
        int axis = RCC_ONNX_FIRST_SIDE + i, outer = RCC_ONNX_FIRST_SIDE + 2 * i;
        x = rcc_onnx_pad(op, x, axis, side->window.pad[RCC_TOP], side->overhang, NULL);
        x = rcc_onnx_slice(op, x, axis, 0, side->count * side->window.size[RCC_Y],
                           side->window.size[RCC_Y] == 1 ? side->window.stride[RCC_Y] : 1);
        if (!x)
            return NULL;
        rows.dims[1] *= split.dims[outer] = side->count;
        rows.dims[2] *= split.dims[outer + 1] = side->window.size[RCC_Y];
        perm[1 + i] = outer;
        perm[2 + rank + i] = outer + 1;
    }
    return rcc_onnx_reshape(op, rcc_onnx_transpose(op, rcc_onnx_reshape(op, x, &split), perm), &rows);
}

/* As [filters, taps, channels], which no view of the stored weights can give as a matrix. */
static struct rcc_node *weights_by_tap(struct rcc_onnx_op *op, const struct rcc_constant *weights)
{
    const int64_t *dims = weights->shape.dims;
    struct rcc_tensor tensor = {.dtype = weights->dtype, .shape = {3, {dims[0], dims[2], dims[1]}}};
    int64_t size = rcc_dtypes[tensor.dtype].size;
    tensor.data = rcc_alloc(&op->ctx->arena, (size_t)rcc_shape_elements(&tensor.shape), (size_t)size);
    for (int64_t line = 0; line < dims[0] * dims[2]; line++)
        rcc_constant_read_as(weights, line / dims[2] * dims[1] * dims[2] + line % dims[2], dims[2], dims[1],
                             tensor.dtype, (char *)tensor.data + line * dims[1] * size);
    return rcc_onnx_constant(op, rcc_constant_of_tensor(&op->ctx->arena, &tensor));
}

/* With the channels last, the host copies each tap in long runs. */
static struct rcc_node *taps_side_by_side(struct rcc_onnx_op *op, struct rcc_node *x,
                                          const struct rcc_onnx_side *side)
{
    struct rcc_node **taps = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, side->window.size[RCC_Y]);
    x = rcc_onnx_pad(op, rcc_onnx_swap_axes(op, x, 1, 2), 1, side->window.pad[RCC_TOP], side->overhang, NULL);
    for (int64_t tap = 0; tap < side->window.size[RCC_Y]; tap++)
        taps[tap] = rcc_onnx_slice(op, x, 1, tap * side->window.dilation[RCC_Y], side->count,
                                   side->window.stride[RCC_Y]);
    return rcc_onnx_concat(op, taps, (int)side->window.size[RCC_Y], 2);
}

static struct rcc_node *convolve_line(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *weights,
                                      const struct rcc_onnx_side *side)
{
    if (weights->constant && x->shape.dims[1] >= side->window.size[RCC_Y] &&
        side->window.size[RCC_Y] <= rcc_ops[RCC_OP_CONCAT].max_inputs)
        return times_filters(op, taps_side_by_side(op, x, side), weights_by_tap(op, weights->constant));
    struct rcc_shape columns = {3,
                                {x->shape.dims[0], x->shape.dims[1] * side->window.size[RCC_Y], side->count}};
    x = rcc_onnx_reshape(op, rcc_onnx_stack_taps(op, x, RCC_ONNX_FIRST_SIDE, side, NULL), &columns);
    return times_filters(op, rcc_onnx_swap_axes(op, x, 1, 2), weights);
}

static bool can_convolve(struct rcc_onnx_op *op, const struct rcc_node *x, const struct rcc_node *weights,
                         const struct rcc_onnx_sides *axes)
{
    if (rcc_onnx_attr_int(op, "group", 1) != 1)
        return rcc_onnx_refuse(op, "grouped and depthwise convolutions are not supported");
    if (x->shape.dims[1] != weights->shape.dims[1])
        return rcc_onnx_refuse(op, "'%s' has %" PRId64 " channels, but '%s' takes %" PRId64, x->name,
                               x->shape.dims[1], weights->name, weights->shape.dims[1]);
    return axes->rank == 1 || is_patches(axes) ||
           rcc_onnx_refuse(op, "only 1-D kernels, 1x1 kernels and patches (stride equal to kernel, without "
                               "dilation) are supported");
}

void rcc_onnx_conv(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *weights = rcc_onnx_input(op, 1),
                    *bias = rcc_onnx_input(op, 2);
    struct rcc_onnx_sides axes;
    if (!rcc_onnx_read_window(op, x, weights, false, &axes) || !can_convolve(op, x, weights, &axes))
        return;
    struct rcc_node *y = is_patches(&axes) ? times_filters(op, patch_rows(op, x, &axes), weights)
                                           : convolve_line(op, x, weights, axes.sides);
    y = rcc_onnx_cast(op, y, x->dtype);
    if (bias)
        y = rcc_onnx_binary(op, RCC_OP_ADD, y, rcc_onnx_along_axis(op, bias, y, -1));
    struct rcc_shape shape = {x->shape.rank, {x->shape.dims[0], weights->shape.dims[0]}};
    for (int i = 0; i < axes.rank; i++)
        shape.dims[RCC_ONNX_FIRST_SIDE + i] = axes.sides[i].count;
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, rcc_onnx_swap_axes(op, y, 1, 2), &shape));
}
