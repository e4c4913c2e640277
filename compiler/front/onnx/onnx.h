/* Reads an ONNX model as a graph. After reporting it returns NULL, or a graph that serves only to say which
 * dimensions must be exact. */
#pragma once

#include "ir/graph/graph.h"

struct rcc_graph *rcc_read_onnx(struct rcc_ctx *ctx, struct rcc_loc file,
                                const struct rcc_bindings *bindings);
