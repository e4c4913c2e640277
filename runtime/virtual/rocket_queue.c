/* The scheduler. It has no thread: jobs run inside later requests, so that a seed fixes their order. */
#include <stdlib.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/rocket.h"

static struct rcc_rocket_file *busy_files;
static uint32_t busy_count;

/* The driver takes the first of the least loaded cores. Another process may load any of them, which --strict
 * stands for by starting the search anywhere. */
static int pick_core(void)
{
    uint64_t loads[RCC_SIM_CORES] = {0};
    for (const struct rcc_rocket_file *file = busy_files; file; file = file->next_busy)
        loads[file->core] += file->submitted - file->finished;
    int best = rcc_virtual_settings()->strict ? (int)rcc_virtual_random(RCC_SIM_CORES) : 0;
    for (int core = 0; core < RCC_SIM_CORES; core++)
        if (loads[core] < loads[best])
            best = core;
    return best;
}

static void drop_ended_jobs(struct rcc_rocket_file *file)
{
    int64_t now = rcc_virtual_now_ns();
    while (file->first != file->pending &&
           (file->first->number <= file->awaited || file->first->end_ns <= now)) {
        struct rcc_rocket_job *job = file->first;
        file->first = job->next;
        free(job);
    }
    if (!file->first) {
        file->last = NULL;
        file->busy_until_ns = 0;
    }
}

void rcc_rocket_enqueue(struct rcc_rocket_file *file, struct rcc_rocket_job *job)
{
    drop_ended_jobs(file);
    if (!file->pending) {
        file->core = pick_core();
        file->pending = job;
        file->next_busy = busy_files;
        busy_files = file;
        busy_count++;
    }
    *(file->last ? &file->last->next : &file->first) = job;
    file->last = job;
    job->number = ++file->submitted;
    job->submitted_ns = rcc_virtual_now_ns();
    for (size_t i = 0; i < job->listed_count; i++) {
        uint64_t *jobs = job->listed[i].buffer->driver_data;
        jobs[RCC_ROCKET_LAST_USER] = job->number;
        if (job->listed[i].is_output)
            jobs[RCC_ROCKET_LAST_WRITER] = job->number;
    }
}

static void run_one_job(void)
{
    struct rcc_rocket_file **link = &busy_files;
    for (uint32_t skip = rcc_virtual_random(busy_count); skip; skip--)
        link = &(*link)->next_busy;
    struct rcc_rocket_file *file = *link;
    struct rcc_rocket_job *job = file->pending;
    job->end_ns =
        rcc_max(job->submitted_ns, file->busy_until_ns) +
        rcc_rocket_job_run(job, file->core, file->space) * rcc_max(rcc_virtual_settings()->timed, 1);
    rcc_rocket_job_empty(job);
    file->busy_until_ns = job->end_ns;
    file->finished = job->number;
    file->pending = job->next;
    if (!file->pending) {
        *link = file->next_busy;
        busy_count--;
    }
}

void rcc_rocket_advance(void)
{
    while (busy_files && rcc_virtual_random(2))
        run_one_job();
}

int64_t rcc_rocket_run_through(struct rcc_rocket_file *file, uint64_t number)
{
    while (file->finished < number)
        run_one_job();
    for (const struct rcc_rocket_job *job = file->first; job && job->number <= number; job = job->next)
        if (job->number == number)
            return job->end_ns;
    return 0;
}

bool rcc_rocket_poll(struct rcc_rocket_file *file, uint64_t number)
{
    /* A program may sleep instead of waiting, and no job outlasts the limit. */
    int64_t now = rcc_virtual_now_ns();
    while (file->finished < number && file->pending->submitted_ns + RCC_ROCKET_JOB_LIMIT_NS <= now)
        run_one_job();
    return file->finished >= number && rcc_rocket_run_through(file, number) <= now;
}

void rcc_rocket_mark_awaited(struct rcc_rocket_file *file, uint64_t number)
{
    if (number > file->awaited)
        file->awaited = number;
    drop_ended_jobs(file);
}
