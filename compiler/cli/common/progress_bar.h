/* One line on a terminal that shows how far a long compilation has come. */
#pragma once

#include "ir/base/diag.h"

enum { RCC_PROGRESS_DELAY_MS = 500 };

/* Does nothing unless `stream` is a terminal. The bar appears at the first report after `delay_ms`. */
void rcc_progress_bar_start(struct rcc_ctx *ctx, FILE *stream, int delay_ms);

/* Erases the bar, if it is there, and stops listening. Call it before printing anything. */
void rcc_progress_bar_end(struct rcc_ctx *ctx);
