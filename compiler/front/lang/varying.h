/* Numbers that follow a dim. Each is folded as any other, and remembers how it was made. */
#pragma once

#include "compiler/front/lang/elaborate.h"
#include "ir/graph/axes.h"

struct rcc_literal rcc_length_literal(struct rcc_elaborator *e, struct rcc_length length);
/* Gives `result`, which was folded from `a` and `b`, what it needs to follow them. */
void rcc_follow_fold(struct rcc_elaborator *e, enum rcc_op op, const struct rcc_literal *a,
                     const struct rcc_literal *b, struct rcc_literal *result);

/* Allows only the sizes at which the literal has the value that it has now. */
void rcc_pin_literal(struct rcc_elaborator *e, struct rcc_literal *literal);
/* Of a whole number. Allows only the sizes at which it is whole. */
struct rcc_length rcc_literal_length(struct rcc_elaborator *e, const struct rcc_literal *literal);
/* Nodes that compute a varying number. */
struct rcc_node *rcc_compute_literal(struct rcc_elaborator *e, const struct rcc_literal *literal,
                                     enum rcc_dtype dtype);

/* The attributes of a reshape, an expand or a slice that may vary, as they were given. */
struct rcc_given_sizes {
    struct rcc_literal shape, start, end;
};

/* Where such an attribute is kept, or NULL. */
struct rcc_literal *rcc_given_size(struct rcc_given_sizes *given, const struct rcc_attr_info *attr);
/* As rcc_graph_add. */
struct rcc_node *rcc_add_with_sizes(struct rcc_elaborator *e, const struct rcc_builder *b, enum rcc_op op,
                                    struct rcc_node **inputs, int input_count, const struct rcc_attrs *attrs,
                                    const struct rcc_given_sizes *given);
