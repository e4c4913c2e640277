/* Gives a command the flags of the compiler's option table, beside its own. */
#pragma once

#include <getopt.h>

#include "compiler/option_table.h"

struct rcc_flags {
    const char *letters;        /* for getopt_long */
    const struct option *words; /* likewise */
    const char *help;
};

/* Adds the rows in `names`, which ends with NULL; or every row, if `names` is NULL. */
struct rcc_flags rcc_compile_args_add(struct rcc_arena *arena, struct rcc_flags own,
                                      const char *const *names);

/* Takes what getopt_long returned, with `optarg`. Returns false after reporting wrong usage, as for any
 * option that is not in the table. */
bool rcc_compile_args_take(struct rcc_ctx *ctx, struct rcc_request *request, int option, char **argv);
