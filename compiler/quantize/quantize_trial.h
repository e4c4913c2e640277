/* Runs a graph only to see what its layers are given. Unlike the reference, it never holds weights whole. */
#pragma once

#include "compiler/quantize/quantize_parts.h"

struct rcc_trial_plan {
    const struct rcc_graph *graph;
    const struct rcc_layer_use *uses;
    /* Products and attention compute this many rows, and repeat some of them for the rest. The first rows of
     * a causal model stay exact, and any other model sees a text that repeats itself. */
    int64_t most_rows;
    /* Nodes below this id run whole on the executor: a picture cannot do with a few of its rows. */
    size_t executed_nodes;
    bool keeps_state; /* from one run to the next; if not, it is zero in each */
    /* Sees a row of an int8 matmul's left operand, and the sum of squares of its result, less its mean, over
     * all channels. */
    void (*on_row)(void *user, const struct rcc_node *matmul, const float *row, double result);
    void *user;
};

struct rcc_layer_trial *rcc_new_layer_trial(struct rcc_arena *arena, const struct rcc_trial_plan *plan);

/* Returns NULL, or why the run stopped, as for a gather index out of range. */
const struct rcc_diagnostic *rcc_run_layer_trial(struct rcc_layer_trial *trial,
                                                 const struct rcc_tensor *inputs);
