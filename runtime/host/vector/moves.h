/* Routines that copy, convert and transpose groups. */
#pragma once

#include "runtime/host/vector/curves.h"

/* Four rows of a cube share a cache line, and its next atoms may be a power of two away, where they would
 * evict that line before a second row came to use it. */
enum { LINES_TOGETHER = RCC_LINE_BYTES / RCC_ATOM_BYTES, BATCH_LINES = 16 * LINES_TOGETHER };

struct cursor {
    int64_t at, left;
};

INLINE struct cursor first_group(const struct rcc_track *track)
{
    return (struct cursor){0, track->groups.step ? track->groups.block - track->groups.phase : INT64_MAX};
}

INLINE void next_group(struct cursor *cursor, const struct rcc_track *track)
{
    cursor->at += track->groups.advance;
    if (__builtin_expect(--cursor->left == 0, 0)) {
        cursor->left = track->groups.block;
        cursor->at += track->groups.jump;
    }
}

/* Where one group lies. */
struct place {
    uint8_t *low, *high;
    bool is_whole; /* one vector, and known to be so when compiling */
};

struct lines {
    int64_t at;
    struct rcc_walk walk;
};

INLINE uint8_t *take_line(struct lines *lines, const struct rcc_track *track)
{
    uint8_t *line = track->start + lines->at;
    lines->at += rcc_walk_next(&lines->walk);
    return line;
}

typedef void group_mover(struct place to, struct place from);

enum { WHOLE_TO = 1, WHOLE_FROM = 2 };

INLINE struct place place_in(const struct rcc_track *track, uint8_t *group, bool is_whole)
{
    return (struct place){group, group + track->second_half, is_whole};
}

/* Some lines of a move, found beforehand so that each routine need not carry the code that walks them. */
struct batch {
    const struct rcc_track *to, *from;
    int64_t count, groups;
    uint8_t *out[BATCH_LINES], *in[BATCH_LINES];
};

typedef void batch_mover(const struct batch *batch);

INLINE void take_lines(uint8_t **out_starts, int64_t count, struct lines *lines,
                       const struct rcc_track *track)
{
    if (lines->walk.phase + count * lines->walk.step >= lines->walk.block && lines->walk.step) {
        for (int64_t i = 0; i < count; i++)
            out_starts[i] = take_line(lines, track);
        return;
    }
    for (int64_t i = 0; i < count; i++, lines->at += lines->walk.advance)
        out_starts[i] = track->start + lines->at;
    lines->walk.phase += count * lines->walk.step;
}

__attribute__((noinline)) static void move_in_batches(const struct rcc_track *to,
                                                      const struct rcc_track *from, int64_t lines,
                                                      int64_t groups, batch_mover *move)
{
    struct lines to_lines = {0, to->lines}, from_lines = {0, from->lines};
    struct batch batch;
    batch.to = to;
    batch.from = from;
    batch.groups = groups;
    for (; lines > 0; lines -= BATCH_LINES) {
        batch.count = lines < BATCH_LINES ? lines : BATCH_LINES;
        take_lines(batch.out, batch.count, &to_lines, to);
        take_lines(batch.in, batch.count, &from_lines, from);
        move(&batch);
    }
}

INLINE void move_strip(const struct rcc_track *to, const struct rcc_track *from, const struct batch *batch,
                       int64_t line, int height, int whole, group_mover *move)
{
    uint8_t *out[LINES_TOGETHER], *in[LINES_TOGETHER];
    UNROLLED
    for (int i = 0; i < height; i++) {
        out[i] = batch->out[line + i];
        in[i] = batch->in[line + i];
    }
    struct cursor t = first_group(to), f = first_group(from);
    for (int64_t groups = batch->groups; groups > 0; groups--) {
        if (height > 1) {
            __builtin_prefetch(in[0] + f.at + from->ahead);
            __builtin_prefetch(out[0] + t.at + to->ahead, 1);
        }
        UNROLLED
        for (int i = 0; i < height; i++)
            move(place_in(to, out[i] + t.at, whole & WHOLE_TO),
                 place_in(from, in[i] + f.at, whole & WHOLE_FROM));
        next_group(&t, to);
        next_group(&f, from);
    }
}

INLINE void move_lines(const struct batch *batch, int height, group_mover *move)
{
    const struct rcc_track to = *batch->to, from = *batch->from;
    int64_t line = 0;
    for (; height > 1 && line + height <= batch->count; line += height) {
        /* Only a vector as wide as a group gains from not being split. */
        if (PARTS == 1 && to.second_half == RCC_ATOM_BYTES)
            move_strip(&to, &from, batch, line, height, WHOLE_TO, move);
        else if (PARTS == 1 && from.second_half == RCC_ATOM_BYTES)
            move_strip(&to, &from, batch, line, height, WHOLE_FROM, move);
        else
            move_strip(&to, &from, batch, line, height, 0, move);
    }
    for (; line < batch->count; line++)
        move_strip(&to, &from, batch, line, 1, 0, move);
}

#define MOVE_ROUTINE(name, height, statement)                                                 \
    INLINE void name##_group(struct place to, struct place from)                              \
    {                                                                                         \
        statement;                                                                            \
    }                                                                                         \
    static void name##_lines(const struct batch *batch)                                       \
    {                                                                                         \
        move_lines(batch, height, name##_group);                                              \
    }                                                                                         \
    static void name(const struct rcc_track *to, const struct rcc_track *from, int64_t lines, \
                     int64_t groups)                                                          \
    {                                                                                         \
        move_in_batches(to, from, lines, groups, name##_lines);                               \
    }

INLINE struct group get32(struct place from)
{
    return from.is_whole ? (struct group){{load(from.low)}} : load_halves(from.low, from.high);
}

INLINE void put32(struct place to, struct group group)
{
    if (to.is_whole)
        store(to.low, group.part[0]);
    else
        store_halves(to.low, to.high, group);
}

INLINE uint64_t get_bytes(struct place from, size_t count)
{
    uint64_t bytes = 0;
    memcpy(&bytes, from.low, count);
    return bytes;
}

INLINE void put_bytes(struct place to, size_t count, uint64_t bytes)
{
    memcpy(to.low, &bytes, count);
}

INLINE struct group map(struct group group, floats (*function)(floats))
{
    UNROLLED
    for (int i = 0; i < PARTS; i++)
        group.part[i] = function(group.part[i]);
    return group;
}

INLINE void add_to(struct place to, struct group group, bool is_integer)
{
    UNROLLED
    for (int i = 0; i < PARTS; i++) {
        floats a = load(to.low + sizeof a * i), b = group.part[i];
        store(to.low + sizeof a * i, is_integer ? (floats)add_saturating((ints)a, (ints)b) : a + b);
    }
}

/* The NaN with every bit set costs one instruction to make. */
INLINE floats canonical(floats a)
{
    return (floats)((ints)a | is_nan(a));
}

INLINE floats round_to_bf16(floats a)
{
    return (floats)(((words)a + 0x7fff + ((words)a >> 16 & 1)) | (words)is_nan(a));
}

INLINE floats float_of_int(floats a)
{
    return __builtin_convertvector((ints)a, floats);
}

INLINE floats int_of_float(floats a)
{
    return (floats)to_ints(a);
}

INLINE floats truth_of_int(floats a)
{
    return (floats)(((ints)a != 0) & 1);
}

INLINE floats truth_of_float(floats a)
{
    return (floats)((a != 0) & 1);
}

INLINE floats clamp_to_i4(floats a)
{
    return choose((ints)a > 7, (floats)((ints){0} + 7), choose((ints)a < -8, (floats)((ints){0} - 8), a));
}

INLINE floats top_to_int(floats a)
{
    return (floats)((ints)a >> 16);
}

INLINE floats clamp_to_top(floats a)
{
    floats most = (floats)((ints){0} + INT16_MAX), least = (floats)((ints){0} + INT16_MIN);
    return (floats)((words)choose((ints)a > INT16_MAX, most, choose((ints)a < INT16_MIN, least, a)) << 16);
}

INLINE floats low_byte(floats a)
{
    return (floats)((ints)a & UINT8_MAX);
}

INLINE struct group widen_u8(uint64_t bytes)
{
    return map(widen_i8(bytes), low_byte);
}

INLINE floats lower_by_128(floats a)
{
    return (floats)(larger_ints((ints)a, (ints){0}) - 128);
}

INLINE uint64_t narrow_u8(struct group group)
{
    return narrow_i8(map(group, lower_by_128)) ^ 0x8080808080808080;
}

INLINE uint64_t spread_nibbles(uint64_t x)
{
    x = (x | x << 16) & 0x0000ffff0000ffff;
    x = (x | x << 8) & 0x00ff00ff00ff00ff;
    x = (x | x << 4) & 0x0f0f0f0f0f0f0f0f;
    return x | (x & 0x0808080808080808) * 0x1e;
}

INLINE uint64_t gather_nibbles(uint64_t x)
{
    x &= 0x0f0f0f0f0f0f0f0f;
    x = (x | x >> 4) & 0x00ff00ff00ff00ff;
    x = (x | x >> 8) & 0x0000ffff0000ffff;
    return x | x >> 16;
}

MOVE_ROUTINE(copy_8, 1, put_bytes(to, 8, get_bytes(from, 8)))
MOVE_ROUTINE(copy_16, LINES_TOGETHER, store_atom(to.low, load_atom(from.low)))
MOVE_ROUTINE(copy_32, LINES_TOGETHER, put32(to, get32(from)))
MOVE_ROUTINE(unpack_nibbles, 1, put_bytes(to, 8, spread_nibbles(get_bytes(from, 4))))
MOVE_ROUTINE(pack_nibbles, 1, put_bytes(to, 4, gather_nibbles(get_bytes(from, 8))))
MOVE_ROUTINE(f16_to_f32, LINES_TOGETHER, put32(to, widen_f16(load_atom(from.low))))
MOVE_ROUTINE(bf16_to_f32, 1, put32(to, widen_top(load_atom(from.low))))
MOVE_ROUTINE(i32_to_f32, LINES_TOGETHER, put32(to, map(get32(from), float_of_int)))
MOVE_ROUTINE(i8_to_i32, 1, put32(to, widen_i8(get_bytes(from, 8))))
MOVE_ROUTINE(i16_to_i32, 1, put32(to, map(widen_top(load_atom(from.low)), top_to_int)))
MOVE_ROUTINE(bool_to_i32, 1, put32(to, map(widen_i8(get_bytes(from, 8)), truth_of_int)))
MOVE_ROUTINE(u8_to_i32, 1, put32(to, widen_u8(get_bytes(from, 8))))
MOVE_ROUTINE(u8_to_f32, 1, put32(to, map(widen_u8(get_bytes(from, 8)), float_of_int)))
MOVE_ROUTINE(f32_to_f32, LINES_TOGETHER, put32(to, map(get32(from), canonical)))
MOVE_ROUTINE(f32_to_f16, LINES_TOGETHER, store_atom(to.low, narrow_f16(map(get32(from), canonical))))
MOVE_ROUTINE(f32_to_bf16, 1, store_atom(to.low, narrow_top(map(get32(from), round_to_bf16))))
MOVE_ROUTINE(f32_to_i32, 1, put32(to, map(get32(from), int_of_float)))
MOVE_ROUTINE(f32_to_bool, 1, put_bytes(to, 8, narrow_i8(map(get32(from), truth_of_float))))
MOVE_ROUTINE(i32_to_i16, 1, store_atom(to.low, narrow_top(map(get32(from), clamp_to_top))))
MOVE_ROUTINE(i32_to_i8, LINES_TOGETHER, put_bytes(to, 8, narrow_i8(get32(from))))
MOVE_ROUTINE(i32_to_i4, 1, put_bytes(to, 8, narrow_i8(map(get32(from), clamp_to_i4))))
MOVE_ROUTINE(i32_to_bool, 1, put_bytes(to, 8, narrow_i8(map(get32(from), truth_of_int))))
MOVE_ROUTINE(i32_to_u8, 1, put_bytes(to, 8, narrow_u8(get32(from))))
MOVE_ROUTINE(add_from_f16, LINES_TOGETHER, add_to(to, widen_f16(load_atom(from.low)), false))
MOVE_ROUTINE(add_from_f32, LINES_TOGETHER, add_to(to, get32(from), false))
MOVE_ROUTINE(add_from_i32, LINES_TOGETHER, add_to(to, get32(from), true))

/* GCC has Clang's builtin only from version 12. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (__typeof__(a)){__VA_ARGS__})
#endif

INLINE u16x8 interleave(u16x8 a, u16x8 b, bool of_high_halves, int size)
{
    if (size == 2)
        return of_high_halves ? SHUFFLE(a, b, 4, 12, 5, 13, 6, 14, 7, 15)
                              : SHUFFLE(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    u32x4 x = (u32x4)a, y = (u32x4)b;
    return (u16x8)(of_high_halves ? SHUFFLE(x, y, 2, 6, 3, 7) : SHUFFLE(x, y, 0, 4, 1, 5));
}

/* A square whose lines are atoms. Each perfect shuffle moves one bit of the line number to the column. */
INLINE void transpose_square(uint8_t *const *out, int64_t out_at, uint8_t *const *in, int64_t in_at, int size)
{
    const int side = RCC_ATOM_BYTES / size;
    u16x8 now[RCC_GROUP], next[RCC_GROUP];
    UNROLLED
    for (int i = 0; i < side; i++)
        now[i] = load_atom(in[i] + in_at);
    UNROLLED
    for (int round = 0; round < 4 - size / 2; round++) {
        UNROLLED
        for (int i = 0; i < side; i++)
            next[i] = interleave(now[i / 2], now[i / 2 + side / 2], i % 2, size);
        UNROLLED
        for (int i = 0; i < side; i++)
            now[i] = next[i];
    }
    UNROLLED
    for (int i = 0; i < side; i++)
        store_atom(out[i] + out_at, now[i]);
}

/* The lines of `from` become the groups of `to`. */
INLINE void transpose(struct rcc_track to, struct rcc_track from, int64_t lines, int64_t groups, int size)
{
    enum { STRIP = 32 };
    struct lines from_lines = {0, from.lines};
    struct cursor t = first_group(&to);
    for (; lines > 0; lines -= STRIP) {
        int height = lines < STRIP ? (int)lines : STRIP;
        uint8_t *in[STRIP], *out[RCC_GROUP];
        int64_t out_at[STRIP / RCC_GROUP];
        for (int i = 0; i < height; i++)
            in[i] = take_line(&from_lines, &from);
        for (int i = 0; i < height / RCC_GROUP; i++, next_group(&t, &to))
            out_at[i] = t.at;
        struct lines to_lines = {0, to.lines};
        struct cursor f = first_group(&from);
        for (int64_t group = 0; group < groups; group++, next_group(&f, &from)) {
            UNROLLED
            for (int i = 0; i < RCC_GROUP; i++)
                out[i] = take_line(&to_lines, &to);
            for (int i = 0; i < height / RCC_GROUP; i++) {
                UNROLLED
                for (int quarter = 0; quarter < size * size / 4; quarter++) {
                    int down = quarter % 2, across = quarter / 2;
                    transpose_square(out + 4 * across, out_at[i] + down * to.second_half,
                                     in + RCC_GROUP * i + 4 * down, f.at + across * from.second_half, size);
                }
            }
        }
    }
}

static void transpose_16(const struct rcc_track *to, const struct rcc_track *from, int64_t lines,
                         int64_t groups)
{
    transpose(*to, *from, lines, groups, 2);
}

static void transpose_32(const struct rcc_track *to, const struct rcc_track *from, int64_t lines,
                         int64_t groups)
{
    transpose(*to, *from, lines, groups, 4);
}
