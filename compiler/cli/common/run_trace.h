/* `regcc run --trace`: when each job, sync and host step of a real run began and ended. */
#pragma once

#include "ir/base/diag.h"
#include "regcc/runtime.h"

/* Makes the instance's runs of its selected entry point note their times, until rcc_write_run_trace. */
void rcc_begin_run_trace(struct rcc_arena *arena, regcc_instance *instance);

/* Writes the latest run in Chrome's trace format. Returns false after reporting. */
bool rcc_write_run_trace(struct rcc_ctx *ctx, regcc_instance *instance, const char *path);
