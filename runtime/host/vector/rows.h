/* Routines that need a whole row. Each fills the row's spare lanes with a value that changes no result. */
#pragma once

#include "runtime/host/vector/curves.h"

enum {
    SUMS = RCC_SUM_LANES / LANES,
    SUM_BLOCK = 1024 /* elements summed in f32 before the total moves to a double */
};

typedef floats combiner(floats, floats);

INLINE floats plus(floats a, floats b)
{
    return a + b;
}

/* Lane i meets lane i + 16, then i + 8, and so on. */
INLINE float fold(floats lanes[SUMS], combiner *combine)
{
    UNROLLED
    for (int i = SUMS - 1; i > 0; i--) {
        int half = 1 << (31 - __builtin_clz((unsigned)i));
        lanes[i - half] = combine(lanes[i - half], lanes[i]);
    }
    floats a = lanes[0];
#if LANES == 8
    a = combine(a, (floats){a[4], a[5], a[6], a[7], a[0], a[1], a[2], a[3]});
#endif
    a = combine(a, (floats){a[2], a[3], a[0], a[1]});
    return combine(a, splat(a[1]))[0];
}

static void set_spare(float *row, int64_t count, float value)
{
    for (int64_t i = count; i % RCC_SUM_LANES; i++)
        row[i] = value;
}

/* The bits of magnitudes are in the order of their values, with NaN last. `a` is already a magnitude. */
INLINE floats larger_magnitude(floats a, floats b)
{
    return (floats)larger_ints((ints)a, (ints)magnitude(b));
}

INLINE float largest(float *in, int64_t count, float least, combiner *larger)
{
    floats lanes[SUMS];
    set_spare(in, count, least);
    UNROLLED
    for (int i = 0; i < SUMS; i++)
        lanes[i] = splat(least);
    for (int64_t at = 0; at < count; at += RCC_SUM_LANES) {
        UNROLLED
        for (int i = 0; i < SUMS; i++)
            lanes[i] = larger(lanes[i], load(in + at + i * LANES));
    }
    return fold(lanes, larger);
}

enum term { DIFFERENCES, SQUARES, EXPONENTIALS };

/* Sums a function of in[i] - centre. Exponentials are also kept, in `out`. */
INLINE double sum_terms(float *out, const float *in, int64_t count, float centre, enum term term)
{
    double total = 0;
    for (int64_t at = 0; at < count;) {
        floats lanes[SUMS];
        UNROLLED
        for (int i = 0; i < SUMS; i++)
            lanes[i] = splat(0);
        for (int64_t end = count - at < SUM_BLOCK ? count : at + SUM_BLOCK; at < end; at += RCC_SUM_LANES) {
            UNROLLED
            for (int i = 0; i < SUMS; i++) {
                floats x = load(in + at + i * LANES) - centre;
                if (term == EXPONENTIALS) {
                    x = exp_of_negative(x);
                    store(out + at + i * LANES, x);
                }
                lanes[i] = term == SQUARES ? fused(x, x, lanes[i]) : lanes[i] + x;
            }
        }
        total += fold(lanes, plus);
    }
    return total;
}

static double sum_differences(float *in, int64_t count, float centre)
{
    set_spare(in, count, centre);
    return sum_terms(NULL, in, count, centre, DIFFERENCES);
}

static void rescale(float *out, const float *in, int64_t count, struct rcc_scaling by)
{
    for (int64_t at = 0; at < count; at += RCC_SUM_LANES) {
        UNROLLED
        for (int i = 0; i < SUMS; i++)
            store(out + at + i * LANES, (load(in + at + i * LANES) - by.centre) * by.scale);
    }
}

static void row_sum(float *out, float *in, int64_t count, __attribute__((unused)) float real)
{
    *out = (float)sum_differences(in, count, 0);
}

static void row_max(float *out, float *in, int64_t count, __attribute__((unused)) float real)
{
    *out = largest(in, count, -INFINITY, maximum);
}

static void row_abs_max(float *out, float *in, int64_t count, __attribute__((unused)) float real)
{
    *out = largest(in, count, 0, larger_magnitude);
}

/* Whatever loose_max makes of a NaN, that NaN reaches the sum, and so every result. */
static struct rcc_scaling exponentiate(float *out, float *in, int64_t count, float if_all_masked)
{
    float top = largest(in, count, -INFINITY, loose_max);
    double sum = sum_terms(out, in, count, top == -INFINITY ? 0 : top, EXPONENTIALS);
    if (sum != 0)
        return (struct rcc_scaling){0, (float)(1 / sum)};
    for (int64_t i = 0; i < count; i++)
        out[i] = if_all_masked;
    return (struct rcc_scaling){0, 1};
}

static struct rcc_scaling softmax_scaling(float *row, int64_t count, float if_all_masked)
{
    return exponentiate(row, row, count, if_all_masked);
}

static void softmax(float *out, float *in, int64_t count, float if_all_masked)
{
    rescale(out, out, count, exponentiate(out, in, count, if_all_masked));
}

/* For rows whose squares leave the range of f32. */
static void normalise_in_double(float *row, int64_t count, float eps, bool is_centred)
{
    double mean = 0, squares = 0;
    for (int64_t i = 0; i < count && is_centred; i++)
        mean += row[i];
    mean /= (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (row[i] - mean) * (row[i] - mean);
    double scale = 1 / sqrt(squares / (double)count + eps);
    for (int64_t i = 0; i < count; i++)
        row[i] = (float)((row[i] - mean) * scale);
}

static struct rcc_scaling norm_scaling(float *row, int64_t count, float eps, bool is_centred)
{
    /* Measuring from the first element keeps the mean of a nearly constant row accurate. */
    float mean = is_centred ? (float)(row[0] + sum_differences(row, count, row[0]) / (double)count) : 0;
    set_spare(row, count, mean);
    double variance = sum_terms(NULL, row, count, mean, SQUARES) / (double)count + eps;
    if (variance > 0x1p-100 && variance < INFINITY)
        return (struct rcc_scaling){mean, (float)(1 / sqrt(variance))};
    normalise_in_double(row, count, eps, is_centred);
    return (struct rcc_scaling){0, 1};
}

static struct rcc_scaling rmsnorm_scaling(float *row, int64_t count, float eps)
{
    return norm_scaling(row, count, eps, false);
}

static struct rcc_scaling layernorm_scaling(float *row, int64_t count, float eps)
{
    return norm_scaling(row, count, eps, true);
}

static void normalise(float *out, const float *in, int64_t count, float eps, bool is_centred)
{
    if (out != in)
        memcpy(out, in, (size_t)count * sizeof *out);
    rescale(out, out, count, norm_scaling(out, count, eps, is_centred));
}

static void rmsnorm(float *out, float *in, int64_t count, float eps)
{
    normalise(out, in, count, eps, false);
}

static void layernorm(float *out, float *in, int64_t count, float eps)
{
    normalise(out, in, count, eps, true);
}
