/* Turns what a graph does to its scores before the softmax into the mask of an attention op. */
#pragma once

#include "compiler/rewrite/recognise.h"

/* Either `value` is added to the scores, or it selects between them and `fill`. */
struct rcc_mask_step {
    const struct rcc_node *value;
    bool selects, true_attends;
    double fill;
    double scale; /* what multiplies the scores between this step and the softmax */
};

struct rcc_masks {
    struct rcc_mask_step steps[RCC_PATTERN_DEPTH]; /* the last to be applied comes first */
    int count;
    bool causal;
};

/* Takes out the steps that mask nothing, and those that `causal` can stand for. Returns false if no mask of
 * an attention op means the same. */
bool rcc_reduce_masks(const struct rcc_rewrite *r, struct rcc_masks *masks, const struct rcc_shape *scores);

/* The one mask that does all the steps, of which there is at least one. */
struct rcc_node *rcc_build_mask(struct rcc_rewrite *r, const struct rcc_masks *masks);
