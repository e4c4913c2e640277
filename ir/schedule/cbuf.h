/* How a task shares the convolution buffer between features and weights. The limits were measured by
 * oRKLLM/ork-driver; past any of them results are wrong or the core hangs. */
#pragma once

#include "ir/base/numbers.h"
#include "ir/schedule/task.h"

enum {
    RCC_CBUF_BANKS = 12,
    RCC_BANK_BYTES = 32768,
    RCC_ENTRY_BYTES = 64,
    RCC_BANK_ENTRIES = RCC_BANK_BYTES / RCC_ENTRY_BYTES,
    RCC_MAX_TASK_K = 10752,
};

/* A line of the map takes whole entries, so counting bytes can come out one bank short. */
static inline int64_t rcc_line_entries(enum rcc_dtype dtype, int64_t width, int64_t channels)
{
    return rcc_ceil_div(rcc_npu_bytes(dtype, width * channels), RCC_ENTRY_BYTES);
}

/* Padding takes no room. A fold gets the banks of the matrix that it stands for, which are never fewer. */
static inline int64_t rcc_data_banks_needed(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    int64_t entries = task->folds ? g->width * rcc_line_entries(task->in, 1, g->channels)
                                  : g->height * rcc_line_entries(task->in, g->width, g->channels);
    return rcc_ceil_div(entries, RCC_BANK_ENTRIES);
}

/* Weights stream through a filter group at a time, which takes 32 bytes for each k whatever the type. Groups
 * lie end to end, and the core hangs at one that touches more banks than the weights have. */
static inline int64_t rcc_banks_under_a_group(int64_t k)
{
    int64_t bytes = 32 * k, alignment = rcc_min(bytes & -bytes, RCC_BANK_BYTES);
    return rcc_ceil_div(RCC_BANK_BYTES - alignment + bytes, RCC_BANK_BYTES);
}

/* The wider margin that gregordinary/rockchip-npu-notes keeps from those hangs. */
static inline int64_t rcc_cautious_weight_banks(enum rcc_dtype dtype, int64_t k)
{
    return rcc_max(2, rcc_ceil_div(rcc_npu_bytes(dtype, 32 * k), RCC_BANK_BYTES)) + (dtype == RCC_I8);
}

/* Points inside that margin at which boards have streamed weights and given right results. */
static inline bool rcc_weight_banks_have_run(enum rcc_dtype dtype, int64_t k, int banks)
{
    if (dtype == RCC_F16)
        return (k == 512 && banks == 1) || (k == 8192 && banks == 11);
    return dtype == RCC_I8 && (((k == 1024 || k == 2048) && banks == 2) || (k == 4096 && banks == 4) ||
                               (k == RCC_MAX_TASK_K && banks == 11));
}

static inline bool rcc_banks_are_safe(const struct rcc_task *task)
{
    enum rcc_dtype dtype = task->in;
    int64_t k = rcc_k(&task->geometry);
    int weight_banks = task->weight_banks;
    return task->data_banks + weight_banks == RCC_CBUF_BANKS &&
           task->data_banks >= rcc_data_banks_needed(task) && k <= RCC_MAX_TASK_K &&
           weight_banks >= rcc_banks_under_a_group(k) &&
           (weight_banks >= rcc_cautious_weight_banks(dtype, k) ||
            rcc_weight_banks_have_run(dtype, k, weight_banks));
}

static inline bool rcc_weights_stay_resident(const struct rcc_task *task)
{
    return rcc_npu_bytes(task->in, rcc_k(&task->geometry) * rcc_n(&task->geometry)) <=
           (int64_t)task->weight_banks * RCC_BANK_BYTES;
}
