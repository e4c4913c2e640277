/* The type rules of the ops on quantised values. */
#include <math.h>

#include "ir/graph/infer_rules.h"
#include "ir/graph/integers.h"

static bool need_type(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x,
                      enum rcc_dtype dtype)
{
    return x->dtype == dtype || rcc_refuse_node(ctx, node, "'%s' is %s, but it must be %s", x->name,
                                                rcc_dtypes[x->dtype].name, rcc_dtypes[dtype].name);
}

static bool need_i8_value(struct rcc_ctx *ctx, const struct rcc_node *node, const char *name, double value)
{
    return (value >= INT8_MIN && value <= INT8_MAX && value == floor(value)) ||
           rcc_refuse_node(ctx, node, "%s is %g, but it must be a whole number from -128 to 127", name,
                           value);
}

bool rcc_check_zero_point(struct rcc_ctx *ctx, const struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (node->attrs.zero && x->dtype != RCC_I8)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but only i8 values have a zero point", x->name,
                               rcc_dtypes[x->dtype].name);
    return need_i8_value(ctx, node, "zero", (double)node->attrs.zero);
}

/* The bias and the weights' zero points of an integer product with `count` filters or columns. */
bool rcc_check_offsets(struct rcc_ctx *ctx, const struct rcc_node *node, int64_t count)
{
    for (int i = RCC_BIAS_OPERAND; i < node->input_count; i++) {
        const struct rcc_node *x = node->inputs[i];
        struct rcc_shape shape = {1, {count}};
        enum rcc_dtype dtype = i == RCC_BIAS_OPERAND ? RCC_I32 : RCC_I8;
        if (x->dtype != dtype || !rcc_shape_equal(&x->shape, &shape))
            return rcc_refuse_node(ctx, node, "the %s '%s' is %s, but it must be %s",
                                   i == RCC_BIAS_OPERAND ? "bias" : "weights' zero point", x->name,
                                   RCC_TYPE_OF(x), rcc_type_text(dtype, &shape).text);
    }
    return true;
}

bool rcc_infer_scaling(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0], *scale = node->inputs[1];
    bool quantizes = node->op == RCC_OP_QUANTIZE;
    const struct rcc_node *zero = rcc_optional_operand(node, RCC_ZERO_OPERAND);
    node->dtype = !quantizes ? scale->dtype : zero ? zero->dtype : RCC_I8;
    if (zero && !(quantizes ? rcc_need_integer(ctx, node, zero) : rcc_need_same_type(ctx, node, x, zero)))
        return false;
    return (quantizes ? rcc_need_float : rcc_need_integer)(ctx, node, x) &&
           rcc_need_float(ctx, node, scale) && rcc_broadcast_inputs(ctx, node);
}

static bool infer_bounded_steps(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_attrs *attrs = &node->attrs;
    node->dtype = RCC_I8;
    if (!rcc_check_zero_point(ctx, node) || !need_i8_value(ctx, node, "out_zero", (double)attrs->out_zero) ||
        !need_i8_value(ctx, node, "min", attrs->min) || !need_i8_value(ctx, node, "max", attrs->max))
        return false;
    if (attrs->min > attrs->max)
        return rcc_refuse_node(ctx, node, "no value lies between min=%g and max=%g", attrs->min, attrs->max);
    return rcc_broadcast_inputs(ctx, node);
}

bool rcc_infer_requantize(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (x->dtype != RCC_I8 && x->dtype != RCC_I32)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but it must be i8 or i32", x->name,
                               rcc_dtypes[x->dtype].name);
    return need_type(ctx, node, node->inputs[1], RCC_F32) && infer_bounded_steps(ctx, node);
}

bool rcc_infer_int_pair(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_attrs *attrs = &node->attrs;
    return need_type(ctx, node, node->inputs[0], RCC_I8) && need_type(ctx, node, node->inputs[1], RCC_I8) &&
           rcc_need_finite(ctx, node, "gain", attrs->gain) &&
           rcc_need_finite(ctx, node, "other_gain", attrs->other_gain) &&
           need_i8_value(ctx, node, "other_zero", (double)attrs->other_zero) &&
           infer_bounded_steps(ctx, node);
}
