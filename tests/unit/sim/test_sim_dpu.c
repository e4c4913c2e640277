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
    maps(*state, &out, in, (double[]){11, 12, 13, 14, 9, 7, 5, 5});
}

static void the_output_offset_comes_before_the_rounding(void **state)
{
    struct test_task task = one_atom(TEST_I16);
    test_set_reg(&task, DPU_OUT_CVT_SHIFT, 1);
    test_set(&task, DPU_OUT_CVT_OFFSET_OUT_CVT_OFFSET, -3);
    maps(*state, &task, (double[]){1, 3, 5, 7, 9, -1, -3, 4}, (double[]){-2, -2, 0, 0, 2, -4, -4, -1});
}

static void results_from_65520_become_infinity(void **state)
{
    struct test_task task = one_atom(TEST_F16);
    test_set_reg(&task, DPU_BS_CFG, 0x20050);
    test_set_reg(&task, DPU_BS_ALU_CFG, rcc_f32_bits(65504));
    maps(*state, &task, (double[]){0, 15, 15.9921875, 16, 17, 32, 65504, -65504},
         (double[]){65504, 65504, 65504, INFINITY, INFINITY, INFINITY, INFINITY, 0});
}

static struct test_task with_scalar(int type, uint32_t ew_cfg, uint32_t bits)
{
    struct test_task task = one_atom(type);
    test_set_reg(&task, DPU_EW_CFG, ew_cfg);
    for (enum rcc_reg reg = DPU_EW_OP_VALUE_0; reg <= DPU_EW_OP_VALUE_7; reg++)
        test_set_reg(&task, reg, bits);
    return task;
}

static void ew_takes_an_fp32_scalar_or_multiplies_by_an_fp16(void **state)
{
    const double in[8] = {0, 1, 2, 3, -1, -2, -3, -4};
    struct test_task floor = with_scalar(TEST_F16, 0x380, rcc_f32_bits(-2.5F)),
                     times = with_scalar(TEST_F16, 0x384, rcc_f32_to_f16(-3)),
                     integers = with_scalar(TEST_I16, 0x380, 1);
    maps(*state, &floor, in, (double[]){0, 1, 2, 3, -1, -2, -2.5, -2.5});
    maps(*state, &times, in, (double[]){0, -3, -6, -9, 3, 6, 9, 12});
    rig_expect_stop(*state, &integers, 1, RCC_SIM_UNMODELLED, DPU_EW_OP_VALUE_0);
    test_set_reg(&floor, DPU_EW_OP_VALUE_5, 0);
    rig_expect_stop(*state, &floor, 1, RCC_SIM_UNMODELLED, DPU_EW_OP_VALUE_5);
}

/* ((x + bs) * 2 + bn) + ew */
static void three_units_add_by_channel_in_one_task(void **state)
{
    enum { M = 3, N = 40, BN = RIG_W + 4 * N };
    struct rig *rig = *state;
    for (int i = 0; i < M * N; i++)
        rig_put(rig, RIG_A, TEST_F16, i, i);
    for (int n = 0; n < N; n++) {
        rig_put(rig, RIG_W, TEST_F32, n, 100000 + n);
        rig_put(rig, BN, TEST_F32, n, -200000 + 5 * n);
        rig_put(rig, RIG_X, TEST_F16, n, 11 * n);
    }
    struct test_task task = test_copy(TEST_F16, M, N, RIG_A, RIG_C);
    test_set_reg(&task, DPU_BS_CFG, 0x20140);
    test_set(&task, DPU_BS_MUL_CFG_BS_MUL_OPERAND, rcc_f32_to_f16(2));
    test_set_reg(&task, DPU_RDMA_BRDMA_CFG, 2);
    test_set_reg(&task, DPU_RDMA_BS_BASE_ADDR, RIG_W);
    test_set_reg(&task, DPU_BN_CFG, 0x20150);
    test_set_reg(&task, DPU_RDMA_NRDMA_CFG, 2);
    test_set_reg(&task, DPU_RDMA_BN_BASE_ADDR, BN);
    test_add_operand(&task, 0x108202c0, RIG_X);
    test_set(&task, DPU_RDMA_ERDMA_CFG_ERDMA_DATA_MODE, 0);
    rig_expect_stop(rig, &task, 1, RCC_SIM_UNMODELLED, DPU_EW_CFG);
    test_set(&task, DPU_EW_CFG_EW_DATA_MODE, 0);
    rig_run(rig, &task, 1);
    for (int i = 0; i < M * N; i++)
        assert_int_equal(rig_get(rig, RIG_C, TEST_F16, i), 2 * i + 18 * (i / (8 * M) * 8 + i % 8));
}

/* Cubes in and out, with a third added. */
static struct test_task fused_add(int type, int output_type, int m, int size)
{
    struct test_task task = test_matmul(type, output_type, m, size, size, RIG_A, RIG_W, RIG_C);
    task.enable |= RCC_ENABLE_DPU_RDMA;
    test_set(&task, CNA_CONV_CON1_GROUP_LINE_OFF, 0);
    test_set(&task, CNA_DMA_CON1_LINE_STRIDE, 4);
    test_set(&task, CNA_DMA_CON2_SURF_STRIDE, m - 4);
    test_set_reg(&task, DPU_DATA_CUBE_NOTCH_ADDR, 0);
    test_set_reg(&task, DPU_DST_SURF_STRIDE, 16 * m);
    test_set_reg(&task, DPU_SURFACE_ADD, task.values[DPU_SURFACE_ADD] * m);
    test_set_reg(&task, DPU_RDMA_S_POINTER, 0xe);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_HEIGHT, m - 1);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_CHANNEL, size - 1);
    test_set_reg(&task, DPU_RDMA_FEATURE_MODE_CFG, 0x7d00 | type << 15 | type << 5);
    test_set_reg(&task, DPU_RDMA_SRC_BASE_ADDR, RIG_X);
    test_set_reg(&task, DPU_RDMA_SURF_NOTCH, 16 * m);
    test_set_reg(&task, DPU_RDMA_EW_SURF_NOTCH, 16 * m);
    test_add_operand(&task, type == TEST_F16 ? 0x108202c0 : 0x104202c0, RIG_X + 16 * m);
    return task;
}

static void cubes_of_a_few_rows_take_a_fused_add_but_not_in_int32(void **state)
{
    enum { SIZE = 32 };
    struct rig *rig = *state;
    for (int k = 0; k < SIZE; k++)
        rig_put(rig, RIG_W, TEST_F16, test_weight_index(TEST_F16, SIZE, k, k), 2);
    for (int m = 1; m <= 12; m++) {
        for (int i = 0; i < m * SIZE; i++) {
            rig_put(rig, RIG_A, TEST_F16, i, i);
            rig_put(rig, RIG_X, TEST_F16, i, 3 * i + m);
        }
        struct test_task task = fused_add(TEST_F16, TEST_F16, m, SIZE);
        rig_run(rig, &task, 1);
        for (int i = 0; i < m * SIZE; i++)
            assert_int_equal(rig_get(rig, RIG_C, TEST_F16, i), 5 * i + m);
    }
    struct test_task integers = fused_add(TEST_I8, TEST_I32, 12, SIZE);
    rig_expect_stop(rig, &integers, 1, RCC_SIM_BAD_PROGRAM, DPU_EW_CFG);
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

static void a_line_through_the_lut_has_up_to_8176_atoms(void **state)
{
    enum { ATOMS = 8176, LAST = 8 * ATOMS - 1 };
    struct test_task longest = lookup(TEST_F16, ATOMS), longer = lookup(TEST_F16, ATOMS + 1);
    load_lut(*state, three_a_step);
    rig_put(*state, RIG_A, TEST_F16, LAST, 64);
    rig_run(*state, &longest, 1);
    assert_int_equal(rig_get(*state, RIG_C, TEST_F16, LAST), 6);
    rig_expect_stop(*state, &longer, 1, RCC_SIM_UNMODELLED, DPU_DATA_CUBE_WIDTH);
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
        RIG_TEST(the_output_offset_comes_before_the_rounding),
        RIG_TEST(results_from_65520_become_infinity),
        RIG_TEST(ew_takes_an_fp32_scalar_or_multiplies_by_an_fp16),
        RIG_TEST(three_units_add_by_channel_in_one_task),
        RIG_TEST(cubes_of_a_few_rows_take_a_fused_add_but_not_in_int32),
        RIG_TEST(a_line_through_the_lut_has_up_to_8176_atoms),
        RIG_TEST(the_ew_operand_is_offset_scaled_and_shifted_before_the_relu),
        RIG_TEST(notches_and_the_operand_stride_place_the_atoms),
        RIG_TEST(the_lut_rounds_its_index_and_floors_the_rest),
        RIG_TEST(the_lut_belongs_to_one_core_and_loads_without_ping_pong),
        RIG_TEST(pooling_takes_a_minimum_and_unequal_sides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
