/* What the parts of the plan benchmark share. Every time is modelled, in microseconds, and of a whole run. */
#pragma once

#include "compiler/cost/cost.h"
#include "tests/support/tsv.h"

struct layer {
    enum rcc_dtype in, out;
    int64_t m, k, n;
};

struct baseline {
    struct layer layer;
    double us;
};

/* Each rebuilds the tasks of a row, and returns false after reporting if their counts are not the row's. */
bool price_ork_plan(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct test_row *row,
                    struct baseline *out);
bool price_rocket_plan(struct rcc_ctx *ctx, const struct rcc_machine *machine, const struct test_row *row,
                       struct baseline *out);

/* Returns false after reporting. */
bool price_our_plan(struct rcc_ctx *ctx, const struct layer *layer, int cores, double *out_us);

/* Prints a figure beside its target as a row of docs/performance.md, and returns whether it meets it. */
bool at_most(const char *what, double figure, double target);

/* Returns whether the layer meets its targets. */
bool report_encoder_layer(struct rcc_ctx *ctx, const struct rcc_machine *machine);

static inline double peak_us(const struct rcc_machine *machine, enum rcc_dtype dtype, int64_t macs)
{
    return (double)macs / ((double)(RCC_CORES * RCC_K_BLOCK * rcc_filter_group(dtype)) * machine->mhz);
}
