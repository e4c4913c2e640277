/* Each option of a request, as text. The C API, the tool's flags and its --help all come from this table. */
#pragma once

#include "compiler/request.h"

#define RCC_FIT_CHOICES "stretch|crop|letterbox" /* in the order of enum rcc_fit */

struct rcc_option {
    const char *name;  /* in the C API, and as a long flag if there is no letter */
    char letter;       /* of its flag, or 0 */
    const char *value; /* as --help shows it: the choices as "a|b|c", or a placeholder */
    /* A row has either or both, and they run in this order. `take` returns false after reporting. */
    bool (*take)(struct rcc_ctx *ctx, struct rcc_request *request, const char *text);
    void (*choose)(struct rcc_options *options, int choice); /* counted from 0 in `value` */
    const char *help;
};

/* It ends with a row that has no name. */
extern const struct rcc_option rcc_option_table[];

/* Takes any row of the table. A later value replaces an earlier one, but globs add up.
 * Returns false after reporting, with the request unchanged. */
bool rcc_request_set(struct rcc_ctx *ctx, struct rcc_request *request, const char *name, const char *value);

/* Cuts NAME=FILE at its first '=', where "\=" is one that belongs to the name. False if either is empty. */
bool rcc_split_named_file(struct rcc_arena *arena, const char *text, const char **out_name,
                          const char **out_path);

/* The index of `value`, in any letter case, among choices such as "a|b|c"; or -1 after reporting. */
int rcc_choose(struct rcc_ctx *ctx, const char *name, const char *value, const char *choices);
