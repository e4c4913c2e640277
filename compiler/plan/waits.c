/* Finds which blocks of which kernels must follow each other. A matrix is written before it is read. A map
 * may be written in slices between its reads, and slices may share cache lines, so all its uses are compared.
 */
#include "compiler/plan/map_shares.h"
#include "compiler/plan/planner.h"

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
    if (view == &kernel->a && !geometry->depthwise)
        cols = (struct rcc_range){0, geometry->channels};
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

static void add_wait(struct rcc_planner *p, const struct rcc_kernel *kernel, const struct rcc_kernel *earlier,
                     unsigned meetings)
{
    RCC_PUSH(&p->ctx->arena, &p->assignments[kernel->id].waits, (struct rcc_wait){earlier, meetings});
}

static void wait_for_writer(struct rcc_planner *p, const struct rcc_kernel *kernel,
                            const struct rcc_view *view, const struct rcc_kernel *writer)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id], *theirs = &p->assignments[writer->id];
    unsigned meetings = 0;
    for (int i = 0; i < own->block_count && theirs->block_count; i++) {
        struct box read = box_of(p, kernel, view, &own->blocks[i]);
        for (int j = 0; j < theirs->block_count; j++) {
            struct box written = box_of(p, writer, &writer->c, &theirs->blocks[j]);
            meetings |= (unsigned)overlap(&read, &written) << (RCC_CORES * i + j);
        }
    }
    add_wait(p, kernel, writer, meetings);
}

/* What one kernel does with a map through one view. The host is one block. */
struct map_access {
    const struct rcc_kernel *kernel;
    bool is_written;
    int count;
    struct rcc_share boxes[RCC_CORES];
};

typedef RCC_VEC(struct map_access) access_list;

static struct map_access access_of(const struct rcc_planner *p, const struct rcc_kernel *kernel, size_t index)
{
    const struct rcc_assignment *own = &p->assignments[kernel->id];
    struct map_access access = {kernel, .count = own->block_count};
    const struct rcc_view *view = rcc_kernel_view(kernel, index, &access.is_written);
    for (int i = 0; i < own->block_count; i++)
        access.boxes[i] = rcc_touched_box(kernel, view, &own->blocks[i]);
    if (kernel->kind == RCC_KIND_HOST)
        access.boxes[access.count++] = rcc_host_box(&kernel->host.operands.items[index]);
    return access;
}

static void wait_for_uses(struct rcc_planner *p, const struct rcc_storage *map, const struct map_access *own,
                          const access_list *uses)
{
    const int *cores = p->assignments[own->kernel->id].cores;
    for (const struct map_access *use = uses->items; use && use < uses->items + uses->count; use++) {
        if (use->kernel == own->kernel || !(use->is_written || own->is_written))
            continue;
        unsigned meetings = 0;
        for (int i = 0; i < own->count; i++)
            for (int j = 0; j < use->count; j++)
                if (p->bands[map->id].is_banded ? cores[i] == p->assignments[use->kernel->id].cores[j]
                                                : rcc_boxes_meet(map, &own->boxes[i], &use->boxes[j]))
                    meetings |= 1U << (RCC_CORES * i + j);
        if (meetings)
            add_wait(p, own->kernel, use->kernel, meetings);
    }
}

static void make_blocks(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    struct rcc_assignment *own = &p->assignments[kernel->id];
    if (kernel->kind == RCC_KIND_HOST) {
        own->us = rcc_host_kernel_us(p, kernel);
    } else if (!rcc_kernel_is_on_maps(kernel)) {
        struct rcc_work work = rcc_planned_work(kernel);
        own->block_count = rcc_split_work(&work, own->task_rows, own->split, p->search->cores, own->blocks);
        own->us = rcc_split_us(p->search, &work, own->task_rows, own->split);
        for (int i = 0; i < own->block_count; i++)
            own->cores[i] = i;
    }
}

void rcc_plan_waits(struct rcc_planner *p)
{
    access_list *uses = RCC_NEW_ARRAY(&p->ctx->arena, access_list, p->program->storages.count);
    for (size_t i = 0; i < p->program->kernels.count; i++) {
        const struct rcc_kernel *kernel = p->program->kernels.items[i];
        if (kernel->is_removed)
            continue;
        make_blocks(p, kernel);
        bool is_written;
        const struct rcc_view *view;
        for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++) {
            const struct rcc_storage *storage = view->storage;
            if (storage->is_map && storage->writers.count) {
                struct map_access access = access_of(p, kernel, v);
                wait_for_uses(p, storage, &access, &uses[storage->id]);
                RCC_PUSH(&p->ctx->arena, &uses[storage->id], access);
                continue;
            }
            bool overwrites = kernel->kind == RCC_KIND_HOST && kernel->host.operands.items[v].index_count;
            for (size_t w = 0; (!is_written || overwrites) && w < storage->writers.count; w++)
                if (!storage->writers.items[w]->is_removed &&
                    (!is_written || storage->writers.items[w]->id < kernel->id))
                    wait_for_writer(p, kernel, view, storage->writers.items[w]);
        }
    }
}
