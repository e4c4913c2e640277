/* Spells piecewise-linear ops, and arithmetic with a number, as standalone tasks that need no table. */
#include <math.h>

#include "compiler/lower/lower_ops.h"
#include "compiler/lower/placement.h"
#include "ir/base/fp16.h"

bool rcc_node_number(const struct rcc_node *node, double *out_value)
{
    if (!node->constant || rcc_shape_elements(&node->shape) != 1)
        return false;
    int64_t element;
    rcc_constant_read_as(node->constant, 0, 1, 1, node->dtype, &element);
    *out_value = rcc_load_real(node->dtype, &element, 0);
    return true;
}

bool rcc_fits_fp16(double number)
{
    return rcc_round_to(RCC_F16, number) == number ||
           (fabs(number) >= 0x1p-14 && fabs(number) <= RCC_F16_MAX);
}

/* These three return true, so that a recipe reads as one condition. */
static bool add_task(struct rcc_curve *curve, struct rcc_curve_task task)
{
    curve->tasks[curve->task_count++] = task;
    return true;
}

static bool add_affine(struct rcc_curve *curve, struct rcc_affine affine)
{
    return add_task(curve, (struct rcc_curve_task){.epilogue.affine = affine, .a = curve->task_count});
}

static bool add_combine(struct rcc_curve *curve, int a, enum rcc_combine combine, int x, double number)
{
    return add_task(curve,
                    (struct rcc_curve_task){.epilogue.combine = combine, .a = a, .x = x, .number = number});
}

/* The BS unit takes an fp32 addend, but an fp16 multiplier. */
static bool scale(struct rcc_curve *curve, double factor)
{
    struct rcc_affine affine = {.multiplies = true, .multiplier = (float)rcc_round_to(RCC_F16, factor)};
    return isfinite(factor) && rcc_fits_fp16(factor) && add_affine(curve, affine);
}

static bool shift(struct rcc_curve *curve, double addend, bool negates)
{
    struct rcc_affine affine = {
        .adds = true, .addend = (float)addend, .multiplies = negates, .multiplier = -1};
    return isfinite(addend) && add_affine(curve, affine);
}

static bool negate(struct rcc_curve *curve, enum rcc_dtype dtype)
{
    return rcc_stream_dtype(dtype) == RCC_F16 ? scale(curve, -1)
                                              : add_combine(curve, RCC_CURVE_NUMBER, RCC_MINUS_X, 0, 0);
}

static bool bound(struct rcc_curve *curve, enum rcc_dtype dtype, enum rcc_combine combine, double limit)
{
    limit = rcc_round_to(dtype, limit);
    return (dtype != RCC_F32 || rcc_fits_fp16(limit)) &&
           add_combine(curve, curve->task_count, combine, RCC_CURVE_NUMBER,
                       rcc_round_to(rcc_stream_dtype(dtype), limit));
}

/* A clamp that starts elsewhere than 0 would have to shift the value, and so round it. */
static bool clip(struct rcc_curve *curve, enum rcc_dtype dtype, double min, double max)
{
    if (rcc_stream_dtype(dtype) == RCC_F16 && min == 0 && max > 0 && rcc_fits_fp16(max))
        return add_affine(curve, (struct rcc_affine){.relu = true,
                                                     .limits = isfinite(max),
                                                     .limit = isfinite(max) ? (float)max : 0});
    return (min == -INFINITY || bound(curve, dtype, RCC_MAX_X, min)) &&
           (max == INFINITY || bound(curve, dtype, RCC_MIN_X, max));
}

static bool with_number(struct rcc_curve *curve, enum rcc_op op, double number, bool number_is_first)
{
    switch (op) {
    case RCC_OP_ADD:
        return shift(curve, number, false);
    case RCC_OP_SUB:
        return shift(curve, -number, number_is_first);
    case RCC_OP_MUL:
        return scale(curve, number);
    case RCC_OP_DIV: /* any other divisor goes to the divider, which rounds once */
        return !number_is_first && rcc_round_to(RCC_F16, 1 / number) == 1 / number &&
               scale(curve, 1 / number);
    case RCC_OP_MAX:
        return number == 0 && clip(curve, RCC_F16, 0, INFINITY);
    case RCC_OP_POW:
        return !number_is_first && number == 2 && add_combine(curve, 0, RCC_TIMES_X, 0, 0);
    default:
        return false;
    }
}

static bool of_one_operand(struct rcc_curve *curve, const struct rcc_node *node)
{
    double alpha = node->attrs.alpha;
    switch (node->op) {
    case RCC_OP_RELU:
        return clip(curve, node->dtype, 0, INFINITY);
    case RCC_OP_RELU6:
        return clip(curve, node->dtype, 0, 6);
    case RCC_OP_CLIP:
        return clip(curve, node->dtype, node->attrs.min, node->attrs.max);
    case RCC_OP_NEG:
        return negate(curve, node->dtype);
    case RCC_OP_ABS:
        return negate(curve, node->dtype) && add_combine(curve, 0, RCC_MAX_X, 1, 0);
    case RCC_OP_LEAKY_RELU:
        if (alpha == 0)
            return clip(curve, node->dtype, 0, INFINITY);
        return rcc_stream_dtype(node->dtype) == RCC_F16 && scale(curve, alpha) &&
               add_combine(curve, 0, alpha > 1 ? RCC_MIN_X : RCC_MAX_X, 1, 0);
    default:
        return false;
    }
}

static const struct rcc_node *spell(const struct rcc_node *node, struct rcc_curve *out_curve)
{
    *out_curve = (struct rcc_curve){0};
    if (node->input_count == 1)
        return of_one_operand(out_curve, node) ? node->inputs[0] : NULL;
    if (node->input_count != 2 || rcc_stream_dtype(node->dtype) != RCC_F16)
        return NULL;
    double number;
    for (int i = 1; i >= 0; i--)
        if (rcc_node_number(node->inputs[i], &number) && with_number(out_curve, node->op, number, i == 0))
            return node->inputs[1 - i];
    return NULL;
}

static bool respell_affine(struct rcc_curve *curve, const struct rcc_affine *affine)
{
    if (affine->adds) /* the EW unit would round its fp32 addend */
        return false;
    if (affine->multiplies)
        add_combine(curve, curve->task_count, RCC_TIMES_X, RCC_CURVE_NUMBER, affine->multiplier);
    return (!affine->relu || bound(curve, RCC_F16, RCC_MAX_X, 0)) &&
           (!affine->limits || bound(curve, RCC_F16, RCC_MIN_X, affine->limit));
}

/* The EW unit can do the BS unit's work, against a tensor that repeats the number. Only a spelling's first
 * task is ever affine, and only a clamp, which no task follows, becomes two. */
static bool avoid_affine(struct rcc_curve *curve)
{
    struct rcc_curve old = *curve;
    curve->task_count = 0;
    for (const struct rcc_curve_task *task = old.tasks; task < old.tasks + old.task_count; task++)
        if (!(rcc_has_affine(&task->epilogue) ? respell_affine(curve, &task->epilogue.affine)
                                              : add_task(curve, *task)))
            return false;
    return true;
}

const struct rcc_node *rcc_exact_tasks(const struct rcc_search *search, const struct rcc_node *node,
                                       struct rcc_curve *out_curve)
{
    const struct rcc_node *source = spell(node, out_curve);
    bool has_affine = rcc_epilogue_is_allowed(search, RCC_F16, &(struct rcc_epilogue){.affine.relu = true});
    return source && (has_affine || avoid_affine(out_curve)) ? source : NULL;
}
