/* The grammar of the graph language. It builds the tree of ast.h and decides nothing about meaning. */
%require "3.6"
%define api.pure full
%define api.prefix {rcc_yy}
%define api.token.prefix {TOKEN_}
%define api.value.type {struct rcc_expr *}
%define api.location.type {struct rcc_loc}
%define parse.error custom
%locations
%param {void *scanner}
%parse-param {struct rcc_syntax *syntax}
%expect 0

%code requires {
#include "compiler/front/lang/syntax.h"
}

%code provides {
int rcc_yylex(RCC_YYSTYPE *value, RCC_YYLTYPE *loc, void *scanner);
}

%code {
#include <string.h>
#include <strings.h>

/* Only brackets deepen the stack, and the scanner limits them, so it never has to grow. */
#define YYINITDEPTH (12 * RCC_MAX_NESTING)
#define YYMAXDEPTH YYINITDEPTH

#define YYLLOC_DEFAULT(result, parts, count)                                                           \
    do {                                                                                               \
        (result) = YYRHSLOC(parts, (count) ? 1 : 0);                                                   \
        (result).length = YYRHSLOC(parts, count).offset + YYRHSLOC(parts, count).length - (result).offset; \
    } while (0)

#define SET(kind, name, value) rcc_syntax_set_statement(syntax, RCC_STATEMENT_##kind, name, value)
#define NEW(kind, loc, text) rcc_expr_new(syntax->arena, RCC_EXPR_##kind, loc, text)

static void yyerror(const struct rcc_loc *loc, void *scanner, struct rcc_syntax *syntax, const char *message)
{
    (void)scanner;
    rcc_syntax_fault(syntax, *loc, NULL, "%s", message);
    rcc_syntax_end_statement(syntax);
}
}

%token NAME "a name" NUMBER "a number" STRING "a string" LINE_END "the end of the line"
%token FN "fn" FOR "for" IF "if" RETURN "return" DOTS "'..'"

%left '+' '-'
%left '*' '/' '@'

%%

file:
    %empty
|   file LINE_END
|   file '}'                        { rcc_syntax_close_block(syntax, @2); }
|   file statement LINE_END         { rcc_syntax_end_statement(syntax); }
|   file statement '}'              { rcc_syntax_end_statement(syntax); rcc_syntax_close_block(syntax, @3); }
|   file opening '{'                { rcc_syntax_open_block(syntax, @3); }
|   file error LINE_END             { rcc_syntax_end_statement(syntax); yyerrok; }
|   file error '{'                  { rcc_syntax_open_block(syntax, @3); yyerrok; }
|   file error '}'                  {
                                        rcc_syntax_end_statement(syntax);
                                        if (syntax->blocks.count)
                                            rcc_syntax_close_block(syntax, @3);
                                        yyerrok;
                                    }
;

statement:
    head type value
|   call                            { SET(CALL, NEW(NAME, $1->loc, $1->text), $1); }
|   RETURN expr                     { SET(RETURN, NULL, $2); }
;

opening:
    function '(' ')'                { syntax->statement.value = NEW(CALL, @$, NULL); }
|   function '(' arguments comma ')' { syntax->statement.value = $3; }
|   loop expr DOTS expr             { syntax->statement.value = rcc_expr_append(rcc_expr_append(NEW(LIST, @3, NULL), $2), $4); }
|   IF expr                         { SET(IF, NULL, $2); }
;

function:
    FN NAME                         { SET(FUNCTION, $2, NULL); }
;

loop:
    FOR NAME NAME                   {
                                        SET(FOR, $2, NULL);
                                        if (strcasecmp($3->text, "in") != 0)
                                            rcc_syntax_fault(syntax, @3, NULL, "expected 'in', not '%s'", $3->text);
                                    }
;

head:
    NAME                            { rcc_syntax_begin_statement(syntax, NULL, $1); }
|   NAME NAME                       { rcc_syntax_begin_statement(syntax, $1, $2); }
;

type:
    %empty                          {}
|   ':' NAME list                   { syntax->statement.dtype = $2; syntax->statement.shape = $3; }
;

value:
    %empty                          {}
|   '=' expr                        { syntax->statement.value = $2; }
;

expr:
    primary
|   '+' primary                     { $$ = $2; }
|   '-' primary                     { $$ = rcc_expr_append(NEW(CALL, @$, "neg"), $2); }
|   expr '+' expr                   { $$ = rcc_syntax_binary(syntax, $1, RCC_OP_ADD, @2, $3); }
|   expr '-' expr                   { $$ = rcc_syntax_binary(syntax, $1, RCC_OP_SUB, @2, $3); }
|   expr '*' expr                   { $$ = rcc_syntax_binary(syntax, $1, RCC_OP_MUL, @2, $3); }
|   expr '/' expr                   { $$ = rcc_syntax_binary(syntax, $1, RCC_OP_DIV, @2, $3); }
|   expr '@' expr                   { $$ = rcc_syntax_binary(syntax, $1, RCC_OP_MATMUL, @2, $3); }
;

primary:
    NAME
|   NUMBER
|   STRING
|   list
|   '(' expr ')'                    { $$ = $2; }
|   call
;

call:
    NAME '(' ')'                    { $$ = NEW(CALL, @1, $1->text); }
|   NAME '(' arguments comma ')'    { $$ = $3; $$->loc = @1; $$->text = $1->text; }
;

list:
    '[' ']'                         { $$ = NEW(LIST, @$, NULL); }
|   '[' items comma ']'             { $$ = $2; $$->loc = @$; }
;

items:
    expr                            { $$ = rcc_expr_append(NEW(LIST, @$, NULL), $1); }
|   items ',' expr                  { $$ = rcc_expr_append($1, $3); }
;

arguments:
    argument                        { $$ = rcc_expr_append(NEW(CALL, @$, NULL), $1); }
|   arguments ',' argument          { $$ = rcc_expr_append($1, $3); }
;

argument:
    expr
|   label expr                      { $$ = rcc_expr_append(NEW(ATTRIBUTE, $1->loc, $1->text), $2); }
;

label:
    NAME '='                        { RCC_PUSH(syntax->arena, &syntax->labels, $1); }
;

comma:
    %empty                          {}
|   ','
;

%%

/* What could have come instead, in the user's terms. */
static const char *expectation(const yypcontext_t *context, const struct rcc_syntax *syntax)
{
    yysymbol_kind_t tokens[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, tokens, YYNTOKENS);
    for (int i = 0; i < count; i++)
        if (tokens[i] == YYSYMBOL_NUMBER)
            return "a value";
    for (int i = 0; i < count; i++) {
        if (tokens[i] == YYSYMBOL_FN)
            return "a statement";
        if (tokens[i] == YYSYMBOL_DOTS || !strcmp(yysymbol_name(tokens[i]), "'{'"))
            return yysymbol_name(tokens[i]);
    }
    if (count == 1 && syntax->depth)
        return rcc_format(syntax->arena, "',' or %s", yysymbol_name(tokens[0]));
    if (count == 1)
        return yysymbol_name(tokens[0]);
    if (!syntax->depth && syntax->statement.name && !syntax->statement.value)
        return "':' or '='";
    return count == 2 ? rcc_format(syntax->arena, "%s or %s", yysymbol_name(tokens[0]), yysymbol_name(tokens[1]))
                      : "an operator";
}

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, struct rcc_syntax *syntax)
{
    (void)scanner;
    struct rcc_loc loc = *yypcontext_location(context);
    const char *expected = expectation(context, syntax);
    const struct rcc_expr *name = syntax->statement.name;
    if (name && !syntax->statement.value && !strcasecmp(name->text, "else")) {
        rcc_syntax_fault(syntax, name->loc, "write a second block, as in 'if not(BIAS) {'", "there is no 'else'");
        return 0;
    }
    if (yypcontext_token(context) != YYSYMBOL_LINE_END) {
        rcc_syntax_fault(syntax, loc, NULL, "expected %s, not '%s'", expected, rcc_syntax_text(syntax, loc));
        return 0;
    }
    const char *hint = strcmp(expected, "a value") ? "a type looks like f16[16, 256]"
                                                   : "a statement goes on to the next line only inside brackets";
    if (!strcmp(expected, "'{'") || !strcmp(expected, "'..'") || !strcmp(expected, "'('") || !syntax->statement.name)
        hint = "a block starts like 'fn f(x) {', 'for i in 0..N {' or 'if BIAS {'";
    rcc_syntax_fault(syntax, loc, hint, "expected %s before the end of the line", expected);
    return 0;
}
