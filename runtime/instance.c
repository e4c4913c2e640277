#include "runtime/instance.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/backend/domains.h"
#include "runtime/error.h"
#include "runtime/needs.h"
#include "runtime/refusal.h"
#include "runtime/run.h"

static regcc_status create_buffers(regcc_instance *instance, regcc_error *error)
{
    const regcc_model *model = instance->model;
    struct rcc_buffers *buffers = &instance->buffers;
    regcc_status status = rcc_buffers_init(buffers, model->bundle, error);
    for (uint32_t i = 0; !status && i < model->bundle->buffers.count; i++) {
        const struct rcc_buffer_record *record = &model->bundle->buffers.items[i];
        instance->has_state |= record->kind == RCC_BUFFER_STATE && record->size;
        if (rcc_model_owns(record)) {
            buffers->host[i] = model->buffers.host[i];
            buffers->memories[i] = model->buffers.memories[i];
        } else if (record->kind != RCC_BUFFER_HOST_SCRATCH) {
            status = rcc_buffers_create(model->device, model->bundle, i, buffers, error);
        } else if (posix_memalign((void **)&buffers->host[i], RCC_LINE_BYTES, (size_t)record->size)) {
            status = rcc_no_memory(error);
        }
    }
    return status;
}

static void destroy_buffers(regcc_instance *instance)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    struct rcc_buffers *buffers = &instance->buffers;
    for (size_t i = 0; buffers->host && buffers->memories && i < bundle->buffers.count; i++) {
        if (bundle->buffers.items[i].kind == RCC_BUFFER_HOST_SCRATCH)
            free(buffers->host[i]);
        else if (!rcc_model_owns(&bundle->buffers.items[i]))
            rcc_destroy_memory(instance->model->device, buffers->memories[i]);
    }
    free(buffers->host);
    free(buffers->memories);
}

struct linker {
    const regcc_instance *instance;
    uint32_t domain;
};

static uint32_t locate(const void *context, uint32_t core, const struct rcc_relocation *relocation)
{
    const struct linker *linker = context;
    const regcc_instance *instance = linker->instance;
    const struct rcc_memory *memory =
        rcc_memory_in(instance->buffers.memories[relocation->buffer], linker->domain);
    return instance->model->device->backend->address(memory, core, relocation->offset);
}

/* Each core has its commands in memory of its own, since on rocket cores share none. */
static regcc_status write_commands(regcc_instance *instance, regcc_error *error)
{
    regcc_device *device = instance->model->device;
    const struct rcc_commands *commands = &instance->model->commands;
    struct linker linker = {instance, 0};
    struct rcc_addresses addresses = {.locate = locate, .context = &linker};
    regcc_status status = REGCC_OK;
    for (uint32_t core = 0; core < RCC_CORES; core++) {
        struct rcc_memory_request request = {.size = commands->bytes[core], .cores = 1U << core};
        if (!request.size)
            continue;
        status = device->backend->create_memory(device, &request, &instance->commands[core], error);
        if (status)
            return status;
    }
    for (size_t i = 0; i < commands->chain_count; i++) {
        const struct rcc_chain *chain = &commands->chains[i];
        void *words = instance->commands[chain->core]->host + chain->tasks[0].offset;
        linker.domain = chain->domain;
        addresses.commands[chain->core] = device->backend->address(
            rcc_memory_in(instance->commands[chain->core], chain->domain), chain->core, 0);
        rcc_write_chain(instance->model->bundle, chain, &addresses, words);
    }
    for (int core = 0; !status && core < RCC_CORES; core++)
        status = rcc_send_whole(device, instance->commands[core], error);
    return status;
}

static bool uses_one_core(const regcc_model *model)
{
    return !model->commands.bytes[1] && !model->commands.bytes[2];
}

static regcc_status check_core(const regcc_model *model, int64_t wanted, regcc_error *error)
{
    uint32_t cores = model->device->cores_to_choose;
    if (wanted == REGCC_CORE_AUTO)
        return REGCC_OK;
    if (wanted < REGCC_CORE_0 || wanted > REGCC_CORE_2)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "`core` is none of regcc_core's values");
    if (!uses_one_core(model))
        return RCC_FAIL(
            error, REGCC_BAD_ARGUMENT,
            "the bundle uses several cores, so it cannot be given one; compile it with --cores 1");
    if (!cores)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "the rocket driver chooses cores itself; ask for none");
    if (wanted - REGCC_CORE_0 >= cores)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "this NPU has only cores 0 to %u; ask for one of those",
                        cores - 1);
    return REGCC_OK;
}

static uint64_t tenants_of(uint64_t tenants, uint32_t core)
{
    return tenants >> core * RCC_TENANT_BITS & ((UINT64_C(1) << RCC_TENANT_BITS) - 1);
}

/* The core that is asked for, or else the first of those that the fewest one-core instances have. */
static uint32_t take_core(regcc_instance *instance, int64_t wanted)
{
    regcc_device *device = instance->model->opened;
    if (!uses_one_core(instance->model) || !instance->model->commands.bytes[0])
        return 0;
    uint64_t tenants = device->tenants;
    uint32_t core;
    do {
        core = wanted ? (uint32_t)(wanted - REGCC_CORE_0) : 0;
        for (uint32_t other = 1; !wanted && other < device->cores_to_choose; other++)
            if (tenants_of(tenants, other) < tenants_of(tenants, core))
                core = other;
        instance->tenancy = UINT64_C(1) << core * RCC_TENANT_BITS;
    } while (!atomic_compare_exchange_weak(&device->tenants, &tenants, tenants + instance->tenancy));
    return core;
}

static regcc_status set_up(regcc_instance *instance, const regcc_instance_options *options,
                           regcc_error *error)
{
    const regcc_model *model = instance->model;
    instance->entry = &model->bundle->entries.items[0];
    instance->is_valid = calloc(model->bundle->tensors.count + 1, sizeof(bool));
    instance->tensors = calloc(model->bundle->tensors.count + 1, sizeof *instance->tensors);
    instance->all_inputs = calloc(model->bundle->tensors.count + 1, sizeof *instance->all_inputs);
    instance->pool = rcc_pool_create(options->host_threads);
    if (!instance->is_valid || !instance->tensors || !instance->all_inputs || !instance->pool)
        return rcc_no_memory(error);
    regcc_select_entry(instance, 0, error);
    instance->workspace = rcc_steps_workspace(&model->steps, instance->pool);
    if (!instance->workspace)
        return rcc_no_memory(error);
    regcc_status status = create_buffers(instance, error);
    if (!status)
        status = write_commands(instance, error);
    if (status)
        return status;
    struct rcc_backend_work work = {model->bundle,
                                    &model->commands,
                                    instance->commands,
                                    instance->buffers.memories,
                                    options->no_ping_pong != 0,
                                    take_core(instance, options->core)};
    status = model->device->backend->create_queue(model->device, &work, &instance->queue, error);
    if (status)
        return status;
    instance->lanes = rcc_lanes_for(instance);
    return instance->lanes ? REGCC_OK : rcc_no_memory(error);
}

static regcc_status warm_up_entry(regcc_instance *instance, size_t entry, regcc_error *error)
{
    regcc_select_entry(instance, entry, error);
    rcc_mark_tensors(instance, instance->entry->inputs, true);
    regcc_status status = regcc_run(instance, error);
    rcc_mark_tensors(instance, instance->entry->inputs, false);
    rcc_mark_tensors(instance, instance->entry->outputs, false);
    /* A graph need not accept zeros: they may be its divisors. */
    if (status && status != REGCC_BAD_DATA)
        return status;
    status = rcc_fill_buffers(instance, RCC_BUFFER_IO, 0, error);
    return status ? status : regcc_reset_state(instance, error);
}

regcc_status regcc_instance_create(const regcc_model *model, const regcc_instance_options *options,
                                   regcc_instance **out_instance, regcc_error *error)
{
    if (!out_instance)
        return rcc_null_argument(error, "`out_instance`");
    *out_instance = NULL;
    if (!model)
        return rcc_null_argument(error, "`model`");
    regcc_instance_options known = {0};
    regcc_status status = rcc_read_options(&known, sizeof known, options, error);
    if (status)
        return status;
    if (known.host_threads < 0)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "`host_threads` is %d; give 0 for the default, or more",
                        known.host_threads);
    status = check_core(model, known.core, error);
    if (!status)
        status = rcc_refuse_known_hangs(model, error);
    if (status)
        return status;
    regcc_instance *instance = calloc(1, sizeof *instance);
    if (!instance)
        return rcc_no_memory(error);
    instance->model = model;
    status = set_up(instance, &known, error);
    /* Backwards, so that entry point 0 is left selected. */
    for (size_t entry = known.warm_up ? model->bundle->entries.count : 0; !status && entry > 0; entry--)
        status = warm_up_entry(instance, entry - 1, error);
    if (status == REGCC_NO_MEMORY)
        rcc_append_needs(model, error);
    if (status)
        regcc_instance_destroy(instance);
    else
        *out_instance = instance;
    return status;
}

void regcc_instance_destroy(regcc_instance *instance)
{
    if (!instance)
        return;
    regcc_device *device = instance->model->device;
    rcc_lanes_destroy(instance->lanes);
    instance->model->opened->tenants -= instance->tenancy;
    if (instance->queue)
        device->backend->destroy_queue(instance->queue);
    for (int core = 0; core < RCC_CORES; core++)
        rcc_destroy_memory(device, instance->commands[core]);
    destroy_buffers(instance);
    rcc_pool_destroy(instance->pool);
    free(instance->workspace);
    free(instance->is_valid);
    free(instance->tensors);
    free(instance->all_inputs);
    free(instance);
}

regcc_status rcc_fill_buffers(regcc_instance *instance, enum rcc_buffer_kind kind, int byte,
                              regcc_error *error)
{
    const struct rcc_bundle *bundle = instance->model->bundle;
    regcc_status status = REGCC_OK;
    for (size_t i = 0; !status && i < bundle->buffers.count; i++) {
        if (bundle->buffers.items[i].kind != kind || !bundle->buffers.items[i].size)
            continue;
        memset(instance->buffers.host[i], byte, (size_t)bundle->buffers.items[i].size);
        status = rcc_send_whole(instance->model->device, instance->buffers.memories[i], error);
    }
    return status;
}

regcc_status regcc_reset_state(regcc_instance *instance, regcc_error *error)
{
    if (!instance)
        return rcc_null_argument(error, "`instance`");
    regcc_status status = rcc_fill_buffers(instance, RCC_BUFFER_STATE, 0, error);
    instance->state_is_lost = status != REGCC_OK;
    return status;
}
