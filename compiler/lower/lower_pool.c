/* Lowers pooling over [N, C, H, W] to the PPU, or to a host pass down the height and one along the width. */
#include <math.h>

#include "compiler/cost/tiling.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "ir/base/numbers.h"
#include "ir/schedule/recipes.h"

enum { HEIGHT_AXIS = 2, WIDTH_AXIS = 3, MAX_UNROLLED_TAPS = 16 };

static void fill_padding(struct rcc_lowering *l, const struct rcc_view *padded, int axis, int64_t start,
                         int64_t count)
{
    if (count <= 0)
        return;
    struct rcc_view place = rcc_view_slice(padded, axis, start, count, 1);
    struct rcc_host_builder b = rcc_host_begin(l, &place.shape, padded->storage->dtype, NULL);
    double neutral = l->node->op == RCC_OP_AVG_POOL ? 0
                     : rcc_dtypes[b.dtype].is_float ? -INFINITY
                                                    : (double)rcc_dtypes[b.dtype].min;
    rcc_host_store(&b, rcc_host_number(&b, neutral), &place);
}

/* `side` is 0 for the height and 1 for the width. Has no storage after an error. */
static struct rcc_view pad_side(struct rcc_lowering *l, const struct rcc_view *x, int side)
{
    const struct rcc_node *node = l->node;
    int axis = HEIGHT_AXIS + side;
    int64_t size = x->shape.dims[axis], before = node->attrs.window.pad[side];
    int64_t reach =
        (node->shape.dims[axis] - 1) * node->attrs.window.stride[side] + node->attrs.window.size[side];
    if (!before && reach <= size)
        return *x;
    struct rcc_shape shape = x->shape;
    shape.dims[axis] = rcc_max(reach, before + size);
    int64_t slice_bytes = rcc_shape_elements(&x->shape) / size * rcc_dtypes[x->storage->dtype].size;
    if (shape.dims[axis] > UINT32_MAX / slice_bytes) {
        rcc_error(l->ctx, node->loc, "%s '%s': with its padding, '%s' takes more than 4 GiB",
                  rcc_ops[node->op].name, node->name, node->inputs[0]->name);
        rcc_hint(l->ctx, "use less padding");
        return (struct rcc_view){0};
    }
    struct rcc_view padded = rcc_new_dense(l, rcc_view_is_plain(x) ? x->storage->dtype : RCC_F32, &shape);
    struct rcc_view middle = rcc_view_slice(&padded, axis, before, size, 1);
    fill_padding(l, &padded, axis, 0, before);
    rcc_host_copy(l, x, &middle);
    fill_padding(l, &padded, axis, before + size, reach - before - size);
    return padded;
}

static struct rcc_view tap_view(const struct rcc_node *node, const struct rcc_view *padded, int side,
                                int64_t tap)
{
    int axis = HEIGHT_AXIS + side;
    return rcc_view_slice(padded, axis, tap, node->shape.dims[axis], node->attrs.window.stride[side]);
}

/* A load for each tap keeps the program's rows long. */
static int combine_taps(struct rcc_host_builder *b, const struct rcc_view *padded, int side)
{
    const struct rcc_node *node = b->l->node;
    enum rcc_opcode opcode = node->op == RCC_OP_MAX_POOL ? RCC_HOST_MAX : RCC_HOST_ADD;
    int value = 0;
    for (int64_t tap = 0; tap < node->attrs.window.size[side]; tap++) {
        struct rcc_view view = tap_view(node, padded, side, tap);
        int loaded = rcc_host_load(b, &view);
        value = tap ? rcc_host_binary(b, opcode, value, loaded) : loaded;
    }
    return value;
}

static struct rcc_view pool_side(struct rcc_lowering *l, const struct rcc_view *x, int side,
                                 const char *reason)
{
    const struct rcc_node *node = l->node;
    struct rcc_view padded = pad_side(l, x, side);
    if (!padded.storage)
        return padded;
    int64_t taps = node->attrs.window.size[side];
    struct rcc_view windows = tap_view(node, &padded, side, 0);
    struct rcc_shape shape = windows.shape, stored = shape;
    bool reduces = taps > MAX_UNROLLED_TAPS, takes_max = node->op == RCC_OP_MAX_POOL;
    if (reduces) {
        windows.step[windows.shape.rank] = padded.step[HEIGHT_AXIS + side];
        windows.shape.dims[windows.shape.rank++] = taps;
        stored.dims[stored.rank++] = 1;
    }
    struct rcc_host_builder b = rcc_host_begin(l, &windows.shape, node->dtype, reason);
    int value = reduces ? rcc_host_unary(&b, takes_max ? RCC_HOST_ROW_MAX : RCC_HOST_ROW_SUM,
                                         rcc_host_load(&b, &windows))
                        : combine_taps(&b, &padded, side);
    if (!takes_max && side == 1)
        value = rcc_host_binary(&b, RCC_HOST_DIV, value,
                                rcc_host_number(&b, (double)node->attrs.window.size[0] * (double)taps));
    return rcc_dense_view(rcc_host_result(&b, value, &stored).storage, &shape);
}

/* The work of one task: some columns of the result, and just the pixels that their windows read. */
struct strip {
    struct rcc_geometry geometry;
    int64_t first[2]; /* in the input */
};

static struct strip strip_of(const struct rcc_node *node, int64_t first_col, int64_t cols)
{
    const int64_t *in = node->inputs[0]->shape.dims;
    const struct rcc_range results[] = {{0, node->shape.dims[HEIGHT_AXIS]}, {first_col, cols}};
    struct strip strip = {
        .geometry = {.channels = in[1], .filters = in[1], .window = node->attrs.window, .depthwise = true}};
    struct rcc_window *window = &strip.geometry.window;
    for (enum rcc_map_axis side = RCC_Y; side < RCC_MAP_AXES; side++) {
        struct rcc_halo halo = rcc_input_lines(window, side, in[HEIGHT_AXIS + side], results[side]);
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
    int64_t width = l->node->shape.dims[WIDTH_AXIS];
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
static const char *ppu_obstacle(const struct rcc_lowering *l, const struct rcc_geometry *geometry)
{
    struct rcc_task task = {.kind = RCC_KIND_POOL,
                            .in = l->node->dtype,
                            .out = l->node->dtype,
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

/* As [images, pixels, channels]. */
static struct rcc_view new_images(struct rcc_lowering *l, const struct rcc_shape *planes)
{
    struct rcc_shape shape = {3, {planes->dims[0], planes->dims[2] * planes->dims[3], planes->dims[1]}};
    struct rcc_storage *storage =
        rcc_new_storage(l, RCC_TILED, l->node->dtype, shape.dims[0], shape.dims[1], shape.dims[2]);
    storage->width = planes->dims[WIDTH_AXIS];
    storage->tile_rows = storage->rows;
    storage->stored_cols = rcc_round_up(storage->cols, rcc_lanes(storage->dtype));
    storage->is_map = storage->has_fixed_form = true;
    storage->form = RCC_CUBE;
    return rcc_matrices_view(storage, &shape);
}

static struct rcc_view as_planes(struct rcc_lowering *l, const struct rcc_view *images,
                                 const struct rcc_shape *planes)
{
    struct rcc_view by_channel = rcc_view_swap(images, 1, 2);
    return rcc_reshaped(l, &by_channel, planes);
}

static struct rcc_view pool_strip(struct rcc_lowering *l, const struct rcc_view *x, const struct strip *strip)
{
    const struct rcc_geometry *g = &strip->geometry;
    struct rcc_view lines = rcc_view_slice(x, HEIGHT_AXIS, strip->first[RCC_Y], g->height, 1);
    struct rcc_view read = rcc_view_slice(&lines, WIDTH_AXIS, strip->first[RCC_X], g->width, 1);
    struct rcc_shape pooled = rcc_with_matrix(&x->shape, rcc_output_height(g), rcc_output_width(g));
    struct rcc_view images = new_images(l, &read.shape), planes = as_planes(l, &images, &read.shape);
    rcc_host_copy(l, &read, &planes);
    struct rcc_kernel *kernel = rcc_new_kernel(l, RCC_KIND_POOL);
    kernel->a = images;
    kernel->c = new_images(l, &pooled);
    kernel->geometry = *g;
    kernel->takes_max = l->node->op == RCC_OP_MAX_POOL;
    return as_planes(l, &kernel->c, &pooled);
}

static struct rcc_view pool_on_ppu(struct rcc_lowering *l, const struct rcc_view *x,
                                   const struct strip *strips, size_t count)
{
    struct rcc_view *parts = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_view, count);
    for (size_t i = 0; i < count; i++)
        parts[i] = pool_strip(l, x, &strips[i]);
    return count == 1 ? parts[0] : rcc_join(l, parts, count, WIDTH_AXIS, false);
}

struct rcc_view rcc_lower_pool(struct rcc_lowering *l)
{
    struct rcc_view x = rcc_operand_value(l, 0);
    size_t count;
    const struct strip *strips = cut_into_strips(l, &count);
    const char *reason = NULL;
    for (size_t i = 0; i < count && !reason; i++)
        reason = ppu_obstacle(l, &strips[i].geometry);
    if (!reason)
        return pool_on_ppu(l, &x, strips, count);
    struct rcc_view rows = pool_side(l, &x, 0, reason);
    return rows.storage ? pool_side(l, &rows, 1, reason) : rows;
}
