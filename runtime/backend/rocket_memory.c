#include "runtime/backend/rocket_memory.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>

#include "ir/base/numbers.h"
#include "runtime/backend/rocket_abi.h"
#include "runtime/error.h"

/* The driver ends every job within 500 ms, so only a long queue or a broken driver takes this long. */
enum { LONGEST_WAIT_S = 60 };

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

static void mark_pages(struct rcc_rocket_memory *memory, uint32_t core, size_t offset, size_t extent)
{
    size_t page = offset / RCC_PAGE_BYTES;
    do
        memory->pages[page][core] = 1;
    while (++page * RCC_PAGE_BYTES < offset + extent);
}

static void mark_task_pages(struct rcc_rocket_memory *memory, const struct rcc_bundle *bundle,
                            uint32_t buffer)
{
    for (size_t j = 0; j < bundle->jobs.count; j++) {
        const struct rcc_job_record *job = &bundle->jobs.items[j];
        for (uint32_t t = 0; t < job->tasks.count; t++) {
            struct rcc_span span = bundle->tasks.items[job->tasks.first + t].relocations;
            for (uint32_t r = 0; r < span.count; r++) {
                const struct rcc_relocation *relocation = &bundle->relocations.items[span.first + r];
                if (relocation->buffer != buffer)
                    continue;
                mark_pages(memory, job->core, relocation->offset, relocation->extent);
                memory->lanes[job->core].tasks_write |= (relocation->access & RCC_WRITES) != 0;
            }
        }
    }
}

static struct rcc_rocket_memory *new_memory(size_t size)
{
    struct rcc_rocket_memory *memory;
    return calloc(1, sizeof *memory + (size / RCC_PAGE_BYTES + 1) * sizeof *memory->pages);
}

int64_t rcc_rocket_buffer_bytes(const struct rcc_bundle *bundle, uint32_t buffer)
{
    int64_t size = bundle->buffers.items[buffer].size, bytes = 0;
    struct rcc_rocket_memory *memory = new_memory((size_t)size);
    if (!memory)
        return RCC_CORES * rcc_whole_pages(size);
    mark_task_pages(memory, bundle, buffer);
    for (int64_t page = 0; page * RCC_PAGE_BYTES < size; page++)
        for (int core = 0; core < RCC_CORES; core++)
            bytes += memory->pages[page][core] ? RCC_PAGE_BYTES : 0;
    free(memory);
    return bytes;
}

/* Marked pages keep their order, so what one address reaches stays in one piece, with its alignment. */
static regcc_status create_lanes(const struct rcc_rocket_device *device, struct rcc_rocket_memory *memory,
                                 regcc_error *error)
{
    regcc_status status = REGCC_OK;
    for (int core = 0; !status && core < RCC_CORES; core++) {
        uint32_t count = 0;
        for (size_t page = 0; page * RCC_PAGE_BYTES < memory->base.size; page++)
            if (memory->pages[page][core])
                memory->pages[page][core] = ++count;
        if (count)
            status = rcc_rocket_create_bo(device->guards[core].file, (size_t)count * RCC_PAGE_BYTES,
                                          &memory->lanes[core], error);
    }
    return status;
}

regcc_status rcc_rocket_create_memory(regcc_device *device, const struct rcc_memory_request *request,
                                      struct rcc_memory **out_memory, regcc_error *error)
{
    struct rcc_rocket_memory *memory = new_memory(request->size);
    void *host = memory
                     ? mmap(NULL, request->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : MAP_FAILED;
    if (host == MAP_FAILED) {
        free(memory);
        return rcc_no_memory(error);
    }
    memory->base = (struct rcc_memory){.host = host, .size = request->size};
    if (request->bundle) {
        uint32_t kind = request->bundle->buffers.items[request->buffer].kind;
        memory->drops_host_copy = kind == RCC_BUFFER_WEIGHTS;
        memory->is_constant = kind == RCC_BUFFER_WEIGHTS || kind == RCC_BUFFER_PREPARED;
        mark_task_pages(memory, request->bundle, request->buffer);
    } else {
        memory->drops_host_copy = memory->is_constant = true;
        mark_pages(memory, (uint32_t)__builtin_ctz(request->cores), 0, request->size);
    }
    regcc_status status = create_lanes((struct rcc_rocket_device *)device, memory, error);
    if (status)
        rcc_rocket_destroy_memory(device, &memory->base);
    else
        *out_memory = &memory->base;
    return status;
}

void rcc_rocket_destroy_memory(regcc_device *device, struct rcc_memory *base)
{
    (void)device;
    for (int core = 0; core < RCC_CORES; core++)
        rcc_rocket_destroy_bo(&((struct rcc_rocket_memory *)base)->lanes[core]);
    munmap(base->host, base->size);
    free(base);
}

/* NULL where the place has no copy of that byte. */
static uint8_t *byte_at(const struct rcc_rocket_memory *memory, uint32_t place, size_t offset)
{
    if (place == RCC_HOST)
        return memory->base.host + offset;
    size_t page = memory->pages[offset / RCC_PAGE_BYTES][place];
    return page ? memory->lanes[place].bytes + (page - 1) * RCC_PAGE_BYTES + offset % RCC_PAGE_BYTES : NULL;
}

uint32_t rcc_rocket_address(const struct rcc_memory *base, uint32_t core, uint32_t offset)
{
    const struct rcc_rocket_memory *memory = (const struct rcc_rocket_memory *)base;
    return memory->lanes[core].address +
           (uint32_t)(byte_at(memory, core, offset) - memory->lanes[core].bytes);
}

static void copy_region(struct rcc_rocket_memory *memory, const struct rcc_region *region, uint32_t from,
                        uint32_t to)
{
    for (int64_t run = 0; run < region->count; run++) {
        int64_t at = region->offset + run * region->stride, end = at + region->length;
        for (int64_t next; at < end; at = next) {
            next = rcc_min(end, rcc_round_up(at + 1, RCC_PAGE_BYTES));
            const uint8_t *source = byte_at(memory, from, (size_t)at);
            uint8_t *target = byte_at(memory, to, (size_t)at);
            if (!source || !target)
                continue;
            memcpy(target, source, (size_t)(next - at));
            if (to != RCC_HOST)
                memory->lanes[to].cpu_wrote = true;
        }
    }
}

regcc_status rcc_rocket_transfer(regcc_device *device, struct rcc_memory *base,
                                 const struct rcc_transfer *transfer, regcc_error *error)
{
    (void)device;
    struct rcc_rocket_memory *memory = (struct rcc_rocket_memory *)base;
    regcc_status status = REGCC_OK;
    /* A target is taken too, or the CPU would write into a stale cache line and send all of it back. */
    for (uint32_t core = 0; !status && core < RCC_CORES; core++)
        if (core == transfer->from || transfer->to >> core & 1)
            status = rcc_rocket_give_to_cpu(&memory->lanes[core], error);
    for (uint32_t place = 0; !status && place <= RCC_HOST; place++)
        if (place != transfer->from && transfer->to >> place & 1)
            copy_region(memory, &transfer->region, transfer->from, place);
    for (int core = 0; !status && memory->is_constant && core < RCC_CORES; core++)
        status = rcc_rocket_give_to_npu(&memory->lanes[core], error);
    if (memory->drops_host_copy)
        madvise(base->host, base->size, MADV_DONTNEED);
    return status;
}
