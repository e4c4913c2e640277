/* The graph IR: SSA nodes with logical shapes. Each node is one value. */
#pragma once

#include "ir/base/diag.h"
#include "ir/base/geometry.h"
#include "ir/base/places.h"
#include "ir/base/words.h"
#include "ir/graph/constant.h"
#include "ir/graph/length.h"
#include "ir/graph/ops.h"

#define RCC_MAX_ELEMENTS (INT64_C(1) << 40) /* in one tensor */
#define RCC_MAX_NODES 250000                /* what compiles in 4 GB */

/* As a slice's start or end: as far as the axis goes. */
#define RCC_SLICE_OPEN INT64_MIN

enum rcc_resize_mode { RCC_RESIZE_NEAREST, RCC_RESIZE_LINEAR, RCC_RESIZE_CUBIC };
enum rcc_coordinates {
    RCC_HALF_PIXEL,
    RCC_HALF_PIXEL_SYMMETRIC,
    RCC_PYTORCH_HALF_PIXEL,
    RCC_ALIGN_CORNERS,
    RCC_ASYMMETRIC,
    RCC_TF_HALF_PIXEL_FOR_NN,
    RCC_TF_CROP_AND_RESIZE,
};
enum rcc_nearest_rule { RCC_ROUND_PREFER_FLOOR, RCC_ROUND_PREFER_CEIL, RCC_ROUND_FLOOR, RCC_ROUND_CEIL };

/* As in ONNX. ir/graph/resample.h says which pixels that comes to. */
struct rcc_resize {
    int64_t size[RCC_MAP_AXES];
    double scale[RCC_MAP_AXES];   /* that the coordinates use; 0 for the ratio of the sizes */
    double roi[2 * RCC_MAP_AXES]; /* for RCC_TF_CROP_AND_RESIZE: starts, then ends */
    double cubic_a;
    enum rcc_resize_mode mode;
    enum rcc_coordinates coordinates;
    enum rcc_nearest_rule rounding;
    bool exclude_outside, antialias;
};

/* On a node these are complete and canonical: defaults are filled in, nothing counts from the end, and the
 * fields that its op does not use are zero. Only the `end` of a slice that runs backward through element 0 is
 * negative. Canonical attributes can be given to rcc_graph_add again. */
struct rcc_attrs {
    int axis;                 /* softmax, reductions, slice, concat, gather. Norms act on the last axis */
    bool keepdims;            /* reductions */
    bool causal;              /* attention */
    bool tanh_form;           /* gelu */
    bool finite;              /* quantize: a NaN or an infinity fails the run */
    enum rcc_dtype dtype;     /* matmul's out, cast's to */
    enum rcc_word word;       /* word's op */
    enum rcc_merge merge;     /* scatter */
    double alpha;             /* leaky_relu, elu; hardsigmoid is clip(alpha * x + beta, 0, 1) */
    double beta;              /* hardsigmoid */
    double min, max;          /* clip, infinite where absent; the bounds of an integer op's result */
    double eps;               /* norms */
    double scale;             /* attention */
    int64_t start, step;      /* slice: element i is start + i * step, and step is not 0 */
    int64_t end;              /* slice; update's length; the count of places to find */
    struct rcc_shape shape;   /* reshape, expand */
    int perm[RCC_MAX_RANK];   /* transpose */
    struct rcc_window window; /* pools and convolutions, whose size is that of their weights */
    int64_t groups;           /* convolutions */
    int64_t output_pad[RCC_MAP_AXES]; /* conv_transpose: more lines at the bottom and the right */
    struct rcc_resize resize;
    int64_t zero, other_zero, out_zero; /* zero points of the first operand, the second and the result */
    double gain, other_gain;            /* int_add, int_mul. See integers.h */
};

struct rcc_node {
    size_t id; /* its index in the graph */
    enum rcc_op op;
    const char *name; /* unique in the graph; made from the statement's name for an unnamed value */
    struct rcc_loc loc;
    enum rcc_dtype dtype;
    struct rcc_shape shape; /* every dimension is at least 1, but see rcc_graph_add_empty */
    struct rcc_node **inputs;
    int input_count;
    struct rcc_attrs attrs;
    const struct rcc_constant *constant; /* RCC_OP_CONSTANT only */
    struct rcc_length length;         /* RCC_OP_LENGTH; and an update's real entries, once filler is masked */
    const struct rcc_axis_form *axes; /* see axes.h; NULL if it has no filler */
};

static inline bool rcc_is_elementwise(const struct rcc_node *node)
{
    return rcc_op_has(node->op, RCC_TRAIT_ELEMENTWISE);
}

static inline bool rcc_is_view(const struct rcc_node *node)
{
    return rcc_op_has(node->op, RCC_TRAIT_VIEW);
}

static inline bool rcc_is_convolution(const struct rcc_node *node)
{
    return node->op == RCC_OP_CONV || node->op == RCC_OP_CONV_TRANSPOSE;
}

/* Of a matmul or a convolution, and otherwise 0. */
int64_t rcc_macs_of(const struct rcc_node *node);

/* Whether a 0 in its second operand is an error. */
static inline bool rcc_divides_integers(const struct rcc_node *node)
{
    if (node->op == RCC_OP_WORD)
        return rcc_word_divides(node->attrs.word);
    return (node->op == RCC_OP_DIV || node->op == RCC_OP_MOD) && !rcc_dtypes[node->dtype].is_float;
}

struct rcc_graph_output {
    const char *name;
    struct rcc_node *node;
};

/* An axis of an output whose size the data decides. Another output, an i64 of rank 0, gives that. */
struct rcc_counted_axis {
    const char *output, *size;
    int axis;
};

struct rcc_dim {
    const char *name;
    int64_t value;
    const char *spelling;   /* of the value as it was typed, for a param that takes text; or NULL */
    bool varies;            /* a run may have less than `value` */
    bool may_be_empty;      /* and even 0 */
    int64_t least;          /* in a graph: the smallest size of a run, which is `value` if it cannot vary */
    const char *why_least;  /* the condition that raised that, or NULL */
    const char *exact;      /* why it cannot vary after all, or NULL */
    bool is_count;          /* the data decides it, and `value` is its bound */
    struct rcc_node *count; /* then an i64 of rank 0, while the graph is read */
};

/* An input that becomes a constant, with the values in a tensor file. */
struct rcc_bound_input {
    const char *name, *path;
};

/* A value for a param, as it was typed. */
struct rcc_bound_param {
    const char *name, *text;
};

enum { RCC_IMAGE_CHANNELS = 3 };

/* A float input that is given as bytes in RGB order. The graph gets (byte / 255 - mean) / std. */
struct rcc_image_input {
    const char *name;
    double mean[RCC_IMAGE_CHANNELS], std[RCC_IMAGE_CHANNELS];
    bool is_bgr; /* the graph wants blue first */
};

/* With --state, the dimension that says how many entries of its state an entry point reaches. */
#define RCC_STATE_DIM "state"

struct rcc_bindings {
    const struct rcc_dim *dims;
    size_t dim_count;
    const struct rcc_bound_input *inputs; /* only for ONNX models */
    size_t input_count;
    const struct rcc_bound_param *params; /* only for the graph language */
    size_t param_count;
    const struct rcc_image_input *images;
    size_t image_count;
    int64_t state_capacity; /* only for ONNX models; 0 without --state */
};

struct rcc_graph {
    const struct rcc_source *source;
    const struct rcc_bindings *bindings; /* what the front end read it with */
    RCC_VEC(struct rcc_node *) nodes;    /* inputs come before their users */
    RCC_VEC(struct rcc_node *) inputs;
    RCC_VEC(struct rcc_graph_output) outputs;
    /* Values to copy out of the bundle, if it holds them anyway. Unlike outputs they keep nothing alive and
     * steer no pass: a rewrite leaves NULL in place of one that is gone. */
    RCC_VEC(struct rcc_node *) tapped;
    RCC_VEC(struct rcc_dim) dims;
    RCC_VEC(struct rcc_counted_axis) counted_axes;
    struct rcc_lengths *lengths; /* only as it was read, and if a dimension varies */
    RCC_VEC(const char *) files; /* every file read, for depfiles */
    int64_t added_macs;          /* by rewrites that multiply zeros, which the user did not ask for */
    bool has_loose_filler;       /* a product's filler may overflow where none of its real values does */
    bool full;                   /* RCC_MAX_NODES was reached and reported */
};

/* Whether each dimension is at least 1 and the tensor is within RCC_MAX_ELEMENTS. Reports if not. */
bool rcc_check_shape(struct rcc_ctx *ctx, struct rcc_loc loc, const char *name,
                     const struct rcc_shape *shape);

/* One entry point. Graphs read from one file with different dimensions share their constants. */
struct rcc_named_graph {
    const char *name;
    const struct rcc_graph *graph;
};

/* Returns its index. `dim` is its binding, if it has one. */
size_t rcc_graph_add_dim(struct rcc_ctx *ctx, struct rcc_graph *graph, struct rcc_dim dim);

/* These three return NULL after reporting a bad shape. A NULL constant gives NULL silently. */
struct rcc_node *rcc_graph_add_input(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                     struct rcc_loc loc, enum rcc_dtype dtype, const struct rcc_shape *shape);
/* A tensor that persists between runs, and is zero before the first. It has at most one update, which counts
 * even if its own value is not used. */
struct rcc_node *rcc_graph_add_state(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                     struct rcc_loc loc, enum rcc_dtype dtype, const struct rcc_shape *shape);
struct rcc_node *rcc_graph_add_constant(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                        struct rcc_loc loc, const struct rcc_constant *constant);

/* An input, or if `constant` is not NULL that constant, with an axis of size 0. It may be an output, but no
 * node's operand. */
struct rcc_node *rcc_graph_add_empty(struct rcc_ctx *ctx, struct rcc_graph *graph, const char *name,
                                     struct rcc_loc loc, enum rcc_dtype dtype, const struct rcc_shape *shape,
                                     const struct rcc_constant *constant);

/* The attributes that `op` has when none is given. */
struct rcc_attrs rcc_default_attrs(enum rcc_op op, struct rcc_node *const *inputs, int input_count);

/* Checks the operands, makes `attrs` canonical (NULL means the defaults), infers the type and appends the
 * node. Returns NULL after reporting, or silently when an input is NULL, so that one fault gives one error.
 */
struct rcc_node *rcc_graph_add(struct rcc_ctx *ctx, struct rcc_graph *graph, enum rcc_op op, const char *name,
                               struct rcc_loc loc, struct rcc_node *const *inputs, int input_count,
                               const struct rcc_attrs *attrs);

/* Renumbers the nodes in an order that depends only on what the graph computes, not on how it was written:
 * inputs as declared, then depth first from each output, then unused nodes. */
void rcc_graph_order(struct rcc_ctx *ctx, struct rcc_graph *graph);

/* For a pass whose table has no slot for the node's op. Returns false. */
bool rcc_report_missing_rule(struct rcc_ctx *ctx, const struct rcc_node *node, const char *rule);

/* Reports an internal error that names the pass which broke the graph. */
bool rcc_graph_validate(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *after_pass);

/* Writes the graph in the graph language. Each length is written as its compiled size, so the text compiles
 * again to a bundle of that size alone. */
void rcc_graph_print(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out);
/* The same for people to read: a large constant shows where it comes from, and not its values. */
void rcc_graph_print_outline(struct rcc_ctx *ctx, const struct rcc_graph *graph, FILE *out);
