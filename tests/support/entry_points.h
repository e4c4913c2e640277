/* Graphs and bundles with an entry point for each of several sizes. `dims` is as in "M=1,8 L=16". Errors fail
 * the test. */
#pragma once

#include "tests/support/graph_run.h"

struct rcc_named_graph *test_graphs_at(struct rcc_ctx *ctx, const char *text, const char *dims,
                                       size_t *out_count);

/* The same, but NULL after reporting errors in the text. */
struct rcc_named_graph *test_try_graphs_at(struct rcc_ctx *ctx, const char *text, const char *dims,
                                           size_t *out_count);

/* The build's graph is that of the first entry point. */
struct test_build test_build_entries(struct rcc_ctx *ctx, const char *text, const char *dims,
                                     struct rcc_options options);
