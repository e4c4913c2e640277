/* What each layer loses in one trial. A layer is a product, with the ops that follow it up to the next.
 * An error is the length of a difference over the length of the right values, or NaN if it is not known. */
#pragma once

#include "compiler/reference/accuracy.h"

struct rcc_layer_loss {
    const struct rcc_node *node; /* a product, or an input that is quantised */
    /* Against the float graph if there is one. Otherwise of the first value that the device holds. */
    double error;
    double rounding;              /* the most that one of its quantize nodes lost */
    int64_t quantised, saturated; /* values of those nodes */
};

struct rcc_damage {
    RCC_VEC(struct rcc_layer_loss) layers;  /* in the graph's order */
    const struct rcc_tensor *float_outputs; /* NULL without a float graph */
    bool has_fixed_scales;
};

/* Sets the trial's observer, so that rcc_measure_accuracy fills in the result. `float_graph` is the one that
 * the trial's was quantised from, with the same names for its products, or NULL. Returns NULL after
 * reporting. */
const struct rcc_damage *rcc_watch_damage(struct rcc_ctx *ctx, struct rcc_trial *trial,
                                          const struct rcc_graph *float_graph);
