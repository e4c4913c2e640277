#include "runtime/backend/rocket_bo.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/backend/rocket_abi.h"
#include "runtime/error.h"

/* The driver ends every job within 500 ms, so only a long queue or a broken driver takes this long. */
enum { LONGEST_WAIT_S = 60 };

enum { MOST_PLUGS = 128 };

regcc_status rcc_rocket_create_bo(int file, size_t size, struct rcc_rocket_bo *bo, regcc_error *error)
{
    size = (size_t)rcc_round_up((int64_t)size, RCC_PAGE_BYTES);
    struct rocket_create_bo create = {.size = (uint32_t)size};
    errno = ENOMEM;
    if (size > UINT32_MAX || ioctl(file, ROCKET_CREATE_BO, &create))
        return size <= INT32_MAX ? rcc_no_device_memory(size, error)
                                 : RCC_FAIL(error, REGCC_NO_MEMORY,
                                            "a buffer has %zu bytes, and rocket makes none of 2 GiB or more; "
                                            "compile the bundle again, and if it is still too large, "
                                            "quantise it or use smaller shapes",
                                            size);
    bo->file = file;
    bo->handle = create.handle;
    bo->address = (uint32_t)create.address;
    bo->size = (uint32_t)size;
    bo->cpu_wrote = true;
    return rcc_map_buffer(file, create.offset, create.address, size, &bo->bytes, error);
}

void rcc_rocket_destroy_bo(struct rcc_rocket_bo *bo)
{
    if (bo->bytes)
        munmap(bo->bytes, bo->size);
    if (bo->size)
        ioctl(bo->file, DRM_IOCTL_GEM_CLOSE, &(struct drm_gem_close){.handle = bo->handle});
    *bo = (struct rcc_rocket_bo){0};
}

/* Buffers that fill other holes in a file's addresses for a while. */
struct plugs {
    struct rcc_rocket_bo bos[MOST_PLUGS];
    int count;
};

/* `room` bytes are free from `address` on. The driver takes the smallest hole that fits, so other holes are
 * plugged, largest first, until that is this one. Leaves no buffer if the plugs run out. */
static regcc_status create_at(int file, uint32_t address, size_t room, size_t size, struct plugs *plugs,
                              struct rcc_rocket_bo *bo, regcc_error *error)
{
    for (size_t tried = size; plugs->count < MOST_PLUGS;) {
        regcc_status status = rcc_rocket_create_bo(file, tried, bo, error);
        if (status || (bo->address == address && tried == size))
            return status;
        if (bo->address == address) {
            rcc_rocket_destroy_bo(bo);
            tried = (size_t)rcc_max((int64_t)size, (int64_t)tried / 2 / RCC_PAGE_BYTES * RCC_PAGE_BYTES);
        } else {
            plugs->bos[plugs->count++] = *bo;
            *bo = (struct rcc_rocket_bo){0};
            tried = (size_t)rcc_min((int64_t)room, 2 * (int64_t)tried);
        }
    }
    return REGCC_OK;
}

regcc_status rcc_rocket_create_adjoining(int file, const size_t *sizes, struct rcc_rocket_bo *bos,
                                         uint32_t *count, regcc_error *error)
{
    size_t total = 0;
    for (uint32_t i = 0; i < *count; i++)
        total += sizes[i];
    /* The driver rounds each size up to the kernel's pages. */
    if (getpagesize() != RCC_PAGE_BYTES)
        *count = 1;
    /* One of the whole size finds a hole for them all. */
    regcc_status status = rcc_rocket_create_bo(file, total, bos, error);
    if (status || *count == 1)
        return status;
    uint32_t address = bos->address, made = 0;
    rcc_rocket_destroy_bo(bos);
    struct plugs plugs = {.count = 0};
    for (size_t done = 0; !status && made < *count; done += sizes[made++]) {
        status =
            create_at(file, address + (uint32_t)done, total - done, sizes[made], &plugs, &bos[made], error);
        if (!bos[made].size)
            break;
    }
    while (plugs.count)
        rcc_rocket_destroy_bo(&plugs.bos[--plugs.count]);
    if (status || made == *count)
        return status;
    while (made)
        rcc_rocket_destroy_bo(&bos[--made]);
    *count = 1;
    return rcc_rocket_create_bo(file, total, bos, error);
}

regcc_status rcc_rocket_give_to_cpu(struct rcc_rocket_bo *bo, regcc_error *error)
{
    if (!bo->npu_wrote)
        return REGCC_OK;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    struct rocket_prep_bo prep = {.handle = bo->handle,
                                  .deadline_ns =
                                      (now.tv_sec + LONGEST_WAIT_S) * INT64_C(1000000000) + now.tv_nsec};
    /* The deadline is absolute, so drmIoctl may repeat the call after a signal. Older drivers return the
     * jiffies left, so any result from 0 up is success. */
    if (drmIoctl(bo->file, ROCKET_PREP_BO, &prep) < 0)
        return rcc_call_failed("wait for the NPU", error);
    bo->npu_wrote = false;
    return REGCC_OK;
}

regcc_status rcc_rocket_give_to_npu(struct rcc_rocket_bo *bo, regcc_error *error)
{
    if (!bo->cpu_wrote)
        return REGCC_OK;
    if (ioctl(bo->file, ROCKET_FINI_BO, &(struct rocket_fini_bo){.handle = bo->handle}))
        return rcc_call_failed("sync the CPU's cache", error);
    bo->cpu_wrote = false;
    return REGCC_OK;
}
