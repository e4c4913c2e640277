#include <getopt.h>

#include "compiler/cli/bundle_file.h"
#include "compiler/cli/bundle_json.h"
#include "compiler/cli/bundle_text.h"
#include "compiler/cli/cli.h"

static const char help[] = "Usage: regcc inspect BUNDLE [OPTION]\n\n"
                           "Shows a bundle's schedule: its stages, jobs, tasks and host steps.\n\n"
                           "  --regs  also each task's registers and each host step's program\n"
                           "  --json  the schedule and its totals as JSON\n";

int rcc_cli_inspect(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {{"regs", no_argument, NULL, 'r'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    struct rcc_text_style style = {.colour = rcc_cli_use_colour(stdout)};
    bool json = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        switch (option) {
        case 'r':
            style.registers = true;
            break;
        case 'j':
            json = true;
            break;
        case 'h':
            fputs(help, stdout);
            return RCC_EXIT_OK;
        default:
            return rcc_cli_bad_option(ctx, option, argv);
        }
    }
    if (argc - optind != 1)
        return rcc_cli_usage_error(ctx, argv[0], "inspect takes one bundle, not %d", argc - optind);
    if (json && style.registers)
        return rcc_cli_usage_error(ctx, argv[0], "--regs adds to the text, so it does not go with --json");

    const struct rcc_bundle_file *file = rcc_cli_open_bundle(ctx, argv[optind]);
    if (!file)
        return RCC_EXIT_FAILED;
    if (json)
        return rcc_bundle_print_json(ctx, &file->bundle, stdout) ? RCC_EXIT_OK : RCC_EXIT_FAILED;
    rcc_bundle_print(&ctx->arena, &file->bundle, style, stdout);
    return RCC_EXIT_OK;
}
