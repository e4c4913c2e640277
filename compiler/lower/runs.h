/* A run is a group of elementwise ops that together are one function of one tensor. */
#pragma once

#include "compiler/lower/placement.h"

/* Ample for any activation written out in parts. A longer chain becomes several runs, in linear time. */
enum { RCC_MAX_RUN = 32 };

struct rcc_run {
    const struct rcc_node *source;
    const struct rcc_node *nodes[RCC_MAX_RUN]; /* last first; only nodes[0] has users outside */
    int count;
};

/* What a run computes, apart from its place in any graph. Every byte is set, so its bytes are a key. */
struct rcc_formula {
    int64_t count;
    struct rcc_formula_step {
        int64_t op;
        int64_t operands[2]; /* 0 is the source, i + 1 is step i, and RCC_CURVE_NUMBER is `number` */
        double number;
        struct rcc_attrs attrs;
    } steps[RCC_MAX_RUN];
};

/* The longest run of at most `limit` ops that ends at the node. False if there is none. */
bool rcc_find_run(const struct rcc_placement *placements, const struct rcc_node *end, int limit,
                  struct rcc_run *out_run);
void rcc_run_formula(const struct rcc_run *run, struct rcc_formula *out_formula);

/* What happens to each step's result: nothing; beyond fp16 it becomes an infinity; or it is rounded to fp16,
 * as between two tasks. */
enum rcc_step_storage { RCC_STEPS_EXACT, RCC_STEPS_OVERFLOW, RCC_STEPS_ROUND };

/* `out_peak` gets the largest magnitude of any step's result. */
double rcc_formula_result(const struct rcc_formula *formula, double x, enum rcc_step_storage storage,
                          double *out_peak);
