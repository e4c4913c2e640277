/* rknpu's SUBMIT. The job runs on the caller's thread, between two pauses in which other threads' jobs arrive
 * and run, so that jobs which overlap on a board overlap here. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/rknpu.h"

enum { USES_PC = 0x1, NONBLOCK = 0x2, PING_PONG = 0x4, FENCES = 0x18 };
enum { ALL_CORES = 7, MOST_TASKS_A_START = 4095, MOST_IMPORTS = 6, MOST_TIMEOUTS_IN_A_ROW = 2 };
enum { NS_PER_MS = 1000000, PAUSE_NS = 50000, PAUSE_STEPS = 4, LONGEST_HANG_MS = 200 };

struct task {
    uint32_t flags, op_index, enable_mask, interrupt_mask, interrupt_clear, interrupt_status, words, offset;
    uint64_t address;
};

struct range {
    uint32_t first, count;
};

struct submit {
    uint32_t flags, timeout_ms, task_start, task_count, tasks_done;
    int32_t priority;
    uint64_t task_object;
    uint32_t domain, reserved; /* 0.8.x has regcfg_obj_addr here */
    uint64_t task_base;
    int64_t elapsed_ns; /* 0.8.x has user_data here */
    uint32_t core_mask;
    int32_t fence;
    struct range ranges[5];
};

_Static_assert(sizeof(struct task) == 40 && sizeof(struct submit) == 104, "as in the driver");

struct job {
    struct submit *request;
    struct rcc_virtual_buffer *tasks;
    struct rcc_virtual_space *space;
    const sigset_t *caller_blocks;
    uint32_t cores;
    uint32_t tasks_done, statuses[RCC_SIM_CORES];
    int64_t modelled_ns; /* at 1 GHz */
    bool was_reset;
};

static struct job *running[RCC_SIM_CORES];
static int waiting[RCC_SIM_CORES], timeouts_in_a_row[RCC_SIM_CORES];

/* Loops over the cores in a mask. */
#define EACH_CORE(core, mask)                                                                           \
    for (int core##_left = (int)(mask), core; core##_left && (core = __builtin_ctz(core##_left), true); \
         core##_left &= core##_left - 1)

static uint32_t busy_cores(void)
{
    uint32_t mask = 0;
    for (int core = 0; core < RCC_SIM_CORES; core++)
        mask |= (uint32_t)(running[core] != NULL) << core;
    return mask;
}

bool rcc_rknpu_is_running(void)
{
    return busy_cores() != 0;
}

void rcc_rknpu_reset(void)
{
    for (int core = 0; core < RCC_SIM_CORES; core++) {
        /* The driver unlinks a dropped job from core 0's queue only. */
        if (core > 0 && waiting[core] && rcc_virtual_settings()->version >= 908)
            rcc_virtual_broken(RKNPU_ONE_JOB_A_CORE, "the NPU is reset while a job waits for core %d", core);
        if (running[core])
            running[core]->was_reset = true;
        rcc_virtual_end_job(core, true);
    }
}

static struct range range_of(const struct job *job, int core)
{
    return job->request->ranges[job->cores == ALL_CORES ? core + 2 : core];
}

static struct task *task_at(const struct job *job, uint32_t index)
{
    return (struct task *)job->tasks->cpu + index;
}

/* Checks before the job runs */

/* Returns a signal that would end the wait: any that the caller lets through, or only one that has come. */
static int open_signal(const struct job *job, bool must_be_pending)
{
    static const int usual[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2,
                                SIGALRM, SIGTERM, SIGCHLD, SIGPROF, SIGWINCH};
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < RCC_COUNT(usual); i++)
        if (!sigismember(job->caller_blocks, usual[i]) &&
            (!must_be_pending || sigismember(&pending, usual[i])))
            return usual[i];
    return 0;
}

static void check_request(const struct job *job)
{
    const struct submit *request = job->request;
    if (request->tasks_done || (!rcc_rknpu_is_old() && (request->elapsed_ns || request->reserved)))
        rcc_virtual_broken(RKNPU_FRESH_STRUCTS, "SUBMIT is given the results of an earlier call");
    if ((request->flags & (USES_PC | NONBLOCK | FENCES)) != USES_PC || request->task_base ||
        !request->timeout_ms)
        rcc_virtual_broken(RKNPU_BLOCKING_SUBMIT,
                           "a submit has flags 0x%" PRIx32 ", task_base_addr 0x%" PRIx64
                           " and timeout %" PRIu32,
                           request->flags, request->task_base, request->timeout_ms);
    int signal = rcc_rknpu_is_old() ? open_signal(job, false) : 0;
    if (signal)
        rcc_virtual_broken(RKNPU_BLOCK_SIGNALS, "the thread that submits has not blocked signal %d", signal);
}

static bool check_range(const struct job *job, int core)
{
    struct range range = range_of(job, core);
    uint64_t capacity = job->tasks->size / sizeof(struct task);
    bool valid = range.count > 0 && (uint64_t)range.first + range.count <= capacity;
    if (!valid)
        rcc_virtual_broken(RKNPU_TASK_RANGES,
                           "core %d may be given %" PRIu32 " tasks from entry %" PRIu32
                           ", in an array of %" PRIu64,
                           core, range.count, range.first, capacity);
    else if (rcc_rknpu_is_old() && range.count > MOST_TASKS_A_START)
        rcc_virtual_broken(RKNPU_TASK_RANGES, "a count of %" PRIu32 " overflows on 0.8.x", range.count);
    return valid;
}

static bool find_tasks(struct job *job)
{
    job->tasks = rcc_rknpu_object(job->request->task_object);
    if (!job->tasks) {
        rcc_virtual_broken(RKNPU_TASK_RANGES, "task_obj_addr 0x%" PRIx64 " is no live obj_addr",
                           job->request->task_object);
        return false;
    }
    if (!(job->tasks->driver_data[RKNPU_FLAGS] & RKNPU_KERNEL_MAPPING)) {
        rcc_virtual_broken(RKNPU_BUFFER_FLAGS, "the task array is not mapped for the driver");
        return false;
    }
    bool valid = true;
    EACH_CORE (core, job->request->core_mask ? job->cores : ALL_CORES)
        valid &= check_range(job, core) || !(job->cores >> core & 1);
    return valid;
}

static void check_own_entries(const struct job *job, int core)
{
    struct range mine = range_of(job, core);
    EACH_CORE (other, busy_cores()) {
        struct range theirs = range_of(running[other], other);
        if (running[other]->tasks == job->tasks && mine.first < theirs.first + theirs.count &&
            theirs.first < mine.first + mine.count)
            rcc_virtual_broken(RKNPU_KEEP_UNTIL_DONE,
                               "two submits at once use entry %" PRId64 " of one task array",
                               rcc_max(mine.first, theirs.first));
    }
}

static void check_first_task(const struct job *job, const struct task *task)
{
    if (task->address >> 32)
        rcc_virtual_broken(RKNPU_ADDRESSES, "regcmd_addr 0x%" PRIx64 " has more than 32 bits", task->address);
    const struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_at(job->space, (uint32_t)task->address);
    if (!buffer)
        return;
    uint64_t offset = (uint32_t)task->address - buffer->iova;
    for (uint32_t i = 1; i <= RCC_TRAILER_WORDS && i <= task->words; i++) {
        uint64_t word, at = offset + sizeof word * (task->words - i);
        if (at + sizeof word > buffer->size)
            continue;
        memcpy(&word, buffer->device + at, sizeof word);
        if (rcc_word_reg(word) == ENABLE_OPERATION_ENABLE)
            rcc_virtual_broken(RKNPU_LINKED_TASKS, "regcfg_amount %" PRIu32 " counts the trailer",
                               task->words);
    }
}

/* Checks of what it used */

static void check_buffers(const struct job *job)
{
    const struct rcc_virtual_buffer *weights = NULL, *imports[MOST_IMPORTS + 1];
    size_t import_count = 0;
    EACH_CORE (core, job->cores) {
        size_t count;
        const struct rcc_virtual_access *access = rcc_virtual_accesses(core, &count);
        for (; count > 0; count--, access++) {
            if (access->port.reg == CNA_DCOMP_ADDR0 && weights && weights != access->buffer)
                rcc_virtual_broken(RKNPU_ONE_WEIGHT_BUFFER,
                                   "one submit reads weights from the buffers at 0x%08" PRIx32
                                   " and 0x%08" PRIx32,
                                   weights->iova, access->buffer->iova);
            if (access->port.reg == CNA_DCOMP_ADDR0)
                weights = access->buffer;
            size_t at = 0;
            while (at < import_count && imports[at] != access->buffer)
                at++;
            if (access->buffer->is_import && at == import_count && at < RCC_COUNT(imports))
                imports[import_count++] = access->buffer;
        }
    }
    if (import_count > MOST_IMPORTS)
        rcc_virtual_broken(RKNPU_SMALL_IMPORTS, "one submit uses more than %d imports", MOST_IMPORTS);
}

/* NULL if the core's job has fetched none. */
static const struct rcc_virtual_buffer *f16_weights_of(int core)
{
    size_t count;
    for (const struct rcc_virtual_access *access = rcc_virtual_accesses(core, &count); count > 0;
         count--, access++)
        if (access->is_f16_weights)
            return access->buffer;
    return NULL;
}

static void check_f16_weights(int core)
{
    const struct rcc_virtual_buffer *mine = f16_weights_of(core);
    EACH_CORE (other, mine ? busy_cores() : 0) {
        const struct rcc_virtual_buffer *theirs = f16_weights_of(other);
        if (theirs && theirs != mine)
            rcc_virtual_broken(RKNPU_SHARED_F16_WEIGHTS,
                               "cores %d and %d fetch fp16 weights at once, from the buffers at 0x%08" PRIx32
                               " and 0x%08" PRIx32,
                               core, other, mine->iova, theirs->iova);
    }
}

/* Running */

/* The driver takes either register group's bit for both. */
static uint32_t widen_to_pairs(uint32_t status)
{
    return status | (status & 0x555) << 1 | (status & 0xaaa) >> 1;
}

/* Returns whether the interrupt that the driver waits for comes. */
static bool run_start(struct job *job, int core, struct range range)
{
    const struct task *first = task_at(job, range.first), *last = first + range.count - 1;
    check_first_task(job, first);
    /* PC_TASK_CON, into whose control bits a count above 4095 overflows. */
    uint32_t control = (job->request->flags & PING_PONG ? 0x7000 : 0x6000) + range.count;
    struct rcc_sim_start start = {.regcmd_address = (uint32_t)first->address,
                                  .amount = rcc_fetch_amount(first->words + RCC_TRAILER_WORDS),
                                  .task_count = control & MOST_TASKS_A_START,
                                  .ping_pong = control & 0x1000,
                                  .interrupt_mask = last->interrupt_mask};
    struct rcc_sim_result result;
    bool done = rcc_virtual_run(core, job->space, &start, &result);
    job->tasks_done += result.tasks_done;
    if (!done)
        return false;
    uint32_t wanted = result.raw_status & RCC_INTERRUPT_PPU ? RCC_INTERRUPT_PPU : RCC_INTERRUPT_DPU;
    if (start.interrupt_mask != wanted)
        rcc_virtual_broken(RKNPU_LINKED_TASKS,
                           "the last task has int_mask 0x%" PRIx32 ", but ends with 0x%" PRIx32,
                           start.interrupt_mask, wanted);
    job->statuses[core] = widen_to_pairs(result.interrupt_status);
    return result.interrupt_status && job->statuses[core] == start.interrupt_mask;
}

static bool run_core(struct job *job, int core)
{
    for (struct range left = range_of(job, core); left.count > 0;) {
        uint32_t count = rcc_rknpu_is_old() ? left.count : (uint32_t)rcc_min(left.count, MOST_TASKS_A_START);
        if (!run_start(job, core, (struct range){left.first, count}))
            return false;
        left = (struct range){left.first + count, left.count - count};
    }
    return true;
}

static bool run_cores(struct job *job)
{
    bool done = true;
    for (uint32_t left = job->cores; left;) {
        int core = (int)rcc_virtual_random(RCC_SIM_CORES);
        if (left >> core & 1) {
            struct rcc_sim_counters before = rcc_virtual_counters(core);
            done &= run_core(job, core);
            job->modelled_ns =
                rcc_max(job->modelled_ns, rcc_virtual_cycles_since(core, before, f16_weights_of(core)));
            check_f16_weights(core);
        }
        left &= ~(1U << core);
    }
    check_buffers(job);
    return done;
}

static bool is_interrupted(const struct job *job)
{
    return rcc_rknpu_is_old() && open_signal(job, true);
}

/* Returns the result of the wait for the job. */
static int run_job(struct job *job)
{
    const struct submit *request = job->request;
    int64_t steps = (int64_t)(rcc_virtual_core_random(__builtin_ctz(job->cores)) % PAUSE_STEPS);
    int64_t began = rcc_virtual_now_ns();
    bool hangs = !rcc_virtual_begin_job();
    rcc_virtual_sleep(steps * PAUSE_NS);
    if (request->task_base)
        rcc_virtual_log("the job stalls: the effect of task_base_addr is not known");
    bool done =
        !hangs && !request->task_base && request->flags & USES_PC && !job->was_reset && run_cores(job);
    for (int64_t ms = 0; hangs && ms < rcc_min(request->timeout_ms, LONGEST_HANG_MS) && !is_interrupted(job);
         ms++)
        rcc_virtual_sleep(NS_PER_MS);
    int64_t timed = rcc_virtual_settings()->timed;
    rcc_virtual_sleep(timed ? began + timed * job->modelled_ns - rcc_virtual_now_ns()
                            : PAUSE_STEPS * PAUSE_NS);
    if (is_interrupted(job))
        return -EINTR;
    if (job->was_reset)
        return -EINVAL;
    return done && request->timeout_ms ? 0 : -ETIMEDOUT;
}

static void write_status(const struct job *job, int core)
{
    struct range range = range_of(job, core);
    uint32_t *status = &task_at(job, range.first + range.count - 1)->interrupt_status;
    *status = job->statuses[core];
    /* The driver's store is not one that the program has to sync. */
    rcc_virtual_clean(job->tasks, (uint64_t)((uint8_t *)status - job->tasks->cpu), sizeof *status);
}

static void take_cores(struct job *job)
{
    EACH_CORE (core, job->cores) {
        check_own_entries(job, core);
        waiting[core]++;
        if (timeouts_in_a_row[core] > MOST_TIMEOUTS_IN_A_ROW)
            rcc_virtual_broken(RKNPU_NO_RETRIES, "core %d is given a job after %d timeouts in a row", core,
                               timeouts_in_a_row[core]);
    }
    do {
        while (busy_cores() & job->cores)
            rcc_virtual_sleep(PAUSE_NS);
        job->space = rcc_rknpu_enter_domain(job->request->domain);
    } while (busy_cores() & job->cores);
    EACH_CORE (core, job->cores) {
        waiting[core]--;
        running[core] = job;
    }
}

static void leave_cores(const struct job *job, int result)
{
    EACH_CORE (core, job->cores) {
        running[core] = NULL;
        timeouts_in_a_row[core] = result == -ETIMEDOUT ? timeouts_in_a_row[core] + 1 : 0;
        rcc_virtual_end_job(core, false);
        if (result == 0 && !(job->request->flags & NONBLOCK))
            write_status(job, core);
    }
    if (result == -ETIMEDOUT)
        rcc_rknpu_reset();
}

static void check_domain(const struct job *job)
{
    if (job->tasks->space != job->space)
        rcc_virtual_broken(RKNPU_ONE_DOMAIN, "a job in domain %" PRIu32 " has its tasks in domain %" PRIu64,
                           job->request->domain, job->tasks->driver_data[RKNPU_DOMAIN]);
    if (rcc_rknpu_ns_since_switch() <= NS_PER_MS)
        rcc_virtual_broken(RKNPU_ONE_DOMAIN, "a job comes within 1 ms of the switch to domain %" PRIu32,
                           job->request->domain);
}

/* The cores that will run the job, or 0 if it is never started. */
static uint32_t choose_cores(uint32_t mask)
{
    uint32_t present = strcmp(rcc_virtual_settings()->soc, "rk3583") ? ALL_CORES : 3;
    uint32_t idle = present & ~busy_cores();
    if (mask > present || ((mask == 5 || mask == 6) && !rcc_rknpu_is_old()))
        return 0;
    return mask ? mask : idle ? idle & -idle : 1;
}

static int submit(struct job *job)
{
    struct submit *request = job->request;
    check_request(job);
    job->cores = choose_cores(request->core_mask);
    if (!request->task_count || !job->cores || request->flags & FENCES || !find_tasks(job))
        return -EINVAL;
    rcc_virtual_buffer_hold(job->tasks);
    take_cores(job);
    int64_t began = rcc_virtual_now_ns();
    if (job->space)
        check_domain(job);
    int result = job->space ? run_job(job) : -EINVAL;
    leave_cores(job, result);
    rcc_virtual_buffer_release(job->tasks);
    if (request->flags & NONBLOCK)
        return 0;
    request->core_mask = job->cores;
    request->tasks_done = result == 0 ? request->task_count : job->tasks_done;
    if (result == 0 && !rcc_rknpu_is_old())
        request->elapsed_ns = rcc_virtual_now_ns() - began;
    return result;
}

/* Whether Linux would make the call again once the pending signal's handler has run. */
static bool restarts(const struct job *job)
{
    struct sigaction action;
    return sigaction(open_signal(job, true), NULL, &action) == 0 &&
           (action.sa_flags & SA_RESTART || action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN);
}

int rcc_rknpu_submit(struct rcc_virtual_file *file, void *data)
{
    /* No handler runs within a system call. */
    sigset_t all, caller_blocks;
    sigfillset(&all);
    int result;
    bool again;
    do {
        pthread_sigmask(SIG_BLOCK, &all, &caller_blocks);
        struct job job = {.request = data, .caller_blocks = &caller_blocks};
        result = submit(&job);
        again = result == -EINTR && restarts(&job);
        rcc_virtual_deliver_signals(&caller_blocks);
    } while (again);
    ((struct rcc_rknpu_file *)file->state)->last_job_succeeded = result == 0;
    return result;
}
