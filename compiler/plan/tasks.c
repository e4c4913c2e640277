/* Turns each block of a kernel into tasks, and chains them into jobs. */
#include <math.h>
#include <string.h>

#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"
#include "ir/schedule/recipes.h"

enum {
    MAX_ENTRY_TASKS = 500000,
    MAX_JOB_TASKS = 4095, /* the width of the PC's task count */
    /* rocket ends a job after 500 ms, and its stock clock is a fifth of the modelled one. */
    MAX_JOB_US = 20000,
    /* It also restarts the core for each task, which a model of rknpu leaves out. */
    MAX_ROCKET_JOB_TASKS = 3000,
};

struct tasking {
    struct rcc_planner *p;
    size_t task_count;
    struct rcc_stage *stage;
    int core;
    double job_us;
    const struct rcc_lut *job_lut;   /* that the job has loaded for later tasks */
    const struct rcc_storage *zeros; /* for such loads to copy */
};

/* One bit at a time, from a task of the same sizes and banks, as measured by gregordinary/rocket-userspace.
 */
static void set_reuse(const struct rcc_search *search, const struct rcc_task *before, struct rcc_task *task)
{
    if (!rcc_fills_cbuf_alike(before, task))
        return;
    struct rcc_task reusing = *task;
    reusing.data_reuse = rcc_reads_same_features(before, task);
    reusing.weight_reuse = !reusing.data_reuse && rcc_same_place(before->weights, task->weights);
    if (rcc_task_is_allowed(search, &reusing))
        *task = reusing;
}

static bool same_tables(const struct rcc_lut *a, const struct rcc_lut *b)
{
    return a == b || (a->offset == b->offset && a->minus_exp == b->minus_exp &&
                      !memcmp(a->tables, b->tables, sizeof a->tables));
}

static bool has_room(const struct tasking *t, const struct rcc_job *job)
{
    size_t most = t->p->schedule->target & RCC_TARGET_ROCKET ? MAX_ROCKET_JOB_TASKS : MAX_JOB_TASKS;
    return job->tasks.count + 1 < most && /* for a task and the load of its table */ t->job_us < MAX_JOB_US;
}

/* A board file's costs may shorten a job but not lengthen it: the bundle may also run on a slower board. */
static double cautious_us(const struct tasking *t, const struct rcc_task *task)
{
    struct rcc_machine usual = rcc_machine_for(t->p->schedule->target);
    return fmax(rcc_task_cost(&t->p->search->machine, task, RCC_CORES).total_us,
                rcc_task_cost(&usual, task, RCC_CORES).total_us);
}

static void push_task(struct tasking *t, struct rcc_job *job, struct rcc_task task)
{
    task.recipes |= rcc_task_recipes(&task);
    t->job_us += cautious_us(t, &task);
    t->task_count++;
    RCC_PUSH(&t->p->ctx->arena, &job->tasks, task);
}

/* The vendor loads a table with a task that copies one atom of int8. Ours lands where the table's first user
 * is about to write. */
static struct rcc_task table_load(struct tasking *t, const struct rcc_task *user)
{
    int64_t lanes = rcc_lanes(RCC_I8);
    if (!t->zeros)
        t->zeros = rcc_place_zeros(t->p);
    return (struct rcc_task){.kind = RCC_KIND_STREAM,
                             .in = RCC_I8,
                             .out = RCC_I8,
                             .geometry = rcc_elementwise_geometry(1, lanes),
                             .a = {{(uint32_t)t->zeros->id, 0}, RCC_FLAT, lanes, 0},
                             .c = {user->c.at, RCC_FLAT, lanes, 0},
                             .loads_lut = true,
                             .later_lut = user->epilogue.lut,
                             .node = user->node,
                             .recipes = RCC_RECIPE_BIT(CHAIN)};
}

static void append_task(struct tasking *t, struct rcc_task task)
{
    const struct rcc_search *search = t->p->search;
    struct rcc_job *job = t->stage->jobs.count ? &t->stage->jobs.items[t->stage->jobs.count - 1] : NULL;
    struct rcc_task *before = job && job->core == t->core ? &job->tasks.items[job->tasks.count - 1] : NULL;
    rcc_spare_table_load(search, &task);
    uint64_t chain =
        before && search->optimise ? rcc_chain_recipes(before, &task, search->allowed_recipes) : 0;
    if (chain && has_room(t, job)) {
        set_reuse(search, before, &task);
        task.recipes = chain;
    } else {
        RCC_PUSH(&t->p->ctx->arena, &t->stage->jobs, (struct rcc_job){.core = t->core});
        job = &t->stage->jobs.items[t->stage->jobs.count - 1];
        t->job_us = 0;
        t->job_lut = NULL;
    }
    if (task.loads_lut) {
        t->job_lut = NULL;
    } else if (task.epilogue.lut && !(t->job_lut && same_tables(task.epilogue.lut, t->job_lut))) {
        push_task(t, job, table_load(t, &task));
        t->job_lut = task.epilogue.lut;
    }
    push_task(t, job, task);
}

static void choose_ping_pong(const struct rcc_search *search, struct rcc_job *job)
{
    uint64_t needed = 0;
    for (size_t i = 0; i < job->tasks.count; i++)
        needed |= rcc_ping_pong_recipes(&job->tasks.items[i]);
    /* A task alone has nothing to gain, and so risks nothing. */
    job->ping_pong = !(needed & ~(job->tasks.count > 1 ? search->allowed_recipes : 0));
    for (size_t i = 0; job->ping_pong && i < job->tasks.count; i++)
        job->tasks.items[i].recipes |= rcc_ping_pong_recipes(&job->tasks.items[i]);
}

static struct rcc_place place_in(const struct rcc_view *view, int64_t batch, int64_t row, int64_t col)
{
    struct rcc_position position = rcc_view_matrix_start(view, batch);
    position.row += row;
    position.col += col;
    return (struct rcc_place){(uint32_t)view->storage->id, rcc_storage_offset(view->storage, position)};
}

static void locate(const struct rcc_kernel *kernel, struct rcc_position at, struct rcc_task *task)
{
    task->a.at = place_in(&kernel->a, at.batch, at.row, kernel->geometry.depthwise ? at.col : 0);
    task->c.at = place_in(&kernel->c, at.batch, at.row, at.col);
    if (kernel->kind == RCC_KIND_CONV)
        task->weights = place_in(&kernel->weights, at.batch, at.col, 0);
    if (kernel->x.storage)
        task->x.at = place_in(&kernel->x, at.batch, at.row, at.col);
    task->columns = rcc_columns_place(kernel, at.col);
    int64_t rows = rcc_last_dim(&kernel->c.shape, 2);
    task->node = kernel->node->name;
    task->first_row = at.batch * rows + at.row;
    task->first_k = kernel->first_k;
    task->first_col = kernel->first_col + at.col;
    task->valid_rows = rcc_max(0, rcc_min(rcc_m(&task->geometry), rows - at.row));
    task->valid_cols =
        rcc_max(0, rcc_min(rcc_n(&task->geometry), rcc_last_dim(&kernel->c.shape, 1) - at.col));
}

static bool admits(const struct tasking *t, const struct rcc_kernel *kernel, int64_t count)
{
    if ((int64_t)t->task_count + count > MAX_ENTRY_TASKS) {
        rcc_error(t->p->ctx, kernel->node->loc, "'%s' takes the graph past the limit of %d tasks",
                  kernel->node->name, MAX_ENTRY_TASKS);
        return rcc_hint(t->p->ctx, "compile it for a smaller batch, and run that several times");
    }
    return true;
}

static bool add_map_block(struct tasking *t, const struct rcc_kernel *kernel, const struct rcc_share *block)
{
    struct rcc_map_layer *layer = rcc_map_layer(t->p->search, kernel);
    const struct rcc_map_tiling *tiling =
        rcc_best_map_tiling(t->p->search, layer, block, t->p->assignments[kernel->id].block_count);
    int64_t count = rcc_map_task_count(block, tiling);
    if (!admits(t, kernel, count))
        return false;
    for (int64_t i = 0; i < count; i++) {
        struct rcc_map_task cut = rcc_map_task_at(layer, block, tiling, i);
        append_task(t, rcc_place_map_task(t->p, kernel, t->core, &cut));
    }
    return true;
}

static bool add_block(struct tasking *t, const struct rcc_kernel *kernel, const struct rcc_share *block)
{
    if (rcc_kernel_is_on_maps(kernel))
        return add_map_block(t, kernel, block);
    struct rcc_work work = rcc_planned_work(kernel);
    int64_t task_rows = t->p->assignments[kernel->id].task_rows;
    struct rcc_tiling tiling =
        rcc_block_tiling(t->p->search, &work, task_rows, block, t->p->assignments[kernel->id].block_count);
    int64_t per_tile = rcc_ceil_div(task_rows, tiling.rows), down = block->tiles.count * per_tile;
    int64_t across = rcc_ceil_div(block->cols.count, tiling.cols),
            count = block->batches.count * down * across;
    if (!admits(t, kernel, count))
        return false;
    for (int64_t i = 0; i < count; i++) {
        int64_t within = i % (down * across);
        int64_t y = tiling.cols_outer ? within % down : within / across,
                x = tiling.cols_outer ? within / down : within % across;
        int64_t row = y % per_tile * tiling.rows, col = x * tiling.cols;
        struct rcc_position at = {block->batches.first + i / (down * across),
                                  (block->tiles.first + y / per_tile) * task_rows + row,
                                  block->cols.first + col};
        struct rcc_range rows = {at.row, rcc_min(tiling.rows, task_rows - row)};
        struct rcc_task task = rcc_work_task(&work, task_rows, tiling.style, rows,
                                             rcc_min(tiling.cols, block->cols.count - col));
        locate(kernel, at, &task);
        append_task(t, task);
    }
    return true;
}

static bool waits_for_any(const struct rcc_assignment *assignment, const bool *is_held_back)
{
    for (size_t i = 0; i < assignment->waits.count; i++)
        if (is_held_back[assignment->waits.items[i].earlier->id])
            return true;
    return false;
}

/* What the kernels put in order so far leave behind. */
struct table_state {
    const struct rcc_lut *loaded;
    bool ran_alone;
};

/* On maps, tasks that are jobs of their own stay together, as each gap between them is one more job. */
static bool is_better_later(const struct rcc_planner *p, const struct rcc_kernel *kernel,
                            struct table_state state)
{
    bool runs_alone = p->assignments[kernel->id].runs_alone;
    if (rcc_kernel_is_on_maps(kernel) && (runs_alone || state.ran_alone))
        return runs_alone != state.ran_alone;
    return state.loaded && kernel->epilogue.lut && !same_tables(kernel->epilogue.lut, state.loaded);
}

/* Holds back a kernel that needs another table or job, and what depends on it, while later ones do not. */
static void group_by_table(const struct rcc_planner *p, rcc_kernel_list *kernels, bool *is_held_back)
{
    enum { MOST_HELD_BACK = 32 };
    struct table_state state = {0};
    for (size_t next = 0; next < kernels->count; next++) {
        struct rcc_kernel **list = &kernels->items[next];
        size_t held = 0, most = (size_t)rcc_min((int64_t)(kernels->count - next), MOST_HELD_BACK);
        while (held < most && (is_better_later(p, list[held], state) ||
                               waits_for_any(&p->assignments[list[held]->id], is_held_back)))
            is_held_back[list[held++]->id] = true;
        for (size_t i = 0; i < held; i++)
            is_held_back[list[i]->id] = false;
        struct rcc_kernel *chosen = list[held < most ? held : 0];
        memmove(list + 1, list, (held < most ? held : 0) * sizeof(struct rcc_kernel *));
        list[0] = chosen;
        state.loaded = chosen->epilogue.lut ? chosen->epilogue.lut : state.loaded;
        state.ran_alone = p->assignments[chosen->id].runs_alone;
    }
}

bool rcc_plan_tasks(struct rcc_planner *p)
{
    rcc_kernel_list *by_stage = RCC_NEW_ARRAY(&p->ctx->arena, rcc_kernel_list, p->entry->stages.count);
    for (size_t i = 0; i < p->program->kernels.count; i++)
        if (p->assignments[i].block_count)
            RCC_PUSH(&p->ctx->arena, &by_stage[p->assignments[i].stage], p->program->kernels.items[i]);
    struct tasking t = {.p = p};
    bool *is_held_back = RCC_NEW_ARRAY(&p->ctx->arena, bool, p->program->kernels.count);
    for (size_t s = 0; s < p->entry->stages.count; s++) {
        t.stage = &p->entry->stages.items[s];
        group_by_table(p, &by_stage[s], is_held_back);
        for (t.core = 0; t.core < RCC_CORES; t.core++) {
            for (size_t i = 0; i < by_stage[s].count; i++) {
                const struct rcc_kernel *kernel = by_stage[s].items[i];
                const struct rcc_assignment *assignment = &p->assignments[kernel->id];
                for (int b = 0; b < assignment->block_count; b++)
                    if (assignment->cores[b] == t.core && !add_block(&t, kernel, &assignment->blocks[b]))
                        return false;
            }
        }
        for (size_t j = 0; j < t.stage->jobs.count; j++)
            choose_ping_pong(p->search, &t.stage->jobs.items[j]);
    }
    return true;
}
