/* Builds the nodes that tell real values from filler. An `old` node is one of the graph with lengths. */
#pragma once

#include "compiler/rewrite/rewrite.h"
#include "ir/graph/axes.h"

struct rcc_masker {
    struct rcc_rewrite *r;
    struct rcc_map made; /* lengths and masks, which all nodes share */
};

/* Sets of axes have a bit for each. */
unsigned rcc_axes_with_filler(const struct rcc_node *old);

/* An i64 of rank 0. */
struct rcc_node *rcc_length_node(struct rcc_masker *m, struct rcc_length length);

/* The same as ops on the values that `value_of` gives for the dimensions. */
struct rcc_node *rcc_computed_length(struct rcc_masker *m, const struct rcc_length_formula *formula,
                                     struct rcc_node *(*value_of)(struct rcc_rewrite *r, size_t dim));

/* An i64 that holds 0 to count - 1, with `later_axes` axes of size 1 after its own. */
struct rcc_node *rcc_places(struct rcc_masker *m, int64_t count, int later_axes);

/* A bool that broadcasts to `old`, and is true where each of `axes` is real. NULL if none has filler. */
struct rcc_node *rcc_real_places(struct rcc_masker *m, const struct rcc_node *old, unsigned axes);

/* `value` has the shape of `old`. Gives it `fill`, or the nearest that its type has, as the filler of `axes`.
 */
struct rcc_node *rcc_filled(struct rcc_masker *m, struct rcc_node *value, const struct rcc_node *old,
                            unsigned axes, double fill);

/* These add a node for the one that is being replaced. `b` is NULL for an op of one operand. */
struct rcc_node *rcc_masker_op(struct rcc_masker *m, enum rcc_op op, struct rcc_node *a, struct rcc_node *b);
struct rcc_node *rcc_masker_number(struct rcc_masker *m, enum rcc_dtype dtype, double value);
struct rcc_node *rcc_masker_select(struct rcc_masker *m, struct rcc_node *mask, struct rcc_node *value,
                                   double fill);
