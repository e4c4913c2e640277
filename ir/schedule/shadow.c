#include "ir/schedule/shadow.h"

#include "ir/base/numbers.h"

static void release(void *arena)
{
    rcc_arena_free(arena);
}

struct rcc_shadow *rcc_shadow_start(struct rcc_arena *parent, const struct rcc_schedule *schedule,
                                    size_t note_size)
{
    struct rcc_shadow *shadow = RCC_NEW(parent, struct rcc_shadow);
    *shadow = (struct rcc_shadow){{.on_exhausted = parent->on_exhausted}, schedule, note_size, NULL};
    rcc_defer(parent, release, &shadow->arena);
    shadow->pages = RCC_NEW_ARRAY(&shadow->arena, char **, schedule->buffers.count);
    return shadow;
}

static char *page_of(struct rcc_shadow *shadow, uint32_t buffer, int64_t line)
{
    if (!shadow->pages[buffer]) {
        int64_t size = shadow->schedule->buffers.items[buffer].size;
        int64_t count = rcc_ceil_div(size, (int64_t)RCC_SHADOW_PAGE_LINES * RCC_LINE_BYTES);
        shadow->pages[buffer] = RCC_NEW_ARRAY(&shadow->arena, char *, count);
    }
    char **page = &shadow->pages[buffer][line / RCC_SHADOW_PAGE_LINES];
    if (!*page)
        *page = rcc_alloc(&shadow->arena, RCC_SHADOW_PAGE_LINES, shadow->note_size);
    return *page;
}

void rcc_shadow_visit(struct rcc_shadow *shadow, const struct rcc_region *region, rcc_line_visitor *visit,
                      void *context)
{
    const struct rcc_buffer_record *buffer = &shadow->schedule->buffers.items[region->buffer];
    if (buffer->kind != RCC_BUFFER_IO && buffer->kind != RCC_BUFFER_SCRATCH &&
        buffer->kind != RCC_BUFFER_STATE)
        return;
    int64_t line = 0;
    for (int64_t run = 0; run < region->count && region->length > 0; run++) {
        int64_t start = region->offset + run * region->stride;
        int64_t end = rcc_min(start + region->length, buffer->size);
        for (line = rcc_max(line, start / RCC_LINE_BYTES); line * RCC_LINE_BYTES < end;) {
            int64_t in_page = line % RCC_SHADOW_PAGE_LINES;
            int64_t whole = line * RCC_LINE_BYTES < start ? 0 : end / RCC_LINE_BYTES - line;
            struct rcc_lines lines = {
                .buffer = region->buffer,
                .first = line,
                .count = whole ? rcc_min(whole, RCC_SHADOW_PAGE_LINES - in_page) : 1,
                .notes = page_of(shadow, region->buffer, line) + (size_t)in_page * shadow->note_size,
                .is_partial = !whole,
            };
            visit(context, &lines);
            line += lines.count;
        }
    }
}

static void visit_task(const struct rcc_task *task, int core, rcc_use_visitor *visit, void *context)
{
    struct rcc_footprint footprint = rcc_task_footprint(task);
    for (int i = 0; i < footprint.read_count; i++)
        visit(context, &(struct rcc_use){footprint.reads[i], core, false, false, task->node});
    visit(context, &(struct rcc_use){footprint.write, core, true, false, task->node});
}

static bool fills_extent(const struct rcc_host_step *step, const struct rcc_operand *operand, int64_t length)
{
    int64_t elements = 1;
    for (int d = 0; d < step->rank; d++)
        if (operand->row_step[d] || operand->col_step[d])
            elements *= step->dims[d];
    return !operand->index_count && !operand->is_nibbles &&
           elements * rcc_dtypes[operand->dtype].size == length;
}

static void visit_operands(const struct rcc_scheduled_step *scheduled, bool written, rcc_use_visitor *visit,
                           void *context)
{
    const struct rcc_host_step *step = &scheduled->step;
    for (size_t i = 0; i < step->operand_count; i++) {
        const struct rcc_operand *operand = &step->operands[i];
        if ((operand->is_written != 0) != written)
            continue;
        struct rcc_region extent = rcc_operand_extent(step, operand);
        bool has_gaps = written && !fills_extent(step, operand, extent.length);
        visit(context, &(struct rcc_use){extent, RCC_HOST, written, has_gaps, scheduled->node});
    }
}

static void visit_step(const struct rcc_scheduled_step *scheduled, rcc_use_visitor *visit, void *context)
{
    for (size_t i = 0; i < scheduled->step.clear_count; i++)
        visit(context, &(struct rcc_use){scheduled->step.clears[i], RCC_HOST, true, false, scheduled->node});
    visit_operands(scheduled, false, visit, context);
    visit_operands(scheduled, true, visit, context);
}

void rcc_stage_visit_uses(const struct rcc_stage *stage, rcc_use_visitor *visit, void *context)
{
    for (size_t j = 0; j < stage->jobs.count; j++) {
        const struct rcc_job *job = &stage->jobs.items[j];
        for (size_t t = 0; t < job->tasks.count; t++)
            visit_task(&job->tasks.items[t], job->core, visit, context);
    }
    for (size_t s = 0; s < stage->steps.count; s++)
        visit_step(&stage->steps.items[s], visit, context);
}

struct rcc_region rcc_io_region(const struct rcc_io_tensor *tensor)
{
    int64_t bytes = rcc_shape_elements(&tensor->shape) * rcc_dtypes[tensor->dtype].size;
    return (struct rcc_region){tensor->at.buffer, 0, tensor->at.offset, bytes, 1, bytes};
}
