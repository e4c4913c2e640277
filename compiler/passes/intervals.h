/* Range analysis: bounds on what each node can hold, for any finite inputs. */
#pragma once

#include "ir/graph/graph.h"

/* Every element lies in [low, high] as the bundle computes it, rounding included. An infinite bound says
 * nothing. */
struct rcc_interval {
    double low, high;
    bool is_finite; /* no element is an infinity or a NaN, even if an input holds one */
};

/* By node. */
const struct rcc_interval *rcc_find_intervals(struct rcc_ctx *ctx, const struct rcc_graph *graph);
