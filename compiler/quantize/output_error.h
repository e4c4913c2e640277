/* How far quantised outputs are from the float ones: the measure that the error budget is about.
 *
 * An error is the length of the difference over the length of the float values. From 16 values up, those are
 * taken about their mean, so that a shared offset hides nothing. Each part of a concatenated output is judged
 * alone. Probabilities are judged as they are and as logits, since samples may hold no high score at all. */
#pragma once

#include "compiler/quantize/quantize.h"

struct rcc_squares {
    double difference, length;
};

/* 1 where there is nothing to compare a difference with. */
double rcc_relative_error(struct rcc_squares squares);

struct rcc_output_part {
    const char *name; /* NULL for a whole output */
    bool is_probability;
    struct rcc_squares values, logits; /* summed over the runs */
    int64_t runs;
};

struct rcc_judged_value {
    const char *output;
    const struct rcc_node *node;
    RCC_VEC(struct rcc_output_part) parts;
    const uint32_t *part_of; /* by element */
    struct rcc_moments *moments;
};

struct rcc_judged_value rcc_split_into_parts(struct rcc_arena *arena, const char *output,
                                             const struct rcc_node *node);
void rcc_add_run(struct rcc_judged_value *value, const float *got, const float *want);
/* Of the runs that were added since the last call. */
double rcc_take_error(struct rcc_output_part *part);

/* The errors of one run's float outputs. Returns how many there are. */
size_t rcc_output_errors(struct rcc_arena *arena, const struct rcc_graph *graph, const struct rcc_tensor *got,
                         const struct rcc_tensor *want, struct rcc_output_error **out_errors);
