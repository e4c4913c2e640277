/* The cache syncs that carry out a stage's transfers where the cores and the CPU share memory, as on rknpu.
 *
 * They follow from the transfers alone, so the runtime, the cost model and `inspect` agree on any bundle. A
 * sync may cover more than was asked for, because no core writes a line that is dirty: a dirty line is always
 * the latest, so writing it back does no harm, and neither does dropping a line just after that. Jobs may run
 * meanwhile. The CPU must not store to the buffer during the call. */
#pragma once

#include "ir/bundle/records.h"

/* With both, the lines are written back first. */
enum rcc_sync_action { RCC_WRITE_BACK = 1, RCC_INVALIDATE = 2 };

/* A call takes as long as a pass over this many bytes: an assumed 2 us, at the 13.4 GB/s of a memcpy. */
enum { RCC_SYNC_CALL_BYTES = 26800 };

/* One call to the driver, for bytes [begin, end). */
struct rcc_sync {
    uint32_t buffer, actions;
    int64_t begin, end;
};

struct rcc_sync_walk {
    const struct rcc_transfer *transfers;
    size_t count;
    struct rcc_sync ahead[2]; /* the next run of each action; it has no actions if there is none */
};

struct rcc_sync_walk rcc_walk_syncs(const struct rcc_transfer *transfers, size_t count);

/* Gives the syncs by rising buffer and offset, and then false. */
bool rcc_next_sync(struct rcc_sync_walk *walk, struct rcc_sync *out_sync);

struct rcc_sync_counts {
    int64_t calls;
    int64_t bytes; /* gaps included, and once for each action */
};

struct rcc_sync_counts rcc_count_syncs(const struct rcc_transfer *transfers, size_t count);
