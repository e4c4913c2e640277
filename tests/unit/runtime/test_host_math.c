/* The host's curves and row functions, against libm in double precision. */
#include "tests/support/support.h"

#include <string.h>

#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/host_builder.h"

enum { HALVES = 65536, INPUTS = 2 * HALVES };

static float x[INPUTS], y[INPUTS], out[INPUTS];
static uint64_t digest;

/* Runs one instruction over x and y as a single row, on both instruction sets. */
static void run(int opcode, int64_t count, float real)
{
    struct builder *b = build_begin(2, (int64_t[]){1, count});
    int first = build_load(b, build_dense(b, RCC_F32)), second = build_load(b, build_dense(b, RCC_F32));
    int value = build(b, (struct rcc_instruction){
                             .opcode = opcode, .dtype = RCC_F32, .sources = {first, second}, .real = real});
    void *result = build_store(b, build_dense(b, RCC_F32), value);
    memcpy(b->buffers[0], x, count * sizeof *x);
    memcpy(b->buffers[1], y, count * sizeof *y);
    build_run(b, RCC_HOST_ISA_PORTABLE, NULL);
    memcpy(out, result, count * sizeof *out);
    build_run(b, RCC_HOST_ISA_BEST, NULL);
    assert_true(!memcmp(result, (void *)out, count * sizeof *out));
    for (int64_t i = 0; i < count; i++)
        digest = rcc_random_at(digest, rcc_f32_bits(out[i]));
    build_end(b);
}

static void expect_close(int opcode, int64_t at, double want, double ulps, double absolute)
{
    float rounded = (float)want;
    if (isnan(want) ? isnan(out[at])
                    : out[at] == rounded ||
                          (isfinite(rounded) &&
                           fabs(out[at] - want) <= ulps * fmax(fabs(want) * 0x1p-23, 0x1p-149) + absolute))
        return;
    fail_msg("%s(%.9g, %.9g) is %.9g, not %.9g", rcc_opcodes[opcode].name, x[at], y[at], out[at], want);
}

static float random_float(uint64_t seed, int64_t i)
{
    return rcc_f32_from_bits((uint32_t)rcc_random_at(seed, i));
}

static double sigmoid(double a)
{
    return 1 / (1 + exp(-a));
}

static double softplus(double a)
{
    return a > 40 ? a : log1p(exp(a));
}

static void curves_hold_for_every_half_and_across_f32(void **state)
{
    static const struct {
        int opcode;
        double (*function)(double), ulps;
    } curves[] = {{RCC_HOST_EXP, exp, 2},   {RCC_HOST_LOG, log, 1},         {RCC_HOST_TANH, tanh, 3},
                  {RCC_HOST_ERF, erf, 3},   {RCC_HOST_SIGMOID, sigmoid, 3}, {RCC_HOST_SOFTPLUS, softplus, 3},
                  {RCC_HOST_SQRT, sqrt, 0}, {RCC_HOST_ROUND, rint, 0},      {RCC_HOST_FLOOR, floor, 0},
                  {RCC_HOST_ERFC, erfc, 6}};
    (void)state;
    for (int i = 0; i < INPUTS; i++)
        x[i] = i < HALVES ? rcc_f16_to_f32((uint16_t)i) : random_float(1, i);
    for (size_t c = 0; c < RCC_COUNT(curves); c++) {
        run(curves[c].opcode, INPUTS, 0);
        for (int i = 0; i < INPUTS; i++)
            expect_close(curves[c].opcode, i, curves[c].function(x[i]), curves[c].ulps, 0);
    }
}

static void pow_follows_c(void **state)
{
    static const float special[] = {0,      0.5F,     1,     2,        3,   2.5F,
                                    1e-42F, 16777215, 1e30F, INFINITY, NAN, 1.0000001F};
    const int count = 2 * RCC_COUNT(special);
    (void)state;
    for (int i = 0; i < INPUTS; i++) {
        x[i] = i % 2 ? random_float(2, i) : 0.7F + (float)i / INPUTS;
        y[i] = (float)(rcc_random_at(3, i) % 2001) / (i % 2 ? 500 : 4) - (i % 2 ? 2.0F : 250.0F);
        if (i < count * count) {
            x[i] = special[i % count / 2] * (i % 2 ? -1.0F : 1.0F);
            y[i] = special[i / count / 2] * (i / count % 2 ? -1.0F : 1.0F);
        }
    }
    run(RCC_HOST_POW, INPUTS, 0);
    for (int i = 0; i < INPUTS; i++) {
        double want = pow((double)x[i], y[i]);
        expect_close(RCC_HOST_POW, i, want, 4, 0);
        assert_true(isnan(want) || !signbit(want) == !signbit(out[i]));
    }
}

static void expect_norm(int opcode, int count, float eps)
{
    double mean = 0, squares = 0;
    for (int i = 0; i < count && opcode == RCC_HOST_LAYERNORM; i++)
        mean += x[i];
    mean /= count;
    for (int i = 0; i < count; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    run(opcode, count, eps);
    for (int i = 0; i < count; i++)
        expect_close(opcode, i, (x[i] - mean) / sqrt(squares / count + eps), 8, 2e-6);
}

static void expect_softmax(int count)
{
    double top = -INFINITY, sum = 0;
    for (int i = 0; i < count; i++)
        top = fmax(top, x[i]);
    for (int i = 0; i < count; i++)
        sum += exp(x[i] - top);
    run(RCC_HOST_SOFTMAX, count, 0);
    for (int i = 0; i < count; i++)
        expect_close(RCC_HOST_SOFTMAX, i, exp(x[i] - top) / sum, 16, 0);
}

static void rows_hold_at_any_length_and_scale(void **state)
{
    static const int counts[] = {1, 2, 31, 33, 768, 1025, 100000};
    static const float scales[] = {1, 1e-30F, 1e30F};
    (void)state;
    for (size_t c = 0; c < RCC_COUNT(counts); c++) {
        for (size_t s = 0; s < RCC_COUNT(scales); s++) {
            for (int i = 0; i < counts[c]; i++)
                x[i] = ((float)(rcc_random_at(c, i) % 9973) / 999 - 4) * scales[s];
            expect_norm(RCC_HOST_LAYERNORM, counts[c], s ? 0 : 1e-5F);
            expect_norm(RCC_HOST_RMSNORM, counts[c], s ? 0 : 1e-5F);
            expect_softmax(counts[c]);
        }
    }
    for (int i = 0; i < INPUTS; i++)
        x[i] = 1000.1F;
    expect_norm(RCC_HOST_LAYERNORM, 3000, 1e-5F);
    run(RCC_HOST_ROW_SUM, INPUTS, 0);
    expect_close(RCC_HOST_ROW_SUM, 0, (double)x[0] * INPUTS, 4, 0);
}

static void layernorm_survives_an_outlier(void **state)
{
    (void)state;
    for (int i = 0; i < 768; i++)
        x[i] = i == 0 ? 800.0F : i % 2 ? -1.0F : 1.0F;
    run(RCC_HOST_LAYERNORM, 768, 1e-5F);
    expect_close(RCC_HOST_LAYERNORM, 0, 27.678, 0, 1e-3);
    expect_close(RCC_HOST_LAYERNORM, 1, -0.0707, 0, 1e-4);
}

static void softmax_honours_masks(void **state)
{
    static const float masks[] = {-10000, -3.4e38F, NAN, INFINITY, -INFINITY};
    (void)state;
    for (size_t m = 0; m < RCC_COUNT(masks); m++) {
        memcpy(x, (float[]){-20, -21, masks[m], masks[m]}, 4 * sizeof *x);
        expect_softmax(4);
    }
    assert_true(out[2] == 0);
    x[0] = x[1] = -INFINITY;
    run(RCC_HOST_SOFTMAX, 4, 0.25F);
    assert_true(out[0] == 0.25F && out[3] == 0.25F);
    x[1] = NAN;
    expect_softmax(4);
}

/* NEON and AVX2 never run in one process, so they are compared through a digest of all the results above. */
static void every_cpu_gives_the_same_bytes(void **state)
{
    (void)state;
    assert_int_equal(digest, UINT64_C(0x96d6af0d53ba5221));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(curves_hold_for_every_half_and_across_f32),
        cmocka_unit_test(pow_follows_c),
        cmocka_unit_test(rows_hold_at_any_length_and_scale),
        cmocka_unit_test(layernorm_survives_an_outlier),
        cmocka_unit_test(softmax_honours_masks),
        cmocka_unit_test(every_cpu_gives_the_same_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
