/* A graph grows by one op at a time. After each, it is read and evaluated, which gives the next move the type
 * and the magnitude of its operand. A new op in a group that exists usually needs nothing here. */
#include "tests/support/mixed_graph.h"

#include <math.h>

#include "compiler/reference/reference.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

enum { MOST_MOVES = 5, MOST_ELEMENTS = 3000, LARGEST_FLOAT = 6, MOST_I16_TERMS = 1024 };

struct value {
    const char *name;
    enum rcc_dtype dtype;
    struct rcc_shape shape;
    double largest;
};

struct generator {
    struct rcc_ctx *ctx;
    struct test_dice dice;
    const char *text;
    int names;
    RCC_VEC(struct value) values;
};

#define TEXT(g, ...) rcc_format(&(g)->ctx->arena, __VA_ARGS__)

static int below(struct generator *g, int64_t count)
{
    return (int)test_below(&g->dice, count);
}

static bool one_in(struct generator *g, int count)
{
    return test_one_in(&g->dice, count);
}

static bool is_float(struct value value)
{
    return rcc_dtypes[value.dtype].is_float;
}

static int64_t *from_end(struct rcc_shape *shape, int back)
{
    return &shape->dims[shape->rank - back];
}

static int64_t longest_axis(const struct rcc_shape *shape)
{
    int64_t longest = 1;
    for (int i = 0; i < shape->rank; i++)
        longest = rcc_max(longest, shape->dims[i]);
    return longest;
}

static int64_t draw_size(struct generator *g, int64_t most)
{
    static const int sizes[] = {1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 31, 32, 32, 33, 48, 64, 64, 70};
    int size = TEST_PICK(&g->dice, sizes);
    return size <= most ? size : 1 + below(g, rcc_max(most, 1));
}

static const char *list_of(struct generator *g, const int64_t *items, int64_t count)
{
    const char *text = "";
    for (int64_t i = 0; i < count; i++)
        text = TEXT(g, "%s%s%lld", text, i ? ", " : "", (long long)items[i]);
    return TEXT(g, "[%s]", text);
}

static const char *declare(struct generator *g, enum rcc_dtype dtype, struct rcc_shape shape,
                           const char *source)
{
    const char *name = TEXT(g, "%c%d", source ? 'w' : 'x', g->names++);
    g->text = TEXT(g, "%s%s %s: %s%s%s\n", g->text, source ? "weight" : "input", name,
                   rcc_type_text(dtype, &shape).text, source ? " = " : "", source ? source : "");
    return name;
}

static const char *input_or_weight(struct generator *g, enum rcc_dtype dtype, struct rcc_shape shape)
{
    int scale = rcc_dtypes[dtype].is_float ? 1 : (int)rcc_min(rcc_dtypes[dtype].max, 100);
    return declare(g, dtype, shape, one_in(g, 2) ? NULL : TEXT(g, "random(%d, %d)", g->names, scale));
}

static struct value define(struct generator *g, const char *expression)
{
    struct value value = {.name = TEXT(g, "v%d", g->names++)};
    g->text = TEXT(g, "%s%s = %s\n", g->text, value.name, expression);
    const struct rcc_graph *graph =
        test_graph_text(g->ctx, "mixed.rcg", TEXT(g, "%soutput %s\n", g->text, value.name));
    struct rcc_tensor result;
    assert_true(
        rcc_reference_run(g->ctx, graph, test_random_inputs(g->ctx, graph, g->dice.seed), NULL, &result));
    value.dtype = result.dtype;
    value.shape = result.shape;
    for (int64_t i = 0, count = rcc_shape_elements(&result.shape); i < count; i++)
        value.largest = fmax(value.largest, fabs(rcc_load_real(result.dtype, result.data, i)));
    if (is_float(value) && value.largest > LARGEST_FLOAT)
        return define(g, TEXT(g, "%s * %.3g", value.name, 3 / value.largest));
    RCC_PUSH(&g->ctx->arena, &g->values, value);
    return value;
}

static enum rcc_dtype numeric_type(struct generator *g)
{
    enum rcc_dtype dtype = (enum rcc_dtype)below(g, RCC_BOOL + 1);
    return dtype == RCC_BOOL ? RCC_U8 : dtype;
}

static struct value cast(struct generator *g, struct value a, enum rcc_dtype to)
{
    if (rcc_dtypes[to].is_float && a.largest > 1000)
        a = define(g, TEXT(g, "dequantize(%s, %.3g)", a.name, 2 / a.largest));
    return define(g, TEXT(g, "cast(%s, to=%s)", a.name, rcc_dtypes[to].name));
}

static struct value as_float(struct generator *g, struct value a)
{
    return is_float(a) ? a : cast(g, a, RCC_F16);
}

/* Splits the first axis, or adds one, until there are enough. */
static struct value with_rank(struct generator *g, struct value a, int rank)
{
    if (a.shape.rank >= rank)
        return a;
    struct rcc_shape shape = {a.shape.rank + 1, {1}};
    for (int i = 0; i < a.shape.rank; i++)
        shape.dims[i + 1] = a.shape.dims[i];
    int factor = 2 + below(g, 3);
    if (a.shape.rank && shape.dims[1] % factor == 0) {
        shape.dims[0] = factor;
        shape.dims[1] /= factor;
    }
    return with_rank(
        g, define(g, TEXT(g, "reshape(%s, shape=%s)", a.name, list_of(g, shape.dims, shape.rank))), rank);
}

/* A shape that broadcasts to `shape`, with the same last `kept` axes. */
static struct rcc_shape narrowed(struct generator *g, struct rcc_shape shape, int kept)
{
    if (one_in(g, 3))
        return shape;
    struct rcc_shape narrow = {.rank = kept + below(g, shape.rank - kept + 1)};
    for (int back = 1; back <= narrow.rank; back++)
        *from_end(&narrow, back) = back > kept && one_in(g, 3) ? 1 : *from_end(&shape, back);
    return narrow;
}

/* A shape that `shape` broadcasts with, each perhaps widening the other. */
static struct rcc_shape crossed(struct generator *g, struct rcc_shape shape, int kept)
{
    struct rcc_shape other = narrowed(g, shape, kept);
    bool has_room = rcc_shape_elements(&shape) < MOST_ELEMENTS / 3;
    for (int back = kept + 1; has_room && back <= other.rank; back++)
        if (*from_end(&shape, back) == 1) {
            *from_end(&other, back) = 3;
            break;
        }
    return other;
}

static const char *partner(struct generator *g, struct value a)
{
    struct value earlier = g->values.items[below(g, (int64_t)g->values.count)];
    if (earlier.dtype == a.dtype && rcc_shape_equal(&earlier.shape, &a.shape) && one_in(g, 3))
        return earlier.name;
    if (one_in(g, 5))
        return is_float(a) ? (one_in(g, 2) ? "0.3" : "-1.5") : "3";
    return input_or_weight(g, a.dtype, crossed(g, a.shape, 0));
}

static const char *positive(struct generator *g, const char *name, enum rcc_dtype dtype)
{
    return rcc_dtypes[dtype].is_float ? TEXT(g, "abs(%s) + 0.5", name) : TEXT(g, "max(%s, 1)", name);
}

static const char *elementwise(struct generator *g, enum rcc_op op, struct value a)
{
    const char *name = rcc_ops[op].name;
    if (rcc_ops[op].max_inputs == 1)
        return TEXT(g, "%s(%s)", name, a.name);
    if (op == RCC_OP_POW)
        return one_in(g, 2) || !is_float(a) ? TEXT(g, "pow(%s, %d)", a.name, 2 + below(g, 2))
                                            : TEXT(g, "pow(%s, %s)", positive(g, a.name, a.dtype),
                                                   input_or_weight(g, a.dtype, crossed(g, a.shape, 0)));
    const char *operands[] = {a.name, partner(g, a)};
    int first = below(g, 2);
    const char *left = operands[first], *right = operands[!first];
    if (op == RCC_OP_WHERE)
        return TEXT(g, "where(%s, %s, %s)", input_or_weight(g, RCC_BOOL, narrowed(g, a.shape, 0)), left,
                    right);
    return TEXT(g, "%s(%s, %s)", name, left, op == RCC_OP_DIV ? positive(g, right, a.dtype) : right);
}

/* Ops with jumps take fresh operands, since one rounding before them could change their result entirely. */
static const char *fresh(struct generator *g, struct value a)
{
    return input_or_weight(g, a.dtype, narrowed(g, a.shape, 0));
}

static const char *logic(struct generator *g, enum rcc_op op, struct value a)
{
    if (op == RCC_OP_ISNAN)
        a = as_float(g, a);
    struct value like = a;
    if (op == RCC_OP_NOT || op == RCC_OP_AND || op == RCC_OP_OR)
        like.dtype = RCC_BOOL;
    const char *operands = fresh(g, like);
    if (rcc_ops[op].max_inputs == 2)
        operands = TEXT(g, "%s, %s", operands, fresh(g, like));
    return TEXT(g, "where(%s(%s), %s, 3)", rcc_ops[op].name, operands, a.name);
}

static const char *periodic(struct generator *g, enum rcc_op op, struct value a)
{
    if (op != RCC_OP_MOD)
        a = as_float(g, a);
    if (op == RCC_OP_SIN || op == RCC_OP_COS)
        return TEXT(g, "%s(%s)", rcc_ops[op].name, a.name);
    const char *x = declare(g, a.dtype, narrowed(g, a.shape, 0), NULL);
    const char *divisor = op != RCC_OP_MOD ? "" : is_float(a) ? ", 0.375" : ", -3";
    return TEXT(g, "%s + %s(%s%s)", a.name, rcc_ops[op].name, x, divisor);
}

static const char *activation(struct generator *g, enum rcc_op op, struct value a)
{
    if (rcc_op_has(op, RCC_TRAIT_CURVE) || op == RCC_OP_LEAKY_RELU)
        a = as_float(g, a);
    const char *operand = a.name;
    if (op == RCC_OP_LOG || op == RCC_OP_SQRT || op == RCC_OP_RSQRT || op == RCC_OP_RECIPROCAL)
        operand = positive(g, a.name, a.dtype);
    const char *attrs = "";
    if (op == RCC_OP_CLIP)
        attrs = !is_float(a) ? ", min=-3, max=5" : one_in(g, 2) ? ", min=-0.25, max=0.6" : ", max=0.5";
    else if (op == RCC_OP_GELU && one_in(g, 2))
        attrs = ", approximate=\"tanh\"";
    else if ((op == RCC_OP_LEAKY_RELU || op == RCC_OP_ELU || op == RCC_OP_HARDSIGMOID) && one_in(g, 2))
        attrs = one_in(g, 2) ? ", alpha=0.2" : ", alpha=1.5";
    return TEXT(g, "%s(%s%s)", rcc_ops[op].name, operand, attrs);
}

static const char *row_op(struct generator *g, enum rcc_op op, struct value a)
{
    if (op == RCC_OP_ARGMAX)
        a = define(g, input_or_weight(g, a.dtype, a.shape));
    a = with_rank(
        g, op == RCC_OP_REDUCE_SUM || op == RCC_OP_REDUCE_MAX || op == RCC_OP_ARGMAX ? a : as_float(g, a), 1);
    const char *rest = "";
    if (rcc_ops[op].max_inputs == 1)
        rest = TEXT(g, ", axis=%d%s", one_in(g, 2) ? -1 : below(g, a.shape.rank),
                    op != RCC_OP_SOFTMAX && one_in(g, 2) ? ", keepdims=true" : "");
    for (int extra = below(g, rcc_ops[op].max_inputs); extra > 0; extra--)
        rest = TEXT(g, "%s, %s", rest, input_or_weight(g, a.dtype, narrowed(g, a.shape, 0)));
    return TEXT(g, "%s(%s%s)", rcc_ops[op].name, a.name, rest);
}

static const char *reshape(struct generator *g, struct value a)
{
    int64_t left = rcc_shape_elements(&a.shape), dims[4];
    int rank = 1 + below(g, RCC_COUNT(dims));
    for (int i = rank - 1; i > 0; i--) {
        for (dims[i] = draw_size(g, left); left % dims[i];)
            dims[i]--;
        left /= dims[i];
    }
    dims[0] = -1;
    return TEXT(g, "reshape(%s, shape=%s)", a.name, list_of(g, dims, rank));
}

static const char *expand(struct generator *g, struct value a, int axis)
{
    bool has_room = rcc_shape_elements(&a.shape) < MOST_ELEMENTS / 2 && a.shape.rank < 5;
    struct rcc_shape shape = a.shape;
    if (has_room && one_in(g, 2)) {
        shape = (struct rcc_shape){a.shape.rank + 1, {2}};
        for (int i = 0; i < a.shape.rank; i++)
            shape.dims[i + 1] = a.shape.dims[i];
    } else {
        a = define(g, TEXT(g, "slice(%s, axis=%d, start=-1)", a.name, axis));
    }
    return TEXT(g, "expand(%s, shape=%s)", a.name, list_of(g, shape.dims, shape.rank));
}

static const char *transpose(struct generator *g, struct value a)
{
    int64_t perm[RCC_MAX_RANK] = {0};
    for (int i = 0; i < a.shape.rank; i++) {
        int place = below(g, i + 1);
        perm[i] = perm[place];
        perm[place] = i;
    }
    return TEXT(g, "transpose(%s, perm=%s)", a.name, list_of(g, perm, a.shape.rank));
}

static const char *slice(struct generator *g, struct value a, int axis)
{
    static const int steps[] = {1, 1, 1, 2, 3, -1, -2};
    int size = (int)a.shape.dims[axis], step = TEST_PICK(&g->dice, steps), skipped = below(g, (size + 1) / 2);
    if (step < 0)
        return TEXT(g, "slice(%s, axis=%d, start=%d, step=%d)", a.name, axis, -1 - skipped, step);
    int start = one_in(g, 2) ? skipped / 8 * 8 : skipped;
    return TEXT(g, "slice(%s, axis=%d, start=%d, end=%d, step=%d)", a.name, axis, start,
                size - below(g, size / 2 + 1) / 2, step);
}

static const char *concat(struct generator *g, struct value a, int axis)
{
    struct rcc_shape shape = a.shape;
    shape.dims[axis] = draw_size(g, shape.dims[axis]);
    const char *other = input_or_weight(g, a.dtype, shape);
    return one_in(g, 2)
               ? TEXT(g, "concat(%s, %s, axis=%d)", a.name, other, axis)
               : TEXT(g, "concat(%s, %s, %s, axis=%d)", other, a.name, one_in(g, 2) ? other : a.name, axis);
}

static const char *gather(struct generator *g, struct value a, int axis)
{
    int size = (int)a.shape.dims[axis];
    struct rcc_shape shape = {below(g, a.shape.rank < 5 ? 3 : 2), {draw_size(g, size), 2}};
    if (one_in(g, 2))
        return TEXT(g, "gather(%s, %s, axis=%d)", a.name,
                    declare(g, RCC_I64, shape, TEXT(g, "random(%d, %d)", g->names, size - 1)), axis);
    return TEXT(g, "gather(%s, clip(cast(%s, to=i32), min=%d, max=%d), axis=%d)", a.name,
                declare(g, RCC_I4, shape, NULL), -size, size - 1, axis);
}

static const char *shape_op(struct generator *g, enum rcc_op op, struct value a)
{
    a = with_rank(g, a, 1);
    int axis = below(g, a.shape.rank);
    return op == RCC_OP_RESHAPE     ? reshape(g, a)
           : op == RCC_OP_EXPAND    ? expand(g, a, axis)
           : op == RCC_OP_TRANSPOSE ? transpose(g, a)
           : op == RCC_OP_SLICE     ? slice(g, a, axis)
           : op == RCC_OP_CONCAT    ? concat(g, a, axis)
                                    : gather(g, a, axis);
}

/* The gains are powers of two, so that no rounding but the op's own takes place. */
static const char *rescaling(struct generator *g, enum rcc_op op, struct value a)
{
    const char *zeros = TEXT(g, "zero=%d, out_zero=%d", (int)below(g, 256) - 128, (int)below(g, 40) - 20);
    if (op == RCC_OP_REQUANTIZE)
        return TEXT(g, "requantize(%s, 0.5, %s)", a.name, zeros);
    return TEXT(g, "%s(%s, %s, gain=%g, %s)", rcc_ops[op].name, a.name,
                input_or_weight(g, RCC_I8, narrowed(g, a.shape, 0)), op == RCC_OP_INT_ADD ? 0.5 : 0x1p-6,
                zeros);
}

static const char *conversion(struct generator *g, enum rcc_op op, struct value a)
{
    if (op == RCC_OP_CAST)
        return cast(g, a, numeric_type(g)).name;
    if (op != RCC_OP_QUANTIZE && op != RCC_OP_DEQUANTIZE)
        return rescaling(g, op, a.dtype == RCC_I8 ? a : cast(g, a, RCC_I8));
    if (op == RCC_OP_QUANTIZE || is_float(a)) {
        a = as_float(g, a);
        a = define(g, TEXT(g, "quantize(%s, %g)", a.name, one_in(g, 2) ? 0x1p-6 : 0.0237));
    }
    if (op == RCC_OP_QUANTIZE)
        return a.name;
    enum rcc_dtype dtype = a.largest > 1000 || one_in(g, 2) ? RCC_F32 : RCC_F16;
    const char *scales = TEXT(g, "random(%d, %.3g)", g->names, 2 / fmax(a.largest, 1));
    return TEXT(g, "dequantize(%s, %s)", a.name, declare(g, dtype, narrowed(g, a.shape, 0), scales));
}

static const char *pool(struct generator *g, enum rcc_op op, struct value a)
{
    if (a.shape.rank > 4)
        a = define(g, reshape(g, a));
    a = with_rank(g, op == RCC_OP_MAX_POOL && a.dtype == RCC_I8 ? a : as_float(g, a), 4);
    int64_t size[2], stride[2], pad[4];
    for (int i = 0; i < 2; i++) {
        size[i] = 1 + below(g, rcc_min(a.shape.dims[2 + i], 4));
        stride[i] = 1 + below(g, 3);
        pad[i] = below(g, size[i]) * below(g, 2);
        pad[2 + i] = below(g, size[i]) * below(g, 2);
    }
    return TEXT(g, "%s(%s, kernel=%s, stride=%s, pad=%s)", rcc_ops[op].name, a.name, list_of(g, size, 2),
                list_of(g, stride, 2), list_of(g, pad, 4));
}

/* An operand of this shape, often as a view of a tensor that is stored the other way round. */
static const char *factor(struct generator *g, enum rcc_dtype dtype, struct rcc_shape shape)
{
    if (!one_in(g, 3))
        return input_or_weight(g, dtype, shape);
    struct rcc_shape reversed = shape;
    for (int i = 0; i < shape.rank; i++)
        reversed.dims[i] = *from_end(&shape, i + 1);
    return TEXT(g, "transpose(%s)", input_or_weight(g, dtype, reversed));
}

/* The result is no larger than the operand, whose size is bounded. */
static const char *resize(struct generator *g, struct value a)
{
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    a = with_rank(g, as_float(g, a.shape.rank > 4 ? define(g, reshape(g, a)) : a), 4);
    const int64_t size[] = {1 + below(g, a.shape.dims[3]), 1 + below(g, a.shape.dims[2])};
    return TEXT(g, "resize(%s, size=%s, mode=%s)", a.name, list_of(g, size, 2), TEST_PICK(&g->dice, modes));
}

/* Padded so that either op keeps the size of the map. */
static const char *convolution(struct generator *g, enum rcc_op op, struct value a)
{
    a = with_rank(g, as_float(g, a.shape.rank > 4 ? define(g, reshape(g, a)) : a), 4);
    int64_t channels = a.shape.dims[1], filters = 1 + below(g, rcc_min(channels, 40));
    int64_t down = below(g, 2), across = below(g, 2);
    struct rcc_shape weights = {4,
                                {op == RCC_OP_CONV ? filters : channels,
                                 op == RCC_OP_CONV ? channels : filters, 2 * down + 1, 2 * across + 1}};
    return TEXT(g, "%s(%s, %s, pad=%s)", rcc_ops[op].name, a.name, input_or_weight(g, a.dtype, weights),
                list_of(g, (int64_t[]){down, across, down, across}, 4));
}

static const char *result_type(struct generator *g, enum rcc_dtype operands)
{
    static const char *const others[RCC_DTYPE_COUNT][2] = {[RCC_F16] = {"f32", "f16"},
                                                           [RCC_F32] = {"f16", "f32"},
                                                           [RCC_I8] = {"i16", "i8"},
                                                           [RCC_I4] = {"i16", "i32"}};
    return others[operands][0] && one_in(g, 3) ? TEXT(g, ", out=%s", TEST_PICK(&g->dice, others[operands]))
                                               : "";
}

static const char *matmul(struct generator *g, struct value a)
{
    if (a.dtype == RCC_I32 || a.dtype == RCC_I64 || a.dtype == RCC_U8 ||
        (a.dtype == RCC_I16 && longest_axis(&a.shape) > MOST_I16_TERMS))
        a = cast(g, a, RCC_F16);
    if (a.dtype == RCC_I16) /* the order of a sum that saturates is not defined */
        a = define(g, TEXT(g, "clip(%s, min=-200, max=200)", a.name));
    a = with_rank(g, a, 1);
    bool on_left = !one_in(g, 4);
    int64_t k = *from_end(&a.shape, on_left || a.shape.rank == 1 ? 1 : 2);
    struct rcc_shape shape = {1, {k}};
    if (!one_in(g, 10)) {
        shape = a.shape.rank > 2 ? crossed(g, a.shape, 2) : (struct rcc_shape){2 + one_in(g, 5), {2}};
        *from_end(&shape, on_left ? 2 : 1) = k;
        *from_end(&shape, on_left ? 1 : 2) =
            draw_size(g, rcc_min(MOST_ELEMENTS * k / rcc_shape_elements(&a.shape), MOST_ELEMENTS / k));
    }
    const char *b = factor(g, a.dtype, shape);
    return TEXT(g, "matmul(%s, %s%s)", on_left ? a.name : b, on_left ? b : a.name, result_type(g, a.dtype));
}

/* Every query attends to the first key, so that no row is empty. */
static const char *mask(struct generator *g, enum rcc_dtype dtype, struct rcc_shape scores)
{
    struct rcc_shape shape = narrowed(g, scores, 1);
    if (one_in(g, 3))
        return input_or_weight(g, dtype, shape);
    int64_t keys = *from_end(&scores, 1), *is_first = RCC_NEW_ARRAY(&g->ctx->arena, int64_t, keys);
    is_first[0] = 1;
    const char *first = declare(g, RCC_I8, (struct rcc_shape){1, {keys}}, list_of(g, is_first, keys));
    const char *attends = TEXT(g, "cast(max(%s, %s), to=bool)", input_or_weight(g, RCC_I8, shape), first);
    return one_in(g, 2) ? attends
                        : TEXT(g, "where(%s, cast(0, to=%s), -inf)", attends, rcc_dtypes[dtype].name);
}

static const char *attention(struct generator *g, struct value q)
{
    q = with_rank(g, as_float(g, q), 3);
    struct rcc_shape keys = q.shape, scores = q.shape;
    int64_t heads = *from_end(&keys, 3), queries = *from_end(&keys, 2), width = *from_end(&keys, 1);
    int64_t rows = rcc_shape_elements(&q.shape) / width, group = 1 + below(g, heads);
    while (heads % group)
        group--;
    int64_t tokens = draw_size(g, rcc_min(MOST_ELEMENTS / rows, MOST_ELEMENTS * queries / rows / width));
    *from_end(&keys, 3) = heads / group;
    *from_end(&keys, 2) = *from_end(&scores, 1) = tokens;
    const char *k = factor(g, q.dtype, keys);
    *from_end(&keys, 1) = one_in(g, 2) ? width : draw_size(g, MOST_ELEMENTS / rows);
    const char *v = factor(g, q.dtype, keys),
               *masked = one_in(g, 2) ? TEXT(g, ", %s", mask(g, q.dtype, scores)) : "";
    const char *causal = tokens >= queries && one_in(g, 2) ? ", causal=true" : "";
    return TEXT(g, "attention(%s, %s, %s%s%s%s)", q.name, k, v, masked, causal,
                one_in(g, 4) ? ", scale=0.3" : "");
}

static const char *apply(struct generator *g, enum rcc_op op, struct value a)
{
    switch (rcc_ops[op].traits & RCC_TRAIT_KINDS) {
    case RCC_TRAIT_ARITHMETIC:
        return elementwise(g, op, a);
    case RCC_TRAIT_LOGIC:
        return logic(g, op, a);
    case RCC_TRAIT_PERIODIC:
        return periodic(g, op, a);
    case RCC_TRAIT_PIECEWISE:
    case RCC_TRAIT_CURVE:
        return activation(g, op, a);
    case RCC_TRAIT_ROW:
        return row_op(g, op, a);
    case RCC_TRAIT_MOVES:
        return shape_op(g, op, a);
    case RCC_TRAIT_CONVERTS:
        return conversion(g, op, a);
    case RCC_TRAIT_WINDOW:
        return op == RCC_OP_RESIZE ? resize(g, a) : pool(g, op, a);
    default:
        if (op == RCC_OP_CONV || op == RCC_OP_CONV_TRANSPOSE)
            return convolution(g, op, a);
        return op == RCC_OP_ATTENTION ? attention(g, a) : matmul(g, a);
    }
}

/* Half of the draws favour the ops that reach the NPU and the views that feed it. */
static enum rcc_op draw_op(struct generator *g)
{
    static const enum rcc_op common[] = {RCC_OP_MATMUL, RCC_OP_MATMUL, RCC_OP_MATMUL,  RCC_OP_ATTENTION,
                                         RCC_OP_ADD,    RCC_OP_MUL,    RCC_OP_RESHAPE, RCC_OP_TRANSPOSE,
                                         RCC_OP_SLICE,  RCC_OP_CONCAT};
    return one_in(g, 2) ? TEST_PICK(&g->dice, common) : (enum rcc_op)below(g, RCC_OP_STATE);
}

static struct value first_value(struct generator *g)
{
    static const int ranks[] = {0, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5};
    enum rcc_dtype dtype = one_in(g, 2) ? RCC_F16 : numeric_type(g);
    struct rcc_shape shape = {.rank = TEST_PICK(&g->dice, ranks)};
    int64_t room = MOST_ELEMENTS;
    for (int back = 1; back <= shape.rank; back++) {
        *from_end(&shape, back) = draw_size(g, back > 2 ? rcc_min(room, 4) : room);
        room /= *from_end(&shape, back);
    }
    return define(g, declare(g, dtype, shape, NULL));
}

const char *test_mixed_graph(struct rcc_ctx *ctx, uint64_t seed)
{
    struct generator g = {.ctx = ctx, .dice = {.seed = seed}, .text = ""};
    const char *outputs = "";
    struct value latest = first_value(&g);
    for (int left = 1 + below(&g, MOST_MOVES); left > 0; left--) {
        latest = define(&g, apply(&g, draw_op(&g), latest));
        bool is_last = left == 1 || rcc_shape_elements(&latest.shape) > 2 * (int64_t)MOST_ELEMENTS;
        if (is_last || one_in(&g, 5))
            outputs = TEXT(&g, "%soutput %s\n", outputs, latest.name);
        if (is_last)
            break;
    }
    return TEXT(&g, "%s%s", g.text, outputs);
}
