/* The modelled timeline in Chrome's trace-event format, which Perfetto opens. */
#pragma once

#include "ir/base/diag.h"
#include "ir/bundle/bundle.h"

/* Needs: rcc_has_timeline. Returns false after reporting. */
bool rcc_bundle_print_trace(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, FILE *out);
