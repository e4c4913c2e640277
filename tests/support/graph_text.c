#include "tests/support/graph_text.h"

#include <stdlib.h>
#include <string.h>

#include "compiler/front/lang/json.h"
#include "ir/graph/attrs.h"
#include "tests/support/support.h"

struct rcc_graph *test_try_graph_text(struct rcc_ctx *ctx, const char *file_name, const char *text)
{
    const char *path = rcc_format(&ctx->arena, "%s/%s", test_temp_dir(), file_name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return rcc_read_graph(ctx, path, NULL, 0);
}

struct rcc_graph *test_graph_text(struct rcc_ctx *ctx, const char *file_name, const char *text)
{
    struct rcc_graph *graph = test_try_graph_text(ctx, file_name, text);
    if (!graph || !rcc_graph_validate(ctx, graph, "reading"))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
    return graph;
}

struct capture {
    char *text;
    size_t size;
};

static const char *finish_capture(struct rcc_ctx *ctx, FILE *stream, const struct capture *capture)
{
    assert_int_equal(fclose(stream), 0);
    rcc_defer(&ctx->arena, free, capture->text);
    return capture->text;
}

const char *test_printed_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool json)
{
    struct capture capture;
    FILE *stream = open_memstream(&capture.text, &capture.size);
    (json ? rcc_graph_print_json : rcc_graph_print)(ctx, graph, stream);
    return finish_capture(ctx, stream, &capture);
}

const char *test_printed_diagnostics(struct rcc_ctx *ctx, bool colour)
{
    struct capture capture;
    FILE *stream = open_memstream(&capture.text, &capture.size);
    rcc_print_diagnostics(ctx, stream, colour);
    return finish_capture(ctx, stream, &capture);
}

void test_assert_reported(struct rcc_ctx *ctx, const char *part)
{
    const char *text = test_printed_diagnostics(ctx, false);
    if (!strstr(text, part))
        fail_msg("no \"%s\" in:\n%.2000s", part, text);
}

static void assert_same_node(const struct rcc_node *a, const struct rcc_node *b)
{
    assert_string_equal(rcc_ops[a->op].name, rcc_ops[b->op].name);
    assert_string_equal(rcc_type_text(a->dtype, &a->shape).text, rcc_type_text(b->dtype, &b->shape).text);
    assert_true(rcc_attrs_equal(a->op, &a->attrs, &b->attrs));
    assert_int_equal(a->input_count, b->input_count);
    for (int i = 0; i < a->input_count; i++)
        assert_int_equal(a->inputs[i]->id, b->inputs[i]->id);
    if (a->op == RCC_OP_INPUT)
        assert_string_equal(a->name, b->name);
    for (int64_t i = 0; a->constant && i < rcc_shape_elements(&a->shape); i++) {
        uint64_t a_bits = 0, b_bits = 0;
        rcc_constant_read_as(a->constant, i, 1, 1, a->dtype, &a_bits);
        rcc_constant_read_as(b->constant, i, 1, 1, b->dtype, &b_bits);
        assert_int_equal(a_bits, b_bits);
    }
}

void test_assert_same_graph(const struct rcc_graph *a, const struct rcc_graph *b)
{
    assert_int_equal(a->nodes.count, b->nodes.count);
    for (size_t i = 0; i < a->nodes.count; i++)
        assert_same_node(a->nodes.items[i], b->nodes.items[i]);
    assert_int_equal(a->outputs.count, b->outputs.count);
    for (size_t i = 0; i < a->outputs.count; i++) {
        assert_string_equal(a->outputs.items[i].name, b->outputs.items[i].name);
        assert_int_equal(a->outputs.items[i].node->id, b->outputs.items[i].node->id);
    }
}

void test_assert_round_trips(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    test_assert_same_graph(graph, test_graph_text(ctx, "printed.rcg", test_printed_graph(ctx, graph, false)));
    test_assert_same_graph(graph, test_graph_text(ctx, "printed.json", test_printed_graph(ctx, graph, true)));
}
