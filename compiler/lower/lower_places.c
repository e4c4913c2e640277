/* Lowers the ops that find places along an axis, or write to them. Only the host can. */
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"

/* A step gives a whole row of places, of which the first count. */
static struct rcc_view first_places(struct rcc_host_builder *b, int places, const struct rcc_shape *rows,
                                    int axis)
{
    int last = rows->rank - 1;
    struct rcc_view result = rcc_host_result(b, places, rows);
    result = rcc_view_slice(&result, last, 0, b->l->node->attrs.end, 1);
    return rcc_view_swap(&result, axis, last);
}

struct rcc_view rcc_lower_top_places(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view values = rcc_operand_value(l, 0);
    values = rcc_view_swap(&values, node->attrs.axis, values.shape.rank - 1);
    struct rcc_host_builder b = rcc_host_begin(l, &values.shape, node->inputs[0]->dtype, "no task sorts");
    struct rcc_instruction top = {.opcode = RCC_HOST_TOP_PLACES,
                                  .sources = {(uint16_t)rcc_host_load(&b, &values)},
                                  .integer = node->attrs.end};
    b.dtype = RCC_I32;
    return first_places(&b, rcc_host_emit(&b, top), &values.shape, node->attrs.axis);
}

static struct rcc_view dense_copy(struct rcc_lowering *l, int operand)
{
    struct rcc_view value = rcc_operand_value(l, operand);
    enum rcc_dtype dtype = l->node->inputs[operand]->dtype;
    struct rcc_view copy = rcc_new_dense(l, rcc_dtypes[dtype].is_float ? RCC_F32 : dtype, &value.shape);
    rcc_host_copy(l, &value, &copy);
    return copy;
}

struct rcc_view rcc_lower_suppress(struct rcc_lowering *l)
{
    static const int row_operands[] = {0, 2, 3};
    const struct rcc_shape *rows = &l->node->inputs[0]->shape;
    struct rcc_host_access boxes = {.view = dense_copy(l, 1), .index_count = RCC_BOX_NUMBERS};
    boxes.index_step = boxes.view.step[--boxes.view.shape.rank];
    struct rcc_host_builder b = rcc_host_begin(l, rows, RCC_F32, "no task compares boxes");
    struct rcc_instruction suppress = {.opcode = RCC_HOST_SUPPRESS, .integer = l->node->attrs.end};
    for (int i = 0; i < 3; i++) {
        struct rcc_view operand = rcc_operand_value(l, row_operands[i]);
        suppress.sources[i] = (uint16_t)rcc_host_load(&b, &operand);
    }
    b.dtype = RCC_I32;
    return first_places(&b, rcc_host_emit_on(&b, suppress, &boxes), rows, rows->rank - 1);
}

struct rcc_view rcc_lower_scatter(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    int axis = node->attrs.axis;
    struct rcc_view result = dense_copy(l, 0), places = rcc_operand_value(l, 1),
                    values = rcc_operand_value(l, 2);
    /* Fusion must not move the copy behind the step that writes into it. */
    l->program->kernels.items[l->program->kernels.count - 1]->host.keeps_its_stage = true;
    struct rcc_host_access to = {result, true, result.step[axis], node->shape.dims[axis]};
    to.view.shape = values.shape;
    to.view.step[axis] = (struct rcc_position){0};
    struct rcc_view spread = {.storage = places.storage, .shape = values.shape, .first = places.first};
    spread.step[axis] = places.step[0];

    struct rcc_host_builder b =
        rcc_host_begin(l, &values.shape, places.storage->dtype, "the NPU has no indexed write");
    struct rcc_instruction scatter = {.opcode = RCC_HOST_SCATTER, .integer = node->attrs.merge};
    scatter.sources[1] = (uint16_t)rcc_host_load(&b, &spread);
    b.dtype = result.storage->dtype;
    scatter.sources[0] = (uint16_t)rcc_host_load(&b, &values);
    rcc_host_emit_on(&b, scatter, &to);
    return result;
}

/* A step that fails blames one node, so this joins no later one. */
struct rcc_view rcc_lower_bounded(struct rcc_lowering *l)
{
    struct rcc_view count = rcc_operand_value(l, 0), bound = rcc_operand_value(l, 1);
    struct rcc_host_builder b = rcc_host_begin(l, &l->node->shape, l->node->dtype, "no task can fail a run");
    b.host->keeps_its_stage = true;
    int value = rcc_host_load(&b, &count);
    return rcc_host_result(&b, rcc_host_binary(&b, RCC_HOST_BOUNDED, value, rcc_host_load(&b, &bound)),
                           &l->node->shape);
}
