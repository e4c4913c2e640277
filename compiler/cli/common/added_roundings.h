/* Calibration adds roundings to a graph, and so does a model that leaves floats between its quantised layers.
 * `regcc check` then holds the bundle to the rounded graph, and its outputs to those of the original. */
#pragma once

#include "compiler/compile.h"

struct rcc_added_roundings {
    const struct rcc_named_graph *originals, *rounded; /* NULL if none were added */
    double allowed_loss;                               /* in one run, as the budget measures it */
    bool is_calibrated;                                /* `rounded` are then for rcc_compile_quantized */
};

/* Of the compilation of `given`. Returns false after reporting. */
bool rcc_find_added_roundings(struct rcc_ctx *ctx, const struct rcc_named_graph *given, size_t count,
                              const struct rcc_options *options, const struct rcc_compilation *compilation,
                              struct rcc_added_roundings *out);
