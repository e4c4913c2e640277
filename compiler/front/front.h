/* Reads a graph file. */
#pragma once

#include "ir/graph/graph.h"

enum { RCC_JSON_FORMAT = 1 };

/* Picks the front end by the path's ending. `dims` override the file's own; one that the graph lacks is an
 * error. Returns NULL after reporting every error found. */
struct rcc_graph *rcc_read_graph(struct rcc_ctx *ctx, const char *path, const struct rcc_dim *dims,
                                 size_t dim_count);

/* An input that becomes a constant, with the values in a tensor file. */
struct rcc_bound_input {
    const char *name, *path;
};

/* A value for a param, as it was typed. */
struct rcc_bound_param {
    const char *name, *text;
};

struct rcc_bindings {
    const struct rcc_dim *dims;
    size_t dim_count;
    const struct rcc_bound_input *inputs; /* only for ONNX models */
    size_t input_count;
    const struct rcc_bound_param *params; /* only for the graph language */
    size_t param_count;
};

/* As rcc_read_graph. */
struct rcc_graph *rcc_read_bound_graph(struct rcc_ctx *ctx, const char *path,
                                       const struct rcc_bindings *bindings);

/* Reads a graph's file again, with another value for one dimension. */
const struct rcc_graph *rcc_reread_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                         struct rcc_dim changed);

/* Writes the JSON form. It compiles again to the same bundle. */
void rcc_graph_print_json(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out);
