/* Small seeded graphs of every op and type, for inputs from test_random_inputs with the same seed. */
#pragma once

#include "ir/base/diag.h"

/* The text is in the graph language. Every value stays finite and within the domain of the ops that read it.
 */
const char *test_mixed_graph(struct rcc_ctx *ctx, uint64_t seed);
