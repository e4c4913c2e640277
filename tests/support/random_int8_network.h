/* Seeded random networks of integer ops, for inputs from test_random_inputs. Their gains are fractions that a
 * task holds exactly, so that every result must equal the reference's. */
#pragma once

#include "tests/support/random_graph.h"

struct test_random_case test_random_int8_network(struct rcc_arena *arena, uint64_t seed);
