/* The table of layer ops, the tools that their converters share, and GatherND. */
#include "compiler/front/onnx/layers.h"

#include <inttypes.h>

#include "compiler/front/onnx/model.h"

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

/* 0, step, 2 * step, .. */
static struct rcc_node *multiples(struct rcc_onnx_op *op, int64_t count, int64_t step)
{
    int64_t *values = rcc_onnx_new_table(op, count);
    if (!values)
        return NULL;
    for (int64_t i = 0; i < count; i++)
        values[i] = i * step;
    return rcc_onnx_tensor(op, RCC_I64, &(struct rcc_shape){1, {count}}, values);
}

/* Numbers the slices that `indices` [batches, tuples, depth] name in axes [first, first + depth). Each part
 * is looked up, not multiplied, so that it counts from the end and is checked against its own axis. */
static struct rcc_node *flat_index(struct rcc_onnx_op *op, const struct rcc_shape *data, int first,
                                   struct rcc_node *indices)
{
    int64_t batches = indices->shape.dims[0];
    int end = first + (int)indices->shape.dims[2];
    if (batches == 1 && end == first + 1)
        return indices;
    struct rcc_node *sum = rcc_onnx_reshape(op, multiples(op, batches, rcc_onnx_span(data, first, end)),
                                            &(struct rcc_shape){3, {batches, 1, 1}});
    for (int d = first; d < end; d++) {
        struct rcc_node *offsets = multiples(op, data->dims[d], rcc_onnx_span(data, d + 1, end));
        struct rcc_node *part = rcc_onnx_slice(op, indices, 2, d - first, 1, 1);
        sum = rcc_onnx_binary(op, RCC_OP_ADD, sum, rcc_onnx_gather(op, offsets, part, 0));
    }
    return sum;
}

static bool tuples_fit(const struct rcc_shape *data, const struct rcc_shape *indices, int64_t batch_dims)
{
    int last = indices->rank - 1;
    if (batch_dims < 0 || batch_dims > last || batch_dims + indices->dims[last] > data->rank)
        return false;
    for (int d = 0; d < batch_dims; d++)
        if (data->dims[d] != indices->dims[d])
            return false;
    return last + data->rank - batch_dims - indices->dims[last] <= RCC_MAX_RANK;
}

static void gather_nd(struct rcc_onnx_op *op)
{
    struct rcc_node *data = rcc_onnx_input(op, 0), *indices = rcc_onnx_input(op, 1);
    int64_t batch_dims = rcc_onnx_attr_int(op, "batch_dims", 0);
    if (!tuples_fit(&data->shape, &indices->shape, batch_dims)) {
        rcc_onnx_refuse(op, "indices of %s do not fit data of %s with batch_dims=%" PRId64,
                        rcc_type_text(indices->dtype, &indices->shape).text,
                        rcc_type_text(data->dtype, &data->shape).text, batch_dims);
        return;
    }
    struct rcc_shape result = indices->shape;
    int first = (int)batch_dims, end = first + (int)result.dims[--result.rank];
    struct rcc_shape tuples = {
        3, {rcc_onnx_span(&result, 0, first), rcc_onnx_span(&result, first, result.rank), end - first}};
    struct rcc_shape slices = {
        2, {rcc_onnx_span(&data->shape, 0, end), rcc_onnx_span(&data->shape, end, data->shape.rank)}};
    for (int d = end; d < data->shape.rank; d++)
        result.dims[result.rank++] = data->shape.dims[d];
    indices = rcc_onnx_reshape(op, indices, &tuples);
    if (!indices)
        return;
    struct rcc_node *index = flat_index(op, &data->shape, first, indices);
    struct rcc_node *found = rcc_onnx_gather(op, rcc_onnx_reshape(op, data, &slices), index, 0);
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, found, &result));
}

const struct rcc_onnx_converter rcc_onnx_layer_ops[] = {
    {"MatMul", rcc_onnx_matmul, 1, 2, 2, 0, 0},
    {"Gemm", rcc_onnx_gemm, 7, 2, 3, 0, 0},
    {"Conv", rcc_onnx_conv, 1, 2, 3, 0, 0},
    {"Attention", rcc_onnx_attention, 23, 3, 6, 0, RCC_ONNX_TAKES_EMPTY},
    {"RotaryEmbedding", rcc_onnx_rotary_embedding, 23, 3, 4, 0, 0},
    {"LayerNormalization", rcc_onnx_row_norm, 1, 2, 3, RCC_OP_LAYERNORM, 0},
    {"RMSNormalization", rcc_onnx_row_norm, 23, 2, 2, RCC_OP_RMSNORM, 0},
    {"SimplifiedLayerNormalization", rcc_onnx_row_norm, 1, 2, 2, RCC_OP_RMSNORM, 0},
    {"BatchNormalization", rcc_onnx_batch_norm, 7, 5, 5, 0, 0},
    {"InstanceNormalization", rcc_onnx_instance_norm, 6, 3, 3, 0, 0},
    {"LpNormalization", rcc_onnx_lp_norm, 1, 1, 1, 0, 0},
    {"GatherND", gather_nd, 11, 2, 2, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"MaxPool", rcc_onnx_pool, 1, 1, 1, RCC_OP_MAX_POOL, RCC_ONNX_TAKES_UNSIGNED},
    {"AveragePool", rcc_onnx_pool, 1, 1, 1, RCC_OP_AVG_POOL, 0},
    {"GlobalMaxPool", rcc_onnx_global_pool, 1, 1, 1, RCC_OP_REDUCE_MAX, 0},
    {"GlobalAveragePool", rcc_onnx_global_pool, 1, 1, 1, RCC_OP_REDUCE_MEAN, 0},
    {"QuantizeLinear", rcc_onnx_quantize, 10, 2, 3, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"DequantizeLinear", rcc_onnx_dequantize, 10, 2, 3, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"MatMulInteger", rcc_onnx_matmul_integer, 10, 2, 4, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"QLinearMatMul", rcc_onnx_quantized_matmul, 10, 8, 8, 0, RCC_ONNX_TAKES_UNSIGNED},
    {0},
};
