/* The rocket driver's buffers. */
#pragma once

#include "runtime/backend/node.h"

struct rcc_rocket_bo {
    int file;
    uint32_t handle, address, size; /* `size` is 0 where there is no buffer; 0 is a valid address */
    uint8_t *bytes;
    bool cpu_wrote, npu_wrote; /* since the last FINI_BO, and the last PREP_BO */
    bool is_in_job;            /* one that lists it may be running */
};

/* Destroy the result even after a failure. */
regcc_status rcc_rocket_create_bo(int file, size_t size, struct rcc_rocket_bo *bo, regcc_error *error);
void rcc_rocket_destroy_bo(struct rcc_rocket_bo *bo);

/* Makes `*count` buffers of these sizes, each at the address where the one before ends. If the driver
 * will not place them so, it makes one of their whole size and sets `*count` to 1. No other thread may be
 * making buffers on the file. Destroy them all even after a failure. */
regcc_status rcc_rocket_create_adjoining(int file, const size_t *sizes, struct rcc_rocket_bo *bos,
                                         uint32_t *count, regcc_error *error);

/* Each covers the whole buffer, so it makes its request only if the other side has written since the last. */
regcc_status rcc_rocket_give_to_cpu(struct rcc_rocket_bo *bo, regcc_error *error);
regcc_status rcc_rocket_give_to_npu(struct rcc_rocket_bo *bo, regcc_error *error);
