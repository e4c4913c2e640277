/* The graph language's functions, loops, conditions and params. */
#include <string.h>

#include "compiler/option_table.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

#define X "input x: f16[2, 4]\n"

static void assert_one_error(struct rcc_ctx *ctx, const char *text, const char *part)
{
    ctx->diagnostics.count = ctx->error_count = 0;
    assert_null(test_try_graph_text(ctx, "g.rcg", text));
    test_assert_reported(ctx, part);
    if (ctx->error_count != 1)
        fail_msg("several errors:\n%.2000s", test_printed_diagnostics(ctx, false));
}

static size_t nodes_named(const struct rcc_graph *graph, const char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        count += !strcmp(graph->nodes.items[i]->name, name);
    return count;
}

static void blocks_unroll_to_the_plain_graph(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const spellings[] = {
        X "h = x\nfn f() {\n h = h\n for i in 1..3 { if not(false) { h = relu(h) * i } }\n return "
          "h\n}\noutput y = f()",
        X "h = x\nfor i in 1..3 { h = relu(h) * i }\noutput y = h",
        X "FN f(x, n) {\r\n  x = relu(x)\r\n\r\n  Return x * n\r\n}\r\noutput y = f(n=2, x=f(x, 1))",
        X "dim N = 2\nfn f(h) {\n for i in 0..N {\n if less(i, 1) { h = relu(h) * 1 }\n"
          " if i { return relu(h) * size(h, 0) } }\n}\noutput y = f(x)",
        X
        "fn = x\nif = relu(fn)\nreturn: f16[2, 4] = if * 1\nfor = return\nin = 5\nparam = 1\n"
        "for in in 9..3 { for = x }\nfn range(for) { return relu(for) * mod(-1, 3) }\noutput y = range(for)",
    };
    const struct rcc_graph *plain = test_graph_text(ctx, "g.rcg", X "output y = relu(relu(x) * 1) * 2");
    for (size_t i = 0; i < RCC_COUNT(spellings); i++)
        test_assert_same_graph(plain, test_graph_text(ctx, "g.rcg", spellings[i]));
}

static void nodes_have_unique_readable_names(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph = test_graph_text(
        ctx, "g.rcg",
        X
        "fn f(x) {\n state s: f16[8, 4]\n update(s, x, 1)\n return -relu(x)\n}\ni0.h = x * 3\nh = f(-i0.h)\n"
        "for i in 0..2 {\n h = f(h) + f(h)\n h = f(h)\n}\noutput h");
    static const char *const names[] = {"h.s", "h.update", "i1.h", "i1.h.f.s", "i1.h.f_2.s", "i1.h_2.s"};
    for (size_t i = 0; i < RCC_COUNT(names); i++)
        assert_int_equal(nodes_named(graph, names[i]), 1);
    for (size_t i = 0; i < graph->nodes.count; i++)
        assert_int_equal(nodes_named(graph, graph->nodes.items[i]->name), 1);
    test_assert_round_trips(ctx, graph);
}

static void only_a_blocks_strings_take_values(void **state)
{
    struct rcc_ctx *ctx = *state;
    test_assert_same_graph(
        test_graph_text(ctx, "g.rcg", "weight w: f16[4] = random('a{b}.7')\noutput y = w"),
        test_graph_text(ctx, "g.rcg",
                        "fn f(s, n, shape) {\nweight w: f16[shape] = random('{s}{{b}}.{n}')\nreturn w }\n"
                        "output y = f('a', 14 / 2, [4])"));
}

static void a_fault_in_a_block_is_reported_once(void **state)
{
    struct rcc_ctx *ctx = *state;
    assert_one_error(
        ctx, X "fn f(x) { return x @ x }\nh = x\nfor i in 3..9 { h = f(h) + f(x) }\noutput y = f(x) + h",
        "4 columns");
    test_assert_reported(ctx, "in this call of 'f'");
    test_assert_reported(ctx, "with i = 3");
    static const char *const cases[][2] = {
        {X "fn f(x) { return g(x) }\nfn g(x) { return f(x) }\noutput y = f(x)", "'f' calls itself"},
        {X "fn f(x) { y = x }\noutput y = f(x)", "without returning"},
        {X "fn f(x, n) { return x }\noutput y = f(x)", "expected f(x, n)"},
        {X "fn f(x, x) { return x }\noutput y = f(x, x)", "two parameters"},
        {X "fn f(x) { return x + }\noutput y = f(x)", "expected a value"},
        {X "fn f(x {\n return x\n}\noutput y = f(x)", "never closed"},
        {X "fn f(x) { return h }\nfor i in 0..2 { h = x\n g = f(h) }\noutput x", "'h' is not defined"},
        {X "for i in 0..2 { h = x }\noutput h", "'h' is not defined"},
        {X "h = x\nfn f(x) {\n for i in 0..3 { h = h + x }\n return h\n}\noutput y = f(x)",
         "ended with its block"},
        {X "h = x\nfn f(x) {\n if 1 { h = -x }\n return h\n}\noutput y = f(x)", "got on line 4 ended"},
        {X "state s: f16[4, 4]\nfor i in 0..2 { update(s, x, 2 * i) }\noutput x", "updated more than once"},
        {X "h = x\nif 1 { h = -x } else { h = x * 2 }\noutput h", "there is no 'else'"},
        {X "for i in 0..2 { x = -x }\noutput x", "'x' is defined twice"},
        {X "for i in 0..2 { i = 1 }\noutput x", "'i' is defined twice"},
        {X "for i of 0..2 { h = x }\noutput x", "expected 'in'"},
        {X "for i in 2 { h = x }\noutput x", "expected '..'"},
        {X "for i in 0..2 { h = '{i' }\noutput x", "do not enclose a name"},
        {X "if 0 { output y = x }\noutput y", "inside a block"},
        {X "if x { h = x }\noutput x", "not a tensor"},
        {X "output x\nif 1 {\n h = x", "'{' is never closed"},
        {X "}\noutput x", "closes nothing"},
        {X "return x\noutput x", "only a function"},
        {X "relu(x)\noutput x", "is lost"},
        {X "output y = rotary(x, range(3), length=4)", "a position for each token, i32[2]"},
        {X "output y = rotary(x, range(2))", "expected rotary("},
        {X "output y = x * size(x, 2)", "no axis 2"},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++)
        assert_one_error(ctx, cases[i][0], cases[i][1]);
}

static void work_past_the_limits_is_refused(void **state)
{
    struct rcc_ctx *ctx = *state;
    assert_one_error(ctx, X "for i in -9223372036854775807..9223372036854775807 { }\noutput x",
                     "65536 times");
    assert_one_error(ctx, X "for i in 0..60000 { for j in 0..60000 { } }\noutput x", "2000000 steps");
    assert_one_error(ctx, X "s = 'ab'\nfor i in 0..99 { s = '{s}{s}' }\noutput x", "4096 bytes");
    assert_one_error(ctx, "output y = range(1e9)", "from 1 to 16777216");
    char text[2048] = X "fn f0(x) { return x }\n", *end = text + strlen(text);
    for (int i = 1; i <= 16; i++)
        end += snprintf(end, 64, "fn f%d(x) { return f%d(x) }\n", i, i - 1);
    snprintf(end, 64, "output y = f16(x)");
    assert_one_error(ctx, text, "more than 16 deep");
}

static const struct rcc_graph *read_with(struct rcc_ctx *ctx, const char *path, const char *earlier,
                                         const char *later)
{
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    assert_true(rcc_request_set(ctx, &request, "dim", earlier));
    assert_true(rcc_request_set(ctx, &request, "dim", later));
    size_t count;
    const struct rcc_named_graph *graphs = rcc_request_graphs(ctx, &request, path, &count);
    return graphs ? graphs->graph : NULL;
}

static void params_are_set_from_outside(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *path =
        test_graph_text(ctx, "p.rcg",
                        X "dim M = 1\nparam EPS = 1\nparam ON = true\ne = 9\nif ON { e = EPS }\n"
                          "output y = rmsnorm(x, eps=e)")
            ->source->path;
    assert_true(read_with(ctx, path, "EPS=2", "EPS=1e-6")->outputs.items[0].node->attrs.eps == 1e-6);
    assert_true(read_with(ctx, path, "EPS=1e-6", "EPS=2")->outputs.items[0].node->attrs.eps == 2);
    assert_true(read_with(ctx, path, "EPS=2", "EPS=.5")->outputs.items[0].node->attrs.eps == 0.5);
    assert_true(read_with(ctx, path, "EPS=2", "ON=False")->outputs.items[0].node->attrs.eps == 9);
    assert_null(read_with(ctx, path, "M=0", "EPS=small"));
    test_assert_reported(ctx, "the dim 'M' cannot be 0");
    test_assert_reported(ctx, "'EPS' takes a number");
    assert_null(read_with(ctx, path, "ON=2", "EPSS=0.1"));
    test_assert_reported(ctx, "'ON' takes true or false");
    test_assert_reported(ctx, "did you mean 'EPS'?");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(blocks_unroll_to_the_plain_graph),  TEST_WITH_CTX(nodes_have_unique_readable_names),
        TEST_WITH_CTX(only_a_blocks_strings_take_values), TEST_WITH_CTX(a_fault_in_a_block_is_reported_once),
        TEST_WITH_CTX(work_past_the_limits_is_refused),   TEST_WITH_CTX(params_are_set_from_outside),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
