/* Judges each element of a result by the size of its own terms, however small they are beside its
 * neighbours'.
 *
 * The reference runs several more times, and each time every float is moved at random by up to 2^-9 of
 * itself, which is four roundings to fp16. An element may be off by TEST_BOUND_SCALES times the furthest that
 * it moved. Nothing has an absolute allowance, but for the end of its own type's range. */
#pragma once

#include "tests/support/graph_run.h"

struct test_own_terms {
    const struct rcc_graph *graph;
    const struct rcc_tensor *inputs;
    int runs;
    bool f32_has_f16_step;    /* as in a strand: the runs still to come move an f32 by 6e-8 at least */
    double **values, **moved; /* by node id */
    bool leaves_its_type;     /* a finite value, square or score is beyond what its node can hold */
};

struct test_own_terms test_find_own_terms(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                          const struct rcc_tensor *inputs);

/* Returns false after reporting the worst element. Infinities and NaNs must be the reference's own. */
bool test_within_own_terms(struct rcc_ctx *ctx, struct test_own_terms *terms,
                           const struct rcc_tensor *outputs);
