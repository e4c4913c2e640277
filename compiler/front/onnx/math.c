/* Converts arithmetic, comparisons and logic. */
#include <limits.h>
#include <math.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"

void rcc_onnx_convert_same(struct rcc_onnx_op *op)
{
    struct rcc_node *inputs[3] = {0};
    for (int i = 0; i < op->input_count; i++)
        inputs[i] = rcc_onnx_input(op, i);
    rcc_onnx_set_output(op, 0, rcc_onnx_add(op, (enum rcc_op)op->variant, inputs, op->input_count, NULL));
}

static void convert_swapped(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(
        op, 0, rcc_onnx_binary(op, (enum rcc_op)op->variant, rcc_onnx_input(op, 1), rcc_onnx_input(op, 0)));
}

static struct rcc_node *combine_all(struct rcc_onnx_op *op)
{
    struct rcc_node *result = rcc_onnx_input(op, 0);
    for (int i = 1; i < op->input_count; i++) {
        struct rcc_node *next = rcc_onnx_input(op, i);
        if (!next)
            rcc_onnx_refuse(op, "operand %d is omitted", i);
        result = rcc_onnx_binary(op, (enum rcc_op)op->variant, result, next);
    }
    return result;
}

static void convert_variadic(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(op, 0, combine_all(op));
}

static void convert_mean(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(op, 0, rcc_onnx_with_number(op, RCC_OP_DIV, combine_all(op), op->input_count));
}

/* The exponent may have any type, and the result has that of the base. */
static void convert_pow(struct rcc_onnx_op *op)
{
    const struct rcc_onnx_type *result = rcc_onnx_input_type(op, 0), *given = rcc_onnx_input_type(op, 1);
    const struct rcc_onnx_type *common = result;
    if (given != result && rcc_dtypes[result->dtype].is_float)
        common = result == RCC_ONNX_TYPE(DOUBLE) ? result : RCC_ONNX_TYPE(FLOAT);
    else if (given != result)
        common = rcc_dtypes[given->dtype].is_float ? RCC_ONNX_TYPE(DOUBLE) : RCC_ONNX_TYPE(INT64);
    op->state->result_type = result;
    op->state->wrapping_type = rcc_dtypes[common->dtype].is_float ? NULL : common;
    struct rcc_node *base = rcc_onnx_convert(op, rcc_onnx_input(op, 0), result, common);
    struct rcc_node *exponent = rcc_onnx_convert(op, rcc_onnx_input(op, 1), given, common);
    rcc_onnx_set_output(
        op, 0, rcc_onnx_convert(op, rcc_onnx_binary(op, RCC_OP_POW, base, exponent), common, result));
}

/* The least integer has no negation, so the remainder is moved instead of the divisor. */
static struct rcc_node *integer_fmod(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    struct rcc_node *rest = rcc_onnx_binary(op, RCC_OP_MOD, a, b);
    struct rcc_node *is_a_negative = rcc_onnx_with_number(op, RCC_OP_LESS, a, 0);
    struct rcc_node *alike =
        rcc_onnx_binary(op, RCC_OP_EQUAL, is_a_negative, rcc_onnx_with_number(op, RCC_OP_LESS, b, 0));
    struct rcc_node *stays =
        rcc_onnx_binary(op, RCC_OP_OR, alike, rcc_onnx_with_number(op, RCC_OP_EQUAL, rest, 0));
    return rcc_onnx_where(op, stays, rest, rcc_onnx_binary(op, RCC_OP_SUB, rest, b));
}

static struct rcc_node *real_fmod(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    struct rcc_node *negated = rcc_onnx_unary(op, RCC_OP_NEG, b);
    struct rcc_node *negative = rcc_onnx_binary(op, RCC_OP_MIN, b, negated);
    struct rcc_node *positive = rcc_onnx_binary(op, RCC_OP_MAX, b, negated);
    b = rcc_onnx_where(op, rcc_onnx_with_number(op, RCC_OP_LESS, a, 0), negative, positive);
    return rcc_onnx_binary(op, RCC_OP_MOD, a, b);
}

/* With `fmod` the remainder has the sign of the dividend, and otherwise that of the divisor. */
static void convert_mod(struct rcc_onnx_op *op)
{
    struct rcc_node *a = rcc_onnx_input(op, 0), *b = rcc_onnx_input(op, 1);
    if (rcc_onnx_attr_int(op, "fmod", 0))
        rcc_onnx_set_output(op, 0, (rcc_dtypes[a->dtype].is_float ? real_fmod : integer_fmod)(op, a, b));
    else
        rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_MOD, a, b));
}

/* Zero and NaN are their own signs. */
static void convert_sign(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_node *is_negative = rcc_onnx_with_number(op, RCC_OP_LESS, x, 0);
    struct rcc_node *is_positive = rcc_onnx_number_with(op, RCC_OP_LESS, 0, x);
    struct rcc_node *rest = rcc_onnx_where(op, is_negative, rcc_onnx_number_like(op, x, -1), x);
    rcc_onnx_set_output(op, 0, rcc_onnx_where(op, is_positive, rcc_onnx_number_like(op, x, 1), rest));
}

static void convert_ceil(struct rcc_onnx_op *op)
{
    struct rcc_node *negated = rcc_onnx_unary(op, RCC_OP_NEG, rcc_onnx_input(op, 0));
    rcc_onnx_set_output(op, 0, rcc_onnx_unary(op, RCC_OP_NEG, rcc_onnx_unary(op, RCC_OP_FLOOR, negated)));
}

static void convert_tan(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *wide = rcc_onnx_in_fp32(op, x);
    struct rcc_node *sine = rcc_onnx_unary(op, RCC_OP_SIN, wide);
    struct rcc_node *ratio = rcc_onnx_binary(op, RCC_OP_DIV, sine, rcc_onnx_unary(op, RCC_OP_COS, wide));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, ratio, x->dtype));
}

/* A double cannot hold every integer bound. */
static bool is_known_real(const struct rcc_node *bound)
{
    return !bound || (bound->op == RCC_OP_CONSTANT && rcc_dtypes[bound->dtype].is_float);
}

/* Where the bounds cross, the upper one wins. */
static void convert_clip(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *low = rcc_onnx_input(op, 1), *high = rcc_onnx_input(op, 2);
    if (is_known_real(low) && is_known_real(high) && rcc_dtypes[x->dtype].is_float) {
        struct rcc_attrs attrs = {
            .min = rcc_onnx_input_real(op, 1, rcc_onnx_attr_float(op, "min", -INFINITY)),
            .max = rcc_onnx_input_real(op, 2, rcc_onnx_attr_float(op, "max", INFINITY))};
        attrs.min = attrs.min > attrs.max ? attrs.max : attrs.min;
        x = rcc_onnx_add(op, RCC_OP_CLIP, &x, 1, &attrs);
    } else {
        x = low ? rcc_onnx_binary(op, RCC_OP_MAX, x, low) : x;
        x = high ? rcc_onnx_binary(op, RCC_OP_MIN, x, high) : x;
    }
    rcc_onnx_set_output(op, 0, x);
}

static void convert_xor(struct rcc_onnx_op *op)
{
    struct rcc_node *same = rcc_onnx_binary(op, RCC_OP_EQUAL, rcc_onnx_input(op, 0), rcc_onnx_input(op, 1));
    rcc_onnx_set_output(op, 0, rcc_onnx_unary(op, RCC_OP_NOT, same));
}

/* Nothing equals NaN, which so stands for a side that is not to be detected. */
static void convert_is_inf(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    double low = rcc_onnx_attr_int(op, "detect_negative", 1) ? -INFINITY : NAN;
    double high = rcc_onnx_attr_int(op, "detect_positive", 1) ? INFINITY : NAN;
    struct rcc_node *is_low = rcc_onnx_with_number(op, RCC_OP_EQUAL, x, low);
    struct rcc_node *is_high = rcc_onnx_with_number(op, RCC_OP_EQUAL, x, high);
    rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_OR, is_low, is_high));
}

const struct rcc_onnx_converter rcc_onnx_math_ops[] = {
    {"Add", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_ADD, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Sub", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_SUB, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Mul", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_MUL, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Div", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_DIV, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Pow", convert_pow, 7, 2, 2, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Mod", convert_mod, 10, 2, 2, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Neg", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_NEG, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Abs", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_ABS, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Sqrt", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_SQRT, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Exp", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_EXP, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Log", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_LOG, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Erf", rcc_onnx_convert_same, 9, 1, 1, RCC_OP_ERF, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Reciprocal", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_RECIPROCAL, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Floor", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_FLOOR, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Round", rcc_onnx_convert_same, 11, 1, 1, RCC_OP_ROUND, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Sin", rcc_onnx_convert_same, 7, 1, 1, RCC_OP_SIN, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Cos", rcc_onnx_convert_same, 7, 1, 1, RCC_OP_COS, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Sign", convert_sign, 9, 1, 1, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Ceil", convert_ceil, 6, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Tan", convert_tan, 7, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Min", convert_variadic, 6, 1, INT_MAX, RCC_OP_MIN, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Max", convert_variadic, 6, 1, INT_MAX, RCC_OP_MAX, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Sum", convert_variadic, 6, 1, INT_MAX, RCC_OP_ADD, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Mean", convert_mean, 6, 1, INT_MAX, RCC_OP_ADD, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Clip", convert_clip, 6, 1, 3, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Where", rcc_onnx_convert_same, 9, 3, 3, RCC_OP_WHERE,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Equal", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_EQUAL,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Less", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_LESS, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"LessOrEqual", rcc_onnx_convert_same, 12, 2, 2, RCC_OP_LESS_EQUAL,
     RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Greater", convert_swapped, 7, 2, 2, RCC_OP_LESS, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"GreaterOrEqual", convert_swapped, 12, 2, 2, RCC_OP_LESS_EQUAL,
     RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"And", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_AND, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Or", rcc_onnx_convert_same, 7, 2, 2, RCC_OP_OR, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Xor", convert_xor, 7, 2, 2, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Not", rcc_onnx_convert_same, 1, 1, 1, RCC_OP_NOT, RCC_ONNX_FOLLOWS_LENGTHS},
    {"IsNaN", rcc_onnx_convert_same, 9, 1, 1, RCC_OP_ISNAN, RCC_ONNX_FOLLOWS_LENGTHS},
    {"IsInf", convert_is_inf, 10, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
