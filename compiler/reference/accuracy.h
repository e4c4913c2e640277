/* Holds what a device computed to the reference. docs/tool.md gives the rules, under "check". */
#pragma once

#include "compiler/reference/reference.h"

#define RCC_DEFAULT_TOLERANCE 0.01

/* Of a tensor from its reference. With any `non_finite` the errors are infinite and the cosine is NaN, and
 * with nothing `compared` all three are NaN. */
struct rcc_distance {
    double largest;  /* absolute */
    double relative; /* the largest of each element's error over its scale */
    double cosine;
    int64_t worst;      /* the element with the largest relative error */
    int64_t compared;   /* elements that are not the same infinity, or NaN, on both sides */
    int64_t unequal;    /* elements that differ at all */
    int64_t non_finite; /* elements that differ, with an infinity or a NaN on either side */
};

/* With no graph to go by, each element's scale is the reference's largest finite magnitude. */
struct rcc_distance rcc_distance_between(const struct rcc_tensor *got, const struct rcc_tensor *reference);

struct rcc_output_accuracy {
    struct rcc_distance total;
    double input_rounding, arithmetic; /* both relative */
    double worst_reference;            /* its value at total.worst */
    int64_t reference_nans;
    bool passes;
};

/* A node that rounds floats to integers, where the device and the reference chose differently. */
struct rcc_rounding {
    const struct rcc_node *node;
    int64_t excused, wrong; /* elements that the tolerance does and does not explain */
};

struct rcc_node_error {
    struct rcc_distance distance;
    bool is_wrong;
};

struct rcc_node_accuracy {
    struct rcc_node_error total;
    struct rcc_node_error own; /* against a reference that starts from the device's operands */
};

struct rcc_trial {
    const struct rcc_graph *graph;
    const struct rcc_tensor *inputs, *outputs;
    const struct rcc_tensor *const *nodes; /* by node id: the device's value, or NULL if it is not known */
    double tolerance;
    bool judges_nodes;
    /* If set, sees each value of the reference, before that takes the device's roundings for its own. */
    struct rcc_reference_observer observer;
};

struct rcc_accuracy {
    struct rcc_output_accuracy *outputs;
    RCC_VEC(struct rcc_rounding) roundings;
    /* With judges_nodes. */
    struct rcc_node_accuracy *nodes; /* by node id, for those whose value is known */
    const struct rcc_node *culprit;  /* where the error of a failed output starts, or NULL */
};

/* Whether a tiny error in a float can move the node's integers by a whole step. */
bool rcc_rounds_floats(const struct rcc_node *node);

/* Returns false after reporting, if the reference cannot run. */
bool rcc_measure_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                          struct rcc_accuracy *out_accuracy);
