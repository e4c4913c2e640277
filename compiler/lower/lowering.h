/* What the files of the lowering share. */
#pragma once

#include "compiler/curves/curve_design.h"
#include "compiler/curves/extents.h"
#include "compiler/lower/lower.h"
#include "ir/base/map.h"

#define RCC_RULED_OUT "the board file rules out a recipe that it needs"

/* What is known of a node before it is lowered. */
struct rcc_placement {
    bool is_live, is_output;
    int update_count;             /* of state */
    bool stays_fp32;              /* an f32 value that is never rounded to fp16, but as a product's operand */
    bool is_exact;                /* and not even there */
    bool is_read_whole;           /* some user does more than look it up or round it to fp16 */
    int user_count;               /* operands of live nodes and outputs that name it */
    bool is_absorbed;             /* a later node computes it as part of its own work */
    bool suits_chain;             /* a softmax that stays on the NPU if its operand is there */
    bool meets_host;              /* the host reads it, and not for a bias that more rows would fuse */
    bool is_near_matmul;          /* a run of elementwise ops joins it to one */
    bool misses_table;            /* it is on the host only for being small */
    const char *host_reason;      /* why an elementwise or row op must run on the host, or NULL */
    bool needs_relative_accuracy; /* as a divisor does: small values matter as much as large ones */
    const struct rcc_curve *curve; /* computes the node from `source`, if a table does */
    const struct rcc_node *source;
};

struct rcc_lowering {
    struct rcc_ctx *ctx;
    struct rcc_search *search;
    struct rcc_map constants;  /* by content or origin, over all entry points */
    struct rcc_map states;     /* by name: its type and layout, the same in all entry points */
    struct rcc_map tables;     /* the constants that a gather reads */
    struct rcc_map row_counts; /* by a matmul's name: its rows in each entry point */
    struct rcc_map curves;     /* by function and range, over all entry points */
    double *wanted;            /* room for the values of the curve being designed */
    struct rcc_range_facts facts;
    size_t kernel_count; /* over all entry points */

    const struct rcc_graph *graph;
    struct rcc_program *program;
    const struct rcc_interval *intervals; /* by node */
    const struct rcc_value_extent *extents;
    struct rcc_placement *placements;
    struct rcc_view *values;     /* by node; no storage after an error */
    struct rcc_map copies;       /* conversions already made, by what was asked for */
    const struct rcc_node *node; /* being lowered */
};

static inline struct rcc_view rcc_operand_value(const struct rcc_lowering *l, int index)
{
    return l->values[l->node->inputs[index]->id];
}

static inline enum rcc_dtype rcc_stream_dtype(enum rcc_dtype dtype)
{
    return dtype == RCC_F32 ? RCC_F16 : dtype;
}

/* placement.c */
bool rcc_is_elementwise(const struct rcc_node *node);
void rcc_place_nodes(struct rcc_lowering *l);

/* precision.c: sets stays_fp32, is_exact and the host_reason that follows from them. */
void rcc_place_precision(struct rcc_lowering *l);

/* lower_curve.c: gives a table or a host_reason to each float op that exact tasks cannot compute. */
void rcc_place_curves(struct rcc_lowering *l);

/* exact_tasks.c */
bool rcc_node_number(const struct rcc_node *node, double *out_value);
/* True if rounding to fp16 keeps the number's relative precision. */
bool rcc_fits_fp16(double number);
/* Returns the operand that is the tasks' input, or NULL if there are no such tasks. Either operand of a task
 * may be RCC_CURVE_NUMBER. */
const struct rcc_node *rcc_exact_tasks(const struct rcc_search *search, const struct rcc_node *node,
                                       struct rcc_curve *out_curve);

/* storage.c */
struct rcc_storage *rcc_new_storage(struct rcc_lowering *l, enum rcc_arrangement arrangement,
                                    enum rcc_dtype dtype, int64_t batches, int64_t rows, int64_t cols);
struct rcc_view rcc_new_dense(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape);
/* Matrices for a task to write, with rows `stored_cols` long. */
struct rcc_view rcc_new_result(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape,
                               int64_t stored_cols);
struct rcc_view rcc_constant_view(struct rcc_lowering *l, const struct rcc_constant *constant);
/* True if the view is one constant number, however often it is repeated. */
bool rcc_view_scalar(const struct rcc_view *view, double *out_value);
struct rcc_kernel *rcc_new_kernel(struct rcc_lowering *l, enum rcc_kernel_kind kind);
/* A kernel costs about the memory of a node, so they share a limit. Passing it is reported. */
bool rcc_has_too_many_kernels(const struct rcc_lowering *l);

/* host_builder.c: values are the indices of instructions. */
struct rcc_host_builder {
    struct rcc_lowering *l;
    struct rcc_host_program *host;
    enum rcc_dtype dtype; /* of the instructions that follow */
};

/* `reason` is NULL for a layout change. */
struct rcc_host_builder rcc_host_begin(struct rcc_lowering *l, const struct rcc_shape *shape,
                                       enum rcc_dtype dtype, const char *reason);
/* Broadcasts the view to the program's shape and converts it to the builder's domain. */
int rcc_host_load(struct rcc_host_builder *b, const struct rcc_view *view);
int rcc_host_load_at(struct rcc_host_builder *b, const struct rcc_host_access *access, int index);
void rcc_host_store(struct rcc_host_builder *b, int value, const struct rcc_view *view);
void rcc_host_store_at(struct rcc_host_builder *b, int value, const struct rcc_host_access *access,
                       int index);
int rcc_host_emit(struct rcc_host_builder *b, struct rcc_instruction instruction);
int rcc_host_number(struct rcc_host_builder *b, double value);
int rcc_host_unary(struct rcc_host_builder *b, enum rcc_opcode opcode, int a);
int rcc_host_binary(struct rcc_host_builder *b, enum rcc_opcode opcode, int a, int other);
int rcc_host_select(struct rcc_host_builder *b, int condition, int if_true, int if_false);
/* 1 or 0, in the builder's domain. */
int rcc_host_is_nan(struct rcc_host_builder *b, int value);
int rcc_host_cast(struct rcc_host_builder *b, int value, enum rcc_dtype dtype);
/* Stores into a new dense array of `shape`: f32 for floats, so that a pass over memory costs no accuracy. */
struct rcc_view rcc_host_result(struct rcc_host_builder *b, int value, const struct rcc_shape *shape);
void rcc_host_copy(struct rcc_lowering *l, const struct rcc_view *from, const struct rcc_view *to);
struct rcc_view rcc_host_scaled(struct rcc_lowering *l, const struct rcc_view *view, double factor);
/* Copies only if no view can express it. */
struct rcc_view rcc_reshaped(struct rcc_lowering *l, const struct rcc_view *view,
                             const struct rcc_shape *shape);

/* npu_operands.c */
struct rcc_operand_needs {
    enum rcc_dtype dtype;
    bool has_form;
    enum rcc_form form;
    bool needs_finite_padding; /* a matmul multiplies it by zero weights */
    bool may_repeat_rows;
};

enum rcc_conversion { RCC_TO_TILES, RCC_TO_WEIGHTS, RCC_TO_EXPONENT, RCC_TO_SCALED_ROWS, RCC_TO_ROW_SCALES };

/* Where a conversion of `view` is kept for its next user. It has no storage until the conversion is made. */
struct rcc_view *rcc_conversion(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_conversion kind,
                                int64_t variant);
/* True if tasks can address the view, as [.., rows, cols], where it lies. */
bool rcc_is_npu_matrix(const struct rcc_view *view, enum rcc_dtype dtype);
/* The view itself if it meets the needs, otherwise a copy that does. */
struct rcc_view rcc_npu_operand(struct rcc_lowering *l, const struct rcc_view *view,
                                const struct rcc_operand_needs *needs);
/* [.., n, k] as the weight port reads it: packed now if it is constant, otherwise by the host. */
struct rcc_view rcc_npu_weights(struct rcc_lowering *l, const struct rcc_view *view, enum rcc_dtype dtype);

/* int4_terms.c. The longest run of rows of constant weights [.., k, n], starting on any block, over which no
 * sum can leave int16 whatever the features hold. 0 if the weights are not constant. */
int64_t rcc_exact_int4_terms(struct rcc_ctx *ctx, const struct rcc_view *weights);

/* lower_matmul.c */
void rcc_note_row_counts(struct rcc_lowering *l, const struct rcc_graph *graph);
/* a[.., m, k] times b[.., k, n] with equal leading dimensions. The result is exact for integers. Unless
 * `sums_fit`, no partial sum is rounded to fp16. */
struct rcc_view rcc_multiply(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *b,
                             enum rcc_dtype in, enum rcc_dtype out, bool sums_fit);
struct rcc_view rcc_lower_matmul(struct rcc_lowering *l);

/* fit_product.c */
enum rcc_result_needs {
    RCC_ANY_RESULT,
    RCC_HOST_RESULT, /* the host reads it, so fp32 is better where it is as fast */
    RCC_FP32_RESULT,
    RCC_EVERY_DIGIT, /* nor may the operands be rounded to fp16 */
};

struct rcc_float_product {
    struct rcc_view a, b; /* as for rcc_multiply */
    struct rcc_value_extent a_extent, b_extent, c_extent;
    enum rcc_result_needs result;
};

struct rcc_view rcc_multiply_floats(struct rcc_lowering *l, const struct rcc_float_product *p);
static inline enum rcc_result_needs rcc_result_needs_of(const struct rcc_lowering *l)
{
    const struct rcc_placement *placement = &l->placements[l->node->id];
    bool is_f32_output = placement->is_output && l->node->dtype == RCC_F32;
    return placement->is_exact                      ? RCC_EVERY_DIGIT
           : placement->stays_fp32 || is_f32_output ? RCC_FP32_RESULT
                                                    : RCC_ANY_RESULT;
}

/* balance_weights.c. Nothing is filled in unless `view` is of a constant. */
struct rcc_balanced_weights {
    struct rcc_exponents exponents; /* that serve the whole matrix */
    bool has_holes;                 /* a result may have no term from its row's largest activation */
    bool has_faint_weights;         /* which no scales of rows and columns bring into fp16 */
    bool are_few;
    /* If no exponent serves: weights[k][n] * row_scales[k] * column_scales[n] * 2^-top is the matrix. */
    struct rcc_view weights, row_scales, column_scales;
};

struct rcc_balanced_weights rcc_balance_weights(struct rcc_lowering *l, const struct rcc_view *view,
                                                bool left_is_bounded, int top);

/* lower_stream.c. The operands are [.., rows, cols]; `x` is NULL if the stage takes none. */
struct rcc_view rcc_stream(struct rcc_lowering *l, const struct rcc_view *a, const struct rcc_view *x,
                           enum rcc_dtype dtype, const struct rcc_epilogue *stage);
/* NULL if standalone tasks can compute the node without a table, otherwise why not. */
const char *rcc_stream_obstacle(const struct rcc_search *search, const struct rcc_node *node);
/* False if look-up tasks over the node would be too small to be safe. */
bool rcc_fills_table_tasks(const struct rcc_search *search, const struct rcc_node *node);
/* These three are false only where a board file rules out a recipe. The last needs a node with no obstacle.
 */
bool rcc_epilogue_is_allowed(const struct rcc_search *search, enum rcc_dtype dtype,
                             const struct rcc_epilogue *stage);
bool rcc_curve_is_allowed(const struct rcc_search *search, enum rcc_dtype dtype,
                          const struct rcc_curve *curve);
bool rcc_stream_is_allowed(const struct rcc_search *search, const struct rcc_node *node);
struct rcc_view rcc_lower_stream(struct rcc_lowering *l);

/* lower_host.c */
struct rcc_view rcc_lower_host_elementwise(struct rcc_lowering *l, const char *reason);

/* lower_host_matmul.c: as rcc_multiply, in fp32 or exactly. */
struct rcc_view rcc_multiply_on_host(struct rcc_lowering *l, const struct rcc_view *a,
                                     const struct rcc_view *b, enum rcc_dtype in, enum rcc_dtype out,
                                     const char *reason);

/* lower_rows.c */
struct rcc_view rcc_lower_row_op(struct rcc_lowering *l);

/* lower_requant.c. The first marks the nodes that the second, at a quantize, computes in one matmul. */
void rcc_absorb_requantisations(struct rcc_lowering *l);
struct rcc_view rcc_lower_requantisation(struct rcc_lowering *l);

/* lower_pool.c */
struct rcc_view rcc_lower_pool(struct rcc_lowering *l);

/* lower_npu_rows.c */
void rcc_place_softmaxes(struct rcc_lowering *l);
bool rcc_has_softmax_recipes(const struct rcc_search *search);
/* The view has no storage if the node belongs on the host. */
struct rcc_view rcc_try_npu_row_op(struct rcc_lowering *l);

/* lower_shape.c */
/* Concatenates. Where it can, the tasks that wrote the parts are made to write them side by side, and so the
 * parts must not be used again unless `may_move` is false. */
struct rcc_view rcc_join(struct rcc_lowering *l, const struct rcc_view *parts, size_t count, int axis,
                         bool may_move);
struct rcc_view rcc_lower_shape_op(struct rcc_lowering *l);

/* lower_attention.c */
struct rcc_view rcc_lower_attention(struct rcc_lowering *l);

/* lower_state.c */
void rcc_note_caches(struct rcc_lowering *l, const struct rcc_graph *graph);
struct rcc_view rcc_lower_state(struct rcc_lowering *l);
struct rcc_view rcc_lower_update(struct rcc_lowering *l);

/* tied_weights.c */
void rcc_note_tables(struct rcc_lowering *l, const struct rcc_graph *graph);
bool rcc_is_table(const struct rcc_lowering *l, const struct rcc_constant *constant);
/* Points each gather at the packed copy of its table, where a matmul has one. */
void rcc_tie_weights(struct rcc_lowering *l);
