/* Turns a table's knots into 16-bit entries and an exponent, clear of the zero fault. */
#include "compiler/curves/curve_parts.h"

enum {
    KNOTS = RCC_LUT_SEGMENTS + 1,
    MOST_MINUS_EXP = 15, /* beyond it, the exponent of an entry of 1 would wrap */
    MOST_SCALE_EXP = 14, /* beyond it, the multiplier would be subnormal */
    OVERHANG =
        8, /* counts that may be cut off an end for the sake of a finer step; fp16 loses as much there */
};

bool rcc_round_knots(const struct rcc_knots *knots, struct rcc_lut *out_lut, float *out_scale)
{
    const double *values = knots->values;
    double low = values[0], high = values[0];
    for (int j = 1; j < KNOTS; j++) {
        low = values[j] < low ? values[j] : low;
        high = rcc_larger(high, values[j]);
    }
    int exponent = out_scale ? MOST_SCALE_EXP : MOST_MINUS_EXP, least_exponent = out_scale ? -1 : 0;
    while (exponent >= least_exponent && !(ldexp(rcc_larger(high, -low), exponent) <= INT16_MAX + OVERHANG))
        exponent--;
    double scale = ldexp(1, exponent);
    *out_lut =
        (struct rcc_lut){.gain = knots->gain, .bias = knots->bias, .minus_exp = out_scale ? 0 : exponent};
    /* With minus_exp set, zero comes out as 2^(17 - minus_exp), the spike that rocket-userspace saw, and no
     * board has run negative entries. */
    double least = out_lut->minus_exp ? 1 : INT16_MIN;
    if (exponent < least_exponent || low * scale < least - OVERHANG)
        return false;
    if (out_scale)
        *out_scale = (float)(1 / scale);

    for (int j = 0; j < KNOTS; j++) {
        /* Interpolation rounds down, which loses half a count on a slope and nothing on the flat. */
        bool slopes = j > 0 && j < KNOTS - 1 && fabs(values[j + 1] - values[j]) * scale >= 0.5 &&
                      fabs(values[j] - values[j - 1]) * scale >= 0.5;
        int16_t entry = (int16_t)rint(rcc_within(values[j] * scale + (slopes ? 0.45 : 0), least, INT16_MAX));
        if (j < RCC_LUT_POINTS)
            out_lut->tables[0][j] = entry;
        if (j >= RCC_LUT_POINTS - 1)
            out_lut->tables[1][j - (RCC_LUT_POINTS - 1)] = entry;
    }
    return true;
}
