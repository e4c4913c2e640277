/* The part of routines.inc that does the DPU's integer arithmetic, in doubles. */

enum { WIDE_LANES = LANES / 2 };

typedef double doubles __attribute__((vector_size(8 * WIDE_LANES)));
typedef int64_t masks __attribute__((vector_size(8 * WIDE_LANES)));
typedef int32_t few_ints __attribute__((vector_size(4 * WIDE_LANES)));
typedef float few_floats __attribute__((vector_size(4 * WIDE_LANES)));

INLINE doubles load_wide(const double *values)
{
    return (doubles)load(values);
}

INLINE void store_wide(double *values, doubles lanes)
{
    store(values, (ints)lanes);
}

INLINE doubles all(double value)
{
    return (doubles){0} + value;
}

INLINE doubles choose_wide(masks mask, doubles yes, doubles no)
{
    return (doubles)((mask & (masks)yes) | (~mask & (masks)no));
}

/* A NaN becomes `low`. */
INLINE doubles clamp(doubles values, double low, double high)
{
    values = choose_wide((masks)(values > low), values, all(low));
    return choose_wide((masks)(values < high), values, all(high));
}

INLINE doubles saturate(doubles values)
{
    return clamp(values, INT32_MIN, INT32_MAX);
}

/* Exact below 2^51, where the sum has no room for a fraction. */
INLINE doubles round_to_even(doubles values)
{
    return values + 0x1.8p52 - 0x1.8p52;
}

INLINE doubles round_down(doubles values)
{
    doubles nearest = round_to_even(values);
    return nearest - choose_wide((masks)(nearest > values), all(1), all(0));
}

INLINE double shift_factor(int shift)
{
    return 1 / (double)(INT64_C(1) << shift);
}

/* The loops over one atom have a constant length, so compilers turn them into a few vector instructions. */
#define WIDEN(type)                                                              \
    for (size_t at = 0; at < (size_t)count; at += RCC_SIM_ATOM / sizeof(type)) { \
        type atom[RCC_SIM_ATOM / sizeof(type)];                                  \
        memcpy(atom, bytes + at * sizeof(type), sizeof atom);                    \
        for (size_t i = 0; i < RCC_COUNT(atom); i++)                             \
            values[at + i] = atom[i];                                            \
    }

TARGET static void widen(int bits, double *restrict values, const uint8_t *restrict bytes, int count)
{
    if (bits == 8)
        WIDEN(int8_t)
    else if (bits == 16)
        WIDEN(int16_t)
    else
        WIDEN(int32_t)
}

#define NARROW(type, most)                                                                                 \
    for (size_t at = 0; at < (size_t)count; at += RCC_SIM_ATOM / sizeof(type)) {                           \
        type atom[RCC_SIM_ATOM / sizeof(type)];                                                            \
        int32_t whole[RCC_COUNT(atom)];                                                                    \
        UNROLL                                                                                             \
        for (size_t i = 0; i < RCC_COUNT(atom); i += WIDE_LANES) {                                         \
            few_ints few =                                                                                 \
                __builtin_convertvector(clamp(load_wide(values + at + i), -1.0 - (most), most), few_ints); \
            memcpy(whole + i, &few, sizeof few);                                                           \
        }                                                                                                  \
        for (size_t i = 0; i < RCC_COUNT(atom); i++)                                                       \
            atom[i] = (type)whole[i];                                                                      \
        memcpy(bytes + at * sizeof(type), atom, sizeof atom);                                              \
    }

TARGET static void narrow(int bits, uint8_t *bytes, const double *values, int count)
{
    if (bits == 8)
        NARROW(int8_t, INT8_MAX)
    else if (bits == 16)
        NARROW(int16_t, INT16_MAX)
    else
        NARROW(int32_t, INT32_MAX)
}

INLINE doubles combine_wide(enum rcc_sim_op op, doubles a, doubles b)
{
    switch (op) {
    case RCC_SIM_MAX:
        return choose_wide((masks)(a > b), a, b);
    case RCC_SIM_MIN:
        return choose_wide((masks)(a < b), a, b);
    case RCC_SIM_ADD:
        return a + b;
    case RCC_SIM_SUBTRACT:
        return a - b;
    default:
        return a * b;
    }
}

TARGET static void apply_integers(enum rcc_sim_op op, double *values, const double *operands, int period,
                                  int count)
{
    for (double *row = values; row < values + count; row += period)
        for (int i = 0; i < period; i += WIDE_LANES)
            store_wide(row + i, combine_wide(op, load_wide(row + i), load_wide(operands + i)));
}

TARGET static void shift_by_sign(double *values, int positive, int negative, int count)
{
    doubles up = all(shift_factor(positive)), down = all(shift_factor(negative));
    for (int i = 0; i < count; i += WIDE_LANES) {
        doubles value = load_wide(values + i);
        store_wide(values + i, saturate(round_to_even(value * choose_wide((masks)(value < 0), down, up))));
    }
}

TARGET static void convert(const struct rcc_sim_converter *converter, double *values, int count)
{
    double before = converter->before, scale = converter->scale, after = converter->after;
    double factor = shift_factor(converter->shift);
    /* Only the offset's lowest bit can move a tie, and adding no more keeps the sum exact. */
    double odd = converter->after & 1;
    /* A quarter of the last place, with the result's sign, breaks a tie and moves no other result. */
    masks nudge = (masks)all(converter->ties_away ? 0.25 * factor : 0);
    for (int i = 0; i < count; i += WIDE_LANES) {
        doubles scaled = (load_wide(values + i) + before) * scale * factor;
        scaled += (doubles)(((masks)(scaled + after) & INT64_MIN) | nudge);
        store_wide(values + i, round_to_even(scaled + odd) + (after - odd));
    }
}

INLINE few_ints interpolate(const struct rcc_sim_lut *lut, few_ints index)
{
    typedef uint32_t few_pairs __attribute__((vector_size(sizeof index)));
    /* The top index takes the whole of the last step, so that no entry past the table is read. */
    few_ints step = (index + (index == RCC_SIM_LUT_HALF_RANGE)) >> RCC_SIM_LUT_STEP_BITS;
    few_ints fraction = index - step * (1 << RCC_SIM_LUT_STEP_BITS);
    few_ints offset = (step + RCC_SIM_LUT_ENTRIES + (step < 0)) * (int)sizeof(int16_t);
    few_pairs pairs = {0};
    UNROLL
    for (int i = 0; i < WIDE_LANES; i++) {
        uint32_t pair;
        memcpy(&pair, (const uint8_t *)lut->entries + offset[i], sizeof pair);
        pairs[i] = pair;
    }
    few_ints low = (few_ints)(pairs << 16) >> 16, high = (few_ints)pairs >> 16;
    return low + ((high - low) * fraction >> RCC_SIM_LUT_STEP_BITS);
}

/* Every shift rounds down. */
INLINE doubles look_up(const struct rcc_sim_lut *lut, double under, double over, doubles index)
{
    doubles inside = clamp(index, -RCC_SIM_LUT_HALF_RANGE, RCC_SIM_LUT_HALF_RANGE);
    doubles entry =
        __builtin_convertvector(interpolate(lut, __builtin_convertvector(inside, few_ints)), doubles);
    if (under == 0 && over == 0)
        return entry;
    doubles slope = choose_wide((masks)(index < 0), all(under), all(over));
    return saturate(entry + round_down((saturate(index) - inside) * slope));
}

TARGET static void look_up_integers(const struct rcc_sim_lookup *lookup, double *values, int count)
{
    struct rcc_sim_lookup own = *lookup;
    for (int i = 0; i < count; i += WIDE_LANES)
        store_wide(values + i, look_up(own.lut, own.under_slope, own.over_slope, load_wide(values + i)));
}

TARGET static void look_up_floats(const struct rcc_sim_lookup *lookup, float *values, int count)
{
    struct rcc_sim_lookup own = *lookup;
    for (int i = 0; i < count; i += WIDE_LANES) {
        few_floats few;
        memcpy(&few, values + i, sizeof few);
        few_ints nan = ((few_ints)few & INT32_MAX) > 0x7f800000;
        doubles index = round_to_even(__builtin_convertvector(few, doubles));
        few = __builtin_convertvector(look_up(own.lut, own.under_slope, own.over_slope, index), few_floats);
        few = (few_floats)((few_ints)few | nan);
        memcpy(values + i, &few, sizeof few);
    }
}
