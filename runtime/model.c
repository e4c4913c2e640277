#include "runtime/model.h"

#include <stdlib.h>
#include <string.h>

#include "ir/bundle/loader.h"
#include "runtime/backend/domains.h"
#include "runtime/error.h"
#include "runtime/needs.h"

static regcc_status refuse_bundle(const struct rcc_bundle_fault *fault, regcc_error *error)
{
    if (fault->kind == RCC_BUNDLE_NO_MEMORY)
        return rcc_no_memory(error);
    return RCC_FAIL(error, fault->kind == RCC_BUNDLE_UNREADABLE ? REGCC_BAD_FILE : REGCC_BAD_BUNDLE, "%s",
                    fault->message);
}

static regcc_status check_target(const regcc_model *model, regcc_error *error)
{
    if (model->bundle->target & model->device->backend->runs)
        return REGCC_OK;
    return RCC_FAIL(error, REGCC_WRONG_TARGET,
                    "the bundle was compiled for the %s driver alone, and this device has the other; "
                    "compile it again with --target any",
                    model->bundle->target == RCC_TARGET_RKNPU ? "rknpu" : "rocket");
}

static regcc_status describe(regcc_model *model, regcc_error *error)
{
    const struct rcc_bundle *bundle = model->bundle;
    model->entries = calloc(bundle->entries.count + 1, sizeof *model->entries);
    model->tensors = calloc(bundle->tensors.count + 1, sizeof *model->tensors);
    model->orders = calloc(bundle->entries.count + 1, sizeof *model->orders);
    if (!model->entries || !model->tensors || !model->orders)
        return rcc_no_memory(error);
    for (size_t i = 0; i < bundle->entries.count; i++) {
        const struct rcc_entry_record *entry = &bundle->entries.items[i];
        model->entries[i] = (regcc_entry_info){rcc_bundle_name(bundle, entry->name), entry->inputs.count,
                                               entry->outputs.count};
    }
    for (size_t i = 0; i < bundle->tensors.count; i++) {
        const struct rcc_tensor_record *tensor = &bundle->tensors.items[i];
        size_t bytes = (size_t)rcc_dtypes[tensor->dtype].size;
        for (uint32_t d = 0; d < tensor->rank; d++)
            bytes *= (size_t)tensor->dims[d];
        model->tensors[i] =
            (regcc_tensor_info){rcc_bundle_name(bundle, tensor->name), (regcc_dtype)tensor->dtype,
                                tensor->rank, tensor->dims, bytes};
    }
    return REGCC_OK;
}

static regcc_status load_buffer(regcc_model *model, uint32_t buffer, regcc_error *error)
{
    enum rcc_buffer_kind kind = model->bundle->buffers.items[buffer].kind;
    if (kind == RCC_BUFFER_WEIGHTS || kind == RCC_BUFFER_PREPARED) {
        regcc_status status =
            rcc_buffers_create(model->device, model->bundle, buffer, &model->buffers, error);
        if (status)
            return status;
    }
    if (!rcc_buffer_is_stored(kind))
        return REGCC_OK;
    struct rcc_memory *memory = model->buffers.memories[buffer];
    struct rcc_bundle_fault fault;
    if (!rcc_bundle_copy_data(&model->file, buffer, memory ? memory->host : NULL, &fault))
        return refuse_bundle(&fault, error);
    /* The reader has checked that no step writes these bytes. */
    model->buffers.host[buffer] = (uint8_t *)rcc_bundle_data(&model->file, buffer);
    /* At once, so that a back end that copies them holds only one buffer of weights twice. */
    return rcc_send_whole(model->device, memory, error);
}

static regcc_status run_setup_steps(regcc_model *model, regcc_error *error)
{
    const struct rcc_bundle *bundle = model->bundle;
    if (!bundle->setup_steps.count)
        return REGCC_OK;
    struct rcc_steps steps;
    regcc_status status =
        rcc_steps_prepare(bundle, bundle->setup_steps.items, bundle->setup_steps.count, &steps, error);
    struct rcc_pool *pool = status ? NULL : rcc_pool_create(0);
    void *workspace = pool ? rcc_steps_workspace(&steps, pool) : NULL;
    struct rcc_span all = {0, (uint32_t)steps.count};
    status = workspace
                 ? rcc_steps_run(&steps, all, model->buffers.host, pool, workspace, &(bool){false}, error)
                 : rcc_no_memory(error);
    free(workspace);
    rcc_pool_destroy(pool);
    rcc_steps_free(&steps);
    return status;
}

static regcc_status load_buffers(regcc_model *model, regcc_error *error)
{
    size_t count = model->bundle->buffers.count;
    regcc_status status = rcc_buffers_init(&model->buffers, model->bundle, error);
    /* Weights first: before 0.9.7, rknpu has only one place in a domain for a buffer of over 1 GiB. */
    for (int is_weights = 1; is_weights >= 0; is_weights--)
        for (uint32_t i = 0; !status && i < count; i++)
            if ((model->bundle->buffers.items[i].kind == RCC_BUFFER_WEIGHTS) == is_weights)
                status = load_buffer(model, i, error);
    if (!status)
        status = run_setup_steps(model, error);
    for (uint32_t i = 0; !status && i < count; i++)
        if (model->bundle->buffers.items[i].kind == RCC_BUFFER_PREPARED)
            status = rcc_send_whole(model->device, model->buffers.memories[i], error);
    return status;
}

static regcc_status set_up(regcc_model *model, regcc_error *error)
{
    const struct rcc_bundle *bundle = model->bundle = &model->file.bundle;
    regcc_status status = check_target(model, error);
    if (!status)
        status = describe(model, error);
    if (!status)
        status = rcc_place_commands(bundle, model->device->backend->links_tasks, &model->commands, error);
    if (!status)
        status = rcc_open_domains(bundle, &model->commands, &model->device, error);
    for (size_t i = 0; !status && i < bundle->entries.count; i++)
        status = rcc_list_orders(model->device, bundle, i, &model->orders[i], error);
    if (!status)
        status = rcc_steps_prepare(bundle, bundle->steps.items, bundle->steps.count, &model->steps, error);
    return status ? status : load_buffers(model, error);
}

/* From the file at `path`, or else from the caller's bytes. */
static regcc_status load(regcc_device *device, const char *path, const void *bytes, size_t size,
                         regcc_model **out_model, regcc_error *error)
{
    if (!out_model)
        return rcc_null_argument(error, "`out_model`");
    *out_model = NULL;
    if (!device || (!bytes && size))
        return rcc_null_argument(error, "`device` or `bytes`");
    if (strcmp(device->backend->release, REGCC_VERSION) != 0)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                        "the simulator's library is release %s, and the runtime's " REGCC_VERSION
                        "; install the two from one release",
                        device->backend->release);
    if ((uintptr_t)bytes % RCC_TABLE_ALIGNMENT)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                        "the bundle's bytes are not aligned to 8; copy them to memory from malloc");
    regcc_model *model = calloc(1, sizeof *model);
    if (!model)
        return rcc_no_memory(error);
    model->opened = model->device = device;
    struct rcc_bundle_fault fault;
    bool is_open =
        path ? rcc_bundle_load(path, &model->file, &fault) && rcc_bundle_keep_host_data(&model->file, &fault)
             : rcc_bundle_open(bytes, size, &model->file, &fault);
    regcc_status status = is_open ? set_up(model, error) : refuse_bundle(&fault, error);
    if (is_open && status == REGCC_NO_MEMORY)
        rcc_append_needs(model, error);
    rcc_bundle_end_reading(&model->file);
    if (status)
        regcc_model_destroy(model);
    else
        *out_model = model;
    return status;
}

regcc_status regcc_model_load_memory(regcc_device *device, const void *bytes, size_t size,
                                     regcc_model **out_model, regcc_error *error)
{
    return load(device, NULL, bytes, size, out_model, error);
}

regcc_status regcc_model_load(regcc_device *device, const char *path, regcc_model **out_model,
                              regcc_error *error)
{
    if (!out_model)
        return rcc_null_argument(error, "`out_model`");
    *out_model = NULL;
    if (!device || !path)
        return rcc_null_argument(error, "`device` or `path`");
    regcc_error cause;
    regcc_status status = load(device, path, NULL, 0, out_model, &cause);
    if (!status)
        return REGCC_OK;
    /* The end of a long path says most, and leaves room for the cause. */
    enum { SHOWN = 200 };
    size_t hidden = strlen(path) > SHOWN ? strlen(path) - SHOWN : 0;
    while (hidden && (path[hidden] & 0xc0) == 0x80)
        hidden++;
    return RCC_FAIL(error, status, "%s%s: %s", hidden ? "..." : "", path + hidden, cause.message);
}

void regcc_model_destroy(regcc_model *model)
{
    if (!model)
        return;
    /* Backwards, which leaves domain 0 live for other programs. */
    for (size_t i = model->buffers.memories ? model->bundle->buffers.count : 0; i-- > 0;)
        rcc_destroy_memory(model->device, model->buffers.memories[i]);
    rcc_close_domains(model->device);
    free(model->buffers.host);
    free(model->buffers.memories);
    rcc_steps_free(&model->steps);
    for (size_t i = 0; model->orders && i < model->bundle->entries.count; i++)
        rcc_entry_orders_free(&model->orders[i]);
    free(model->orders);
    rcc_commands_free(&model->commands);
    free(model->entries);
    free(model->tensors);
    rcc_bundle_unload(&model->file);
    free(model);
}
