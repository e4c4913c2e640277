/* The requests of the mainline rocket driver, as stock Linux serves them. */
#include "runtime/virtual/rocket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "ir/base/numbers.h"

enum { CREATE_BO = 0x40, SUBMIT, PREP_BO, FINI_BO };

struct create_bo {
    uint32_t size, handle;
    uint64_t dma_address, offset;
};

struct submit {
    uint64_t jobs;
    uint32_t job_count, job_struct_size;
    uint64_t reserved;
};

struct prep_bo {
    uint32_t handle, reserved;
    int64_t timeout_ns;
};

struct fini_bo {
    uint32_t handle, reserved;
};

_Static_assert(sizeof(struct create_bo) == 24 && sizeof(struct submit) == 24 &&
                   sizeof(struct prep_bo) == 16 && sizeof(struct rcc_rocket_job_request) == 40,
               "the driver's sizes");

static int create_bo(struct rcc_virtual_file *file, struct create_bo *request)
{
    const struct rcc_rocket_file *state = file->state;
    if (request->size == 0)
        return -EINVAL;
    /* The driver keeps the mapped size in an int, and takes a negative one for a failure. */
    if (rcc_round_up(request->size, RCC_VIRTUAL_PAGE) > INT32_MAX)
        return -ENOMEM;
    struct rcc_virtual_buffer *buffer;
    int error =
        rcc_virtual_buffer_create(file, state->space, request->size, false, RCC_VIRTUAL_CACHED, &buffer);
    if (error)
        return error;
    request->handle = buffer->handle;
    request->dma_address = buffer->iova;
    request->offset = buffer->map_offset;
    return 0;
}

static bool read_job_request(const struct submit *request, uint64_t index, struct rcc_rocket_job_request *out)
{
    return rcc_virtual_copy_in(out, request->jobs + index * request->job_struct_size, sizeof *out);
}

static int submit(struct rcc_virtual_file *file, const struct submit *request)
{
    struct rcc_rocket_job_request job_request;
    if (request->job_count == 0)
        return 0;
    if (request->job_struct_size < sizeof job_request || request->reserved)
        return -EINVAL;
    /* The driver copies the whole array before it queues any job. */
    for (uint32_t i = 0; i < request->job_count; i++)
        if (!read_job_request(request, i, &job_request))
            return -EFAULT;
    for (uint32_t i = 0; i < request->job_count && read_job_request(request, i, &job_request); i++) {
        struct rcc_rocket_job *job = rcc_rocket_job_read(file, &job_request);
        if (job)
            rcc_rocket_enqueue(file->state, job);
    }
    return 0;
}

/* Without --timed, a wait that succeeds does not sleep: only one that fails has to take its time. */
static int wait_for_job(struct rcc_rocket_file *state, uint64_t number, int64_t deadline_ns)
{
    enum { JIFFY_NS = 4000000 };
    int64_t now = rcc_virtual_now_ns();
    if (deadline_ns <= now && !rcc_rocket_poll(state, number))
        return -EBUSY;
    if (deadline_ns > now && rcc_rocket_run_through(state, number) > deadline_ns)
        return rcc_virtual_sleep(rcc_max(deadline_ns - rcc_virtual_now_ns(), 0)) ? -ETIMEDOUT : -EINTR;
    if (rcc_virtual_settings()->timed &&
        !rcc_virtual_sleep(rcc_rocket_run_through(state, number) - rcc_virtual_now_ns()))
        return -EINTR;
    rcc_rocket_mark_awaited(state, number);
    /* Drivers before commit 74570e12b470 return the jiffies left. */
    if (!rcc_virtual_settings()->strict)
        return 0;
    return (int)rcc_min((rcc_max(deadline_ns, now) - now) / JIFFY_NS + 1, INT32_MAX);
}

static int prep_bo(struct rcc_virtual_file *file, const struct prep_bo *request)
{
    struct rcc_rocket_file *state = file->state;
    struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_of(file, request->handle);
    if (request->reserved)
        return -EINVAL;
    if (!buffer)
        return -ENOENT;
    if (request->timeout_ns > 0 && request->timeout_ns < state->opened_ns)
        rcc_virtual_broken(RCC_ROCKET_ABSOLUTE_DEADLINE,
                           "timeout_ns is %" PRId64 ", a time before the device was opened",
                           request->timeout_ns);
    rcc_virtual_buffer_hold(buffer); /* another thread may close the handle during a sleep */
    int result = wait_for_job(state, buffer->driver_data[RCC_ROCKET_LAST_WRITER], request->timeout_ns);
    rcc_virtual_count_sync(buffer->size);
    rcc_virtual_invalidate(buffer, 0, buffer->size);
    rcc_virtual_buffer_release(buffer);
    return result;
}

static int fini_bo(struct rcc_virtual_file *file, const struct fini_bo *request)
{
    const struct rcc_rocket_file *state = file->state;
    struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_of(file, request->handle);
    if (request->reserved)
        return -EINVAL;
    if (!buffer)
        return -ENOENT;
    rcc_virtual_count_sync(buffer->size);
    /* What counts is whether the program has waited for the job, not whether this seed has run it yet. */
    uint64_t user = buffer->driver_data[RCC_ROCKET_LAST_USER];
    if (rcc_virtual_clean(buffer, 0, buffer->size) && user > state->awaited)
        rcc_virtual_broken(RCC_ROCKET_PREP_BEFORE_REUSE,
                           "FINI_BO changes handle %" PRIu32 ", but nothing has waited for job %" PRIu64
                           ", which lists it",
                           buffer->handle, user);
    return 0;
}

static int dispatch(struct rcc_virtual_file *file, unsigned number, void *data)
{
    switch (number) {
    case CREATE_BO:
        return create_bo(file, data);
    case SUBMIT:
        return submit(file, data);
    case PREP_BO:
        return prep_bo(file, data);
    case FINI_BO:
        return fini_bo(file, data);
    default:
        return -EINVAL;
    }
}

/* No job runs within its own SUBMIT, or between that and the next request's effect. */
static int serve(struct rcc_virtual_file *file, unsigned number, void *data)
{
    if (number == SUBMIT)
        rcc_rocket_advance();
    int result = dispatch(file, number, data);
    if (number != SUBMIT)
        rcc_rocket_advance();
    return result;
}

static int open_file(struct rcc_virtual_file *file)
{
    struct rcc_rocket_file *state = calloc(1, sizeof *state);
    if (state)
        state->space = rcc_virtual_space_create(false);
    if (!state || !state->space || !rcc_virtual_space_join_buffers(state->space)) {
        if (state && state->space)
            rcc_virtual_space_release(state->space);
        free(state);
        return -ENOMEM;
    }
    state->opened_ns = rcc_virtual_now_ns();
    file->state = state;
    return 0;
}

static void close_file(struct rcc_virtual_file *file)
{
    struct rcc_rocket_file *state = file->state;
    if (state->awaited < state->submitted)
        rcc_virtual_broken(RCC_ROCKET_WAIT_BEFORE_CLOSE,
                           "the file is closed, but nothing has waited for its job %" PRIu64,
                           state->submitted);
    rcc_rocket_run_through(state, state->submitted);
    rcc_rocket_mark_awaited(state, state->submitted);
    rcc_virtual_space_release(state->space);
    free(state);
    file->state = NULL;
}

static const struct rcc_virtual_rule rules[] = {
    [RCC_ROCKET_VALID_JOBS] = {"valid-jobs",
                               "the driver would oops, or report success for a job that does not run"},
    [RCC_ROCKET_LIST_BUFFERS] = {"list-buffers-once",
                                 "the driver skips a job that lists a buffer twice, may free one that is not "
                                 "listed, and waits only for outputs"},
    [RCC_ROCKET_FINI_AFTER_WRITE] = {"fini-after-write",
                                     "the NPU would read stale data, or the CPU's writes would be lost"},
    [RCC_ROCKET_PREP_BEFORE_REUSE] = {"prep-before-reuse", "the CPU would race the job"},
    [RCC_ROCKET_ABSOLUTE_DEADLINE] = {"absolute-deadline",
                                      "the driver takes it as a time on CLOCK_MONOTONIC, and would fail with "
                                      "EBUSY instead of waiting"},
    [RCC_ROCKET_PROVE_JOB_RAN] =
        {"prove-job-ran", "the driver reports a hung job as done, and with no marker to overwrite the "
                          "hang would pass for a result"},
    [RCC_ROCKET_SHORT_JOBS] = {"short-jobs", "the driver would reset the core and report the job as done"},
    [RCC_ROCKET_END_IN_DPU] =
        {"end-in-dpu", "the driver would wait 500 ms for the DPU, reset the core and drop the rest of "
                       "the job"},
    [RCC_ROCKET_SELF_CONTAINED] = {"self-contained-jobs",
                                   "the output would be wrong, or the core would hang"},
    [RCC_ROCKET_GUARD_PAGE] = {"guard-page",
                               "an address left at 0 reaches a file's first buffer without a fault, so that "
                               "buffer should hold nothing"},
    [RCC_ROCKET_OWN_ADDRESSES] = {"own-addresses",
                                  "an address is valid only on the file that made it; the job would time out "
                                  "and be reported as done"},
    [RCC_ROCKET_WAIT_BEFORE_CLOSE] = {"wait-before-close", "the driver could use memory that it has freed"},
};

const struct rcc_virtual_driver rcc_virtual_rocket = {
    .name = "rocket",
    .date = "0",
    .description = "rocket DRM",
    .rules = rules,
    .hazard_rules =
        {
            [RCC_VIRTUAL_DIRTY_LINE] = RCC_ROCKET_FINI_AFTER_WRITE,
            [RCC_VIRTUAL_LOST_WRITE] = RCC_ROCKET_FINI_AFTER_WRITE,
            [RCC_VIRTUAL_STALE_STATE] = RCC_ROCKET_SELF_CONTAINED,
            [RCC_VIRTUAL_POINTER] = RCC_ROCKET_SELF_CONTAINED,
            [RCC_VIRTUAL_BAD_CHAIN] = RCC_ROCKET_END_IN_DPU,
            [RCC_VIRTUAL_BAD_ADDRESS] = RCC_ROCKET_OWN_ADDRESSES,
        },
    .open = open_file,
    .close = close_file,
    .ioctl = serve,
};
