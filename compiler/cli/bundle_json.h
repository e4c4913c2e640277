/* A bundle as JSON for programs. docs/tool.md lists the keys. */
#pragma once

#include "ir/base/diag.h"
#include "ir/bundle/bundle.h"

/* Returns false after reporting. */
bool rcc_bundle_print_json(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, FILE *out);
