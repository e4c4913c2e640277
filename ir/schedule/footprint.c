#include "ir/schedule/task.h"

static struct rcc_region run_region(struct rcc_place at, int64_t bytes)
{
    return (struct rcc_region){at.buffer, 0, at.offset, bytes, 1, bytes};
}

static struct rcc_region tile_region(const struct rcc_port *port, enum rcc_dtype dtype, int64_t rows,
                                     int64_t cols)
{
    struct rcc_region region = {.buffer = port->at.buffer, .offset = port->at.offset};
    bool is_flat = port->form == RCC_FLAT;
    region.length = is_flat ? rcc_npu_bytes(dtype, cols) : rows * RCC_ATOM_BYTES;
    region.count = is_flat ? rows : cols / rcc_lanes(dtype);
    region.stride = is_flat ? rcc_npu_bytes(dtype, port->span) : port->span * RCC_ATOM_BYTES;
    bool is_contiguous = region.count == 1 || region.stride == region.length;
    return is_contiguous ? run_region(port->at, region.length * region.count) : region;
}

static struct rcc_region map_region(const struct rcc_port *port, enum rcc_dtype dtype, int64_t height,
                                    int64_t width, int64_t channels)
{
    int64_t pixels = (height - 1) * port->width + width;
    if (port->form == RCC_PIXELS)
        return run_region(port->at, rcc_npu_bytes(dtype, pixels * channels));
    return tile_region(port, dtype, pixels, rcc_round_up(channels, rcc_lanes(dtype)));
}

static void add_columns(const struct rcc_task *task, int64_t count, struct rcc_footprint *footprint)
{
    if (rcc_column_bytes(&task->epilogue))
        footprint->reads[footprint->read_count++] =
            run_region(task->columns, rcc_column_bytes(&task->epilogue) * count);
}

static struct rcc_footprint window_footprint(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    bool convolves = task->kind == RCC_KIND_CONV;
    int64_t written = convolves ? rcc_written_channels(g, task->in) : g->filters;
    struct rcc_footprint footprint = {
        .reads = {map_region(&task->a, task->in, g->height, g->width, g->channels)},
        .read_count = 1,
        .write = map_region(&task->c, task->out, rcc_output_height(g), rcc_output_width(g), written)};
    if (convolves)
        footprint.reads[footprint.read_count++] = run_region(task->weights, rcc_weight_bytes(g, task->in));
    if (task->epilogue.combine != RCC_ALONE)
        footprint.reads[footprint.read_count++] =
            map_region(&task->x, task->out, rcc_output_height(g), rcc_output_width(g), written);
    add_columns(task, written, &footprint);
    return footprint;
}

struct rcc_footprint rcc_task_footprint(const struct rcc_task *task)
{
    if (rcc_is_on_maps(task) && (task->kind != RCC_KIND_STREAM || rcc_is_notched_copy(task)))
        return window_footprint(task);
    struct rcc_footprint footprint = {
        .write = tile_region(&task->c, task->out, rcc_m(&task->geometry), rcc_n(&task->geometry))};
    /* The planner has cut the geometry to the tile's halo, and all of that is fetched. */
    footprint.reads[footprint.read_count++] =
        tile_region(&task->a, task->in, rcc_input_pixels(&task->geometry), task->geometry.channels);
    if (task->kind == RCC_KIND_CONV)
        footprint.reads[footprint.read_count++] = run_region(
            task->weights, rcc_npu_bytes(task->in, rcc_k(&task->geometry) * rcc_n(&task->geometry)));
    if (task->epilogue.combine != RCC_ALONE)
        footprint.reads[footprint.read_count++] =
            task->x_per_channel
                ? run_region(task->x.at, rcc_npu_bytes(task->out, rcc_n(&task->geometry)))
                : tile_region(&task->x, task->out, rcc_m(&task->geometry), rcc_n(&task->geometry));
    add_columns(task, rcc_n(&task->geometry), &footprint);
    return footprint;
}
