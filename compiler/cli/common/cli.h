/* What the subcommands share. */
#pragma once

#include <getopt.h>

#include "ir/base/diag.h"

enum { RCC_EXIT_OK = 0, RCC_EXIT_FAILED = 1, RCC_EXIT_USAGE = 2 };

/* argv[0] is the subcommand. It returns the exit status; main prints the diagnostics left in `ctx`. */
#define RCC_COMMAND(name, summary) int rcc_cli_##name(struct rcc_ctx *ctx, int argc, char **argv);
#include "compiler/cli/common/commands.def"
#undef RCC_COMMAND

/* Reports wrong usage of `command`, and returns RCC_EXIT_USAGE. */
int rcc_cli_usage_error(struct rcc_ctx *ctx, const char *command, const char *format, ...) RCC_PRINTF(3);

/* The same for getopt_long's '?' and ':'. Option strings start with ':', which keeps getopt quiet. */
int rcc_cli_bad_option(struct rcc_ctx *ctx, int option, char **argv);

/* For an option that the command does not take itself: prints `help` for 'h', and otherwise reports a bad
 * option. Returns the exit status. */
int rcc_cli_help_or_refuse(struct rcc_ctx *ctx, int option, char **argv, const char *help);

/* getopt_long for a command whose only option is --help. */
int rcc_cli_help_option(int argc, char **argv);

/* Parses all of `text` as a decimal integer in [min, max]. */
bool rcc_cli_integer(const char *text, int64_t min, int64_t max, int64_t *out_value);

bool rcc_cli_use_colour(FILE *stream);

/* Prints and forgets the diagnostics so far. The count of errors stays. */
void rcc_cli_flush(struct rcc_ctx *ctx);
