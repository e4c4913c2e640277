/* The parts of docs that tests generate. */
#pragma once

#include "ir/base/diag.h"

/* Fails unless the page is `text` from `start` to its end. With REGCC_WRITE_DOCS=1 it makes it so. */
void test_generated_text(struct rcc_ctx *ctx, const char *path, const char *start, const char *text);
