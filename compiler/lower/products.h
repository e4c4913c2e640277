/* Matrix products, for the lowering of each op that has one. */
#pragma once

#include "compiler/lower/placement.h"

/* int4_terms.c. The longest run of rows of constant weights [.., k, n], starting on any block, over which no
 * sum can leave int16 whatever the features hold. 0 if the weights are not constant. */
int64_t rcc_exact_int4_terms(struct rcc_ctx *ctx, const struct rcc_view *weights);

/* lower_matmul.c */
void rcc_note_row_counts(struct rcc_lowering *l, const struct rcc_graph *graph);
/* a[.., m, k] times b[.., k, n] with equal leading dimensions. The result is exact for integers. Unless
 * `sums_fit`, no partial sum is rounded to fp16. */
struct rcc_view rcc_multiply(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *b,
                             enum rcc_dtype in, enum rcc_dtype out, bool sums_fit);

/* fit_product.c */
enum rcc_result_needs {
    RCC_ANY_RESULT,
    RCC_HOST_RESULT, /* the host reads it, so fp32 is better where it is as fast */
    RCC_FP32_RESULT,
    RCC_EVERY_DIGIT, /* nor may the operands be rounded to fp16 */
};

struct rcc_float_product {
    struct rcc_view a, b; /* as for rcc_multiply */
    struct rcc_value_extent a_extent, b_extent, c_extent;
    enum rcc_result_needs result;
};

struct rcc_view rcc_multiply_floats(struct rcc_lowering *l, const struct rcc_float_product *p);
static inline enum rcc_result_needs rcc_result_needs_of(const struct rcc_lowering *l)
{
    const struct rcc_placement *placement = &l->placements[l->node->id];
    bool is_f32_output = placement->is_output && l->node->dtype == RCC_F32;
    return placement->is_exact                      ? RCC_EVERY_DIGIT
           : placement->stays_fp32 || is_f32_output ? RCC_FP32_RESULT
                                                    : RCC_ANY_RESULT;
}

/* balance_weights.c. Nothing is filled in unless `view` is of a constant. */
struct rcc_balanced_weights {
    struct rcc_exponents exponents; /* that serve the whole matrix */
    bool has_holes;                 /* a result may have no term from its row's largest activation */
    bool has_faint_weights;         /* which no scales of rows and columns bring into fp16 */
    bool are_few;
    /* If no exponent serves: weights[k][n] * row_scales[k] * column_scales[n] * 2^-top is the matrix. */
    struct rcc_view weights, row_scales, column_scales;
};

struct rcc_balanced_weights rcc_balance_weights(struct rcc_lowering *l, const struct rcc_view *view,
                                                bool left_is_bounded, int top);

/* lower_host_matmul.c: as rcc_multiply, in fp32 or exactly. */
struct rcc_view rcc_multiply_on_host(struct rcc_lowering *l, const struct rcc_view *a,
                                     const struct rcc_view *b, enum rcc_dtype in, enum rcc_dtype out,
                                     const char *reason);

/* tied_weights.c */
void rcc_note_tables(struct rcc_lowering *l, const struct rcc_graph *graph);
bool rcc_is_table(const struct rcc_lowering *l, const struct rcc_constant *constant);
/* Points each gather at the packed copy of its table, where a matmul has one. */
void rcc_tie_weights(struct rcc_lowering *l);
