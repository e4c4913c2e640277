/* Lowers elementwise ops, curves and changes of type to host programs. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"

static int with_number(struct rcc_host_builder *b, enum rcc_opcode opcode, int x, double number)
{
    return rcc_host_binary(b, opcode, x, rcc_host_number(b, number));
}

static int affine(struct rcc_host_builder *b, int x, double scale, double offset)
{
    return with_number(b, RCC_HOST_ADD, with_number(b, RCC_HOST_MUL, x, scale), offset);
}

/* A bound of an integer is its own type's saturating conversion of the number. */
static int clip(struct rcc_host_builder *b, int x, double min, double max)
{
    if (min > -INFINITY)
        x = with_number(b, RCC_HOST_MAX, x, rcc_round_to(b->dtype, min));
    return max < INFINITY ? with_number(b, RCC_HOST_MIN, x, rcc_round_to(b->dtype, max)) : x;
}

static int where_negative(struct rcc_host_builder *b, int x, int if_negative)
{
    return rcc_host_select(b, with_number(b, RCC_HOST_LESS, x, 0), if_negative, x);
}

/* exp(x) - 1 would cancel near 0. With t = tanh(x / 2) it is 2t / (1 - t), which does not for x < 0. */
static int scaled_exp_minus_one(struct rcc_host_builder *b, int x, double scale)
{
    int t = rcc_host_unary(b, RCC_HOST_TANH, with_number(b, RCC_HOST_MUL, x, 0.5));
    return with_number(b, RCC_HOST_MUL, rcc_host_binary(b, RCC_HOST_DIV, t, affine(b, t, -0.5, 0.5)), scale);
}

/* Neither form adds 1 to a value near -1, which would lose the tail. */
static int gelu_gate(struct rcc_host_builder *b, int x, bool tanh_form)
{
    if (!tanh_form)
        return with_number(b, RCC_HOST_MUL,
                           rcc_host_unary(b, RCC_HOST_ERFC, with_number(b, RCC_HOST_MUL, x, -M_SQRT1_2)),
                           0.5);
    double scale = 2 * sqrt(M_2_PI); /* (1 + tanh(u)) / 2 is sigmoid(2u) */
    int slope = affine(b, rcc_host_binary(b, RCC_HOST_MUL, x, x), 0.044715 * scale, scale);
    return rcc_host_unary(b, RCC_HOST_SIGMOID, rcc_host_binary(b, RCC_HOST_MUL, x, slope));
}

static int reciprocal(struct rcc_host_builder *b, int x)
{
    return rcc_host_binary(b, RCC_HOST_DIV, rcc_host_number(b, 1), x);
}

static int power(struct rcc_host_builder *b, int x, int exponent)
{
    const struct rcc_instruction *known = &b->host->instructions.items[exponent];
    float times = known->opcode == RCC_HOST_CONSTANT ? known->real : 0;
    if (times != 2 && times != 3)
        return rcc_host_binary(b, RCC_HOST_POW, x, exponent);
    int square = rcc_host_binary(b, RCC_HOST_MUL, x, x);
    return times == 2 ? square : rcc_host_binary(b, RCC_HOST_MUL, square, x);
}

/* The instruction works on integers alone, so an f32 comes and goes as its bits. */
static int word(struct rcc_host_builder *b, enum rcc_word which, int x, int y)
{
    if (which == RCC_WORD_F64_FROM_F32) {
        b->dtype = RCC_I32;
        x = y = rcc_host_cast(b, rcc_host_unary(b, RCC_HOST_BITS, x), RCC_I64);
        b->dtype = RCC_I64;
    }
    x = rcc_host_emit(b, (struct rcc_instruction){.opcode = RCC_HOST_WORD,
                                                  .sources = {(uint16_t)x, (uint16_t)y},
                                                  .integer = which});
    if (which != RCC_WORD_F64_TO_F32)
        return x;
    b->dtype = RCC_F32;
    return rcc_host_unary(b, RCC_HOST_BITS, rcc_host_cast(b, x, RCC_I32));
}

static const enum rcc_opcode same_opcodes[RCC_OP_COUNT] = {
    [RCC_OP_ADD] = RCC_HOST_ADD,
    [RCC_OP_SUB] = RCC_HOST_SUB,
    [RCC_OP_MUL] = RCC_HOST_MUL,
    [RCC_OP_DIV] = RCC_HOST_DIV,
    [RCC_OP_MAX] = RCC_HOST_MAX,
    [RCC_OP_MIN] = RCC_HOST_MIN,
    [RCC_OP_NEG] = RCC_HOST_NEG,
    [RCC_OP_ABS] = RCC_HOST_ABS,
    [RCC_OP_SIGMOID] = RCC_HOST_SIGMOID,
    [RCC_OP_TANH] = RCC_HOST_TANH,
    [RCC_OP_ERF] = RCC_HOST_ERF,
    [RCC_OP_SOFTPLUS] = RCC_HOST_SOFTPLUS,
    [RCC_OP_EXP] = RCC_HOST_EXP,
    [RCC_OP_LOG] = RCC_HOST_LOG,
    [RCC_OP_SQRT] = RCC_HOST_SQRT,
    [RCC_OP_FLOOR] = RCC_HOST_FLOOR,
    [RCC_OP_ROUND] = RCC_HOST_ROUND,
    [RCC_OP_MOD] = RCC_HOST_MOD,
    [RCC_OP_SIN] = RCC_HOST_SIN,
    [RCC_OP_COS] = RCC_HOST_COS,
    [RCC_OP_AND] = RCC_HOST_MIN,
    [RCC_OP_OR] = RCC_HOST_MAX,
    [RCC_OP_EQUAL] = RCC_HOST_EQUAL,
    [RCC_OP_LESS] = RCC_HOST_LESS,
    [RCC_OP_LESS_EQUAL] = RCC_HOST_LESS_EQUAL,
};

static int compute(struct rcc_host_builder *b, const struct rcc_node *node, const int *operands)
{
    const struct rcc_attrs *attrs = &node->attrs;
    int x = operands[0], y = operands[1];
    switch (node->op) {
    case RCC_OP_POW:
        return power(b, x, y);
    case RCC_OP_WORD:
        return word(b, attrs->word, x, operands[node->input_count - 1]);
    case RCC_OP_WHERE:
        return rcc_host_select(b, x, y, operands[2]);
    case RCC_OP_EQUAL:
    case RCC_OP_LESS:
    case RCC_OP_LESS_EQUAL:
        return rcc_host_cast(b, rcc_host_binary(b, same_opcodes[node->op], x, y), RCC_BOOL);
    case RCC_OP_ISNAN:
        return rcc_host_cast(b, rcc_host_is_nan(b, x), RCC_BOOL);
    case RCC_OP_NOT:
        return with_number(b, RCC_HOST_EQUAL, x, 0);
    case RCC_OP_RELU:
        return clip(b, x, 0, INFINITY);
    case RCC_OP_RELU6:
        return clip(b, x, 0, 6);
    case RCC_OP_CLIP:
        return clip(b, x, attrs->min, attrs->max);
    case RCC_OP_LEAKY_RELU:
        return where_negative(b, x, with_number(b, RCC_HOST_MUL, x, attrs->alpha));
    case RCC_OP_ELU:
        return where_negative(b, x, scaled_exp_minus_one(b, x, attrs->alpha));
    case RCC_OP_SILU:
        return rcc_host_binary(b, RCC_HOST_MUL, x, rcc_host_unary(b, RCC_HOST_SIGMOID, x));
    case RCC_OP_GELU:
        return rcc_host_binary(b, RCC_HOST_MUL, x, gelu_gate(b, x, attrs->tanh_form));
    case RCC_OP_HARDSIGMOID:
        return clip(b, affine(b, x, attrs->alpha, attrs->beta), 0, 1);
    case RCC_OP_HARDSWISH:
        return rcc_host_binary(b, RCC_HOST_MUL, x, clip(b, affine(b, x, 1.0 / 6, 0.5), 0, 1));
    case RCC_OP_MISH:
        return rcc_host_binary(b, RCC_HOST_MUL, x,
                               rcc_host_unary(b, RCC_HOST_TANH, rcc_host_unary(b, RCC_HOST_SOFTPLUS, x)));
    case RCC_OP_RSQRT:
        return reciprocal(b, rcc_host_unary(b, RCC_HOST_SQRT, x));
    case RCC_OP_RECIPROCAL:
        return reciprocal(b, x);
    case RCC_OP_CAST:
        return rcc_host_cast(b, x, node->dtype);
    case RCC_OP_QUANTIZE:
        return rcc_host_cast(b, rcc_host_unary(b, RCC_HOST_ROUND, rcc_host_binary(b, RCC_HOST_DIV, x, y)),
                             node->dtype);
    case RCC_OP_DEQUANTIZE:
        return rcc_host_binary(b, RCC_HOST_MUL, x, y);
    default:
        return rcc_host_binary(b, same_opcodes[node->op], x, y);
    }
}

struct rcc_view rcc_lower_host_elementwise(struct rcc_lowering *l, const char *reason)
{
    const struct rcc_node *node = l->node;
    struct rcc_host_builder b =
        rcc_host_begin(l, &node->shape, node->inputs[node->input_count - 1]->dtype, reason);
    int operands[3] = {0};
    for (int i = 0; i < node->input_count; i++) {
        struct rcc_view value = rcc_operand_value(l, i);
        operands[i] = rcc_host_load(&b, &value);
    }
    return rcc_host_result(&b, compute(&b, node, operands), &node->shape);
}
