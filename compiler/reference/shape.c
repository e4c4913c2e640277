/* Ops that only move elements. */
#include <inttypes.h>

#include "compiler/reference/evaluate.h"

static void copy_run(const struct rcc_evaluation *e, int64_t to, int operand, int64_t from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        rcc_copy_element(&e->out, to + i, &e->in[operand], from + i);
}

bool rcc_evaluate_reshape(const struct rcc_evaluation *e)
{
    copy_run(e, 0, 0, 0, e->count);
    return true;
}

bool rcc_evaluate_expand(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++)
        rcc_copy_element(&e->out, i, &e->in[0], rcc_operand_index(e, 0, i));
    return true;
}

bool rcc_evaluate_transpose(const struct rcc_evaluation *e)
{
    const struct rcc_shape *shape = &e->node->shape;
    int64_t strides[RCC_MAX_RANK];
    for (int axis = 0; axis < shape->rank; axis++)
        strides[axis] = rcc_split_at_axis(&e->node->inputs[0]->shape, e->node->attrs.perm[axis]).inner;
    for (int64_t i = 0; i < e->count; i++) {
        int64_t from = 0, rest = i;
        for (int axis = shape->rank - 1; axis >= 0; axis--) {
            from += rest % shape->dims[axis] * strides[axis];
            rest /= shape->dims[axis];
        }
        rcc_copy_element(&e->out, i, &e->in[0], from);
    }
    return true;
}

/* Fills place `to` of the result's `length` on the node's axis from place `from` of an operand's. */
static void copy_place(const struct rcc_evaluation *e, int64_t to, int64_t length, int operand, int64_t from)
{
    struct rcc_axis_split split = rcc_split_at_axis(&e->node->inputs[operand]->shape, e->node->attrs.axis);
    for (int64_t outer = 0; outer < split.outer; outer++)
        copy_run(e, (outer * length + to) * split.inner, operand, (outer * split.length + from) * split.inner,
                 split.inner);
}

bool rcc_evaluate_slice(const struct rcc_evaluation *e)
{
    const struct rcc_attrs *attrs = &e->node->attrs;
    int64_t length = e->node->shape.dims[attrs->axis];
    for (int64_t i = 0; i < length; i++)
        copy_place(e, i, length, 0, attrs->start + i * attrs->step);
    return true;
}

bool rcc_evaluate_concat(const struct rcc_evaluation *e)
{
    int axis = e->node->attrs.axis;
    int64_t to = 0;
    for (int operand = 0; operand < e->node->input_count; operand++)
        for (int64_t i = 0; i < e->node->inputs[operand]->shape.dims[axis]; i++)
            copy_place(e, to++, e->node->shape.dims[axis], operand, i);
    return true;
}

bool rcc_evaluate_gather(const struct rcc_evaluation *e)
{
    const struct rcc_node *node = e->node, *table = node->inputs[0];
    int64_t size = table->shape.dims[node->attrs.axis], length = rcc_shape_elements(&node->inputs[1]->shape);
    for (int64_t i = 0; i < length; i++) {
        int64_t index = e->in[1].integers[i];
        if (index < -size || index >= size) {
            rcc_error(e->ctx, node->loc,
                      "gather '%s': element %" PRId64 " of '%s' is %" PRId64 ", which is outside '%s'",
                      node->name, i, node->inputs[1]->name, index, table->name);
            return rcc_hint(e->ctx,
                            "indices run from 0 to %" PRId64 ", or from %" PRId64 " to -1 from the end",
                            size - 1, -size);
        }
        copy_place(e, i, length, 0, index < 0 ? index + size : index);
    }
    return true;
}

bool rcc_evaluate_update(const struct rcc_evaluation *e)
{
    const struct rcc_node *node = e->node;
    int64_t length = node->attrs.end, count = node->inputs[1]->shape.dims[node->attrs.axis],
            position = e->in[2].integers[0];
    if (position < 0 || position > length - count) {
        rcc_error(e->ctx, node->loc, "update '%s': '%s' is %" PRId64 ", which is outside its length",
                  node->name, node->inputs[2]->name, position);
        return rcc_hint(e->ctx, "positions run from 0 to %" PRId64, length - count);
    }
    /* Its length follows the position, and the reference knows only compiled lengths. */
    if (node->axes && position != length - count) {
        rcc_error(e->ctx, node->loc,
                  "with --state, the reference runs only at an entry point's last position, which is %" PRId64
                  " here",
                  length - count);
        return rcc_hint(e->ctx, "for position %" PRId64 ", give --state %" PRId64, position,
                        position + count);
    }
    for (int64_t i = 0; i < length; i++) {
        bool is_new = i >= position && i < position + count;
        copy_place(e, i, length, is_new, is_new ? i - position : i);
    }
    return true;
}
