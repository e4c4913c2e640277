/* The fused passes around a product in w8a8 give the bytes of the instructions that they replace. */
#include "tests/support/support.h"

#include "ir/base/numbers.h"
#include "tests/support/typical_steps.h"

static const enum rcc_host_isa isas[] = {RCC_HOST_ISA_BEST, RCC_HOST_ISA_PORTABLE};

static uint32_t next_random(uint32_t *state)
{
    return *state = *state * 1664525 + 1013904223;
}

/* Sums of every size, and factors among which a few are zero or not finite. */
static void fill_inputs(const struct builder *b)
{
    static const float odd[] = {0, -0.0F, INFINITY, -INFINITY, NAN, 1e-40F};
    uint32_t state = 1;
    for (size_t i = 0; i < b->step.operand_count; i++) {
        for (int64_t at = 0; at < b->sizes[i] / 4 && !b->operands[i].is_written; at++) {
            int32_t any = (int32_t)next_random(&state);
            uint32_t kind = next_random(&state) >> 24;
            if (b->operands[i].dtype == RCC_I32)
                ((int32_t *)b->buffers[i])[at] = any / (kind < 32 ? 1 << kind % 8 : 1 << 27);
            else
                ((float *)b->buffers[i])[at] = kind < RCC_COUNT(odd) ? odd[kind] : (float)any * 0x1p-30F;
        }
    }
}

/* A value with a second user is fused with nothing. */
static void store_every_value(struct builder *b)
{
    for (int i = 0, count = (int)b->step.instruction_count; i < count; i++)
        if (rcc_opcodes[b->instructions[i].opcode].class == RCC_CLASS_EACH)
            build_store(b, build_dense(b, RCC_F32), i);
}

static void check_scaled_sums(const struct typical *typical, int64_t rows, int64_t cols,
                              enum rcc_host_isa isa)
{
    struct builder *fused = build_typical(typical, rows, cols), *plain = build_typical(typical, rows, cols);
    size_t result = fused->step.operand_count - 1;
    store_every_value(plain);
    fill_inputs(fused);
    fill_inputs(plain);
    assert_int_equal(build_run(fused, isa, NULL).status, 0);
    assert_int_equal(build_run(plain, RCC_HOST_ISA_BEST, NULL).status, 0);
    assert_memory_equal(fused->buffers[result], plain->buffers[result], (size_t)fused->sizes[result]);
    build_end(fused);
    build_end(plain);
}

static void test_scaled_sums_and_gates_round_as_their_parts(void **state)
{
    (void)state;
    static const int64_t shapes[][2] = {{1, 1}, {1, 77}, {9, 1}, {7, 13}, {6, 64}, {70, 200}, {180, 24}};
    static const enum form forms[] = {DENSE, CUBE, TRANSPOSED, STRIDED};
    static const int curves[] = {0, RCC_HOST_SIGMOID, RCC_HOST_ERFC};
    for (size_t s = 0; s < RCC_COUNT(shapes); s++)
        for (size_t f = 0; f < RCC_COUNT(forms); f++)
            for (size_t c = 0; c < RCC_COUNT(curves); c++)
                for (size_t i = 0; i < RCC_COUNT(isas); i++)
                    check_scaled_sums(&(struct typical){"", scale_sums, RCC_I32, f % 2 ? RCC_F16 : RCC_F32,
                                                        forms[f], DENSE, curves[c]},
                                      shapes[s][0], shapes[s][1], isas[i]);
}

enum { NEIGHBOURS = 5, TIES = 260, EXTREMES = 12 };

/* The floats around each tie between two results, and then some far from any. */
static void fill_row(float *row, float scale)
{
    static const float far[EXTREMES / 2] = {0, 1e-44F, 1e9F, 3e38F, INFINITY, NAN};
    for (int tie = 0; tie < TIES; tie++) {
        float x = nextafterf(nextafterf(((float)tie - 129.5F) * scale, -INFINITY), -INFINITY);
        for (int i = 0; i < NEIGHBOURS; i++) {
            *row++ = x;
            x = nextafterf(x, INFINITY);
        }
    }
    for (int i = 0; i < EXTREMES; i++)
        *row++ = i % 2 ? -far[i / 2] : far[i / 2];
}

static void test_quantising_rounds_as_a_division(void **state)
{
    (void)state;
    enum { ROWS = 9, COLS = NEIGHBOURS * TIES + EXTREMES };
    uint32_t seed = 1;
    for (int exponent = -150; exponent<130; exponent += exponent> - 65 && exponent < 20 ? 1 : 9) {
        struct builder *b = build_begin(2, (int64_t[]){ROWS, COLS});
        int value = with_load(b, RCC_HOST_DIV, build_load(b, build_dense(b, RCC_F32)), RCC_F32, BY_ROW);
        value = build_op(b, RCC_HOST_CAST, RCC_I8, build_op(b, RCC_HOST_ROUND, RCC_F32, value, 0), 0);
        const int8_t *got = build_store(b, build_dense(b, RCC_I8), value);
        float *x = (float *)b->buffers[0], *scales = (float *)b->buffers[1];
        for (int64_t row = 0; row < ROWS; row++) {
            uint32_t fraction = row == 0 ? 0 : row == 1 ? 0x7fffff : next_random(&seed) >> 9;
            scales[row] = ldexpf(1 + (float)fraction * 0x1p-23F, exponent);
            fill_row(x + row * COLS, scales[row]);
        }
        for (size_t i = 0; i < RCC_COUNT(isas); i++) {
            assert_int_equal(build_run(b, isas[i], NULL).status, 0);
            for (int at = 0; at < ROWS * COLS; at++) {
                float exact = rintf(x[at] / scales[at / COLS]);
                if (got[at] != (isnan(exact) ? 0 : (int)fmaxf(-128, fminf(127, exact))))
                    fail_msg("%a / %a gave %d", x[at], scales[at / COLS], got[at]);
            }
        }
        build_end(b);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scaled_sums_and_gates_round_as_their_parts),
        cmocka_unit_test(test_quantising_rounds_as_a_division),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
