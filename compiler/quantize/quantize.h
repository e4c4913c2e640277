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

struct rcc_layer_errors {
    size_t layers;
    double largest;
};

/* A layer is one matrix of weights, however many matmuls and entry points use it. */
struct rcc_quantization {
    int64_t weights, int8_weights;
    size_t int8_layers, smoothed_layers;
    size_t split_layers;                /* int8 layers that leave their largest terms in floats */
    int64_t samples;                    /* that were run beside the made-up inputs */
    struct rcc_layer_errors observed;   /* int8 layers that were judged by the rows that those gave them */
    struct rcc_layer_errors worst_case; /* the others, judged by their worst outlier as well */
    RCC_VEC(struct rcc_kept_layer) kept;
    RCC_VEC(const char *)
    float_tables; /* int8 layers whose weights are also stored as floats, for a gather */
};

/* Replaces each of `graphs`, and gives them all the same int8 weights. If the options ask for nothing, it
 * leaves them, and the report is NULL. Returns false after reporting. */
bool rcc_quantize(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t graph_count,
                  const struct rcc_quantize_options *options, const struct rcc_samples *samples,
                  const struct rcc_quantization **out_report);
