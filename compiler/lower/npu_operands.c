/* Brings values into the layouts that the NPU's ports read. */
#include <math.h>
#include <string.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/npu_operands.h"
#include "ir/base/numbers.h"

static bool steps_by(const struct rcc_view *view, int back, struct rcc_position step)
{
    return rcc_last_dim(&view->shape, back) == 1 ||
           rcc_position_equal(view->step[view->shape.rank - back], step);
}

static bool starts_a_block(struct rcc_position position)
{
    return position.row == 0 && position.col % RCC_K_BLOCK == 0;
}

/* A row tile of a larger cube is not a measured recipe, so a view must take every row. */
bool rcc_is_npu_matrix(const struct rcc_view *view, enum rcc_dtype dtype)
{
    const struct rcc_storage *storage = view->storage;
    if (!rcc_view_is_plain(view) || storage->arrangement != RCC_TILED || storage->is_map ||
        storage->dtype != dtype || storage->rows != rcc_last_dim(&view->shape, 2) ||
        !starts_a_block(view->first) || !steps_by(view, 2, (struct rcc_position){.row = 1}) ||
        !steps_by(view, 1, (struct rcc_position){.col = 1}))
        return false;
    for (int d = 0; d < view->shape.rank - 2; d++)
        if (!starts_a_block(view->step[d]))
            return false;
    return true;
}

static bool meets(const struct rcc_view *view, const struct rcc_operand_needs *needs)
{
    int64_t cols = rcc_last_dim(&view->shape, 1);
    const struct rcc_storage *storage = view->storage;
    if (!rcc_is_npu_matrix(view, needs->dtype))
        return false;
    if (needs->needs_finite_spare && cols % RCC_K_BLOCK && !isfinite(view->spare))
        return false;
    if (!needs->has_form)
        return true;
    bool is_full_width = storage->stored_cols == rcc_round_up(cols, RCC_K_BLOCK);
    return (!storage->has_fixed_form || storage->form == needs->form) &&
           (needs->form == RCC_CUBE || is_full_width);
}

struct copy_key {
    int64_t storage, kind, variant, exponent;
    struct rcc_position first, step[RCC_MAX_RANK];
    int64_t dims[RCC_MAX_RANK];
};

struct rcc_view *rcc_conversion(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_conversion kind,
                                int64_t variant)
{
    struct copy_key key = {(int64_t)view->storage->id, kind, variant, view->held.exponent,
                           .first = view->first};
    memcpy(key.step, view->step, (size_t)view->shape.rank * sizeof key.step[0]);
    memcpy(key.dims, view->shape.dims, (size_t)view->shape.rank * sizeof key.dims[0]);
    struct rcc_view *slot = rcc_map_get(&l->copies, &key, sizeof key);
    if (!slot) {
        slot = RCC_NEW(&l->ctx->arena, struct rcc_view);
        rcc_map_put(&l->ctx->arena, &l->copies, &key, sizeof key, slot);
    }
    return slot;
}

static struct rcc_view new_matrices(struct rcc_lowering *l, enum rcc_arrangement arrangement,
                                    enum rcc_dtype dtype, const struct rcc_view *like)
{
    const struct rcc_shape *shape = &like->shape;
    struct rcc_storage *storage = rcc_new_storage(l, arrangement, dtype, rcc_batch_count(shape),
                                                  rcc_last_dim(shape, 2), rcc_last_dim(shape, 1));
    storage->name = like->storage->name;
    return rcc_matrices_view(storage, shape);
}

/* A constant's tile depends on the plan, and a repeated row would bloat the bundle, so both are made at load.
 */
static struct rcc_view copy_to_tiles(struct rcc_lowering *l, const struct rcc_view *view,
                                     const struct rcc_operand_needs *needs)
{
    int row_axis = view->shape.rank - 2;
    struct rcc_view copy = new_matrices(l, RCC_TILED, needs->dtype, view);
    bool repeats_rows = needs->may_repeat_rows && view->shape.dims[row_axis] > 1 &&
                        rcc_position_is_zero(view->step[row_axis]);
    copy.storage->repeats_rows = repeats_rows;
    rcc_host_copy(l, view, &copy);
    rcc_kernel_list *kernels = &l->program->kernels;
    kernels->items[kernels->count - 1]->host.fills_tile = repeats_rows;
    if (view->storage->constant)
        rcc_run_last_kernel_at_load(l, copy.storage);
    return copy;
}

struct rcc_view rcc_npu_operand(struct rcc_lowering *l, const struct rcc_view *view,
                                const struct rcc_operand_needs *needs)
{
    struct rcc_view result = *view;
    if (!meets(view, needs)) {
        struct rcc_view distinct = rcc_view_unbroadcast(view, view->shape.rank - 2);
        /* Sharing a constant's tiles would tie the row tiles of unrelated kernels together. */
        struct rcc_view own = {0};
        bool is_broadcast =
            rcc_position_is_zero(view->step[view->shape.rank - 2]) && rcc_last_dim(&view->shape, 2) > 1;
        int64_t form = needs->has_form && needs->dtype != RCC_F16 ? 1 + needs->form : 0;
        struct rcc_view *slot = view->storage->constant || is_broadcast
                                    ? &own
                                    : rcc_conversion(l, &distinct, RCC_TO_TILES, 4 * needs->dtype + form);
        if (!slot->storage)
            *slot = copy_to_tiles(l, &distinct, needs);
        result = rcc_view_broadcast(slot, &view->shape);
    }
    if (needs->has_form) {
        result.storage->has_fixed_form = true;
        result.storage->form = needs->form;
    }
    return result;
}

static void pack_when_compiled(struct rcc_lowering *l, const struct rcc_view *view,
                               struct rcc_storage *storage)
{
    int64_t *firsts = RCC_NEW_ARRAY(&l->ctx->arena, int64_t, storage->batches);
    for (int64_t batch = 0; batch < storage->batches; batch++)
        firsts[batch] = rcc_view_matrix_start(view, batch).col;
    int rank = view->shape.rank;
    storage->home = RCC_HOME_CONSTANT;
    storage->constant = view->storage->constant;
    storage->source = (struct rcc_weight_source){firsts, view->step[rank - 2].col, view->step[rank - 1].col};
}

/* Past its end a row of the view must hold zeros, not more of the storage. */
static bool lies_as_weights(const struct rcc_view *view, enum rcc_dtype dtype)
{
    const struct rcc_storage *storage = view->storage;
    int64_t k = rcc_last_dim(&view->shape, 1);
    for (int d = 0; d < view->shape.rank - 2; d++)
        if (view->step[d].row || view->step[d].col)
            return false;
    return storage->arrangement == RCC_PACKED && storage->dtype == dtype && starts_a_block(view->first) &&
           steps_by(view, 2, (struct rcc_position){.row = 1}) &&
           steps_by(view, 1, (struct rcc_position){.col = 1}) &&
           (k % RCC_K_BLOCK == 0 || view->first.col + k == storage->cols);
}

struct rcc_view rcc_npu_weights(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype)
{
    if (lies_as_weights(view, dtype))
        return *view;
    struct rcc_view distinct = rcc_view_unbroadcast(view, view->shape.rank - 2);
    struct rcc_view *slot = rcc_conversion(l, &distinct, RCC_TO_WEIGHTS, dtype);
    if (!slot->storage) {
        *slot = new_matrices(l, RCC_PACKED, dtype, &distinct);
        slot->storage->tile_rows = rcc_filter_group(dtype);
        slot->storage->stored_rows = rcc_result_cols(dtype, slot->storage->rows);
        if (view->storage->constant) {
            pack_when_compiled(l, &distinct, slot->storage);
        } else {
            /* The host is fastest when a row of its program is a row of what it reads. */
            int last = distinct.shape.rank - 1, along = distinct.step[last - 1].col == 1 ? last - 1 : last;
            struct rcc_view from = rcc_view_swap(&distinct, along, last),
                            to = rcc_view_swap(slot, along, last);
            rcc_host_copy(l, &from, &to);
        }
    }
    return rcc_view_broadcast(slot, &view->shape);
}
