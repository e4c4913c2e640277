/* Turns float matmuls with constant weights into int8 ones. */
#pragma once

#include "compiler/options.h"
#include "ir/graph/graph.h"

/* `count` values of an input, one after another. A single one serves every run. */
struct rcc_input_samples {
    const struct rcc_constant *values;
    int64_t count;
};

struct rcc_samples {
    size_t entry;
    struct rcc_input_samples *inputs; /* in that graph's order */
    int64_t runs;
};

struct rcc_kept_layer {
    const char *name, *reason;
};

/* A layer is one matrix of weights, however many matmuls and entry points use it. */
struct rcc_quantization {
    int64_t weights, int8_weights;
    size_t int8_layers, smoothed_layers, static_layers;
    bool is_calibrated;
    RCC_VEC(struct rcc_kept_layer) kept;
};

/* Replaces each of `graphs`, and gives them all the same int8 weights. If the options ask for nothing, it
 * leaves them, and the report is NULL. Returns false after reporting. */
bool rcc_quantize(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t graph_count,
                  const struct rcc_quantize_options *options, const struct rcc_samples *samples,
                  const struct rcc_quantization **out_report);
