/* The stand-in for rknpu, DRM build: its rules, memory, domains and actions. */
#include "runtime/virtual/rknpu.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

enum { ACTION = 0x40, SUBMIT, MEM_CREATE, MEM_MAP, MEM_DESTROY, MEM_SYNC };
enum { BETWEEN_PASSES_NS = 20000 };
enum { NON_CONTIGUOUS = 0x001, CACHEABLE = 0x002, TIGHT_IOVA = 0x400 };
enum { TO_DEVICE = 1, FROM_DEVICE = 2 };

/* Where Linux on arm64 keeps its objects. A program that cuts an obj_addr to 32 bits loses it. */
#define FIRST_OBJECT UINT64_C(0xffffff8100000000)
enum { OBJECT_BYTES = 0x400 };

struct mem_create {
    uint32_t handle, flags;
    uint64_t size, object, iova, sram_size;
    int32_t domain; /* this and the next are absent before 0.9.6 */
    uint32_t core_mask;
};

struct mem_handle {
    uint32_t handle, reserved;
    uint64_t value; /* MEM_MAP's offset, or MEM_DESTROY's object */
};

struct mem_sync {
    uint32_t flags, reserved;
    uint64_t object, offset, size;
};

struct action {
    uint32_t number, value;
};

_Static_assert(sizeof(struct mem_create) == 48 && sizeof(struct mem_sync) == 32, "as in the driver");

static const struct rcc_virtual_rule rules[] = {
    [RKNPU_FIND_BY_NAME] = {"find-by-name", "the display or GPU driver takes the request for one of its own"},
    [RKNPU_FRESH_STRUCTS] = {"fresh-structs",
                             "an old handle returns the old buffer, and an old core mask pins the core"},
    [RKNPU_BUFFER_FLAGS] = {"buffer-flags",
                            "without 0x1 the small CMA pool runs out, without 0x2 access is slow or faults, "
                            "without 0x400 the address space wears down, and without 0x8 on tasks the driver "
                            "follows a null pointer"},
    [RKNPU_SYNC_NEW_BUFFERS] = {"sync-new-buffers",
                                "lines left dirty by the allocation overwrite results, or hide inputs"},
    [RKNPU_SYNC_EACH_WRITE] = {"sync-each-write", "inputs or outputs are stale, with no error"},
    [RKNPU_ADDRESSES] =
        {"addresses",
         "an IOMMU fault shows as a timeout or as wrong output, or another process's buffer is hit"},
    [RKNPU_TASK_RANGES] = {"task-ranges",
                           "the driver reads outside the task array and may oops, or starts the wrong tasks"},
    [RKNPU_LINKED_TASKS] = {"linked-tasks", "the submit times out, or returns before the output is written"},
    [RKNPU_BLOCKING_SUBMIT] =
        {"blocking-submit", "a job is lost with no report, or its timeout resets the work of every process"},
    [RKNPU_BLOCK_SIGNALS] =
        {"block-signals",
         "on 0.8.x a signal ends the wait, and the job runs twice or runs on into freed memory"},
    [RKNPU_KEEP_UNTIL_DONE] =
        {"keep-until-done",
         "the NPU writes to freed pages or runs the wrong program, and Linux may die later"},
    [RKNPU_SELF_CONTAINED] =
        {"self-contained", "another job or a loss of power between submits corrupts the result now and then"},
    [RKNPU_LUT_WITHOUT_PING_PONG] = {"lut-without-ping-pong", "the chain times out at random"},
    [RKNPU_NO_RACES] = {"no-races", "the result depends on which core is first"},
    [RKNPU_LEAVE_POINTERS] = {"leave-pointers", "the core's index is lost and the task hangs"},
    [RKNPU_NO_RETRIES] =
        {"no-retries",
         "a reset fails the jobs of other processes, and runs of timeouts and resets hang the board"},
    [RKNPU_ONE_DOMAIN] = {"one-domain", "the job never starts, or finds other memory at its addresses"},
    [RKNPU_SMALL_IMPORTS] = {"small-imports",
                             "the import fails with ENOMEM, or the job times out or gives wrong data"},
    [RKNPU_ONE_WEIGHT_BUFFER] = {"one-weight-buffer",
                                 "memory has been corrupted this way, for a reason that is not known"},
    [RKNPU_ONE_JOB_A_CORE] =
        {"one-job-a-core",
         "0.9.8 frees the waiting job but leaves it in the core's queue, and later uses that memory"},
    [RKNPU_SHARED_F16_WEIGHTS] = {"shared-fp16-weights", "some results are wrong, and Linux has crashed"},
};

static struct rcc_virtual_space *domains[RKNPU_DOMAINS];
static int64_t live_domain, switched_at;

struct rcc_virtual_space *rcc_rknpu_enter_domain(int64_t domain)
{
    enum { POLL_NS = 100000 };
    if (rcc_rknpu_is_old())
        domain = 0;
    if (domain < 0 || domain >= RKNPU_DOMAINS)
        return NULL;
    if (domain != live_domain && rcc_rknpu_is_running())
        rcc_virtual_broken(RKNPU_ONE_DOMAIN,
                           "a call switches to domain %" PRId64 " while a job runs in domain %" PRId64,
                           domain, live_domain);
    while (domain != live_domain && rcc_rknpu_is_running() && rcc_virtual_settings()->version >= 908)
        rcc_virtual_sleep(POLL_NS);
    if (domain != live_domain)
        switched_at = rcc_virtual_now_ns();
    live_domain = domain;
    if (!domains[domain])
        domains[domain] = rcc_virtual_space_create(true);
    return domains[domain];
}

int64_t rcc_rknpu_ns_since_switch(void)
{
    return rcc_virtual_now_ns() - switched_at;
}

struct rcc_virtual_buffer *rcc_rknpu_object(uint64_t object)
{
    struct rcc_virtual_buffer *buffer = NULL;
    for (int domain = 0; domain < RKNPU_DOMAINS && !buffer && object % OBJECT_BYTES == 0; domain++)
        if (domains[domain])
            buffer = rcc_virtual_buffer_by_serial(domains[domain], (object - FIRST_OBJECT) / OBJECT_BYTES);
    return buffer;
}

static bool packs_addresses(uint32_t flags)
{
    return flags & TIGHT_IOVA && rcc_virtual_settings()->version >= 907;
}

static enum rcc_virtual_caching caching_of(uint32_t flags)
{
    if (!(flags & CACHEABLE))
        return RCC_VIRTUAL_UNCACHED;
    /* Only the allocator behind flag 0x400 skips the clean, but a program must not count on the other. */
    return packs_addresses(flags) || rcc_virtual_settings()->strict ? RCC_VIRTUAL_CACHED_DIRTY
                                                                    : RCC_VIRTUAL_CACHED;
}

static int allocate(struct rcc_virtual_file *file, const struct mem_create *request,
                    struct rcc_virtual_buffer **out_buffer)
{
    const uint32_t safe = NON_CONTIGUOUS | CACHEABLE | TIGHT_IOVA;
    struct rcc_virtual_space *space = request->size ? rcc_rknpu_enter_domain(request->domain) : NULL;
    if (!space)
        return -EINVAL;
    if ((request->flags & safe) != safe)
        rcc_virtual_broken(RKNPU_BUFFER_FLAGS, "a buffer has the flags 0x%" PRIx32 ", not 0x403",
                           request->flags);
    int error = rcc_virtual_buffer_create(file, space, request->size, !packs_addresses(request->flags),
                                          caching_of(request->flags), out_buffer);
    if (error)
        return error == -ENOSPC ? -EFAULT : error;
    (*out_buffer)->driver_data[RKNPU_FLAGS] = request->flags;
    (*out_buffer)->driver_data[RKNPU_DOMAIN] = (uint64_t)live_domain;
    return 0;
}

static int mem_create(struct rcc_virtual_file *file, struct mem_create *request)
{
    struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_of(file, request->handle);
    /* A live handle makes the call a query, which only an import has need of. */
    if ((request->handle && !(buffer && buffer->is_import)) || request->object || request->iova)
        rcc_virtual_broken(RKNPU_FRESH_STRUCTS,
                           "MEM_CREATE is given a handle or an address of an earlier call");
    int error = buffer ? 0 : allocate(file, request, &buffer);
    if (error)
        return error;
    request->handle = buffer->handle;
    request->size = buffer->size;
    request->object = FIRST_OBJECT + buffer->serial * OBJECT_BYTES;
    request->iova = buffer->iova;
    request->sram_size = 0;
    return 0;
}

static int import(struct rcc_virtual_file *file, int descriptor)
{
    enum { LARGEST_SAFE = 16 << 20, SMALLEST_REFUSED = 64 << 20 };
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return -EBADF;
    if (!S_ISREG(status.st_mode) || status.st_size == 0)
        return -EINVAL;
    if (status.st_size > LARGEST_SAFE)
        rcc_virtual_broken(RKNPU_SMALL_IMPORTS, "an import of %jd bytes is above 16 MiB",
                           (intmax_t)status.st_size);
    struct rcc_virtual_space *space = rcc_rknpu_enter_domain(live_domain);
    struct rcc_virtual_buffer *buffer;
    if (!space || status.st_size >= SMALLEST_REFUSED ||
        rcc_virtual_buffer_import(file, space, descriptor, (uint64_t)status.st_size, &buffer))
        return -ENOMEM;
    return (int)buffer->handle;
}

static int mem_map(const struct rcc_virtual_file *file, struct mem_handle *request)
{
    const struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_of(file, request->handle);
    if (!buffer)
        return -ENOENT;
    request->value = buffer->map_offset;
    return buffer->is_import ? -EINVAL : 0;
}

static int mem_destroy(struct rcc_virtual_file *file, const struct mem_handle *request)
{
    const struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_of(file, request->handle);
    if (buffer)
        rcc_rknpu_enter_domain((int64_t)buffer->driver_data[RKNPU_DOMAIN]);
    return rcc_virtual_handle_close(file, request->handle);
}

static int mem_sync(const struct mem_sync *request)
{
    struct rcc_virtual_buffer *buffer = rcc_rknpu_object(request->object);
    if (!buffer && request->object)
        rcc_virtual_broken(RKNPU_KEEP_UNTIL_DONE,
                           "MEM_SYNC is given 0x%" PRIx64 ", which is no live obj_addr", request->object);
    if (!buffer || buffer->caching == RCC_VIRTUAL_UNCACHED)
        return -EINVAL;
    uint64_t offset = request->offset < buffer->size ? request->offset : buffer->size;
    uint64_t size = request->size < buffer->size - offset ? request->size : buffer->size - offset;
    if (size != request->size)
        rcc_virtual_broken(RKNPU_SYNC_EACH_WRITE,
                           "a sync of %" PRIu64 " bytes from byte %" PRIu64 " leaves a buffer of %" PRIu64,
                           request->size, request->offset, buffer->size);
    /* 0.8 syncs each scatter segment that the range touches, and a segment may be the whole buffer. A program
     * cannot count on that, so only a sync that may do harm is widened. */
    if (rcc_rknpu_is_old() && request->flags & FROM_DEVICE && size) {
        offset = 0;
        size = buffer->size;
    }
    rcc_virtual_count_sync(size);
    rcc_virtual_buffer_hold(buffer);
    rcc_rknpu_enter_domain((int64_t)buffer->driver_data[RKNPU_DOMAIN]);
    if (request->flags & TO_DEVICE)
        rcc_virtual_clean(buffer, offset, size);
    /* The write-back and the invalidation are two passes, and other threads go on storing between them. */
    if (rcc_virtual_settings()->timed && request->flags == (TO_DEVICE | FROM_DEVICE))
        rcc_virtual_sleep(BETWEEN_PASSES_NS);
    if (request->flags & FROM_DEVICE)
        rcc_virtual_invalidate(buffer, offset, size);
    rcc_virtual_buffer_release(buffer);
    return 0;
}

static int reset(const struct rcc_rknpu_file *state)
{
    if (state->last_job_succeeded || rcc_rknpu_is_running())
        rcc_virtual_broken(RKNPU_NO_RETRIES, "the NPU is reset though no job has failed");
    rcc_rknpu_reset();
    return 0;
}

static int give(struct action *request, int64_t value)
{
    request->value = (uint32_t)value;
    return 0;
}

static int act(const struct rcc_virtual_file *file, struct action *request)
{
    enum {
        HW_VERSION,
        DRIVER_VERSION,
        FREQUENCY,
        VOLTAGE = 4,
        RESET = 6,
        FIRST_COUNTER = 13,
        LAST_COUNTER = 17
    };
    enum { HAS_IOMMU = 18, SET_NICE, TOTAL_SRAM = 22, FREE_SRAM, GET_DOMAIN, SET_DOMAIN };
    switch (request->number) {
    case HW_VERSION:
        return give(request, 0x46495245);
    case DRIVER_VERSION:
        return give(request, rcc_virtual_settings()->version);
    case FREQUENCY:
        return give(request, 1000000000);
    case VOLTAGE:
        return give(request, 800000);
    case RESET:
        return reset(file->state);
    case HAS_IOMMU:
        return give(request, 1);
    case SET_NICE:
        return 0;
    case TOTAL_SRAM:
    case FREE_SRAM:
        return give(request, 0);
    case GET_DOMAIN:
        return rcc_rknpu_is_old() ? -EINVAL : give(request, live_domain);
    case SET_DOMAIN:
        return rcc_rknpu_is_old() || !rcc_rknpu_enter_domain(request->value) ? -EINVAL : 0;
    default:
        return request->number >= FIRST_COUNTER && request->number <= LAST_COUNTER ? 0 : -EINVAL;
    }
}

static int serve(struct rcc_virtual_file *file, unsigned number, void *data)
{
    switch (number) {
    case ACTION:
        return act(file, data);
    case SUBMIT:
        return rcc_rknpu_submit(file, data);
    case MEM_CREATE:
        return mem_create(file, data);
    case MEM_MAP:
        return mem_map(file, data);
    case MEM_DESTROY:
        return mem_destroy(file, data);
    case MEM_SYNC:
        return mem_sync(data);
    default:
        return -EINVAL;
    }
}

static int open_file(struct rcc_virtual_file *file)
{
    file->state = calloc(1, sizeof(struct rcc_rknpu_file));
    return file->state ? 0 : -ENOMEM;
}

static void close_file(struct rcc_virtual_file *file)
{
    free(file->state);
}

const struct rcc_virtual_driver rcc_virtual_rknpu = {
    .name = "rknpu",
    .date = "20240828",
    .description = "RKNPU driver",
    .rules = rules,
    .hazard_rules = {[RCC_VIRTUAL_NEVER_SYNCED] = RKNPU_SYNC_NEW_BUFFERS,
                     [RCC_VIRTUAL_DIRTY_LINE] = RKNPU_SYNC_EACH_WRITE,
                     [RCC_VIRTUAL_LOST_WRITE] = RKNPU_SYNC_EACH_WRITE,
                     [RCC_VIRTUAL_IN_USE] = RKNPU_KEEP_UNTIL_DONE,
                     [RCC_VIRTUAL_RACE] = RKNPU_NO_RACES,
                     [RCC_VIRTUAL_STALE_STATE] = RKNPU_SELF_CONTAINED,
                     [RCC_VIRTUAL_LUT_PING_PONG] = RKNPU_LUT_WITHOUT_PING_PONG,
                     [RCC_VIRTUAL_POINTER] = RKNPU_LEAVE_POINTERS,
                     [RCC_VIRTUAL_BAD_CHAIN] = RKNPU_LINKED_TASKS,
                     [RCC_VIRTUAL_BAD_ADDRESS] = RKNPU_ADDRESSES,
                     [RCC_VIRTUAL_WRONG_NODE] = RKNPU_FIND_BY_NAME},
    .open = open_file,
    .close = close_file,
    .ioctl = serve,
    .import = import,
};
