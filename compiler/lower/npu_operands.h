/* Brings values into the layouts that tasks read. */
#pragma once

#include "compiler/lower/lowering.h"

struct rcc_operand_needs {
    enum rcc_dtype dtype;
    bool has_form;
    enum rcc_form form;
    bool needs_finite_spare; /* a matmul multiplies it by zero weights */
    bool may_repeat_rows;
};

enum rcc_conversion {
    RCC_TO_TILES,
    RCC_TO_MAP,
    RCC_TO_WEIGHTS,
    RCC_TO_EXPONENT,
    RCC_TO_SCALED_ROWS,
    RCC_TO_ROW_SCALES
};

/* Where a conversion of `view` is kept for its next user. It has no storage until the conversion is made. */
struct rcc_view *rcc_conversion(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_conversion kind,
                                int64_t variant);
/* True if tasks can address the view, as [.., rows, cols], where it lies. */
bool rcc_is_npu_matrix(const struct rcc_view *view, enum rcc_dtype dtype);
/* The view itself if it meets the needs, otherwise a copy that does. */
struct rcc_view rcc_npu_operand(struct rcc_lowering *l, const struct rcc_view *view,
                                const struct rcc_operand_needs *needs);
/* [.., n, k] as the weight port reads it: packed now if it is constant, otherwise by the host. */
struct rcc_view rcc_npu_weights(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype);
