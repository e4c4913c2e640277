/* A run: what each kind of item does, and the two orders that they may follow. */
#include "runtime/run.h"

#include <time.h>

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

static regcc_status run_syncs(regcc_instance *instance, uint32_t item, regcc_error *error)
{
    regcc_device *device = instance->model->device;
    const struct rcc_order *order = instance->order;
    regcc_status status = REGCC_OK;
    for (size_t i = order->first_syncs[item]; !status && i < order->first_syncs[item + 1]; i++) {
        const struct rcc_sync *sync = &order->syncs[i];
        status = device->backend->sync(device, instance->buffers.memories[sync->buffer], sync, error);
    }
    return status;
}

static void describe_fault(const struct rcc_bundle *bundle, const struct rcc_fault *fault, regcc_error *error)
{
    size_t task = (size_t)(fault->task - bundle->tasks.items);
    rcc_say(error, "task %zu", task);
    if (task < bundle->task_notes.count)
        rcc_append(error, " of node '%s'", rcc_bundle_name(bundle, bundle->task_notes.items[task].node));
    rcc_append(error, " failed on core %u: %s", fault->core, fault->reason.message);
}

static regcc_status check_device(const regcc_device *device, regcc_error *error)
{
    return device->has_timed_out && *device->has_timed_out ? rcc_refuse_after_timeout(error) : REGCC_OK;
}

static regcc_status run_job(regcc_instance *instance, struct rcc_span job, struct rcc_failure *failure)
{
    const regcc_model *model = instance->model;
    struct rcc_span chains = rcc_chains_of(&model->commands, job);
    if (!model->device->backend->run_job || !chains.count)
        return REGCC_OK;
    regcc_status status = check_device(model->device, &failure->error);
    if (status)
        return status;
    struct rcc_fault fault = {0};
    status = model->device->backend->run_job(instance->queue, chains, &fault);
    if (status)
        describe_fault(model->bundle, &fault, &failure->error);
    failure->weight = fault.is_timeout ? RCC_FAILED_BY_TIMEOUT : RCC_FAILED_ON_DEVICE;
    return status;
}

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static bool perform(void *context, uint32_t index)
{
    regcc_instance *instance = context;
    const regcc_model *model = instance->model;
    const struct rcc_item *item = &instance->order->items[index];
    struct rcc_failure *failure = &instance->failures[item->lane];
    double start_us = instance->item_times ? now_us() : 0;
    failure->weight = item->kind == RCC_ITEM_STEP ? RCC_FAILED_IN_STEP : RCC_FAILED_ON_DEVICE;
    if (item->kind == RCC_ITEM_JOB)
        failure->status = run_job(instance, item->records, failure);
    else if (item->kind == RCC_ITEM_STEP)
        failure->status = rcc_steps_run(&model->steps, item->records, instance->buffers.host, instance->pool,
                                        instance->workspace, &instance->brought_non_finite, &failure->error);
    else if (model->device->backend->sync)
        failure->status = run_syncs(instance, index, &failure->error);
    else
        failure->status = run_transfers(instance, item->records, &failure->error);
    if (instance->item_times)
        instance->item_times[index] = (struct rcc_item_note){start_us, now_us()};
    return !failure->status;
}

/* The inputs are read once in a run: while the CPU would wait for the first jobs, or else at the end. A wrong
 * input is the likely cause of a step's failure, so it is reported in place of that. */
static bool check_ranges(void *context)
{
    regcc_instance *instance = context;
    struct rcc_failure *failure = &instance->failures[RCC_HOST];
    if (instance->has_checked_ranges || (failure->status && failure->weight != RCC_FAILED_IN_STEP))
        return !failure->status;
    instance->has_checked_ranges = true;
    regcc_status status = rcc_check_input_ranges(instance, &failure->error);
    if (status) {
        failure->status = status;
        failure->weight = RCC_FAILED_IN_STEP;
    }
    return !failure->status;
}

static uint32_t choose_lane(void *context, uint32_t ready)
{
    const regcc_instance *instance = context;
    return instance->model->device->backend->choose_lane(instance->queue, ready);
}

struct rcc_lanes *rcc_lanes_for(regcc_instance *instance)
{
    const regcc_model *model = instance->model;
    const struct rcc_backend *backend = model->device->backend;
    uint32_t threaded = 0;
    for (uint32_t core = 0; backend->run_job && !backend->choose_lane && core < RCC_CORES; core++)
        threaded |= (uint32_t)(model->commands.bytes[core] > 0) << core;
    struct rcc_lane_calls calls = {perform, model->bundle->input_ranges.count ? check_ranges : NULL,
                                   backend->choose_lane ? choose_lane : NULL, instance};
    return rcc_lanes_create(threaded, &calls);
}

const struct rcc_order *rcc_order_of(const regcc_instance *instance)
{
    const struct rcc_entry_orders *orders = &instance->model->orders[regcc_instance_entry(instance)];
    return orders->overlapped.count && !instance->observer ? &orders->overlapped : &orders->by_stages;
}

/* The first item from `index` on that is not of an earlier stage. */
static uint32_t skip_to_stage(const struct rcc_order *order, uint32_t index, uint32_t stage)
{
    while (index < order->count && order->items[index].stage < stage)
        index++;
    return index;
}

static bool finish_jobs(regcc_instance *instance)
{
    struct rcc_fault fault = {0};
    regcc_status status = instance->model->device->backend->finish(instance->queue, &fault);
    if (status) {
        struct rcc_failure *failure = &instance->failures[fault.core];
        *failure = (struct rcc_failure){.status = status, .weight = RCC_FAILED_ON_DEVICE};
        describe_fault(instance->model->bundle, &fault, &failure->error);
    }
    return !status;
}

/* Its items are [first, end). */
static bool run_stage(regcc_instance *instance, const struct rcc_stage_record *stage, uint32_t first,
                      uint32_t end)
{
    const regcc_model *model = instance->model;
    const struct rcc_backend *backend = model->device->backend;
    const struct rcc_stage_observer *observer = instance->observer;
    struct rcc_failure *host = &instance->failures[RCC_HOST];
    host->weight = RCC_FAILED_ON_DEVICE;
    host->status = check_device(model->device, &host->error); /* another instance may just have timed out */
    if (host->status || !rcc_lanes_run_to(instance->lanes, first + (stage->transfers.count > 0)))
        return false;
    if (observer)
        observer->before(observer->context, stage);
    struct rcc_span chains = rcc_chains_of(&model->commands, stage->jobs);
    double start_us = instance->item_times ? now_us() : 0;
    if (chains.count && backend->start)
        backend->start(instance->queue, chains);
    bool succeeded = rcc_lanes_run_to(instance->lanes, end);
    /* Also after a failed step: the caller may free memory that the jobs are still writing. */
    if (chains.count && backend->finish)
        succeeded &= finish_jobs(instance);
    for (uint32_t i = first; instance->item_times && !backend->run_job && i < end; i++)
        if (instance->order->items[i].kind == RCC_ITEM_JOB)
            instance->item_times[i] = (struct rcc_item_note){start_us, now_us()};
    if (observer && succeeded)
        observer->after(observer->context, stage);
    return succeeded;
}

static regcc_status report_failure(const regcc_instance *instance, regcc_error *error)
{
    const struct rcc_failure *worst = instance->failures;
    for (const struct rcc_failure *failure = worst; failure < instance->failures + RCC_LANES; failure++)
        if (failure->status && (!worst->status || failure->weight > worst->weight))
            worst = failure;
    if (worst->status && error)
        *error = worst->error;
    return worst->status;
}

static regcc_status run_items(regcc_instance *instance, regcc_error *error)
{
    const regcc_model *model = instance->model;
    size_t entry = regcc_instance_entry(instance);
    const struct rcc_order *order = instance->order = rcc_order_of(instance);
    uint32_t stage = instance->has_steady_results && !instance->maps_steady_input
                         ? rcc_steady_stages(model->bundle, entry)
                         : 0;
    uint32_t first = skip_to_stage(order, 0, stage);
    for (int lane = 0; lane < RCC_LANES; lane++)
        instance->failures[lane].status = REGCC_OK;
    rcc_lanes_begin(instance->lanes, order, first);
    if (order == &model->orders[entry].overlapped) {
        rcc_lanes_run_to(instance->lanes, order->count);
    } else {
        struct rcc_span stages = instance->entry->stages;
        for (uint32_t end; stage < stages.count; stage++, first = end) {
            end = skip_to_stage(order, first, stage + 1);
            if (!run_stage(instance, &model->bundle->stages.items[stages.first + stage], first, end))
                break;
        }
    }
    check_ranges(instance);
    return report_failure(instance, error);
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
    if (!status)
        status = run_items(instance, error);
    instance->unclean_kinds = status ? 1U << RCC_BUFFER_IO | 1U << RCC_BUFFER_SCRATCH : 0;
    instance->has_steady_results = !status;
    if (!status)
        rcc_take_output_sizes(instance);
    instance->state_is_lost = status && instance->has_state;
    rcc_mark_tensors(instance, entry->outputs, !status);
    return status;
}
