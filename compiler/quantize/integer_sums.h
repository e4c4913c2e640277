/* A float value of the old graph, as an integer product that is scaled and shifted. */
#pragma once

#include "compiler/quantize/integer_parts.h"

enum { RCC_FILTERED_AXIS = 1, RCC_IMAGES_RANK = 4 };

/* Stands for (bytes - zeros[k]) * scales[k], where k is the filter or column. */
struct rcc_quantised_weights {
    struct rcc_node *bytes;
    double *scales, *zeros;
};

/* Stands for product * weights.scales[k] + shifts[k], where k counts along `axis` of the old value. */
struct rcc_sums {
    const struct rcc_node *origin;
    enum rcc_op op;
    struct rcc_attrs attrs;
    struct rcc_node *x;
    struct rcc_quantised_weights weights;
    double *shifts;
    int64_t count;
    int axis;
    bool is_stated; /* the old graph has the integer product */
};

/* These return false if the old node is no such value. The first takes only a convolution or a matmul. */
bool rcc_read_product(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_sums *out);
bool rcc_read_sums(struct rcc_rewrite *r, const struct rcc_node *old, int depth, struct rcc_sums *out);
/* Takes in an add, sub, mul or div of a value of this shape, if `by` is fixed and follows the sums' axis. */
bool rcc_shift_sums(struct rcc_rewrite *r, const struct rcc_shape *shape, enum rcc_op op,
                    const struct rcc_node *by, struct rcc_sums *sums);

/* `count` times the value, in the rewrite's scratch. */
double *rcc_repeated(struct rcc_rewrite *r, int64_t count, double value);
