/* What `regcc check` says about a trial. */
#pragma once

#include "compiler/reference/accuracy.h"

/* Prints a row for each output and, if the trial judged them, for each of `nodes`. Reports the first output
 * that is wrong, every wrong rounding and the node at fault. Returns whether the trial passed. */
bool rcc_report_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                         const struct rcc_accuracy *accuracy, struct rcc_node *const *nodes,
                         size_t node_count);
