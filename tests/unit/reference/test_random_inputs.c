/* Made-up inputs are what their uses say that they are. */
#include "compiler/reference/random_inputs.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

enum { LENGTH = 16, SEEDS = 20 };

#define SCORES "\ninput s: f32[1, 16, 16]\n"
#define WORDS "\ninput ids: i32[16]\nweight words: f32[900, 8] = random(1)\nh = gather(words, ids)\n"

/* The first input, after the reference has accepted them all. */
static const struct rcc_tensor *first_input(struct rcc_ctx *ctx, const char *text, uint64_t seed)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "inputs.rcg", text);
    struct rcc_tensor *inputs =
        seed ? rcc_random_inputs(&ctx->arena, graph, seed) : rcc_random_inputs_at(&ctx->arena, graph, 0, 0);
    assert_true(rcc_reference_run(ctx, graph, inputs, NULL,
                                  RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->outputs.count)));
    return inputs;
}

static double at(const struct rcc_tensor *tensor, int64_t index)
{
    return rcc_load_real(tensor->dtype, tensor->data, index);
}

static void masks_hide_at_most_a_tail(void **state)
{
    static const struct {
        const char *text;
        double shows;
    } cases[] = {
        {"input m: i64[16]" SCORES "output y = softmax(s + (1 - cast(m, to=f32)) * -3e38)", 1},
        {"input m: f32[16]" SCORES "output y = softmax((s + (m - 1) * 10000) / 8)", 1},
        {"input m: f32[16]" SCORES "output y = attention(s, s, s, m * -1e9)", 0},
        {"input m: bool[16]" SCORES "output y = softmax(where(m, -inf, s))", 0},
        {"input m: i32[16]" SCORES "output y = softmax(where(equal(m, 0), -1e4, s @ s))", 1},
        {"input m: i64[16]" SCORES "early = less_equal(range(16), reshape(range(16), shape=[16, 1]))\n"
         "output y = attention(s, s, s, and(early, gather(cast(m, to=bool), range(16))))",
         1},
        {"input m: i64[16]" SCORES "f = cast(m, to=f32)\n"
         "output y = reduce_sum(s * f) / clip(reduce_sum(f), min=1e-9)",
         1},
    };
    for (size_t c = 0; c < RCC_COUNT(cases); c++) {
        int tails = 0;
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            const struct rcc_tensor *mask = first_input(*state, cases[c].text, seed);
            int shown = 0;
            while (shown < LENGTH && at(mask, shown) == cases[c].shows)
                shown++;
            assert_in_range(shown, seed ? LENGTH * 3 / 4 : LENGTH, LENGTH);
            for (int i = shown; i < LENGTH; i++)
                assert_true(at(mask, i) == 1 - cases[c].shows);
            tails += shown < LENGTH;
        }
        assert_true(tails > 0);
    }
}

static void positions_count_up(void **state)
{
    static const char *const texts[] = {
        "input p: i32[16]" WORDS "weight t: f32[20, 8] = random(2)\noutput y = h + gather(t, p + 2)",
        "input p: i32[16]" WORDS "output y = rotary(h, p, length=4096)",
        "input p: i64[16]\noutput y = cos(reshape(cast(p, to=f32), shape=[16, 1]) * 0.01)",
    };
    for (size_t c = 0; c < RCC_COUNT(texts); c++) {
        for (uint64_t seed = 0; seed < SEEDS; seed++) {
            const struct rcc_tensor *positions = first_input(*state, texts[c], seed);
            assert_true(seed ? at(positions, 0) >= 0 : at(positions, 0) == 0);
            for (int i = 1; i < LENGTH; i++)
                assert_true(at(positions, i) == at(positions, 0) + i);
        }
    }
}

static void other_inputs_spread_over_their_range(void **state)
{
    static const struct {
        const char *text;
        double least, most;
    } cases[] = {
        {WORDS "output y = softmax(where(equal(ids, 0), -inf, transpose(h)))", 0, 899},
        {WORDS "output y = h + h * rsqrt(reduce_mean(h * h, keepdims=true))", 0, 899},
        {"input t: i32[16]" WORDS "weight types: f32[2, 8] = random(2)\noutput y = h + gather(types, t)", 0,
         1},
        {"input p: i32[]\nweight t: f32[24, 8] = random(2)\noutput y = gather(t, range(16) + p)", 0, 8},
        {"input n: i32[]" SCORES "output y = attention(s, s, s, less(range(16), n))", 1, 15},
        {"input x: f32[16]\noutput y = softmax(x * -1e6)", -1, 1},
        {"input bias: f32[16]" SCORES "output y = attention(s, s, s, bias)", -1, 1},
    };
    for (size_t c = 0; c < RCC_COUNT(cases); c++) {
        double middle = (cases[c].least + cases[c].most) / 2;
        int low = 0, high = 0;
        for (uint64_t seed = 1; seed < SEEDS; seed++) {
            const struct rcc_tensor *input = first_input(*state, cases[c].text, seed);
            for (int64_t i = 0; i < rcc_shape_elements(&input->shape); i++) {
                assert_true(at(input, i) >= cases[c].least && at(input, i) <= cases[c].most);
                low += at(input, i) < middle;
                high += at(input, i) > middle;
            }
        }
        assert_true(low > high / 4 && high > low / 4);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(masks_hide_at_most_a_tail),
                                       TEST_WITH_CTX(positions_count_up),
                                       TEST_WITH_CTX(other_inputs_spread_over_their_range)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
