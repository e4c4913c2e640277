/* The ops that a graph file works out at compile time. An op of one operand is given it twice. */
#pragma once

#include "ir/graph/attrs.h"

bool rcc_can_fold(enum rcc_op op, const struct rcc_literal *a, const struct rcc_literal *b);

/* Sets the kind and value of `result`. Returns false after reporting at its place. */
bool rcc_fold(struct rcc_ctx *ctx, enum rcc_op op, const struct rcc_literal *a, const struct rcc_literal *b,
              struct rcc_literal *result);
