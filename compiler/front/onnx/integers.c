/* ONNX's integers wrap around where the graph's saturate. An unsigned type is computed in the next wider
 * signed one, except that uint64 lends its bits to an i64. */
#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/symbols.h"

static struct rcc_node *plain(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *a,
                              struct rcc_node *b)
{
    return rcc_onnx_add_plain(op, kind, (struct rcc_node *[]){a, b}, 2, NULL);
}

/* Sizes that are cast to a narrower type keep their formulas. */
static bool are_sizes_within(const struct rcc_onnx_op *op, const struct rcc_node *x,
                             const struct rcc_onnx_type *to)
{
    const struct rcc_onnx_symbol *symbols = rcc_onnx_symbols_of(op->state->model, x);
    int64_t half = INT64_C(1) << (8 * to->size - 1);
    for (int64_t i = 0; symbols && i < rcc_shape_elements(&x->shape); i++)
        if (!rcc_onnx_length_fits(symbols[i].length, to->kind == RCC_STORED_SIGNED ? -half : 0, half - 1))
            return false;
    return symbols != NULL;
}

struct rcc_node *rcc_onnx_wrap(struct rcc_onnx_op *op, struct rcc_node *x, const struct rcc_onnx_type *to)
{
    if (!x || to->size == 8 || (to->kind == RCC_STORED_SIGNED && x->dtype == to->dtype) ||
        are_sizes_within(op, x, to))
        return rcc_onnx_cast(op, x, to->dtype);
    double span = (double)(INT64_C(1) << 8 * to->size);
    x = rcc_onnx_cast(op, x, RCC_I64);
    x = plain(op, RCC_OP_MOD, x, rcc_onnx_number_like(op, x, span));
    if (to->kind == RCC_STORED_SIGNED) {
        struct rcc_node *is_positive = plain(op, RCC_OP_LESS, x, rcc_onnx_number_like(op, x, span / 2));
        x = rcc_onnx_where(op, is_positive, x, plain(op, RCC_OP_SUB, x, rcc_onnx_number_like(op, x, span)));
    }
    return rcc_onnx_cast(op, x, to->dtype);
}

static struct rcc_node *wrapped(struct rcc_onnx_op *op, enum rcc_word word, struct rcc_node *a,
                                struct rcc_node *b)
{
    return rcc_onnx_wrap(op, rcc_onnx_word(op, word, a, b), op->state->wrapping_type);
}

static struct rcc_node *negated(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return wrapped(op, RCC_WORD_WRAP_SUB, rcc_onnx_number_like(op, x, 0), x);
}

/* Only the least integer over -1 overflows. */
static struct rcc_node *signed_quotient(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    struct rcc_node *quotient = plain(op, RCC_OP_DIV, a, b);
    if (!quotient)
        return NULL;
    int64_t divisor = -1;
    if (b->constant && rcc_shape_elements(&b->shape) == 1)
        rcc_constant_read_integers(b->constant, 0, 1, 1, &divisor);
    const struct rcc_onnx_symbol *size = rcc_onnx_symbols_of(op->state->model, b);
    if (divisor != -1 && (!size || rcc_onnx_length_fits(size->length, 0, INT64_MAX)))
        return quotient;
    struct rcc_node *negates = plain(op, RCC_OP_EQUAL, b, rcc_onnx_number_like(op, b, -1));
    return rcc_onnx_where(op, negates, negated(op, a), quotient);
}

/* With their top bits flipped, unsigned integers have the order of signed ones. */
static struct rcc_node *flipped(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return rcc_onnx_word(op, RCC_WORD_WRAP_ADD, x, rcc_onnx_number_like(op, x, (double)INT64_MIN));
}

static struct rcc_node *in_unsigned_order(struct rcc_onnx_op *op, enum rcc_op kind,
                                          struct rcc_node *const *inputs, int input_count,
                                          const struct rcc_attrs *attrs)
{
    struct rcc_node *operands[2];
    for (int i = 0; i < input_count; i++)
        operands[i] = flipped(op, inputs[i]);
    struct rcc_node *y = rcc_onnx_add_plain(op, kind, operands, input_count, attrs);
    return kind == RCC_OP_ARGMAX || rcc_op_has(kind, RCC_TRAIT_LOGIC) ? y : flipped(op, y);
}

struct rcc_node *rcc_onnx_add_wrapping(struct rcc_onnx_op *op, enum rcc_op kind,
                                       struct rcc_node *const *inputs, int input_count,
                                       const struct rcc_attrs *attrs)
{
    bool is_unsigned = op->state->wrapping_type->kind == RCC_STORED_UNSIGNED;
    bool is_uint64 = is_unsigned && op->state->wrapping_type->size == 8;
    struct rcc_node *a = inputs[0], *b = inputs[input_count - 1];
    switch (kind) {
    case RCC_OP_ADD:
        return wrapped(op, RCC_WORD_WRAP_ADD, a, b);
    case RCC_OP_SUB:
        return wrapped(op, RCC_WORD_WRAP_SUB, a, b);
    case RCC_OP_MUL:
        return wrapped(op, RCC_WORD_WRAP_MUL, a, b);
    case RCC_OP_POW:
        return wrapped(op, RCC_WORD_WRAP_POW, a, b);
    case RCC_OP_NEG:
        return negated(op, a);
    case RCC_OP_ABS:
        return is_unsigned ? a : plain(op, RCC_OP_MAX, a, negated(op, a));
    case RCC_OP_RELU:
        return is_unsigned ? a : rcc_onnx_add_plain(op, kind, inputs, 1, NULL);
    case RCC_OP_DIV:
        if (!is_unsigned)
            return signed_quotient(op, a, b);
        return is_uint64 ? rcc_onnx_word(op, RCC_WORD_U64_DIV, a, b) : plain(op, kind, a, b);
    case RCC_OP_MOD:
        return is_uint64 ? rcc_onnx_word(op, RCC_WORD_U64_MOD, a, b) : plain(op, kind, a, b);
    case RCC_OP_LESS:
    case RCC_OP_LESS_EQUAL:
    case RCC_OP_MAX:
    case RCC_OP_MIN:
    case RCC_OP_REDUCE_MAX:
    case RCC_OP_ARGMAX:
        return (is_uint64 ? in_unsigned_order : rcc_onnx_add_plain)(op, kind, inputs, input_count, attrs);
    default:
        return rcc_onnx_add_plain(op, kind, inputs, input_count, attrs);
    }
}
