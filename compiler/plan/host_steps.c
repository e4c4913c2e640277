/* Turns host kernels into steps over buffers. */
#include <stdlib.h>
#include <string.h>

#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"
#include "ir/host/map_pass.h"

enum { MAX_NAMED_NODES = 6 };

typedef RCC_VEC(struct rcc_region) region_list;

static struct rcc_operand make_operand(const struct rcc_host_access *access)
{
    const struct rcc_view *view = &access->view;
    const struct rcc_storage *storage = view->storage;
    int64_t rows = storage->stored_rows;
    struct rcc_operand operand = {
        .buffer = storage->at.buffer,
        .dtype = (uint16_t)storage->dtype,
        .is_written = access->is_written,
        .is_nibbles = storage->dtype == RCC_I4 && storage->arrangement != RCC_DENSE,
        .offset = storage->at.offset,
        .layout = rcc_storage_layout(storage),
        .first_row = view->first.batch * rows + view->first.row,
        .first_col = view->first.col,
        .index_row_step = access->index_step.batch * rows + access->index_step.row,
        .index_col_step = access->index_step.col,
        .index_count = access->index_count,
    };
    for (int d = 0; d < view->shape.rank; d++) {
        operand.row_step[d] = view->step[d].batch * rows + view->step[d].row;
        operand.col_step[d] = view->step[d].col;
    }
    return operand;
}

/* Tasks read spare elements too: they must be written, and zero where a matmul sums over them. */
static void clear_spare(struct rcc_arena *arena, const struct rcc_storage *storage, region_list *clears)
{
    int64_t rows = storage->repeats_rows ? storage->stored_rows : storage->rows;
    int64_t bytes = rcc_storage_bytes(storage), matrix_bytes = bytes / storage->batches;
    struct rcc_layout layout = rcc_storage_layout(storage);
    int64_t tile_bytes = rcc_npu_bytes(storage->dtype, layout.row_block_stride);
    struct rcc_region region = {.buffer = storage->at.buffer};
    if (storage->cols != storage->stored_cols) {
        int64_t col = storage->cols / RCC_K_BLOCK * RCC_K_BLOCK;
        int64_t start = rcc_storage_offset(storage, (struct rcc_position){.col = col});
        region = (struct rcc_region){
            region.buffer, 0, storage->at.offset + start, tile_bytes - start, bytes / tile_bytes, tile_bytes};
        RCC_PUSH(arena, clears, region);
    }
    if (rows == storage->stored_rows)
        return;
    /* A cube's spare rows are a short run in each surface of its last tile. */
    int64_t surface_bytes = layout.row_block * RCC_ATOM_BYTES, surfaces = tile_bytes / surface_bytes;
    bool is_one_tile = tile_bytes == matrix_bytes;
    if (storage->arrangement == RCC_TILED && storage->form == RCC_CUBE &&
        storage->stored_rows - rows < layout.row_block && (is_one_tile || storage->batches == 1)) {
        int64_t start = rcc_storage_offset(storage, (struct rcc_position){.row = rows});
        region = (struct rcc_region){region.buffer,
                                     0,
                                     storage->at.offset + start,
                                     (storage->stored_rows - rows) * RCC_ATOM_BYTES,
                                     surfaces * storage->batches,
                                     surface_bytes};
    } else {
        int64_t start = rows / layout.row_block * tile_bytes;
        region = (struct rcc_region){
            region.buffer,    0,           storage->at.offset + start, matrix_bytes - start,
            storage->batches, matrix_bytes};
    }
    RCC_PUSH(arena, clears, region);
}

/* Of matrices that are written in blocks of columns, which leave no spare ones. */
static void clear_spare_rows(struct rcc_arena *arena, const struct rcc_view *view, region_list *clears)
{
    const struct rcc_storage *storage = view->storage;
    struct rcc_range cols = rcc_view_cols(view);
    int64_t spare_rows = storage->stored_rows - storage->rows, lanes = rcc_lanes(storage->dtype);
    if (!spare_rows)
        return;
    int64_t start =
        rcc_storage_offset(storage, (struct rcc_position){.row = storage->rows, .col = cols.first});
    struct rcc_region region = {storage->at.buffer,         0,
                                storage->at.offset + start, spare_rows * RCC_ATOM_BYTES,
                                cols.count / lanes,         storage->tile_rows * RCC_ATOM_BYTES};
    if (storage->form == RCC_FLAT) {
        region.length = rcc_npu_bytes(storage->dtype, cols.count);
        region.count = spare_rows;
        region.stride = rcc_npu_bytes(storage->dtype, storage->stored_cols);
    }
    RCC_PUSH(arena, clears, region);
}

/* Other kernels may write the rest of a map, so a step clears the last surface only if it alone fills that.
 */
static void clear_spare_lanes(struct rcc_arena *arena, const struct rcc_view *view, region_list *clears)
{
    const struct rcc_storage *map = view->storage;
    struct rcc_range cols = rcc_view_cols(view);
    int64_t lanes = rcc_lanes(map->dtype), last = map->cols / lanes * lanes;
    if (map->form == RCC_PIXELS || last == map->cols || cols.first > last ||
        cols.first + cols.count != map->cols)
        return;
    int64_t images = 1;
    for (int d = 0; d < view->shape.rank; d++)
        images += view->step[d].batch * (view->shape.dims[d] - 1);
    int64_t start = rcc_storage_offset(map, (struct rcc_position){.batch = view->first.batch, .col = last});
    RCC_PUSH(arena, clears,
             (struct rcc_region){map->at.buffer, 0, map->at.offset + start, map->rows * RCC_ATOM_BYTES,
                                 images, rcc_storage_bytes(map) / map->batches});
}

static bool continues(const struct rcc_operand *operand, int outer, int inner, int64_t inner_size)
{
    return operand->row_step[outer] == operand->row_step[inner] * inner_size &&
           operand->col_step[outer] == operand->col_step[inner] * inner_size;
}

/* Long rows and few dimensions run fastest. */
static void merge_dims(struct rcc_host_step *step, struct rcc_operand *operands)
{
    for (int inner = step->rank - 1; inner > 0; inner--) {
        int outer = inner - 1;
        bool merges = true;
        for (size_t i = 0; i < step->operand_count && step->dims[inner] > 1 && step->dims[outer] > 1; i++)
            merges = merges && continues(&operands[i], outer, inner, step->dims[inner]);
        if (!merges)
            continue;
        int dropped = step->dims[inner] == 1 ? inner : outer;
        size_t moved = (size_t)(RCC_MAX_STEP_RANK - 1 - dropped) * sizeof(int64_t);
        step->dims[inner] = step->dims[outer] = step->dims[inner] * step->dims[outer];
        memmove(&step->dims[dropped], &step->dims[dropped + 1], moved);
        for (size_t i = 0; i < step->operand_count; i++) {
            memmove(&operands[i].row_step[dropped], &operands[i].row_step[dropped + 1], moved);
            memmove(&operands[i].col_step[dropped], &operands[i].col_step[dropped + 1], moved);
        }
        step->rank--;
    }
}

static void describe(struct rcc_arena *arena, const struct rcc_kernel *kernel, struct rcc_scheduled_step *out)
{
    const struct rcc_host_program *host = &kernel->host;
    out->node = out->nodes = host->fallbacks.count ? host->fallbacks.items[0].node->name : kernel->node->name;
    out->reason = "";
    size_t named = 0;
    for (size_t i = 0; i < host->fallbacks.count; i++) {
        const struct rcc_fallback *fallback = &host->fallbacks.items[i];
        if (fallback->node->op == RCC_OP_GATHER || fallback->node->op == RCC_OP_UPDATE ||
            fallback->node->op == RCC_OP_SCATTER || fallback->node->op == RCC_OP_BOUNDED)
            out->node = fallback->node->name;
        if (!strstr(out->reason, fallback->reason))
            out->reason =
                rcc_format(arena, "%s%s%s", out->reason, *out->reason ? "; " : "", fallback->reason);
        if (i > 0 && fallback->node != fallback[-1].node && ++named <= MAX_NAMED_NODES)
            out->nodes = rcc_format(arena, "%s, %s", out->nodes, fallback->node->name);
    }
    if (rcc_guarded_node(host))
        out->node = rcc_guarded_node(host)->name;
    if (named > MAX_NAMED_NODES)
        out->nodes = rcc_format(arena, "%s and %zu more", out->nodes, named - MAX_NAMED_NODES);
}

static struct rcc_scheduled_step make_step(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    struct rcc_arena *arena = &p->ctx->arena;
    const struct rcc_host_program *host = &kernel->host;
    struct rcc_operand *operands = RCC_NEW_ARRAY(arena, struct rcc_operand, host->operands.count);
    struct rcc_host_step step = {.rank = host->shape.rank,
                                 .operands = operands,
                                 .instructions = host->instructions.items,
                                 .operand_count = host->operands.count,
                                 .instruction_count = host->instructions.count};
    memcpy(step.dims, host->shape.dims, (size_t)step.rank * sizeof step.dims[0]);
    region_list clears = {0};
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_host_access *access = &host->operands.items[i];
        operands[i] = make_operand(access);
        bool writes_scratch = access->is_written && access->view.storage->home == RCC_HOME_SCRATCH;
        if (writes_scratch && access->view.storage->is_map)
            clear_spare_lanes(arena, &access->view, &clears);
        else if (writes_scratch && access->view.storage->arrangement == RCC_TILED &&
                 access->view.storage->writers.count > 1)
            clear_spare_rows(arena, &access->view, &clears);
        else if (writes_scratch)
            clear_spare(arena, access->view.storage, &clears);
        if (access->is_written && host->fills_tile)
            step.dims[step.rank - 2] = access->view.storage->tile_rows;
    }
    step.clears = clears.items;
    step.clear_count = clears.count;
    if (!rcc_host_needs_rows(host) && !rcc_find_map_pass(&step, &(struct rcc_map_pass){0}))
        merge_dims(&step, operands);
    struct rcc_scheduled_step scheduled = {.step = step,
                                           .modelled_us = rcc_host_step_us(&p->search->machine, &step)};
    describe(arena, kernel, &scheduled);
    return scheduled;
}

double rcc_host_kernel_us(struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    return make_step(p, kernel).modelled_us;
}

static int by_turn(const void *left, const void *right)
{
    const struct rcc_assignment *a = *(struct rcc_assignment *const *)left,
                                *b = *(struct rcc_assignment *const *)right;
    if (a->stage != b->stage)
        return a->stage < b->stage ? -1 : 1;
    return a->turn != b->turn ? (a->turn > b->turn) - (a->turn < b->turn) : (a > b) - (a < b);
}

rcc_kernel_list rcc_host_kernels_in_turn(struct rcc_planner *p)
{
    const rcc_kernel_list *all = &p->program->kernels;
    RCC_VEC(struct rcc_assignment *) sorted = {0};
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->kind == RCC_KIND_HOST && !all->items[i]->is_removed)
            RCC_PUSH(&p->ctx->arena, &sorted, &p->assignments[i]);
    if (sorted.count)
        qsort(sorted.items, sorted.count, sizeof(struct rcc_assignment *), by_turn);
    rcc_kernel_list kernels = {0};
    for (size_t i = 0; i < sorted.count; i++)
        RCC_PUSH(&p->ctx->arena, &kernels, all->items[sorted.items[i] - p->assignments]);
    return kernels;
}

void rcc_plan_host_steps(struct rcc_planner *p)
{
    for (size_t i = 0; i < p->program->setup.count; i++) {
        struct rcc_scheduled_step step = make_step(p, p->program->setup.items[i]);
        RCC_PUSH(&p->ctx->arena, &p->schedule->setup_steps, step);
    }
    rcc_kernel_list kernels = rcc_host_kernels_in_turn(p);
    for (size_t i = 0; i < kernels.count; i++) {
        const struct rcc_kernel *kernel = kernels.items[i];
        struct rcc_scheduled_step step = make_step(p, kernel);
        RCC_PUSH(&p->ctx->arena, &p->entry->stages.items[p->assignments[kernel->id].stage].steps, step);
    }
}
