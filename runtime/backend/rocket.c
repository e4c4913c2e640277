/* The back end for the mainline rocket driver. The driver reports neither a job that it skips nor one that
 * hangs, so each job ends in a task that clears a marker. docs/drivers.md lists the rules that this keeps. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/backend/marker.h"
#include "runtime/backend/rocket_abi.h"
#include "runtime/backend/rocket_memory.h"
#include "runtime/error.h"

enum {
    MARKER_TASK_BYTES = RCC_MARKER_WORDS * sizeof(uint64_t),
    OWN_BUFFERS = 3, /* commands, marker tasks and markers */
    CLOSE_DELAY_NS = 10000000
};

struct lane {
    struct rcc_rocket_bo marker_tasks; /* the zeros that they read, then a task for each job of a stage */
    struct rcc_rocket_bo markers;
    struct rcc_rocket_bo **bos; /* all that a job may touch: those that it writes, then the others */
    uint32_t *handles, bo_count, out_count;
    struct rocket_job *jobs; /* of the stage under way */
    const struct rcc_chain **chains;
    uint32_t job_count;
};

struct queue {
    struct rcc_queue base;
    atomic_bool *has_timed_out;
    struct lane lanes[RCC_CORES];
    regcc_status status;
    struct rcc_fault fault;
    bool is_lost;               /* a wait failed, so a job may still be running */
    struct rocket_task tasks[]; /* each chain's, followed by its marker task */
};

static struct rocket_task *tasks_of(struct queue *queue, const struct rcc_chain *chain)
{
    const struct rcc_commands *commands = queue->base.work.commands;
    return queue->tasks + (chain->tasks - commands->tasks) + (chain - commands->chains);
}

static uint32_t marker_task_offset(uint32_t job)
{
    return RCC_MARKER_READ_BYTES + job * MARKER_TASK_BYTES;
}

static void add_job(struct queue *queue, const struct rcc_chain *chain)
{
    struct lane *lane = &queue->lanes[chain->core];
    struct rocket_task *tasks = tasks_of(queue, chain);
    tasks[chain->task_count] = (struct rocket_task){
        lane->marker_tasks.address + marker_task_offset(lane->job_count), RCC_MARKER_WORDS};
    lane->chains[lane->job_count] = chain;
    lane->jobs[lane->job_count++] = (struct rocket_job){
        .tasks = (uintptr_t)tasks,
        .task_count = chain->task_count + 1,
        .task_size = sizeof *tasks,
        .out_handles = (uintptr_t)lane->handles,
        .out_count = lane->out_count,
        .in_handles = (uintptr_t)(lane->handles + lane->out_count),
        .in_count = lane->bo_count - lane->out_count,
    };
}

static regcc_status submit(struct lane *lane, regcc_error *error)
{
    memset(lane->markers.bytes, 0xff, (size_t)lane->job_count * RCC_MARKER_WRITTEN_BYTES);
    lane->markers.cpu_wrote = true;
    for (uint32_t i = 0; i < lane->bo_count; i++) {
        regcc_status status = rcc_rocket_give_to_npu(lane->bos[i], error);
        if (status)
            return status;
    }
    /* Before the call, since one that fails may have queued its first jobs. */
    for (uint32_t i = 0; i < lane->out_count; i++)
        lane->bos[i]->npu_wrote = true;
    struct rocket_submit request = {
        .jobs = (uintptr_t)lane->jobs, .job_count = lane->job_count, .job_size = sizeof *lane->jobs};
    return ioctl(lane->markers.file, ROCKET_SUBMIT, &request) ? rcc_call_failed("submit its job", error)
                                                              : REGCC_OK;
}

/* Where to write the reason for a failure: only the stage's first is kept. */
static regcc_error *reason_of(struct queue *queue)
{
    return queue->status ? NULL : &queue->fault.reason;
}

static void blame(struct queue *queue, const struct rcc_chain *chain, regcc_status status)
{
    if (!status || queue->status)
        return;
    queue->status = status;
    queue->fault.task = chain->tasks->record;
    queue->fault.core = chain->core;
}

static void start_stage(struct rcc_queue *base, struct rcc_span chains)
{
    struct queue *queue = (struct queue *)base;
    const struct rcc_chain *first = &base->work.commands->chains[chains.first];
    queue->status = REGCC_OK;
    if (queue->is_lost) {
        blame(queue, first,
              RCC_FAIL(reason_of(queue), REGCC_DEVICE_FAILED,
                       "an earlier job never ended; create a new instance"));
        return;
    }
    for (uint32_t i = 0; i < chains.count; i++)
        add_job(queue, first + i);
    for (struct lane *lane = queue->lanes; !queue->status && lane < queue->lanes + RCC_CORES; lane++)
        if (lane->job_count)
            blame(queue, lane->chains[0], submit(lane, reason_of(queue)));
}

static regcc_status check_marker(const struct lane *lane, size_t job, regcc_error *error)
{
    const uint8_t *marker = lane->markers.bytes + job * RCC_MARKER_WRITTEN_BYTES;
    for (int i = 0; i < RCC_MARKER_WRITTEN_BYTES; i++)
        if (marker[i])
            return RCC_FAIL(error, REGCC_DEVICE_FAILED,
                            "its job timed out or was dropped, as it never reached its last task; "
                            "see dmesg and run 'regcc verify' on the bundle. The device now runs nothing "
                            "until it is opened again");
    return REGCC_OK;
}

static void finish_lane(struct queue *queue, struct lane *lane)
{
    blame(queue, lane->chains[0], rcc_rocket_give_to_cpu(&lane->markers, reason_of(queue)));
    /* After a failed wait the run is lost, but a second one may still see the jobs out. */
    queue->is_lost |= rcc_rocket_give_to_cpu(&lane->markers, NULL) != REGCC_OK;
    for (uint32_t job = 0; !queue->status && job < lane->job_count; job++) {
        blame(queue, lane->chains[job], check_marker(lane, job, reason_of(queue)));
        if (queue->status)
            *queue->has_timed_out = true;
    }
    lane->job_count = 0;
}

static regcc_status finish_stage(struct rcc_queue *base, struct rcc_fault *out_fault)
{
    struct queue *queue = (struct queue *)base;
    for (int core = 0; core < RCC_CORES; core++)
        if (queue->lanes[core].job_count)
            finish_lane(queue, &queue->lanes[core]);
    if (queue->status)
        *out_fault = queue->fault;
    return queue->status;
}

static uint32_t most_jobs_in_a_stage(const struct rcc_backend_work *work, uint32_t core)
{
    uint32_t most = 0;
    for (size_t s = 0; s < work->bundle->stages.count; s++) {
        struct rcc_span chains = rcc_chains_of(work->commands, work->bundle->stages.items[s].jobs);
        uint32_t count = 0;
        for (uint32_t i = 0; i < chains.count; i++)
            count += work->commands->chains[chains.first + i].core == core;
        most = count > most ? count : most;
    }
    return most;
}

static void list_bo(struct lane *lane, struct rcc_rocket_bo *bo)
{
    lane->handles[lane->bo_count] = bo->handle;
    lane->bos[lane->bo_count++] = bo;
}

static void list_buffers(struct lane *lane, const struct rcc_backend_work *work, uint32_t core, bool written)
{
    for (size_t i = 0; i < work->bundle->buffers.count; i++) {
        struct rcc_rocket_memory *memory = (struct rcc_rocket_memory *)work->memories[i];
        if (memory && memory->lanes[core].size && memory->lanes[core].tasks_write == written)
            list_bo(lane, &memory->lanes[core]);
    }
}

static regcc_status create_markers(struct lane *lane, int file, uint32_t count, regcc_error *error)
{
    regcc_status status = rcc_rocket_create_bo(file, marker_task_offset(count), &lane->marker_tasks, error);
    if (!status)
        status = rcc_rocket_create_bo(file, (size_t)count * RCC_MARKER_WRITTEN_BYTES, &lane->markers, error);
    for (uint32_t job = 0; !status && job < count; job++)
        rcc_write_marker_task((uint64_t *)(lane->marker_tasks.bytes + marker_task_offset(job)),
                              lane->marker_tasks.address,
                              lane->markers.address + job * RCC_MARKER_WRITTEN_BYTES);
    return status;
}

static regcc_status set_up_lane(struct lane *lane, const struct rcc_backend_work *work, uint32_t core,
                                regcc_error *error)
{
    uint32_t most = most_jobs_in_a_stage(work, core);
    if (!most)
        return REGCC_OK;
    size_t bos = work->bundle->buffers.count + OWN_BUFFERS;
    lane->bos = calloc(bos, sizeof(struct rcc_rocket_bo *));
    lane->handles = calloc(bos, sizeof *lane->handles);
    lane->jobs = calloc(most, sizeof *lane->jobs);
    lane->chains = calloc(most, sizeof(struct rcc_chain *));
    if (!lane->bos || !lane->handles || !lane->jobs || !lane->chains)
        return rcc_no_memory(error);
    struct rcc_rocket_bo *commands = &((struct rcc_rocket_memory *)work->command_memories[core])->lanes[core];
    regcc_status status = create_markers(lane, commands->file, most, error);
    if (status)
        return status;
    list_bo(lane, &lane->markers);
    list_buffers(lane, work, core, true);
    lane->out_count = lane->bo_count;
    list_buffers(lane, work, core, false);
    list_bo(lane, commands);
    list_bo(lane, &lane->marker_tasks);
    return REGCC_OK;
}

/* With the guard pages, which no other count includes. */
static int64_t queue_bytes(const struct rcc_backend_work *work)
{
    int64_t bytes = 0;
    for (uint32_t core = 0; core < RCC_CORES; core++) {
        uint32_t most = most_jobs_in_a_stage(work, core);
        bytes += RCC_PAGE_BYTES;
        if (most)
            bytes += rcc_whole_pages(marker_task_offset(most)) +
                     rcc_whole_pages((int64_t)most * RCC_MARKER_WRITTEN_BYTES);
    }
    return bytes;
}

static void destroy_queue(struct rcc_queue *base)
{
    struct queue *queue = (struct queue *)base;
    for (struct lane *lane = queue->lanes; lane < queue->lanes + RCC_CORES; lane++) {
        rcc_rocket_destroy_bo(&lane->marker_tasks);
        rcc_rocket_destroy_bo(&lane->markers);
        free(lane->bos);
        free(lane->handles);
        free(lane->jobs);
        free(lane->chains);
    }
    free(queue);
}

static regcc_status create_queue(regcc_device *device, const struct rcc_backend_work *work,
                                 struct rcc_queue **out_queue, regcc_error *error)
{
    const struct rcc_chain *chains = work->commands->chains, *end = chains + work->commands->chain_count;
    size_t task_count = 0;
    for (const struct rcc_chain *chain = chains; chain < end; chain++)
        task_count += chain->task_count + 1;
    struct queue *queue = calloc(1, sizeof *queue + task_count * sizeof *queue->tasks);
    if (!queue)
        return rcc_no_memory(error);
    queue->base.work = *work;
    queue->has_timed_out = device->has_timed_out;
    for (const struct rcc_chain *chain = chains; chain < end; chain++)
        for (uint32_t t = 0; t < chain->task_count; t++)
            tasks_of(queue, chain)[t] = (struct rocket_task){
                rcc_rocket_address(work->command_memories[chain->core], chain->core, chain->tasks[t].offset),
                chain->tasks[t].words};
    regcc_status status = REGCC_OK;
    for (uint32_t core = 0; !status && core < RCC_CORES; core++)
        status = set_up_lane(&queue->lanes[core], work, core, error);
    if (status)
        destroy_queue(&queue->base);
    else
        *out_queue = &queue->base;
    return status;
}

static void close_device(regcc_device *base)
{
    struct rcc_rocket_device *device = (struct rcc_rocket_device *)base;
    /* The driver frees a job a moment after its fence, and a close in between can hit a use-after-free
     * (measured: gregordinary/patches). The length of this pause is a guess. */
    nanosleep(&(struct timespec){.tv_nsec = CLOSE_DELAY_NS}, NULL);
    for (int core = 0; core < RCC_CORES; core++) {
        rcc_rocket_destroy_bo(&device->guards[core]);
        if (device->guards[core].file >= 0)
            close(device->guards[core].file);
    }
    free(device);
}

/* Each file has addresses of its own, so another domain is three more files. */
static regcc_status open_domain(regcc_device *device, uint32_t domain, regcc_device **out_device,
                                regcc_error *error)
{
    (void)domain;
    struct rcc_device_node node = ((struct rcc_rocket_device *)device)->node;
    node.file = open(node.path, O_RDWR | O_CLOEXEC);
    if (node.file < 0)
        return rcc_call_failed("open the NPU", error);
    regcc_status status = rcc_open_rocket(&node, out_device, error);
    if (!status)
        (*out_device)->has_timed_out = device->has_timed_out;
    return status;
}

static const struct rcc_backend rocket = {
    .release = REGCC_VERSION,
    .driver = REGCC_DRIVER_ROCKET,
    .runs = RCC_TARGET_ROCKET,
    .close = close_device,
    .open_domain = open_domain,
    .buffer_bytes = rcc_rocket_buffer_bytes,
    .queue_bytes = queue_bytes,
    .create_memory = rcc_rocket_create_memory,
    .destroy_memory = rcc_rocket_destroy_memory,
    .address = rcc_rocket_address,
    .transfer = rcc_rocket_transfer,
    .create_queue = create_queue,
    .destroy_queue = destroy_queue,
    .start = start_stage,
    .finish = finish_stage,
};

regcc_status rcc_open_rocket(const struct rcc_device_node *node, regcc_device **out_device,
                             regcc_error *error)
{
    struct rcc_rocket_device *device = calloc(1, sizeof *device);
    if (!device) {
        close(node->file);
        return rcc_no_memory(error);
    }
    device->base.backend = &rocket;
    device->base.has_timed_out = &device->has_timed_out;
    device->node = *node;
    regcc_status status = REGCC_OK;
    for (int core = 0; core < RCC_CORES; core++) {
        struct rcc_rocket_bo *guard = &device->guards[core];
        guard->file = -1;
        if (status)
            continue;
        guard->file = core ? open(node->path, O_RDWR | O_CLOEXEC) : node->file;
        /* A file's first buffer is at address 0, where an address register left at 0 points. */
        status = guard->file < 0 ? rcc_call_failed("open the NPU", error)
                                 : rcc_rocket_create_bo(guard->file, RCC_PAGE_BYTES, guard, error);
    }
    if (status)
        close_device(&device->base);
    else
        *out_device = &device->base;
    return status;
}
