/* What every form of `regcc inspect` reads from a bundle. */
#pragma once

#include "ir/bundle/bundle.h"

/* Loops over the indices of a struct rcc_span. */
#define RCC_EACH(index, span) \
    for (uint32_t index = (span).first; index - (span).first < (span).count; index++)

/* The note of a record, or NULL in a bundle without that table. */
#define RCC_NOTE_OF(bundle, table, index) \
    ((index) < (bundle)->table.count ? &(bundle)->table.items[index] : NULL)

extern const char *const rcc_buffer_kind_names[RCC_BUFFER_KIND_COUNT];
extern const char *const rcc_grade_names[RCC_NEVER + 1];

/* Read from the task's words, so it is what the NPU would do whatever the planner meant. */
struct rcc_cbuf_use {
    bool is_used;
    int data_banks, weight_banks;
    bool data_reuse, weight_reuse;
};

struct rcc_cbuf_use rcc_cbuf_use(const struct rcc_bundle *bundle, const struct rcc_task_record *task);

double rcc_job_modelled_us(const struct rcc_bundle *bundle, const struct rcc_job_record *job);

struct rcc_entry_counts {
    int64_t stages; /* without one that holds only transfers */
    int64_t submits, tasks, host_steps, derived_tasks, sync_calls;
};

struct rcc_entry_counts rcc_entry_counts(const struct rcc_bundle *bundle,
                                         const struct rcc_entry_record *entry);

/* Of the constants in the file. */
int64_t rcc_bundle_weight_bytes(const struct rcc_bundle *bundle);

/* Of every task with its trailer, as an instance holds them. */
int64_t rcc_bundle_command_bytes(const struct rcc_bundle *bundle);
