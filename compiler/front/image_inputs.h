/* Turns a float input [N, C, H, W] into the bytes of pictures, [N, H, W, C]. */
#pragma once

#include "ir/graph/graph.h"

/* Leaves the nodes out of order. Returns false after reporting. */
bool rcc_take_image(struct rcc_ctx *ctx, struct rcc_graph *graph, const struct rcc_image_input *image);
