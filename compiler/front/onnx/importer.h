/* What a converter sees of the ONNX importer. A converter turns one ONNX node into graph nodes.
 *
 * Failure is sticky: once a node is refused, or anything added for it fails, every function here gives NULL
 * or a harmless value and reports nothing more. A NULL operand passes through in silence, so a converter need
 * check only what it is about to dereference. Nodes that depend on a refused one are skipped. */
#pragma once

#include "ir/graph/axes.h"

/* The ONNX node being converted. */
struct rcc_onnx_op {
    struct rcc_ctx *ctx;
    const char *type;              /* as in "Gemm" */
    int opset;                     /* the model's */
    int variant;                   /* from the converter's row */
    int input_count, output_count; /* without trailing omitted ones */
    struct rcc_loc loc;
    bool failed;
    struct rcc_onnx_op_state *state;
};

enum {
    /* Operands may have a dimension of 0. Such a tensor is a constant node outside the graph. */
    RCC_ONNX_TAKES_EMPTY = 1,
    /* Operands may be unsigned. All but uint8 arrive widened to a signed type, so this is only for ops that
     * move or choose values. */
    RCC_ONNX_TAKES_UNSIGNED = 2,
    /* Operands may be unsigned, and what the converter computes in the first one's integer type wraps around
     * and is ordered as in that ONNX type. */
    RCC_ONNX_WRAPS = 4,
    /* The converter takes no size as a plain number, but to reshape by merging axes or splitting them where
     * they were merged. Without this, every dimension that its operands follow becomes exact. */
    RCC_ONNX_FOLLOWS_LENGTHS = 1 << 10,
    /* Operands may be sequences, or optional values that hold nothing. Neither has a node. */
    RCC_ONNX_TAKES_SEQUENCES = 64,
};

struct rcc_onnx_converter {
    const char *type; /* after its domain and a dot, unless that is ONNX's own */
    void (*convert)(struct rcc_onnx_op *op);
    int since;                  /* the oldest opset whose meaning it gives; older models are refused */
    int min_inputs, max_inputs; /* the first `min_inputs` operands are never NULL */
    int variant;                /* lets ops share a function; often an enum rcc_op */
    unsigned flags;
};

/* Each ends with a zeroed row. */
extern const struct rcc_onnx_converter rcc_onnx_value_ops[], rcc_onnx_shape_ops[], rcc_onnx_index_ops[],
    rcc_onnx_curve_ops[], rcc_onnx_bit_ops[], rcc_onnx_sampling_ops[], rcc_onnx_spectrum_ops[],
    rcc_onnx_class_ops[], rcc_onnx_scatter_ops[], rcc_onnx_selecting_ops[], rcc_onnx_math_ops[],
    rcc_onnx_activation_ops[], rcc_onnx_reduce_ops[], rcc_onnx_layer_ops[], rcc_onnx_quantize_ops[],
    rcc_onnx_quantized_ops[], rcc_onnx_integer_product_ops[];

extern const struct rcc_onnx_converter rcc_onnx_control_ops[], rcc_onnx_sequence_ops[],
    rcc_onnx_recurrent_ops[];

extern const struct rcc_onnx_converter rcc_onnx_fused_ops[];

/* Gives the reason why the node cannot be compiled, as in "only mode 'constant' is supported". The message
 * names the node and its type. Returns false. */
bool rcc_onnx_refuse(struct rcc_onnx_op *op, const char *format, ...) RCC_PRINTF(2);

struct rcc_onnx_ints {
    const int64_t *items;
    int64_t count;
};

struct rcc_onnx_reals {
    const float *items;
    int64_t count;
};

/* Attributes. One of the wrong type refuses the node. So does one that the converter never asks for, since it
 * might change the meaning: call rcc_onnx_has_attr for those that cannot. */
bool rcc_onnx_has_attr(struct rcc_onnx_op *op, const char *name);
int64_t rcc_onnx_attr_int(struct rcc_onnx_op *op, const char *name, int64_t fallback);
double rcc_onnx_attr_float(struct rcc_onnx_op *op, const char *name, double fallback);
const char *rcc_onnx_attr_string(struct rcc_onnx_op *op, const char *name, const char *fallback);
/* The place of its value among `names`, which end with NULL. With a negative `fallback`, it is required. */
int rcc_onnx_attr_choice(struct rcc_onnx_op *op, const char *name, const char *const *names, int fallback);
/* No items if it is absent. */
struct rcc_onnx_ints rcc_onnx_attr_ints(struct rcc_onnx_op *op, const char *name);
/* An attribute that holds a TensorProto.DataType. A type that regcc lacks refuses the node. */
enum rcc_dtype rcc_onnx_attr_dtype(struct rcc_onnx_op *op, const char *name, enum rcc_dtype fallback);

/* `axis` counted from the front. One outside [-rank, rank) refuses the node and gives 0. */
int rcc_onnx_axis(struct rcc_onnx_op *op, int64_t axis, int rank);

/* NULL if the operand is omitted. Its value is known if its op is RCC_OP_CONSTANT. */
struct rcc_node *rcc_onnx_input(struct rcc_onnx_op *op, int index);
/* Whether no input of the graph feeds the node. True also for views of weights too large to fold. */
bool rcc_onnx_is_constant(const struct rcc_onnx_op *op, const struct rcc_node *node);

/* Operands that must be known when compiling; the node is refused if they are not. An omitted one gives no
 * items, or `fallback`. The last two need exactly one element. */
struct rcc_onnx_ints rcc_onnx_input_ints(struct rcc_onnx_op *op, int index);
struct rcc_onnx_reals rcc_onnx_input_reals(struct rcc_onnx_op *op, int index);
int64_t rcc_onnx_input_int(struct rcc_onnx_op *op, int index, int64_t fallback);
double rcc_onnx_input_real(struct rcc_onnx_op *op, int index, double fallback);
/* A list that newer opsets pass as an operand and older ones as an attribute. */
struct rcc_onnx_ints rcc_onnx_input_or_attr_ints(struct rcc_onnx_op *op, int index, const char *name);

/* As rcc_graph_add, with a name and a place taken from the ONNX node. A small result of constant operands
 * comes back as a constant. Doubles look like f32 to a converter, and are computed as doubles.
 * `attrs` may be NULL; otherwise start from rcc_default_attrs. */
struct rcc_node *rcc_onnx_add(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *const *inputs,
                              int input_count, const struct rcc_attrs *attrs);
struct rcc_node *rcc_onnx_unary(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x);
struct rcc_node *rcc_onnx_binary(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *a,
                                 struct rcc_node *b);
struct rcc_node *rcc_onnx_where(struct rcc_onnx_op *op, struct rcc_node *condition, struct rcc_node *a,
                                struct rcc_node *b);

/* What the ONNX op `type` makes of other operands, which are floats, with this node's attributes. */
struct rcc_node *rcc_onnx_apply(struct rcc_onnx_op *op, const char *type, struct rcc_node *const *operands,
                                int count);

/* These return `x` itself where they would change nothing. */
struct rcc_node *rcc_onnx_cast(struct rcc_onnx_op *op, struct rcc_node *x, enum rcc_dtype dtype);
struct rcc_node *rcc_onnx_reshape(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_shape *shape);
struct rcc_node *rcc_onnx_flat(struct rcc_onnx_op *op, struct rcc_node *x); /* to one axis */
struct rcc_node *rcc_onnx_expand(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_shape *shape);
struct rcc_node *rcc_onnx_transpose(struct rcc_onnx_op *op, struct rcc_node *x, const int *perm);
/* Elements start, start + step, .. of `axis`: `count` of them. */
struct rcc_node *rcc_onnx_slice(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t start,
                                int64_t count, int64_t step);
/* With `before` and `after` copies of the one-element `fill`, or of zero if it is NULL, along `axis`. */
struct rcc_node *rcc_onnx_pad(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int64_t before,
                              int64_t after, struct rcc_node *fill);
struct rcc_node *rcc_onnx_concat(struct rcc_onnx_op *op, struct rcc_node *const *parts, int count, int axis);
struct rcc_node *rcc_onnx_gather(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *indices,
                                 int axis);

/* Sizes that may follow a dimension. Reading an operand as plain numbers makes its dimensions exact. */
struct rcc_onnx_lengths {
    const struct rcc_length *items;
    int64_t count;
};

struct rcc_onnx_lengths rcc_onnx_lengths_of_ints(struct rcc_onnx_op *op, struct rcc_onnx_ints ints);
struct rcc_onnx_lengths rcc_onnx_input_lengths(struct rcc_onnx_op *op, int index);
struct rcc_onnx_lengths rcc_onnx_input_or_attr_lengths(struct rcc_onnx_op *op, int index, const char *name);
struct rcc_length rcc_onnx_input_length(struct rcc_onnx_op *op, int index, int64_t fallback);
/* Refuses a list that is too long, has a negative size or makes too many elements. */
bool rcc_onnx_sizes_of_list(struct rcc_onnx_op *op, struct rcc_onnx_lengths list,
                            struct rcc_sizes *out_sizes);
struct rcc_length rcc_onnx_length(const struct rcc_onnx_op *op, const struct rcc_node *x, int axis);
struct rcc_sizes rcc_onnx_sizes(const struct rcc_onnx_op *op, const struct rcc_node *x);
/* The plain number, whose dimensions become exact. */
int64_t rcc_onnx_exact_size(struct rcc_onnx_op *op, const struct rcc_node *x, int axis);
/* `what` goes on from the node's name, as in "pads by its size". */
void rcc_onnx_make_exact(struct rcc_onnx_op *op, uint64_t dims, const char *what);
/* For arithmetic on lengths, and for conditions on them. */
const struct rcc_graph *rcc_onnx_graph(const struct rcc_onnx_op *op);
const char *rcc_onnx_who(const struct rcc_onnx_op *op);

/* Tensors of i64: of rank 0, of a few lengths, and of start, start + step, .. */
struct rcc_node *rcc_onnx_length_value(struct rcc_onnx_op *op, struct rcc_length length);
struct rcc_node *rcc_onnx_length_list(struct rcc_onnx_op *op, const struct rcc_length *lengths,
                                      const struct rcc_shape *shape);
struct rcc_node *rcc_onnx_range(struct rcc_onnx_op *op, struct rcc_length start, struct rcc_length count,
                                int64_t step);
/* As their namesakes above. */
struct rcc_node *rcc_onnx_reshape_to(struct rcc_onnx_op *op, struct rcc_node *x,
                                     const struct rcc_sizes *sizes);
struct rcc_node *rcc_onnx_expand_to(struct rcc_onnx_op *op, struct rcc_node *x,
                                    const struct rcc_sizes *sizes);
struct rcc_node *rcc_onnx_slice_by(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                   struct rcc_length start, struct rcc_length count, int64_t step);
struct rcc_node *rcc_onnx_pad_by(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                 struct rcc_length before, struct rcc_length after, struct rcc_node *fill);

/* Joins one half of `axis` to the other with ADD, MUL or MAX until one element is left on it. */
struct rcc_node *rcc_onnx_reduce_by_halves(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x,
                                           int axis, bool keepdims);

struct rcc_node *rcc_onnx_constant(struct rcc_onnx_op *op, const struct rcc_constant *constant);
/* The i64 numbers from 0 to `count` - 1, along an axis that has `axes_after` axes of size 1 behind it. */
struct rcc_node *rcc_onnx_count_up(struct rcc_onnx_op *op, int64_t count, int axes_after);
/* Of rank 0. */
struct rcc_node *rcc_onnx_scalar(struct rcc_onnx_op *op, enum rcc_dtype dtype, double value);
/* A constant over `data`, which must come from the arena. */
struct rcc_node *rcc_onnx_tensor(struct rcc_onnx_op *op, enum rcc_dtype dtype, const struct rcc_shape *shape,
                                 const void *data);

/* Whether anything reads that output. One that is read but never set refuses the node. */
bool rcc_onnx_wants_output(const struct rcc_onnx_op *op, int index);
void rcc_onnx_set_output(struct rcc_onnx_op *op, int index, struct rcc_node *node);
