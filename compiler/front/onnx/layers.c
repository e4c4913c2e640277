/* The table of layer ops, and the tools that their converters share. */
#include "compiler/front/onnx/layers.h"

#include <inttypes.h>
#include <limits.h>

int64_t rcc_onnx_span(const struct rcc_shape *shape, int first, int end)
{
    int64_t product = 1;
    for (int d = first; d < end; d++)
        product *= shape->dims[d];
    return product;
}

bool rcc_onnx_need_rank(struct rcc_onnx_op *op, const struct rcc_node *x, int least, int most)
{
    if (!x || op->failed)
        return false;
    if (x->shape.rank >= least && x->shape.rank <= most)
        return true;
    const char *bound = least == most ? "" : x->shape.rank < least ? "at least " : "at most ";
    return rcc_onnx_refuse(op, "'%s' is %s, but its rank must be %s%d", x->name,
                           rcc_type_text(x->dtype, &x->shape).text, bound,
                           x->shape.rank < least ? least : most);
}

struct rcc_node *rcc_onnx_swap_axes(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int other_axis)
{
    int perm[RCC_MAX_RANK];
    for (int d = 0; d < RCC_MAX_RANK; d++)
        perm[d] = d == axis ? other_axis : d == other_axis ? axis : d;
    return rcc_onnx_transpose(op, x, perm);
}

struct rcc_node *rcc_onnx_reduce_axis(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x, int axis)
{
    return rcc_onnx_add(op, kind, &x, 1, &(struct rcc_attrs){.axis = axis, .keepdims = true});
}

struct rcc_node *rcc_onnx_along_axis(struct rcc_onnx_op *op, struct rcc_node *values,
                                     const struct rcc_node *x, int64_t given_axis)
{
    if (!values || !x)
        return NULL;
    struct rcc_shape shape = {0};
    if (rcc_shape_elements(&values->shape) == 1)
        return rcc_onnx_reshape(op, values, &shape);
    int axis = rcc_onnx_axis(op, given_axis, x->shape.rank);
    if (values->shape.rank != 1 || values->shape.dims[0] != x->shape.dims[axis]) {
        rcc_onnx_refuse(op, "'%s' is %s, but it must hold one value, or a list of %" PRId64 " for axis %d",
                        values->name, rcc_type_text(values->dtype, &values->shape).text, x->shape.dims[axis],
                        axis);
        return NULL;
    }
    for (int d = axis; d < x->shape.rank; d++)
        shape.dims[shape.rank++] = d == axis ? x->shape.dims[axis] : 1;
    return rcc_onnx_reshape(op, values, &shape);
}

const struct rcc_onnx_converter rcc_onnx_layer_ops[] = {
    {"MatMul", rcc_onnx_matmul, 1, 2, 2, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Gemm", rcc_onnx_gemm, 7, 2, 3, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Conv", rcc_onnx_conv, 1, 2, 3, RCC_OP_CONV, RCC_ONNX_FOLLOWS_LENGTHS},
    {"ConvTranspose", rcc_onnx_conv_transpose, 1, 2, 3, RCC_OP_CONV_TRANSPOSE, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Resize", rcc_onnx_resize, 10, 1, 4, false,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Upsample", rcc_onnx_resize, 7, 1, 2, true, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Attention", rcc_onnx_attention, 23, 3, 7, 0, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"RotaryEmbedding", rcc_onnx_rotary_embedding, 23, 3, 4, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"LayerNormalization", rcc_onnx_row_norm, 1, 2, 3, RCC_OP_LAYERNORM, RCC_ONNX_FOLLOWS_LENGTHS},
    {"RMSNormalization", rcc_onnx_row_norm, 23, 2, 2, RCC_OP_RMSNORM, RCC_ONNX_FOLLOWS_LENGTHS},
    {"SimplifiedLayerNormalization", rcc_onnx_row_norm, 1, 2, 2, RCC_OP_RMSNORM, RCC_ONNX_FOLLOWS_LENGTHS},
    {"BatchNormalization", rcc_onnx_batch_norm, 7, 5, 5, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"InstanceNormalization", rcc_onnx_instance_norm, 6, 3, 3, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"LpNormalization", rcc_onnx_lp_norm, 1, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"MaxPool", rcc_onnx_pool, 1, 1, 1, RCC_OP_MAX_POOL, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"AveragePool", rcc_onnx_pool, 1, 1, 1, RCC_OP_AVG_POOL, RCC_ONNX_FOLLOWS_LENGTHS},
    {"LpPool", rcc_onnx_lp_pool, 2, 1, 1, RCC_OP_AVG_POOL, 0},
    {"GlobalLpPool", rcc_onnx_global_lp_pool, 2, 1, 1, RCC_OP_REDUCE_SUM, RCC_ONNX_FOLLOWS_LENGTHS},
    {"GroupNormalization", rcc_onnx_group_norm, 18, 3, 3, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"LRN", rcc_onnx_local_response_norm, 1, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Einsum", rcc_onnx_einsum, 12, 1, INT_MAX, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"GlobalMaxPool", rcc_onnx_global_pool, 1, 1, 1, RCC_OP_REDUCE_MAX, RCC_ONNX_FOLLOWS_LENGTHS},
    {"GlobalAveragePool", rcc_onnx_global_pool, 1, 1, 1, RCC_OP_REDUCE_MEAN, RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
