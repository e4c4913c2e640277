#include "compiler/cli/common/cli.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "compiler/cli/common/progress_bar.h"

int rcc_cli_usage_error(struct rcc_ctx *ctx, const char *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *message = rcc_vformat(&ctx->arena, format, arguments);
    va_end(arguments);
    rcc_error(ctx, RCC_NOWHERE, "%s", message);
    rcc_hint(ctx, "see 'regcc %s --help'", command);
    return RCC_EXIT_USAGE;
}

int rcc_cli_bad_option(struct rcc_ctx *ctx, int option, char **argv)
{
    const char *word = argv[optind - 1];
    if (option == ':')
        return rcc_cli_usage_error(ctx, argv[0], "'%s' needs a value", word);
    if (optopt && strncmp(word, "--", 2) != 0)
        return rcc_cli_usage_error(ctx, argv[0], "unknown option '-%c'", optopt);
    return rcc_cli_usage_error(ctx, argv[0], "unknown option '%s'", word);
}

int rcc_cli_help_or_refuse(struct rcc_ctx *ctx, int option, char **argv, const char *help)
{
    if (option != 'h')
        return rcc_cli_bad_option(ctx, option, argv);
    fputs(help, stdout);
    return RCC_EXIT_OK;
}

int rcc_cli_help_option(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    return getopt_long(argc, argv, ":h", options, NULL);
}

bool rcc_cli_integer(const char *text, int64_t min, int64_t max, int64_t *out_value)
{
    char *end;
    errno = 0;
    *out_value = strtoll(text, &end, 10);
    return end != text && !*end && !errno && *out_value >= min && *out_value <= max;
}

bool rcc_cli_use_colour(FILE *stream)
{
    return isatty(fileno(stream)) && !getenv("NO_COLOR");
}

void rcc_cli_flush(struct rcc_ctx *ctx)
{
    rcc_progress_bar_end(ctx);
    fflush(stdout);
    rcc_print_diagnostics(ctx, stderr, rcc_cli_use_colour(stderr));
    ctx->diagnostics.count = 0;
}
