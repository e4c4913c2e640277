/* MatMul and Gemm. */
#include "compiler/front/onnx/layers.h"

static struct rcc_node *with_axis(struct rcc_onnx_op *op, struct rcc_node *x, int axis)
{
    struct rcc_shape shape = {.rank = x->shape.rank + 1};
    for (int i = 0; i < shape.rank; i++)
        shape.dims[i] = i == axis ? 1 : x->shape.dims[i - (i > axis)];
    return rcc_onnx_reshape(op, x, &shape);
}

/* No task multiplies wide integers or wraps around, so the terms are written out. */
static struct rcc_node *integer_product(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    if (!rcc_onnx_need_rank(op, a, 1, RCC_MAX_RANK - 1) || !rcc_onnx_need_rank(op, b, 1, RCC_MAX_RANK - 1))
        return NULL;
    int back = b->shape.rank > 1 ? 2 : 1;
    if (a->shape.dims[a->shape.rank - 1] != b->shape.dims[b->shape.rank - back])
        rcc_onnx_refuse(op, "the columns of '%s' do not match the rows of '%s'", a->name, b->name);
    if (back == 2 && a->shape.rank > 1)
        b = with_axis(op, b, b->shape.rank - 2);
    struct rcc_node *terms =
        rcc_onnx_binary(op, RCC_OP_MUL, back == 2 ? with_axis(op, a, a->shape.rank) : a, b);
    return terms ? rcc_onnx_reduce_by_halves(op, RCC_OP_ADD, terms, terms->shape.rank - back, false) : NULL;
}

struct rcc_node *rcc_onnx_product(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    if (!a || !b)
        return NULL;
    if (!rcc_dtypes[a->dtype].is_float)
        return integer_product(op, a, b);
    return rcc_onnx_cast(op, rcc_onnx_binary(op, RCC_OP_MATMUL, a, b), a->dtype);
}

void rcc_onnx_matmul(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(op, 0, rcc_onnx_product(op, rcc_onnx_input(op, 0), rcc_onnx_input(op, 1)));
}

static struct rcc_node *times(struct rcc_onnx_op *op, struct rcc_node *x, double number)
{
    if (!x || number == 1)
        return x;
    if (!rcc_dtypes[x->dtype].is_float)
        rcc_onnx_refuse(op, "alpha and beta must be 1 for integers");
    return rcc_onnx_binary(op, RCC_OP_MUL, x, rcc_onnx_scalar(op, x->dtype, number));
}

void rcc_onnx_gemm(struct rcc_onnx_op *op)
{
    struct rcc_node *a = rcc_onnx_input(op, 0), *b = rcc_onnx_input(op, 1);
    if (!rcc_onnx_need_rank(op, a, 1, RCC_MAX_RANK) || !rcc_onnx_need_rank(op, b, 2, 2))
        return;
    if (rcc_onnx_attr_int(op, "transA", 0) && a->shape.rank > 1)
        a = rcc_onnx_swap_axes(op, a, a->shape.rank - 2, a->shape.rank - 1);
    if (rcc_onnx_attr_int(op, "transB", 0))
        b = rcc_onnx_swap_axes(op, b, 0, 1);
    struct rcc_node *y = times(op, rcc_onnx_product(op, a, b), rcc_onnx_attr_float(op, "alpha", 1));
    struct rcc_node *bias = rcc_onnx_input(op, 2);
    double beta = rcc_onnx_attr_float(op, "beta", 1);
    if (bias && beta != 0)
        y = rcc_onnx_binary(op, RCC_OP_ADD, y, times(op, bias, beta));
    rcc_onnx_set_output(op, 0, y);
}
