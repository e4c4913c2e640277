/* The type rules that ops.def names, and what they share. Each check returns false after reporting. */
#pragma once

#include "ir/graph/graph.h"

/* A rule starts from the type and shape of the first operand. */
typedef bool rcc_type_rule(struct rcc_ctx *ctx, struct rcc_node *node);

rcc_type_rule rcc_infer_arithmetic, rcc_infer_attention, rcc_infer_cast, rcc_infer_clip, rcc_infer_comparison,
    rcc_infer_concat, rcc_infer_connective, rcc_infer_conv, rcc_infer_conv_transpose, rcc_infer_curve,
    rcc_infer_expand, rcc_infer_gather, rcc_infer_int_pair, rcc_infer_isnan, rcc_infer_matmul, rcc_infer_norm,
    rcc_infer_pool, rcc_infer_reduction, rcc_infer_requantize, rcc_infer_reshape, rcc_infer_resize,
    rcc_infer_scaling, rcc_infer_slice, rcc_infer_softmax, rcc_infer_transpose, rcc_infer_update,
    rcc_infer_where, rcc_infer_word;
rcc_type_rule rcc_infer_bounded, rcc_infer_cell, rcc_infer_scatter, rcc_infer_suppress, rcc_infer_top_places;

#define RCC_TYPE_OF(node) rcc_type_text((node)->dtype, &(node)->shape).text

static inline bool rcc_holds_floats(const struct rcc_node *x)
{
    return rcc_dtypes[x->dtype].is_float;
}

bool RCC_PRINTF(3) rcc_refuse_node(struct rcc_ctx *ctx, const struct rcc_node *node, const char *format, ...);
struct rcc_shape rcc_without_last(const struct rcc_shape *shape, int count);
bool rcc_broadcast_shapes(struct rcc_shape a, struct rcc_shape b, struct rcc_shape *out_shape);
bool rcc_broadcasts_to(const struct rcc_shape *from, const struct rcc_shape *to);
bool rcc_need_float(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x);
bool rcc_need_number(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x);
bool rcc_need_integer(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x);
bool rcc_need_same_type(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *a,
                        const struct rcc_node *b);
bool rcc_need_rank(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x, int least,
                   const char *form);
bool rcc_need_finite(struct rcc_ctx *ctx, const struct rcc_node *node, const char *name, double value);
bool rcc_resolve_axis(struct rcc_ctx *ctx, const struct rcc_node *node, int *axis);
bool rcc_check_zero_point(struct rcc_ctx *ctx, const struct rcc_node *node);
bool rcc_check_offsets(struct rcc_ctx *ctx, const struct rcc_node *node, int64_t count);
bool rcc_broadcast_inputs(struct rcc_ctx *ctx, struct rcc_node *node);
