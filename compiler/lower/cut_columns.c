/* Cuts a host kernel, and the matmuls that only it reads, into blocks of columns. The host then works on one
 * block while the cores compute the next, and while they sum the one before into a later matmul. What needs
 * whole rows, as a norm or a row's scale does, is left to a kernel after the last block. */
#include <math.h>
#include <string.h>

#include "compiler/cost/column_blocks.h"
#include "compiler/cost/work.h"
#include "compiler/lower/lower.h"
#include "ir/base/numbers.h"
#include "ir/host/bounds.h"

/* The estimate is coarser than the planner's own, so a smaller gain than this may be none. */
#define LEAST_GAIN 0.04

struct cutter {
    struct rcc_arena *arena;
    struct rcc_program *program;
    struct rcc_search *search;
    bool *is_awaited;         /* by kernel: it is another's `after` */
    rcc_kernel_list *readers; /* by storage: the matmuls that take it as features */
    rcc_kernel_list order;
};

static bool runs_along_columns(const struct rcc_view *view)
{
    int last = view->shape.rank - 1;
    for (int d = 0; view->storage->arrangement != RCC_DENSE && d < last; d++)
        if (view->step[d].col)
            return false;
    return rcc_position_equal(view->step[last], (struct rcc_position){.col = 1});
}

static bool takes_every_column(const struct rcc_view *view)
{
    const struct rcc_storage *storage = view->storage;
    return storage->arrangement == RCC_TILED && !storage->is_map && storage->batches == 1 &&
           storage->cols == storage->stored_cols && storage->cols == rcc_last_dim(&view->shape, 1) &&
           runs_along_columns(view);
}

/* The matmul by constant weights whose result only this view reads, or NULL. */
static struct rcc_kernel *matmul_behind(const struct cutter *c, const struct rcc_view *view)
{
    const struct rcc_storage *storage = view->storage;
    if (!storage || !takes_every_column(view) || storage->reader_count != 1 || storage->writers.count != 1)
        return NULL;
    struct rcc_kernel *writer = storage->writers.items[0];
    bool is_plain = writer->kind == RCC_KIND_CONV && !writer->epilogue.lut && !writer->columns.storage &&
                    !writer->bias.storage && !writer->after && !c->is_awaited[writer->id];
    return is_plain && writer->weights.storage->constant && takes_every_column(&writer->c) ? writer : NULL;
}

static bool can_cut_access(const struct rcc_host_access *access)
{
    const struct rcc_view *view = &access->view;
    const struct rcc_storage *storage = view->storage;
    if (access->index_count || storage->home == RCC_HOME_STATE || storage->is_map)
        return false;
    return !access->is_written ||
           (storage->dtype != RCC_I4 && storage->writers.count == 1 &&
            (takes_every_column(view) || (storage->arrangement == RCC_DENSE && runs_along_columns(view))));
}

static bool has_operand(const struct rcc_instruction *instruction)
{
    return rcc_opcodes[instruction->opcode].class == RCC_CLASS_MEMORY;
}

static size_t count_columnwise(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->instructions.count; i++) {
        struct rcc_instruction *instruction = &host->instructions.items[i];
        if (rcc_host_needs_rows(
                &(struct rcc_host_program){.instructions = {.items = instruction, .count = 1}}) ||
            (has_operand(instruction) && !can_cut_access(&host->operands.items[instruction->operand])))
            return i;
    }
    return host->instructions.count;
}

/* The f32 value that alone passes from the instructions before `count` to the rest, or -1. */
static int sole_passing_value(const struct rcc_host_program *host, size_t count)
{
    const struct rcc_instruction *all = host->instructions.items;
    int passing = -1;
    for (size_t i = count; i < host->instructions.count; i++) {
        for (int s = 0; s < rcc_opcodes[all[i].opcode].sources; s++) {
            int source = all[i].sources[s];
            if ((size_t)source >= count)
                continue;
            if (passing >= 0 && passing != source)
                return -1;
            passing = source;
        }
    }
    return passing >= 0 && all[passing].dtype == RCC_F32 ? passing : -1;
}

static void append(struct rcc_arena *arena, struct rcc_host_program *host, struct rcc_instruction instruction,
                   const struct rcc_host_access *access)
{
    if (access) {
        instruction.operand = (uint16_t)host->operands.count;
        RCC_PUSH(arena, &host->operands, *access);
    }
    RCC_PUSH(arena, &host->instructions, instruction);
}

/* Parts a program before instruction `count`. The value `passing` goes through `between`. */
static void part_program(struct rcc_arena *arena, const struct rcc_host_program *host, size_t count,
                         int passing, struct rcc_storage *between, struct rcc_host_program out_parts[2])
{
    struct rcc_host_access access = {.view = rcc_dense_view(between, &host->shape)};
    out_parts[0] = out_parts[1] =
        (struct rcc_host_program){.shape = host->shape, .fallbacks = host->fallbacks};
    append(arena, &out_parts[1], (struct rcc_instruction){.opcode = RCC_HOST_LOAD, .dtype = RCC_F32},
           &access);
    for (size_t i = 0; i < host->instructions.count; i++) {
        struct rcc_instruction instruction = host->instructions.items[i];
        for (int s = 0; i >= count && s < rcc_opcodes[instruction.opcode].sources; s++)
            instruction.sources[s] =
                instruction.sources[s] < count ? 0 : (uint16_t)(instruction.sources[s] - count + 1);
        append(arena, &out_parts[i >= count], instruction,
               has_operand(&instruction) ? &host->operands.items[instruction.operand] : NULL);
    }
    access.is_written = true;
    append(
        arena, &out_parts[0],
        (struct rcc_instruction){.opcode = RCC_HOST_STORE, .dtype = RCC_F32, .sources = {(uint16_t)passing}},
        &access);
}

static double bytes_of(const struct rcc_view *view)
{
    return (double)rcc_npu_bytes(view->storage->dtype, rcc_shape_elements(&view->shape));
}

static enum rcc_form likely_form(const struct rcc_storage *storage)
{
    return storage->has_fixed_form ? storage->form : RCC_CUBE;
}

/* With a result of its own that is `cols` wide. */
static double matmul_us(const struct cutter *c, const struct rcc_kernel *matmul, int64_t cols)
{
    struct rcc_work work =
        rcc_kernel_work(matmul, likely_form(matmul->a.storage), likely_form(matmul->c.storage));
    work.geometry.filters = work.c_pitch = cols;
    return rcc_alone_us(c->search, &work, NULL, 1);
}

/* The width of the K slices that alone read a storage, or 0. */
static int64_t slice_of(const struct cutter *c, const struct rcc_storage *features)
{
    const rcc_kernel_list *readers = &c->readers[features->id];
    int64_t slice = 0;
    for (size_t i = 0; i < readers->count; i++)
        slice = rcc_max(slice, rcc_view_cols(&readers->items[i]->a).count);
    for (size_t i = 0; i < readers->count; i++)
        if (readers->items[i]->a.first.col % slice)
            return 0;
    return readers->count == features->reader_count ? slice : 0;
}

static void describe_readers(const struct cutter *c, const struct rcc_view *view, struct rcc_handover *h)
{
    const rcc_kernel_list *readers = &c->readers[view->storage->id];
    h->slice = h->given_bytes ? 0 : slice_of(c, view->storage);
    h->given_bytes += bytes_of(view);
    for (size_t i = 0; i < readers->count; i++) {
        h->after_us += matmul_us(c, readers->items[i], readers->items[i]->c.storage->stored_cols);
        h->weight_bytes += bytes_of(&readers->items[i]->weights);
    }
}

static struct rcc_handover describe(const struct cutter *c, const struct rcc_host_program *host)
{
    struct rcc_handover h = {host, .col_unit = RCC_K_BLOCK};
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_view *view = &host->operands.items[i].view;
        if (host->operands.items[i].is_written && view->storage->arrangement == RCC_TILED)
            describe_readers(c, view, &h);
        const struct rcc_kernel *matmul = matmul_behind(c, view);
        h.taken_bytes += matmul ? bytes_of(view) : 0;
        for (; matmul; matmul = matmul_behind(c, &matmul->x)) {
            h.before_us += matmul_us(c, matmul, rcc_n(&matmul->geometry));
            h.feature_bytes += bytes_of(&matmul->a);
            h.weight_bytes += bytes_of(&matmul->weights);
            h.col_unit = rcc_max(h.col_unit, rcc_result_cols(matmul->a.storage->dtype, 1));
        }
    }
    return h;
}

/* What the matmuls of blocks so wide take beyond their share of the whole, as where cores share them
 * unevenly. It is infinite if no recipe fits one. */
static double narrowness_us(const struct cutter *c, const struct rcc_handover *h, int64_t cols)
{
    int64_t all = rcc_last_dim(&h->host->shape, 1), whole = all / cols;
    double us = -h->before_us;
    for (size_t i = 0; i < h->host->operands.count; i++)
        for (const struct rcc_kernel *matmul = matmul_behind(c, &h->host->operands.items[i].view); matmul;
             matmul = matmul_behind(c, &matmul->x))
            us += (double)whole * matmul_us(c, matmul, cols) +
                  (all % cols ? matmul_us(c, matmul, all % cols) : 0);
    return us;
}

static struct rcc_view columns_of(const struct rcc_view *view, struct rcc_range cols)
{
    return rcc_view_slice(view, view->shape.rank - 1, cols.first, cols.count, 1);
}

static struct rcc_storage *add_narrower(struct cutter *c, const struct rcc_storage *like, int64_t cols)
{
    struct rcc_storage *storage = rcc_copy(c->arena, like, 1, sizeof *like);
    storage->id = c->program->storages.count;
    memset(&storage->writers, 0, sizeof storage->writers);
    RCC_PUSH(c->arena, &c->program->storages, storage);
    storage->cols = storage->stored_cols = cols;
    return storage;
}

/* Points a view at the storage that holds only the columns from `first` on. */
static void move_view(struct rcc_view *view, struct rcc_storage *block, int64_t first)
{
    view->storage = block;
    view->first.col -= first;
}

/* With a storage for each block, a K slice waits only for its own. */
static void give_to_slices(struct cutter *c, struct rcc_view *written, struct rcc_range cols)
{
    const struct rcc_storage *whole = written->storage;
    const rcc_kernel_list *readers = &c->readers[whole->id];
    move_view(written, add_narrower(c, whole, cols.count), cols.first);
    for (size_t i = 0; i < readers->count; i++) {
        struct rcc_view *read = &readers->items[i]->a;
        if (read->storage == whole && read->first.col < cols.first + cols.count)
            move_view(read, written->storage, cols.first);
    }
}

/* `latest` is the matmul's block before this one, whose stage must end first. */
static struct rcc_kernel *add_matmul_block(struct cutter *c, struct rcc_kernel *matmul, struct rcc_range cols,
                                           struct rcc_kernel *latest)
{
    struct rcc_kernel *block = rcc_copy(c->arena, matmul, 1, sizeof *matmul);
    struct rcc_kernel *addend = matmul_behind(c, &matmul->x);
    block->is_removed = false;
    block->after = latest;
    block->geometry.filters = cols.count;
    block->first_col = cols.first;
    block->weights =
        rcc_view_slice(&matmul->weights, matmul->weights.shape.rank - 2, cols.first, cols.count, 1);
    block->c = columns_of(&matmul->c, (struct rcc_range){0, cols.count});
    block->c.storage = add_narrower(c, matmul->c.storage, cols.count);
    if (matmul->x.storage)
        block->x = columns_of(&matmul->x, cols);
    block->earlier_slice = addend ? add_matmul_block(c, addend, cols, latest) : NULL;
    if (addend)
        move_view(&block->x, block->earlier_slice->c.storage, cols.first);
    matmul->is_removed = true;
    RCC_PUSH(c->arena, &c->order, block);
    return block;
}

static void add_blocks(struct cutter *c, const struct rcc_kernel *kernel, int64_t width, bool feeds_slices)
{
    const struct rcc_host_program *host = &kernel->host;
    struct rcc_kernel **latest = RCC_NEW_ARRAY(c->arena, struct rcc_kernel *, host->operands.count);
    int64_t all = rcc_last_dim(&host->shape, 1);
    for (int64_t first = 0; first < all; first += width) {
        struct rcc_range cols = {first, rcc_min(width, all - first)};
        struct rcc_kernel *block = rcc_host_kernel_slice(c->arena, kernel, host->shape.rank - 1, cols);
        block->host.keeps_its_stage = true;
        for (size_t i = 0; i < host->operands.count; i++) {
            struct rcc_host_access *access = &block->host.operands.items[i];
            struct rcc_kernel *matmul = matmul_behind(c, &host->operands.items[i].view);
            if (matmul) {
                latest[i] = add_matmul_block(c, matmul, cols, latest[i]);
                move_view(&access->view, latest[i]->c.storage, cols.first);
            } else if (feeds_slices && access->is_written && access->view.storage->arrangement == RCC_TILED) {
                give_to_slices(c, &access->view, cols);
            }
        }
        RCC_PUSH(c->arena, &c->order, block);
    }
}

static bool reads_a_matmul(const struct cutter *c, const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->operands.count; i++)
        if (matmul_behind(c, &host->operands.items[i].view))
            return true;
    return false;
}

static bool try_cut(struct cutter *c, struct rcc_kernel *kernel)
{
    const struct rcc_machine *machine = &c->search->machine;
    const struct rcc_host_program *host = &kernel->host;
    if (host->keeps_its_stage || host->fills_tile || rcc_guarded_node(host) || !reads_a_matmul(c, host))
        return false;
    int64_t all = rcc_last_dim(&host->shape, 1);
    size_t count = count_columnwise(host);
    struct rcc_host_program parts[2] = {*host};
    struct rcc_storage *between = NULL;
    double parting_us = 0;
    if (count < host->instructions.count) {
        while (count && sole_passing_value(host, count) < 0)
            count--;
        if (!count)
            return false;
        between = rcc_add_array(c->arena, c->program, kernel->node->name, RCC_F32, &host->shape);
        part_program(c->arena, host, count, sole_passing_value(host, count), between, parts);
        parting_us = rcc_host_program_us(machine, &parts[0], all) +
                     rcc_host_program_us(machine, &parts[1], all) - rcc_host_program_us(machine, host, all);
    }
    struct rcc_handover handover = describe(c, &parts[0]);
    struct rcc_column_block block = rcc_choose_column_block(machine, &handover);
    double allowed_us = (1 - LEAST_GAIN) * rcc_handover_us(machine, &handover, all) - parting_us;
    bool pays = handover.before_us > 0 && block.cols < all && block.us < allowed_us;
    if (pays) {
        handover.before_us += narrowness_us(c, &handover, block.cols);
        handover.feature_bytes = 0;
        pays = isfinite(handover.before_us) && rcc_handover_us(machine, &handover, block.cols) < allowed_us;
    }
    if (!pays) {
        c->program->storages.count -= between != NULL;
        return false;
    }
    kernel->host = parts[0];
    add_blocks(c, kernel, block.cols, rcc_feeds_slices(&handover, block.cols));
    kernel->host = parts[1];
    if (between)
        RCC_PUSH(c->arena, &c->order, kernel);
    return true;
}

void rcc_cut_columns(struct rcc_ctx *ctx, struct rcc_program *program, struct rcc_search *search)
{
    const rcc_kernel_list *kernels = &program->kernels;
    struct cutter c = {&ctx->arena, program, search, RCC_NEW_ARRAY(&ctx->arena, bool, kernels->count),
                       .readers = RCC_NEW_ARRAY(&ctx->arena, rcc_kernel_list, program->storages.count)};
    for (size_t i = 0; i < kernels->count; i++)
        if (kernels->items[i]->after)
            c.is_awaited[kernels->items[i]->after->id] = true;
    for (size_t i = 0; i < kernels->count; i++)
        if (kernels->items[i]->kind == RCC_KIND_CONV && !rcc_kernel_is_on_maps(kernels->items[i]))
            RCC_PUSH(&ctx->arena, &c.readers[kernels->items[i]->a.storage->id], kernels->items[i]);
    for (size_t i = 0; i < kernels->count; i++)
        if (kernels->items[i]->kind != RCC_KIND_HOST || !try_cut(&c, kernels->items[i]))
            RCC_PUSH(&ctx->arena, &c.order, kernels->items[i]);
    program->kernels = c.order;
    rcc_link_kernels(ctx, program);
}
