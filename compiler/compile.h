/* The pipeline from graphs to a bundle. */
#pragma once

#include "compiler/options.h"
#include "compiler/quantize/integer.h"
#include "ir/bundle/bundle.h"
#include "ir/graph/graph.h"
#include "ir/kernel/kernels.h"
#include "ir/schedule/schedule.h"

struct rcc_compilation {
    const struct rcc_program *kernels;
    struct rcc_schedule *schedule;
    const struct rcc_bundle *bundle;             /* give it and the schedule to rcc_write_bundle */
    const struct rcc_quantization *quantization; /* NULL unless it was asked for */
    struct rcc_samples samples;
    const struct rcc_named_graph *quantized; /* the graphs as quantising left them */
    rcc_kept_layers unconverted;             /* quantised layers that run in floats */
    int64_t implied_roundings; /* that rcc_imply_quantizers added, at the entry point with the most */
};

static inline bool rcc_guards_convolutions(const struct rcc_options *options)
{
    return !options->avoids_overflow && options->quantize.scheme == RCC_UNQUANTIZED;
}

/* The first half of rcc_compile: the graphs as lowering gets them, rewritten and, if the options ask,
 * quantised. Sets what `out` says of quantising. Returns NULL after reporting. */
const struct rcc_named_graph *rcc_prepare_graphs(struct rcc_ctx *ctx, const struct rcc_named_graph *given,
                                                 size_t count, const struct rcc_options *options,
                                                 struct rcc_compilation *out);

/* Returns false after reporting every node that cannot be compiled. */
bool rcc_compile(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                 const struct rcc_options *options, struct rcc_compilation *out);

/* The same for the `quantized` graphs of a compilation with these options, which may have gained taps.
 * Needs: any board file applied to the options. */
bool rcc_compile_quantized(struct rcc_ctx *ctx, const struct rcc_named_graph *quantized, size_t graph_count,
                           const struct rcc_options *options, struct rcc_compilation *out);

/* Plans the same graphs without quantising, and notes in compilation->quantization where that is faster. */
void rcc_compare_with_fp16(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                           const struct rcc_options *options, struct rcc_compilation *compilation);
