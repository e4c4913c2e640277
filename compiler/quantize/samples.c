#include "compiler/quantize/samples.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/files/tensor_file.h"
#include "ir/base/numbers.h"

/* `count` values of an input, one after another. A single one serves every run. */
struct rcc_input_samples {
    const struct rcc_constant *values;
    int64_t count;
};

/* How many tensors of `shape` the file holds: 0 unless it has that shape, or one more axis in front. */
static int64_t count_samples(const struct rcc_stored_tensor *file, const struct rcc_shape *shape)
{
    int extra = file->shape.rank - shape->rank;
    if (extra < 0 || extra > 1 ||
        memcmp(file->shape.dims + extra, shape->dims, (size_t)shape->rank * sizeof *shape->dims) != 0)
        return 0;
    return extra ? file->shape.dims[0] : 1;
}

static const char *path_for(const struct rcc_quantize_options *options, const char *input)
{
    for (size_t i = 0; i < options->samples.count; i++)
        if (!strcmp(options->samples.items[i].input, input))
            return options->samples.items[i].path;
    return NULL;
}

static bool names_an_input(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *name)
{
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!strcmp(graph->inputs.items[i]->name, name))
            return true;
    return rcc_error(ctx, RCC_NOWHERE, "there are samples for '%s', but the graph has no such input", name);
}

/* In the order of the inputs, which all entry points share. Returns NULL after reporting. */
static struct rcc_stored_tensor *open_files(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                            const struct rcc_quantize_options *options)
{
    struct rcc_stored_tensor *files =
        RCC_NEW_ARRAY(&ctx->arena, struct rcc_stored_tensor, graph->inputs.count);
    bool ok = true;
    for (size_t i = 0; i < options->samples.count; i++)
        ok &= names_an_input(ctx, graph, options->samples.items[i].input);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const char *name = graph->inputs.items[i]->name, *path = path_for(options, name);
        ok &= path ? rcc_open_tensor(ctx, RCC_NOWHERE, path, name, &files[i])
                   : rcc_error(ctx, RCC_NOWHERE, "input '%s' has no samples", name) ||
                         rcc_hint(ctx, "calibration runs the whole graph: add --calibrate %s=FILE.npy", name);
    }
    return ok ? files : NULL;
}

static size_t first_misfit(const struct rcc_graph *graph, const struct rcc_stored_tensor *files)
{
    size_t i = 0;
    while (i < graph->inputs.count && count_samples(&files[i], &graph->inputs.items[i]->shape))
        i++;
    return i;
}

static bool choose_entry(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                         const struct rcc_stored_tensor *files, size_t *out_index)
{
    size_t best = 0;
    for (size_t g = 1; g < graph_count; g++)
        if (first_misfit(graphs[g].graph, files) >= first_misfit(graphs[best].graph, files))
            best = g;
    *out_index = best;
    const struct rcc_graph *graph = graphs[best].graph;
    size_t misfit = first_misfit(graph, files);
    if (misfit == graph->inputs.count)
        return true;
    const struct rcc_node *input = graph->inputs.items[misfit];
    rcc_error(ctx, RCC_NOWHERE, "input '%s' is %s, but '%s' holds %s", input->name,
              rcc_type_text(input->dtype, &input->shape).text, files[misfit].path,
              rcc_stored_text(&ctx->arena, &files[misfit]));
    return rcc_hint(ctx, "give samples the shapes of one entry point; one more axis in front holds several");
}

/* A file with one sample serves every run. Returns the number of runs, or 0 after reporting. */
static int64_t read_samples(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                            const struct rcc_stored_tensor *files, struct rcc_input_samples *samples)
{
    int64_t runs = 1;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *input = graph->inputs.items[i];
        samples[i].count = count_samples(&files[i], &input->shape);
        if (runs > 1 && samples[i].count > 1 && samples[i].count != runs)
            return rcc_error(ctx, RCC_NOWHERE,
                             "'%s' holds %" PRId64 " samples, but another input has %" PRId64
                             ": give each as many, or one",
                             files[i].path, samples[i].count, runs);
        runs = rcc_max(runs, samples[i].count);
        if (rcc_stored_is_float(&files[i]) != rcc_dtypes[input->dtype].is_float)
            return rcc_error(ctx, RCC_NOWHERE, "input '%s' is %s, but '%s' holds %s: save it in that type",
                             input->name, rcc_dtypes[input->dtype].name, files[i].path,
                             rcc_stored_text(&ctx->arena, &files[i]));
        samples[i].values = rcc_stored_to_constant(
            ctx, RCC_NOWHERE, rcc_format(&ctx->arena, "input '%s'", input->name), &files[i], input->dtype);
        if (!samples[i].values)
            return 0;
    }
    return runs;
}

bool rcc_read_samples(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                      const struct rcc_quantize_options *options, struct rcc_samples *out_samples)
{
    *out_samples = (struct rcc_samples){0};
    if (options->scheme == RCC_UNQUANTIZED || !options->samples.count)
        return true;
    const struct rcc_stored_tensor *files = open_files(ctx, graphs[0].graph, options);
    if (!files || !choose_entry(ctx, graphs, graph_count, files, &out_samples->entry))
        return false;
    const struct rcc_graph *graph = graphs[out_samples->entry].graph;
    out_samples->graph = graph;
    out_samples->inputs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_input_samples, graph->inputs.count);
    out_samples->runs = read_samples(ctx, graph, files, out_samples->inputs);
    return out_samples->runs > 0;
}

const struct rcc_tensor *rcc_read_sample(struct rcc_ctx *ctx, struct rcc_arena *arena,
                                         const struct rcc_samples *samples, int64_t run)
{
    (void)ctx;
    const struct rcc_graph *graph = samples->graph;
    struct rcc_tensor *inputs = RCC_NEW_ARRAY(arena, struct rcc_tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        int64_t count = rcc_shape_elements(&node->shape);
        inputs[i] = (struct rcc_tensor){
            node->dtype, node->shape, rcc_alloc(arena, (size_t)count, (size_t)rcc_dtypes[node->dtype].size)};
        rcc_constant_read_as(samples->inputs[i].values, run % samples->inputs[i].count * count, 1, count,
                             node->dtype, inputs[i].data);
    }
    return inputs;
}
