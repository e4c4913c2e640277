/* Which places along a node's axes are real, and which are filler.
 *
 * While a graph that has `lengths` is read, rcc_graph_add gives each node its axes. It also sees to all that
 * concerns positions: an index or a slice that counts from the end, or that runs along merged axes. Keeping
 * the filler's values out of the real ones is left to compiler/buckets. Rewritten graphs have no lengths. */
#pragma once

#include "ir/graph/graph.h"

enum { RCC_MAX_FACTORS = 4 };

/* A place on the axis is a number with one digit for each factor, the first being the highest. It is real if
 * every digit is below its factor's length. So one factor means that the filler comes last, and [B, T] merged
 * into one axis has two. Only the first of several can be fixed. An axis without filler has none. */
struct rcc_axis_form {
    int count;
    struct rcc_length factors[RCC_MAX_FACTORS];
};

/* The true sizes of a tensor. */
struct rcc_sizes {
    int rank;
    struct rcc_length of[RCC_MAX_RANK];
};

static inline struct rcc_axis_form rcc_axis_of(const struct rcc_node *node, int axis)
{
    return node->axes ? node->axes[axis] : (struct rcc_axis_form){0};
}

static inline bool rcc_has_filler(const struct rcc_node *node, int axis)
{
    return node->axes && node->axes[axis].count;
}

/* The dimensions that an axis follows, and those that any axis of the node, or its `length`, does. */
uint64_t rcc_axis_dims(const struct rcc_node *node, int axis);
uint64_t rcc_node_dims(const struct rcc_node *node);

/* The count of real places. */
struct rcc_length rcc_length_of(const struct rcc_graph *graph, const struct rcc_node *node, int axis);
struct rcc_sizes rcc_sizes_of(const struct rcc_graph *graph, const struct rcc_node *node);
/* Of the axes from `first` to before `end`. */
struct rcc_length rcc_sizes_product(const struct rcc_graph *graph, const struct rcc_sizes *sizes, int first,
                                    int end);
struct rcc_sizes rcc_fixed_sizes(const struct rcc_shape *shape);
struct rcc_shape rcc_compiled_shape(const struct rcc_sizes *sizes);

/* For an input or a constant that was just added, whose filler comes last. Returns `node`, which may be NULL.
 */
struct rcc_node *rcc_give_sizes(const struct rcc_graph *graph, struct rcc_node *node,
                                const struct rcc_sizes *sizes);

/* Adds nodes for a front end or a pass. As with rcc_graph_add, a NULL operand gives NULL. */
struct rcc_builder {
    struct rcc_ctx *ctx;
    struct rcc_graph *graph;
    const char *name; /* of the result; other nodes are named after it */
    struct rcc_loc loc;
};

/* An i64 of rank 0: RCC_OP_LENGTH, or a constant if the length is fixed. */
struct rcc_node *rcc_add_length(const struct rcc_builder *b, struct rcc_length length);
/* i64[count]: start, start + step, .. Its filler is any numbers. */
struct rcc_node *rcc_add_range(const struct rcc_builder *b, struct rcc_length start, struct rcc_length count,
                               int64_t step);
/* With plain numbers, a reshape may merge axes and split them where they were merged, an expand adds fixed
 * sizes, and a slice along an axis with filler makes it exact. These three take lengths. */
struct rcc_node *rcc_add_reshape(const struct rcc_builder *b, struct rcc_node *x,
                                 const struct rcc_sizes *sizes);
struct rcc_node *rcc_add_expand(const struct rcc_builder *b, struct rcc_node *x,
                                const struct rcc_sizes *sizes);
/* Elements start, start + step, .. of `axis`, which all lie inside it: `count` of them. */
struct rcc_node *rcc_add_slice(const struct rcc_builder *b, struct rcc_node *x, int axis,
                               struct rcc_length start, struct rcc_length count, int64_t step);

struct rcc_taken {
    struct rcc_length start, count;
    int64_t step;
};

/* What Python's [start:end:step] takes of an axis of `size`, which is compiled as at least 1. */
struct rcc_taken rcc_slice_span(const struct rcc_graph *graph, struct rcc_length size,
                                struct rcc_length start, struct rcc_length end, int64_t step,
                                const char *who);

/* `x` itself if the axis has at most one factor. */
struct rcc_node *rcc_move_filler_last(const struct rcc_builder *b, struct rcc_node *x, int axis);

bool rcc_has_axes_rule(enum rcc_op op);

/* A concat's filler comes last. Where an operand but the last has filler along the axis, that takes more than
 * laying them side by side. `joined` is them side by side, in b->graph; `concat` is the node of `read`, the
 * graph with lengths. Returns `joined`, or a gather from it. */
struct rcc_node *rcc_close_gaps(const struct rcc_builder *b, const struct rcc_graph *read,
                                const struct rcc_node *concat, struct rcc_node *joined);

/* Whether a bool is made from a length of the run, as a mask of filler is. */
bool rcc_reads_length(const struct rcc_node *mask);
