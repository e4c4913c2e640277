#include "ir/verify/verify.h"
#include "compiler/cli/cases/case_file.h"
#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/regs_file.h"
#include "compiler/cli/common/table.h"
#include "compiler/cli/inspect/bundle_file.h"

static const char help[] = "Usage: regcc verify FILE..\n\n"
                           "Applies the hazard rules to bundles, case.json files or .regs files.\n\n"
                           "  --rules  list the rules\n";

static bool verify_file(struct rcc_ctx *ctx, const char *path, struct rcc_verdict *out_verdict)
{
    struct rcc_loc loc = rcc_file_loc(ctx, path);
    if (rcc_is_regs_path(path)) {
        struct rcc_word_list words;
        if (!rcc_read_words(ctx, RCC_NOWHERE, path, &words))
            return false;
        *out_verdict = rcc_verify_words(ctx, loc, words.items, words.count);
        rcc_note(ctx, loc, "skipped the rules that need buffers, a submit or an earlier task");
    } else if (rcc_path_ends_in(path, ".json")) {
        struct rcc_case submits;
        if (!rcc_read_case(ctx, path, &submits))
            return false;
        *out_verdict = rcc_verify_case(ctx, loc, &submits);
    } else {
        const struct rcc_bundle_file *file = rcc_cli_open_bundle(ctx, path);
        if (!file)
            return false;
        *out_verdict = rcc_verify_bundle(ctx, loc, &file->bundle);
    }
    return true;
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void list_rules(void)
{
    for (int rule = 0; rule < RCC_RULE_COUNT; rule++)
        printf("%-16s %-8s %s\n", rcc_rules[rule].name,
               rcc_rules[rule].severity == RCC_ERROR ? "error" : "warning", rcc_rules[rule].consequence);
}

int rcc_cli_verify(struct rcc_ctx *ctx, int argc, char **argv)
{
    static const struct option options[] = {
        {"rules", no_argument, NULL, 'r'}, {"help", no_argument, NULL, 'h'}, {0}};
    bool lists_rules = false;
    for (int option; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1; lists_rules = true)
        if (option != 'r')
            return rcc_cli_help_or_refuse(ctx, option, argv, help);
    if (lists_rules)
        list_rules();
    else if (optind == argc)
        return rcc_cli_usage_error(ctx, argv[0], "name at least one file to verify");
    for (int i = optind; i < argc; i++) {
        struct rcc_verdict verdict;
        bool was_read = verify_file(ctx, argv[i], &verdict);
        rcc_cli_flush(ctx);
        if (was_read)
            printf("%s: %zu task%s, %zu error%s, %zu warning%s\n", rcc_printable(&ctx->arena, argv[i]),
                   verdict.tasks, plural(verdict.tasks), verdict.errors, plural(verdict.errors),
                   verdict.warnings, plural(verdict.warnings));
    }
    return ctx->error_count ? RCC_EXIT_FAILED : RCC_EXIT_OK;
}
