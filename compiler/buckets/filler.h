/* Keeps filler out of real values. */
#pragma once

#include "ir/graph/graph.h"

/* Makes exact the dimensions that rcc_mask_filler could not follow. Settle the graph afterwards. */
void rcc_refuse_unmaskable_dims(const struct rcc_graph *graph);

/* Makes exact those of `dims` whose filler the host would have to clear between two convolutions, which is
 * slow. */
void rcc_refuse_dims_between_convolutions(struct rcc_arena *arena, const struct rcc_graph *graph,
                                          uint64_t dims);

/* Needs:  a graph as it was read, with no unmaskable dimension.
 * Leaves: a graph without axes, whose real results are those of the run's own sizes whatever filler holds. It
 * reads those sizes through RCC_OP_LENGTH. `has_guards` says that f32 convolutions will be checked for
 * overflow. Returns NULL after reporting. */
const struct rcc_graph *rcc_mask_filler(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool has_guards);
