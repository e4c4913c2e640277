/* The ops, and what the words in a row of ops.def mean. */
#pragma once

#include <stdbool.h>

enum rcc_op {
#define RCC_OP(id, ...) RCC_OP_##id,
#include "ir/graph/ops.def"
#undef RCC_OP
    RCC_OP_COUNT
};

enum rcc_trait {
    /* An op is of exactly one kind. These six make each element from the matching ones of the operands. */
    RCC_TRAIT_ARITHMETIC = 1 << 0,
    RCC_TRAIT_LOGIC = 1 << 1,     /* gives bool */
    RCC_TRAIT_PERIODIC = 1 << 2,  /* has steps or waves, which no table holds */
    RCC_TRAIT_PIECEWISE = 1 << 3, /* one operand, and straight lines that meet */
    RCC_TRAIT_CURVE = 1 << 4,     /* one float operand, and no jumps */
    RCC_TRAIT_CONVERTS = 1 << 5,  /* to another type or scale */
    RCC_TRAIT_ELEMENTWISE = (1 << 6) - 1,

    RCC_TRAIT_SOURCE = 1 << 6,  /* has no operands */
    RCC_TRAIT_PRODUCT = 1 << 7, /* sums products of its operands' elements */
    RCC_TRAIT_ROW = 1 << 8,     /* works along one axis */
    RCC_TRAIT_MOVES = 1 << 9,   /* only moves elements */
    RCC_TRAIT_WINDOW = 1 << 10, /* sums, weighs or picks among neighbours in an image */
    RCC_TRAIT_WRITES_STATE = 1 << 11,
    RCC_TRAIT_KINDS = (1 << 12) - 1,

    /* It may have any of these besides. */
    RCC_TRAIT_VIEW = 1 << 12,          /* its result is its one operand, read with other strides */
    RCC_TRAIT_NORM = 1 << 13,          /* scales each row of the last axis to a set length */
    RCC_TRAIT_REDUCTION = 1 << 14,     /* makes one value of a row's values */
    RCC_TRAIT_GENTLE = 1 << 15,        /* one operand, and a slope of about 1 at most */
    RCC_TRAIT_STEEP_AT_ZERO = 1 << 16, /* magnifies errors without bound as its last operand nears 0 */
    RCC_TRAIT_FOLDS = 1 << 17,         /* the language works it out on plain numbers */
};

/* What bounds an op's values. A wrong bound gives wrong results, and UNBOUNDED is always right. */
enum rcc_range_kind {
    RCC_RANGE_UNSTATED,
    RCC_RANGE_UNBOUNDED,
    RCC_RANGE_MONOTONIC,    /* in each operand. With TURNS_AT(x), on each side of x in the first */
    RCC_RANGE_BETWEEN,      /* BETWEEN(low, high), whatever the operands are */
    RCC_RANGE_TO_WHOLE,     /* gives a whole number next to its operand */
    RCC_RANGE_KEEPS_VALUES, /* gives only values that its first operand has */
    RCC_RANGE_AVERAGES,     /* gives weighted means of such values and of zeros */
    RCC_RANGE_OWN_RULE,     /* in compiler/curves/intervals.c */
    RCC_RANGE_KIND_COUNT
};

struct rcc_op_range {
    enum rcc_range_kind kind;
    double turn; /* near enough that a table's margin covers the rest */
    double low, high;
    bool has_pole_at_zero;  /* POLE_AT_ZERO, of the last operand, across which it is not monotonic */
    bool is_nan_below_zero; /* NAN_BELOW_ZERO, of the first operand */
};

struct rcc_op_info {
    const char *name;
    int min_inputs, max_inputs;
    unsigned traits;
    struct rcc_op_range range;
};

extern const struct rcc_op_info rcc_ops[RCC_OP_COUNT];

/* Whether it has any of these traits. */
static inline bool rcc_op_has(enum rcc_op op, unsigned traits)
{
    return (rcc_ops[op].traits & traits) != 0;
}
