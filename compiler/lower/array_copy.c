#include "compiler/lower/array_copy.h"

#include <math.h>

bool rcc_is_plain_copy(const struct rcc_host_program *host)
{
    return host->instructions.count == 2 && host->instructions.items[0].opcode == RCC_HOST_LOAD &&
           host->instructions.items[1].opcode == RCC_HOST_STORE && !host->keeps_its_stage &&
           !host->fills_tile;
}

/* The dimension with the least stride above `stride`, or -1. */
static int next_dim(const struct rcc_view *array, int64_t stride)
{
    int next = -1;
    for (int d = 0; d < array->shape.rank; d++)
        if (array->step[d].col > stride && (next < 0 || array->step[d].col < array->step[next].col))
            next = d;
    return next;
}

struct rcc_array_copy rcc_describe_copy(const struct rcc_view *array, const struct rcc_view *other)
{
    struct rcc_array_copy copy = {.first = array->first.col, .other = *other};
    for (int d = next_dim(array, 0); d >= 0; d = next_dim(array, array->step[d].col)) {
        struct rcc_copy_axis axis = {array->shape.dims[d], array->step[d].col, other->step[d]};
        struct rcc_copy_axis *last = copy.count ? &copy.axes[copy.count - 1] : NULL;
        if (last && axis.stride == last->stride * last->size &&
            rcc_position_equal(axis.step,
                               rcc_position_after((struct rcc_position){0}, last->step, last->size)))
            last->size *= axis.size;
        else
            copy.axes[copy.count++] = axis;
    }
    return copy;
}

/* Writes a distance in the array as so many steps along each axis, and notes `times` such moves in `places`.
 */
static bool move(const struct rcc_array_copy *copy, int64_t distance, int64_t times, int64_t *places,
                 struct rcc_position *position)
{
    for (int a = copy->count - 1; a >= 0 && distance > 0; a--) {
        const struct rcc_copy_axis *axis = &copy->axes[a];
        int64_t steps = distance / axis->stride;
        distance %= axis->stride;
        *position = rcc_position_after(*position, axis->step, steps);
        places[a] += steps * times;
        if (places[a] >= axis->size)
            return false;
    }
    return distance == 0;
}

bool rcc_follow_copy(const struct rcc_array_copy *copy, const struct rcc_view *view,
                     struct rcc_view *out_view)
{
    int64_t places[RCC_MAX_RANK] = {0};
    *out_view = (struct rcc_view){copy->other.storage, view->shape, copy->other.first, .spare = NAN,
                                  .held = view->held};
    bool follows = move(copy, view->first.col - copy->first, 1, places, &out_view->first);
    for (int d = 0; follows && d < view->shape.rank; d++)
        follows = move(copy, view->step[d].col, view->shape.dims[d] - 1, places, &out_view->step[d]);
    return follows;
}

bool rcc_takes_several_writers(const struct rcc_view *view)
{
    const struct rcc_storage *storage = view->storage;
    struct rcc_range cols = rcc_view_cols(view);
    return storage->arrangement == RCC_DENSE ||
           (storage->is_map && (cols.first + cols.count) % rcc_lanes(storage->dtype) == 0);
}
