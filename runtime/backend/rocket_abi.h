/* The requests of the mainline rocket driver. Its own header comes only with Linux 6.18 and later. */
#pragma once

#include <stdint.h>
#include <xf86drm.h>

struct rocket_create_bo {
    uint32_t size, handle;
    uint64_t address, offset;
};

struct rocket_prep_bo {
    uint32_t handle, reserved;
    int64_t deadline_ns; /* on CLOCK_MONOTONIC */
};

struct rocket_fini_bo {
    uint32_t handle, reserved;
};

struct rocket_task {
    uint32_t address, words; /* with the trailer */
};

/* The first three are pointers. */
struct rocket_job {
    uint64_t tasks, in_handles, out_handles;
    uint32_t task_count, task_size, in_count, out_count;
};

struct rocket_submit {
    uint64_t jobs;
    uint32_t job_count, job_size;
    uint64_t reserved;
};

#define ROCKET_CREATE_BO DRM_IOWR(DRM_COMMAND_BASE + 0, struct rocket_create_bo)
#define ROCKET_SUBMIT DRM_IOW(DRM_COMMAND_BASE + 1, struct rocket_submit)
#define ROCKET_PREP_BO DRM_IOW(DRM_COMMAND_BASE + 2, struct rocket_prep_bo)
#define ROCKET_FINI_BO DRM_IOW(DRM_COMMAND_BASE + 3, struct rocket_fini_bo)

_Static_assert(ROCKET_CREATE_BO == 0xC0186440 && ROCKET_SUBMIT == 0x40186441 &&
                   sizeof(struct rocket_job) == 40,
               "the structs have the driver's sizes");
