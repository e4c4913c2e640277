/* The size that each element's error is measured against. Rounding errs in proportion to the terms that an
 * element is computed from, so one that is small by cancellation may err as its terms do, while a huge value
 * excuses nothing in the elements that do not depend on it. No scale is below its element's magnitude, or
 * above the largest finite one in its tensor. */
#pragma once

#include "compiler/reference/reference.h"

struct rcc_error_scales;

struct rcc_error_scales *rcc_error_scales_new(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                              double tolerance);

/* Call it for each node that a reference run shows, with the values so far by node id. Returns false after
 * reporting. */
bool rcc_error_scales_add(struct rcc_error_scales *scales, const struct rcc_node *node,
                          const struct rcc_reference_value *values);

/* Of the latest node or an operand of it. NULL for integers. */
const double *rcc_error_scales_of(const struct rcc_error_scales *scales, const struct rcc_node *node);

bool rcc_has_error_scale_rule(enum rcc_op op);
