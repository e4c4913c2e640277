/* The requests of Rockchip's rknpu driver, in its DRM build, as of 0.9.8. With their unused fields zero, the
 * structs mean the same to 0.8: the DRM core picks a handler by number and cuts a struct to the driver's
 * size. */
#pragma once

#include <stdint.h>
#include <xf86drm.h>

enum { RKNPU_ACT_RESET = 6, RKNPU_GET_DOMAIN = 24, RKNPU_SET_DOMAIN = 25 };

struct rknpu_action {
    uint32_t action, value;
};

enum {
    RKNPU_NON_CONTIGUOUS = 0x1,
    RKNPU_CACHEABLE = 0x2,
    RKNPU_KERNEL_MAPPING = 0x8,
    RKNPU_PACK_ADDRESSES = 0x400
};

struct rknpu_mem_create {
    uint32_t handle, flags;
    uint64_t size, object, address, sram_size;
    uint32_t domain, core_mask;
};

struct rknpu_mem_map {
    uint32_t handle, reserved;
    uint64_t offset;
};

struct rknpu_mem_destroy {
    uint32_t handle, reserved;
    uint64_t object;
};

enum { RKNPU_TO_DEVICE = 1, RKNPU_FROM_DEVICE = 2 };

struct rknpu_mem_sync {
    uint32_t flags, reserved;
    uint64_t object, offset, size;
};

enum { RKNPU_ALL_INTERRUPTS = 0x1ffff };

struct rknpu_task {
    uint32_t flags, op_index, enable_mask, int_mask, int_clear, int_status;
    uint32_t body_words, body_offset;
    uint64_t address;
};

enum { RKNPU_JOB_PC = 0x1, RKNPU_JOB_PING_PONG = 0x4 };

struct rknpu_task_range {
    uint32_t first, count;
};

struct rknpu_submit {
    uint32_t flags, timeout_ms;
    struct rknpu_task_range tasks;
    uint32_t task_counter, priority;
    uint64_t task_object;
    uint32_t domain, reserved;
    uint64_t task_base_address, elapsed_ns;
    uint32_t core_mask;
    int32_t fence;
    struct rknpu_task_range core_tasks[5];
};

#define RKNPU_ACTION DRM_IOWR(DRM_COMMAND_BASE + 0, struct rknpu_action)
#define RKNPU_SUBMIT DRM_IOWR(DRM_COMMAND_BASE + 1, struct rknpu_submit)
#define RKNPU_MEM_CREATE DRM_IOWR(DRM_COMMAND_BASE + 2, struct rknpu_mem_create)
#define RKNPU_MEM_MAP DRM_IOWR(DRM_COMMAND_BASE + 3, struct rknpu_mem_map)
#define RKNPU_MEM_DESTROY DRM_IOWR(DRM_COMMAND_BASE + 4, struct rknpu_mem_destroy)
#define RKNPU_MEM_SYNC DRM_IOWR(DRM_COMMAND_BASE + 5, struct rknpu_mem_sync)

_Static_assert(RKNPU_SUBMIT == 0xC0686441 && RKNPU_MEM_CREATE == 0xC0306442 &&
                   sizeof(struct rknpu_task) == 40,
               "the structs have the driver's sizes");
