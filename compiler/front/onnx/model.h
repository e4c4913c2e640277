/* The importer's state: model.c does the graph, inputs.c its inputs, node.c one node, and build.c what
 * converters add. */
#pragma once

#include "compiler/files/onnx_proto.h"
#include "compiler/front/onnx/importer.h"
#include "compiler/front/onnx/refusals.h"

/* The most elements in a constant that the importer computes. */
enum { RCC_ONNX_FOLD_LIMIT = 1 << 20 };

enum { RCC_ONNX_TAKES_ANY = RCC_ONNX_TAKES_EMPTY | RCC_ONNX_TAKES_UNSIGNED };

/* After the name of a result whose size the data decides, it names that size. */
#define RCC_ONNX_COUNT ".count"

#define RCC_ONNX_TYPE_OF(node) rcc_type_text((node)->dtype, &(node)->shape).text

/* A double has two nodes: the f32 one that converters see, and an i64 one with its bits. The graph keeps
 * whichever is used. */
struct rcc_onnx_double {
    struct rcc_node *bits;
    const struct rcc_constant *stored; /* a tensor's bits, which get their node at its first use */
    const char *rounded_by;            /* if there are no bits: what is only f32, for messages */
};

/* What a name in the model stands for. One that is defined but has no node is the result of a reported
 * error. */
struct rcc_onnx_value {
    const char *name;
    bool defined, wanted;
    enum rcc_onnx_guess guess;
    bool needed;                              /* by a node that is read, and not just by some subgraph */
    bool omitted;                             /* a function's input that its call leaves out */
    bool holds_nothing;                       /* an optional value; one that holds something is that thing */
    const struct rcc_onnx_sequence *sequence; /* NULL for a tensor */
    struct rcc_node *node;
    const struct rcc_onnx_type *unsigned_type; /* NULL for other types */
    struct rcc_onnx_double *as_double;         /* NULL for other types */
    struct rcc_node *in_f32;              /* what a cast to float gives, where there is a cheaper way to it */
    const Onnx__TensorProto *initializer; /* until its first use */
    const Onnx__TypeProto *declared;      /* or NULL */
};

struct rcc_onnx_model {
    struct rcc_ctx *ctx;
    struct rcc_loc file;
    const Onnx__GraphProto *proto;
    struct rcc_onnx_scope *scope; /* that is being read */
    const struct rcc_bindings *bindings;

    struct rcc_graph *graph;
    struct rcc_onnx_files files;
    struct rcc_map converters, functions;
    struct rcc_map names; /* that values and nodes have taken */
    struct rcc_onnx_keys keys;
    struct rcc_map constants;   /* by the address of a tensor, as a loop reads its own many times */
    int64_t unrolled;           /* see rcc_onnx_spend */
    RCC_VEC(bool) is_constant;  /* by node id */
    struct rcc_map symbols;     /* by the address of a node; see symbols.h */
    struct rcc_map true_places; /* by the addresses of a mask and of the guard that it is read under */
    int64_t folded_elements;
    struct rcc_onnx_verdicts verdicts;
    struct rcc_onnx_past *past; /* NULL without --state */
    bool is_survey;             /* then dimensions need no sizes, and the graph is of no use */
};

struct rcc_onnx_op_state {
    struct rcc_onnx_model *model;
    const Onnx__NodeProto *proto;
    const char *name;                          /* of its first output */
    struct rcc_onnx_value **inputs, **outputs; /* NULL where omitted */
    bool *attr_was_read;
    const struct rcc_onnx_type *result_type;   /* set by ops whose operands do not decide it */
    const struct rcc_onnx_type *wrapping_type; /* of the integers that wrap around, or NULL */
    struct rcc_map doubles;                    /* struct rcc_onnx_double by the address of a node */
    size_t first_id;                           /* of the nodes made for it */
    int inner_count;
    enum rcc_onnx_guess guess; /* that a refusal would rest on */
};

/* Fills `graph`, and reports what it refuses. Returns false if the file holds no model to walk. */
bool rcc_onnx_import(struct rcc_onnx_model *model);

/* The value of that name in the scope that is being read. Makes an undefined one for a new name. */
struct rcc_onnx_value *rcc_onnx_value(struct rcc_onnx_model *model, const char *name);
/* Its node, read from its initializer if need be. */
struct rcc_node *rcc_onnx_value_node(struct rcc_onnx_model *model, struct rcc_onnx_value *value);
const struct rcc_onnx_type *rcc_onnx_if_unsigned(const struct rcc_onnx_type *type);
const struct rcc_onnx_type *rcc_onnx_input_type(const struct rcc_onnx_op *op, int index);

#define RCC_ONNX_TYPE(name) rcc_onnx_type(ONNX__TENSOR_PROTO__DATA_TYPE__##name)

/* A constant of `type` over a stored tensor. A weight gets an origin, and is never folded. `out_double` is
 * set only for doubles. */
struct rcc_constant *rcc_onnx_stored_constant(struct rcc_ctx *ctx, struct rcc_loc blame, const char *name,
                                              struct rcc_stored_tensor stored,
                                              const struct rcc_onnx_type *type,
                                              struct rcc_onnx_double **out_double);
struct rcc_constant *rcc_onnx_proto_constant(struct rcc_onnx_model *model, struct rcc_loc blame,
                                             const char *name, const Onnx__TensorProto *tensor,
                                             struct rcc_onnx_double **out_double);
/* An empty constant gets a node outside the graph. */
struct rcc_node *rcc_onnx_constant_node(struct rcc_onnx_model *model, const char *name, struct rcc_loc loc,
                                        const struct rcc_constant *constant);

/* The version of ONNX's own domain, or `fallback`. Gives -1 after reporting one that regcc does not know. */
int rcc_onnx_read_opset(struct rcc_onnx_model *model, Onnx__OperatorSetIdProto *const *imports, size_t count,
                        int fallback);

void rcc_onnx_import_inputs(struct rcc_onnx_model *model);
/* Sizes that nothing sets are -1. */
void rcc_onnx_declared_sizes(struct rcc_onnx_model *model, const char *input,
                             const Onnx__TensorShapeProto *declared, struct rcc_sizes *out_sizes);
/* NULL for any other type. */
const Onnx__TypeProto__Tensor *rcc_onnx_tensor_type(const Onnx__TypeProto *type);
/* NULL if the size is fixed. */
const char *rcc_onnx_dim_name(struct rcc_arena *arena, const char *input, const Onnx__TensorShapeProto *shape,
                              size_t axis);
/* NULL unless the input is bound to a file. */
const char *rcc_onnx_bound_path(const struct rcc_bindings *bindings, const char *name);

void rcc_onnx_index_converters(struct rcc_onnx_model *model);
/* Of the scope that is being read. */
void rcc_onnx_import_node(struct rcc_onnx_model *model, size_t index);

/* NULL if it is absent, or after refusing the node. */
const Onnx__AttributeProto *rcc_onnx_attr(struct rcc_onnx_op *op, const char *name,
                                          Onnx__AttributeProto__AttributeType type);

/* A new name for a node inside the op. */
const char *rcc_onnx_inner_name(struct rcc_onnx_op *op);

bool rcc_onnx_is_empty(const struct rcc_shape *shape);
struct rcc_node *rcc_onnx_empty(struct rcc_onnx_op *op, enum rcc_dtype dtype, const struct rcc_shape *shape);
/* Refuses a list that is too long, has a negative size or makes too many elements. */
bool rcc_onnx_shape_of_list(struct rcc_onnx_op *op, struct rcc_onnx_ints list, struct rcc_shape *out_shape);
/* An i64 table that a converter fills, or NULL after refusing one that is too large. */
int64_t *rcc_onnx_new_table(struct rcc_onnx_op *op, int64_t count);

/* rcc_onnx_add picks one of these three. The first gives the op the meaning that it has in a graph. */
struct rcc_node *rcc_onnx_add_plain(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *const *inputs,
                                    int input_count, const struct rcc_attrs *attrs);
struct rcc_node *rcc_onnx_add_wrapping(struct rcc_onnx_op *op, enum rcc_op kind,
                                       struct rcc_node *const *inputs, int input_count,
                                       const struct rcc_attrs *attrs);
struct rcc_node *rcc_onnx_add_on_doubles(struct rcc_onnx_op *op, enum rcc_op kind,
                                         struct rcc_node *const *inputs, int input_count,
                                         const struct rcc_attrs *attrs);
/* Takes on a node that was added to the graph for this op, and folds it if it can. NULL fails the op, whose
 * errors are those from `first_diagnostic` on. */
struct rcc_node *rcc_onnx_adopt(struct rcc_onnx_op *op, struct rcc_node *node, size_t first_diagnostic);
/* `b` is ignored by a word of one operand. */
struct rcc_node *rcc_onnx_word(struct rcc_onnx_op *op, enum rcc_word word, struct rcc_node *a,
                               struct rcc_node *b);

/* ONNX's Cast. */
struct rcc_node *rcc_onnx_convert(struct rcc_onnx_op *op, struct rcc_node *x,
                                  const struct rcc_onnx_type *from, const struct rcc_onnx_type *to);
/* The low bits of any integers, as the integer type `to`. */
struct rcc_node *rcc_onnx_wrap(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_onnx_type *to);

/* NULL unless `x` is a double to this op, or was decided by one that has no bits. */
struct rcc_onnx_double *rcc_onnx_double_of(const struct rcc_onnx_op *op, const struct rcc_node *x);
/* Makes `x` a double to this op, unless `as_double` is NULL. Returns `x`. */
struct rcc_node *rcc_onnx_note_double(struct rcc_onnx_op *op, struct rcc_node *x,
                                      struct rcc_onnx_double *as_double);
struct rcc_node *rcc_onnx_double_from_bits(struct rcc_onnx_op *op, struct rcc_node *bits);
/* Of a double or of any other float. A double that has none refuses the node. */
struct rcc_node *rcc_onnx_double_bits(struct rcc_onnx_op *op, struct rcc_node *x);
/* For a result that the rounding of a double without bits could change. */
void rcc_onnx_refuse_rounded(struct rcc_onnx_op *op, const struct rcc_onnx_double *as_double);
