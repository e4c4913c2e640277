/* Graphs from text, for tests of the front ends. */
#pragma once

#include "compiler/front/front.h"

/* Saves `text` as `file_name` in the temporary folder and reads it. NULL if it has errors. */
struct rcc_graph *test_try_graph_text(struct rcc_ctx *ctx, const char *file_name, const char *text);
/* The same, but errors fail the test. */
struct rcc_graph *test_graph_text(struct rcc_ctx *ctx, const char *file_name, const char *text);

/* What the printers write. The text lives in the arena. */
const char *test_printed_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool json);
const char *test_printed_diagnostics(struct rcc_ctx *ctx, bool colour);
/* Fails the test unless the printed diagnostics hold `part`. */
void test_assert_reported(struct rcc_ctx *ctx, const char *part);

/* The same nodes in the same order, with the same values. Only inputs and outputs must have the same names.
 */
void test_assert_same_graph(const struct rcc_graph *a, const struct rcc_graph *b);
/* Both printed forms read back to `graph`. */
void test_assert_round_trips(struct rcc_ctx *ctx, const struct rcc_graph *graph);
