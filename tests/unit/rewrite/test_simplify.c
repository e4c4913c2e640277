/* The graph passes: what each rule makes, what it leaves, and the results that depend on it. */
#include <math.h>
#include <string.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/simplified.h"
#include "tests/support/support.h"

#define SOURCES                                                                    \
    "input a: f16[4, 32]\ninput b: f16[32, 4]\nweight w: f16[32, 4] = random(1)\n" \
    "weight t: f16[4, 32] = random(2)\nweight c: f16[4] = [0.5, -0.25, 0.125, 0.5]\n"
#define LARGE "input a: f16[1, 512]\nweight w: f16[512, 512] = random(1)\n"

static const char *spell(struct rcc_ctx *ctx, const struct rcc_node *node)
{
    if (node->op == RCC_OP_INPUT)
        return node->name;
    if (node->constant)
        return node->constant->kind == RCC_CONSTANT_SCALED ? "scaled" : "const";
    const char *text = rcc_ops[node->op].name;
    for (int i = 0; i < node->input_count; i++)
        text = rcc_format(&ctx->arena, "%s%s%s", text, i ? "," : "(", spell(ctx, node->inputs[i]));
    return rcc_format(&ctx->arena, "%s)", text);
}

static void assert_close(const char *text, const struct rcc_tensor *got, const struct rcc_tensor *wanted)
{
    double largest = 0;
    for (int64_t i = 0; i < rcc_shape_elements(&wanted->shape); i++)
        largest = fmax(largest, fabs(rcc_load_real(wanted->dtype, wanted->data, i)));
    assert_true(isfinite(largest));
    for (int64_t i = 0; i < rcc_shape_elements(&wanted->shape); i++) {
        double x = rcc_load_real(got->dtype, got->data, i), y = rcc_load_real(wanted->dtype, wanted->data, i);
        if (!(fabs(x - y) <= 0x1p-9 * largest))
            fail_msg("%s\nelement %d is %g, not %g", text, (int)i, x, y);
    }
}

/* Checks the form and the value of the first output. */
static const struct rcc_graph *becomes(struct rcc_ctx *ctx, bool optimise, const char *text, const char *form)
{
    const struct rcc_graph *before = test_graph_text(ctx, "g.rcg", text),
                           *after = test_simplified(ctx, before, optimise);
    assert_non_null(after);
    const char *made = spell(ctx, after->outputs.items[0].node);
    if (strcmp(made, form) != 0)
        fail_msg("%s\nbecame %s, not %s", text, made, form);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, before, 1);
    struct rcc_tensor wanted[2], got[2];
    assert_true(rcc_reference_run(ctx, before, inputs, NULL, wanted));
    assert_true(rcc_reference_run(ctx, after, inputs, NULL, got));
    assert_close(text, got, wanted);
    return after;
}

static void rules_give_these_graphs(void **state)
{
    static const char *const cases[][3] = {
        /* An expression, its optimised form, and its form at -O0 if that differs. */
        {"(1 * a + 0) / 1 - 0", "a", "sub(div(add(mul(const,a),const),const),const)"},
        {"reshape(cast(a, to=f16), shape=[4, 32])", "a", "reshape(cast(a))"},
        {"0 - a", "sub(const,a)"},
        {"tanh(transpose(a @ b))", "transpose(tanh(matmul(a,b)))", "tanh(transpose(matmul(a,b)))"},
        {"tanh(transpose(a))", "tanh(transpose(a))"},
        {"cast(a * a, to=f16)", "cast(mul(a,a))"},
        {"b * sqrt(abs(c))", "mul(b,const)", "mul(b,sqrt(abs(const)))"},
        {"b * (c * 1000 * 1000 / 2000)", "mul(b,const)", "mul(b,div(mul(mul(const,const),const),const))"},
        {"b / (c * 1000 * 1000)", "div(b,mul(const,const))", "div(b,mul(mul(const,const),const))"},
        {"(a @ w) * 0.25", "matmul(a,scaled)"},
        {"0.3 * (a @ w) / 7 * c", "mul(matmul(a,scaled),const)"},
        {"(a @ transpose(t)) * c", "matmul(a,const)", "matmul(a,transpose(scaled))"},
        {"transpose(a @ w) * reshape(c, shape=[4, 1])", "transpose(matmul(a,scaled))"},
        {"reshape(a @ w, shape=[2, 2, 4]) * c", "reshape(matmul(a,scaled))"},
        {"(c - a @ w) * c", "sub(const,matmul(a,scaled))", "sub(mul(const,const),matmul(a,scaled))"},
        {"(a @ w) * 4", "matmul(a,scaled)", "mul(matmul(a,const),const)"},
        {"(a @ w) * 3", "mul(matmul(a,const),const)"},
        {"(a @ w + c) * 3", "mul(add(matmul(a,const),const),const)"},
        {"transpose(a @ w) * c", "cast(mul(transpose(matmul(a,const)),scaled))"},
        {"(a @ w) / 10000", "cast(div(matmul(a,const),scaled))"},
        {"slice(a @ w, axis=0, end=2) * c", "slice(matmul(a,scaled))"},
        {"slice(a @ w, axis=1, end=1) / 8", "slice(matmul(a,scaled))"},
        {"(a @ w + relu(a @ b)) / 8", "add(matmul(a,scaled),div(relu(matmul(a,b)),const))"},
        {"transpose(a @ w - a @ b) / 8", "transpose(sub(matmul(a,scaled),matmul(a,mul(b,const))))"},
        {"(a @ w + a @ b) * 3", "mul(add(matmul(a,const),matmul(a,b)),const)"},
        {"(a + relu(a)) / 8", "div(add(a,relu(a)),const)"},
        {"(a @ b) / 8", "matmul(a,mul(b,const))"},
        {"(a @ b) * 0.3", "mul(matmul(a,mul(b,const)),const)"},
        {"(a @ b) * c", "matmul(a,mul(b,const))"},
        {"(a @ b) * 0.75", "mul(matmul(a,mul(b,const)),const)"},
        {"(a @ b) / 1000", "cast(div(matmul(a,b),scaled))"},
        {"(a @ b) * 2", "mul(matmul(a,b),const)"},
        {"matmul(a, w, out=f32) * 0.5", "mul(matmul(a,const),const)"},
        {"(a * 0.3) @ w", "matmul(a,scaled)", "matmul(mul(a,const),const)"},
        {"(a * a * 0.3) @ w", "matmul(mul(mul(a,a),const),const)"},
        {"(a * 0.3) @ b", "matmul(mul(a,const),b)"},
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        const char *text = rcc_format(&ctx->arena, SOURCES "output y = %s\n", cases[i][0]);
        becomes(ctx, true, text, cases[i][1]);
        becomes(ctx, false, text, cases[i][cases[i][2] ? 2 : 1]);
    }
}

static void repeats_and_dead_nodes_go(void **state)
{
    const struct rcc_graph *graph =
        becomes(*state, true, SOURCES "dead = exp(a)\noutput y = (a + 2) * (a + 2)\n",
                "mul(add(a,const),add(a,const))");
    assert_int_equal(graph->nodes.count, 5);
    assert_string_equal(graph->outputs.items[0].node->name, "y");
    graph = becomes(*state, true, SOURCES "output y = softmax(a, axis=0) + softmax(a, axis=1)\n",
                    "add(softmax(a),softmax(a))");
    assert_int_equal(graph->nodes.count, 5);
}

static void weights_stay_lazy_and_constants_small(void **state)
{
    becomes(*state, true, LARGE "output y = a @ (transpose(w) * 0.3 / 2)\n", "matmul(a,transpose(scaled))");
    becomes(*state, true,
            "weight u: f16[200, 1] = random(1)\nweight v: f16[200] = random(2)\noutput y = u + v\n",
            "add(const,const)");
}

static void a_shared_product_is_wide_only_for_a_scale_that_shrinks(void **state)
{
    becomes(*state, true, SOURCES "p = a @ w\noutput y = p * 2\noutput p\n", "mul(matmul(a,const),const)");
    becomes(*state, true, SOURCES "p = a @ w\noutput y = p / 2\noutput p\n",
            "cast(div(matmul(a,const),scaled))");
}

static void equal_scaled_weights_are_one_constant(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_map known = {0};
    const struct rcc_constant *weights[3];
    for (int i = 0; i < 3; i++) {
        const char *text = rcc_format(&ctx->arena, SOURCES "output y = (a @ w) / %d\n", 2 << i / 2);
        const struct rcc_node *y = becomes(ctx, true, text, "matmul(a,scaled)")->outputs.items[0].node;
        weights[i] = rcc_constant_intern(&ctx->arena, &known, y->inputs[1]->constant);
    }
    assert_ptr_equal(weights[0], weights[1]);
    assert_ptr_not_equal(weights[0], weights[2]);
}

static void assert_runs_right(struct rcc_ctx *ctx, const char *text, bool optimise)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.optimise = optimise;
    struct test_build build = test_build_text(ctx, text, options);
    struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1), wanted;
    for (const struct rcc_tensor *x = inputs; x < inputs + build.graph->inputs.count; x++)
        for (int64_t i = 0; i < rcc_shape_elements(&x->shape); i++)
            rcc_store_real(x->dtype, x->data, i, 200 * rcc_load_real(x->dtype, x->data, i));
    assert_true(rcc_reference_run(ctx, build.graph, inputs, NULL, &wanted));
    assert_close(text, test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs).outputs, &wanted);
}

/* The unscaled products have a deviation of 100,000. */
static void scaled_products_do_not_overflow(void **state)
{
    static const char *const results[] = {
        "(a @ w) / 64",
        "(a @ w + c) * 0.01",
        "(a @ w) * c",
        "transpose(a @ w) / 8 / 8",
        "(a @ w) / 10000 / 10000",
        "(a @ b) / 32",
        "(a @ b) * -0.03",
        "(a @ w) / 64 + (a @ w) / 32",
        "(a @ b) / 5000",
        "(a @ w) / (sqrt(abs(c)) + 300)",
        "slice(a @ w, axis=1, start=3, end=20) / 64",
        "slice(a @ w, axis=1, start=16) * slice(c, end=16)",
        "slice(a @ w, axis=0, end=4) / 64 + slice(a @ w, axis=0, start=4) / 32",
        "(slice(a, axis=1, end=32) - a @ w) * c",
        "(a @ w + a @ b + c + slice(b, axis=0, end=1)) / 8 / 8",
        "transpose(a @ w - (a @ b + c)) / 10000 / 10000",
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < 4 * RCC_COUNT(results); i++) {
        const char *type = i & 2 ? "f32" : "f16";
        assert_runs_right(
            ctx,
            rcc_format(&ctx->arena,
                       "input a: %s[8, 64]\ninput b: %s[64, 32]\nweight w: %s[64, 32] = random(1, 200)\n"
                       "weight c: %s[32] = random(2, 0.05)\noutput y = %s\n",
                       type, type, type, type, results[i / 4]),
            i & 1);
    }
}

static int release(void **state)
{
    rcc_arena_free(&((struct rcc_ctx *)*state)->arena);
    return 0;
}

#define CASE(function) \
    cmocka_unit_test_prestate_setup_teardown(function, NULL, release, &(struct rcc_ctx){.error_count = 0})

static void convolutions_take_in_their_neighbours(void **state)
{
    static const char sources[] =
        "input a: f32[1, 4, 5, 5]\nweight w: f32[4, 4, 3, 3] = random(1)\nweight g: f32[4, 2, 3, 3] = "
        "random(2)\n"
        "weight c: f32[4, 1, 1] = [2, -3, 0.5, 7]\nweight zero: f32[] = 0\nh = relu(conv(a, w, pad=[1, 1, 1, "
        "1]))\n"
        "fn border(x, value) {\n return concat(expand(value, shape=[1, 4, 2, 5]), x, axis=2)\n}\n"
        "fn line(x) {\n return reshape(x, shape=[1, 4, -1])\n}\n";
    static const char *const cases[][2] = {
        {"(conv(a, w) - c) * c / 3 + 1", "conv(a,scaled,const)"},
        {"conv(a, g, groups=2) * c", "conv(a,scaled)"},
        {"(conv_transpose(a, g, groups=2, stride=[2, 2]) + 1) * c", "conv_transpose(a,scaled,const)"},
        {"conv(border(a, zero), w)", "conv(a,const)"},
        {"conv(border(a, zero + 1), w)", "conv(concat(const,a),const)"},
        {"conv(h * c + c, g, groups=2)", "conv(relu(conv(a,const)),scaled,const)"},
        {"conv_transpose(h * c, w)", "conv_transpose(relu(conv(a,const)),scaled)"},
        {"conv(border(h + c, zero), w)", "conv(add(relu(conv(a,const)),const),const)"},
        {"conv(a * c, w)", "conv(mul(a,const),const)"},
        {"c / conv(a + 9, abs(w))", "div(const,conv(add(a,const),const))"},
        {"a + resize(reshape(g, shape=[1, 4, 6, 3]), size=[5, 5], mode=cubic)", "add(a,const)"},
        {"tanh(line(conv(reshape(a, shape=[1, 4, 25, 1]), w, pad=[0, 1, 0, 1])) * reshape(c, shape=[4, 1]))",
         "reshape(tanh(conv(reshape(a),scaled)))"},
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(cases); i++)
        becomes(ctx, true, rcc_format(&ctx->arena, "%soutput y = %s\n", sources, cases[i][0]), cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CASE(rules_give_these_graphs),
        CASE(convolutions_take_in_their_neighbours),
        CASE(repeats_and_dead_nodes_go),
        CASE(weights_stay_lazy_and_constants_small),
        CASE(a_shared_product_is_wide_only_for_a_scale_that_shrinks),
        CASE(equal_scaled_weights_are_one_constant),
        CASE(scaled_products_do_not_overflow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
