/* Holds what a device computed to the reference. docs/tool.md gives the rules, under "check". */
#pragma once

#include "ir/graph/graph.h"

#define RCC_DEFAULT_TOLERANCE 0.01

/* Of a tensor from its reference. The figures cover the elements that are finite in both. */
struct rcc_distance {
    double largest;  /* absolute */
    double relative; /* `largest` over the reference's largest magnitude */
    double cosine;
    int64_t unequal;    /* elements that differ at all */
    int64_t non_finite; /* elements that differ, with an infinity or a NaN on either side */
};

struct rcc_distance rcc_distance_between(const struct rcc_tensor *got, const struct rcc_tensor *reference);

struct rcc_output_accuracy {
    struct rcc_distance total;
    double input_rounding, arithmetic; /* both relative */
    int64_t reference_nans;
    bool passes;
};

/* A node that rounds floats to integers, where the device and the reference chose differently. */
struct rcc_rounding {
    const struct rcc_node *node;
    int64_t excused, wrong; /* elements that the tolerance does and does not explain */
};

/* The first f16 or f32 node with a finite value that fp16 cannot hold. */
struct rcc_overflow {
    const struct rcc_node *node; /* NULL if there is none */
    double magnitude;
    bool in_partial_sum;
};

struct rcc_trial {
    const struct rcc_graph *graph;
    const struct rcc_tensor *inputs, *outputs;
    /* By node id: the device's value of each live node for which rcc_rounds_floats holds. */
    const struct rcc_tensor *const *rounded;
    double tolerance;
    bool finds_overflow;
};

struct rcc_accuracy {
    struct rcc_output_accuracy *outputs;
    RCC_VEC(struct rcc_rounding) roundings;
    struct rcc_overflow overflow;
};

/* Whether a tiny error in a float can move the node's integers by a whole step. */
bool rcc_rounds_floats(const struct rcc_node *node);

/* Returns false after reporting, if the reference cannot run. */
bool rcc_measure_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                          struct rcc_accuracy *out_accuracy);
