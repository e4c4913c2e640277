/* What the files of the integer rewrite share. Calibration, which writes what it takes, uses some too.
 *
 * Every old node is copied, and what is known of it in integers is noted. At a quantize, rcc_on_grid works
 * back from there to build the i8 value. The float copies that nothing reads are dropped afterwards. */
#pragma once

#include "compiler/quantize/integer.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/graph/integers.h"

/* No search goes back through more nodes than this. */
enum { RCC_FARTHEST_OPERAND = 48 };

/* The longest side of a depthwise int8 window that boards have run. The host takes larger averages. */
enum { RCC_LONGEST_AVERAGE = 5 };

/* The i8 value q stands for (q - zero) * scale. */
struct rcc_grid {
    double scale;
    int64_t zero;
};

/* integer_grids.c: these ask only the graph that the node is in. */

static inline bool rcc_is_byte(enum rcc_dtype dtype)
{
    return dtype == RCC_I8 || dtype == RCC_U8;
}

bool rcc_has_dequantize(const struct rcc_graph *graph);
/* One value for each place along `axis` of `shape`, or NULL unless the node is fixed, finite, and varies
 * along no other axis as it broadcasts. With a negative axis there is one value, which all must have. */
double *rcc_values_along(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_shape *shape,
                         int axis);
/* The same for the zero points of a quantize or dequantize of bytes, as i8. */
double *rcc_zeros_along(struct rcc_ctx *ctx, const struct rcc_node *node, int axis);
/* Whether the node is a quantize or dequantize of bytes with one positive scale and one zero point. */
bool rcc_grid_of(struct rcc_ctx *ctx, const struct rcc_node *node, struct rcc_grid *out_grid);
/* Whether it is a ReLU or a clip. The bounds of any other op are infinite. */
bool rcc_clamp_of(const struct rcc_node *node, double *out_low, double *out_high);
/* Whether each element is one of its operands', chosen in a way that no rising function of them changes. */
bool rcc_picks_elements(const struct rcc_node *node);
/* If the node adds, subtracts, multiplies or divides by a fixed number or list: the place of its other
 * operand, which has its shape. Otherwise -1. */
int rcc_shifted_operand(struct rcc_ctx *ctx, const struct rcc_node *node);
/* Whether it is an average that a depthwise convolution may take. */
bool rcc_is_short_average(const struct rcc_node *node);
/* Whether it is views of a fixed number, or of a constant whose elements are all equal. */
bool rcc_is_filled(struct rcc_ctx *ctx, const struct rcc_node *node, double *out_value);
/* Whether the node is a dequantize, or views of one. */
bool rcc_is_dequantized(const struct rcc_node *node);

static inline int rcc_picked_operands(const struct rcc_node *node)
{
    return node->op == RCC_OP_CONCAT ? node->input_count : 1;
}

static inline double rcc_value_on(struct rcc_grid grid, int64_t step)
{
    return (double)(step - grid.zero) * grid.scale;
}

/* Of an old node. The nodes here are new ones of type i8, with its shape. */
struct rcc_known_integers {
    struct rcc_node *bytes; /* the value itself: exactly, and on `grid` if it is a float */
    struct rcc_grid grid;
    bool is_made; /* an i8 or u8 value whose copy is made from `bytes`, and not the other way round */
    struct rcc_node *root; /* a float that is a function of this alone */
    const double *curve;   /* that function, indexed as a table is */
};

struct rcc_integer_rewrite {
    bool optimise;
    struct rcc_known_integers *known; /* by old id */
    struct rcc_map built;             /* by old id and target */
    struct rcc_map reasons;           /* by name: why that product would stay in floats */
};

static inline struct rcc_known_integers *rcc_known_of(const struct rcc_rewrite *r, const struct rcc_node *old)
{
    return &((struct rcc_integer_rewrite *)r->state)->known[old->id];
}

/* What a value is wanted as. */
struct rcc_wanted_steps {
    struct rcc_grid grid;
    double min, max;
};

/* integer_values.c */

/* An old i8 or u8 node as i8. */
struct rcc_node *rcc_bytes_of(struct rcc_rewrite *r, const struct rcc_node *old);
/* A new i8 value as u8, or the reverse. */
struct rcc_node *rcc_as_other_bytes(struct rcc_rewrite *r, struct rcc_node *x);
/* Notes what is known of r->node, which is no quantize. */
void rcc_note_integers(struct rcc_rewrite *r);
/* The op of `old`, for which rcc_picks_elements holds, with these in place of its picked operands. */
struct rcc_node *rcc_picked_from(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_node **parts);
/* A new constant, converted from `values`. */
struct rcc_node *rcc_listed(struct rcc_rewrite *r, enum rcc_dtype dtype, struct rcc_shape shape,
                            const double *values);
/* Adds no node if `x` has the type. */
struct rcc_node *rcc_cast_to(struct rcc_rewrite *r, struct rcc_node *x, enum rcc_dtype dtype);
struct rcc_node *rcc_add_pair(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *a, struct rcc_node *b,
                              const struct rcc_attrs *attrs);

static inline struct rcc_node *rcc_number(struct rcc_rewrite *r, enum rcc_dtype dtype, double value)
{
    return rcc_listed(r, dtype, (struct rcc_shape){0}, &value);
}

static inline struct rcc_attrs rcc_attrs_giving(struct rcc_wanted_steps wanted)
{
    return (struct rcc_attrs){.out_zero = wanted.grid.zero, .min = wanted.min, .max = wanted.max};
}

/* integer_steps.c. The old float node, quantised by integer ops; NULL if they cannot compute it. */
struct rcc_node *rcc_on_grid(struct rcc_rewrite *r, const struct rcc_node *old, struct rcc_grid grid);

/* integer_products.c. Each gives NULL if it does not apply. */

/* The old node as a product and a requantize. `divisor` is NULL, or an old node that first divides it. */
struct rcc_node *rcc_requantized_sums(struct rcc_rewrite *r, const struct rcc_node *old,
                                      const struct rcc_node *divisor, struct rcc_wanted_steps wanted);
/* r->node, a float product, as a dequantize of integer sums. */
struct rcc_node *rcc_dequantized_sums(struct rcc_rewrite *r);

/* integer_sums.c. Why r->node, a float product, is in floats if its copy is used. */
const char *rcc_reason_for_floats(struct rcc_rewrite *r);
