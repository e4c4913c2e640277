/* The type rules of ops that find places along an axis, or write to them. */
#include <inttypes.h>

#include "ir/graph/infer_rules.h"

static bool keep_count(struct rcc_ctx *ctx, struct rcc_node *node, int axis)
{
    int64_t length = node->shape.dims[axis];
    if (node->attrs.end < 1 || node->attrs.end > length)
        return rcc_refuse_node(ctx, node, "count is %" PRId64 ", but it must be from 1 to %" PRId64,
                               node->attrs.end, length);
    node->dtype = RCC_I32;
    node->shape.dims[axis] = node->attrs.end;
    return true;
}

bool rcc_infer_top_places(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return rcc_resolve_axis(ctx, node, &node->attrs.axis) && keep_count(ctx, node, node->attrs.axis);
}

bool rcc_infer_suppress(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *scores = node->inputs[0], *boxes = node->inputs[1], *allowed = node->inputs[2],
                          *overlap = node->inputs[3];
    if (!rcc_need_float(ctx, node, scores) || !rcc_need_float(ctx, node, boxes) ||
        !rcc_need_float(ctx, node, overlap) || !rcc_need_rank(ctx, node, scores, 1, "at least a vector") ||
        !rcc_need_rank(ctx, node, boxes, 2, "at least a matrix"))
        return false;
    struct rcc_shape one_each = rcc_without_last(&boxes->shape, 1);
    if (rcc_last_dim(&boxes->shape, 1) != RCC_BOX_NUMBERS || !rcc_broadcasts_to(&one_each, &scores->shape))
        return rcc_refuse_node(ctx, node, "'%s' is %s, but it must hold 4 numbers for each of '%s', %s",
                               boxes->name, RCC_TYPE_OF(boxes), scores->name, RCC_TYPE_OF(scores));
    if (allowed->dtype != RCC_BOOL || !rcc_broadcasts_to(&allowed->shape, &scores->shape))
        return rcc_refuse_node(ctx, node, "'%s' is %s, but it must hold a bool for each of '%s', %s",
                               allowed->name, RCC_TYPE_OF(allowed), scores->name, RCC_TYPE_OF(scores));
    if (overlap->shape.rank)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but the overlap is one number", overlap->name,
                               RCC_TYPE_OF(overlap));
    return keep_count(ctx, node, scores->shape.rank - 1);
}

bool rcc_infer_scatter(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0], *places = node->inputs[1], *values = node->inputs[2];
    if (!rcc_need_integer(ctx, node, places) || !rcc_need_same_type(ctx, node, x, values) ||
        !rcc_resolve_axis(ctx, node, &node->attrs.axis))
        return false;
    struct rcc_shape wanted = x->shape;
    wanted.dims[node->attrs.axis] = rcc_shape_elements(&places->shape);
    if (places->shape.rank != 1)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but it must be a vector", places->name,
                               RCC_TYPE_OF(places));
    if (!rcc_shape_equal(&values->shape, &wanted))
        return rcc_refuse_node(ctx, node, "'%s' is %s, but it must be %s", values->name, RCC_TYPE_OF(values),
                               rcc_type_text(x->dtype, &wanted).text);
    if (node->attrs.merge != RCC_MERGE_REPLACE && !rcc_holds_floats(x) && x->dtype != RCC_I64)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but only floats and i64 are merged", x->name,
                               RCC_TYPE_OF(x));
    return true;
}

bool rcc_infer_cell(struct rcc_ctx *ctx, struct rcc_node *node)
{
    node->dtype = RCC_I32;
    return rcc_need_float(ctx, node, node->inputs[0]);
}

bool rcc_infer_bounded(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return rcc_need_integer(ctx, node, node->inputs[0]) && rcc_infer_arithmetic(ctx, node);
}
