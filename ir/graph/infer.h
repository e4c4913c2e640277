/* Shape and type inference. */
#pragma once

#include "ir/graph/graph.h"

/* Checks the node's operands and attributes, makes the attributes canonical, and sets its type and shape.
 * Returns false after reporting. */
bool rcc_infer(struct rcc_ctx *ctx, struct rcc_node *node);

/* Whether `op` takes this many operands. Reports if not. */
bool rcc_check_input_count(struct rcc_ctx *ctx, struct rcc_loc loc, enum rcc_op op, size_t count);
