/* Range analysis: bounds on what each node can hold, whatever the inputs are. */
#pragma once

#include <math.h>

#include "compiler/curves/constant_survey.h"
#include "ir/graph/graph.h"

/* Every element but a NaN lies in [low, high] as the bundle computes it, rounding included. An infinite bound
 * says nothing, and two finite ones rule out infinities. */
struct rcc_interval {
    double low, high;
    double row, column; /* the greatest Euclidean length along the last axis, and along the one before */
    bool is_finite;     /* no element is an infinity or a NaN, even if an input holds one */
    const struct rcc_survey *survey; /* of a constant that was read */
};

static inline double rcc_largest_magnitude(const struct rcc_interval *interval)
{
    return fmax(-interval->low, interval->high);
}

/* A bound on a sum of so many terms, once each K slice has been rounded. */
double rcc_with_sum_error(double most, int64_t terms);

/* What the entry points of a bundle share. */
struct rcc_range_facts {
    struct rcc_map surveys; /* as for rcc_survey_constant */
    struct rcc_map states;  /* without an entry, a state may hold anything */
};

/* The functions below need this of every op. */
bool rcc_has_interval_rule(enum rcc_op op);

void rcc_bound_states(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                      struct rcc_range_facts *facts);

/* By node. */
const struct rcc_interval *rcc_find_intervals(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                              struct rcc_range_facts *facts);
