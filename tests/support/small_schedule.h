/* Schedules built a task or a step at a time, without the planner. */
#pragma once

#include "ir/schedule/schedule.h"

/* Buffer i is of kind i, so a kind names its buffer. There is one entry point, with no stages. */
struct small_schedule {
    struct rcc_ctx ctx;
    struct rcc_schedule schedule;
    struct rcc_entry *entry; /* the latest */
};

void small_start(struct small_schedule *s, int64_t buffer_size);
void small_add_entry(struct small_schedule *s);

/* The calls below add to the latest entry point and its latest stage. */
struct rcc_stage *small_add_stage(struct small_schedule *s);
void small_add_input(struct small_schedule *s, int64_t offset, int64_t bytes);
void small_add_output(struct small_schedule *s, int64_t offset, int64_t bytes);

/* It is chained to the stage's latest job if that is on the same core. */
struct rcc_task *small_add_task(struct small_schedule *s, int core, struct rcc_task task);

/* Copies between two regions of one shape, in whole atoms, on a core or on RCC_HOST. */
void small_add_copy(struct small_schedule *s, int place, struct rcc_region from, struct rcc_region to);

/* An fp16 matmul over cubes, from the start of IO and of WEIGHTS to `offset` in SCRATCH. */
struct rcc_task small_matmul(int64_t m, int64_t k, int64_t n, int64_t offset);

static inline struct rcc_region small_run(enum rcc_buffer_kind buffer, int64_t offset, int64_t length)
{
    return (struct rcc_region){buffer, 0, offset, length, 1, length};
}
