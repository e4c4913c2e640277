/* Checks that every record of a bundle stays inside the tables and buffers that it names. Whether the words
 * make a safe program is the verifier's question. Each function returns NULL, or what is wrong. */
#include <math.h>

#include "ir/bundle/fault.h"
#include "ir/bundle/items.h"
#include "ir/hw/regs.h"

#define KIND(name) (1U << RCC_BUFFER_##name)

/* Sets of buffer kinds. */
enum {
    STORED = KIND(WEIGHTS) | KIND(TABLES),
    TASKS_WRITE = KIND(IO) | KIND(SCRATCH) | KIND(STATE),
    TASKS_READ = TASKS_WRITE | KIND(WEIGHTS) | KIND(PREPARED),
    STEPS_WRITE = TASKS_WRITE | KIND(HOST_SCRATCH),
    STEPS_READ = STEPS_WRITE | STORED,
};

#define MAX_DEVICE_BYTES (INT64_C(1) << 32) /* the NPU's addresses have 32 bits */
#define MAX_HOST_BYTES (INT64_C(1) << 48)

struct checker {
    const struct rcc_bundle *bundle;
    int64_t buffer_sizes[RCC_MAX_BUFFERS];
};

static bool span_fits(struct rcc_span span, size_t count)
{
    return (uint64_t)span.first + span.count <= count;
}

static bool is_name(const struct checker *c, uint32_t name)
{
    return name < c->bundle->strings.count;
}

static bool is_time(double microseconds)
{
    return isfinite(microseconds) && microseconds >= 0;
}

static bool buffer_is(const struct checker *c, uint32_t buffer, unsigned kinds)
{
    return buffer < c->bundle->buffers.count && kinds >> c->bundle->buffers.items[buffer].kind & 1;
}

static bool bytes_fit(const struct checker *c, uint32_t buffer, int64_t offset, int64_t length)
{
    return offset >= 0 && length >= 0 && length <= c->buffer_sizes[buffer] &&
           offset <= c->buffer_sizes[buffer] - length;
}

static const char *buffer_fault(const struct checker *c, size_t index)
{
    const struct rcc_buffer_record *buffer = &c->bundle->buffers.items[index];
    if (buffer->kind >= RCC_BUFFER_KIND_COUNT)
        return "its kind is unknown";
    int64_t limit = TASKS_READ >> buffer->kind & 1 ? MAX_DEVICE_BYTES : MAX_HOST_BYTES;
    return buffer->size < 0 || buffer->size > limit ? "its size is out of range" : NULL;
}

static const char *entry_fault(const struct checker *c, size_t index)
{
    const struct rcc_bundle *b = c->bundle;
    const struct rcc_entry_record *entry = &b->entries.items[index];
    bool fits = is_name(c, entry->name) && span_fits(entry->inputs, b->tensors.count) &&
                span_fits(entry->outputs, b->tensors.count) && span_fits(entry->stages, b->stages.count);
    if (entry->fit >= RCC_FIT_COUNT)
        return "it fits pictures in an unknown way";
    return fits ? NULL : "it points outside a table";
}

static const char *tensor_fault(const struct checker *c, size_t index)
{
    const struct rcc_tensor_record *tensor = &c->bundle->tensors.items[index];
    if (!is_name(c, tensor->name) || tensor->dtype >= RCC_DTYPE_COUNT || tensor->rank > RCC_MAX_RANK)
        return "its name, type or rank is out of range";
    int64_t bytes = rcc_dtypes[tensor->dtype].size;
    for (uint32_t d = 0; d < tensor->rank; d++)
        if (tensor->dims[d] < 0 || __builtin_mul_overflow(bytes, tensor->dims[d], &bytes))
            return "a dimension is out of range";
    if (!buffer_is(c, tensor->buffer, KIND(IO)) || !bytes_fit(c, tensor->buffer, tensor->offset, bytes))
        return "it is not inside an input and output buffer";
    return tensor->offset % RCC_LINE_BYTES ? "it is not aligned" : NULL;
}

static const char *bucket_fault(const struct checker *c, size_t index)
{
    const struct rcc_bucket_record *bucket = &c->bundle->buckets.items[index];
    for (int d = 0; d < RCC_MAX_RANK; d++)
        if (!is_name(c, bucket->dimensions[d]) || !is_name(c, bucket->refusals[d]))
            return "it points outside a table";
    return bucket->largest_value < 0 ? "its largest value is negative" : NULL;
}

static const char *dimension_fault(const struct checker *c, size_t index)
{
    const struct rcc_dimension_record *dimension = &c->bundle->dimensions.items[index];
    return is_name(c, dimension->name) && is_name(c, dimension->refusal) ? NULL : "it points outside a table";
}

static const char *length_fault(const struct checker *c, size_t index)
{
    const struct rcc_bundle *b = c->bundle;
    const struct rcc_length_record *length = &b->lengths.items[index];
    if (!span_fits(length->steps, b->length_steps.count) || !is_name(c, length->text) ||
        length->tensor >= b->tensors.count)
        return "it points outside a table";
    const struct rcc_tensor_record *tensor = &b->tensors.items[length->tensor];
    bool fits =
        length->use == RCC_USE_VALUE || length->use == RCC_USE_STEADY_VALUE
            ? tensor->dtype == RCC_I64 && tensor->rank == 1 && length->index < tensor->dims[0]
            : length->use < RCC_USE_COUNT && ((length->use != RCC_USE_AXIS && length->use != RCC_USE_SIZE) ||
                                              length->index < tensor->rank);
    return fits ? NULL : "its use is unknown, or does not suit its tensor";
}

static const char *sizing_fault(const struct checker *c, size_t index)
{
    const struct rcc_bundle *b = c->bundle;
    const struct rcc_sizing_record *sizing = &b->sizings.items[index];
    if (!span_fits(sizing->dimensions, b->dimensions.count) ||
        !span_fits(sizing->lengths, b->lengths.count) || sizing->dimensions.count > RCC_MAX_DIMENSIONS)
        return "it points outside a table, or has too many dimensions";
    struct rcc_span inputs = b->entries.items[index].inputs;
    for (uint32_t i = 0; i < sizing->dimensions.count; i++) {
        const struct rcc_dimension_record *dimension = &b->dimensions.items[sizing->dimensions.first + i];
        if (dimension->least != dimension->most &&
            (dimension->tensor - inputs.first >= inputs.count ||
             dimension->axis >= b->tensors.items[dimension->tensor].rank))
            return "a dimension is not the size of an input";
    }
    return NULL;
}

static const char *stage_fault(const struct checker *c, size_t index)
{
    const struct rcc_bundle *b = c->bundle;
    const struct rcc_stage_record *stage = &b->stages.items[index];
    bool fits = span_fits(stage->transfers, b->transfers.count) && span_fits(stage->jobs, b->jobs.count) &&
                span_fits(stage->steps, b->steps.count);
    return fits ? NULL : "it points outside a table";
}

static const char *transfer_fault(const struct checker *c, size_t index)
{
    const struct rcc_transfer *transfer = &c->bundle->transfers.items[index];
    const struct rcc_region *region = &transfer->region;
    if (transfer->from > RCC_HOST || transfer->to >> (RCC_HOST + 1))
        return "it names a core that does not exist";
    if (!buffer_is(c, region->buffer, TASKS_WRITE))
        return "its buffer is not one that the host and the cores both write";
    int64_t reach;
    bool fits = region->length >= 1 && region->count >= 1 && region->stride >= (region->count > 1) &&
                !__builtin_mul_overflow(region->count - 1, region->stride, &reach) &&
                !__builtin_add_overflow(reach, region->length, &reach) &&
                bytes_fit(c, region->buffer, region->offset, reach);
    return fits ? NULL : "it is empty or leaves its buffer";
}

static const char *job_fault(const struct checker *c, size_t index)
{
    const struct rcc_job_record *job = &c->bundle->jobs.items[index];
    if (!job->tasks.count || !span_fits(job->tasks, c->bundle->tasks.count))
        return "it has no tasks, or points outside their table";
    return job->core >= RCC_CORES || job->ping_pong > 1 ? "its core or ping-pong flag is out of range" : NULL;
}

static bool is_in_stage(const struct rcc_bundle *b, const struct rcc_item *item,
                        const struct rcc_stage_record *stage)
{
    struct rcc_span own = item->records, all = item->kind == RCC_ITEM_JOB    ? stage->jobs
                                               : item->kind == RCC_ITEM_STEP ? stage->steps
                                                                             : stage->transfers;
    if (!own.count || own.first < all.first || !span_fits(own, (size_t)all.first + all.count))
        return false;
    return item->kind == RCC_ITEM_TRANSFERS ||
           (own.count == 1 &&
            item->lane == (item->kind == RCC_ITEM_JOB ? b->jobs.items[own.first].core : RCC_HOST));
}

static const char *order_fault(const struct checker *c, size_t index)
{
    const struct rcc_bundle *b = c->bundle;
    struct rcc_span items = rcc_stored_items(b, index), stages = b->entries.items[index].stages;
    if (!span_fits(items, b->items.count))
        return "it points outside a table";
    uint32_t earlier[RCC_LANES] = {0}, steady = rcc_steady_stages(b, index);
    for (uint32_t i = 0; i < items.count; i++) {
        const struct rcc_item *item = &b->items.items[(size_t)items.first + i];
        if (item->kind >= RCC_ITEM_KIND_COUNT || item->lane >= RCC_LANES || item->stage >= stages.count ||
            !is_in_stage(b, item, &b->stages.items[(size_t)stages.first + item->stage]))
            return "an item's kind, lane, stage or records are out of range";
        if (i && item->stage < steady && item[-1].stage >= steady)
            return "its steady items are not the first";
        for (int lane = 0; lane < RCC_LANES; lane++)
            if (item->after[lane] > earlier[lane])
                return "an item waits for one that is not before it";
        earlier[item->lane]++;
    }
    return NULL;
}

static const char *item_note_fault(const struct checker *c, size_t index)
{
    const struct rcc_item_note *note = &c->bundle->item_notes.items[index];
    return is_time(note->start_us) && is_time(note->end_us - note->start_us) ? NULL
                                                                             : "a time is out of range";
}

static const char *relocation_fault(const struct checker *c, const struct rcc_relocation *relocation,
                                    uint64_t word)
{
    enum rcc_reg reg = rcc_word_reg(word);
    if (!rcc_reg_is_address(reg) || rcc_word_value(word))
        return "a relocation is not on an address register that holds 0";
    bool writes = reg == DPU_DST_BASE_ADDR || reg == PPU_DST_BASE_ADDR;
    if (relocation->access != (writes ? RCC_WRITES : RCC_READS))
        return "a relocation's access is not its register's";
    if (!buffer_is(c, relocation->buffer, writes ? TASKS_WRITE : TASKS_READ))
        return "a relocation names a buffer that tasks may not use in that way";
    if (!relocation->extent || !bytes_fit(c, relocation->buffer, relocation->offset, relocation->extent))
        return "a relocation is empty or leaves its buffer";
    return relocation->offset % RCC_ATOM_BYTES ? "a relocation is not aligned" : NULL;
}

static const char *task_fault(const struct checker *c, size_t index)
{
    enum {
        ENABLES = RCC_ENABLE_CNA | RCC_ENABLE_CORE | RCC_ENABLE_DPU | RCC_ENABLE_DPU_RDMA | RCC_ENABLE_PPU |
                  RCC_ENABLE_PPU_RDMA,
        FLAGS = RCC_TASK_MAY_CHAIN | RCC_TASK_PING_PONG_SAFE | RCC_TASK_NEEDS_PREVIOUS,
    };
    const struct rcc_bundle *b = c->bundle;
    const struct rcc_task_record *task = &b->tasks.items[index];
    if (!span_fits(task->body, b->words.count) || !span_fits(task->relocations, b->relocations.count))
        return "it points outside a table";
    if (!task->body.count || task->body.count > UINT16_MAX)
        return "its body is empty or too long";
    if (!task->enable || task->enable & ~ENABLES || task->flags & ~FLAGS || !is_time(task->modelled_us))
        return "its enable bits, flags or time are out of range";
    uint32_t next_word = 0;
    for (uint32_t i = 0; i < task->relocations.count; i++) {
        const struct rcc_relocation *relocation = &b->relocations.items[(size_t)task->relocations.first + i];
        if (relocation->word < next_word || relocation->word >= task->body.count)
            return "its relocations are not on rising words of its body";
        next_word = relocation->word + 1U;
        const char *wrong =
            relocation_fault(c, relocation, b->words.items[(size_t)task->body.first + relocation->word]);
        if (wrong)
            return wrong;
    }
    return NULL;
}

static const char *any_step_fault(const struct checker *c, const struct rcc_step_record *record,
                                  unsigned may_read, unsigned may_write)
{
    const struct rcc_bundle *b = c->bundle;
    if (!is_name(c, record->name) || !span_fits(record->clears, b->clears.count) ||
        !span_fits(record->operands, b->operands.count) ||
        !span_fits(record->instructions, b->instructions.count))
        return "it points outside a table";
    if (record->rank < 1 || record->rank > RCC_MAX_STEP_RANK)
        return "its rank is out of range";
    struct rcc_host_step step = rcc_bundle_step(b, record);
    for (size_t i = 0; i < step.clear_count; i++)
        if (!buffer_is(c, step.clears[i].buffer, may_write))
            return "it clears a buffer that it may not write";
    for (size_t i = 0; i < step.operand_count; i++)
        if (!buffer_is(c, step.operands[i].buffer, step.operands[i].is_written ? may_write : may_read))
            return "an operand names a buffer that it may not use in that way";
    return rcc_host_step_fault(&step, c->buffer_sizes, b->buffers.count);
}

static const char *step_fault(const struct checker *c, size_t index)
{
    return any_step_fault(c, &c->bundle->steps.items[index], STEPS_READ, STEPS_WRITE);
}

static const char *setup_step_fault(const struct checker *c, size_t index)
{
    return any_step_fault(c, &c->bundle->setup_steps.items[index], STORED, KIND(PREPARED));
}

static const char *task_note_fault(const struct checker *c, size_t index)
{
    const struct rcc_task_note *note = &c->bundle->task_notes.items[index];
    if (!is_name(c, note->node) || !is_name(c, note->recipes) || !is_name(c, note->operation) ||
        !is_name(c, note->layouts))
        return "it points outside a table";
    if (note->grade > RCC_NEVER || note->in_dtype >= RCC_DTYPE_COUNT || note->out_dtype >= RCC_DTYPE_COUNT)
        return "its grade or a type is unknown";
    bool fits = note->m && note->n && note->valid_rows <= note->m && note->valid_cols <= note->n &&
                note->first_row >= 0 && note->first_k >= 0 && note->first_col >= 0;
    return fits ? NULL : "its tile is out of range";
}

static const char *step_note_fault(const struct checker *c, size_t index)
{
    const struct rcc_step_note *note = &c->bundle->step_notes.items[index];
    bool fits = is_name(c, note->nodes) && is_name(c, note->reason) && is_time(note->modelled_us);
    return fits ? NULL : "a name or its time is out of range";
}

static const char *stage_note_fault(const struct checker *c, size_t index)
{
    const struct rcc_stage_note *note = &c->bundle->stage_notes.items[index];
    bool fits = is_time(note->transfer_us) && is_time(note->modelled_us) && is_time(note->submit_us);
    return fits ? NULL : "a time is out of range";
}

static const char *entry_note_fault(const struct checker *c, size_t index)
{
    const struct rcc_entry_note *note = &c->bundle->entry_notes.items[index];
    bool fits = note->macs >= 0 && note->npu_macs >= 0 && note->issued_macs >= 0 && note->dram_bytes >= 0 &&
                note->scratch_bytes >= 0 && note->live_bytes >= 0 && is_time(note->modelled_us);
    return fits ? NULL : "a figure is out of range";
}

static const char *node_note_fault(const struct checker *c, size_t index)
{
    const struct rcc_node_note *note = &c->bundle->node_notes.items[index];
    if (note->entry >= c->bundle->entries.count || (index && note->entry < note[-1].entry))
        return "its entry point is unknown or out of order";
    if (!is_name(c, note->name) || !is_name(c, note->reason) || !is_name(c, note->plan) ||
        !is_name(c, note->runner_up))
        return "it points outside a table";
    bool fits = is_time(note->limit_us) && is_time(note->runner_up_us) && is_time(note->shared_submit_us);
    for (int bound = 0; bound < RCC_BOUND_COUNT; bound++)
        fits = fits && is_time(note->bound_us[bound]);
    return fits ? NULL : "a time is out of range";
}

static const char *input_range_fault(const struct checker *c, size_t index)
{
    const struct rcc_range_record *range = &c->bundle->input_ranges.items[index];
    if (range->tensor >= c->bundle->tensors.count)
        return "its tensor is unknown";
    bool is_finite = isfinite(range->low) && isfinite(range->high) && isfinite(range->least_peak);
    return is_finite && range->low <= range->high ? NULL : "a figure is out of range";
}

static const char *steady_input_fault(const struct checker *c, size_t index)
{
    const struct rcc_steady_record *steady = &c->bundle->steady_inputs.items[index];
    if (steady->entry >= c->bundle->entries.count)
        return "its entry point is unknown";
    const struct rcc_entry_record *entry = &c->bundle->entries.items[steady->entry];
    bool fits =
        steady->tensor - entry->inputs.first < entry->inputs.count && steady->stages <= entry->stages.count;
    return fits ? NULL : "its input or its stages are not that entry point's";
}

static const char *limit_fault(const struct checker *c, size_t index)
{
    return is_time(c->bundle->limits_us.items[index]) ? NULL : "it is out of range";
}

static const char *int8_macs_fault(const struct checker *c, size_t index)
{
    return c->bundle->int8_macs.items[index] >= 0 ? NULL : "it is negative";
}

static const char *error_note_fault(const struct checker *c, size_t index)
{
    const struct rcc_error_note *note = &c->bundle->error_notes.items[index];
    bool fits = is_name(c, note->name) && note->basis < RCC_ERROR_BASIS_COUNT && note->error >= 0 &&
                note->cost >= 0 && note->saturated >= 0 && isfinite(note->error) && isfinite(note->cost) &&
                note->saturated <= 1;
    return fits ? NULL : "its name or a figure is out of range";
}

static bool notes_match(size_t notes, size_t records)
{
    return !notes || notes == records;
}

static const char *whole_fault(const struct rcc_bundle *b)
{
    if (b->target < RCC_TARGET_RKNPU || b->target > RCC_TARGET_ANY)
        return "its target is unknown";
    if (!b->strings.count || b->strings.items[b->strings.count - 1])
        return "its last name has no end";
    if (!b->entries.count)
        return "it has no entry point";
    if (b->buffers.count > RCC_MAX_BUFFERS)
        return "it has too many buffers";
    if (!notes_match(b->buckets.count, b->tensors.count))
        return "its buckets are not one for each tensor";
    if (!notes_match(b->sizings.count, b->entries.count))
        return "its sizings are not one for each entry point";
    if (!notes_match(b->orders.count, b->entries.count))
        return "its orders are not one for each entry point";
    if (!notes_match(b->task_notes.count, b->tasks.count) ||
        !notes_match(b->item_notes.count, b->items.count) ||
        !notes_match(b->step_notes.count, b->steps.count) ||
        !notes_match(b->stage_notes.count, b->stages.count) ||
        !notes_match(b->entry_notes.count, b->entries.count) ||
        !notes_match(b->limits_us.count, b->entries.count) ||
        !notes_match(b->int8_macs.count, b->entries.count))
        return "its notes are not one for each record";
    return NULL;
}

bool rcc_bundle_check_records(const struct rcc_bundle *bundle, struct rcc_bundle_fault *fault)
{
    const char *wrong = whole_fault(bundle);
    if (wrong)
        return rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "%s", wrong);

    struct checker checker = {.bundle = bundle};
    for (size_t i = 0; i < bundle->buffers.count; i++)
        checker.buffer_sizes[i] = bundle->buffers.items[i].size;

    /* Buffers come first: the other checks trust their kinds and sizes. */
    const struct {
        const char *record;
        size_t count;
        const char *(*fault)(const struct checker *c, size_t index);
    } tables[] = {
        {"buffer", bundle->buffers.count, buffer_fault},
        {"entry point", bundle->entries.count, entry_fault},
        {"tensor", bundle->tensors.count, tensor_fault},
        {"bucket", bundle->buckets.count, bucket_fault},
        {"dimension", bundle->dimensions.count, dimension_fault},
        {"length", bundle->lengths.count, length_fault},
        {"sizing", bundle->sizings.count, sizing_fault},
        {"stage", bundle->stages.count, stage_fault},
        {"transfer", bundle->transfers.count, transfer_fault},
        {"job", bundle->jobs.count, job_fault},
        {"task", bundle->tasks.count, task_fault},
        {"host step", bundle->steps.count, step_fault},
        {"set-up step", bundle->setup_steps.count, setup_step_fault},
        {"task note", bundle->task_notes.count, task_note_fault},
        {"step note", bundle->step_notes.count, step_note_fault},
        {"stage note", bundle->stage_notes.count, stage_note_fault},
        {"entry note", bundle->entry_notes.count, entry_note_fault},
        {"node note", bundle->node_notes.count, node_note_fault},
        {"input range", bundle->input_ranges.count, input_range_fault},
        {"steady input", bundle->steady_inputs.count, steady_input_fault},
        {"order", bundle->orders.count, order_fault},
        {"item note", bundle->item_notes.count, item_note_fault},
        {"limit", bundle->limits_us.count, limit_fault},
        {"count of int8 MACs", bundle->int8_macs.count, int8_macs_fault},
        {"error note", bundle->error_notes.count, error_note_fault},
    };
    for (size_t t = 0; t < sizeof tables / sizeof *tables; t++)
        for (size_t i = 0; i < tables[t].count; i++) {
            wrong = tables[t].fault(&checker, i);
            if (wrong)
                return rcc_bundle_refuse(fault, RCC_BUNDLE_MALFORMED, "%s %zu: %s", tables[t].record, i,
                                         wrong);
        }
    return true;
}
