#include <string.h>

#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/output_paths.h"
#include "compiler/cli/inspect/bundle_explain.h"
#include "compiler/cli/inspect/bundle_file.h"
#include "compiler/cli/inspect/bundle_json.h"
#include "compiler/cli/inspect/bundle_text.h"
#include "compiler/cli/inspect/bundle_trace.h"
#include "compiler/cli/inspect/model_survey.h"
#include "compiler/cli/inspect/report.h"
#include "compiler/cli/inspect/timeline.h"
#include "ir/base/file.h"

static const char help[] =
    "Usage: regcc inspect BUNDLE [OPTION]..\n"
    "       regcc inspect MODEL.onnx [--json] [-o FILE]\n\n"
    "Shows a bundle's schedule: its stages, jobs, tasks and host steps.\n"
    "Of an ONNX model it shows the inputs, outputs, free dimensions and ops, and what would be refused.\n\n"
    "  --regs     also each task's registers and each host step's program\n"
    "  --explain  each node's modelled time, what bounds it, its plan and the runner-up\n"
    "  --json     the schedule, its totals and what --explain says, as JSON\n"
    "  --trace    a modelled timeline that Perfetto opens\n"
    "  --html     one page with the graph, timeline, CBUF banks, scratch and registers\n"
    "  --dot      the graph, for Graphviz\n"
    "  -o FILE    write to FILE, not to standard output\n";

struct request {
    bool registers, explain, json, trace, html, dot;
    const char *path, *output;
};

/* The option, if any, that needs the timeline. */
static const char *timed_option(const struct request *request)
{
    if (request->html || request->dot)
        return request->html ? "--html" : "--dot";
    return request->trace ? "--trace" : request->explain ? "--explain" : NULL;
}

static bool has_notes_for(const struct rcc_bundle *bundle, const struct request *request)
{
    if (request->explain &&
        (!bundle->entry_notes.count || (bundle->stages.count && !bundle->node_notes.count)))
        return false;
    return !timed_option(request) || rcc_has_timeline(bundle);
}

static bool print(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, const struct request *request,
                  FILE *out)
{
    struct rcc_text_style style = {request->registers, rcc_cli_use_colour(out)};
    if (request->trace)
        return rcc_bundle_print_trace(ctx, bundle, out);
    if (request->json)
        return rcc_bundle_print_json(ctx, bundle, out);
    if (request->html)
        return rcc_bundle_print_html(ctx, bundle, basename(request->path), out);
    if (request->dot)
        rcc_bundle_print_dot(&ctx->arena, bundle, out);
    else if (request->explain)
        rcc_bundle_print_explanation(&ctx->arena, bundle, style.colour, out);
    else
        rcc_bundle_print(&ctx->arena, bundle, style, out);
    return true;
}

static bool inspect(struct rcc_ctx *ctx, const struct request *request)
{
    const char *path = request->path;
    const struct rcc_bundle_file *file = rcc_cli_open_bundle(ctx, path);
    if (!file || !rcc_check_writable(ctx, request->output) || !rcc_check_spares(ctx, request->output, path))
        return false;
    if (!has_notes_for(&file->bundle, request)) {
        rcc_error(ctx, rcc_file_loc(ctx, path), "the bundle lacks the notes that %s needs",
                  timed_option(request));
        return rcc_hint(ctx, "compile it again with this regcc");
    }
    if (!request->output)
        return print(ctx, &file->bundle, request, stdout);
    struct rcc_output *output = rcc_output_open(ctx, request->output);
    return output && print(ctx, &file->bundle, request, output->stream) && rcc_output_commit(ctx, output);
}

static bool inspect_model(struct rcc_ctx *ctx, const struct request *request)
{
    const struct rcc_onnx_survey *survey = rcc_survey_onnx(ctx, rcc_file_loc(ctx, request->path));
    if (!survey || !rcc_check_writable(ctx, request->output) ||
        !rcc_check_spares(ctx, request->output, request->path))
        return false;
    struct rcc_output *output = request->output ? rcc_output_open(ctx, request->output) : NULL;
    if (request->output && !output)
        return false;
    FILE *out = output ? output->stream : stdout;
    if (!request->json)
        rcc_survey_print(&ctx->arena, survey, rcc_cli_use_colour(out), out);
    else if (!rcc_survey_print_json(ctx, survey, out))
        return false;
    return !output || rcc_output_commit(ctx, output);
}

int rcc_cli_inspect(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {
        {"regs", no_argument, NULL, 'r'}, {"explain", no_argument, NULL, 'e'},
        {"json", no_argument, NULL, 'j'}, {"trace", no_argument, NULL, 't'},
        {"html", no_argument, NULL, 'H'}, {"dot", no_argument, NULL, 'd'},
        {"help", no_argument, NULL, 'h'}, {0}};
    struct request request = {0};
    for (int option; (option = getopt_long(argc, argv, ":ho:", options, NULL)) != -1;) {
        switch (option) {
        case 'r':
            request.registers = true;
            break;
        case 'e':
            request.explain = true;
            break;
        case 'j':
            request.json = true;
            break;
        case 't':
            request.trace = true;
            break;
        case 'H':
            request.html = true;
            break;
        case 'd':
            request.dot = true;
            break;
        case 'o':
            request.output = optarg;
            break;
        default:
            return rcc_cli_help_or_refuse(ctx, option, argv, help);
        }
    }
    if (argc - optind != 1)
        return rcc_cli_usage_error(ctx, argv[0], "inspect takes one bundle, not %d", argc - optind);
    if (request.json && request.registers)
        return rcc_cli_usage_error(ctx, argv[0], "--regs adds to the text, so it does not go with --json");
    if (request.registers + (request.explain || request.json) + request.trace + request.html + request.dot >
        1)
        return rcc_cli_usage_error(ctx, argv[0],
                                   "choose one of --regs, --trace, --html, --dot, and --explain or --json");
    request.path = argv[optind];
    bool is_model = rcc_path_ends_in(request.path, ".onnx");
    if (is_model && (request.registers || timed_option(&request)))
        return rcc_cli_usage_error(ctx, argv[0], "%s needs a bundle, so compile the model first",
                                   request.registers ? "--regs" : timed_option(&request));
    return (is_model ? inspect_model : inspect)(ctx, &request) ? RCC_EXIT_OK : RCC_EXIT_FAILED;
}
