/* Puts each kernel in a stage. Only the end of a stage orders the cores and the host against each other, so a
 * kernel joins its producer's stage only if each of its blocks reads what its own core wrote. */
#include <math.h>

#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"

struct stage_load {
    double core_us[RCC_CORES];
    unsigned weights_home;
};

struct staging {
    struct rcc_planner *p;
    RCC_VEC(struct stage_load) loads;
};

/* The corners of a box in a storage, both inside it. */
struct box {
    struct rcc_position low, high;
};

/* The rows and columns that a block takes of one of its kernel's views. */
static struct box box_of(const struct rcc_planner *p, const struct rcc_kernel *kernel,
                         const struct rcc_view *view, const struct rcc_share *block)
{
    const struct rcc_geometry *geometry = &kernel->geometry;
    int64_t task_rows = p->assignments[kernel->id].task_rows;
    struct rcc_range rows = {block->tiles.first * task_rows, block->tiles.count * task_rows},
                     cols = block->cols;
    if (view == &kernel->a) {
        struct rcc_range lines = rcc_tile_halo(geometry, rows).lines;
        rows = (struct rcc_range){lines.first * geometry->width, lines.count * geometry->width};
        cols = geometry->depthwise ? cols : (struct rcc_range){0, geometry->channels};
    }
    struct box box = {{INT64_MAX, rows.first, INT64_MAX}, {0, rows.first + rows.count - 1, 0}};
    for (int64_t i = 0; i < block->batches.count; i++) {
        struct rcc_position start = rcc_view_matrix_start(view, block->batches.first + i);
        box.low.batch = rcc_min(box.low.batch, start.batch);
        box.high.batch = rcc_max(box.high.batch, start.batch);
        box.low.col = rcc_min(box.low.col, start.col + cols.first);
        box.high.col = rcc_max(box.high.col, start.col + cols.first + cols.count - 1);
    }
    return box;
}

static bool overlap(const struct box *a, const struct box *b)
{
    return a->low.batch <= b->high.batch && b->low.batch <= a->high.batch && a->low.row <= b->high.row &&
           b->low.row <= a->high.row && a->low.col <= b->high.col && b->low.col <= a->high.col;
}

/* Raises earliest[turn], where turn is how far the kernel's blocks are rotated over the cores. */
static void wait_for(const struct rcc_planner *p, const struct rcc_kernel *kernel,
                     const struct rcc_view *view, const struct rcc_kernel *writer, size_t *earliest)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id], *theirs = &p->assignments[writer->id];
    int cores = p->search->cores;
    if (kernel->kind == RCC_KIND_HOST || writer->kind == RCC_KIND_HOST) {
        size_t stage = theirs->stage + (kernel->kind != writer->kind);
        for (int turn = 0; turn < cores; turn++)
            earliest[turn] = earliest[turn] > stage ? earliest[turn] : stage;
        return;
    }
    for (int i = 0; i < own->block_count; i++) {
        struct box read = box_of(p, kernel, view, &own->blocks[i]);
        for (int j = 0; j < theirs->block_count; j++) {
            struct box written = box_of(p, writer, &writer->c, &theirs->blocks[j]);
            for (int turn = 0; turn < cores && overlap(&read, &written); turn++) {
                size_t stage = theirs->stage + ((i + turn) % cores != theirs->cores[j]);
                earliest[turn] = earliest[turn] > stage ? earliest[turn] : stage;
            }
        }
    }
}

static struct stage_load *load_of(struct staging *s, size_t stage)
{
    while (s->loads.count <= stage)
        RCC_PUSH(&s->p->ctx->arena, &s->loads, (struct stage_load){0});
    return &s->loads.items[stage];
}

static double busiest_core_us(struct staging *s, size_t stage, int block_count, int turn)
{
    double busiest = 0;
    for (int i = 0; i < block_count; i++)
        busiest = fmax(busiest, load_of(s, stage)->core_us[(i + turn) % s->p->search->cores]);
    return busiest;
}

/* On rknpu, cores that fetched weights from different buffers at once gave wrong results and crashed
 * Linux (oRKLLM/ork-driver). Only the end of a stage keeps them from drifting apart. */
static unsigned weights_home(const struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    bool matters = kernel->kind == RCC_KIND_CONV && p->schedule->target & RCC_TARGET_RKNPU;
    return matters ? 1U << kernel->weights.storage->home : 0;
}

static void assign(struct staging *s, const struct rcc_kernel *kernel)
{
    struct rcc_planner *p = s->p;
    struct rcc_assignment *own = &p->assignments[kernel->id];
    int cores = p->search->cores;
    if (kernel->kind == RCC_KIND_HOST) {
        own->us = rcc_host_kernel_us(p, kernel);
    } else {
        struct rcc_work work = rcc_planned_work(kernel);
        own->block_count = rcc_split_work(&work, own->task_rows, own->split, cores, own->blocks);
        own->us = rcc_split_us(p->search, &work, own->task_rows, own->split);
    }
    size_t floor = kernel->after ? p->assignments[kernel->after->id].stage + 1 : 0,
           earliest[RCC_CORES] = {floor, floor, floor};
    bool is_written;
    const struct rcc_view *view;
    for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++)
        for (size_t w = 0; !is_written && w < view->storage->writers.count; w++)
            if (!view->storage->writers.items[w]->is_removed)
                wait_for(p, kernel, view, view->storage->writers.items[w], earliest);

    own->weights_home = weights_home(p, kernel);
    for (int turn = 0; own->weights_home && turn < cores; turn++)
        while (load_of(s, earliest[turn])->weights_home & ~own->weights_home)
            earliest[turn]++;

    int best = 0;
    for (int turn = 1; turn < cores; turn++)
        if (earliest[turn] < earliest[best] ||
            (earliest[turn] == earliest[best] &&
             busiest_core_us(s, earliest[turn], own->block_count, turn) <
                 busiest_core_us(s, earliest[best], own->block_count, best)))
            best = turn;
    own->stage = earliest[best];
    struct stage_load *load = load_of(s, own->stage);
    load->weights_home |= own->weights_home;
    for (int i = 0; i < own->block_count; i++) {
        own->cores[i] = (i + best) % cores;
        load->core_us[own->cores[i]] += own->us;
    }
}

void rcc_plan_stages(struct rcc_planner *p)
{
    struct staging s = {.p = p};
    for (size_t i = 0; i < p->program->kernels.count; i++)
        if (!p->program->kernels.items[i]->is_removed)
            assign(&s, p->program->kernels.items[i]);
    for (size_t i = 0; i < s.loads.count; i++)
        RCC_PUSH(&p->ctx->arena, &p->entry->stages, (struct rcc_stage){0});
}
