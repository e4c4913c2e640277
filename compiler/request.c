#include "compiler/request.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/buckets/filler.h"
#include "compiler/dim_ranges.h"
#include "compiler/files/sample_folder.h"
#include "ir/base/map.h"

/* Fills `dims` with combination number `index`, and returns its name. */
static const char *bind_dims(struct rcc_arena *arena, const struct rcc_request *request, size_t index,
                             struct rcc_dim *dims)
{
    const char *name = "";
    for (size_t i = request->dims.count; i-- > 0;) {
        const struct rcc_dim_list *list = &request->dims.items[i];
        size_t chosen = index % list->values.count;
        dims[i] = (struct rcc_dim){.name = list->name,
                                   .value = list->values.items[chosen],
                                   .spelling = list->spellings.items[chosen],
                                   .varies = true};
        for (size_t j = 0; j < list->values.count; j++)
            dims[i].may_be_empty |= !list->values.items[j];
        index /= list->values.count;
        if (list->values.count > 1)
            name =
                rcc_format(arena, "%s=%" PRId64 "%s%s", dims[i].name, dims[i].value, *name ? "," : "", name);
    }
    return *name ? name : "main";
}

static int64_t state_capacity(const struct rcc_request *request)
{
    for (size_t i = 0; request->has_state && i < request->dims.count; i++)
        if (!strcmp(request->dims.items[i].name, RCC_STATE_DIM))
            return request->dims.items[i].values.items[request->dims.items[i].values.count - 1];
    return 0;
}

/* Those that -D gives one size, or else those that it gives several. */
static uint64_t requested_dims(const struct rcc_request *request, const struct rcc_graph *graph,
                               bool have_several)
{
    uint64_t dims = 0;
    for (size_t i = 0; i < graph->dims.count && i < RCC_MAX_VARYING_DIMS; i++)
        for (size_t j = 0; j < request->dims.count; j++)
            if (!strcmp(graph->dims.items[i].name, request->dims.items[j].name) &&
                (request->dims.items[j].values.count > 1 || request->dims.items[j].is_range) == have_several)
                dims |= UINT64_C(1) << i;
    return dims;
}

static const struct rcc_graph *settled(struct rcc_ctx *ctx, const struct rcc_request *request,
                                       const struct rcc_graph *graph)
{
    while (graph && graph->lengths) {
        rcc_refuse_unmaskable_dims(graph);
        /* A network of one size keeps its full speed. */
        rcc_refuse_dims_between_convolutions(&ctx->arena, graph, requested_dims(request, graph, false));
        if (!graph->lengths->is_stale)
            break;
        graph = rcc_settle_exact_dims(ctx, graph);
    }
    return graph;
}

/* The graph itself, unless clearing filler would slow it much. NULL after reporting. */
static const struct rcc_graph *without_costly_filler(struct rcc_ctx *ctx, const struct rcc_request *request,
                                                     const struct rcc_graph *graph)
{
    if (!graph->lengths)
        return graph;
    struct rcc_graph *copy = rcc_copy(&ctx->arena, graph, 1, sizeof *graph);
    copy->dims.items = rcc_copy(&ctx->arena, graph->dims.items, graph->dims.count, sizeof *graph->dims.items);
    copy->lengths = rcc_copy(&ctx->arena, graph->lengths, 1, sizeof *graph->lengths);
    rcc_refuse_dims_between_convolutions(&ctx->arena, copy, requested_dims(request, graph, true));
    return copy->lengths->is_stale ? settled(ctx, request, rcc_settle_exact_dims(ctx, copy)) : graph;
}

static const struct rcc_graph *read_combination(struct rcc_ctx *ctx, const struct rcc_request *request,
                                                const char *path, size_t index, const char **out_name)
{
    struct rcc_dim *dims = RCC_NEW_ARRAY(&ctx->arena, struct rcc_dim, request->dims.count);
    *out_name = bind_dims(&ctx->arena, request, index, dims);
    struct rcc_bindings bindings = {dims,
                                    request->dims.count,
                                    request->bound_inputs.items,
                                    request->bound_inputs.count,
                                    request->params.items,
                                    request->params.count,
                                    request->images.items,
                                    request->images.count,
                                    state_capacity(request)};
    return settled(ctx, request, rcc_read_bound_graph(ctx, path, &bindings));
}

static void list_file(struct rcc_arena *arena, struct rcc_map *listed, struct rcc_graph *graph,
                      const char *path)
{
    if (!path || rcc_map_get(listed, path, strlen(path)))
        return;
    rcc_map_put(arena, listed, path, strlen(path), graph);
    RCC_PUSH(arena, &graph->files, path);
}

/* A folder changes when a sample is added to it or removed. */
static void list_samples(struct rcc_arena *arena, struct rcc_map *listed, struct rcc_graph *graph,
                         const char *path)
{
    struct rcc_sample_folder folder = rcc_list_sample_folder(arena, path);
    list_file(arena, listed, graph, path);
    for (size_t i = 1; i < folder.folders.count; i++)
        list_file(arena, listed, graph, folder.folders.items[i]);
    for (size_t i = 0; i < folder.pictures.count; i++)
        list_file(arena, listed, graph, folder.pictures.items[i]);
    for (size_t i = 0; i < folder.tensors.count; i++)
        list_file(arena, listed, graph, folder.tensors.items[i]);
}

/* A dimension can choose the files that weights come from, so entry points need not read the same ones. */
static void list_all_files(struct rcc_arena *arena, const struct rcc_options *options,
                           struct rcc_graph *first, const struct rcc_named_graph *graphs, size_t count)
{
    struct rcc_map listed = {0};
    for (size_t f = 0; f < first->files.count; f++)
        rcc_map_put(arena, &listed, first->files.items[f], strlen(first->files.items[f]), first);
    for (size_t i = 1; i < count; i++)
        for (size_t f = 0; f < graphs[i].graph->files.count; f++)
            list_file(arena, &listed, first, graphs[i].graph->files.items[f]);
    for (size_t s = 0; s < options->quantize.samples.count; s++)
        list_samples(arena, &listed, first, options->quantize.samples.items[s].path);
    list_file(arena, &listed, first, options->board_file);
}

/* Whether it has less than the most of a range. A model may be undefined there, as where its windows do not
 * fit, and a larger entry point then takes whichever of those sizes are defined. */
static bool may_be_left_out(const struct rcc_request *request, size_t index)
{
    for (size_t i = request->dims.count; i-- > 0;) {
        const struct rcc_dim_list *list = &request->dims.items[i];
        if (list->is_range && (index + 1) % list->values.count)
            return true;
        index /= list->values.count;
    }
    return false;
}

struct rcc_named_graph *rcc_request_graphs(struct rcc_ctx *ctx, const struct rcc_request *given,
                                           const char *path, size_t *out_count)
{
    const struct rcc_request *request = rcc_choose_range_sizes(&ctx->arena, given);
    size_t count = 1, kept = 0;
    for (size_t i = 0; i < request->dims.count; i++)
        count *= request->dims.items[i].values.count;
    struct rcc_named_graph *graphs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_named_graph, 2 * count);
    /* The file is read again for each entry point, so it must stay as it is now. */
    if (count > 1 && !rcc_open_file(ctx, RCC_NOWHERE, path, &(struct rcc_extent){0}))
        return NULL;
    size_t twins = 0;
    for (size_t i = 0, nodes = 0; i < count; i++) {
        rcc_report(&ctx->progress, RCC_READING, i, count);
        size_t errors = ctx->error_count, diagnostics = ctx->diagnostics.count;
        const struct rcc_graph *any_size = read_combination(ctx, request, path, i, &graphs[kept].name);
        const struct rcc_graph *graph = any_size ? without_costly_filler(ctx, request, any_size) : NULL;
        if (!graph && may_be_left_out(request, i)) {
            ctx->error_count = errors;
            ctx->diagnostics.count = diagnostics;
            continue;
        }
        if (!graph) {
            if (count > 1)
                rcc_note(ctx, RCC_NOWHERE, "while reading '%s' with %s", path, graphs[kept].name);
            return NULL;
        }
        if (graph != any_size)
            graphs[count + twins++] =
                (struct rcc_named_graph){rcc_format(&ctx->arena, "below %s", graphs[kept].name), any_size};
        nodes += graph->nodes.count + (graph != any_size ? any_size->nodes.count : 0);
        if (nodes > RCC_MAX_NODES) {
            rcc_error(ctx, RCC_NOWHERE,
                      "the entry points together have more than %d nodes, which is the limit", RCC_MAX_NODES);
            rcc_hint(ctx, "give -D fewer sizes, and compile the others into another bundle");
            return NULL;
        }
        graphs[kept++].graph = graph;
    }
    memmove(graphs + kept, graphs + count, twins * sizeof *graphs);
    if (kept) {
        struct rcc_graph *first = rcc_copy(&ctx->arena, graphs[0].graph, 1, sizeof *first);
        list_all_files(&ctx->arena, &request->options, first, graphs, kept);
        graphs[0].graph = first;
    }
    *out_count = kept + twins;
    return graphs;
}
