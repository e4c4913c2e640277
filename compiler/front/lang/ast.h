/* A graph file as written. Both text forms are read into this, so they mean the same by construction. */
#pragma once

#include <locale.h>

#include "ir/graph/attrs.h"
#include "ir/graph/graph.h"

enum { RCC_MAX_NESTING = 100, RCC_MAX_NAME_BYTES = 1024, RCC_MAX_BLOCK_DEPTH = 16 };

enum rcc_expr_kind {
    RCC_EXPR_INTEGER,
    RCC_EXPR_REAL,
    RCC_EXPR_BOOL,
    RCC_EXPR_STRING,
    RCC_EXPR_NAME,
    RCC_EXPR_LIST,      /* its children */
    RCC_EXPR_CALL,      /* text(children) */
    RCC_EXPR_ATTRIBUTE, /* text=child, in a call */
    RCC_EXPR_CHAIN,     /* a child, then steps applied from the left: flat, so length costs no stack */
    RCC_EXPR_STEP,      /* op child, in a chain */
};

struct rcc_expr {
    enum rcc_expr_kind kind;
    struct rcc_loc loc;
    union {
        int64_t integer; /* also a bool */
        double real;
        const char *text;
        enum rcc_op op;
    };
    struct rcc_expr *first, *last; /* children */
    struct rcc_expr *next;         /* sibling */
};

enum rcc_statement_kind {
    RCC_STATEMENT_DIM,
    RCC_STATEMENT_INPUT,
    RCC_STATEMENT_WEIGHT,
    RCC_STATEMENT_OUTPUT,
    RCC_STATEMENT_PARAM,
    RCC_STATEMENT_STATE,
    RCC_STATEMENT_VALUE,
    RCC_STATEMENT_CALL,     /* made for its effect; it is named after what it calls */
    RCC_STATEMENT_RETURN,   /* has no name */
    RCC_STATEMENT_FUNCTION, /* the children of its value are the parameters */
    RCC_STATEMENT_FOR,      /* named after its index; its value is a list of the two bounds */
    RCC_STATEMENT_IF,       /* has no name */
};

struct rcc_statement {
    enum rcc_statement_kind kind;
    size_t line;                    /* 0 in JSON */
    struct rcc_expr *name;          /* may be NULL if broken */
    struct rcc_expr *dtype, *shape; /* a name and a list, or both NULL */
    struct rcc_expr *value;         /* or NULL */
    size_t body;                    /* how many of the statements that follow lie between its braces */

    /* A broken statement is kept so that uses of its name raise no further errors. Its fault, unless reported
     * already, waits here so that all errors come out in the order of the file. */
    bool broken;
    const struct rcc_diagnostic *fault;
};

struct rcc_ast {
    const struct rcc_source *source;
    RCC_VEC(struct rcc_statement) statements;
    locale_t c_locale; /* for numbers in the graph language, as our caller may have set a decimal comma */
};

struct rcc_expr *rcc_expr_new(struct rcc_arena *arena, enum rcc_expr_kind kind, struct rcc_loc loc,
                              const char *text);
/* Returns `parent`. */
struct rcc_expr *rcc_expr_append(struct rcc_expr *parent, struct rcc_expr *child);
size_t rcc_expr_count(const struct rcc_expr *parent);

/* Sets the kind and value of `number`. False if `text` is none, or too large. */
bool rcc_parse_number(locale_t c_locale, const char *text, struct rcc_literal *number);

/* Faults are left in the statements. */
struct rcc_ast *rcc_parse_language(struct rcc_ctx *ctx, const struct rcc_source *source);
/* Reports faults, and puts definitions before their uses. NULL if nothing could be read. */
struct rcc_ast *rcc_parse_json(struct rcc_ctx *ctx, const struct rcc_source *source);

/* Builds as much of the graph as is sound, and reports the rest. */
struct rcc_graph *rcc_elaborate(struct rcc_ctx *ctx, const struct rcc_ast *ast,
                                const struct rcc_bindings *bindings);
