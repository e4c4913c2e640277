/* An error bound for small graphs of any op, found by experiment.
 *
 * The reference runs 12 more times, and each time every float is moved up or down at random by a half to the
 * whole of its allowance:
 *   - two roundings to fp16 (2^-10 of the value), or to bf16 in that type;
 *   - for attention, norms and averages, which round on the way, the same share of their largest term too;
 *   - 2e-3 * max(1, |value|) for what may be a table: a curve or leaky_relu, and the unary and scalar
 *     ops behind it;
 *   - nothing for bare numbers, for f16 and bf16 inputs, or for ops that only move elements.
 * An output element may differ from the reference by TEST_BOUND_SCALES times the furthest that it moved. So
 * integers are exact unless they were rounded from floats near a tie. */
#pragma once

#include "tests/support/expected.h"

/* Give the result to test_matches. */
struct test_expected test_expect_by_disturbing(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                               const struct rcc_tensor *inputs);
