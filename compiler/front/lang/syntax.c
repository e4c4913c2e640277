#include "compiler/front/lang/syntax.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "compiler/front/lang/suggest.h"
#include "ir/base/numbers.h"

const char *rcc_syntax_text(const struct rcc_syntax *syntax, struct rcc_loc loc)
{
    return rcc_strndup(syntax->arena, loc.source->text + loc.offset, loc.length);
}

void rcc_syntax_fault(struct rcc_syntax *syntax, struct rcc_loc loc, const char *hint, const char *format,
                      ...)
{
    if (syntax->statement.broken)
        return;
    va_list arguments;
    va_start(arguments, format);
    struct rcc_diagnostic fault = {RCC_ERROR, loc, rcc_vformat(syntax->arena, format, arguments), hint};
    va_end(arguments);
    syntax->statement.broken = true;
    syntax->statement.fault = rcc_copy(syntax->arena, &fault, 1, sizeof fault);
}

bool rcc_parse_number(locale_t c_locale, const char *text, struct rcc_literal *number)
{
    char *end;
    errno = 0;
    number->kind = RCC_LITERAL_INTEGER;
    number->integer = strtoll(text, &end, 10);
    if (*text && !*end && !errno)
        return true;
    errno = 0;
    number->kind = RCC_LITERAL_REAL;
    number->real = strtod_l(text, &end, c_locale);
    return *text && !*end && !(errno && isinf(number->real));
}

struct rcc_expr *rcc_syntax_number(struct rcc_syntax *syntax)
{
    struct rcc_literal value;
    if (!rcc_parse_number(syntax->ast->c_locale, rcc_syntax_text(syntax, syntax->token), &value)) {
        rcc_syntax_fault(syntax, syntax->token, "infinity is written inf", "this number is too large");
        return NULL;
    }
    bool is_real = value.kind == RCC_LITERAL_REAL;
    struct rcc_expr *number =
        rcc_expr_new(syntax->arena, is_real ? RCC_EXPR_REAL : RCC_EXPR_INTEGER, syntax->token, NULL);
    if (is_real)
        number->real = value.real;
    else
        number->integer = value.integer;
    return number;
}

/* Returns the length of the escape at `in`, or 0 if it is none. */
static size_t unescape(const char *in, char *out_byte)
{
    *out_byte = in[1];
    if (strchr("\\\"'`", in[1]))
        return 2;
    if (in[1] != 'x' || !isxdigit((unsigned char)in[2]) || !isxdigit((unsigned char)in[3]))
        return 0;
    *out_byte = (char)strtol((char[]){in[2], in[3], 0}, NULL, 16);
    return *out_byte ? 4 : 0;
}

struct rcc_expr *rcc_syntax_quoted(struct rcc_syntax *syntax, enum rcc_expr_kind kind)
{
    struct rcc_loc loc = syntax->token;
    const char *in = loc.source->text + loc.offset;
    char *text = rcc_alloc(syntax->arena, loc.length, 1), *out = text;
    for (size_t i = 1, taken; i + 1 < loc.length; i += taken, out++) {
        *out = in[i];
        taken = in[i] == '\\' ? unescape(in + i, out) : 1;
        if (!taken) {
            rcc_syntax_fault(syntax, (struct rcc_loc){loc.source, loc.offset + (uint32_t)i, 2, NULL},
                             "separate folders with /; a backslash itself is written \\\\", "unknown escape");
            return NULL;
        }
    }
    return rcc_expr_new(syntax->arena, kind, loc, text);
}

void rcc_syntax_open_bracket(struct rcc_syntax *syntax)
{
    if (syntax->depth < RCC_MAX_NESTING)
        syntax->open[syntax->depth] = syntax->token;
    else
        rcc_syntax_fault(syntax, syntax->token, "give the inner part a name on a line of its own",
                         "brackets nest more than %d deep, which is the limit", RCC_MAX_NESTING);
    syntax->depth++;
}

void rcc_syntax_end_line(struct rcc_syntax *syntax)
{
    if (syntax->depth && syntax->depth <= RCC_MAX_NESTING) {
        struct rcc_loc bracket = syntax->open[syntax->depth - 1];
        rcc_syntax_fault(syntax, bracket, NULL, "this '%s' is never closed",
                         rcc_syntax_text(syntax, bracket));
    }
    syntax->depth = 0;
}

struct rcc_expr *rcc_syntax_binary(struct rcc_syntax *syntax, struct rcc_expr *left, enum rcc_op op,
                                   struct rcc_loc loc, struct rcc_expr *right)
{
    struct rcc_expr *step = rcc_expr_append(rcc_expr_new(syntax->arena, RCC_EXPR_STEP, loc, NULL), right);
    step->op = op;
    if (left->kind != RCC_EXPR_CHAIN)
        left = rcc_expr_append(rcc_expr_new(syntax->arena, RCC_EXPR_CHAIN, left->loc, NULL), left);
    left->loc.length = right->loc.offset + right->loc.length - left->loc.offset;
    return rcc_expr_append(left, step);
}

/* A keyword is known by its place before a name, so that no word is reserved. */
void rcc_syntax_begin_statement(struct rcc_syntax *syntax, const struct rcc_expr *keyword,
                                struct rcc_expr *name)
{
    static const char *const keywords[] = {
        [RCC_STATEMENT_DIM] = "dim",       [RCC_STATEMENT_INPUT] = "input", [RCC_STATEMENT_WEIGHT] = "weight",
        [RCC_STATEMENT_OUTPUT] = "output", [RCC_STATEMENT_PARAM] = "param", [RCC_STATEMENT_STATE] = "state"};
    syntax->statement.name = name;
    syntax->statement.kind = RCC_STATEMENT_VALUE;
    if (!keyword)
        return;
    struct rcc_suggestion suggestion = {.typed = keyword->text};
    for (size_t i = 0; i < RCC_COUNT(keywords); i++) {
        if (!strcasecmp(keyword->text, keywords[i])) {
            syntax->statement.kind = (enum rcc_statement_kind)i;
            return;
        }
        rcc_suggest(&suggestion, keywords[i]);
    }
    const char *hint = suggestion.best ? rcc_format(syntax->arena, "did you mean '%s'?", suggestion.best)
                                       : "a line starts with dim, param, input, weight, state, output, fn, "
                                         "for, if, return or 'NAME ='; a comment starts with #";
    rcc_syntax_fault(syntax, keyword->loc, hint, "unknown statement '%s'", keyword->text);
}

void rcc_syntax_end_statement(struct rcc_syntax *syntax)
{
    RCC_PUSH(syntax->arena, &syntax->ast->statements, syntax->statement);
    /* After an unclosed "f(x,", the next line's "y = .." is taken for an attribute. */
    for (size_t i = 0; syntax->statement.broken && i < syntax->labels.count; i++)
        RCC_PUSH(syntax->arena, &syntax->ast->statements,
                 (struct rcc_statement){.kind = RCC_STATEMENT_VALUE,
                                        .line = syntax->statement.line,
                                        .name = syntax->labels.items[i],
                                        .broken = true});
    syntax->labels.count = 0;
    syntax->statement = (struct rcc_statement){0};
}

void rcc_syntax_set_statement(struct rcc_syntax *syntax, enum rcc_statement_kind kind, struct rcc_expr *name,
                              struct rcc_expr *value)
{
    syntax->statement.kind = kind;
    syntax->statement.name = name;
    syntax->statement.value = value;
}

void rcc_syntax_open_block(struct rcc_syntax *syntax, struct rcc_loc brace)
{
    if (syntax->blocks.count == RCC_MAX_BLOCK_DEPTH)
        rcc_syntax_fault(syntax, brace, NULL, "blocks nest more than %d deep, which is the limit",
                         RCC_MAX_BLOCK_DEPTH);
    RCC_PUSH(syntax->arena, &syntax->blocks, (struct rcc_open_block){syntax->ast->statements.count, brace});
    syntax->labels.count = 0;
    rcc_syntax_end_statement(syntax);
}

void rcc_syntax_close_block(struct rcc_syntax *syntax, struct rcc_loc brace)
{
    if (!syntax->blocks.count) {
        rcc_syntax_fault(syntax, brace, NULL, "this '}' closes nothing");
        rcc_syntax_end_statement(syntax);
        return;
    }
    size_t owner = syntax->blocks.items[--syntax->blocks.count].statement;
    syntax->ast->statements.items[owner].body = syntax->ast->statements.count - owner - 1;
    syntax->statement = (struct rcc_statement){0};
}

static void close_open_blocks(struct rcc_syntax *syntax)
{
    if (!syntax->blocks.count)
        return;
    struct rcc_loc brace = syntax->blocks.items[syntax->blocks.count - 1].brace;
    rcc_syntax_fault(syntax, brace, NULL, "this '{' is never closed");
    rcc_syntax_end_statement(syntax);
    while (syntax->blocks.count)
        rcc_syntax_close_block(syntax, brace);
}

static void free_locale(void *locale)
{
    freelocale(locale);
}

struct rcc_ast *rcc_parse_language(struct rcc_ctx *ctx, const struct rcc_source *source)
{
    struct rcc_syntax syntax = {
        .arena = &ctx->arena, .ast = RCC_NEW(&ctx->arena, struct rcc_ast), .token.source = source, .line = 1};
    syntax.ast->source = source;
    syntax.ast->c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!syntax.ast->c_locale) {
        rcc_error(ctx, RCC_NOWHERE, "out of memory");
        return NULL;
    }
    rcc_defer(&ctx->arena, free_locale, syntax.ast->c_locale);
    rcc_syntax_run(&syntax);
    close_open_blocks(&syntax);
    return syntax.ast;
}
