#include "compiler/cost/map_tiling.h"

#include <math.h>

#include "ir/schedule/cbuf.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"

static struct rcc_port map_port(const struct rcc_storage *map)
{
    if (!map)
        return (struct rcc_port){0};
    return (struct rcc_port){.form = map->form, .span = map->rows, .width = map->width};
}

/* A direct convolution runs with whole groups of filters, so that it writes zeros past the real ones. */
static struct rcc_map_layer new_layer(const struct rcc_kernel *kernel)
{
    const struct rcc_geometry *g = &kernel->geometry;
    struct rcc_map_layer layer = {.whole = {.kind = kernel->kind,
                                            .in = kernel->a.storage->dtype,
                                            .out = kernel->c.storage->dtype,
                                            .geometry = *g,
                                            .a = map_port(kernel->a.storage),
                                            .c = map_port(kernel->c.storage),
                                            .x = map_port(kernel->x.storage),
                                            .takes_max = kernel->takes_max,
                                            .x_per_channel = kernel->x_per_channel,
                                            .epilogue = kernel->epilogue,
                                            .loads_lut = kernel->epilogue.lut != NULL},
                                  .line_unit = g->gaps[RCC_Y] + 1};
    int64_t lanes = rcc_lanes(layer.whole.out);
    layer.filter_unit = kernel->kind == RCC_KIND_CONV ? rcc_output_group(g, layer.whole.in) : lanes;
    layer.all = (struct rcc_share){{0, 1},
                                   {0, rcc_output_height(g)},
                                   {0, rcc_round_up(g->filters, g->depthwise ? lanes : layer.filter_unit)}};
    return layer;
}

/* A share, as ranges of the result that are cut at multiples of a unit. */
struct block {
    const struct rcc_map_layer *layer;
    struct rcc_range ranges[RCC_CUT_COUNT];
    int64_t unit[RCC_CUT_COUNT];
};

/* Its tasks are notched copies. Each takes a run of the input, and writes one of that run's repeats: so its
 * rows are the input's pixels or lines, and its columns are the repeats. */
static bool repeats_pixels(const struct rcc_map_layer *layer)
{
    return layer->whole.kind == RCC_KIND_STREAM && rcc_is_spread(&layer->whole.geometry);
}

static struct block block_of(const struct rcc_map_layer *layer, const struct rcc_share *share)
{
    int64_t width = layer->whole.c.width;
    struct block block = {
        layer, {share->tiles, {0, width}, share->cols}, {layer->line_unit, 1, layer->filter_unit}};
    if (repeats_pixels(layer)) {
        const struct rcc_geometry *g = &layer->whole.geometry;
        int64_t runs = g->gaps[RCC_X] ? g->width : 1;
        block.ranges[RCC_CUT_ROWS] = (struct rcc_range){share->tiles.first / layer->line_unit * runs,
                                                        share->tiles.count / layer->line_unit * runs};
        block.ranges[RCC_CUT_COLS].count = rcc_window_taps(&g->window);
        block.unit[RCC_CUT_ROWS] = 1;
    } else if (layer->whole.kind == RCC_KIND_STREAM) {
        block.ranges[RCC_CUT_ROWS] =
            (struct rcc_range){share->tiles.first * width, share->tiles.count * width};
        block.ranges[RCC_CUT_COLS].count = 1;
    }
    return block;
}

static int64_t units_of(const struct block *block, enum rcc_cut cut)
{
    return rcc_ceil_div(block->ranges[cut].count, block->unit[cut]);
}

static struct rcc_range units_at(const struct block *block, enum rcc_cut cut, int64_t first, int64_t count)
{
    struct rcc_range whole = block->ranges[cut];
    first *= block->unit[cut];
    return (struct rcc_range){whole.first + first, rcc_min(count * block->unit[cut], whole.count - first)};
}

static struct rcc_range part_at(const struct block *block, enum rcc_cut cut, int64_t parts, int64_t index)
{
    int64_t units = units_of(block, cut), least = units / parts, larger = units % parts;
    return units_at(block, cut, index * least + rcc_min(index, larger), least + (index < larger));
}

static struct rcc_map_tile notched_copy(const struct rcc_map_layer *layer,
                                        const struct rcc_range at[RCC_CUT_COUNT], struct rcc_task *task)
{
    const struct rcc_geometry *g = &layer->whole.geometry;
    struct rcc_range runs = at[RCC_CUT_ROWS];
    task->a.width = g->gaps[RCC_X] ? 1 : g->width;
    task->c.width = task->a.width * rcc_window_taps(&g->window);
    task->geometry = rcc_elementwise_geometry(runs.count, at[RCC_CUT_FILTERS].count);
    task->geometry.width = task->a.width;
    return (struct rcc_map_tile){task->geometry, runs.first * task->a.width,
                                 runs.first * task->c.width + at[RCC_CUT_COLS].first * task->a.width};
}

/* Gives a copy of the layer's whole task the sizes of a tile. Changing one is much faster than making it. */
static struct rcc_map_tile resize(const struct rcc_map_layer *layer, const struct rcc_range at[RCC_CUT_COUNT],
                                  struct rcc_task *task)
{
    if (repeats_pixels(layer))
        return notched_copy(layer, at, task);
    struct rcc_range rows = at[RCC_CUT_ROWS];
    struct rcc_map_tile tile =
        task->kind == RCC_KIND_STREAM
            ? (struct rcc_map_tile){rcc_elementwise_geometry(rows.count, 0), rows.first, rows.first}
            : rcc_cut_map_tile(task->kind, &layer->whole.geometry, rows, at[RCC_CUT_COLS]);
    task->geometry = tile.geometry;
    if (layer->skips_lines) {
        task->a.width = layer->whole.a.width * tile.geometry.window.stride[RCC_Y];
        task->geometry.height = rows.count;
        task->geometry.window.stride[RCC_Y] = 1;
    }
    task->geometry.filters = at[RCC_CUT_FILTERS].count;
    if (task->geometry.depthwise)
        task->geometry.channels = task->geometry.filters;
    if (task->kind == RCC_KIND_CONV)
        rcc_share_banks(task);
    return tile;
}

/* Windows one line tall leave lines out between their strides. Those are not fetched if the task takes its
 * input for a column tile of a map whose lines are that many times as long. */
static void try_skipping_lines(const struct rcc_search *search, struct rcc_map_layer *layer)
{
    const struct rcc_geometry *g = &layer->whole.geometry;
    const struct rcc_window *w = &g->window;
    if (layer->whole.kind != RCC_KIND_CONV || w->size[RCC_Y] > 1 || w->stride[RCC_Y] == 1 ||
        w->pad[RCC_TOP] || w->pad[RCC_BOTTOM])
        return;
    struct rcc_task task = layer->whole;
    layer->skips_lines = true;
    resize(layer, (struct rcc_range[]){{0, 1}, {0, 1}, {0, layer->filter_unit}}, &task);
    layer->skips_lines = rcc_task_is_allowed(search, &task);
}

struct rcc_map_layer *rcc_map_layer(struct rcc_search *search, const struct rcc_kernel *kernel)
{
    struct {
        struct rcc_geometry geometry;
        int64_t traits[7];
    } key = {kernel->geometry,
             {kernel->kind, kernel->a.storage->dtype, kernel->c.storage->dtype, kernel->a.storage->form,
              kernel->takes_max, kernel->x_per_channel, rcc_epilogue_signature(&kernel->epilogue)}};
    struct rcc_map_layer *layer = rcc_map_get(&search->map_layers, &key, sizeof key);
    if (!layer) {
        layer = RCC_NEW(search->arena, struct rcc_map_layer);
        *layer = new_layer(kernel);
        try_skipping_lines(search, layer);
        rcc_map_put(search->arena, &search->map_layers, &key, sizeof key, layer);
    }
    return layer;
}

struct rcc_map_task rcc_map_task_at(const struct rcc_map_layer *layer, const struct rcc_share *share,
                                    const struct rcc_map_tiling *tiling, int64_t index)
{
    struct block block = block_of(layer, share);
    const int64_t *parts = tiling->parts;
    int64_t places = rcc_map_task_count(share, tiling) / parts[RCC_CUT_FILTERS];
    int64_t filter = tiling->filters_outer ? index / places : index % parts[RCC_CUT_FILTERS];
    int64_t place = tiling->filters_outer ? index % places : index / parts[RCC_CUT_FILTERS];
    int64_t image = share->batches.first + place % share->batches.count;
    place /= share->batches.count;
    const struct rcc_range at[] = {
        part_at(&block, RCC_CUT_ROWS, parts[RCC_CUT_ROWS], place % parts[RCC_CUT_ROWS]),
        part_at(&block, RCC_CUT_COLS, parts[RCC_CUT_COLS], place / parts[RCC_CUT_ROWS]),
        part_at(&block, RCC_CUT_FILTERS, parts[RCC_CUT_FILTERS], filter)};
    struct rcc_map_task out = {.task = layer->whole};
    struct rcc_map_tile tile = resize(layer, at, &out.task);
    out.output = (struct rcc_position){image, tile.first_output, at[RCC_CUT_FILTERS].first};
    out.input = (struct rcc_position){image, tile.first_input, tile.geometry.depthwise ? out.output.col : 0};
    return out;
}

struct trial {
    struct rcc_search search; /* with the busy cores */
    struct block block;
    int64_t images;
    struct rcc_task task;
    struct rcc_map_tiling best;
};

/* Neighbouring parts that make like tasks. */
struct series {
    struct rcc_range first;
    int64_t count;
};

/* The series that starts at a part. Only parts at a map's edge differ in more than their size. */
static struct series series_at(const struct block *block, enum rcc_cut cut, int64_t parts, int64_t index)
{
    const struct rcc_geometry *g = &block->layer->whole.geometry;
    struct series series = {part_at(block, cut, parts, index), 1};
    bool has_edges = cut != RCC_CUT_FILTERS && block->layer->whole.kind != RCC_KIND_STREAM;
    enum rcc_map_axis axis = cut == RCC_CUT_ROWS ? RCC_Y : RCC_X;
    struct rcc_halo own = rcc_input_lines(&g->window, axis, rcc_spread_lines(g, axis), series.first);
    for (; index + series.count < parts; series.count++) {
        struct rcc_range next = part_at(block, cut, parts, index + series.count);
        struct rcc_halo halo = rcc_input_lines(&g->window, axis, rcc_spread_lines(g, axis), next);
        if (next.count != series.first.count ||
            (has_edges && (halo.before != own.before || halo.after != own.after)))
            break;
    }
    return series;
}

/* `count` like tasks, in runs of `run` that have a reuse bit on all but the first where it is allowed. */
static double like_tasks_us(struct trial *t, int64_t count, int64_t run, bool keeps_weights)
{
    struct rcc_task *task = &t->task;
    if (!rcc_task_is_allowed(&t->search, task))
        return INFINITY;
    double first_us = rcc_task_us(&t->search, task), later_us = first_us;
    if (run > 1 && task->kind == RCC_KIND_CONV && rcc_may_chain(&t->search, task)) {
        *(keeps_weights ? &task->weight_reuse : &task->data_reuse) =
            !task->geometry.depthwise || keeps_weights;
        later_us = rcc_task_is_allowed(&t->search, task) ? rcc_task_us(&t->search, task) : first_us;
        task->weight_reuse = task->data_reuse = false;
    }
    int64_t runs = count / run;
    return (double)runs * first_us + (double)(count - runs) * later_us;
}

static double tiling_us(struct trial *t, const int64_t parts[RCC_CUT_COUNT], bool filters_outer)
{
    double us = 0;
    struct series y, x, f;
    for (int64_t row = 0; row < parts[RCC_CUT_ROWS]; row += y.count) {
        y = series_at(&t->block, RCC_CUT_ROWS, parts[RCC_CUT_ROWS], row);
        for (int64_t col = 0; col < parts[RCC_CUT_COLS]; col += x.count) {
            x = series_at(&t->block, RCC_CUT_COLS, parts[RCC_CUT_COLS], col);
            for (int64_t filter = 0; filter < parts[RCC_CUT_FILTERS]; filter += f.count) {
                f = series_at(&t->block, RCC_CUT_FILTERS, parts[RCC_CUT_FILTERS], filter);
                resize(t->block.layer, (struct rcc_range[]){y.first, x.first, f.first}, &t->task);
                us += like_tasks_us(t, t->images * y.count * x.count * f.count,
                                    filters_outer ? t->images * y.count : f.count, filters_outer);
                if (isinf(us))
                    return us;
            }
        }
    }
    return us;
}

/* Returns its time in the better order. */
static double try_tiling(struct trial *t, int64_t down, int64_t across, int64_t deep)
{
    if (repeats_pixels(t->block.layer))
        across = units_of(&t->block, RCC_CUT_COLS);
    struct rcc_map_tiling tiling = {{down, across, deep}, .filters_outer = true};
    tiling.us = tiling_us(t, tiling.parts, true);
    if (isfinite(tiling.us) && deep > 1 && !t->task.geometry.depthwise) {
        double us = tiling_us(t, tiling.parts, false);
        tiling.filters_outer = tiling.us <= us;
        tiling.us = fmin(tiling.us, us);
    }
    if (tiling.us < t->best.us)
        t->best = tiling;
    return tiling.us;
}

/* True if a tile of these many units, in the middle where it fetches most, is not too large. */
static bool fits(struct trial *t, const int64_t units[RCC_CUT_COUNT])
{
    struct rcc_range at[RCC_CUT_COUNT];
    for (enum rcc_cut cut = RCC_CUT_ROWS; cut < RCC_CUT_COUNT; cut++)
        at[cut] =
            units_at(&t->block, cut, cut == RCC_CUT_FILTERS ? 0 : (units_of(&t->block, cut) - units[cut]) / 2,
                     units[cut]);
    resize(t->block.layer, at, &t->task);
    const struct rcc_geometry *g = &t->task.geometry;
    bool is_too_small = t->task.epilogue.lut && rcc_m(g) * rcc_n(g) < RCC_MIN_LUT_ELEMENTS;
    return is_too_small || rcc_task_is_allowed(&t->search, &t->task);
}

/* The fewest parts along one axis, for tiles of so many units along the others; 0 if none fits. */
static int64_t fewest_parts(struct trial *t, enum rcc_cut cut, int64_t rows, int64_t cols, int64_t filters)
{
    int64_t units[] = {rows, cols, filters}, all = units_of(&t->block, cut), low = 0, high = all;
    for (units[cut] = high; low < high; units[cut] = (low + high + 1) / 2) {
        if (fits(t, units))
            low = units[cut];
        else
            high = units[cut] - 1;
    }
    return low ? rcc_ceil_div(all, low) : 0;
}

/* More rows of tiles than are needed can pay by leaving the weights banks enough to stay. */
static double search_rows(struct trial *t, int64_t across, int64_t deep)
{
    int64_t all = units_of(&t->block, RCC_CUT_ROWS);
    int64_t fewest = fewest_parts(t, RCC_CUT_ROWS, 0, rcc_ceil_div(units_of(&t->block, RCC_CUT_COLS), across),
                                  rcc_ceil_div(units_of(&t->block, RCC_CUT_FILTERS), deep));
    double least = INFINITY;
    for (int64_t down = fewest; down && down <= rcc_min(all, fewest + 2); down++) {
        double us = try_tiling(t, down, across, deep);
        if (isfinite(least) && us >= least)
            break;
        least = us;
        if (t->task.kind != RCC_KIND_CONV && isfinite(us))
            break;
    }
    return least;
}

/* The next count of parts that is worth a trial; above `units` after the last. */
static int64_t more_parts(int64_t parts, int64_t units)
{
    return parts == units ? units + 1 : rcc_min(units, parts + 1 + parts / 3);
}

/* Narrower tiles are taller, and so can fetch less halo. */
static double search_columns(struct trial *t, int64_t deep)
{
    int64_t all = units_of(&t->block, RCC_CUT_COLS);
    int64_t across =
        fewest_parts(t, RCC_CUT_COLS, 1, 0, rcc_ceil_div(units_of(&t->block, RCC_CUT_FILTERS), deep));
    double least = INFINITY;
    for (; across && across <= all; across = more_parts(across, all)) {
        double us = search_rows(t, across, deep);
        if (isfinite(least) && us >= least)
            break;
        least = us;
    }
    return least;
}

/* Fewer filters let depthwise tiles be taller, and the weights of others stay in the CBUF. */
static void search_filters(struct trial *t)
{
    const struct rcc_task *whole = &t->block.layer->whole;
    int64_t all = units_of(&t->block, RCC_CUT_FILTERS);
    int64_t weight_bytes =
        whole->kind != RCC_KIND_CONV
            ? 0
            : rcc_filter_offset(&whole->geometry, whole->in, all * t->block.unit[RCC_CUT_FILTERS]);
    double least = INFINITY;
    for (int64_t deep = 1; deep <= all; deep = more_parts(deep, all)) {
        double us = search_columns(t, deep);
        bool may_yet_stay = rcc_is_unit_window(&whole->geometry.window) &&
                            weight_bytes / deep > RCC_CBUF_BANKS / 2 * (int64_t)RCC_BANK_BYTES;
        if (isfinite(least) && us >= least && !may_yet_stay)
            break;
        least = fmin(least, us);
    }
}

static struct trial start_trial(const struct rcc_search *search, const struct rcc_map_layer *layer,
                                const struct rcc_share *share, int busy_cores)
{
    struct trial t = {*search, block_of(layer, share), share->batches.count, layer->whole, {.us = INFINITY}};
    t.search.cores = busy_cores;
    rcc_spare_table_load(search, &t.task);
    return t;
}

struct rcc_map_tiling rcc_finer_map_tiling(const struct rcc_search *search, const struct rcc_map_layer *layer,
                                           const struct rcc_share *share, int busy_cores,
                                           const struct rcc_map_tiling *tiling)
{
    struct trial t = start_trial(search, layer, share, busy_cores);
    const int64_t *parts = tiling->parts;
    for (enum rcc_cut cut = RCC_CUT_ROWS; cut < RCC_CUT_COUNT; cut++)
        if (parts[cut] < units_of(&t.block, cut))
            try_tiling(&t, parts[RCC_CUT_ROWS] + (cut == RCC_CUT_ROWS),
                       parts[RCC_CUT_COLS] + (cut == RCC_CUT_COLS),
                       parts[RCC_CUT_FILTERS] + (cut == RCC_CUT_FILTERS));
    return t.best;
}

static struct rcc_map_tiling find_tiling(const struct rcc_search *search, const struct rcc_map_layer *layer,
                                         const struct rcc_share *share, int busy_cores)
{
    struct trial t = start_trial(search, layer, share, busy_cores);
    if (isinf(try_tiling(&t, 1, 1, 1)) || t.images > 1)
        search_filters(&t);
    /* The tilings that rcc_conv_is_covered promises. */
    int64_t rows = units_of(&t.block, RCC_CUT_ROWS), filters = units_of(&t.block, RCC_CUT_FILTERS);
    if (isinf(t.best.us) && t.task.kind == RCC_KIND_CONV && isinf(try_tiling(&t, 1, 1, filters)) &&
        isinf(try_tiling(&t, rows, 1, filters)))
        try_tiling(&t, rows, units_of(&t.block, RCC_CUT_COLS), filters);
    t.best.runs_alone = !rcc_may_chain(search, &t.task);
    return t.best;
}

const struct rcc_map_tiling *rcc_best_map_tiling(struct rcc_search *search, struct rcc_map_layer *layer,
                                                 const struct rcc_share *share, int busy_cores)
{
    const struct rcc_geometry *g = &layer->whole.geometry;
    struct rcc_halo halo = rcc_input_lines(&g->window, RCC_Y, rcc_spread_lines(g, RCC_Y), share->tiles);
    const int64_t key[] = {share->batches.count, share->tiles.count, share->cols.count,
                           halo.before,          halo.after,         busy_cores};
    struct rcc_map_tiling *tiling = rcc_map_get(&layer->tilings, key, sizeof key);
    if (!tiling) {
        tiling = RCC_NEW(search->arena, struct rcc_map_tiling);
        *tiling = find_tiling(search, layer, share, busy_cores);
        rcc_map_put(search->arena, &layer->tilings, key, sizeof key, tiling);
    }
    return tiling;
}
