/* Which convolutions need more range than fp16 has. docs/ranges.md gives the rules. */
#pragma once

#include "ir/graph/graph.h"

/* By node: whether it must not take and give fp16, as a convolution on the NPU does. Such a convolution or
 * resize has to become matmuls or host ops. Lowering guards all the others, wherever that is needed. */
const bool *rcc_find_wide_layers(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool avoids_overflow);
