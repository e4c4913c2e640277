/* The simulator as a back end. It takes commands in rknpu's form. Each instance gets three cores of its own,
 * so that instances on several threads do not wait for each other, and all share the device's addresses. */
#include "regcc/simulator.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "ir/base/numbers.h"
#include "runtime/error.h"
#include "runtime/instance.h"
#include "runtime/sim/sim.h"

enum { PAGE_BYTES = 4096 };

struct memory {
    struct rcc_memory base;
    uint8_t *copies[RCC_HOST + 1]; /* for each place; all one unless memory is separate */
    size_t mapped_bytes;
    struct memory *lower;
};

struct device {
    regcc_device base;
    regcc_simulator_options options;
    struct rcc_sim_space *spaces[RCC_CORES];
    pthread_mutex_t lock; /* of the list */
    struct memory *highest;
};

struct queue {
    struct rcc_queue base;
    const struct device *device;
    struct rcc_sim *sim;
    uint64_t draws;
    uint64_t speeds[RCC_LANES], mean_spell; /* see choose_lane */
    regcc_simulator_counters counters;
};

/* From the top of 4 GiB down, as rknpu does, so that an address treated as signed shows. A page stays free
 * between neighbours, so that a task that runs past a buffer stops. */
static bool reserve_address(struct device *device, struct memory *memory)
{
    int64_t size = rcc_round_up((int64_t)memory->base.size, PAGE_BYTES), top = INT64_C(1) << 32;
    pthread_mutex_lock(&device->lock);
    struct memory **link = &device->highest;
    for (; *link && top - size < (*link)->base.address + (int64_t)(*link)->base.size + PAGE_BYTES;
         link = &(*link)->lower)
        top = (int64_t)(*link)->base.address - PAGE_BYTES;
    bool fits = top - size >= PAGE_BYTES;
    if (fits) {
        memory->base.address = (uint32_t)(top - size);
        memory->lower = *link;
        *link = memory;
    }
    pthread_mutex_unlock(&device->lock);
    return fits;
}

static void destroy_memory(regcc_device *base, struct rcc_memory *handle)
{
    struct device *device = (struct device *)base;
    struct memory *memory = (struct memory *)handle;
    for (int core = 0; core < RCC_CORES; core++)
        rcc_sim_unmap(device->spaces[core], memory->base.address);
    pthread_mutex_lock(&device->lock);
    struct memory **link = &device->highest;
    while (*link != memory)
        link = &(*link)->lower;
    *link = memory->lower;
    pthread_mutex_unlock(&device->lock);
    if (memory->base.host)
        munmap(memory->base.host, memory->mapped_bytes);
    free(memory);
}

static bool tasks_may_write(const struct rcc_memory_request *request)
{
    if (!request->bundle)
        return false;
    uint32_t kind = request->bundle->buffers.items[request->buffer].kind;
    return kind != RCC_BUFFER_WEIGHTS && kind != RCC_BUFFER_PREPARED;
}

static bool map_copies(const struct device *device, const struct rcc_memory_request *request,
                       struct memory *memory)
{
    size_t pages = (size_t)rcc_round_up((int64_t)request->size, PAGE_BYTES);
    size_t apart = device->options.separate_memory ? pages : 0;
    memory->mapped_bytes = pages + RCC_CORES * apart;
    void *bytes =
        mmap(NULL, memory->mapped_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        return false;
    memory->base.host = memory->copies[RCC_HOST] = bytes;
    for (size_t core = 0; core < RCC_CORES; core++) {
        memory->copies[core] = memory->base.host + (core + 1) * apart;
        if (request->cores >> core & 1 &&
            !rcc_sim_map(device->spaces[core], memory->base.address, memory->copies[core], request->size,
                         tasks_may_write(request)))
            return false;
    }
    return true;
}

static regcc_status create_memory(regcc_device *base, const struct rcc_memory_request *request,
                                  struct rcc_memory **out_memory, regcc_error *error)
{
    struct device *device = (struct device *)base;
    struct memory *memory = calloc(1, sizeof *memory);
    if (!memory)
        return rcc_no_memory(error);
    memory->base.size = request->size;
    if (!reserve_address(device, memory)) {
        free(memory);
        return RCC_FAIL(error, REGCC_NO_MEMORY,
                        "the NPU's 4 GiB of addresses have no room for %zu bytes; "
                        "destroy other models or instances, or use a smaller graph",
                        request->size);
    }
    if (!map_copies(device, request, memory)) {
        destroy_memory(base, &memory->base);
        return rcc_no_memory(error);
    }
    *out_memory = &memory->base;
    return REGCC_OK;
}

static regcc_status copy_between_places(regcc_device *device, struct rcc_memory *handle,
                                        const struct rcc_transfer *transfer, regcc_error *error)
{
    (void)device;
    (void)error;
    const struct memory *memory = (struct memory *)handle;
    const struct rcc_region *region = &transfer->region;
    const uint8_t *source = memory->copies[transfer->from];
    for (int place = 0; place <= RCC_HOST; place++) {
        if (!(transfer->to >> place & 1) || memory->copies[place] == source)
            continue;
        for (int64_t run = 0, at = region->offset; run < region->count; run++, at += region->stride)
            memcpy(memory->copies[place] + at, source + at, (size_t)region->length);
    }
    return REGCC_OK;
}

static regcc_status create_queue(regcc_device *base, const struct rcc_backend_work *work,
                                 struct rcc_queue **out_queue, regcc_error *error)
{
    struct queue *queue = calloc(1, sizeof *queue);
    if (!queue)
        return rcc_no_memory(error);
    queue->base.work = *work;
    queue->device = (struct device *)base;
    queue->sim = rcc_sim_create(&(struct rcc_sim_options){.threads = queue->device->options.threads});
    if (!queue->sim) {
        free(queue);
        return rcc_no_memory(error);
    }
    *out_queue = &queue->base;
    return REGCC_OK;
}

static void destroy_queue(struct rcc_queue *queue)
{
    rcc_sim_destroy(((struct queue *)queue)->sim);
    free(queue);
}

/* An instance counts in one place, whichever domain its stages run in. */
static regcc_simulator_counters *counters_of(struct rcc_queue *queue)
{
    return &((struct queue *)(queue->leader ? queue->leader : queue))->counters;
}

static uint64_t draw(struct queue *queue)
{
    return rcc_random_at(queue->device->options.shuffle_seed, queue->draws++);
}

static void begin_run(struct rcc_queue *base)
{
    enum { SPELL_LENGTHS = 8 };
    struct queue *queue = (struct queue *)base;
    queue->counters = (regcc_simulator_counters){0};
    queue->mean_spell = UINT64_C(1) << draw(queue) % SPELL_LENGTHS;
    for (int lane = 0; lane < RCC_LANES; lane++)
        queue->speeds[lane] = draw(queue);
}

/* A missing wait may show only when one lane falls as far behind as it can, which even draws seldom give. So
 * the fastest ready lane always goes, and keeps its speed for a spell of items. Spells of 1 can give any
 * order that the waits allow. */
static uint32_t choose_lane(struct rcc_queue *base, uint32_t ready)
{
    struct queue *queue = (struct queue *)base;
    uint32_t fastest = 31 - (uint32_t)__builtin_clz(ready);
    if (!queue->device->options.shuffle_seed)
        return fastest == RCC_HOST ? fastest : (uint32_t)__builtin_ctz(ready);
    for (uint32_t lane = 0; lane < RCC_LANES; lane++)
        if (draw(queue) % queue->mean_spell == 0)
            queue->speeds[lane] = draw(queue);
    for (uint32_t lane = 0; lane < RCC_LANES; lane++)
        if (ready >> lane & 1 && queue->speeds[lane] > queue->speeds[fastest])
            fastest = lane;
    return fastest;
}

static void count_submit(regcc_simulator_counters *sum, struct rcc_sim_counters before,
                         struct rcc_sim_counters after)
{
    sum->submits++;
    sum->tasks += after.tasks - before.tasks;
    sum->macs += after.macs - before.macs;
    sum->read_bytes += after.feature_bytes + after.weight_bytes + after.operand_bytes -
                       (before.feature_bytes + before.weight_bytes + before.operand_bytes);
    sum->written_bytes += after.written_bytes - before.written_bytes;
}

static regcc_status submit(struct queue *queue, const struct rcc_chain *chain, struct rcc_fault *out_fault)
{
    int core = (int)chain->core;
    struct rcc_sim_start start = {
        .regcmd_address = queue->base.work.command_memories[core]->address + chain->tasks[0].offset,
        .amount = rcc_fetch_amount(chain->tasks[0].words),
        .task_count = chain->task_count,
        .ping_pong = rcc_uses_ping_pong(&queue->base.work, chain),
        .interrupt_mask = rcc_task_interrupts(chain->tasks[chain->task_count - 1].record),
    };
    struct rcc_sim_counters before = rcc_sim_counters(queue->sim, core);
    struct rcc_sim_result result;
    bool ran = rcc_sim_run(queue->sim, core, queue->device->spaces[core], &start, &result);
    /* On a board, another program's job or a power-down may come between any two submits. */
    rcc_sim_end_job(queue->sim, core, RCC_SIM_POISON_STATE);
    count_submit(counters_of(&queue->base), before, rcc_sim_counters(queue->sim, core));
    if (ran && result.interrupt_status)
        return REGCC_OK;
    int64_t last = chain->task_count - 1;
    out_fault->task = chain->tasks[ran ? last : rcc_min(result.stop.task, last)].record;
    out_fault->core = chain->core;
    if (!ran && result.stop.reason == RCC_SIM_NO_MEMORY)
        return rcc_no_memory(&out_fault->reason);
    return RCC_FAIL(&out_fault->reason, REGCC_DEVICE_FAILED,
                    "the simulator stopped a submit at its %s; "
                    "do not run this bundle on a board, and report the graph as a fault in regcc",
                    ran ? "end: no interrupt came" : result.stop.text);
}

static regcc_status run_job(struct rcc_queue *queue, struct rcc_span chains, struct rcc_fault *out_fault)
{
    regcc_status status = REGCC_OK;
    for (uint32_t i = 0; !status && i < chains.count; i++)
        status = submit((struct queue *)queue, &queue->work.commands->chains[chains.first + i], out_fault);
    return status;
}

static void close_device(regcc_device *base)
{
    struct device *device = (struct device *)base;
    for (int core = 0; core < RCC_CORES; core++)
        if (device->spaces[core])
            rcc_sim_space_destroy(device->spaces[core]);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

static regcc_status open_domain(regcc_device *device, uint32_t domain, regcc_device **out_device,
                                regcc_error *error)
{
    (void)domain;
    regcc_simulator_options options = ((struct device *)device)->options;
    options.size = sizeof options;
    return regcc_device_open_simulator(&options, out_device, error);
}

static const struct rcc_backend simulator = {
    .release = REGCC_VERSION,
    .driver = REGCC_DRIVER_SIMULATOR,
    .runs = RCC_TARGET_ANY,
    .links_tasks = true,
    .close = close_device,
    .open_domain = open_domain,
    .create_memory = create_memory,
    .destroy_memory = destroy_memory,
    .address = rcc_shared_address,
    .transfer = copy_between_places,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .begin_run = begin_run,
    .run_job = run_job,
    .choose_lane = choose_lane,
};

regcc_status regcc_device_open_simulator(const regcc_simulator_options *options, regcc_device **out_device,
                                         regcc_error *error)
{
    if (!out_device)
        return rcc_null_argument(error, "`out_device`");
    *out_device = NULL;
    regcc_simulator_options known = {0};
    regcc_status status = rcc_read_options(&known, sizeof known, options, error);
    if (status)
        return status;
    if (known.threads < 0)
        return RCC_FAIL(error, REGCC_BAD_ARGUMENT, "`threads` is %d; give 0 for the default, or more",
                        known.threads);
    struct device *device = calloc(1, sizeof *device);
    if (!device)
        return rcc_no_memory(error);
    device->base = (regcc_device){&simulator, known.poison_scratch, !known.separate_memory, .overlaps = true,
                                  .cores_to_choose = RCC_CORES};
    device->options = known;
    pthread_mutex_init(&device->lock, NULL);
    for (int core = 0; core < RCC_CORES; core++) {
        device->spaces[core] = rcc_sim_space_create();
        if (!device->spaces[core]) {
            close_device(&device->base);
            return rcc_no_memory(error);
        }
    }
    *out_device = &device->base;
    return REGCC_OK;
}

const regcc_simulator_counters *regcc_simulator_last_run(const regcc_instance *instance)
{
    return instance && instance->model->device->backend->driver == REGCC_DRIVER_SIMULATOR
               ? counters_of(instance->queue)
               : NULL;
}
