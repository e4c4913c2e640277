/* What the converters of quantised ops share. */
#pragma once

#include "compiler/front/onnx/layers.h"

/* Integers that stand for (values - zero) * scale. The other two broadcast against `values`; `zero` is NULL
 * where the model omits it. */
struct rcc_onnx_quantized {
    struct rcc_node *values, *scale, *zero;
};

/* Refuses the node unless `x` is int8, uint8 or NULL. */
void rcc_onnx_need_bytes(struct rcc_onnx_op *op, const struct rcc_node *x);
void rcc_onnx_need_zero_of_its_type(struct rcc_onnx_op *op, struct rcc_onnx_quantized x);
/* Its one element, with rank 0. NULL gives NULL. */
struct rcc_node *rcc_onnx_single(struct rcc_onnx_op *op, struct rcc_node *x);
/* Whether it is omitted, or known to hold only zeros. */
bool rcc_onnx_is_zero(const struct rcc_node *zero);

/* `dtype` is i8 or u8, and is the type of any `zero`. */
struct rcc_node *rcc_onnx_quantize(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *scale,
                                   struct rcc_node *zero, enum rcc_dtype dtype);
struct rcc_node *rcc_onnx_dequantize(struct rcc_onnx_op *op, struct rcc_onnx_quantized x);
/* DynamicQuantizeLinear. */
struct rcc_onnx_quantized rcc_onnx_quantize_by_range(struct rcc_onnx_op *op, struct rcc_node *x);

/* A list beside a matmul's left operand has a value for each row. */
struct rcc_node *rcc_onnx_per_row(struct rcc_onnx_op *op, struct rcc_node *x);
/* Exact i32 sums of products, with the zero points taken off and the scales ignored. A convolution takes its
 * window from the node, and its weights' zero points are for the tensor or for each filter. */
struct rcc_node *rcc_onnx_matmul_sums(struct rcc_onnx_op *op, struct rcc_onnx_quantized a,
                                      struct rcc_onnx_quantized b);
struct rcc_node *rcc_onnx_conv_sums(struct rcc_onnx_op *op, struct rcc_onnx_quantized x,
                                    struct rcc_onnx_quantized w);
/* Those sums times the scales of both operands, in f32. */
struct rcc_node *rcc_onnx_scale_sums(struct rcc_onnx_op *op, struct rcc_node *sums, struct rcc_node *a_scale,
                                     struct rcc_node *b_scale);
