/* --quantize w8a8: its results against the float reference, and its choices. */
#include <math.h>

#include "compiler/front/tensor_file.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

#define X "input x: f16[M, 96]\n"
#define W "weight w: f16[96, 70] = random(1, 0.3)\n"
#define V "weight v: f16[200, 96] = random(2, 0.3)\n"

static const struct rcc_graph *graph_of(struct rcc_ctx *ctx, const char *text, int rows)
{
    return test_graph_text(ctx, "layers.rcg", rcc_format(&ctx->arena, "dim M = %d\n%s", rows, text));
}

static struct rcc_options w8a8(void)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.quantize.is_on = true;
    return options;
}

static struct rcc_options calibrated(struct rcc_ctx *ctx, const struct rcc_tensor *samples)
{
    struct rcc_options options = w8a8();
    const char *path = rcc_format(&ctx->arena, "%s/samples.npy", test_temp_dir());
    assert_true(rcc_write_npy(ctx, path, samples));
    RCC_PUSH(&ctx->arena, &options.quantize.samples, (struct rcc_sample_file){"x", path});
    return options;
}

static struct test_build build(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_options options)
{
    struct test_build built;
    if (!test_try_build(ctx, graph, options, &built))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
    return built;
}

/* The largest relative error of a row of any output. A row of zeros must be exact. */
static double worst_error(struct rcc_ctx *ctx, const struct test_build *built,
                          const struct rcc_tensor *inputs)
{
    struct rcc_tensor *expected = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, built->graph->outputs.count);
    assert_true(rcc_reference_run(ctx, built->graph, inputs, NULL, expected));
    const struct rcc_tensor *actual = test_run(ctx, test_strict_simulator(ctx, 1), built, inputs).outputs;
    double worst = 0;
    for (size_t o = 0; o < built->graph->outputs.count; o++) {
        int64_t cols = expected[o].shape.dims[expected[o].shape.rank - 1];
        for (int64_t first = 0; first < rcc_shape_elements(&expected[o].shape); first += cols) {
            double error = 0, energy = 0;
            for (int64_t i = first; i < first + cols; i++) {
                double value = rcc_load_real(expected[o].dtype, expected[o].data, i);
                error += pow(rcc_load_real(actual[o].dtype, actual[o].data, i) - value, 2);
                energy += value * value;
            }
            assert_false(isnan(error));
            worst = error == 0 ? worst : fmax(worst, sqrt(error / energy));
        }
    }
    return worst;
}

static void scale_elements(struct rcc_tensor *x, int64_t first, int64_t step, int64_t end, double factor)
{
    for (int64_t i = first; i < end; i += step)
        rcc_store_real(x->dtype, x->data, i, rcc_load_real(x->dtype, x->data, i) * factor);
}

static void layers_of_every_form_match_the_reference(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        size_t int8_layers, kept;
    } cases[] = {
        {X W "output y = x @ w\n", 1, 0},
        {X V "output y = matmul(x, transpose(v), out=f32) * 0.125\n", 1, 0},
        {X W V "output y = x @ w\noutput z = silu(x @ transpose(v)) @ v\n", 3, 0},
        {X V "output y = x @ transpose(slice(v, axis=0, start=150, end=20, step=-2))\n", 1, 0},
        {"input x: f32[2, M, 96]\n" W "output y = x @ cast(w, to=f32)\n", 1, 0},
        {"input x: bf16[96]\nweight w: bf16[96, 40] = random(1, 9)\noutput y = matmul(x, w, out=f32)\n", 1,
         0},
        {X V "output y = v @ transpose(x)\noutput z = x @ transpose(v)\n", 1, 1},
        {X "weight w: f16[2, 96, 40] = random(1, 1)\noutput y = x @ w\n", 0, 1},
    };
    for (size_t i = 0; i < 2 * RCC_COUNT(cases); i++) {
        struct rcc_ctx ctx = {0};
        struct rcc_options options = w8a8();
        options.optimise = i % 2;
        struct test_build built = build(&ctx, graph_of(&ctx, cases[i / 2].text, 13), options);
        assert_int_equal(built.compilation.quantization->int8_layers, cases[i / 2].int8_layers);
        assert_int_equal(built.compilation.quantization->kept.count, cases[i / 2].kept);
        assert_true(worst_error(&ctx, &built, test_random_inputs(&ctx, built.graph, i)) < 0.02);
        rcc_arena_free(&ctx.arena);
    }
}

/* The rewrite recurses once for each view, so a chain past the limit stays in floats. */
static void weights_are_followed_through_a_bounded_number_of_views(void **state)
{
    (void)state;
    for (int views = 64; views <= 65; views++) {
        struct rcc_ctx ctx = {0};
        const char *text = X "weight w0: f16[96, 200] = random(1, 0.3)\n";
        for (int i = 1; i <= views; i++)
            text = rcc_format(&ctx.arena, "%sw%d = slice(w%d, axis=1, start=1, end=%d)\n", text, i, i - 1,
                              201 - i);
        text = rcc_format(&ctx.arena, "%soutput y = x @ w%d\n", text, views);
        struct test_build built = build(&ctx, graph_of(&ctx, text, 4), w8a8());
        assert_int_equal(built.compilation.quantization->int8_layers, views == 64);
        assert_true(worst_error(&ctx, &built, test_random_inputs(&ctx, built.graph, 1)) < 0.02);
        rcc_arena_free(&ctx.arena);
    }
}

static void each_row_has_its_own_scale(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct test_build built = build(&ctx, graph_of(&ctx, X W "output y = x @ w\n", 4), w8a8());
    struct rcc_tensor *x = test_random_inputs(&ctx, built.graph, 1);
    static const double factors[] = {0, 1e-3, 1, 3e3};
    for (int64_t row = 0; row < 4; row++)
        scale_elements(x, row * 96, 1, (row + 1) * 96, factors[row]);
    double error = worst_error(&ctx, &built, x);
    assert_true(error > 0.002 && error < 0.01);
    rcc_arena_free(&ctx.arena);
}

static bool stores_floats_of(const struct test_build *built, int64_t elements)
{
    const struct rcc_schedule *schedule = built->compilation.schedule;
    for (size_t i = 0; i < schedule->constants.count; i++) {
        const struct rcc_constant *source = schedule->constants.items[i].source;
        if (rcc_dtypes[source->dtype].is_float && rcc_shape_elements(&source->shape) == elements)
            return true;
    }
    return false;
}

static void a_tied_embedding_is_in_int8_for_both_users_or_neither(void **state)
{
    (void)state;
    for (int is_strict = 0; is_strict < 2; is_strict++) {
        struct rcc_ctx ctx = {0};
        struct rcc_options options = w8a8();
        options.quantize.error_budget = is_strict ? 0.01 : 0;
        struct test_build built = build(
            &ctx,
            graph_of(&ctx, "input ids: i32[3]\n" V "output h = gather(v, ids)\noutput y = h @ transpose(v)\n",
                     1),
            options);
        assert_int_equal(built.compilation.quantization->kept.count, is_strict);
        assert_int_equal(stores_floats_of(&built, INT64_C(200) * 96), is_strict);
        assert_true(worst_error(&ctx, &built,
                                &(struct rcc_tensor){RCC_I32, {1, {3}}, (int32_t[]){199, 0, 31}}) < 0.01);
        rcc_arena_free(&ctx.arena);
    }
}

static struct rcc_tensor *with_outliers(struct rcc_ctx *ctx, const struct rcc_graph *graph, uint64_t seed)
{
    struct rcc_tensor *x = test_random_inputs(ctx, graph, seed);
    scale_elements(x, 5, 96, rcc_shape_elements(&x->shape), 100);
    return x;
}

/* The weights ignore the channel that holds the outliers, which is what makes them harmful. */
static void smoothing_removes_the_error_of_outliers(void **state)
{
    (void)state;
    static const char *const operands[] = {"x", "rmsnorm(x, g)", "layernorm(x, g, g * 0.01)"};
    for (size_t i = 0; i < RCC_COUNT(operands); i++) {
        struct rcc_ctx ctx = {0};
        const char *mask = "1, 1, 1, 1, 1, 0.01";
        for (int k = 6; k < 96; k++)
            mask = rcc_format(&ctx.arena, "%s, 1", mask);
        const struct rcc_graph *graph =
            graph_of(&ctx,
                     rcc_format(&ctx.arena,
                                X V "weight g: f16[96] = random(3, 1)\nweight mask: f16[96] = [%s]\noutput y "
                                    "= %s @ transpose(v * mask)\n",
                                mask, operands[i]),
                     64);
        struct test_build plain = build(&ctx, graph, w8a8());
        struct test_build smoothed = build(&ctx, graph, calibrated(&ctx, with_outliers(&ctx, graph, 1)));
        const struct rcc_tensor *unseen = with_outliers(&ctx, graph, 2);
        assert_int_equal(smoothed.compilation.quantization->smoothed_layers, 1);
        assert_true(worst_error(&ctx, &smoothed, unseen) < worst_error(&ctx, &plain, unseen) / 3);
        rcc_arena_free(&ctx.arena);
    }
}

static int count_requantising_matmuls(const struct test_build *built)
{
    int count = 0;
    for (size_t i = 0; i < built->compilation.kernels->kernels.count; i++) {
        const struct rcc_kernel *kernel = built->compilation.kernels->kernels.items[i];
        count += kernel->kind == RCC_KERNEL_MATMUL && kernel->c.storage->dtype == RCC_I8;
    }
    return count;
}

static void static_scales_chain_layers_unless_rows_differ_in_size(void **state)
{
    (void)state;
    for (int rows_differ = 0; rows_differ < 2; rows_differ++) {
        struct rcc_ctx ctx = {0};
        const struct rcc_graph *graph =
            graph_of(&ctx,
                     X "weight a: f16[96, 64] = random(1, 0.3)\nweight b: f16[64] = random(2, 0.5)\n"
                       "weight c: f16[64, 64] = random(3, 0.3)\noutput y = relu(x @ a + b) @ c\n",
                     1024);
        struct rcc_tensor *samples = test_random_inputs(&ctx, graph, 1);
        scale_elements(samples, 0, 1, 96, rows_differ ? 30 : 1);
        struct test_build built = build(&ctx, graph, calibrated(&ctx, samples));
        assert_int_equal(built.compilation.quantization->static_layers, rows_differ ? 0 : 2);
        assert_int_equal(count_requantising_matmuls(&built), !rows_differ);
        assert_true(worst_error(&ctx, &built, test_random_inputs(&ctx, graph, 2)) < 0.04);
        rcc_arena_free(&ctx.arena);
    }
}

static void the_budget_is_met_by_the_real_error(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph = graph_of(&ctx, X V "output y = x @ transpose(v)\n", 32);
    const struct rcc_tensor *x = test_random_inputs(&ctx, graph, 1);
    struct rcc_options options = calibrated(&ctx, x);
    struct test_build built = build(&ctx, graph, options);
    double worst = worst_error(&ctx, &built, x);
    options.quantize.error_budget = worst;
    assert_int_equal(build(&ctx, graph, options).compilation.quantization->kept.count, 0);
    options.quantize.error_budget = 0.75 * worst;
    assert_int_equal(build(&ctx, graph, options).compilation.quantization->kept.count, 1);
    rcc_arena_free(&ctx.arena);
}

static void entry_points_share_calibrated_weights(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const char *text = X W V "output y = x @ w\noutput z = x @ transpose(v)\n";
    struct rcc_named_graph graphs[] = {{"tall", graph_of(&ctx, text, 32)}, {"flat", graph_of(&ctx, text, 1)}};
    struct rcc_options options = calibrated(&ctx, with_outliers(&ctx, graphs[0].graph, 1));
    struct rcc_compilation one, both;
    assert_true(rcc_compile(&ctx, graphs, 1, &options, &one) &&
                rcc_compile(&ctx, graphs, 2, &options, &both));
    assert_int_equal(both.quantization->smoothed_layers, 2);
    assert_int_equal(both.schedule->constants.count, one.schedule->constants.count);
    rcc_arena_free(&ctx.arena);
}

static void quantized_constants_read_at_any_step(void **state)
{
    (void)state;
    struct rcc_arena arena = {0};
    float values[] = {0.5F, 0.75F, 1, -2.5F, -64.5F, 13};
    static const int8_t expected[] = {0, 2, 10, -2, -127, 127};
    const struct rcc_constant *constant = rcc_constant_quantized(
        &arena, rcc_constant_of_tensor(&arena, &(struct rcc_tensor){RCC_F32, {2, {2, 3}}, values}),
        (struct rcc_factors){(double[]){1, 2, 10}, 3, 1});
    for (int64_t step = -5; step <= 5; step += step == -1 ? 2 : 1) {
        int64_t first = step < 0 ? 5 : 0, count = 1 + 5 / (step < 0 ? -step : step), read[6];
        rcc_constant_read_integers(constant, first, step, count, read);
        for (int64_t i = 0; i < count; i++)
            assert_int_equal(read[i], expected[first + i * step]);
    }
    rcc_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(layers_of_every_form_match_the_reference),
        cmocka_unit_test(weights_are_followed_through_a_bounded_number_of_views),
        cmocka_unit_test(each_row_has_its_own_scale),
        cmocka_unit_test(a_tied_embedding_is_in_int8_for_both_users_or_neither),
        cmocka_unit_test(smoothing_removes_the_error_of_outliers),
        cmocka_unit_test(static_scales_chain_layers_unless_rows_differ_in_size),
        cmocka_unit_test(the_budget_is_met_by_the_real_error),
        cmocka_unit_test(entry_points_share_calibrated_weights),
        cmocka_unit_test(quantized_constants_read_at_any_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
