/* Normalisations. Where they can, they use the graph's own norms, whose sums of squares are in fp32. */
#include <float.h>
#include <math.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/layers.h"
#include "ir/base/numbers.h"

static const double DEFAULT_EPSILON = 1e-5;

/* `gain` and `bias` may be NULL, but not `gain` alone. */
static struct rcc_node *normalise(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x,
                                  struct rcc_node *gain, struct rcc_node *bias, double eps)
{
    int count = bias ? 3 : gain ? 2 : 1;
    return rcc_onnx_add(op, kind, (struct rcc_node *[]){x, gain, bias}, count,
                        &(struct rcc_attrs){.eps = eps});
}

static struct rcc_node *inverse_root(struct rcc_onnx_op *op, struct rcc_node *variance, double eps)
{
    return rcc_onnx_unary(op, RCC_OP_RSQRT,
                          rcc_onnx_binary(op, RCC_OP_ADD, variance, rcc_onnx_scalar(op, RCC_F32, eps)));
}

/* A layer norm's other outputs are the mean and the inverse deviation. An RMS norm has only the latter. */
static void set_statistics(struct rcc_onnx_op *op, struct rcc_node *rows, struct rcc_shape shape, int axis,
                           double eps)
{
    enum rcc_dtype stash = rcc_onnx_attr_dtype(op, "stash_type", RCC_F32);
    int output = 1;
    if (!rcc_onnx_wants_output(op, 1) && !rcc_onnx_wants_output(op, 2))
        return;
    for (int d = axis; d < shape.rank; d++)
        shape.dims[d] = 1;
    rows = rcc_onnx_cast(op, rows, RCC_F32);
    if (op->variant == RCC_OP_LAYERNORM) {
        struct rcc_node *mean = rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_MEAN, rows, axis);
        rcc_onnx_set_output(op, output++, rcc_onnx_cast(op, rcc_onnx_reshape(op, mean, &shape), stash));
        rows = rcc_onnx_binary(op, RCC_OP_SUB, rows, mean);
    }
    if (!rcc_onnx_wants_output(op, output))
        return;
    struct rcc_node *squares = rcc_onnx_binary(op, RCC_OP_MUL, rows, rows);
    struct rcc_node *inverse =
        inverse_root(op, rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_MEAN, squares, axis), eps);
    rcc_onnx_set_output(op, output, rcc_onnx_cast(op, rcc_onnx_reshape(op, inverse, &shape), stash));
}

void rcc_onnx_row_norm(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *gain = rcc_onnx_input(op, 1), *bias = rcc_onnx_input(op, 2);
    enum rcc_op kind = (enum rcc_op)op->variant;
    int rank = x->shape.rank, axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", -1), rank);
    double eps = rcc_onnx_attr_float(op, "epsilon", DEFAULT_EPSILON);
    struct rcc_shape flat = x->shape;
    flat.rank = axis + 1;
    flat.dims[axis] = rcc_onnx_span(&x->shape, axis, rank);
    struct rcc_node *rows = rcc_onnx_reshape(op, x, &flat), *y;
    if (flat.rank == rank && gain->dtype == x->dtype) {
        y = normalise(op, kind, x, gain, bias, eps);
    } else {
        y = rcc_onnx_reshape(op, normalise(op, kind, rows, NULL, NULL, eps), &x->shape);
        y = rcc_onnx_binary(op, RCC_OP_MUL, rcc_onnx_cast(op, y, gain->dtype), gain);
        y = bias ? rcc_onnx_binary(op, RCC_OP_ADD, y, bias) : y;
    }
    rcc_onnx_set_output(op, 0, y);
    set_statistics(op, rows, x->shape, axis, eps);
}

static struct rcc_node *per_channel(struct rcc_onnx_op *op, struct rcc_node *values, const struct rcc_node *x)
{
    return rcc_onnx_along_axis(op, rcc_onnx_cast(op, values, x->dtype), x, 1);
}

/* The mean is subtracted first: folded into the bias, a large one would cancel in fp16. */
void rcc_onnx_batch_norm(struct rcc_onnx_op *op)
{
    enum { X, GAIN, BIAS, MEAN, VARIANCE };
    struct rcc_node *x = rcc_onnx_input(op, X);
    rcc_onnx_has_attr(op, "momentum"); /* only for training */
    if (rcc_onnx_attr_int(op, "training_mode", 0) || op->output_count > 1)
        rcc_onnx_refuse(op, "training mode is not supported; export the model for inference");
    if (!rcc_onnx_attr_int(op, "spatial", 1))
        rcc_onnx_refuse(op, "statistics for each position (spatial=0) are not supported");
    struct rcc_node *inverse = inverse_root(op, rcc_onnx_cast(op, rcc_onnx_input(op, VARIANCE), RCC_F32),
                                            rcc_onnx_attr_float(op, "epsilon", DEFAULT_EPSILON));
    struct rcc_node *factor =
        rcc_onnx_binary(op, RCC_OP_MUL, rcc_onnx_cast(op, rcc_onnx_input(op, GAIN), RCC_F32), inverse);
    struct rcc_node *y = rcc_onnx_binary(op, RCC_OP_SUB, x, per_channel(op, rcc_onnx_input(op, MEAN), x));
    y = rcc_onnx_binary(op, RCC_OP_MUL, y, per_channel(op, factor, x));
    rcc_onnx_set_output(op, 0,
                        rcc_onnx_binary(op, RCC_OP_ADD, y, per_channel(op, rcc_onnx_input(op, BIAS), x)));
}

void rcc_onnx_instance_norm(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    if (!rcc_onnx_need_rank(op, x, RCC_ONNX_FIRST_SIDE, RCC_MAX_RANK))
        return;
    const struct rcc_shape *shape = &x->shape;
    struct rcc_node *rows = rcc_onnx_reshape(
        op, x,
        &(struct rcc_shape){3, {shape->dims[0], shape->dims[1], rcc_onnx_span(shape, 2, shape->rank)}});
    if (!rows)
        return;
    struct rcc_node *gain = per_channel(op, rcc_onnx_input(op, 1), rows);
    struct rcc_node *bias = per_channel(op, rcc_onnx_input(op, 2), rows);
    rows = normalise(op, RCC_OP_LAYERNORM, rows, gain, bias,
                     rcc_onnx_attr_float(op, "epsilon", DEFAULT_EPSILON));
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, rows, shape));
}

/* Before opset 21 each group has a gain and a bias, and not each channel. */
void rcc_onnx_group_norm(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    int64_t groups = rcc_onnx_attr_int(op, "num_groups", 0);
    rcc_onnx_has_attr(op, "stash_type"); /* statistics are always in fp32 */
    if (rcc_onnx_need_rank(op, x, RCC_ONNX_FIRST_SIDE, RCC_MAX_RANK) &&
        (groups < 1 || x->shape.dims[1] % groups))
        rcc_onnx_refuse(op, "num_groups must divide the channels");
    if (op->failed)
        return;
    struct rcc_shape rows = {3,
                             {x->shape.dims[0], groups, rcc_onnx_span(&x->shape, 1, x->shape.rank) / groups}};
    struct rcc_node *y = normalise(op, RCC_OP_LAYERNORM, rcc_onnx_reshape(op, x, &rows), NULL, NULL,
                                   rcc_onnx_attr_float(op, "epsilon", DEFAULT_EPSILON));
    y = op->opset < 21 ? y : rcc_onnx_reshape(op, y, &x->shape);
    for (int i = 1; y && i <= 2; i++)
        y = rcc_onnx_binary(op, i == 1 ? RCC_OP_MUL : RCC_OP_ADD, y,
                            per_channel(op, rcc_onnx_input(op, i), y));
    rcc_onnx_set_output(op, 0, rcc_onnx_reshape(op, y, &x->shape));
}

void rcc_onnx_local_response_norm(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *wide = rcc_onnx_in_fp32(op, x), *sum = NULL;
    int64_t size = rcc_onnx_attr_int(op, "size", 0);
    if (size < 1)
        rcc_onnx_refuse(op, "size must be at least 1");
    if (!rcc_onnx_need_rank(op, x, RCC_ONNX_FIRST_SIDE, RCC_MAX_RANK))
        return;
    int64_t channels = x->shape.dims[1], before = rcc_min((size - 1) / 2, channels),
            after = rcc_min(size / 2, channels);
    struct rcc_node *squares =
        rcc_onnx_pad(op, rcc_onnx_binary(op, RCC_OP_MUL, wide, wide), 1, before, after, NULL);
    for (int64_t i = 0; i <= before + after && !op->failed; i++) {
        struct rcc_node *term = rcc_onnx_slice(op, squares, 1, i, channels, 1);
        sum = i ? rcc_onnx_binary(op, RCC_OP_ADD, sum, term) : term;
    }
    sum = rcc_onnx_with_number(op, RCC_OP_MUL, sum, rcc_onnx_attr_float(op, "alpha", 1e-4) / (double)size);
    sum = rcc_onnx_with_number(op, RCC_OP_ADD, sum, rcc_onnx_attr_float(op, "bias", 1));
    struct rcc_node *factor =
        rcc_onnx_with_number(op, RCC_OP_POW, sum, -rcc_onnx_attr_float(op, "beta", 0.75));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, rcc_onnx_binary(op, RCC_OP_MUL, wide, factor), x->dtype));
}

/* A row of zeros stays zeros. */
void rcc_onnx_lp_norm(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *y = NULL;
    int last = x->shape.rank - 1, axis = rcc_onnx_axis(op, rcc_onnx_attr_int(op, "axis", -1), last + 1);
    int64_t p = rcc_onnx_attr_int(op, "p", 2);
    if (p == 2) {
        struct rcc_node *gain =
            rcc_onnx_scalar(op, x->dtype, 1 / sqrt((double)rcc_onnx_exact_size(op, x, axis)));
        y = normalise(op, RCC_OP_RMSNORM, rcc_onnx_swap_axes(op, x, axis, last), gain, NULL, FLT_MIN);
        y = rcc_onnx_swap_axes(op, y, axis, last);
    } else if (p == 1) {
        struct rcc_node *sum =
            rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_SUM, rcc_onnx_unary(op, RCC_OP_ABS, x), axis);
        sum = rcc_onnx_where(op, rcc_onnx_cast(op, sum, RCC_BOOL), sum, rcc_onnx_scalar(op, x->dtype, 1));
        y = rcc_onnx_binary(op, RCC_OP_DIV, x, sum);
    } else {
        rcc_onnx_refuse(op, "p must be 1 or 2");
    }
    rcc_onnx_set_output(op, 0, y);
}
