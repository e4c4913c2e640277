/* Reads a graph file. */
#pragma once

#include "ir/graph/graph.h"

/* Picks the front end by the path's ending. `dims` override the file's own; one that the graph lacks is an
 * error. Returns NULL after reporting every error found. */
struct rcc_graph *rcc_read_graph(struct rcc_ctx *ctx, const char *path, const struct rcc_dim *dims,
                                 size_t dim_count);

/* As rcc_read_graph. */
struct rcc_graph *rcc_read_bound_graph(struct rcc_ctx *ctx, const char *path,
                                       const struct rcc_bindings *bindings);

/* The graph itself, or if a dimension has been made exact since, what its file gives with that as a number.
 */
const struct rcc_graph *rcc_settle_exact_dims(struct rcc_ctx *ctx, const struct rcc_graph *graph);
