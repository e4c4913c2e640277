#include "runtime/needs.h"

#include <inttypes.h>

#include "runtime/backend/pages.h"
#include "runtime/error.h"

static int64_t command_bytes(const regcc_model *model)
{
    const struct rcc_commands *commands = &model->commands;
    bool are_placed =
        commands->chain_count && commands->first_chains[model->bundle->jobs.count] == commands->chain_count;
    const struct rcc_backend *backend = model->device->backend;
    struct rcc_backend_work work = {.bundle = model->bundle, .commands = commands};
    int64_t bytes = are_placed && backend->queue_bytes ? backend->queue_bytes(&work) : 0;
    for (int core = 0; core < RCC_CORES; core++)
        bytes += rcc_whole_pages((int64_t)commands->bytes[core]);
    return bytes;
}

void rcc_append_needs(const regcc_model *model, regcc_error *error)
{
    const struct rcc_bundle *bundle = model->bundle;
    const struct rcc_backend *backend = model->device->backend;
    int64_t weights = 0, in_each_domain = command_bytes(model), host = 0, domains = 0;
    for (uint32_t i = 0; i < bundle->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &bundle->buffers.items[i];
        if (buffer->kind == RCC_BUFFER_TABLES || buffer->kind == RCC_BUFFER_HOST_SCRATCH) {
            host += buffer->size;
            continue;
        }
        bool is_weights = buffer->kind == RCC_BUFFER_WEIGHTS;
        domains += is_weights && buffer->size;
        *(is_weights ? &weights : &in_each_domain) +=
            backend->buffer_bytes ? backend->buffer_bytes(bundle, i) : rcc_whole_pages(buffer->size);
    }
    rcc_append(error, ". With one instance, the whole model needs %" PRId64 " bytes on the device",
               weights + rcc_max(domains, 1) * in_each_domain);
    if (host)
        rcc_append(error, ", and at least %" PRId64 " on the host", host);
}
