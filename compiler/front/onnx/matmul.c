/* MatMul and Gemm. Operands that were dequantized from int8 are multiplied as int8. */
#include "compiler/front/onnx/layers.h"

/* A matrix operand, and the int8 values and scale that it was made from, if any. */
struct factor {
    struct rcc_node *real, *integers, *scale;
};

static struct factor factor_of(struct rcc_node *x)
{
    if (x->op == RCC_OP_DEQUANTIZE && x->inputs[0]->dtype == RCC_I8 &&
        rcc_shape_equal(&x->shape, &x->inputs[0]->shape))
        return (struct factor){x, x->inputs[0], x->inputs[1]};
    return (struct factor){.real = x};
}

static struct rcc_node *transposed_matrix(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (!x || !x->shape.rank)
        return x;
    if (x->shape.rank == 1)
        return rcc_onnx_reshape(op, x, &(struct rcc_shape){2, {x->shape.dims[0], 1}});
    return rcc_onnx_swap_axes(op, x, 0, 1);
}

static struct factor transposed(struct rcc_onnx_op *op, struct factor f)
{
    struct rcc_node *real = transposed_matrix(op, f.real), *integers = transposed_matrix(op, f.integers);
    return (struct factor){real, integers, transposed_matrix(op, f.scale)};
}

/* A scale can wait until after the sum only if all terms share it. `back` counts their axis from the end. */
static bool scales_whole_sums(const struct factor *f, int back)
{
    if (!f->integers || !f->scale || f->integers->shape.rank < 2)
        return false;
    const struct rcc_shape *shape = &f->scale->shape;
    return shape->rank < back || shape->dims[shape->rank - back] == 1;
}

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

static struct rcc_node *product(struct rcc_onnx_op *op, struct factor a, struct factor b)
{
    if (!a.real || !b.real)
        return NULL;
    if (!rcc_dtypes[a.real->dtype].is_float)
        return integer_product(op, a.real, b.real);
    if (!scales_whole_sums(&a, 1) || !scales_whole_sums(&b, 2))
        return rcc_onnx_cast(op, rcc_onnx_binary(op, RCC_OP_MATMUL, a.real, b.real), a.real->dtype);
    struct rcc_node *sums = rcc_onnx_binary(op, RCC_OP_MATMUL, a.integers, b.integers);
    return rcc_onnx_cast(op, rcc_onnx_scale_sums(op, sums, a.scale, b.scale), a.real->dtype);
}

void rcc_onnx_matmul(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(op, 0,
                        product(op, factor_of(rcc_onnx_input(op, 0)), factor_of(rcc_onnx_input(op, 1))));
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
    struct factor a = factor_of(rcc_onnx_input(op, 0)), b = factor_of(rcc_onnx_input(op, 1));
    if (!rcc_onnx_need_rank(op, a.real, 2, 2) || !rcc_onnx_need_rank(op, b.real, 2, 2))
        return;
    if (rcc_onnx_attr_int(op, "transA", 0))
        a = transposed(op, a);
    if (rcc_onnx_attr_int(op, "transB", 0))
        b = transposed(op, b);
    struct rcc_node *y = times(op, product(op, a, b), rcc_onnx_attr_float(op, "alpha", 1));
    struct rcc_node *bias = rcc_onnx_input(op, 2);
    double beta = rcc_onnx_attr_float(op, "beta", 1);
    if (bias && beta != 0)
        y = rcc_onnx_binary(op, RCC_OP_ADD, y, times(op, bias, beta));
    rcc_onnx_set_output(op, 0, y);
}
