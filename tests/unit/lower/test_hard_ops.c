/* Activations, broadcasts and attention of the kinds that break NPU compilers, and the example blocks. */
#include <math.h>
#include <string.h>

#include "compiler/reference/accuracy.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/disturbed.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

enum { SETTINGS = 3 };

/* The default, -O0, and --evidence derived. */
static struct rcc_options setting(int index)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.optimise = index != 1;
    options.evidence = index == 2 ? RCC_DERIVED : RCC_MEASURED;
    return options;
}

/* `values` holds the elements of each input in turn. The tolerance is a share of max(1, |result|). */
static void assert_gives(const char *text, const double *values, const double *results, double tolerance)
{
    for (int s = 0; s < SETTINGS; s++) {
        struct rcc_ctx ctx = {0};
        struct test_build build = test_build_text(&ctx, text, setting(s));
        struct rcc_tensor *inputs = test_random_inputs(&ctx, build.graph, 1);
        const double *next = values;
        for (size_t t = 0; t < build.graph->inputs.count; t++)
            for (int64_t i = 0; i < rcc_shape_elements(&inputs[t].shape); i++)
                rcc_store_real(inputs[t].dtype, inputs[t].data, i, *next++);
        const struct rcc_tensor *y = test_run(&ctx, test_strict_simulator(&ctx, 1), &build, inputs).outputs;
        for (int64_t i = 0; i < rcc_shape_elements(&y->shape); i++) {
            double got = rcc_load_real(y->dtype, y->data, i);
            if (!(fabs(got - results[i]) <= tolerance * fmax(1, fabs(results[i]))))
                fail_msg("%s%s: element %d is %g, not %g", text, test_flags(&ctx.arena, setting(s)), (int)i,
                         got, results[i]);
        }
        rcc_arena_free(&ctx.arena);
    }
}

static void gelu_is_right_far_beyond_its_table(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "gelu(x)",
        "gelu(x, approximate=\"tanh\")",
        "0.5 * x * (1 + erf(x / sqrt(2)))",
        "0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)))",
        "0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * pow(x, 3))))",
    };
    static const char *const sources[] = {
        "input x: f16[1, 7]\n",
        "input x: f32[1, 7]\n",
        "input a: f16[7, 1]\nweight one: f16[1, 1] = [1]\nx = a @ one\n",
    };
    static const double x[] = {-1500, -100, -13.25, 0, 11, 41, 1500}, y[] = {0, 0, 0, 0, 11, 41, 1500};
    struct rcc_arena arena = {0};
    for (size_t s = 0; s < RCC_COUNT(sources); s++)
        for (size_t f = 0; f < RCC_COUNT(forms); f++)
            assert_gives(rcc_format(&arena, "%soutput y = %s\n", sources[s], forms[f]), x, y, 2e-3);
    rcc_arena_free(&arena);
}

static void broadcasts_keep_the_order_of_operands(void **state)
{
    (void)state;
    static const struct {
        const char *expression;
        double y[6], tolerance;
    } cases[] = {
        {"a + b", {11, 22, 33, 14, 25, 36}, 0}, {"b + a", {11, 22, 33, 14, 25, 36}, 0},
        {"b - a", {9, 18, 27, 6, 15, 24}, 0},   {"a - b", {-9, -18, -27, -6, -15, -24}, 0},
        {"b / a", {10, 10, 10, 2.5, 4, 5}, 0},  {"a / b", {0.1, 0.1, 0.1, 0.4, 0.25, 0.2}, 0x1p-11},
    };
    static const char *const small[] = {"input b: f16[1, 3]", "weight b: f16[1, 3] = [10, 20, 30]"};
    static const double values[] = {1, 2, 3, 4, 5, 6, 10, 20, 30};
    struct rcc_arena arena = {0};
    for (size_t s = 0; s < RCC_COUNT(small); s++)
        for (size_t c = 0; c < RCC_COUNT(cases); c++)
            assert_gives(
                rcc_format(&arena, "input a: f16[2, 3]\n%s\noutput y = %s\n", small[s], cases[c].expression),
                values, cases[c].y, cases[c].tolerance);
    rcc_arena_free(&arena);
}

static void a_column_times_a_row_is_exact(void **state)
{
    (void)state;
    double values[2 * 33], products[33 * 33];
    for (int i = 0; i < 33; i++) {
        values[i] = i + 1;
        values[33 + i] = i - 20;
        for (int j = 0; j < 33; j++)
            products[i * 33 + j] = (i + 1) * (j - 20);
    }
    assert_gives("input a: f16[33, 1]\ninput b: f16[1, 33]\noutput y = a * b\n", values, products, 0);
}

/* Each has an axis or a row count that is too long for the 13-bit size fields of one task. */
static void long_axes_are_split(void **state)
{
    (void)state;
    static const char *const texts[] = {
        "input x: f16[3840, 1, 9, 1]\noutput y = x * 2\n",
        "input a: f16[8400, 16]\ninput b: f16[8400, 16]\noutput y = a + b\n",
        "input x: f16[4, 8400]\noutput y = softmax(x)\n",
    };
    for (size_t t = 0; t < RCC_COUNT(texts); t++)
        for (int s = 0; s < SETTINGS; s++) {
            struct rcc_ctx ctx = {0};
            struct rcc_options options = setting(s);
            options.cores = s + 1;
            struct test_build build = test_build_text(&ctx, texts[t], options);
            const struct rcc_tensor *inputs = test_random_inputs(&ctx, build.graph, 1);
            struct test_expected expected = test_expect_by_disturbing(&ctx, build.graph, inputs);
            if (!test_matches(&ctx, &expected,
                              test_run(&ctx, test_strict_simulator(&ctx, 1), &build, inputs).outputs, NULL))
                fail_msg("%s%s", texts[t], test_printed_diagnostics(&ctx, false));
            rcc_arena_free(&ctx.arena);
        }
}

static const char *attention_block(struct rcc_arena *arena, int tokens)
{
    const char *text = rcc_format(arena, "dim M = %d\ninput x: f16[M, 768]\n", tokens);
    for (const char *name = "qkv"; *name; name++)
        text = rcc_format(arena,
                          "%sweight w%c: f16[768, 768] = random(%d, 0.06)\n"
                          "%c = transpose(reshape(x @ w%c, shape=[M, 12, 64]), perm=[1, 0, 2])\n",
                          text, *name, *name, *name, *name);
    return rcc_format(
        arena,
        "%sweight wo: f16[768, 768] = random(1, 0.06)\n"
        "output y = reshape(transpose(attention(q, k, v), perm=[1, 0, 2]), shape=[M, 768]) @ wo\n",
        text);
}

static void long_attention_stays_small(void **state)
{
    (void)state;
    static const int tokens[] = {197, 1500, 2304};
    const double weight_bytes = 4 * 768 * 768 * 2;
    double scratch_per_token[RCC_COUNT(tokens)];
    for (size_t t = 0; t < RCC_COUNT(tokens); t++) {
        struct rcc_ctx ctx = {0};
        struct test_build build =
            test_build_text(&ctx, attention_block(&ctx.arena, tokens[t]), RCC_DEFAULT_OPTIONS);
        int64_t scratch = build.compilation.bundle->entry_notes.items->scratch_bytes;
        scratch_per_token[t] = (double)scratch / tokens[t];
        print_message("%d tokens: the bundle is %.2f times its weights, with %lld bytes of scratch\n",
                      tokens[t], (double)build.file.size / weight_bytes, (long long)scratch);
        assert_true((double)build.file.size < 1.5 * weight_bytes);
        rcc_arena_free(&ctx.arena);
    }
    /* Growth with the square would make these ratios 11.7 and 1.54. */
    assert_true(scratch_per_token[2] < 2 * scratch_per_token[0]);
    assert_true(scratch_per_token[2] < 1.1 * scratch_per_token[1]);
}

/* Compiles an example, and holds it to a cosine of 0.9999 with every product on the NPU. */
static const struct rcc_bundle *run_example(struct rcc_ctx *ctx, const char *name, int tokens, int cores)
{
    const char *path = rcc_format(&ctx->arena, "%s/examples/%s.rcg", REGCC_SOURCE_DIR, name);
    const struct rcc_graph *graph =
        rcc_read_graph(ctx, path, &(struct rcc_dim){.name = "M", .value = tokens}, 1);
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = cores;
    struct test_build build = {0};
    if (!graph || !test_try_build(ctx, graph, options, &build))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    struct test_outcome outcome = test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs);
    struct rcc_tensor reference;
    assert_true(rcc_reference_run(ctx, graph, inputs, NULL, &reference));
    struct rcc_distance distance = rcc_distance_between(outcome.outputs, &reference);
    print_message("%s at %d tokens: cosine %.7f\n", name, tokens, distance.cosine);
    assert_int_equal(distance.non_finite, 0);
    assert_true(distance.cosine >= 0.9999);
    const struct rcc_entry_note *note = build.compilation.bundle->entry_notes.items;
    assert_int_equal(note->npu_macs, note->macs);
    assert_true((int64_t)outcome.counters.macs >= note->macs);
    return build.compilation.bundle;
}

static void swiglu_leaves_the_host_only_its_ends(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_bundle *bundle = run_example(&ctx, "swiglu", 64, 1);
    assert_in_range(bundle->step_notes.count, 0, 2);
    for (size_t i = 0; i < bundle->step_notes.count; i++)
        assert_string_equal(rcc_bundle_name(bundle, bundle->step_notes.items[i].reason), "");
    assert_int_equal(bundle->stages.count, bundle->step_notes.count + 1);
    rcc_arena_free(&ctx.arena);
}

static void the_encoder_layer_multiplies_on_the_npu(void **state)
{
    (void)state;
    const int64_t m = 50, d = 768;
    struct rcc_ctx ctx = {0};
    const struct rcc_bundle *bundle = run_example(&ctx, "encoder_layer", (int)m, RCC_CORES);
    assert_int_equal(bundle->entry_notes.items->npu_macs, 12 * m * d * d + 2 * m * m * d);
    rcc_arena_free(&ctx.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gelu_is_right_far_beyond_its_table),
        cmocka_unit_test(broadcasts_keep_the_order_of_operands),
        cmocka_unit_test(a_column_times_a_row_is_exact),
        cmocka_unit_test(long_axes_are_split),
        cmocka_unit_test(long_attention_stays_small),
        cmocka_unit_test(swiglu_leaves_the_host_only_its_ends),
        cmocka_unit_test(the_encoder_layer_multiplies_on_the_npu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
