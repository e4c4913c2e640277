/* What the scanner and the parser of the graph language share. */
#pragma once

#include "compiler/front/lang/ast.h"

struct rcc_open_block {
    size_t statement;
    struct rcc_loc brace;
};

struct rcc_syntax {
    struct rcc_arena *arena;
    struct rcc_ast *ast;

    struct rcc_loc token; /* the latest match */
    size_t line;
    bool after_separator; /* the latest token was ',' or '(' */
    bool in_statement;    /* a token of it has been read */
    bool ended;
    size_t depth;
    struct rcc_loc open[RCC_MAX_NESTING];

    struct rcc_statement statement;
    RCC_VEC(struct rcc_expr *) labels; /* of the statement's attributes */
    RCC_VEC(struct rcc_open_block) blocks;
};

/* Defined by the scanner. */
void rcc_syntax_run(struct rcc_syntax *syntax);

const char *rcc_syntax_text(const struct rcc_syntax *syntax, struct rcc_loc loc);

/* Breaks the current statement. Only its first fault is kept. */
void rcc_syntax_fault(struct rcc_syntax *syntax, struct rcc_loc loc, const char *hint, const char *format,
                      ...) RCC_PRINTF(4);

/* These turn the current token into a leaf, or give NULL after a fault. */
struct rcc_expr *rcc_syntax_number(struct rcc_syntax *syntax);
struct rcc_expr *rcc_syntax_quoted(struct rcc_syntax *syntax, enum rcc_expr_kind kind);

void rcc_syntax_open_bracket(struct rcc_syntax *syntax);
/* Ends any open brackets, with a fault. */
void rcc_syntax_end_line(struct rcc_syntax *syntax);

struct rcc_expr *rcc_syntax_binary(struct rcc_syntax *syntax, struct rcc_expr *left, enum rcc_op op,
                                   struct rcc_loc loc, struct rcc_expr *right);
void rcc_syntax_begin_statement(struct rcc_syntax *syntax, const struct rcc_expr *keyword,
                                struct rcc_expr *name);
void rcc_syntax_set_statement(struct rcc_syntax *syntax, enum rcc_statement_kind kind, struct rcc_expr *name,
                              struct rcc_expr *value);
void rcc_syntax_end_statement(struct rcc_syntax *syntax);

/* Ends the statement that owns the block. */
void rcc_syntax_open_block(struct rcc_syntax *syntax, struct rcc_loc brace);
void rcc_syntax_close_block(struct rcc_syntax *syntax, struct rcc_loc brace);
