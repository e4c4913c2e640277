/* Finds the inputs that are likely to keep their value from one step of a decoder to the next. */
#pragma once

#include "ir/graph/graph.h"

/* By node: whether it is an input that only cross-attention's keys and values come from, or a length that
 * masks those. A wrong guess costs time and memory, and changes no result. */
const bool *rcc_find_steady_inputs(struct rcc_arena *arena, const struct rcc_graph *graph);
