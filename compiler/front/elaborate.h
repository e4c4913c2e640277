/* The state that turns a tree into a graph: elaborate.c does statements, evaluate.c expressions,
 * declared_constant.c constants. */
#pragma once

#include "compiler/front/ast.h"
#include "compiler/front/tensor_file.h"

/* A tensor, or something known at compile time. A zeroed struct is the result of a reported error, which
 * every user passes on in silence. */
struct rcc_value {
    enum { RCC_VALUE_FAILED, RCC_VALUE_TENSOR, RCC_VALUE_LITERAL } kind;
    struct rcc_node *node;
    struct rcc_literal literal; /* its place is set for a tensor too */
};

struct rcc_symbol {
    const struct rcc_statement *statement; /* that defines it; NULL if none does */
    bool reached, is_output;
    struct rcc_value value;
};

struct rcc_elaborator {
    struct rcc_ctx *ctx;
    const struct rcc_ast *ast;
    struct rcc_graph *graph;
    const struct rcc_dim *bound_dims;
    size_t bound_dim_count;

    struct rcc_map symbols, files_seen;
    struct rcc_tensor_files files;
    int name_searches;

    const struct rcc_statement *statement;
    size_t unnamed_count; /* in that statement */
};

struct rcc_value rcc_lookup(struct rcc_elaborator *e, const struct rcc_expr *name);
/* "h.1", "h.2" and so on, for the inner values of the statement that defines h. */
const char *rcc_inner_name(struct rcc_elaborator *e);

/* `name` goes to the node that this makes; NULL takes an inner name. */
struct rcc_value rcc_evaluate(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *name);
struct rcc_value rcc_tensor_value(struct rcc_node *node);
/* As in "a list", for messages. */
const char *rcc_describe(const struct rcc_value *value);

/* These return false or NULL after reporting. */
bool rcc_evaluate_integer(struct rcc_elaborator *e, const struct rcc_expr *expr, const char *what,
                          int64_t *out_value);
struct rcc_constant *rcc_number_constant(struct rcc_ctx *ctx, const struct rcc_literal *number,
                                         enum rcc_dtype dtype);
struct rcc_constant *rcc_weight_constant(struct rcc_elaborator *e, const struct rcc_expr *source,
                                         enum rcc_dtype dtype, const struct rcc_shape *shape);
