/* Subgraphs and functions. A graph has no branch, loop or call, so each use of a body is read anew in a scope
 * of its own, and its nodes join the one graph.
 *
 * Failure is sticky here too, and a NULL value passes through. */
#pragma once

#include "compiler/front/onnx/model.h"

enum {
    RCC_ONNX_MAX_NESTING = 32,
    RCC_ONNX_MAX_UNROLLED = 1000000,
    RCC_ONNX_MAX_PARTS = 4096, /* in a sequence, and steps whose results are joined */
    RCC_ONNX_ITEMS_IN_A_UNIT = 64,
    RCC_ONNX_TAKES_TENSORS = RCC_ONNX_TAKES_ANY | RCC_ONNX_FOLLOWS_LENGTHS,
    RCC_ONNX_TAKES_ALL = RCC_ONNX_TAKES_TENSORS | RCC_ONNX_TAKES_SEQUENCES,
};

struct rcc_onnx_sequence {
    struct rcc_onnx_value **items;
    int count;
};

/* Nodes that run always, but whose results count only if a condition holds at run time. */
struct rcc_onnx_guard {
    struct rcc_node *condition; /* a bool of rank 0 */
    struct rcc_map nodes;       /* what guards.c knows of each, by its address */
};

struct rcc_onnx_scope {
    const Onnx__GraphProto *proto;
    struct rcc_onnx_scope *outer; /* whose names it sees; NULL for the model and for a function */
    int opset, depth;
    const char *where;                   /* for messages; NULL for the model */
    const Onnx__FunctionProto *function; /* that it is part of, or NULL */
    const Onnx__NodeProto *call;         /* of that function */
    struct rcc_onnx_guard *guard;        /* or NULL */

    struct rcc_map values;
    bool *imported;  /* by node */
    size_t position; /* of the node that is being read */
    int64_t units;   /* of its nodes, for rcc_onnx_spend */
    bool has_new_needs, failed;
};

/* scope.c. The first two act on the scope that is being read; `wanted` is by output, or NULL for all. */
void rcc_onnx_declare_values(struct rcc_onnx_model *model);
void rcc_onnx_import_nodes(struct rcc_onnx_model *model, const bool *wanted);
/* As rcc_onnx_value, for an operand: it may come from an outer scope, and is NULL if a call omits it. */
struct rcc_onnx_value *rcc_onnx_look_up(struct rcc_onnx_model *model, const char *name);
/* `stem` with the next number that makes a new name. */
const char *rcc_onnx_numbered_name(struct rcc_onnx_model *model, const char *stem, int *counter);

/* Counts work that loops and calls can multiply, and refuses the node past RCC_ONNX_MAX_UNROLLED. A unit is a
 * node or a name in a body, or RCC_ONNX_ITEMS_IN_A_UNIT items of a list. The model's own graph is free. */
bool rcc_onnx_spend(struct rcc_onnx_op *op, int64_t units);
/* A scope for the graph in one of the node's attributes. Refuses the node if that has another count of
 * inputs. */
struct rcc_onnx_scope rcc_onnx_subgraph(struct rcc_onnx_op *op, const char *attr, int input_count);
/* Reads a body with a value for each input, where NULL omits one. Gives its outputs, NULL where `wanted` says
 * false, or NULL after failing the node. */
struct rcc_onnx_value **rcc_onnx_read_body(struct rcc_onnx_op *op, struct rcc_onnx_scope scope,
                                           struct rcc_onnx_value *const *inputs, const bool *wanted);
/* For rcc_onnx_read_body: which of the node's first `count` outputs are wanted. */
bool *rcc_onnx_wanted_outputs(struct rcc_onnx_op *op, size_t count);

static inline bool rcc_onnx_is_set(const struct rcc_onnx_value *value)
{
    return value->node || value->sequence || value->holds_nothing;
}

/* Makes a name stand for what another does. */
void rcc_onnx_assign(struct rcc_onnx_value *to, const struct rcc_onnx_value *from);
void rcc_onnx_set_output_value(struct rcc_onnx_op *op, int index, const struct rcc_onnx_value *value);

/* node.c. What the ONNX op `type` makes of values, with their ONNX types. `axis` is for ops that have one. */
struct rcc_onnx_value *rcc_onnx_compute(struct rcc_onnx_op *op, const char *type,
                                        struct rcc_onnx_value *const *operands, int count, int64_t axis);

/* sequences.c */
const char *rcc_onnx_describe(struct rcc_arena *arena, const struct rcc_onnx_value *value);
bool rcc_onnx_need_tensor(struct rcc_onnx_op *op, const struct rcc_onnx_value *value);
/* NULL after refusing a value that is none. */
const struct rcc_onnx_sequence *rcc_onnx_need_sequence(struct rcc_onnx_op *op,
                                                       const struct rcc_onnx_value *value);
struct rcc_onnx_value *rcc_onnx_value_of_node(struct rcc_onnx_op *op, struct rcc_node *node);
/* An i64 of rank 0, or of rank 1 with one element. */
struct rcc_onnx_value *rcc_onnx_integer_value(struct rcc_onnx_op *op, int64_t number, int rank);
/* With `count` items for the caller to set. */
struct rcc_onnx_value *rcc_onnx_new_sequence(struct rcc_onnx_op *op, int64_t count);
/* One index of an axis, without that axis. */
struct rcc_onnx_value *rcc_onnx_take(struct rcc_onnx_op *op, struct rcc_onnx_value *x, int axis,
                                     int64_t index);
/* Joins tensors along a new axis. */
struct rcc_onnx_value *rcc_onnx_stack(struct rcc_onnx_op *op, struct rcc_onnx_value *const *parts, int count,
                                      int64_t axis);

/* functions.c */
extern const struct rcc_onnx_converter rcc_onnx_call;
void rcc_onnx_index_functions(struct rcc_onnx_model *model, const Onnx__ModelProto *proto);
/* The model's function that the node calls, or NULL. */
const struct rcc_onnx_function *rcc_onnx_find_function(struct rcc_onnx_op *op);
/* Gives the op a node whose references to a function's attributes are replaced by their values. */
void rcc_onnx_resolve_attrs(struct rcc_onnx_op *op);

/* guards.c. A guard inside `outer`, which may be NULL. */
struct rcc_onnx_guard *rcc_onnx_new_guard(struct rcc_onnx_op *op, const struct rcc_onnx_guard *outer,
                                          struct rcc_node *condition);
/* Operands with which the op cannot fail a run in which its result does not count. */
struct rcc_node *const *rcc_onnx_guard_operands(struct rcc_onnx_op *op, enum rcc_op kind,
                                                struct rcc_node *const *inputs, int count,
                                                const struct rcc_attrs *attrs);
void rcc_onnx_note_guarded(struct rcc_onnx_op *op, struct rcc_node *node);
