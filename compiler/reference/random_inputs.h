/* Seeded inputs for trying a graph. */
#pragma once

#include "ir/graph/graph.h"

/* One tensor for each of graph->inputs, in the arena. Floats lie from -1 to 1 and integers in the range of
 * i8. An input that is used as gather indices stays inside the table, and one used as a divisor is not 0. */
struct rcc_tensor *rcc_random_inputs(struct rcc_arena *arena, const struct rcc_graph *graph, uint64_t seed);
