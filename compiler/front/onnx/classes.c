/* Ops that mark one class along an axis, and the losses that read one. */
#include <inttypes.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"

/* `classes` has size 1 along `axis`, and the result has `count`. */
static struct rcc_node *is_class(struct rcc_onnx_op *op, struct rcc_node *classes, int axis, int64_t count)
{
    return classes ? rcc_onnx_binary(op, RCC_OP_EQUAL, classes,
                                     rcc_onnx_count_up(op, count, classes->shape.rank - 1 - axis))
                   : NULL;
}

static struct rcc_node *with_axis(struct rcc_onnx_op *op, struct rcc_node *x, int axis)
{
    if (!rcc_onnx_need_rank(op, x, axis, RCC_MAX_RANK - 1))
        return NULL;
    struct rcc_shape shape = {.rank = x->shape.rank + 1};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == axis ? 1 : x->shape.dims[d - (d > axis)];
    return rcc_onnx_reshape(op, x, &shape);
}

/* A class outside the depth marks nothing. */
static void convert_one_hot(struct rcc_onnx_op *op)
{
    struct rcc_node *classes = rcc_onnx_cast(op, rcc_onnx_input(op, 0), RCC_I64);
    struct rcc_node *values = rcc_onnx_reshape(op, rcc_onnx_input(op, 2), &(struct rcc_shape){1, {2}});
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", -1), rcc_onnx_input(op, 0)->shape.rank + 1);
    double depth = rcc_onnx_input_real(op, 1, 0);
    if (!(depth >= 1 && depth <= RCC_ONNX_FOLD_LIMIT)) {
        rcc_onnx_refuse(op, "the depth must be from 1 to %d", RCC_ONNX_FOLD_LIMIT);
        return;
    }
    op->state->result_type = rcc_onnx_input_type(op, 2);
    struct rcc_node *from_end = rcc_onnx_with_number(op, RCC_OP_ADD, classes, depth);
    if (op->opset >= 11)
        classes = rcc_onnx_where(op, rcc_onnx_with_number(op, RCC_OP_LESS, classes, 0), from_end, classes);
    struct rcc_node *is_on = is_class(op, with_axis(op, classes, axis), axis, (int64_t)depth);
    struct rcc_node *on = rcc_onnx_slice(op, values, 0, 1, 1, 1);
    rcc_onnx_set_output(op, 0, rcc_onnx_where(op, is_on, on, rcc_onnx_slice(op, values, 0, 0, 1, 1)));
}

/* Before opset 13 a row is all of the axes from `axis` on. */
static void convert_hardmax(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_shape rows = x->shape;
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", op->opset < 13 ? 1 : -1), rows.rank);
    if (op->opset < 13) {
        rows.dims[axis] = rcc_onnx_span(&rows, axis, rows.rank);
        rows.rank = axis + 1;
    }
    struct rcc_node *best = rcc_onnx_reduce_axis(op, RCC_OP_ARGMAX, rcc_onnx_reshape(op, x, &rows), axis);
    rcc_onnx_set_output(
        op, 0,
        rcc_onnx_reshape(op, rcc_onnx_cast(op, is_class(op, best, axis, rows.dims[axis]), x->dtype),
                         &x->shape));
}

static void convert_eye_like(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    if (!rcc_onnx_need_rank(op, x, 2, 2))
        return;
    enum rcc_dtype dtype = rcc_onnx_attr_dtype(op, "dtype", x->dtype);
    if (rcc_onnx_has_attr(op, "dtype") && !op->failed)
        op->state->result_type = rcc_onnx_type((int)rcc_onnx_attr_int(op, "dtype", 0));
    struct rcc_node *columns = rcc_onnx_with_number(
        op, RCC_OP_ADD, rcc_onnx_count_up(op, x->shape.dims[0], 1), (double)rcc_onnx_attr_int(op, "k", 0));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, is_class(op, columns, 1, x->shape.dims[1]), dtype));
}

static struct rcc_node *total(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return rcc_onnx_unary(op, RCC_OP_REDUCE_SUM, rcc_onnx_flat(op, x));
}

/* Its variant says whether the scores still need a LogSoftmax. */
static void convert_loss(struct rcc_onnx_op *op)
{
    enum { NONE, SUM, MEAN };
    struct rcc_node *x = rcc_onnx_input(op, 0), *weights = rcc_onnx_input(op, 2);
    int reduction =
        rcc_onnx_attr_choice(op, "reduction", (const char *[]){"none", "sum", "mean", NULL}, MEAN);
    if (!rcc_onnx_need_rank(op, x, 2, RCC_MAX_RANK) || !rcc_onnx_need_floats(op, x))
        return;
    struct rcc_node *logs = op->variant ? rcc_onnx_log_softmax(op, x, 1) : rcc_onnx_in_fp32(op, x);
    if (op->variant)
        rcc_onnx_set_output(op, 1, rcc_onnx_cast(op, logs, x->dtype));
    struct rcc_shape one_each = x->shape;
    one_each.dims[1] = 1;
    struct rcc_node *classes =
        rcc_onnx_reshape(op, rcc_onnx_cast(op, rcc_onnx_input(op, 1), RCC_I64), &one_each);
    struct rcc_node *is_ignored = rcc_onnx_has_attr(op, "ignore_index")
                                      ? rcc_onnx_with_number(op, RCC_OP_EQUAL, classes,
                                                             (double)rcc_onnx_attr_int(op, "ignore_index", 0))
                                      : rcc_onnx_expand(op, rcc_onnx_scalar(op, RCC_BOOL, 0), &one_each);
    classes = rcc_onnx_where(op, is_ignored, rcc_onnx_number_like(op, classes, 0), classes);
    /* Looking a class up checks its range. */
    classes = rcc_onnx_gather(op, rcc_onnx_count_up(op, x->shape.dims[1], 0), classes, 0);
    struct rcc_node *zero = rcc_onnx_scalar(op, RCC_F32, 0);
    weights = weights ? rcc_onnx_gather(op, rcc_onnx_in_fp32(op, weights), classes, 0)
                      : rcc_onnx_scalar(op, RCC_F32, 1);
    struct rcc_node *loss = rcc_onnx_where(op, is_class(op, classes, 1, x->shape.dims[1]), logs, zero);
    loss = rcc_onnx_binary(op, RCC_OP_MUL, rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_SUM, loss, 1), weights);
    loss = rcc_onnx_where(op, is_ignored, zero, rcc_onnx_unary(op, RCC_OP_NEG, loss));
    loss = reduction == NONE ? rcc_onnx_reshape(op, loss, &rcc_onnx_input(op, 1)->shape) : total(op, loss);
    if (reduction == MEAN)
        loss =
            rcc_onnx_binary(op, RCC_OP_DIV, loss, total(op, rcc_onnx_where(op, is_ignored, zero, weights)));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, loss, x->dtype));
}

const struct rcc_onnx_converter rcc_onnx_class_ops[] = {
    {"OneHot", convert_one_hot, 9, 3, 3, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"Hardmax", convert_hardmax, 1, 1, 1, 0, 0},
    {"EyeLike", convert_eye_like, 9, 1, 1, 0, RCC_ONNX_TAKES_UNSIGNED},
    {"NegativeLogLikelihoodLoss", convert_loss, 12, 2, 3, false, 0},
    {"SoftmaxCrossEntropyLoss", convert_loss, 12, 2, 3, true, 0},
    {0},
};
