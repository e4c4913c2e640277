/* Turns any function of one fp16 value into standalone tasks around a look-up table, and proves the choice on
 * every input. */
#pragma once

#include "ir/base/arena.h"
#include "ir/schedule/task.h"

enum { RCC_FP16_VALUES = 65536, RCC_MAX_CURVE_TASKS = 4 };

/* The error that a curve may have, as a share of max(1, |result|). */
#define RCC_CURVE_TOLERANCE 2e-3

/* The error that a curve may have where the input `x` should give `y`. It is within the tolerance, and
 * shrinks with a small result, since a later op may scale that up or add thousands of them. `through_origin`
 * says that an input of 0 gives 0. */
double rcc_curve_error_bound(double x, double y, bool through_origin);

/* Value 0 is the input, and value i + 1 is the result of task i. */
enum { RCC_CURVE_NUMBER = -1 };

struct rcc_curve_task {
    struct rcc_epilogue epilogue; /* one of affine, lut and combine, so that each task is a measured recipe */
    int a, x;                     /* values; x may be RCC_CURVE_NUMBER, a tensor that is all `number` */
    double number;
};

struct rcc_curve {
    struct rcc_curve_task tasks[RCC_MAX_CURVE_TASKS];
    int task_count;
};

/* `wanted` holds the true result for each fp16 bit pattern, and NaN for an input that cannot occur or whose
 * result does not matter. Picks the fewest tasks that keep the bound. Returns false if there are none. */
bool rcc_design_curve(struct rcc_arena *arena, const double *wanted, struct rcc_curve *out_curve);

/* What an fp16 task with this epilogue writes for the input `a` and the operand `x`. */
double rcc_epilogue_result(const struct rcc_epilogue *epilogue, double a, double x);
