#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/board.h"
#include "compiler/cli/common/added_roundings.h"
#include "compiler/cli/common/check_report.h"
#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/compile_args.h"
#include "compiler/cli/common/damage_report.h"
#include "compiler/cli/common/device.h"
#include "compiler/cli/common/output_paths.h"
#include "compiler/cli/common/table.h"
#include "compiler/cli/common/tensor_args.h"
#include "compiler/cli/inspect/int8_summary.h"
#include "compiler/emit/emit.h"
#include "compiler/lower/taps.h"
#include "compiler/quantize/samples.h"
#include "compiler/reference/random_inputs.h"

static const char help[] =
    "Usage: regcc check GRAPH [OPTION]..\n\n"
    "Compiles and runs a graph, and prints each output's error against the reference interpreter.\n\n"
    "  -i NAME=FILE          an input; the others are random, or a sample with --quantize int8\n"
    "  --seed N              picks those inputs (1)\n"
    "  --tolerance X         the relative error allowed in floats (0.01; with int8, the budget)\n"
    "  --layers              also show every node and plot each layer's error\n"
    "  -o FILE               with --layers, write the bundle with those errors, for inspect "
    "--html\n" RCC_DEVICE_HELP;

struct check {
    struct rcc_ctx *ctx;
    struct rcc_request request;
    struct rcc_tensor_args given;
    int64_t seed;
    double tolerance; /* against the graph that is compiled */
    bool has_tolerance;
    bool layers;
    const char *output;
    regcc_driver driver;

    regcc_device *device;
    const struct rcc_named_graph *graphs;
    size_t graph_count;
    struct rcc_added_roundings added; /* once any are known, `graphs` have them */
    struct rcc_tensor **inputs;       /* for each entry point; NULL for one that -i does not fit */
    const struct rcc_graph
        *smaller;               /* at the sizes of -i, if they need filler; it then has the first inputs */
    struct rcc_bundle measured; /* the plain bundle, with the layers' errors in the latest trial */
    bool is_inaccurate, has_stopped;
};

/* A graph for each entry point, compiled together and loaded. */
struct program {
    const struct rcc_named_graph *graphs;
    struct rcc_compilation compilation;
    regcc_instance *instance;
};

/* The same graph, with taps on the live nodes that the check needs to see. */
static struct rcc_graph *with_taps(const struct check *c, const struct rcc_graph *graph)
{
    struct rcc_arena *arena = &c->ctx->arena;
    bool *is_live = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_live[graph->outputs.items[i].node->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;)
        for (int i = 0; is_live[id] && i < graph->nodes.items[id]->input_count; i++)
            is_live[graph->nodes.items[id]->inputs[i]->id] = true;

    struct rcc_graph *copy = rcc_copy(arena, graph, 1, sizeof *graph);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        struct rcc_node *node = graph->nodes.items[id];
        if (is_live[id] && node->input_count && (c->layers || rcc_rounds_floats(node)))
            RCC_PUSH(arena, &copy->tapped, node);
    }
    return copy;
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

static bool build(const struct check *c, struct program *program)
{
    if (!(c->added.is_calibrated ? rcc_compile_quantized : rcc_compile)(
            c->ctx, program->graphs, c->graph_count, &c->request.options, &program->compilation))
        return false;
    const regcc_model *model = load_through_file(c, &program->compilation);
    program->instance = model ? rcc_cli_create_instance(c->ctx, model) : NULL;
    return program->instance != NULL;
}

/* Leaves the program without an instance if there is nothing to tap. */
static bool build_tapped(const struct check *c, struct program *out_program)
{
    struct rcc_named_graph *graphs = rcc_copy(&c->ctx->arena, c->graphs, c->graph_count, sizeof *graphs);
    size_t taps = 0, diagnostics = c->ctx->diagnostics.count;
    for (size_t i = 0; i < c->graph_count; i++) {
        graphs[i].graph = with_taps(c, c->graphs[i].graph);
        taps += graphs[i].graph->tapped.count;
    }
    *out_program = (struct program){.graphs = graphs};
    if (taps && !build(c, out_program))
        return false;
    c->ctx->diagnostics.count = diagnostics; /* the first compilation has said the same */
    return true;
}

static size_t bytes_of(enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    return (size_t)(rcc_shape_elements(shape) * rcc_dtypes[dtype].size);
}

/* The data lasts until the program runs again. */
static bool read_output(const struct check *c, const struct program *program, const char *name,
                        enum rcc_dtype dtype, const struct rcc_shape *shape, struct rcc_tensor *out_tensor)
{
    const void *data = NULL;
    regcc_error error;
    regcc_status status =
        regcc_map_output(program->instance, name, (regcc_dtype)dtype, bytes_of(dtype, shape), &data, &error);
    *out_tensor = (struct rcc_tensor){dtype, *shape, (void *)data};
    return rcc_cli_runtime_ok(c->ctx, status, &error);
}

/* Returns the graph's outputs, or NULL after reporting. */
static const struct rcc_tensor *run(const struct check *c, const struct program *program, size_t entry)
{
    const struct rcc_graph *graph = program->graphs[entry].graph;
    regcc_error error;
    /* The reference starts from zero state, whatever the entry point before this one left. */
    regcc_status status = regcc_reset_state(program->instance, &error);
    if (status == REGCC_OK)
        status = regcc_select_entry(program->instance, entry, &error);
    for (size_t i = 0; status == REGCC_OK && i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        status = regcc_set_input(program->instance, node->name, (regcc_dtype)node->dtype,
                                 c->inputs[entry][i].data, bytes_of(node->dtype, &node->shape), &error);
    }
    if (status == REGCC_OK)
        status = regcc_run(program->instance, &error);
    bool ok = rcc_cli_runtime_ok(c->ctx, status, &error);
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(&c->ctx->arena, struct rcc_tensor, graph->outputs.count);
    for (size_t i = 0; ok && i < graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &graph->outputs.items[i];
        ok = read_output(c, program, output->name, output->node->dtype, &output->node->shape, &outputs[i]);
    }
    return ok ? outputs : NULL;
}

/* Taps change no result, so the two bundles differ only if the device is unreliable. */
static void compare_runs(struct check *c, const struct rcc_graph *graph, const struct rcc_tensor *plain,
                         const struct rcc_tensor *tapped)
{
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (!rcc_distance_between(&tapped[i], &plain[i]).unequal)
            continue;
        rcc_error(
            c->ctx, graph->outputs.items[i].node->loc,
            "'%s' came out differently in the run that read the nodes, so what is said of them may not hold",
            graph->outputs.items[i].name);
        rcc_hint(c->ctx, "'regcc selftest' shows whether the device is at fault");
        c->is_inaccurate = true;
        return;
    }
}

/* The bundle holds a quantised u8 value as the i8 one 128 lower. */
static struct rcc_tensor as_unsigned(struct rcc_arena *arena, const struct rcc_tensor *held)
{
    size_t count = bytes_of(RCC_I8, &held->shape);
    uint8_t *bytes = rcc_copy(arena, held->data, count, 1);
    for (size_t i = 0; i < count; i++)
        bytes[i] ^= 0x80;
    return (struct rcc_tensor){RCC_U8, held->shape, bytes};
}

/* Fills `by_node` with the values that the bundle holds. */
static bool read_taps(struct check *c, const struct program *tapped, size_t entry,
                      const struct rcc_tensor *plain_outputs, const struct rcc_tensor **by_node)
{
    const struct rcc_graph *graph = tapped->graphs[entry].graph;
    const struct rcc_tensor *outputs = run(c, tapped, entry);
    if (!outputs)
        return false;
    compare_runs(c, graph, plain_outputs, outputs);
    const struct rcc_program *kernels = tapped->compilation.kernels;
    for (size_t i = 0; i < entry; i++)
        kernels = kernels->next;
    struct rcc_tensor *values = RCC_NEW_ARRAY(&c->ctx->arena, struct rcc_tensor, kernels->tap_count);
    for (size_t i = 0; i < kernels->tap_count; i++) {
        const struct rcc_program_tensor *tap = &kernels->taps[i].output;
        if (!tap->name)
            continue;
        if (!read_output(c, tapped, tap->name, tap->storage->dtype, &tap->shape, &values[i]))
            return false;
        if (graph->tapped.items[i]->dtype == RCC_U8 && values[i].dtype == RCC_I8)
            values[i] = as_unsigned(&c->ctx->arena, &values[i]);
        by_node[graph->tapped.items[i]->id] = &values[i];
    }
    return true;
}

/* Returns false if the reference cannot run. */
static bool check_entry(struct check *c, const struct program *plain, const struct program *tapped,
                        size_t entry)
{
    const struct rcc_graph *graph = tapped->graphs[entry].graph;
    const struct rcc_tensor **by_node =
        RCC_NEW_ARRAY(&c->ctx->arena, const struct rcc_tensor *, graph->nodes.count);
    const struct rcc_tensor *outputs = run(c, plain, entry);
    if (!outputs || (tapped->instance && !read_taps(c, tapped, entry, outputs, by_node))) {
        c->has_stopped = true;
        return true;
    }
    struct rcc_trial trial = {graph, c->inputs[entry], outputs, by_node, c->tolerance, c->layers, {0}};
    const struct rcc_graph *original = c->added.originals ? c->added.originals[entry].graph : NULL;
    const struct rcc_damage *damage = rcc_watch_damage(c->ctx, &trial, original);
    struct rcc_accuracy accuracy;
    if (!damage || !rcc_measure_accuracy(c->ctx, &trial, &accuracy))
        return false;
    if (c->graph_count > 1)
        printf("entry %s\n", rcc_printable(&c->ctx->arena, c->graphs[entry].name));
    if (original)
        puts("against the graph with the roundings that regcc added:");
    c->is_inaccurate |=
        !rcc_report_accuracy(c->ctx, &trial, &accuracy, graph->tapped.items, graph->tapped.count);
    if (c->layers) {
        rcc_plot_damage(&c->ctx->arena, damage);
        rcc_note_damage(&c->ctx->arena, &c->measured, damage);
    }
    rcc_print_saturation(&c->ctx->arena, damage);
    if (original &&
        !rcc_report_loss(c->ctx, original, outputs, damage->float_outputs, c->added.allowed_loss)) {
        rcc_hint(c->ctx, "--layers shows where it grows%s",
                 c->added.is_calibrated ? "; calibrate on more inputs like this one"
                                        : "; with -O0, regcc adds no roundings");
        c->is_inaccurate = true;
    }
    putchar('\n');
    return true;
}

static bool is_given(const struct check *c, size_t entry, size_t input)
{
    return rcc_tensor_args_find(&c->given, c->graphs[entry].graph->inputs.items[input]->name);
}

/* Fixed scales say nothing of noise. So a sample takes the place of each random input, and an entry point
 * that is left with one is not checked. */
static bool take_sample(struct check *c, const struct rcc_samples *samples)
{
    int64_t run = (c->seed % samples->runs + samples->runs - 1) % samples->runs;
    bool any_is_left = false;
    for (size_t entry = 0; entry < c->graph_count; entry++) {
        const struct rcc_tensor *sample = NULL;
        for (size_t i = 0; c->inputs[entry] && i < c->graphs[entry].graph->inputs.count; i++) {
            if (is_given(c, entry, i))
                continue;
            if (entry != samples->entry) {
                rcc_note(c->ctx, RCC_NOWHERE,
                         "entry %s is not checked: the samples have other shapes, and -i does not give every "
                         "input",
                         c->graphs[entry].name);
                c->inputs[entry] = NULL;
                break;
            }
            if (!sample) {
                sample = rcc_read_sample(c->ctx, &c->ctx->arena, samples, run);
                if (!sample)
                    return false;
                printf("on sample %" PRId64 " of %" PRId64 "; --seed picks another\n", run + 1,
                       samples->runs);
            }
            c->inputs[entry][i] = sample[i];
        }
        any_is_left |= c->inputs[entry] != NULL;
    }
    return any_is_left || rcc_error(c->ctx, RCC_NOWHERE, "no entry point has all of its inputs");
}

static bool follow_added_roundings(struct check *c, const struct rcc_compilation *compilation)
{
    if (!rcc_find_added_roundings(c->ctx, c->graphs, c->graph_count, &c->request.options, compilation,
                                  &c->added))
        return false;
    if (!c->added.rounded)
        return true;
    c->graphs = c->added.rounded;
    if (c->has_tolerance)
        c->added.allowed_loss = c->tolerance;
    c->tolerance = RCC_DEFAULT_TOLERANCE;
    return !c->added.is_calibrated || take_sample(c, &compilation->samples);
}

/* Returns the outputs of c->smaller, or NULL after reporting. */
static const struct rcc_tensor *run_with_filler(const struct check *c, regcc_instance *instance)
{
    struct rcc_arena *arena = &c->ctx->arena;
    const struct rcc_graph *graph = c->smaller;
    regcc_input *inputs = RCC_NEW_ARRAY(arena, regcc_input, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_tensor *given = &c->inputs[0][i];
        inputs[i] = (regcc_input){graph->inputs.items[i]->name, (regcc_dtype)given->dtype,
                                  (size_t)given->shape.rank, given->shape.dims, given->data};
    }
    regcc_error error;
    regcc_status status = regcc_set_inputs(instance, inputs, graph->inputs.count, &error);
    status = status ? status : regcc_run(instance, &error);
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(arena, struct rcc_tensor, graph->outputs.count);
    for (size_t i = 0; !status && i < graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &graph->outputs.items[i];
        size_t bytes = bytes_of(output->node->dtype, &output->node->shape);
        outputs[i] =
            (struct rcc_tensor){output->node->dtype, output->node->shape, rcc_alloc(arena, bytes, 1)};
        status = regcc_get_output(instance, output->name, (regcc_dtype)outputs[i].dtype, outputs[i].data,
                                  bytes, &error);
    }
    return rcc_cli_runtime_ok(c->ctx, status, &error) ? outputs : NULL;
}

/* Only outputs are cropped, so no node is read. Roundings that regcc added then count against their budget.
 */
static bool check_with_filler(struct check *c, const struct program *plain)
{
    struct rcc_added_roundings added;
    if (!rcc_find_added_roundings(c->ctx, c->graphs, c->graph_count, &c->request.options, &plain->compilation,
                                  &added))
        return false;
    if (added.rounded && !c->has_tolerance)
        c->tolerance = added.allowed_loss;
    const struct rcc_tensor *outputs = run_with_filler(c, plain->instance);
    c->has_stopped = !outputs;
    if (!outputs)
        return true;
    const struct rcc_tensor **by_node =
        RCC_NEW_ARRAY(&c->ctx->arena, const struct rcc_tensor *, c->smaller->nodes.count);
    struct rcc_trial trial = {c->smaller, c->inputs[0], outputs, by_node, c->tolerance, false, {0}};
    struct rcc_accuracy accuracy;
    if (!rcc_measure_accuracy(c->ctx, &trial, &accuracy))
        return false;
    printf("entry %s, with filler\n",
           rcc_printable(&c->ctx->arena, c->graphs[regcc_instance_entry(plain->instance)].name));
    c->is_inaccurate = !rcc_report_accuracy(c->ctx, &trial, &accuracy, NULL, 0);
    putchar('\n');
    return true;
}

static bool check_entries(struct check *c)
{
    struct program plain = {.graphs = c->graphs}, tapped;
    if (!build(c, &plain))
        return false;
    if (rcc_print_int8_summary(&c->ctx->arena, &plain.compilation, stdout))
        putchar('\n');
    if (c->smaller)
        return check_with_filler(c, &plain);
    if (!follow_added_roundings(c, &plain.compilation) || !build_tapped(c, &tapped))
        return false;
    c->measured = *plain.compilation.bundle;
    for (size_t entry = 0; entry < c->graph_count && !c->has_stopped; entry++)
        if (c->inputs[entry] && !check_entry(c, &plain, &tapped, entry))
            return false;
    return !c->output || c->has_stopped ||
           rcc_write_bundle(c->ctx, &c->measured, plain.compilation.schedule, c->output);
}

static bool make_inputs(struct check *c, const struct rcc_graph *graph, size_t entry)
{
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
    c->given.fit = c->request.options.fit;
    bool any_fits = false;
    for (size_t entry = 0; entry < c->graph_count; entry++) {
        if (isinf(rcc_tensor_args_distance(&c->given, c->graphs[entry].graph)))
            continue;
        if (!make_inputs(c, c->graphs[entry].graph, entry))
            return false;
        any_fits = true;
    }
    if (any_fits)
        return true;
    c->smaller = rcc_tensor_args_own_graph(c->ctx, &c->given, c->graphs, c->graph_count);
    /* Reading them for an entry point that they do not fit says why. */
    return !c->ctx->error_count && make_inputs(c, c->smaller ? c->smaller : c->graphs[0].graph, 0);
}

static bool may_write(const struct check *c)
{
    bool ok = rcc_check_writable(c->ctx, c->output) &&
              !rcc_overwrites_an_input(c->ctx, c->graphs[0].graph, c->output);
    for (size_t i = 0; ok && i < c->given.list.count; i++)
        ok = rcc_check_spares(c->ctx, c->output, c->given.list.items[i].path);
    return ok;
}

static bool check_file(struct check *c, const char *path)
{
    c->graphs = rcc_request_graphs(c->ctx, &c->request, path, &c->graph_count);
    if (!c->graphs || !rcc_tensor_args_open(c->ctx, &c->given) || !choose_inputs(c))
        return false;
    if (c->smaller && c->layers) {
        rcc_error(c->ctx, RCC_NOWHERE, "--layers needs inputs with the sizes of an entry point");
        return rcc_hint(c->ctx, "give their sizes with -D");
    }
    if (!may_write(c))
        return false;
    if (c->request.options.board_file && !rcc_board_apply(c->ctx, &c->request.options))
        return false;
    c->request.options.board_file = NULL; /* or each compilation would read it again */
    regcc_simulator_options simulator = {.size = sizeof simulator, .poison_scratch = true};
    c->device = rcc_cli_open_device(c->ctx, c->driver, &simulator);
    if (!c->device)
        return false;
    rcc_cli_flush(c->ctx);
    if (!check_entries(c))
        return false;
    if (c->has_stopped) {
        rcc_cli_flush(c->ctx);
        puts("FAILED: the run ended with an error");
        return false;
    }
    if (c->added.originals) {
        printf("%s: the bundle must follow the rounded graph, and may have an error of %.3g against the "
               "original\n",
               c->is_inaccurate ? "FAILED" : "passed", c->added.allowed_loss);
        return !c->is_inaccurate;
    }
    if (c->is_inaccurate && c->request.options.quantize.scheme != RCC_UNQUANTIZED) {
        rcc_note(c->ctx, RCC_NOWHERE, "the reference is not quantised, so this includes the error of int8");
        rcc_hint(c->ctx, "allow for it with --tolerance, or lessen it with --error-budget or --keep-fp16");
    }
    printf("%s: floats may have a relative error of %g, and integers must be exact\n",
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
    case 'o':
        c->output = optarg;
        return true;
    case 's':
        if (rcc_cli_integer(optarg, 0, INT64_MAX, &c->seed))
            return true;
        rcc_cli_usage_error(c->ctx, argv[0], "--seed takes a whole number from 0 up, not '%s'", optarg);
        return false;
    case 't':
        c->has_tolerance = true;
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
    static const struct option options[] = {{"device", required_argument, NULL, 'd'},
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
    struct rcc_flags flags =
        rcc_compile_args_add(&ctx->arena, (struct rcc_flags){":hi:o:", options, help}, NULL);
    for (int option; (option = getopt_long(argc, argv, flags.letters, flags.words, NULL)) != -1;) {
        if (option == 'h')
            return rcc_cli_help_or_refuse(ctx, option, argv, flags.help);
        if (!take_option(&c, option, argv))
            return RCC_EXIT_USAGE;
    }
    if (argc - optind != 1)
        return rcc_cli_usage_error(ctx, argv[0], "check takes one graph, not %d", argc - optind);
    if (c.output && (!c.layers || rcc_is_standard_output(c.output)))
        return rcc_cli_usage_error(ctx, argv[0], "-o needs --layers, and a file other than standard output");
    return check_file(&c, argv[optind]) ? RCC_EXIT_OK : RCC_EXIT_FAILED;
}
