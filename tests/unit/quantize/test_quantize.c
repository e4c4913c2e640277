/* --quantize w8a8: its results against the float reference, and its choices. */
#include <math.h>
#include <string.h>

#include "compiler/files/tensor_file.h"
#include "compiler/reference/random_inputs.h"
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
    options.quantize.scheme = RCC_W8A8;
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
        {"input x: f16[1100]\nweight w: f16[40, 1100] = random(1, 1)\noutput y = x @ transpose(w)\n", 1, 0},
        {"input x: f16[2, M, 700]\nweight w: f16[700, 90] = random(1, 1)\noutput y = x @ slice(w, axis=1, "
         "step=2)\n",
         1, 0},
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

static void a_tied_embedding_is_stored_once_if_int8_is_exact_enough(void **state)
{
    (void)state;
    for (int is_strict = 0; is_strict < 2; is_strict++) {
        struct rcc_ctx ctx = {0};
        struct rcc_options options = w8a8();
        options.quantize.error_budget = is_strict ? 0.015 : 0;
        struct test_build built = build(
            &ctx,
            graph_of(&ctx, "input ids: i32[3]\n" V "output h = gather(v, ids)\noutput y = h @ transpose(v)\n",
                     1),
            options);
        assert_int_equal(built.compilation.quantization->int8_layers, 1);
        assert_int_equal(built.compilation.quantization->float_tables.count, is_strict);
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

/* 96 values for a graph's text: `odd` at the channel that holds the outliers, and ones. */
static const char *ones_but(struct rcc_ctx *ctx, const char *name, double odd)
{
    const char *text = rcc_format(&ctx->arena, "weight %s: f16[96] = [1, 1, 1, 1, 1, %g", name, odd);
    for (int k = 6; k < 96; k++)
        text = rcc_format(&ctx->arena, "%s, 1", text);
    return rcc_format(&ctx->arena, "%s]\n", text);
}

/* The model makes the outliers, and the weights all but ignore them, which is what makes them harmful. */
static void outliers_are_smoothed_without_samples(void **state)
{
    (void)state;
    static const char *const operands[] = {
        "h * loud",
        "rmsnorm(h, loud)",
        "layernorm(h, loud, loud * 0.01)",
        "rmsnorm(slice(h, start=M - 1), loud)",
        "reshape(attention(heads, heads, heads, causal=true), shape=[M, 96]) * loud",
        "reshape(attention(heads, seen, seen, less_equal(range(128), places)), shape=[M, 96]) * loud",
    };
    static const int heights[] = {1, 20, 70};
    for (size_t i = 0; i < RCC_COUNT(operands) * RCC_COUNT(heights); i++) {
        struct rcc_ctx ctx = {0};
        const char *text = rcc_format(
            &ctx.arena,
            "input ids: i32[M]\ninput at: i32[]\nweight table: f16[500, 96] = random(3, 1)\n" V "%s%s"
            "h = gather(table, ids)\nheads = reshape(h, shape=[1, M, 96])\nstate cache: f16[1, 128, 96]\n"
            "seen = update(cache, heads, at, axis=1)\nplaces = reshape(range(M) + at, shape=[M, 1])\n"
            "output y = (%s) @ transpose(v * quiet)\n",
            ones_but(&ctx, "loud", 300), ones_but(&ctx, "quiet", 0.003), operands[i / RCC_COUNT(heights)]);
        struct test_build built = build(&ctx, graph_of(&ctx, text, heights[i % RCC_COUNT(heights)]), w8a8());
        assert_int_equal(built.compilation.quantization->observed.layers, 1);
        assert_int_equal(built.compilation.quantization->smoothed_layers, 1);
        assert_true(worst_error(&ctx, &built, rcc_random_inputs_at(&ctx.arena, built.graph, 77, 0)) < 0.02);
        rcc_arena_free(&ctx.arena);
    }
}

/* As in GPT-2's last layer: a huge term adds the same to each logit, and only their differences count. */
static void a_common_offset_excuses_no_error(void **state)
{
    (void)state;
    for (int is_sliced = 0; is_sliced < 2; is_sliced++) {
        struct rcc_ctx ctx = {0};
        const char *text =
            rcc_format(&ctx.arena,
                       "input ids: i32[M]\nweight table: f32[500, 511] = random(1, 1)\nweight u: f32[511, "
                       "80] = random(2, 0.02)\n"
                       "weight one: f32[1, 1] = [1]\nx = concat(expand(one * 1024, shape=[M, 1]), "
                       "gather(table, ids), axis=1)\n"
                       "w = concat(expand(one / 128, shape=[1, 80]), u)\noutput y = x @ %s - 8\n",
                       is_sliced ? "slice(w, axis=1, start=3, step=2)" : "w");
        struct test_build built = build(&ctx, graph_of(&ctx, text, 16), w8a8());
        assert_int_equal(built.compilation.quantization->split_layers, 1);
        assert_true(worst_error(&ctx, &built, rcc_random_inputs(&ctx.arena, built.graph, 5)) < 0.05);
        rcc_arena_free(&ctx.arena);
    }
}

/* No smoothing helps here: the result is the small difference of large terms. */
static void a_layer_over_the_budget_stays_in_fp16_without_samples(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct test_build built = build(
        &ctx,
        graph_of(&ctx,
                 "input ids: i32[M]\n" V W "h = gather(v, ids)\nweight u: f16[96, 70] = random(5, 0.3)\n"
                 "output y = concat(h + 8, h * 0.5 + 8, axis=1) @ concat(w, -w)\noutput z = h @ u\n",
                 16),
        w8a8());
    assert_int_equal(built.compilation.quantization->int8_layers, 1);
    assert_int_equal(built.compilation.quantization->kept.count, 1);
    assert_non_null(strstr(built.compilation.quantization->kept.items[0].reason, "over the budget"));
    rcc_arena_free(&ctx.arena);
}

/* Each row has its outlier in another channel and of another size, and no sample showed any. */
static void a_layer_on_an_input_withstands_any_outlier(void **state)
{
    (void)state;
    enum { ROWS = 24, K = 2000 };
    for (int i = 0; i < 4; i++) {
        struct rcc_ctx ctx = {0};
        const char *text = rcc_format(&ctx.arena,
                                      "input x: f32[M, 2000]\nweight w: f32[2000, 64] = random(1, 0.1)\n"
                                      "weight e: f32[2000, 1] = random(2, %d)\noutput y = x @ (w * exp(e))\n",
                                      i % 2 * 6);
        const struct rcc_graph *graph = graph_of(&ctx, text, ROWS);
        struct rcc_tensor *samples = test_random_inputs(&ctx, graph, 1),
                          *x = test_random_inputs(&ctx, graph, 2);
        scale_elements(samples, 5, K, (int64_t)ROWS * K, 1e4);
        struct test_build built = build(&ctx, graph, i / 2 ? calibrated(&ctx, samples) : w8a8());
        assert_int_equal(built.compilation.quantization->worst_case.layers, 1);
        for (int64_t row = 0; row < ROWS; row++)
            rcc_store_real(RCC_F32, x->data, row * K + row * 83, pow(1.6, (double)row + 6));
        assert_true(worst_error(&ctx, &built, x) < 0.05);
        rcc_arena_free(&ctx.arena);
    }
}

/* Only token 0 has the outlier, and the samples hold nothing else. */
static void lopsided_samples_do_not_spoil_other_inputs(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const char *text = rcc_format(&ctx.arena,
                                  "input x: i32[M]\n" V W "%sodd = reshape(loud, shape=[1, 96])\n"
                                  "output y = gather(concat(odd, v), x) @ w\n",
                                  ones_but(&ctx, "loud", 3000));
    const struct rcc_graph *graph = graph_of(&ctx, text, 16);
    struct test_build built =
        build(&ctx, graph, calibrated(&ctx, &(struct rcc_tensor){RCC_I32, {1, {16}}, (int32_t[16]){0}}));
    assert_true(worst_error(&ctx, &built, rcc_random_inputs(&ctx.arena, graph, 5)) < 0.015);
    rcc_arena_free(&ctx.arena);
}

static void weights_of_zero_ignore_any_value(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const char *text = rcc_format(
        &ctx.arena, "input x: f32[M, 96]\n" V "%soutput y = x @ transpose(cast(v * used, to=f32))\n",
        ones_but(&ctx, "used", 0));
    struct test_build built = build(&ctx, graph_of(&ctx, text, 4), w8a8());
    struct rcc_tensor *x = test_random_inputs(&ctx, built.graph, 1);
    scale_elements(x, 5, 96, INT64_C(4) * 96, 1e20);
    assert_int_equal(built.compilation.quantization->int8_layers, 1);
    assert_true(worst_error(&ctx, &built, x) < 0.02);
    rcc_arena_free(&ctx.arena);
}

static const struct rcc_graph *two_layers(struct rcc_ctx *ctx, int terms, double first, double second)
{
    const char *text = rcc_format(&ctx->arena,
                                  "input x: f32[M, %d]\nweight a: f32[%d, 64] = random(1, %g)\n"
                                  "weight b: f32[64, 32] = random(2, %g)\noutput y = relu(x @ a) @ b\n",
                                  terms, terms, first, second);
    return graph_of(ctx, text, 8);
}

static void sizes_do_not_matter_with_or_without_samples(void **state)
{
    (void)state;
    static const struct {
        double x, first, second;
    } sizes[] = {{1, 0.2, 0.2},      {1e12, 1e12, 1e-12}, {1e-12, 1e-12, 1e12}, {1e-32, 1e25, 1},
                 {1e34, 1e-32, 1e5}, {1e5, 1e-9, 1e-9},   {1e-9, 1e6, 1e20},    {1e-38, 1e25, 1e5}};
    static const double rows[] = {0, 4, 0.01, 1e3};
    for (size_t i = 0; i < 4 * RCC_COUNT(sizes); i++) {
        struct rcc_ctx ctx = {0};
        int64_t terms = i % 2 ? 64 : 600;
        const struct rcc_graph *graph = two_layers(&ctx, (int)terms, sizes[i / 4].first, sizes[i / 4].second);
        struct rcc_tensor *samples = test_random_inputs(&ctx, graph, 1),
                          *x = test_random_inputs(&ctx, graph, 2);
        scale_elements(samples, 0, 1, 8 * terms, sizes[i / 4].x);
        scale_elements(x, 0, 1, 8 * terms, sizes[i / 4].x);
        for (int64_t row = 0; row < (int64_t)RCC_COUNT(rows); row++)
            scale_elements(x, row * terms, 1, (row + 1) * terms, rows[row]);
        struct test_build built = build(&ctx, graph, i / 2 % 2 ? calibrated(&ctx, samples) : w8a8());
        assert_int_equal(built.compilation.quantization->int8_layers, 2);
        assert_true(worst_error(&ctx, &built, x) < 0.02);
        rcc_arena_free(&ctx.arena);
    }
}

static void what_is_not_finite_shows_in_its_row_alone(void **state)
{
    (void)state;
    static const double wild[] = {NAN, INFINITY, -INFINITY};
    for (int i = 0; i < 4; i++) {
        struct rcc_ctx ctx = {0};
        int64_t terms = i % 2 ? 64 : 600;
        const struct rcc_graph *graph = two_layers(&ctx, (int)terms, 0.2, 0.2);
        struct rcc_tensor *x = test_random_inputs(&ctx, graph, 1);
        struct test_build built = build(&ctx, graph, i / 2 ? calibrated(&ctx, x) : w8a8());
        for (int64_t row = 0; row < 3; row++)
            rcc_store_real(RCC_F32, x->data, row * terms + row * (terms - 1) / 2, wild[row]);
        const struct rcc_tensor *y = test_run(&ctx, test_strict_simulator(&ctx, 1), &built, x).outputs;
        for (int64_t at = 0; at < rcc_shape_elements(&y->shape); at++)
            assert_int_equal(isfinite(rcc_load_real(RCC_F32, y->data, at)) != 0, at / 32 >= 3);
        rcc_arena_free(&ctx.arena);
    }
}

static void an_infinity_keeps_its_sign(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph =
        graph_of(&ctx, "input x: f32[M, 2]\nweight w: f32[2, 2] = [[1, -1], [2, 1]]\noutput y = x @ w\n", 2);
    struct test_build built = build(&ctx, graph, w8a8());
    assert_int_equal(built.compilation.quantization->int8_layers, 1);
    struct rcc_tensor x = {RCC_F32, {2, {2, 2}}, (float[]){INFINITY, 3, 3, -INFINITY}};
    const struct rcc_tensor *y = test_run(&ctx, test_strict_simulator(&ctx, 1), &built, &x).outputs;
    static const float expected[] = {INFINITY, -INFINITY, -INFINITY, -INFINITY};
    assert_memory_equal(y->data, expected, sizeof expected);
    rcc_arena_free(&ctx.arena);
}

static void a_layer_that_made_up_inputs_never_reach_is_judged_by_its_worst_case(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct test_build built =
        build(&ctx, graph_of(&ctx, X V "output y = log(x @ transpose(v) - 100) @ v\n", 16), w8a8());
    assert_int_equal(built.compilation.quantization->worst_case.layers, 2);
    rcc_arena_free(&ctx.arena);
}

static void the_budget_is_met_by_the_real_error(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph =
        graph_of(&ctx, "input ids: i32[M]\n" V W "output y = gather(v, ids) @ w\n", 32);
    struct rcc_options options = w8a8();
    struct test_build built = build(&ctx, graph, options);
    double worst = worst_error(&ctx, &built, rcc_random_inputs(&ctx.arena, graph, 5));
    options.quantize.error_budget = worst;
    assert_int_equal(build(&ctx, graph, options).compilation.quantization->kept.count, 0);
    options.quantize.error_budget = 0.7 * worst;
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

#define IMAGE "input x: f16[2, 16, 11, 9]\n"
#define FILTERS "weight w: f16[24, 16, 3, 2] = random(1, 0.1)\nweight b: f32[24] = random(2, 0.1)\n"
#define PIXELS(y) "output y = transpose(" y ", perm=[0, 2, 3, 1])\n"

static void convolutions_of_every_form_match_the_reference(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        size_t int8_layers, kept;
    } cases[] = {
        {IMAGE FILTERS PIXELS("conv(x, w, b, pad=[1, 0, 2, 1])"), 1, 0},
        {IMAGE FILTERS PIXELS("conv(x, w, stride=[2, 3], dilation=[2, 1], pad=[0, 1, 0, 0])"), 1, 0},
        {IMAGE FILTERS PIXELS("conv(x, w, stride=[1, 2]) + conv(abs(x), w, b, stride=[1, 2])"), 1, 0},
        {"input x: f32[1, 32, 5, 4]\nweight w: f32[40, 32, 1, 1] = random(1, 1)\n" PIXELS(
             "conv(x, w, stride=[2, 2])"),
         1, 0},
        {IMAGE FILTERS
         "weight d: f16[24, 1, 3, 3] = random(3, 0.3)\n" PIXELS("conv(conv(x, w), d, groups=24)"),
         1, 1},
        {IMAGE FILTERS "weight v: f16[1728, 32] = random(3, 0.1)\n"
                       "output y = reshape(relu(conv(x, w)), shape=[2, 1728]) @ v\n",
         2, 0},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct rcc_ctx ctx = {0};
        struct test_build built = build(&ctx, graph_of(&ctx, cases[i].text, 1), w8a8());
        assert_int_equal(built.compilation.quantization->int8_layers, cases[i].int8_layers);
        assert_int_equal(built.compilation.quantization->kept.count, cases[i].kept);
        assert_true(worst_error(&ctx, &built, test_random_inputs(&ctx, built.graph, i)) < 0.025);
        rcc_arena_free(&ctx.arena);
    }
}

static void one_bright_pixel_spoils_no_other(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct test_build built =
        build(&ctx,
              graph_of(&ctx,
                       IMAGE FILTERS
                       "weight v: f16[32, 24, 3, 3] = random(3, 0.1)\n" PIXELS("conv(relu(conv(x, w)), v)"),
                       1),
              w8a8());
    assert_int_equal(built.compilation.quantization->int8_layers, 2);
    struct rcc_tensor *x = test_random_inputs(&ctx, built.graph, 1);
    scale_elements(x, 0, 11 * 9, 16 * 11 * 9, 5000);
    assert_true(worst_error(&ctx, &built, x) < 0.05);
    rcc_arena_free(&ctx.arena);
}

/* Each of the layers is well within the budget. */
static void a_deep_network_keeps_its_first_layers_in_fp16(void **state)
{
    (void)state;
    enum { DEPTH = 24 };
    struct rcc_ctx ctx = {0};
    const char *text = "input h0: f16[1, 32, 6, 6]\n";
    for (int i = 0; i < DEPTH; i++)
        text = rcc_format(&ctx.arena,
                          "%sweight w%d: f16[32, 32, 1, 1] = random(%d, 0.45)\nh%d = tanh(conv(h%d, w%d))\n",
                          text, i, i + 1, i + 1, i, i);
    text = rcc_format(&ctx.arena, "%soutput y = reshape(h%d, shape=[1, 1152])\n", text, DEPTH);
    struct rcc_options options = w8a8();
    options.quantize.error_budget = 0.03;
    struct test_build built = build(&ctx, graph_of(&ctx, text, 1), options);
    const struct rcc_quantization *report = built.compilation.quantization;
    assert_in_range(report->int8_layers, 1, DEPTH - 1);
    for (size_t i = 0; i < report->kept.count; i++) {
        assert_string_equal(report->kept.items[i].name, rcc_format(&ctx.arena, "w%zu", i));
        assert_non_null(strstr(report->kept.items[i].reason, "first layers"));
    }
    assert_true(worst_error(&ctx, &built, test_random_inputs(&ctx, built.graph, 7)) < 0.035);
    text = rcc_format(&ctx.arena, "%.*soutput y = argmax(h%d, axis=1)\n",
                      (int)(strstr(text, "output") - text), text, DEPTH);
    assert_int_equal(build(&ctx, graph_of(&ctx, text, 1), options).compilation.quantization->kept.count,
                     report->kept.count);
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
        cmocka_unit_test(a_tied_embedding_is_stored_once_if_int8_is_exact_enough),
        cmocka_unit_test(outliers_are_smoothed_without_samples),
        cmocka_unit_test(a_common_offset_excuses_no_error),
        cmocka_unit_test(a_layer_over_the_budget_stays_in_fp16_without_samples),
        cmocka_unit_test(a_layer_on_an_input_withstands_any_outlier),
        cmocka_unit_test(lopsided_samples_do_not_spoil_other_inputs),
        cmocka_unit_test(weights_of_zero_ignore_any_value),
        cmocka_unit_test(sizes_do_not_matter_with_or_without_samples),
        cmocka_unit_test(what_is_not_finite_shows_in_its_row_alone),
        cmocka_unit_test(an_infinity_keeps_its_sign),
        cmocka_unit_test(a_layer_that_made_up_inputs_never_reach_is_judged_by_its_worst_case),
        cmocka_unit_test(the_budget_is_met_by_the_real_error),
        cmocka_unit_test(entry_points_share_calibrated_weights),
        cmocka_unit_test(convolutions_of_every_form_match_the_reference),
        cmocka_unit_test(one_bright_pixel_spoils_no_other),
        cmocka_unit_test(a_deep_network_keeps_its_first_layers_in_fp16),
        cmocka_unit_test(quantized_constants_read_at_any_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
