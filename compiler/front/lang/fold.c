#include "compiler/front/lang/fold.h"

#include <math.h>

/* As on tensors, max and min keep a NaN. False for an op that needs a tensor. */
static bool fold_reals(enum rcc_op op, double a, double b, double *out_value)
{
    switch (op) {
#define FOLD(id, result)       \
    case RCC_OP_##id:          \
        *out_value = (result); \
        return true
        FOLD(ADD, a + b);
        FOLD(SUB, a - b);
        FOLD(MUL, a * b);
        FOLD(DIV, a / b);
        FOLD(MOD, fmod(a, b) + (fmod(a, b) * copysign(1, b) < 0 ? b : 0));
        FOLD(NEG, -a);
        FOLD(ABS, fabs(a));
        FOLD(MAX, isnan(a) || a > b ? a : b);
        FOLD(MIN, isnan(a) || a < b ? a : b);
        FOLD(FLOOR, floor(a));
        FOLD(POW, pow(a, b));
        FOLD(EXP, exp(a));
        FOLD(LOG, log(a));
        FOLD(SQRT, sqrt(a));
        FOLD(RSQRT, 1 / sqrt(a));
#undef FOLD
    default:
        return false;
    }
}

bool rcc_can_fold(enum rcc_op op, const struct rcc_literal *a, const struct rcc_literal *b)
{
    if (op == RCC_OP_NOT || op == RCC_OP_AND || op == RCC_OP_OR)
        return a->kind == RCC_LITERAL_BOOL && b->kind == RCC_LITERAL_BOOL;
    bool compares = op == RCC_OP_EQUAL || op == RCC_OP_LESS || op == RCC_OP_LESS_EQUAL;
    return rcc_literal_is_number(a) && rcc_literal_is_number(b) &&
           (compares || fold_reals(op, 1, 1, &(double){0}));
}

/* A double cannot hold every 64-bit integer. False where the result may not be whole. */
static bool fold_integers(enum rcc_op op, __int128 a, __int128 b, __int128 *out_value)
{
    switch (op) {
#define FOLD(id, is_whole, result)              \
    case RCC_OP_##id:                           \
        *out_value = (is_whole) ? (result) : 0; \
        return (is_whole)
        FOLD(ADD, true, a + b);
        FOLD(SUB, true, a - b);
        FOLD(MUL, true, a * b);
        FOLD(DIV, b && a % b == 0, a / b);
        FOLD(MOD, b != 0, (a % b + b) % b);
        FOLD(NEG, true, -a);
        FOLD(ABS, true, a < 0 ? -a : a);
        FOLD(MAX, true, a > b ? a : b);
        FOLD(MIN, true, a < b ? a : b);
        FOLD(FLOOR, true, a);
#undef FOLD
    default:
        return false;
    }
}

static bool holds(enum rcc_op op, const struct rcc_literal *a, const struct rcc_literal *b)
{
    bool are_exact = a->kind != RCC_LITERAL_REAL && b->kind != RCC_LITERAL_REAL;
    bool is_equal = are_exact ? a->integer == b->integer : rcc_literal_real(a) == rcc_literal_real(b);
    bool is_less = are_exact ? a->integer < b->integer : rcc_literal_real(a) < rcc_literal_real(b);
    switch (op) {
    case RCC_OP_EQUAL:
        return is_equal;
    case RCC_OP_LESS:
        return is_less;
    case RCC_OP_LESS_EQUAL:
        return is_less || is_equal;
    case RCC_OP_NOT:
        return !a->integer;
    case RCC_OP_AND:
        return a->integer && b->integer;
    default:
        return a->integer || b->integer;
    }
}

bool rcc_fold(struct rcc_ctx *ctx, enum rcc_op op, const struct rcc_literal *a, const struct rcc_literal *b,
              struct rcc_literal *result)
{
    if (rcc_ops[op].group == RCC_GROUP_LOGIC) {
        result->kind = RCC_LITERAL_BOOL;
        result->integer = holds(op, a, b);
        return true;
    }
    __int128 whole;
    if (a->kind == RCC_LITERAL_INTEGER && b->kind == RCC_LITERAL_INTEGER &&
        fold_integers(op, a->integer, b->integer, &whole) && whole >= INT64_MIN && whole <= INT64_MAX) {
        result->kind = RCC_LITERAL_INTEGER;
        result->integer = (int64_t)whole;
        return true;
    }
    double x = rcc_literal_real(a), y = rcc_literal_real(b);
    result->kind = RCC_LITERAL_REAL;
    fold_reals(op, x, y, &result->real);
    return isfinite(result->real) || !isfinite(x) || !isfinite(y) ||
           rcc_error(ctx, result->loc, "%s of these numbers has no finite result", rcc_ops[op].name);
}
