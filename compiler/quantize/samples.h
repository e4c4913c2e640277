/* Reads the sample inputs for calibration. */
#pragma once

#include "compiler/quantize/quantize.h"

/* Finds the entry point that the files fit. Without files there are no runs. Returns false after reporting.
 */
bool rcc_read_samples(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                      const struct rcc_quantize_options *options, struct rcc_samples *out_samples);
