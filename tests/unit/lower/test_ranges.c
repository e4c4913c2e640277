/* Graphs whose values fp16 cannot hold as they stand. Each element must be right by the size of its own
 * terms. */
#include <math.h>
#include <string.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/own_terms.h"
#include "tests/support/support.h"

static const char prelude[] =
    "fn dense(k, n) {\n weight w: f32[k, n] = random(\"{k} by {n}\", 0.2)\n return w\n}\n"
    "fn half(x) {\n return cast(x, to=f16)\n}\n"
    "fn full(k, n, value) {\n return expand(cast(value, to=f32), shape=[k, n])\n}\n"
    /* A row of n, whose first `count` are `first`, and the same as a column. */
    "fn row(n, count, first, rest) {\n"
    " return where(less(range(n), count), full(1, n, first), full(1, n, rest))\n}\n"
    "fn column(n, count, first, rest) {\n return transpose(row(n, count, first, rest))\n}\n"
    "fn identity(n) {\n return cast(equal(range(n), reshape(range(n), shape=[n, 1])), to=f32)\n}\n"
    "fn head(x) {\n return reshape(x, shape=[1, size(x, 0), size(x, 1)])\n}\n";

#define X "input x: f32[16, 64]\n"
#define NORMED X "n = rmsnorm(x + dense(1, 64))\n"
#define X16 "input x: f16[16, 64]\n"

/* What the text computes from constants becomes plain weights, however large. */
static struct rcc_graph *with_weights(struct rcc_ctx *ctx, const char *text)
{
    struct rcc_graph *graph =
        test_graph_text(ctx, "ranges.rcg", rcc_format(&ctx->arena, "%s%s\n", prelude, text));
    for (size_t i = 0; i < graph->nodes.count; i++) {
        struct rcc_node *node = graph->nodes.items[i];
        const struct rcc_constant **operands =
            RCC_NEW_ARRAY(&ctx->arena, const struct rcc_constant *, node->input_count);
        bool is_known = node->input_count > 0;
        for (int j = 0; j < node->input_count; j++)
            is_known &= (operands[j] = node->inputs[j]->constant) != NULL;
        if (is_known)
            *node = (struct rcc_node){node->id,
                                      RCC_OP_CONSTANT,
                                      node->name,
                                      node->loc,
                                      node->dtype,
                                      node->shape,
                                      .constant = rcc_reference_fold(ctx, node, operands)};
    }
    return graph;
}

static bool is_right(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_options options)
{
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    struct test_own_terms terms = test_find_own_terms(ctx, graph, inputs);
    struct test_build build;
    struct test_outcome outcome;
    return (!terms.leaves_its_type || rcc_error(ctx, RCC_NOWHERE, "the graph's own values do not fit")) &&
           test_try_build(ctx, graph, options, &build) &&
           test_try_run(ctx, test_strict_simulator(ctx, 1), &build, inputs, &outcome) &&
           test_within_own_terms(ctx, &terms, outcome.outputs);
}

static void assert_all_right(const char *const *texts, size_t count)
{
    enum { OPTIMISED, PLAIN, WITHOUT_RECIPES, WAYS };
    int wrong = 0;
    for (size_t i = 0; i < WAYS * count; i++) {
        struct rcc_ctx ctx = {0};
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.optimise = i % WAYS != PLAIN;
        options.refused_recipes = i % WAYS == WITHOUT_RECIPES ? UINT64_MAX : 0;
        options.target = RCC_TARGET_RKNPU; /* which has the most recipes */
        if (!is_right(&ctx, with_weights(&ctx, texts[i / WAYS]), options)) {
            fprintf(stderr, "# %s\n%s\n%s\n", test_flags(&ctx.arena, options), texts[i / WAYS],
                    test_printed_diagnostics(&ctx, false));
            wrong++;
        }
        rcc_arena_free(&ctx.arena);
    }
    assert_int_equal(wrong, 0);
}

#define ALL_RIGHT(name, ...)                              \
    static void name(void **state)                        \
    {                                                     \
        static const char *const texts[] = {__VA_ARGS__}; \
        (void)state;                                      \
        assert_all_right(texts, RCC_COUNT(texts));        \
    }

/* clang-format off */
ALL_RIGHT(no_finite_value_hides_an_overflow,
    X "output y = sigmoid((x * 90000 - 20000) / 30000)",
    X "output y = argmax((x * 1e6) @ dense(64, 8))",
    X "output y = tanh(((x * 1e6) @ dense(64, 32)) / 1e6) @ dense(32, 32)",
    X "output y = relu((x * 900) @ (dense(64, 32) * 900)) / 128",
    X "output y = concat((x * 900) @ (dense(64, 32) * 900), x, axis=1) / 128",
    X "output y = (x * 1e7 / 4096) @ dense(64, 32)",
    NORMED "output y = rmsnorm(relu(n @ (dense(64, 96) * 1e3)) @ (dense(96, 64) * 1e3) + x) @ dense(64, 8)")

ALL_RIGHT(weights_of_any_size_keep_their_digits,
    X "output y = x @ (dense(64, 2) * row(2, 1, 3e6, 2e-9))",
    X "output y = x @ (dense(64, 64) * 1e-11)",
    X "output y = (x * row(64, 32, 1e9, 1e-9)) @ (dense(64, 64) * column(64, 32, 1e-9, 1e9) * row(64, 5, 1e7, 1))",
    X "output y = (x * row(64, 32, 1e9, 1e-9)) @ transpose(dense(48, 64) * row(64, 32, 1e-9, 1e9))",
    X "output y = (x * row(64, 1, 1e12, 1)) @ (dense(64, 64) * column(64, 1, 0, 1))",
    X "output y = (x * column(16, 8, 1e12, 1e-12) * column(16, 2, 0, 1)) @ dense(64, 64)",
    X "output y = (x * row(64, 1, 1e12, 1)) @ identity(64)",
    X "output y = (x * row(64, 1, 1e12, 1) * row(64, 9, 1, 1e-12)) @ identity(64)",
    X "output y = x @ (dense(64, 64) * max(column(64, 32, 1e-12, 1) * row(64, 8, 1, 1e12), 1))",
    X "output y = (x * row(64, 32, 1e-12, 1)) @ (dense(64, 64) * max(column(64, 32, 0, 1e12) * row(64, 8, 0, 1), 1))",
    NORMED "output y = (n * row(64, 4, 1e-9, 1)) @ identity(64)",
    X "output y = rmsnorm(x * row(64, 1, 1e9, 1) + 1) @ (dense(64, 64) * column(64, 1, 1e-9, 1))",
    X "output y = rmsnorm(x * row(64, 1, 1e9, 1) + 1) @ (dense(64, 64) * column(64, 1, 0, 1))",
    NORMED "output y = softmax(n + row(64, 1, 60, 0)) @ (dense(64, 64) * column(64, 1, 1e-9, 1))",
    "input x: f32[2, 16, 64]\nw = reshape(dense(128, 32) * column(128, 64, 1e9, 1e-9), shape=[2, 64, 32])\n"
    "output y = x @ w",
    "input x: f32[2, 16, 64]\nw = dense(64, 64) * column(64, 32, 1e-9, 1e9)\n"
    "output y = (x * row(64, 32, 1e9, 1e-9)) @ concat(head(w), head(-w))",
    X "output y = (x * row(64, 32, 1e9, 1e-9)) @ transpose(x * row(64, 32, 1e-9, 1e9))")

#define QUIET NORMED "h = n @ (dense(64, 64) * row(64, 4, 1e-9, 1))\n"
ALL_RIGHT(quiet_channels_last_until_they_are_mixed,
    QUIET "output y = slice(h, axis=1, end=4) @ dense(4, 32)",
    QUIET "output y = slice(relu(h), axis=1, end=4) @ dense(4, 32)\noutput z = relu(h) @ dense(64, 8)",
    QUIET "output y = gather(h, range(4), axis=1) @ dense(4, 32)",
    QUIET "output y = h * 3\noutput z = h @ dense(64, 8)",
    QUIET "output h\noutput z = h @ dense(64, 8)",
    QUIET "output y = h + (h @ (dense(64, 64) * row(64, 4, 1e-9, 1)))",
    QUIET "output y = rmsnorm(h)\noutput z = h @ dense(64, 8)",
    QUIET "output y = transpose(h) @ dense(16, 8)",
    QUIET "output y = dense(8, 16) @ h",
    QUIET "output y = attention(head(n), head(n), head(h))",
    QUIET "output y = rmsnorm(reshape(h, shape=[-1, 4]), eps=1e-30) @ dense(4, 8)",
    QUIET "output y = (h * (x * 1e9)) @ (dense(64, 8) * column(64, 4, 1, 0))",
    NORMED "output y = concat(full(16, 1, 1024), n, axis=1) @ concat(full(1, 32, 0.125), dense(64, 32)) - 128")

ALL_RIGHT(tails_survive_a_gain,
    NORMED "output y = (sigmoid(n @ dense(64, 64) - 25) * 1e9) @ dense(64, 8)",
    NORMED "output y = sigmoid(n @ dense(64, 64) - 25) @ dense(64, 8)",
    NORMED "output y = rmsnorm(softplus(n @ dense(64, 64) - 20), eps=1e-30) @ dense(64, 8)",
    NORMED "output y = gelu(n @ (dense(64, 64) * 0.1) - 7) @ (dense(64, 8) * 1e9)",
    NORMED "output y = sigmoid(n @ (dense(64, 64) * 3) - 28) @ dense(64, 8)",
    NORMED "h = softplus(n @ dense(64, 64) + row(64, 1, -20, 0))\n"
    "output y = softplus(h @ (dense(64, 64) * column(64, 1, 1e8, 1))) @ dense(64, 8)",
    NORMED "output y = silu(n @ dense(64, 64) - 25) @ dense(64, 8)",
    NORMED "output y = tanh(n @ (dense(64, 64) * 1e-7)) @ dense(64, 8)",
    NORMED "h = sigmoid(n @ dense(64, 64) * 8)\noutput y = h * 2\noutput z = h @ dense(64, 8)",
    NORMED "output y = exp(n @ dense(64, 64) - 40) @ dense(64, 8)",
    X "output y = (x / max(abs(x * 1e-10), 1e-12)) @ dense(64, 8)",
    NORMED "h = n @ (dense(64, 64) * 1e-6)\noutput y = (h / sqrt(reduce_mean(h * h, keepdims=true) + 1e-12)) @ dense(64, 8)")

#define SCORES X "mask = row(16, 1, -22, 0)\nv = x * column(16, 1, 1e12, 1)\n"
ALL_RIGHT(small_probabilities_count_beside_huge_values,
    SCORES "output y = attention(head(x), head(x), head(v), mask)",
    SCORES "output y = softmax(x @ transpose(x) / 8 + mask) @ v",
    SCORES "output y = attention(head(x), head(x), head(x * column(16, 15, 1, 1e12)), causal=true)",
    X "output y = attention(head(x * 1e9), head(x * 1e-9), head(x * 1e-12))")

#define SCALED NORMED "h = n @ (dense(64, 64) * 1e7)\n"
ALL_RIGHT(every_reader_undoes_a_scale,
    SCALED "output y = concat(h, n @ dense(64, 32), axis=1) @ dense(96, 8)",
    SCALED "output y = concat(h, n @ (dense(64, 32) * 1e7), axis=1) @ dense(96, 8)",
    SCALED "output y = gather(h, range(5)) @ dense(64, 8)",
    SCALED "output y = reshape(transpose(h), shape=[32, 32]) @ dense(32, 8)",
    SCALED "output y = dense(8, 16) @ h",
    SCALED "output y = h @ transpose(h) @ dense(16, 8)",
    SCALED "output y = reshape(h, shape=[-1])\noutput z = h @ dense(64, 8)",
    SCALED "output y = reduce_sum(h, keepdims=true) @ dense(1, 8)",
    SCALED "output y = avg_pool(reshape(h, shape=[1, 1, 16, 64]), kernel=[2, 2], pad=[1, 1, 1, 1]) @ dense(33, 8)",
    SCALED "output y = max_pool(reshape(h, shape=[1, 1, 16, 64]), kernel=[2, 2]) @ dense(32, 8)",
    SCALED "state s: f32[16, 64]\noutput y = update(s, h, cast(0, to=i32)) @ dense(64, 8)",
    SCALED "output y = half(h / 1e7) @ half(dense(64, 8))",
    SCALED "output y = attention(head(h), head(n * 1e-7), head(h)) @ dense(64, 8)")

#define LONG "input x: f16[16, 8192]\nsigns = half(row(8192, 4096, 1, -1))\n"
ALL_RIGHT(f16_graphs_need_only_their_own_values_to_fit,
    LONG "output y = (x * 0.01 + 8) @ half(full(8192, 64, 8) * column(8192, 4096, 1, -1))",
    LONG "output y = relu((x * 0.01 + 8) @ half(full(8192, 64, 8) * column(8192, 4096, 1, -1))) @ half(dense(64, 8))",
    LONG "output y = (x * 0.01 + 8) @ transpose(x * 0.01 + signs * 8)",
    LONG "output y = rmsnorm((x * 0.01 + 8) @ half(full(8192, 64, 8) * column(8192, 4096, 1, -1)))",
    LONG "output y = (x * 0.01 + 1) @ half(full(8192, 64, 12) * column(8192, 4096, 1, -1)) + half(full(1, 64, 40000))",
    LONG "output y = reduce_sum((x * 0.01 + 100) * signs)",
    LONG "output y = reduce_sum(clip(x * 0.01 + 100, min=0, max=101) * signs)",
    LONG "output y = reduce_mean(x + 30000)",
    LONG "output y = reduce_mean(clip(x * 100 + 30000, min=0, max=31000))",
    X16 "output y = attention(head(x * 300), head(x * 300), head(x * 60000))",
    X16 "output y = attention(head(x * 3000), head(x * 3000), head(x), scale=1e-7)",
    X16 "output y = attention(head(x * 30000), head(x * 0.0002), head(x), scale=0.01)",
    X16 "output y = avg_pool(reshape(x * 100 + 60000, shape=[1, 4, 16, 16]), kernel=[8, 8])",
    X16 "output y = layernorm((x * 10000) @ half(dense(64, 64)))",
    X16 "output y = rmsnorm(x * 0.001, eps=1e-12) @ half(dense(64, 8))")

#define POISONED(value) X "p = x + column(16, 1, 1, 0) * row(64, 1, 1e30, 0)\nq = where(less(p, 9), p, " value ")\n"
ALL_RIGHT(the_graphs_own_infinities_are_no_error,
    POISONED("inf") "output y = q @ dense(64, 64)",
    POISONED("nan") "output y = q @ dense(64, 64)",
    POISONED("inf") "output y = sigmoid(q @ dense(64, 64)) @ dense(64, 8)",
    POISONED("-inf") "output y = q @ (dense(64, 64) * column(64, 32, 1e-9, 1e9))",
    POISONED("inf") "output y = q @ (dense(64, 64) * column(64, 1, 0, 1))",
    POISONED("inf") "output y = dense(8, 16) @ q",
    POISONED("inf") "output y = rmsnorm(q) @ dense(64, 64)",
    POISONED("inf") "output y = floor(q @ dense(64, 64))",
    POISONED("inf") "output y = half(q) @ half(dense(64, 64))",
    X "output y = x @ (dense(64, 64) + row(64, 1, inf, 0) * column(64, 1, 1, 0))",
    X "output y = (x * 1e-9) @ where(less(identity(64) * row(64, 1, 1, 0), 1), dense(64, 64) * 1e-9, inf)",
    X "output y = softmax(x @ dense(64, 64) + row(64, 9, -inf, 0)) @ dense(64, 8)")

/* clang-format on */

static const struct rcc_tensor *run(struct rcc_ctx *ctx, const struct test_build *build,
                                    const struct rcc_tensor *inputs)
{
    return test_run(ctx, test_strict_simulator(ctx, 1), build, inputs).outputs;
}

static struct test_build built(struct rcc_ctx *ctx, const char *text, struct rcc_options options)
{
    struct test_build build;
    assert_true(test_try_build(ctx, with_weights(ctx, text), options, &build));
    return build;
}

/* Angles of thousands of radians, whose sines 11 bits would leave unknown. */
static void angles_keep_their_digits(void **state)
{
    static const char *const angles[] = {
        "positions * (dense(1, 8) * 5)",
        "positions @ (dense(1, 8) * 5)",
        "(x * 1000) @ dense(64, 40)",
        "(x * row(64, 32, 1e12, 1e-6)) @ (dense(64, 40) * column(64, 32, 1e-9, 1e9))",
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(angles); i++) {
        const char *text = rcc_format(&ctx->arena,
                                      X "input p: i16[16, 1]\npositions = cast(p, to=f32)\n"
                                        "output y = sin(%s) @ identity(%d)",
                                      angles[i], i < 2 ? 8 : 40);
        struct test_build build = built(ctx, text, RCC_DEFAULT_OPTIONS);
        const struct rcc_entry_note *note = build.compilation.bundle->entry_notes.items;
        assert_true(
            test_distance_from_reference(ctx, &build, test_random_inputs(ctx, build.graph, 1)).largest <
            3e-3);
        assert_true(i < 2 || note->npu_macs == note->macs);
    }
}

static void fill(const struct rcc_tensor *tensor, double value)
{
    for (int64_t i = 0; i < rcc_shape_elements(&tensor->shape); i++)
        rcc_store_real(tensor->dtype, tensor->data, i, value);
}

static void assert_right(struct rcc_ctx *ctx, const struct test_build *build, const struct rcc_tensor *inputs)
{
    struct test_own_terms terms = test_find_own_terms(ctx, build->graph, inputs);
    if (!test_within_own_terms(ctx, &terms, run(ctx, build, inputs)))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
}

/* Whatever reads the product, and even if that would make a finite value of an infinity. */
static void a_guard_names_the_product_that_overflowed(void **state)
{
    static const char *const readers[] = {
        "wide",
        "tanh(wide / 1e11)",
        "min(wide, 2e10)",
        "reshape(transpose(wide), shape=[-1, 66])",
        "gather(wide, range(3))",
        "concat(wide, x, axis=1)",
        "rmsnorm(wide)",
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(readers); i++) {
        const char *text = rcc_format(&ctx->arena,
                                      "input x: f32[64, 32]\n"
                                      "wide = (clip(x, min=-2e8, max=2e8) + 1) @ full(32, 1056, 1)\n"
                                      "h = %s\noutput y = h @ full(size(h, 1), 2, 1)",
                                      readers[i]);
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.optimise = i % 2 == 0;
        struct test_build build = built(ctx, text, options);
        struct rcc_tensor *x = test_random_inputs(ctx, build.graph, 1);
        assert_right(ctx, &build, x);

        fill(x, 2e8);
        regcc_instance *instance = test_try_instance(ctx, test_strict_simulator(ctx, 1), &build);
        regcc_error error;
        assert_int_equal(regcc_set_input(instance, "x", REGCC_F32, x->data, test_tensor_bytes(x), &error),
                         REGCC_OK);
        assert_int_equal(regcc_run(instance, &error), REGCC_OUT_OF_RANGE);
        assert_non_null(strstr(error.message, "node 'wide' overflowed"));

        options.avoids_overflow = true;
        struct test_build safe = built(ctx, text, options);
        assert_right(ctx, &safe, x);

        fill(x, NAN);
        assert_right(ctx, &build, x);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_finite_value_hides_an_overflow),
        cmocka_unit_test(weights_of_any_size_keep_their_digits),
        cmocka_unit_test(quiet_channels_last_until_they_are_mixed),
        cmocka_unit_test(tails_survive_a_gain),
        cmocka_unit_test(small_probabilities_count_beside_huge_values),
        cmocka_unit_test(every_reader_undoes_a_scale),
        cmocka_unit_test(f16_graphs_need_only_their_own_values_to_fit),
        cmocka_unit_test(the_graphs_own_infinities_are_no_error),
        TEST_WITH_CTX(angles_keep_their_digits),
        TEST_WITH_CTX(a_guard_names_the_product_that_overflowed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
