/* What the interpreter's ops share. */
#pragma once

#include <math.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "ir/graph/integers.h"
#include "ir/graph/scalars.h"

/* One node to evaluate. */
struct rcc_evaluation {
    struct rcc_ctx *ctx;
    const struct rcc_node *node;
    const struct rcc_reference_value *in; /* one for each operand */
    struct rcc_reference_value out;       /* allocated and zeroed */
    int64_t count;                        /* elements of `out` */
};

/* Each fills `out`, or returns false after reporting. */
bool rcc_evaluate_node(const struct rcc_evaluation *e);
bool rcc_evaluate_matmul(const struct rcc_evaluation *e);
bool rcc_evaluate_attention(const struct rcc_evaluation *e);
bool rcc_evaluate_scalars(const struct rcc_evaluation *e);
bool rcc_evaluate_where(const struct rcc_evaluation *e);
bool rcc_evaluate_word(const struct rcc_evaluation *e);
bool rcc_evaluate_cast(const struct rcc_evaluation *e);
bool rcc_evaluate_quantize(const struct rcc_evaluation *e);
bool rcc_evaluate_dequantize(const struct rcc_evaluation *e);
bool rcc_evaluate_bounded_steps(const struct rcc_evaluation *e);
bool rcc_evaluate_softmax(const struct rcc_evaluation *e);
bool rcc_evaluate_norm(const struct rcc_evaluation *e);
bool rcc_evaluate_reduction(const struct rcc_evaluation *e);
bool rcc_evaluate_argmax(const struct rcc_evaluation *e);
bool rcc_evaluate_top_places(const struct rcc_evaluation *e);
bool rcc_evaluate_suppress(const struct rcc_evaluation *e);
bool rcc_evaluate_bounded(const struct rcc_evaluation *e);
bool rcc_evaluate_scatter(const struct rcc_evaluation *e);
bool rcc_evaluate_reshape(const struct rcc_evaluation *e);
bool rcc_evaluate_expand(const struct rcc_evaluation *e);
bool rcc_evaluate_transpose(const struct rcc_evaluation *e);
bool rcc_evaluate_slice(const struct rcc_evaluation *e);
bool rcc_evaluate_concat(const struct rcc_evaluation *e);
bool rcc_evaluate_gather(const struct rcc_evaluation *e);
bool rcc_evaluate_update(const struct rcc_evaluation *e);
bool rcc_evaluate_pool(const struct rcc_evaluation *e);
bool rcc_evaluate_conv(const struct rcc_evaluation *e);
bool rcc_evaluate_conv_transpose(const struct rcc_evaluation *e);
bool rcc_evaluate_resize(const struct rcc_evaluation *e);

/* An integer product by way of `on_reals`, the evaluator of its op for floats. */
bool rcc_evaluate_offset_product(const struct rcc_evaluation *e,
                                 bool (*on_reals)(const struct rcc_evaluation *e));

/* A matmul as a batch of [m, k] by [k, n]. A vector is one row on the left and one column on the right. */
struct rcc_matmul_sizes {
    int64_t m, k, n;
    struct rcc_shape a_batch, b_batch, batch;
};

struct rcc_matmul_sizes rcc_matmul_sizes_of(const struct rcc_node *node);

/* out += a @ b, for dense [m, k] and [k, n]. */
void rcc_reference_multiply(const double *a, const double *b, double *out, int64_t m, int64_t k, int64_t n);

/* Zeroed elements from the heap, or NULL after reporting at `node`. */
void *rcc_reference_allocate(struct rcc_ctx *ctx, const struct rcc_node *node, int64_t count);

/* In place, on `count` values that lie `stride` apart. */
void rcc_reference_softmax(double *row, int64_t count, int64_t stride);

/* A shape seen as [outer, length, inner] around one of its axes. */
struct rcc_axis_split {
    int64_t outer, length, inner;
};

static inline struct rcc_axis_split rcc_split_at_axis(const struct rcc_shape *shape, int axis)
{
    struct rcc_axis_split split = {1, shape->dims[axis], 1};
    for (int i = 0; i < axis; i++)
        split.outer *= shape->dims[i];
    for (int i = axis + 1; i < shape->rank; i++)
        split.inner *= shape->dims[i];
    return split;
}

/* There are outer * inner rows, whose elements lie `inner` apart. */
static inline int64_t rcc_row_start(struct rcc_axis_split split, int64_t row)
{
    return row / split.inner * split.length * split.inner + row % split.inner;
}

/* The element of an array of shape `from` that broadcasts to element `index` of shape `to`. */
static inline int64_t rcc_broadcast_index(const struct rcc_shape *from, const struct rcc_shape *to,
                                          int64_t index)
{
    int64_t source = 0, stride = 1;
    for (int place = 1; place <= from->rank; place++) {
        int64_t size = from->dims[from->rank - place], full = to->dims[to->rank - place];
        if (size > 1)
            source += index % full * stride;
        index /= full;
        stride *= size;
    }
    return source;
}

/* The element of an operand that broadcasts to element `index` of the result. */
static inline int64_t rcc_operand_index(const struct rcc_evaluation *e, int operand, int64_t index)
{
    const struct rcc_shape *shape = &e->node->inputs[operand]->shape;
    return rcc_shape_elements(shape) == e->count ? index : rcc_broadcast_index(shape, &e->node->shape, index);
}

static inline void rcc_copy_element(const struct rcc_reference_value *to, int64_t to_index,
                                    const struct rcc_reference_value *from, int64_t from_index)
{
    if (to->reals)
        to->reals[to_index] = from->reals[from_index];
    else
        to->integers[to_index] = from->integers[from_index];
}
