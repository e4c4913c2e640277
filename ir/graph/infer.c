#include "ir/graph/infer.h"

#include <inttypes.h>
#include <math.h>

#include "ir/base/numbers.h"
#include "ir/graph/integers.h"

#define TYPE_OF(node) rcc_type_text((node)->dtype, &(node)->shape).text

static bool RCC_PRINTF(3) refuse(struct rcc_ctx *ctx, const struct rcc_node *node, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *cause = rcc_vformat(&ctx->arena, format, arguments);
    va_end(arguments);
    return rcc_error(ctx, node->loc, "%s '%s': %s", rcc_ops[node->op].name, node->name, cause);
}

/* 1 is the last axis. An axis that the shape lacks has size 1, as in broadcasting. */
static int64_t from_end(const struct rcc_shape *shape, int place)
{
    return place <= shape->rank ? shape->dims[shape->rank - place] : 1;
}

static struct rcc_shape without_last(const struct rcc_shape *shape, int count)
{
    struct rcc_shape rest = {0};
    for (; rest.rank < shape->rank - count; rest.rank++)
        rest.dims[rest.rank] = shape->dims[rest.rank];
    return rest;
}

static bool broadcast(struct rcc_shape a, struct rcc_shape b, struct rcc_shape *out_shape)
{
    *out_shape = (struct rcc_shape){.rank = (int)rcc_max(a.rank, b.rank)};
    for (int place = 1; place <= out_shape->rank; place++) {
        int64_t x = from_end(&a, place), y = from_end(&b, place);
        if (x != y && x != 1 && y != 1)
            return false;
        out_shape->dims[out_shape->rank - place] = rcc_max(x, y);
    }
    return true;
}

static bool broadcasts_to(const struct rcc_shape *from, const struct rcc_shape *to)
{
    struct rcc_shape both;
    return broadcast(*from, *to, &both) && rcc_shape_equal(&both, to);
}

static bool is_float(const struct rcc_node *x)
{
    return rcc_dtypes[x->dtype].is_float;
}

static bool need_float(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x)
{
    if (is_float(x))
        return true;
    refuse(ctx, node, "'%s' is %s, but a float type is needed", x->name, rcc_dtypes[x->dtype].name);
    return rcc_hint(ctx, "convert it with cast(.., to=f16) or dequantize(.., scale)");
}

static bool need_number(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x)
{
    if (x->dtype != RCC_BOOL)
        return true;
    refuse(ctx, node, "'%s' is bool, which has no arithmetic", x->name);
    return rcc_hint(ctx, "convert it with cast(.., to=f16), or select by it with where()");
}

static bool need_integer(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x)
{
    if (!is_float(x) && x->dtype != RCC_BOOL)
        return true;
    refuse(ctx, node, "'%s' is %s, but an integer type is needed", x->name, rcc_dtypes[x->dtype].name);
    return rcc_hint(ctx, "declare it with an integer type, or convert it with cast(.., to=i32)");
}

static bool need_bool(struct rcc_ctx *ctx, const struct rcc_node *node, const char *role,
                      const struct rcc_node *x)
{
    if (x->dtype == RCC_BOOL)
        return true;
    refuse(ctx, node, "%s '%s' is %s, not bool", role, x->name, rcc_dtypes[x->dtype].name);
    return rcc_hint(ctx, "cast(%s, to=bool) is true wherever it is not zero", x->name);
}

static bool need_same_type(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *a,
                           const struct rcc_node *b)
{
    if (a->dtype == b->dtype)
        return true;
    refuse(ctx, node, "'%s' is %s but '%s' is %s", a->name, rcc_dtypes[a->dtype].name, b->name,
           rcc_dtypes[b->dtype].name);
    bool convert_b =
        is_float(a) != is_float(b) ? is_float(a) : rcc_dtypes[a->dtype].bits >= rcc_dtypes[b->dtype].bits;
    return rcc_hint(ctx, "%sgive both one type, as with cast(%s, to=%s)",
                    node->op == RCC_OP_MATMUL ? "the hardware has no mixed-width matmul; " : "",
                    (convert_b ? b : a)->name, rcc_dtypes[(convert_b ? a : b)->dtype].name);
}

static bool need_rank(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x, int least,
                      const char *form)
{
    return x->shape.rank >= least ||
           refuse(ctx, node, "'%s' is %s, but it must be %s", x->name, TYPE_OF(x), form);
}

static bool need_finite(struct rcc_ctx *ctx, const struct rcc_node *node, const char *name, double value)
{
    return isfinite(value) || refuse(ctx, node, "%s is %g, but it must be finite", name, value);
}

static bool resolve_axis(struct rcc_ctx *ctx, const struct rcc_node *node, int *axis)
{
    const struct rcc_node *x = node->inputs[0];
    int rank = x->shape.rank;
    if (*axis >= -rank && *axis < rank) {
        *axis += *axis < 0 ? rank : 0;
        return true;
    }
    refuse(ctx, node, "'%s' is %s, which has no axis %d", x->name, TYPE_OF(x), *axis);
    return rank && rcc_hint(ctx, "its axes are 0 to %d, or %d to -1 from the end", rank - 1, -rank);
}

static bool need_type(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x,
                      enum rcc_dtype dtype)
{
    return x->dtype == dtype || refuse(ctx, node, "'%s' is %s, but it must be %s", x->name,
                                       rcc_dtypes[x->dtype].name, rcc_dtypes[dtype].name);
}

static bool need_i8_value(struct rcc_ctx *ctx, const struct rcc_node *node, const char *name, double value)
{
    return (value >= INT8_MIN && value <= INT8_MAX && value == floor(value)) ||
           refuse(ctx, node, "%s is %g, but it must be a whole number from -128 to 127", name, value);
}

static bool check_zero_point(struct rcc_ctx *ctx, const struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (node->attrs.zero && x->dtype != RCC_I8)
        return refuse(ctx, node, "'%s' is %s, but only i8 values have a zero point", x->name,
                      rcc_dtypes[x->dtype].name);
    return need_i8_value(ctx, node, "zero", (double)node->attrs.zero);
}

/* The bias and the weights' zero points of an integer product with `count` filters or columns. */
static bool check_offsets(struct rcc_ctx *ctx, const struct rcc_node *node, int64_t count)
{
    for (int i = RCC_BIAS_OPERAND; i < node->input_count; i++) {
        const struct rcc_node *x = node->inputs[i];
        struct rcc_shape shape = {1, {count}};
        enum rcc_dtype dtype = i == RCC_BIAS_OPERAND ? RCC_I32 : RCC_I8;
        if (x->dtype != dtype || !rcc_shape_equal(&x->shape, &shape))
            return refuse(ctx, node, "the %s '%s' is %s, but it must be %s",
                          i == RCC_BIAS_OPERAND ? "bias" : "weights' zero point", x->name, TYPE_OF(x),
                          rcc_type_text(dtype, &shape).text);
    }
    return true;
}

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
        refuse(ctx, node, "there is no product of %s operands", given);
        return rcc_hint(ctx, "cast them to f16, f32, bf16, i4, i8 or i16");
    }
    if (!(results[node->dtype].types >> node->attrs.dtype & 1)) {
        refuse(ctx, node, "%s operands cannot give %s", given, rcc_dtypes[node->attrs.dtype].name);
        return rcc_hint(ctx, "out= may be %s; cast the result for any other type", results[node->dtype].text);
    }
    node->dtype = node->attrs.dtype;
    return true;
}

static bool infer_matmul(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *a = node->inputs[0], *b = node->inputs[1];
    if (!need_same_type(ctx, node, a, b) || !infer_matmul_type(ctx, node) ||
        !need_rank(ctx, node, a, 1, "at least a vector") || !need_rank(ctx, node, b, 1, "at least a vector"))
        return false;

    int64_t columns = from_end(&a->shape, 1), rows = from_end(&b->shape, b->shape.rank > 1 ? 2 : 1);
    if (columns != rows) {
        refuse(ctx, node, "'%s' has %" PRId64 " columns but '%s' has %" PRId64 " rows", a->name, columns,
               b->name, rows);
        if (b->shape.rank == 2 && b->shape.dims[1] == columns)
            return rcc_hint(ctx, "if '%s' is stored as [N, K], use transpose(%s)", b->name, b->name);
        return rcc_hint(ctx, "they are %s and %s; a product takes [.., M, K] and [.., K, N]", TYPE_OF(a),
                        TYPE_OF(b));
    }
    if (!broadcast(without_last(&a->shape, 2), without_last(&b->shape, 2), &node->shape))
        return refuse(ctx, node, "the batch axes of '%s', %s, and '%s', %s, do not broadcast", a->name,
                      TYPE_OF(a), b->name, TYPE_OF(b));
    if (a->shape.rank > 1)
        node->shape.dims[node->shape.rank++] = from_end(&a->shape, 2);
    if (b->shape.rank > 1)
        node->shape.dims[node->shape.rank++] = from_end(&b->shape, 1);
    if (rcc_is_offset_product(node) && (a->dtype != RCC_I8 || node->dtype != RCC_I32 || b->shape.rank < 2)) {
        refuse(ctx, node, "only a product of i8 values by a matrix, giving i32, takes a bias or zero points");
        return rcc_hint(ctx, "add a bias with +");
    }
    return check_zero_point(ctx, node) && check_offsets(ctx, node, from_end(&b->shape, 1));
}

static bool check_mask(struct rcc_ctx *ctx, const struct rcc_node *node, int64_t keys)
{
    const struct rcc_node *mask = node->inputs[3];
    if (!is_float(mask) && mask->dtype != RCC_BOOL) {
        refuse(ctx, node, "the mask '%s' is %s", mask->name, rcc_dtypes[mask->dtype].name);
        return rcc_hint(
            ctx,
            "a float mask is added to the scores, and in a bool mask true attends; cast it to one of them");
    }
    struct rcc_shape scores = node->shape;
    scores.dims[scores.rank - 1] = keys;
    return broadcasts_to(&mask->shape, &scores) ||
           refuse(ctx, node, "the mask '%s' is %s, which does not broadcast to the scores, %s", mask->name,
                  TYPE_OF(mask), rcc_type_text(node->dtype, &scores).text);
}

static bool infer_attention(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *q = node->inputs[0], *k = node->inputs[1], *v = node->inputs[2];
    struct rcc_shape batch = without_last(&q->shape, 3);
    if (!need_float(ctx, node, q) || !need_finite(ctx, node, "scale", node->attrs.scale))
        return false;
    for (int i = 0; i < 3; i++) {
        const struct rcc_node *x = node->inputs[i];
        if (!need_same_type(ctx, node, q, x) || !need_rank(ctx, node, x, 3, "[.., heads, tokens, width]"))
            return false;
        struct rcc_shape own = without_last(&x->shape, 3);
        if (!rcc_shape_equal(&own, &batch))
            return refuse(ctx, node, "'%s' is %s and '%s' is %s, but the axes before the heads must be equal",
                          q->name, TYPE_OF(q), x->name, TYPE_OF(x));
    }
    int64_t keys = from_end(&k->shape, 2);
    if (from_end(&q->shape, 1) != from_end(&k->shape, 1))
        return refuse(ctx, node, "'%s' is %s and '%s' is %s, but queries and keys must have one width",
                      q->name, TYPE_OF(q), k->name, TYPE_OF(k));
    if (keys != from_end(&v->shape, 2) || from_end(&k->shape, 3) != from_end(&v->shape, 3))
        return refuse(ctx, node,
                      "'%s' is %s and '%s' is %s, but keys and values must have the same heads and tokens",
                      k->name, TYPE_OF(k), v->name, TYPE_OF(v));
    if (from_end(&q->shape, 3) % from_end(&k->shape, 3))
        return refuse(ctx, node,
                      "'%s' has %" PRId64 " heads, which is not a multiple of the %" PRId64 " of '%s'",
                      q->name, from_end(&q->shape, 3), from_end(&k->shape, 3), k->name);
    node->shape.dims[node->shape.rank - 1] = from_end(&v->shape, 1);
    return node->input_count < 4 || check_mask(ctx, node, keys);
}

static bool broadcast_inputs(struct rcc_ctx *ctx, struct rcc_node *node)
{
    for (int i = 1; i < node->input_count; i++) {
        for (int j = 0; j < i; j++) {
            const struct rcc_node *a = node->inputs[j], *b = node->inputs[i];
            struct rcc_shape both;
            if (broadcast(a->shape, b->shape, &both))
                continue;
            refuse(ctx, node, "'%s' is %s and '%s' is %s, which do not broadcast", a->name, TYPE_OF(a),
                   b->name, TYPE_OF(b));
            return rcc_hint(
                ctx, "counted from the last axis, sizes must be equal or 1; reshape one to line them up");
        }
        broadcast(node->shape, node->inputs[i]->shape, &node->shape);
    }
    return true;
}

static bool infer_arithmetic(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return need_same_type(ctx, node, node->inputs[0], node->inputs[node->input_count - 1]) &&
           need_number(ctx, node, node->inputs[0]) && broadcast_inputs(ctx, node);
}

static bool infer_word(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    enum rcc_word word = node->attrs.word;
    if (node->input_count != rcc_words[word].operands)
        return refuse(ctx, node, "%s takes %s", rcc_words[word].name,
                      node->input_count == 1 ? "two operands" : "one operand");
    if (rcc_word_wraps(word))
        return need_integer(ctx, node, x) && infer_arithmetic(ctx, node);
    enum rcc_dtype taken = word == RCC_WORD_F64_FROM_F32 ? RCC_F32 : RCC_I64;
    node->dtype = word == RCC_WORD_F64_TO_F32 ? RCC_F32 : RCC_I64;
    if (x->dtype != taken)
        return refuse(ctx, node, "'%s' is %s, but %s takes %s", x->name, rcc_dtypes[x->dtype].name,
                      rcc_words[word].name, rcc_dtypes[taken].name);
    return infer_arithmetic(ctx, node);
}

static bool infer_where(struct rcc_ctx *ctx, struct rcc_node *node)
{
    if (!need_bool(ctx, node, "the condition", node->inputs[0]))
        return false;
    node->dtype = node->inputs[1]->dtype;
    return need_same_type(ctx, node, node->inputs[1], node->inputs[2]) && broadcast_inputs(ctx, node);
}

static bool infer_comparison(struct rcc_ctx *ctx, struct rcc_node *node)
{
    node->dtype = RCC_BOOL;
    return need_same_type(ctx, node, node->inputs[0], node->inputs[1]) && broadcast_inputs(ctx, node);
}

static bool infer_isnan(struct rcc_ctx *ctx, struct rcc_node *node)
{
    node->dtype = RCC_BOOL;
    return need_float(ctx, node, node->inputs[0]);
}

static bool infer_connective(struct rcc_ctx *ctx, struct rcc_node *node)
{
    for (int i = 0; i < node->input_count; i++)
        if (!need_bool(ctx, node, "the operand", node->inputs[i]))
            return false;
    return broadcast_inputs(ctx, node);
}

static bool infer_clip(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    double min = node->attrs.min, max = node->attrs.max;
    if (!need_number(ctx, node, x))
        return false;
    if (!(min <= max))
        return refuse(ctx, node, "no value lies between min=%g and max=%g", min, max);
    return is_float(x) || (min == floor(min) && max == floor(max)) ||
           refuse(ctx, node, "'%s' is %s, so min=%g and max=%g must be whole", x->name,
                  rcc_dtypes[x->dtype].name, min, max);
}

static bool infer_curve(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return need_float(ctx, node, node->inputs[0]) && need_finite(ctx, node, "alpha", node->attrs.alpha) &&
           need_finite(ctx, node, "beta", node->attrs.beta);
}

static bool infer_softmax(struct rcc_ctx *ctx, struct rcc_node *node)
{
    return need_float(ctx, node, node->inputs[0]) && resolve_axis(ctx, node, &node->attrs.axis);
}

static bool infer_norm(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (!need_float(ctx, node, x) || !need_rank(ctx, node, x, 1, "at least a vector") ||
        !need_finite(ctx, node, "eps", node->attrs.eps))
        return false;
    if (node->attrs.eps < 0)
        return refuse(ctx, node, "eps is %g, but it cannot be negative", node->attrs.eps);
    for (int i = 1; i < node->input_count; i++) {
        const struct rcc_node *w = node->inputs[i];
        if (!need_same_type(ctx, node, x, w))
            return false;
        if (!broadcasts_to(&w->shape, &x->shape))
            return refuse(ctx, node, "'%s' is %s, but the rows of '%s' have %" PRId64 " values", w->name,
                          TYPE_OF(w), x->name, from_end(&x->shape, 1));
    }
    return true;
}

static bool infer_reduction(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (!(node->op == RCC_OP_REDUCE_MEAN ? need_float : need_number)(ctx, node, x) ||
        !resolve_axis(ctx, node, &node->attrs.axis))
        return false;
    if (node->op == RCC_OP_ARGMAX)
        node->dtype = RCC_I64;
    node->shape = (struct rcc_shape){0};
    for (int i = 0; i < x->shape.rank; i++)
        if (i != node->attrs.axis || node->attrs.keepdims)
            node->shape.dims[node->shape.rank++] = i == node->attrs.axis ? 1 : x->shape.dims[i];
    return true;
}

static bool infer_reshape(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    struct rcc_shape *shape = &node->attrs.shape;
    int64_t elements = rcc_shape_elements(&x->shape), known = 1, *open = NULL;
    bool overflow = false;
    for (int i = 0; i < shape->rank; i++) {
        if (shape->dims[i] == -1 && !open)
            open = &shape->dims[i];
        else if (shape->dims[i] < 1)
            return refuse(ctx, node, "each size must be at least 1, but for one -1 that stands for the rest");
        else
            overflow |= __builtin_mul_overflow(known, shape->dims[i], &known);
    }
    if (overflow || (open ? elements % known != 0 : elements != known))
        return refuse(ctx, node, "'%s' is %s, and its %" PRId64 " elements do not make %s", x->name,
                      TYPE_OF(x), elements, rcc_type_text(x->dtype, shape).text);
    if (open)
        *open = elements / known;
    node->shape = *shape;
    return true;
}

static bool infer_expand(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    node->shape = node->attrs.shape;
    if (!rcc_check_shape(ctx, node->loc, node->name, &node->shape))
        return false;
    if (broadcasts_to(&x->shape, &node->shape))
        return true;
    refuse(ctx, node, "'%s' is %s, which does not broadcast to %s", x->name, TYPE_OF(x), TYPE_OF(node));
    return rcc_hint(ctx, "counted from the last axis, each of its sizes must be the new one or 1");
}

static bool infer_transpose(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_shape *shape = &node->inputs[0]->shape;
    bool seen[RCC_MAX_RANK] = {0};
    for (int i = 0; i < shape->rank; i++) {
        int *axis = &node->attrs.perm[i];
        if (!resolve_axis(ctx, node, axis))
            return false;
        if (seen[*axis])
            return refuse(ctx, node, "perm names axis %d twice", *axis);
        seen[*axis] = true;
        node->shape.dims[i] = shape->dims[*axis];
    }
    return true;
}

/* As in Python, a bound past either end of the axis stops there. */
static int64_t slice_bound(int64_t bound, int64_t size, bool forward, bool is_start)
{
    int64_t least = forward ? 0 : -1, most = forward ? size : size - 1;
    if (bound == RCC_SLICE_OPEN)
        return forward == is_start ? least : most;
    return rcc_min(rcc_max(bound < 0 ? bound + size : bound, least), most);
}

static bool infer_slice(struct rcc_ctx *ctx, struct rcc_node *node)
{
    struct rcc_attrs *attrs = &node->attrs;
    if (!resolve_axis(ctx, node, &attrs->axis))
        return false;
    if (!attrs->step)
        return refuse(ctx, node, "step cannot be 0");
    bool forward = attrs->step > 0;
    int64_t size = node->shape.dims[attrs->axis], direction = forward ? 1 : -1;
    int64_t start = slice_bound(attrs->start, size, forward, true),
            end = slice_bound(attrs->end, size, forward, false);
    if ((end - start) * direction < 1) {
        refuse(ctx, node,
               "nothing lies from %" PRId64 " to %" PRId64 " by steps of %" PRId64 " on axis %d of '%s', %s",
               start, end, attrs->step, attrs->axis, node->inputs[0]->name, TYPE_OF(node->inputs[0]));
        return rcc_hint(ctx, "start is included and end is not, and a tensor cannot be empty");
    }
    int64_t count = (end - direction - start) / attrs->step + 1;
    node->shape.dims[attrs->axis] = count;
    attrs->start = start;
    attrs->end = end < 0 ? end - size : end;
    /* A step that is never taken may be huge, and would overflow when multiplied by a stride. */
    attrs->step = rcc_min(rcc_max(attrs->step, -size), size);
    return true;
}

static bool infer_concat(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *first = node->inputs[0];
    if (!resolve_axis(ctx, node, &node->attrs.axis))
        return false;
    int axis = node->attrs.axis;
    for (int i = 1; i < node->input_count; i++) {
        const struct rcc_node *x = node->inputs[i];
        if (!need_same_type(ctx, node, first, x))
            return false;
        struct rcc_shape rest = x->shape;
        rest.dims[axis] = first->shape.dims[axis];
        if (!rcc_shape_equal(&rest, &first->shape))
            return refuse(ctx, node, "'%s' is %s and '%s' is %s, but they may differ only on axis %d",
                          first->name, TYPE_OF(first), x->name, TYPE_OF(x), axis);
        node->shape.dims[axis] += x->shape.dims[axis];
    }
    return true;
}

static bool infer_gather(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_shape *table = &node->inputs[0]->shape, *index = &node->inputs[1]->shape;
    if (!need_integer(ctx, node, node->inputs[1]) || !resolve_axis(ctx, node, &node->attrs.axis))
        return false;
    if (table->rank - 1 + index->rank > RCC_MAX_RANK)
        return refuse(ctx, node, "the result would have %d axes, and the limit is %d",
                      table->rank - 1 + index->rank, RCC_MAX_RANK);
    node->shape = without_last(table, table->rank - node->attrs.axis);
    for (int i = 0; i < index->rank; i++)
        node->shape.dims[node->shape.rank++] = index->dims[i];
    for (int i = node->attrs.axis + 1; i < table->rank; i++)
        node->shape.dims[node->shape.rank++] = table->dims[i];
    return true;
}

static bool infer_cast(struct rcc_ctx *ctx, struct rcc_node *node)
{
    (void)ctx;
    node->dtype = node->attrs.dtype;
    return true;
}

static bool infer_scaling(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0], *scale = node->inputs[1];
    bool quantizes = node->op == RCC_OP_QUANTIZE;
    const struct rcc_node *zero = rcc_optional_operand(node, RCC_ZERO_OPERAND);
    node->dtype = !quantizes ? scale->dtype : zero ? zero->dtype : RCC_I8;
    if (zero && !(quantizes ? need_integer(ctx, node, zero) : need_same_type(ctx, node, x, zero)))
        return false;
    return (quantizes ? need_float : need_integer)(ctx, node, x) && need_float(ctx, node, scale) &&
           broadcast_inputs(ctx, node);
}

static bool infer_bounded_steps(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_attrs *attrs = &node->attrs;
    node->dtype = RCC_I8;
    if (!check_zero_point(ctx, node) || !need_i8_value(ctx, node, "out_zero", (double)attrs->out_zero) ||
        !need_i8_value(ctx, node, "min", attrs->min) || !need_i8_value(ctx, node, "max", attrs->max))
        return false;
    if (attrs->min > attrs->max)
        return refuse(ctx, node, "no value lies between min=%g and max=%g", attrs->min, attrs->max);
    return broadcast_inputs(ctx, node);
}

static bool infer_requantize(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    if (x->dtype != RCC_I8 && x->dtype != RCC_I32)
        return refuse(ctx, node, "'%s' is %s, but it must be i8 or i32", x->name, rcc_dtypes[x->dtype].name);
    return need_type(ctx, node, node->inputs[1], RCC_F32) && infer_bounded_steps(ctx, node);
}

static bool infer_int_pair(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_attrs *attrs = &node->attrs;
    return need_type(ctx, node, node->inputs[0], RCC_I8) && need_type(ctx, node, node->inputs[1], RCC_I8) &&
           need_finite(ctx, node, "gain", attrs->gain) &&
           need_finite(ctx, node, "other_gain", attrs->other_gain) &&
           need_i8_value(ctx, node, "other_zero", (double)attrs->other_zero) &&
           infer_bounded_steps(ctx, node);
}

static const char *const sides[] = {"height", "width"};

static bool need_four_axes(struct rcc_ctx *ctx, const struct rcc_node *node, const struct rcc_node *x,
                           const char *form)
{
    return x->shape.rank == 4 ||
           refuse(ctx, node, "'%s' is %s, but it must be %s", x->name, TYPE_OF(x), form);
}

static bool infer_pool(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    struct rcc_window *window = &node->attrs.window;
    if (!(node->op == RCC_OP_AVG_POOL ? need_float : need_number)(ctx, node, x))
        return false;
    if (!need_four_axes(ctx, node, x, "[N, C, H, W]"))
        return false;
    for (int i = 0; i < 2; i++) {
        int64_t size = window->size[i], before = window->pad[i], after = window->pad[i + 2];
        if (!window->stride[i])
            window->stride[i] = size;
        window->dilation[i] = 1;
        if (size < 1 || size > RCC_MAX_ELEMENTS || window->stride[i] < 1 || rcc_min(before, after) < 0)
            return refuse(ctx, node, "kernel and stride must be at least 1, and pad cannot be negative");
        if (node->op == RCC_OP_MAX_POOL && rcc_max(before, after) >= size)
            return refuse(ctx, node,
                          "pad must be less than the kernel's %s of %" PRId64
                          ", or a window would hold only padding",
                          sides[i], size);
        int64_t padded = x->shape.dims[2 + i] + before + after;
        if (size > padded)
            return refuse(ctx, node,
                          "the kernel's %s is %" PRId64 ", but that of '%s' is only %" PRId64
                          " with its padding",
                          sides[i], size, x->name, padded);
        node->shape.dims[2 + i] = rcc_output_lines(window, i, x->shape.dims[2 + i]);
    }
    return true;
}

static bool infer_resize(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_resize *resize = &node->attrs.resize;
    if (!need_four_axes(ctx, node, node->inputs[0], "[N, C, H, W]") ||
        (resize->mode != RCC_RESIZE_NEAREST && !need_float(ctx, node, node->inputs[0])) ||
        !need_finite(ctx, node, "cubic_a", resize->cubic_a))
        return false;
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        double lines = resize->scale[i] * (double)node->shape.dims[2 + i];
        if (resize->scale[i] != 0 && !(lines >= 0.5 && fabs(lines - (double)resize->size[i]) < 1.5))
            return refuse(ctx, node, "a scale of %g does not make a %s of %" PRId64 " into %" PRId64,
                          resize->scale[i], sides[i], node->shape.dims[2 + i], resize->size[i]);
        if (!need_finite(ctx, node, "roi", resize->roi[i] - resize->roi[RCC_MAP_AXES + i]))
            return false;
        node->shape.dims[2 + i] = resize->size[i];
    }
    return true;
}

/* Weights and a bias may be f32 beside any float, as folding leaves them. */
static bool infer_filter_types(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0], *w = node->inputs[1];
    if (!check_zero_point(ctx, node))
        return false;
    if (node->op == RCC_OP_CONV && x->dtype == RCC_I8) {
        node->dtype = RCC_I32;
        return need_same_type(ctx, node, x, w) && check_offsets(ctx, node, w->shape.dims[0]);
    }
    if (!need_float(ctx, node, x))
        return false;
    if (node->input_count > RCC_WEIGHT_ZERO_OPERAND)
        return refuse(ctx, node, "'%s' is %s, but only i8 weights have zero points", w->name, TYPE_OF(w));
    for (int i = 1; i < node->input_count; i++)
        if (node->inputs[i]->dtype != RCC_F32 && !need_same_type(ctx, node, x, node->inputs[i]))
            return false;
    return true;
}

/* What the two convolutions share. */
static bool infer_filters(struct rcc_ctx *ctx, struct rcc_node *node)
{
    /* Products of two such numbers, and sums of a few of those, do not overflow. */
    enum { LONGEST = 1 << 30 };
    const struct rcc_node *x = node->inputs[0], *w = node->inputs[1],
                          *b = node->input_count > 2 ? node->inputs[2] : NULL;
    struct rcc_window *window = &node->attrs.window;
    bool is_transposed = node->op == RCC_OP_CONV_TRANSPOSE;
    int64_t groups = node->attrs.groups;
    if (!infer_filter_types(ctx, node) || !need_four_axes(ctx, node, x, "[N, C, H, W]") ||
        !need_four_axes(ctx, node, w, is_transposed ? "[C, K / groups, KH, KW]" : "[K, C / groups, KH, KW]"))
        return false;
    if (groups < 1 || x->shape.dims[1] % groups || w->shape.dims[0] % groups)
        return refuse(ctx, node, "'%s' is %s and '%s' is %s, which do not divide into %" PRId64 " groups",
                      x->name, TYPE_OF(x), w->name, TYPE_OF(w), groups);
    if (w->shape.dims[!is_transposed] != x->shape.dims[1] / (is_transposed ? 1 : groups))
        return refuse(ctx, node, "'%s' has %" PRId64 " channels in %" PRId64 " group%s, but '%s' is %s",
                      x->name, x->shape.dims[1], groups, groups == 1 ? "" : "s", w->name, TYPE_OF(w));
    node->shape.dims[1] = is_transposed ? w->shape.dims[1] * groups : w->shape.dims[0];
    if (b && (b->shape.rank != 1 || b->shape.dims[0] != node->shape.dims[1]))
        return refuse(ctx, node, "the bias '%s' is %s, but there are %" PRId64 " filters", b->name,
                      TYPE_OF(b), node->shape.dims[1]);
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        window->size[i] = w->shape.dims[2 + i];
        int64_t before = window->pad[i], after = window->pad[RCC_MAP_AXES + i],
                extra = node->attrs.output_pad[i];
        if (rcc_min(window->stride[i], window->dilation[i]) < 1 || rcc_min(rcc_min(before, after), extra) < 0)
            return refuse(ctx, node, "stride and dilation must be at least 1, and pad cannot be negative");
        if (rcc_max(rcc_max(window->stride[i], window->dilation[i]),
                    rcc_max(window->size[i], x->shape.dims[2 + i])) > LONGEST ||
            rcc_max(rcc_max(before, after), extra) > LONGEST)
            return refuse(ctx, node, "no size, stride, dilation or pad may be above %d", LONGEST);
    }
    return true;
}

static bool infer_conv(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0];
    const struct rcc_window *window = &node->attrs.window;
    if (!infer_filters(ctx, node))
        return false;
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        node->shape.dims[2 + i] = rcc_output_lines(window, i, x->shape.dims[2 + i]);
        if (!node->shape.dims[2 + i])
            return refuse(ctx, node,
                          "the window's %s is %" PRId64 ", but that of '%s' is only %" PRId64
                          " with its padding",
                          sides[i], rcc_window_extent(window, i), x->name,
                          rcc_padded_lines(window, i, x->shape.dims[2 + i]));
    }
    return true;
}

static bool infer_conv_transpose(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_window *window = &node->attrs.window;
    if (!infer_filters(ctx, node))
        return false;
    for (int i = 0; i < RCC_MAP_AXES; i++) {
        int64_t *lines = &node->shape.dims[2 + i];
        int64_t whole =
            (*lines - 1) * window->stride[i] + rcc_window_extent(window, i) + node->attrs.output_pad[i];
        *lines = whole - rcc_padded_lines(window, i, 0);
        if (*lines < 1)
            return refuse(ctx, node, "pad takes away all of the result's %s of %" PRId64, sides[i], whole);
    }
    return true;
}

static bool infer_update(struct rcc_ctx *ctx, struct rcc_node *node)
{
    const struct rcc_node *state = node->inputs[0], *values = node->inputs[1], *position = node->inputs[2];
    if (state->op != RCC_OP_STATE)
        return refuse(ctx, node, "'%s' is not declared as state", state->name);
    if (!resolve_axis(ctx, node, &node->attrs.axis) || !need_integer(ctx, node, position))
        return false;
    if (rcc_shape_elements(&position->shape) != 1)
        return refuse(ctx, node, "'%s' is %s, but a position is one number", position->name,
                      TYPE_OF(position));
    int axis = node->attrs.axis;
    int64_t capacity = state->shape.dims[axis], count = values->shape.dims[axis];
    node->shape.dims[axis] = count;
    if (values->dtype != state->dtype || !rcc_shape_equal(&values->shape, &node->shape))
        return refuse(ctx, node, "'%s' is %s and '%s' is %s, but they may differ only along axis %d",
                      state->name, TYPE_OF(state), values->name, TYPE_OF(values), axis);
    int64_t length = node->attrs.end == RCC_SLICE_OPEN ? capacity : node->attrs.end;
    if (length < count || length > capacity)
        return refuse(ctx, node,
                      "the length is %" PRId64 ", but it must hold the %" PRId64
                      " new entries and lie within the capacity of %" PRId64,
                      length, count, capacity);
    node->shape.dims[axis] = node->attrs.end = length;
    return true;
}

/* A rule starts from the type and shape of the first operand. */
static bool (*const type_rules[RCC_OP_COUNT])(struct rcc_ctx *ctx, struct rcc_node *node) = {
#define RCC_OP(id, name, least, most, traits, type_rule, ...) type_rule,
#include "ir/graph/ops.def"
#undef RCC_OP
};

bool rcc_check_input_count(struct rcc_ctx *ctx, struct rcc_loc loc, enum rcc_op op, size_t count)
{
    const struct rcc_op_info *info = &rcc_ops[op];
    if (count >= (size_t)info->min_inputs && count <= (size_t)info->max_inputs)
        return true;
    if (info->min_inputs == info->max_inputs)
        return rcc_error(ctx, loc, "%s takes %d operand%s, not %zu", info->name, info->min_inputs,
                         info->min_inputs == 1 ? "" : "s", count);
    return rcc_error(ctx, loc, "%s takes %d to %d operands, not %zu", info->name, info->min_inputs,
                     info->max_inputs, count);
}

bool rcc_infer(struct rcc_ctx *ctx, struct rcc_node *node)
{
    if (!type_rules[node->op])
        return rcc_report_missing_rule(ctx, node, "type rule");
    if (!rcc_check_input_count(ctx, node->loc, node->op, (size_t)node->input_count))
        return false;
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    return type_rules[node->op](ctx, node) && rcc_check_shape(ctx, node->loc, node->name, &node->shape);
}
