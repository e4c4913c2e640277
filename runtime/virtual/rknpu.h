/* What the two halves of the stand-in for Rockchip's rknpu driver share. */
#pragma once

#include "runtime/virtual/linux.h"

enum rcc_rknpu_rule {
    RKNPU_FIND_BY_NAME = 1,
    RKNPU_FRESH_STRUCTS,
    RKNPU_BUFFER_FLAGS,
    RKNPU_SYNC_NEW_BUFFERS,
    RKNPU_SYNC_EACH_WRITE,
    RKNPU_ADDRESSES,
    RKNPU_TASK_RANGES,
    RKNPU_LINKED_TASKS,
    RKNPU_BLOCKING_SUBMIT,
    RKNPU_BLOCK_SIGNALS,
    RKNPU_KEEP_UNTIL_DONE,
    RKNPU_SELF_CONTAINED,
    RKNPU_LUT_WITHOUT_PING_PONG,
    RKNPU_NO_RACES,
    RKNPU_LEAVE_POINTERS,
    RKNPU_NO_RETRIES,
    RKNPU_ONE_DOMAIN,
    RKNPU_SMALL_IMPORTS,
    RKNPU_ONE_WEIGHT_BUFFER,
    RKNPU_ONE_JOB_A_CORE,
    RKNPU_SHARED_F16_WEIGHTS
};

enum { RKNPU_KERNEL_MAPPING = 0x008, RKNPU_DOMAINS = 16 };

/* Indices into a buffer's driver_data. */
enum { RKNPU_FLAGS, RKNPU_DOMAIN };

struct rcc_rknpu_file {
    bool last_job_succeeded;
};

/* 0.8.x has one domain, a wait that signals end, and no way to split a long range of tasks. */
static inline bool rcc_rknpu_is_old(void)
{
    return rcc_virtual_settings()->version < 900;
}

/* The buffer that an obj_addr names, or NULL. */
struct rcc_virtual_buffer *rcc_rknpu_object(uint64_t object);

/* Makes a domain live. NULL if it cannot be. */
struct rcc_virtual_space *rcc_rknpu_enter_domain(int64_t domain);
int64_t rcc_rknpu_ns_since_switch(void);

bool rcc_rknpu_is_running(void);
int rcc_rknpu_submit(struct rcc_virtual_file *file, void *data);
/* Resets every core, which fails the jobs that have not ended. */
void rcc_rknpu_reset(void);
