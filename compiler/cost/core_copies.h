/* What transfers come to where each core has its own copy of every buffer. It follows the rocket back end. */
#pragma once

#include "ir/bundle/syncs.h"
#include "ir/schedule/schedule.h"

struct rcc_copy_counts {
    int64_t copied_bytes;
    struct rcc_sync_counts before_copies;          /* by the thread that copies */
    struct rcc_sync_counts before_jobs[RCC_CORES]; /* by each core's thread */
};

/* One for each stage, in a run that follows another of the same entry point. The pieces are those of the
 * entry points that are planned so far, and later ones may cut them further. */
struct rcc_copy_counts *rcc_count_copies(struct rcc_arena *arena, const struct rcc_schedule *schedule,
                                         const struct rcc_entry *entry);
