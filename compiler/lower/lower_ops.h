/* Each op's way into the lowering. The node is l->node, and the result its value. */
#pragma once

#include "compiler/lower/lowering.h"

/* lower_matmul.c */
struct rcc_view rcc_lower_matmul(struct rcc_lowering *l);

/* lower_integer_product.c. The i32 sums of a node for which rcc_is_offset_product holds. */
struct rcc_view rcc_lower_offset_product(struct rcc_lowering *l);

/* lower_conv.c */
struct rcc_view rcc_lower_conv(struct rcc_lowering *l);

/* lower_resize.c */
struct rcc_view rcc_lower_resize(struct rcc_lowering *l);

/* lower_stream.c. The operands are [.., rows, cols]; `x` is NULL if the epilogue takes none. */
struct rcc_view rcc_stream(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *x,
                           enum rcc_dtype dtype, const struct rcc_epilogue *epilogue);
/* Spare elements go through a task like any others, and a later product must know that they stay finite. */
double rcc_spare_after(const struct rcc_epilogue *epilogue, double value, double x);
/* NULL if standalone tasks can compute the node without a table, otherwise why not. */
const char *rcc_stream_obstacle(const struct rcc_search *search, const struct rcc_node *node);
/* False if look-up tasks over the node would be too small to be safe. */
bool rcc_fills_table_tasks(const struct rcc_search *search, const struct rcc_node *node);
/* These three are false only where a board file rules out a recipe. The last needs a node with no obstacle.
 */
bool rcc_epilogue_is_allowed(const struct rcc_search *search, enum rcc_dtype dtype,
                             const struct rcc_epilogue *epilogue);
bool rcc_curve_is_allowed(const struct rcc_search *search, enum rcc_dtype dtype,
                          const struct rcc_curve *curve);
bool rcc_stream_is_allowed(const struct rcc_search *search, const struct rcc_node *node);
struct rcc_view rcc_lower_stream(struct rcc_lowering *l);

/* lower_host.c */
bool rcc_has_host_form(enum rcc_op op);
struct rcc_view rcc_lower_host_elementwise(struct rcc_lowering *l, const char *reason);

/* lower_rows.c */
struct rcc_view rcc_lower_softmax(struct rcc_lowering *l);
struct rcc_view rcc_lower_norm(struct rcc_lowering *l);
struct rcc_view rcc_lower_argmax(struct rcc_lowering *l);
struct rcc_view rcc_lower_reduce_sum(struct rcc_lowering *l);
struct rcc_view rcc_lower_reduce_mean(struct rcc_lowering *l);
struct rcc_view rcc_lower_reduce_max(struct rcc_lowering *l);

/* lower_places.c */
struct rcc_view rcc_lower_top_places(struct rcc_lowering *l);
struct rcc_view rcc_lower_suppress(struct rcc_lowering *l);
struct rcc_view rcc_lower_bounded(struct rcc_lowering *l);
struct rcc_view rcc_lower_scatter(struct rcc_lowering *l);

/* lower_requant.c. The first marks the matmuls that the second computes, at their requantize. */
void rcc_absorb_requantisations(struct rcc_lowering *l);
struct rcc_view rcc_lower_requantisation(struct rcc_lowering *l);

/* lower_pool.c */
struct rcc_view rcc_lower_pool(struct rcc_lowering *l);

/* lower_npu_rows.c */
void rcc_place_softmaxes(struct rcc_lowering *l);
bool rcc_has_softmax_recipes(const struct rcc_search *search);
/* The view has no storage if the node belongs on the host. */
struct rcc_view rcc_try_npu_row_op(struct rcc_lowering *l);

/* lower_shape.c */
/* Concatenates. Where it can, the tasks that wrote the parts are made to write them side by side, and so the
 * parts must not be used again unless `may_move` is false. */
struct rcc_view rcc_join(struct rcc_lowering *l, const struct rcc_view *parts, size_t count, int axis,
                         bool may_move);
struct rcc_view rcc_lower_concat(struct rcc_lowering *l);
struct rcc_view rcc_lower_gather(struct rcc_lowering *l);
struct rcc_view rcc_lower_reshape(struct rcc_lowering *l);
struct rcc_view rcc_lower_expand(struct rcc_lowering *l);
struct rcc_view rcc_lower_transpose(struct rcc_lowering *l);
struct rcc_view rcc_lower_slice(struct rcc_lowering *l);

/* lower_attention.c */
struct rcc_view rcc_lower_attention(struct rcc_lowering *l);

/* lower_lengths.c. The first comes after the graph's own inputs, and the second gives l->node's `length`. */
void rcc_add_length_inputs(struct rcc_lowering *l, const bool *is_steady);
struct rcc_view rcc_lower_length(struct rcc_lowering *l);

/* lower_state.c */
void rcc_note_caches(struct rcc_lowering *l, const struct rcc_graph *graph);
struct rcc_view rcc_lower_state(struct rcc_lowering *l);
struct rcc_view rcc_lower_update(struct rcc_lowering *l);
