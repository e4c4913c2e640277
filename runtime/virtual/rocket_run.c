/* Runs a job as the driver does, one start for each task, and checks what it touched. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/rocket.h"

/* A stock driver leaves the clock at 200 MHz (gregordinary/patches, 081). The MAC rate is that of int8. */
enum { CYCLE_NS = 5 };
/* For a task's interrupt and the driver's next start. */
enum { START_NS = 46000 };

struct run {
    const struct rcc_rocket_job *job;
    struct rcc_virtual_space *space;
    int core;
    int64_t elapsed_ns;
};

/* Returns false if the driver would get no interrupt for it in time. */
static bool run_task(struct run *run, size_t index)
{
    const struct rcc_rocket_task *task = &run->job->tasks[index];
    struct rcc_sim_start start = {
        .regcmd_address = task->regcmd,
        .amount = rcc_fetch_amount(task->regcmd_count) & rcc_field_mask(PC_REGISTER_AMOUNTS_PC_DATA_AMOUNT),
        .task_count = 1,
        .ping_pong = true,
        .interrupt_mask = RCC_INTERRUPT_DPU,
    };
    struct rcc_sim_result result;
    struct rcc_sim_counters before = rcc_virtual_counters(run->core);
    if (!rcc_virtual_run(run->core, run->space, &start, &result)) {
        rcc_virtual_log("that start was task %zu of job %" PRIu64, index, run->job->number);
        return false;
    }
    if (!result.interrupt_status) {
        rcc_virtual_broken(RCC_ROCKET_END_IN_DPU, "task %zu of job %" PRIu64 " does not run the DPU", index,
                           run->job->number);
        return false;
    }
    run->elapsed_ns += START_NS + CYCLE_NS * rcc_virtual_cycles_since(run->core, before, false);
    if (run->elapsed_ns <= RCC_ROCKET_JOB_LIMIT_NS)
        return true;
    rcc_virtual_broken(RCC_ROCKET_SHORT_JOBS,
                       "job %" PRIu64 " passes a modelled 500 ms at 200 MHz in task %zu of %zu",
                       run->job->number, index, run->job->task_count);
    return false;
}

/* The device's copies of the job's outputs, end to end. NULL when memory runs out. */
static uint8_t *copy_outputs(const struct rcc_rocket_job *job)
{
    const struct rcc_rocket_listed *end = job->listed + job->listed_count;
    size_t size = 0;
    for (const struct rcc_rocket_listed *entry = job->listed; entry < end; entry++)
        size += entry->is_output ? entry->buffer->size : 0;
    uint8_t *copy = malloc(size + 1), *at = copy;
    for (const struct rcc_rocket_listed *entry = job->listed; copy && entry < end; entry++) {
        if (entry->is_output) {
            memcpy(at, entry->buffer->device, entry->buffer->size);
            at += entry->buffer->size;
        }
    }
    return copy;
}

static bool outputs_equal(const struct rcc_rocket_job *job, const uint8_t *copy)
{
    for (const struct rcc_rocket_listed *entry = job->listed; entry < job->listed + job->listed_count;
         entry++) {
        if (!entry->is_output)
            continue;
        if (memcmp(copy, entry->buffer->device, entry->buffer->size) != 0)
            return false;
        copy += entry->buffer->size;
    }
    return true;
}

static void check_use(const struct rcc_rocket_job *job, struct rcc_virtual_buffer *buffer, bool is_write)
{
    if (!buffer)
        return;
    const char *verb = is_write ? "writes" : "reads";
    if (buffer->iova == 0)
        rcc_virtual_broken(RCC_ROCKET_GUARD_PAGE, "job %" PRIu64 " %s the buffer at address 0", job->number,
                           verb);
    const struct rcc_rocket_listed *entry = rcc_rocket_job_find(job, buffer);
    if (!entry || (is_write && !entry->is_output))
        rcc_virtual_broken(RCC_ROCKET_LIST_BUFFERS, "job %" PRIu64 " %s handle %" PRIu32 ", which it %s",
                           job->number, verb, buffer->handle, entry ? "lists as an input" : "does not list");
}

static void check_uses(const struct run *run)
{
    for (size_t i = 0; i < run->job->task_count; i++)
        check_use(run->job, rcc_virtual_buffer_at(run->space, run->job->tasks[i].regcmd), false);
    size_t count;
    const struct rcc_virtual_access *accesses = rcc_virtual_accesses(run->core, &count);
    for (size_t i = 0; i < count; i++)
        check_use(run->job, accesses[i].buffer, accesses[i].is_write);
}

/* Whether a program checks a marker cannot be seen, but a last task that changes no byte has none. Finding
 * that out costs a copy of the outputs, so it is left to --strict. */
static bool run_tasks(struct run *run)
{
    size_t last = run->job->task_count - 1;
    bool ended = true;
    for (size_t i = 0; ended && i < last; i++)
        ended = run_task(run, i);
    uint8_t *before = ended && rcc_virtual_settings()->strict ? copy_outputs(run->job) : NULL;
    ended = ended && run_task(run, last);
    check_uses(run);
    if (ended && before && outputs_equal(run->job, before))
        rcc_virtual_broken(RCC_ROCKET_PROVE_JOB_RAN,
                           "the last task of job %" PRIu64 " changes no byte of its outputs",
                           run->job->number);
    free(before);
    return ended;
}

int64_t rcc_rocket_job_run(const struct rcc_rocket_job *job, int core, struct rcc_virtual_space *space)
{
    struct run run = {.job = job, .space = space, .core = core};
    bool ended = rcc_virtual_begin_job() && run_tasks(&run);
    rcc_virtual_end_job(core, !ended);
    if (ended)
        return run.elapsed_ns;
    rcc_virtual_log("NPU job timed out: core %d is reset, and PREP_BO will report job %" PRIu64 " as done",
                    core, job->number);
    return RCC_ROCKET_JOB_LIMIT_NS;
}
