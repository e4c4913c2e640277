#include <math.h>

#include "compiler/buckets/counts.h"
#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/compile_args.h"
#include "compiler/cli/common/tensor_args.h"
#include "compiler/reference/reference.h"

static const char help[] = "Usage: regcc eval GRAPH [-i NAME=IN.npy].. [-o NAME=OUT.npy].. [OPTION]..\n\n"
                           "Runs the reference interpreter. With no -o, prints the type and first values of "
                           "each output.\n\n" RCC_TENSOR_HELP;

static bool check_output_names(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                               const struct rcc_tensor_args *outputs)
{
    const char **names = RCC_NEW_ARRAY(&ctx->arena, const char *, graph->outputs.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        names[i] = graph->outputs.items[i].name;
    return rcc_tensor_args_check_names(ctx, outputs, names, graph->outputs.count);
}

static bool evaluate(struct rcc_ctx *ctx, const struct rcc_graph *graph, const struct rcc_tensor_args *inputs,
                     const struct rcc_tensor_args *outputs)
{
    struct rcc_tensor *given = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->inputs.count);
    struct rcc_tensor *results = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->outputs.count);
    bool ok = rcc_tensor_args_check_inputs(ctx, inputs, graph);
    bool reads = ok || inputs->list.items->name;
    ok &= check_output_names(ctx, graph, outputs);
    for (size_t i = 0; reads && i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        ok &= rcc_tensor_args_read(ctx, inputs, node->name, node->dtype, &node->shape, &given[i]);
    }
    ok = ok && rcc_reference_run(ctx, graph, given, NULL, results) && rcc_check_files_unchanged(ctx);
    if (ok)
        rcc_crop_counted_outputs(graph, results);
    for (size_t i = 0; ok && i < graph->outputs.count; i++)
        ok = rcc_tensor_args_write(ctx, outputs, graph->outputs.items[i].name, &results[i]);
    return ok;
}

int rcc_cli_eval(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    struct rcc_tensor_args inputs = {.option = 'i'}, outputs = {.option = 'o'};
    struct rcc_flags flags = rcc_compile_args_add(&ctx->arena, (struct rcc_flags){":hi:o:", options, help},
                                                  (const char *const[]){"dim", "bind", "image", "fit", NULL});
    for (int option; (option = getopt_long(argc, argv, flags.letters, flags.words, NULL)) != -1;) {
        if (option == 'h')
            return rcc_cli_help_or_refuse(ctx, option, argv, flags.help);
        if (!(option == 'i' || option == 'o'
                  ? rcc_tensor_args_add(ctx, argv[0], option == 'i' ? &inputs : &outputs, optarg)
                  : rcc_compile_args_take(ctx, &request, option, argv)))
            return RCC_EXIT_USAGE;
    }
    if (optind + 1 != argc)
        return rcc_cli_usage_error(ctx, argv[0], "eval takes one graph, not %d", argc - optind);

    size_t count;
    const struct rcc_named_graph *graphs = rcc_request_graphs(ctx, &request, argv[optind], &count);
    if (!graphs || !rcc_tensor_args_open(ctx, &inputs) ||
        !rcc_tensor_args_check_paths(ctx, &outputs, &inputs, graphs[0].graph->files.items,
                                     graphs[0].graph->files.count))
        return RCC_EXIT_FAILED;
    inputs.fit = request.options.fit;
    size_t entry = count - 1;
    for (size_t i = entry; i-- > 0;) {
        double distance = rcc_tensor_args_distance(&inputs, graphs[i].graph);
        if (isfinite(distance) && distance <= rcc_tensor_args_distance(&inputs, graphs[entry].graph))
            entry = i;
    }
    const struct rcc_graph *graph = graphs[entry].graph,
                           *own = isinf(rcc_tensor_args_distance(&inputs, graph))
                                      ? rcc_tensor_args_own_graph(ctx, &inputs, graphs, count)
                                      : NULL;
    return !ctx->error_count && evaluate(ctx, own ? own : graph, &inputs, &outputs) ? RCC_EXIT_OK
                                                                                    : RCC_EXIT_FAILED;
}
