/* Multiplies floats of any size on the NPU, which takes fp16. Every scale is a power of two, so it rounds
 * nothing.
 *
 *   operand                                           result
 *   its extent fits fp16 at some exponent: use it     the same, if both operands have one
 *   otherwise: a scale for each row or column,        bounded, but too loosely: fp16, and a guard on the host
 *   found at run time unless it is a constant         otherwise: fp32, which no sum of fp16 products
 * overflows
 */
#include <math.h>

#include "compiler/lower/fit_product.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/products.h"
#include "ir/base/numbers.h"

enum {
    FEW_RESULTS = 64 * 1024,   /* so few cost no more time in fp32 */
    MOST_GUARDED_BINADES = 12, /* a bound further beyond fp16 than this says little about the values */
};

static struct rcc_exponents both(struct rcc_exponents a, struct rcc_exponents b)
{
    return (struct rcc_exponents){(int)rcc_max(a.low, b.low), (int)rcc_min(a.high, b.high)};
}

static struct rcc_view with_constant(struct rcc_lowering *l, struct rcc_view view,
                                     const struct rcc_constant *constant)
{
    view.storage = rcc_constant_view(l, constant).storage;
    return view;
}

/* A view of the operand times 2^-exponent. */
struct rcc_view rcc_at_exponent(struct rcc_lowering *l, const struct rcc_view *view, int exponent)
{
    struct rcc_arena *arena = &l->ctx->arena;
    if (view->held.exponent == exponent && !view->held.guarded)
        return rcc_view_as_stored(view);
    double factor = ldexp(1, -exponent);
    if (view->storage->constant) {
        struct rcc_factors factors = {rcc_copy(arena, &factor, 1, sizeof factor), 1, 1};
        return with_constant(l, *view, rcc_constant_scaled(arena, view->storage->constant, factors, RCC_F32));
    }
    struct rcc_view distinct = rcc_distinct_matrices(view);
    struct rcc_view *slot = rcc_conversion(l, &distinct, RCC_TO_EXPONENT, exponent);
    if (!slot->storage) {
        /* Along the rows that it reads, as the kernels before and after it run, so that they can fuse. */
        int last = distinct.shape.rank - 1, along = distinct.step[last - 1].col == 1 ? last - 1 : last;
        struct rcc_view from = rcc_view_swap(&distinct, along, last),
                        scaled = rcc_host_scaled(l, &from, factor);
        *slot = rcc_view_swap(&scaled, along, last);
    }
    return rcc_view_broadcast(slot, &view->shape);
}

/* What the NPU holds in fp16 already stays as it is, unless the host is about to pack it anyway. */
static struct rcc_exponents operand_exponents(const struct rcc_view *view, struct rcc_value_extent extent,
                                              bool is_packed)
{
    struct rcc_exponents exponents = rcc_exponents_for(extent);
    const struct rcc_storage *storage = view->storage;
    bool is_held = storage->dtype == RCC_F16 && !storage->constant && !view->held.guarded;
    if (is_held && (!is_packed || storage->home == RCC_HOME_STATE || rcc_has_no_exponent(exponents)))
        return (struct rcc_exponents){view->held.exponent, view->held.exponent};
    return exponents;
}

static struct rcc_view multiply_at(struct rcc_lowering *l, const struct rcc_float_product *p, int a_exponent,
                                   int b_exponent, enum rcc_dtype out, bool sums_fit)
{
    struct rcc_view a = rcc_at_exponent(l, &p->a, a_exponent), b = rcc_at_exponent(l, &p->b, b_exponent);
    struct rcc_view c = rcc_multiply(l, &a, &b, RCC_F16, out, sums_fit);
    c.held.exponent = a_exponent + b_exponent;
    return c;
}

static bool has_many_results(const struct rcc_float_product *p)
{
    return rcc_shape_elements(&p->a.shape) / rcc_last_dim(&p->a.shape, 1) * rcc_last_dim(&p->b.shape, 1) >
           FEW_RESULTS;
}

/* The view has no storage if the result must be fp32. */
static struct rcc_view multiply_to_fp16(struct rcc_lowering *l, const struct rcc_float_product *p,
                                        struct rcc_exponents a, struct rcc_exponents b)
{
    struct rcc_exponents reachable = {a.low + b.low, a.high + b.high};
    struct rcc_exponents c = both(rcc_exponents_for(p->c_extent), reachable);
    bool is_guarded = rcc_has_no_exponent(c);
    if (is_guarded) {
        /* The operands are bounded, so an infinity in the result can only be our own. */
        struct rcc_value_extent likely = {ldexp(p->c_extent.most, -MOST_GUARDED_BINADES), p->c_extent.least,
                                          false};
        c = both(rcc_exponents_for(likely), reachable);
        if (rcc_has_no_exponent(c) || !has_many_results(p) || l->search->avoids_overflow ||
            l->graph->has_loose_filler)
            return (struct rcc_view){0};
    }
    int exponent = is_guarded ? c.high : rcc_exponent_nearest_zero(c);
    int a_exponent =
        rcc_exponent_nearest_zero(both(a, (struct rcc_exponents){exponent - b.high, exponent - b.low}));
    struct rcc_view result = multiply_at(l, p, a_exponent, exponent - a_exponent, RCC_F16, !is_guarded);
    if (is_guarded && result.storage && result.storage->dtype == RCC_F16)
        result.held.guarded = l->node;
    return result;
}

struct rcc_view rcc_multiply_floats(struct rcc_lowering *l, const struct rcc_float_product *p)
{
    if (p->result == RCC_EVERY_DIGIT)
        return rcc_multiply_exactly(l, p);
    struct rcc_exponents a = operand_exponents(&p->a, p->a_extent, false),
                         b = operand_exponents(&p->b, p->b_extent, true);
    bool wants_fp32 = p->result == RCC_FP32_RESULT || (p->result == RCC_HOST_RESULT && !has_many_results(p));
    size_t errors_before = l->ctx->error_count;
    struct rcc_view c = wants_fp32 || rcc_has_no_exponent(a) || rcc_has_no_exponent(b)
                            ? (struct rcc_view){0}
                            : multiply_to_fp16(l, p, a, b);
    return c.storage || l->ctx->error_count != errors_before ? c : rcc_multiply_to_fp32(l, p, a, b);
}
