/* Lowers pooling over [N, C, H, W] to the PPU where that can, in place if the operand is a map. */
#include <math.h>

#include "compiler/cost/tiling.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"

/* The work of one task: some columns of the result, and just the pixels that their windows read. */
struct strip {
    struct rcc_geometry geometry;
    int64_t first[2]; /* in the input */
};

static struct strip strip_of(const struct rcc_node *node, int64_t first_col, int64_t cols)
{
    const int64_t *in = node->inputs[0]->shape.dims;
    const struct rcc_range results[] = {{0, node->shape.dims[RCC_HEIGHT_AXIS]}, {first_col, cols}};
    struct strip strip = {
        .geometry = {.channels = in[1], .filters = in[1], .window = node->attrs.window, .depthwise = true}};
    struct rcc_window *window = &strip.geometry.window;
    for (enum rcc_map_axis side = RCC_Y; side < RCC_MAP_AXES; side++) {
        struct rcc_halo halo = rcc_input_lines(window, side, in[RCC_HEIGHT_AXIS + side], results[side]);
        strip.first[side] = halo.lines.first;
        *(side == RCC_Y ? &strip.geometry.height : &strip.geometry.width) = halo.lines.count;
        window->pad[side] = halo.before;
        window->pad[RCC_MAP_AXES + side] = halo.after;
        if (results[side].count == 1)
            window->stride[side] = window->size[side];
    }
    return strip;
}

/* The whole result is one strip if cutting it cannot help. */
static struct strip *cut_into_strips(struct rcc_lowering *l, size_t *out_count)
{
    int64_t width = l->node->shape.dims[RCC_WIDTH_AXIS];
    struct rcc_window whole = strip_of(l->node, 0, width).geometry.window;
    int64_t travel = rcc_widest_pool(&whole) - whole.size[RCC_X];
    int64_t cols = travel < 0 || width > RCC_MAX_TASK_COLS ? width : travel / whole.stride[RCC_X] + 1;
    *out_count = (size_t)rcc_ceil_div(width, cols);
    struct strip *strips = RCC_NEW_ARRAY(&l->ctx->arena, struct strip, *out_count);
    for (int64_t col = 0; col < width; col += cols)
        strips[col / cols] = strip_of(l->node, col, rcc_min(cols, width - col));
    return strips;
}

/* NULL if the PPU can pool the node, otherwise why not. */
static const char *ppu_obstacle(const struct rcc_lowering *l, const struct rcc_geometry *geometry,
                                enum rcc_dtype dtype)
{
    struct rcc_task task = {.kind = RCC_KIND_POOL,
                            .in = dtype,
                            .out = dtype,
                            .geometry = *geometry,
                            .takes_max = l->node->op == RCC_OP_MAX_POOL};
    task.geometry.channels = task.geometry.filters = rcc_round_up(geometry->channels, RCC_K_BLOCK);
    if (rcc_task_is_allowed(l->search, &task))
        return NULL;
    return rcc_task_recipes(&task) & ~rcc_allowed_recipes(RCC_MEASURED, RCC_TARGET_RKNPU)
               ? "no measured task pools this window in this type"
           : l->search->lacks_recipes
               ? "the NPU pools only with --target rknpu, and if the board file allows it"
               : "the NPU pools only with --target rknpu";
}

static struct rcc_view pool_map(struct rcc_lowering *l, const struct rcc_view *map,
                                const struct rcc_geometry *g)
{
    struct rcc_shape shape = rcc_with_matrix(&map->shape, rcc_output_height(g), rcc_output_width(g));
    struct rcc_view result = rcc_new_map(l, map->storage->dtype, &shape);
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_POOL);
    kernel->a = rcc_pixels_of(map);
    kernel->c = rcc_pixels_of(&result);
    kernel->geometry = *g;
    kernel->takes_max = l->node->op == RCC_OP_MAX_POOL;
    double spare = rcc_map_spare(l, map);
    rcc_map_facts(l, result.storage)->spare = kernel->takes_max || spare == 0 ? spare : NAN;
    result.held = map->held;
    return result;
}

/* The PPU has no line pitch for its result, so it cannot pool a map in strips. Copying those would cost the
 * host as much as pooling. */
static struct rcc_view pool_in_place(struct rcc_lowering *l, const struct rcc_view *x)
{
    const struct rcc_node *node = l->node;
    struct rcc_view averages = rcc_try_average_by_filters(l);
    if (averages.storage)
        return averages;
    const int64_t *in = x->shape.dims, *out = node->shape.dims;
    struct rcc_geometry layer = {in[RCC_HEIGHT_AXIS],  in[RCC_WIDTH_AXIS], in[RCC_CHANNEL_AXIS],
                                 in[RCC_CHANNEL_AXIS], node->attrs.window, .depthwise = true};
    struct rcc_map_tile whole =
        rcc_cut_map_tile(RCC_KIND_POOL, &layer, (struct rcc_range){0, out[RCC_HEIGHT_AXIS]},
                         (struct rcc_range){0, out[RCC_WIDTH_AXIS]});
    const char *reason = node->op == RCC_OP_AVG_POOL && l->placements[node->id].stays_fp32
                             ? "f32 values that reach no product stay in fp32"
                             : ppu_obstacle(l, &whole.geometry, x->storage->dtype);
    return reason ? rcc_pool_on_host(l, x, reason) : pool_map(l, x, &layer);
}

static struct rcc_view pool_strip(struct rcc_lowering *l, const struct rcc_view *x, const struct strip *strip)
{
    const struct rcc_geometry *g = &strip->geometry;
    struct rcc_view lines = rcc_view_slice(x, RCC_HEIGHT_AXIS, strip->first[RCC_Y], g->height, 1);
    struct rcc_view read = rcc_view_slice(&lines, RCC_WIDTH_AXIS, strip->first[RCC_X], g->width, 1);
    struct rcc_view map = rcc_as_map(l, &read, l->node->dtype);
    return pool_map(l, &map, g);
}

static struct rcc_view pool_on_ppu(struct rcc_lowering *l, const struct rcc_view *x,
                                   const struct strip *strips, size_t count)
{
    struct rcc_view *parts = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_view, count);
    for (size_t i = 0; i < count; i++)
        parts[i] = pool_strip(l, x, &strips[i]);
    return count == 1 ? parts[0] : rcc_join(l, parts, count, RCC_WIDTH_AXIS, false);
}

struct rcc_view rcc_lower_pool(struct rcc_lowering *l)
{
    struct rcc_view x = rcc_operand_value(l, 0);
    if (rcc_is_map(&x, rcc_map_dtype(l->node->dtype)))
        return pool_in_place(l, &x);
    size_t count;
    const struct strip *strips = cut_into_strips(l, &count);
    const char *reason = NULL;
    for (size_t i = 0; i < count && !reason; i++)
        reason = ppu_obstacle(l, &strips[i].geometry, l->node->dtype);
    return reason ? rcc_pool_on_host(l, &x, reason) : pool_on_ppu(l, &x, strips, count);
}
