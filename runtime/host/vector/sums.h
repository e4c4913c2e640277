/* Routines that sum cubes of 32-bit elements in one pass. They run down the rows, as a cube does in memory.
 */
#pragma once

#include "runtime/host/vector/moves.h"

INLINE floats add_lanes(enum rcc_host_sum kind, floats a, floats b)
{
    return kind == RCC_SUM_I32 ? (floats)add_saturating((ints)a, (ints)b) : a + b;
}

INLINE void put_sum(enum rcc_host_sum kind, struct place to, struct group sum)
{
    if (kind == RCC_SUM_F32_TO_F16)
        store_atom(to.low, narrow_f16(map(sum, canonical)));
    else
        put32(to, kind == RCC_SUM_F32 ? map(sum, canonical) : sum);
}

INLINE void sum_group(enum rcc_host_sum kind, struct place to, const struct rcc_addends *from, int64_t at)
{
    int64_t high = at + from->track.second_half;
    struct group sum = load_halves(from->starts[0] + at, from->starts[0] + high);
    for (int n = 1; n < from->count; n++) {
        struct group term = load_halves(from->starts[n] + at, from->starts[n] + high);
        UNROLLED
        for (int i = 0; i < PARTS; i++)
            sum.part[i] = add_lanes(kind, sum.part[i], term.part[i]);
    }
    put_sum(kind, to, sum);
}

/* A cache line of each half of a group. */
INLINE void sum_strip(enum rcc_host_sum kind, const struct rcc_track *to, uint8_t *out,
                      const struct rcc_addends *from, int64_t at, int64_t second_half, int64_t ahead)
{
    enum { VECTORS = RCC_LINE_BYTES / sizeof(floats) };
    floats sums[2 * VECTORS];
    UNROLLED
    for (int i = 0; i < 2 * VECTORS; i++)
        sums[i] = load(from->starts[0] + at + i / VECTORS * second_half + i % VECTORS * sizeof(floats));
    __builtin_prefetch(from->starts[0] + at + ahead);
    __builtin_prefetch(from->starts[0] + at + ahead + second_half);
    for (int n = 1; n < from->count; n++) {
        const uint8_t *in = from->starts[n] + at;
        __builtin_prefetch(in + ahead);
        __builtin_prefetch(in + ahead + second_half);
        UNROLLED
        for (int i = 0; i < 2 * VECTORS; i++)
            sums[i] =
                add_lanes(kind, sums[i], load(in + i / VECTORS * second_half + i % VECTORS * sizeof(floats)));
    }
    UNROLLED
    for (int i = 0; i < LINES_TOGETHER; i++) {
        const uint8_t *low = (const uint8_t *)sums + i * RCC_ATOM_BYTES;
        put_sum(kind, place_in(to, out + i * to->lines.advance, false),
                load_halves(low, low + RCC_LINE_BYTES));
    }
}

/* Lines that lie evenly apart, up to `most`. The walk's step is 0 or 1. */
INLINE int64_t even_lines(const struct rcc_walk *walk, int64_t most)
{
    return walk->step && walk->block - walk->phase < most ? walk->block - walk->phase : most;
}

INLINE int64_t pass_even_lines(struct rcc_walk *walk, int64_t count)
{
    walk->phase += (count - 1) * walk->step;
    return (count - 1) * walk->advance + rcc_walk_next(walk);
}

INLINE void sum_lines(enum rcc_host_sum kind, struct rcc_track to, const struct rcc_addends *addends,
                      int64_t lines, int64_t groups)
{
    struct rcc_track from = addends->track;
    for (int64_t run, to_at = 0, from_at = 0; lines > 0; lines -= run) {
        run = even_lines(&to.lines, even_lines(&from.lines, lines));
        struct cursor t = first_group(&to), f = first_group(&from);
        for (int64_t group = 0; group < groups; group++, next_group(&t, &to), next_group(&f, &from)) {
            uint8_t *out = to.start + to_at + t.at;
            int64_t line = 0, at = from_at + f.at;
            for (; line + LINES_TOGETHER <= run; line += LINES_TOGETHER) {
                __builtin_prefetch(out + line * to.lines.advance + to.groups.advance, 1);
                sum_strip(kind, &to, out + line * to.lines.advance, addends, at + line * RCC_ATOM_BYTES,
                          from.second_half, from.groups.advance);
            }
            for (; line < run; line++)
                sum_group(kind, place_in(&to, out + line * to.lines.advance, false), addends,
                          at + line * RCC_ATOM_BYTES);
        }
        to_at += pass_even_lines(&to.lines, run);
        from_at += pass_even_lines(&from.lines, run);
    }
}

#define SUM_ROUTINE(name, kind)                                                                 \
    static void name(const struct rcc_track *to, const struct rcc_addends *from, int64_t lines, \
                     int64_t groups)                                                            \
    {                                                                                           \
        sum_lines(kind, *to, from, lines, groups);                                              \
    }

SUM_ROUTINE(sum_f32_to_f16, RCC_SUM_F32_TO_F16)
SUM_ROUTINE(sum_f32, RCC_SUM_F32)
SUM_ROUTINE(sum_i32, RCC_SUM_I32)
