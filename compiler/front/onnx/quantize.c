/* Linear quantization and integer matmuls. The graph's own ops are symmetric int8, so a zero point other than
 * 0 becomes exact integer arithmetic around them. */
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"

enum {
    UNSTATED = ONNX__TENSOR_PROTO__DATA_TYPE__UNDEFINED,
    UINT8 = ONNX__TENSOR_PROTO__DATA_TYPE__UINT8,
    INT8 = ONNX__TENSOR_PROTO__DATA_TYPE__INT8,
    HALF_RANGE = 128,
};

/* An omitted zero point is 0. */
static bool is_zero(const struct rcc_node *point)
{
    if (!point || !point->constant)
        return !point;
    for (int64_t i = 0, count = rcc_shape_elements(&point->shape); i < count; i++) {
        int64_t value;
        rcc_constant_read_integers(point->constant, i, 1, 1, &value);
        if (value)
            return false;
    }
    return true;
}

static struct rcc_node *minus(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    a = rcc_onnx_cast(op, a, RCC_I32);
    return rcc_onnx_binary(op, RCC_OP_SUB, a, rcc_onnx_cast(op, b, RCC_I32));
}

/* uint8 arrives widened to i16. */
static bool is_uint8(struct rcc_onnx_op *op, int index)
{
    const struct rcc_node *x = rcc_onnx_input(op, index);
    return x && x->dtype == RCC_I16 && rcc_onnx_input_is_unsigned(op, index);
}

static void need_bytes(struct rcc_onnx_op *op, int index)
{
    const struct rcc_node *x = rcc_onnx_input(op, index);
    if (x && x->dtype != RCC_I8 && !is_uint8(op, index))
        rcc_onnx_refuse(op, "'%s' must be int8 or uint8", x->name);
}

static void set_quantized(struct rcc_onnx_op *op, struct rcc_node *x, struct rcc_node *scale,
                          struct rcc_node *point, bool is_unsigned)
{
    op->state->result_type = rcc_onnx_type(is_unsigned ? UINT8 : INT8);
    if (!is_unsigned && is_zero(point)) {
        rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_QUANTIZE, x, scale));
        return;
    }
    x = rcc_onnx_cast(op, x, RCC_F32);
    x = rcc_onnx_binary(op, RCC_OP_DIV, x, rcc_onnx_cast(op, scale, RCC_F32));
    x = rcc_onnx_cast(op, rcc_onnx_unary(op, RCC_OP_ROUND, x), RCC_I32);
    if (point)
        x = rcc_onnx_binary(op, RCC_OP_ADD, x, rcc_onnx_cast(op, point, RCC_I32));
    struct rcc_attrs range = {.min = is_unsigned ? 0 : INT8_MIN, .max = is_unsigned ? UINT8_MAX : INT8_MAX};
    x = rcc_onnx_add(op, RCC_OP_CLIP, &x, 1, &range);
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, x, is_unsigned ? RCC_I16 : RCC_I8));
}

/* The scale or the zero point of QuantizeLinear or DequantizeLinear. */
static struct rcc_node *parameter(struct rcc_onnx_op *op, int index)
{
    const struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_node *values = rcc_onnx_input(op, index);
    int64_t axis = rcc_onnx_attr_int(op, "axis", 1);
    if (rcc_onnx_attr_int(op, "block_size", 0))
        rcc_onnx_refuse(op, "blocked quantization is not supported");
    return rcc_onnx_along_axis(op, values, x, axis);
}

void rcc_onnx_quantize(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *scale = parameter(op, 1), *point = parameter(op, 2);
    int64_t type = rcc_onnx_attr_int(op, "output_dtype", UNSTATED);
    rcc_onnx_has_attr(op, "saturate"); /* only for float8 */
    need_bytes(op, 2);
    if (type != UNSTATED && type != UINT8 && type != INT8)
        rcc_onnx_refuse(op, "output_dtype must be int8 or uint8");
    set_quantized(op, rcc_dtypes[x->dtype].is_float ? x : rcc_onnx_cast(op, x, RCC_F32), scale, point,
                  point ? is_uint8(op, 2) : type != INT8);
}

void rcc_onnx_dequantize(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *scale = parameter(op, 1), *point = parameter(op, 2);
    if (!scale)
        return;
    x = rcc_onnx_binary(op, RCC_OP_DEQUANTIZE, is_zero(point) ? x : minus(op, x, point), scale);
    bool has_type = rcc_onnx_attr_int(op, "output_dtype", 0);
    rcc_onnx_set_output(
        op, 0, has_type ? rcc_onnx_cast(op, x, rcc_onnx_attr_dtype(op, "output_dtype", RCC_F32)) : x);
}

struct rcc_node *rcc_onnx_scale_sums(struct rcc_onnx_op *op, struct rcc_node *sums, struct rcc_node *a_scale,
                                     struct rcc_node *b_scale)
{
    a_scale = rcc_onnx_cast(op, a_scale, RCC_F32);
    b_scale = rcc_onnx_cast(op, b_scale, RCC_F32);
    return rcc_onnx_binary(op, RCC_OP_DEQUANTIZE, sums, rcc_onnx_binary(op, RCC_OP_MUL, a_scale, b_scale));
}

/* The values that an operand stands for are `bytes - point`. `point` is NULL if it is 0. */
struct shifted {
    struct rcc_node *bytes, *point;
};

/* A list beside the left operand has a value for each row. */
static struct rcc_node *per_row(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return x && x->shape.rank == 1 ? rcc_onnx_reshape(op, x, &(struct rcc_shape){2, {x->shape.dims[0], 1}})
                                   : x;
}

static struct shifted as_int8(struct rcc_onnx_op *op, int index, struct rcc_node *point)
{
    struct rcc_node *x = rcc_onnx_input(op, index);
    need_bytes(op, index);
    rcc_onnx_need_rank(op, x, 2, RCC_MAX_RANK);
    if (is_uint8(op, index)) {
        struct rcc_node *shift = rcc_onnx_scalar(op, RCC_I32, HALF_RANGE);
        x = rcc_onnx_cast(op, minus(op, x, shift), RCC_I8);
        point = minus(op, point ? point : rcc_onnx_scalar(op, RCC_I32, 0), shift);
    }
    return (struct shifted){x, is_zero(point) ? NULL : rcc_onnx_cast(op, point, RCC_I32)};
}

/* (a - p)(b - q) = a b - p sum(b) - q sum(a - p), which leaves the NPU a plain int8 matmul. */
static struct rcc_node *integer_product(struct rcc_onnx_op *op, int a_index, int a_point, int b_index,
                                        int b_point)
{
    struct shifted a = as_int8(op, a_index, per_row(op, rcc_onnx_input(op, a_point)));
    struct shifted b = as_int8(op, b_index, rcc_onnx_input(op, b_point));
    struct rcc_node *y = rcc_onnx_binary(op, RCC_OP_MATMUL, a.bytes, b.bytes);
    int64_t length = y ? a.bytes->shape.dims[a.bytes->shape.rank - 1] : 0;
    if (length > INT32_MAX / (HALF_RANGE * HALF_RANGE))
        rcc_onnx_refuse(op, "a sum of more than 131071 products could wrap around, which no task does");
    else if (length > INT32_MAX / (UINT8_MAX * UINT8_MAX))
        op->state->wrapping_type = RCC_ONNX_TYPE(INT32);
    if (y && a.point) {
        struct rcc_node *sums =
            rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_SUM, rcc_onnx_cast(op, b.bytes, RCC_I32), -2);
        y = minus(op, y, rcc_onnx_binary(op, RCC_OP_MUL, a.point, sums));
    }
    if (y && b.point) {
        struct rcc_node *terms = a.point ? minus(op, a.bytes, a.point) : rcc_onnx_cast(op, a.bytes, RCC_I32);
        struct rcc_node *sums = rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_SUM, terms, -1);
        y = minus(op, y, rcc_onnx_binary(op, RCC_OP_MUL, b.point, sums));
    }
    op->state->wrapping_type = NULL;
    return y;
}

void rcc_onnx_matmul_integer(struct rcc_onnx_op *op)
{
    enum { A, B, A_POINT, B_POINT };
    rcc_onnx_set_output(op, 0, integer_product(op, A, A_POINT, B, B_POINT));
}

void rcc_onnx_quantized_matmul(struct rcc_onnx_op *op)
{
    enum { A, A_SCALE, A_POINT, B, B_SCALE, B_POINT, Y_SCALE, Y_POINT };
    need_bytes(op, Y_POINT);
    struct rcc_node *sums = integer_product(op, A, A_POINT, B, B_POINT);
    struct rcc_node *y =
        rcc_onnx_scale_sums(op, sums, per_row(op, rcc_onnx_input(op, A_SCALE)), rcc_onnx_input(op, B_SCALE));
    struct rcc_node *scale = per_row(op, rcc_onnx_input(op, Y_SCALE));
    set_quantized(op, y, scale, per_row(op, rcc_onnx_input(op, Y_POINT)), is_uint8(op, Y_POINT));
}
