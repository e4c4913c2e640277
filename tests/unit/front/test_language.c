/* The graph language: its spellings, its errors and its printer. */
#include <string.h>
#include <unistd.h>

#include "compiler/files/tensor_file.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

static const char *repeated(struct rcc_ctx *ctx, const char *text, size_t count)
{
    size_t length = strlen(text);
    char *all = rcc_alloc(&ctx->arena, count * length + 1, 1), *end = all;
    for (size_t i = 0; i < count; i++)
        end = mempcpy(end, text, length);
    return all;
}

static void spellings_of_one_graph_agree(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const spellings[] = {
        "\xef\xbb\xbfinput x: f16[2, 4]\r\n\r\noutput y = softmax(x * 2 - x / 4, axis=0)\r\n",
        "input x: f16[2, 4]\routput y = softmax(x * 2 - x / 4, axis=0)",
        "\n\nINPUT x: F16[2, 4] # caf\xe9\nOutput y = SoftMax(MUL(x, 2.) - x / +4e0, Axis=-2)",
        "input\xc2\xa0x:f16[\n2,\n4,\n]\noutput y = softmax(  # first\n  x * 2\n  - x / 4,\n  axis = 0\n)\n",
        ("dim for = 2\ndim fn = for * for\ninput x: f16[for, fn]\nstate = x / fn\ninput = x * for\n"
         "größe: f16[2, 4] = input - state\ny = softmax(größe, axis=for - 2)\noutput y\n"),
    };
    const struct rcc_graph *plain = test_graph_text(
        ctx, "g.rcg", "input x: f16[2, 4]\noutput y = softmax(sub(mul(x, 2), div(x, 4)), axis=0)\n");
    for (size_t i = 0; i < RCC_COUNT(spellings); i++)
        test_assert_same_graph(plain, test_graph_text(ctx, "G.RCG", spellings[i]));
}

static void one_compile_reports_each_fault_once_and_in_order(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const struct {
        const char *line, *message;
    } lines[] = {
        {"input x: f16[4, 8]", NULL},
        {"inptu z: f16[4]", "unknown statement 'inptu'"},
        {"input s: f16[4 4]", "expected ',' or ']'"},
        {"input t: f16[0]", "at least 1"},
        {"input u: f16[7 / 2]", "not 3.5"},
        {"weight w: f16[4, 8] = file(\"absent.npy\")", "absent.npy"},
        {"a = x @ w", "8 columns"},
        {"weight m: i8[2, 2] = [[1, 2], [3]]", "a list of 2 belongs here"},
        {"weight n: f16[2] = file(\"a\\b.npy\")", "unknown escape"},
        {"b = lstm(a + z + s + t + u)", "unknown op 'lstm'"},
        {"c = lstm(b)", "unknown op 'lstm'"},
        {"d = relu(x", "never closed"},
        {"e = add(x,", "never closed"},
        {"f = relu(e)", NULL},
        {"g = d + f +", "expected a value"},
        {"h = missing + missing", "'missing' is not defined"},
        {"i = later", "before it is defined"},
        {"again = again + 1", "in terms of itself"},
        {"later = x ** 2 $", "no operator '**'"},
        {"later = x", NULL},
        {"k: f32[4, 8] = x", "but it is f16[4, 8]"},
        {"x = g", "defined twice"},
        {"output h", NULL},
        {"output h", "already an output"},
        {"output y = 2", "not a tensor"},
        {"weight big: f16[2] = random(1, 1e6)", "f16 cannot hold values up to 1e+06"},
        {"above = w >= 0", "no operator '>='"},
    };
    const char *text = "";
    for (size_t i = 0; i < RCC_COUNT(lines); i++)
        text = rcc_format(&ctx->arena, "%s%s\r\n", text, lines[i].line);
    assert_null(test_try_graph_text(ctx, "g.rcg", text));
    size_t count = 0;
    for (size_t i = 0; i < RCC_COUNT(lines); i++) {
        if (!lines[i].message)
            continue;
        test_assert_reported(ctx, rcc_format(&ctx->arena, "g.rcg:%zu:", i + 1));
        assert_true(count < ctx->diagnostics.count);
        const char *message = ctx->diagnostics.items[count++].message;
        if (!strstr(message, lines[i].message))
            fail_msg("%s gave: %s", lines[i].line, message);
    }
    assert_int_equal(ctx->diagnostics.count, count);
    test_assert_reported(ctx, "first defined on line 1;");
    test_assert_reported(ctx, "defined on line 20;");
}

static void the_caret_stands_under_the_fault(void **state)
{
    struct rcc_ctx *ctx = *state;
    assert_null(
        test_try_graph_text(ctx, "g.rcg", "input é: f16[2]\n\toutput 結果 = é + rleu(é) # \x1b[2J\n"));
    test_assert_reported(ctx, "g.rcg:2:18: error: unknown op 'rleu'\n"
                              "        output 結果 = é + rleu(é) # \\x1b[2J\n"
                              "                          ^~~~\n"
                              "  hint: did you mean 'relu'?\n");
    assert_null(strchr(test_printed_diagnostics(ctx, false), '\x1b'));
    assert_non_null(strstr(test_printed_diagnostics(ctx, true), "\x1b[31merror:"));
}

static void a_long_line_is_windowed(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *terms = repeated(ctx, "x + ", 1000);
    assert_null(test_try_graph_text(
        ctx, "g.rcg", rcc_format(&ctx->arena, "input x: f16[2]\noutput y = %sX + %sx", terms, terms)));
    test_assert_reported(ctx, "g.rcg:2:4012:");
    test_assert_reported(ctx, "did you mean 'x'?");
    const char *line = strstr(test_printed_diagnostics(ctx, false), "\n    ..."),
               *carets = strchr(line + 1, '\n');
    assert_in_range(carets - line, 100, 180);
    assert_int_equal(strchr(line, 'X') - line, strchr(carets, '^') - carets);
}

static void a_number_that_rounds_to_zero_is_a_warning(void **state)
{
    struct rcc_ctx *ctx = *state;
    test_graph_text(ctx, "g.rcg", "input x: f16[2]\noutput y = x + 1e-9");
    test_assert_reported(ctx, "warning: 1e-09 is too small for f16");
    test_graph_text(ctx, "g.rcg", "weight w: i8[2] = random(1, 0.05)\noutput w");
    test_assert_reported(ctx, "warning: a scale of 0.05 is too small for i8");
    test_graph_text(ctx, "g.rcg", "weight w: f16[3] = [0, -2e-9, 1e-9]\noutput w");
    test_assert_reported(ctx, "warning: weight 'w': its largest magnitude, 2e-09, is too small for f16");
}

static void numbers_alone_are_folded_exactly(void **state)
{
    struct rcc_ctx *ctx = *state;
    test_assert_same_graph(
        test_graph_text(ctx, "g.rcg",
                        "weight a: i64[6] = [9007199254740993, 9007199254740993, 1, 9007199254740993, 2, 0]\n"
                        "weight b: f32[4] = [nan, nan, 3.5, -0.5]\nweight c: bool[3] = [false, false, true]\n"
                        "output a\noutput b\noutput c"),
        test_graph_text(
            ctx, "g.rcg",
            "N = 9007199254740993\n"
            "weight a: i64[6] = [max(N, 1), 2 * N / 2, mod(N, 2), abs(-N), mod(-1, 3), equal(N, N - 1)]\n"
            "weight b: f32[4] = [max(nan, 1), min(1, nan), 7 / 2, mod(1.5, -2)]\n"
            "weight c: bool[3] = [not(true), and(true, less(2, 1)), or(false, true)]\n"
            "output a\noutput b\noutput c"));
    assert_null(test_try_graph_text(ctx, "g.rcg", "weight a: i64[] = 9007199254740993.0\noutput a"));
    test_assert_reported(ctx, "i64 cannot hold");
}

static void dims_are_bound_from_outside(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *path =
        test_graph_text(ctx, "g.rcg", "dim M = 2\ndim N = 3 * M\ninput x: f16[N]\noutput x")->source->path;
    assert_int_equal(rcc_read_graph(ctx, path, &(struct rcc_dim){.name = "M", .value = 5}, 1)
                         ->inputs.items[0]
                         ->shape.dims[0],
                     15);
    assert_null(rcc_read_graph(ctx, path, &(struct rcc_dim){.name = "m", .value = 5}, 1));
    test_assert_reported(ctx, "no dim 'm' to set\n  hint: did you mean 'M'?");
}

static void files_that_hold_no_graph_say_why(void **state)
{
    struct rcc_ctx *ctx = *state;
    assert_null(test_try_graph_text(ctx, "g.txt", "input x: f16[2]\noutput x"));
    test_assert_reported(ctx, "ends in .rcg");
    assert_null(test_try_graph_text(ctx, "g.rcg", ""));
    test_assert_reported(ctx, "no output");
    assert_null(test_try_graph_text(ctx, "g.rcg", "input caf\xe9: f16[2]"));
    test_assert_reported(ctx, "not UTF-8");

    const char *path = rcc_format(&ctx->arena, "%s/wide.rcg", test_temp_dir());
    FILE *file = fopen(path, "w");
    fwrite("\xff\xfe#\0\n\0", 1, 6, file);
    fclose(file);
    assert_null(rcc_read_graph(ctx, path, NULL, 0));
    test_assert_reported(ctx, "UTF-16");
    assert_int_equal(truncate(path, (256 << 20) + 1), 0);
    assert_null(rcc_read_graph(ctx, path, NULL, 0));
    test_assert_reported(ctx, "256 MiB");
}

static void length_is_free_and_nesting_is_limited(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *chain = test_graph_text(
        ctx, "g.rcg",
        rcc_format(&ctx->arena, "input x: f16[2]\noutput y = x%s", repeated(ctx, " + x", 20000)));
    assert_int_equal(chain->nodes.count, 20001);
    test_assert_round_trips(ctx, chain);

    /* Each level leaves as much on the parser's stack as one can. */
    for (size_t depth = 100; depth <= 101; depth++)
        assert_null(
            test_try_graph_text(ctx, "g.rcg",
                                rcc_format(&ctx->arena, "y = %s1%s", repeated(ctx, "1 + 2 * -f(1, a=", depth),
                                           repeated(ctx, ")", depth))));
    assert_int_equal(ctx->error_count, 2);
    assert_string_equal(ctx->diagnostics.items[0].message, "unknown op 'f'");
    assert_non_null(strstr(ctx->diagnostics.items[1].message, "more than 100 deep"));
}

static void a_token_may_be_long(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *zeros = repeated(ctx, "0", 200000), *spaces = repeated(ctx, " ", 200000);
    test_assert_same_graph(
        test_graph_text(ctx, "g.rcg", "input x: f16[2]\noutput y = x * 2"),
        test_graph_text(ctx, "g.rcg",
                        rcc_format(&ctx->arena, "#%s\n%sinput x: f16[2]\ns = '%s'\noutput y = x * 2.%s",
                                   zeros, spaces, zeros, zeros)));
    assert_null(test_try_graph_text(ctx, "g.rcg", rcc_format(&ctx->arena, "input x%s: f16[2]", zeros)));
    test_assert_reported(ctx, "1 to 1024 bytes");
}

static void any_name_round_trips(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_graph *graph =
        test_graph_text(ctx, "g.rcg",
                        "input `a \"b\" \\`c\\` \\\\ \\x0a`: f16[2]\ninput `inf`: f16[2]\ninput `0`: "
                        "f16[2]\ninput output: f16[2]\n"
                        "y.1 = -`inf`\noutput y = relu(y.1 + `0`)\noutput `é.` = y\noutput output\n");
    assert_string_equal(graph->inputs.items[0]->name, "a \"b\" `c` \\ \n");
    test_assert_round_trips(ctx, graph);
    /* As a pass might leave them: alike, and taken from an output. */
    for (size_t i = graph->inputs.count; i < graph->nodes.count; i++)
        graph->nodes.items[i]->name = "y";
    test_assert_round_trips(ctx, graph);
}

static void values_round_trip_exactly(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_graph *graph = test_graph_text(
        ctx, "g.rcg",
        "weight a: f32[2, 3] = [[0.1, -0.0, 1e-45], [3.4028235e38, nan, -inf]]\n"
        "weight b: i64[3] = [9223372036854775807, -9223372036854775807 - 1, 9007199254740993]\n"
        "weight c: bf16[2, 1] = [1 / 3, 1e30]\nweight d: bool[] = TRUE\nweight e: i4[9] = random(-1, "
        "scale=7)\n"
        "output y = leaky_relu(a, alpha=0.1 + 0.2)\n");
    enum { HALVES = 2 * 0x7c01 };
    uint16_t *halves = RCC_NEW_ARRAY(&ctx->arena, uint16_t, HALVES);
    for (unsigned i = 0; i < HALVES; i++)
        halves[i] = (uint16_t)(i / 2 | i % 2 << 15);
    struct rcc_tensor all = {RCC_F16, {1, {HALVES}}, halves};
    rcc_graph_add_constant(ctx, graph, "halves", RCC_NOWHERE, rcc_constant_of_tensor(&ctx->arena, &all));
    rcc_graph_order(ctx, graph);
    test_assert_round_trips(ctx, graph);
}

static void a_printed_graph_finds_its_weights_from_any_folder(void **state)
{
    struct rcc_ctx *ctx = *state;
    assert_int_equal(chdir(test_temp_dir()), 0);
    assert_true(rcc_write_npy(ctx, "w.npy", &(struct rcc_tensor){RCC_F32, {1, {2}}, (float[]){0.1F, 2}}));
    test_graph_text(ctx, "g.rcg",
                    "weight a: f16[2] = file(\"w.npy\")\nweight b: f16[2] = file('w.npy')\noutput y = a * b");
    const struct rcc_graph *graph = rcc_read_graph(ctx, "g.rcg", NULL, 0);
    assert_int_equal(graph->files.count, 2);
    assert_non_null(strstr(test_printed_graph(ctx, graph, false), "file(\"/"));
    assert_non_null(strstr(test_printed_graph(ctx, graph, true), "\"file\": \"/"));
    test_assert_round_trips(ctx, graph);
    assert_int_equal(chdir("/"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(spellings_of_one_graph_agree),
        TEST_WITH_CTX(one_compile_reports_each_fault_once_and_in_order),
        TEST_WITH_CTX(the_caret_stands_under_the_fault),
        TEST_WITH_CTX(a_long_line_is_windowed),
        TEST_WITH_CTX(a_number_that_rounds_to_zero_is_a_warning),
        TEST_WITH_CTX(numbers_alone_are_folded_exactly),
        TEST_WITH_CTX(dims_are_bound_from_outside),
        TEST_WITH_CTX(files_that_hold_no_graph_say_why),
        TEST_WITH_CTX(length_is_free_and_nesting_is_limited),
        TEST_WITH_CTX(a_token_may_be_long),
        TEST_WITH_CTX(any_name_round_trips),
        TEST_WITH_CTX(values_round_trip_exactly),
        TEST_WITH_CTX(a_printed_graph_finds_its_weights_from_any_folder),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
