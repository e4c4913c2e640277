/* The span of sizes that each float value needs, which says at what scale fp16 can hold it, if at any. */
#pragma once

#include "compiler/curves/intervals.h"

struct rcc_value_extent {
    double most;  /* proved of every element; may be infinite */
    double least; /* values of this size need all of fp16's digits, and smaller ones no finer steps. 0 if
                     unknown */
    bool is_fp16; /* the graph itself holds it in fp16 */
};

/* The exponents e for which fp16 can hold a value times 2^-e. There are none if `low` is above `high`. */
struct rcc_exponents {
    int low, high;
};

struct rcc_exponents rcc_exponents_for(struct rcc_value_extent extent);

static inline bool rcc_fits_unscaled(struct rcc_value_extent extent)
{
    struct rcc_exponents exponents = rcc_exponents_for(extent);
    return exponents.low <= 0 && exponents.high >= 0;
}

/* A step or a wave turns the last digits of a large operand into the first digits of its result. */
static inline bool rcc_needs_every_digit(const struct rcc_node *node)
{
    bool makes_integers =
        node->op == RCC_OP_CAST && !rcc_dtypes[node->dtype].is_float && node->dtype != RCC_BOOL;
    return makes_integers || (rcc_op_has(node->op, RCC_TRAIT_PERIODIC) && node->op != RCC_OP_ROUND);
}

bool rcc_has_extent_rule(enum rcc_op op);

/* By node. It needs a rule for every op. */
const struct rcc_value_extent *rcc_find_extents(struct rcc_arena *arena, const struct rcc_graph *graph,
                                                const struct rcc_interval *intervals);
