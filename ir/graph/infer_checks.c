/* The checks that type rules share. */
#include <math.h>

#include "ir/graph/infer_rules.h"

bool rcc_refuse_node(struct rcc_ctx *ctx, const struct rcc_node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *cause = rcc_vformat(&ctx->arena, format, arguments);
    va_end(arguments);
    return rcc_error(ctx, node->loc, "%s '%s': %s", rcc_ops[node->op].name, node->name, cause);
}

struct rcc_shape rcc_without_last(const struct rcc_shape *shape, int count)
{
    struct rcc_shape rest = {0};
    for (; rest.rank < shape->rank - count; rest.rank++)
        rest.dims[rest.rank] = shape->dims[rest.rank];
    return rest;
}

bool rcc_broadcast_shapes(struct rcc_shape a, struct rcc_shape b, struct rcc_shape *out_shape)
{
    *out_shape = (struct rcc_shape){.rank = (int)rcc_max(a.rank, b.rank)};
    for (int place = 1; place <= out_shape->rank; place++) {
        int64_t x = rcc_last_dim(&a, place), y = rcc_last_dim(&b, place);
        if (x != y && x != 1 && y != 1)
            return false;
        out_shape->dims[out_shape->rank - place] = rcc_max(x, y);
    }
    return true;
}

bool rcc_broadcasts_to(const struct rcc_shape *from, const struct rcc_shape *to)
{
    struct rcc_shape both;
    return rcc_broadcast_shapes(*from, *to, &both) && rcc_shape_equal(&both, to);
}

bool rcc_need_float(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x)
{
    if (rcc_holds_floats(x))
        return true;
    rcc_refuse_node(ctx, node, "'%s' is %s, but a float type is needed", x->name, rcc_dtypes[x->dtype].name);
    return rcc_hint(ctx, "convert it with cast(.., to=f16) or dequantize(.., scale)");
}

bool rcc_need_number(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x)
{
    if (x->dtype != RCC_BOOL)
        return true;
    rcc_refuse_node(ctx, node, "'%s' is bool, which has no arithmetic", x->name);
    return rcc_hint(ctx, "convert it with cast(.., to=f16), or select by it with where()");
}

bool rcc_need_integer(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x)
{
    if (!rcc_holds_floats(x) && x->dtype != RCC_BOOL)
        return true;
    rcc_refuse_node(ctx, node, "'%s' is %s, but an integer type is needed", x->name,
                    rcc_dtypes[x->dtype].name);
    return rcc_hint(ctx, "declare it with an integer type, or convert it with cast(.., to=i32)");
}

bool rcc_need_same_type(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *a,
                        const struct rcc_node *b)
{
    if (a->dtype == b->dtype)
        return true;
    rcc_refuse_node(ctx, node, "'%s' is %s but '%s' is %s", a->name, rcc_dtypes[a->dtype].name, b->name,
                    rcc_dtypes[b->dtype].name);
    bool convert_b = rcc_holds_floats(a) != rcc_holds_floats(b)
                         ? rcc_holds_floats(a)
                         : rcc_dtypes[a->dtype].bits >= rcc_dtypes[b->dtype].bits;
    return rcc_hint(ctx, "%sgive both one type, as with cast(%s, to=%s)",
                    node->op == RCC_OP_MATMUL ? "the hardware has no mixed-width matmul; " : "",
                    (convert_b ? b : a)->name, rcc_dtypes[(convert_b ? a : b)->dtype].name);
}

bool rcc_need_rank(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x, int least,
                   const char *form)
{
    return x->shape.rank >= least ||
           rcc_refuse_node(ctx, node, "'%s' is %s, but it must be %s", x->name, RCC_TYPE_OF(x), form);
}

bool rcc_need_finite(struct rcc_ctx *ctx, const struct rcc_node *node, const char *name, double value)
{
    return isfinite(value) || rcc_refuse_node(ctx, node, "%s is %g, but it must be finite", name, value);
}

bool rcc_resolve_axis(struct rcc_ctx *ctx, const struct rcc_node *node, int *axis)
{
    const struct rcc_node *x = node->inputs[0];
    int rank = x->shape.rank;
    if (*axis >= -rank && *axis < rank) {
        *axis += *axis < 0 ? rank : 0;
        return true;
    }
    rcc_refuse_node(ctx, node, "'%s' is %s, which has no axis %d", x->name, RCC_TYPE_OF(x), *axis);
    return rank && rcc_hint(ctx, "its axes are 0 to %d, or %d to -1 from the end", rank - 1, -rank);
}

bool rcc_broadcast_inputs(struct rcc_ctx *ctx, struct rcc_node *node)
{
    for (int i = 1; i < node->input_count; i++) {
        for (int j = 0; j < i; j++) {
            const struct rcc_node *a = node->inputs[j], *b = node->inputs[i];
            struct rcc_shape both;
            if (rcc_broadcast_shapes(a->shape, b->shape, &both))
                continue;
            rcc_refuse_node(ctx, node, "'%s' is %s and '%s' is %s, which do not broadcast", a->name,
                            RCC_TYPE_OF(a), b->name, RCC_TYPE_OF(b));
            return rcc_hint(
                ctx, "counted from the last axis, sizes must be equal or 1; reshape one to line them up");
        }
        rcc_broadcast_shapes(node->shape, node->inputs[i]->shape, &node->shape);
    }
    return true;
}
