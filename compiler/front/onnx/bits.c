/* Converts the bitwise ops. */
#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"

static void set_wrapped(struct rcc_onnx_op *op, struct rcc_node *y)
{
    if (op->state->wrapping_type)
        rcc_onnx_set_output(op, 0, rcc_onnx_wrap(op, y, op->state->wrapping_type));
    else
        rcc_onnx_refuse(op, "it takes only integers");
}

static void convert_bitwise(struct rcc_onnx_op *op)
{
    rcc_onnx_set_output(
        op, 0, rcc_onnx_word(op, (enum rcc_word)op->variant, rcc_onnx_input(op, 0), rcc_onnx_input(op, 1)));
}

static void convert_not(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    set_wrapped(op, rcc_onnx_word(op, RCC_WORD_BIT_XOR, x, rcc_onnx_number_like(op, x, -1)));
}

static void convert_shift(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *count = rcc_onnx_input(op, 1);
    bool goes_left = rcc_onnx_attr_choice(op, "direction", (const char *[]){"RIGHT", "LEFT", NULL}, -1) == 1;
    struct rcc_node *y = rcc_onnx_word(op, goes_left ? RCC_WORD_SHIFT_LEFT : RCC_WORD_SHIFT_RIGHT, x, count);
    if (!goes_left && op->state->wrapping_type == RCC_ONNX_TYPE(UINT64)) {
        /* Its top bit is no sign, so the copies of it are cleared. */
        struct rcc_node *top = rcc_onnx_number_like(op, x, (double)INT64_MIN),
                        *one = rcc_onnx_number_like(op, x, 1);
        struct rcc_node *copies =
            rcc_onnx_word(op, RCC_WORD_SHIFT_RIGHT, rcc_onnx_word(op, RCC_WORD_BIT_AND, x, top), count);
        y = rcc_onnx_word(op, RCC_WORD_BIT_XOR, y, rcc_onnx_word(op, RCC_WORD_SHIFT_LEFT, copies, one));
        y = rcc_onnx_where(op, rcc_onnx_with_number(op, RCC_OP_LESS, count, 64), y,
                           rcc_onnx_number_like(op, x, 0));
    }
    set_wrapped(op, y);
}

const struct rcc_onnx_converter rcc_onnx_bit_ops[] = {
    {"BitwiseAnd", convert_bitwise, 18, 2, 2, RCC_WORD_BIT_AND, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"BitwiseOr", convert_bitwise, 18, 2, 2, RCC_WORD_BIT_OR, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"BitwiseXor", convert_bitwise, 18, 2, 2, RCC_WORD_BIT_XOR, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"BitwiseNot", convert_not, 18, 1, 1, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"BitShift", convert_shift, 11, 2, 2, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
