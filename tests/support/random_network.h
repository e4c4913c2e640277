/* Seeded random convolutional networks, for inputs from test_random_inputs. */
#pragma once

#include "tests/support/random_graph.h"

struct test_random_case test_random_network(struct rcc_arena *arena, uint64_t seed);
