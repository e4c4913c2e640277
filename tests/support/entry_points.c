#include "tests/support/entry_points.h"

#include <string.h>

#include "compiler/option_table.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

struct rcc_named_graph *test_try_graphs_at(struct rcc_ctx *ctx, const char *text, const char *dims,
                                           size_t *out_count)
{
    const char *path = rcc_format(&ctx->arena, "%s/entries.rcg", test_temp_dir());
    assert_true(rcc_check_files_unchanged(ctx)); /* which lets the earlier text go */
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    for (char *rest = rcc_format(&ctx->arena, "%s", dims), *dim; (dim = strsep(&rest, " "));)
        assert_true(rcc_request_set(ctx, &request, "dim", dim));
    return rcc_request_graphs(ctx, &request, path, out_count);
}

struct rcc_named_graph *test_graphs_at(struct rcc_ctx *ctx, const char *text, const char *dims,
                                       size_t *out_count)
{
    struct rcc_named_graph *graphs = test_try_graphs_at(ctx, text, dims, out_count);
    if (!graphs)
        fail_msg("%s%s", text, test_printed_diagnostics(ctx, false));
    return graphs;
}

struct test_build test_build_entries(struct rcc_ctx *ctx, const char *text, const char *dims,
                                     struct rcc_options options)
{
    size_t count;
    const struct rcc_named_graph *graphs = test_graphs_at(ctx, text, dims, &count);
    struct test_build build = {0};
    if (!test_try_build_all(ctx, graphs, count, options, &build))
        fail_msg("%s%s", text, test_printed_diagnostics(ctx, false));
    return build;
}
