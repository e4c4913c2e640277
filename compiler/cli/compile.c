#include <string.h>

#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/compile_args.h"
#include "compiler/cli/common/output_paths.h"
#include "compiler/cli/common/progress_bar.h"
#include "compiler/cli/inspect/bundle_text.h"
#include "compiler/cli/inspect/compile_summary.h"
#include "compiler/cli/inspect/int8_summary.h"
#include "compiler/emit/emit.h"
#include "compiler/front/front.h"
#include "compiler/front/lang/json.h"
#include "ir/base/file.h"
#include "ir/base/numbers.h"

#define LEVELS "graph|json|rewritten|quantized|kernels|schedule"
enum level { GRAPH, JSON, REWRITTEN, QUANTIZED, KERNELS, SCHEDULE, BUNDLE };

static const char help[] = "Usage: regcc compile GRAPH -o OUT.rcb [OPTION]..\n\n"
                           "Compiles a graph (.rcg, .json or .onnx) to a bundle, and prints a summary.\n\n"
                           "  -o FILE               the bundle, or with --emit the text\n"
                           "  --emit " LEVELS "\n"
                           "                        print that level instead of writing a bundle\n"
                           "  --depfile FILE        write a Make rule that lists every file read\n";

struct job {
    struct rcc_request request;
    enum level level;
    const char *output, *depfile;
    const struct rcc_named_graph *graphs;
    size_t graph_count;
    const struct rcc_named_graph *prepared; /* for REWRITTEN and QUANTIZED */
};

/* Make takes a target with a bare '%' for a pattern. */
static bool print_make_word(struct rcc_ctx *ctx, const char *path, bool is_target, FILE *out)
{
    if (strpbrk(path, "\n\r\\;=|")) {
        rcc_error(ctx, RCC_NOWHERE, "Make and Ninja cannot both read the name '%s' from a depfile", path);
        return rcc_hint(ctx, "rename the file without line breaks or any of \\ ; = |");
    }
    for (; *path; path++) {
        if (strchr(" \t#:*?[", *path) || (is_target && *path == '%'))
            fputc('\\', out);
        if (*path == '$')
            fputc('$', out);
        fputc(*path, out);
    }
    return true;
}

static bool print_make_rule(struct rcc_ctx *ctx, const struct job *job, FILE *out)
{
    const struct rcc_graph *graph = job->graphs[0].graph;
    bool ok = print_make_word(ctx, job->output, true, out);
    fputc(':', out);
    for (size_t i = 0; ok && i < graph->files.count; i++) {
        fputc(' ', out);
        ok = print_make_word(ctx, graph->files.items[i], false, out);
    }
    fputc('\n', out);
    return ok;
}

static bool print_level(struct rcc_ctx *ctx, const struct job *job, const struct rcc_compilation *compilation)
{
    rcc_progress_bar_end(ctx);
    struct rcc_output *output = job->output ? rcc_output_open(ctx, job->output) : NULL;
    if (job->output && !output)
        return false;
    FILE *out = output ? output->stream : stdout;
    if (job->level == GRAPH)
        rcc_graph_print(ctx, job->graphs[0].graph, out);
    else if (job->level == JSON)
        rcc_graph_print_json(ctx, job->graphs[0].graph, out);
    else if (job->prepared)
        rcc_graph_print_outline(ctx, job->prepared[0].graph, out);
    else if (job->level == KERNELS)
        rcc_kernels_print(compilation->kernels, out);
    else
        rcc_bundle_print(&ctx->arena, compilation->bundle,
                         (struct rcc_text_style){.colour = rcc_cli_use_colour(out)}, out);
    return rcc_check_files_unchanged(ctx) && !ctx->error_count && (!output || rcc_output_commit(ctx, output));
}

static bool write_bundle(struct rcc_ctx *ctx, const struct job *job,
                         const struct rcc_compilation *compilation)
{
    FILE *out = rcc_is_standard_output(job->output) ? stderr : stdout;
    if (!rcc_write_bundle(ctx, compilation->bundle, compilation->schedule, job->output))
        return false;
    rcc_progress_bar_end(ctx);
    rcc_print_compile_summary(&ctx->arena, job->graphs[0].graph, compilation->bundle, out);
    rcc_print_int8_summary(&ctx->arena, compilation, out);
    return true;
}

static bool may_write(struct rcc_ctx *ctx, const struct job *job, const char *path)
{
    return rcc_check_writable(ctx, path) && !rcc_overwrites_an_input(ctx, job->graphs[0].graph, path);
}

static bool compile_to_level(struct rcc_ctx *ctx, struct job *job, struct rcc_compilation *compilation)
{
    struct rcc_options options = job->request.options;
    if (job->level < REWRITTEN)
        return true;
    if (job->level >= KERNELS)
        return rcc_compile(ctx, job->graphs, job->graph_count, &options, compilation);
    if (job->level == REWRITTEN)
        options.quantize = (struct rcc_quantize_options){0};
    job->prepared = rcc_prepare_graphs(ctx, job->graphs, job->graph_count, &options, compilation);
    return job->prepared;
}

/* The depfile is filled first and put in place last, so that a failure of either file leaves both old ones.
 */
static bool run(struct rcc_ctx *ctx, struct job *job)
{
    struct rcc_compilation compilation = {0};
    if (!may_write(ctx, job, job->output) || !may_write(ctx, job, job->depfile))
        return false;
    if (!compile_to_level(ctx, job, &compilation))
        return false;
    struct rcc_output *depfile = job->depfile ? rcc_output_open(ctx, job->depfile) : NULL;
    if (job->depfile && !(depfile && print_make_rule(ctx, job, depfile->stream)))
        return false;
    if (job->level == BUNDLE)
        rcc_compare_with_fp16(ctx, job->graphs, job->graph_count, &job->request.options, &compilation);
    return (job->level == BUNDLE ? write_bundle : print_level)(ctx, job, &compilation) &&
           (!depfile || rcc_output_commit(ctx, depfile));
}

static bool take_level(struct rcc_ctx *ctx, const char *text, enum level *out_level)
{
    int choice = rcc_choose(ctx, "--emit", text, LEVELS);
    if (choice < 0)
        return rcc_hint(ctx, "see 'regcc compile --help'");
    *out_level = (enum level)choice;
    return true;
}

int rcc_cli_compile(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {{"emit", required_argument, NULL, 'e'},
                                            {"depfile", required_argument, NULL, 'd'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct job job = {.request = RCC_DEFAULT_REQUEST, .level = BUNDLE};
    struct rcc_flags flags =
        rcc_compile_args_add(&ctx->arena, (struct rcc_flags){":ho:", options, help}, NULL);
    for (int option; (option = getopt_long(argc, argv, flags.letters, flags.words, NULL)) != -1;) {
        switch (option) {
        case 'o':
            job.output = optarg;
            break;
        case 'd':
            job.depfile = optarg;
            break;
        case 'e':
            if (!take_level(ctx, optarg, &job.level))
                return RCC_EXIT_USAGE;
            break;
        case 'h':
            return rcc_cli_help_or_refuse(ctx, option, argv, flags.help);
        default:
            if (!rcc_compile_args_take(ctx, &job.request, option, argv))
                return RCC_EXIT_USAGE;
        }
    }
    if (argc - optind != 1)
        return rcc_cli_usage_error(ctx, argv[0], "compile takes one graph, not %d", argc - optind);
    if (!job.output && (job.level == BUNDLE || job.depfile))
        return rcc_cli_usage_error(ctx, argv[0], "name the output with -o FILE");
    if (job.level == QUANTIZED && job.request.options.quantize.scheme == RCC_UNQUANTIZED)
        return rcc_cli_usage_error(ctx, argv[0], "--emit quantized needs --quantize w8a8 or int8");
    if (job.depfile && rcc_is_same_file(&ctx->arena, job.output, job.depfile))
        return rcc_cli_usage_error(ctx, argv[0], "-o and --depfile both name '%s'", job.output);
    rcc_progress_bar_start(ctx, stderr, RCC_PROGRESS_DELAY_MS);
    job.graphs = rcc_request_graphs(ctx, &job.request, argv[optind], &job.graph_count);
    if (job.graphs && job.graph_count > 1 && job.level < KERNELS)
        return rcc_cli_usage_error(ctx, argv[0],
                                   "a printed graph has one value for each dimension, but -D lists several");
    return job.graphs && run(ctx, &job) ? RCC_EXIT_OK : RCC_EXIT_FAILED;
}
