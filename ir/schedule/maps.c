#include "ir/schedule/maps.h"

#include "ir/schedule/cbuf.h"
#include "ir/schedule/recipes.h"
#include "ir/schedule/schedule.h"

/* As stored: gaps at either end of a spread tile are zeros, like padding. */
static struct rcc_halo stored_halo(const struct rcc_geometry *layer, enum rcc_map_axis axis,
                                   struct rcc_range output)
{
    struct rcc_halo halo = rcc_input_lines(&layer->window, axis, rcc_spread_lines(layer, axis), output);
    if (!layer->gaps[axis])
        return halo;
    int64_t pitch = layer->gaps[axis] + 1, end = halo.lines.first + halo.lines.count - 1;
    int64_t first = rcc_ceil_div(halo.lines.first, pitch), last = end / pitch;
    return (struct rcc_halo){{first, last - first + 1},
                             halo.before + first * pitch - halo.lines.first,
                             halo.after + end - last * pitch};
}

struct rcc_map_tile rcc_cut_map_tile(enum rcc_kind kind, const struct rcc_geometry *layer,
                                     struct rcc_range rows, struct rcc_range cols)
{
    int64_t output_width = rcc_output_width(layer);
    struct rcc_halo y = stored_halo(layer, RCC_Y, rows), x = stored_halo(layer, RCC_X, cols);
    if (kind == RCC_KIND_CONV && cols.count == output_width)
        x = (struct rcc_halo){{0, layer->width}, layer->window.pad[RCC_LEFT], layer->window.pad[RCC_RIGHT]};
    struct rcc_map_tile tile = {*layer, y.lines.first * layer->width + x.lines.first,
                                rows.first * output_width + cols.first};
    tile.geometry.height = y.lines.count;
    tile.geometry.width = x.lines.count;
    memcpy(tile.geometry.window.pad, (int64_t[]){y.before, x.before, y.after, x.after},
           sizeof layer->window.pad);
    return tile;
}

int64_t rcc_filter_offset(const struct rcc_geometry *layer, enum rcc_dtype dtype, int64_t filter)
{
    if (!layer->depthwise)
        return rcc_npu_bytes(dtype, filter * rcc_filter_elements(layer, dtype));
    return rcc_npu_bytes(dtype, rcc_min(filter, rcc_weight_channels(layer, dtype)) *
                                    rcc_window_taps(&layer->window));
}

struct rcc_packed_constant rcc_weights_by_tap(const struct rcc_geometry *layer, enum rcc_dtype dtype,
                                              const struct rcc_constant *source)
{
    int64_t taps = rcc_window_taps(&layer->window), group = layer->depthwise ? 1 : rcc_filter_group(dtype);
    int64_t block = layer->depthwise ? rcc_output_group(layer, dtype) : RCC_K_BLOCK;
    return (struct rcc_packed_constant){
        .size = rcc_filter_offset(layer, dtype, rcc_written_channels(layer, dtype)),
        .dtype = dtype,
        .layout = {group, group * rcc_filter_elements(layer, dtype), block, block, group * taps * block},
        .rows = layer->depthwise ? 1 : layer->filters,
        .cols = layer->channels,
        .source = source,
        .row_step = layer->channels * taps,
        .col_step = taps,
        .taps = taps};
}

bool rcc_share_banks(struct rcc_task *task)
{
    task->data_banks = (int)rcc_min(rcc_data_banks_needed(task), RCC_CBUF_BANKS);
    task->weight_banks = RCC_CBUF_BANKS - task->data_banks;
    return rcc_banks_are_safe(task);
}

/* A layer that no task has been cut from yet. */
struct trial {
    const struct rcc_geometry *layer;
    const struct rcc_conv_kind *kind;
    uint64_t allowed;
};

static bool tile_is_allowed(const struct trial *t, struct rcc_range rows, struct rcc_range cols)
{
    const struct rcc_geometry *layer = t->layer;
    struct rcc_task task = {
        .kind = RCC_KIND_CONV,
        .in = t->kind->in,
        .out = t->kind->out,
        .geometry = rcc_cut_map_tile(RCC_KIND_CONV, layer, rows, cols).geometry,
        .a = {.form = t->kind->input, .span = rcc_input_pixels(layer), .width = layer->width},
        .c = {.form = RCC_CUBE, .span = rcc_m(layer), .width = rcc_output_width(layer)},
        .epilogue = t->kind->epilogue};
    task.x = task.c;
    task.geometry.filters = rcc_output_group(layer, task.in);
    if (layer->depthwise)
        task.geometry.channels = task.geometry.filters;
    return rcc_share_banks(&task) && !(rcc_map_conv_recipes(&task) & ~t->allowed);
}

/* The tiles at the corners have the most padding, and the one in the middle fetches the most. */
static bool tiling_is_allowed(const struct trial *t, int64_t rows, int64_t cols)
{
    int64_t height = rcc_output_height(t->layer), width = rcc_output_width(t->layer);
    if (height % rows)
        return false;
    for (int64_t half = 0; half <= 2; half++)
        if (!tile_is_allowed(t, (struct rcc_range){(height / rows - 1) * half / 2 * rows, rows},
                             (struct rcc_range){(width - cols) * half / 2, cols}))
            return false;
    return true;
}

static bool has_tiling(const struct trial *t)
{
    const struct rcc_geometry *layer = t->layer;
    int64_t height = rcc_output_height(layer), width = rcc_output_width(layer);
    if (height < 1 || width < 1 || (layer->depthwise && layer->channels != layer->filters))
        return false;
    if (rcc_is_spread(layer) || !(t->allowed & RCC_RECIPE_BIT(MAP_TILES)))
        return tiling_is_allowed(t, height, width) || tiling_is_allowed(t, layer->gaps[RCC_Y] + 1, width);
    return tiling_is_allowed(t, 1, width) || tiling_is_allowed(t, 1, 1);
}

bool rcc_conv_kind_is_covered(const struct rcc_geometry *layer, const struct rcc_conv_kind *kind,
                              uint64_t allowed_recipes)
{
    /* Packed lines of whole atoms let a tile start at any of them. */
    if (kind->input == RCC_PIXELS &&
        (layer->channels > RCC_MAX_PACKED_CHANNELS || layer->width * layer->channels % rcc_lanes(kind->in)))
        return false;
    return has_tiling(&(struct trial){layer, kind, allowed_recipes});
}

bool rcc_conv_is_covered(const struct rcc_geometry *layer, enum rcc_dtype dtype, uint64_t allowed_recipes)
{
    return rcc_conv_kind_is_covered(layer, &(struct rcc_conv_kind){dtype, dtype, .input = RCC_CUBE},
                                    allowed_recipes);
}

bool rcc_conv_takes_pixels(const struct rcc_geometry *layer, enum rcc_dtype dtype, uint64_t allowed_recipes)
{
    return rcc_conv_kind_is_covered(layer, &(struct rcc_conv_kind){dtype, dtype, .input = RCC_PIXELS},
                                    allowed_recipes);
}

bool rcc_stream_is_covered(enum rcc_dtype dtype, const struct rcc_epilogue *epilogue, bool x_per_channel,
                           uint64_t allowed_recipes)
{
    int64_t pixels = RCC_MAX_PER_CHANNEL_ROWS;
    struct rcc_port port = {.form = RCC_CUBE, .span = pixels, .width = 1};
    struct rcc_task task = {.kind = RCC_KIND_STREAM,
                            .in = dtype,
                            .out = dtype,
                            .geometry = rcc_elementwise_geometry(pixels, RCC_MIN_LUT_ELEMENTS / pixels),
                            .a = port,
                            .c = port,
                            .x = port,
                            .epilogue = *epilogue,
                            .x_per_channel = x_per_channel,
                            .loads_lut = epilogue->lut != NULL};
    return !(rcc_task_recipes(&task) & ~allowed_recipes);
}

bool rcc_spread_layer(struct rcc_geometry *layer, const int64_t output_pad[RCC_MAP_AXES])
{
    struct rcc_window *window = &layer->window;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        int64_t whole = rcc_window_extent(window, axis) - 1, *pad = window->pad;
        pad[axis] = whole - pad[axis];
        pad[RCC_MAP_AXES + axis] = whole - pad[RCC_MAP_AXES + axis] + output_pad[axis];
        if (window->stride[axis] > UINT8_MAX || rcc_min(pad[axis], pad[RCC_MAP_AXES + axis]) < 0)
            return false;
        layer->gaps[axis] = (uint8_t)(window->stride[axis] - 1);
        window->stride[axis] = 1;
    }
    return rcc_is_spread(layer);
}
