/* When each part of an entry point runs, by the cost model. */
#pragma once

#include "ir/bundle/bundle.h"

/* Tracks 0 to RCC_HOST are the cores and the host. */
enum { RCC_STAGE_TRACK = RCC_HOST + 1, RCC_TRACK_COUNT };

enum rcc_event_kind {
    RCC_EVENT_STAGE,
    RCC_EVENT_SYNC,
    RCC_EVENT_STEP,
    RCC_EVENT_JOB,
    RCC_EVENT_SUBMIT,
    RCC_EVENT_TASK
};

struct rcc_event {
    enum rcc_event_kind kind;
    uint32_t track;
    uint32_t index; /* of its record; a sync has its stage's, and a submit its job's */
    double start_us, end_us;
};

/* On each track events are in order of their start, and a job comes before the submit and tasks inside it. */
typedef RCC_VEC(struct rcc_event) rcc_timeline;

/* Needs: rcc_has_timeline. */
rcc_timeline rcc_entry_timeline(struct rcc_arena *arena, const struct rcc_bundle *bundle, size_t entry);

/* The time up to the end of the last job, less the conversions of inputs before the first: what
 * the figures for Rockchip's runtime cover. 0 without tasks or a timeline. */
double rcc_entry_npu_us(const struct rcc_bundle *bundle, size_t entry);

struct rcc_overheads {
    double syncs; /* of all threads together */
    double waits; /* in which no lane works, as a thread wakes; with stages alone, also for the DRAM */
};

/* Needs a timeline. */
struct rcc_overheads rcc_entry_overheads(const struct rcc_bundle *bundle, size_t entry);

/* Whether the bundle has notes on its stages, host steps and tasks. */
bool rcc_has_timeline(const struct rcc_bundle *bundle);
