/* Graphs of the kinds that break NPU compilers, from text to results. */
#include <stdlib.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "tests/support/expected.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

static void assert_matches_reference(struct rcc_ctx *ctx, const char *text)
{
    struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1);
    struct test_expected expected = test_expect(ctx, build.graph, inputs);
    for (uint64_t seed = 0; seed < 2; seed++)
        if (!test_matches(ctx, &expected,
                          test_run(ctx, test_strict_simulator(ctx, seed), &build, inputs).outputs, NULL))
            fail_msg("%s%s", text, test_printed_diagnostics(ctx, false));
}

static void padding_never_reaches_a_result(void **state)
{
    static const int sizes[][3] = {{4, 36, 16}, {1, 45, 12}, {1, 1, 1}, {2, 32, 25600}};
    static const char *const forms[] = {
        "input a: f16[M, K]\nweight b: f16[K, N] = random(1)\n",
        "input a: f16[M, K]\ninput b: f16[K, N]\n",
        "input a: i8[M, K]\nweight b: i8[K, N] = random(1, 127)\n",
        "input a: i8[M, K]\ninput b: i8[K, N]\n",
    };
    struct rcc_ctx *ctx = *state;
    for (size_t s = 0; s < RCC_COUNT(sizes); s++)
        for (size_t f = 0; f < RCC_COUNT(forms); f++)
            assert_matches_reference(
                ctx, rcc_format(&ctx->arena, "dim M = %d\ndim K = %d\ndim N = %d\n%soutput y = a @ b\n",
                                sizes[s][0], sizes[s][1], sizes[s][2], forms[f]));
}

static void buffers_have_the_declared_size_and_type(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build build =
        test_build_text(ctx, "input x: f16[4, 36]\nweight w: f16[36, 16] = random(1)\noutput y = x @ w\n",
                        RCC_DEFAULT_OPTIONS);
    regcc_instance *instance = test_try_instance(ctx, test_strict_simulator(ctx, 1), &build);
    assert_non_null(instance);
    uint16_t padded[4 * 64] = {0};
    const size_t x_bytes = sizeof(uint16_t[4][36]), y_bytes = sizeof(uint16_t[4][16]);
    assert_int_equal(regcc_set_input(instance, "x", REGCC_F16, padded, sizeof padded, NULL),
                     REGCC_BAD_ARGUMENT);
    assert_int_equal(regcc_set_input(instance, "x", REGCC_F16, padded, x_bytes - 2, NULL),
                     REGCC_BAD_ARGUMENT);
    assert_int_equal(regcc_set_input(instance, "x", REGCC_I16, padded, x_bytes, NULL), REGCC_BAD_ARGUMENT);
    assert_int_equal(regcc_set_input(instance, "x", REGCC_F16, padded, x_bytes, NULL), REGCC_OK);
    assert_int_equal(regcc_run(instance, NULL), REGCC_OK);
    assert_int_equal(regcc_get_output(instance, "y", REGCC_F16, padded, 2 * y_bytes, NULL),
                     REGCC_BAD_ARGUMENT);
    assert_int_equal(regcc_get_output(instance, "y", REGCC_BF16, padded, y_bytes, NULL), REGCC_BAD_ARGUMENT);
    assert_int_equal(regcc_get_output(instance, "y", REGCC_F16, padded, y_bytes, NULL), REGCC_OK);
}

static void fill(const struct rcc_tensor *tensor, double value)
{
    for (int64_t i = 0; i < rcc_shape_elements(&tensor->shape); i++)
        rcc_store_real(tensor->dtype, tensor->data, i, value);
}

/* A running sum in fp16 would stall at 256. */
static void long_sums_keep_fp32(void **state)
{
    static const struct {
        int k;
        double sum;
    } cases[] = {{256, 25.59375}, {4096, 409.5}, {11008, 1100.53125}};
    struct rcc_ctx *ctx = *state;
    for (size_t c = 0; c < RCC_COUNT(cases); c++) {
        const char *text = rcc_format(
            &ctx->arena,
            "dim K = %d\ninput a: f16[1, K]\ninput b: f16[K, 16]\noutput y = matmul(a, b, out=f32)\n",
            cases[c].k);
        struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
        const struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1);
        fill(&inputs[0], 0.1);
        fill(&inputs[1], 1);
        const float *y = test_run(ctx, test_strict_simulator(ctx, c), &build, inputs).outputs->data;
        for (int i = 0; i < 16; i++)
            if (y[i] != cases[c].sum)
                fail_msg("K = %d gives %.10g, not %.10g", cases[c].k, y[i], cases[c].sum);
    }
}

static uint32_t cores_used(const struct test_build *build)
{
    const struct rcc_bundle *bundle = build->compilation.bundle;
    uint32_t cores = 0;
    for (size_t i = 0; i < bundle->jobs.count; i++)
        cores |= 1U << bundle->jobs.items[i].core;
    return cores;
}

static void cores_and_their_order_change_no_byte(void **state)
{
    static const int rows[] = {1, 3, 197};
    struct rcc_ctx *ctx = *state;
    for (size_t r = 0; r < RCC_COUNT(rows); r++) {
        const char *text = rcc_format(&ctx->arena,
                                      "input x: f16[%d, 384]\n"
                                      "weight up: f16[384, 1536] = random(1, 0.09)\n"
                                      "weight down: f16[1536, 384] = random(2, 0.04)\n"
                                      "output y = x + relu(x @ up) @ down\n",
                                      rows[r]);
        assert_matches_reference(ctx, text);
        struct test_outcome first = {0};
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        for (options.cores = 1; options.cores <= RCC_CORES; options.cores++) {
            struct test_build build = test_build_text(ctx, text, options);
            assert_int_equal(cores_used(&build), (1U << options.cores) - 1);
            const struct rcc_tensor *x = test_random_inputs(ctx, build.graph, 1);
            for (uint64_t order = 0; order < 6; order++) {
                struct test_outcome outcome = test_run(ctx, test_strict_simulator(ctx, order), &build, x);
                first = first.outputs ? first : outcome;
                assert_true(test_same_outputs(build.graph, &first, &outcome));
            }
        }
    }
}

static void one_compile_lists_every_node_that_it_refuses(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph = test_graph_text(ctx, "refused.rcg",
                                                    "input x: i16[4, 2048]\n"
                                                    "weight a: i16[2048, 1056] = random(1, 9)\n"
                                                    "weight b: i16[1056, 32] = random(2, 9)\n"
                                                    "first = x @ a\n"
                                                    "output second = cast(first, to=i16) @ b\n");
    struct test_build build;
    assert_false(test_try_build(ctx, graph, RCC_DEFAULT_OPTIONS, &build));
    assert_int_equal(ctx->error_count, 2);
    const char *report = test_printed_diagnostics(ctx, false);
    assert_non_null(strstr(report, "'first': no allowed recipe multiplies i16 into i32 over 2048 terms"));
    assert_non_null(strstr(report, "'second': no allowed recipe multiplies i16 into i32 over 1056 terms"));
}

static void an_mlp_of_odd_width_runs(void **state)
{
    assert_matches_reference(*state, "input x: f32[4, 45]\n"
                                     "weight w1: f32[45, 50] = random(1, 0.25)\n"
                                     "weight b1: f32[50] = random(2)\n"
                                     "weight w2: f32[50, 3] = random(3, 0.25)\n"
                                     "weight b2: f32[3] = random(4)\n"
                                     "output y = relu(x @ w1 + b1) @ w2 + b2\n");
}

static void assert_same_bundle(struct rcc_ctx *ctx, const struct test_build *first, const char *file_name,
                               const char *text, struct rcc_options options)
{
    struct test_build again = {0};
    assert_true(test_try_build(ctx, test_graph_text(ctx, file_name, text), options, &again));
    if (again.file.size != first->file.size ||
        memcmp(again.file.data, first->file.data, again.file.size) != 0)
        fail_msg("this compiles to another bundle:\n%s", text);
}

static void both_forms_give_one_bundle(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build build = test_build_text(ctx,
                                              "dim M = 20\n"
                                              "input x: f16[M, 2]\n"
                                              "weight w: f16[2, 3] = [[1, -2, 0.1], [4, 5e-3, -6]]\n"
                                              "weight b: f16[3] = [0.5, 0, -1]\n"
                                              "h = x @ w\n"
                                              "s = h + b\n"
                                              "r = relu(s)\n"
                                              "output y = r * 0.3\n",
                                              RCC_DEFAULT_OPTIONS);
    assert_same_bundle(ctx, &build, "by_hand.json",
                       "{\"format\": 1, \"dims\": {\"M\": 20}, \"outputs\": [\"y\"],\n"
                       " \"inputs\": [{\"name\": \"x\", \"dtype\": \"f16\", \"shape\": [\"M\", 2]}],\n"
                       " \"weights\": [\n"
                       "  {\"name\": \"b\", \"dtype\": \"f16\", \"shape\": [3], \"values\": [0.5, 0, -1]},\n"
                       "  {\"name\": \"w\", \"dtype\": \"f16\", \"shape\": [2, 3], \"values\": [1, -2, 0.1, "
                       "4, 5e-3, -6]}],\n"
                       " \"nodes\": [{\"op\": \"mul\", \"inputs\": [\"r\", 0.3], \"output\": \"y\"},\n"
                       "  {\"op\": \"add\", \"inputs\": [\"h\", \"b\"], \"output\": \"s\"},\n"
                       "  {\"op\": \"relu\", \"inputs\": [\"s\"], \"output\": \"r\"},\n"
                       "  {\"op\": \"matmul\", \"inputs\": [\"x\", \"w\"], \"output\": \"h\"}]}\n",
                       RCC_DEFAULT_OPTIONS);
}

static void printed_graphs_compile_to_the_same_bundle(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct test_random_case drawn = test_random_case(&ctx->arena, seed);
        struct test_build build = test_build_text(ctx, drawn.text, drawn.options);
        assert_same_bundle(ctx, &build, "again.rcg", test_printed_graph(ctx, build.graph, false),
                           drawn.options);
        assert_same_bundle(ctx, &build, "again.json", test_printed_graph(ctx, build.graph, true),
                           drawn.options);
    }
}

static const char *chain(struct rcc_ctx *ctx, const char *activation, int layers)
{
    const char *text = "input h0: f16[200, 96]\n";
    for (int i = 0; i < layers; i++)
        text = rcc_format(&ctx->arena, "%sweight w%d: f16[96, 96] = random(%d, 0.2)\nh%d = %s(h%d @ w%d)\n",
                          text, i, i, i + 1, activation, i, i);
    return rcc_format(&ctx->arena, "%soutput h%d\n", text, layers);
}

static int64_t scratch_bytes(struct rcc_ctx *ctx, const char *text, struct rcc_options options)
{
    const struct rcc_bundle *bundle = test_build_text(ctx, text, options).compilation.bundle;
    int64_t bytes = 0;
    for (size_t i = 0; i < bundle->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &bundle->buffers.items[i];
        bytes +=
            buffer->kind == RCC_BUFFER_SCRATCH || buffer->kind == RCC_BUFFER_HOST_SCRATCH ? buffer->size : 0;
    }
    return bytes;
}

/* With relu the chain stays on the NPU; softmax takes it through the host at each layer. */
static void scratch_does_not_grow_with_a_chain(void **state)
{
    static const char *const activations[] = {"relu", "softmax"};
    struct rcc_ctx *ctx = *state;
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    for (size_t a = 0; a < RCC_COUNT(activations); a++)
        for (options.cores = 1; options.cores <= RCC_CORES; options.cores++)
            assert_in_range(scratch_bytes(ctx, chain(ctx, activations[a], 200), options), 1,
                            scratch_bytes(ctx, chain(ctx, activations[a], 10), options));
    assert_matches_reference(ctx, chain(ctx, "relu", 10));
}

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct rcc_ctx));
    return !*state;
}

static int tear_down(void **state)
{
    struct rcc_ctx *ctx = *state;
    rcc_arena_free(&ctx->arena);
    free(ctx);
    return 0;
}

#define CASE(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(padding_never_reaches_a_result),
        CASE(buffers_have_the_declared_size_and_type),
        CASE(long_sums_keep_fp32),
        CASE(cores_and_their_order_change_no_byte),
        CASE(one_compile_lists_every_node_that_it_refuses),
        CASE(an_mlp_of_odd_width_runs),
        CASE(both_forms_give_one_bundle),
        CASE(printed_graphs_compile_to_the_same_bundle),
        CASE(scratch_does_not_grow_with_a_chain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
