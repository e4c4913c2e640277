/* What `regcc compile` says of its result. */
#pragma once

#include "ir/bundle/bundle.h"
#include "ir/graph/graph.h"

/* Sizes and counts, then every reason for which a node runs on the host. */
void rcc_print_compile_summary(struct rcc_arena *arena, const struct rcc_graph *graph,
                               const struct rcc_bundle *bundle, FILE *out);
