/* Turns the real gains and the zero points of int8 layers into epilogues, and says how exact those are. */
#pragma once

#include "ir/base/arena.h"
#include "ir/schedule/task.h"

/* In steps of the result, before its rounding. Below one step, two roundings differ by one step at most. */
#define RCC_MOST_GAIN_ERROR 0.5

enum { RCC_INT8_VALUES = 256 };

/* The nearest value / 2^shift with a value from 1 to 32767. */
struct rcc_multiplier {
    int32_t value, shift;
};

struct rcc_multiplier rcc_multiplier_for(double gain);

/* Stands for gain * (q - zero) steps of a result. */
struct rcc_int8_term {
    double gain;
    int32_t zero;
};

/* The result is clamp(round(steps) + zero, low, high). */
struct rcc_int8_result {
    int32_t zero, low, high;
};

/* An add of a product's result, once that is rounded and bounded, and x. */
struct rcc_int8_sum {
    double gain; /* of the product's result */
    struct rcc_int8_term x;
    struct rcc_int8_result result;
};

/* steps = gains[n] * (bias[n] + the sum of (a - input_zero) * (w - weight_zeros[n])) + the residual. */
struct rcc_int8_product {
    int64_t filters, depth;
    int64_t written_filters;            /* in whole groups: the length of the table */
    const int8_t *weights;              /* [filters][depth] */
    const int32_t *weight_zeros, *bias; /* for each filter, or NULL for 0 */
    const double *gains;                /* for each filter */
    int32_t input_zero;
    struct rcc_int8_term residual; /* a gain of 0 for none */
    struct rcc_int8_result result;
    const int8_t
        *then_table; /* as for rcc_int8_table, applied to the result; or NULL. Never with a residual */
    const struct rcc_int8_sum *then_add; /* or NULL. Never with a residual or a table */
    /* Unless its gain is 0, and with none of those three: the result, whose lower bound is its zero point, is
     * rescaled to round(gain * steps) + zero. */
    struct rcc_int8_term then_rescale;
};

struct rcc_int8_fit {
    struct rcc_epilogue epilogue;
    double error; /* the most that any input can move a result, in steps; infinite if there is no such
                     epilogue */

    /* Of a product. The table is a kernel's `columns` if requant.has_columns, and otherwise its `bias`. */
    void *table;
    int64_t table_bytes;
    const double *filter_errors; /* with then_table or then_add, in steps of the product's own result */
};

/* A task has one shift, so filters whose gain is far below the largest get few bits. Those can have a task of
 * their own: without a clamp, a filter with a gain of 0 gives exactly the zero point. */
struct rcc_int8_fit rcc_fit_int8_product(struct rcc_arena *arena, const struct rcc_int8_product *product);

/* A standalone a + x. To requantise one tensor, add it to itself with half the gain on each side. */
struct rcc_int8_fit rcc_fit_int8_add(struct rcc_int8_term a, struct rcc_int8_term x,
                                     struct rcc_int8_result result);

/* A standalone a * x. */
struct rcc_int8_fit rcc_fit_int8_multiply(struct rcc_int8_term a, struct rcc_int8_term x,
                                          struct rcc_int8_result result);

/* The standalone look-up that turns q into values[q + 128], exactly. */
const struct rcc_lut *rcc_int8_table(struct rcc_arena *arena, const int8_t values[RCC_INT8_VALUES]);
