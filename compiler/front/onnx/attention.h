/* What ONNX's attention ops and ONNX Runtime's share. A NULL operand gives NULL. */
#pragma once

#include "compiler/front/onnx/layers.h"

/* The axes of queries, keys and values. */
enum { RCC_ONNX_BATCHES, RCC_ONNX_HEADS, RCC_ONNX_TOKENS, RCC_ONNX_WIDTH, RCC_ONNX_HEAD_RANK };

/* In the order of ONNX's qk_matmul_output_mode. */
enum rcc_onnx_scores {
    RCC_ONNX_SCALED,
    RCC_ONNX_CAPPED,
    RCC_ONNX_MASKED,
    RCC_ONNX_PROBABILITIES,
    RCC_ONNX_SCORE_KINDS
};

struct rcc_onnx_attention {
    struct rcc_node *q, *k, *v;
    struct rcc_node *mask; /* as the graph's op takes it, or NULL */
    bool causal;           /* with the last query at the last key */
    double scale, softcap; /* a softcap of 0 is none */
    int scores_output;     /* the node's output for the scores, if it has one */
    enum rcc_onnx_scores scores;
};

/* [batches, tokens, heads * width] as [batches, heads, tokens, width], which passes unchanged. `attribute`
 * holds the number of heads. */
struct rcc_node *rcc_onnx_split_heads(struct rcc_onnx_op *op, struct rcc_node *x, const char *attribute);
struct rcc_node *rcc_onnx_split_into(struct rcc_onnx_op *op, struct rcc_node *x, int64_t heads);
/* The reverse, unless the node's first operand has its heads apart. */
struct rcc_node *rcc_onnx_join_heads(struct rcc_onnx_op *op, struct rcc_node *y);
/* `past` may be NULL or empty. */
struct rcc_node *rcc_onnx_after_past(struct rcc_onnx_op *op, struct rcc_node *past, struct rcc_node *x);

/* 0, 1, .. along an axis of `x`, as i64. */
struct rcc_node *rcc_onnx_places(struct rcc_onnx_op *op, const struct rcc_node *x, int axis);
/* A list of integers, as i64 with `rank` axes of which it fills the first. */
struct rcc_node *rcc_onnx_column(struct rcc_onnx_op *op, struct rcc_node *list, int rank);

/* Hides from query i the keys more than `before` or `after` places from `first + i`. -1 is no bound. */
void rcc_onnx_keep_band(struct rcc_onnx_op *op, struct rcc_onnx_attention *a, struct rcc_node *first,
                        int64_t before, int64_t after);
/* How many more tokens `keys` has than `last`, as an i64 of rank 0. */
struct rcc_node *rcc_onnx_count_before(struct rcc_onnx_op *op, const struct rcc_node *keys,
                                       const struct rcc_node *last);
/* Whether `x` and `y` have the same size along those axes. The answer then holds at every run. */
bool rcc_onnx_same_count(struct rcc_onnx_op *op, const struct rcc_node *x, int x_axis,
                         const struct rcc_node *y, int y_axis);

/* Sets the node's first output, and the scores if they are wanted. */
void rcc_onnx_attend(struct rcc_onnx_op *op, struct rcc_onnx_attention a);

struct rcc_onnx_rotation {
    struct rcc_node *cosines, *sines;
    struct rcc_node *positions; /* [batches, tokens] of rows in those; or NULL, if they have a row a token */
    int64_t columns;            /* of each head that are rotated; 0 for all */
    bool is_interleaved;
};

struct rcc_node *rcc_onnx_rotate(struct rcc_onnx_op *op, struct rcc_node *x,
                                 struct rcc_onnx_rotation rotation);

/* `cache` with `update` along `axis`, from the place that `starts` gives for each index of axis 0. */
struct rcc_node *rcc_onnx_write_rows(struct rcc_onnx_op *op, struct rcc_node *cache, struct rcc_node *update,
                                     int axis, struct rcc_node *starts, bool wraps);

/* Converters that fused.c lists. */
void rcc_onnx_tensor_scatter(struct rcc_onnx_op *op);
void rcc_onnx_fused_rotary_embedding(struct rcc_onnx_op *op);
void rcc_onnx_fused_attention(struct rcc_onnx_op *op);
void rcc_onnx_multi_head_attention(struct rcc_onnx_op *op);
void rcc_onnx_grouped_attention(struct rcc_onnx_op *op);
