#include <getopt.h>

#include "compiler/cli/bundle_file.h"
#include "compiler/cli/bundle_text.h"
#include "compiler/cli/cli.h"
#include "compiler/cli/regs_file.h"

static const char help[] =
    "Usage: regcc disasm FILE\n\n"
    "Prints each command word with its register and the fields that are not 0.\n"
    "FILE is a bundle, text if its name ends in .regs, or else a raw dump of little-endian\n"
    "64-bit words. The output is itself a .regs file.\n";

int rcc_cli_disasm(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    int option = getopt_long(argc, argv, ":h", options, NULL);
    if (option == 'h') {
        fputs(help, stdout);
        return RCC_EXIT_OK;
    }
    if (option != -1)
        return rcc_cli_bad_option(ctx, option, argv);
    if (argc - optind != 1)
        return rcc_cli_usage_error(ctx, argv[0], "expected one file");
    if (rcc_cli_is_bundle(argv[optind])) {
        const struct rcc_bundle_file *file = rcc_cli_open_bundle(ctx, argv[optind]);
        if (file)
            rcc_bundle_print_words(&ctx->arena, &file->bundle, stdout);
        return file ? RCC_EXIT_OK : RCC_EXIT_FAILED;
    }
    struct rcc_word_list words;
    if (!rcc_read_words(ctx, RCC_NOWHERE, argv[optind], &words))
        return RCC_EXIT_FAILED;
    rcc_print_words(stdout, "", words.items, words.count);
    return RCC_EXIT_OK;
}
