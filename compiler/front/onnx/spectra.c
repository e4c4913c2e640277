/* Fourier transforms, and the windows and filters that go with them. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "compiler/front/onnx/formula.h"
#include "compiler/front/onnx/layers.h"
#include "compiler/front/onnx/model.h"
#include "ir/base/numbers.h"

enum { MOST_TABLE_ELEMENTS = 1 << 25 };

/* Zeroed, or NULL after refusing. */
static void *new_matrix(struct rcc_onnx_op *op, enum rcc_dtype dtype, int64_t rows, int64_t columns)
{
    if (rows < 1 || columns < 1 || rows > MOST_TABLE_ELEMENTS / columns)
        rcc_onnx_refuse(op,
                        "it needs a table of %" PRId64 " by %" PRId64 ", which must hold 1 to 2^25 values",
                        rows, columns);
    return op->failed ? NULL
                      : RCC_NEW_ARRAY(&op->ctx->arena, uint8_t, rows * columns * rcc_dtypes[dtype].size);
}

static int64_t input_length(struct rcc_onnx_op *op, int index, int64_t fallback)
{
    int64_t length = rcc_onnx_input_int(op, index, fallback);
    if (length < 1 || length > MOST_TABLE_ELEMENTS)
        rcc_onnx_refuse(op, "a length must be from 1 to 2^25, not %" PRId64, length);
    return op->failed ? 1 : length;
}

static void set_table(struct rcc_onnx_op *op, const float *table, const struct rcc_shape *shape)
{
    enum rcc_dtype dtype = rcc_onnx_attr_dtype(op, "output_datatype", RCC_F32);
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, rcc_onnx_tensor(op, RCC_F32, shape, table), dtype));
}

enum window { HANN, HAMMING, BLACKMAN };

static void convert_window(struct rcc_onnx_op *op)
{
    double terms[][3] = {
        [HANN] = {0.5, 0.5}, [HAMMING] = {25.0 / 46, 21.0 / 46}, [BLACKMAN] = {0.42, 0.5, 0.08}};
    double *term = terms[op->variant];
    if (op->variant == HAMMING && op->opset >= 29) {
        term[0] = rcc_onnx_attr_float(op, "alpha", 0.54);
        term[1] = rcc_onnx_attr_float(op, "beta", 0.46);
    }
    int64_t size = input_length(op, 0, 0), period = size - !rcc_onnx_attr_int(op, "periodic", 1);
    float *table = new_matrix(op, RCC_F32, 1, size);
    for (int64_t i = 0; table && i < size; i++) {
        double angle = 2 * M_PI * (double)i / (double)period;
        table[i] = (float)(term[0] - term[1] * cos(angle) + term[2] * cos(2 * angle));
    }
    set_table(op, table, &(struct rcc_shape){1, {size}});
}

/* Triangles whose corners are evenly spaced in the logarithm of 700 Hz more than the frequency. */
static void convert_mel_matrix(struct rcc_onnx_op *op)
{
    int64_t filters = input_length(op, 0, 0), length = input_length(op, 1, 0), bins = length / 2 + 1;
    double rate = (double)input_length(op, 2, 0), low = log1p(rcc_onnx_input_real(op, 3, 0) / 700);
    double step = (log1p(rcc_onnx_input_real(op, 4, 0) / 700) - low) / (double)(filters + 2);
    float *table = new_matrix(op, RCC_F32, bins, filters);
    for (int64_t i = 0; table && i < filters; i++) {
        double corners[3];
        for (int c = 0; c < 3; c++)
            corners[c] = floor((double)(length + 1) * 700 * expm1(low + step * (double)(i + c)) / rate);
        if (!(corners[0] >= 0 && step >= 0 && corners[1] < (double)bins && corners[2] <= (double)bins)) {
            rcc_onnx_refuse(op, "its edges must rise, from 0 to half the sample rate at most");
            return;
        }
        for (int64_t bin = (int64_t)corners[0]; bin < (int64_t)corners[2]; bin++) {
            double foot = corners[(double)bin < corners[1] ? 0 : 2];
            table[bin * filters + i] = (float)(((double)bin - foot) / (corners[1] - foot));
        }
        table[(int64_t)corners[1] * filters + i] = 1;
    }
    set_table(op, table, &(struct rcc_shape){2, {bins, filters}});
}

struct transform {
    int64_t length;
    bool is_inverse, is_onesided;
};

/* What part `from_part` of point `from` adds to part `to_part` of point `to`. Part 1 is the imaginary one. */
static double wave(struct transform t, int64_t from, int64_t from_part, int64_t to, int64_t to_part)
{
    double angle = (t.is_inverse ? 2 : -2) * M_PI * (double)(from * to % t.length) / (double)t.length;
    bool has_mirror = t.is_inverse && t.is_onesided && from && 2 * from != t.length;
    return (from_part == to_part ? cos(angle) : to_part ? sin(angle) : -sin(angle)) * (1 + has_mirror);
}

/* The rows of `x` in fp16 as [rounded, what rounding lost, rounded]. */
static struct rcc_node *in_two_parts(struct rcc_onnx_op *op, struct rcc_node *x)
{
    struct rcc_node *high = rcc_onnx_cast(op, x, RCC_F16);
    struct rcc_node *low =
        rcc_onnx_cast(op, rcc_onnx_binary(op, RCC_OP_SUB, x, rcc_onnx_cast(op, high, RCC_F32)), RCC_F16);
    return rcc_onnx_concat(op, (struct rcc_node *[]){high, low, high}, 3, 1);
}

/* `x` is [.., points, 1 or 2]. In fp16, a loud frequency would drown the quiet ones. So the signal and the
 * waves each go to the NPU in two parts, and three of their products are summed in fp32. */
static struct rcc_node *transformed(struct rcc_onnx_op *op, struct rcc_node *x, struct transform t)
{
    if (!rcc_onnx_need_floats(op, x))
        return NULL;
    struct rcc_shape result = x->shape;
    int axis = result.rank - 2;
    bool gives_reals = t.is_inverse && t.is_onesided;
    int64_t parts = result.dims[axis + 1], half = t.length / 2 + 1;
    int64_t points = rcc_min(result.dims[axis], gives_reals ? half : t.length);
    if (parts > 2)
        rcc_onnx_refuse(op, "the last axis must have size 1 for real numbers, or 2 for complex ones");
    int64_t result_parts = result.dims[axis + 1] = gives_reals ? 1 : 2;
    result.dims[axis] = t.is_onesided && !t.is_inverse ? half : t.length;
    int64_t rows = points * parts, columns = result.dims[axis] * result_parts;
    void *waves = new_matrix(op, RCC_F16, 3 * rows, columns);
    for (int64_t i = 0; waves && i < rows * columns; i++) {
        double value =
            wave(t, i / columns / parts, i / columns % parts, i % columns / result_parts, i % result_parts);
        rcc_store_real(RCC_F16, waves, i, value);
        rcc_store_real(RCC_F16, waves, rows * columns + i, value);
        rcc_store_real(RCC_F16, waves, 2 * rows * columns + i, value - rcc_load_real(RCC_F16, waves, i));
    }
    x = rcc_onnx_in_fp32(op, rcc_onnx_slice(op, x, axis, 0, points, 1));
    x = rcc_onnx_reshape(op, x, &(struct rcc_shape){2, {rcc_onnx_span(&result, 0, axis), rows}});
    struct rcc_node *peak = rcc_onnx_reduce_axis(op, RCC_OP_REDUCE_MAX, rcc_onnx_unary(op, RCC_OP_ABS, x), 1);
    peak = rcc_onnx_with_number(op, RCC_OP_MAX, peak, FLT_MIN);
    struct rcc_node *factors[] = {in_two_parts(op, rcc_onnx_binary(op, RCC_OP_DIV, x, peak)), NULL};
    factors[1] = rcc_onnx_tensor(op, RCC_F16, &(struct rcc_shape){2, {3 * rows, columns}}, waves);
    x = rcc_onnx_add(op, RCC_OP_MATMUL, factors, 2, &(struct rcc_attrs){.dtype = RCC_F32});
    x = rcc_onnx_binary(op, RCC_OP_MUL, x,
                        t.is_inverse ? rcc_onnx_with_number(op, RCC_OP_DIV, peak, (double)t.length) : peak);
    return rcc_onnx_reshape(op, x, &result);
}

static void convert_dft(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    if (!rcc_onnx_need_rank(op, x, 2, RCC_MAX_RANK))
        return;
    int last = x->shape.rank - 2;
    int axis = rcc_onnx_axis(
        op, op->opset < 20 ? rcc_onnx_attr_int(op, "axis", 1) : rcc_onnx_input_int(op, 2, -2), x->shape.rank);
    if (axis > last)
        rcc_onnx_refuse(op, "the last axis holds the parts of a number, and cannot be transformed");
    struct transform t = {.is_inverse = rcc_onnx_attr_int(op, "inverse", 0) != 0};
    t.is_onesided = rcc_onnx_attr_int(op, "onesided", 0) != 0;
    t.length = input_length(
        op, 1, t.is_inverse && t.is_onesided ? 2 * (x->shape.dims[axis] - 1) : x->shape.dims[axis]);
    struct rcc_node *y = transformed(op, rcc_onnx_swap_axes(op, x, axis, last), t);
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, rcc_onnx_swap_axes(op, y, axis, last), x->dtype));
}

/* From [batches, points, parts] to [batches, frames, length, parts]. A frame is a few runs of `step` points.
 */
static struct rcc_node *framed(struct rcc_onnx_op *op, struct rcc_node *x, int64_t length, int64_t step)
{
    const struct rcc_shape *shape = &x->shape;
    int64_t frames = (shape->dims[1] - length) / step + 1, runs = rcc_ceil_div(length, step);
    int64_t points = (frames + runs - 1) * step, kept = rcc_min(points, shape->dims[1]);
    struct rcc_shape blocks = {4, {shape->dims[0], points / step, step, shape->dims[2]}};
    x = rcc_onnx_reshape(
        op, rcc_onnx_pad(op, rcc_onnx_slice(op, x, 1, 0, kept, 1), 1, 0, points - kept, NULL), &blocks);
    struct rcc_node **parts = RCC_NEW_ARRAY(&op->ctx->arena, struct rcc_node *, runs);
    for (int64_t i = 0; i < runs; i++)
        parts[i] = rcc_onnx_slice(op, x, 1, i, frames, 1);
    return rcc_onnx_slice(op, rcc_onnx_concat(op, parts, (int)runs, 2), 2, 0, length, 1);
}

static void convert_stft(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0), *window = rcc_onnx_input(op, 2);
    if (!rcc_onnx_need_rank(op, x, 2, 3))
        return;
    struct rcc_shape signal = {
        3, {x->shape.dims[0], x->shape.dims[1], rcc_onnx_span(&x->shape, 2, x->shape.rank)}};
    struct transform t = {
        .length = input_length(op, 3, window ? rcc_shape_elements(&window->shape) : signal.dims[1])};
    t.is_onesided = rcc_onnx_attr_int(op, "onesided", 1) != 0;
    int64_t step = input_length(op, 1, 0);
    if (t.length > signal.dims[1])
        rcc_onnx_refuse(op, "a frame of %" PRId64 " is longer than '%s', %s", t.length, x->name,
                        RCC_ONNX_TYPE_OF(x));
    struct rcc_node *y = rcc_onnx_in_fp32(op, rcc_onnx_reshape(op, x, &signal));
    y = y ? framed(op, y, t.length, step) : NULL;
    if (window)
        y = rcc_onnx_binary(op, RCC_OP_MUL, y,
                            rcc_onnx_along_axis(op, rcc_onnx_cast(op, window, RCC_F32), y, 2));
    rcc_onnx_set_output(op, 0, rcc_onnx_cast(op, transformed(op, y, t), x->dtype));
}

const struct rcc_onnx_converter rcc_onnx_spectrum_ops[] = {
    {"HannWindow", convert_window, 17, 1, 1, HANN, 0},
    {"HammingWindow", convert_window, 17, 1, 1, HAMMING, 0},
    {"BlackmanWindow", convert_window, 17, 1, 1, BLACKMAN, 0},
    {"MelWeightMatrix", convert_mel_matrix, 17, 5, 5, 0, 0},
    {"DFT", convert_dft, 17, 1, 3, 0, 0},
    {"STFT", convert_stft, 17, 2, 4, 0, 0},
    {0},
};
