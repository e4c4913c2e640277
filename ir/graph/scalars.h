/* What each elementwise op makes of one element. Tables, folding and the reference take their truth here. */
#pragma once

#include <math.h>

#include "ir/graph/graph.h"

/* An op of one operand ignores `b`. A bool is 0 or 1. */
struct rcc_scalar {
    double (*real)(const struct rcc_attrs *attrs, double a, double b);
    /* Gives the result before it saturates. An op that divides needs a `b` other than 0. */
    __int128 (*integer)(const struct rcc_attrs *attrs, int64_t a, int64_t b);
};

/* A function is NULL where the op takes no such operands, or is no function of two such values. */
extern const struct rcc_scalar rcc_scalars[RCC_OP_COUNT];

/* Unlike fmax, this keeps a NaN. */
static inline double rcc_larger(double a, double b)
{
    return isnan(a) || a > b ? a : b;
}

static inline int64_t rcc_saturate(enum rcc_dtype dtype, __int128 value)
{
    const struct rcc_dtype_info *info = &rcc_dtypes[dtype];
    return value < info->min ? info->min : value > info->max ? info->max : (int64_t)value;
}

/* Rounds toward zero and saturates. NaN gives 0. */
int64_t rcc_to_integer(enum rcc_dtype dtype, double value);
