/* The two ways to look at a map. */
#include "ir/kernel/view.h"

static bool steps_by(const struct rcc_view *view, int axis, struct rcc_position step)
{
    return view->shape.dims[axis] == 1 || rcc_position_equal(view->step[axis], step);
}

bool rcc_view_is_map_pixels(const struct rcc_view *view)
{
    const struct rcc_storage *map = view->storage;
    return map->is_map && view->shape.rank == 3 && view->shape.dims[1] == map->rows && !view->first.row &&
           view->first.col % rcc_lanes(map->dtype) == 0 && !view->step[0].row && !view->step[0].col &&
           steps_by(view, 1, (struct rcc_position){.row = 1}) &&
           steps_by(view, 2, (struct rcc_position){.col = 1});
}

struct rcc_view rcc_map_planes(const struct rcc_view *pixels)
{
    const int64_t *dims = pixels->shape.dims, width = pixels->storage->width;
    struct rcc_shape shape = {4, {dims[0], dims[2], dims[1] / width, width}};
    struct rcc_view by_channel = rcc_view_swap(pixels, 1, 2), planes;
    rcc_view_reshape(&by_channel, &shape, &planes);
    return planes;
}

bool rcc_map_pixels(const struct rcc_view *planes, struct rcc_view *out_pixels)
{
    const int64_t *dims = planes->shape.dims;
    struct rcc_view by_channel;
    if (planes->shape.rank != 4 || dims[3] != planes->storage->width ||
        !rcc_view_reshape(planes, &(struct rcc_shape){3, {dims[0], dims[1], dims[2] * dims[3]}}, &by_channel))
        return false;
    *out_pixels = rcc_view_swap(&by_channel, 1, 2);
    return rcc_view_is_map_pixels(out_pixels);
}
