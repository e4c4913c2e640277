/* Lowers elementwise ops, curves and changes of type to host programs. */
#include <math.h>

#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "ir/graph/integers.h"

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

/* What a form works from. It returns the value of its result. */
struct call {
    int x, y, z; /* the values of the operands that the op has */
    const struct rcc_attrs *attrs;
    enum rcc_opcode opcode; /* from the op's slot */
};

static int one_instruction(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_binary(b, c->opcode, c->x, c->y);
}

static int comparison(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_cast(b, one_instruction(b, c), RCC_BOOL);
}

static int form_pow(struct rcc_host_builder *b, const struct call *c)
{
    return power(b, c->x, c->y);
}

static int form_where(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_select(b, c->x, c->y, c->z);
}

static int form_isnan(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_cast(b, rcc_host_is_nan(b, c->x), RCC_BOOL);
}

static int form_not(struct rcc_host_builder *b, const struct call *c)
{
    return with_number(b, RCC_HOST_EQUAL, c->x, 0);
}

static int form_relu(struct rcc_host_builder *b, const struct call *c)
{
    return clip(b, c->x, 0, INFINITY);
}

static int form_relu6(struct rcc_host_builder *b, const struct call *c)
{
    return clip(b, c->x, 0, 6);
}

static int form_leaky_relu(struct rcc_host_builder *b, const struct call *c)
{
    return where_negative(b, c->x, with_number(b, RCC_HOST_MUL, c->x, c->attrs->alpha));
}

static int form_clip(struct rcc_host_builder *b, const struct call *c)
{
    return clip(b, c->x, c->attrs->min, c->attrs->max);
}

static int form_silu(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_binary(b, RCC_HOST_MUL, c->x, rcc_host_unary(b, RCC_HOST_SIGMOID, c->x));
}

static int form_gelu(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_binary(b, RCC_HOST_MUL, c->x, gelu_gate(b, c->x, c->attrs->tanh_form));
}

static int form_elu(struct rcc_host_builder *b, const struct call *c)
{
    return where_negative(b, c->x, scaled_exp_minus_one(b, c->x, c->attrs->alpha));
}

static int form_hardsigmoid(struct rcc_host_builder *b, const struct call *c)
{
    return clip(b, affine(b, c->x, c->attrs->alpha, c->attrs->beta), 0, 1);
}

static int form_hardswish(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_binary(b, RCC_HOST_MUL, c->x, clip(b, affine(b, c->x, 1.0 / 6, 0.5), 0, 1));
}

static int form_mish(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_binary(b, RCC_HOST_MUL, c->x,
                           rcc_host_unary(b, RCC_HOST_TANH, rcc_host_unary(b, RCC_HOST_SOFTPLUS, c->x)));
}

static int form_rsqrt(struct rcc_host_builder *b, const struct call *c)
{
    return reciprocal(b, rcc_host_unary(b, RCC_HOST_SQRT, c->x));
}

static int form_reciprocal(struct rcc_host_builder *b, const struct call *c)
{
    return reciprocal(b, c->x);
}

static int form_cast(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_cast(b, c->x, b->l->node->dtype);
}

static int form_cell(struct rcc_host_builder *b, const struct call *c)
{
    return rcc_host_cast(b, rcc_host_unary(b, RCC_HOST_FLOOR, c->x), RCC_I32);
}

static int form_quantize(struct rcc_host_builder *b, const struct call *c)
{
    int x = c->x;
    if (c->attrs->finite) {
        b->host->finite_node = b->l->node->inputs[0];
        x = rcc_host_emit(b, (struct rcc_instruction){.opcode = RCC_HOST_GUARD,
                                                      .sources = {(uint16_t)x},
                                                      .integer = RCC_GUARD_ROUNDING});
    }
    int steps = rcc_host_unary(b, RCC_HOST_ROUND, rcc_host_binary(b, RCC_HOST_DIV, x, c->y));
    if (b->l->node->input_count > RCC_ZERO_OPERAND)
        steps = rcc_host_binary(b, RCC_HOST_ADD, steps, c->z);
    return rcc_host_cast(b, steps, b->l->node->dtype);
}

static int form_dequantize(struct rcc_host_builder *b, const struct call *c)
{
    bool has_zero = b->l->node->input_count > RCC_ZERO_OPERAND;
    return rcc_host_binary(b, RCC_HOST_MUL, has_zero ? rcc_host_binary(b, RCC_HOST_SUB, c->x, c->z) : c->x,
                           c->y);
}

static int shifted(struct rcc_host_builder *b, int x, int64_t offset)
{
    return offset ? with_number(b, RCC_HOST_ADD, x, (double)offset) : x;
}

/* The cast saturates, so a bound at the end of i8 takes no instruction. */
static int bounded_steps(struct rcc_host_builder *b, int steps, const struct rcc_attrs *attrs)
{
    int whole = shifted(b, rcc_host_unary(b, RCC_HOST_ROUND, steps), attrs->out_zero);
    return rcc_host_cast(b,
                         clip(b, whole, attrs->min > INT8_MIN ? attrs->min : -INFINITY,
                              attrs->max < INT8_MAX ? attrs->max : INFINITY),
                         RCC_I8);
}

static int form_requantize(struct rcc_host_builder *b, const struct call *c)
{
    return bounded_steps(b, rcc_host_binary(b, RCC_HOST_MUL, shifted(b, c->x, -c->attrs->zero), c->y),
                         c->attrs);
}

static int form_int_add(struct rcc_host_builder *b, const struct call *c)
{
    const struct rcc_attrs *attrs = c->attrs;
    int x = with_number(b, RCC_HOST_MUL, shifted(b, c->x, -attrs->zero), attrs->gain);
    int y = with_number(b, RCC_HOST_MUL, shifted(b, c->y, -attrs->other_zero), attrs->other_gain);
    return bounded_steps(b, rcc_host_binary(b, RCC_HOST_ADD, x, y), attrs);
}

static int form_int_mul(struct rcc_host_builder *b, const struct call *c)
{
    const struct rcc_attrs *attrs = c->attrs;
    int x = shifted(b, c->x, -attrs->zero), y = shifted(b, c->y, -attrs->other_zero);
    return bounded_steps(b, with_number(b, RCC_HOST_MUL, rcc_host_binary(b, RCC_HOST_MUL, x, y), attrs->gain),
                         attrs);
}

static int form_word(struct rcc_host_builder *b, const struct call *c)
{
    return word(b, c->attrs->word, c->x, b->l->node->input_count > 1 ? c->y : c->x);
}

/* Every elementwise op has a slot. */
static const struct form {
    int (*build)(struct rcc_host_builder *b, const struct call *c);
    enum rcc_opcode opcode;
} forms[RCC_OP_COUNT] = {
    [RCC_OP_ADD] = {one_instruction, RCC_HOST_ADD},
    [RCC_OP_SUB] = {one_instruction, RCC_HOST_SUB},
    [RCC_OP_MUL] = {one_instruction, RCC_HOST_MUL},
    [RCC_OP_DIV] = {one_instruction, RCC_HOST_DIV},
    [RCC_OP_MAX] = {one_instruction, RCC_HOST_MAX},
    [RCC_OP_MIN] = {one_instruction, RCC_HOST_MIN},
    [RCC_OP_NEG] = {one_instruction, RCC_HOST_NEG},
    [RCC_OP_ABS] = {one_instruction, RCC_HOST_ABS},
    [RCC_OP_SIGMOID] = {one_instruction, RCC_HOST_SIGMOID},
    [RCC_OP_TANH] = {one_instruction, RCC_HOST_TANH},
    [RCC_OP_ERF] = {one_instruction, RCC_HOST_ERF},
    [RCC_OP_SOFTPLUS] = {one_instruction, RCC_HOST_SOFTPLUS},
    [RCC_OP_EXP] = {one_instruction, RCC_HOST_EXP},
    [RCC_OP_LOG] = {one_instruction, RCC_HOST_LOG},
    [RCC_OP_SQRT] = {one_instruction, RCC_HOST_SQRT},
    [RCC_OP_FLOOR] = {one_instruction, RCC_HOST_FLOOR},
    [RCC_OP_ROUND] = {one_instruction, RCC_HOST_ROUND},
    [RCC_OP_MOD] = {one_instruction, RCC_HOST_MOD},
    [RCC_OP_SIN] = {one_instruction, RCC_HOST_SIN},
    [RCC_OP_COS] = {one_instruction, RCC_HOST_COS},
    [RCC_OP_AND] = {one_instruction, RCC_HOST_MIN},
    [RCC_OP_OR] = {one_instruction, RCC_HOST_MAX},
    [RCC_OP_EQUAL] = {comparison, RCC_HOST_EQUAL},
    [RCC_OP_LESS] = {comparison, RCC_HOST_LESS},
    [RCC_OP_LESS_EQUAL] = {comparison, RCC_HOST_LESS_EQUAL},
    [RCC_OP_POW] = {.build = form_pow},
    [RCC_OP_WHERE] = {.build = form_where},
    [RCC_OP_ISNAN] = {.build = form_isnan},
    [RCC_OP_NOT] = {.build = form_not},
    [RCC_OP_RELU] = {.build = form_relu},
    [RCC_OP_RELU6] = {.build = form_relu6},
    [RCC_OP_LEAKY_RELU] = {.build = form_leaky_relu},
    [RCC_OP_CLIP] = {.build = form_clip},
    [RCC_OP_SILU] = {.build = form_silu},
    [RCC_OP_GELU] = {.build = form_gelu},
    [RCC_OP_ELU] = {.build = form_elu},
    [RCC_OP_HARDSIGMOID] = {.build = form_hardsigmoid},
    [RCC_OP_HARDSWISH] = {.build = form_hardswish},
    [RCC_OP_MISH] = {.build = form_mish},
    [RCC_OP_RSQRT] = {.build = form_rsqrt},
    [RCC_OP_RECIPROCAL] = {.build = form_reciprocal},
    [RCC_OP_CAST] = {.build = form_cast},
    [RCC_OP_CELL] = {.build = form_cell},
    [RCC_OP_QUANTIZE] = {.build = form_quantize},
    [RCC_OP_DEQUANTIZE] = {.build = form_dequantize},
    [RCC_OP_REQUANTIZE] = {.build = form_requantize},
    [RCC_OP_INT_ADD] = {.build = form_int_add},
    [RCC_OP_INT_MUL] = {.build = form_int_mul},
    [RCC_OP_WORD] = {.build = form_word},
};

bool rcc_has_host_form(enum rcc_op op)
{
    return forms[op].build != NULL;
}

struct rcc_view rcc_lower_host_elementwise(struct rcc_lowering *l, const char *reason)
{
    const struct rcc_node *node = l->node;
    bool scales = node->op != RCC_OP_CAST && rcc_op_has(node->op, RCC_TRAIT_CONVERTS);
    struct rcc_host_builder b = rcc_host_begin(
        l, &node->shape, scales ? RCC_F32 : node->inputs[node->input_count - 1]->dtype, reason);
    int operands[3] = {0};
    for (int i = 0; i < node->input_count; i++) {
        struct rcc_view value = rcc_operand_value(l, i);
        operands[i] = node->op == RCC_OP_WHERE && i == 1 ? rcc_host_load_where(&b, &value, operands[0])
                                                         : rcc_host_load(&b, &value);
    }
    const struct form *form = &forms[node->op];
    struct call call = {operands[0], operands[1], operands[2], &node->attrs, form->opcode};
    return rcc_host_result(&b, form->build(&b, &call), &node->shape);
}
