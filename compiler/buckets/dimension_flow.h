/* Whether a graph, with its inputs filled up along one dimension, computes what a smaller one does. */
#pragma once

#include "ir/graph/graph.h"

/* Where a value holds the dimension: index i of `axis` belongs to its place i / inner % size. */
struct rcc_flow {
    int axis;
    int64_t inner; /* 0 if the value does not depend on the dimension */
    bool repeats;  /* its filler is a copy of the last real place, and so is no NaN or bad index of its own */
};

struct rcc_comparison {
    const char *obstacle;         /* NULL, or the node that forbids filling up and why */
    const struct rcc_flow *flows; /* by node */
};

/* The graphs differ in the value of dimension number `dim`. */
struct rcc_comparison rcc_compare_sizes(struct rcc_arena *arena, const struct rcc_graph *graph,
                                        const struct rcc_graph *sibling, size_t dim);

bool rcc_has_bucket_rule(enum rcc_op op);

/* Moves `at` past the graph's next update. */
const struct rcc_node *rcc_next_update(const struct rcc_graph *graph, size_t *at);
