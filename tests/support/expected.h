/* The reference's outputs, with how far from each element a right result may lie.
 *
 * Integers must be exact. For floats an error scale is carried beside each element of each node. A rounding
 * adds the most that it can be, 2^-11 of the value in fp16. An elementwise op adds up what its operands
 * bring, and a matmul takes the root of the sum of squares over its terms. The bound is TEST_BOUND_SCALES
 * times the output's scale, which is seven standard deviations or more. It assumes random data, with signs
 * that are independent in one operand of each matmul: a bound for the worst case would hide a lost slice of a
 * long K. */
#pragma once

#include "ir/graph/graph.h"

enum { TEST_BOUND_SCALES = 4 };

struct test_expected {
    const struct rcc_graph *graph;
    struct rcc_tensor *outputs;
    float **error_scales; /* by node id; NULL for integers */
};

/* An op with no error rule fails the test. */
struct test_expected test_expect(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                 const struct rcc_tensor *inputs);

/* Returns false after reporting the first element that is out of bounds. Unless NULL, `*worst` is raised to
 * the largest share of its bound that an error takes. */
bool test_matches(struct rcc_ctx *ctx, const struct test_expected *expected, const struct rcc_tensor *outputs,
                  double *worst);
