/* What the two drivers' back ends share: finding a driver's node, and the errors of system calls. */
#pragma once

#include "runtime/backend/backend.h"
#include "runtime/backend/pages.h"

struct rcc_device_node {
    regcc_driver driver;
    char path[32];
    int file;
    uint32_t cores;
    int version; /* major * 10000 + minor * 100 + patch */
};

/* Opens the first node of `driver`, or of either for REGCC_DRIVER_AUTO, if the SoC is one that we know. */
regcc_status rcc_open_node(regcc_driver driver, struct rcc_device_node *out_node, regcc_error *error);

/* Both take over the node's file, also when they fail. */
regcc_status rcc_open_rknpu(const struct rcc_device_node *node, bool reset, regcc_device **out_device,
                            regcc_error *error);
regcc_status rcc_open_rocket(const struct rcc_device_node *node, regcc_device **out_device,
                             regcc_error *error);

/* Returns 0 or errno. It blocks signals, as this may be the caller's thread. One would make rknpu 0.8 forget
 * a job that is still running, and rocket drop a job that waits to lock a buffer which another also lists. It
 * never repeats the call, as drmIoctl would: that can run a job twice. */
int rcc_submit_once(int file, unsigned long request, void *data);

/* These two report errno. `what` completes "cannot". */
regcc_status rcc_call_failed(const char *what, regcc_error *error);
regcc_status rcc_no_device_memory(size_t size, regcc_error *error);

/* Maps a new buffer, if its last byte has an address that fits the NPU's 32-bit registers. */
regcc_status rcc_map_buffer(int file, uint64_t offset, uint64_t address, size_t size, uint8_t **out_bytes,
                            regcc_error *error);
