/* Saves the NPU's work in a run as replay cases: one for each run of stages between host steps. */
#pragma once

#include "ir/base/diag.h"
#include "regcc/runtime.h"

/* Runs the instance once, writing FOLDER/case-NNNN/case.json in place of any earlier recording there.
 * Returns false after reporting. */
bool rcc_record_run(struct rcc_ctx *ctx, regcc_instance *instance, const char *folder);
