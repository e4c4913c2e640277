/* Functions of each lane. They use only operations that IEEE 754 defines exactly, so all CPUs agree. */
#pragma once

/* Adding this rounds a small number to an integer, which is left in the low bits. */
#define ROUNDER 0x1.8p23F
#define LOG2_E 1.44269504F
/* ln 2 in two parts. The first has so few bits that its product with any exponent is exact. */
#define LN2_HIGH 0x1.62e4p-1F
#define LN2_LOW 0x1.7f7d1cp-20F

INLINE ints is_nan(floats a)
{
    return a != a; /* NOLINT(misc-redundant-expression) */
}

INLINE floats only_where(ints mask, floats a)
{
    return (floats)(mask & (ints)a);
}

INLINE floats magnitude(floats a)
{
    return (floats)((ints)a & INT32_MAX);
}

INLINE floats with_sign_of(floats sign, floats a)
{
    return (floats)(((ints)sign & INT32_MIN) | (ints)magnitude(a));
}

INLINE floats maximum(floats a, floats b)
{
    return choose((a > b) | is_nan(a), a, b);
}

INLINE floats minimum(floats a, floats b)
{
    return choose((a < b) | is_nan(a), a, b);
}

INLINE floats at_most(floats a, float limit)
{
    return strict_min(a, splat(limit));
}

INLINE floats round_even(floats a)
{
    return choose(magnitude(a) < 0x1p23F, with_sign_of(a, magnitude(a) + 0x1p23F - 0x1p23F), a);
}

INLINE floats round_down(floats a)
{
    floats nearest = round_even(a);
    return nearest - only_where(nearest > a, splat(1));
}

/* The highest power comes first. */
#define POLYNOMIAL(x, ...) \
    polynomial(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

INLINE floats polynomial(floats x, const float *coefficients, size_t count)
{
    floats sum = splat(coefficients[0]);
    UNROLLED
    for (size_t i = 1; i < count; i++)
        sum = fused(sum, x, splat(coefficients[i]));
    return sum;
}

INLINE floats power_of_two(words exponent)
{
    return (floats)((exponent + 127) << 23);
}

/* Finds exp(x + tail) as 2^exponent * (1 + result), by Taylor's series. */
INLINE floats exp_parts(floats x, floats tail, ints *exponent)
{
    floats rounded = fused(x, splat(LOG2_E), splat(ROUNDER)), n = rounded - ROUNDER;
    floats r = fused(n, splat(-LN2_HIGH), x) + fused(n, splat(-LN2_LOW), tail);
    *exponent = (ints)((words)rounded - (words)splat(ROUNDER));
    return fused(r * r, POLYNOMIAL(r, 1 / 5040.0F, 1 / 720.0F, 1 / 120.0F, 1 / 24.0F, 1 / 6.0F, 0.5F), r);
}

/* Scaling in two steps reaches the subnormals and infinity. */
INLINE floats exp_of_sum(floats x, floats tail)
{
    ints n;
    floats fraction = exp_parts(-at_most(-at_most(x, 89), 105), tail, &n);
    return (fraction + 1) * power_of_two((words)(n >> 1)) * power_of_two((words)(n - (n >> 1)));
}

/* The same for x <= 0, with fewer steps: 2^64 times the result is a normal number. */
INLINE floats exp_of_small_sum(floats x, floats tail)
{
    ints n;
    floats fraction = exp_parts(strict_max(x, splat(-105)), tail, &n);
    floats scale = power_of_two((words)n + 64);
    return fused(fraction, scale, scale) * 0x1p-64F;
}

INLINE floats exponential(floats x)
{
    return exp_of_sum(x, splat(0));
}

/* For |x| < 80. */
INLINE floats exp_minus_one(floats x)
{
    ints n;
    floats fraction = exp_parts(x, splat(0), &n), scale = power_of_two((words)n);
    return fused(fraction, scale, scale - 1);
}

/* For softmax: x <= 0, and what would be subnormal is 0. The polynomial is a minimax fit of 2^r. */
INLINE floats exp_of_negative(floats x)
{
    floats rounded = fused(x, splat(LOG2_E), splat(ROUNDER + 127));
    floats r = fused(x, splat(LOG2_E), (ROUNDER + 127) - rounded);
    return only_where(~(x < -87.5F), POLYNOMIAL(r, 0.00132647424F, 0.00967151765F, 0.0555073358F,
                                                0.240222424F, 0.693147004F, 1) *
                                         (floats)((words)rounded << 23));
}

/* ln((1 + s) / (1 - s)) - 2s, for |s| <= 1/3. */
INLINE floats log_series_tail(floats s)
{
    floats z = s * s;
    return s * z * POLYNOMIAL(z, 2 / 15.0F, 2 / 13.0F, 2 / 11.0F, 2 / 9.0F, 2 / 7.0F, 2 / 5.0F, 2 / 3.0F);
}

/* ln |x|. The result plus `tail` has the 30 bits that pow needs. */
INLINE floats log_of_magnitude(floats x, floats *tail)
{
    const int32_t root_half = 0x3f3504f3;
    x = magnitude(x);
    ints is_subnormal = x < 0x1p-126F, bits = (ints)choose(is_subnormal, x * 0x1p23F, x) - root_half;
    floats exponent = __builtin_convertvector((bits >> 23) - (is_subnormal & 23), floats);
    floats f = (floats)((bits & 0x7fffff) + root_half) - 1;
    floats inverse = 1 / (f + 2), s = f * inverse, s_error = fused(-s, f, f - (s + s)) * inverse;
    floats whole = exponent * LN2_HIGH, high = whole + (s + s);
    floats low = (whole - high) + (s + s) + fused(exponent, splat(LN2_LOW), log_series_tail(s)) +
                 s_error * fused(s + s, s, splat(2));
    floats sum = high + low;
    *tail = (high - sum) + low;
    return choose(x == 0, splat(-INFINITY), choose(x < INFINITY, sum, x));
}

INLINE floats logarithm(floats x)
{
    floats tail;
    return choose(x < 0, splat(NAN), log_of_magnitude(x, &tail));
}

INLINE floats power(floats x, floats y)
{
    floats tail, log = log_of_magnitude(x, &tail);
    ints is_one = (y == 0) | (x == 1) | ((x == -1) & ~is_nan(y));
    floats product = only_where(~is_one, y * log);
    tail = only_where(~is_one & (magnitude(product) < 105), fused(y, tail, fused(y, log, -product)));
    ints is_whole = round_even(y) == y, is_odd = is_whole & (round_even(y * 0.5F) != y * 0.5F);
    floats result = with_sign_of(only_where(is_odd, x), exp_of_sum(product, tail));
    return choose((x < 0) & (x > -INFINITY) & ~is_whole, splat(NAN), result);
}

INLINE floats sigmoid(floats x)
{
    floats small = exp_of_small_sum(-magnitude(x), splat(0));
    return choose(x < 0, small, splat(1)) / (small + 1);
}

INLINE floats softplus(floats x)
{
    floats small = exponential(-magnitude(x)), ratio = small / fused(small, splat(0.5F), splat(1));
    return only_where(x > 0, x) + (ratio + log_series_tail(ratio * 0.5F));
}

INLINE floats hyperbolic_tangent(floats x)
{
    floats grown = exp_minus_one(at_most(magnitude(x), 10) * 2);
    return with_sign_of(x, grown / (grown + 2));
}

/* The polynomial is a minimax fit of ln(erfc a) / a on [0, 4], weighted by its effect on erf. */
INLINE floats error_function(floats x)
{
    floats a = at_most(magnitude(x), 4);
    return with_sign_of(x, exp_minus_one(a * POLYNOMIAL(a, -4.07031876e-05F, 0.000380964979F, -0.00125164283F,
                                                        -0.000205864446F, 0.0193218254F, -0.102814451F,
                                                        -0.636616468F, -1.12837923F)));
}

/* The polynomial is a minimax fit of the relative error of erfc(a) exp(a^2) / t, up to where erfc underflows.
 */
INLINE floats complementary_error_function(floats x)
{
    floats a = at_most(magnitude(x), 11), square = a * a, t = 1 / fused(a, splat(0.4F), splat(1));
    floats tail = t *
                  POLYNOMIAL(t, 0.0414324254F, -0.141198575F, 0.085819684F, 0.0858498737F, 0.0812301561F,
                             0.192759827F, 0.202051088F, 0.22642F, 0.225635603F) *
                  exp_of_small_sum(-square, fused(-a, a, square));
    return choose(x < 0, 2 - tail, tail);
}
