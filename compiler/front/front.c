#include "compiler/front/front.h"

#include <string.h>
#include <sys/stat.h>

#include "compiler/buckets/counts.h"
#include "compiler/files/text_file.h"
#include "compiler/front/image_inputs.h"
#include "compiler/front/lang/elaborate.h"
#include "compiler/front/onnx/onnx.h"
#include "ir/graph/axes.h"

enum { MAX_TEXT_MIB = 256 };

static const struct rcc_source *read_text(struct rcc_ctx *ctx, struct rcc_loc file)
{
    struct stat status;
    if (stat(file.source->path, &status) == 0 && status.st_size > (off_t)MAX_TEXT_MIB << 20) {
        rcc_error(ctx, file, "the file is larger than %d MiB, the limit for a graph", MAX_TEXT_MIB);
        rcc_hint(ctx, "keep weights in .npy or safetensors files");
        return NULL;
    }
    struct rcc_bytes bytes;
    if (!rcc_read_file(ctx, RCC_NOWHERE, file.source->path, &bytes))
        return NULL;
    if (memchr(bytes.data, 0, bytes.size)) {
        rcc_error(ctx, file, "the file holds zero bytes, so it is UTF-16 or not text at all");
        rcc_hint(ctx, "save it as UTF-8");
        return NULL;
    }
    bytes = rcc_without_byte_order_mark(bytes);
    struct rcc_source source = {file.source->path, (const char *)bytes.data, bytes.size};
    return rcc_copy(&ctx->arena, &source, 1, sizeof source);
}

static struct rcc_ast *parse(struct rcc_ctx *ctx, struct rcc_loc file)
{
    bool is_json = rcc_path_ends_in(file.source->path, ".json");
    if (!is_json && !rcc_path_ends_in(file.source->path, ".rcg")) {
        rcc_error(ctx, file, "this is not a kind of graph file that regcc reads");
        rcc_hint(ctx, "the name of a graph file ends in .rcg, .json or .onnx");
        return NULL;
    }
    const struct rcc_source *source = read_text(ctx, file);
    return source ? (is_json ? rcc_parse_json : rcc_parse_language)(ctx, source) : NULL;
}

static struct rcc_graph *read_text_graph(struct rcc_ctx *ctx, struct rcc_loc file,
                                         const struct rcc_bindings *bindings)
{
    if (bindings->input_count) {
        rcc_error(ctx, file, "only the inputs of an ONNX model can be bound");
        rcc_hint(ctx, "declare '%s' as a weight with file(..) instead", bindings->inputs[0].name);
        return NULL;
    }
    if (bindings->state_capacity) {
        rcc_error(ctx, file, "--state is only for ONNX models");
        rcc_hint(ctx, "declare the cache as state, and write it with update(..)");
        return NULL;
    }
    const struct rcc_ast *ast = parse(ctx, file);
    return ast ? rcc_elaborate(ctx, ast, bindings) : NULL;
}

struct rcc_graph *rcc_read_graph(struct rcc_ctx *ctx, const char *path, const struct rcc_dim *dims,
                                 size_t dim_count)
{
    return rcc_read_bound_graph(ctx, path, &(struct rcc_bindings){.dims = dims, .dim_count = dim_count});
}

/* Callers see filler only at the end of an axis, and give each dimension that varies as the size of one. */
static void settle_ends(struct rcc_ctx *ctx, struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        struct rcc_graph_output *output = &graph->outputs.items[i];
        struct rcc_builder b = {ctx, graph, output->name, output->node->loc};
        for (int axis = 0; output->node && axis < output->node->shape.rank; axis++)
            output->node = rcc_move_filler_last(&b, output->node, axis);
    }
    uint64_t given = graph->lengths->position_dim;
    for (size_t i = 0; i < graph->inputs.count; i++)
        for (int axis = 0; axis < graph->inputs.items[i]->shape.rank; axis++) {
            const struct rcc_length_formula *formula =
                rcc_length_of(graph, graph->inputs.items[i], axis).formula;
            given |= formula && formula->step_count == 1 ? formula->dims : 0;
        }
    for (size_t i = 0; i < graph->dims.count; i++)
        if (graph->dims.items[i].least < graph->dims.items[i].value && !(given >> i & 1) &&
            !graph->dims.items[i].is_count)
            rcc_make_exact(graph, UINT64_C(1) << i, RCC_NOT_AN_INPUT_SIZE);
}

/* May give a graph after reporting errors, so that its exact dimensions are known. */
static struct rcc_graph *read_once(struct rcc_ctx *ctx, struct rcc_loc file,
                                   const struct rcc_bindings *bindings)
{
    size_t earlier_errors = ctx->error_count;
    bool is_onnx = rcc_path_ends_in(file.source->path, ".onnx");
    if (is_onnx && bindings->param_count) {
        rcc_report_bad_dim(ctx, file, bindings->params);
        return NULL;
    }
    struct rcc_graph *graph = (is_onnx ? rcc_read_onnx : read_text_graph)(ctx, file, bindings);
    if (!graph)
        return NULL;
    struct rcc_bindings kept = *bindings;
    kept.dims = rcc_copy(&ctx->arena, kept.dims, kept.dim_count, sizeof *kept.dims);
    graph->bindings = rcc_copy(&ctx->arena, &kept, 1, sizeof kept);
    if (ctx->error_count > earlier_errors)
        return graph;
    if (!graph->outputs.count) {
        rcc_error(ctx, file, "the graph has no output");
        rcc_hint(ctx, "name a result, as in: output y = relu(x)");
        return NULL;
    }
    for (size_t i = 0; i < bindings->image_count; i++)
        if (!rcc_take_image(ctx, graph, &bindings->images[i]))
            return NULL;
    if (graph->lengths)
        settle_ends(ctx, graph);
    return rcc_resolve_counts(ctx, graph);
}

static struct rcc_bindings with_exact_dims(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    struct rcc_bindings bindings = *graph->bindings;
    struct rcc_dim *dims = rcc_copy(arena, bindings.dims, bindings.dim_count, sizeof *dims);
    uint64_t on_inputs = graph->lengths->position_dim;
    for (size_t i = 0; i < graph->inputs.count; i++)
        on_inputs |= rcc_node_dims(graph->inputs.items[i]);
    for (size_t j = 0; j < graph->dims.count; j++) {
        const struct rcc_dim *dim = &graph->dims.items[j];
        for (size_t i = 0; dim->exact && i < bindings.dim_count; i++) {
            if (dims[i].exact || strcmp(dims[i].name, dim->name) != 0)
                continue;
            /* No caller could try another size of one that no input follows, so it needs no reason. */
            dims[i].varies = j >= RCC_MAX_VARYING_DIMS || on_inputs >> j & 1;
            dims[i].exact = dims[i].varies ? dim->exact : NULL;
        }
    }
    bindings.dims = dims;
    return bindings;
}

struct rcc_graph *rcc_read_bound_graph(struct rcc_ctx *ctx, const char *path,
                                       const struct rcc_bindings *bindings)
{
    size_t earlier_errors = ctx->error_count, earlier_diagnostics = ctx->diagnostics.count;
    struct rcc_loc file = rcc_file_loc(ctx, path);
    struct rcc_graph *graph = read_once(ctx, file, bindings);
    /* What had to wait for a run folds once its dimension is a number, which can also end a refusal. */
    while (graph && graph->lengths && graph->lengths->is_stale) {
        struct rcc_bindings fixed = with_exact_dims(&ctx->arena, graph);
        ctx->error_count = earlier_errors;
        ctx->diagnostics.count = earlier_diagnostics;
        graph = read_once(ctx, file, &fixed);
    }
    if (!graph || ctx->error_count > earlier_errors)
        return NULL;
    rcc_graph_order(ctx, graph);
    return graph;
}

const struct rcc_graph *rcc_settle_exact_dims(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    if (!graph->lengths || !graph->lengths->is_stale)
        return graph;
    struct rcc_bindings fixed = with_exact_dims(&ctx->arena, graph);
    size_t earlier_diagnostics = ctx->diagnostics.count;
    graph = rcc_read_bound_graph(ctx, graph->source->path, &fixed);
    if (graph) /* its warnings were given before */
        ctx->diagnostics.count = earlier_diagnostics;
    return graph;
}
