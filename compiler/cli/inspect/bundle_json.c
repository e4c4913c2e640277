/* json_pack gives NULL if any part is NULL, so one failure anywhere reaches the top. */
#include "compiler/cli/inspect/bundle_json.h"

#include "compiler/cli/inspect/bundle_explain.h"
#include "compiler/cli/inspect/bundle_facts.h"
#include "compiler/cli/inspect/timeline.h"
#include "ir/bundle/format.h"
#include "ir/bundle/items.h"

#define INT(value) ((json_int_t)(value))

typedef json_t *record_packer(const struct rcc_bundle *bundle, uint32_t index);

static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *merge(json_t *object, json_t *more)
{
    if (json_object_update_new(object, more) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *pack_all(const struct rcc_bundle *bundle, struct rcc_span span, record_packer *pack)
{
    json_t *array = json_array();
    RCC_EACH (i, span)
        array = append(array, pack(bundle, i));
    return array;
}

static json_t *pack_dims(const int64_t *dims, uint32_t rank)
{
    json_t *array = json_array();
    for (uint32_t d = 0; d < rank; d++)
        array = append(array, json_integer(dims[d]));
    return array;
}

static json_t *pack_buffer(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_buffer_record *buffer = &bundle->buffers.items[index];
    return json_pack("{ss sI}", "kind", rcc_buffer_kind_names[buffer->kind], "bytes", INT(buffer->size));
}

static json_t *pack_tensor(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_tensor_record *tensor = &bundle->tensors.items[index];
    return json_pack("{ss ss so sI sI}", "name", rcc_bundle_name(bundle, tensor->name), "dtype",
                     rcc_dtypes[tensor->dtype].name, "shape", pack_dims(tensor->dims, tensor->rank), "buffer",
                     INT(tensor->buffer), "offset", INT(tensor->offset));
}

static json_t *pack_place(uint32_t place)
{
    return place == RCC_HOST ? json_string("host") : json_sprintf("core%u", place);
}

static json_t *pack_transfer(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_transfer *transfer = &bundle->transfers.items[index];
    const struct rcc_region *region = &transfer->region;
    json_t *to = json_array();
    for (uint32_t place = 0; place <= RCC_HOST; place++)
        if (transfer->to >> place & 1)
            to = append(to, pack_place(place));
    return json_pack("{so so sI sI sI sI sI}", "from", pack_place(transfer->from), "to", to, "buffer",
                     INT(region->buffer), "offset", INT(region->offset), "length", INT(region->length),
                     "count", INT(region->count), "stride", INT(region->stride));
}

static json_t *pack_task_note(const struct rcc_bundle *bundle, const struct rcc_task_note *note)
{
    return json_pack(
        "{ss ss ss ss ss ss ss sI sI sI sI sI sI sI sI}", "node", rcc_bundle_name(bundle, note->node),
        "operation", rcc_bundle_name(bundle, note->operation), "recipes",
        rcc_bundle_name(bundle, note->recipes), "grade", rcc_grade_names[note->grade], "layouts",
        rcc_bundle_name(bundle, note->layouts), "in_dtype", rcc_dtypes[note->in_dtype].name, "out_dtype",
        rcc_dtypes[note->out_dtype].name, "m", INT(note->m), "k", INT(note->k), "n", INT(note->n),
        "first_row", INT(note->first_row), "first_k", INT(note->first_k), "first_col", INT(note->first_col),
        "valid_rows", INT(note->valid_rows), "valid_cols", INT(note->valid_cols));
}

static json_t *pack_conv_tile(const struct rcc_conv_tile *tile)
{
    return json_pack("{s{so so so so so so}}", "conv", "input", pack_dims(tile->input, 3), "output",
                     pack_dims(tile->output, 3), "kernel", pack_dims(tile->window.size, RCC_MAP_AXES),
                     "stride", pack_dims(tile->window.stride, RCC_MAP_AXES), "dilation",
                     pack_dims(tile->window.dilation, RCC_MAP_AXES), "pad",
                     pack_dims(tile->window.pad, RCC_MAP_AXES));
}

static json_t *pack_task(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_task_record *task = &bundle->tasks.items[index];
    const struct rcc_task_note *note = RCC_NOTE_OF(bundle, task_notes, index);
    struct rcc_cbuf_use cbuf = rcc_cbuf_use(bundle, task);
    json_t *object =
        json_pack("{sI sI si si sb sb sf}", "index", INT(index), "words", INT(task->body.count), "data_banks",
                  cbuf.data_banks, "weight_banks", cbuf.weight_banks, "data_reuse", cbuf.data_reuse,
                  "weight_reuse", cbuf.weight_reuse, "modelled_us", (double)task->modelled_us);
    struct rcc_conv_tile tile;
    if (rcc_conv_tile(bundle, index, &tile))
        object = merge(object, pack_conv_tile(&tile));
    return note ? merge(object, pack_task_note(bundle, note)) : object;
}

static json_t *pack_job(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_job_record *job = &bundle->jobs.items[index];
    return json_pack("{sI sb sf so}", "core", INT(job->core), "ping_pong", job->ping_pong != 0, "modelled_us",
                     rcc_job_modelled_us(bundle, job), "tasks", pack_all(bundle, job->tasks, pack_task));
}

static json_t *pack_step_record(const struct rcc_bundle *bundle, const struct rcc_step_record *record)
{
    struct rcc_host_step step = rcc_bundle_step(bundle, record);
    char summary[128];
    rcc_host_step_summarise(&step, summary, sizeof summary);
    return json_pack("{ss ss so}", "node", rcc_bundle_name(bundle, record->name), "operation", summary,
                     "shape", pack_dims(record->dims, record->rank));
}

static json_t *pack_setup_step(const struct rcc_bundle *bundle, uint32_t index)
{
    return pack_step_record(bundle, &bundle->setup_steps.items[index]);
}

static json_t *pack_step(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_step_note *note = RCC_NOTE_OF(bundle, step_notes, index);
    json_t *object = pack_step_record(bundle, &bundle->steps.items[index]);
    if (!note)
        return object;
    return merge(object, json_pack("{ss ss sf}", "nodes", rcc_bundle_name(bundle, note->nodes), "reason",
                                   rcc_bundle_name(bundle, note->reason), "modelled_us", note->modelled_us));
}

static json_t *pack_stage(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_stage_record *stage = &bundle->stages.items[index];
    const struct rcc_stage_note *note = RCC_NOTE_OF(bundle, stage_notes, index);
    json_t *object = json_pack("{so so so}", "transfers", pack_all(bundle, stage->transfers, pack_transfer),
                               "jobs", pack_all(bundle, stage->jobs, pack_job), "host_steps",
                               pack_all(bundle, stage->steps, pack_step));
    if (!note)
        return object;
    return merge(object,
                 json_pack("{sf sf}", "transfer_us", note->transfer_us, "modelled_us", note->modelled_us));
}

static json_t *pack_item(const struct rcc_bundle *bundle, uint32_t index)
{
    static const char *const kinds[RCC_ITEM_KIND_COUNT] = {
        [RCC_ITEM_TRANSFERS] = "transfers", [RCC_ITEM_JOB] = "job", [RCC_ITEM_STEP] = "host_step"};
    const struct rcc_item *item = &bundle->items.items[index];
    const struct rcc_item_note *note = RCC_NOTE_OF(bundle, item_notes, index);
    json_t *object = json_pack("{ss si sI s[IIII]}", "kind", kinds[item->kind], "lane", (int)item->lane,
                               "stage", INT(item->stage), "after", INT(item->after[0]), INT(item->after[1]),
                               INT(item->after[2]), INT(item->after[RCC_HOST]));
    return note ? merge(object, json_pack("{sf sf}", "start_us", note->start_us, "end_us", note->end_us))
                : object;
}

static json_t *pack_node(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_node_note *note = &bundle->node_notes.items[index];
    struct rcc_node_verdict verdict = rcc_node_verdict(bundle, note);
    json_t *parts = json_object();
    for (int bound = 0; bound < RCC_BOUND_COUNT; bound++)
        parts = merge(parts, json_pack("{sf}", rcc_bound_names[bound], note->bound_us[bound]));
    json_t *runner_up =
        verdict.has_runner_up
            ? json_pack("{ss sf sb}", "plan", rcc_bundle_name(bundle, note->runner_up), "modelled_us",
                        note->runner_up_us, "too_close_to_rank", verdict.is_too_close)
            : json_null();
    return json_pack("{ss sf ss so sf sf ss ss so}", "name", rcc_bundle_name(bundle, note->name),
                     "modelled_us", verdict.modelled_us, "bound", rcc_bound_names[verdict.bound], "parts_us",
                     parts, "limit_us", note->limit_us, "distance", verdict.distance, "reason",
                     rcc_bundle_name(bundle, note->reason), "plan", rcc_bundle_name(bundle, note->plan),
                     "runner_up", runner_up);
}

static json_t *pack_entry(const struct rcc_bundle *bundle, uint32_t index)
{
    static const struct rcc_entry_note absent;
    const struct rcc_entry_record *entry = &bundle->entries.items[index];
    const struct rcc_entry_note *note =
        index < bundle->entry_notes.count ? &bundle->entry_notes.items[index] : &absent;
    struct rcc_entry_counts counts = rcc_entry_counts(bundle, entry);
    return json_pack(
        "{ss sI sI sI sI sI sI sI sI sI sI sI sI sI sf sf sf sf sI so so so so so}", "name",
        rcc_bundle_name(bundle, entry->name), "stages", INT(counts.stages), "submits", INT(counts.submits),
        "tasks", INT(counts.tasks), "host_steps", INT(counts.host_steps), "sync_calls",
        INT(counts.sync_calls), "derived_tasks", INT(counts.derived_tasks), "macs", INT(note->macs),
        "npu_macs", INT(note->npu_macs), "int8_macs", INT(rcc_entry_int8_macs(bundle, index)), "issued_macs",
        INT(note->issued_macs), "dram_bytes", INT(note->dram_bytes), "scratch_bytes",
        INT(note->scratch_bytes), "live_bytes", INT(note->live_bytes), "modelled_us", note->modelled_us,
        "npu_us", rcc_entry_npu_us(bundle, index), "step_us", rcc_entry_step_us(bundle, index), "limit_us",
        index < bundle->limits_us.count ? bundle->limits_us.items[index] : 0.0, "steady_stages",
        INT(rcc_steady_stages(bundle, index)), "inputs", pack_all(bundle, entry->inputs, pack_tensor),
        "outputs", pack_all(bundle, entry->outputs, pack_tensor), "schedule",
        pack_all(bundle, entry->stages, pack_stage), "items",
        pack_all(bundle, rcc_stored_items(bundle, index), pack_item), "nodes",
        pack_all(bundle, rcc_entry_nodes(bundle, index), pack_node));
}

static json_t *pack_input_range(const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_range_record *range = &bundle->input_ranges.items[index];
    return json_pack(
        "{ss sf sf sf}", "name", rcc_bundle_name(bundle, bundle->tensors.items[range->tensor].name), "low",
        (double)range->low, "high", (double)range->high, "least_peak", (double)range->least_peak);
}

static json_t *pack_error(const struct rcc_bundle *bundle, uint32_t index)
{
    static const char *const bases[RCC_ERROR_BASIS_COUNT] = {[RCC_ERROR_ON_SAMPLES] = "samples",
                                                             [RCC_ERROR_ESTIMATED] = "estimate",
                                                             [RCC_ERROR_IN_CHECK] = "check",
                                                             [RCC_ERROR_OF_ROUNDING] = "rounding"};
    const struct rcc_error_note *note = &bundle->error_notes.items[index];
    return json_pack("{ss ss sb sf sf sf}", "name", rcc_bundle_name(bundle, note->name), "basis",
                     bases[note->basis], "int8", note->is_int8 != 0, "error", (double)note->error, "cost",
                     (double)note->cost, "saturated", (double)note->saturated);
}

static json_t *pack_table(const struct rcc_bundle *bundle, size_t count, record_packer *pack)
{
    return pack_all(bundle, (struct rcc_span){0, (uint32_t)count}, pack);
}

json_t *rcc_bundle_json(const struct rcc_bundle *bundle)
{
    static const char *const targets[] = {
        [RCC_TARGET_RKNPU] = "rknpu", [RCC_TARGET_ROCKET] = "rocket", [RCC_TARGET_ANY] = "any"};
    return json_pack(
        "{si ss sb sI sI so so so so so}", "format", bundle->format ? (int)bundle->format : RCC_BUNDLE_FORMAT,
        "target", targets[bundle->target], "has_notes", bundle->entry_notes.count != 0, "weight_bytes",
        INT(rcc_bundle_weight_bytes(bundle)), "command_bytes", INT(rcc_bundle_command_bytes(bundle)),
        "buffers", pack_table(bundle, bundle->buffers.count, pack_buffer), "setup_steps",
        pack_table(bundle, bundle->setup_steps.count, pack_setup_step), "input_ranges",
        pack_table(bundle, bundle->input_ranges.count, pack_input_range), "layer_errors",
        pack_table(bundle, bundle->error_notes.count, pack_error), "entries",
        pack_table(bundle, bundle->entries.count, pack_entry));
}

bool rcc_bundle_print_json(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, FILE *out)
{
    json_t *root = rcc_bundle_json(bundle);
    if (!root) {
        rcc_error(ctx, RCC_NOWHERE, "JSON cannot hold this bundle: a name in it is not UTF-8");
        return rcc_hint(ctx, "leave out --json to see it as text");
    }
    json_dumpf(root, out, JSON_INDENT(1) | JSON_REAL_PRECISION(9));
    fputc('\n', out);
    json_decref(root);
    return true;
}
