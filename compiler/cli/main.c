#include <errno.h>
#include <signal.h>
#include <string.h>

#include "compiler/cli/common/cli.h"
#include "ir/base/file.h"
#include "ir/base/numbers.h"

static const struct command {
    const char *name, *summary;
    int (*run)(struct rcc_ctx *ctx, int argc, char **argv);
} commands[] = {
#define RCC_COMMAND(name, summary) {#name, summary, rcc_cli_##name},
#include "compiler/cli/common/commands.def"
#undef RCC_COMMAND
    {NULL, NULL, NULL},
};

static void print_help(FILE *out)
{
    fputs("regcc compiles graphs ahead of time for the RK3588 NPU.\n\n"
          "Usage: regcc COMMAND [OPTION]..\n\nCommands:\n",
          out);
    for (const struct command *command = commands; command->name; command++)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\n'regcc COMMAND --help' lists a command's options, and 'regcc --version' prints the version.\n",
          out);
}

static int run_command(struct rcc_ctx *ctx, int argc, char **argv)
{
    for (const struct command *command = commands; command->name; command++)
        if (!strcmp(argv[0], command->name))
            return command->run(ctx, argc, argv);
    rcc_error(ctx, RCC_NOWHERE, "unknown command '%s'", argv[0]);
    rcc_hint(ctx, "see 'regcc --help'");
    return RCC_EXIT_USAGE;
}

static int dispatch(struct rcc_ctx *ctx, int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return RCC_EXIT_USAGE;
    }
    if (!strcmp(argv[1], "help") && argc > 2)
        return run_command(ctx, 2, (char *[]){argv[2], (char[]){"--help"}, NULL});
    if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
        print_help(stdout);
        return RCC_EXIT_OK;
    }
    if (!strcmp(argv[1], "--version")) {
        puts("regcc " REGCC_VERSION);
        return RCC_EXIT_OK;
    }
    return run_command(ctx, argc - 1, argv + 1);
}

static struct rcc_ctx context;

static void end_by_signal(int number)
{
    rcc_remove_partial_outputs(&context);
    raise(number);
}

/* Half a bundle can be gigabytes, in a hidden file. A signal that the caller ignores stays ignored. */
static void clean_up_on_signals(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXFSZ};
    const struct sigaction ending = {.sa_handler = end_by_signal, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < RCC_COUNT(numbers); i++) {
        struct sigaction before;
        if (sigaction(numbers[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(numbers[i], &ending, NULL);
    }
}

int main(int argc, char **argv)
{
    static jmp_buf on_exhausted;
    context.arena.on_exhausted = &on_exhausted;
    if (setjmp(on_exhausted)) {
        rcc_cli_flush(&context);
        rcc_arena_free(&context.arena);
        fputs("regcc: error: out of memory\n  hint: free some, or use a smaller graph: 4 GB compiles about "
              "250,000 nodes\n",
              stderr);
        return RCC_EXIT_FAILED;
    }
    clean_up_on_signals();
    int status = dispatch(&context, argc, argv);
    /* A file that changed may be the cause of any other error. */
    if (status == RCC_EXIT_FAILED)
        rcc_check_files_unchanged(&context);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        rcc_error(&context, RCC_NOWHERE, "cannot write to standard output: %s", strerror(errno));
        status = RCC_EXIT_FAILED;
    }
    rcc_cli_flush(&context);
    rcc_arena_free(&context.arena);
    return status;
}
