/* What is behind a regcc_model. Nothing in it changes after the load. */
#pragma once

#include "ir/bundle/reader.h"
#include "runtime/device.h"
#include "runtime/order.h"
#include "runtime/steps.h"

struct regcc_model {
    regcc_device *opened; /* the caller's */
    regcc_device *device; /* the same, or one made of its domains */
    struct rcc_bundle_file file;
    const struct rcc_bundle *bundle; /* the file's */

    struct rcc_buffers buffers; /* loaded from a file, stored ones have on the host only what steps read */
    struct rcc_commands commands;
    struct rcc_steps steps;
    struct rcc_entry_orders *orders; /* for each entry point */
    regcc_entry_info *entries;
    regcc_tensor_info *tensors;
};

/* The other buffers belong to each instance. */
static inline bool rcc_model_owns(const struct rcc_buffer_record *buffer)
{
    return rcc_buffer_is_stored(buffer->kind) || buffer->kind == RCC_BUFFER_PREPARED;
}
