/* The routines of ir/host/row_pass.h. They take a strip of rows at a time, as those share a cube's cache
 * lines. A row that the quick arithmetic does not suit is done as rows.h does it, whatever its neighbours. */
#pragma once

#include "runtime/host/vector/moves.h"
#include "runtime/host/vector/rows.h"

enum { F16_MINUS_INFINITY = 0xfc00, GROUP_BYTES = sizeof(struct group) };

/* Rows have two spans: their whole groups, and then what is left over, in a copy that fills a group. */
struct span {
    uint8_t *rows[LINES_TOGETHER];
    int64_t step;
};

struct stream {
    struct span spans[2];
    struct lines lines;
    struct group rests[LINES_TOGETHER];
};

struct strip {
    const struct rcc_row_job *job;
    int height, span_count;
    int64_t groups[2];
    struct stream streams[RCC_ROW_STREAMS];
    float *rows[LINES_TOGETHER]; /* in the job's room, or where the input is stored */
    int64_t pitch;
    floats scales[LINES_TOGETHER], offsets[LINES_TOGETHER], floors[LINES_TOGETHER], shifts[LINES_TOGETHER];
    floats terms[3]; /* of mantissa_terms, after the first */
};

enum input { HALF, HALF_AND_HALF, HALF_AND_FLOAT, ONLY_FLOAT };

static enum input input_of(const struct rcc_row_job *job)
{
    return !job->tracks[RCC_ROW_HALF].start     ? ONLY_FLOAT
           : !job->tracks[RCC_ROW_ADDEND].start ? HALF
           : job->sizes[RCC_ROW_ADDEND] == 2    ? HALF_AND_HALF
                                                : HALF_AND_FLOAT;
}

/* NEON's fused multiply-add overwrites its addend. Loading that anew takes no vector unit, as a copy would.
 */
INLINE floats afresh(const volatile floats *value)
{
    return *value;
}

INLINE void copy_rest(uint8_t *to, const uint8_t *from, int64_t bytes)
{
    UNROLLED
    for (int size = 16; size > 1; size /= 2) {
        if (bytes & size) {
            memcpy(to, from, (size_t)size);
            to += size;
            from += size;
        }
    }
}

static void move_rests(struct strip *s, enum rcc_row_role role, bool stores)
{
    const struct span *spans = s->streams[role].spans;
    int64_t at = s->groups[0] * spans[0].step, bytes = s->job->cols % RCC_GROUP * s->job->sizes[role];
    for (int i = 0; i < s->height && s->job->tracks[role].start; i++)
        copy_rest(stores ? spans[0].rows[i] + at : spans[1].rows[i],
                  stores ? spans[1].rows[i] : spans[0].rows[i] + at, bytes);
}

/* `is_softmax` says what fills the spare lanes of the input: -inf, or 0. */
static void begin_strips(struct strip *s, const struct rcc_row_job *job, bool is_softmax)
{
    s->job = job;
    s->pitch = job->room_pitch;
    s->span_count = job->cols % RCC_GROUP ? 2 : 1;
    s->groups[0] = job->cols / RCC_GROUP;
    s->groups[1] = 1;
    for (int i = 0; i < LINES_TOGETHER && i < job->rows; i++)
        s->rows[i] = job->room + i * job->room_pitch;
    for (int role = 0; role < RCC_ROW_STREAMS; role++) {
        struct stream *stream = &s->streams[role];
        stream->lines = (struct lines){0, job->tracks[role].lines};
        stream->spans[0] = stream->spans[1] = (struct span){.step = job->tracks[role].groups.advance};
        uint32_t spare = !is_softmax ? 0 : role == RCC_ROW_HALF ? F16_MINUS_INFINITY * 0x10001U : 0xff800000;
        for (int i = 0; i < LINES_TOGETHER && s->span_count == 2; i++) {
            stream->spans[1].rows[i] = (uint8_t *)&stream->rests[i];
            for (int part = 0; part < PARTS; part++)
                stream->rests[i].part[part] = (floats)((words){0} + spare);
        }
    }
}

static void next_strip(struct strip *s, int64_t rows_left)
{
    s->height = rows_left >= LINES_TOGETHER ? LINES_TOGETHER : 1;
    for (int role = 0; role < RCC_ROW_STREAMS; role++) {
        const struct rcc_track *track = &s->job->tracks[role];
        if (track->start)
            take_lines(s->streams[role].spans[0].rows, s->height, &s->streams[role].lines, track);
    }
    if (s->span_count == 2) {
        move_rests(s, RCC_ROW_HALF, false);
        move_rests(s, RCC_ROW_ADDEND, false);
    }
}

INLINE struct group load_group(const void *from)
{
    return load_halves(from, (const uint8_t *)from + RCC_ATOM_BYTES);
}

INLINE void store_group(void *to, struct group group)
{
    UNROLLED
    for (int part = 0; part < PARTS; part++)
        store((uint8_t *)to + part * sizeof(floats), group.part[part]);
}

INLINE struct group input_group(enum input input, const struct span *half, const struct span *addend, int row,
                                int64_t group, floats scale)
{
    if (input == ONLY_FLOAT)
        return load_group(addend->rows[row] + group * addend->step);
    struct group x = widen_f16(load_atom(half->rows[row] + group * half->step));
    if (input == HALF)
        return x;
    const uint8_t *from = addend->rows[row] + group * addend->step;
    struct group other = input == HALF_AND_HALF ? widen_f16(load_atom(from)) : load_group(from);
    UNROLLED
    for (int part = 0; part < PARTS; part++)
        x.part[part] = fused(x.part[part], scale, other.part[part]);
    return x;
}

/* These fold in one order, whatever the vector width. The first leaves four lanes. */
INLINE floats fold_halves(struct group group, combiner *combine)
{
    floats a = group.part[0];
#if LANES == 8
    return combine(a, (floats){a[4], a[5], a[6], a[7], a[0], a[1], a[2], a[3]});
#else
    return combine(a, group.part[1]);
#endif
}

INLINE float fold_four(floats a, combiner *combine)
{
    a = combine(a, (floats){a[2], a[3], a[0], a[1]});
    return combine(a, splat(a[1]))[0];
}

INLINE float fold_group(struct group group, combiner *combine)
{
    return fold_four(fold_halves(group, combine), combine);
}

static void make_canonical(float *row, int64_t count)
{
    for (int64_t at = 0; at < count; at += LANES)
        store(row + at, canonical(load(row + at)));
}

/* Keeps the input in the strip's rows, and gives the sums of its elements and of their squares. */
INLINE void gather_rows(struct strip *s, enum input input, int first, int height, float (*out_sums)[2])
{
    struct group sums[LINES_TOGETHER] = {0}, squares[LINES_TOGETHER] = {0};
    const floats scale = splat(s->job->scale);
    const int64_t pitch = s->pitch, ahead = s->job->tracks[RCC_ROW_HALF].ahead;
    float *room = s->rows[first];
    for (int span = 0; span < s->span_count; span++) {
        const struct span half = s->streams[RCC_ROW_HALF].spans[span],
                          addend = s->streams[RCC_ROW_ADDEND].spans[span];
        for (int64_t group = 0, end = s->groups[span]; group < end; group++, room += RCC_GROUP) {
            if (input != ONLY_FLOAT && height > 1)
                __builtin_prefetch(half.rows[0] + group * half.step + ahead);
            UNROLLED
            for (int i = 0; i < height; i++) {
                struct group x = input_group(input, &half, &addend, first + i, group, scale);
                UNROLLED
                for (int part = 0; part < PARTS; part++) {
                    sums[i].part[part] += x.part[part];
                    squares[i].part[part] = fused(x.part[part], x.part[part], squares[i].part[part]);
                }
                store_group(room + i * pitch, x);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < height; i++) {
        out_sums[i][0] = fold_group(sums[i], plus);
        out_sums[i][1] = fold_group(squares[i], plus);
    }
}

__attribute__((noinline)) static void gather_row(struct strip *s, int row, float (*out_sums)[2])
{
    gather_rows(s, input_of(s->job), row, 1, out_sums);
}

__attribute__((noinline)) static void gather_strip(struct strip *s, float (*out_sums)[2])
{
    enum input input = input_of(s->job);
    if (s->height == 1)
        gather_row(s, 0, out_sums);
    else if (input == HALF)
        gather_rows(s, HALF, 0, LINES_TOGETHER, out_sums);
    else if (input == HALF_AND_HALF)
        gather_rows(s, HALF_AND_HALF, 0, LINES_TOGETHER, out_sums);
    else if (input == HALF_AND_FLOAT)
        gather_rows(s, HALF_AND_FLOAT, 0, LINES_TOGETHER, out_sums);
    else
        gather_rows(s, ONLY_FLOAT, 0, LINES_TOGETHER, out_sums);
}

enum { TO_HALF = 1, TO_FLOAT = 2, IS_AFFINE = 4, MAY_BE_NAN = 8, IS_SHARE = 16, BY_SUBNORMALS = 32 };

/* 2^-112 times a number from 0 to 1 has the bits of its half, subnormals too, and 13 more. Rounding those off
 * takes half the time of a conversion. */
#define HALF_BIAS 0x1p-112F

/* The bits of x * scale * HALF_BIAS, for a CPU that is slow with subnormals or has been told to flush them.
 */
INLINE floats bits_of_share(floats x, floats scale)
{
    floats share = x * scale, lifted = fused(x, scale, splat(0x1p-14F));
    return choose(share < 0x1p-14F, (floats)((words)lifted - (113 << 23)),
                  (floats)((words)share - (112 << 23)));
}

static bool has_quick_subnormals(void)
{
    volatile float small = 0x1p-126F;
    return QUICK_SUBNORMALS && small / 2 != 0;
}

INLINE void put_rows(const struct strip *s, int form, int first, int height)
{
    const struct rcc_row_job *job = s->job;
    const uint8_t *gains = job->gain.data, *biases = job->bias.data;
    const int64_t gain_step = job->gain.step * GROUP_BYTES, bias_step = job->bias.step * GROUP_BYTES,
                  pitch = s->pitch, ahead = job->tracks[RCC_ROW_HALF_STORE].ahead;
    const float *room = s->rows[first];
    floats scales[LINES_TOGETHER];
    UNROLLED
    for (int i = 0; i < height; i++)
        scales[i] = form & BY_SUBNORMALS ? s->scales[first + i] * HALF_BIAS : s->scales[first + i];
    for (int span = 0; span < s->span_count; span++) {
        const struct span halves = s->streams[RCC_ROW_HALF_STORE].spans[span],
                          wholes = s->streams[RCC_ROW_FLOAT_STORE].spans[span];
        for (int64_t group = 0, end = s->groups[span]; group < end; group++, room += RCC_GROUP) {
            struct group gain = load_group(gains), results[LINES_TOGETHER];
            if (form & TO_HALF && height > 1)
                __builtin_prefetch(halves.rows[0] + group * halves.step + ahead, 1);
            UNROLLED
            for (int i = 0; i < height; i++) {
                UNROLLED
                for (int part = 0; part < PARTS; part++) {
                    floats x = load(room + i * pitch + part * LANES);
                    x = form & IS_AFFINE ? fused(fused(x, scales[i], afresh(&s->offsets[first + i])),
                                                 gain.part[part], afresh((const floats *)biases + part))
                        : (form & (IS_SHARE | BY_SUBNORMALS)) == IS_SHARE ? bits_of_share(x, scales[i])
                                                                          : x * scales[i];
                    results[i].part[part] = form & MAY_BE_NAN ? canonical(x) : x;
                }
                if (form & TO_HALF)
                    store_atom(halves.rows[first + i] + group * halves.step,
                               form & IS_SHARE ? round_off_13_bits(results[i]) : narrow_f16(results[i]));
                if (form & TO_FLOAT)
                    store_group(wholes.rows[first + i] + group * GROUP_BYTES, results[i]);
            }
            gains += gain_step;
            biases += bias_step;
        }
    }
}

/* `forms` has one for each row. */
__attribute__((noinline)) static void put_strip(struct strip *s, const int *forms)
{
    int form = forms[0];
    for (int i = 1; i < s->height; i++)
        form |= forms[i];
    if (s->height == 1 || form & MAY_BE_NAN) {
        for (int i = 0; i < s->height; i++)
            put_rows(s, forms[i] & IS_SHARE ? forms[i] : forms[i] | MAY_BE_NAN, i, 1);
    } else if (form & IS_SHARE && QUICK_SUBNORMALS && form & BY_SUBNORMALS) {
        put_rows(s, TO_HALF | IS_SHARE | BY_SUBNORMALS, 0, LINES_TOGETHER);
    } else if (form & IS_SHARE) {
        put_rows(s, TO_HALF | IS_SHARE, 0, LINES_TOGETHER);
    } else if (form == (IS_AFFINE | TO_HALF)) {
        put_rows(s, IS_AFFINE | TO_HALF, 0, LINES_TOGETHER);
    } else if (form == (IS_AFFINE | TO_FLOAT)) {
        put_rows(s, IS_AFFINE | TO_FLOAT, 0, LINES_TOGETHER);
    } else {
        put_rows(s, IS_AFFINE | TO_HALF | TO_FLOAT, 0, LINES_TOGETHER);
    }
    if (s->span_count == 2) {
        move_rests(s, RCC_ROW_HALF_STORE, true);
        move_rests(s, RCC_ROW_FLOAT_STORE, true);
    }
}

/* The variance comes from one pass, unless the mean is so large that two bits of it would cancel. Returns
 * whether the row may stay in its strip: it is finite, and has not moved. */
INLINE bool scale_norm(struct strip *s, int row, const float sums[2], float share)
{
    const struct rcc_row_job *job = s->job;
    bool is_centred = job->opcode == RCC_HOST_LAYERNORM;
    float mean = is_centred ? sums[0] * share : 0, square = sums[1] * share, variance = square - mean * mean;
    float spread = variance + job->real;
    bool is_usual = square <= 4 * variance && spread > 0x1p-100F && spread < INFINITY;
    if (!(square < INFINITY))
        make_canonical(s->rows[row], job->cols);
    size_t bytes = (size_t)job->cols * sizeof(float);
    float *room = job->room + row * job->room_pitch;
    bool is_in_room = s->rows[row] == room;
    if (is_in_room && job->tracks[RCC_ROW_INPUT_STORE].start)
        memcpy(s->streams[RCC_ROW_INPUT_STORE].spans[0].rows[row], room, bytes);
    if (!is_usual) {
        normalise(room, s->rows[row], job->cols, job->real, is_centred);
        s->rows[row] = room;
    }
    float scale = is_usual ? 1 / sqrtf(spread) : 1;
    s->scales[row] = splat(scale);
    s->offsets[row] = splat(is_usual ? -mean * scale : -0.0F);
    return is_usual || (is_in_room && square < INFINITY && job->real > 0);
}

/* A NaN is the largest. */
static float largest_of(const uint8_t *from, int64_t count)
{
    floats tops[RCC_BATCH / LANES];
    UNROLLED
    for (int i = 0; i < RCC_BATCH / LANES; i++)
        tops[i] = splat(-INFINITY);
    /* The last batch overlaps the one before it. */
    for (int64_t at = 0; at < count; at += RCC_BATCH) {
        const uint8_t *batch = from + 4 * (at + RCC_BATCH < count ? at : count - RCC_BATCH);
        UNROLLED
        for (int i = 0; i < RCC_BATCH / LANES; i++) {
            floats x = load(batch + i * sizeof x);
            tops[i] = strict_max(tops[i], x);
        }
    }
    struct group top;
    UNROLLED
    for (int part = 0; part < PARTS; part++)
        top.part[part] = strict_max(tops[part], tops[part + PARTS]);
    return fold_group(top, strict_max);
}

/* A sum of products is finite only if its factors are. */
static bool has_finite_terms(const struct rcc_row_job *job)
{
    floats sums[RCC_BATCH / LANES] = {0};
    const float *gains = (const float *)job->gain.data, *biases = (const float *)job->bias.data;
    for (int64_t at = 0; at < job->cols; at += RCC_BATCH) {
        int64_t first = at + RCC_BATCH < job->cols ? at : job->cols - RCC_BATCH;
        UNROLLED
        for (int i = 0; i < RCC_BATCH / LANES; i++)
            sums[i] = fused(load(gains + first * job->gain.step + i * LANES),
                            load(biases + first * job->bias.step + i * LANES), sums[i]);
    }
    UNROLLED
    for (int i = 1; i < RCC_BATCH / LANES; i++)
        sums[0] += sums[i];
    return isfinite(fold_group(load_group(sums), plus));
}

static void norm_pass(const struct rcc_row_job *job)
{
    struct strip s;
    begin_strips(&s, job, false);
    int form = IS_AFFINE | (job->tracks[RCC_ROW_HALF_STORE].start ? TO_HALF : 0) |
               (job->tracks[RCC_ROW_FLOAT_STORE].start ? TO_FLOAT : 0);
    if (job->rows >= LINES_TOGETHER && !has_finite_terms(job))
        form |= MAY_BE_NAN;
    float share = 1 / (float)job->cols, sums[LINES_TOGETHER][2];
    const struct rcc_track *kept = &job->tracks[RCC_ROW_INPUT_STORE];
    bool works_in_store = kept->start && !kept->lines.step && s.span_count == 1;
    if (works_in_store)
        s.pitch = kept->lines.advance / (int64_t)sizeof(float);
    for (int64_t row = 0; row < job->rows; row += s.height) {
        next_strip(&s, job->rows - row);
        for (int i = 0; i < s.height && works_in_store; i++)
            s.rows[i] = (float *)s.streams[RCC_ROW_INPUT_STORE].spans[0].rows[i];
        gather_strip(&s, sums);
        int forms[LINES_TOGETHER] = {0};
        for (int i = 0; i < s.height; i++)
            forms[i] = form | (scale_norm(&s, i, sums[i], share) ? 0 : MAY_BE_NAN);
        put_strip(&s, forms);
    }
}

/* The larger of 0 and each row's largest half, or a NaN. As integers, positive halves are in their order, and
 * negative NaNs come after all else. */
INLINE void bound_halves(const struct strip *s, int height, __attribute__((unused)) bool as_floats,
                         float *out_bounds)
{
    u16x8 positive[LINES_TOGETHER] = {0}, farthest[LINES_TOGETHER] = {0};
    const int64_t ahead = s->job->tracks[RCC_ROW_HALF].ahead;
    for (int span = 0; span < s->span_count; span++) {
        const struct span half = s->streams[RCC_ROW_HALF].spans[span];
        for (int64_t left = s->groups[span], at = 0; left > 0; left--, at += half.step) {
            __builtin_prefetch(half.rows[0] + at + ahead);
            UNROLLED
            for (int i = 0; i < height; i++) {
                u16x8 x = load_atom(half.rows[i] + at);
#ifdef F16_ARITHMETIC
                if (as_floats) {
                    positive[i] = larger_f16(positive[i], x);
                    continue;
                }
#endif
                positive[i] = larger_i16(positive[i], x);
                farthest[i] = larger_u16(farthest[i], x);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < height; i++)
        out_bounds[i] = largest_half(positive[i] | (u16x8)(farthest[i] > F16_MINUS_INFINITY));
}

/* Exponentials are scaled by a power of two that puts the row's bound near 1/4. Scores more than SCORE_RANGE
 * below the bound count as that, which still is a normal number. Beside LEAST_SUM, fp16 stores it as 0. */
enum { BOUND_EXPONENT = -2, SCORE_RANGE = 85 };
#define LEAST_SUM 0x1p-95F
#define MOST_BOUND 0x1p18F

/* A fit of 2^(r + 1/2) for |r| <= 1/2, to a part in 11,000. It stays in [1, 2), so it is a mantissa. */
static const float mantissa_terms[] = {0.0770375259F, 0.343249053F, 0.9805668F, 1.41410279F};

/* An exponential is a long chain, and the A76 looks only so far ahead. So the rows of a strip go through its
 * links side by side. */
enum link { CLAMP, ROUND, UNROUND, REDUCE, TERM_0, TERM_1, TERM_2, JOIN };

struct chain {
    floats x, rounded, value;
};

INLINE void advance(const struct strip *s, int row, enum link link, struct chain *c)
{
    if (link == CLAMP)
        c->x = loose_max(c->x, s->floors[row]);
    else if (link == ROUND)
        c->rounded = in_turn(fused(c->x, splat(LOG2_E), afresh(&s->offsets[row])));
    else if (link == UNROUND)
        c->value = s->shifts[row] - c->rounded;
    else if (link == REDUCE)
        c->x = in_turn(fused(c->x, splat(LOG2_E), c->value));
    else if (link == JOIN)
        c->value = with_exponent(c->value, (words)c->rounded);
    else
        c->value = in_turn(fused(link == TERM_0 ? splat(mantissa_terms[0]) : c->value, c->x,
                                 afresh(&s->terms[link - TERM_0])));
}

INLINE void exponentiate_rows(struct strip *s, enum input input, int height, const float *bounds,
                              float *out_sums)
{
    floats sums[LINES_TOGETHER] = {0};
    const floats scale = splat(s->job->scale);
    const int64_t pitch = s->pitch;
    float *room = s->rows[0];
    for (int i = 0; i < height; i++) {
        s->floors[i] = splat(bounds[i] - SCORE_RANGE);
        s->offsets[i] = s->shifts[i] = splat((ROUNDER + 127 + BOUND_EXPONENT) - bounds[i] * LOG2_E);
    }
    for (int span = 0; span < s->span_count; span++) {
        const struct span half = s->streams[RCC_ROW_HALF].spans[span],
                          addend = s->streams[RCC_ROW_ADDEND].spans[span];
        for (int64_t group = 0, end = s->groups[span]; group < end; group++, room += RCC_GROUP) {
            struct chain chains[LINES_TOGETHER][PARTS];
            UNROLLED
            for (int i = 0; i < height; i++) {
                struct group x = input_group(input, &half, &addend, i, group, scale);
                UNROLLED
                for (int part = 0; part < PARTS; part++)
                    chains[i][part] = (struct chain){.x = x.part[part]};
            }
            UNROLLED
            for (enum link link = CLAMP; link <= JOIN; link++) {
                UNROLLED
                for (int i = 0; i < height * PARTS; i++)
                    advance(s, i / PARTS, link, &chains[i / PARTS][i % PARTS]);
            }
            UNROLLED
            for (int i = 0; i < height; i++) {
                struct group terms;
                UNROLLED
                for (int part = 0; part < PARTS; part++)
                    terms.part[part] = chains[i][part].value;
                store_group(room + i * pitch, terms);
                sums[i] += fold_halves(terms, plus);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < height; i++)
        out_sums[i] = fold_four(sums[i], plus);
}

__attribute__((noinline)) static void exponentiate_strip(struct strip *s, const float *bounds,
                                                         float *out_sums)
{
    enum input input = input_of(s->job);
    if (s->height == 1)
        exponentiate_rows(s, input, 1, bounds, out_sums);
    else if (input == HALF)
        exponentiate_rows(s, HALF, LINES_TOGETHER, bounds, out_sums);
    else if (input == HALF_AND_FLOAT)
        exponentiate_rows(s, HALF_AND_FLOAT, LINES_TOGETHER, bounds, out_sums);
    else
        exponentiate_rows(s, ONLY_FLOAT, LINES_TOGETHER, bounds, out_sums);
}

static void softmax_pass(const struct rcc_row_job *job)
{
    struct strip s;
    begin_strips(&s, job, true);
    for (int k = 0; k < 3; k++)
        s.terms[k] = splat(mantissa_terms[k + 1]);
    const struct span *addend = s.streams[RCC_ROW_ADDEND].spans;
    const uint8_t *bounded = NULL; /* the row of the addend that addend_bound is of */
    float addend_bound = 0;
#ifdef F16_ARITHMETIC
    bool as_floats = has_f16_arithmetic();
#else
    bool as_floats = false;
#endif
    int usual_form = TO_HALF | IS_SHARE | (has_quick_subnormals() ? BY_SUBNORMALS : 0);
    for (int64_t row = 0; row < job->rows; row += s.height) {
        float bounds[LINES_TOGETHER] = {0}, sums[LINES_TOGETHER];
        next_strip(&s, job->rows - row);
        if (job->tracks[RCC_ROW_HALF].start && s.height == 1)
            bound_halves(&s, 1, false, bounds);
        else if (job->tracks[RCC_ROW_HALF].start && as_floats)
            bound_halves(&s, LINES_TOGETHER, true, bounds);
        else if (job->tracks[RCC_ROW_HALF].start)
            bound_halves(&s, LINES_TOGETHER, false, bounds);
        for (int i = 0; i < s.height && job->tracks[RCC_ROW_ADDEND].start; i++) {
            if (addend->rows[i] != bounded && addend->step)
                addend_bound = largest_of(bounded = addend->rows[i], job->cols);
            bounds[i] = fused(splat(bounds[i]), splat(job->scale), splat(addend_bound))[0];
        }
        exponentiate_strip(&s, bounds, sums);
        int forms[LINES_TOGETHER] = {0};
        for (int i = 0; i < s.height; i++) {
            if (fabsf(bounds[i]) < MOST_BOUND && sums[i] > LEAST_SUM) {
                s.scales[i] = splat(1 / sums[i]);
                forms[i] = usual_form;
                continue;
            }
            float unused[1][2];
            gather_row(&s, i, unused);
            s.scales[i] = splat(softmax_scaling(s.rows[i], job->cols, job->real).scale);
            forms[i] = TO_HALF | MAY_BE_NAN;
        }
        put_strip(&s, forms);
    }
}
