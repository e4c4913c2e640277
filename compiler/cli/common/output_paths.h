/* Mistakes in the names of output files, caught before any work is done or any file is replaced. */
#pragma once

#include "ir/base/diag.h"

/* Whether writing to one path would replace the other, however they are spelled. Neither need exist yet. A
 * device such as /dev/null may be named any number of times. */
bool rcc_is_same_file(struct rcc_arena *arena, const char *a, const char *b);

/* Whether `path` is the file or pipe behind standard output. */
bool rcc_is_standard_output(const char *path);

/* Each returns false after reporting. An `output` of NULL passes. */
bool rcc_check_writable(struct rcc_ctx *ctx, const char *output);
bool rcc_check_spares(struct rcc_ctx *ctx, const char *output, const char *input);
