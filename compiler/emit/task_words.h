/* From one task to its register words. */
#pragma once

#include "ir/base/diag.h"
#include "ir/bundle/records.h"
#include "ir/schedule/task.h"

/* The longest body is a cube matmul that loads a LUT. */
enum { RCC_MAX_BODY_WORDS = 122 + 2 * RCC_LUT_POINTS, RCC_MAX_TASK_RELOCATIONS = 6 };

/* A body, with 0 in each address. The relocations are on rising words. */
struct rcc_task_words {
    uint64_t words[RCC_MAX_BODY_WORDS];
    struct rcc_relocation relocations[RCC_MAX_TASK_RELOCATIONS];
    uint32_t word_count, relocation_count;
    uint16_t enable, flags;
};

/* Returns false after reporting a task that the registers cannot express. Whether a task that they can
 * express is safe to run is the business of the recipes and the schedule's validator. The flags are those of
 * the task alone: its job may tie it to the task before it. */
bool rcc_emit_task(struct rcc_ctx *ctx, const struct rcc_task *task, struct rcc_task_words *out);
