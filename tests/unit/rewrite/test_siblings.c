/* Sibling matmuls: which are merged, the joined constant behind them, and the results. */
#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/disturbed.h"
#include "tests/support/graph_text.h"
#include "tests/support/simplified.h"
#include "tests/support/support.h"

#define WEIGHTS(type, scale)                                                                                \
    "weight a: " type "[2048, 100] = random(1, " scale ")\nweight b: " type "[2048, 64] = random(2, " scale \
    ")\n"                                                                                                   \
    "weight c: " type "[2048, 70] = random(3, " scale ")\n"
#define BIASES(type)                                                                                 \
    "weight d: " type "[100] = random(4, 9)\nweight e: " type "[64] = random(5, 9)\nweight f: " type \
    "[70] = random(6, 9)\n"
#define F16 "input x: f16[M, 2048]\n" WEIGHTS("f16", "0.05") BIASES("f16")
#define I8 "input x: i8[M, 2048]\n" WEIGHTS("i8", "127") BIASES("i32")
#define OUTPUTS(p, q, r) "output p = " p "\noutput q = " q "\noutput r = " r "\n"

static const struct {
    const char *text;
    int matmuls;
} cases[] = {
    {F16 OUTPUTS("x @ a", "x @ b", "x @ c"), 1},
    {F16 OUTPUTS("x @ a + d", "e + x @ b", "x @ c + f"), 1},
    {F16 OUTPUTS("(x @ a) * 0.5", "x @ b", "transpose(x @ c)"), 1},
    {"input x: f16[M, 2048]\nweight a: f16[130, 2048] = random(1, 0.05)\nweight b: f16[96, 2048] = random(2, "
     "0.05)\n"
     "output p = x @ transpose(a)\noutput q = (x @ transpose(b)) * 0.5\n",
     1},
    {I8 OUTPUTS("x @ a", "x @ b", "x @ c"), 1},
    {I8 OUTPUTS("x @ a + d", "x @ b + e", "x @ c + f"), 1},
    {F16 OUTPUTS("x @ a + d", "x @ b", "x @ c"), 3},
    {F16 OUTPUTS("relu(x @ a)", "relu(x @ b)", "relu(x @ c)"), 3},
};

static const struct rcc_graph *graph_of(struct rcc_ctx *ctx, const char *text, int rows)
{
    return test_graph_text(ctx, "siblings.rcg", rcc_format(&ctx->arena, "dim M = %d\n%s", rows, text));
}

static int count_matmuls(const struct rcc_graph *graph)
{
    int count = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        count += graph->nodes.items[i]->op == RCC_OP_MATMUL;
    return count;
}

static void merged_products_match_the_reference(void **state)
{
    (void)state;
    for (size_t i = 0; i < 2 * RCC_COUNT(cases); i++) {
        struct rcc_ctx ctx = {0};
        const struct rcc_graph *graph = graph_of(&ctx, cases[i / 2].text, i % 2 ? 13 : 1);
        assert_int_equal(count_matmuls(test_simplified(&ctx, graph, true)), cases[i / 2].matmuls);
        assert_int_equal(count_matmuls(test_simplified(&ctx, graph, false)), count_matmuls(graph));
        const struct rcc_tensor *inputs = test_random_inputs(&ctx, graph, i);
        struct test_expected expected = test_expect_by_disturbing(&ctx, graph, inputs);
        struct rcc_options one_core = RCC_DEFAULT_OPTIONS;
        one_core.cores = 1;
        struct test_build build;
        struct test_outcome outcome;
        if (!test_try_build(&ctx, graph, RCC_DEFAULT_OPTIONS, &build) ||
            !test_try_run(&ctx, test_strict_simulator(&ctx, i), &build, inputs, &outcome) ||
            !test_matches(&ctx, &expected, outcome.outputs, NULL) ||
            !test_options_agree(&ctx, graph, one_core, inputs, &outcome))
            fail_msg("%s%s", cases[i / 2].text, test_printed_diagnostics(&ctx, false));
        rcc_arena_free(&ctx.arena);
    }
}

static void entry_points_share_the_joined_weights(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_named_graph graphs[] = {{"one", graph_of(&ctx, cases[0].text, 1)},
                                             {"many", graph_of(&ctx, cases[0].text, 128)}};
    struct rcc_compilation both;
    assert_true(rcc_compile(&ctx, graphs, 2, &RCC_DEFAULT_OPTIONS, &both));
    assert_int_equal(both.schedule->buffers.items[RCC_BUFFER_WEIGHTS].size, 2 * 2048 * (128 + 64 + 96));
    rcc_arena_free(&ctx.arena);
}

static void joined_constants_read_at_any_step(void **state)
{
    (void)state;
    int8_t left[] = {1, 2, 3, 4, 5, 6}, right[] = {7, 8};
    static const int64_t whole[] = {1, 2, 3, 0, 7, 0, 4, 5, 6, 0, 8, 0}, size = RCC_COUNT(whole);
    struct rcc_arena arena = {0};
    const struct rcc_constant *a =
        rcc_constant_of_tensor(&arena, &(struct rcc_tensor){RCC_I8, {2, {2, 3}}, left});
    const struct rcc_constant *b =
        rcc_constant_of_tensor(&arena, &(struct rcc_tensor){RCC_I8, {2, {2, 1}}, right});
    const struct rcc_constant *sources[] = {a, b, a}, *joined = rcc_constant_joined(&arena, sources, 2, 1, 2);
    for (int64_t first = 0; first < size; first++) {
        for (int64_t step = -size; step <= size; step++) {
            int64_t got[RCC_COUNT(whole)],
                count = step ? 1 + (step > 0 ? size - 1 - first : -first) / step : size;
            rcc_constant_read_integers(joined, first, step, count, got);
            for (int64_t i = 0; i < count; i++)
                assert_int_equal(got[i], whole[first + i * step]);
        }
    }
    struct rcc_map known = {0};
    assert_ptr_equal(rcc_constant_intern(&arena, &known, joined), joined);
    assert_ptr_equal(rcc_constant_intern(&arena, &known, rcc_constant_joined(&arena, sources, 2, 1, 2)),
                     joined);
    assert_ptr_not_equal(
        rcc_constant_intern(&arena, &known, rcc_constant_joined(&arena, sources + 1, 2, 1, 2)), joined);
    rcc_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(merged_products_match_the_reference),
                                       cmocka_unit_test(entry_points_share_the_joined_weights),
                                       cmocka_unit_test(joined_constants_read_at_any_step)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
