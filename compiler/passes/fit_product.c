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

#include "compiler/passes/lowering.h"
#include "ir/base/numbers.h"

enum {
    TOP = 14,                  /* a scaled row or column has its largest value in [2^TOP, 2^(TOP + 1)) */
    FEW_RESULTS = 64 * 1024,   /* so few cost no more time in fp32 */
    MOST_GUARDED_BINADES = 12, /* a bound further beyond fp16 than this says little about the values */
};

static bool is_empty(struct rcc_exponents exponents)
{
    return exponents.low > exponents.high;
}

static struct rcc_exponents both(struct rcc_exponents a, struct rcc_exponents b)
{
    return (struct rcc_exponents){(int)rcc_max(a.low, b.low), (int)rcc_min(a.high, b.high)};
}

static int nearest_zero(struct rcc_exponents exponents)
{
    return (int)rcc_min(rcc_max(0, exponents.low), exponents.high);
}

static struct rcc_view distinct_matrices(const struct rcc_view *view)
{
    return rcc_view_unbroadcast(view, view->shape.rank - 2);
}

static struct rcc_view with_constant(struct rcc_lowering *l, struct rcc_view view,
                                     const struct rcc_constant *constant)
{
    view.storage = rcc_constant_view(l, constant).storage;
    return view;
}

/* A view of the operand times 2^-exponent. */
static struct rcc_view at_exponent(struct rcc_lowering *l, const struct rcc_view *view, int exponent)
{
    struct rcc_arena *arena = &l->ctx->arena;
    if (view->held.exponent == exponent && !view->held.guarded)
        return rcc_view_as_stored(view);
    double factor = ldexp(1, -exponent);
    if (view->storage->constant) {
        struct rcc_factors factors = {rcc_copy(arena, &factor, 1, sizeof factor), 1, 1};
        return with_constant(l, *view, rcc_constant_scaled(arena, view->storage->constant, factors, RCC_F32));
    }
    struct rcc_view distinct = distinct_matrices(view);
    struct rcc_view *slot = rcc_conversion(l, &distinct, RCC_TO_EXPONENT, exponent);
    if (!slot->storage)
        *slot = rcc_host_scaled(l, &distinct, factor);
    return rcc_view_broadcast(slot, &view->shape);
}

/* What the NPU holds in fp16 already stays as it is, unless the host is about to pack it anyway. */
static struct rcc_exponents operand_exponents(const struct rcc_view *view, struct rcc_value_extent extent,
                                              bool is_packed)
{
    struct rcc_exponents exponents = rcc_exponents_for(extent);
    const struct rcc_storage *storage = view->storage;
    bool is_held = storage->dtype == RCC_F16 && !storage->constant && !view->held.guarded;
    if (is_held && (!is_packed || storage->home == RCC_HOME_STATE || is_empty(exponents)))
        return (struct rcc_exponents){view->held.exponent, view->held.exponent};
    return exponents;
}

static struct rcc_view multiply_at(struct rcc_lowering *l, const struct rcc_float_product *p, int a_exponent,
                                   int b_exponent, enum rcc_dtype out, bool sums_fit)
{
    struct rcc_view a = at_exponent(l, &p->a, a_exponent), b = at_exponent(l, &p->b, b_exponent);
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
    bool is_guarded = is_empty(c);
    if (is_guarded) {
        /* The operands are bounded, so an infinity in the result can only be our own. */
        struct rcc_value_extent likely = {ldexp(p->c_extent.most, -MOST_GUARDED_BINADES), p->c_extent.least,
                                          false};
        c = both(rcc_exponents_for(likely), reachable);
        if (is_empty(c) || !has_many_results(p) || l->search->avoids_overflow)
            return (struct rcc_view){0};
    }
    int exponent = is_guarded ? c.high : nearest_zero(c);
    int a_exponent = nearest_zero(both(a, (struct rcc_exponents){exponent - b.high, exponent - b.low}));
    struct rcc_view result = multiply_at(l, p, a_exponent, exponent - a_exponent, RCC_F16, !is_guarded);
    if (is_guarded && result.storage && result.storage->dtype == RCC_F16)
        result.held.guarded = l->node;
    return result;
}

/* An operand as `values` times 2^exponent times `scales`, which has one number for each row or column. */
struct scaled {
    struct rcc_view values, scales;
    int exponent;
};

/* `weights`, if it has a storage, multiplies each column first. */
static struct scaled scale_rows(struct rcc_lowering *l, const struct rcc_view *view,
                                const struct rcc_view *weights)
{
    struct rcc_view x = distinct_matrices(view), own[2] = {0};
    struct rcc_view *values = weights->storage ? &own[0] : rcc_conversion(l, &x, RCC_TO_SCALED_ROWS, 0);
    struct rcc_view *scales = weights->storage ? &own[1] : rcc_conversion(l, &x, RCC_TO_SCALED_ROWS, 1);
    if (!values->storage) {
        struct rcc_host_builder b =
            rcc_host_begin(l, &x.shape, RCC_F32, "it scales rows of unknown size into fp16");
        int value = rcc_host_load(&b, &x);
        if (weights->storage)
            value = rcc_host_binary(&b, RCC_HOST_MUL, value, rcc_host_load(&b, weights));
        int largest = rcc_host_unary(&b, RCC_HOST_ROW_MAX, rcc_host_unary(&b, RCC_HOST_ABS, value));
        int binade = rcc_host_unary(&b, RCC_HOST_BINADE, largest);
        int scale = rcc_host_binary(&b, RCC_HOST_MAX, binade, rcc_host_number(&b, ldexp(1, TOP - 126)));
        int factor = rcc_host_binary(&b, RCC_HOST_DIV, rcc_host_number(&b, ldexp(1, TOP)), scale);
        struct rcc_shape column = rcc_with_matrix(&x.shape, rcc_last_dim(&x.shape, 2), 1);
        *scales = rcc_host_result(&b, scale, &column);
        *values = rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_MUL, value, factor), &x.shape);
    }
    return (struct scaled){rcc_view_broadcast(values, &view->shape), *scales, -TOP};
}

static struct rcc_view transposed(const struct rcc_view *view)
{
    return rcc_view_swap(view, view->shape.rank - 2, view->shape.rank - 1);
}

static struct scaled scale_columns(struct rcc_lowering *l, const struct rcc_view *view)
{
    struct rcc_view columns = transposed(view);
    struct scaled s = scale_rows(l, &columns, &(struct rcc_view){0});
    return (struct scaled){transposed(&s.values), transposed(&s.scales), s.exponent};
}

static struct scaled scale_whole(struct rcc_lowering *l, const struct rcc_view *view,
                                 struct rcc_exponents exponents)
{
    int exponent = nearest_zero(exponents);
    return (struct scaled){at_exponent(l, view, exponent), {0}, exponent};
}

static struct rcc_view unscaled(struct rcc_lowering *l, struct rcc_view sums, const struct scaled *a,
                                const struct scaled *b)
{
    if (!sums.storage || (!a->scales.storage && !b->scales.storage)) {
        sums.held.exponent = a->exponent + b->exponent;
        return sums;
    }
    struct rcc_host_builder host =
        rcc_host_begin(l, &sums.shape, RCC_F32, "it undoes the scales of a product");
    const struct rcc_view *first = a->scales.storage ? &a->scales : &b->scales;
    int scale = rcc_host_load(&host, first);
    scale = rcc_host_binary(&host, RCC_HOST_MUL, scale,
                            rcc_host_number(&host, ldexp(1, a->exponent + b->exponent)));
    int value = rcc_host_binary(&host, RCC_HOST_MUL, rcc_host_load(&host, &sums), scale);
    if (a->scales.storage && b->scales.storage)
        value = rcc_host_binary(&host, RCC_HOST_MUL, value, rcc_host_load(&host, &b->scales));
    return rcc_host_result(&host, value, &sums.shape);
}

static struct rcc_view multiply_to_fp32(struct rcc_lowering *l, const struct rcc_float_product *p,
                                        struct rcc_exponents a_exponents, struct rcc_exponents b_exponents)
{
    struct rcc_balanced_weights balanced = rcc_balance_weights(l, &p->b, !is_empty(a_exponents), TOP);
    if (balanced.has_holes)
        return rcc_multiply_on_host(l, &p->a, &p->b, RCC_F32, RCC_F32,
                                    "its few weights differ in size by more than fp16 spans");
    if (p->b.storage->constant && !p->b_extent.is_fp16)
        b_exponents = balanced.exponents;
    struct scaled a = is_empty(a_exponents) || balanced.row_scales.storage
                          ? scale_rows(l, &p->a, &balanced.row_scales)
                          : scale_whole(l, &p->a, a_exponents);
    struct scaled b = balanced.weights.storage
                          ? (struct scaled){balanced.weights, balanced.column_scales, -TOP}
                      : is_empty(b_exponents) ? scale_columns(l, &p->b)
                                              : scale_whole(l, &p->b, b_exponents);
    return unscaled(l, rcc_multiply(l, &a.values, &b.values, RCC_F16, RCC_F32, true), &a, &b);
}

/* What rounding to fp16 drops. */
static struct rcc_view remainder_of(struct rcc_lowering *l, const struct rcc_view *view)
{
    struct rcc_view x = distinct_matrices(view);
    struct rcc_host_builder b =
        rcc_host_begin(l, &x.shape, RCC_F32, "it splits fp32 values into two of fp16");
    int value = rcc_host_load(&b, &x);
    int rest = rcc_host_binary(&b, RCC_HOST_SUB, value, rcc_host_cast(&b, value, RCC_F16));
    rest = rcc_host_select(&b, rcc_host_is_nan(&b, rest), rcc_host_number(&b, 0), rest);
    struct rcc_view result = rcc_host_result(&b, rest, &x.shape);
    return rcc_view_broadcast(&result, &view->shape);
}

/* Each operand is the sum of two fp16 numbers, and three of their four products give 22 bits. */
static struct rcc_view multiply_exactly(struct rcc_lowering *l, const struct rcc_float_product *p)
{
    if (rcc_last_dim(&p->a.shape, 1) < RCC_K_BLOCK)
        return rcc_multiply_on_host(l, &p->a, &p->b, RCC_F32, RCC_F32,
                                    "its short sums need every digit of fp32");
    struct scaled a = scale_rows(l, &p->a, &(struct rcc_view){0}), b = scale_columns(l, &p->b);
    struct rcc_view a_rest = remainder_of(l, &a.values), b_rest = remainder_of(l, &b.values);
    struct rcc_view parts[3] = {rcc_multiply(l, &a.values, &b.values, RCC_F16, RCC_F32, true)};
    int64_t macs = l->program->macs, npu_macs = l->program->npu_macs;
    parts[1] = rcc_multiply(l, &a_rest, &b.values, RCC_F16, RCC_F32, true);
    parts[2] = rcc_multiply(l, &a.values, &b_rest, RCC_F16, RCC_F32, true);
    l->program->macs = macs;
    l->program->npu_macs = npu_macs;
    if (!parts[0].storage || !parts[1].storage || !parts[2].storage)
        return (struct rcc_view){0};
    struct rcc_host_builder host =
        rcc_host_begin(l, &parts[0].shape, RCC_F32, "it adds the parts of an fp32 product");
    int large = rcc_host_load(&host, &parts[0]), small = rcc_host_load(&host, &parts[1]);
    small = rcc_host_binary(&host, RCC_HOST_ADD, small, rcc_host_load(&host, &parts[2]));
    /* An infinite operand meets remainders of either sign, or of zero. */
    int is_finite = rcc_host_binary(&host, RCC_HOST_LESS, rcc_host_unary(&host, RCC_HOST_ABS, large),
                                    rcc_host_number(&host, INFINITY));
    int sum = rcc_host_select(&host, is_finite, rcc_host_binary(&host, RCC_HOST_ADD, large, small), large);
    return unscaled(l, rcc_host_result(&host, sum, &parts[0].shape), &a, &b);
}

struct rcc_view rcc_multiply_floats(struct rcc_lowering *l, const struct rcc_float_product *p)
{
    if (p->result == RCC_EVERY_DIGIT)
        return multiply_exactly(l, p);
    struct rcc_exponents a = operand_exponents(&p->a, p->a_extent, false),
                         b = operand_exponents(&p->b, p->b_extent, true);
    bool wants_fp32 = p->result == RCC_FP32_RESULT || (p->result == RCC_HOST_RESULT && !has_many_results(p));
    size_t errors_before = l->ctx->error_count;
    struct rcc_view c =
        wants_fp32 || is_empty(a) || is_empty(b) ? (struct rcc_view){0} : multiply_to_fp16(l, p, a, b);
    return c.storage || l->ctx->error_count != errors_before ? c : multiply_to_fp32(l, p, a, b);
}
