/* Shorthand for converters that write an op out as a formula. A NULL operand gives NULL. */
#pragma once

#include "compiler/front/onnx/importer.h"

/* A number in the type of `like`. */
static inline struct rcc_node *rcc_onnx_number_like(struct rcc_onnx_op *op, const struct rcc_node *like,
                                                    double number)
{
    return like ? rcc_onnx_scalar(op, like->dtype, number) : NULL;
}

/* kind(x, number) */
static inline struct rcc_node *rcc_onnx_with_number(struct rcc_onnx_op *op, enum rcc_op kind,
                                                    struct rcc_node *x, double number)
{
    return rcc_onnx_binary(op, kind, x, rcc_onnx_number_like(op, x, number));
}

/* kind(number, x) */
static inline struct rcc_node *rcc_onnx_number_with(struct rcc_onnx_op *op, enum rcc_op kind, double number,
                                                    struct rcc_node *x)
{
    return rcc_onnx_binary(op, kind, rcc_onnx_number_like(op, x, number), x);
}

/* For formulas whose parts need more range than their result. A cast from f32 to f32 keeps the elementwise
 * ops behind it in fp32. Integers are left as they are. */
static inline struct rcc_node *rcc_onnx_in_fp32(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (!x || !rcc_dtypes[x->dtype].is_float)
        return x;
    x = rcc_onnx_cast(op, x, RCC_F32);
    return rcc_onnx_add(op, RCC_OP_CAST, &x, 1, &(struct rcc_attrs){.dtype = RCC_F32});
}

/* Refuses the node, and gives false, unless `x` holds floats. */
static inline bool rcc_onnx_need_floats(struct rcc_onnx_op *op, const struct rcc_node *x)
{
    return x && (rcc_dtypes[x->dtype].is_float || rcc_onnx_refuse(op, "'%s' must hold floats", x->name));
}

/* Reverses the order of values, and is its own inverse. The least integer has no negation. */
static inline struct rcc_node *rcc_onnx_mirrored(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return x && rcc_dtypes[x->dtype].is_float ? rcc_onnx_unary(op, RCC_OP_NEG, x)
                                              : rcc_onnx_number_with(op, RCC_OP_SUB, -1, x);
}

struct rcc_node *rcc_onnx_log1p(struct rcc_onnx_op *op, struct rcc_node *x);
struct rcc_node *rcc_onnx_log_softmax(struct rcc_onnx_op *op, struct rcc_node *x, int axis);

/* The converter of an op that is the graph op in its row's `variant`, on the same operands. */
void rcc_onnx_convert_same(struct rcc_onnx_op *op);
