/* A matmul whose rows are quantised as it runs: dequantize(quantize(x, steps) @ weights, scales) * steps.
 * The steps cancel, which no rule for one op can see. */
#pragma once

#include "ir/graph/graph.h"

struct rcc_row_quantised {
    const struct rcc_node *x, *weights, *scales, *steps;
    const struct rcc_node *cap; /* x is divided by the smaller of this and its steps; may be NULL */
};

static inline bool rcc_is_row_quantised(const struct rcc_node *node, struct rcc_row_quantised *out)
{
    if (node->op != RCC_OP_MUL || node->inputs[0]->op != RCC_OP_DEQUANTIZE)
        return false;
    const struct rcc_node *scaled = node->inputs[0], *sums = scaled->inputs[0], *steps = node->inputs[1];
    if (sums->op != RCC_OP_MATMUL || sums->input_count != 2 || sums->inputs[0]->op != RCC_OP_QUANTIZE)
        return false;
    const struct rcc_node *rounded = sums->inputs[0], *divisors = rounded->inputs[1];
    bool is_capped = divisors->op == RCC_OP_MIN && divisors->inputs[0] == steps;
    *out = (struct rcc_row_quantised){rounded->inputs[0], sums->inputs[1], scaled->inputs[1], steps,
                                      is_capped ? divisors->inputs[1] : NULL};
    return (is_capped || divisors == steps) && scaled->input_count == 2 && rounded->input_count == 2 &&
           node->dtype == RCC_F32 && out->x->dtype == RCC_F32 && rounded->dtype == RCC_I8 &&
           out->weights->shape.rank == 2 && rcc_last_dim(&steps->shape, 1) == 1 &&
           steps->shape.rank == out->x->shape.rank && rcc_shape_equal(&out->x->shape, &rounded->shape) &&
           rcc_shape_equal(&node->shape, &sums->shape);
}
