/* What the rules for axes share with the builders that take lengths. */
#pragma once

#include "ir/graph/axes.h"

/* Gives a node that has its type, and is not yet in the graph, its axes. It may put other nodes in place of
 * its operands. Returns false after reporting. */
bool rcc_infer_axes(struct rcc_ctx *ctx, struct rcc_graph *graph, struct rcc_node *node);

/* As rcc_graph_add, for a caller who knows the result's axes. With NULL they are inferred. */
struct rcc_node *rcc_add_with_axes(const struct rcc_builder *b, enum rcc_op op,
                                   struct rcc_node *const *inputs, int input_count,
                                   const struct rcc_attrs *attrs, const struct rcc_axis_form *axes);
void rcc_set_axes(const struct rcc_graph *graph, struct rcc_node *node, const struct rcc_axis_form *axes);

struct rcc_axis_form rcc_axis_of_length(struct rcc_length length);
struct rcc_length rcc_axis_length(const struct rcc_graph *graph, const struct rcc_axis_form *axis,
                                  int64_t size);

/* Where the filler of `x` lies once its elements are read as `shape`. False if no axes can say. A length may
 * be cut into parts that might not divide it only if `rounds`. */
bool rcc_reshape_axes(const struct rcc_graph *graph, const struct rcc_node *x, const struct rcc_shape *shape,
                      bool rounds, struct rcc_axis_form *out_axes);

/* Indices among the real places of an axis, which may count from its end, as places on the whole axis. */
struct rcc_node *rcc_add_places(const struct rcc_builder *b, const struct rcc_node *table, int axis,
                                struct rcc_node *indices);
/* With copies of the last real slice in place of the filler. */
struct rcc_node *rcc_repeat_last(const struct rcc_builder *b, struct rcc_node *x, int axis);
