/* The stage loop. */
#include "runtime/error.h"
#include "runtime/input_ranges.h"
#include "runtime/tensors.h"

/* Bytes of all ones are a NaN in every float type. */
enum { NAN_BYTE = 0xff };

static regcc_status run_transfers(regcc_instance *instance, struct rcc_span transfers, regcc_error *error)
{
    regcc_device *device = instance->model->device;
    regcc_status status = REGCC_OK;
    for (uint32_t i = 0; !status && i < transfers.count; i++) {
        const struct rcc_transfer *transfer = &instance->model->bundle->transfers.items[transfers.first + i];
        struct rcc_memory *memory = instance->buffers.memories[transfer->region.buffer];
        if (memory)
            status = device->backend->transfer(device, memory, transfer, error);
    }
    return status;
}

static regcc_status run_syncs(regcc_instance *instance, size_t stage, regcc_error *error)
{
    regcc_device *device = instance->model->device;
    const struct rcc_stage_syncs *syncs = &instance->model->syncs;
    regcc_status status = REGCC_OK;
    for (size_t i = syncs->firsts[stage]; !status && i < syncs->firsts[stage + 1]; i++) {
        const struct rcc_sync *sync = &syncs->items[i];
        status = device->backend->sync(device, instance->buffers.memories[sync->buffer], sync, error);
    }
    return status;
}

static regcc_status finish_jobs(regcc_instance *instance, regcc_error *error)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    struct rcc_fault fault;
    regcc_status status = instance->model->device->backend->finish(instance->queue, &fault);
    if (!status)
        return REGCC_OK;
    size_t task = (size_t)(fault.task - bundle->tasks.items);
    rcc_say(error, "task %zu", task);
    if (task < bundle->task_notes.count)
        rcc_append(error, " of node '%s'", rcc_bundle_name(bundle, bundle->task_notes.items[task].node));
    rcc_append(error, " failed on core %u: %s", fault.core, fault.reason.message);
    return status;
}

static regcc_status check_device(const regcc_device *device, regcc_error *error)
{
    return device->has_timed_out && *device->has_timed_out ? rcc_refuse_after_timeout(error) : REGCC_OK;
}

/* The inputs are read once in a run: while the CPU would wait for the first jobs, or else at the end. A wrong
 * input is the likely cause of a step's failure, so it is reported in place of that. */
static regcc_status check_ranges(regcc_instance *instance, regcc_status of_steps, regcc_error *error)
{
    regcc_status status = instance->has_checked_ranges ? REGCC_OK : rcc_check_input_ranges(instance, error);
    instance->has_checked_ranges = true;
    return status ? status : of_steps;
}

static regcc_status run_stage(regcc_instance *instance, const struct rcc_stage_record *stage,
                              regcc_error *error)
{
    const regcc_model *model = instance->model;
    const struct rcc_stage_observer *observer = instance->observer;
    regcc_status status = check_device(model->device, error); /* another instance may just have timed out */
    if (!status)
        status = model->device->backend->sync
                     ? run_syncs(instance, (size_t)(stage - model->bundle->stages.items), error)
                     : run_transfers(instance, stage->transfers, error);
    if (status)
        return status;
    if (observer)
        observer->before(observer->context, stage);
    struct rcc_span chains = rcc_chains_of(&model->commands, stage->jobs);
    if (chains.count)
        model->device->backend->start(instance->queue, chains);
    status = rcc_steps_run(&model->steps, stage->steps, instance->buffers.host, instance->pool,
                           instance->workspace, &instance->brought_non_finite, error);
    if (status || chains.count)
        status = check_ranges(instance, status, error);
    /* Also after a failed step: the caller may free memory that the jobs are still writing. */
    regcc_status jobs_status = chains.count ? finish_jobs(instance, error) : REGCC_OK;
    if (jobs_status)
        return jobs_status;
    if (observer && !status)
        observer->after(observer->context, stage);
    return status;
}

static regcc_status check_ready(const regcc_instance *instance, regcc_error *error)
{
    struct rcc_span inputs = instance->entry->inputs;
    for (uint32_t i = inputs.first; i < inputs.first + inputs.count; i++)
        if (!instance->is_valid[i])
            return RCC_FAIL(error, REGCC_NOT_READY,
                            "input '%s' has no value; set or map it after selecting the entry point",
                            instance->model->tensors[i].name);
    if (instance->state_is_lost)
        return RCC_FAIL(error, REGCC_NOT_READY,
                        "a failed run left the state half updated; call regcc_reset_state");
    return rcc_check_held_inputs(instance, error);
}

static regcc_status poison_scratch(regcc_instance *instance, regcc_error *error)
{
    regcc_status status = rcc_fill_buffers(instance, RCC_BUFFER_SCRATCH, NAN_BYTE, error);
    return status ? status : rcc_fill_buffers(instance, RCC_BUFFER_HOST_SCRATCH, NAN_BYTE, error);
}

/* A dirty line may be evicted at any time, and would then land on what a task has written there. */
static regcc_status write_back_unclean(regcc_instance *instance, regcc_error *error)
{
    regcc_device *device = instance->model->device;
    const struct rcc_bundle *bundle = instance->model->bundle;
    regcc_status status = REGCC_OK;
    for (size_t i = 0; !status && instance->unclean_kinds && i < bundle->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &bundle->buffers.items[i];
        struct rcc_transfer whole = {{.length = buffer->size, .count = 1}, RCC_HOST, 0};
        if (instance->unclean_kinds >> buffer->kind & 1 && instance->buffers.memories[i])
            status = device->backend->transfer(device, instance->buffers.memories[i], &whole, error);
    }
    return status;
}

regcc_status regcc_run(regcc_instance *instance, regcc_error *error)
{
    if (!instance)
        return rcc_null_argument(error, "`instance`");
    const regcc_device *device = instance->model->device;
    const struct rcc_entry_record *entry = instance->entry;
    rcc_mark_tensors(instance, entry->outputs, false);
    instance->brought_non_finite = instance->has_checked_ranges = false;
    regcc_status status = check_device(device, error);
    if (!status)
        status = check_ready(instance, error);
    if (status)
        return status;
    rcc_write_lengths(instance->model->bundle, &instance->sizes, instance->buffers.host);
    if (device->backend->begin_run)
        device->backend->begin_run(instance->queue);
    status = write_back_unclean(instance, error);
    if (!status && device->poisons_scratch)
        status = poison_scratch(instance, error);
    const struct rcc_stage_record *stages = instance->model->bundle->stages.items;
    uint32_t skipped = instance->has_steady_results && !instance->maps_steady_input
                           ? rcc_steady_stages(instance->model->bundle, regcc_instance_entry(instance))
                           : 0;
    for (uint32_t i = skipped; !status && i < entry->stages.count; i++)
        status = run_stage(instance, &stages[entry->stages.first + i], error);
    if (!status)
        status = check_ranges(instance, status, error);
    instance->unclean_kinds = status ? 1U << RCC_BUFFER_IO | 1U << RCC_BUFFER_SCRATCH : 0;
    instance->has_steady_results = !status;
    if (!status)
        rcc_take_output_sizes(instance);
    instance->state_is_lost = status && instance->has_state;
    rcc_mark_tensors(instance, entry->outputs, !status);
    return status;
}
