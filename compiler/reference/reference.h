/* The reference interpreter: floats in float64, rounded only at outputs and explicit casts. */
#pragma once

#include "ir/graph/graph.h"

/* A node's value. Exactly one array is set: `reals` for float types, `integers` for the rest. */
struct rcc_reference_value {
    double *reals;
    int64_t *integers;
};

/* Sees each node that an output needs, in order. It may change the elements, and later nodes then use what it
 * wrote. A value's array lasts until its last user has been seen. */
struct rcc_reference_observer {
    void (*on_value)(void *user, const struct rcc_node *node, const struct rcc_reference_value *value);
    void *user;
};

/* `inputs` and `out_outputs` follow graph->inputs and graph->outputs; output data comes from the arena.
 * `observer` may be NULL. Returns false after reporting, as for a gather index out of range. */
bool rcc_reference_run(struct rcc_ctx *ctx, const struct rcc_graph *graph, const struct rcc_tensor *inputs,
                       const struct rcc_reference_observer *observer, struct rcc_tensor *out_outputs);

/* Evaluates one node on constant operands, rounded to its type. Returns NULL after reporting. */
struct rcc_constant *rcc_reference_fold(struct rcc_ctx *ctx, const struct rcc_node *node,
                                        const struct rcc_constant *const *operands);

bool rcc_has_reference(enum rcc_op op);
