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
    return rcc_ceil_div(width * rcc_buffered_atoms(dtype, channels) * RCC_ATOM_BYTES, RCC_ENTRY_BYTES);
}

/* Past this, a line's last channels are read from the wrong place (boydjohnson/iree-rocket). */
static inline bool rcc_line_is_addressable(enum rcc_dtype dtype, int64_t width, int64_t channels)
{
    return width * (rcc_line_entries(dtype, 1, channels) - 1) <= 2047;
}

/* The room that the vendor leaves a line of packed input. The true need is unknown, and somewhat less. */
static inline int64_t rcc_packed_line_entries(enum rcc_dtype dtype, int64_t width, int64_t channels)
{
    int64_t pixel_bytes = 4 * rcc_npu_bytes(dtype, channels == 3 ? 4 : channels);
    return rcc_ceil_div(rcc_round_up(width, rcc_lanes(dtype)) * pixel_bytes, RCC_ENTRY_BYTES);
}

/* Padding takes no room. A fold gets the banks of the matrix that it stands for, which are never fewer. */
static inline int64_t rcc_data_banks_needed(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    if (task->a.form == RCC_PIXELS)
        return rcc_ceil_div(g->height * rcc_packed_line_entries(task->in, g->width, g->channels),
                            RCC_BANK_ENTRIES);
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

/* The banks that hold all of a task's weights. */
static inline int64_t rcc_resident_weight_banks(const struct rcc_task *task)
{
    return rcc_ceil_div(rcc_weight_bytes(&task->geometry, task->in), RCC_BANK_BYTES);
}

/* The fewest for a convolution on maps. Depthwise weights stay whole. Boards have run larger windows with no
 * margin (boydjohnson/iree-rocket); a window of one tap is a matmul's, and keeps it. */
static inline int64_t rcc_weight_banks_needed(const struct rcc_task *task)
{
    const struct rcc_geometry *g = &task->geometry;
    int64_t k = rcc_filter_elements(g, task->in), resident = rcc_resident_weight_banks(task);
    int64_t margin = rcc_window_taps(&g->window) == 1 ? rcc_cautious_weight_banks(task->in, k) : 0;
    return g->depthwise ? resident : rcc_min(resident, rcc_max(rcc_banks_under_a_group(k), margin));
}

static inline bool rcc_banks_are_safe(const struct rcc_task *task)
{
    if (rcc_is_on_maps(task))
        return task->data_banks + task->weight_banks == RCC_CBUF_BANKS &&
               task->data_banks >= rcc_data_banks_needed(task) &&
               task->weight_banks >= rcc_weight_banks_needed(task);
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
    return rcc_resident_weight_banks(task) <= task->weight_banks;
}
