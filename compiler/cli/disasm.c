#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/regs_file.h"
#include "compiler/cli/inspect/bundle_file.h"
#include "compiler/cli/inspect/bundle_text.h"

static const char help[] =
    "Usage: regcc disasm FILE\n\n"
    "Prints each command word with its register and the fields that are not 0.\n"
    "FILE is a bundle, text if its name ends in .regs, or else a raw dump of little-endian\n"
    "64-bit words. The output is itself a .regs file.\n";

int rcc_cli_disasm(struct rcc_ctx *ctx, int argc, char **argv)
{
    int option = rcc_cli_help_option(argc, argv);
    if (option != -1)
        return rcc_cli_help_or_refuse(ctx, option, argv, help);
    if (argc - optind != 1)
        return rcc_cli_usage_error(ctx, argv[0], "disasm takes one file, not %d", argc - optind);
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
