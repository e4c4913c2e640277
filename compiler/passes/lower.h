/* From the graph to kernels. */
#pragma once

#include "compiler/passes/kernels.h"
#include "compiler/plan/tiling.h"

/* Gives a linked program for each graph, in a list.
 * Needs:  a search for three cores, whatever the options say: its choices of K slices change results.
 * Leaves: equal constants are one object, and a weight has the same K slices in every entry point.
 * Returns NULL after reporting each node that cannot be compiled. */
struct rcc_program *rcc_lower(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                              struct rcc_search *search);
