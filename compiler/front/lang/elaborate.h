/* The state that turns a tree into a graph: elaborate.c does statements, evaluate.c expressions,
 * declared_constant.c constants, scope.c names, blocks.c functions and loops, params.c what is set from
 * outside, and builtins.c the calls that are not ops. */
#pragma once

#include "compiler/files/tensor_file.h"
#include "compiler/front/lang/ast.h"
#include "compiler/front/lang/suggest.h"

enum { RCC_BYTES_PER_STEP = 32 }; /* of text made while unrolling */

/* A tensor, or something known at compile time. A zeroed struct is the result of a reported error, which
 * every user passes on in silence. */
struct rcc_value {
    enum { RCC_VALUE_FAILED, RCC_VALUE_TENSOR, RCC_VALUE_LITERAL } kind;
    struct rcc_node *node;
    struct rcc_literal literal; /* its place is set for a tensor too */
    /* A string that starts with text from -D, so as a path it is not relative to the graph. */
    bool from_outside;
};

struct rcc_symbol {
    const struct rcc_statement *statement; /* that defines it; NULL if none does */
    bool reached, is_output;
    struct rcc_value value;
};

/* The file, or one run of a function's, a loop's or an if's body. */
struct rcc_scope {
    struct rcc_scope *caller;          /* where the run began; NULL for the file */
    const struct rcc_statement *owner; /* of the body */
    struct rcc_map symbols;
    struct rcc_map block_names; /* of the file or a function: the statements that its inner blocks named */
    const char *prefix;         /* of the names of its nodes */
    int depth;
    struct rcc_loc loc; /* of the call or the loop */
    int64_t index;      /* of a loop */
    const char *result_name;
    bool returned;
    struct rcc_value result;
};

struct rcc_elaborator {
    struct rcc_ctx *ctx;
    const struct rcc_ast *ast;
    struct rcc_graph *graph;
    const struct rcc_bindings *bindings;

    struct rcc_scope file, *scope;
    struct rcc_map functions, node_names, tables;
    struct rcc_map updates; /* the statement that updates each state */
    int64_t steps;
    bool stopped; /* by a limit, which is reported */

    size_t reviewed; /* diagnostics before this one have their notes */
    struct rcc_map blamed;

    struct rcc_tensor_files files;
    int name_searches;

    const struct rcc_statement *statement;
    const char *name;     /* of the node that the statement defines */
    size_t unnamed_count; /* in that statement */
};

/* Runs `count` statements in the current scope. */
void rcc_run_statements(struct rcc_elaborator *e, const struct rcc_statement *first, size_t count);
void rcc_run_block(struct rcc_elaborator *e);
void rcc_run_return(struct rcc_elaborator *e);
/* False if no function has the call's name. With `out_value` NULL, the function need not return anything. */
bool rcc_call_function(struct rcc_elaborator *e, const struct rcc_expr *call, const char *name,
                       struct rcc_value *out_value);
/* False if the call is not to range, size or rotary. */
bool rcc_call_builtin(struct rcc_elaborator *e, const struct rcc_expr *call, const char *name,
                      struct rcc_value *out_value);
/* Counts work against the limit. False once it is passed. */
bool rcc_spend(struct rcc_elaborator *e, struct rcc_loc loc, int64_t steps);

bool rcc_defines_name(const struct rcc_statement *statement);
void rcc_index_names(struct rcc_elaborator *e);
/* The run of the function around the statement, or else the file. */
struct rcc_scope *rcc_home_scope(const struct rcc_elaborator *e);
struct rcc_symbol *rcc_symbol_in(const struct rcc_scope *scope, const char *name);
/* Searches the blocks around the statement, as far as its function. */
struct rcc_symbol *rcc_nearby_symbol(const struct rcc_elaborator *e, const char *name);
struct rcc_symbol *rcc_add_symbol(struct rcc_elaborator *e, struct rcc_scope *scope, const char *name,
                                  const struct rcc_statement *statement);
/* Gives the current statement's name its value. NULL after reporting. */
struct rcc_symbol *rcc_define(struct rcc_elaborator *e, struct rcc_value value);
struct rcc_suggestion rcc_nearest_name(struct rcc_elaborator *e, const char *name, bool settable_only);
/* As in "on line 3". */
const char *rcc_place_of(const struct rcc_elaborator *e, const struct rcc_statement *statement);
/* `wanted`, or if a node has that name, "wanted_2" and so on. */
const char *rcc_unique_name(struct rcc_elaborator *e, const char *wanted);
/* Replaces each {name} in a string. */
struct rcc_value rcc_interpolate(struct rcc_elaborator *e, const struct rcc_expr *string);

void rcc_check_bindings(struct rcc_elaborator *e);
/* These apply -D to the default of the current statement. They return false after reporting. */
bool rcc_bind_dim(struct rcc_elaborator *e, struct rcc_length *length);
bool rcc_bind_param(struct rcc_elaborator *e, struct rcc_value *value);
bool rcc_report_bad_dim(struct rcc_ctx *ctx, struct rcc_loc loc, const struct rcc_bound_param *given);

/* Finds the arguments of a call, given in order or by name. False if one is unknown or repeated, or one of
 * the first `required` is missing. */
bool rcc_match_arguments(const struct rcc_expr *call, const char *const *names, size_t count, size_t required,
                         const struct rcc_expr **out_arguments);

struct rcc_value rcc_lookup(struct rcc_elaborator *e, const struct rcc_expr *name);
/* "h.1", "h.2" and so on, for the inner values of the statement that defines h. */
const char *rcc_inner_name(struct rcc_elaborator *e);

/* `name` goes to the node that this makes; NULL takes an inner name. */
struct rcc_value rcc_evaluate(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *name);
/* The same for a caller that lets a number follow the dims, where rcc_evaluate pins it. See varying.h. */
struct rcc_value rcc_evaluate_varying(struct rcc_elaborator *e, const struct rcc_expr *expr,
                                      const char *name);
struct rcc_value rcc_tensor_value(struct rcc_node *node);
struct rcc_value rcc_integer_value(int64_t integer);
/* As in "a list", for messages. */
const char *rcc_describe(const struct rcc_value *value);

/* These return false or NULL after reporting. */
bool rcc_evaluate_integer(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *what,
                          int64_t *out_value);
bool rcc_evaluate_length(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *what,
                         struct rcc_length *out_length);
struct rcc_constant *rcc_number_constant(struct rcc_ctx *ctx, const struct rcc_literal *number,
                                         enum rcc_dtype dtype);
struct rcc_constant *rcc_weight_constant(struct rcc_elaborator *e, const struct rcc_expr *source,
                                         enum rcc_dtype dtype, const struct rcc_shape *shape);
