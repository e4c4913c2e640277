/* The JSON form and its schema. */
#include <ftw.h>
#include <jansson.h>
#include <string.h>

#include "ir/base/file.h"
#include "ir/base/numbers.h"
#include "ir/graph/attrs.h"
#include "tests/support/graph_text.h"
#include "tests/support/json_schema.h"
#include "tests/support/support.h"

#define HEAD "{'format': 1, 'inputs': [{'name': 'x', 'dtype': 'f16', 'shape': [2]}], "
#define NODES(nodes) HEAD "'nodes': [" nodes "], 'outputs': ['y']}"
#define WEIGHT(rest) "{'format': 1, 'weights': [{'name': 'y', 'dtype': 'f16', " rest "}], 'outputs': ['y']}"

static const char *double_quoted(struct rcc_ctx *ctx, const char *text)
{
    char *copy = rcc_format(&ctx->arena, "%s", text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    return copy;
}

static const char *contents(struct rcc_ctx *ctx, const char *path)
{
    struct rcc_bytes bytes;
    assert_true(rcc_read_file(ctx, RCC_NOWHERE, path, &bytes));
    return rcc_strndup(&ctx->arena, (const char *)bytes.data, bytes.size);
}

static void the_stored_samples_are_one_graph(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph =
        test_graph_text(&ctx, "g.rcg", contents(&ctx, REGCC_SOURCE_DIR "/tests/samples/format1.rcg"));
    assert_int_equal(graph->nodes.count, 13);
    test_assert_same_graph(
        graph,
        test_graph_text(&ctx, "g.json", contents(&ctx, REGCC_SOURCE_DIR "/tests/samples/format1.json")));
    rcc_arena_free(&ctx.arena);
}

static void the_order_of_nodes_does_not_matter(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph = test_graph_text(
        &ctx, "g.rcg",
        "input x: f16[2]\na = exp(x)\nb = tanh(x) * 2\nunused = relu(a) + 1\nidle = relu(b) + 1\n"
        "spare = relu(b) + 3\noutput z = b - a\noutput y = a / b\n");
    json_t *root = json_loads(test_printed_graph(&ctx, graph, true), 0, NULL);
    for (uint64_t round = 0; round < 100; round++) {
        json_t *list = json_object_get(root, round % 4 ? "nodes" : "weights");
        size_t moved = rcc_random_at(1, round) % json_array_size(list);
        json_array_append(list, json_array_get(list, moved));
        json_array_remove(list, moved);
        char text[4096] = {0};
        assert_in_range(json_dumpb(root, text, sizeof text, 0), 1, sizeof text - 1);
        test_assert_same_graph(graph, test_graph_text(&ctx, "g.json", text));
    }
    json_decref(root);
    rcc_arena_free(&ctx.arena);
}

static void each_fault_is_one_error_with_its_path(void **state)
{
    (void)state;
    static const struct {
        const char *json, *expected;
        bool meets_schema; /* the fault is beyond what a schema can see */
    } cases[] = {
        {"{'format': 2, 'functions': []}", "in format 2, but this regcc reads format 1", false},
        {"[]", "expected an object, not an array", false},
        {HEAD "'ouputs': ['x']}", "did you mean 'outputs'?", false},
        {HEAD "'outputs': []}", "must name its outputs", false},
        {HEAD "'outputs': [{'name': 'y'}]}", "outputs[0].value: error: this key is missing", false},
        {HEAD "'dims': {'M': 0}, 'outputs': ['x']}", "dims.M: error:", false},
        {HEAD "'outputs': ['z']}", "outputs[0]: error: 'z' is not defined", true},
        {NODES("{'op': 'rleu', 'inputs': ['x'], 'output': 'y'}"), "nodes[0]: error: unknown op 'rleu'",
         false},
        {NODES("{'op': 'relu', 'input': ['x'], 'output': 'y'}"), "did you mean 'inputs'?", false},
        {NODES("{'op': 'add', 'inputs': ['x', null], 'output': 'y'}"), "nodes[0].inputs[1]: error:", false},
        {NODES("{'op': 'softmax', 'inputs': ['x'], 'attrs': {'axis': 0.5}, 'output': 'y'}"),
         "nodes[0].attrs.axis: error:", false},
        {NODES("{'op': 'relu', 'inputs': ['z'], 'output': 'y'}, {'op': 'relu', 'inputs': ['y'], 'output': "
               "'z'}"),
         "form a cycle", true},
        {NODES(
             "{'op': 'relu', 'inputs': ['x'], 'output': 'y'}, {'op': 'exp', 'inputs': ['x'], 'output': 'y'}"),
         "first defined at nodes[0].output", true},
        {WEIGHT("'shape': [1], 'values': ['0.5']"), "without quotes", true},
        {WEIGHT("'shape': [1]"), "exactly one of", false},
        {WEIGHT("'shape': [1], 'values': [1], 'file': 'w.npy'"), "exactly one of", false},
        {WEIGHT("'shape': [1], 'values': [1], 'key': 'w'"), "exactly one of", false},
        {WEIGHT("'shape': [1, 1, 1, 1, 1, 1, 1, 1, 1], 'values': [1]"), "the limit is 8", false},
        {WEIGHT("'shape': [1], 'random': {'sead': 1}"), "random(seed, scale)", false},
        {WEIGHT("'shape': [2], 'values': [1]"), "weights[0].values: error:", true},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct rcc_ctx ctx = {0};
        const char *json = double_quoted(&ctx, cases[i].json);
        assert_null(test_try_graph_text(&ctx, "g.json", json));
        const char *text = test_printed_diagnostics(&ctx, false);
        if (ctx.error_count != 1 || !strstr(text, cases[i].expected))
            fail_msg("%s gave:\n%s", json, text);
        if (test_meets_graph_schema(json) != cases[i].meets_schema)
            fail_msg("the schema misjudges %s", json);
        rcc_arena_free(&ctx.arena);
    }
}

static void builtins_and_outputs_as_objects_meet_the_schema(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const char *json = double_quoted(
        &ctx, "{'format': 1, 'inputs': [{'name': 'x', 'dtype': 'f16', 'shape': [2, 4]}], 'nodes': ["
              "{'op': 'rotary', 'inputs': ['x', 'p'], 'attrs': {'length': 8, 'theta': 100}, 'output': 'y'}, "
              "{'op': 'range', 'inputs': [2], 'output': 'p'}], 'outputs': [{'name': 'y', 'value': 'y'}]}");
    assert_true(test_meets_graph_schema(json));
    test_assert_same_graph(
        test_graph_text(&ctx, "g.json", json),
        test_graph_text(&ctx, "g.rcg",
                        "input x: f16[2, 4]\noutput y = rotary(x, range(2), length=8, theta=100)"));
    rcc_arena_free(&ctx.arena);
}

static void a_syntax_error_shows_its_line(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    assert_null(test_try_graph_text(&ctx, "g.json", "\xef\xbb\xbf{\"format\": 1,\r\n \"dims\": NaN}"));
    const char *text = test_printed_diagnostics(&ctx, false);
    assert_non_null(strstr(text, "g.json:2:12: error: this is not valid JSON"));
    assert_non_null(strstr(text, "as the string"));
    rcc_arena_free(&ctx.arena);
}

static size_t graphs_checked;

static int check_if_graph(const char *path, const struct stat *status, int kind)
{
    (void)status;
    const char *ending = strrchr(path, '.');
    if (kind != FTW_F || !ending || strcmp(ending, ".json") != 0)
        return 0;
    struct rcc_ctx ctx = {0};
    const char *text = contents(&ctx, path);
    if (strstr(text, "\"nodes\"")) {
        if (!test_meets_graph_schema(text))
            fail_msg("%s does not meet the schema", path);
        graphs_checked++;
    }
    rcc_arena_free(&ctx.arena);
    return 0;
}

static void shipped_graphs_meet_the_schema(void **state)
{
    (void)state;
    assert_int_equal(ftw(REGCC_SOURCE_DIR "/examples", check_if_graph, 8), 0);
    assert_int_equal(ftw(REGCC_SOURCE_DIR "/tests/samples", check_if_graph, 8), 0);
    assert_true(graphs_checked > 0);
}

static void the_schema_and_the_manual_know_every_op(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const char *schema = contents(&ctx, REGCC_SOURCE_DIR "/docs/graph.schema.json");
    const char *manual = strstr(contents(&ctx, REGCC_SOURCE_DIR "/docs/language.md"), "## Ops");
    for (enum rcc_op op = 0; op < RCC_OP_COUNT; op++) {
        if (rcc_op_has(op, RCC_TRAIT_SOURCE))
            continue;
        assert_non_null(strstr(schema, rcc_format(&ctx.arena, "\"%s\"", rcc_ops[op].name)));
        assert_non_null(strstr(manual, rcc_ops[op].name));
        size_t count;
        const struct rcc_attr_info *attrs = rcc_attrs_of(op, &count);
        for (size_t i = 0; i < count; i++) {
            assert_non_null(
                strstr(strstr(schema, "\"attrs\": {\n"), rcc_format(&ctx.arena, "\"%s\":", attrs[i].name)));
            assert_non_null(strstr(manual, rcc_format(&ctx.arena, "%s=", attrs[i].name)));
        }
    }
    rcc_arena_free(&ctx.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_stored_samples_are_one_graph),
        cmocka_unit_test(the_order_of_nodes_does_not_matter),
        cmocka_unit_test(each_fault_is_one_error_with_its_path),
        cmocka_unit_test(builtins_and_outputs_as_objects_meet_the_schema),
        cmocka_unit_test(a_syntax_error_shows_its_line),
        cmocka_unit_test(shipped_graphs_meet_the_schema),
        cmocka_unit_test(the_schema_and_the_manual_know_every_op),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
