/* Computes a model's doubles as doubles, on their bits. An op that has no such form works in f32. What
 * follows it is then right to f32's accuracy, but a step in it could land on the wrong side, so steps are
 * refused. */
#include "compiler/front/onnx/model.h"

/* No word for doubles is 0. */
static const enum rcc_word words[RCC_OP_COUNT] = {
    [RCC_OP_ADD] = RCC_WORD_F64_ADD,     [RCC_OP_SUB] = RCC_WORD_F64_SUB,
    [RCC_OP_MUL] = RCC_WORD_F64_MUL,     [RCC_OP_DIV] = RCC_WORD_F64_DIV,
    [RCC_OP_MOD] = RCC_WORD_F64_MOD,     [RCC_OP_POW] = RCC_WORD_F64_POW,
    [RCC_OP_MAX] = RCC_WORD_F64_MAX,     [RCC_OP_MIN] = RCC_WORD_F64_MIN,
    [RCC_OP_NEG] = RCC_WORD_F64_NEG,     [RCC_OP_ABS] = RCC_WORD_F64_ABS,
    [RCC_OP_FLOOR] = RCC_WORD_F64_FLOOR, [RCC_OP_ROUND] = RCC_WORD_F64_ROUND,
    [RCC_OP_SQRT] = RCC_WORD_F64_SQRT,   [RCC_OP_EXP] = RCC_WORD_F64_EXP,
    [RCC_OP_LOG] = RCC_WORD_F64_LOG,     [RCC_OP_SIN] = RCC_WORD_F64_SIN,
    [RCC_OP_COS] = RCC_WORD_F64_COS,     [RCC_OP_EQUAL] = RCC_WORD_F64_EQUAL,
    [RCC_OP_LESS] = RCC_WORD_F64_LESS,   [RCC_OP_LESS_EQUAL] = RCC_WORD_F64_LESS_EQUAL,
};

struct rcc_onnx_double *rcc_onnx_double_of(const struct rcc_onnx_op *op, const struct rcc_node *x)
{
    return rcc_map_get(&op->state->doubles, &x, sizeof(const void *));
}

static struct rcc_node *widened(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return rcc_onnx_word(op, RCC_WORD_F64_FROM_F32, rcc_onnx_cast(op, x, RCC_F32), NULL);
}

struct rcc_node *rcc_onnx_note_double(struct rcc_onnx_op *op, struct rcc_node *x,
                                      struct rcc_onnx_double *as_double)
{
    if (!x || !as_double)
        return x;
    if (!as_double->bits && !as_double->rounded_by)
        as_double->bits = as_double->stored ? rcc_onnx_constant(op, as_double->stored) : widened(op, x);
    rcc_map_put(&op->ctx->arena, &op->state->doubles, &x, sizeof(const void *), as_double);
    return x;
}

static struct rcc_node *with_bits(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *bits)
{
    struct rcc_onnx_double as_double = {.bits = bits};
    return bits ? rcc_onnx_note_double(op, x, rcc_copy(&op->ctx->arena, &as_double, 1, sizeof as_double))
                : NULL;
}

/* The cast keeps the elementwise ops behind it in fp32. */
struct rcc_node *rcc_onnx_double_from_bits(struct rcc_onnx_op *op, struct rcc_node *bits)
{
    struct rcc_node *x = rcc_onnx_word(op, RCC_WORD_F64_TO_F32, bits, NULL);
    return with_bits(op, rcc_onnx_add_plain(op, RCC_OP_CAST, &x, 1, &(struct rcc_attrs){.dtype = RCC_F32}),
                     bits);
}

void rcc_onnx_refuse_rounded(struct rcc_onnx_op *op, const struct rcc_onnx_double *as_double)
{
    if (op->failed)
        return;
    rcc_onnx_refuse(op, "it needs the exact value of a double, but %s in f32", as_double->rounded_by);
    rcc_hint(op->ctx, "use integers for exact values; if f32 is enough, cast to float before this node");
}

struct rcc_node *rcc_onnx_double_bits(struct rcc_onnx_op *op, struct rcc_node *x)
{
    const struct rcc_onnx_double *as_double = rcc_onnx_double_of(op, x);
    if (as_double && !as_double->bits)
        rcc_onnx_refuse_rounded(op, as_double);
    return as_double ? as_double->bits : widened(op, x);
}

static struct rcc_node *number(struct rcc_onnx_op *op, double value)
{
    return rcc_onnx_tensor(op, RCC_I64, &(struct rcc_shape){0},
                           rcc_copy(&op->ctx->arena, &value, 1, sizeof value));
}

static struct rcc_node *differs(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_onnx_unary(op, RCC_OP_NOT,
                          rcc_onnx_cast(op, rcc_onnx_word(op, RCC_WORD_F64_EQUAL, a, b), RCC_BOOL));
}

static struct rcc_node *cast(struct rcc_onnx_op *op, struct rcc_node *bits, struct rcc_node *in_f32)
{
    if (rcc_dtypes[in_f32->dtype].is_float)
        return in_f32->dtype == RCC_F32 ? with_bits(op, in_f32, bits) : in_f32;
    if (in_f32->dtype == RCC_BOOL)
        return differs(op, bits, number(op, 0));
    return rcc_onnx_cast(op, rcc_onnx_word(op, RCC_WORD_F64_TO_I64, bits, NULL), in_f32->dtype);
}

/* `in_f32` is the same op on the rounded operands. */
static struct rcc_node *exactly(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *const *bits,
                                int count, const struct rcc_attrs *attrs, struct rcc_node *in_f32)
{
    struct rcc_node *y;
    if (rcc_op_has(kind, RCC_TRAIT_MOVES) || kind == RCC_OP_WHERE)
        return with_bits(op, in_f32, rcc_onnx_add_plain(op, kind, bits, count, attrs));
    if (kind == RCC_OP_CAST)
        return cast(op, bits[0], in_f32);
    if (kind == RCC_OP_ISNAN)
        return differs(op, bits[0], bits[0]);
    if (words[kind]) {
        y = rcc_onnx_word(op, words[kind], bits[0], bits[count - 1]);
    } else if (kind == RCC_OP_RECIPROCAL) {
        y = rcc_onnx_word(op, RCC_WORD_F64_DIV, number(op, 1), bits[0]);
    } else if (kind == RCC_OP_RELU) {
        y = rcc_onnx_word(op, RCC_WORD_F64_MAX, bits[0], number(op, 0));
    } else if (kind == RCC_OP_CLIP) {
        y = rcc_onnx_word(op, RCC_WORD_F64_MAX, bits[0], number(op, attrs->min));
        y = rcc_onnx_word(op, RCC_WORD_F64_MIN, y, number(op, attrs->max));
    } else {
        struct rcc_onnx_double *rounded = RCC_NEW(&op->ctx->arena, struct rcc_onnx_double);
        rounded->rounded_by = rcc_format(&op->ctx->arena, "%s computes '%s'", op->type, op->state->name);
        return rcc_onnx_note_double(op, in_f32, rounded);
    }
    return in_f32->dtype == RCC_BOOL ? rcc_onnx_cast(op, y, RCC_BOOL) : rcc_onnx_double_from_bits(op, y);
}

/* A comparison that only picks between floats, as inside an activation, is no step. So its result carries the
 * mark on, and is refused only as an output of the ONNX node. */
static struct rcc_node *after_rounding(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *in_f32,
                                       struct rcc_onnx_double *rounded)
{
    bool truncates = kind == RCC_OP_CAST && !rcc_dtypes[in_f32->dtype].is_float;
    if (truncates || kind == RCC_OP_FLOOR || kind == RCC_OP_ROUND || kind == RCC_OP_MOD)
        rcc_onnx_refuse_rounded(op, rounded);
    return kind == RCC_OP_ISNAN ? in_f32 : rcc_onnx_note_double(op, in_f32, rounded);
}

struct rcc_node *rcc_onnx_add_on_doubles(struct rcc_onnx_op *op, enum rcc_op kind,
                                         struct rcc_node *const *inputs, int input_count,
                                         const struct rcc_attrs *attrs)
{
    struct rcc_node *in_f32 = rcc_onnx_add_plain(op, kind, inputs, input_count, attrs);
    if (!in_f32)
        return NULL;
    struct rcc_node **bits = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, input_count);
    for (int i = 0; i < input_count; i++) {
        struct rcc_onnx_double *as_double = rcc_onnx_double_of(op, inputs[i]);
        if (as_double && !as_double->bits)
            return after_rounding(op, kind, in_f32, as_double);
        bits[i] = rcc_dtypes[inputs[i]->dtype].is_float ? rcc_onnx_double_bits(op, inputs[i]) : inputs[i];
    }
    return exactly(op, kind, bits, input_count, attrs, in_f32);
}
