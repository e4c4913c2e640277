/* Quantised values, and the arithmetic of the ops on them.
 *
 * An integer q with a scale and a zero point stands for (q - zero) * scale. Below, `round` takes ties to
 * even, nothing else is rounded, and `bound(v)` is clip(v + out_zero, min, max). Operands broadcast.
 *
 *   quantize(x, scale, zero)     round(x / scale) + zero, saturated to the type of `zero`, or to i8
 *   dequantize(q, scale, zero)   (q - zero) * scale, in the type of `scale`
 *
 * The rest take i8, and their zero points are attributes. A u8 value is the i8 one that is 128 lower.
 *
 *   conv(x, w, bias, w_zero)     sum((x - zero) * (w - w_zero)) + bias, in i32. Padding reads `zero`.
 *   matmul(x, w, bias, w_zero)   `bias` is i32 and `w_zero` i8, each with a value for every filter or column
 *   requantize(x, gain)          bound(round((x - zero) * gain)). `x` may be i32 too, and `gain` is f32
 *   int_add(a, b)                bound(round((a - zero) * gain + (b - other_zero) * other_gain))
 *   int_mul(a, b)                bound(round((a - zero) * (b - other_zero) * gain))
 *   gather(table, x)             any function of x, where the table is i8[256]: see rcc_lookup_table
 *
 * The NPU holds a gain in 15 bits and may round twice, so it comes within one step of these. */
#pragma once

#include <math.h>

#include "ir/graph/graph.h"

/* The optional operands of an integer product, and the one of quantize and dequantize. */
enum { RCC_BIAS_OPERAND = 2, RCC_WEIGHT_ZERO_OPERAND = 3, RCC_ZERO_OPERAND = 2 };

enum { RCC_TABLE_ENTRIES = 256, RCC_U8_OFFSET = 128 };

static inline const struct rcc_node *rcc_optional_operand(const struct rcc_node *node, int index)
{
    return index < node->input_count ? node->inputs[index] : NULL;
}

/* A convolution of i8 values, or such a matmul with a zero point or a bias. */
static inline bool rcc_is_offset_product(const struct rcc_node *node)
{
    return node->op == RCC_OP_CONV
               ? node->dtype == RCC_I32
               : node->op == RCC_OP_MATMUL && (node->input_count > 2 || node->attrs.zero != 0);
}

/* The table, if the node looks i8 values up in 256 constant i8 entries; otherwise NULL. As gather counts a
 * negative index from the end, the result for x is entry (uint8_t)x. The values are the second operand. */
static inline const struct rcc_constant *rcc_lookup_table(const struct rcc_node *node)
{
    if (node->op != RCC_OP_GATHER || node->dtype != RCC_I8 || node->inputs[1]->dtype != RCC_I8)
        return NULL;
    const struct rcc_node *table = node->inputs[0];
    return table->shape.rank == 1 && table->shape.dims[0] == RCC_TABLE_ENTRIES ? table->constant : NULL;
}

/* The ops that give i8 steps of one scale from steps of another. */
static inline bool rcc_works_on_steps(const struct rcc_node *node)
{
    return node->op == RCC_OP_REQUANTIZE || node->op == RCC_OP_INT_ADD || node->op == RCC_OP_INT_MUL ||
           rcc_lookup_table(node);
}

/* The gains of a requantize, if they are constant and there is one in all, or one for each place on `axis`.
 */
static inline const struct rcc_constant *rcc_gains_along(const struct rcc_node *requantize, int axis)
{
    const struct rcc_node *gains = requantize->inputs[1];
    bool is_along =
        rcc_shape_elements(&gains->shape) == rcc_last_dim(&gains->shape, requantize->shape.rank - axis);
    return is_along && rcc_shape_equal(&requantize->shape, &requantize->inputs[0]->shape) ? gains->constant
                                                                                          : NULL;
}

/* bound(round(steps)). A NaN gives the lower bound. */
static inline int64_t rcc_bounded_steps(const struct rcc_attrs *attrs, double steps)
{
    return (int64_t)fmin(fmax(nearbyint(steps) + (double)attrs->out_zero, attrs->min), attrs->max);
}
