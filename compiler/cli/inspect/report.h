/* A bundle as a web page, and its graph for Graphviz (docs/report.md). Both need rcc_has_timeline. */
#pragma once

#include "ir/base/diag.h"
#include "ir/bundle/bundle.h"

/* Returns false after reporting. */
bool rcc_bundle_print_html(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, const char *title,
                           FILE *out);

void rcc_bundle_print_dot(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out);
