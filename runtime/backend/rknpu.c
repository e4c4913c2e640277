/* The back end for Rockchip's rknpu driver. The cores and the CPU share each buffer, but not the CPU's cache.
 * The driver checks almost nothing; docs/drivers.md lists the rules that this file keeps. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/backend/node.h"
#include "runtime/backend/rknpu_abi.h"
#include "runtime/error.h"

/* A timeout resets every core under every program, so it is the vendor's 6 s plus a multiple of the modelled
 * time that covers the slowest clock and a busy memory bus. */
enum { BASE_TIMEOUT_MS = 6000, SLOWDOWN = 20, LONGEST_TIMEOUT_MS = 600000 };

/* Threads that want the same thing share it, and one that wants another waits until they have left. */
struct gate {
    pthread_mutex_t turn; /* held while waiting, so that newcomers cannot keep the old thing for ever */
    pthread_mutex_t lock;
    pthread_cond_t emptied;
    uintptr_t live;
    uint32_t users;
};

/* What all domains and instances of a device share. A submit passes the first three in this order. */
struct shared {
    /* Cores that fetched fp16 weights from different buffers at once gave wrong results and crashed Linux
     * (measured: oRKLLM/ork-driver). A bundle keeps its own jobs apart, and this does so across instances. */
    struct gate weights;
    /* One domain is live for all cores, and a create, a sync, a destroy and a submit each switch to their
     * own.
     */
    struct gate domain;
    pthread_mutex_t cores[RCC_CORES]; /* each is held for the length of a submit */
    atomic_bool has_timed_out;
};

/* The locks on the node, after one for each core. */
enum { WEIGHTS_TURN = RCC_CORES, WEIGHTS_IN_USE, PROCESS_LOCKS };

struct device {
    regcc_device base;
    int file;
    uint32_t cores, domain;
    struct shared *shared; /* that of domain 0 */
    struct shared own_shared;
    bool packs_addresses;
    bool syncs_exactly;
};

struct memory {
    struct rcc_memory base;
    uint32_t handle;
    uint64_t object;
};

struct queue {
    struct rcc_queue base;
    struct device *device;
    struct memory *tasks[RCC_CORES]; /* an array for each thread that submits */
    struct chain_facts {
        uint32_t first_task, timeout_ms;
    } chains[];
};

/* Returns 0 or errno. Either way, leave_domain must follow. */
static int enter_domain(const struct device *device)
{
    struct gate *gate = &device->shared->domain;
    int cause = 0;
    pthread_mutex_lock(&gate->turn);
    pthread_mutex_lock(&gate->lock);
    if (gate->live != device->domain) {
        while (gate->users)
            pthread_cond_wait(&gate->emptied, &gate->lock);
        if (ioctl(device->file, RKNPU_ACTION, &(struct rknpu_action){RKNPU_SET_DOMAIN, device->domain}))
            cause = errno;
        /* After a failure the next user switches and waits again, whichever domain it wants. */
        gate->live = cause ? RCC_MAX_DOMAINS : device->domain;
        for (struct timespec left = {.tv_nsec = RCC_DOMAIN_SWITCH_US * 1000L}; nanosleep(&left, &left);)
            continue;
    }
    gate->users++;
    pthread_mutex_unlock(&gate->lock);
    pthread_mutex_unlock(&gate->turn);
    return cause;
}

static void leave_domain(const struct device *device)
{
    struct gate *gate = &device->shared->domain;
    pthread_mutex_lock(&gate->lock);
    if (!--gate->users)
        pthread_cond_signal(&gate->emptied);
    pthread_mutex_unlock(&gate->lock);
}

/* Sets errno when it fails. */
static bool call_in_domain(const struct device *device, unsigned long request, void *data)
{
    int cause = enter_domain(device);
    /* A buffer is freed even so: no job of ours is running. */
    if ((!cause || request == RKNPU_MEM_DESTROY) && ioctl(device->file, request, data))
        cause = errno;
    leave_domain(device);
    errno = cause;
    return !cause;
}

static regcc_status sync_range(const struct device *device, const struct memory *memory, uint32_t flags,
                               uint64_t offset, uint64_t size, regcc_error *error)
{
    struct rknpu_mem_sync sync = {.flags = flags, .object = memory->object, .offset = offset, .size = size};
    return !call_in_domain(device, RKNPU_MEM_SYNC, &sync) ? rcc_call_failed("sync the CPU's cache", error)
                                                          : REGCC_OK;
}

static void destroy_memory(regcc_device *device, struct rcc_memory *base)
{
    struct memory *memory = (struct memory *)base;
    if (base->host)
        munmap(base->host, base->size);
    struct rknpu_mem_destroy destroy = {.handle = memory->handle, .object = memory->object};
    call_in_domain((struct device *)device, RKNPU_MEM_DESTROY, &destroy);
    free(memory);
}

static regcc_status map_memory(const struct device *device, struct memory *memory, uint64_t address,
                               regcc_error *error)
{
    struct rknpu_mem_map map = {.handle = memory->handle};
    if (ioctl(device->file, RKNPU_MEM_MAP, &map))
        return rcc_call_failed("map a buffer", error);
    regcc_status status =
        rcc_map_buffer(device->file, map.offset, address, memory->base.size, &memory->base.host, error);
    /* The driver zeroed the pages through the cache, and with packed addresses it leaves those lines dirty.
     */
    return status
               ? status
               : sync_range(device, memory, RKNPU_TO_DEVICE | RKNPU_FROM_DEVICE, 0, memory->base.size, error);
}

/* EFAULT means that no range of addresses was free. */
static regcc_status explain_allocation(const struct device *device, size_t size, regcc_error *error)
{
    if (errno != EFAULT)
        return rcc_no_device_memory(size, error);
    if (!device->packs_addresses && size > 1U << 30)
        return RCC_FAIL(error, REGCC_NO_MEMORY,
                        "a buffer has %zu bytes, and before 0.9.7 rknpu has a place for only one of over 1 "
                        "GiB, and for none of over 2 GiB; "
                        "destroy other models, compile the bundle again, or use a later driver",
                        size);
    return RCC_FAIL(
        error, REGCC_NO_MEMORY,
        "the NPU's 4 GiB of addresses have no room for %zu bytes; destroy other models or instances, "
        "or reboot if they have become fragmented",
        size);
}

static regcc_status allocate(struct device *device, size_t size, uint32_t flags, struct memory **out_memory,
                             regcc_error *error)
{
    struct memory *memory = malloc(sizeof *memory);
    if (!memory)
        return rcc_no_memory(error);
    size = (size_t)rcc_round_up((int64_t)size, RCC_PAGE_BYTES);
    struct rknpu_mem_create create = {.flags = RKNPU_NON_CONTIGUOUS | RKNPU_CACHEABLE | RKNPU_PACK_ADDRESSES |
                                               flags,
                                      .size = size,
                                      .domain = device->domain};
    if (!call_in_domain(device, RKNPU_MEM_CREATE, &create)) {
        regcc_status status = explain_allocation(device, size, error);
        free(memory);
        return status;
    }
    *memory =
        (struct memory){{.size = size, .address = (uint32_t)create.address}, create.handle, create.object};
    regcc_status status = map_memory(device, memory, create.address, error);
    if (status)
        destroy_memory(&device->base, &memory->base);
    else
        *out_memory = memory;
    return status;
}

static regcc_status create_memory(regcc_device *device, const struct rcc_memory_request *request,
                                  struct rcc_memory **out_memory, regcc_error *error)
{
    struct memory *memory = NULL;
    regcc_status status = allocate((struct device *)device, request->size, 0, &memory, error);
    *out_memory = (struct rcc_memory *)memory;
    return status;
}

static regcc_status sync_cache(regcc_device *base, struct rcc_memory *memory, const struct rcc_sync *sync,
                               regcc_error *error)
{
    const struct device *device = (struct device *)base;
    /* 0.8 invalidates whole scatter segments, which would drop what the host has written beside the range. */
    bool writes_back = sync->actions & RCC_WRITE_BACK || !device->syncs_exactly;
    uint32_t flags =
        (writes_back ? RKNPU_TO_DEVICE : 0) | (sync->actions & RCC_INVALIDATE ? RKNPU_FROM_DEVICE : 0);
    return sync_range(device, (struct memory *)memory, flags, (uint64_t)sync->begin,
                      (uint64_t)(sync->end - sync->begin), error);
}

static regcc_status sync_region(regcc_device *device, struct rcc_memory *memory,
                                const struct rcc_transfer *transfer, regcc_error *error)
{
    regcc_status status = REGCC_OK;
    struct rcc_sync_walk walk = rcc_walk_syncs(transfer, 1);
    for (struct rcc_sync sync; !status && rcc_next_sync(&walk, &sync);)
        status = sync_cache(device, memory, &sync, error);
    return status;
}

/* A program may open the device several times, and a lock on the node is all that those files share. The
 * bytes are this process's own, so that a stopped program cannot hold up another. */
static void lock_for_process(const struct device *device, uint32_t which, short type)
{
    struct flock lock = {.l_type = type, .l_start = (off_t)getpid() * PROCESS_LOCKS + which, .l_len = 1};
    /* Where a security policy forbids locks, the device's own jobs still take turns. */
    while (fcntl(device->file, F_OFD_SETLKW, &lock) && errno == EINTR)
        continue;
}

static void enter_weights(const struct device *device, const struct rcc_memory *weights)
{
    struct gate *gate = &device->shared->weights;
    pthread_mutex_lock(&gate->turn);
    lock_for_process(device, WEIGHTS_TURN, F_WRLCK);
    pthread_mutex_lock(&gate->lock);
    while (gate->users && gate->live != (uintptr_t)weights)
        pthread_cond_wait(&gate->emptied, &gate->lock);
    gate->live = (uintptr_t)weights;
    if (!gate->users++)
        lock_for_process(device, WEIGHTS_IN_USE, F_WRLCK);
    pthread_mutex_unlock(&gate->lock);
    lock_for_process(device, WEIGHTS_TURN, F_UNLCK);
    pthread_mutex_unlock(&gate->turn);
}

static void leave_weights(const struct device *device)
{
    struct gate *gate = &device->shared->weights;
    pthread_mutex_lock(&gate->lock);
    if (!--gate->users) {
        lock_for_process(device, WEIGHTS_IN_USE, F_UNLCK);
        pthread_cond_signal(&gate->emptied);
    }
    pthread_mutex_unlock(&gate->lock);
}

/* On 0.9.8 a reset frees a job that waits in the driver for core 1 or 2, but leaves it in that core's queue.
 * So jobs wait here. Returns 0 or errno, which is ECANCELED after a timeout. */
static int submit_in_turn(const struct device *device, uint32_t core, struct rknpu_submit *request)
{
    struct shared *shared = device->shared;
    pthread_mutex_lock(&shared->cores[core]);
    lock_for_process(device, core, F_WRLCK);
    int cause = shared->has_timed_out ? ECANCELED : rcc_submit_once(device->file, RKNPU_SUBMIT, request);
    if (cause == ETIMEDOUT)
        shared->has_timed_out = true;
    lock_for_process(device, core, F_UNLCK);
    pthread_mutex_unlock(&shared->cores[core]);
    return cause;
}

/* Returns 0 or errno. */
static int submit(const struct queue *queue, uint32_t index)
{
    const struct rcc_chain *chain = &queue->base.work.commands->chains[index];
    struct rknpu_task_range range = {queue->chains[index].first_task, chain->task_count};
    /* A chain needs nothing from its core, so on an RK3583 the third lane queues on the first core. */
    uint32_t core = (queue->base.work.first_core + chain->core) % queue->device->cores;
    struct rknpu_submit request = {
        .flags = RKNPU_JOB_PC | (rcc_uses_ping_pong(&queue->base.work, chain) ? RKNPU_JOB_PING_PONG : 0),
        .timeout_ms = queue->chains[index].timeout_ms,
        .tasks = range,
        .task_object = queue->tasks[chain->core]->object,
        .domain = queue->device->domain,
        .core_mask = 1U << core,
        .fence = -1,
        .core_tasks = {range, range, range},
    };
    return submit_in_turn(queue->device, core, &request);
}

static regcc_status explain_submit(int cause, uint32_t core, regcc_error *reason)
{
    if (cause == ETIMEDOUT)
        return RCC_FAIL(reason, REGCC_DEVICE_FAILED,
                        "its job timed out, and the driver has reset the NPU; see dmesg, run 'regcc verify' "
                        "on the bundle, "
                        "and try 'regcc run' with --reset or --no-ping-pong. The device now runs nothing "
                        "until it is opened again");
    if (cause == ECANCELED)
        return rcc_refuse_after_timeout(reason);
    if (cause == EINVAL)
        return RCC_FAIL(reason, REGCC_DEVICE_FAILED,
                        "the driver refused or dropped its job; see dmesg for a reset by another program%s",
                        core == 2 ? ", or on a two-core RK3583 compile with --cores 2" : "");
    errno = cause;
    return rcc_call_failed("submit its job", reason);
}

static regcc_status run_chain(const struct queue *queue, uint32_t index, struct rcc_fault *out_fault)
{
    const struct rcc_backend_work *work = &queue->base.work;
    const struct rcc_chain *chain = &work->commands->chains[index];
    out_fault->task = chain->tasks->record;
    out_fault->core = work->first_core + chain->core;
    if (chain->f16_weights >= 0)
        enter_weights(queue->device, work->memories[chain->f16_weights]);
    int switching = enter_domain(queue->device), cause = switching ? 0 : submit(queue, index);
    leave_domain(queue->device);
    if (chain->f16_weights >= 0)
        leave_weights(queue->device);
    out_fault->is_timeout = cause == ETIMEDOUT;
    errno = switching;
    if (switching)
        return rcc_call_failed("switch the IOMMU domain", &out_fault->reason);
    return cause ? explain_submit(cause, out_fault->core, &out_fault->reason) : REGCC_OK;
}

static regcc_status run_job(struct rcc_queue *queue, struct rcc_span chains, struct rcc_fault *out_fault)
{
    regcc_status status = REGCC_OK;
    for (uint32_t i = 0; !status && i < chains.count; i++)
        status = run_chain((struct queue *)queue, chains.first + i, out_fault);
    return status;
}

static void describe_chain(struct queue *queue, size_t index)
{
    const struct rcc_chain *chain = &queue->base.work.commands->chains[index];
    struct rknpu_task *tasks = (struct rknpu_task *)queue->tasks[chain->core]->base.host;
    double timeout_ms = BASE_TIMEOUT_MS;
    for (uint32_t t = 0; t < chain->task_count; t++) {
        const struct rcc_task_record *record = chain->tasks[t].record;
        tasks[queue->chains[index].first_task + t] = (struct rknpu_task){
            .enable_mask = record->enable,
            .int_mask = rcc_task_interrupts(record),
            .int_clear = RKNPU_ALL_INTERRUPTS,
            .body_words = record->body.count,
            .address = queue->base.work.command_memories[chain->core]->address + chain->tasks[t].offset,
        };
        timeout_ms += (double)record->modelled_us * SLOWDOWN / 1000;
    }
    queue->chains[index].timeout_ms =
        timeout_ms < LONGEST_TIMEOUT_MS ? (uint32_t)timeout_ms : LONGEST_TIMEOUT_MS;
}

static int64_t queue_bytes(const struct rcc_backend_work *work)
{
    int64_t tasks[RCC_CORES] = {0}, bytes = 0;
    for (size_t i = 0; i < work->commands->chain_count; i++)
        tasks[work->commands->chains[i].core] += work->commands->chains[i].task_count;
    for (int core = 0; core < RCC_CORES; core++)
        bytes += rcc_whole_pages(tasks[core] * (int64_t)sizeof(struct rknpu_task));
    return bytes;
}

static regcc_status describe_core(struct queue *queue, uint32_t core, regcc_error *error)
{
    const struct rcc_commands *commands = queue->base.work.commands;
    uint32_t count = 0;
    for (size_t i = 0; i < commands->chain_count; i++) {
        if (commands->chains[i].core == core) {
            queue->chains[i].first_task = count;
            count += commands->chains[i].task_count;
        }
    }
    if (!count)
        return REGCC_OK;
    size_t size = count * sizeof(struct rknpu_task);
    regcc_status status = allocate(queue->device, size, RKNPU_KERNEL_MAPPING, &queue->tasks[core], error);
    if (status)
        return status;
    for (size_t i = 0; i < commands->chain_count; i++)
        if (commands->chains[i].core == core)
            describe_chain(queue, i);
    return sync_range(queue->device, queue->tasks[core], RKNPU_TO_DEVICE, 0, size, error);
}

static void destroy_queue(struct rcc_queue *base)
{
    struct queue *queue = (struct queue *)base;
    for (int core = 0; core < RCC_CORES; core++)
        if (queue->tasks[core])
            destroy_memory(&queue->device->base, &queue->tasks[core]->base);
    free(queue);
}

static regcc_status create_queue(regcc_device *device, const struct rcc_backend_work *work,
                                 struct rcc_queue **out_queue, regcc_error *error)
{
    struct queue *queue = calloc(1, sizeof *queue + work->commands->chain_count * sizeof *queue->chains);
    if (!queue)
        return rcc_no_memory(error);
    queue->base.work = *work;
    queue->device = (struct device *)device;
    regcc_status status = REGCC_OK;
    for (uint32_t core = 0; !status && core < RCC_CORES; core++)
        status = describe_core(queue, core, error);
    if (status)
        destroy_queue(&queue->base);
    else
        *out_queue = &queue->base;
    return status;
}

static void init_gate(struct gate *gate)
{
    pthread_mutex_init(&gate->turn, NULL);
    pthread_mutex_init(&gate->lock, NULL);
    pthread_cond_init(&gate->emptied, NULL);
}

static void destroy_gate(struct gate *gate)
{
    pthread_cond_destroy(&gate->emptied);
    pthread_mutex_destroy(&gate->lock);
    pthread_mutex_destroy(&gate->turn);
}

static void close_device(regcc_device *base)
{
    struct device *device = (struct device *)base;
    if (!device->domain) {
        close(device->file);
        destroy_gate(&device->shared->weights);
        destroy_gate(&device->shared->domain);
        for (int core = 0; core < RCC_CORES; core++)
            pthread_mutex_destroy(&device->shared->cores[core]);
    }
    free(device);
}

static regcc_status open_domain(regcc_device *base, uint32_t domain, regcc_device **out_device,
                                regcc_error *error)
{
    const struct device *first = (struct device *)base;
    if (ioctl(first->file, RKNPU_ACTION, &(struct rknpu_action){.action = RKNPU_GET_DOMAIN}))
        return errno != EINVAL
                   ? rcc_call_failed("ask for the IOMMU domain", error)
                   : RCC_FAIL(error, REGCC_WRONG_TARGET,
                              "its weights need several IOMMU domains, and this rknpu driver has one; "
                              "use version 0.9.6 or later, or quantise the weights");
    struct device *device = malloc(sizeof *device);
    if (!device)
        return rcc_no_memory(error);
    *device = (struct device){
        {.backend = base->backend, .cores_share_memory = true, .has_timed_out = base->has_timed_out},
        first->file,
        first->cores,
        domain,
        .shared = first->shared,
        .packs_addresses = first->packs_addresses,
        .syncs_exactly = first->syncs_exactly};
    *out_device = &device->base;
    return REGCC_OK;
}

static const struct rcc_backend rknpu = {
    .release = REGCC_VERSION,
    .driver = REGCC_DRIVER_RKNPU,
    .runs = RCC_TARGET_RKNPU,
    .links_tasks = true,
    .close = close_device,
    .open_domain = open_domain,
    .queue_bytes = queue_bytes,
    .create_memory = create_memory,
    .destroy_memory = destroy_memory,
    .address = rcc_shared_address,
    .transfer = sync_region,
    .sync = sync_cache,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .run_job = run_job,
};

regcc_status rcc_open_rknpu(const struct rcc_device_node *node, bool reset, regcc_device **out_device,
                            regcc_error *error)
{
    struct device *device = malloc(sizeof *device);
    if (!device) {
        close(node->file);
        return rcc_no_memory(error);
    }
    *device = (struct device){{.backend = &rknpu, .cores_share_memory = true, .cores_to_choose = node->cores},
                              node->file,
                              node->cores,
                              .shared = &device->own_shared};
    device->base.has_timed_out = &device->shared->has_timed_out;
    device->packs_addresses = node->version >= 907;
    for (int core = 0; core < RCC_CORES; core++)
        pthread_mutex_init(&device->shared->cores[core], NULL);
    init_gate(&device->shared->weights);
    init_gate(&device->shared->domain);
    /* Another program may have left its own domain live. The first create would switch back without the wait
     * that a submit needs. 0.8 has one domain, and refuses the question. */
    struct rknpu_action live = {.action = RKNPU_GET_DOMAIN};
    if (!ioctl(node->file, RKNPU_ACTION, &live)) {
        device->shared->domain.live = live.value;
        /* A wider sync would drop what another lane stores between its write-back and its invalidation. */
        device->base.overlaps = device->syncs_exactly = true;
    }
    if (reset && ioctl(node->file, RKNPU_ACTION, &(struct rknpu_action){.action = RKNPU_ACT_RESET})) {
        regcc_status status = rcc_call_failed("reset the NPU", error);
        close_device(&device->base);
        return status;
    }
    *out_device = &device->base;
    return REGCC_OK;
}
