#include "compiler/cli/common/compile_args.h"

#include <limits.h>
#include <string.h>

#include "compiler/cli/common/cli.h"

enum { HELP_COLUMN = 24 };

/* What getopt_long returns for it. */
static int code_of(const struct rcc_option *row)
{
    return row->letter ? row->letter : UCHAR_MAX + 1 + (int)(row - rcc_option_table);
}

static bool is_listed(const char *const *names, const char *name)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

/* A flag that reaches the column has its line to itself. */
static const char *help_of(struct rcc_arena *arena, const struct rcc_option *row)
{
    const char *text = row->letter ? rcc_format(arena, "  -%c %s", row->letter, row->value)
                                   : rcc_format(arena, "  --%s %s", row->name, row->value);
    int indent = HELP_COLUMN - (int)strlen(text);
    if (indent < 1) {
        text = rcc_format(arena, "%s\n", text);
        indent = HELP_COLUMN;
    }
    for (const char *line = row->help; *line; indent = HELP_COLUMN) {
        int length = (int)strcspn(line, "\n");
        text = rcc_format(arena, "%s%*s%.*s\n", text, indent, "", length, line);
        line += length + (line[length] == '\n');
    }
    return text;
}

struct rcc_flags rcc_compile_args_add(struct rcc_arena *arena, struct rcc_flags own, const char *const *names)
{
    RCC_VEC(struct option) words = {0};
    struct rcc_flags all = own;
    for (const struct option *word = own.words; word->name; word++)
        RCC_PUSH(arena, &words, *word);
    for (const struct rcc_option *row = rcc_option_table; row->name; row++) {
        if (names && !is_listed(names, row->name))
            continue;
        if (row->letter)
            all.letters = rcc_format(arena, "%s%c:", all.letters, row->letter);
        else
            RCC_PUSH(arena, &words, (struct option){row->name, required_argument, NULL, code_of(row)});
        all.help = rcc_format(arena, "%s%s", all.help, help_of(arena, row));
    }
    RCC_PUSH(arena, &words, (struct option){0});
    all.words = words.items;
    return all;
}

bool rcc_compile_args_take(struct rcc_ctx *ctx, struct rcc_request *request, int option, char **argv)
{
    for (const struct rcc_option *row = rcc_option_table; row->name; row++)
        if (code_of(row) == option)
            return rcc_request_set(ctx, request, row->name, optarg) ||
                   rcc_hint(ctx, "see 'regcc %s --help'", argv[0]);
    rcc_cli_bad_option(ctx, option, argv);
    return false;
}
