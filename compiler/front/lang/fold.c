#include "compiler/front/lang/fold.h"

#include "ir/graph/scalars.h"

/* No op that folds has any. */
static const struct rcc_attrs no_attrs;

bool rcc_can_fold(enum rcc_op op, const struct rcc_literal *a, const struct rcc_literal *b)
{
    if (op == RCC_OP_NOT || op == RCC_OP_AND || op == RCC_OP_OR)
        return a->kind == RCC_LITERAL_BOOL && b->kind == RCC_LITERAL_BOOL;
    return rcc_op_has(op, RCC_TRAIT_FOLDS) && rcc_literal_is_number(a) && rcc_literal_is_number(b);
}

/* A double cannot hold every 64-bit integer. False where the result may not be whole: unlike integer tensors,
 * numbers are never truncated. */
static bool fold_integers(enum rcc_op op, int64_t a, int64_t b, __int128 *out_value)
{
    if (op == RCC_OP_FLOOR) {
        *out_value = a;
        return true;
    }
    if (!rcc_scalars[op].integer || op == RCC_OP_POW || ((op == RCC_OP_DIV || op == RCC_OP_MOD) && !b))
        return false;
    *out_value = rcc_scalars[op].integer(&no_attrs, a, b);
    return op != RCC_OP_DIV || *out_value * b == a;
}

bool rcc_fold(struct rcc_ctx *ctx, enum rcc_op op, const struct rcc_literal *a, const struct rcc_literal *b,
              struct rcc_literal *result)
{
    double x = rcc_literal_real(a), y = rcc_literal_real(b), real = rcc_scalars[op].real(&no_attrs, x, y);
    if (rcc_op_has(op, RCC_TRAIT_LOGIC)) {
        bool are_exact = a->kind != RCC_LITERAL_REAL && b->kind != RCC_LITERAL_REAL;
        result->kind = RCC_LITERAL_BOOL;
        result->integer =
            are_exact ? rcc_scalars[op].integer(&no_attrs, a->integer, b->integer) != 0 : real != 0;
        return true;
    }
    __int128 whole;
    if (a->kind == RCC_LITERAL_INTEGER && b->kind == RCC_LITERAL_INTEGER &&
        fold_integers(op, a->integer, b->integer, &whole) && whole >= INT64_MIN && whole <= INT64_MAX) {
        result->kind = RCC_LITERAL_INTEGER;
        result->integer = (int64_t)whole;
        return true;
    }
    result->kind = RCC_LITERAL_REAL;
    result->real = op == RCC_OP_MOD && real == 0 ? 0 : real; /* as between integers, no remainder is -0 */
    return isfinite(result->real) || !isfinite(x) || !isfinite(y) ||
           rcc_error(ctx, result->loc, "%s of these numbers has no finite result", rcc_ops[op].name);
}
