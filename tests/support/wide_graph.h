/* Seeded f32 networks whose inputs and weights have any size from 1e-12 to 1e12. */
#pragma once

#include "ir/graph/graph.h"

struct test_wide_case {
    const char *text; /* with a comment in place of the values of each input and weight */
    const struct rcc_graph *graph;
    const struct rcc_tensor *inputs;
};

struct test_wide_case test_wide_case(struct rcc_ctx *ctx, uint64_t seed);
