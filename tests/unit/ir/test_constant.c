/* Reading constants in bulk gives what reading them one by one does. */
#include <math.h>

#include "ir/base/numbers.h"
#include "ir/graph/constant.h"
#include "tests/support/support.h"

enum { COUNT = 1203 }; /* more than two chunks, and not whole vectors */

static void assert_reads(const struct rcc_constant *constant, enum rcc_dtype to, int64_t first, int64_t step,
                         int64_t count)
{
    int64_t out[COUNT];
    rcc_constant_read_as(constant, first, step, count, to, out);
    for (int64_t i = 0; i < count; i++) {
        double stored = rcc_load_real(constant->stored_dtype, constant->data, first + i * step);
        assert_true(rcc_load_real(to, out, i) == rcc_round_to(to, rcc_round_to(constant->dtype, stored)));
    }
}

static void every_type_converts_to_every_other(void **state)
{
    (void)state;
    static char bytes[8 * COUNT + 1];
    char *unaligned = bytes + 1;
    for (enum rcc_dtype stored = 0; stored < RCC_DTYPE_COUNT; stored++) {
        for (int64_t i = 0; i < COUNT; i++) {
            uint64_t draw = rcc_random_at(stored, (uint64_t)i);
            rcc_store_real(stored, unaligned, i, ldexp((int32_t)draw, -(int)(draw >> 58)));
        }
        for (enum rcc_dtype declared = 0; declared < RCC_DTYPE_COUNT; declared++) {
            struct rcc_constant constant = {
                .dtype = declared, .shape = {1, {COUNT}}, .stored_dtype = stored, .data = unaligned};
            for (enum rcc_dtype to = 0; to < RCC_DTYPE_COUNT; to++) {
                assert_reads(&constant, to, 0, 1, COUNT);
                assert_reads(&constant, to, COUNT - 1, -2, COUNT / 2);
                assert_reads(&constant, to, 5, 0, 9);
            }
        }
    }
}

static void random_values_depend_only_on_seed_and_place(void **state)
{
    (void)state;
    struct rcc_constant constant = {
        .kind = RCC_CONSTANT_RANDOM, .dtype = RCC_F32, .shape = {1, {COUNT}}, .seed = 0, .scale = 2};
    float all[COUNT], some[COUNT / 2];
    rcc_constant_read_floats(&constant, 0, 1, COUNT, all);
    /* SplitMix64 starts with 0xe220a8397b1dcdaf for seed 0. */
    assert_true(all[0] == (float)(0x6220a839 * 0x1p-30));
    rcc_constant_read_floats(&constant, 1, 2, COUNT / 2, some);
    for (int i = 0; i < COUNT / 2; i++)
        assert_true(some[i] == all[1 + 2 * i] && fabsf(some[i]) <= 2);
}

static void random_integers_fill_their_range(void **state)
{
    (void)state;
    struct rcc_constant constant = {
        .kind = RCC_CONSTANT_RANDOM, .dtype = RCC_I4, .shape = {1, {COUNT}}, .seed = 3, .scale = 100};
    int64_t values[COUNT];
    unsigned seen = 0;
    rcc_constant_read_integers(&constant, 0, 1, COUNT, values);
    for (int i = 0; i < COUNT; i++) {
        assert_true(values[i] >= -8 && values[i] <= 7);
        seen |= 1U << (values[i] + 8);
    }
    assert_int_equal(seen, 0xffff);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_converts_to_every_other),
        cmocka_unit_test(random_values_depend_only_on_seed_and_place),
        cmocka_unit_test(random_integers_fill_their_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
