#include "ir/kernel/view.h"

#include <math.h>

static const struct rcc_position nowhere;

static void set_dim(struct rcc_view *view, int axis, int64_t size, struct rcc_position step)
{
    view->shape.dims[axis] = size;
    view->step[axis] = size == 1 ? nowhere : step;
}

static struct rcc_view empty_like(const struct rcc_view *view, int rank)
{
    return (struct rcc_view){.storage = view->storage,
                             .shape = {.rank = rank},
                             .first = view->first,
                             .spare = NAN,
                             .held = view->held};
}

/* What follows a row stays known only while the row itself is the same. */
static struct rcc_view with_spare_of(struct rcc_view result, const struct rcc_view *view)
{
    int last = result.shape.rank - 1, old_last = view->shape.rank - 1;
    bool same_rows =
        rcc_last_dim(&result.shape, 1) == rcc_last_dim(&view->shape, 1) &&
        (last < 0 || old_last < 0 || rcc_position_equal(result.step[last], view->step[old_last]));
    result.spare = same_rows ? view->spare : NAN;
    return result;
}

static void set_row_major(struct rcc_view *view, const struct rcc_shape *shape, int dims,
                          struct rcc_position step)
{
    for (int d = dims - 1; d >= 0; d--) {
        set_dim(view, d, shape->dims[d], step);
        step = rcc_position_after(nowhere, step, shape->dims[d]);
    }
}

struct rcc_view rcc_dense_view(struct rcc_storage *storage, const struct rcc_shape *shape)
{
    struct rcc_view view = {.storage = storage, .shape = {.rank = shape->rank}, .spare = NAN};
    set_row_major(&view, shape, shape->rank, (struct rcc_position){.col = 1});
    return view;
}

struct rcc_view rcc_matrices_view(struct rcc_storage *storage, const struct rcc_shape *shape)
{
    int rank = shape->rank;
    struct rcc_view view = {.storage = storage, .shape = {.rank = rank}};
    set_row_major(&view, shape, rank - 2, (struct rcc_position){.batch = 1});
    set_dim(&view, rank - 2, shape->dims[rank - 2], (struct rcc_position){.row = 1});
    set_dim(&view, rank - 1, shape->dims[rank - 1], (struct rcc_position){.col = 1});
    return view;
}

struct rcc_view rcc_view_broadcast(const struct rcc_view *view, const struct rcc_shape *shape)
{
    struct rcc_view result = empty_like(view, shape->rank);
    int added = shape->rank - view->shape.rank;
    for (int d = 0; d < shape->rank; d++)
        set_dim(&result, d, shape->dims[d], d < added ? nowhere : view->step[d - added]);
    return with_spare_of(result, view);
}

struct rcc_view rcc_view_unbroadcast(const struct rcc_view *view, int dims)
{
    struct rcc_view result = *view;
    for (int d = 0; d < dims; d++)
        if (rcc_position_is_zero(view->step[d]))
            result.shape.dims[d] = 1;
    return with_spare_of(result, view);
}

struct rcc_view rcc_view_transpose(const struct rcc_view *view, const int *perm)
{
    struct rcc_view result = empty_like(view, view->shape.rank);
    for (int d = 0; d < view->shape.rank; d++)
        set_dim(&result, d, view->shape.dims[perm[d]], view->step[perm[d]]);
    return with_spare_of(result, view);
}

struct rcc_view rcc_view_swap(const struct rcc_view *view, int axis, int other_axis)
{
    int perm[RCC_MAX_RANK];
    for (int d = 0; d < RCC_MAX_RANK; d++)
        perm[d] = d == axis ? other_axis : d == other_axis ? axis : d;
    return rcc_view_transpose(view, perm);
}

struct rcc_view rcc_view_slice(const struct rcc_view *view, int axis, int64_t start, int64_t count,
                               int64_t step)
{
    struct rcc_view result = *view;
    result.first = rcc_position_after(view->first, view->step[axis], start);
    set_dim(&result, axis, count, rcc_position_after(nowhere, view->step[axis], count == 1 ? 0 : step));
    return with_spare_of(result, view);
}

/* Walks both shapes from the end. `run` elements of the old view, `step` apart, are not yet given out. */
bool rcc_view_reshape(const struct rcc_view *view, const struct rcc_shape *shape, struct rcc_view *out_view)
{
    struct rcc_view result = empty_like(view, shape->rank);
    struct rcc_position step = nowhere;
    int64_t run = 1;
    int old = view->shape.rank - 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        for (; run % shape->dims[d] != 0; old--) {
            if (run == 1)
                step = view->step[old];
            else if (view->shape.dims[old] > 1 &&
                     !rcc_position_equal(view->step[old], rcc_position_after(nowhere, step, run)))
                return false;
            run *= view->shape.dims[old];
        }
        set_dim(&result, d, shape->dims[d], step);
        step = rcc_position_after(nowhere, step, shape->dims[d]);
        run /= shape->dims[d];
    }
    *out_view = with_spare_of(result, view);
    return true;
}

bool rcc_view_equal(const struct rcc_view *a, const struct rcc_view *b)
{
    if (a->storage != b->storage || !rcc_shape_equal(&a->shape, &b->shape) ||
        !rcc_position_equal(a->first, b->first))
        return false;
    for (int d = 0; d < a->shape.rank; d++)
        if (!rcc_position_equal(a->step[d], b->step[d]))
            return false;
    return true;
}

bool rcc_view_is_whole(const struct rcc_view *view)
{
    struct rcc_storage *storage = view->storage;
    struct rcc_shape shape = {3, {storage->batches, storage->rows, storage->cols}};
    struct rcc_view whole = rcc_matrices_view(storage, &shape), reshaped;
    return rcc_shape_elements(&view->shape) == rcc_shape_elements(&shape) &&
           rcc_view_reshape(view, &shape, &reshaped) && rcc_view_equal(&reshaped, &whole);
}

struct rcc_position rcc_view_matrix_start(const struct rcc_view *view, int64_t index)
{
    struct rcc_position position = view->first;
    for (int d = view->shape.rank - 3; d >= 0; d--) {
        position = rcc_position_after(position, view->step[d], index % view->shape.dims[d]);
        index /= view->shape.dims[d];
    }
    return position;
}

struct rcc_range rcc_view_cols(const struct rcc_view *view)
{
    struct rcc_range cols = {view->first.col, 1};
    for (int d = 0; d < view->shape.rank; d++) {
        int64_t travel = view->step[d].col * (view->shape.dims[d] - 1);
        cols.first += rcc_min(travel, 0);
        cols.count += travel < 0 ? -travel : travel;
    }
    return cols;
}
