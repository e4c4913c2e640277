/* What is behind a regcc_model. Nothing in it changes after the load. */
#pragma once

#include "ir/bundle/reader.h"
#include "runtime/device.h"
#include "runtime/steps.h"
#include "runtime/syncs.h"

struct regcc_model {
    regcc_device *device; /* the caller's, or one made of its domains */
    struct rcc_bundle_file file;
    const struct rcc_bundle *bundle; /* the file's */

    struct rcc_buffers buffers; /* loaded from a file, stored ones have on the host only what steps read */
    struct rcc_commands commands;
    struct rcc_steps steps;
    struct rcc_stage_syncs syncs; /* if the back end has `sync` */
    regcc_entry_info *entries;
    regcc_tensor_info *tensors;
};

/* The other buffers belong to each instance. */
static inline bool rcc_model_owns(const struct rcc_buffer_record *buffer)
{
    return rcc_buffer_is_stored(buffer->kind) || buffer->kind == RCC_BUFFER_PREPARED;
}
