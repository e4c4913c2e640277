/* Curves that the graph lacks, as formulas that are about as exact as fp32. */
#include <math.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"

/* Below this size, 1 + x and exp(x) have lost too many of the digits of x. */
#define NEAR_ZERO 0.0625

/* terms[0] + terms[1] * x + .. */
static struct rcc_node *polynomial(struct rcc_onnx_op *op, struct rcc_node *x, const double *terms,
                                   size_t count)
{
    struct rcc_node *sum = rcc_onnx_number_like(op, x, terms[--count]);
    while (count--)
        sum = rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_binary(op, RCC_OP_MUL, x, sum), terms[count]);
    return sum;
}

/* The angle whose sine and cosine are as y to x, where x is not negative. The terms are Abramowitz and
 * Stegun's 4.4.49, for tangents up to 1. */
static struct rcc_node *angle(struct rcc_onnx_op *op, struct rcc_node *y, struct rcc_node *x)
{
    static const double terms[] = {1,
                                   -0.3333314528,
                                   0.1999355085,
                                   -0.1420889944,
                                   0.1065626393,
                                   -0.0752896400,
                                   0.0429096138,
                                   -0.0161657367,
                                   0.0028662257};
    struct rcc_node *is_steep = rcc_onnx_binary(op, RCC_OP_LESS, x, rcc_onnx_unary(op, RCC_OP_ABS, y));
    struct rcc_node *above = rcc_onnx_where(op, is_steep, x, y);
    struct rcc_node *t = rcc_onnx_binary(op, RCC_OP_DIV, above, rcc_onnx_where(op, is_steep, y, x));
    struct rcc_node *small = rcc_onnx_binary(
        op, RCC_OP_MUL, t, polynomial(op, rcc_onnx_binary(op, RCC_OP_MUL, t, t), terms, RCC_COUNT(terms)));
    struct rcc_node *is_negative = rcc_onnx_with_number(op, RCC_OP_LESS, y, 0),
                    *down = rcc_onnx_number_like(op, y, -M_PI_2);
    struct rcc_node *upright = rcc_onnx_where(op, is_negative, down, rcc_onnx_number_like(op, y, M_PI_2));
    return rcc_onnx_where(op, is_steep, rcc_onnx_binary(op, RCC_OP_SUB, upright, small), small);
}

static struct rcc_node *root_of_one_and(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x)
{
    return rcc_onnx_unary(op, RCC_OP_SQRT, rcc_onnx_number_with(op, kind, 1, x));
}

/* `series` times x where that is near 0, and otherwise `plain`. */
static struct rcc_node *mended_near_zero(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *plain,
                                         const double *series, size_t count)
{
    struct rcc_node *near = rcc_onnx_binary(op, RCC_OP_MUL, x, polynomial(op, x, series, count));
    return rcc_onnx_where(
        op, rcc_onnx_with_number(op, RCC_OP_LESS, rcc_onnx_unary(op, RCC_OP_ABS, x), NEAR_ZERO), near, plain);
}

struct rcc_node *rcc_onnx_log1p(struct rcc_onnx_op *op, struct rcc_node *x)
{
    static const double series[] = {1, -1.0 / 2, 1.0 / 3, -1.0 / 4, 1.0 / 5, -1.0 / 6};
    return mended_near_zero(op, x, rcc_onnx_unary(op, RCC_OP_LOG, rcc_onnx_with_number(op, RCC_OP_ADD, x, 1)),
                            series, RCC_COUNT(series));
}

enum curve { ATAN, ASIN, ACOS, LOG1P, EXPM1 };

static struct rcc_node *curve(struct rcc_onnx_op *op, struct rcc_node *x)
{
    static const double exp_series[] = {1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120};
    if (op->variant == ATAN)
        return angle(op, x, rcc_onnx_number_like(op, x, 1));
    if (op->variant == LOG1P)
        return rcc_onnx_log1p(op, x);
    if (op->variant == EXPM1)
        return mended_near_zero(op, x,
                                rcc_onnx_with_number(op, RCC_OP_SUB, rcc_onnx_unary(op, RCC_OP_EXP, x), 1),
                                exp_series, RCC_COUNT(exp_series));
    struct rcc_node *below = root_of_one_and(op, RCC_OP_SUB, x), *above = root_of_one_and(op, RCC_OP_ADD, x);
    return op->variant == ASIN ? angle(op, x, rcc_onnx_binary(op, RCC_OP_MUL, below, above))
                               : rcc_onnx_with_number(op, RCC_OP_MUL, angle(op, below, above), 2);
}

static void convert_curve(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    /* Near -1, rounding the operand to f32 would change everything. */
    if (op->variant == LOG1P && rcc_onnx_double_of(op, x))
        rcc_onnx_double_bits(op, x);
    if (rcc_onnx_need_floats(op, x))
        rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, curve(op, rcc_onnx_in_fp32(op, x)), x->dtype));
}

const struct rcc_onnx_converter rcc_onnx_curve_ops[] = {
    {"Atan", convert_curve, 7, 1, 1, ATAN, 0},
    {"Asin", convert_curve, 7, 1, 1, ASIN, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Acos", convert_curve, 7, 1, 1, ACOS, 0},
    {"Log1p", convert_curve, 29, 1, 1, LOG1P, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Expm1", convert_curve, 29, 1, 1, EXPM1, RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
