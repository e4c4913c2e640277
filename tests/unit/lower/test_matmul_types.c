/* Matmuls of integers and bf16, and their requantisation, from text to results. */
#include <math.h>

#include "ir/base/numbers.h"
#include "ir/schedule/recipes.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

/* Ends with the definition of `s`, the product. */
static const char *product(struct rcc_ctx *ctx, const char *in, const char *out, int m, int k, int n,
                           int range)
{
    return rcc_format(
        &ctx->arena,
        "dim N = %d\ninput x: %s[%d, %d]\nweight w: %s[%d, N] = random(1, %d)\ns = matmul(x, w, out=%s)\n", n,
        in, m, k, in, k, range, out);
}

static struct test_build build_with(struct rcc_ctx *ctx, const char *start, const char *rest)
{
    return test_build_text(ctx, rcc_format(&ctx->arena, "%s%s\n", start, rest), RCC_DEFAULT_OPTIONS);
}

static struct rcc_distance distance_of(struct rcc_ctx *ctx, const struct test_build *build)
{
    return test_distance_from_reference(ctx, build, test_random_inputs(ctx, build->graph, 1));
}

static const struct rcc_task *first_matmul(const struct test_build *build)
{
    const struct rcc_task *task = test_first_task(build, RCC_KIND_CONV);
    assert_non_null(task);
    return task;
}

static bool is_fused(const struct test_build *build)
{
    return first_matmul(build)->epilogue.requant.multiplier != 0;
}

static void fill(const struct rcc_tensor *tensor, int64_t first, int64_t step, int64_t count, double value)
{
    for (int64_t i = 0; i < count; i++)
        rcc_store_real(tensor->dtype, tensor->data, first + i * step, value);
}

static void integer_products_are_exact(void **state)
{
    static const struct {
        const char *in, *out;
        int m, k, n, range;
        enum rcc_dtype task_out;
    } cases[] = {
        {"i8", "i8", 40, 64, 50, 1, RCC_I32},      {"i8", "i8", 96, 512, 64, 1, RCC_I8},
        {"i8", "i8", 5, 200, 33, 1, RCC_I32},      {"i8", "i16", 96, 512, 64, 16, RCC_I16},
        {"i8", "i16", 5, 700, 33, 16, RCC_I32},    {"i4", "i32", 1, 300, 70, 8, RCC_I16},
        {"i4", "i32", 21, 1000, 130, 8, RCC_I16},  {"i4", "i16", 7, 64, 64, 8, RCC_I16},
        {"i16", "i32", 9, 100, 20, 1000, RCC_I32}, {"i16", "i32", 120, 1024, 40, 32767, RCC_I32},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        const char *text =
            product(*state, cases[i].in, cases[i].out, cases[i].m, cases[i].k, cases[i].n, cases[i].range);
        struct test_build build = build_with(*state, text, "output s");
        if (distance_of(*state, &build).unequal || first_matmul(&build)->out != cases[i].task_out)
            fail_msg("%sis wrong, or its task writes %s", text, rcc_dtypes[first_matmul(&build)->out].name);
    }
}

/* 512 such terms already overflow the int16 that a task writes. */
static void int4_sums_never_saturate(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (int m = 1; m <= 5; m += 4) {
        struct test_build build =
            build_with(ctx, rcc_format(&ctx->arena, "input a: i4[%d, 5000]\ninput b: i4[5000, 64]\n", m),
                       "output y = a @ b");
        const struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1);
        for (int i = 0; i < 2; i++)
            fill(&inputs[i], 0, 1, rcc_shape_elements(&inputs[i].shape), -8);
        const struct rcc_tensor *y = test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs).outputs;
        assert_int_equal(first_matmul(&build)->in, RCC_I4);
        for (int64_t i = 0; i < rcc_shape_elements(&y->shape); i++)
            assert_int_equal(rcc_load_integer(y->dtype, y->data, i), 5000 * 64);
    }
}

static void bf16_keeps_its_range_and_sums_in_fp32(void **state)
{
    struct test_build build =
        build_with(*state, product(*state, "bf16", "f32", 37, 1500, 70, 1000000), "output s");
    struct rcc_distance distance = distance_of(*state, &build);
    assert_int_equal(first_matmul(&build)->in, RCC_BF16);
    assert_true(!distance.non_finite && distance.relative < 1e-5);
}

static void a_few_long_int8_rows_can_be_folded(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.refused_recipes = RCC_RECIPE_BIT(I8_CUBE) | RCC_RECIPE_BIT(I8_FLAT);
    struct test_build build = test_build_text(
        ctx, rcc_format(&ctx->arena, "%soutput s\n", product(ctx, "i8", "i32", 3, 3584, 2432, 127)), options);
    assert_true(first_matmul(&build)->folds);
    assert_int_equal(distance_of(*state, &build).unequal, 0);
}

static void each_column_has_its_own_scale(void **state)
{
    enum { M = 4, K = 128, N = 128, ZEROS = 5, LOWEST = 77 };
    struct rcc_ctx *ctx = *state;
    struct test_build build =
        build_with(ctx, "input x: i8[4, 128]\ninput w: i8[128, 128]\ninput scale: f32[128]\n",
                   "output sums = x @ w\noutput y = dequantize(sums, scale)");
    const struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1);
    fill(&inputs[0], 0, 1, K, -128);
    fill(&inputs[1], ZEROS, N, K, 0);
    fill(&inputs[1], LOWEST, N, K, -128);
    const struct rcc_tensor *outputs = test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs).outputs;
    const int8_t *x = inputs[0].data, *w = inputs[1].data;
    const int32_t *sums = outputs[0].data;
    const float *scale = inputs[2].data, *y = outputs[1].data;
    for (int i = 0; i < M * N; i++) {
        int32_t sum = 0;
        for (int k = 0; k < K; k++)
            sum += x[i / N * K + k] * w[k * N + i % N];
        assert_int_equal(sums[i], sum);
        assert_true(y[i] == (float)sum * scale[i % N]);
    }
    assert_int_equal(sums[LOWEST], 2097152);
    assert_true(y[ZEROS] == 0);
}

#define FOUR_TIMES(list) list ", " list ", " list ", " list
#define STEPS "weight t: f32[32] = [" FOUR_TIMES("1, 2, 3, 0.5, 0, 1.25, 0.0078125, 1.000244140625") "]\n"
#define BIAS "weight b: i32[N] = random(2, 3000)\n"

/* Small weights and coarse scales make many ties. */
static void representable_scales_are_exact(void **state)
{
    static const struct {
        int m, k, n;
        const char *rest;
        enum rcc_form form;
    } cases[] = {
        {96, 512, 70, "output y = quantize(dequantize(s, 0.1), 6.4)", RCC_FLAT},
        {96, 500, 512, "output y = quantize(relu(dequantize(s, 3)), 128)", RCC_CUBE},
        {200, 45, 70, "output y = quantize(dequantize(s, 1), 16)", RCC_CUBE},
        {200, 96, 400, BIAS "output y = quantize(relu(dequantize(b + s, 0.75)), 32)", RCC_CUBE},
        {700, 64, 32, STEPS "output y = quantize(dequantize(s, t), 32)", RCC_CUBE},
        {200, 64, 64, BIAS "output y = quantize(dequantize(s + b, 0.25) + 1.75, 8)", RCC_CUBE},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct test_build build = build_with(
            *state, product(*state, "i8", "i32", cases[i].m, cases[i].k, cases[i].n, 3), cases[i].rest);
        if (!is_fused(&build) || distance_of(*state, &build).unequal)
            fail_msg("%s\nis %s", cases[i].rest, is_fused(&build) ? "wrong" : "not fused");
        if (first_matmul(&build)->a.form != cases[i].form)
            fail_msg("%s\nhas another form", cases[i].rest);
        assert_int_equal(rcc_column_bytes(&first_matmul(&build)->epilogue) > 0, cases[i].form == RCC_CUBE);
    }
}

static void batches_are_requantised(void **state)
{
    static const char *const operands[] = {"input x: i8[3, 70, 64]\ninput w: i8[64, 40]\n",
                                           "input x: i8[2, 1, 70, 64]\ninput w: i8[3, 64, 40]\n"};
    for (size_t i = 0; i < RCC_COUNT(operands); i++) {
        struct test_build build =
            build_with(*state, operands[i], "output y = quantize(relu(dequantize(x @ w, 1)), 1024)");
        assert_true(is_fused(&build));
        assert_int_equal(distance_of(*state, &build).unequal, 0);
    }
}

#define SCALES "0.0011, 0.0023, 0.0008, 0.0019"

static void other_scales_err_only_beside_a_tie(void **state)
{
    static const float scales[] = {0.0011F, 0.0023F, 0.0008F, 0.0019F};
    struct rcc_ctx *ctx = *state;
    const char *start = product(ctx, "i8", "i32", 1000, 96, 32, 127);
    struct test_build exact = build_with(ctx, start, "output s");
    struct test_build fused =
        build_with(ctx, start,
                   "weight t: f32[32] = [" FOUR_TIMES(
                       SCALES ", " SCALES) "]\noutput y = quantize(dequantize(s, t), 1.3)");
    assert_true(is_fused(&fused));
    const struct rcc_tensor *inputs = test_random_inputs(ctx, exact.graph, 1);
    const int32_t *sums = test_run(ctx, test_strict_simulator(ctx, 1), &exact, inputs).outputs->data;
    const int8_t *y = test_run(ctx, test_strict_simulator(ctx, 1), &fused, inputs).outputs->data;
    for (int i = 0; i < 1000 * 32; i++) {
        double value = fmin(fmax(sums[i] * (double)scales[i % 4] / 1.3F, -128), 127);
        assert_true(fabs(y[i] - value) <= 0.5 + 1e-4 * fabs(value));
    }
}

static void nothing_is_fused_at_o0(void **state)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    for (int optimise = 0; optimise < 2; optimise++) {
        options.optimise = optimise;
        struct test_build build = test_build_text(
            *state,
            "input x: i8[500, 64]\ninput w: i8[64, 64]\noutput y = quantize(dequantize(x @ w, 1), 1024)\n",
            options);
        assert_int_equal(is_fused(&build), optimise);
        assert_int_equal(distance_of(*state, &build).unequal, 0);
    }
}

static void what_a_task_cannot_hold_stays_on_the_host(void **state)
{
    static const struct {
        int k;
        const char *rest;
    } cases[] = {
        {64, "weight t: f32[N] = [" FOUR_TIMES(
                 FOUR_TIMES("1, 0.0013")) "]\noutput y = quantize(dequantize(s, t), 16)"},
        {64, "output y = quantize(dequantize(s, 1) + 0.25, 16)"},
        {64, "output y = quantize(relu(dequantize(s, 1)), -16)"},
        {64, "output y = quantize(dequantize(s + 2147483647, 1), 33554432)"},
        {64, "weight t: f32[600, 1] = random(3)\noutput y = quantize(dequantize(s, t), 16)"},
        {64, "d = dequantize(s, 1)\noutput y = quantize(d, 16) + quantize(d, 32)"},
        {1400, BIAS "output y = quantize(dequantize(s + b, 1), 64)"},
        {4200, "output y = quantize(dequantize(s, 1), 256)"},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct test_build build =
            build_with(*state, product(*state, "i8", "i32", 600, cases[i].k, 32, 3), cases[i].rest);
        if (is_fused(&build) || distance_of(*state, &build).unequal)
            fail_msg("%s\nis %s", cases[i].rest, is_fused(&build) ? "fused" : "wrong");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(integer_products_are_exact),
        TEST_WITH_CTX(int4_sums_never_saturate),
        TEST_WITH_CTX(bf16_keeps_its_range_and_sums_in_fp32),
        TEST_WITH_CTX(a_few_long_int8_rows_can_be_folded),
        TEST_WITH_CTX(each_column_has_its_own_scale),
        TEST_WITH_CTX(representable_scales_are_exact),
        TEST_WITH_CTX(batches_are_requantised),
        TEST_WITH_CTX(other_scales_err_only_beside_a_tie),
        TEST_WITH_CTX(nothing_is_fused_at_o0),
        TEST_WITH_CTX(what_a_task_cannot_hold_stays_on_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
