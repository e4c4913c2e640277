/* The converters that layers.c lists, and what they share. */
#pragma once

#include "compiler/front/onnx/importer.h"

enum {
    RCC_ONNX_FIRST_SIDE = 2, /* the axis after batches and channels */
    RCC_ONNX_MAX_SIDES = 3,
};

void rcc_onnx_matmul(struct rcc_onnx_op *op);
void rcc_onnx_gemm(struct rcc_onnx_op *op);
void rcc_onnx_conv(struct rcc_onnx_op *op);
void rcc_onnx_conv_transpose(struct rcc_onnx_op *op);
/* Its variant is true for Upsample. */
void rcc_onnx_resize(struct rcc_onnx_op *op);
void rcc_onnx_pool(struct rcc_onnx_op *op);
void rcc_onnx_global_pool(struct rcc_onnx_op *op);
void rcc_onnx_lp_pool(struct rcc_onnx_op *op);
void rcc_onnx_global_lp_pool(struct rcc_onnx_op *op);
void rcc_onnx_einsum(struct rcc_onnx_op *op);
void rcc_onnx_group_norm(struct rcc_onnx_op *op);
void rcc_onnx_local_response_norm(struct rcc_onnx_op *op);
void rcc_onnx_row_norm(struct rcc_onnx_op *op);
void rcc_onnx_batch_norm(struct rcc_onnx_op *op);
void rcc_onnx_instance_norm(struct rcc_onnx_op *op);
void rcc_onnx_lp_norm(struct rcc_onnx_op *op);
void rcc_onnx_attention(struct rcc_onnx_op *op);
void rcc_onnx_rotary_embedding(struct rcc_onnx_op *op);

/* The product of dimensions [first, end). */
int64_t rcc_onnx_span(const struct rcc_shape *shape, int first, int end);
/* Refuses the node, and gives false, if `x` has too few or too many axes. */
bool rcc_onnx_need_rank(struct rcc_onnx_op *op, const struct rcc_node *x, int least, int most);

/* As MatMul. */
struct rcc_node *rcc_onnx_product(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b);
struct rcc_node *rcc_onnx_swap_axes(struct rcc_onnx_op *op, struct rcc_node *x, int axis, int other_axis);
/* The reduced axis stays, with size 1. */
struct rcc_node *rcc_onnx_reduce_axis(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x, int axis);
/* One value, or one for each index of `axis`, shaped to broadcast against `x`. NULL gives NULL. */
struct rcc_node *rcc_onnx_along_axis(struct rcc_onnx_op *op, struct rcc_node *values,
                                     const struct rcc_node *x, int64_t axis);

/* ONNX slides over up to three axes. Each is taken alone, as the height of a window one pixel wide. */
struct rcc_onnx_side {
    int64_t length; /* of the input */
    struct rcc_window window;
    int64_t count;      /* of windows */
    int64_t overhang;   /* how far the last window reaches past the input; not negative */
    int64_t output_pad; /* of a transposed window, which has neither of those two */
    uint64_t dims;      /* that the length follows */
};

struct rcc_onnx_sides {
    int rank;
    struct rcc_onnx_side sides[RCC_ONNX_MAX_SIDES];
};

/* Reads kernel_shape, strides, dilations, pads and auto_pad. `weights` gives a convolution's size, and
 * is NULL for a pool. Returns false after refusing. */
bool rcc_onnx_read_window(struct rcc_onnx_op *op, const struct rcc_node *x, const struct rcc_node *weights,
                          bool rounds_up, struct rcc_onnx_sides *out_axes);
/* The same for ConvTranspose, with its output_padding and output_shape. */
bool rcc_onnx_read_transposed_window(struct rcc_onnx_op *op, const struct rcc_node *x,
                                     const struct rcc_node *weights, struct rcc_onnx_sides *out_axes);
/* The same for Col2Im, whose operands give the sizes. */
bool rcc_onnx_read_blocks(struct rcc_onnx_op *op, const struct rcc_shape *image,
                          const struct rcc_shape *block, struct rcc_onnx_sides *out_axes);
/* Splits `axis` into the taps and the windows, in that order. */
struct rcc_node *rcc_onnx_stack_taps(struct rcc_onnx_op *op, struct rcc_node *x, int axis,
                                     const struct rcc_onnx_side *side, struct rcc_node *fill);

struct rcc_onnx_conv {
    enum rcc_op kind;
    struct rcc_node *x, *weights, *bias; /* the bias may be NULL */
    int64_t zero;
};

/* A graph convolution over any of ONNX's ranks, with the node's `group`. */
struct rcc_node *rcc_onnx_convolve(struct rcc_onnx_op *op, struct rcc_onnx_conv conv,
                                   const struct rcc_onnx_sides *axes);
