/* A device made of several address spaces, for a bundle with several buffers of weights. */
#pragma once

#include "runtime/backend/backend.h"

/* Gives each chain its domain. `*device` stays as it is for a bundle with one buffer of weights. Otherwise it
 * becomes a device that serves this bundle alone, for rcc_close_domains even after a failure. */
regcc_status rcc_open_domains(const struct rcc_bundle *bundle, struct rcc_commands *commands,
                              regcc_device **device, regcc_error *error);
/* Does nothing to any other device. */
void rcc_close_domains(regcc_device *device);

/* What to ask the back end's `address` about, for a chain of that domain. */
static inline const struct rcc_memory *rcc_memory_in(const struct rcc_memory *memory, uint32_t domain)
{
    return memory->parts ? memory->parts[domain] : memory;
}
