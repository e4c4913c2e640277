/* The arithmetic of a standalone fp16 task, and the error of a curve under it. */
#include "compiler/curves/curve_parts.h"

enum { SIGN = 0x8000, F16_INFINITY = 0x7c00, SEARCHED_SAMPLES = 1024 };

/* Results from here on round to infinity. */
#define F16_OVERFLOW 65520.0

/* A small result may be off by a share of itself, plus what a squared table's last unit is worth where the
 * two meet. */
#define SMALL_SHARE 5e-3
#define SMALL_ERROR 0x1p-18
#define F16_SMALLEST 0x1p-24

static inline double smaller(double a, double b)
{
    return a < b ? a : b;
}

double rcc_curve_error_bound(double x, double y, bool through_origin)
{
    double size = fabs(y);
    double absolute = F16_SMALLEST + SMALL_ERROR * (through_origin ? smaller(fabs(x), 1) : 1);
    /* Up to an eighth of the smallest fp16 number, only 0 is this close. So a tail leaves nothing to add up.
     */
    double vanishing = 4 * size + F16_SMALLEST / 4;
    return smaller(RCC_CURVE_TOLERANCE * rcc_larger(size, 1),
                   SMALL_SHARE * size + smaller(absolute, vanishing));
}

static double weight_of(const struct rcc_curve_samples *samples, double x, double y)
{
    return RCC_CURVE_TOLERANCE / rcc_curve_error_bound(x, y, samples->through_origin);
}

static float apply_affine(const struct rcc_affine *affine, float v)
{
    if (affine->adds)
        v += affine->addend;
    if (affine->multiplies)
        v *= affine->multiplier;
    if (affine->relu && v < 0)
        v = 0;
    return affine->limits && v > affine->limit ? affine->limit : v;
}

static int32_t interpolate(const struct rcc_lut *lut, float v)
{
    float position = v * lut->gain + lut->bias;
    if (!(position > -RCC_LUT_HALF))
        return lut->tables[0][0];
    int32_t index = position < RCC_LUT_HALF ? (int32_t)rintf(position) : RCC_LUT_HALF;
    if (index == RCC_LUT_HALF)
        return lut->tables[1][RCC_LUT_POINTS - 1];
    uint32_t distance = (uint32_t)index % RCC_LUT_HALF;
    const int16_t *entry = &lut->tables[index >= 0][distance / RCC_LUT_STEP];
    return entry[0] + ((entry[1] - entry[0]) * (int32_t)(distance % RCC_LUT_STEP) >> 5);
}

/* The converter subtracts minus_exp from the exponent field, modulo 32. That is a product as long as the
 * result is a normal number. Below that the rule is only fitted to the errors that rocket-userspace measured,
 * so `out_product` gets the other reading. */
static float look_up(const struct rcc_lut *lut, float v, float *out_product)
{
    uint32_t half = rcc_f32_to_f16((float)(interpolate(lut, v) + lut->offset));
    uint32_t lowered = (half & SIGN) | ((half - ((uint32_t)lut->minus_exp << 10)) & (SIGN - 1));
    float result = rcc_f16_to_f32((uint16_t)lowered);
    bool is_normal = (int32_t)((half & F16_INFINITY) >> 10) > lut->minus_exp;
    *out_product = is_normal ? result : ldexpf(rcc_f16_to_f32((uint16_t)half), -lut->minus_exp);
    return result;
}

static float combine(enum rcc_combine how, float v, float x)
{
    switch (how) {
    case RCC_PLUS_X:
        return v + x;
    case RCC_MINUS_X:
        return v - x;
    case RCC_TIMES_X:
        return v * x;
    case RCC_OVER_X:
        return v / x;
    case RCC_MAX_X:
        return v > x ? v : x;
    case RCC_MIN_X:
        return v < x ? v : x;
    case RCC_ALONE:
        break;
    }
    return v;
}

static inline float run_epilogue(const struct rcc_epilogue *epilogue, float a, float x, float *out_product)
{
    float v = apply_affine(&epilogue->affine, a);
    if (epilogue->lut)
        return look_up(epilogue->lut, v, out_product);
    return *out_product = rcc_f16_to_f32(rcc_f32_to_f16(combine(epilogue->combine, v, x)));
}

double rcc_epilogue_result(const struct rcc_epilogue *epilogue, double a, double x)
{
    float product;
    return run_epilogue(epilogue, (float)a, (float)x, &product);
}

/* Sets `out_differs` if the other reading of the converter would change a value. */
static float run_curve(const struct rcc_curve *curve, float input, bool as_product, bool *out_differs)
{
    float values[RCC_MAX_CURVE_TASKS + 1] = {input};
    for (int i = 0; i < curve->task_count; i++) {
        const struct rcc_curve_task *task = &curve->tasks[i];
        float x = task->x == RCC_CURVE_NUMBER ? (float)task->number : values[task->x], product;
        float result = run_epilogue(&task->epilogue, values[task->a], x, &product);
        *out_differs |= result != product;
        values[i + 1] = as_product ? product : result;
    }
    return values[curve->task_count];
}

/* The distance from [low, high] under the worse reading. */
static double miss(const struct rcc_curve *curve, float x, double low, double high)
{
    double worst = 0;
    bool differs = false;
    for (int reading = 0; reading <= differs; reading++) {
        double got = run_curve(curve, x, reading, &differs);
        if (isnan(got))
            return INFINITY;
        worst = rcc_larger(worst, got < low ? low - got : got > high ? got - high : 0);
    }
    return worst;
}

static double measure(const struct rcc_curve_samples *samples, const struct rcc_curve *curve,
                      bool every_sample)
{
    double worst = 0;
    for (int i = 0; i < samples->count && worst <= RCC_CURVE_TOLERANCE;
         i = every_sample ? i + 1 : rcc_next_sample(samples, i))
        worst =
            rcc_larger(worst, miss(curve, samples->x[i], samples->y[i], samples->y[i]) * samples->weight[i]);
    return worst;
}

double rcc_estimate_curve(const struct rcc_curve_samples *samples, const struct rcc_curve *curve)
{
    return measure(samples, curve, false);
}

/* Infinite inputs and overflowing results. An overflow must reach at least as far as any finite result. */
static double error_at_extremes(const struct rcc_curve_samples *samples, const struct rcc_curve *curve)
{
    double worst = 0;
    for (int bits = 0; bits < RCC_FP16_VALUES; bits++) {
        double y = samples->wanted[bits], low = y, high = y;
        int magnitude = bits & (SIGN - 1);
        if (magnitude > F16_INFINITY || isnan(y) || (magnitude < F16_INFINITY && fabs(y) < F16_OVERFLOW))
            continue;
        if (y >= F16_OVERFLOW) {
            y = low = samples->highest;
            high = INFINITY;
        } else if (y <= -F16_OVERFLOW) {
            y = high = samples->lowest;
            low = -INFINITY;
        }
        float x = rcc_f16_to_f32((uint16_t)bits);
        worst = rcc_larger(worst, miss(curve, x, low, high) * weight_of(samples, x, y));
    }
    return worst;
}

double rcc_prove_curve(const struct rcc_curve_samples *samples, const struct rcc_curve *curve)
{
    double extremes = error_at_extremes(samples, curve);
    return extremes > RCC_CURVE_TOLERANCE ? extremes : rcc_larger(extremes, measure(samples, curve, true));
}

void rcc_collect_samples(struct rcc_curve_samples *samples, const double *wanted)
{
    int count = 0;
    double lowest = F16_OVERFLOW, highest = -F16_OVERFLOW;
    samples->through_origin = wanted[0] == 0;
    for (int order = -F16_INFINITY; order < F16_INFINITY; order++) {
        uint16_t bits = (uint16_t)(order < 0 ? SIGN | (-order - 1) : order);
        double y = wanted[bits];
        samples->rank[bits] = (uint16_t)count;
        samples->overflows |= fabs(y) >= F16_OVERFLOW;
        if (!(fabs(y) < F16_OVERFLOW))
            continue;
        samples->x[count] = rcc_f16_to_f32(bits);
        samples->weight[count] = (float)weight_of(samples, samples->x[count], y);
        samples->y[count++] = y;
        lowest = y < lowest ? y : lowest;
        highest = rcc_larger(highest, y);
    }
    samples->wanted = wanted;
    samples->count = count;
    samples->stride = count / SEARCHED_SAMPLES | 1; /* odd, so as to meet every kind of mantissa */
    samples->lowest = lowest;
    samples->highest = highest;
}
