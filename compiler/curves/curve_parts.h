/* What the files behind rcc_design_curve share. All of it uses only arithmetic that IEEE 754 rounds exactly,
 * so every host designs the same bytes. */
#pragma once

#include "compiler/curves/curve_design.h"
#include "ir/base/fp16.h"

enum { RCC_LUT_HALF = (RCC_LUT_POINTS - 1) * RCC_LUT_STEP, RCC_LUT_SEGMENTS = 2 * (RCC_LUT_POINTS - 1) };

static inline double rcc_nearest_f16(double value)
{
    return rcc_f16_to_f32(rcc_f32_to_f16(rcc_f64_to_f32_odd(value)));
}

static inline double rcc_f16_toward_zero(double value)
{
    uint16_t half = rcc_f32_to_f16((float)value);
    return rcc_f16_to_f32(half - (fabsf(rcc_f16_to_f32(half)) > fabs(value)));
}

static inline double rcc_larger(double a, double b)
{
    return a > b ? a : b;
}

static inline double rcc_within(double value, double low, double high)
{
    return value < low ? low : value > high ? high : value;
}

/* curve_proof.c */

/* The finite inputs with a finite result, in rising order. */
struct rcc_curve_samples {
    const double *wanted;
    float x[RCC_FP16_VALUES];
    double y[RCC_FP16_VALUES];
    float weight[RCC_FP16_VALUES];  /* turns an error at its bound into RCC_CURVE_TOLERANCE */
    uint16_t rank[RCC_FP16_VALUES]; /* by bit pattern: how many samples come before it */
    int count;
    int stride; /* between the samples that a search looks at */
    double lowest, highest;
    bool through_origin;
    bool overflows;
};

/* The sample that a search looks at after `i`. It never skips the last. */
static inline int rcc_next_sample(const struct rcc_curve_samples *samples, int i)
{
    int last = samples->count - 1;
    return i < last && i + samples->stride > last ? last : i + samples->stride;
}

void rcc_collect_samples(struct rcc_curve_samples *samples, const double *wanted);

/* The worst weighted error. Both stop once it is past the tolerance. An estimate looks at some samples only.
 */
double rcc_estimate_curve(const struct rcc_curve_samples *samples, const struct rcc_curve *curve);
double rcc_prove_curve(const struct rcc_curve_samples *samples, const struct rcc_curve *curve);

/* curve_fit.c */

/* How the result is made from the core c(x), which is a table or a line. */
enum rcc_curve_shape {
    RCC_CURVE_CORE, /* c */
    RCC_CURVE_GATE, /* c * x, with x held between `low` and `high` */
    RCC_CURVE_MAX,  /* max(c, x) */
    RCC_CURVE_MIN,  /* min(c, x) */
    RCC_CURVE_RAMP, /* c + slopes[x > 0] * x */
};

struct rcc_curve_form {
    enum rcc_curve_shape shape;
    double low, high, slopes[2];
    /* c is the square of a table. That spans 30 bits where a table spans 15, and its floor, which the zero
     * fault keeps above 0, underflows to exactly 0. */
    bool is_squared;
};

/* The inputs outside which the core may stand still, as sample numbers. */
struct rcc_curve_span {
    int first, last;
};

struct rcc_curve_span rcc_moving_span(const struct rcc_curve_samples *samples,
                                      const struct rcc_curve_form *form, double slack);

/* The core as slope * x + intercept, held between `low` and `high`, which may be infinite. */
struct rcc_line {
    double slope, intercept, low, high;
};

/* False unless the core is such a line exactly. */
bool rcc_fit_line(const struct rcc_curve_samples *samples, const struct rcc_curve_form *form,
                  struct rcc_line *out);

/* A table before its values become integers. */
struct rcc_knots {
    double values[RCC_LUT_SEGMENTS + 1];
    float gain, bias;
    double error, worst_x;
};

/* False if no grid comes near the tolerance. */
bool rcc_fit_knots(const struct rcc_curve_samples *samples, const struct rcc_curve_form *form,
                   struct rcc_knots *out);

/* curve_entries.c */

/* With `out_scale`, the table leaves its result to be multiplied by that, and so is free to give zero or
 * less. False if the values do not fit. */
bool rcc_round_knots(const struct rcc_knots *knots, struct rcc_lut *out_lut, float *out_scale);
