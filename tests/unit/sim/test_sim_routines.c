/* The vector loops of the epilogue, which hold integers in doubles, against plain 64-bit arithmetic. */
#include <math.h>
#include <string.h>

#include "runtime/sim/dpu.h"
#include "tests/support/support.h"

enum { COUNT = 64, ROUNDS = 2000 };

struct trial {
    const struct rcc_sim_routines *routines;
    uint64_t drawn;
    int32_t inputs[COUNT];
    double values[COUNT];
};

/* Magnitudes are spread over all bit lengths, so that ties and saturation are both common. */
static int32_t draw(struct trial *trial, int bits)
{
    uint64_t random = rcc_random_at(7, trial->drawn++);
    int32_t whole = random % 16 == 0 ? INT32_MIN : random % 16 == 1 ? INT32_MAX : (int32_t)(random >> 32);
    return whole >> (32 - bits) >> (random & 16 ? 0 : (random >> 8) % bits);
}

static int draw_shift(struct trial *trial, int limit)
{
    return (int)((uint32_t)draw(trial, 8) % limit);
}

__extension__ typedef __int128 wide_int;

static int64_t round_shift(wide_int value, int shift, bool ties_away)
{
    bool tie_goes_up = ties_away ? value >= 0 : value >> shift & 1;
    return (int64_t)(shift ? (value + (INT64_C(1) << (shift - 1)) - 1 + tie_goes_up) >> shift : value);
}

static void for_each_trial(void (*check)(struct trial *))
{
    const struct rcc_sim_routines *sets[] = {rcc_sim_portable_routines(), rcc_sim_avx2_routines(),
                                             rcc_sim_neon_routines()};
    for (size_t set = 0; set < RCC_COUNT(sets); set++) {
        struct trial trial = {.routines = sets[set]};
        for (int round = 0; sets[set] && round < ROUNDS; round++) {
            for (int i = 0; i < COUNT; i++)
                trial.inputs[i] = draw(&trial, 32);
            trial.routines->widen(32, trial.values, (const uint8_t *)trial.inputs, COUNT);
            check(&trial);
        }
    }
}

static void check_converter(struct trial *trial)
{
    struct rcc_sim_converter converter = {.before = draw(trial, 32)};
    converter.scale = draw(trial, 17);
    converter.after = draw(trial, 32);
    converter.shift = draw_shift(trial, 63);
    converter.ties_away = draw(trial, 1);
    int bits = 8 << draw_shift(trial, 3);
    uint8_t bytes[4 * COUNT];
    double narrowed[COUNT];
    trial->routines->convert(&converter, trial->values, COUNT);
    trial->routines->narrow(bits, bytes, trial->values, COUNT);
    trial->routines->widen(bits, narrowed, bytes, COUNT);
    for (int i = 0; i < COUNT; i++) {
        int64_t product = ((int64_t)trial->inputs[i] + converter.before) * converter.scale;
        wide_int offset = (wide_int)converter.after * (INT64_C(1) << converter.shift);
        int64_t want = round_shift(product + offset, converter.shift, converter.ties_away);
        assert_true(trial->values[i] == (double)want);
        assert_true(narrowed[i] == (double)rcc_sim_saturate(want, bits));
    }
}

/* BS and BN multiply by 16 bits and shift; EW multiplies by 32 and does not. */
static void check_product(struct trial *trial)
{
    bool wide = draw(trial, 1);
    int positive = wide ? 0 : draw_shift(trial, 63), negative = wide ? 0 : draw_shift(trial, 63);
    double factors[4];
    for (int i = 0; i < 4; i++)
        factors[i] = draw(trial, wide ? 32 : 16);
    trial->routines->apply_integers(RCC_SIM_MULTIPLY, trial->values, factors, 4, COUNT);
    trial->routines->shift_by_sign(trial->values, positive, negative, COUNT);
    for (int i = 0; i < COUNT; i++) {
        int64_t product = trial->inputs[i] * (int64_t)factors[i % 4];
        int64_t want = rcc_sim_saturate(round_shift(product, product < 0 ? negative : positive, false), 32);
        assert_true(trial->values[i] == (double)want);
    }
}

static int64_t look_up(const struct rcc_sim_lut *lut, const int scales[2], int shift, int64_t index)
{
    if (index < -16384)
        return rcc_sim_saturate(lut->entries[0][0] + ((index + 16384) * scales[0] >> shift), 32);
    if (index >= 16384)
        return rcc_sim_saturate(lut->entries[1][512] + ((index - 16384) * scales[1] >> shift), 32);
    const int16_t *entry = &lut->entries[index >= 0][(index & 16383) >> 5];
    return entry[0] + ((entry[1] - entry[0]) * (index & 31) >> 5);
}

static void check_lookup(struct trial *trial)
{
    struct rcc_sim_lut lut = {0};
    for (int i = 0; i < 2 * RCC_SIM_LUT_ENTRIES; i++)
        lut.entries[i % 2][i / 2] = (int16_t)draw(trial, 16);
    int shift = draw_shift(trial, 32), scales[2] = {0};
    for (int i = draw_shift(trial, 3); i < 2; i++)
        scales[i] = draw(trial, 16);
    struct rcc_sim_lookup lookup = {&lut, ldexp(scales[0], -shift), ldexp(scales[1], -shift)};
    float indices[COUNT] = {NAN, INFINITY, -INFINITY, 16384, -16384, 16383.5F, -0.5F, 3e30F}, results[COUNT];
    for (int i = 8; i < COUNT; i++)
        indices[i] = (float)trial->inputs[i] / 4;
    memcpy(results, indices, sizeof results);
    trial->routines->look_up_integers(&lookup, trial->values, COUNT);
    trial->routines->look_up_floats(&lookup, results, COUNT);
    assert_true(isnan(results[0]));
    for (int i = 1; i < COUNT; i++) {
        int64_t index = llrint(fmin(fmax(indices[i], INT32_MIN), INT32_MAX));
        assert_true(results[i] == (float)look_up(&lut, scales, shift, index));
        assert_true(trial->values[i] == (double)look_up(&lut, scales, shift, trial->inputs[i]));
    }
}

static void the_converter_is_exact(void **state)
{
    (void)state;
    for_each_trial(check_converter);
}

static void products_and_their_shifts_are_exact(void **state)
{
    (void)state;
    for_each_trial(check_product);
}

static void lookups_are_exact(void **state)
{
    (void)state;
    for_each_trial(check_lookup);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_converter_is_exact),
        cmocka_unit_test(products_and_their_shifts_are_exact),
        cmocka_unit_test(lookups_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
