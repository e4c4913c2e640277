/* What is known of the values in filler, and where an op would read them. */
#pragma once

#include "ir/graph/axes.h"

struct rcc_contents {
    bool is_copy; /* of real values, as the runtime fills inputs up. So is no filler at all */
    bool is_tame; /* it is what convolutions and gentle ops make of real values and zeros, or came from
                     integers */
    bool follows_convolution;
    bool reaches_window;        /* tame ops take it, as it is, into another convolution */
    bool is_cleared_for_layers; /* its filler becomes 0 for the weights that multiply it */
    bool is_only_bias;          /* what such a layer makes of those zeros, which is finite */
};

/* By node. */
const struct rcc_contents *rcc_find_contents(struct rcc_arena *arena, const struct rcc_graph *graph);

/* The axes of its first operand along which a convolution or a pool has filler in the window of a real
 * result. */
unsigned rcc_axes_read_past_end(const struct rcc_node *node);

/* The same for the axes along which a result in the filler is no copy of a real one, whatever the operand is.
 */
unsigned rcc_axes_with_windows(const struct rcc_node *node);
