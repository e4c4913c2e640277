/* The back end for the mainline rocket driver. The driver reports neither a job that it skips nor one that
 * hangs, so each job ends in a task that clears a marker. docs/drivers.md lists the rules that this keeps. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/backend/marker.h"
#include "runtime/backend/rocket_abi.h"
#include "runtime/backend/rocket_memory.h"
#include "runtime/error.h"

enum { MARKER_TASK_BYTES = RCC_MARKER_WORDS * sizeof(uint64_t), CLOSE_DELAY_NS = 10000000 };

/* What an instance has on one core's file. Each of a job's chains is a job of the driver's, with a marker. */
struct lane {
    struct rcc_rocket_bo marker_tasks; /* the zeros that they read, then a task for each chain of a job */
    struct rcc_rocket_bo markers;
};

/* The buffers that a chain touches, and no others: the driver locks each, and PREP_BO waits for the outputs.
 */
struct lists {
    uint32_t *handles; /* the outputs, then the inputs */
    struct rcc_rocket_use *uses;
    uint32_t handle_count, use_count;
};

struct queue {
    struct rcc_queue base;
    atomic_bool *has_timed_out;
    atomic_bool is_lost; /* a wait failed, so a job may still be running */
    struct lane lanes[RCC_CORES];
    struct rocket_job *jobs;    /* by chain */
    struct lists *lists;        /* by chain */
    struct rocket_task tasks[]; /* each chain's, followed by its marker task */
};

static uint32_t marker_task_offset(uint32_t job)
{
    return RCC_MARKER_READ_BYTES + job * MARKER_TASK_BYTES;
}

static regcc_status submit(struct queue *queue, struct lane *lane, struct rcc_span chains, regcc_error *error)
{
    memset(lane->markers.bytes, 0xff, (size_t)chains.count * RCC_MARKER_WRITTEN_BYTES);
    lane->markers.cpu_wrote = true;
    regcc_status status = rcc_rocket_give_to_npu(&lane->markers, error);
    const struct lists *lists = queue->lists + chains.first;
    for (uint32_t c = 0; c < chains.count; c++)
        for (uint32_t i = 0; !status && i < lists[c].use_count; i++)
            status = rcc_rocket_begin_use(&lists[c].uses[i], error);
    if (status)
        return status;
    /* Before the call, since one that fails may have queued its first jobs. */
    lane->markers.npu_wrote = true;
    struct rocket_submit request = {.jobs = (uintptr_t)(queue->jobs + chains.first),
                                    .job_count = chains.count,
                                    .job_size = sizeof *queue->jobs};
    errno = rcc_submit_once(lane->markers.file, ROCKET_SUBMIT, &request);
    return errno ? rcc_call_failed("submit its job", error) : REGCC_OK;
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

static regcc_status run_job(struct rcc_queue *base, struct rcc_span chains, struct rcc_fault *out_fault)
{
    struct queue *queue = (struct queue *)base;
    const struct rcc_chain *first = &base->work.commands->chains[chains.first];
    struct lane *lane = &queue->lanes[first->core];
    regcc_error *error = &out_fault->reason;
    out_fault->task = first->tasks->record;
    out_fault->core = first->core;
    if (queue->is_lost)
        return RCC_FAIL(error, REGCC_DEVICE_FAILED, "an earlier job never ended; create a new instance");
    regcc_status status = submit(queue, lane, chains, error);
    if (!status)
        status = rcc_rocket_give_to_cpu(&lane->markers, error);
    /* After a failure the run is lost, but another wait may still see the jobs out. */
    if (rcc_rocket_give_to_cpu(&lane->markers, NULL))
        queue->is_lost = true;
    for (const struct lists *lists = queue->lists + chains.first;
         lists < queue->lists + chains.first + chains.count; lists++)
        for (uint32_t i = 0; i < lists->use_count; i++)
            rcc_rocket_end_use(&lists->uses[i]);
    for (uint32_t i = 0; !status && i < chains.count; i++) {
        status = check_marker(lane, i, error);
        if (status) {
            out_fault->task = first[i].tasks->record;
            *queue->has_timed_out = out_fault->is_timeout = true;
        }
    }
    return status;
}

static uint32_t most_chains_in_a_job(const struct rcc_backend_work *work, uint32_t core)
{
    int64_t most = 0;
    for (uint32_t j = 0; j < work->bundle->jobs.count; j++)
        if (work->bundle->jobs.items[j].core == core)
            most = rcc_max(most, rcc_chains_of(work->commands, (struct rcc_span){j, 1}).count);
    return (uint32_t)most;
}

static regcc_status create_markers(struct rcc_rocket_device *device, uint32_t core, uint32_t count,
                                   struct lane *lane, regcc_error *error)
{
    if (!count)
        return REGCC_OK;
    int file = device->guards[core].file;
    pthread_mutex_lock(&device->placing);
    regcc_status status = rcc_rocket_create_bo(file, marker_task_offset(count), &lane->marker_tasks, error);
    if (!status)
        status = rcc_rocket_create_bo(file, (size_t)count * RCC_MARKER_WRITTEN_BYTES, &lane->markers, error);
    pthread_mutex_unlock(&device->placing);
    for (uint32_t job = 0; !status && job < count; job++)
        rcc_write_marker_task((uint64_t *)(lane->marker_tasks.bytes + marker_task_offset(job)),
                              lane->marker_tasks.address,
                              lane->markers.address + job * RCC_MARKER_WRITTEN_BYTES);
    return status ? status : rcc_rocket_give_to_npu(&lane->marker_tasks, error);
}

/* NULL for weights in another domain. */
static struct rcc_rocket_copy *copy_of(const struct rcc_backend_work *work, size_t buffer, uint32_t core)
{
    struct rcc_rocket_memory *memory = (struct rcc_rocket_memory *)work->memories[buffer];
    return memory ? &memory->copies[core] : NULL;
}

/* Sets bits of rcc_access, for each buffer and each of its pieces. Returns how many pieces have one. */
static uint32_t mark_pieces(const struct rcc_backend_work *work, const struct rcc_chain *chain,
                            uint8_t (*accesses)[RCC_MOST_PIECES])
{
    uint32_t count = 0;
    for (uint32_t t = 0; t < chain->task_count; t++) {
        struct rcc_span span = chain->tasks[t].record->relocations;
        for (uint32_t r = 0; r < span.count; r++) {
            const struct rcc_relocation *use = &work->bundle->relocations.items[span.first + r];
            const struct rcc_rocket_copy *copy = copy_of(work, use->buffer, chain->core);
            if (!copy)
                continue;
            struct rcc_page_range range = rcc_pages_of(use->offset, use->extent);
            for (uint32_t i = copy->pages[range.first].piece; i <= copy->pages[range.end - 1].piece; i++) {
                count += !accesses[use->buffer][i];
                accesses[use->buffer][i] |= use->access & RCC_WRITES ? RCC_WRITES : RCC_READS;
            }
        }
    }
    return count;
}

/* Lists the pieces that have the bit `access`, and clears their marks. */
static void list_pieces(const struct rcc_backend_work *work, uint32_t core,
                        uint8_t (*accesses)[RCC_MOST_PIECES], enum rcc_access access, struct lists *lists)
{
    for (size_t b = 0; b < work->bundle->buffers.count; b++) {
        struct rcc_rocket_copy *copy = copy_of(work, b, core);
        for (uint32_t i = 0; copy && i < copy->piece_count; i++) {
            if (!(accesses[b][i] & access))
                continue;
            accesses[b][i] = 0;
            lists->handles[lists->handle_count++] = copy->pieces[i].handle;
            if (rcc_buffer_changes_hands(work->bundle->buffers.items[b].kind))
                lists->uses[lists->use_count++] =
                    (struct rcc_rocket_use){copy, &copy->pieces[i], access == RCC_WRITES};
        }
    }
}

/* `marker` is the chain's place in its job. */
static regcc_status describe_chain(struct queue *queue, size_t index, uint32_t marker,
                                   uint8_t (*accesses)[RCC_MOST_PIECES], regcc_error *error)
{
    enum { OWN_BUFFERS = 3 }; /* markers, commands and marker tasks */
    const struct rcc_backend_work *work = &queue->base.work;
    const struct rcc_chain *chain = &work->commands->chains[index];
    const struct lane *lane = &queue->lanes[chain->core];
    const struct rcc_memory *commands = work->command_memories[chain->core];
    struct lists *lists = &queue->lists[index];
    size_t count = mark_pieces(work, chain, accesses) + OWN_BUFFERS;
    lists->handles = calloc(count, sizeof *lists->handles);
    lists->uses = calloc(count, sizeof *lists->uses);
    if (!lists->handles || !lists->uses)
        return rcc_no_memory(error);
    lists->handles[lists->handle_count++] = lane->markers.handle;
    list_pieces(work, chain->core, accesses, RCC_WRITES, lists);
    uint32_t outputs = lists->handle_count;
    list_pieces(work, chain->core, accesses, RCC_READS, lists);
    lists->handles[lists->handle_count++] =
        ((const struct rcc_rocket_memory *)commands)->copies[chain->core].pieces->handle;
    lists->handles[lists->handle_count++] = lane->marker_tasks.handle;

    struct rocket_task *tasks = queue->tasks + (chain->tasks - work->commands->tasks) + index;
    for (uint32_t t = 0; t < chain->task_count; t++)
        tasks[t] = (struct rocket_task){rcc_rocket_address(commands, chain->core, chain->tasks[t].offset),
                                        chain->tasks[t].words};
    tasks[chain->task_count] =
        (struct rocket_task){lane->marker_tasks.address + marker_task_offset(marker), RCC_MARKER_WORDS};
    queue->jobs[index] = (struct rocket_job){
        .tasks = (uintptr_t)tasks,
        .task_count = chain->task_count + 1,
        .task_size = sizeof *tasks,
        .out_handles = (uintptr_t)lists->handles,
        .out_count = outputs,
        .in_handles = (uintptr_t)(lists->handles + outputs),
        .in_count = lists->handle_count - outputs,
    };
    return REGCC_OK;
}

static regcc_status describe_chains(struct queue *queue, regcc_error *error)
{
    const struct rcc_backend_work *work = &queue->base.work;
    queue->jobs = calloc(work->commands->chain_count + 1, sizeof *queue->jobs);
    queue->lists = calloc(work->commands->chain_count + 1, sizeof *queue->lists);
    uint8_t(*accesses)[RCC_MOST_PIECES] =
        queue->jobs && queue->lists ? calloc(work->bundle->buffers.count + 1, sizeof *accesses) : NULL;
    if (!accesses)
        return rcc_no_memory(error);
    regcc_status status = REGCC_OK;
    for (uint32_t j = 0; j < work->bundle->jobs.count; j++) {
        struct rcc_span chains = rcc_chains_of(work->commands, (struct rcc_span){j, 1});
        for (uint32_t i = 0; !status && i < chains.count; i++)
            status = describe_chain(queue, chains.first + i, i, accesses, error);
    }
    free(accesses);
    return status;
}

/* With the guard pages, which no other count includes. */
static int64_t queue_bytes(const struct rcc_backend_work *work)
{
    int64_t bytes = 0;
    for (uint32_t core = 0; core < RCC_CORES; core++) {
        uint32_t most = most_chains_in_a_job(work, core);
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
    }
    for (size_t i = 0; queue->lists && i < base->work.commands->chain_count; i++) {
        free(queue->lists[i].handles);
        free(queue->lists[i].uses);
    }
    free(queue->lists);
    free(queue->jobs);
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
    regcc_status status = REGCC_OK;
    for (uint32_t core = 0; !status && core < RCC_CORES; core++)
        status = create_markers((struct rcc_rocket_device *)device, core, most_chains_in_a_job(work, core),
                                &queue->lanes[core], error);
    if (!status)
        status = describe_chains(queue, error);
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
        int file = device->guards[core].file;
        rcc_rocket_destroy_bo(&device->guards[core]);
        if (file >= 0)
            close(file);
    }
    pthread_mutex_destroy(&device->placing);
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
    .run_job = run_job,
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
    device->base.overlaps = true;
    device->node = *node;
    device->placing = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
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
