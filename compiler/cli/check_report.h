/* What `regcc check` says about a trial. */
#pragma once

#include "compiler/reference/accuracy.h"

/* Prints a row for each output under `heading`, and reports the first that is wrong, every wrong rounding
 * and any overflow. Returns whether the trial passed. */
bool rcc_report_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                         const struct rcc_accuracy *accuracy, const char *heading);
