/* Strands: the f32 values that stay in fp16 from one convolution to the next, with no proof that they fit. */
#pragma once

#include "ir/graph/graph.h"

/* By node: the latest convolution of its strand, which may be the node itself; NULL outside strands.
 * `is_wide` marks the convolutions that do not run in fp16, and may be NULL. */
const struct rcc_node *const *rcc_find_strands(struct rcc_arena *arena, const struct rcc_graph *graph,
                                               const bool *is_wide);

/* The float constant that has the node's elements in the node's order, or NULL. */
const struct rcc_constant *rcc_constant_in_order(const struct rcc_node *node);
