/* Makes maps, and brings values into them. */
#include "compiler/lower/maps.h"

#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/npu_operands.h"

struct rcc_map_facts *rcc_map_facts(struct rcc_lowering *l, const struct rcc_storage *map)
{
    uintptr_t key = (uintptr_t)map;
    struct rcc_map_facts *facts = rcc_map_get(&l->map_facts, &key, sizeof key);
    if (!facts) {
        facts = RCC_NEW(&l->ctx->arena, struct rcc_map_facts);
        rcc_map_put(&l->ctx->arena, &l->map_facts, &key, sizeof key, facts);
    }
    return facts;
}

struct rcc_view rcc_new_map(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    const int64_t *dims = shape->dims;
    struct rcc_storage *map = rcc_new_storage(
        l, RCC_TILED, dtype, dims[0], dims[RCC_HEIGHT_AXIS] * dims[RCC_WIDTH_AXIS], dims[RCC_CHANNEL_AXIS]);
    map->is_map = map->has_fixed_form = true;
    map->form = RCC_CUBE;
    map->width = dims[RCC_WIDTH_AXIS];
    map->tile_rows = map->rows;
    map->stored_cols = rcc_round_up(map->cols, rcc_lanes(dtype));
    rcc_map_facts(l, map)->written_cols = map->stored_cols;
    struct rcc_view pixels =
        rcc_matrices_view(map, &(struct rcc_shape){3, {map->batches, map->rows, map->cols}});
    return rcc_map_planes(&pixels);
}

bool rcc_is_map(const struct rcc_view *view, enum rcc_dtype dtype)
{
    struct rcc_view pixels;
    return view->storage->dtype == dtype && !view->held.exponent && rcc_map_pixels(view, &pixels);
}

double rcc_map_spare(struct rcc_lowering *l, const struct rcc_view *map)
{
    int64_t end = map->first.col + map->shape.dims[RCC_CHANNEL_AXIS];
    if (end % rcc_lanes(map->storage->dtype) == 0)
        return 0;
    return end == map->storage->cols ? rcc_map_facts(l, map->storage)->spare : NAN;
}

static struct rcc_view copy_to_map(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype)
{
    struct rcc_view *copy = rcc_conversion(l, view, RCC_TO_MAP, dtype);
    if (!copy->storage) {
        *copy = rcc_new_map(l, dtype, &view->shape);
        copy->storage->name = view->storage->name;
        rcc_host_copy(l, view, copy);
        if (view->storage->constant)
            rcc_run_last_kernel_at_load(l, copy->storage);
    }
    return *copy;
}

struct rcc_view rcc_as_map(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype)
{
    return rcc_is_map(view, dtype) ? *view : copy_to_map(l, view, dtype);
}

struct rcc_view rcc_as_finite_map(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype)
{
    return rcc_is_map(view, dtype) && (dtype == RCC_I8 || isfinite(rcc_map_spare(l, view)))
               ? *view
               : copy_to_map(l, view, dtype);
}

struct rcc_view rcc_whole_surfaces(struct rcc_view map)
{
    int64_t *channels = &map.shape.dims[RCC_CHANNEL_AXIS];
    *channels = rcc_round_up(*channels, rcc_lanes(map.storage->dtype));
    map.step[RCC_CHANNEL_AXIS] = (struct rcc_position){.col = 1};
    return map;
}

struct rcc_view rcc_pixels_of(const struct rcc_view *map)
{
    struct rcc_view pixels;
    rcc_map_pixels(map, &pixels);
    return rcc_view_as_stored(&pixels);
}

void rcc_move_map(struct rcc_lowering *l, const struct rcc_storage *part, struct rcc_storage *whole,
                  int64_t first_col)
{
    struct rcc_map_facts *own = rcc_map_facts(l, part), *facts = rcc_map_facts(l, whole);
    own->moved_to = whole;
    own->first_col = first_col;
    facts->written_cols = rcc_max(facts->written_cols, first_col + own->written_cols);
    if (first_col + part->cols == whole->cols)
        facts->spare = own->spare;
}

void rcc_follow_map(struct rcc_lowering *l, struct rcc_view *view)
{
    for (const struct rcc_map_facts *facts;
         view->storage && view->storage->is_map && (facts = rcc_map_facts(l, view->storage))->moved_to;) {
        view->storage = facts->moved_to;
        view->first.col += facts->first_col;
    }
}

static void make_room(const struct rcc_view *pixels, int64_t channels)
{
    pixels->storage->stored_cols = rcc_max(pixels->storage->stored_cols, pixels->first.col + channels);
}

void rcc_settle_maps(struct rcc_lowering *l)
{
    for (size_t i = 0; i < l->graph->nodes.count; i++)
        rcc_follow_map(l, &l->values[i]);
    for (size_t i = 0; i < l->program->kernels.count; i++) {
        struct rcc_kernel *kernel = l->program->kernels.items[i];
        for (size_t j = 0; j < kernel->host.operands.count; j++)
            rcc_follow_map(l, &kernel->host.operands.items[j].view);
        rcc_follow_map(l, &kernel->a);
        rcc_follow_map(l, &kernel->x);
        rcc_follow_map(l, &kernel->c);
        if (kernel->kind != RCC_KIND_CONV || !rcc_kernel_is_on_maps(kernel))
            continue;
        int64_t channels = rcc_written_channels(&kernel->geometry, kernel->a.storage->dtype);
        make_room(&kernel->c, channels);
        if (kernel->geometry.depthwise)
            make_room(&kernel->a, channels);
    }
}
