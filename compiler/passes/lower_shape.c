/* Lowers the ops that only move elements. All but concat and gather are views. */
#include "compiler/passes/lowering.h"

static struct rcc_view concat(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    enum rcc_dtype dtype = rcc_operand_value(l, 0).storage->dtype;
    for (int i = 1; i < node->input_count; i++)
        if (rcc_operand_value(l, i).storage->dtype != dtype)
            dtype = RCC_F32;
    struct rcc_view result = rcc_new_dense(l, dtype, &node->shape);
    int64_t start = 0;
    for (int i = 0; i < node->input_count; i++) {
        struct rcc_view part = rcc_operand_value(l, i);
        int64_t count = part.shape.dims[node->attrs.axis];
        struct rcc_view place = rcc_view_slice(&result, node->attrs.axis, start, count, 1);
        rcc_host_copy(l, &part, &place);
        start += count;
    }
    return result;
}

static struct rcc_view gather(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view table = rcc_operand_value(l, 0), index = rcc_operand_value(l, 1);
    int axis = node->attrs.axis, index_rank = index.shape.rank;
    struct rcc_host_access access = {
        .view = {.storage = table.storage, .shape = node->shape, .first = table.first},
        .index_step = table.step[axis],
        .index_count = table.shape.dims[axis]};
    struct rcc_view spread = {.storage = index.storage, .shape = node->shape, .first = index.first};
    for (int d = 0; d < node->shape.rank; d++) {
        if (d >= axis && d < axis + index_rank)
            spread.step[d] = index.step[d - axis];
        else
            access.view.step[d] = table.step[d < axis ? d : d - index_rank + 1];
    }
    struct rcc_host_builder b =
        rcc_host_begin(l, &node->shape, index.storage->dtype, "the NPU has no indexed read");
    int position = rcc_host_load(&b, &spread);
    b.dtype = rcc_dtypes[node->dtype].is_float ? RCC_F32 : node->dtype;
    return rcc_host_result(&b, rcc_host_load_at(&b, &access, position), &node->shape);
}

struct rcc_view rcc_lower_shape_op(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    const struct rcc_attrs *attrs = &node->attrs;
    struct rcc_view input = rcc_operand_value(l, 0);
    switch (node->op) {
    case RCC_OP_RESHAPE:
        return rcc_reshaped(l, &input, &node->shape);
    case RCC_OP_TRANSPOSE:
        return rcc_view_transpose(&input, attrs->perm);
    case RCC_OP_SLICE:
        return rcc_view_slice(&input, attrs->axis, attrs->start, node->shape.dims[attrs->axis], attrs->step);
    case RCC_OP_CONCAT:
        return concat(l);
    default:
        return gather(l);
    }
}
