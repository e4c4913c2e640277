/* Lowers the ops that only move elements. All but concat and gather are views. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/base/numbers.h"

/* The latest kernels are searched, since a part is usually computed just before it is joined. */
static struct rcc_kernel *task_writer(const struct rcc_lowering *l, const struct rcc_view *part)
{
    enum { LOOK_BACK = 4096 };
    const rcc_kernel_list *kernels = &l->program->kernels;
    for (size_t back = 1;
         part->storage->arrangement == RCC_TILED && back <= kernels->count && back <= LOOK_BACK; back++) {
        struct rcc_kernel *kernel = kernels->items[kernels->count - back];
        if (kernel->c.storage == part->storage)
            return rcc_view_equal(&kernel->c, part) ? kernel : NULL;
    }
    return NULL;
}

/* Columns and batches of a cube are whole surfaces, so a task can write a range of them. Rows are not. */
static bool join_in_place(struct rcc_lowering *l, const struct rcc_view *parts, size_t count, int axis,
                          struct rcc_view *whole)
{
    int last = whole->shape.rank - 1;
    struct rcc_kernel **writers = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_kernel *, count);
    for (size_t i = 0; i < count; i++) {
        bool ends_on_a_block = axis != last || i + 1 == count || parts[i].shape.dims[last] % RCC_K_BLOCK == 0;
        if (axis == last - 1 || !ends_on_a_block || parts[i].storage->dtype != RCC_F16 ||
            !(writers[i] = task_writer(l, &parts[i])) || parts[i].storage->is_map)
            return false;
    }
    *whole = rcc_new_result(l, RCC_F16, &whole->shape, rcc_round_up(whole->shape.dims[last], RCC_K_BLOCK));
    whole->storage->has_fixed_form = true;
    whole->storage->form = RCC_CUBE;
    whole->spare = parts[count - 1].spare;
    int64_t start = 0;
    for (size_t i = 0; i < count; start += parts[i++].shape.dims[axis]) {
        writers[i]->c = rcc_view_slice(whole, axis, start, parts[i].shape.dims[axis], 1);
        if (axis != last && parts[i].spare != whole->spare)
            whole->spare = NAN;
    }
    return true;
}

struct rcc_view rcc_join(struct rcc_lowering *l, const struct rcc_view *parts, size_t count, int axis,
                         bool may_move)
{
    struct rcc_view whole = {.shape = parts[0].shape};
    enum rcc_dtype dtype = parts[0].storage->dtype;
    struct rcc_holding held = parts[0].held;
    bool is_held_alike = true;
    for (size_t i = 1; i < count; i++) {
        whole.shape.dims[axis] += parts[i].shape.dims[axis];
        dtype = parts[i].storage->dtype == dtype ? dtype : RCC_F32;
        is_held_alike &= parts[i].held.exponent == held.exponent && parts[i].held.guarded == held.guarded &&
                         parts[i].held.check == held.check;
    }
    if (count == 1)
        return parts[0];
    if (!is_held_alike || !may_move || !l->search->optimise ||
        !join_in_place(l, parts, count, axis, &whole)) {
        whole = rcc_new_dense(l, is_held_alike ? dtype : RCC_F32, &whole.shape);
        int64_t start = 0;
        for (size_t i = 0; i < count; start += parts[i++].shape.dims[axis]) {
            struct rcc_view place = rcc_view_slice(&whole, axis, start, parts[i].shape.dims[axis], 1);
            struct rcc_view part = is_held_alike ? rcc_view_as_stored(&parts[i]) : parts[i];
            rcc_host_copy(l, &part, &place);
        }
    }
    if (is_held_alike)
        whole.held = held;
    return whole;
}

/* A view of another node's result, or an op that passes its operand through, shares that node's storage. */
struct rcc_view rcc_lower_concat(struct rcc_lowering *l)
{
    struct rcc_view map = rcc_try_join_maps(l);
    if (map.storage)
        return map;
    const struct rcc_node *node = l->node;
    struct rcc_view *parts = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_view, node->input_count);
    bool may_move = true;
    for (int i = 0; i < node->input_count; i++) {
        parts[i] = rcc_operand_value(l, i);
        may_move &= l->placements[node->inputs[i]->id].user_count == 1 &&
                    parts[i].storage->name == node->inputs[i]->name;
    }
    return rcc_join(l, parts, (size_t)node->input_count, node->attrs.axis, may_move);
}

/* As a model turns RGB into BGR. */
static bool reverses(const struct rcc_node *indices, int64_t size)
{
    if (!indices->constant || indices->shape.rank != 1 || indices->shape.dims[0] != size)
        return false;
    for (int64_t i = 0, index; i < size; i++) {
        rcc_constant_read_integers(indices->constant, i, 1, 1, &index);
        if (index != size - 1 - i)
            return false;
    }
    return size > 1;
}

struct rcc_view rcc_lower_gather(struct rcc_lowering *l)
{
    const struct rcc_node *node = l->node;
    struct rcc_view table = rcc_operand_value(l, 0);
    int axis = node->attrs.axis, index_rank = node->inputs[1]->shape.rank;
    if (reverses(node->inputs[1], table.shape.dims[axis]))
        return rcc_view_slice(&table, axis, table.shape.dims[axis] - 1, table.shape.dims[axis], -1);
    struct rcc_view index = rcc_operand_value(l, 1);
    struct rcc_host_access access = {
        .view = {.storage = table.storage, .shape = node->shape, .first = table.first, .held = table.held},
        .index_step = table.step[axis],
        .index_count = table.shape.dims[axis]};
    struct rcc_view spread = {.storage = index.storage, .shape = node->shape, .first = index.first};
    for (int d = 0; d < node->shape.rank; d++) {
        if (d >= axis && d < axis + index_rank)
            spread.step[d] = index.step[d - axis];
        else
            access.view.step[d] = table.step[d < axis ? d : d - index_rank + 1];
    }
    const char *reason = l->placements[node->id].host_reason;
    struct rcc_host_builder b = rcc_host_begin(l, &node->shape, index.storage->dtype,
                                               reason ? reason : "the NPU has no indexed read");
    int position = rcc_host_load(&b, &spread);
    b.dtype = rcc_dtypes[node->dtype].is_float ? RCC_F32 : node->dtype;
    return rcc_host_result(&b, rcc_host_load_at(&b, &access, position), &node->shape);
}

struct rcc_view rcc_lower_reshape(struct rcc_lowering *l)
{
    struct rcc_view input = rcc_operand_value(l, 0);
    return rcc_reshaped(l, &input, &l->node->shape);
}

struct rcc_view rcc_lower_expand(struct rcc_lowering *l)
{
    struct rcc_view input = rcc_operand_value(l, 0);
    return rcc_view_broadcast(&input, &l->node->shape);
}

struct rcc_view rcc_lower_transpose(struct rcc_lowering *l)
{
    struct rcc_view input = rcc_operand_value(l, 0);
    return rcc_view_transpose(&input, l->node->attrs.perm);
}

struct rcc_view rcc_lower_slice(struct rcc_lowering *l)
{
    const struct rcc_attrs *attrs = &l->node->attrs;
    struct rcc_view input = rcc_operand_value(l, 0);
    return rcc_view_slice(&input, attrs->axis, attrs->start, l->node->shape.dims[attrs->axis], attrs->step);
}
