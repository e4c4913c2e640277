/* Seeded random graphs, for inputs from test_random_inputs. */
#pragma once

#include "compiler/options.h"
#include "ir/base/arena.h"

struct test_random_case {
    const char *text; /* in the graph language; its first line gives the seed and the options as flags */
    struct rcc_options options;
};

struct test_random_case test_random_case(struct rcc_arena *arena, uint64_t seed);
