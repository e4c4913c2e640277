/* Memory on rocket. An open file runs one job at a time and shares no buffer, so each of the bundle's cores
 * is a lane: a file with its own copy of the pages that its tasks touch. The host has a whole copy apart. */
#pragma once

#include "runtime/backend/node.h"

struct rcc_rocket_bo {
    int file;
    uint32_t handle, address, size; /* `size` is 0 where there is no buffer; 0 is a valid address */
    uint8_t *bytes;
    bool tasks_write;
    bool cpu_wrote, npu_wrote; /* since the last FINI_BO, and the last PREP_BO */
};

struct rcc_rocket_memory {
    struct rcc_memory base;
    struct rcc_rocket_bo lanes[RCC_CORES];
    bool is_constant;            /* it is sent once, and may then serve several threads */
    bool drops_host_copy;        /* once it is sent */
    uint32_t pages[][RCC_CORES]; /* where each page lies in each lane, counted from 1; 0 if it is absent */
};

struct rcc_rocket_device {
    regcc_device base;
    struct rcc_device_node node;
    struct rcc_rocket_bo guards[RCC_CORES]; /* they also hold the lanes' files */
    atomic_bool has_timed_out;
};

/* Destroy the result even after a failure. */
regcc_status rcc_rocket_create_bo(int file, size_t size, struct rcc_rocket_bo *bo, regcc_error *error);
void rcc_rocket_destroy_bo(struct rcc_rocket_bo *bo);

/* Each covers the whole buffer, so it makes its request only if the other side has written since the last. */
regcc_status rcc_rocket_give_to_cpu(struct rcc_rocket_bo *bo, regcc_error *error);
regcc_status rcc_rocket_give_to_npu(struct rcc_rocket_bo *bo, regcc_error *error);

/* For struct rcc_backend. What a transfer writes to an instance's buffers waits for rcc_rocket_give_to_npu.
 */
regcc_status rcc_rocket_create_memory(regcc_device *device, const struct rcc_memory_request *request,
                                      struct rcc_memory **out_memory, regcc_error *error);
void rcc_rocket_destroy_memory(regcc_device *device, struct rcc_memory *base);
uint32_t rcc_rocket_address(const struct rcc_memory *base, uint32_t core, uint32_t offset);
regcc_status rcc_rocket_transfer(regcc_device *device, struct rcc_memory *base,
                                 const struct rcc_transfer *transfer, regcc_error *error);
