/* Pools on the host. A map is read where it lies, and its maxima go straight into another. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/maps.h"

enum { MAX_UNROLLED_TAPS = 16 };

/* Down the height, along the width, or both. */
struct pass {
    struct rcc_view from, to;
    struct rcc_window window;
    bool is_last;
    const char *reason;
};

static bool takes_max(const struct rcc_lowering *l)
{
    return l->node->op == RCC_OP_MAX_POOL;
}

static int neutral(struct rcc_host_builder *b)
{
    return rcc_host_number(b, !takes_max(b->l)                ? 0
                              : rcc_dtypes[b->dtype].is_float ? -INFINITY
                                                              : (double)rcc_dtypes[b->dtype].min);
}

static void finish(struct rcc_host_builder *b, const struct pass *pass, int value,
                   const struct rcc_view *place)
{
    if (pass->is_last && !takes_max(b->l))
        value = rcc_host_binary(b, RCC_HOST_DIV, value,
                                rcc_host_number(b, (double)rcc_window_taps(&b->l->node->attrs.window)));
    rcc_host_store(b, value, place);
}

/* Lines of the result whose windows have the same taps inside the operand. */
struct run {
    struct rcc_range lines, taps;
};

static struct rcc_range taps_inside(const struct pass *pass, enum rcc_map_axis side, int64_t line)
{
    int64_t start = line * pass->window.stride[side] - pass->window.pad[side], size = pass->window.size[side];
    int64_t first = rcc_max(-start, 0),
            end = rcc_min(size, pass->from.shape.dims[RCC_HEIGHT_AXIS + side] - start);
    return end > first ? (struct rcc_range){first, end - first} : (struct rcc_range){0};
}

/* It has no lines past the end. */
static struct run run_from(const struct pass *pass, enum rcc_map_axis side, int64_t line)
{
    struct run run = {{line, 0}, taps_inside(pass, side, line)};
    for (; line < pass->to.shape.dims[RCC_HEIGHT_AXIS + side]; line++, run.lines.count++) {
        struct rcc_range taps = taps_inside(pass, side, line);
        if (taps.first != run.taps.first || taps.count != run.taps.count)
            break;
    }
    return run;
}

static struct rcc_view under_tap(const struct pass *pass, const struct rcc_view *view, enum rcc_map_axis side,
                                 struct run run, int64_t tap)
{
    int64_t stride = pass->window.stride[side];
    return rcc_view_slice(view, RCC_HEIGHT_AXIS + (int)side,
                          run.lines.first * stride - pass->window.pad[side] + run.taps.first + tap,
                          run.lines.count, stride);
}

/* A load for each tap keeps the program's rows long. */
static void pool_region(struct rcc_lowering *l, const struct pass *pass, struct run y, struct run x)
{
    struct rcc_view lines = rcc_view_slice(&pass->to, RCC_HEIGHT_AXIS, y.lines.first, y.lines.count, 1);
    struct rcc_view place = rcc_view_slice(&lines, RCC_WIDTH_AXIS, x.lines.first, x.lines.count, 1);
    struct rcc_host_builder b = rcc_host_begin(l, &place.shape, l->node->dtype, pass->reason);
    int64_t taps = y.taps.count * x.taps.count;
    int value = taps ? 0 : neutral(&b);
    for (int64_t tap = 0; tap < taps; tap++) {
        struct rcc_view rows = under_tap(pass, &pass->from, RCC_Y, y, tap / x.taps.count);
        struct rcc_view pixels = under_tap(pass, &rows, RCC_X, x, tap % x.taps.count);
        int loaded = rcc_host_load(&b, &pixels);
        value = tap ? rcc_host_binary(&b, takes_max(l) ? RCC_HOST_MAX : RCC_HOST_ADD, value, loaded) : loaded;
    }
    finish(&b, pass, value, &place);
}

/* The borders have programs of their own, so that nothing is copied to be padded. */
static void pool_by_taps(struct rcc_lowering *l, const struct pass *pass)
{
    for (struct run y = run_from(pass, RCC_Y, 0); y.lines.count;
         y = run_from(pass, RCC_Y, y.lines.first + y.lines.count))
        for (struct run x = run_from(pass, RCC_X, 0); x.lines.count;
             x = run_from(pass, RCC_X, x.lines.first + x.lines.count))
            pool_region(l, pass, y, x);
}

static void fill_padding(struct rcc_lowering *l, const struct rcc_view *padded, int axis, int64_t start,
                         int64_t count)
{
    if (count <= 0)
        return;
    struct rcc_view place = rcc_view_slice(padded, axis, start, count, 1);
    struct rcc_host_builder b = rcc_host_begin(l, &place.shape, padded->storage->dtype, NULL);
    rcc_host_store(&b, neutral(&b), &place);
}

/* Has no storage after an error. */
static struct rcc_view pad_side(struct rcc_lowering *l, const struct rcc_view *x, enum rcc_map_axis side)
{
    const struct rcc_node *node = l->node;
    int axis = RCC_HEIGHT_AXIS + (int)side;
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

/* A long window is a row of the program. */
static bool pool_by_rows(struct rcc_lowering *l, const struct pass *pass, enum rcc_map_axis side)
{
    int axis = RCC_HEIGHT_AXIS + (int)side;
    struct rcc_view padded = pad_side(l, &pass->from, side), place = pass->to;
    if (!padded.storage)
        return false;
    struct rcc_view windows =
        rcc_view_slice(&padded, axis, 0, place.shape.dims[axis], pass->window.stride[side]);
    windows.step[windows.shape.rank] = padded.step[axis];
    windows.shape.dims[windows.shape.rank++] = pass->window.size[side];
    place.shape.dims[place.shape.rank++] = 1;
    struct rcc_host_builder b = rcc_host_begin(l, &windows.shape, l->node->dtype, pass->reason);
    int loaded = rcc_host_load(&b, &windows);
    finish(&b, pass, rcc_host_unary(&b, takes_max(l) ? RCC_HOST_ROW_MAX : RCC_HOST_ROW_SUM, loaded), &place);
    return true;
}

/* Has no storage after an error. */
static struct rcc_view run_pass(struct rcc_lowering *l, const struct rcc_view *x,
                                const struct rcc_window *window, bool is_last, const char *reason)
{
    const int64_t *dims = x->shape.dims;
    struct rcc_shape shape =
        rcc_with_matrix(&x->shape, rcc_output_lines(window, RCC_Y, dims[RCC_HEIGHT_AXIS]),
                        rcc_output_lines(window, RCC_X, dims[RCC_WIDTH_AXIS]));
    enum rcc_dtype dtype = rcc_map_dtype(l->node->dtype);
    bool stays_in_maps = takes_max(l) && rcc_is_map(x, dtype);
    struct rcc_view result =
        stays_in_maps
            ? rcc_new_map(l, dtype, &shape)
            : rcc_new_dense(l, rcc_dtypes[l->node->dtype].is_float ? RCC_F32 : l->node->dtype, &shape);
    struct pass pass = {*x, result, *window, is_last, reason};
    if (stays_in_maps) { /* a maximum passes an overflow on */
        pass.from = rcc_whole_surfaces(rcc_view_as_stored(x));
        pass.to = rcc_whole_surfaces(result);
        rcc_map_facts(l, result.storage)->spare = rcc_map_spare(l, x);
        result.held = x->held;
    }
    if (rcc_window_taps(window) <= MAX_UNROLLED_TAPS)
        pool_by_taps(l, &pass);
    else if (!pool_by_rows(l, &pass, window->size[RCC_Y] > 1 ? RCC_Y : RCC_X))
        result.storage = NULL;
    return result;
}

static struct rcc_window one_side(const struct rcc_window *window, enum rcc_map_axis side)
{
    struct rcc_window part = RCC_UNIT_WINDOW;
    part.size[side] = window->size[side];
    part.stride[side] = window->stride[side];
    part.pad[side] = window->pad[side];
    part.pad[RCC_MAP_AXES + side] = window->pad[RCC_MAP_AXES + side];
    return part;
}

/* One pass, unless one down the height and one along the width load and store less. */
struct rcc_view rcc_pool_on_host(struct rcc_lowering *l, const struct rcc_view *x, const char *reason)
{
    const struct rcc_window *window = &l->node->attrs.window;
    int64_t taps = rcc_window_taps(window), results = l->node->shape.dims[RCC_WIDTH_AXIS];
    if (taps <= MAX_UNROLLED_TAPS &&
        taps * results <=
            (window->size[RCC_Y] + 1) * x->shape.dims[RCC_WIDTH_AXIS] + window->size[RCC_X] * results)
        return run_pass(l, x, window, true, reason);
    struct rcc_window down = one_side(window, RCC_Y), along = one_side(window, RCC_X);
    struct rcc_view rows = run_pass(l, x, &down, false, reason);
    return rows.storage ? run_pass(l, &rows, &along, true, reason) : rows;
}
