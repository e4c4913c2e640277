/* Copies a job from the program. A stock driver returns no error for a bad one, so each is reported. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/virtual/rocket.h"

enum { MOST_WORDS = 131072 }; /* that the 16 bits of PC_DATA_AMOUNT can fetch */

static bool read_task(struct rcc_rocket_task *task, size_t index, uint64_t address)
{
    if (!rcc_virtual_copy_in(task, address, sizeof *task)) {
        rcc_virtual_broken(RCC_ROCKET_VALID_JOBS, "task %zu cannot be read: a double free and a Linux oops",
                           index);
        return false;
    }
    if (task->regcmd_count == 0) {
        rcc_virtual_broken(RCC_ROCKET_VALID_JOBS,
                           "task %zu has a regcmd_count of 0: a double free and a Linux oops", index);
        return false;
    }
    if (task->regcmd_count > MOST_WORDS || task->regcmd % 16)
        rcc_virtual_broken(RCC_ROCKET_VALID_JOBS,
                           "task %zu has %" PRIu32 " words at 0x%" PRIx32
                           ", but a core fetches at most %d, from a multiple of 16",
                           index, task->regcmd_count, task->regcmd, MOST_WORDS);
    return true;
}

static bool read_tasks(struct rcc_rocket_job *job, const struct rcc_rocket_job_request *request)
{
    if (request->task_count == 0) {
        rcc_virtual_broken(RCC_ROCKET_VALID_JOBS, "a job has no tasks, so it is skipped");
        return false;
    }
    if (request->task_struct_size < sizeof *job->tasks) {
        rcc_virtual_broken(RCC_ROCKET_VALID_JOBS, "task_struct_size is %" PRIu32 ", below 8: a Linux oops",
                           request->task_struct_size);
        return false;
    }
    job->tasks = calloc(request->task_count, sizeof *job->tasks);
    if (!job->tasks) {
        rcc_virtual_log("no memory for %" PRIu32 " tasks, so the job is skipped", request->task_count);
        return false;
    }
    job->task_count = request->task_count;
    for (size_t i = 0; i < job->task_count; i++)
        if (!read_task(&job->tasks[i], i, request->tasks + i * request->task_struct_size))
            return false;
    return true;
}

static bool read_list(struct rcc_rocket_job *job, const struct rcc_virtual_file *file, uint64_t address,
                      uint32_t count, bool is_output)
{
    const char *list = is_output ? "out_bo_handles" : "in_bo_handles";
    for (uint32_t i = 0, handle; i < count; i++) {
        if (!rcc_virtual_copy_in(&handle, address + i * sizeof handle, sizeof handle)) {
            rcc_virtual_broken(RCC_ROCKET_VALID_JOBS, "%s cannot be read, so the job does not run", list);
            return false;
        }
        struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_of(file, handle);
        if (!buffer) {
            rcc_virtual_broken(RCC_ROCKET_VALID_JOBS,
                               "%s holds %" PRIu32 ", which is no handle of this file: a Linux oops", list,
                               handle);
            return false;
        }
        rcc_virtual_buffer_hold(buffer);
        job->listed[job->listed_count++] = (struct rcc_rocket_listed){buffer, is_output};
    }
    return true;
}

static int compare_listed(const void *left, const void *right)
{
    const struct rcc_rocket_listed *a = left, *b = right;
    return (a->buffer->iova > b->buffer->iova) - (a->buffer->iova < b->buffer->iova);
}

static bool read_lists(struct rcc_rocket_job *job, const struct rcc_virtual_file *file,
                       const struct rcc_rocket_job_request *request)
{
    size_t count = (size_t)request->in_bo_handle_count + request->out_bo_handle_count;
    job->listed = calloc(count + 1, sizeof *job->listed);
    if (!job->listed) {
        rcc_virtual_log("no memory for %zu handles, so the job is skipped", count);
        return false;
    }
    if (!read_list(job, file, request->in_bo_handles, request->in_bo_handle_count, false) ||
        !read_list(job, file, request->out_bo_handles, request->out_bo_handle_count, true))
        return false;
    qsort(job->listed, count, sizeof *job->listed, compare_listed);
    for (size_t i = 1; i < count; i++) {
        if (job->listed[i].buffer == job->listed[i - 1].buffer) {
            rcc_virtual_broken(RCC_ROCKET_LIST_BUFFERS,
                               "a job lists handle %" PRIu32 " twice, so it is skipped",
                               job->listed[i].buffer->handle);
            return false;
        }
    }
    return true;
}

struct rcc_rocket_job *rcc_rocket_job_read(const struct rcc_virtual_file *file,
                                           const struct rcc_rocket_job_request *request)
{
    struct rcc_rocket_job *job = calloc(1, sizeof *job);
    if (job && !(read_tasks(job, request) && read_lists(job, file, request))) {
        rcc_rocket_job_empty(job);
        free(job);
        return NULL;
    }
    return job;
}

void rcc_rocket_job_empty(struct rcc_rocket_job *job)
{
    while (job->listed_count)
        rcc_virtual_buffer_release(job->listed[--job->listed_count].buffer);
    free(job->listed);
    free(job->tasks);
    job->listed = NULL;
    job->tasks = NULL;
    job->task_count = 0;
}

const struct rcc_rocket_listed *rcc_rocket_job_find(const struct rcc_rocket_job *job,
                                                    struct rcc_virtual_buffer *buffer)
{
    struct rcc_rocket_listed key = {.buffer = buffer};
    return bsearch(&key, job->listed, job->listed_count, sizeof key, compare_listed);
}
