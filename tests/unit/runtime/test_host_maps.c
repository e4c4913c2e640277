/* Steps that run along the pixels give what the same steps give row by row, with each instruction set. */
#include <math.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "tests/support/map_steps.h"
#include "tests/support/support.h"

enum { CASES = 300 };

static int64_t below(unsigned *seed, int64_t bound)
{
    return rand_r(seed) % bound;
}

static void fill_inputs(const struct builder *b, unsigned *seed)
{
    static const double rare[] = {INFINITY, -INFINITY, -INFINITY, NAN, -NAN, 1e-7, -7e4, 0};
    for (size_t i = 0; i + 1 < b->step.operand_count; i++) {
        enum rcc_dtype dtype = b->operands[i].dtype;
        for (int64_t at = 0; at < b->sizes[i] / rcc_dtypes[dtype].size; at++)
            rcc_store_real(dtype, b->buffers[i], at,
                           dtype == RCC_U8   ? (double)below(seed, 256)
                           : dtype == RCC_I8 ? (double)below(seed, 256) - 128
                           : below(seed, 60) ? ((double)below(seed, 9000) - 5999.5) / 700
                                             : rare[below(seed, RCC_COUNT(rare))]);
    }
}

static bool is_special(const struct rcc_host_step *step)
{
    return rcc_step_long_dim(step) >= 0 || rcc_find_map_pass(step, &(struct rcc_map_pass){0});
}

/* A norm that nothing uses changes no result, but no special routine takes such a step. Ends the builder. */
static void assert_same_by_rows(struct builder *b, unsigned *seed)
{
    size_t last = b->step.operand_count - 1, size = (size_t)b->sizes[last];
    assert_null(rcc_host_step_fault(&b->step, b->sizes, b->step.operand_count));
    assert_true(is_special(&b->step));
    fill_inputs(b, seed);
    uint8_t *results[3];
    struct rcc_host_result ends[3];
    for (int i = 0; i < 3; i++) {
        if (i == 2) {
            build_op(b, RCC_HOST_RMSNORM, RCC_F32, build_op(b, RCC_HOST_CONSTANT, RCC_F32, 0, 0), 0);
            assert_false(is_special(&b->step));
        }
        memset(b->buffers[last], 0x5a, size);
        ends[i] = build_run(b, i ? RCC_HOST_ISA_BEST : RCC_HOST_ISA_PORTABLE, NULL);
        assert_int_equal(ends[i].status, ends[0].status);
        if (!ends[i].status)
            assert_int_equal(ends[i].non_finite, ends[0].non_finite);
        results[i] = memcpy(malloc(size), b->buffers[last], size);
    }
    assert_memory_equal(results[0], results[1], size);
    if (!ends[0].status)
        assert_memory_equal(results[1], results[2], size);
    for (int i = 0; i < 3; i++)
        free(results[i]);
    build_end(b);
}

static void frames_fill_maps(void **state)
{
    (void)state;
    static const int dtypes[] = {RCC_U8, RCC_U8, RCC_F16, RCC_F32};
    static const int opcodes[] = {RCC_HOST_MUL, RCC_HOST_ADD, RCC_HOST_SUB, RCC_HOST_DIV};
    for (unsigned i = 0, seed = 1; i < CASES; i++) {
        struct frame_step f = {.dtype = dtypes[i % 4], .phases = 1 + i % 3};
        f.images = 1 + below(&seed, 2);
        f.height = 1 + below(&seed, 4);
        f.width = 16 + below(&seed, i % 20 ? 60 : 2400);
        f.channels = 1 + below(&seed, 4);
        f.has_planes = below(&seed, 2);
        f.is_reversed = below(&seed, 2);
        f.is_guarded = !below(&seed, 3);
        f.is_packed = f.phases == 1 && below(&seed, 2);
        for (int count = (int)below(&seed, 4) + (f.dtype == RCC_F16); f.op_count < count; f.op_count++)
            f.opcodes[f.op_count] = opcodes[below(&seed, 4)];
        assert_same_by_rows(build_frame_step(&f), &seed);
    }
}

static void frames_fill_i8_maps(void **state)
{
    (void)state;
    static const int dtypes[] = {RCC_U8, RCC_I8, RCC_F16, RCC_F32};
    static const int opcodes[] = {RCC_HOST_MUL, RCC_HOST_ADD, RCC_HOST_SUB, RCC_HOST_DIV, RCC_HOST_ROUND};
    for (unsigned i = 0, seed = 5; i < CASES; i++) {
        struct frame_step f = {.dtype = dtypes[i % 4], .phases = 1 + i % 3, .gives_i8 = true};
        f.images = 1 + below(&seed, 2);
        f.height = 1 + below(&seed, 4);
        f.width = 16 + below(&seed, i % 20 > 3 ? 60 : 2400);
        f.channels = 1 + below(&seed, 4);
        f.has_planes = below(&seed, 2);
        f.is_reversed = below(&seed, 2);
        f.is_packed = f.phases == 1 && below(&seed, 2);
        for (int count = (int)below(&seed, RCC_MOST_PASS_OPS + 1); f.op_count < count; f.op_count++)
            f.opcodes[f.op_count] = opcodes[below(&seed, RCC_COUNT(opcodes))];
        assert_same_by_rows(build_frame_step(&f), &seed);
    }
}

static void maps_are_pooled_and_copied(void **state)
{
    (void)state;
    for (unsigned i = 0, seed = 2; i < CASES; i++) {
        int64_t height = 1 + below(&seed, 20), width = 2 + below(&seed, 20);
        assert_same_by_rows(build_pool_step(i % 7 < 3 ? RCC_I8 : RCC_F16, 1 + i % 3, height, width,
                                            1 + (int)i % 5, 1 + (int)i % 2),
                            &seed);
    }
}

static void short_rows_are_turned(void **state)
{
    (void)state;
    static const int opcodes[] = {RCC_HOST_SOFTMAX, RCC_HOST_ROW_SUM, RCC_HOST_ROW_MAX};
    for (unsigned i = 0, seed = 3; i < CASES; i++) {
        const int chosen[] = {opcodes[i % 3], opcodes[i / 3 % 3]};
        assert_same_by_rows(build_bins_step(1 + i % 16, 32 + below(&seed, 700), chosen, 1 + (i % 5 < 2)),
                            &seed);
    }
}

static void bins_in_a_map_are_turned(void **state)
{
    (void)state;
    for (unsigned i = 0, seed = 4; i < CASES / 4; i++) {
        struct builder *b = build_begin(2, (int64_t[]){32 + below(&seed, 700), 2 + i % 15});
        struct rcc_operand weights = dense_array(RCC_F32), sums = weights;
        weights.col_step[1] = sums.col_step[0] = 1;
        int value = build_load(b, build_blocked(b, RCC_F16, b->step.dims[0], 8));
        value = build_op(b, RCC_HOST_SOFTMAX, RCC_F32, value, 0);
        value = build_op(b, RCC_HOST_MUL, RCC_F32, value, build_load(b, weights));
        build_store(b, sums, build_op(b, RCC_HOST_ROW_SUM, RCC_F32, value, 0));
        assert_same_by_rows(b, &seed);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_fill_maps), cmocka_unit_test(frames_fill_i8_maps),
        cmocka_unit_test(maps_are_pooled_and_copied), cmocka_unit_test(short_rows_are_turned),
        cmocka_unit_test(bins_in_a_map_are_turned)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
