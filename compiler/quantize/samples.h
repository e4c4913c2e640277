/* Reads the sample inputs for calibration. */
#pragma once

#include "compiler/quantize/quantize.h"

/* Checks every file, and finds the entry point that they fit. Without files there are no runs. Returns false
 * after reporting.
 */
bool rcc_read_samples(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                      const struct rcc_options *options, struct rcc_samples *out_samples);

/* The inputs of one run, in the graph's order and in `arena`. Files are read again as needed, so
 * memory does not grow with their number. Returns NULL after reporting a bad sample. */
const struct rcc_tensor *rcc_read_sample(struct rcc_ctx *ctx, struct rcc_arena *arena,
                                         const struct rcc_samples *samples, int64_t run);
