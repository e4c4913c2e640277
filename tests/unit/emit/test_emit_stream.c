/* The emitter's standalone tasks against the replay cases that their recipes rest on. */
#include "ir/base/numbers.h"
#include "ir/schedule/gains.h"
#include "tests/support/hand_task.h"
#include "tests/support/silicon_words.h"
#include "tests/support/support.h"

struct stream_case {
    const char *name;
    int index;
    enum rcc_dtype dtype;
    int64_t m, n;
    struct rcc_epilogue stage;
    bool per_channel;
};

static void compare_cases(const struct stream_case *cases, int count, struct test_difference *deliberate,
                          size_t deliberate_count)
{
    struct test_comparison comparison = {.deliberate = deliberate, .deliberate_count = deliberate_count};
    for (const struct stream_case *c = cases; c < cases + count; c++) {
        struct test_program theirs = test_case_program(&comparison.ctx, c->name, c->index);
        uint32_t addresses[] = {[TEST_A] = theirs.values[DPU_RDMA_SRC_BASE_ADDR],
                                [TEST_X] = theirs.values[DPU_RDMA_EW_BASE_ADDR],
                                [TEST_C] = theirs.values[DPU_DST_BASE_ADDR]};
        struct rcc_task task = test_cube_task(RCC_KIND_STREAM, c->dtype, c->m, 0, c->n);
        task.epilogue = c->stage;
        task.x_per_channel = c->per_channel;
        test_compare_task(&comparison, c->name, &task, addresses, &theirs);
    }
    test_end_comparison(&comparison, count);
}

static void per_channel_matches(void **state)
{
    (void)state;
    static const struct stream_case cases[] = {
        {"ork-sdp-mul-f16-perchan-64x256", 0, RCC_F16, 64, 256, {.combine = RCC_TIMES_X}, true},
        {"ork-sdp-mul-i8-perchan-8x64", 0, RCC_I8, 8, 64, {.combine = RCC_TIMES_X}, true},
    };
    compare_cases(cases, RCC_COUNT(cases), NULL, 0);
}

static void vendor_programs_match(void **state)
{
    (void)state;
    struct rcc_int8_term plain = {1, 0};
    struct rcc_int8_result any_value = {0, INT8_MIN, INT8_MAX};
    const struct stream_case cases[] = {
        {"ork-sdp-add-i8-32x256", 0, RCC_I8, 32, 256, rcc_fit_int8_add(plain, plain, any_value).epilogue,
         false},
        {"ork-sdp-mul-i8-8x64", 0, RCC_I8, 8, 64, rcc_fit_int8_multiply(plain, plain, any_value).epilogue,
         false},
        {"ork-sdp-add-f16-16x64", 0, RCC_F16, 16, 64, {.combine = RCC_PLUS_X}, false},
        {"ork-sdp-mul-f16-8x128", 0, RCC_F16, 8, 128, {.combine = RCC_TIMES_X}, false},
        {"ork-sdp-add-i8-32x256", 0, RCC_I8, 32, 256, {.combine = RCC_PLUS_X}, false},
        {"ork-sdp-mul-i8-8x64", 0, RCC_I8, 8, 64, {.combine = RCC_TIMES_X}, false},
        {"ork-sdp-rowmax-i8-64x256", 0, RCC_I8, 64, 128, {.combine = RCC_MAX_X}, false},
        {"ork-sdp-mul-i16-16x64", 0, RCC_I16, 16, 64, {.combine = RCC_TIMES_X}, false},
    };
    const char *one_line = "we run a dense tile as one line of atoms, as the single-line programs do";
    struct test_difference deliberate[] = {
        {"*_DATA_CUBE_WIDTH.WIDTH *", one_line, 0},
        {"*_DATA_CUBE_CHANNEL.*CHANNEL *", one_line, 0},
        {"*: DPU_WDMA_SIZE_0.CHANNEL_WDMA *", one_line, 0},
        {"*: DPU_WDMA_SIZE_1.WIDTH_WDMA *", one_line, 0},
        {"*_SURF_STRIDE.*_SURF_STRIDE *", one_line, 0},
        {"*: DPU_SURFACE_ADD.SURF_ADD *", one_line, 0},
        {"ork-sdp-mul-i16-16x64: DPU_OUT_CVT_SCALE.OUT_CVT_SCALE 16384 for 1024",
         "the case has a gain of 1/16", 0},
    };
    compare_cases(cases, RCC_COUNT(cases), deliberate, RCC_COUNT(deliberate));
}

static void single_line_programs_match(void **state)
{
    (void)state;
    static const struct stream_case cases[] = {
        {"allbilly-ew-sub-f16-4096", 0, RCC_F16, 1, 4096, {.combine = RCC_MINUS_X}, false},
        {"allbilly-ew-div-f16-4096", 0, RCC_F16, 1, 4096, {.combine = RCC_OVER_X}, false},
        {"allbilly-ew-max-f16-32", 0, RCC_F16, 1, 32, {.combine = RCC_MAX_X}, false},
        {"allbilly-chain-compare-f16-8",
         1,
         RCC_F16,
         1,
         8,
         {.affine = {.adds = true, .multiplies = true, .addend = -0x1p-24F, .multiplier = 2}},
         false},
    };
    const char *whole = "we write every register, with the value that the vendor's programs give it";
    const char *comparison = "the case goes on to make a comparison in BN, and leaves an unused operand on";
    struct test_difference deliberate[] = {
        {"* only ours 0x0", whole, 0},
        {"*: DPU_B[SN]_CFG only ours 0x53", whole, 0},
        {"*: DPU_BS_OW_CFG only ours 0x2", whole, 0},
        {"*: DPU_EW_CVT_SCALE_VALUE only ours 0x1", whole, 0},
        {"*: DPU_RDMA_WEIGHT only ours 0x1010101", whole, 0},
        {"*: DPU_WDMA_SIZE_0 only ours 0x7", whole, 0},
        {"*-4096: DPU_WDMA_SIZE_1 only ours 0x1ff", whole, 0},
        {"*-32: DPU_WDMA_SIZE_1 only ours 0x3", whole, 0},
        {"*-4096: *_SURF* only ours 0x2000", whole, 0},
        {"*-32: *_SURF* only ours 0x40", whole, 0},
        {"*-compare-*: DPU_DST_SURF_STRIDE only ours 0x10", whole, 0},
        {"*-compare-*: DPU_SURFACE_ADD.SURF_ADD 1 for 4", "with one surface it is never added", 0},
        {"*-compare-*: DPU_BN_*", comparison, 0},
        {"*-compare-*: DPU_EW_CFG.*", comparison, 0},
        {"*-compare-*: DPU_RDMA_ERDMA_CFG.*", comparison, 0},
        {"*-compare-*: DPU_RDMA_EW_BASE_ADDR.EW_BASE_ADDR 0 for *", comparison, 0},
    };
    compare_cases(cases, RCC_COUNT(cases), deliberate, RCC_COUNT(deliberate));
}

int main(void)
{
    test_silicon_dir();
    const struct CMUnitTest tests[] = {cmocka_unit_test(per_channel_matches),
                                       cmocka_unit_test(vendor_programs_match),
                                       cmocka_unit_test(single_line_programs_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
