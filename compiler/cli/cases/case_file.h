/* Replay cases in files. */
#pragma once

#include "ir/verify/case.h"

/* Reads a case.json and the files that it names. Buffers are disjoint and each expectation lies within its
 * buffer. All of it lives in ctx->arena. */
bool rcc_read_case(struct rcc_ctx *ctx, const char *path, struct rcc_case *out_case);
