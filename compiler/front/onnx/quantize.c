/* The ops between floats and quantised integers. */
#include "compiler/front/onnx/quantize.h"

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"

bool rcc_onnx_is_zero(const struct rcc_node *zero)
{
    if (!zero || !zero->constant)
        return !zero;
    for (int64_t i = 0, count = rcc_shape_elements(&zero->shape); i < count; i++) {
        int64_t value;
        rcc_constant_read_integers(zero->constant, i, 1, 1, &value);
        if (value)
            return false;
    }
    return true;
}

void rcc_onnx_need_bytes(struct rcc_onnx_op *op, const struct rcc_node *x)
{
    if (x && x->dtype != RCC_I8 && x->dtype != RCC_U8)
        rcc_onnx_refuse(op, "'%s' must be int8 or uint8", x->name);
}

void rcc_onnx_need_zero_of_its_type(struct rcc_onnx_op *op, struct rcc_onnx_quantized x)
{
    if (x.values && x.zero && x.zero->dtype != x.values->dtype)
        rcc_onnx_refuse(op, "the zero point '%s' must have the type of '%s'", x.zero->name, x.values->name);
}

struct rcc_node *rcc_onnx_single(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (x && rcc_shape_elements(&x->shape) != 1)
        rcc_onnx_refuse(op, "'%s' must have one element", x->name);
    return rcc_onnx_reshape(op, x, &(struct rcc_shape){0});
}

struct rcc_node *rcc_onnx_quantize(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *scale,
                                   struct rcc_node *zero, enum rcc_dtype dtype)
{
    rcc_onnx_need_bytes(op, zero);
    if (rcc_onnx_is_zero(zero))
        zero = dtype == RCC_U8 ? rcc_onnx_scalar(op, RCC_U8, 0) : NULL;
    return rcc_onnx_add(op, RCC_OP_QUANTIZE, (struct rcc_node *[]){x, scale, zero}, zero ? 3 : 2, NULL);
}

struct rcc_node *rcc_onnx_dequantize(struct rcc_onnx_op *op, struct rcc_onnx_quantized x)
{
    rcc_onnx_need_zero_of_its_type(op, x);
    return rcc_onnx_add(op, RCC_OP_DEQUANTIZE, (struct rcc_node *[]){x.values, x.scale, x.zero},
                        op->failed || rcc_onnx_is_zero(x.zero) ? 2 : 3, NULL);
}

/* The largest of `x` and 0, from the largest of each row. */
static struct rcc_node *reach(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (x && x->shape.rank)
        x = rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_MAX, x, x->shape.rank - 1);
    if (!x)
        return NULL;
    x = rcc_onnx_reshape(op, x, &(struct rcc_shape){1, {rcc_shape_elements(&x->shape)}});
    x = rcc_onnx_reshape(op, rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_MAX, x, 0), &(struct rcc_shape){0});
    return rcc_onnx_with_number(op, RCC_OP_MAX, rcc_onnx_in_fp32(op, x), 0);
}

/* A tensor of zeros has a scale of 1, as in ONNX Runtime. */
struct rcc_onnx_quantized rcc_onnx_quantize_by_range(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (!rcc_dtypes[x->dtype].is_float)
        rcc_onnx_refuse(op, "'%s' must hold floats", x->name);
    x = rcc_onnx_in_fp32(op, x);
    struct rcc_node *below = reach(op, rcc_onnx_unary(op, RCC_OP_NEG, x));
    struct rcc_node *span = rcc_onnx_binary(op, RCC_OP_ADD, reach(op, x), below);
    struct rcc_node *is_flat = rcc_onnx_with_number(op, RCC_OP_EQUAL, span, 0);
    struct rcc_node *step = rcc_onnx_with_number(op, RCC_OP_DIV, span, UINT8_MAX);
    struct rcc_node *scale = rcc_onnx_where(op, is_flat, rcc_onnx_scalar(op, RCC_F32, 1), step);
    struct rcc_node *zero = rcc_onnx_quantize(op, below, scale, NULL, RCC_U8);
    return (struct rcc_onnx_quantized){rcc_onnx_quantize(op, x, scale, zero, RCC_U8), scale, zero};
}

static void convert_dynamic_quantize(struct rcc_onnx_op *op)
{
    struct rcc_onnx_quantized y = rcc_onnx_quantize_by_range(op, rcc_onnx_input(op, 0));
    rcc_onnx_set_output(op, 0, y.values);
    rcc_onnx_set_output(op, 1, y.scale);
    rcc_onnx_set_output(op, 2, y.zero);
}

static struct rcc_onnx_quantized read_operands(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    int64_t axis = rcc_onnx_attr_int(op, "axis", 1);
    if (rcc_onnx_attr_int(op, "block_size", 0))
        rcc_onnx_refuse(op, "blocked quantization is not supported");
    struct rcc_node *scale = rcc_onnx_along_axis(op, rcc_onnx_input(op, 1), x, axis);
    return (struct rcc_onnx_quantized){x, scale, rcc_onnx_along_axis(op, rcc_onnx_input(op, 2), x, axis)};
}

static void convert_quantize(struct rcc_onnx_op *op)
{
    struct rcc_onnx_quantized x = read_operands(op);
    const struct rcc_onnx_type *stated = rcc_onnx_type(rcc_onnx_attr_int(op, "output_dtype", 0));
    rcc_onnx_has_attr(op, "saturate"); /* only for float8 */
    if (stated != RCC_ONNX_TYPE(UNDEFINED) && stated != RCC_ONNX_TYPE(UINT8) && stated != RCC_ONNX_TYPE(INT8))
        rcc_onnx_refuse(op, "output_dtype must be int8 or uint8");
    if (!rcc_dtypes[x.values->dtype].is_float)
        x.values = rcc_onnx_cast(op, x.values, RCC_F32);
    enum rcc_dtype dtype = x.zero ? x.zero->dtype : stated == RCC_ONNX_TYPE(INT8) ? RCC_I8 : RCC_U8;
    rcc_onnx_set_output(op, 0, rcc_onnx_quantize(op, x.values, x.scale, x.zero, dtype));
}

static void convert_dequantize(struct rcc_onnx_op *op)
{
    struct rcc_node *y = rcc_onnx_dequantize(op, read_operands(op));
    if (rcc_onnx_attr_int(op, "output_dtype", 0))
        y = rcc_onnx_cast(op, y, rcc_onnx_attr_dtype(op, "output_dtype", RCC_F32));
    rcc_onnx_set_output(op, 0, y);
}

const struct rcc_onnx_converter rcc_onnx_quantize_ops[] = {
    {"QuantizeLinear", convert_quantize, 10, 2, 3, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"DequantizeLinear", convert_dequantize, 10, 2, 3, 0, RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"DynamicQuantizeLinear", convert_dynamic_quantize, 11, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"com.microsoft.QuantizeLinear", convert_quantize, 0, 2, 3, 0,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"com.microsoft.DequantizeLinear", convert_dequantize, 0, 2, 3, 0,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
