/* An int8 product with the requantize that reads it, as the numbers that gains.h fits to a task. */
#pragma once

#include "compiler/lower/lowering.h"
#include "ir/schedule/gains.h"

static inline struct rcc_int8_result rcc_result_of(const struct rcc_node *node)
{
    return (struct rcc_int8_result){(int32_t)node->attrs.out_zero, (int32_t)node->attrs.min,
                                    (int32_t)node->attrs.max};
}

static inline struct rcc_int8_result rcc_unbounded(struct rcc_int8_result result)
{
    return (struct rcc_int8_result){result.zero, INT8_MIN, INT8_MAX};
}

/* Fills in the filters, the zero points and the bias. False if one of those is not constant. */
bool rcc_read_offsets(struct rcc_arena *arena, const struct rcc_node *product, int64_t filters,
                      struct rcc_int8_product *numbers);
/* The same for a direct or depthwise convolution, with its weights. */
bool rcc_read_filters(struct rcc_arena *arena, const struct rcc_node *conv, struct rcc_int8_product *numbers);
/* Adds the gains and the result. False unless the gains are constant and vary along `axis` alone. */
bool rcc_read_gains(struct rcc_arena *arena, const struct rcc_node *requantize, int axis,
                    struct rcc_int8_product *numbers);
/* Gives a product's kernel the epilogue and its table. */
void rcc_apply_fit(struct rcc_lowering *l, struct rcc_kernel *kernel, const struct rcc_int8_fit *fit);
