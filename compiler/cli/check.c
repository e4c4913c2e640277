#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/cli/check_report.h"
#include "compiler/cli/cli.h"
#include "compiler/cli/compile_args.h"
#include "compiler/cli/compile_summary.h"
#include "compiler/cli/device.h"
#include "compiler/cli/table.h"
#include "compiler/cli/tensor_args.h"
#include "compiler/emit/emit.h"
#include "compiler/reference/random_inputs.h"

static const char help[] =
    "Usage: regcc check GRAPH [OPTION]..\n\n"
    "Compiles and runs a graph, and prints each output's error against the reference interpreter.\n\n"
    "  -i NAME=FILE          an input; the others are random\n"
    "  --seed N              for the random inputs (1)\n"
    "  --tolerance X         the error allowed in floats, relative to the largest value (0.01)\n"
    "  --layers              also check every node, and name the first that does not fit "
    "fp16\n" RCC_DEVICE_HELP RCC_COMPILE_HELP;

struct check {
    struct rcc_ctx *ctx;
    struct rcc_request request;
    struct rcc_tensor_args given;
    int64_t seed;
    double tolerance;
    bool layers;
    regcc_driver driver;

    regcc_device *device;
    const struct rcc_named_graph *graphs;
    size_t graph_count;
    struct rcc_tensor **inputs; /* for each entry point; NULL for one that -i does not fit */
    bool is_inaccurate;
};

/* A graph for each entry point, compiled together and loaded. */
struct program {
    const struct rcc_named_graph *graphs;
    regcc_instance *instance;
    const struct rcc_quantization *quantization; /* NULL unless it was asked for */
};

typedef bool node_filter(const struct rcc_node *node);

static bool is_computed(const struct rcc_node *node)
{
    return node->input_count > 0;
}

/* The same nodes, with the live ones that `wanted` picks as outputs too. Outputs are in the nodes' order. */
static struct rcc_graph *expose(struct rcc_arena *arena, const struct rcc_graph *graph, node_filter *wanted)
{
    bool *is_output = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    bool *is_live = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_output[graph->outputs.items[i].node->id] = is_live[graph->outputs.items[i].node->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;)
        for (int i = 0; is_live[id] && i < graph->nodes.items[id]->input_count; i++)
            is_live[graph->nodes.items[id]->inputs[i]->id] = true;

    struct rcc_graph *copy = rcc_copy(arena, graph, 1, sizeof *graph);
    memset(&copy->outputs, 0, sizeof copy->outputs);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        struct rcc_node *node = graph->nodes.items[id];
        if (is_output[id] || (is_live[id] && wanted(node)))
            RCC_PUSH(arena, &copy->outputs, (struct rcc_graph_output){node->name, node});
    }
    return copy;
}

static const struct rcc_named_graph *expose_all(const struct check *c, node_filter *wanted)
{
    struct rcc_named_graph *copies = rcc_copy(&c->ctx->arena, c->graphs, c->graph_count, sizeof *copies);
    for (size_t i = 0; i < c->graph_count; i++)
        copies[i].graph = expose(&c->ctx->arena, c->graphs[i].graph, wanted);
    return copies;
}

static regcc_model *load_through_file(const struct check *c, const struct rcc_compilation *compilation)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    char *path = rcc_format(&c->ctx->arena, "%s/regcc-check-XXXXXX", folder);
    int descriptor = mkstemp(path);
    if (descriptor < 0) {
        rcc_error(c->ctx, RCC_NOWHERE, "cannot make a temporary bundle in '%s': %s", folder, strerror(errno));
        rcc_hint(c->ctx, "set TMPDIR to a folder that you can write to");
        return NULL;
    }
    close(descriptor);
    regcc_model *model = rcc_write_bundle(c->ctx, compilation->bundle, compilation->schedule, path)
                             ? rcc_cli_load_model(c->ctx, c->device, path)
                             : NULL;
    unlink(path);
    return model;
}

static bool build(const struct check *c, const struct rcc_named_graph *graphs, struct program *out_program)
{
    struct rcc_compilation compilation;
    if (!rcc_compile(c->ctx, graphs, c->graph_count, &c->request.options, &compilation))
        return false;
    const regcc_model *model = load_through_file(c, &compilation);
    *out_program = (struct program){graphs, model ? rcc_cli_create_instance(c->ctx, model) : NULL,
                                    compilation.quantization};
    return out_program->instance != NULL;
}

static size_t bytes_of(const struct rcc_node *node)
{
    return (size_t)(rcc_shape_elements(&node->shape) * rcc_dtypes[node->dtype].size);
}

/* The outputs last until the program runs again. Returns NULL after reporting. */
static const struct rcc_tensor *run(const struct check *c, const struct program *program, size_t entry)
{
    const struct rcc_graph *graph = program->graphs[entry].graph;
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(&c->ctx->arena, struct rcc_tensor, graph->outputs.count);
    regcc_error error;
    /* The reference starts from zero state, whatever the entry point before this one left. */
    regcc_status status = regcc_reset_state(program->instance, &error);
    if (status == REGCC_OK)
        status = regcc_select_entry(program->instance, entry, &error);
    for (size_t i = 0; status == REGCC_OK && i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        status = regcc_set_input(program->instance, node->name, (regcc_dtype)node->dtype,
                                 c->inputs[entry][i].data, bytes_of(node), &error);
    }
    if (status == REGCC_OK)
        status = regcc_run(program->instance, &error);
    for (size_t i = 0; status == REGCC_OK && i < graph->outputs.count; i++) {
        const struct rcc_node *node = graph->outputs.items[i].node;
        const void *data = NULL;
        status = regcc_map_output(program->instance, graph->outputs.items[i].name, (regcc_dtype)node->dtype,
                                  bytes_of(node), &data, &error);
        outputs[i] = (struct rcc_tensor){node->dtype, node->shape, (void *)data};
    }
    return rcc_cli_runtime_ok(c->ctx, status, &error) ? outputs : NULL;
}

/* `probe` has every node that rounds floats among its outputs. It may be `program` itself.
 * Returns false if there is no result to judge. */
static bool check_entry(struct check *c, const struct program *program, const struct program *probe,
                        size_t entry, bool by_layer)
{
    const struct rcc_graph *graph = program->graphs[entry].graph, *probed = probe->graphs[entry].graph;
    const struct rcc_tensor *outputs = run(c, program, entry);
    const struct rcc_tensor *probes = !outputs || probe == program ? outputs : run(c, probe, entry);
    if (!probes)
        return false;
    const struct rcc_tensor **by_node =
        RCC_NEW_ARRAY(&c->ctx->arena, const struct rcc_tensor *, graph->nodes.count);
    for (size_t i = 0; i < probed->outputs.count; i++)
        by_node[probed->outputs.items[i].node->id] = &probes[i];

    struct rcc_trial trial = {graph, c->inputs[entry], outputs, by_node, c->tolerance, by_layer};
    struct rcc_accuracy accuracy;
    if (!rcc_measure_accuracy(c->ctx, &trial, &accuracy))
        return false;
    if (c->graph_count > 1)
        printf("entry %s\n", rcc_printable(&c->ctx->arena, program->graphs[entry].name));
    c->is_inaccurate |= !rcc_report_accuracy(c->ctx, &trial, &accuracy, by_layer ? "node" : "output");
    putchar('\n');
    return true;
}

static bool rounds_floats(const struct rcc_graph *graph)
{
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (rcc_rounds_floats(graph->nodes.items[id]))
            return true;
    return false;
}

static bool check_entries(struct check *c, bool by_layer)
{
    struct program program, probe;
    bool needs_probe = !by_layer && rounds_floats(c->graphs[0].graph);
    if (!build(c, by_layer ? expose_all(c, is_computed) : c->graphs, &program) ||
        (needs_probe && !build(c, expose_all(c, rcc_rounds_floats), &probe)))
        return false;
    if (program.quantization && !by_layer) {
        rcc_print_quantization(&c->ctx->arena, program.quantization, stdout);
        putchar('\n');
    }
    for (size_t entry = 0; entry < c->graph_count; entry++)
        if (c->inputs[entry] && !check_entry(c, &program, needs_probe ? &probe : &program, entry, by_layer))
            return false;
    return true;
}

static bool make_inputs(struct check *c, size_t entry)
{
    const struct rcc_graph *graph = c->graphs[entry].graph;
    bool ok = rcc_tensor_args_check_inputs(c->ctx, &c->given, graph);
    c->inputs[entry] = rcc_random_inputs(&c->ctx->arena, graph, (uint64_t)c->seed);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        if (rcc_tensor_args_find(&c->given, node->name))
            ok &= rcc_tensor_args_read(c->ctx, &c->given, node->name, node->dtype, &node->shape,
                                       &c->inputs[entry][i]);
    }
    return ok;
}

static bool choose_inputs(struct check *c)
{
    c->inputs = RCC_NEW_ARRAY(&c->ctx->arena, struct rcc_tensor *, c->graph_count);
    bool any_fits = false;
    for (size_t entry = 0; entry < c->graph_count; entry++) {
        if (!rcc_tensor_args_fit(&c->given, c->graphs[entry].graph))
            continue;
        if (!make_inputs(c, entry))
            return false;
        any_fits = true;
    }
    /* Reading them for an entry point that they do not fit says why. */
    return any_fits || make_inputs(c, 0);
}

static bool check_file(struct check *c, const char *path)
{
    c->graphs = rcc_request_graphs(c->ctx, &c->request, path, &c->graph_count);
    if (!c->graphs || !rcc_tensor_args_open(c->ctx, &c->given) || !choose_inputs(c))
        return false;
    regcc_simulator_options simulator = {.size = sizeof simulator, .poison_scratch = true};
    c->device = rcc_cli_open_device(c->ctx, c->driver, &simulator);
    if (!c->device)
        return false;
    rcc_cli_flush(c->ctx);
    if (!check_entries(c, false) || (c->layers && !check_entries(c, true)))
        return false;
    if (c->is_inaccurate && c->request.options.quantize.is_on) {
        rcc_note(c->ctx, RCC_NOWHERE, "the reference is not quantised, so this includes the error of int8");
        rcc_hint(c->ctx, "allow for it with --tolerance, or lessen it with --calibrate or --keep-fp16");
    }
    printf("%s: floats may be off by %g of their largest value, and integers must be exact\n",
           c->is_inaccurate ? "FAILED" : "passed", c->tolerance);
    return !c->is_inaccurate;
}

static bool take_option(struct check *c, int option, char **argv)
{
    char *end;
    switch (option) {
    case 'i':
        return rcc_tensor_args_add(c->ctx, argv[0], &c->given, optarg);
    case 'd':
        return rcc_cli_parse_device(c->ctx, argv[0], optarg, &c->driver);
    case 'l':
        c->layers = true;
        return true;
    case 's':
        if (rcc_cli_integer(optarg, 0, INT64_MAX, &c->seed))
            return true;
        rcc_cli_usage_error(c->ctx, argv[0], "--seed takes a whole number from 0 up, not '%s'", optarg);
        return false;
    case 't':
        c->tolerance = strtod(optarg, &end);
        if (end != optarg && !*end && isfinite(c->tolerance) && c->tolerance >= 0)
            return true;
        rcc_cli_usage_error(c->ctx, argv[0], "--tolerance takes a number from 0 up, such as 1e-3, not '%s'",
                            optarg);
        return false;
    default:
        return rcc_compile_args_take(c->ctx, &c->request, option, argv);
    }
}

int rcc_cli_check(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {RCC_COMPILE_LONG_OPTIONS,
                                            {"device", required_argument, NULL, 'd'},
                                            {"seed", required_argument, NULL, 's'},
                                            {"tolerance", required_argument, NULL, 't'},
                                            {"layers", no_argument, NULL, 'l'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct check c = {.ctx = ctx,
                      .request = RCC_DEFAULT_REQUEST,
                      .given.option = 'i',
                      .seed = 1,
                      .tolerance = RCC_DEFAULT_TOLERANCE};
    for (int option;
         (option = getopt_long(argc, argv, ":hi:" RCC_COMPILE_SHORT_OPTIONS, options, NULL)) != -1;) {
        if (option == 'h')
            return rcc_cli_help_or_refuse(ctx, option, argv, help);
        if (!take_option(&c, option, argv))
            return RCC_EXIT_USAGE;
    }
    if (argc - optind != 1)
        return rcc_cli_usage_error(ctx, argv[0], "check takes one graph, not %d", argc - optind);
    return check_file(&c, argv[optind]) ? RCC_EXIT_OK : RCC_EXIT_FAILED;
}
