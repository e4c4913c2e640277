#include "runtime/device.h"

#include <stdlib.h>

#include "runtime/backend/node.h"
#include "runtime/error.h"

static regcc_status open_driver_device(const regcc_device_options *options, regcc_device **out_device,
                                       regcc_error *error)
{
    struct rcc_device_node node;
    regcc_status status = rcc_open_node(options->driver, &node, error);
    if (status)
        return status;
    return node.driver == REGCC_DRIVER_RKNPU ? rcc_open_rknpu(&node, options->reset, out_device, error)
                                             : rcc_open_rocket(&node, out_device, error);
}

regcc_status regcc_device_open(const regcc_device_options *options, regcc_device **out_device,
                               regcc_error *error)
{
    if (!out_device)
        return rcc_null_argument(error, "`out_device`");
    *out_device = NULL;
    regcc_device_options known = {0};
    regcc_status status = rcc_read_options(&known, sizeof known, options, error);
    if (status)
        return status;
    switch (known.driver) {
    case REGCC_DRIVER_AUTO:
    case REGCC_DRIVER_RKNPU:
    case REGCC_DRIVER_ROCKET:
        return open_driver_device(&known, out_device, error);
    case REGCC_DRIVER_SIMULATOR:
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT,
                        "the simulator is a library of its own; open it with regcc_device_open_simulator");
    default:
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "driver %d is unknown to this runtime; use a later one",
                        known.driver);
    }
}

regcc_driver regcc_device_driver(const regcc_device *device)
{
    return device ? device->backend->driver : REGCC_DRIVER_AUTO;
}

void regcc_device_close(regcc_device *device)
{
    if (device)
        device->backend->close(device);
}

regcc_status rcc_buffers_init(struct rcc_buffers *buffers, const struct rcc_bundle *bundle,
                              regcc_error *error)
{
    buffers->host = calloc(bundle->buffers.count + 1, sizeof(uint8_t *));
    buffers->memories = calloc(bundle->buffers.count + 1, sizeof(struct rcc_memory *));
    return buffers->host && buffers->memories ? REGCC_OK : rcc_no_memory(error);
}

regcc_status rcc_buffers_create(regcc_device *device, const struct rcc_bundle *bundle, uint32_t buffer,
                                struct rcc_buffers *buffers, regcc_error *error)
{
    struct rcc_memory_request request = {(size_t)bundle->buffers.items[buffer].size, RCC_TO_CORES, bundle,
                                         buffer};
    if (!request.size)
        return REGCC_OK;
    regcc_status status = device->backend->create_memory(device, &request, &buffers->memories[buffer], error);
    if (!status)
        buffers->host[buffer] = buffers->memories[buffer]->host;
    return status;
}

regcc_status rcc_send_whole(regcc_device *device, struct rcc_memory *memory, regcc_error *error)
{
    if (!memory)
        return REGCC_OK;
    struct rcc_transfer whole = {{.length = (int64_t)memory->size, .count = 1}, RCC_HOST, RCC_TO_CORES};
    return device->backend->transfer(device, memory, &whole, error);
}

void rcc_destroy_memory(regcc_device *device, struct rcc_memory *memory)
{
    if (memory)
        device->backend->destroy_memory(device, memory);
}
