#pragma once

#include "compiler/rewrite/simplify.h"

/* The graph after all rewrites, as the compiler lowers it if nothing is quantised. */
static inline const struct rcc_graph *test_simplified(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                                      bool optimise)
{
    return rcc_merge_layers(ctx, rcc_simplify_layers(ctx, graph, optimise), optimise);
}
