/* The body of routines.h, in terms of what the including file defines:
 *
 *   TARGET, INLINE            function attributes
 *   LANES, ROWS               lanes in a vector; rows of sums that fit in registers, at most 6
 *   floats, ints              the vector types
 *   from_f16, from_i8, to_f16, fused_multiply_add, add_pair_products, transpose */

enum { VECTORS = RCC_SIM_PANEL_FILTERS / LANES };

#define UNROLL _Pragma("GCC unroll 8")

INLINE ints load(const void *memory)
{
    ints lanes;
    memcpy(&lanes, memory, sizeof lanes);
    return lanes;
}

INLINE void store(void *memory, ints lanes)
{
    memcpy(memory, &lanes, sizeof lanes);
}

INLINE ints splat(uint32_t bits)
{
    return (ints){0} + (int32_t)bits;
}

INLINE floats choose(ints mask, floats yes, floats no)
{
    return (floats)((mask & (ints)yes) | (~mask & (ints)no));
}

INLINE ints is_nan(floats values)
{
    return ((ints)values & INT32_MAX) > 0x7f800000;
}

INLINE ints from_bf16(const uint8_t *bytes)
{
    typedef uint16_t narrow __attribute__((vector_size(2 * LANES)));
    typedef uint32_t wide __attribute__((vector_size(4 * LANES)));
    narrow halves;
    memcpy(&halves, bytes, sizeof halves);
    return (ints)(__builtin_convertvector(halves, wide) << 16);
}

/* The low nibble comes first. */
INLINE ints from_i4(const uint8_t *bytes)
{
    uint8_t values[2 * LANES];
    for (size_t i = 0; i < LANES; i++) {
        values[2 * i] = (uint8_t)(((bytes[i] & 15) ^ 8) - 8);
        values[2 * i + 1] = (uint8_t)(((bytes[i] >> 4) ^ 8) - 8);
    }
    return from_i8(values);
}

INLINE ints from_format(enum rcc_sim_format format, const uint8_t *bytes)
{
    switch (format) {
    case RCC_SIM_FROM_F16:
        return (ints)from_f16(bytes);
    case RCC_SIM_FROM_BF16:
        return from_bf16(bytes);
    case RCC_SIM_FROM_TF32:
        return load(bytes) & ~0x1fff;
    case RCC_SIM_FROM_I8:
        return from_i8(bytes);
    case RCC_SIM_FROM_I4:
        return from_i4(bytes);
    default:
        return load(bytes);
    }
}

INLINE void expand_as(enum rcc_sim_format format, uint8_t *lanes, const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store(lanes + 4 * i, from_format(format, bytes + i * rcc_sim_lane_bytes(format)));
}

/* Passing a constant gives the common formats loops of their own. */
TARGET static void expand(enum rcc_sim_format format, void *lanes, const uint8_t *bytes, int count)
{
    if (format == RCC_SIM_FROM_F16)
        expand_as(RCC_SIM_FROM_F16, lanes, bytes, count);
    else
        expand_as(format, lanes, bytes, count);
}

INLINE void pack_as(enum rcc_sim_format format, uint32_t *panel, const uint8_t *weights, size_t filter_stride,
                    size_t steps)
{
    for (size_t filter = 0; filter < RCC_SIM_PANEL_FILTERS; filter += LANES) {
        for (size_t step = 0; step < steps; step += LANES) {
            const uint8_t *corner = weights + filter * filter_stride + step * rcc_sim_lane_bytes(format);
            ints square[LANES];
            UNROLL
            for (size_t i = 0; i < LANES; i++)
                square[i] = from_format(format, corner + i * filter_stride);
            transpose(square);
            UNROLL
            for (size_t i = 0; i < LANES; i++)
                store(panel + (step + i) * RCC_SIM_PANEL_FILTERS + filter, square[i]);
        }
    }
}

TARGET static void pack(enum rcc_sim_format format, uint32_t *panel, const uint8_t *weights,
                        size_t filter_stride, int steps)
{
    if (format == RCC_SIM_FROM_F16)
        pack_as(RCC_SIM_FROM_F16, panel, weights, filter_stride, steps);
    else if (format == RCC_SIM_FROM_I8)
        pack_as(RCC_SIM_FROM_I8, panel, weights, filter_stride, steps);
    else
        pack_as(format, panel, weights, filter_stride, steps);
}

/* A product of two fp16 values is exact in fp32, so fusing it with the sum changes nothing. A product of bf16
 * or tf32 values can overflow or underflow, so those are never fused. */
INLINE floats multiply_add(enum rcc_sim_format format, floats sum, floats feature, floats weights)
{
    return format == RCC_SIM_FROM_F16 ? fused_multiply_add(sum, feature, weights) : sum + feature * weights;
}

/* A format uses one of the two. With one vector and casts, gcc keeps two copies and runs out of registers. */
struct sum {
    floats real;
    ints integer;
};

INLINE void accumulate(enum rcc_sim_format format, struct sum *sum, ints feature, ints weights)
{
    if (format == RCC_SIM_FROM_I8)
        sum->integer = add_pair_products(sum->integer, feature, weights);
    else
        sum->real = multiply_add(format, sum->real, (floats)feature, (floats)weights);
}

INLINE void multiply_block(enum rcc_sim_format format, size_t rows, const struct rcc_sim_product *product,
                           size_t first_row, size_t block)
{
    size_t sum_stride = product->sum_stride, starts[ROWS];
    const uint32_t *features = product->features + product->block_starts[block];
    const uint32_t *panel = product->panel + block * product->block * RCC_SIM_PANEL_FILTERS;
    uint32_t *totals = product->sums + first_row * sum_stride;
    struct sum sums[ROWS][VECTORS];
    UNROLL
    for (size_t row = 0; row < rows; row++) {
        starts[row] = product->row_starts[first_row + row];
        UNROLL
        for (size_t v = 0; v < VECTORS; v++)
            sums[row][v] = (struct sum){{0}, {0}};
    }
    for (const uint32_t *end = features + product->block; features < end; features++) {
        UNROLL
        for (size_t row = 0; row < rows; row++) {
            ints feature = splat(features[starts[row]]);
            UNROLL
            for (size_t v = 0; v < VECTORS; v++)
                accumulate(format, &sums[row][v], feature, load(panel + v * LANES));
        }
        panel += RCC_SIM_PANEL_FILTERS;
    }
    UNROLL
    for (size_t row = 0; row < rows; row++) {
        UNROLL
        for (size_t v = 0; v < VECTORS; v++) {
            uint32_t *total = totals + row * sum_stride + v * LANES;
            store(total, format == RCC_SIM_FROM_I8 ? load(total) + sums[row][v].integer
                                                   : (ints)((floats)load(total) + sums[row][v].real));
        }
    }
}

/* Does as many whole sets of `rows` rows as are left from `row`, and returns the next row. */
INLINE int multiply_rows(enum rcc_sim_format format, int rows, const struct rcc_sim_product *product, int row)
{
    for (; row + rows <= product->rows; row += rows)
        for (int block = 0; block * product->block < product->steps; block++)
            multiply_block(format, rows, product, row, block);
    return row;
}

INLINE void multiply_as(enum rcc_sim_format format, struct rcc_sim_product product)
{
    int row = multiply_rows(format, ROWS, &product, 0);
    if (ROWS > 4)
        row = multiply_rows(format, 4, &product, row);
    row = multiply_rows(format, 2, &product, row);
    multiply_rows(format, 1, &product, row);
}

TARGET static void multiply(enum rcc_sim_format format, const struct rcc_sim_product *product)
{
    if (format == RCC_SIM_FROM_F16)
        multiply_as(RCC_SIM_FROM_F16, *product);
    else if (format == RCC_SIM_FROM_I8 || format == RCC_SIM_FROM_I4)
        multiply_as(RCC_SIM_FROM_I8, *product);
    else
        multiply_as(RCC_SIM_FROM_BF16, *product);
}

INLINE floats combine(enum rcc_sim_op op, floats a, floats b)
{
    switch (op) {
    case RCC_SIM_MAX:
        return choose((a > b) | is_nan(a), a, b);
    case RCC_SIM_MIN:
        return choose((a < b) | is_nan(a), a, b);
    case RCC_SIM_ADD:
        return a + b;
    case RCC_SIM_SUBTRACT:
        return a - b;
    case RCC_SIM_MULTIPLY:
        return a * b;
    default:
        return a / b;
    }
}

INLINE void apply_as(enum rcc_sim_op op, float *values, const float *operands, float constant, int count)
{
    ints constants = splat(rcc_f32_bits(constant));
    for (int i = 0; i < count; i += LANES) {
        ints operand = operands ? load(operands + i) : constants;
        store(values + i, (ints)combine(op, (floats)load(values + i), (floats)operand));
    }
}

TARGET static void apply(enum rcc_sim_op op, float *values, const float *operands, float constant, int count)
{
    if (op == RCC_SIM_ADD)
        apply_as(RCC_SIM_ADD, values, operands, constant, count);
    else if (op == RCC_SIM_MULTIPLY)
        apply_as(RCC_SIM_MULTIPLY, values, operands, constant, count);
    else if (op == RCC_SIM_MAX)
        apply_as(RCC_SIM_MAX, values, operands, constant, count);
    else
        apply_as(op, values, operands, constant, count);
}

TARGET static void scale_by_sign(float *values, float positive, float negative, int count)
{
    for (int i = 0; i < count; i += LANES) {
        floats value = (floats)load(values + i);
        store(values + i, (ints)choose(value < 0, value * negative, value * positive));
    }
}

INLINE floats load_with_one_nan(const float *values)
{
    floats loaded = (floats)load(values);
    return choose(is_nan(loaded), (floats)splat(0x7fc00000), loaded);
}

TARGET static void store_f16(uint8_t *bytes, const float *values, int count)
{
    for (size_t i = 0; i < (size_t)count; i += LANES)
        to_f16(bytes + 2 * i, load_with_one_nan(values + i));
}

TARGET static void store_f32(uint8_t *bytes, const float *values, int count)
{
    for (size_t i = 0; i < (size_t)count; i += LANES)
        store(bytes + 4 * i, (ints)load_with_one_nan(values + i));
}

TARGET static void lower_exponents(uint16_t *halves, int by, int count)
{
    enum { EXPONENT = 0x7c00, MAGNITUDE = 0x7fff };
    typedef uint16_t atom __attribute__((vector_size(RCC_SIM_ATOM)));
    for (int i = 0; i < count; i += RCC_SIM_ATOM / sizeof *halves) {
        atom bits;
        memcpy(&bits, halves + i, sizeof bits);
        atom lowered = (atom)((bits & MAGNITUDE) <= EXPONENT) & MAGNITUDE;
        bits = (bits & ~lowered) | ((bits - (uint16_t)(by << 10)) & lowered);
        memcpy(halves + i, &bits, sizeof bits);
    }
}

#include "runtime/sim/routines_integers.inc"

static const struct rcc_sim_routines routines = {expand,         pack,      multiply,        apply,
                                                 scale_by_sign,  store_f16, store_f32,       lower_exponents,
                                                 look_up_floats, widen,     narrow,          apply_integers,
                                               shift_by_sign,  convert,   look_up_integers};
