/* Rewrites each convolution and resize that no recipe covers into ones that are covered, or into matmuls and
 * work for the host. */
#pragma once

#include "ir/graph/graph.h"

/* Modelled microseconds on all cores. They need only rank the forms of one layer. */
struct rcc_form_prices {
    const void *model; /* given to each function */
    double (*conv)(const void *model, enum rcc_dtype dtype, const struct rcc_geometry *layer);
    double (*add)(const void *model, int64_t elements);                             /* of two maps */
    double (*host_pass)(const void *model, enum rcc_dtype dtype, int64_t elements); /* that writes so many */
    double (*sync)(const void *model, enum rcc_dtype dtype, int64_t elements);
    double barrier;
};

struct rcc_form_rules {
    uint64_t allowed_recipes;
    /* By node: a convolution whose values fp16 may not hold. It becomes a matmul, which can scale them. */
    const bool *needs_range;
    struct rcc_form_prices prices;
};

static inline bool rcc_has_forms(const struct rcc_node *node)
{
    return rcc_is_convolution(node) || node->op == RCC_OP_RESIZE;
}

/* The value of a node that a few ops compute from constants, however large; otherwise NULL. */
const struct rcc_constant *rcc_fixed_value(struct rcc_ctx *ctx, const struct rcc_node *node);

/* Needs:  scales and padding folded, as a later fold could undo a form.
 * Leaves: an i8 conv that no form covers as it is. Each float one has constant weights and bias, is direct or
 * depthwise, and passes rcc_conv_is_covered. Each resize is a nearest upsampling whose rcc_upsampling_layer
 * does. So does each conv_transpose, as rcc_spread_layer gives it, and each resize repeats a map's pixels.
 * Returns NULL after reporting. */
const struct rcc_graph *rcc_choose_forms(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                         const struct rcc_form_rules *rules);
