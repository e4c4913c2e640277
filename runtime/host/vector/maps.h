/* Routines that run along the pixels of a map, and down the short rows of a turned tile. */
#pragma once

#include "runtime/host/vector/moves.h"
#include "runtime/host/vector/rows.h"

enum { BATCH_GROUPS = RCC_BATCH / RCC_GROUP, F16_INFINITY = 0x7c00 };

/* Scalar units gather while the vector units convert, whatever the step. */
INLINE uint64_t gather_word(const uint8_t *from, int64_t step, int size)
{
    uint64_t word = 0;
    UNROLLED
    for (int i = 0; i < 8 / size; i++) {
        uint64_t element = 0;
        memcpy(&element, from + i * step, (size_t)size);
        word |= element << 8 * size * i;
    }
    return word;
}

INLINE u16x8 gather_atom(const uint8_t *from, int64_t step, int size)
{
    if (step == size)
        return load_atom(from);
    return (u16x8)(u64x2){gather_word(from, step, size), gather_word(from + 8 / size * step, step, size)};
}

INLINE struct group gather_group(enum rcc_dtype dtype, const uint8_t *from, int64_t step)
{
    if (dtype == RCC_U8)
        return map(widen_u8(gather_word(from, step, 1)), float_of_int);
    if (dtype == RCC_F16)
        return widen_f16(gather_atom(from, step, 2));
    u16x8 low = gather_atom(from, step, 4), high = gather_atom(from + 4 * step, step, 4);
    return load_halves((const uint8_t *)&low, (const uint8_t *)&high);
}

INLINE void apply_to_batch(struct group batch[BATCH_GROUPS], enum rcc_opcode opcode, floats by)
{
    UNROLLED
    for (int i = 0; i < BATCH_GROUPS * PARTS; i++) {
        floats *x = &batch[i / PARTS].part[i % PARTS];
        *x = opcode == RCC_HOST_MUL ? *x * by : opcode == RCC_HOST_ADD ? *x + by : *x / by;
    }
}

INLINE void apply_op(struct group batch[BATCH_GROUPS], const struct rcc_channel_arithmetic *by, int index)
{
    if (by->opcodes[index] == RCC_HOST_MUL)
        apply_to_batch(batch, RCC_HOST_MUL, splat(by->values[index]));
    else if (by->opcodes[index] == RCC_HOST_ADD)
        apply_to_batch(batch, RCC_HOST_ADD, splat(by->values[index]));
    else
        apply_to_batch(batch, RCC_HOST_DIV, splat(by->values[index]));
}

/* Returns the largest magnitude in each lane. */
INLINE u16x8 fill_channel(enum rcc_dtype dtype, uint16_t *out, const uint8_t *from, int64_t step,
                          int64_t batches, const struct rcc_channel_arithmetic *by)
{
    u16x8 largest = {0};
    for (; batches > 0; batches--, from += RCC_BATCH * step, out += RCC_BATCH) {
        struct group batch[BATCH_GROUPS];
        UNROLLED
        for (int g = 0; g < BATCH_GROUPS; g++)
            batch[g] = gather_group(dtype, from + g * RCC_GROUP * step, step);
        for (int i = 0; i < by->count; i++)
            apply_op(batch, by, i);
        UNROLLED
        for (int g = 0; g < BATCH_GROUPS; g++) {
            u16x8 halves = narrow_f16(map(batch[g], canonical));
            largest = larger_u16(largest, halves & 0x7fff);
            store_atom(out + g * RCC_GROUP, halves);
        }
    }
    return largest;
}

static bool channel_to_f16(enum rcc_dtype dtype, uint16_t *out, const uint8_t *from, int64_t step,
                           int64_t batches, const struct rcc_channel_arithmetic *by)
{
    u16x8 largest = dtype == RCC_U8    ? fill_channel(RCC_U8, out, from, step, batches, by)
                    : dtype == RCC_F16 ? fill_channel(RCC_F16, out, from, step, batches, by)
                                       : fill_channel(RCC_F32, out, from, step, batches, by);
    u64x2 beyond = (u64x2)(largest >= F16_INFINITY);
    return !(beyond[0] | beyond[1]);
}

static void channel_to_i8(enum rcc_dtype dtype, uint8_t *out, const uint8_t *from, int64_t step,
                          int64_t batches, const struct rcc_channel_arithmetic *by)
{
    for (; batches > 0; batches--, from += RCC_BATCH * step, out += RCC_BATCH) {
        struct group batch[BATCH_GROUPS];
        UNROLLED
        for (int g = 0; g < BATCH_GROUPS; g++)
            batch[g] = dtype == RCC_F16 ? gather_group(RCC_F16, from + g * RCC_GROUP * step, step)
                                        : gather_group(RCC_F32, from + g * RCC_GROUP * step, step);
        for (int i = 0; i < by->count; i++) {
            if (by->opcodes[i] != RCC_HOST_ROUND) {
                apply_op(batch, by, i);
                continue;
            }
            UNROLLED
            for (int g = 0; g < BATCH_GROUPS; g++)
                batch[g] = map(batch[g], round_even);
        }
        UNROLLED
        for (int g = 0; g < BATCH_GROUPS; g++)
            put_bytes((struct place){.low = out + g * RCC_GROUP}, 8, narrow_i8(map(batch[g], int_of_float)));
    }
}

/* Each pixel is stored as a whole atom, and the next one overwrites what is too much. */
static void weave(uint8_t *out, int64_t pixel_bytes, uint16_t channels[RCC_GROUP][RCC_WOVEN_PIXELS],
                  int64_t groups)
{
    uint8_t *to[RCC_GROUP], *from[RCC_GROUP];
    UNROLLED
    for (int i = 0; i < RCC_GROUP; i++) {
        to[i] = out + i * pixel_bytes;
        from[i] = (uint8_t *)channels[i];
    }
    for (int64_t group = 0; group < groups; group++)
        transpose_square(to, group * RCC_GROUP * pixel_bytes, from, group * RCC_ATOM_BYTES, 2);
}

/* As integers, positive halves are in their order, and negative ones in reverse and above those. NaNs are at
 * the far end of each. */
INLINE void pick_atoms(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                       const int64_t *starts, int count, int atoms)
{
    u16x8 positive[LINES_TOGETHER], negative[LINES_TOGETHER], farthest[LINES_TOGETHER];
    UNROLLED
    for (int i = 0; i < atoms; i++)
        positive[i] = negative[i] = farthest[i] = load_atom(from + starts[0] + i * from_step);
    for (int view = 1; view < count; view++) {
        UNROLLED
        for (int i = 0; i < atoms; i++) {
            u16x8 x = load_atom(from + starts[view] + i * from_step);
            positive[i] = larger_i16(positive[i], x);
            negative[i] = smaller_u16(negative[i], x);
            farthest[i] = larger_u16(farthest[i], x);
        }
    }
    UNROLLED
    for (int i = 0; i < atoms; i++) {
        u16x8 all_negative = (u16x8)((i16x8)positive[i] < 0);
        u16x8 has_nan =
            (u16x8)((i16x8)positive[i] > F16_INFINITY) | (u16x8)(farthest[i] > (0x8000 | F16_INFINITY));
        store_atom(to + i * to_step, (all_negative & negative[i]) | (~all_negative & positive[i]) | has_nan);
    }
}

static void largest_f16_atoms(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                              const int64_t *starts, int count, int64_t atoms)
{
    int64_t at = 0;
    for (; count == 1 && at < atoms; at++)
        store_atom(to + at * to_step, load_atom(from + starts[0] + at * from_step));
    for (; at + LINES_TOGETHER <= atoms; at += LINES_TOGETHER)
        pick_atoms(to + at * to_step, to_step, from + at * from_step, from_step, starts, count,
                   LINES_TOGETHER);
    for (; at < atoms; at++)
        pick_atoms(to + at * to_step, to_step, from + at * from_step, from_step, starts, count, 1);
}

INLINE void pick_i8_atoms(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                          const int64_t *starts, int count, int atoms)
{
    u16x8 largest[LINES_TOGETHER];
    UNROLLED
    for (int i = 0; i < atoms; i++)
        largest[i] = load_atom(from + starts[0] + i * from_step);
    for (int view = 1; view < count; view++) {
        UNROLLED
        for (int i = 0; i < atoms; i++)
            largest[i] = larger_i8(largest[i], load_atom(from + starts[view] + i * from_step));
    }
    UNROLLED
    for (int i = 0; i < atoms; i++)
        store_atom(to + i * to_step, largest[i]);
}

static void largest_i8_atoms(uint8_t *to, int64_t to_step, const uint8_t *from, int64_t from_step,
                             const int64_t *starts, int count, int64_t atoms)
{
    int64_t at = 0;
    for (; at + LINES_TOGETHER <= atoms; at += LINES_TOGETHER)
        pick_i8_atoms(to + at * to_step, to_step, from + at * from_step, from_step, starts, count,
                      LINES_TOGETHER);
    for (; at < atoms; at++)
        pick_i8_atoms(to + at * to_step, to_step, from + at * from_step, from_step, starts, count, 1);
}

/* Combines a column in the order in which `fold` combines a row, so the results are the same. */
INLINE floats fold_down(const uint8_t *in, int64_t pitch, int64_t rows, float neutral, combiner *combine)
{
    floats lanes[RCC_MOST_SHORT_ROW];
    _Pragma("GCC unroll 16") for (int i = 0; i < RCC_MOST_SHORT_ROW; i++) lanes[i] =
        i < rows ? load(in + i * pitch) : splat(neutral);
    _Pragma("GCC unroll 16") for (int i = RCC_MOST_SHORT_ROW - 1; i > 0; i--)
    {
        int half = 1 << (31 - __builtin_clz((unsigned)i));
        lanes[i - half] = combine(lanes[i - half], lanes[i]);
    }
    return lanes[0];
}

__attribute__((noinline)) static floats sum_down(const uint8_t *in, int64_t pitch, int64_t rows)
{
    return fold_down(in, pitch, rows, 0, plus) + 0;
}

/* A batch of columns at a time, as each exponential is a long chain. */
static void softmax_down(uint8_t *out, int64_t out_pitch, const uint8_t *in, int64_t in_pitch, int64_t rows,
                         float if_all_masked)
{
    enum { WIDTH = RCC_BATCH / LANES };
    floats top[WIDTH], scale[WIDTH], instead[WIDTH];
    UNROLLED
    for (int i = 0; i < WIDTH; i++)
        top[i] = splat(-INFINITY);
    for (int64_t row = 0; row < rows; row++) {
        UNROLLED
        for (int i = 0; i < WIDTH; i++)
            top[i] = loose_max(top[i], load(in + row * in_pitch + i * sizeof(floats)));
    }
    UNROLLED
    for (int i = 0; i < WIDTH; i++)
        top[i] = only_where(top[i] != -INFINITY, top[i]);
    for (int64_t row = 0; row < rows; row++) {
        floats terms[WIDTH];
        UNROLLED
        for (int i = 0; i < WIDTH; i++)
            terms[i] = exp_of_negative(load(in + row * in_pitch + i * sizeof(floats)) - top[i]);
        memcpy(out + row * out_pitch, terms, sizeof terms);
    }
    UNROLLED
    for (int i = 0; i < WIDTH; i++) {
        floats sum = sum_down(out + i * sizeof(floats), out_pitch, rows);
        scale[i] = only_where(sum != 0, 1 / sum);
        instead[i] = only_where(sum == 0, splat(if_all_masked));
    }
    for (int64_t row = 0; row < rows; row++, out += out_pitch) {
        UNROLLED
        for (int i = 0; i < WIDTH; i++)
            store(out + i * sizeof(floats), fused(load(out + i * sizeof(floats)), scale[i], instead[i]));
    }
}

static void rows_down(const struct rcc_instruction *instruction, const struct rcc_tile_value *out,
                      const struct rcc_tile_value *in, int64_t rows, int64_t cols)
{
    int width = instruction->opcode == RCC_HOST_SOFTMAX ? RCC_BATCH : LANES;
    for (int64_t col = 0; col < cols; col += width) {
        uint8_t *to = out->data + 4 * col;
        const uint8_t *from = in->data + 4 * col;
        if (instruction->opcode == RCC_HOST_SOFTMAX)
            softmax_down(to, out->pitch, from, in->pitch, rows, instruction->real);
        else if (instruction->opcode == RCC_HOST_ROW_SUM)
            store(to, sum_down(from, in->pitch, rows));
        else
            store(to, fold_down(from, in->pitch, rows, -INFINITY, maximum));
    }
}
