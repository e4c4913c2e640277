#include "compiler/cost/tiling.h"

#include <math.h>

#include "ir/schedule/cbuf.h"
#include "ir/schedule/recipes.h"

enum { MAX_PER_CHANNEL_COLS = 512 };

static uint64_t allowed_recipes(const struct rcc_options *options)
{
    uint64_t proven = options->proven_recipes & rcc_allowed_recipes(RCC_DERIVED, options->target);
    return (rcc_allowed_recipes(options->evidence, options->target) | proven) & ~options->refused_recipes;
}

struct rcc_search rcc_search_new(struct rcc_arena *arena, const struct rcc_options *options, int cores)
{
    return (struct rcc_search){
        .arena = arena,
        .machine = options->costs ? *options->costs : rcc_machine_for(options->target),
        .allowed_recipes = allowed_recipes(options),
        .lacks_recipes = options->refused_recipes != 0,
        .optimise = options->optimise,
        .avoids_overflow = options->avoids_overflow,
        .cores = cores,
        .host_tables = RCC_NEW(arena, struct rcc_map),
        /* rocket makes no buffer of 2 GiB, and rknpu before 0.9.7 puts one of over 1 GiB at the address 2
           GiB. An eighth of what lies above that is left for the buffers that are there already. */
        .domain_bytes = options->domain_bytes ? options->domain_bytes : INT64_C(7) << 28,
    };
}

static struct rcc_port port_of(enum rcc_form form, int64_t pitch, int64_t tile_rows,
                               enum rcc_port_style style, int64_t width)
{
    if (style == RCC_AS_FOLD)
        return (struct rcc_port){.form = RCC_CUBE, .span = tile_rows};
    if (style == RCC_AS_ONE_ROW)
        form = form == RCC_FLAT ? RCC_CUBE : RCC_FLAT;
    return (struct rcc_port){.form = form,
                             .span = form == RCC_CUBE ? tile_rows
                                     : tile_rows == 1 ? width
                                                      : pitch};
}

static void cut_to_tile(struct rcc_geometry *geometry, struct rcc_range rows, int64_t cols)
{
    struct rcc_halo halo = rcc_tile_halo(geometry, rows);
    geometry->height = halo.lines.count;
    geometry->window.pad[RCC_TOP] = halo.before;
    geometry->window.pad[RCC_BOTTOM] = halo.after;
    geometry->filters = cols;
    if (geometry->depthwise)
        geometry->channels = cols;
}

struct rcc_task rcc_work_task(const struct rcc_work *work, int64_t tile_rows, enum rcc_port_style style,
                              struct rcc_range rows, int64_t cols)
{
    struct rcc_task task = {.kind = work->kind,
                            .in = work->in,
                            .out = work->out,
                            .geometry = work->geometry,
                            .folds = style == RCC_AS_FOLD,
                            .takes_max = work->takes_max,
                            .epilogue = work->epilogue,
                            .loads_lut = work->epilogue.lut != NULL};
    cut_to_tile(&task.geometry, rows, cols);
    task.c = port_of(work->c_form, work->c_pitch, tile_rows, style, cols);
    if (work->kind != RCC_KIND_CONV) {
        task.a = task.x = task.c;
        task.x_per_channel = work->x_per_channel;
        if (work->kind == RCC_KIND_POOL)
            task.a.span = rcc_input_pixels(&work->geometry);
        return task;
    }
    if (task.folds) {
        task.geometry.width = task.geometry.height;
        task.geometry.height = 1;
    }
    task.a = port_of(work->a_form, work->a_pitch, tile_rows, style, work->geometry.channels);
    task.x = (struct rcc_port){.form = RCC_CUBE, .span = tile_rows};
    /* Every spare bank goes to the weights, where it can keep them resident. */
    task.data_banks = (int)rcc_min(rcc_data_banks_needed(&task), RCC_CBUF_BANKS);
    task.weight_banks = RCC_CBUF_BANKS - task.data_banks;
    return task;
}

bool rcc_task_is_allowed(const struct rcc_search *search, const struct rcc_task *task)
{
    return (search->optimise || !(task->data_reuse || task->weight_reuse)) &&
           !(rcc_task_recipes(task) & ~search->allowed_recipes);
}

void rcc_spare_table_load(const struct rcc_search *search, struct rcc_task *task)
{
    const uint64_t needed = RCC_RECIPE_BIT(TABLE_REUSE) | RCC_RECIPE_BIT(CHAIN);
    if (search->optimise && rcc_may_use_earlier_table(task) && !(needed & ~search->allowed_recipes))
        task->loads_lut = false;
}

bool rcc_may_chain(const struct rcc_search *search, const struct rcc_task *task)
{
    return search->optimise && rcc_chain_recipes(task, task, search->allowed_recipes);
}

double rcc_task_us(const struct rcc_search *search, const struct rcc_task *task)
{
    double start_us = rcc_may_chain(search, task) ? 0 : search->machine.submit_us;
    return start_us + rcc_task_cost(&search->machine, task, search->cores).total_us;
}

struct share {
    const struct rcc_search *search;
    const struct rcc_work *work;
    int64_t tile_rows, tiles, cols;
    enum rcc_port_style style;
    struct rcc_task
        *trial; /* of a convolution in this style. Changing it is much faster than making another */
};

enum kept { KEEPS_NOTHING, KEEPS_DATA, KEEPS_WEIGHTS };

/* Valid until the next call. */
static const struct rcc_task *trial_task(const struct share *share, int64_t cols, enum kept kept)
{
    struct rcc_task *task = share->trial;
    task->geometry.filters = cols;
    task->c = port_of(share->work->c_form, share->work->c_pitch, share->tile_rows, share->style, cols);
    task->data_reuse = kept == KEEPS_DATA;
    task->weight_reuse = kept == KEEPS_WEIGHTS;
    return task;
}

/* `count` like tasks in a row, all but the first with a reuse bit where it is allowed. */
static double run_us(const struct share *share, int64_t cols, int64_t count, bool keeps_weights)
{
    if (!cols)
        return 0;
    const struct rcc_task *task = trial_task(share, cols, KEEPS_NOTHING);
    if (!rcc_task_is_allowed(share->search, task))
        return INFINITY;
    double first_us = rcc_task_us(share->search, task);
    task = trial_task(share, cols, keeps_weights ? KEEPS_WEIGHTS : KEEPS_DATA);
    bool reuses = count > 1 && rcc_task_is_allowed(share->search, task) && rcc_may_chain(share->search, task);
    return first_us + (double)(count - 1) * (reuses ? rcc_task_us(share->search, task) : first_us);
}

static double matmul_us(const struct share *share, int64_t cols, bool cols_outer)
{
    int64_t full = share->cols / cols, rest = share->cols % cols;
    if (cols_outer)
        return (double)full * run_us(share, cols, share->tiles, true) +
               run_us(share, rest, share->tiles, true);
    return (double)share->tiles * (run_us(share, cols, full, false) + run_us(share, rest, 1, false));
}

/* The most filter groups that a task may take. A row-major result may be allowed only at its full width. */
static int64_t widest_task(const struct share *share, int64_t group, enum kept kept)
{
    int64_t low = 0,
            high = share->work->one_group_a_task ? 1 : rcc_min(share->cols, RCC_MAX_TASK_COLS) / group;
    for (int64_t groups = high; low < high; groups = (low + high + 1) / 2) {
        if (rcc_task_is_allowed(share->search, trial_task(share, groups * group, kept)))
            low = groups;
        else
            high = groups - 1;
    }
    return low;
}

/* Cutting columns costs only the tasks' starts and any features read again. So equal parts are best for each
 * count of parts, and more parts can pay only by dividing evenly, which lets the last one reuse the features.
 */
static void search_columns(const struct share *share, int64_t widest, bool cols_outer,
                           struct rcc_tiling *best)
{
    int64_t group = rcc_filter_group(share->work->in), groups = share->cols / group;
    if (!widest)
        return;
    const struct rcc_task *narrowest = trial_task(share, group, KEEPS_NOTHING);
    double fetch_us = rcc_task_cost(&share->search->machine, narrowest, share->search->cores).input_us;
    int64_t fewest = rcc_ceil_div(groups, widest);
    for (int64_t parts = fewest; parts <= groups; parts++) {
        int64_t cols = rcc_ceil_div(groups, parts) * group;
        double us = matmul_us(share, cols, cols_outer);
        if (us < best->us)
            *best = (struct rcc_tiling){share->tile_rows, cols, share->style, cols_outer, us};
        if (cols_outer || share->cols % cols == 0 ||
            (double)(parts + 1 - fewest) * share->search->machine.next_task_us > fetch_us)
            break;
    }
}

static void search_style(const struct share *share, struct rcc_tiling *best)
{
    int64_t group = rcc_filter_group(share->work->in), widest = widest_task(share, group, KEEPS_NOTHING);
    search_columns(share, widest, false, best);
    /* Features may be kept only beside weights that fit whole, and so in narrower tasks. */
    int64_t keeping = widest && widest * group < share->cols ? widest_task(share, group, KEEPS_DATA) : 0;
    if (keeping < widest)
        search_columns(share, keeping, false, best);
    if (share->tiles > 1)
        search_columns(share, widest_task(share, group, KEEPS_WEIGHTS), true, best);
}

static double stream_us(const struct share *share, int64_t rows, int64_t cols)
{
    if (!rows || !cols)
        return 0;
    struct rcc_task task =
        rcc_work_task(share->work, share->tile_rows, RCC_AS_STORED, (struct rcc_range){0, rows}, cols);
    rcc_spare_table_load(share->search, &task);
    return rcc_task_is_allowed(share->search, &task) ? rcc_task_us(share->search, &task) : INFINITY;
}

/* In atoms; 0 if a larger tile of a cube may also run as that cube. */
static int64_t own_line_limit(const struct share *share)
{
    if (share->work->epilogue.lut)
        return RCC_MAX_LUT_ATOMS;
    bool is_short =
        share->work->in == RCC_I32 && !(share->search->allowed_recipes & RCC_RECIPE_BIT(LONG_INT32));
    return is_short ? RCC_MAX_INT32_ATOMS : 0;
}

static int64_t widest_stream(const struct share *share, int64_t rows, int64_t line_cols)
{
    const struct rcc_work *work = share->work;
    if (work->kind == RCC_KIND_POOL)
        return RCC_MAX_TASK_COLS;
    if (work->x_per_channel)
        return MAX_PER_CHANNEL_COLS;
    bool runs_as_cube = work->c_form == RCC_CUBE && rows <= RCC_MAX_STREAM_ROWS && !own_line_limit(share);
    return runs_as_cube ? rcc_max(line_cols, RCC_MAX_STREAM_COLS) : line_cols;
}

/* The longest piece, up to `most` and in whole steps, that leaves no rest shorter than `least`. */
static int64_t longest_piece(int64_t total, int64_t most, int64_t step, int64_t least)
{
    int64_t piece = rcc_min(total, most);
    while (piece > step && total % piece && total % piece < least)
        piece -= step;
    return piece;
}

/* A task takes contiguous bytes: whole surfaces of a cube, whole rows of a row-major tile, or part of one
 * row. */
static struct rcc_tiling stream_tiling(const struct share *share)
{
    int64_t lanes = rcc_lanes(share->work->in), atoms = share->cols / lanes;
    int64_t rows = share->tile_rows, cols = share->cols;
    int64_t longest = own_line_limit(share) ? own_line_limit(share) : RCC_MAX_STREAM_ATOMS;
    int64_t fewest = share->work->epilogue.lut ? RCC_MIN_LUT_ELEMENTS : 0;
    if (share->work->c_form == RCC_FLAT && rows > 1) {
        if (cols != share->work->c_pitch)
            return (struct rcc_tiling){.us = INFINITY};
        rows = longest_piece(rows, rcc_max(1, longest / atoms), 1, rcc_ceil_div(fewest, cols));
    }
    cols = longest_piece(cols, widest_stream(share, rows, longest / rows * lanes), lanes,
                         rcc_ceil_div(fewest, rows));
    int64_t down = share->tile_rows / rows, across = share->cols / cols;
    double us = (double)down * ((double)across * stream_us(share, rows, cols) +
                                stream_us(share, rows, share->cols % cols)) +
                stream_us(share, share->tile_rows % rows, cols);
    return (struct rcc_tiling){rows, cols, RCC_AS_STORED, false, (double)share->tiles * us};
}

struct rcc_tiling rcc_best_tiling(const struct rcc_search *search, const struct rcc_work *work,
                                  int64_t tile_rows, int64_t tiles, int64_t cols)
{
    struct share share = {search, work, tile_rows, tiles, cols, .style = RCC_AS_STORED};
    if (work->kind != RCC_KIND_CONV)
        return stream_tiling(&share);
    struct rcc_tiling best = {.us = INFINITY};
    const bool applies[] = {[RCC_AS_STORED] = true,
                            [RCC_AS_ONE_ROW] = tile_rows == 1,
                            [RCC_AS_FOLD] =
                                work->a_form == RCC_CUBE && work->c_form == RCC_CUBE && work->in == RCC_I8};
    for (share.style = RCC_AS_STORED; share.style <= RCC_AS_FOLD; share.style++) {
        if (!applies[share.style])
            continue;
        struct rcc_task trial =
            rcc_work_task(work, tile_rows, share.style, (struct rcc_range){0, tile_rows}, cols);
        share.trial = &trial;
        search_style(&share, &best);
    }
    return best;
}
