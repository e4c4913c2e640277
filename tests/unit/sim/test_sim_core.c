/* Chains, register groups, the CBUF, address spaces and stops. */
#include <string.h>

#include "tests/support/sim_rig.h"

static struct test_task small_matmul(void)
{
    return test_matmul(TEST_F16, TEST_F32, 4, 32, 16, RIG_A, RIG_W, RIG_C);
}

static struct test_task only_output(uint32_t output)
{
    struct test_task task = {.enable = 0x18};
    test_set_reg(&task, DPU_DST_BASE_ADDR, output);
    return task;
}

/* Two whole copies, of a 1 and of a 2, one for each register group. */
static void fill_both_groups(struct rig *rig)
{
    rig_put(rig, RIG_A, TEST_I8, 0, 1);
    rig_put(rig, RIG_X, TEST_I8, 0, 2);
    struct test_task tasks[] = {test_copy(TEST_I8, 1, 16, RIG_A, RIG_W),
                                test_copy(TEST_I8, 1, 16, RIG_X, RIG_W)};
    rig_run(rig, tasks, 2);
}

static int partial_copy(struct rig *rig, struct test_task task)
{
    rig_run(rig, &task, 1);
    return (int)rig_get(rig, RIG_C, TEST_I8, 0);
}

static void every_register_is_found_from_its_word(void **state)
{
    (void)state;
    int addresses = 0;
    for (int reg = 0; reg < RCC_REG_COUNT; reg++) {
        assert_int_equal(rcc_word_reg(rcc_word(reg, 0xdeadbeef)), reg);
        addresses += rcc_reg_is_address(reg);
    }
    assert_int_equal(addresses, 9);
    assert_int_equal(rcc_word_reg(0x0801000000b11040), RCC_REG_COUNT);
    assert_int_equal(rcc_word_reg(0x0081000000001040), RCC_REG_COUNT);
    assert_int_equal(rcc_field_get(CNA_DMA_CON2_SURF_STRIDE, 0x0ffffffd), -3);
}

static void the_count_ends_a_chain_and_the_links_lead_it(void **state)
{
    struct rig *rig = *state;
    struct test_task tasks[] = {test_copy(TEST_I8, 1, 16, RIG_A, RIG_X),
                                test_copy(TEST_I8, 1, 16, RIG_X, RIG_C)};
    rig_put(rig, RIG_A, TEST_I8, 0, 7);
    rig_link(rig, tasks, 2);
    rig->start.task_count = 1;
    assert_int_equal(rig_start(rig), RCC_SIM_DONE);
    assert_int_equal(rig->result.interrupt_status, 0x100);
    assert_true(rig_get(rig, RIG_X, TEST_I8, 0) == 7 && rig_get(rig, RIG_C, TEST_I8, 0) == 0);
    rig->start.task_count = 3;
    assert_int_equal(rig_start(rig), RCC_SIM_BAD_PROGRAM);
    assert_true(rig_get(rig, RIG_C, TEST_I8, 0) == 7);
    assert_non_null(strstr(rig->result.stop.text, "task 2: PC_BASE_ADDRESS: bad program: "));
    rig->start.amount -= 1;
    assert_int_equal(rig_start(rig), RCC_SIM_BAD_PROGRAM);
    assert_int_equal(rig->result.stop.reg, PC_REGISTER_AMOUNTS);
}

static void a_task_inherits_from_two_before_until_0x30(void **state)
{
    struct rig *rig = *state;
    fill_both_groups(rig);
    assert_int_equal(partial_copy(rig, only_output(RIG_C)), 1);
    assert_int_equal(partial_copy(rig, only_output(RIG_C)), 2);
    assert_int_equal(partial_copy(rig, only_output(RIG_C)), 1);
    struct test_task reset = only_output(RIG_C);
    test_set_reg(&reset, DPU_S_POINTER, 0x30);
    test_set_reg(&reset, DPU_RDMA_S_POINTER, 0x30);
    assert_int_equal(partial_copy(rig, reset), 1);
    assert_int_equal(partial_copy(rig, only_output(RIG_C)), 1);
}

static void registers_belong_to_one_core_and_can_be_poisoned(void **state)
{
    struct rig *rig = *state;
    struct test_task partial = only_output(RIG_C), whole = small_matmul();
    fill_both_groups(rig);
    rig->core = 1;
    rig_expect_stop(rig, &partial, 1, RCC_SIM_BAD_PROGRAM, DPU_FEATURE_MODE_CFG);
    rig->core = 0;
    rcc_sim_end_job(rig->sim, 0, RCC_SIM_KEEP_STATE);
    assert_int_equal(partial_copy(rig, partial), 1);
    rcc_sim_end_job(rig->sim, 0, RCC_SIM_POISON_STATE);
    rig_run(rig, &whole, 1);
    whole.written[DPU_BN_CFG] = false;
    rig_expect_stop(rig, &whole, 1, RCC_SIM_MISSING_STATE, DPU_BN_CFG);
}

static void reuse_needs_the_same_data_just_before(void **state)
{
    struct rig *rig = *state;
    const enum rcc_field bits[] = {CNA_CBUF_CON0_DATA_REUSE, CNA_CBUF_CON0_WEIGHT_REUSE};
    const enum rcc_reg addresses[] = {CNA_FEATURE_DATA_ADDR, CNA_DCOMP_ADDR0};
    for (int i = 0; i < 2; i++) {
        struct test_task plain = small_matmul(), reusing = plain, moved = plain, resplit = plain;
        struct test_task copy = test_copy(TEST_I8, 1, 16, RIG_A, RIG_X);
        test_set(&reusing, bits[i], 1);
        test_set_reg(&moved, addresses[i], RIG_X);
        test_set_reg(&resplit, CNA_CBUF_CON0, 0xa2);
        rig_run(rig, (struct test_task[]){plain, reusing, reusing}, 3);
        rcc_sim_end_job(rig->sim, 0, RCC_SIM_KEEP_STATE);
        rig_expect_stop(rig, &reusing, 1, RCC_SIM_BAD_REUSE, CNA_CBUF_CON0);
        rig_expect_stop(rig, (struct test_task[]){moved, reusing}, 2, RCC_SIM_BAD_REUSE, CNA_CBUF_CON0);
        rig_expect_stop(rig, (struct test_task[]){resplit, reusing}, 2, RCC_SIM_BAD_REUSE, CNA_CBUF_CON0);
        rig_expect_stop(rig, (struct test_task[]){plain, copy, reusing}, 3, RCC_SIM_BAD_REUSE, CNA_CBUF_CON0);
    }
    struct test_task wide[2];
    wide[0] = wide[1] = test_matmul(TEST_F16, TEST_F16, 4, 1024, 192, RIG_A, RIG_W, RIG_C);
    test_set(&wide[1], CNA_CBUF_CON0_WEIGHT_REUSE, 1);
    rig_expect_stop(rig, wide, 2, RCC_SIM_BAD_REUSE, CNA_CBUF_CON0);
}

static void counters_leave_out_reused_fetches(void **state)
{
    struct rig *rig = *state;
    struct test_task tasks[] = {small_matmul(), small_matmul(), small_matmul(),
                                test_copy(TEST_F16, 2, 8, RIG_A, RIG_C)};
    test_set(&tasks[1], CNA_CBUF_CON0_DATA_REUSE, 1);
    test_set(&tasks[2], CNA_CBUF_CON0_WEIGHT_REUSE, 1);
    rig_run(rig, tasks, 4);
    struct rcc_sim_counters got = rcc_sim_counters(rig->sim, 0),
                            want = {4, 3 * 2048, 2 * 256, 2 * 1024, 32, 3 * 256 + 32};
    assert_memory_equal(&got, &want, sizeof want);
    assert_int_equal(rcc_sim_counters(rig->sim, 1).tasks, 0);
}

/* From the limits that oRKLLM/ork-driver found on a board. */
static void banks_overflow_where_the_chip_goes_wrong(void **state)
{
    static const struct {
        int type, m, k, split;
        bool fits;
    } rows[] = {{TEST_F16, 704, 256, 0x1b, true}, {TEST_F16, 705, 256, 0x1b, false},
                {TEST_F16, 4, 1024, 0x1b, true},  {TEST_F16, 4, 2048, 0x1b, false},
                {TEST_I8, 1, 10752, 0xb1, true},  {TEST_I8, 1, 10784, 0xb1, false},
                {TEST_I8, 128, 224, 0xb1, true},  {TEST_I8, 144, 224, 0xb1, false},
                {TEST_F16, 4, 32, 0x0c, false},   {TEST_F16, 4, 1024, 0x2b, false}};
    struct rig *rig = *state;
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        struct test_task task =
            test_matmul(rows[i].type, TEST_F32, rows[i].m, rows[i].k, 64, RIG_A, RIG_W, RIG_C);
        test_set_reg(&task, CNA_CBUF_CON0, rows[i].split);
        rig_link(rig, &task, 1);
        assert_int_equal(rig_start(rig), rows[i].fits ? RCC_SIM_DONE : RCC_SIM_BANK_OVERFLOW);
    }
}

static void one_wrong_field_stops_the_task(void **state)
{
    static const struct {
        enum rcc_field field;
        int64_t value;
        enum rcc_sim_reason reason;
    } rows[] = {
        {CNA_FEATURE_DATA_ADDR_FEATURE_BASE_ADDR, RIG_END - 240, RCC_SIM_UNMAPPED},
        {CNA_DCOMP_ADDR0_DECOMPRESS_ADDR0, 0x1000, RCC_SIM_UNMAPPED},
        {DPU_DST_BASE_ADDR_DST_BASE_ADDR, 0xfffffff0, RCC_SIM_UNMAPPED},
        {DPU_DST_BASE_ADDR_DST_BASE_ADDR, RIG_C + 8, RCC_SIM_BAD_PROGRAM},
        {DPU_DST_BASE_ADDR_DST_BASE_ADDR, RIG_A + 240, RCC_SIM_BAD_PROGRAM},
        {DPU_BS_OW_CFG_SIZE_E_1, 1, RCC_SIM_BAD_PROGRAM},
        {CNA_CBUF_CON1_DATA_ENTRIES, 2, RCC_SIM_BAD_PROGRAM},
        {CNA_S_POINTER_POINTER_PP_EN, 1, RCC_SIM_BAD_PROGRAM},
        {CNA_CBUF_CON0_FC_DATA_BANK, 1, RCC_SIM_UNMODELLED},
        {CORE_CLIP_TRUNCATE_CLIP_TRUNCATE, 1, RCC_SIM_UNMODELLED},
        {DPU_FEATURE_MODE_CFG_TP_EN, 1, RCC_SIM_UNMODELLED},
        {DPU_DATA_FORMAT_OUT_PRECISION, TEST_I8, RCC_SIM_UNMODELLED},
        {DPU_DATA_CUBE_NOTCH_ADDR_NOTCH_ADDR_1, 9, RCC_SIM_UNMODELLED},
    };
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        struct test_task task = small_matmul();
        test_set(&task, rows[i].field, rows[i].value);
        rig_expect_stop(*state, &task, 1, rows[i].reason, rcc_fields[rows[i].field].reg);
    }
    struct test_task reserved = small_matmul(), no_rdma = small_matmul();
    test_set_reg(&reserved, CNA_CBUF_CON0, 0x100b1);
    rig_expect_stop(*state, &reserved, 1, RCC_SIM_UNMODELLED, CNA_CBUF_CON0);
    test_set_reg(&no_rdma, DPU_EW_CFG, 0x108202c0);
    rig_expect_stop(*state, &no_rdma, 1, RCC_SIM_BAD_PROGRAM, ENABLE_OPERATION_ENABLE);
}

static void tiles_may_interleave_but_not_reach_below_a_mapping(void **state)
{
    struct test_task task = test_matmul(TEST_F16, TEST_F16, 4, 32, 32, RIG_A, RIG_W, RIG_A + 64);
    test_set_reg(&task, CNA_DMA_CON1, 8);
    test_set_reg(&task, DPU_DATA_CUBE_NOTCH_ADDR, 0x70007);
    rig_run(*state, &task, 1);
    test_set(&task, CNA_DMA_CON2_SURF_STRIDE, -0x1000);
    rig_expect_stop(*state, &task, 1, RCC_SIM_UNMAPPED, CNA_FEATURE_DATA_ADDR);
}

static void a_space_holds_many_mappings(void **state)
{
    enum { COUNT = 3000, BASE = 0x1000000 };
    static uint8_t pages[COUNT][16];
    struct rig *rig = *state;
    for (int i = COUNT - 1; i >= 0; i--)
        assert_true(rcc_sim_map(rig->space, BASE + 32 * i, pages[i], 16, i != 5));
    assert_false(rcc_sim_map(rig->space, BASE + 16, pages, 17, true));
    assert_false(rcc_sim_map(rig->space, 0xfffffff0, pages, 17, true));
    assert_false(rcc_sim_unmap(rig->space, BASE + 1));
    pages[5][3] = 9;
    struct test_task copy = test_copy(TEST_I8, 1, 16, BASE + 32 * 5, BASE + 32 * 2999);
    struct test_task back = test_copy(TEST_I8, 1, 16, BASE, BASE + 32 * 5);
    rig_run(rig, &copy, 1);
    assert_int_equal(pages[2999][3], 9);
    rig_expect_stop(rig, &back, 1, RCC_SIM_UNMAPPED, DPU_DST_BASE_ADDR);
    assert_true(rcc_sim_unmap(rig->space, BASE + 32 * 5));
    rig_expect_stop(rig, &copy, 1, RCC_SIM_UNMAPPED, DPU_RDMA_SRC_BASE_ADDR);
}

/* Whatever the registers hold, a task ends or stops; the sanitizers watch its memory accesses. */
static void any_flipped_bit_ends_or_stops(void **state)
{
    struct rig *rig = *state;
    struct test_task tasks[] = {small_matmul(), test_matmul(TEST_I8, TEST_I8, 1, 32, 32, RIG_A, RIG_W, RIG_C),
                                test_copy(TEST_I16, 2, 16, RIG_A, RIG_C)};
    test_add_operand(&tasks[2], 0x908202c0, RIG_X);
    int stops = 0, runs = 0;
    for (int i = 0; i < 3; i++) {
        for (int bit = 0; bit < 32 * RCC_REG_COUNT; bit++) {
            struct test_task task = tasks[i];
            if (!task.written[bit / 32])
                continue;
            task.values[bit / 32] ^= 1U << bit % 32;
            rig_link(rig, &task, 1);
            bool stopped = rig_start(rig) != RCC_SIM_DONE;
            assert_int_equal(stopped, rig->result.stop.text[0] != 0);
            stops += stopped;
            runs++;
        }
    }
    assert_in_range(stops, runs / 3, runs - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_register_is_found_from_its_word),
        RIG_TEST(the_count_ends_a_chain_and_the_links_lead_it),
        RIG_TEST(a_task_inherits_from_two_before_until_0x30),
        RIG_TEST(registers_belong_to_one_core_and_can_be_poisoned),
        RIG_TEST(reuse_needs_the_same_data_just_before),
        RIG_TEST(counters_leave_out_reused_fetches),
        RIG_TEST(banks_overflow_where_the_chip_goes_wrong),
        RIG_TEST(one_wrong_field_stops_the_task),
        RIG_TEST(tiles_may_interleave_but_not_reach_below_a_mapping),
        RIG_TEST(a_space_holds_many_mappings),
        RIG_TEST(any_flipped_bit_ends_or_stops),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
