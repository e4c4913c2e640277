/* The passes from a graph to a graph. */
#pragma once

#include "ir/graph/graph.h"

/* Finds activations that are written as formulas, and merges repeats. No scale or weight changes. */
const struct rcc_graph *rcc_recognise_activations(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                                  bool optimise);

/* These two run in this order, and between them each layer still has its own matmul and weights. Without
 * `optimise`, only what keeps a result from overflowing is done. `graph` is left as it is. They return NULL
 * after reporting. */
const struct rcc_graph *rcc_simplify_layers(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                            bool optimise);
const struct rcc_graph *rcc_merge_layers(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool optimise);
