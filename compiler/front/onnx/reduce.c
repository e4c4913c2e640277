/* Converts the ops that work along axes: reductions, ArgMax, CumSum and the softmax family. */
#include <float.h>
#include <math.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"

enum reduction { SUM, MEAN, MAX, MIN, PRODUCT, L1, L2, SUM_SQUARE, LOG_SUM, LOG_SUM_EXP };

struct axes {
    unsigned set; /* a bit for each axis */
    bool keepdims;
};

static struct rcc_node *along(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x, int axis,
                              bool keepdims)
{
    return rcc_onnx_add(op, kind, &x, 1, &(struct rcc_attrs){.axis = axis, .keepdims = keepdims});
}

static struct rcc_node *without_axis(struct rcc_onnx_op *op, struct rcc_node *x, int axis)
{
    struct rcc_shape shape = {0};
    for (int i = 0; x && i < x->shape.rank; i++)
        if (i != axis)
            shape.dims[shape.rank++] = x->shape.dims[i];
    return rcc_onnx_reshape(op, x, &shape);
}

struct rcc_node *rcc_onnx_reduce_by_halves(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x,
                                           int axis, bool keepdims)
{
    double neutral = kind == RCC_OP_MAX ? -INFINITY : kind == RCC_OP_MUL;
    while (rcc_onnx_exact_size(op, x, axis) > 1) {
        int64_t length = x->shape.dims[axis], half = (length + 1) / 2;
        if (length % 2)
            x = rcc_onnx_in_fp32(op, rcc_onnx_pad(op, x, axis, 0, 1, rcc_onnx_number_like(op, x, neutral)));
        struct rcc_node *front = rcc_onnx_slice(op, x, axis, 0, half, 1);
        x = rcc_onnx_binary(op, kind, front, rcc_onnx_slice(op, x, axis, half, half, 1));
    }
    return keepdims ? x : without_axis(op, x, axis);
}

/* The graph has no reduction for products, and none for doubles. */
static struct rcc_node *reduce_axis(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x, int axis,
                                    bool keepdims)
{
    const struct rcc_onnx_double *as_double = rcc_onnx_double_of(op, x);
    if (kind != RCC_OP_MUL && !(as_double && as_double->bits))
        return along(op, kind, x, axis, keepdims);
    enum rcc_op pairwise = kind == RCC_OP_MUL ? kind : kind == RCC_OP_REDUCE_MAX ? RCC_OP_MAX : RCC_OP_ADD;
    struct rcc_node *y = rcc_onnx_reduce_by_halves(op, pairwise, x, axis, keepdims);
    return y && kind == RCC_OP_REDUCE_MEAN
               ? rcc_onnx_with_number(op, RCC_OP_DIV, y, (double)x->shape.dims[axis])
               : y;
}

/* `kind` is a graph reduction, or RCC_OP_MUL. The last axis goes first, so that the others keep their
 * numbers. */
static struct rcc_node *over(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x, struct axes axes)
{
    for (int axis = RCC_MAX_RANK - 1; axis >= 0; axis--)
        if (axes.set >> axis & 1)
            x = reduce_axis(op, kind, x, axis, axes.keepdims);
    return x;
}

/* A sum of integers may overflow where their mean does not, so quotients and remainders are summed apart. The
 * sign of the whole sum says which way to round. */
static struct rcc_node *mean(struct rcc_onnx_op *op, struct rcc_node *x, struct axes axes)
{
    if (rcc_dtypes[x->dtype].is_float)
        return over(op, RCC_OP_REDUCE_MEAN, x, axes);
    int64_t terms = 1;
    for (int axis = 0; axis < x->shape.rank; axis++)
        terms *= axes.set >> axis & 1 ? rcc_onnx_exact_size(op, x, axis) : 1;
    struct rcc_node *count = rcc_onnx_number_like(op, x, (double)terms);
    struct rcc_node *shares = rcc_onnx_binary(op, RCC_OP_DIV, x, count);
    struct rcc_node *rest =
        rcc_onnx_binary(op, RCC_OP_SUB, x, rcc_onnx_binary(op, RCC_OP_MUL, shares, count));
    rest = over(op, RCC_OP_REDUCE_SUM, rest, axes);
    struct rcc_node *is_negative =
        rcc_onnx_with_number(op, RCC_OP_LESS, over(op, RCC_OP_REDUCE_SUM, x, axes), 0);
    struct rcc_node *step = rcc_onnx_where(op, is_negative, rcc_onnx_unary(op, RCC_OP_NEG, count), count);
    rest = rcc_onnx_binary(op, RCC_OP_SUB, rest, rcc_onnx_binary(op, RCC_OP_MOD, rest, step));
    shares = over(op, RCC_OP_REDUCE_SUM, shares, axes);
    return rcc_onnx_binary(op, RCC_OP_ADD, shares, rcc_onnx_binary(op, RCC_OP_DIV, rest, count));
}

static struct rcc_node *sum_of_squares(struct rcc_onnx_op *op, struct rcc_node *x, struct axes axes)
{
    x = rcc_onnx_in_fp32(op, x);
    return over(op, RCC_OP_REDUCE_SUM, rcc_onnx_binary(op, RCC_OP_MUL, x, x), axes);
}

static struct rcc_node *log_of_exponentials(struct rcc_onnx_op *op, struct rcc_node *x, struct axes axes)
{
    return rcc_onnx_unary(op, RCC_OP_LOG,
                          over(op, RCC_OP_REDUCE_SUM, rcc_onnx_unary(op, RCC_OP_EXP, x), axes));
}

/* The maximum is taken out so that nothing overflows. It is kept finite, since inf - inf is NaN. */
static struct rcc_node *log_sum_exp(struct rcc_onnx_op *op, struct rcc_node *x, struct axes axes)
{
    x = rcc_onnx_in_fp32(op, x);
    struct rcc_node *top = over(op, RCC_OP_REDUCE_MAX, x, (struct axes){axes.set, true});
    top = rcc_onnx_add(op, RCC_OP_CLIP, &top, 1, &(struct rcc_attrs){.min = -FLT_MAX, .max = FLT_MAX});
    struct rcc_node *rest = log_of_exponentials(op, rcc_onnx_binary(op, RCC_OP_SUB, x, top), axes);
    return rest ? rcc_onnx_binary(op, RCC_OP_ADD, rest, rcc_onnx_reshape(op, top, &rest->shape)) : NULL;
}

static struct rcc_node *reduce(struct rcc_onnx_op *op, struct rcc_node *x, struct axes axes)
{
    switch ((enum reduction)op->variant) {
    case SUM:
        return over(op, RCC_OP_REDUCE_SUM, x, axes);
    case MEAN:
        return mean(op, x, axes);
    case MAX:
        return over(op, RCC_OP_REDUCE_MAX, x, axes);
    case MIN:
        return rcc_onnx_mirrored(op, over(op, RCC_OP_REDUCE_MAX, rcc_onnx_mirrored(op, x), axes));
    case PRODUCT:
        return over(op, RCC_OP_MUL, rcc_onnx_in_fp32(op, x), axes);
    case L1:
        return over(op, RCC_OP_REDUCE_SUM, rcc_onnx_unary(op, RCC_OP_ABS, x), axes);
    case L2:
        return rcc_onnx_unary(op, RCC_OP_SQRT, sum_of_squares(op, x, axes));
    case SUM_SQUARE:
        return sum_of_squares(op, x, axes);
    case LOG_SUM:
        return rcc_onnx_unary(op, RCC_OP_LOG, over(op, RCC_OP_REDUCE_SUM, x, axes));
    default:
        return log_sum_exp(op, x, axes);
    }
}

static struct axes read_axes(struct rcc_onnx_op *op, int rank)
{
    struct rcc_onnx_ints given = rcc_onnx_input_or_attr_ints(op, 1, "axes");
    bool none_means_none = rcc_onnx_attr_int(op, "noop_with_empty_axes", 0) != 0;
    struct axes axes = {given.count || none_means_none ? 0 : (1U << rank) - 1,
                        rcc_onnx_attr_int(op, "keepdims", 1) != 0};
    for (int64_t i = 0; i < given.count; i++)
        axes.set |= 1U << rcc_onnx_axis(op, given.items[i], rank);
    return axes;
}

/* Only the list of axes may be empty. ONNX Runtime reduces integers in a wider type, and saturates once. */
static void convert_reduction(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    enum rcc_dtype dtype = x->dtype;
    struct axes axes = read_axes(op, x->shape.rank);
    if (rcc_shape_elements(&x->shape) == 0)
        rcc_onnx_refuse(op, "its operand has no elements");
    bool may_overflow = !rcc_dtypes[dtype].is_float && op->variant != MAX && op->variant != MIN;
    x = rcc_onnx_cast(op, x, may_overflow ? RCC_I64 : dtype == RCC_BOOL ? RCC_I8 : dtype);
    if (!op->failed)
        rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, reduce(op, x, axes), dtype));
}

static struct rcc_node *reversed(struct rcc_onnx_op *op, struct rcc_node *x, int axis)
{
    struct rcc_length length = rcc_onnx_length(op, x, axis);
    return rcc_onnx_slice_by(op, x, axis, rcc_length_sub(rcc_onnx_graph(op), length, rcc_fixed(1)), length,
                             -1);
}

static void convert_arg_extreme(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", 0), x->shape.rank);
    bool keepdims = rcc_onnx_attr_int(op, "keepdims", 1) != 0;
    bool takes_last = rcc_onnx_attr_int(op, "select_last_index", 0) != 0;
    struct rcc_length last = rcc_length_sub(rcc_onnx_graph(op), rcc_onnx_length(op, x, axis), rcc_fixed(1));
    op->state->result_type = rcc_onnx_type(ONNX__TENSOR_PROTO__DATA_TYPE__INT64);
    x = op->variant == MIN ? rcc_onnx_mirrored(op, x) : x;
    struct rcc_node *place = along(op, RCC_OP_ARGMAX, takes_last ? reversed(op, x, axis) : x, axis, keepdims);
    rcc_onnx_set_output(
        op, 0, takes_last ? rcc_onnx_binary(op, RCC_OP_SUB, rcc_onnx_length_value(op, last), place) : place);
}

/* Moves the elements `distance` places up the axis, with `fill` behind them. */
static struct rcc_node *delayed(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t distance,
                                double fill)
{
    return rcc_onnx_slice_by(op, rcc_onnx_pad(op, x, axis, distance, 0, rcc_onnx_number_like(op, x, fill)),
                             axis, rcc_fixed(0), rcc_onnx_length(op, x, axis), 1);
}

/* Equal infinities are 0 apart. */
static struct rcc_node *log_of_sum(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    struct rcc_node *top = rcc_onnx_binary(op, RCC_OP_MAX, a, b), *zero = rcc_onnx_number_like(op, a, 0);
    struct rcc_node *gap = rcc_onnx_binary(op, RCC_OP_SUB, rcc_onnx_binary(op, RCC_OP_MIN, a, b), top);
    gap = rcc_onnx_where(op, rcc_onnx_binary(op, RCC_OP_EQUAL, a, b), zero, gap);
    return rcc_onnx_binary(op, RCC_OP_ADD, top, rcc_onnx_log1p(op, rcc_onnx_unary(op, RCC_OP_EXP, gap)));
}

/* Each round doubles the run of elements that a place has taken in. */
static void convert_running(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    bool in_logs = op->variant == LOG_SUM_EXP;
    double neutral = in_logs ? -INFINITY : op->variant == PRODUCT;
    int axis = rcc_onnx_axis(op, in_logs ? rcc_onnx_attr_int(op, "axis", 0) : rcc_onnx_input_int(op, 1, 0),
                             x->shape.rank);
    bool is_backward = rcc_onnx_attr_int(op, "reverse", 0) != 0;
    struct rcc_node *y = is_backward ? reversed(op, x, axis) : x;
    if (rcc_onnx_attr_int(op, "exclusive", 0))
        y = delayed(op, y, axis, 1, neutral);
    y = rcc_onnx_in_fp32(op, y);
    for (int64_t run = 1; run < x->shape.dims[axis]; run *= 2) {
        struct rcc_node *earlier = delayed(op, y, axis, run, neutral);
        y = in_logs ? log_of_sum(op, y, earlier)
                    : rcc_onnx_binary(op, op->variant == SUM ? RCC_OP_ADD : RCC_OP_MUL, y, earlier);
    }
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, is_backward ? reversed(op, y, axis) : y, x->dtype));
}

/* ONNX adds its epsilon to the deviation, and not to the variance. */
static void convert_standardise(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *y = rcc_onnx_in_fp32(op, x);
    static const int64_t usual[] = {0, 2, 3};
    struct rcc_onnx_ints given = rcc_onnx_attr_ints(op, "axes");
    struct axes axes = {.keepdims = true};
    if (!rcc_onnx_has_attr(op, "axes"))
        given = (struct rcc_onnx_ints){usual, 3};
    axes.set = given.count ? 0 : (1U << x->shape.rank) - 1;
    for (int64_t i = 0; i < given.count; i++)
        axes.set |= 1U << rcc_onnx_axis(op, given.items[i], x->shape.rank);
    y = rcc_onnx_binary(op, RCC_OP_SUB, y, over(op, RCC_OP_REDUCE_MEAN, y, axes));
    struct rcc_node *deviation = rcc_onnx_unary(
        op, RCC_OP_SQRT, over(op, RCC_OP_REDUCE_MEAN, rcc_onnx_binary(op, RCC_OP_MUL, y, y), axes));
    y = rcc_onnx_binary(
        op, RCC_OP_DIV, y,
        rcc_onnx_with_number(op, RCC_OP_ADD, deviation, rcc_onnx_attr_float(op, "epsilon", 1e-9)));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, y, x->dtype));
}

/* The logarithm of a softmax would lose every value whose probability underflows. */
struct rcc_node *rcc_onnx_log_softmax(struct rcc_onnx_op *op, struct rcc_node *x, int axis)
{
    x = rcc_onnx_in_fp32(op, x);
    x = rcc_onnx_binary(op, RCC_OP_SUB, x, along(op, RCC_OP_REDUCE_MAX, x, axis, true));
    return rcc_onnx_binary(op, RCC_OP_SUB, x, log_of_exponentials(op, x, (struct axes){1U << axis, true}));
}

/* Before opset 13 a row is all of the axes from `axis` on. */
static void convert_softmax(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    bool joins_axes = op->opset < 13;
    int axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", joins_axes ? 1 : -1), x->shape.rank);
    struct rcc_shape shape = {.rank = joins_axes ? axis + 1 : x->shape.rank};
    for (int i = 0; i < x->shape.rank; i++) {
        if (i < shape.rank)
            shape.dims[i] = x->shape.dims[i];
        else
            shape.dims[axis] *= x->shape.dims[i];
    }
    struct rcc_node *rows = rcc_onnx_reshape(op, x, &shape);
    rows = op->variant == RCC_OP_LOG ? rcc_onnx_log_softmax(op, rows, axis)
                                     : along(op, RCC_OP_SOFTMAX, rows, axis, false);
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, rcc_onnx_cast(op, rows, x->dtype), &x->shape));
}

const struct rcc_onnx_converter rcc_onnx_reduce_ops[] = {
    {"ReduceSum", convert_reduction, 1, 1, 2, SUM, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceMean", convert_reduction, 1, 1, 2, MEAN, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceMax", convert_reduction, 1, 1, 2, MAX,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceMin", convert_reduction, 1, 1, 2, MIN,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceProd", convert_reduction, 1, 1, 2, PRODUCT, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceL1", convert_reduction, 1, 1, 2, L1, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceL2", convert_reduction, 1, 1, 2, L2, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceSumSquare", convert_reduction, 1, 1, 2, SUM_SQUARE,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceLogSum", convert_reduction, 1, 1, 2, LOG_SUM, RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ReduceLogSumExp", convert_reduction, 1, 1, 2, LOG_SUM_EXP,
     RCC_ONNX_TAKES_EMPTY | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ArgMax", convert_arg_extreme, 1, 1, 1, MAX, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ArgMin", convert_arg_extreme, 1, 1, 1, MIN, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"CumProd", convert_running, 26, 2, 2, PRODUCT, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"LogCumSumExp", convert_running, 29, 1, 1, LOG_SUM_EXP, RCC_ONNX_FOLLOWS_LENGTHS},
    {"MeanVarianceNormalization", convert_standardise, 9, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"CumSum", convert_running, 11, 2, 2, SUM, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Softmax", convert_softmax, 1, 1, 1, RCC_OP_SOFTMAX, RCC_ONNX_FOLLOWS_LENGTHS},
    {"LogSoftmax", convert_softmax, 1, 1, 1, RCC_OP_LOG, RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
