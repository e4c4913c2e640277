/* The type rules of matmul and attention. */
#include <inttypes.h>

#include "ir/graph/infer_rules.h"
#include "ir/graph/integers.h"

static bool infer_matmul_type(struct rcc_ctx *ctx, struct rcc_node *node)
{
    static const struct {
        unsigned types;
        const char *text;
    } results[RCC_DTYPE_COUNT] = {
        [RCC_F16] = {1U << RCC_F16 | 1U << RCC_F32, "f16 or f32"},
        [RCC_F32] = {1U << RCC_F32 | 1U << RCC_F16, "f32 or f16"},
        [RCC_BF16] = {1U << RCC_F32, "f32"},
        [RCC_I8] = {1U << RCC_I32 | 1U << RCC_I16 | 1U << RCC_I8, "i32, i16 or i8"},
        [RCC_I4] = {1U << RCC_I32 | 1U << RCC_I16, "i32 or i16"},
        [RCC_I16] = {1U << RCC_I32, "i32"},
    };
    const char *given = rcc_dtypes[node->dtype].name;
    if (!results[node->dtype].types) {
        rcc_refuse_node(ctx, node, "there is no product of %s operands", given);
        return rcc_hint(ctx, "cast them to f16, f32, bf16, i4, i8 or i16");
    }
    if (!(results[node->dtype].types >> node->attrs.dtype & 1)) {
        rcc_refuse_node(ctx, node, "%s operands cannot give %s", given, rcc_dtypes[node->attrs.dtype].name);
        return rcc_hint(ctx, "out= may be %s; cast the result for any other type", results[node->dtype].text);
    }
    node->dtype = node->attrs.dtype;
    return true;
}

bool rcc_infer_matmul(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *a = node->inputs[0], *b = node->inputs[1];
    if (!rcc_need_same_type(ctx, node, a, b) || !infer_matmul_type(ctx, node) ||
        !rcc_need_rank(ctx, node, a, 1, "at least a vector") ||
        !rcc_need_rank(ctx, node, b, 1, "at least a vector"))
        return false;

    int64_t columns = rcc_last_dim(&a->shape, 1), rows = rcc_last_dim(&b->shape, b->shape.rank > 1 ? 2 : 1);
    if (columns != rows) {
        rcc_refuse_node(ctx, node, "'%s' has %" PRId64 " columns but '%s' has %" PRId64 " rows", a->name,
                        columns, b->name, rows);
        if (b->shape.rank == 2 && b->shape.dims[1] == columns)
            return rcc_hint(ctx, "if '%s' is stored as [N, K], use transpose(%s)", b->name, b->name);
        return rcc_hint(ctx, "they are %s and %s; a product takes [.., M, K] and [.., K, N]", RCC_TYPE_OF(a),
                        RCC_TYPE_OF(b));
    }
    if (!rcc_broadcast_shapes(rcc_without_last(&a->shape, 2), rcc_without_last(&b->shape, 2), &node->shape))
        return rcc_refuse_node(ctx, node, "the batch axes of '%s', %s, and '%s', %s, do not broadcast",
                               a->name, RCC_TYPE_OF(a), b->name, RCC_TYPE_OF(b));
    if (a->shape.rank > 1)
        node->shape.dims[node->shape.rank++] = rcc_last_dim(&a->shape, 2);
    if (b->shape.rank > 1)
        node->shape.dims[node->shape.rank++] = rcc_last_dim(&b->shape, 1);
    if (rcc_is_offset_product(node) && (a->dtype != RCC_I8 || node->dtype != RCC_I32 || b->shape.rank < 2)) {
        rcc_refuse_node(ctx, node,
                        "only a product of i8 values by a matrix, giving i32, takes a bias or zero points");
        return rcc_hint(ctx, "add a bias with +");
    }
    return rcc_check_zero_point(ctx, node) && rcc_check_offsets(ctx, node, rcc_last_dim(&b->shape, 1));
}

static bool check_mask(struct rcc_ctx *ctx, const struct rcc_node *node, int64_t keys)
{
    const struct rcc_node *mask = node->inputs[3];
    if (!rcc_holds_floats(mask) && mask->dtype != RCC_BOOL) {
        rcc_refuse_node(ctx, node, "the mask '%s' is %s", mask->name, rcc_dtypes[mask->dtype].name);
        return rcc_hint(
            ctx,
            "a float mask is added to the scores, and in a bool mask true attends; cast it to one of them");
    }
    struct rcc_shape scores = node->shape;
    scores.dims[scores.rank - 1] = keys;
    return rcc_broadcasts_to(&mask->shape, &scores) ||
           rcc_refuse_node(ctx, node, "the mask '%s' is %s, which does not broadcast to the scores, %s",
                           mask->name, RCC_TYPE_OF(mask), rcc_type_text(node->dtype, &scores).text);
}

bool rcc_infer_attention(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *q = node->inputs[0], *k = node->inputs[1], *v = node->inputs[2];
    struct rcc_shape batch = rcc_without_last(&q->shape, 3);
    if (!rcc_need_float(ctx, node, q) || !rcc_need_finite(ctx, node, "scale", node->attrs.scale))
        return false;
    for (int i = 0; i < 3; i++) {
        const struct rcc_node *x = node->inputs[i];
        if (!rcc_need_same_type(ctx, node, q, x) ||
            !rcc_need_rank(ctx, node, x, 3, "[.., heads, tokens, width]"))
            return false;
        struct rcc_shape own = rcc_without_last(&x->shape, 3);
        if (!rcc_shape_equal(&own, &batch))
            return rcc_refuse_node(ctx, node,
                                   "'%s' is %s and '%s' is %s, but the axes before the heads must be equal",
                                   q->name, RCC_TYPE_OF(q), x->name, RCC_TYPE_OF(x));
    }
    int64_t keys = rcc_last_dim(&k->shape, 2);
    if (rcc_last_dim(&q->shape, 1) != rcc_last_dim(&k->shape, 1))
        return rcc_refuse_node(ctx, node,
                               "'%s' is %s and '%s' is %s, but queries and keys must have one width", q->name,
                               RCC_TYPE_OF(q), k->name, RCC_TYPE_OF(k));
    if (keys != rcc_last_dim(&v->shape, 2) || rcc_last_dim(&k->shape, 3) != rcc_last_dim(&v->shape, 3))
        return rcc_refuse_node(
            ctx, node, "'%s' is %s and '%s' is %s, but keys and values must have the same heads and tokens",
            k->name, RCC_TYPE_OF(k), v->name, RCC_TYPE_OF(v));
    if (rcc_last_dim(&q->shape, 3) % rcc_last_dim(&k->shape, 3))
        return rcc_refuse_node(
            ctx, node, "'%s' has %" PRId64 " heads, which is not a multiple of the %" PRId64 " of '%s'",
            q->name, rcc_last_dim(&q->shape, 3), rcc_last_dim(&k->shape, 3), k->name);
    node->shape.dims[node->shape.rank - 1] = rcc_last_dim(&v->shape, 1);
    return node->input_count < 4 || check_mask(ctx, node, keys);
}
