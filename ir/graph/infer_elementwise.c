/* The type rules of elementwise ops. */
#include <math.h>

#include "ir/graph/infer_rules.h"

static bool need_bool(struct rcc_ctx *ctx, const struct rcc_node *node, const char *role,
                      const struct rcc_node *x)
{
    if (x->dtype == RCC_BOOL)
        return true;
    rcc_refuse_node(ctx, node, "%s '%s' is %s, not bool", role, x->name, rcc_dtypes[x->dtype].name);
    return rcc_hint(ctx, "cast(%s, to=bool) is true wherever it is not zero", x->name);
}

bool rcc_infer_arithmetic(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return rcc_need_same_type(ctx, node, node->inputs[0], node->inputs[node->input_count - 1]) &&
           rcc_need_number(ctx, node, node->inputs[0]) && rcc_broadcast_inputs(ctx, node);
}

bool rcc_infer_word(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    enum rcc_word word = node->attrs.word;
    if (node->input_count != rcc_words[word].operands)
        return rcc_refuse_node(ctx, node, "%s takes %s", rcc_words[word].name,
                               node->input_count == 1 ? "two operands" : "one operand");
    if (rcc_word_wraps(word))
        return rcc_need_integer(ctx, node, x) && rcc_infer_arithmetic(ctx, node);
    enum rcc_dtype taken = word == RCC_WORD_F64_FROM_F32 ? RCC_F32 : RCC_I64;
    node->dtype = word == RCC_WORD_F64_TO_F32 ? RCC_F32 : RCC_I64;
    if (x->dtype != taken)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but %s takes %s", x->name, rcc_dtypes[x->dtype].name,
                               rcc_words[word].name, rcc_dtypes[taken].name);
    return rcc_infer_arithmetic(ctx, node);
}

bool rcc_infer_where(struct rcc_ctx *ctx, struct rcc_node *node)
{
    if (!need_bool(ctx, node, "the condition", node->inputs[0]))
        return false;
    node->dtype = node->inputs[1]->dtype;
    return rcc_need_same_type(ctx, node, node->inputs[1], node->inputs[2]) && rcc_broadcast_inputs(ctx, node);
}

bool rcc_infer_comparison(struct rcc_ctx *ctx, struct rcc_node *node)
{
    node->dtype = RCC_BOOL;
    return rcc_need_same_type(ctx, node, node->inputs[0], node->inputs[1]) && rcc_broadcast_inputs(ctx, node);
}

bool rcc_infer_isnan(struct rcc_ctx *ctx, struct rcc_node *node)
{
    node->dtype = RCC_BOOL;
    return rcc_need_float(ctx, node, node->inputs[0]);
}

bool rcc_infer_connective(struct rcc_ctx *ctx, struct rcc_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (!need_bool(ctx, node, "the operand", node->inputs[i]))
            return false;
    return rcc_broadcast_inputs(ctx, node);
}

bool rcc_infer_clip(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    double min = node->attrs.min, max = node->attrs.max;
    if (!rcc_need_number(ctx, node, x))
        return false;
    if (!(min <= max))
        return rcc_refuse_node(ctx, node, "no value lies between min=%g and max=%g", min, max);
    return rcc_holds_floats(x) || (min == floor(min) && max == floor(max)) ||
           rcc_refuse_node(ctx, node, "'%s' is %s, so min=%g and max=%g must be whole", x->name,
                           rcc_dtypes[x->dtype].name, min, max);
}

bool rcc_infer_curve(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return rcc_need_float(ctx, node, node->inputs[0]) &&
           rcc_need_finite(ctx, node, "alpha", node->attrs.alpha) &&
           rcc_need_finite(ctx, node, "beta", node->attrs.beta);
}

bool rcc_infer_cast(struct rcc_ctx *ctx, struct rcc_node *node)
{
    (void)ctx;
    node->dtype = node->attrs.dtype;
    return true;
}
