/* Counts: dimensions whose sizes the data decides, such as how many boxes a detector keeps. */
#pragma once

#include "ir/graph/graph.h"

/* Needs:  a graph as it was read, with its nodes in the order in which they were added.
 * Leaves: if it has counts, a graph without axes that computes with their nodes. Each counted axis of an
 * output has zeros as its filler, and one more output that gives its size. But if another dimension varies,
 * that is made exact and the graph comes back to be read again. Returns NULL after reporting. */
struct rcc_graph *rcc_resolve_counts(struct rcc_ctx *ctx, struct rcc_graph *graph);

/* Cuts the graph's results down to their sizes, in place. */
void rcc_crop_counted_outputs(const struct rcc_graph *graph, struct rcc_tensor *results);
