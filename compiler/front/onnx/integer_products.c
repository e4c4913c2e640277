/* Exact products of bytes whose zero points may be known only at run time, as dynamic quantisation has them.
 * (a - p)(b - q) = a b - p sum(b - q) - q sum(a), which leaves the NPU a plain int8 product. */
#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/model.h"
#include "compiler/front/onnx/quantize.h"
#include "ir/base/numbers.h"
#include "ir/graph/integers.h"

enum {
    MOST_PLAIN_TERMS = INT32_MAX / (INT8_MIN * INT8_MIN),
    MOST_OFFSET_TERMS = INT32_MAX / (UINT8_MAX * UINT8_MAX),
    MOST_WRITTEN_TAPS = 81,
};

static struct rcc_node *in_i32(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *a,
                               struct rcc_node *b)
{
    a = rcc_onnx_cast(op, a, RCC_I32);
    return rcc_onnx_binary(op, kind, a, rcc_onnx_cast(op, b, RCC_I32));
}

static struct rcc_node *minus_product(struct rcc_onnx_op *op, struct rcc_node *y, struct rcc_node *a,
                                      struct rcc_node *b)
{
    return in_i32(op, RCC_OP_SUB, y, in_i32(op, RCC_OP_MUL, a, b));
}

/* The i8 values that are 128 below u8 ones. Neither a weight nor a value just quantised takes a pass for it.
 */
static struct rcc_node *lowered(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (!x)
        return NULL;
    if (x->op == RCC_OP_QUANTIZE)
        return rcc_onnx_quantize(op, x->inputs[0], x->inputs[1], lowered(op, x->inputs[RCC_ZERO_OPERAND]),
                                 RCC_I8);
    if (!x->constant)
        return rcc_onnx_cast(op, in_i32(op, RCC_OP_SUB, x, rcc_onnx_scalar(op, RCC_I32, RCC_U8_OFFSET)),
                             RCC_I8);
    rcc_onnx_make_exact(op, rcc_node_dims(x), "has it in its weights");
    int64_t count = rcc_shape_elements(&x->shape);
    uint8_t *bytes = RCC_NEW_ARRAY(&op->ctx->arena, uint8_t, count);
    rcc_constant_read_as(x->constant, 0, 1, count, RCC_U8, bytes);
    for (int64_t i = 0; i < count; i++)
        bytes[i] ^= RCC_U8_OFFSET;
    return rcc_onnx_tensor(op, RCC_I8, &x->shape, bytes);
}

/* Its zero point is NULL if that is 0. */
static struct rcc_onnx_quantized in_i8(struct rcc_onnx_op *op, struct rcc_onnx_quantized x)
{
    rcc_onnx_need_bytes(op, x.values);
    rcc_onnx_need_zero_of_its_type(op, x);
    if (!op->failed && x.values->dtype == RCC_U8) {
        x.values = lowered(op, x.values);
        x.zero = lowered(op, x.zero ? x.zero : rcc_onnx_scalar(op, RCC_U8, 0));
    }
    x.zero = rcc_onnx_is_zero(x.zero) ? NULL : x.zero;
    return x;
}

/* The sums of i8 values along an axis, which stays. Weights are too large to fold, and are summed here so
 * that no run has to. */
static struct rcc_node *sums_along(struct rcc_onnx_op *op, struct rcc_node *x, int axis)
{
    if (!x->constant || x->axes)
        return rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_SUM, rcc_onnx_cast(op, x, RCC_I32), axis);
    struct rcc_shape shape = x->shape;
    int64_t length = shape.dims[axis], inner = rcc_onnx_span(&shape, axis + 1, shape.rank);
    shape.dims[axis] = 1;
    int32_t *sums = RCC_NEW_ARRAY(&op->ctx->arena, int32_t, rcc_shape_elements(&shape));
    int8_t chunk[8192];
    for (int64_t first = 0, all = rcc_shape_elements(&x->shape); first < all; first += sizeof chunk) {
        int64_t count = rcc_min(sizeof chunk, all - first);
        rcc_constant_read_as(x->constant, first, 1, count, RCC_I8, chunk);
        for (int64_t i = first; i < first + count; i++)
            sums[i / (length * inner) * inner + i % inner] += chunk[i - first];
    }
    return rcc_onnx_tensor(op, RCC_I32, &shape, sums);
}

static bool need_short_sums(struct rcc_onnx_op *op, int64_t terms, int most)
{
    if (terms > most)
        rcc_onnx_refuse(op, "a sum of more than %d products could wrap around, which no task does", most);
    return !op->failed;
}

struct rcc_node *rcc_onnx_per_row(struct rcc_onnx_op *op, struct rcc_node *x)
{
    return x && x->shape.rank == 1 ? rcc_onnx_reshape(op, x, &(struct rcc_shape){2, {x->shape.dims[0], 1}})
                                   : x;
}

/* A list is a matrix of one row, or of one column. */
static struct rcc_node *as_matrix(struct rcc_onnx_op *op, struct rcc_node *x, bool is_row)
{
    if (!rcc_onnx_need_rank(op, x, 1, RCC_MAX_RANK) || x->shape.rank > 1)
        return x;
    int64_t length = x->shape.dims[0];
    return rcc_onnx_reshape(op, x, &(struct rcc_shape){2, {is_row ? 1 : length, is_row ? length : 1}});
}

struct rcc_node *rcc_onnx_matmul_sums(struct rcc_onnx_op *op, struct rcc_onnx_quantized a,
                                      struct rcc_onnx_quantized b)
{
    a = in_i8(op, a);
    b = in_i8(op, b);
    struct rcc_node *left = as_matrix(op, a.values, true), *right = as_matrix(op, b.values, false);
    struct rcc_node *y = rcc_onnx_binary(op, RCC_OP_MATMUL, left, right);
    int64_t terms = y ? left->shape.dims[left->shape.rank - 1] : 0;
    if (!y || !need_short_sums(op, terms, MOST_PLAIN_TERMS))
        return NULL;
    struct rcc_shape shape = y->shape;
    if (terms > MOST_OFFSET_TERMS)
        op->state->wrapping_type = RCC_ONNX_TYPE(INT32);
    if (a.zero) {
        struct rcc_node *sums = sums_along(op, right, right->shape.rank - 2);
        if (b.zero)
            sums = minus_product(
                op, sums, b.zero,
                rcc_onnx_cast(op, rcc_onnx_length_value(op, rcc_onnx_length(op, left, left->shape.rank - 1)),
                              RCC_I32));
        y = minus_product(op, y, a.zero, sums);
    }
    if (b.zero)
        y = minus_product(op, y, b.zero, sums_along(op, left, left->shape.rank - 1));
    op->state->wrapping_type = NULL;
    if (y && !rcc_shape_equal(&y->shape, &shape))
        rcc_onnx_refuse(op, "a zero point must be for a tensor, or for the rows or columns of the result");
    if (left != a.values)
        shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    shape.rank -= (left != a.values) + (right != b.values);
    return rcc_onnx_reshape(op, y, &shape);
}

/* A window reads only a fixed zero point in its padding, so one that varies is written round the map. */
static struct rcc_node *with_padding(struct rcc_onnx_op *op, struct rcc_onnx_quantized x,
                                     struct rcc_onnx_sides *axes)
{
    for (int i = 0; i < axes->rank; i++) {
        struct rcc_onnx_side *side = &axes->sides[i];
        int64_t *pad = side->window.pad;
        x.values = rcc_onnx_pad(op, x.values, RCC_ONNX_FIRST_SIDE + i, pad[RCC_TOP], pad[RCC_BOTTOM], x.zero);
        side->length += pad[RCC_TOP] + pad[RCC_BOTTOM];
        side->overhang = pad[RCC_TOP] = pad[RCC_BOTTOM] = 0;
    }
    return x.values;
}

/* A list of the sums of each filter's weights, less their zero point. */
static struct rcc_node *filter_sums(struct rcc_onnx_op *op, struct rcc_onnx_quantized w, int64_t terms)
{
    struct rcc_shape rows = {2, {w.values->shape.dims[0], terms}};
    struct rcc_node *matrix;
    if (w.values->constant) {
        struct rcc_constant *flat = rcc_copy(&op->ctx->arena, w.values->constant, 1, sizeof *flat);
        flat->shape = rows;
        matrix = rcc_onnx_constant(op, flat);
    } else {
        matrix = rcc_onnx_reshape(op, w.values, &rows);
    }
    rows.rank = 1;
    struct rcc_node *sums = matrix ? rcc_onnx_reshape(op, sums_along(op, matrix, 1), &rows) : NULL;
    return w.zero ? minus_product(op, sums, w.zero, rcc_onnx_scalar(op, RCC_I32, (double)terms)) : sums;
}

/* No task gives the sums of a depthwise filter, and the host makes them fastest as a term for each tap. */
static struct rcc_node *depthwise_sums(struct rcc_onnx_op *op, struct rcc_onnx_quantized x,
                                       struct rcc_onnx_quantized w, struct rcc_onnx_sides *axes)
{
    rcc_onnx_make_exact(op, rcc_node_dims(w.values), "has it in its weights");
    struct rcc_shape shape = w.values->shape, by_channel = shape;
    struct rcc_node *map = with_padding(op, x, axes), *y = NULL,
                    *weights = rcc_onnx_cast(op, w.values, RCC_I32);
    if (w.zero)
        weights = in_i32(op, RCC_OP_SUB, weights, rcc_onnx_along_axis(op, w.zero, weights, 0));
    for (int d = 0; d < shape.rank; d++)
        by_channel.dims[d] = d == 1 ? shape.dims[0] : 1;
    for (int64_t tap = 0; tap < rcc_onnx_span(&shape, 1, shape.rank); tap++) {
        struct rcc_node *pixels = map, *factors = weights;
        for (int axis = RCC_ONNX_FIRST_SIDE; axis < shape.rank; axis++) {
            const struct rcc_onnx_side *side = &axes->sides[axis - RCC_ONNX_FIRST_SIDE];
            int64_t place = tap / rcc_onnx_span(&shape, axis + 1, shape.rank) % shape.dims[axis];
            pixels = rcc_onnx_slice(op, pixels, axis, place * side->window.dilation[RCC_Y], side->count,
                                    side->window.stride[RCC_Y]);
            factors = rcc_onnx_slice(op, factors, axis, place, 1, 1);
        }
        pixels = x.zero ? in_i32(op, RCC_OP_SUB, pixels, x.zero) : pixels;
        struct rcc_node *term = in_i32(op, RCC_OP_MUL, pixels, rcc_onnx_reshape(op, factors, &by_channel));
        y = tap ? in_i32(op, RCC_OP_ADD, y, term) : term;
    }
    return y;
}

struct rcc_node *rcc_onnx_conv_sums(struct rcc_onnx_op *op, struct rcc_onnx_quantized x,
                                    struct rcc_onnx_quantized w)
{
    struct rcc_onnx_sides axes;
    x.zero = rcc_onnx_single(op, x.zero);
    x = in_i8(op, x);
    w = in_i8(op, w);
    if (!rcc_onnx_read_window(op, x.values, w.values, false, &axes))
        return NULL;
    int64_t terms = rcc_onnx_span(&w.values->shape, 1, w.values->shape.rank);
    if (!need_short_sums(op, terms, x.zero || w.zero ? MOST_OFFSET_TERMS : MOST_PLAIN_TERMS))
        return NULL;
    const int64_t *dims = w.values->shape.dims, groups = rcc_onnx_attr_int(op, "group", 1);
    if (dims[0] == groups && dims[1] == 1 && x.values->shape.dims[1] == groups && terms <= MOST_WRITTEN_TAPS)
        return depthwise_sums(op, x, w, &axes);
    bool pads_itself = !x.zero || x.zero->constant;
    struct rcc_onnx_conv conv = {.kind = RCC_OP_CONV, .x = x.values, .weights = w.values};
    if (!pads_itself)
        conv.x = with_padding(op, x, &axes);
    else if (x.zero)
        rcc_constant_read_integers(x.zero->constant, 0, 1, 1, &conv.zero);
    struct rcc_node *y = rcc_onnx_convolve(op, conv, &axes);
    if (y && !pads_itself)
        y = minus_product(op, y, x.zero, rcc_onnx_along_axis(op, filter_sums(op, w, terms), y, 1));
    if (y && w.zero) {
        /* No task that gives sums takes a weights' zero point. Filters of one group share their window. */
        struct rcc_shape ones = w.values->shape;
        ones.dims[0] = groups == 1 ? 1 : ones.dims[0];
        conv.weights = rcc_onnx_expand(op, rcc_onnx_scalar(op, RCC_I8, 1), &ones);
        struct rcc_node *window_sums = rcc_onnx_convolve(op, conv, &axes);
        y = minus_product(op, y, rcc_onnx_along_axis(op, w.zero, y, 1), window_sums);
    }
    return y;
}

/* The same sums with their corrections made in floats, which the host computes several times as fast. They
 * are exact up to 2^24, and beyond it round as a cast of each part would. */
static struct rcc_node *in_f32(struct rcc_onnx_op *op, struct rcc_node *x)
{
    if (!x || x->id < op->state->first_id || x->dtype != RCC_I32)
        return rcc_onnx_cast(op, x, RCC_F32);
    if (x->op == RCC_OP_CAST)
        return in_f32(op, x->inputs[0]);
    if (!rcc_op_has(x->op, RCC_TRAIT_ARITHMETIC | RCC_TRAIT_REDUCTION) && x->op != RCC_OP_RESHAPE)
        return rcc_onnx_cast(op, x, RCC_F32);
    struct rcc_node *operands[2];
    for (int i = 0; i < x->input_count; i++)
        operands[i] = in_f32(op, x->inputs[i]);
    return rcc_onnx_add(op, x->op, operands, x->input_count, &x->attrs);
}

static struct rcc_node *joint_scale(struct rcc_onnx_op *op, struct rcc_node *a, struct rcc_node *b)
{
    a = rcc_onnx_cast(op, a, RCC_F32);
    return rcc_onnx_binary(op, RCC_OP_MUL, a, rcc_onnx_cast(op, b, RCC_F32));
}

struct rcc_node *rcc_onnx_scale_sums(struct rcc_onnx_op *op, struct rcc_node *sums, struct rcc_node *a_scale,
                                     struct rcc_node *b_scale)
{
    return rcc_onnx_binary(op, RCC_OP_DEQUANTIZE, sums, joint_scale(op, a_scale, b_scale));
}

static void convert_integer_product(struct rcc_onnx_op *op)
{
    struct rcc_onnx_quantized a = {.values = rcc_onnx_input(op, 0), .zero = rcc_onnx_input(op, 2)};
    struct rcc_onnx_quantized b = {.values = rcc_onnx_input(op, 1), .zero = rcc_onnx_input(op, 3)};
    bool is_conv = op->variant == RCC_OP_CONV;
    a.zero = is_conv ? a.zero : rcc_onnx_per_row(op, a.zero);
    struct rcc_node *sums = (is_conv ? rcc_onnx_conv_sums : rcc_onnx_matmul_sums)(op, a, b);
    if (rcc_onnx_wants_output(op, 0))
        op->state->outputs[0]->in_f32 = in_f32(op, sums);
    rcc_onnx_set_output(op, 0, sums);
}

static void set_scaled_product(struct rcc_onnx_op *op, struct rcc_onnx_quantized a,
                               struct rcc_onnx_quantized b, struct rcc_node *bias)
{
    struct rcc_node *y = in_f32(op, rcc_onnx_matmul_sums(op, a, b));
    y = rcc_onnx_binary(op, RCC_OP_MUL, y, joint_scale(op, a.scale, b.scale));
    y = bias ? rcc_onnx_binary(op, RCC_OP_ADD, y, rcc_onnx_cast(op, bias, RCC_F32)) : y;
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, y, b.scale->dtype));
}

static void convert_dynamic_matmul(struct rcc_onnx_op *op)
{
    enum { A, B, B_SCALE, B_ZERO, BIAS };
    struct rcc_onnx_quantized b = {rcc_onnx_input(op, B), rcc_onnx_input(op, B_SCALE),
                                   rcc_onnx_input(op, B_ZERO)};
    set_scaled_product(op, rcc_onnx_quantize_by_range(op, rcc_onnx_input(op, A)), b,
                       rcc_onnx_input(op, BIAS));
}

static void convert_matmul_to_float(struct rcc_onnx_op *op)
{
    enum { A, B, A_SCALE, B_SCALE, A_ZERO, B_ZERO, BIAS };
    struct rcc_onnx_quantized a = {rcc_onnx_input(op, A), rcc_onnx_input(op, A_SCALE),
                                   rcc_onnx_input(op, A_ZERO)};
    struct rcc_onnx_quantized b = {rcc_onnx_input(op, B), rcc_onnx_input(op, B_SCALE),
                                   rcc_onnx_input(op, B_ZERO)};
    set_scaled_product(op, a, b, rcc_onnx_input(op, BIAS));
}

const struct rcc_onnx_converter rcc_onnx_integer_product_ops[] = {
    {"MatMulInteger", convert_integer_product, 10, 2, 4, RCC_OP_MATMUL,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"ConvInteger", convert_integer_product, 10, 2, 4, RCC_OP_CONV,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"com.microsoft.DynamicQuantizeMatMul", convert_dynamic_matmul, 0, 3, 5, 0,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {"com.microsoft.MatMulIntegerToFloat", convert_matmul_to_float, 0, 4, 7, 0,
     RCC_ONNX_TAKES_UNSIGNED | RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
