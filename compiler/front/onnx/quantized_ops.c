/* The QLinear ops, which take and give quantised integers. Each is its float op between dequantize and
 * quantize, so a model becomes the same graph in either of its two forms. */
#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/quantize.h"

enum { PARTS = 3 }; /* a quantised operand is its values, its scale and its zero point */

static struct rcc_onnx_quantized operand_at(struct rcc_onnx_op *op, int first)
{
    struct rcc_onnx_quantized x = {rcc_onnx_input(op, first), rcc_onnx_input(op, first + 1),
                                   rcc_onnx_input(op, first + 2)};
    if (!x.values || !x.scale)
        rcc_onnx_refuse(op, "operand %d is missing", first + (x.values ? 2 : 1));
    rcc_onnx_need_bytes(op, x.values);
    return x;
}

static struct rcc_onnx_quantized per_tensor(struct rcc_onnx_op *op, struct rcc_onnx_quantized x)
{
    x.scale = rcc_onnx_single(op, x.scale);
    x.zero = rcc_onnx_single(op, x.zero);
    return x;
}

static struct rcc_onnx_quantized per_axis(struct rcc_onnx_op *op, struct rcc_onnx_quantized x, int axis)
{
    x.scale = rcc_onnx_along_axis(op, x.scale, x.values, axis);
    x.zero = rcc_onnx_along_axis(op, x.zero, x.values, axis);
    return x;
}

static struct rcc_node *real_at(struct rcc_onnx_op *op, int first)
{
    return rcc_onnx_dequantize(op, per_tensor(op, operand_at(op, first)));
}

/* Operand `first` is the result's scale, and the next its zero point. Without that it has the type of `like`.
 */
static void set_result(struct rcc_onnx_op *op, struct rcc_node *y, int first, const struct rcc_node *like)
{
    struct rcc_node *scale = rcc_onnx_single(op, rcc_onnx_input(op, first));
    struct rcc_node *zero = rcc_onnx_single(op, rcc_onnx_input(op, first + 1));
    if (!op->failed)
        rcc_onnx_set_output(op, 0, rcc_onnx_quantize(op, y, scale, zero, (zero ? zero : like)->dtype));
}

static struct rcc_node *moved_axis(struct rcc_onnx_op *op, struct rcc_node *x, int from, int to)
{
    for (; x && from != to; from += from < to ? 1 : -1)
        x = rcc_onnx_swap_axes(op, x, from, from + (from < to ? 1 : -1));
    return x;
}

static struct rcc_node *channels_first(struct rcc_onnx_op *op, struct rcc_node *x)
{
    bool moves = rcc_onnx_attr_int(op, "channels_last", 0) && rcc_onnx_need_rank(op, x, 3, RCC_MAX_RANK);
    return moves ? moved_axis(op, x, x->shape.rank - 1, 1) : x;
}

static struct rcc_node *channels_as_given(struct rcc_onnx_op *op, struct rcc_node *y)
{
    return rcc_onnx_attr_int(op, "channels_last", 0) && y ? moved_axis(op, y, 1, y->shape.rank - 1) : y;
}

static struct rcc_node *as_float_op(struct rcc_onnx_op *op, struct rcc_node *const *operands, int count)
{
    return rcc_onnx_apply(op, op->type + sizeof "QLinear" - 1, operands, count);
}

static void convert_unary(struct rcc_onnx_op *op)
{
    struct rcc_node *x = real_at(op, 0);
    set_result(op, as_float_op(op, &x, 1), PARTS, rcc_onnx_input(op, 0));
}

static void convert_softmax(struct rcc_onnx_op *op)
{
    op->opset = rcc_onnx_attr_int(op, "opset", op->opset) < 13 ? 1 : 13; /* of the Softmax that it replaced */
    convert_unary(op);
}

static void convert_pool(struct rcc_onnx_op *op)
{
    struct rcc_node *x = channels_first(op, real_at(op, 0));
    set_result(op, channels_as_given(op, as_float_op(op, &x, 1)), PARTS, rcc_onnx_input(op, 0));
}

static void convert_binary(struct rcc_onnx_op *op)
{
    struct rcc_node *a = real_at(op, 0), *b = real_at(op, PARTS);
    set_result(op, as_float_op(op, (struct rcc_node *[]){a, b}, 2), 2 * PARTS, rcc_onnx_input(op, 0));
}

static void convert_where(struct rcc_onnx_op *op)
{
    struct rcc_node *a = real_at(op, 1), *b = real_at(op, 1 + PARTS);
    set_result(op, rcc_onnx_where(op, rcc_onnx_input(op, 0), a, b), 1 + 2 * PARTS, rcc_onnx_input(op, 1));
}

static void convert_concat(struct rcc_onnx_op *op)
{
    enum { FIRST = 2 };
    int count = (op->input_count - FIRST + PARTS - 1) / PARTS;
    struct rcc_node **parts = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, count);
    for (int i = 0; i < count; i++)
        parts[i] = real_at(op, FIRST + i * PARTS);
    set_result(op, as_float_op(op, parts, count), 0, rcc_onnx_input(op, FIRST));
}

/* Only with fixed scales and zero points does a float product become an integer one later. The others are
 * made here, as fp16 would not give the exact result. */
static bool has_fixed_scales(struct rcc_onnx_op *op)
{
    for (int i = 1; i < 2 * PARTS; i++)
        if (i != PARTS && rcc_onnx_input(op, i) && !rcc_onnx_input(op, i)->constant)
            return false;
    return true;
}

/* A product's bias is in steps of its sums. */
static struct rcc_node *bias_at(struct rcc_onnx_op *op, int index)
{
    struct rcc_node *bias = rcc_onnx_input(op, index);
    if (bias && bias->dtype != RCC_I32)
        rcc_onnx_refuse(op, "'%s' must be int32", bias->name);
    return bias ? rcc_onnx_scale_sums(op, bias, rcc_onnx_input(op, 1), rcc_onnx_input(op, PARTS + 1)) : NULL;
}

static void convert_conv(struct rcc_onnx_op *op)
{
    struct rcc_onnx_quantized x = per_tensor(op, operand_at(op, 0)), w = operand_at(op, PARTS);
    struct rcc_node *bias = bias_at(op, 2 * PARTS + 2), *y;
    if (has_fixed_scales(op)) {
        struct rcc_node *map = channels_first(op, rcc_onnx_dequantize(op, x));
        struct rcc_node *operands[] = {map, rcc_onnx_dequantize(op, per_axis(op, w, 0)), bias};
        y = as_float_op(op, operands, bias ? 3 : 2);
    } else {
        x.values = channels_first(op, x.values);
        y = rcc_onnx_conv_sums(op, x, w);
        y = rcc_onnx_scale_sums(op, y, x.scale, rcc_onnx_along_axis(op, w.scale, y, 1));
        y = bias ? rcc_onnx_binary(op, RCC_OP_ADD, y, rcc_onnx_along_axis(op, bias, y, 1)) : y;
    }
    set_result(op, channels_as_given(op, y), 2 * PARTS, x.values);
}

static struct rcc_node *product(struct rcc_onnx_op *op, struct rcc_onnx_quantized a,
                                struct rcc_onnx_quantized b)
{
    if (!has_fixed_scales(op))
        return rcc_onnx_scale_sums(op, rcc_onnx_matmul_sums(op, a, b), a.scale, b.scale);
    a.scale = rcc_onnx_cast(op, a.scale, RCC_F32);
    b.scale = rcc_onnx_cast(op, b.scale, RCC_F32);
    struct rcc_node *left = rcc_onnx_dequantize(op, a);
    return rcc_onnx_binary(op, RCC_OP_MATMUL, left, rcc_onnx_dequantize(op, b));
}

static void convert_matmul(struct rcc_onnx_op *op)
{
    struct rcc_onnx_quantized a = operand_at(op, 0);
    a.scale = rcc_onnx_per_row(op, a.scale);
    a.zero = rcc_onnx_per_row(op, a.zero);
    struct rcc_node *y = product(op, a, operand_at(op, PARTS));
    struct rcc_node *scale = rcc_onnx_per_row(op, rcc_onnx_input(op, 2 * PARTS));
    struct rcc_node *zero = rcc_onnx_per_row(op, rcc_onnx_input(op, 2 * PARTS + 1));
    if (zero)
        rcc_onnx_set_output(op, 0, rcc_onnx_quantize(op, y, scale, zero, zero->dtype));
}

/* Without a scale for it, the result is a float. */
static void convert_gemm(struct rcc_onnx_op *op)
{
    enum { BIAS = 2 * PARTS, RESULT };
    struct rcc_onnx_quantized a = per_tensor(op, operand_at(op, 0)), b = operand_at(op, PARTS);
    if (!rcc_onnx_need_rank(op, a.values, 2, 2) || !rcc_onnx_need_rank(op, b.values, 2, 2))
        return;
    if (rcc_onnx_attr_int(op, "transA", 0))
        a.values = rcc_onnx_swap_axes(op, a.values, 0, 1);
    if (rcc_onnx_attr_int(op, "transB", 0))
        b.values = rcc_onnx_swap_axes(op, b.values, 0, 1);
    struct rcc_node *y = product(op, a, per_axis(op, b, 1)), *bias = bias_at(op, BIAS);
    y = bias ? rcc_onnx_binary(op, RCC_OP_ADD, y, bias) : y;
    double alpha = rcc_onnx_attr_float(op, "alpha", 1);
    y = alpha == 1 ? y : rcc_onnx_with_number(op, RCC_OP_MUL, y, alpha);
    if (rcc_onnx_input(op, RESULT))
        set_result(op, y, RESULT, a.values);
    else
        rcc_onnx_set_output(op, 0, y);
}

#define MICROSOFT(type, convert, least, most)                                      \
    {                                                                              \
        "com.microsoft." type, convert, 0, least, most, 0, RCC_ONNX_TAKES_UNSIGNED \
    }

const struct rcc_onnx_converter rcc_onnx_quantized_ops[] = {
    {"QLinearConv", convert_conv, 10, 8, 9, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"QLinearMatMul", convert_matmul, 10, 8, 8, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    MICROSOFT("QLinearConv", convert_conv, 8, 9),
    MICROSOFT("QGemm", convert_gemm, 6, 9),
    MICROSOFT("QLinearAdd", convert_binary, 2, 8),
    MICROSOFT("QLinearMul", convert_binary, 2, 8),
    MICROSOFT("QLinearSigmoid", convert_unary, 2, 5),
    MICROSOFT("QLinearLeakyRelu", convert_unary, 2, 5),
    MICROSOFT("QLinearSoftmax", convert_softmax, 2, 5),
    MICROSOFT("QLinearAveragePool", convert_pool, 2, 5),
    MICROSOFT("QLinearGlobalAveragePool", convert_pool, 5, 5),
    MICROSOFT("QLinearWhere", convert_where, 9, 9),
    MICROSOFT("QLinearConcat", convert_concat, 4, 4096),
    {0},
};
