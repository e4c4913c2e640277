/* Standalone tasks from maps to a map. */
#include <math.h>

#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/schedule/recipes.h"

static bool is_one_for_each_channel(const struct rcc_view *view)
{
    return rcc_position_is_zero(view->step[RCC_HEIGHT_AXIS]) &&
           rcc_position_is_zero(view->step[RCC_WIDTH_AXIS]);
}

/* Images that share their values read one copy. */
static struct rcc_view operand_map(struct rcc_lowering *l, const struct rcc_view *view)
{
    enum rcc_dtype dtype = rcc_map_dtype(view->storage->dtype);
    struct rcc_view distinct = rcc_view_unbroadcast(view, 1), map = rcc_as_map(l, &distinct, dtype);
    return rcc_view_broadcast(&map, &view->shape);
}

struct rcc_view rcc_stream_maps(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *x,
                                const struct rcc_epilogue *epilogue)
{
    const int64_t *dims = a->shape.dims;
    bool per_channel = x && epilogue->combine == RCC_TIMES_X && is_one_for_each_channel(x) &&
                       dims[RCC_HEIGHT_AXIS] * dims[RCC_WIDTH_AXIS] > 1 &&
                       l->search->allowed_recipes & RCC_RECIPE_BIT(PER_CHANNEL);
    struct rcc_view first = operand_map(l, a), second = first;
    if (x) {
        second = *x;
        if (per_channel)
            second.shape = rcc_with_matrix(&x->shape, 1, 1);
        second = operand_map(l, &second);
    }
    struct rcc_view result = rcc_new_map(l, first.storage->dtype, &a->shape);
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_STREAM);
    kernel->geometry =
        (struct rcc_geometry){dims[RCC_HEIGHT_AXIS],  dims[RCC_WIDTH_AXIS], dims[RCC_CHANNEL_AXIS],
                              dims[RCC_CHANNEL_AXIS], RCC_UNIT_WINDOW,      .depthwise = true};
    kernel->a = rcc_pixels_of(&first);
    kernel->x = x ? rcc_pixels_of(&second) : (struct rcc_view){0};
    kernel->c = rcc_pixels_of(&result);
    kernel->epilogue = *epilogue;
    kernel->x_per_channel = per_channel;
    if (result.storage->dtype == RCC_F16)
        rcc_map_facts(l, result.storage)->spare =
            rcc_spare_after(epilogue, rcc_map_spare(l, &first), rcc_map_spare(l, &second));
    result.held = first.held.guarded ? first.held : second.held;
    return result;
}

bool rcc_streams_on_maps(const struct rcc_lowering *l)
{
    const struct rcc_placement *placement = &l->placements[l->node->id];
    return placement->is_map || placement->feeds_maps;
}
