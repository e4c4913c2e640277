/* Gives the rewrites of convolutions what they may not look up: the recipes, the prices and the ranges. */
#pragma once

#include "compiler/options.h"
#include "ir/graph/graph.h"

/* Replaces each graph that has a convolution or a resize. Returns false after reporting. */
bool rcc_form_convolutions(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t count,
                           const struct rcc_options *options);
