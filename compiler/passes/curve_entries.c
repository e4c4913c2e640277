/* Turns a table's knots into 16-bit entries, an offset and an exponent, clear of the zero fault. */
#include <stdlib.h>

#include "compiler/passes/curve_parts.h"
#include "ir/base/numbers.h"

enum {
    KNOTS = RCC_LUT_SEGMENTS + 1,
    MOST_MINUS_EXP = 15, /* beyond it, the exponent of an entry of 1 would wrap */
    MOST_SCALE_EXP = 14, /* beyond it, the multiplier would be subnormal */
    MOST_NUDGE = 16,
    OVERHANG =
        8, /* counts that may be cut off an end for the sake of a finer step; fp16 loses as much there */
};

static bool hits_zero(int32_t from, int32_t to)
{
    for (int step = 0; step <= RCC_LUT_STEP; step++)
        if (from + ((to - from) * step >> 5) == 0)
            return true;
    return false;
}

/* Moves the ends of a segment that changes sign, as little as will make it step over zero. They keep their
 * signs, so a neighbour that does not cross is unharmed. */
static bool step_over_zero(int32_t *ends, bool first_is_fixed)
{
    for (int cost = 0; cost <= 2 * MOST_NUDGE; cost++) {
        int reach = first_is_fixed ? 0 : cost;
        for (int nudge = -reach; nudge <= reach; nudge++) {
            for (int sign = -1; sign <= 1; sign += 2) {
                int32_t from = ends[0] + nudge, to = ends[1] + sign * (cost - abs(nudge));
                if ((from > 0) == (ends[0] > 0) && (to > 0) == (ends[1] > 0) && !hits_zero(from, to)) {
                    ends[0] = from;
                    ends[1] = to;
                    return true;
                }
            }
        }
    }
    return false;
}

/* With minus_exp set, a sum of zero comes out as 2^(17 - minus_exp): the spikes that rocket-userspace saw. */
static bool avoid_zero(int32_t *counts)
{
    /* Counts too small to have a sign of their own take that of the last one that had. */
    int first = 0;
    while (first < KNOTS - 1 && abs(counts[first]) <= 1)
        first++;
    int32_t sign = counts[first] < 0 ? -1 : 1;
    for (int j = 0; j < KNOTS; j++) {
        if (abs(counts[j]) > 1)
            sign = counts[j] < 0 ? -1 : 1;
        else
            counts[j] = sign;
    }
    bool crossed = false;
    for (int j = 0; j + 1 < KNOTS; j++) {
        bool crosses = (counts[j] > 0) != (counts[j + 1] > 0);
        if (crosses && !step_over_zero(&counts[j], crossed))
            return false;
        crossed = crosses;
    }
    return true;
}

static bool store_entries(const int32_t *counts, struct rcc_lut *lut)
{
    for (int j = 0; j < KNOTS; j++) {
        int32_t entry = counts[j] - lut->offset;
        if (entry < INT16_MIN || entry > INT16_MAX)
            return false;
        if (j < RCC_LUT_POINTS)
            lut->tables[0][j] = (int16_t)entry;
        if (j >= RCC_LUT_POINTS - 1)
            lut->tables[1][j - (RCC_LUT_POINTS - 1)] = (int16_t)entry;
    }
    return true;
}

bool rcc_round_knots(const struct rcc_knots *knots, struct rcc_lut *out_lut, float *out_scale)
{
    const double *values = knots->values;
    double low = values[0], high = values[0];
    for (int j = 1; j < KNOTS; j++) {
        low = values[j] < low ? values[j] : low;
        high = rcc_larger(high, values[j]);
    }
    /* The entries span 16 bits, and their sum with the offset becomes an fp16 before it is scaled. */
    double extent = rcc_larger(high - low, rcc_larger(high, -low));
    int exponent = out_scale ? MOST_SCALE_EXP : MOST_MINUS_EXP, least_exponent = out_scale ? -1 : 0;
    while (exponent >= least_exponent && !(ldexp(extent, exponent) <= UINT16_MAX + OVERHANG))
        exponent--;
    if (exponent < least_exponent)
        return false;
    double scale = ldexp(1, exponent);
    *out_lut =
        (struct rcc_lut){.gain = knots->gain, .bias = knots->bias, .minus_exp = out_scale ? 0 : exponent};
    if (low * scale < INT16_MIN - OVERHANG || high * scale > INT16_MAX + OVERHANG)
        out_lut->offset = (int32_t)rint((low + high) / 2 * scale);
    if (out_scale)
        *out_scale = (float)(1 / scale);

    double least = rcc_larger(out_lut->offset + INT16_MIN, -RCC_F16_MAX);
    double most = -rcc_larger(-(out_lut->offset + INT16_MAX), -RCC_F16_MAX);
    int32_t counts[KNOTS];
    for (int j = 0; j < KNOTS; j++) {
        /* Interpolation rounds down, which loses half a count on a slope and nothing on the flat. */
        bool slopes = j > 0 && j < KNOTS - 1 && fabs(values[j + 1] - values[j]) * scale >= 0.5 &&
                      fabs(values[j] - values[j - 1]) * scale >= 0.5;
        counts[j] = (int32_t)rint(rcc_within(values[j] * scale + (slopes ? 0.45 : 0), least, most));
    }
    return (out_lut->minus_exp == 0 || avoid_zero(counts)) && store_entries(counts, out_lut);
}
