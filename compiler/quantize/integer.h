/* Turns a QDQ graph, whose float ops lie between dequantize and quantize, into ops on i8 values. */
#pragma once

#include "compiler/quantize/quantize.h"

typedef RCC_VEC(struct rcc_kept_layer) rcc_kept_layers;

/* Where a model quantises only round its convolutions, this adds a quantize and a dequantize for each float
 * value in between that an integer op would have to read. That changes results, as docs/int8.md says, so it
 * is left out unless `optimise`. Returns NULL after reporting. */
const struct rcc_graph *rcc_imply_quantizers(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                             bool optimise);

/* Needs:  no folding yet, which would turn quantised weights into floats.
 * Leaves: each quantize within one step of what it gives for the same quantised operands. Its tap is an i8
 *         value, also where it gave u8. What has no integer form stays as it is, between i8 values.
 * Adds the products with quantised weights that stay in floats to `unconverted`, once for each name. Returns
 * NULL after reporting, or silently if `graph` is NULL. */
const struct rcc_graph *rcc_make_integer_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                               bool optimise, rcc_kept_layers *unconverted);
