/* The tokens of the graph language. */
%option reentrant bison-bridge bison-locations prefix="rcc_yy" extra-type="struct rcc_syntax *"
%option 8bit never-interactive nodefault noyywrap noinput nounput noyyalloc noyyrealloc noyyfree

%{
#include "compiler/front/lang/parser.h"

#define YYSTYPE RCC_YYSTYPE
#define YYLTYPE RCC_YYLTYPE
#define YY_DECL static int scan(YYSTYPE *yylval_param, YYLTYPE *yylloc_param, yyscan_t yyscanner)

#define YY_USER_ACTION                              \
    yyextra->token.offset += yyextra->token.length; \
    yyextra->token.length = (uint32_t)yyleng;       \
    *yylloc = yyextra->token;

#define LEAF(token, expr) return (*yylval = (expr)) ? (token) : TOKEN_RCC_YYerror

#define NAME() LEAF(TOKEN_NAME, rcc_expr_new(yyextra->arena, RCC_EXPR_NAME, *yylloc, rcc_syntax_text(yyextra, *yylloc)))

/* A word is a keyword only where it starts a statement and is not being defined. */
#define KEYWORD(token)          \
    if (!yyextra->in_statement) \
        return token;           \
    NAME()

#define FAULT(hint, ...)                                   \
    rcc_syntax_fault(yyextra, *yylloc, hint, __VA_ARGS__); \
    return TOKEN_RCC_YYerror

/* Inside brackets a line end is a space, unless what follows can only be a new statement. */
#define LINE_END(ends_statement)                \
    yyextra->line += ends_a_line(*yylloc);      \
    if (!yyextra->depth || (ends_statement)) {  \
        rcc_syntax_end_line(yyextra);           \
        return TOKEN_LINE_END;                  \
    }

/* CR LF is matched as two line ends, and counted as one. */
static bool ends_a_line(struct rcc_loc loc)
{
    const char *at = loc.source->text + loc.offset;
    return at[0] == '\r' || !loc.offset || at[-1] != '\r';
}

static struct rcc_expr *truth(struct rcc_syntax *syntax, bool value)
{
    struct rcc_expr *expr = rcc_expr_new(syntax->arena, RCC_EXPR_BOOL, syntax->token, NULL);
    expr->integer = value;
    return expr;
}
%}

TAIL    [\x80-\xbf]
UTF8    [\xc2-\xdf]{TAIL}|[\xe0-\xef]{TAIL}{2}|[\xf0-\xf4]{TAIL}{3}

/* Beyond ASCII, all but the blocks of spaces, punctuation and signs counts as a letter. */
LATIN   \xc2[\xaa\xb5\xba]|\xc3[\x80-\x96\x98-\xb6\xb8-\xbf]
WIDE    [\xc4-\xdf]{TAIL}|[\xe0\xe1\xe4-\xed]{TAIL}{2}|\xe3[\x81-\xbf]{TAIL}|\xf0[\x90-\x9e\xa0-\xbf]{TAIL}{2}
LETTER  [A-Za-z_]|{LATIN}|{WIDE}
WORD    {LETTER}("."?({LETTER}|[0-9]))*
QUOTED  `([^`\\\r\n]|\\[^\r\n])*`
STRING  \"([^"\\\r\n]|\\[^\r\n])*\"|'([^'\\\r\n]|\\[^\r\n])*'
NUMBER  ([0-9]+"."?[0-9]*|"."[0-9]+)([eE][-+]?[0-9]+)?

/* With the no-break spaces, the zero-width space and the byte-order mark that pasted text brings. */
SPACE   [ \t\f\v]|\xc2\xa0|\xe2\x80[\x80-\x8b\xaf]|\xe3\x80\x80|\xef\xbb\xbf

%%

{SPACE}+ |
"#"[^\r\n]*                                     {}

[\r\n]/{SPACE}*{WORD}{SPACE}+({LETTER}|`)       { LINE_END(true); }
[\r\n]/{SPACE}*({WORD}|{QUOTED}){SPACE}*"="     { LINE_END(!yyextra->after_separator); }
[\r\n]                                          { LINE_END(false); }

(?i:true)                   { LEAF(TOKEN_NUMBER, truth(yyextra, true)); }
(?i:false)                  { LEAF(TOKEN_NUMBER, truth(yyextra, false)); }
(?i:inf|nan)|{NUMBER}       { LEAF(TOKEN_NUMBER, rcc_syntax_number(yyextra)); }
(?i:fn)                     { KEYWORD(TOKEN_FN); }
(?i:for)                    { KEYWORD(TOKEN_FOR); }
(?i:if)                     { KEYWORD(TOKEN_IF); }
(?i:return)                 { KEYWORD(TOKEN_RETURN); }
(?i:fn)/{SPACE}*[=:]        { NAME(); }
(?i:if)/{SPACE}*[=:]        { NAME(); }
(?i:for)/{SPACE}*[=:]       { NAME(); }
(?i:return)/{SPACE}*[=:]    { NAME(); }
{WORD}                      { NAME(); }
{QUOTED}                    { LEAF(TOKEN_NAME, rcc_syntax_quoted(yyextra, RCC_EXPR_NAME)); }
{STRING}                    { LEAF(TOKEN_STRING, rcc_syntax_quoted(yyextra, RCC_EXPR_STRING)); }

[(\[]                       {
                                rcc_syntax_open_bracket(yyextra);
                                return yyextra->depth > RCC_MAX_NESTING ? TOKEN_RCC_YYerror : yytext[0];
                            }
[)\]]                       { yyextra->depth -= yyextra->depth > 0; return yytext[0]; }
[-+*/@=:,]                  { return yytext[0]; }
[{}]                        { rcc_syntax_end_line(yyextra); return yytext[0]; }
".."                        { return TOKEN_DOTS; }

[0-9]+".."({LETTER}|[0-9.])* {
                                /* In 0..N the first dot is not a decimal point. */
                                int digits = (int)strcspn(yytext, ".");
                                yyless(digits);
                                yylloc->length = yyextra->token.length = (uint32_t)digits;
                                LEAF(TOKEN_NUMBER, rcc_syntax_number(yyextra));
                            }
{NUMBER}({LETTER}|".")({LETTER}|[0-9.])* {
                                FAULT("numbers look like 12, 0.5 or 1e-5, and a name starts with a letter", "'%s' is not a number", yytext);
                            }
\"([^"\\\r\n]|\\[^\r\n])*\\? |
'([^'\\\r\n]|\\[^\r\n])*\\? |
`([^`\\\r\n]|\\[^\r\n])*\\? { FAULT(NULL, "this %c is not closed on its line", yytext[0]); }
"**"|"^"                    { FAULT("write pow(x, y)", "there is no operator '%s'", yytext); }
"%"                         { FAULT("write mod(x, y)", "there is no operator '%%'"); }
[<>]"="?|[=!]"="            { FAULT("compare with equal(x, y), less(x, y) or less_equal(x, y)", "there is no operator '%s'", yytext); }
"//"                        { FAULT("a comment starts with #, and division is /", "there is no operator '//'"); }
";"                         { FAULT("a statement ends at the end of its line", "unexpected character ';'"); }
{UTF8}                      { FAULT("quotes, dashes and operators must be plain ASCII; an unusual name goes between backquotes", "unexpected character '%s'", yytext); }
[\x80-\xff]                 { FAULT("save the file as UTF-8", "this text is not UTF-8"); }
.                           { FAULT(NULL, "unexpected character '%s'", yytext); }

<<EOF>>                     {
                                if (yyextra->ended)
                                    yyterminate();
                                yyextra->ended = true;
                                rcc_syntax_end_line(yyextra);
                                *yylloc = (struct rcc_loc){yyextra->token.source, (uint32_t)yyextra->token.source->size, 1, NULL};
                                return TOKEN_LINE_END;
                            }

%%

/* For such a rule flex stacks a state for each byte of a token, in a buffer that a long one would overrun. */
#ifdef YY_TRAILING_MASK
#error "a rule with trailing context must have a head of one length, without alternatives"
#endif

int rcc_yylex(RCC_YYSTYPE *value, RCC_YYLTYPE *loc, void *scanner)
{
    struct rcc_syntax *syntax = yyget_extra(scanner);
    int token = scan(value, loc, scanner);
    syntax->after_separator = token == ',' || token == '(';
    syntax->in_statement = token != TOKEN_LINE_END && token != '{' && token != '}';
    if (token != TOKEN_LINE_END && !syntax->statement.line)
        syntax->statement.line = syntax->line;
    return token;
}

/* Memory comes from the arena, so flex never meets the failure on which it would exit. */
void *yyalloc(yy_size_t size, yyscan_t scanner)
{
    return rcc_alloc(yyget_extra(scanner)->arena, size, 1);
}

void yyfree(void *memory, yyscan_t scanner)
{
    (void)memory, (void)scanner;
}

/* Flex grows only buffers that it refills, and its stack of them. This scanner has one, which is whole. */
void *yyrealloc(void *memory, yy_size_t size, yyscan_t scanner)
{
    (void)memory, (void)size, (void)scanner;
    return NULL;
}

void rcc_syntax_run(struct rcc_syntax *syntax)
{
    yyscan_t scanner;
    yylex_init_extra(syntax, &scanner);
    yy_scan_bytes(syntax->ast->source->text, (int)syntax->ast->source->size, scanner);
    rcc_yyparse(scanner, syntax);
}
