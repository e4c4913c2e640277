#include "compiler/cli/inspect/bundle_facts.h"

#include <math.h>

#include "ir/bundle/format.h"
#include "ir/bundle/items.h"
#include "ir/bundle/syncs.h"
#include "ir/hw/regs.h"

const char *const rcc_buffer_kind_names[RCC_BUFFER_KIND_COUNT] = {
    [RCC_BUFFER_WEIGHTS] = "weights",   [RCC_BUFFER_TABLES] = "tables",
    [RCC_BUFFER_PREPARED] = "prepared", [RCC_BUFFER_IO] = "io",
    [RCC_BUFFER_SCRATCH] = "scratch",   [RCC_BUFFER_HOST_SCRATCH] = "host_scratch",
    [RCC_BUFFER_STATE] = "state",
};

const char *const rcc_grade_names[RCC_NEVER + 1] = {"measured", "derived", "never"};

static int64_t field_of(const struct rcc_bundle *bundle, const struct rcc_task_record *task,
                        enum rcc_field field)
{
    uint32_t value = 0;
    RCC_EACH (w, task->body)
        if (rcc_word_offset(bundle->words.items[w]) == rcc_regs[rcc_fields[field].reg].offset)
            value = rcc_word_value(bundle->words.items[w]);
    return rcc_field_get(field, value);
}

#define FIELD(name) field_of(bundle, task, CNA_##name)

struct rcc_cbuf_use rcc_cbuf_use(const struct rcc_bundle *bundle, const struct rcc_task_record *task)
{
    if (!(task->enable & RCC_ENABLE_CNA))
        return (struct rcc_cbuf_use){0};
    return (struct rcc_cbuf_use){
        .is_used = true,
        .data_banks = (int)FIELD(CBUF_CON0_DATA_BANK),
        .weight_banks = (int)FIELD(CBUF_CON0_WEIGHT_BANK),
        .data_reuse = FIELD(CBUF_CON0_DATA_REUSE),
        .weight_reuse = FIELD(CBUF_CON0_WEIGHT_REUSE),
    };
}

bool rcc_conv_tile(const struct rcc_bundle *bundle, uint32_t task_index, struct rcc_conv_tile *out_tile)
{
    const struct rcc_task_record *task = &bundle->tasks.items[task_index];
    const struct rcc_task_note *note = RCC_NOTE_OF(bundle, task_notes, task_index);
    if (!note || !(task->enable & RCC_ENABLE_CNA) ||
        strcmp(rcc_bundle_name(bundle, note->layouts), "map>map") != 0)
        return false;
    int64_t width = FIELD(DATA_SIZE2_DATAOUT_WIDTH);
    *out_tile = (struct rcc_conv_tile){
        {FIELD(DATA_SIZE0_DATAIN_HEIGHT), FIELD(DATA_SIZE0_DATAIN_WIDTH),
         FIELD(DATA_SIZE1_DATAIN_CHANNEL_REAL) + 1},
        {note->m / rcc_max(width, 1), width, note->n},
        {.size = {FIELD(WEIGHT_SIZE2_WEIGHT_HEIGHT), FIELD(WEIGHT_SIZE2_WEIGHT_WIDTH)},
         .stride = {FIELD(CONV_CON3_CONV_Y_STRIDE), FIELD(CONV_CON3_CONV_X_STRIDE)},
         .dilation = {FIELD(CONV_CON3_ATROUS_Y_DILATION) + 1, FIELD(CONV_CON3_ATROUS_X_DILATION) + 1},
         .pad = {FIELD(PAD_CON0_PAD_TOP), FIELD(PAD_CON0_PAD_LEFT)}}};
    return true;
}

double rcc_job_modelled_us(const struct rcc_bundle *bundle, const struct rcc_job_record *job)
{
    double sum = 0;
    RCC_EACH (t, job->tasks)
        sum += bundle->tasks.items[t].modelled_us;
    return sum;
}

struct rcc_span rcc_timed_items(const struct rcc_bundle *bundle, size_t entry)
{
    bool are_timed = bundle->item_notes.count && bundle->entry_notes.count;
    return are_timed ? rcc_stored_items(bundle, entry) : (struct rcc_span){0};
}

static int64_t sync_calls(const struct rcc_bundle *bundle, struct rcc_span transfers)
{
    return transfers.count ? rcc_count_syncs(&bundle->transfers.items[transfers.first], transfers.count).calls
                           : 0;
}

struct rcc_entry_counts rcc_entry_counts(const struct rcc_bundle *bundle,
                                         const struct rcc_entry_record *entry)
{
    struct rcc_entry_counts counts = {0};
    struct rcc_span items = rcc_stored_items(bundle, (size_t)(entry - bundle->entries.items));
    RCC_EACH (i, items)
        if (bundle->items.items[i].kind == RCC_ITEM_TRANSFERS)
            counts.sync_calls += sync_calls(bundle, bundle->items.items[i].records);
    RCC_EACH (s, entry->stages) {
        const struct rcc_stage_record *stage = &bundle->stages.items[s];
        counts.stages += stage->jobs.count || stage->steps.count;
        counts.submits += stage->jobs.count;
        counts.host_steps += stage->steps.count;
        counts.sync_calls += items.count ? 0 : sync_calls(bundle, stage->transfers);
        RCC_EACH (j, stage->jobs) {
            RCC_EACH (t, bundle->jobs.items[j].tasks) {
                const struct rcc_task_note *note = RCC_NOTE_OF(bundle, task_notes, t);
                counts.tasks++;
                counts.derived_tasks += note && note->grade != RCC_MEASURED;
            }
        }
    }
    return counts;
}

double rcc_entry_step_us(const struct rcc_bundle *bundle, size_t entry)
{
    double us = entry < bundle->entry_notes.count ? bundle->entry_notes.items[entry].modelled_us : 0;
    struct rcc_span steady = {bundle->entries.items[entry].stages.first, rcc_steady_stages(bundle, entry)};
    double in_stages_us = 0, in_items_us = 0;
    RCC_EACH (s, steady)
        in_stages_us += s < bundle->stage_notes.count ? bundle->stage_notes.items[s].modelled_us : 0;
    RCC_EACH (i, rcc_timed_items(bundle, entry))
        if (bundle->items.items[i].stage < steady.count)
            in_items_us = fmax(in_items_us, bundle->item_notes.items[i].end_us);
    return us - (rcc_timed_items(bundle, entry).count ? in_items_us : in_stages_us);
}

int64_t rcc_bundle_weight_bytes(const struct rcc_bundle *bundle)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < bundle->buffers.count; i++)
        if (rcc_buffer_is_stored(bundle->buffers.items[i].kind))
            bytes += bundle->buffers.items[i].size;
    return bytes;
}

int64_t rcc_bundle_command_bytes(const struct rcc_bundle *bundle)
{
    int64_t words = 0;
    for (size_t i = 0; i < bundle->tasks.count; i++)
        words += bundle->tasks.items[i].body.count + RCC_TRAILER_WORDS;
    return words * (int64_t)sizeof(uint64_t);
}
