/* The dimension that --state adds is the size of no input's axis, but the value of an input. */
#pragma once

#include "ir/graph/graph.h"

/* `masked` is `read` with its filler masked. Gives it with each length that follows that dimension computed
 * from the input, or itself if `read` has no such dimension. */
const struct rcc_graph *rcc_follow_position(struct rcc_ctx *ctx, const struct rcc_graph *read,
                                            const struct rcc_graph *masked);
