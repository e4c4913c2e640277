/* The type rules of ops along one axis. */
#include <inttypes.h>

#include "ir/graph/infer_rules.h"

bool rcc_infer_softmax(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return rcc_need_float(ctx, node, node->inputs[0]) && rcc_resolve_axis(ctx, node, &node->attrs.axis);
}

bool rcc_infer_norm(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (!rcc_need_float(ctx, node, x) || !rcc_need_rank(ctx, node, x, 1, "at least a vector") ||
        !rcc_need_finite(ctx, node, "eps", node->attrs.eps))
        return false;
    if (node->attrs.eps < 0)
        return rcc_refuse_node(ctx, node, "eps is %g, but it cannot be negative", node->attrs.eps);
    for (int i = 1; i < node->input_count; i++) {
        const struct rcc_node *w = node->inputs[i];
        if (!rcc_need_same_type(ctx, node, x, w))
            return false;
        if (!rcc_broadcasts_to(&w->shape, &x->shape))
            return rcc_refuse_node(ctx, node, "'%s' is %s, but the rows of '%s' have %" PRId64 " values",
                                   w->name, RCC_TYPE_OF(w), x->name, rcc_last_dim(&x->shape, 1));
    }
    return true;
}

bool rcc_infer_reduction(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (!(node->op == RCC_OP_REDUCE_MEAN ? rcc_need_float : rcc_need_number)(ctx, node, x) ||
        !rcc_resolve_axis(ctx, node, &node->attrs.axis))
        return false;
    if (node->op == RCC_OP_ARGMAX)
        node->dtype = RCC_I64;
    node->shape = (struct rcc_shape){0};
    for (int i = 0; i < x->shape.rank; i++)
        if (i != node->attrs.axis || node->attrs.keepdims)
            node->shape.dims[node->shape.rank++] = i == node->attrs.axis ? 1 : x->shape.dims[i];
    return true;
}
