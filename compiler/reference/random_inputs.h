/* Seeded, plausible inputs for trying a graph. What an input is follows from its uses, not from its name. */
#pragma once

#include "ir/graph/graph.h"

/* One tensor for each of graph->inputs, in the arena.
 * - An index stays inside every table and state that it reaches, so token and type ids are valid.
 * - Positions count up along the last axis, from a start that keeps them valid.
 * - A mask shows all but a tail of at most a quarter of its last axis.
 * - An integer that is compared with a table of integers, as a length is, lies among them.
 * - Other floats lie from -1 to 1, and other integers in the range of i8. A divisor is not 0. */
struct rcc_tensor *rcc_random_inputs(struct rcc_arena *arena, const struct rcc_graph *graph, uint64_t seed);

/* The same for one run of a text that is read from its beginning: positions start `position` above their
 * least, and masks hide nothing. */
struct rcc_tensor *rcc_random_inputs_at(struct rcc_arena *arena, const struct rcc_graph *graph, uint64_t seed,
                                        int64_t position);
