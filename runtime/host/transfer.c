/* Routines take whole, aligned groups. What is scattered or left over is first copied to a bounce buffer. */
#include "runtime/host/transfer.h"

#include <string.h>

#include "ir/base/numbers.h"

enum { BOUNCE_HOPS = 0, BOUNCE_IN = 2, BOUNCE_OUT, BOUNCE_COPY };

static enum rcc_dtype dtype_of(int format)
{
    return format == RCC_NIBBLES ? RCC_I4 : format == RCC_COMPUTED_F32 ? RCC_F32 : (enum rcc_dtype)format;
}

int rcc_format_bits(int format)
{
    return format == RCC_NIBBLES ? 4 : 8 * rcc_dtypes[dtype_of(format)].size;
}

static struct rcc_side bounce(const struct rcc_mover *mover, int number, int format)
{
    return rcc_workspace_side(mover->bounces + number * mover->bounce_bytes, mover->bounce_pitch, format);
}

static int64_t skip(struct rcc_walk *walk, int64_t count)
{
    if (!walk->step)
        return count * walk->advance;
    int64_t phase = walk->phase + count * walk->step;
    walk->phase = phase % walk->block;
    return count * walk->advance + phase / walk->block * walk->jump;
}

static struct rcc_side part(const struct rcc_side *side, int64_t row, int64_t col)
{
    struct rcc_side rest = *side;
    rest.at += skip(&rest.rows, row) + skip(&rest.cols, col);
    return rest;
}

static struct rcc_side flipped(const struct rcc_side *side)
{
    return (struct rcc_side){
        .base = side->base, .at = side->at, .rows = side->cols, .cols = side->rows, .format = side->format};
}

static bool is_dense(const struct rcc_side *side)
{
    return side->cols.advance == 1 && !side->cols.step;
}

/* How many elements of each row come before its first group; negative if the rows have no groups. */
static int64_t lead(const struct rcc_side *side)
{
    const struct rcc_walk *cols = &side->cols;
    if (cols->advance != 1 || cols->step > 1)
        return -1;
    if (side->format == RCC_NIBBLES &&
        ((side->at | side->rows.advance | side->rows.jump | cols->jump | cols->phase) & 1))
        return -1;
    if (!cols->step || cols->block % RCC_GROUP == 0)
        return -cols->phase & (RCC_GROUP - 1);
    return cols->block == RCC_GROUP / 2 && rcc_format_bits(side->format) == 32 ? -cols->phase & 3 : -1;
}

struct rcc_track rcc_side_track(const struct rcc_side *side)
{
    int64_t bits = rcc_format_bits(side->format);
    const struct rcc_walk *cols = &side->cols;
    struct rcc_track track = {.start = side->base + side->at * bits / 8,
                              .lines = side->rows,
                              .groups = {.advance = bits},
                              .second_half = bits / 2};
    track.lines.advance = track.lines.advance * bits / 8;
    track.lines.jump = track.lines.jump * bits / 8;
    /* Hardware prefetchers do not follow a cube's atoms, which lie far apart. */
    track.ahead = cols->step ? 8 * track.lines.advance : 0;
    if (cols->step && cols->block <= RCC_GROUP) {
        int64_t block_bytes = (cols->block + cols->jump) * bits / 8;
        track.groups.advance = cols->block == RCC_GROUP ? block_bytes : 2 * block_bytes;
        track.second_half = cols->block == RCC_GROUP ? bits / 2 : block_bytes;
    } else if (cols->step) {
        track.groups = (struct rcc_walk){bits, cols->jump * bits / 8, 1, cols->phase / RCC_GROUP,
                                         cols->block / RCC_GROUP};
    }
    return track;
}

static void run_routine(const struct rcc_mover *mover, enum rcc_move move, const struct rcc_side *to,
                        const struct rcc_side *from, int64_t rows, int64_t cols)
{
    struct rcc_track to_track = rcc_side_track(to), from_track = rcc_side_track(from);
    mover->routines->move[move](&to_track, &from_track, rows, rcc_ceil_div(cols, RCC_GROUP));
}

void rcc_copy_element(const struct rcc_side *to, int64_t to_at, const struct rcc_side *from, int64_t from_at)
{
    if (from->format == RCC_NIBBLES) {
        int nibble = from->base[from_at / 2] >> (from_at % 2 * 4) & 15;
        to->base[to_at] = (uint8_t)((nibble ^ 8) - 8);
    } else if (to->format == RCC_NIBBLES) {
        int shift = (int)(to_at % 2) * 4;
        uint8_t *byte = &to->base[to_at / 2];
        *byte = (uint8_t)((*byte & ~(15 << shift)) | (from->base[from_at] & 15) << shift);
    } else {
        int size = rcc_format_bits(to->format) / 8;
        memcpy(to->base + to_at * size, from->base + from_at * size, (size_t)size);
    }
}

static void convert_element(const struct rcc_side *to, int64_t to_at, const struct rcc_side *from,
                            int64_t from_at)
{
    enum rcc_dtype source = dtype_of(from->format), target = dtype_of(to->format);
    if (rcc_dtypes[source].is_float)
        rcc_store_real(target, to->base, to_at, rcc_load_real(source, from->base, from_at));
    else
        rcc_store_integer(target, to->base, to_at, rcc_load_integer(source, from->base, from_at));
}

enum { BY_NIBBLE = 0, BY_CONVERSION = -1 };

/* `size` is the bytes of an element to copy, or one of the above. */
static inline __attribute__((always_inline)) void each_element(struct rcc_side to, struct rcc_side from,
                                                               int64_t rows, int64_t cols, int size)
{
    for (; rows > 0; rows--, to.at += rcc_walk_next(&to.rows), from.at += rcc_walk_next(&from.rows)) {
        struct rcc_walk to_cols = to.cols, from_cols = from.cols;
        int64_t t = to.at, f = from.at;
        for (int64_t col = 0; col < cols;
             col++, t += rcc_walk_next(&to_cols), f += rcc_walk_next(&from_cols)) {
            if (size > 0)
                memcpy(to.base + t * size, from.base + f * size, (size_t)size);
            else
                (size == BY_NIBBLE ? rcc_copy_element : convert_element)(&to, t, &from, f);
        }
    }
}

/* Copies what lies from (row, col) up to (row_end, col_end). */
static void copy_elements(const struct rcc_side *to, const struct rcc_side *from, int64_t row,
                          int64_t row_end, int64_t col, int64_t col_end)
{
    if (row >= row_end || col >= col_end)
        return;
    struct rcc_side t = part(to, row, col), f = part(from, row, col);
    int64_t rows = row_end - row, cols = col_end - col;
    int size = from->format == RCC_NIBBLES ? BY_NIBBLE : rcc_format_bits(to->format) / 8;
    if (size == 1)
        each_element(t, f, rows, cols, 1);
    else if (size == 2)
        each_element(t, f, rows, cols, 2);
    else if (size == 4)
        each_element(t, f, rows, cols, 4);
    else if (size == 8)
        each_element(t, f, rows, cols, 8);
    else
        each_element(t, f, rows, cols, BY_NIBBLE);
}

static enum rcc_move copy_routine(int to, int from)
{
    if (to == RCC_NIBBLES || from == RCC_NIBBLES)
        return to == RCC_NIBBLES ? RCC_PACK_NIBBLES : RCC_UNPACK_NIBBLES;
    int bits = rcc_format_bits(to);
    return bits == 8 ? RCC_COPY_8 : bits == 16 ? RCC_COPY_16 : bits == 32 ? RCC_COPY_32 : RCC_MOVE_NONE;
}

static bool copy_along(const struct rcc_mover *mover, const struct rcc_side *to, const struct rcc_side *from,
                       int64_t rows, int64_t cols)
{
    enum rcc_move move = copy_routine(to->format, from->format);
    int64_t first = rcc_max(lead(to), lead(from)), body = (cols - first) / RCC_GROUP * RCC_GROUP;
    if (!move || first < 0 || body <= 0)
        return false;
    struct rcc_side t = first ? part(to, 0, first) : *to, f = first ? part(from, 0, first) : *from;
    if (lead(&t) || lead(&f))
        return false;
    run_routine(mover, move, &t, &f, rows, body);
    copy_elements(to, from, 0, rows, 0, first);
    copy_elements(to, from, 0, rows, first + body, cols);
    return true;
}

/* For a source with groups along its rows, and a destination with groups down its columns. */
static bool copy_across(const struct rcc_mover *mover, const struct rcc_side *to, const struct rcc_side *from,
                        int64_t rows, int64_t cols)
{
    int bits = rcc_format_bits(to->format);
    int64_t whole_rows = rows / RCC_GROUP * RCC_GROUP, whole_cols = cols / RCC_GROUP * RCC_GROUP;
    struct rcc_side turned = flipped(to);
    if ((bits != 16 && bits != 32) || !whole_rows || !whole_cols || lead(from) || lead(&turned))
        return false;
    run_routine(mover, bits == 16 ? RCC_TRANSPOSE_16 : RCC_TRANSPOSE_32, &turned, from, whole_rows,
                whole_cols);
    copy_elements(to, from, 0, whole_rows, whole_cols, cols);
    copy_elements(to, from, whole_rows, rows, 0, cols);
    return true;
}

static bool copy_groups(const struct rcc_mover *mover, const struct rcc_side *to, const struct rcc_side *from,
                        int64_t rows, int64_t cols)
{
    if (copy_along(mover, to, from, rows, cols) || copy_across(mover, to, from, rows, cols))
        return true;
    struct rcc_side t = flipped(to), f = flipped(from);
    return copy_along(mover, &t, &f, cols, rows) || copy_across(mover, &t, &f, cols, rows);
}

/* Describes a side of bytes as one of byte pairs, whose groups are whole atoms. */
static bool pair_bytes(struct rcc_side *pairs, const struct rcc_side *side)
{
    const struct rcc_walk *rows = &side->rows, *cols = &side->cols;
    if (rcc_format_bits(side->format) != 8 || lead(side) ||
        (cols->step && (cols->block | cols->phase) % RCC_ATOM_BYTES) ||
        ((rows->advance | rows->jump | cols->jump) & 1))
        return false;
    *pairs =
        (struct rcc_side){.base = side->base + side->at,
                          .rows = {rows->advance / 2, rows->jump / 2, rows->step, rows->phase, rows->block},
                          .cols = *cols,
                          .format = RCC_I16};
    if (cols->step)
        pairs->cols = (struct rcc_walk){1, cols->jump / 2, 1, cols->phase / 2, cols->block / 2};
    return true;
}

static void copy(const struct rcc_mover *mover, const struct rcc_side *to, const struct rcc_side *from,
                 int64_t rows, int64_t cols)
{
    struct rcc_side to_pairs, from_pairs;
    if (rows == 1 && is_dense(to) && is_dense(from) && to->format != RCC_NIBBLES &&
        from->format != RCC_NIBBLES) {
        int64_t size = rcc_format_bits(to->format) / 8;
        memmove(to->base + to->at * size, from->base + from->at * size, (size_t)(cols * size));
        return;
    }
    if (cols % RCC_ATOM_BYTES == 0 && pair_bytes(&to_pairs, to) && pair_bytes(&from_pairs, from)) {
        run_routine(mover, RCC_COPY_16, &to_pairs, &from_pairs, rows, cols / 2);
        return;
    }
    if (copy_groups(mover, to, from, rows, cols))
        return;
    /* Two blocked layouts whose groups do not line up can still each meet a dense one. */
    if (cols >= 4 * RCC_GROUP && !is_dense(to) && !is_dense(from) && lead(to) >= 0 && lead(from) >= 0) {
        struct rcc_side between = bounce(mover, BOUNCE_COPY, from->format);
        if (copy_along(mover, &between, from, rows, cols) && copy_along(mover, to, &between, rows, cols))
            return;
    }
    copy_elements(to, from, 0, rows, 0, cols);
}

bool rcc_side_suits_routine(const struct rcc_side *side, int64_t cols)
{
    return side->has_spare || (cols % RCC_GROUP == 0 && lead(side) == 0);
}

static void convert_bounced(const struct rcc_mover *mover, enum rcc_move move, const struct rcc_side *to,
                            const struct rcc_side *from, int64_t rows, int64_t cols)
{
    struct rcc_side in, out;
    if (!rcc_side_suits_routine(from, cols)) {
        in = bounce(mover, BOUNCE_IN, from->format);
        copy(mover, &in, from, rows, cols);
        from = &in;
    }
    if (rcc_side_suits_routine(to, cols)) {
        run_routine(mover, move, to, from, rows, cols);
        return;
    }
    out = bounce(mover, BOUNCE_OUT, to->format);
    run_routine(mover, move, &out, from, rows, cols);
    copy(mover, to, &out, rows, cols);
}

static void convert(const struct rcc_mover *mover, enum rcc_move move, const struct rcc_side *to,
                    const struct rcc_side *from, int64_t rows, int64_t cols)
{
    int64_t body = cols / RCC_GROUP * RCC_GROUP;
    if (body == cols || !body || lead(to) || lead(from)) {
        convert_bounced(mover, move, to, from, rows, cols);
        return;
    }
    struct rcc_side to_tail = part(to, 0, body), from_tail = part(from, 0, body);
    run_routine(mover, move, to, from, rows, body);
    convert_bounced(mover, move, &to_tail, &from_tail, rows, cols - body);
}

void rcc_accumulate(const struct rcc_mover *mover, enum rcc_move add, const struct rcc_side *to,
                    const struct rcc_side *from, int64_t rows, int64_t cols)
{
    convert(mover, add, to, from, rows, cols);
}

static const uint8_t conversions[RCC_DTYPE_COUNT][RCC_DTYPE_COUNT] = {
    [RCC_F16] = {[RCC_F32] = RCC_F16_TO_F32},
    [RCC_BF16] = {[RCC_F32] = RCC_BF16_TO_F32},
    [RCC_F32] = {[RCC_F32] = RCC_F32_TO_F32,
                 [RCC_F16] = RCC_F32_TO_F16,
                 [RCC_BF16] = RCC_F32_TO_BF16,
                 [RCC_I32] = RCC_F32_TO_I32,
                 [RCC_BOOL] = RCC_F32_TO_BOOL},
    [RCC_I4] = {[RCC_I32] = RCC_I8_TO_I32},
    [RCC_I8] = {[RCC_I32] = RCC_I8_TO_I32},
    [RCC_I16] = {[RCC_I32] = RCC_I16_TO_I32},
    [RCC_BOOL] = {[RCC_I32] = RCC_BOOL_TO_I32},
    [RCC_U8] = {[RCC_I32] = RCC_U8_TO_I32, [RCC_F32] = RCC_U8_TO_F32},
    [RCC_I32] = {[RCC_F32] = RCC_I32_TO_F32,
                 [RCC_U8] = RCC_I32_TO_U8,
                 [RCC_I16] = RCC_I32_TO_I16,
                 [RCC_I8] = RCC_I32_TO_I8,
                 [RCC_I4] = RCC_I32_TO_I4,
                 [RCC_BOOL] = RCC_I32_TO_BOOL},
};

/* The next format on the way. No detour rounds twice: an i32 that f32 cannot hold overflows f16 anyway. */
static int next_format(int to, int from)
{
    enum rcc_dtype source = dtype_of(from), target = dtype_of(to);
    if (from == RCC_NIBBLES || (to == RCC_NIBBLES && from != RCC_I4 && (from == RCC_I32 || from == RCC_I64)))
        return RCC_I4;
    if (source == target || conversions[source][target] || source == RCC_I64)
        return to;
    if (source == RCC_I32)
        return target == RCC_F16 ? RCC_F32 : to;
    if (source == RCC_F32)
        return target == RCC_I64 ? to : RCC_I32;
    return rcc_dtypes[source].is_float || (source == RCC_U8 && rcc_dtypes[target].is_float) ? RCC_F32
                                                                                            : RCC_I32;
}

static void hop(const struct rcc_mover *mover, const struct rcc_side *to, const struct rcc_side *from,
                int64_t rows, int64_t cols)
{
    enum rcc_dtype source = dtype_of(from->format), target = dtype_of(to->format);
    if (source == target && !(from->format == RCC_COMPUTED_F32 && to->format == RCC_F32))
        copy(mover, to, from, rows, cols);
    else if (conversions[source][target])
        convert(mover, conversions[source][target], to, from, rows, cols);
    else
        each_element(*to, *from, rows, cols, BY_CONVERSION);
}

void rcc_transfer(const struct rcc_mover *mover, const struct rcc_side *to, const struct rcc_side *from,
                  int64_t rows, int64_t cols)
{
    struct rcc_side stops[2];
    for (int i = 0, format; (format = next_format(to->format, from->format)) != to->format; i = !i) {
        stops[i] = bounce(mover, BOUNCE_HOPS + i, format);
        hop(mover, &stops[i], from, rows, cols);
        from = &stops[i];
    }
    hop(mover, to, from, rows, cols);
}
