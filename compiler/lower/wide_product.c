/* Products with fp32 results, whose operands may need a scale for each row or column. */
#include <math.h>

#include "compiler/lower/fit_product.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/npu_operands.h"
#include "compiler/lower/products.h"

enum {
    TOP = 14,                /* a scaled row or column has its largest value in [2^TOP, 2^(TOP + 1)) */
    BAND_BINADES = TOP + 14, /* from the top of a scaled row to the subnormals */
    BANDS = 3,               /* which together span 1e25 */
};

/* An operand as `values` times 2^exponent times `scales`, which has one number for each row or column. */
struct scaled {
    struct rcc_view values, scales;
    int exponent;
};

static const struct rcc_view no_factors;

/* `factors` has a number for each column, or no storage. */
static struct rcc_view distinct_rows(const struct rcc_view *view, const struct rcc_view *factors)
{
    return factors->storage && rcc_batch_count(&factors->shape) > 1 ? *view : rcc_distinct_matrices(view);
}

static int times_factors(struct rcc_host_builder *b, int value, const struct rcc_view *factors)
{
    return factors->storage ? rcc_host_binary(b, RCC_HOST_MUL, value, rcc_host_load(b, factors)) : value;
}

/* Each row, times the factors, gets its largest value into [2^top, 2^(top + 1)). A `top` of 0 is for a right
 * operand, whose rows are not summed, so that an infinity must leave the rest of its row alone. */
static struct scaled scale_rows(struct rcc_lowering *l, const struct rcc_view *view,
                                const struct rcc_view *factors, int top)
{
    struct rcc_view x = distinct_rows(view, factors), own[2] = {0};
    struct rcc_view *values = factors->storage ? &own[0] : rcc_conversion(l, &x, RCC_TO_SCALED_ROWS, top);
    struct rcc_view *scales = factors->storage ? &own[1] : rcc_conversion(l, &x, RCC_TO_ROW_SCALES, top);
    if (!values->storage) {
        struct rcc_host_builder b =
            rcc_host_begin(l, &x.shape, RCC_F32, "it scales rows of unknown size into fp16");
        int value = times_factors(&b, rcc_host_load(&b, &x), factors);
        int size = rcc_host_unary(&b, RCC_HOST_ABS, value);
        if (!top) {
            int is_finite = rcc_host_binary(&b, RCC_HOST_LESS, size, rcc_host_number(&b, INFINITY));
            size = rcc_host_select(&b, is_finite, size, rcc_host_number(&b, 0));
        }
        int binade = rcc_host_unary(&b, RCC_HOST_BINADE, rcc_host_unary(&b, RCC_HOST_ROW_MAX, size));
        int scale = rcc_host_binary(&b, RCC_HOST_MAX, binade, rcc_host_number(&b, ldexp(1, top - 126)));
        int factor = rcc_host_binary(&b, RCC_HOST_DIV, rcc_host_number(&b, ldexp(1, top)), scale);
        struct rcc_shape column = rcc_with_matrix(&x.shape, rcc_last_dim(&x.shape, 2), 1);
        *scales = rcc_host_result(&b, scale, &column);
        *values = rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_MUL, value, factor), &x.shape);
    }
    return (struct scaled){rcc_view_broadcast(values, &view->shape), *scales, -top};
}

static struct rcc_view transposed(const struct rcc_view *view)
{
    return rcc_view_swap(view, view->shape.rank - 2, view->shape.rank - 1);
}

static struct scaled as_columns(struct scaled rows)
{
    return (struct scaled){transposed(&rows.values), transposed(&rows.scales), rows.exponent};
}

/* What rcc_balance_weights does, at run time. The left operand must be multiplied by `out_factors`. */
static struct scaled balance_right(struct rcc_lowering *l, const struct rcc_view *view,
                                   struct rcc_view *out_factors)
{
    struct scaled rows = scale_rows(l, view, &no_factors, 0);
    struct rcc_view columns = transposed(&rows.values);
    *out_factors = transposed(&rows.scales);
    return as_columns(scale_rows(l, &columns, &no_factors, TOP));
}

static struct scaled scale_whole(struct rcc_lowering *l, const struct rcc_view *view,
                                 struct rcc_exponents exponents)
{
    int exponent = rcc_exponent_nearest_zero(exponents);
    return (struct scaled){rcc_at_exponent(l, view, exponent), {0}, exponent};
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

static struct rcc_view multiply_scaled(struct rcc_lowering *l, struct scaled a, const struct scaled *b)
{
    return unscaled(l, rcc_multiply(l, &a.values, &b->values, RCC_F16, RCC_F32, true), &a, b);
}

/* Returns the elements that keep all their digits at their row's scale, and leaves the others in `rest`. */
static struct rcc_view take_loudest(struct rcc_lowering *l, struct rcc_view *rest,
                                    const struct rcc_view *factors)
{
    struct rcc_view x = distinct_rows(rest, factors);
    struct rcc_host_builder b =
        rcc_host_begin(l, &x.shape, RCC_F32, "it sorts values by size for sparse weights");
    int value = rcc_host_load(&b, &x), zero = rcc_host_number(&b, 0);
    int size = rcc_host_unary(&b, RCC_HOST_ABS, times_factors(&b, value, factors));
    int least = rcc_host_binary(&b, RCC_HOST_MUL, rcc_host_unary(&b, RCC_HOST_ROW_MAX, size),
                                rcc_host_number(&b, ldexp(1, -BAND_BINADES)));
    int is_quiet = rcc_host_binary(&b, RCC_HOST_LESS, size, least);
    struct rcc_view loud = rcc_host_result(&b, rcc_host_select(&b, is_quiet, zero, value), &x.shape),
                    quiet = rcc_host_result(&b, rcc_host_select(&b, is_quiet, value, zero), &x.shape);
    *rest = rcc_view_broadcast(&quiet, &rest->shape);
    return rcc_view_broadcast(&loud, &rest->shape);
}

static void split_into_bands(struct rcc_lowering *l, struct rcc_view rest, const struct rcc_view *factors,
                             struct scaled *out_bands)
{
    for (int i = 0; i < BANDS; i++) {
        struct rcc_view band = i + 1 < BANDS ? take_loudest(l, &rest, factors) : rest;
        out_bands[i] = scale_rows(l, &band, factors, TOP);
    }
}

static struct rcc_view on_host(struct rcc_lowering *l, const struct rcc_view *a, enum rcc_opcode opcode,
                               const struct rcc_view *b)
{
    struct rcc_host_builder host =
        rcc_host_begin(l, &a->shape, RCC_F32, "it joins the parts of an fp32 product");
    int first = rcc_host_load(&host, a);
    return rcc_host_result(&host, rcc_host_binary(&host, opcode, first, rcc_host_load(&host, b)), &a->shape);
}

/* Sparse weights may pick any element of a row, however quiet, so each band of sizes is a product of its own.
 */
static struct rcc_view multiply_in_bands(struct rcc_lowering *l, const struct rcc_view *a,
                                         const struct rcc_view *factors, const struct scaled *b,
                                         bool splits_both)
{
    struct scaled lefts[BANDS], rights[BANDS] = {*b};
    split_into_bands(l, *a, factors, lefts);
    if (splits_both)
        split_into_bands(l, transposed(&b->values), &no_factors, rights);
    int64_t macs = l->program->macs, npu_macs = l->program->npu_macs;
    struct rcc_view sum = {0};
    for (struct scaled *right = rights; right < rights + (splits_both ? BANDS : 1); right++) {
        if (splits_both) {
            *right = as_columns(*right);
            right->exponent += b->exponent;
            right->scales =
                b->scales.storage ? on_host(l, &right->scales, RCC_HOST_MUL, &b->scales) : right->scales;
        }
        for (int i = 0; i < BANDS; i++) {
            l->program->macs = macs;
            l->program->npu_macs = npu_macs;
            struct rcc_view part = multiply_scaled(l, lefts[i], right);
            if (!part.storage)
                return part;
            sum = sum.storage ? on_host(l, &sum, RCC_HOST_ADD, &part) : part;
        }
    }
    return sum;
}

struct rcc_view rcc_multiply_to_fp32(struct rcc_lowering *l, const struct rcc_float_product *p,
                                     struct rcc_exponents a_exponents, struct rcc_exponents b_exponents)
{
    struct rcc_balanced_weights balanced =
        rcc_balance_weights(l, &p->b, !rcc_has_no_exponent(a_exponents), TOP);
    if (balanced.has_holes && balanced.are_few)
        return rcc_multiply_on_host(l, &p->a, &p->b, RCC_F32, RCC_F32,
                                    "its few weights differ in size by more than fp16 spans");
    bool is_constant = p->b.storage->constant;
    if (is_constant && !p->b_extent.is_fp16)
        b_exponents = balanced.exponents;
    /* An activation may have rows of zeros, which the largest of the left operand's values might meet. */
    bool is_uneven = rcc_has_no_exponent(b_exponents) ||
                     (rcc_has_no_exponent(a_exponents) && !is_constant && !p->b_extent.is_fp16);
    struct rcc_view factors = balanced.row_scales;
    struct scaled b = balanced.weights.storage
                          ? (struct scaled){balanced.weights, balanced.column_scales, -TOP}
                      : is_uneven ? balance_right(l, &p->b, &factors)
                                  : scale_whole(l, &p->b, b_exponents);
    if (balanced.has_holes)
        return multiply_in_bands(l, &p->a, &factors, &b, balanced.has_faint_weights);
    return multiply_scaled(l,
                           rcc_has_no_exponent(a_exponents) || factors.storage
                               ? scale_rows(l, &p->a, &factors, TOP)
                               : scale_whole(l, &p->a, a_exponents),
                           &b);
}

/* What rounding to fp16 drops. */
static struct rcc_view remainder_of(struct rcc_lowering *l, const struct rcc_view *view)
{
    struct rcc_view x = rcc_distinct_matrices(view);
    struct rcc_host_builder b =
        rcc_host_begin(l, &x.shape, RCC_F32, "it splits fp32 values into two of fp16");
    int value = rcc_host_load(&b, &x);
    int rest = rcc_host_binary(&b, RCC_HOST_SUB, value, rcc_host_cast(&b, value, RCC_F16));
    rest = rcc_host_select(&b, rcc_host_is_nan(&b, rest), rcc_host_number(&b, 0), rest);
    struct rcc_view result = rcc_host_result(&b, rest, &x.shape);
    return rcc_view_broadcast(&result, &view->shape);
}

/* Each operand is the sum of two fp16 numbers, and three of their four products give 22 bits. */
struct rcc_view rcc_multiply_exactly(struct rcc_lowering *l, const struct rcc_float_product *p)
{
    if (rcc_last_dim(&p->a.shape, 1) < RCC_K_BLOCK)
        return rcc_multiply_on_host(l, &p->a, &p->b, RCC_F32, RCC_F32,
                                    "its short sums need every digit of fp32");
    struct rcc_view factors;
    struct scaled b = balance_right(l, &p->b, &factors), a = scale_rows(l, &p->a, &factors, TOP);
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
