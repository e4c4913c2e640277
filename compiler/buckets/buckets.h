/* Which of a caller's inputs an entry point may take beside its own shapes. */
#pragma once

#include "ir/graph/graph.h"
#include "ir/schedule/schedule.h"

/* Gives the graph with another value for one dimension, or NULL. */
typedef const struct rcc_graph *rcc_rereader(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                             struct rcc_dim changed);

/* Follows each dimension that differs between entry points through the graph, and finds the positions of
 * updates.
 * Needs:  the graphs as they were read, in the order of the schedule's entry points.
 * Leaves: each entry point's `buckets`. An axis has a dimension only if repeating the inputs' last slice
 * along it leaves the rest of every output, and all state, as they would be without it. */
void rcc_find_buckets(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, rcc_rereader *reread,
                      struct rcc_schedule *schedule);
