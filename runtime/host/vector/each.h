/* Routines that act on each element of a tile. */
#pragma once

#include "runtime/host/vector/curves.h"

/* `width` elements at a time. Sources that the function ignores are never loaded. */
INLINE void each(const struct rcc_tile_value *out, const struct rcc_tile_value *in, int64_t rows,
                 int64_t cols, int width, floats (*function)(floats, floats, floats))
{
    const struct rcc_tile_value o = *out, a = in[0], b = in[1], c = in[2];
    const int64_t bytes = 4 * width;
    for (int64_t row = 0; row < rows; row++) {
        const uint8_t *x = a.data + row * a.pitch, *y = b.data + row * b.pitch, *z = c.data + row * c.pitch;
        uint8_t *to = o.data + row * o.pitch;
        for (const uint8_t *end = to + 4 * cols; to < end; to += bytes) {
            floats results[RCC_BATCH / LANES];
            UNROLLED
            for (int i = 0; i < width / LANES; i++)
                results[i] =
                    function(load(x + 4 * LANES * i), load(y + 4 * LANES * i), load(z + 4 * LANES * i));
            UNROLLED
            for (int i = 0; i < width / LANES; i++)
                store(to + 4 * LANES * i, results[i]);
            x += a.step * bytes;
            y += b.step * bytes;
            z += c.step * bytes;
        }
    }
}

static inline double modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Reducing a large argument exactly is libm's work, and these ops are too rare to need more speed. */
INLINE floats periodic(enum rcc_opcode opcode, floats a, floats b)
{
    for (int i = 0; i < LANES; i++) {
        double x = a[i];
        a[i] = (float)(opcode == RCC_HOST_SIN ? sin(x) : opcode == RCC_HOST_COS ? cos(x) : modulo(x, b[i]));
    }
    return a;
}

INLINE floats binade(floats a)
{
    return minimum((floats)((ints)a & 0x7f800000), splat(0x1p127F));
}

/* The spare lanes past the end of a row may hold anything, so they are left out. */
static bool is_all_below(const struct rcc_tile_value *in, int64_t rows, int64_t cols, float limit)
{
    ints found = {0};
    for (int64_t row = 0; row < rows; row++) {
        const float *values = (const float *)(in->data + row * in->pitch);
        int64_t col = 0;
        for (; col + LANES <= cols; col += LANES)
            found |= ~(magnitude(load(values + col)) < limit);
        for (; col < cols; col++)
            found[0] |= !(fabsf(values[col]) < limit);
    }
    for (int i = 1; i < LANES; i++)
        found[0] |= found[i];
    return !found[0];
}

#define EACH_ROUTINE(name, width, expression)                                                                \
    INLINE floats name##_lanes(floats a, __attribute__((unused)) floats b, __attribute__((unused)) floats c) \
    {                                                                                                        \
        return expression;                                                                                   \
    }                                                                                                        \
    static void name(const struct rcc_tile_value *out, const struct rcc_tile_value *in, int64_t rows,        \
                     int64_t cols)                                                                           \
    {                                                                                                        \
        each(out, in, rows, cols, width, name##_lanes);                                                      \
    }

EACH_ROUTINE(each_add, RCC_BATCH, a + b)
EACH_ROUTINE(each_sub, RCC_BATCH, a - b)
EACH_ROUTINE(each_mul, RCC_BATCH, (a * b))
EACH_ROUTINE(each_mul_add, RCC_BATCH, (a * b) + c)
EACH_ROUTINE(each_div, RCC_GROUP, a / b)
EACH_ROUTINE(each_max, RCC_BATCH, maximum(a, b))
EACH_ROUTINE(each_min, RCC_BATCH, minimum(a, b))
EACH_ROUTINE(each_neg, RCC_BATCH, -a)
EACH_ROUTINE(each_abs, RCC_BATCH, magnitude(a))
EACH_ROUTINE(each_equal, RCC_GROUP, only_where(a == b, splat(1)))
EACH_ROUTINE(each_less, RCC_GROUP, only_where(a < b, splat(1)))
EACH_ROUTINE(each_less_equal, RCC_GROUP, only_where(a <= b, splat(1)))
EACH_ROUTINE(each_select, RCC_GROUP, choose(a == 0, c, b))
EACH_ROUTINE(each_round, RCC_GROUP, round_even(a))
EACH_ROUTINE(each_floor, RCC_GROUP, round_down(a))
EACH_ROUTINE(each_sqrt, RCC_GROUP, square_root(a))
EACH_ROUTINE(each_pow, LANES, power(a, b))
EACH_ROUTINE(each_mod, LANES, periodic(RCC_HOST_MOD, a, b))
EACH_ROUTINE(each_sin, LANES, periodic(RCC_HOST_SIN, a, a))
EACH_ROUTINE(each_cos, LANES, periodic(RCC_HOST_COS, a, a))
EACH_ROUTINE(each_log, LANES, logarithm(a))
EACH_ROUTINE(each_softplus, LANES, softplus(a))
EACH_ROUTINE(each_exp, RCC_BATCH, exponential(a))
EACH_ROUTINE(each_sigmoid, RCC_BATCH, sigmoid(a))
EACH_ROUTINE(each_tanh, RCC_BATCH, hyperbolic_tangent(a))
EACH_ROUTINE(each_erf, RCC_BATCH, error_function(a))
EACH_ROUTINE(each_erfc, RCC_BATCH, complementary_error_function(a))
EACH_ROUTINE(each_silu_mul, RCC_BATCH, (a * sigmoid(a) * b))
EACH_ROUTINE(each_gelu_mul, RCC_BATCH, (a * (complementary_error_function(a * (float)-M_SQRT1_2) * 0.5F) * b))
EACH_ROUTINE(each_binade, LANES, binade(a))
EACH_ROUTINE(each_same, RCC_BATCH, a)
EACH_ROUTINE(each_add_i32, RCC_BATCH, (floats)add_saturating((ints)a, (ints)b))
