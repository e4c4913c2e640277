/* The host steps that models spend most time in, for the benchmark and for the cost model's constants. */
#pragma once

#include <math.h>

#include "ir/host/row_pass.h"
#include "tests/support/host_builder.h"

enum { ROW_TILE = 172 };
enum form { DENSE, CUBE, PACKED, PACKED_ACROSS, TRANSPOSED, VECTOR, STRIDED, BY_ROW };

static inline struct rcc_operand operand(const struct builder *b, int dtype, enum form form)
{
    struct rcc_operand o = form == CUBE     ? build_blocked(b, dtype, ROW_TILE, 128 / rcc_dtypes[dtype].bits)
                           : form == PACKED ? build_blocked(b, dtype, 16, 32)
                                            : build_dense(b, dtype);
    int64_t rows = b->step.dims[0];
    if (form == PACKED_ACROSS || form == TRANSPOSED)
        o = (struct rcc_operand){.dtype = dtype,
                                 .layout = form == TRANSPOSED ? rcc_blocked_layout(1, rows, rows)
                                                              : rcc_blocked_layout(16, 32, rows),
                                 .row_step = {0, 1},
                                 .col_step = {1, 0}};
    if (form == STRIDED) {
        o.layout.row_block_stride *= 2;
        o.layout.col_block *= 2;
        o.col_step[1] = 2;
    }
    if (form == BY_ROW)
        o = (struct rcc_operand){
            .dtype = dtype, .layout = rcc_blocked_layout(1, rows, rows), .col_step = {1, 0}};
    o.row_step[0] *= form != VECTOR;
    o.is_nibbles = dtype == RCC_I4;
    return o;
}

struct typical {
    const char *name;
    int (*program)(struct builder *, const struct typical *, int);
    int from, to;
    enum form from_form, to_form;
    int argument;
};

static inline int with_load(struct builder *b, int opcode, int value, int dtype, enum form form)
{
    return build_op(b, opcode, b->instructions[value].dtype, value, build_load(b, operand(b, dtype, form)));
}

static inline int sum(struct builder *b, const struct typical *typical, int value)
{
    for (int i = 1; i < typical->argument; i++)
        value = with_load(b, RCC_HOST_ADD, value, typical->from, typical->from_form);
    return value;
}

static inline int apply(struct builder *b, const struct typical *typical, int value)
{
    return build(b, (struct rcc_instruction){.opcode = typical->argument,
                                             .dtype = RCC_F32,
                                             .sources = {value, value},
                                             .real = 1e-5F,
                                             .integer = RCC_ROUND_FREELY});
}

static inline int affine_norm(struct builder *b, const struct typical *typical, int value)
{
    value = with_load(b, RCC_HOST_MUL, apply(b, typical, value), RCC_F32, VECTOR);
    return typical->argument == RCC_HOST_LAYERNORM ? with_load(b, RCC_HOST_ADD, value, RCC_F32, VECTOR)
                                                   : value;
}

static inline int residual_norm(struct builder *b, const struct typical *typical, int value)
{
    value = with_load(b, RCC_HOST_ADD, value, RCC_F32, VECTOR);
    value = affine_norm(b, typical, with_load(b, RCC_HOST_ADD, value, RCC_F16, CUBE));
    build_store(b, operand(b, RCC_F16, DENSE), value);
    return value;
}

/* A transformer's residual stays in f32. BERT keeps the norm's result, and ViT its input. */
static inline int post_norm(struct builder *b, const struct typical *typical, int value)
{
    value = affine_norm(b, typical, with_load(b, RCC_HOST_ADD, value, RCC_F32, DENSE));
    build_store(b, operand(b, RCC_F32, DENSE), value);
    return value;
}

static inline int pre_norm(struct builder *b, const struct typical *typical, int value)
{
    value = with_load(b, RCC_HOST_ADD, value, RCC_F32, DENSE);
    build_store(b, operand(b, RCC_F32, DENSE), value);
    return affine_norm(b, typical, value);
}

static inline int masked(struct builder *b, const struct typical *typical, int value)
{
    return apply(b, typical, with_load(b, RCC_HOST_ADD, value, RCC_F16, VECTOR));
}

static inline int quantise(struct builder *b, const struct typical *typical, int value)
{
    int top = build_op(b, RCC_HOST_ROW_MAX, RCC_F32, build_op(b, RCC_HOST_ABS, RCC_F32, value, 0), 0);
    value = build_op(b, RCC_HOST_ROUND, RCC_F32, build_op(b, RCC_HOST_DIV, RCC_F32, value, top), 0);
    return build_op(b, RCC_HOST_CAST, typical->to, value, 0);
}

static inline int dequantise(struct builder *b, const struct typical *typical, int value)
{
    value = build_op(b, RCC_HOST_CAST, RCC_F32, value, 0);
    for (int i = 0; i < typical->argument; i++)
        value = with_load(b, RCC_HOST_MUL, value, RCC_F32, VECTOR);
    return value;
}

/* What lies between the int8 matmuls of a Llama's feed-forward block. */
static inline int gate(struct builder *b, const struct typical *typical, int value)
{
    int halves[] = {value, build_load(b, operand(b, typical->from, typical->from_form))};
    for (int i = 0; i < 2; i++) {
        value = build_op(b, RCC_HOST_CAST, RCC_F16, dequantise(b, typical, halves[i]), 0);
        halves[i] = build_op(b, RCC_HOST_CAST, RCC_F32, value, 0);
    }
    value =
        build_op(b, RCC_HOST_MUL, RCC_F32, halves[0], build_op(b, RCC_HOST_SIGMOID, RCC_F32, halves[0], 0));
    value = build_op(b, RCC_HOST_MUL, RCC_F32, value, halves[1]);
    return quantise(b, typical, build_op(b, RCC_HOST_CAST, RCC_F32, value, 0));
}

static inline int times(struct builder *b, int value, float number)
{
    int factor =
        build(b, (struct rcc_instruction){.opcode = RCC_HOST_CONSTANT, .dtype = RCC_F32, .real = number});
    return build_op(b, RCC_HOST_MUL, RCC_F32, value, factor);
}

/* SiLU with RCC_HOST_SIGMOID, and GELU with RCC_HOST_ERFC, as the compiler writes them. */
static inline int gated(struct builder *b, int curve, int x)
{
    int value = build_op(b, curve, RCC_F32, curve == RCC_HOST_ERFC ? times(b, x, (float)-M_SQRT1_2) : x, 0);
    return build_op(b, RCC_HOST_MUL, RCC_F32, x, curve == RCC_HOST_ERFC ? times(b, value, 0.5F) : value);
}

/* What follows a product in w8a8: its scales and bias, then any gate with the next layer's smoothing. */
static inline int scale_sums(struct builder *b, const struct typical *typical, int value)
{
    value = with_load(b, RCC_HOST_MUL, build_op(b, RCC_HOST_CAST, RCC_F32, value, 0), RCC_F32, VECTOR);
    value = with_load(b, RCC_HOST_MUL, value, RCC_F32, BY_ROW);
    value = build_op(b, RCC_HOST_ADD, RCC_F32, build_load(b, operand(b, RCC_F32, VECTOR)), value);
    return typical->argument ? with_load(b, RCC_HOST_MUL, gated(b, typical->argument, value), RCC_F32, VECTOR)
                             : value;
}

static const struct typical typical_steps[] = {
    {"f16 dense to cube", sum, RCC_F16, RCC_F16, DENSE, CUBE, 1},
    {"f16 cube to dense", sum, RCC_F16, RCC_F16, CUBE, DENSE, 1},
    {"f32 dense to f16 cube", sum, RCC_F32, RCC_F16, DENSE, CUBE, 1},
    {"f16 cube to f32 dense", sum, RCC_F16, RCC_F32, CUBE, DENSE, 1},
    {"f32 cube to dense", sum, RCC_F32, RCC_F32, CUBE, DENSE, 1},
    {"i8 dense to cube", sum, RCC_I8, RCC_I8, DENSE, CUBE, 1},
    {"f16 cube to weights", sum, RCC_F16, RCC_F16, CUBE, PACKED, 1},
    {"f16 cube to weights, across", sum, RCC_F16, RCC_F16, CUBE, PACKED_ACROSS, 1},
    {"f16 transpose", sum, RCC_F16, RCC_F16, TRANSPOSED, DENSE, 1},
    {"f32 transpose", sum, RCC_F32, RCC_F32, TRANSPOSED, DENSE, 1},
    {"sum of 2 f32", sum, RCC_F32, RCC_F16, CUBE, CUBE, 2},
    {"sum of 6 f32", sum, RCC_F32, RCC_F16, CUBE, CUBE, 6},
    {"sum of 3 i32", sum, RCC_I32, RCC_I32, CUBE, CUBE, 3},
    {"rmsnorm, gain", affine_norm, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_RMSNORM},
    {"layernorm, gain, bias", affine_norm, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_LAYERNORM},
    {"residual layernorm", post_norm, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_LAYERNORM},
    {"residual layernorm, sum kept", pre_norm, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_LAYERNORM},
    {"bias, residual layernorm, two f16 stores", residual_norm, RCC_F16, RCC_F16, CUBE, CUBE,
     RCC_HOST_LAYERNORM},
    {"softmax", apply, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_SOFTMAX},
    {"masked softmax", masked, RCC_F16, RCC_F16, CUBE, CUBE, RCC_HOST_SOFTMAX},
    {"quantise to i8", quantise, RCC_F16, RCC_I8, CUBE, CUBE, 0},
    {"quantise to i4", quantise, RCC_F16, RCC_I4, CUBE, CUBE, 0},
    {"dequantise", dequantise, RCC_I32, RCC_F16, CUBE, CUBE, 2},
    {"dequantise, gate, quantise", gate, RCC_I32, RCC_I8, CUBE, CUBE, 2},
    {"scaled sums", scale_sums, RCC_I32, RCC_F32, CUBE, DENSE, 0},
    {"scaled sums to f16", scale_sums, RCC_I32, RCC_F16, CUBE, CUBE, 0},
    {"scaled sums, silu", scale_sums, RCC_I32, RCC_F32, CUBE, DENSE, RCC_HOST_SIGMOID},
    {"scaled sums, gelu", scale_sums, RCC_I32, RCC_F32, CUBE, DENSE, RCC_HOST_ERFC},
};

/* The shape at which tests/bench/host_cycles.sh traces them. */
enum { TRACED_ROWS = 16, TRACED_COLS = 512 };

static inline struct builder *build_typical(const struct typical *typical, int64_t rows, int64_t cols)
{
    struct builder *b = build_begin(2, (int64_t[]){rows, cols});
    int value = typical->program(b, typical, build_load(b, operand(b, typical->from, typical->from_form)));
    build_store(b, operand(b, typical->to, typical->to_form), value);
    return b;
}
