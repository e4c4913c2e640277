/* The JSON form of a graph. */
#pragma once

#include "ir/graph/graph.h"

enum { RCC_JSON_FORMAT = 1 };

/* Writes the JSON form. It compiles again to the same bundle. */
void rcc_graph_print_json(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out);
