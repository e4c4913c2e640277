/* What the parts of the stand-in for the mainline rocket driver share. */
#pragma once

#include "runtime/virtual/linux.h"

enum rcc_rocket_rule {
    RCC_ROCKET_VALID_JOBS = 1,
    RCC_ROCKET_LIST_BUFFERS,
    RCC_ROCKET_FINI_AFTER_WRITE,
    RCC_ROCKET_PREP_BEFORE_REUSE,
    RCC_ROCKET_ABSOLUTE_DEADLINE,
    RCC_ROCKET_PROVE_JOB_RAN,
    RCC_ROCKET_SHORT_JOBS,
    RCC_ROCKET_END_IN_DPU,
    RCC_ROCKET_SELF_CONTAINED,
    RCC_ROCKET_GUARD_PAGE,
    RCC_ROCKET_OWN_ADDRESSES,
    RCC_ROCKET_WAIT_BEFORE_CLOSE
};

/* Indices in a buffer's driver_data. Each holds the number of a job of the buffer's file, or 0. */
enum { RCC_ROCKET_LAST_WRITER, RCC_ROCKET_LAST_USER };

enum { RCC_ROCKET_JOB_LIMIT_NS = 500000000 };

/* struct drm_rocket_task */
struct rcc_rocket_task {
    uint32_t regcmd, regcmd_count;
};

struct rcc_rocket_listed {
    struct rcc_virtual_buffer *buffer;
    bool is_output;
};

struct rcc_rocket_job {
    uint64_t number; /* within its file, from 1 */
    struct rcc_rocket_task *tasks;
    struct rcc_rocket_listed *listed; /* held, in order of address */
    size_t task_count, listed_count;
    int64_t submitted_ns;
    int64_t end_ns; /* when a board would signal its fence; known once it has run */
    struct rcc_rocket_job *next;
};

/* An open file's address space and scheduler entity. */
struct rcc_rocket_file {
    struct rcc_virtual_space *space;
    int64_t opened_ns;
    int core;
    /* Jobs are numbered in order. The program has proof that those up to `awaited` have ended. */
    uint64_t submitted, finished, awaited;
    /* One list: jobs that have run but whose time is not up, and from `pending` on those still to run. */
    struct rcc_rocket_job *first, *pending, *last;
    int64_t busy_until_ns;
    struct rcc_rocket_file *next_busy; /* among the files with a pending job */
};

/* struct drm_rocket_job */
struct rcc_rocket_job_request {
    uint64_t tasks, in_bo_handles, out_bo_handles;
    uint32_t task_count, task_struct_size, in_bo_handle_count, out_bo_handle_count;
};

/* NULL for a job that the driver would drop or oops on, which has been reported. */
struct rcc_rocket_job *rcc_rocket_job_read(const struct rcc_virtual_file *file,
                                           const struct rcc_rocket_job_request *request);
/* Lets go of the tasks and buffers. */
void rcc_rocket_job_empty(struct rcc_rocket_job *job);
/* NULL if the job does not list the buffer. */
const struct rcc_rocket_listed *rcc_rocket_job_find(const struct rcc_rocket_job *job,
                                                    struct rcc_virtual_buffer *buffer);

/* Returns the modelled time for which the job holds its core: the limit, if it hangs. */
int64_t rcc_rocket_job_run(const struct rcc_rocket_job *job, int core, struct rcc_virtual_space *space);

/* Takes the job. */
void rcc_rocket_enqueue(struct rcc_rocket_file *file, struct rcc_rocket_job *job);
/* Runs some pending jobs, of any file, as the seed decides. */
void rcc_rocket_advance(void);
/* Whether job `number` of the file, and so each before it, has ended by now. */
bool rcc_rocket_poll(struct rcc_rocket_file *file, uint64_t number);
/* Runs jobs until that one has run. Returns the time at which it ends, which may be past. */
int64_t rcc_rocket_run_through(struct rcc_rocket_file *file, uint64_t number);
/* Records that the program has seen that job end. It must have run. */
void rcc_rocket_mark_awaited(struct rcc_rocket_file *file, uint64_t number);
