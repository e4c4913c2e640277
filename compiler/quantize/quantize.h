/* Turns float matmuls and convolutions with constant weights into int8 ones. */
#pragma once

#include "compiler/options.h"
#include "ir/graph/graph.h"

struct rcc_samples {
    size_t entry;
    const struct rcc_graph *graph;    /* of that entry point, as it was read */
    struct rcc_input_samples *inputs; /* in its order; samples.h reads them */
    int64_t runs;
};

struct rcc_kept_layer {
    const char *name, *reason;
};

struct rcc_layer_errors {
    size_t layers;
    double largest;
};

/* An output, or a part of one that was concatenated. An error is the length of the difference from the float
 * graph's values over the length of those, on the samples. */
struct rcc_output_error {
    const char *output;
    const char *part; /* the concatenated value's name, or NULL for a whole output */
    double error;
};

struct rcc_layer_damage {
    const char *name; /* of the matmul or convolution */
    int64_t macs;
    bool is_int8;
    double error; /* of its values in the quantised graph, with all that earlier layers lost */
    double cost;  /* the error that it alone is estimated to give the outputs when in int8 */
};

/* What an input held in the samples. */
struct rcc_input_range {
    size_t input; /* its place among the graph's inputs */
    const char *name;
    double low, high;
    double least_peak; /* the largest magnitude in the quietest judged sample that is not all 0 */
};

/* An error of this size, unrelated to the values, leaves a cosine of 0.99 with them. That is the usual bar
 * for a quantised model, and the one that regcc holds others' quantised files to. */
#define RCC_DEFAULT_INT8_BUDGET 0.14

/* What `int8` measured. */
struct rcc_calibration {
    double error_budget;
    int64_t judged_samples; /* that the errors were measured on */
    int64_t macs, int8_macs;
    RCC_VEC(struct rcc_output_error) outputs;
    RCC_VEC(struct rcc_layer_damage) layers; /* in the graph's order */
    RCC_VEC(struct rcc_input_range) inputs;
    /* What was rounded. Its layers have the names and the values of those in the quantised graphs. */
    const struct rcc_named_graph *float_graphs;
};

/* An entry point that is modelled to take less time without quantising. */
struct rcc_slower_entry {
    const char *name;
    double int8_us, fp16_us;
};

/* A layer is one matrix of weights, however many matmuls and entry points use it. */
struct rcc_quantization {
    /* NULL for w8a8. If set, only `weights`, `int8_weights`, `int8_layers`, `samples` and `kept` are too. */
    const struct rcc_calibration *calibration;
    int64_t weights, int8_weights;
    size_t int8_layers, smoothed_layers;
    size_t split_layers;                /* int8 layers that leave their largest terms in floats */
    int64_t samples;                    /* that were run beside the made-up inputs */
    struct rcc_layer_errors observed;   /* int8 layers that were judged by the rows that those gave them */
    struct rcc_layer_errors worst_case; /* the others, judged by their worst outlier as well */
    RCC_VEC(struct rcc_kept_layer) kept;
    RCC_VEC(struct rcc_layer_damage) estimates; /* of w8a8: each int8 product's own error */
    RCC_VEC(const char *)
    float_tables; /* int8 layers whose weights are also stored as floats, for a gather */
    RCC_VEC(struct rcc_slower_entry) slower; /* empty until rcc_compare_with_fp16 */
};

/* Replaces each of `graphs`, and gives them all the same int8 weights. If the options ask for nothing, it
 * leaves them, and the report is NULL. Returns false after reporting. */
bool rcc_quantize(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t graph_count,
                  const struct rcc_quantize_options *options, const struct rcc_samples *samples,
                  const struct rcc_quantization **out_report);
