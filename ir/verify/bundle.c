/* Follows each entry point of a bundle as a runtime would run it. */
#include <inttypes.h>
#include <string.h>

#include "ir/bundle/reader.h"
#include "ir/verify/verifier.h"

static enum rcc_precision precision_of(enum rcc_dtype dtype)
{
    static const enum rcc_precision precisions[RCC_DTYPE_COUNT] = {
        [RCC_F16] = RCC_FP16,  [RCC_F32] = RCC_FP32,          [RCC_BF16] = RCC_BFLOAT16,
        [RCC_I4] = RCC_INT4,   [RCC_I8] = RCC_INT8,           [RCC_I16] = RCC_INT16,
        [RCC_I32] = RCC_INT32, [RCC_I64] = RCC_ANY_PRECISION, [RCC_BOOL] = RCC_INT8,
        [RCC_U8] = RCC_INT8,
    };
    return precisions[dtype];
}

static bool is_of_an_instance(enum rcc_buffer_kind kind)
{
    return kind == RCC_BUFFER_IO || kind == RCC_BUFFER_SCRATCH || kind == RCC_BUFFER_STATE;
}

static struct rcc_binding bind(struct rcc_verifier *v, const struct rcc_bundle *bundle,
                               const struct rcc_relocation *relocation, enum rcc_reg reg)
{
    const struct rcc_buffer_record *buffer = &bundle->buffers.items[relocation->buffer];
    bool writes = rcc_is_written_through(reg);
    bool is_reachable = writes ? is_of_an_instance(buffer->kind)
                               : buffer->kind != RCC_BUFFER_TABLES && buffer->kind != RCC_BUFFER_HOST_SCRATCH;
    rcc_require(v, is_reachable, RCC_RULE_DMA_RANGE, "%s points into %s, which tasks may not %s",
                rcc_reg_name(reg), v->buffers[relocation->buffer].name, writes ? "write" : "read");
    return (struct rcc_binding){true, relocation->buffer, relocation->offset, relocation->offset,
                                rcc_min(buffer->size, (int64_t)relocation->offset + relocation->extent)};
}

static void apply_body(struct rcc_verifier *v, const struct rcc_bundle *bundle,
                       const struct rcc_task_record *task, struct rcc_binding *bindings)
{
    const struct rcc_relocation *relocation = &bundle->relocations.items[task->relocations.first],
                                *end = relocation + task->relocations.count;
    for (uint32_t i = 0; i < task->body.count; i++) {
        uint64_t word = bundle->words.items[task->body.first + i];
        if (relocation == end || relocation->word != i) {
            rcc_apply_word(v, word, NULL);
            continue;
        }
        enum rcc_reg reg = rcc_word_reg(word);
        if (rcc_require(v, reg != RCC_REG_COUNT && v->regs[reg].is_address, RCC_RULE_RELOCATION,
                        "word %" PRIu32 " is relocated, but is no address register", i))
            bindings[reg] = bind(v, bundle, relocation, reg);
        rcc_apply_word(v, word, &(uint64_t){(uint64_t)relocation->buffer << 32 | relocation->offset});
        relocation++;
    }
}

/* The flags are what a runtime goes by when it links tasks, or cuts a long job. */
static void check_flags(struct rcc_verifier *v, const struct rcc_task_record *record, uint32_t job_tasks,
                        bool is_tied_to_load)
{
    const struct rcc_task_state *task = &v->core->task;
    bool reuses = rcc_is_convolution(task) && (rcc_task_field(task, CNA_CBUF_CON0_DATA_REUSE) ||
                                               rcc_task_field(task, CNA_CBUF_CON0_WEIGHT_REUSE));
    bool is_int16_pair = task->enable == (RCC_ENABLE_DPU | RCC_ENABLE_DPU_RDMA) &&
                         rcc_takes_ew_operand(task) &&
                         rcc_task_field(task, DPU_DATA_FORMAT_IN_PRECISION) == RCC_INT16;
    rcc_require(v, !reuses || record->flags & RCC_TASK_NEEDS_PREVIOUS, RCC_RULE_CHAINING,
                "it sets a reuse bit but is not tied to the task before it");
    rcc_require(v, !rcc_uses_lut(task) || is_tied_to_load, RCC_RULE_CHAINING,
                "it is not tied to the task that loads its LUT");
    rcc_require(v, !v->core->loads_lut || !(record->flags & RCC_TASK_PING_PONG_SAFE), RCC_RULE_LUT_PING_PONG,
                "it loads the LUT but is marked safe for ping-pong");
    rcc_require(v, !is_int16_pair || job_tasks == 1 || !(record->flags & RCC_TASK_MAY_CHAIN),
                RCC_RULE_CHAINING, "an int16 task with two operands hangs in a chain");
}

static void check_job(struct rcc_verifier *v, const struct rcc_bundle *bundle,
                      const struct rcc_job_record *job)
{
    rcc_begin_job(v, (int)job->core, job->ping_pong && job->tasks.count > 1);
    v->unit = "task";
    bool is_tied_to_load = false;
    for (v->index = job->tasks.first; v->index < (size_t)job->tasks.first + job->tasks.count; v->index++) {
        const struct rcc_task_record *task = &bundle->tasks.items[v->index];
        struct rcc_binding bindings[RCC_REG_COUNT] = {0};
        v->node = bundle->task_notes.count ? rcc_bundle_name(bundle, bundle->task_notes.items[v->index].node)
                                           : NULL;
        v->core->loads_lut = false;
        apply_body(v, bundle, task, bindings);
        is_tied_to_load = v->core->loads_lut || (is_tied_to_load && task->flags & RCC_TASK_NEEDS_PREVIOUS);
        rcc_require(v, !(task->enable & RCC_ENABLE_PPU) || !(bundle->target & RCC_TARGET_ROCKET),
                    RCC_RULE_ROCKET_PPU, "it pools, in a bundle that rocket may run");
        if (rcc_start_task(v, task->enable)) {
            check_flags(v, task, job->tasks.count, is_tied_to_load);
            rcc_check_task_memory(v, bindings);
            if (!bundle->task_notes.count || bundle->task_notes.items[v->index].grade == RCC_MEASURED)
                rcc_check_unshown(v, bindings);
        }
    }
}

static void check_step(struct rcc_verifier *v, const struct rcc_bundle *bundle,
                       const struct rcc_step_record *record)
{
    struct rcc_host_step step = rcc_bundle_step(bundle, record);
    v->node = rcc_bundle_name(bundle, record->name);
    for (size_t i = 0; i < step.clear_count; i++)
        rcc_touch_region(v, &step.clears[i], RCC_ANY_PRECISION, true);
    for (size_t i = 0; i < step.operand_count; i++) {
        struct rcc_region extent = rcc_operand_extent(&step, &step.operands[i]);
        rcc_touch_region(v, &extent, precision_of(step.operands[i].dtype), step.operands[i].is_written);
    }
}

static void check_stage(struct rcc_verifier *v, const struct rcc_bundle *bundle,
                        const struct rcc_stage_record *stage, const struct rcc_item_order *order,
                        uint32_t index)
{
    const struct rcc_moment **jobs = order ? rcc_moments_of(v, order, index, RCC_ITEM_JOB) : NULL,
                            **steps = order ? rcc_moments_of(v, order, index, RCC_ITEM_STEP) : NULL;
    v->stage++;
    if (order)
        rcc_check_transfer_order(v, order, index);
    for (uint32_t i = 0; i < stage->transfers.count; i++)
        rcc_apply_transfer(v, &bundle->transfers.items[stage->transfers.first + i]);
    for (uint32_t i = 0; i < stage->jobs.count; i++) {
        v->moment = jobs ? jobs[i] : NULL;
        check_job(v, bundle, &bundle->jobs.items[stage->jobs.first + i]);
    }
    v->place = RCC_HOST;
    v->unit = "host step";
    for (uint32_t i = 0; i < stage->steps.count; i++) {
        v->moment = steps ? steps[i] : NULL;
        v->index = (size_t)stage->steps.first + i;
        check_step(v, bundle, &bundle->steps.items[v->index]);
    }
    v->moment = NULL;
}

/* The caller writes the inputs before the first stage, and reads the outputs after the last. */
static void touch_tensors(struct rcc_verifier *v, const struct rcc_bundle *bundle, struct rcc_span tensors,
                          bool writes)
{
    v->stage++;
    v->place = RCC_HOST;
    v->unit = writes ? "input" : "output";
    for (v->index = 0; v->index < tensors.count; v->index++) {
        const struct rcc_tensor_record *tensor = &bundle->tensors.items[tensors.first + v->index];
        struct rcc_region region = {tensor->buffer, 0, tensor->offset, rcc_dtypes[tensor->dtype].size, 1, 0};
        for (uint32_t d = 0; d < tensor->rank; d++)
            region.length *= tensor->dims[d];
        v->node = rcc_bundle_name(bundle, tensor->name);
        rcc_touch_region(v, &region, precision_of(tensor->dtype), writes);
    }
}

struct rcc_verdict rcc_verify_bundle(struct rcc_ctx *ctx, struct rcc_loc file,
                                     const struct rcc_bundle *bundle)
{
    struct rcc_verifier *v = rcc_verifier_start(ctx, file);
    v->tracks_copies = true;
    v->drivers = bundle->target;
    v->buffers = RCC_NEW_ARRAY(&v->arena, struct rcc_tracked_buffer, bundle->buffers.count);
    for (size_t i = 0; i < bundle->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &bundle->buffers.items[i];
        v->buffers[i] = (struct rcc_tracked_buffer){.name = rcc_format(&v->arena, "buffer%zu", i),
                                                    .size = buffer->size,
                                                    .starts_written = buffer->kind != RCC_BUFFER_SCRATCH,
                                                    .starts_with_host = buffer->kind == RCC_BUFFER_STATE};
        if (is_of_an_instance(buffer->kind))
            rcc_track_writes(v, &v->buffers[i]);
    }
    for (size_t e = 0; e < bundle->entries.count; e++) {
        const struct rcc_entry_record *entry = &bundle->entries.items[e];
        v->first_stage = v->stage + 1;
        const struct rcc_item_order *order = rcc_read_order(v, bundle, e);
        memset(v->f16_fetches, 0, sizeof v->f16_fetches);
        touch_tensors(v, bundle, entry->inputs, true);
        for (uint32_t s = 0; s < entry->stages.count; s++)
            check_stage(v, bundle, &bundle->stages.items[entry->stages.first + s], order, s);
        touch_tensors(v, bundle, entry->outputs, false);
    }
    return rcc_verifier_end(v);
}
