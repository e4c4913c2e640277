/* Finds the node at which the error of a failed trial starts. */
#pragma once

#include "compiler/reference/accuracy.h"

/* NULL if no output or rounding failed, or if no node before one is wrong. */
const struct rcc_node *rcc_find_culprit(struct rcc_arena *arena, const struct rcc_trial *trial,
                                        const struct rcc_accuracy *accuracy);
