/* --quantize int8: fixed scales from samples, so that values stay in int8 between layers. */
#pragma once

#include "compiler/quantize/quantize.h"

/* Needs:  simplified float graphs, whose convolutions have not been given their forms.
 * Leaves: graphs with quantize and dequantize round all that is to be integer, whose outputs on the samples
 *         are within the budget.
 * Returns false after reporting. */
bool rcc_calibrate(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t graph_count,
                   const struct rcc_quantize_options *options, const struct rcc_samples *samples,
                   const struct rcc_quantization **out_report);
