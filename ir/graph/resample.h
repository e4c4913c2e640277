/* What a resize reads. Its axes are independent: each line of the result is a weighted sum of a run of the
 * operand's lines. */
#pragma once

#include "ir/graph/graph.h"

struct rcc_resampled_line {
    struct rcc_range lines; /* inside the operand; the weights at both ends are not 0. One line for nearest */
    const double *weights;  /* one for each, with a sum of 1 */
    bool is_outside;        /* a crop reaches past the operand here, and takes its edge */
};

/* One for each line of the result of the resize `node`. */
const struct rcc_resampled_line *rcc_resample(struct rcc_arena *arena, const struct rcc_node *node,
                                              enum rcc_map_axis axis);

/* The most by which the resize can multiply a magnitude: above 1 only where weights are negative. */
double rcc_resize_gain(struct rcc_arena *arena, const struct rcc_node *node);

/* How often the resize repeats each line, if it does just that and alike along both axes; otherwise 0. */
int64_t rcc_resize_repeats(struct rcc_arena *arena, const struct rcc_node *node);
