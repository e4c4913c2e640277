/* The rules of the DPU, its LUT and the PPU that no replay case pins down. */
#include <math.h>

#include "ir/base/fp16.h"
#include "tests/support/sim_rig.h"

/* Runs a task over one atom. */
static void maps(struct rig *rig, const struct test_task *task, const double in[8], const double want[8])
{
    int type = (int)rcc_field_get(DPU_DATA_FORMAT_IN_PRECISION, task->values[DPU_DATA_FORMAT]);
    int output_type = (int)rcc_field_get(DPU_DATA_FORMAT_OUT_PRECISION, task->values[DPU_DATA_FORMAT]);
    for (int i = 0; i < 8; i++)
        rig_put(rig, RIG_A, type, i, in[i]);
    rig_run(rig, task, 1);
    for (int i = 0; i < 8; i++)
        if (rig_get(rig, RIG_C, output_type, i) != want[i])
            fail_msg("%g gave %g, not %g", in[i], rig_get(rig, RIG_C, output_type, i), want[i]);
}

static struct test_task one_atom(int type)
{
    return test_copy(type, 1, 8, RIG_A, RIG_C);
}

static void bs_adds_first_and_bn_multiplies_first(void **state)
{
    const double in[8] = {0, 1, 2, 3, -1, -2, -3, -4};
    struct test_task bs = one_atom(TEST_F16), bn = bs, leaky = bs;
    test_set_reg(&bs, DPU_BS_CFG, 0x20040);
    test_set_reg(&bs, DPU_BS_ALU_CFG, rcc_f32_bits(1));
    test_set(&bs, DPU_BS_MUL_CFG_BS_MUL_OPERAND, rcc_f32_to_f16(3));
    maps(*state, &bs, in, (double[]){3, 6, 9, 12, 0, -3, -6, -9});
    test_set_reg(&bn, DPU_BN_CFG, 0x20080);
    test_set_reg(&bn, DPU_BN_ALU_CFG, rcc_f32_bits(1));
    test_set(&bn, DPU_BN_MUL_CFG_BN_MUL_OPERAND, rcc_f32_to_f16(3));
    test_set_reg(&bn, DPU_BN_RELUX_CMP_VALUE, rcc_f32_bits(8));
    maps(*state, &bn, in, (double[]){1, 4, 7, 8, 0, 0, 0, 0});
    test_set_reg(&leaky, DPU_BS_CFG, 0x62);
    test_set(&leaky, DPU_BS_MUL_CFG_BS_MUL_OPERAND, rcc_f32_to_f16(0.5F));
    maps(*state, &leaky, in, (double[]){0, 1, 2, 3, -0.5, -1, -1.5, -2});
}

static void integer_shifts_round_to_even_and_follow_the_sign(void **state)
{
    const double in[8] = {1, 3, 5, 7, -2, -6, -10, -11}, even[8] = {0, 2, 2, 4, 0, -2, -2, -3};
    struct test_task bs = one_atom(TEST_I16), bn = bs, out = bs;
    test_set_reg(&bs, DPU_BS_CFG, 0x42);
    test_set_reg(&bs, DPU_BS_MUL_CFG, 0x10100);
    test_set(&bs, DPU_DATA_FORMAT_BS_MUL_SHIFT_VALUE_NEG, 2);
    maps(*state, &bs, in, even);
    test_set_reg(&bn, DPU_BN_CFG, 0x42);
    test_set_reg(&bn, DPU_BN_MUL_CFG, 0x10100);
    test_set(&bn, DPU_DATA_FORMAT_BN_MUL_SHIFT_VALUE_NEG, 2);
    maps(*state, &bn, in, even);
    test_set_reg(&out, DPU_OUT_CVT_SHIFT, 0x40000001);
    test_set_reg(&out, DPU_OUT_CVT_OFFSET, 10);
    maps(*state, &out, in, (double[]){11, 12, 13, 14, 9, 7, 5, 4});
}

static void the_ew_operand_is_offset_scaled_and_shifted_before_the_relu(void **state)
{
    struct test_task task = one_atom(TEST_I16);
    for (int i = 0; i < 8; i++)
        rig_put(*state, RIG_X, TEST_I16, i, 4 * i + 1);
    test_add_operand(&task, 0x908200c0, RIG_X);
    test_set(&task, DPU_EW_CVT_OFFSET_VALUE_EW_OP_CVT_OFFSET, -9);
    test_set_reg(&task, DPU_EW_CVT_SCALE_VALUE, 2 << 16 | 3);
    maps(*state, &task, (double[]){1, 4, 1, 1, 1, 1, 1, 32767}, (double[]){0, 1, 1, 4, 7, 10, 13, 32767});
}

/* Row-major input plus a row tile of a taller cube, written as a cube. */
static void notches_and_the_operand_stride_place_the_atoms(void **state)
{
    enum { M = 3, N = 16, T = 5 };
    struct rig *rig = *state;
    for (int i = 0; i < T * N; i++) {
        rig_put(rig, RIG_A, TEST_I16, i, i);
        rig_put(rig, RIG_X, TEST_I16, i, 100 * i);
    }
    struct test_task task = test_copy(TEST_I16, 1, N, RIG_A, RIG_C);
    test_add_operand(&task, 0x108202c0, RIG_X);
    test_set_reg(&task, DPU_DATA_CUBE_HEIGHT, M - 1);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_HEIGHT, M - 1);
    test_set(&task, DPU_WDMA_SIZE_1_HEIGHT_WDMA, M - 1);
    test_set(&task, DPU_RDMA_SRC_DMA_CFG_LINE_NOTCH_ADDR, N / 8 - 1);
    test_set(&task, DPU_RDMA_SURF_NOTCH_SURF_NOTCH_ADDR, -(M - 1) * N / 8);
    test_set_reg(&task, DPU_RDMA_EW_SURF_STRIDE, 16 * T);
    test_set_reg(&task, DPU_SURFACE_ADD, 16 * M);
    rig_run(rig, &task, 1);
    for (int m = 0; m < M; m++)
        for (int n = 0; n < N; n++)
            assert_int_equal(rig_get(rig, RIG_C, TEST_I16, (n / 8 * M + m) * 8 + n % 8),
                             m * N + n + 100 * ((n / 8 * T + m) * 8 + n % 8));
}

static void load_lut(struct rig *rig, int (*entry)(int))
{
    uint32_t amount = test_lut_load(rig_at(rig, RIG_W), entry, RIG_A, RIG_C);
    rig->start = (struct rcc_sim_start){RIG_W, amount, 1, true, 0};
    assert_int_equal(rig_start(rig), RCC_SIM_DONE);
}

static struct test_task lookup(int type, int width)
{
    struct test_task task = test_copy(type, width, 8, RIG_A, RIG_C);
    test_use_lut(&task);
    return task;
}

static int three_a_step(int point)
{
    return 3 * point;
}

static int identity(int point)
{
    return 32 * point;
}

static void the_lut_rounds_its_index_and_floors_the_rest(void **state)
{
    struct test_task floats = lookup(TEST_F16, 1), integers = lookup(TEST_I16, 1);
    load_lut(*state, identity);
    maps(*state, &floats, (double[]){0.25, 0.75, 1.25, -0.75, -1.25, 100, INFINITY, -60000},
         (double[]){0, 1, 1, -1, -1, 100, 16384, -16384});
    load_lut(*state, three_a_step);
    test_set_reg(&integers, DPU_LUT_LE_SLOPE_SCALE, 3);
    test_set_reg(&integers, DPU_LUT_LE_SLOPE_SHIFT, 1);
    test_set_reg(&integers, DPU_LUT_LO_SLOPE_SCALE, 5 << 16);
    test_set_reg(&integers, DPU_LUT_LO_SLOPE_SHIFT, 2 << 5);
    maps(*state, &integers, (double[]){10, 11, 31, -1, -16384, -16387, 16384, 16391},
         (double[]){0, 1, 2, -1, -1536, -1541, 1536, 1544});
}

static void the_lut_belongs_to_one_core_and_loads_without_ping_pong(void **state)
{
    struct rig *rig = *state;
    struct test_task task = lookup(TEST_I16, 1);
    load_lut(rig, identity);
    rig->start.task_count = 2;
    assert_int_equal(rig_start(rig), RCC_SIM_BAD_PROGRAM);
    assert_int_equal(rig->result.stop.reg, DPU_LUT_ACCESS_DATA);
    rig_run(rig, &task, 1);
    rig->core = 2;
    rig_expect_stop(rig, &task, 1, RCC_SIM_MISSING_STATE, DPU_EW_CFG);
    rig->core = 0;
    rcc_sim_end_job(rig->sim, 0, RCC_SIM_POISON_STATE);
    rig_expect_stop(rig, &task, 1, RCC_SIM_MISSING_STATE, DPU_EW_CFG);
}

/* An int8 image 4 wide and 3 high, in windows 2 wide and 3 high. */
static void pooling_takes_a_minimum_and_unequal_sides(void **state)
{
    static const int image[12] = {5, 9, -3, 4, 7, 2, 8, 8, 6, 7, 1, -6};
    static const uint32_t settings[][2] = {
        {PPU_DATA_CUBE_IN_WIDTH, 3},     {PPU_DATA_CUBE_IN_HEIGHT, 2},     {PPU_DATA_CUBE_IN_CHANNEL, 15},
        {PPU_DATA_CUBE_OUT_WIDTH, 1},    {PPU_DATA_CUBE_OUT_CHANNEL, 15},  {PPU_POOLING_KERNEL_CFG, 0x210201},
        {PPU_RECIP_KERNEL_WIDTH, 32768}, {PPU_RECIP_KERNEL_HEIGHT, 21845}, {PPU_DST_BASE_ADDR, RIG_C},
        {PPU_RDMA_CUBE_IN_WIDTH, 3},     {PPU_RDMA_CUBE_IN_HEIGHT, 2},     {PPU_RDMA_CUBE_IN_CHANNEL, 15},
        {PPU_RDMA_SRC_BASE_ADDR, RIG_A}, {PPU_RDMA_SRC_LINE_STRIDE, 64},   {PPU_RDMA_DATA_FORMAT, 1}};
    static const int want[3][2] = {{6, 2}, {9, 8}, {2, -6}};
    struct rig *rig = *state;
    struct test_task task = {.enable = 0x60};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        test_set_reg(&task, settings[i][0], settings[i][1]);
    for (int i = 0; i < 12; i++)
        rig_put(rig, RIG_A, TEST_I8, 16 * i + 3, image[i]);
    for (int method = 0; method < 3; method++) {
        test_set_reg(&task, PPU_OPERATION_MODE_CFG, 0x10 + method);
        rig_run(rig, &task, 1);
        assert_true(rig_get(rig, RIG_C, TEST_I8, 3) == want[method][0] &&
                    rig_get(rig, RIG_C, TEST_I8, 19) == want[method][1]);
        assert_true(rig->result.raw_status == 0x400 && rig->result.interrupt_status == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(bs_adds_first_and_bn_multiplies_first),
        RIG_TEST(integer_shifts_round_to_even_and_follow_the_sign),
        RIG_TEST(the_ew_operand_is_offset_scaled_and_shifted_before_the_relu),
        RIG_TEST(notches_and_the_operand_stride_place_the_atoms),
        RIG_TEST(the_lut_rounds_its_index_and_floors_the_rest),
        RIG_TEST(the_lut_belongs_to_one_core_and_loads_without_ping_pong),
        RIG_TEST(pooling_takes_a_minimum_and_unequal_sides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
