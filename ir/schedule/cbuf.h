/* How a matmul task shares the convolution buffer between features and weights. The limits were measured by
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

/* A row takes whole entries, so counting bytes can come out one bank short. */
static inline int64_t rcc_row_entries(enum rcc_dtype dtype, int64_t k)
{
    return rcc_ceil_div(rcc_npu_bytes(dtype, k), RCC_ENTRY_BYTES);
}

static inline int64_t rcc_data_banks_needed(enum rcc_dtype dtype, int64_t m, int64_t k)
{
    return rcc_ceil_div(m * rcc_row_entries(dtype, k), RCC_BANK_ENTRIES);
}

/* Weights stream through a kernel group at a time, which takes 32 bytes for each k whatever the type. A group
 * that fills more than half of a single bank has given mixed results on boards, so it gets two. */
static inline int64_t rcc_weight_banks_needed(int64_t k)
{
    return k <= 512 ? 1 : rcc_max(2, rcc_ceil_div(32 * k, RCC_BANK_BYTES));
}

static inline bool rcc_banks_are_safe(enum rcc_dtype dtype, int64_t m, int64_t k, int data_banks,
                                      int weight_banks)
{
    return data_banks + weight_banks == RCC_CBUF_BANKS && data_banks >= rcc_data_banks_needed(dtype, m, k) &&
           weight_banks >= rcc_weight_banks_needed(k) && k <= RCC_MAX_TASK_K;
}

static inline bool rcc_weights_stay_resident(enum rcc_dtype dtype, int64_t k, int64_t n, int weight_banks)
{
    return rcc_npu_bytes(dtype, k * n) <= (int64_t)weight_banks * RCC_BANK_BYTES;
}
