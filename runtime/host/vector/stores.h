/* Routines that do a store's last arithmetic on the way to memory, rounding as the instructions would. */
#pragma once

#include "runtime/host/vector/curves.h"
#include "runtime/host/vector/moves.h"

/* Within these, no step of `quotient` underflows for a result that rounds to anything but 0. */
INLINE bool have_safe_inverses(const struct rcc_tile_value *scales, int64_t rows)
{
    bool are_safe = true;
    for (int64_t row = 0; row < rows; row++) {
        float scale = load(scales->data + row * scales->pitch)[0];
        are_safe &= scale > 0x1p-60F && scale < 0x1p15F;
    }
    return are_safe;
}

/* Rounds to the same i8 as x / scale, by Markstein's correction, and keeps clear of the slow divider. Where
 * the result fits an i8, the remainder is below 2. Clearing the top bit of its exponent then changes nothing,
 * and elsewhere keeps an infinity from turning into NaN. */
INLINE floats quotient(floats x, floats scale, floats inverse)
{
    floats rough = x * inverse;
    return fused((floats)((ints)fused(-rough, scale, x) & ~0x40000000), inverse, rough);
}

INLINE floats finish(enum rcc_finish kind, const floats terms[RCC_TERMS], bool has_inverse, floats inverse)
{
    floats x = terms[RCC_TERM_VALUE], scale = terms[RCC_TERM_SCALE], gain = terms[RCC_TERM_GAIN];
    switch (kind) {
    case RCC_SCALE_TO_F16:
        return canonical(x * scale);
    case RCC_SCALE_TWICE_TO_F16:
        return canonical(x * scale * gain);
    case RCC_AFFINE_TO_F16:
        return canonical((x - terms[RCC_TERM_CENTRE]) * scale * gain + terms[RCC_TERM_BIAS]);
    case RCC_QUANTISE_TO_I8:
        return (floats)to_nearest_ints(has_inverse ? quotient(x, scale, inverse) : x / scale);
    case RCC_QUANTISE_WITH_ZERO:
        return int_of_float(round_even(x / scale) + terms[RCC_TERM_BIAS]);
    default:
        return clamp_to_i4((floats)to_nearest_ints(x / scale));
    }
}

INLINE void put_finished(enum rcc_finish kind, uint8_t *to, struct group group)
{
    if (kind == RCC_QUANTISE_TO_I8 || kind == RCC_QUANTISE_TO_I4 || kind == RCC_QUANTISE_WITH_ZERO)
        put_bytes((struct place){.low = to}, 8, narrow_i8(group));
    else
        store_atom(to, narrow_f16(group));
}

/* If `is_usual`, each row has one centre and scale, and each column one gain and bias, so that they can stay
 * in registers. */
INLINE void finish_strip(enum rcc_finish kind, const struct rcc_track *to, struct lines *lines,
                         const struct rcc_tile_value *views, int64_t row, int64_t groups, int height,
                         bool is_usual)
{
    uint8_t *out[LINES_TOGETHER];
    struct rcc_tile_value in[RCC_TERMS];
    floats terms[LINES_TOGETHER][RCC_TERMS], inverses[LINES_TOGETHER];
    UNROLLED
    for (int k = 0; k < RCC_TERMS; k++) {
        in[k] = views[k];
        in[k].data += row * in[k].pitch;
    }
    UNROLLED
    for (int i = 0; i < height; i++) {
        out[i] = take_line(lines, to);
        terms[i][RCC_TERM_CENTRE] = load(in[RCC_TERM_CENTRE].data + i * in[RCC_TERM_CENTRE].pitch);
        terms[i][RCC_TERM_SCALE] = load(in[RCC_TERM_SCALE].data + i * in[RCC_TERM_SCALE].pitch);
        inverses[i] = 1 / terms[i][RCC_TERM_SCALE];
    }
    for (struct cursor t = first_group(to); groups > 0; groups--, next_group(&t, to)) {
        struct group results[LINES_TOGETHER];
        __builtin_prefetch(out[0] + t.at + to->ahead, 1);
        UNROLLED
        for (int i = 0; i < height; i++) {
            UNROLLED
            for (int part = 0; part < PARTS; part++) {
                UNROLLED
                for (int k = 0; k < RCC_TERMS; k++) {
                    int64_t down = is_usual && k >= RCC_TERM_GAIN ? 0 : i * in[k].pitch;
                    if (k != RCC_TERM_CENTRE && !(is_usual && k == RCC_TERM_SCALE))
                        terms[i][k] = load(in[k].data + down + part * sizeof(floats));
                }
                results[i].part[part] = finish(kind, terms[i], is_usual, inverses[i]);
            }
        }
        UNROLLED
        for (int i = 0; i < height; i++)
            put_finished(kind, out[i] + t.at, results[i]);
        UNROLLED
        for (int k = 0; k < RCC_TERMS; k++)
            in[k].data += in[k].step * 4 * RCC_GROUP;
    }
}

INLINE void finish_lines(enum rcc_finish kind, struct rcc_track to, const struct rcc_tile_value *terms,
                         int64_t rows, int64_t groups)
{
    struct lines lines = {0, to.lines};
    bool is_usual = !terms[RCC_TERM_SCALE].step && !terms[RCC_TERM_GAIN].pitch && !terms[RCC_TERM_BIAS].pitch;
    if (kind == RCC_QUANTISE_TO_I8)
        is_usual = is_usual && have_safe_inverses(&terms[RCC_TERM_SCALE], rows);
    int64_t row = 0;
    /* Rare forms go a line at a time, to keep the library small. */
    bool has_strips = kind != RCC_QUANTISE_TO_I4 &&
                      (is_usual || (kind != RCC_QUANTISE_TO_I8 && kind != RCC_QUANTISE_WITH_ZERO));
    for (; has_strips && row + LINES_TOGETHER <= rows; row += LINES_TOGETHER) {
        if (is_usual)
            finish_strip(kind, &to, &lines, terms, row, groups, LINES_TOGETHER, true);
        else
            finish_strip(kind, &to, &lines, terms, row, groups, LINES_TOGETHER, false);
    }
    for (; row < rows; row++)
        finish_strip(kind, &to, &lines, terms, row, groups, 1, false);
}

#define FINISH_ROUTINE(name, kind)                                                                 \
    static void name(const struct rcc_track *to, const struct rcc_tile_value *terms, int64_t rows, \
                     int64_t groups)                                                               \
    {                                                                                              \
        finish_lines(kind, *to, terms, rows, groups);                                              \
    }

FINISH_ROUTINE(scale_to_f16, RCC_SCALE_TO_F16)
FINISH_ROUTINE(scale_twice_to_f16, RCC_SCALE_TWICE_TO_F16)
FINISH_ROUTINE(affine_to_f16, RCC_AFFINE_TO_F16)
FINISH_ROUTINE(quantise_to_i8, RCC_QUANTISE_TO_I8)
FINISH_ROUTINE(quantise_to_i4, RCC_QUANTISE_TO_I4)
FINISH_ROUTINE(quantise_with_zero, RCC_QUANTISE_WITH_ZERO)
