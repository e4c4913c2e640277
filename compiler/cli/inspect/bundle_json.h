/* A bundle as JSON for programs. docs/tool.md lists the keys. */
#pragma once

#include <jansson.h>

#include "ir/base/diag.h"
#include "ir/bundle/bundle.h"

/* A new reference, or NULL if a name is not UTF-8. */
json_t *rcc_bundle_json(const struct rcc_bundle *bundle);

/* Returns false after reporting. */
bool rcc_bundle_print_json(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, FILE *out);
