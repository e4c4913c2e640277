/* Softmax, norms and reductions, on the NPU and on the host. */
#include <math.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "ir/kernel/kernels.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

struct trial {
    struct test_build build;
    struct rcc_tensor *inputs;
};

static struct trial prepare(struct rcc_ctx *ctx, const char *text)
{
    struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
    return (struct trial){build, test_random_inputs(ctx, build.graph, 1)};
}

static bool uses_host(const struct trial *trial, enum rcc_op op)
{
    const rcc_kernel_list *kernels = &trial->build.compilation.kernels->kernels;
    for (size_t i = 0; i < kernels->count; i++)
        for (size_t j = 0; j < kernels->items[i]->host.fallbacks.count; j++)
            if (kernels->items[i]->host.fallbacks.items[j].node->op == op)
                return true;
    return false;
}

static void set(const struct rcc_tensor *tensor, int64_t index, double value)
{
    rcc_store_real(tensor->dtype, tensor->data, index, value);
}

static double get(const struct rcc_tensor *tensor, int64_t index)
{
    return rcc_load_real(tensor->dtype, tensor->data, index);
}

/* Holds the first output to the reference, and returns it. */
static struct rcc_tensor assert_close(struct rcc_ctx *ctx, const struct trial *trial, double share,
                                      double floor)
{
    struct rcc_tensor wanted;
    assert_true(rcc_reference_run(ctx, trial->build.graph, trial->inputs, NULL, &wanted));
    struct rcc_tensor got =
        test_run(ctx, test_strict_simulator(ctx, 1), &trial->build, trial->inputs).outputs[0];
    for (int64_t i = 0; i < rcc_shape_elements(&got.shape); i++) {
        double a = get(&got, i), b = get(&wanted, i);
        if (a != b && !(fabs(a - b) <= share * fabs(b) + floor))
            fail_msg("element %lld is %g, not %g", (long long)i, a, b);
    }
    return got;
}

/* The clip and the products with an identity are exact, so all the error is the softmax's. */
static struct trial bounded_softmax(struct rcc_ctx *ctx, const char *rows, int cols, int low, int high)
{
    struct trial trial = prepare(ctx, rcc_format(&ctx->arena,
                                                 "dim N = %d\ninput x: f16[%s, N]\ninput same: f16[N, N]\n"
                                                 "output y = softmax(min(max(x @ same, %d), %d)) @ same\n",
                                                 cols, rows, low, high));
    const struct rcc_tensor *x = &trial.inputs[0];
    for (int64_t i = 0; i < rcc_shape_elements(&x->shape); i++) {
        /* One high score among low ones is where the table's floor counts most. */
        int64_t row = i / cols;
        double place = row % 2 ? fabs(get(x, i)) : i % cols == (cols - 1 + 7 * row) % cols;
        set(x, i, low + place * (high - low));
    }
    for (int i = 0; i < cols * cols; i++)
        set(&trial.inputs[1], i, i / cols == i % cols);
    return trial;
}

static void the_chain_keeps_its_bound(void **state)
{
    static const struct {
        const char *rows;
        int cols, low, high;
    } cases[] = {{"64", 64, -30, 30},  {"92", 45, -40, -5}, {"128", 32, -8, 8}, {"420", 10, -22, -20},
                 {"2, 64", 33, -2, 2}, {"21", 197, -9, -5}, {"4", 1024, 20, 24}};
    for (size_t c = 0; c < RCC_COUNT(cases); c++) {
        struct trial trial =
            bounded_softmax(*state, cases[c].rows, cases[c].cols, cases[c].low, cases[c].high);
        if (uses_host(&trial, RCC_OP_SOFTMAX))
            fail_msg("[%s, %d] is on the host", cases[c].rows, cases[c].cols);
        assert_int_equal(trial.build.compilation.kernels->macs,
                         2 * rcc_shape_elements(&trial.inputs[0].shape) * cases[c].cols);
        assert_close(*state, &trial, 1e-2, 4e-6);
    }
}

static void the_tables_floor_does_not_add_up(void **state)
{
    struct trial trial =
        prepare(*state, "input x: f16[64, 64]\ninput same: f16[64, 64]\ninput v: f16[64, 1]\n"
                        "output y = softmax(clip(x @ same, min=-30, max=30)) @ v\n");
    for (int i = 0; i < 64 * 64; i++) {
        set(&trial.inputs[0], i, i % 64 ? -30 : 30);
        set(&trial.inputs[1], i, i / 64 == i % 64);
        set(&trial.inputs[2], i % 64, i % 64 ? 1000 : 0);
    }
    assert_false(uses_host(&trial, RCC_OP_SOFTMAX));
    assert_close(*state, &trial, 0, 0);
}

static void long_rows_few_scores_and_masks_stay_on_the_host(void **state)
{
    struct trial trials[] = {bounded_softmax(*state, "64", 65, -8, 8),
                             bounded_softmax(*state, "63", 64, -8, 8),
                             bounded_softmax(*state, "128", 32, -100, 0)};
    for (size_t i = 0; i < RCC_COUNT(trials); i++) {
        assert_true(uses_host(&trials[i], RCC_OP_SOFTMAX));
        assert_close(*state, &trials[i], 2e-3, 1e-7);
    }
}

static void masked_scores_give_zero(void **state)
{
    static const double masks[] = {-10000, -65504, -3.4e38, -INFINITY}, scores[] = {-20, -21, 5, 5};
    struct rcc_ctx *ctx = *state;
    struct trial trial = prepare(ctx, "input x: f32[2, 4]\ninput m: f32[2, 4]\noutput y = softmax(x + m)\n");
    for (size_t m = 0; m < RCC_COUNT(masks); m++) {
        for (int i = 0; i < 8; i++) {
            set(&trial.inputs[0], i, scores[i % 4]);
            set(&trial.inputs[1], i, i < 2 ? 0 : masks[m]);
        }
        struct rcc_tensor y =
            test_run(ctx, test_strict_simulator(ctx, 1), &trial.build, trial.inputs).outputs[0];
        test_assert_near(get(&y, 0), 0.7311, 1e-3);
        test_assert_near(get(&y, 1), 0.2689, 1e-3);
        assert_true(get(&y, 2) == 0 && get(&y, 3) == 0);
        for (int i = 4; i < 8 && isfinite(masks[m]); i++)
            assert_true(isfinite(get(&y, i)));
    }
}

static void norms_survive_outliers_and_tiny_rows(void **state)
{
    static const char *const forms[] = {
        "output y = layernorm(x)\n",
        ("d = x - reduce_mean(x, keepdims=true)\n"
         "output y = d / sqrt(reduce_mean(pow(d, 2), keepdims=true) + 1e-5)\n"),
    };
    struct rcc_ctx *ctx = *state;
    for (size_t f = 0; f < RCC_COUNT(forms); f++) {
        struct trial trial = prepare(ctx, rcc_format(&ctx->arena, "input x: f16[2, 768]\n%s", forms[f]));
        for (int i = 0; i < 2 * 768; i++)
            set(trial.inputs, i, (i % 2 ? -1 : 1) * (i == 0 ? 800 : i < 768 ? 1 : 1e-4));
        struct rcc_tensor y = assert_close(ctx, &trial, 5e-3, 0);
        test_assert_near(get(&y, 0), 27.678, 0.02);
        test_assert_near(get(&y, 1), -0.0707, 1e-4);
    }
}

static void sums_of_npu_rows_do_not_overflow(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const ends[] = {"reduce_mean(h)", "reduce_sum(h) / 1000", "reduce_sum(h) * 0.001"};
    for (size_t e = 0; e < RCC_COUNT(ends); e++) {
        struct trial trial = prepare(ctx, rcc_format(&ctx->arena,
                                                     "input x: f16[5, 1]\ninput w: f16[1, 100]\n"
                                                     "h = x @ w\noutput y = %s\n",
                                                     ends[e]));
        for (int i = 0; i < 100; i++) {
            set(&trial.inputs[0], i % 5, 60000 - 9000 * (i % 5));
            set(&trial.inputs[1], i, 1 - i / 256.0);
        }
        assert_false(uses_host(&trial, RCC_OP_REDUCE_SUM));
        assert_int_equal(trial.build.compilation.kernels->macs, 500);
        assert_close(ctx, &trial, 2e-3, 0);
    }
}

static void bounded_means_stay_on_the_npu(void **state)
{
    struct trial trial = prepare(*state, "input x: f16[5, 8]\n"
                                         "weight w: f16[8, 7] = random(1)\n"
                                         "output y = reduce_mean(rmsnorm(x) @ w)\n");
    assert_false(uses_host(&trial, RCC_OP_REDUCE_MEAN));
    assert_close(*state, &trial, 2e-3, 2e-3);
}

static void any_axis_and_integers(void **state)
{
    static const char *const floats[] = {"softmax(x, axis=0)", "softmax(x, axis=1)", "reduce_mean(x, axis=0)",
                                         "reduce_max(x, axis=1, keepdims=true)",
                                         "reduce_sum(reshape(x, shape=[-1]))"};
    static const char *const types[] = {"i8", "i16", "i32", "i64"};
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(floats); i++) {
        struct trial trial =
            prepare(ctx, rcc_format(&ctx->arena, "input x: f16[3, 5, 37]\noutput y = %s\n", floats[i]));
        assert_close(ctx, &trial, 1e-3, 1e-5);
    }
    for (size_t i = 0; i < 4 * RCC_COUNT(types); i++) {
        struct trial trial =
            prepare(ctx, rcc_format(&ctx->arena, "input x: %s[9, 70]\noutput y = reduce_%s(x, axis=%zu)\n",
                                    types[i / 4], i & 2 ? "max" : "sum", i & 1));
        assert_close(ctx, &trial, 0, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(the_chain_keeps_its_bound),
        TEST_WITH_CTX(the_tables_floor_does_not_add_up),
        TEST_WITH_CTX(long_rows_few_scores_and_masks_stay_on_the_host),
        TEST_WITH_CTX(masked_scores_give_zero),
        TEST_WITH_CTX(norms_survive_outliers_and_tiny_rows),
        TEST_WITH_CTX(sums_of_npu_rows_do_not_overflow),
        TEST_WITH_CTX(bounded_means_stay_on_the_npu),
        TEST_WITH_CTX(any_axis_and_integers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
