/* What the tasks of a recorded case leave in memory: its `expect` list. */
#pragma once

#include "ir/base/diag.h"
#include "runtime/instance.h"

/* The results of one node in one buffer and type that no later task overwrote. */
struct rcc_expectation {
    const char *node;
    uint32_t buffer;
    enum rcc_dtype dtype;
    int64_t offset, count;
    uint8_t *values, *mask; /* a mask byte is 0 for spare lanes, for NaN and for what is not this node's */
    int64_t compared, nans;
    double largest; /* finite magnitude */
};

struct rcc_written;

struct rcc_written *rcc_written_create(struct rcc_arena *arena, const regcc_instance *instance);

/* Takes in what the stage's tasks wrote. Call it as each stage ends: the next one's host steps may reuse the
 * bytes. Returns false after reporting. */
bool rcc_written_add_stage(struct rcc_ctx *ctx, struct rcc_written *written,
                           const struct rcc_stage_record *stage);

size_t rcc_written_count(const struct rcc_written *written);
/* Its `compared` is 0 if nothing is left. */
struct rcc_expectation rcc_written_expectation(const struct rcc_written *written, size_t index,
                                               struct rcc_arena *arena);
