/* A bundle's buffers on a device. */
#pragma once

#include "runtime/backend/backend.h"

/* The buffers of a model or of an instance. Each array has an item for each buffer of the bundle. */
struct rcc_buffers {
    uint8_t **host;               /* what host steps see */
    struct rcc_memory **memories; /* NULL where a buffer is empty or not on the device */
};

regcc_status rcc_buffers_init(struct rcc_buffers *buffers, const struct rcc_bundle *bundle,
                              regcc_error *error);

/* Puts a buffer on the device, zeroed, unless it is empty. */
regcc_status rcc_buffers_create(regcc_device *device, const struct rcc_bundle *bundle, uint32_t buffer,
                                struct rcc_buffers *buffers, regcc_error *error);

/* Lets every core see all that the host has written. `memory` may be NULL, here and below. */
regcc_status rcc_send_whole(regcc_device *device, struct rcc_memory *memory, regcc_error *error);
void rcc_destroy_memory(regcc_device *device, struct rcc_memory *memory);
