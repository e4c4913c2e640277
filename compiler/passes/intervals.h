/* Range analysis: bounds on what each node can hold, whatever the inputs are. */
#pragma once

#include "ir/base/map.h"
#include "ir/graph/graph.h"

/* Every element but a NaN lies in [low, high] as the bundle computes it, rounding included. An infinite bound
 * says nothing, and two finite ones rule out infinities. */
struct rcc_interval {
    double low, high;
    bool is_finite; /* no element is an infinity or a NaN, even if an input holds one */
};

/* By node. A large constant is read only if it can bound the operand of a curve or a softmax; `scans` keeps
 * what was found in it, for the other entry points. */
const struct rcc_interval *rcc_find_intervals(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                              struct rcc_map *scans);
