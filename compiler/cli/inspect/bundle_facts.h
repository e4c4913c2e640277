/* What every form of `regcc inspect` reads from a bundle. */
#pragma once

#include "ir/base/geometry.h"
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

/* A convolution's tile, also read from the task's words. They hold no padding below or on the right. */
struct rcc_conv_tile {
    int64_t input[3], output[3]; /* height, width and channels */
    struct rcc_window window;
};

/* False for any other task, a matmul included. */
bool rcc_conv_tile(const struct rcc_bundle *bundle, uint32_t task_index, struct rcc_conv_tile *out_tile);

double rcc_job_modelled_us(const struct rcc_bundle *bundle, const struct rcc_job_record *job);

/* The entry point's items, if it has them and notes say when they run. */
struct rcc_span rcc_timed_items(const struct rcc_bundle *bundle, size_t entry);

struct rcc_entry_counts {
    int64_t stages; /* without one that holds only transfers */
    int64_t submits, tasks, host_steps, derived_tasks, sync_calls;
};

struct rcc_entry_counts rcc_entry_counts(const struct rcc_bundle *bundle,
                                         const struct rcc_entry_record *entry);

/* The modelled time of a run that skips the steady stages. */
double rcc_entry_step_us(const struct rcc_bundle *bundle, size_t entry);

/* 0 in a bundle without that note. */
static inline int64_t rcc_entry_int8_macs(const struct rcc_bundle *bundle, size_t entry)
{
    return entry < bundle->int8_macs.count ? bundle->int8_macs.items[entry] : 0;
}

/* Of the constants in the file. */
int64_t rcc_bundle_weight_bytes(const struct rcc_bundle *bundle);

/* Of every task with its trailer, as an instance holds them. */
int64_t rcc_bundle_command_bytes(const struct rcc_bundle *bundle);
