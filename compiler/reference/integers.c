/* The ops on quantised values, as ir/graph/integers.h states them. */
#include <stdlib.h>

#include "compiler/reference/evaluate.h"

static double element(const struct rcc_evaluation *e, int operand, int64_t index)
{
    if (operand >= e->node->input_count)
        return 0;
    const struct rcc_reference_value *value = &e->in[operand];
    int64_t at = rcc_operand_index(e, operand, index);
    return value->reals ? value->reals[at] : (double)value->integers[at];
}

bool rcc_evaluate_quantize(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; e->node->attrs.finite && i < e->count; i++)
        if (!isfinite(element(e, 0, i)))
            return rcc_error(e->ctx, e->node->loc,
                             "node '%s' has a NaN or an infinity on these inputs, which int8 cannot hold",
                             e->node->inputs[0]->name);
    for (int64_t i = 0; i < e->count; i++)
        e->out.integers[i] = rcc_to_integer(e->node->dtype, nearbyint(element(e, 0, i) / element(e, 1, i)) +
                                                                element(e, RCC_ZERO_OPERAND, i));
    return true;
}

bool rcc_evaluate_dequantize(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++)
        e->out.reals[i] = (element(e, 0, i) - element(e, RCC_ZERO_OPERAND, i)) * element(e, 1, i);
    return true;
}

bool rcc_evaluate_bounded_steps(const struct rcc_evaluation *e)
{
    const struct rcc_attrs *attrs = &e->node->attrs;
    for (int64_t i = 0; i < e->count; i++) {
        double a = element(e, 0, i) - (double)attrs->zero, b = element(e, 1, i) - (double)attrs->other_zero;
        e->out.integers[i] = rcc_bounded_steps(attrs, e->node->op == RCC_OP_REQUANTIZE ? a * b
                                                      : e->node->op == RCC_OP_INT_MUL
                                                          ? a * b * attrs->gain
                                                          : a * attrs->gain + b * attrs->other_gain);
    }
    return true;
}

static void subtract_zero_points(const struct rcc_evaluation *e, double *x, double *w)
{
    const struct rcc_node *node = e->node;
    const struct rcc_shape *weights = &node->inputs[1]->shape;
    for (int64_t i = 0, count = rcc_shape_elements(&node->inputs[0]->shape); i < count; i++)
        x[i] = (double)(e->in[0].integers[i] - node->attrs.zero);
    struct rcc_axis_split filters =
        rcc_split_at_axis(weights, node->op == RCC_OP_CONV ? 0 : weights->rank - 1);
    const int64_t *zeros =
        node->input_count > RCC_WEIGHT_ZERO_OPERAND ? e->in[RCC_WEIGHT_ZERO_OPERAND].integers : NULL;
    for (int64_t i = 0, count = rcc_shape_elements(weights); i < count; i++)
        w[i] = (double)(e->in[1].integers[i] - (zeros ? zeros[i / filters.inner % filters.length] : 0));
}

/* A double holds every such sum exactly. */
bool rcc_evaluate_offset_product(const struct rcc_evaluation *e,
                                 bool (*on_reals)(const struct rcc_evaluation *e))
{
    const struct rcc_node *node = e->node;
    int64_t features = rcc_shape_elements(&node->inputs[0]->shape),
            weights = rcc_shape_elements(&node->inputs[1]->shape);
    double *x = rcc_reference_allocate(e->ctx, node, features + weights + e->count);
    if (!x)
        return false;
    double *w = x + features, *sums = w + weights;
    subtract_zero_points(e, x, w);
    struct rcc_node unbiased = *node;
    unbiased.input_count = 2;
    const struct rcc_reference_value operands[] = {{.reals = x}, {.reals = w}};
    bool ok = on_reals(&(struct rcc_evaluation){e->ctx, &unbiased, operands, {.reals = sums}, e->count});

    struct rcc_axis_split filters =
        rcc_split_at_axis(&node->shape, node->op == RCC_OP_CONV ? 1 : node->shape.rank - 1);
    const int64_t *bias = node->input_count > RCC_BIAS_OPERAND ? e->in[RCC_BIAS_OPERAND].integers : NULL;
    for (int64_t i = 0; i < e->count; i++)
        e->out.integers[i] =
            rcc_saturate(RCC_I32, (int64_t)sums[i] + (bias ? bias[i / filters.inner % filters.length] : 0));
    free(x);
    return ok;
}
