/* The type rules of ops that only move elements. */
#include <inttypes.h>

#include "ir/graph/infer_rules.h"

bool rcc_infer_reshape(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    struct rcc_shape *shape = &node->attrs.shape;
    int64_t elements = rcc_shape_elements(&x->shape), known = 1, *open = NULL;
    bool overflow = false;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == -1 && !open)
            open = &shape->dims[i];
        else if (shape->dims[i] < 1)
            return rcc_refuse_node(ctx, node,
                                   "each size must be at least 1, but for one -1 that stands for the rest");
        else
            overflow |= __builtin_mul_overflow(known, shape->dims[i], &known);
    }
    if (overflow || (open ? elements % known != 0 : elements != known))
        return rcc_refuse_node(ctx, node, "'%s' is %s, and its %" PRId64 " elements do not make %s", x->name,
                               RCC_TYPE_OF(x), elements, rcc_type_text(x->dtype, shape).text);
    if (open)
        *open = elements / known;
    node->shape = *shape;
    return true;
}

bool rcc_infer_expand(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    node->shape = node->attrs.shape;
    if (!rcc_check_shape(ctx, node->loc, node->name, &node->shape))
        return false;
    if (rcc_broadcasts_to(&x->shape, &node->shape))
        return true;
    rcc_refuse_node(ctx, node, "'%s' is %s, which does not broadcast to %s", x->name, RCC_TYPE_OF(x),
                    RCC_TYPE_OF(node));
    return rcc_hint(ctx, "counted from the last axis, each of its sizes must be the new one or 1");
}

bool rcc_infer_transpose(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_shape *shape = &node->inputs[0]->shape;
    bool seen[RCC_MAX_RANK] = {0};
    for (int i = 0; i < shape->rank; i++) {
        int *axis = &node->attrs.perm[i];
        if (!rcc_resolve_axis(ctx, node, axis))
            return false;
        if (seen[*axis])
            return rcc_refuse_node(ctx, node, "perm names axis %d twice", *axis);
        seen[*axis] = true;
        node->shape.dims[i] = shape->dims[*axis];
    }
    return true;
}

/* As in Python, a bound past either end of the axis stops there. */
static int64_t slice_bound(int64_t bound, int64_t size, bool forward, bool is_start)
{
    int64_t least = forward ? 0 : -1, most = forward ? size : size - 1;
    if (bound == RCC_SLICE_OPEN)
        return forward == is_start ? least : most;
    return rcc_min(rcc_max(bound < 0 ? bound + size : bound, least), most);
}

bool rcc_infer_slice(struct rcc_ctx *ctx, struct rcc_node *node)
{
    struct rcc_attrs *attrs = &node->attrs;
    if (!rcc_resolve_axis(ctx, node, &attrs->axis))
        return false;
    if (!attrs->step)
        return rcc_refuse_node(ctx, node, "step cannot be 0");
    bool forward = attrs->step > 0;
    int64_t size = node->shape.dims[attrs->axis], direction = forward ? 1 : -1;
    int64_t start = slice_bound(attrs->start, size, forward, true),
            end = slice_bound(attrs->end, size, forward, false);
    if ((end - start) * direction < 1) {
        rcc_refuse_node(
            ctx, node,
            "nothing lies from %" PRId64 " to %" PRId64 " by steps of %" PRId64 " on axis %d of '%s', %s",
            start, end, attrs->step, attrs->axis, node->inputs[0]->name, RCC_TYPE_OF(node->inputs[0]));
        return rcc_hint(ctx, "start is included and end is not, and a tensor cannot be empty");
    }
    int64_t count = (end - direction - start) / attrs->step + 1;
    node->shape.dims[attrs->axis] = count;
    attrs->start = start;
    attrs->end = end < 0 ? end - size : end;
    /* A step that is never taken may be huge, and would overflow when multiplied by a stride. */
    attrs->step = rcc_min(rcc_max(attrs->step, -size), size);
    return true;
}

bool rcc_infer_concat(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *first = node->inputs[0];
    if (!rcc_resolve_axis(ctx, node, &node->attrs.axis))
        return false;
    int axis = node->attrs.axis;
    for (int i = 1; i < node->input_count; i++) {
        const struct rcc_node *x = node->inputs[i];
        if (!rcc_need_same_type(ctx, node, first, x))
            return false;
        struct rcc_shape rest = x->shape;
        rest.dims[axis] = first->shape.dims[axis];
        if (!rcc_shape_equal(&rest, &first->shape))
            return rcc_refuse_node(ctx, node,
                                   "'%s' is %s and '%s' is %s, but they may differ only on axis %d",
                                   first->name, RCC_TYPE_OF(first), x->name, RCC_TYPE_OF(x), axis);
        node->shape.dims[axis] += x->shape.dims[axis];
    }
    return true;
}

bool rcc_infer_gather(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_shape *table = &node->inputs[0]->shape, *index = &node->inputs[1]->shape;
    if (!rcc_need_integer(ctx, node, node->inputs[1]) || !rcc_resolve_axis(ctx, node, &node->attrs.axis))
        return false;
    if (table->rank - 1 + index->rank > RCC_MAX_RANK)
        return rcc_refuse_node(ctx, node, "the result would have %d axes, and the limit is %d",
                               table->rank - 1 + index->rank, RCC_MAX_RANK);
    node->shape = rcc_without_last(table, table->rank - node->attrs.axis);
    for (int i = 0; i < index->rank; i++)
        node->shape.dims[node->shape.rank++] = index->dims[i];
    for (int i = node->attrs.axis + 1; i < table->rank; i++)
        node->shape.dims[node->shape.rank++] = table->dims[i];
    return true;
}

bool rcc_infer_update(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *state = node->inputs[0], *values = node->inputs[1], *position = node->inputs[2];
    if (state->op != RCC_OP_STATE)
        return rcc_refuse_node(ctx, node, "'%s' is not declared as state", state->name);
    if (!rcc_resolve_axis(ctx, node, &node->attrs.axis) || !rcc_need_integer(ctx, node, position))
        return false;
    if (rcc_shape_elements(&position->shape) != 1)
        return rcc_refuse_node(ctx, node, "'%s' is %s, but a position is one number", position->name,
                               RCC_TYPE_OF(position));
    int axis = node->attrs.axis;
    int64_t capacity = state->shape.dims[axis], count = values->shape.dims[axis];
    node->shape.dims[axis] = count;
    if (values->dtype != state->dtype || !rcc_shape_equal(&values->shape, &node->shape))
        return rcc_refuse_node(ctx, node, "'%s' is %s and '%s' is %s, but they may differ only along axis %d",
                               state->name, RCC_TYPE_OF(state), values->name, RCC_TYPE_OF(values), axis);
    int64_t length = node->attrs.end == RCC_SLICE_OPEN ? capacity : node->attrs.end;
    if (length < count || length > capacity)
        return rcc_refuse_node(ctx, node,
                               "the length is %" PRId64 ", but it must hold the %" PRId64
                               " new entries and lie within the capacity of %" PRId64,
                               length, count, capacity);
    node->shape.dims[axis] = node->attrs.end = length;
    return true;
}
