/* What fit_product.c and wide_product.c share. */
#pragma once

#include "compiler/lower/products.h"
#include "ir/base/numbers.h"

static inline bool rcc_has_no_exponent(struct rcc_exponents exponents)
{
    return exponents.low > exponents.high;
}

static inline int rcc_exponent_nearest_zero(struct rcc_exponents exponents)
{
    return (int)rcc_min(rcc_max(0, exponents.low), exponents.high);
}

static inline struct rcc_view rcc_distinct_matrices(const struct rcc_view *view)
{
    return rcc_view_unbroadcast(view, view->shape.rank - 2);
}

struct rcc_view rcc_at_exponent(struct rcc_lowering *l, const struct rcc_view *view, int exponent);

struct rcc_view rcc_multiply_to_fp32(struct rcc_lowering *l, const struct rcc_float_product *p,
                                     struct rcc_exponents a_exponents, struct rcc_exponents b_exponents);
struct rcc_view rcc_multiply_exactly(struct rcc_lowering *l, const struct rcc_float_product *p);
