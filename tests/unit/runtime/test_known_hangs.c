/* The simulator and the verifier at the points where boards hung, and at their neighbours that ran. */
#include <stdlib.h>

#include "tests/support/hand_task.h"
#include "tests/support/sim_rig.h"

enum { WEIGHTS = 0x10000000, OUTPUT = 0x20000000, LARGE = 8 << 20 };

/* Fails unless the simulator stops, and the verifier finds the rule broken, exactly if the board failed. */
static void both_judge(struct rig *rig, const struct test_task *task, uint64_t rule,
                       enum rcc_sim_reason reason, bool fails)
{
    struct test_words words = {0};
    words.count = test_task_body(task, words.items) + RCC_TRAILER_WORDS;
    rcc_trailer(words.items + words.count - RCC_TRAILER_WORDS, task->enable, 0, 0);
    assert_int_equal(test_verify_words(&words).broken & rule, fails ? rule : 0);

    uint8_t *memory = calloc(2, LARGE);
    assert_true(rcc_sim_map(rig->space, WEIGHTS, memory, LARGE, false));
    assert_true(rcc_sim_map(rig->space, OUTPUT, memory + LARGE, LARGE, true));
    rig_link(rig, task, 1);
    if (rig_start(rig) != (fails ? reason : RCC_SIM_DONE))
        fail_msg("the task %s, but the simulator says '%s'", fails ? "fails" : "runs", rig->result.stop.text);
    assert_true(rcc_sim_unmap(rig->space, WEIGHTS) && rcc_sim_unmap(rig->space, OUTPUT));
    free(memory);
}

static void judge_banks(struct rig *rig, struct test_task task, int banks, bool hangs)
{
    test_set_reg(&task, CNA_CBUF_CON0, banks << 4 | (12 - banks));
    both_judge(rig, &task, RULE(WEIGHT_BANKS), RCC_SIM_BANK_OVERFLOW, hangs);
}

static struct test_task matmul(int type, int m, int k, int n)
{
    return test_matmul(type, type == TEST_I8 ? TEST_I32 : TEST_F32, m, k, n, RIG_A, WEIGHTS, OUTPUT);
}

/* Measured by gregordinary/rockchip-npu-notes and oRKLLM/ork-driver. */
static void matmuls_hang_with_too_few_weight_banks(void **state)
{
    static const struct {
        int type, m, k, n, banks;
        bool hangs;
    } points[] = {
        {TEST_I8, 272, 1120, 512, 2, true},  {TEST_I8, 232, 1376, 512, 2, true},
        {TEST_F16, 460, 384, 1024, 1, true}, {TEST_F16, 16, 896, 256, 1, true},
        {TEST_F16, 16, 1152, 256, 1, true},  {TEST_I8, 16, 2048, 512, 2, false},
        {TEST_F16, 16, 512, 1024, 1, false}, {TEST_F16, 1, 8192, 256, 11, false},
        {TEST_I8, 1, 10752, 256, 11, false}, {TEST_F16, 460, 384, 32, 1, false},
        {TEST_I8, 16, 1376, 512, 3, false},
    };
    for (size_t i = 0; i < RCC_COUNT(points); i++)
        judge_banks(*state, matmul(points[i].type, points[i].m, points[i].k, points[i].n), points[i].banks,
                    points[i].hangs);
}

/* Each window covers a map of one line, whose other lines are border. */
static struct test_task convolution(int side, int channels, int filters)
{
    struct test_task task = matmul(TEST_F16, 1, channels, filters);
    test_set(&task, CNA_CONV_CON1_GROUP_LINE_OFF, 0);
    test_set(&task, CNA_WEIGHT_SIZE2_WEIGHT_WIDTH, side);
    test_set(&task, CNA_WEIGHT_SIZE2_WEIGHT_HEIGHT, side);
    test_set(&task, CNA_PAD_CON0_PAD_TOP, side / 2);
    test_set(&task, CNA_PAD_CON0_PAD_LEFT, side / 2);
    test_set_reg(&task, CNA_WEIGHT_SIZE1, 2 * side * side * channels);
    test_set_reg(&task, CNA_WEIGHT_SIZE0, 2 * side * side * channels * filters);
    return task;
}

/* Measured by boydjohnson/iree-rocket. */
static void convolutions_hang_below_their_fewest_banks(void **state)
{
    static const int points[][3] = {{3, 256, 3}, {3, 320, 4},   {3, 384, 5}, {3, 448, 5},
                                    {3, 512, 5}, {3, 1152, 11}, {7, 224, 12}};
    for (size_t i = 0; i < RCC_COUNT(points); i++)
        for (int banks = points[i][2] - 1; banks <= rcc_min(points[i][2], 11); banks++)
            judge_banks(*state, convolution(points[i][0], points[i][1], 256), banks, banks < points[i][2]);
}

static void a_line_may_not_be_too_wide_for_its_depth(void **state)
{
    static const int points[][2] = {{256, 292}, {768, 89}};
    for (size_t i = 0; i < 2 * RCC_COUNT(points); i++) {
        int channels = points[i / 2][0], width = points[i / 2][1] + (int)(i % 2);
        struct test_task task = matmul(TEST_F16, 1, channels, 16);
        const enum rcc_field counts[] = {CNA_DATA_SIZE0_DATAIN_WIDTH, CNA_FC_DATA_SIZE0_DMA_WIDTH,
                                         CNA_DATA_SIZE2_DATAOUT_WIDTH, CNA_DATA_SIZE3_DATAOUT_ATOMICS};
        for (size_t c = 0; c < RCC_COUNT(counts); c++)
            test_set(&task, counts[c], width);
        test_set(&task, CORE_DATAOUT_SIZE_0_DATAOUT_WIDTH, width - 1);
        test_set(&task, DPU_DATA_CUBE_WIDTH_WIDTH, width - 1);
        test_set_reg(&task, DPU_DST_SURF_STRIDE, 16 * width);
        test_set_reg(&task, CNA_CBUF_CON1, width * channels / 32);
        test_set_reg(&task, CNA_CBUF_CON0, 0x66);
        both_judge(*state, &task, RULE(LINE_DEPTH), RCC_SIM_BAD_PROGRAM, i % 2);
    }
}

static void the_simulator_wants_enough_grains_while_weights_stream(void **state)
{
    static const int points[][4] = {{128, 512, 17, true}, {128, 32, 17, false}, {192, 512, 32, false}};
    for (size_t i = 0; i < RCC_COUNT(points); i++) {
        struct test_task task = matmul(TEST_I8, points[i][0], 1536, points[i][1]);
        test_set(&task, CNA_CONV_CON2_FEATURE_GRAINS, points[i][2]);
        both_judge(*state, &task, RULE(FEATURE_GRAINS), RCC_SIM_BAD_PROGRAM, points[i][3]);
    }
}

static struct test_task max_pool(int width, int height, int side, int stride, int pad)
{
    struct test_task task = {.enable = RCC_ENABLE_PPU | RCC_ENABLE_PPU_RDMA};
    const uint32_t settings[][2] = {{PPU_DATA_CUBE_IN_WIDTH, width - 1},
                                    {PPU_RDMA_CUBE_IN_WIDTH, width - 1},
                                    {PPU_DATA_CUBE_IN_HEIGHT, height - 1},
                                    {PPU_RDMA_CUBE_IN_HEIGHT, height - 1},
                                    {PPU_DATA_CUBE_OUT_WIDTH, (width + 2 * pad - side) / stride},
                                    {PPU_DATA_CUBE_OUT_HEIGHT, (height + 2 * pad - side) / stride},
                                    {PPU_POOLING_KERNEL_CFG, (side - 1) * 0x101 + (stride - 1) * 0x110000},
                                    {PPU_POOLING_PADDING_CFG, pad * 0x1111},
                                    {PPU_OPERATION_MODE_CFG, 0x11},
                                    {PPU_DST_BASE_ADDR, OUTPUT},
                                    {PPU_RDMA_SRC_BASE_ADDR, RIG_A},
                                    {PPU_RDMA_SRC_LINE_STRIDE, 16 * width},
                                    {PPU_RDMA_DATA_FORMAT, 1}};
    for (size_t i = 0; i < RCC_COUNT(settings); i++)
        test_set_reg(&task, settings[i][0], settings[i][1]);
    return task;
}

/* Measured by boydjohnson/iree-rocket. */
static void pools_hang_on_wide_maps_and_unread_rows(void **state)
{
    static const int points[][6] = {
        {34, 9, 3, 1, 0, false}, {35, 9, 3, 1, 0, true}, {34, 9, 4, 1, 0, false}, {35, 9, 4, 1, 0, true},
        {20, 9, 5, 1, 0, false}, {21, 9, 5, 1, 0, true}, {20, 9, 8, 1, 0, false}, {21, 9, 8, 1, 0, true},
        {9, 9, 3, 2, 0, false},  {9, 10, 3, 2, 0, true}, {9, 10, 3, 2, 1, false}, {64, 8, 2, 2, 0, false},
    };
    for (size_t i = 0; i < RCC_COUNT(points); i++) {
        struct test_task task =
            max_pool(points[i][0], points[i][1], points[i][2], points[i][3], points[i][4]);
        both_judge(*state, &task, RULE(POOL_HANG), RCC_SIM_BAD_PROGRAM, points[i][5]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(matmuls_hang_with_too_few_weight_banks),
        RIG_TEST(convolutions_hang_below_their_fewest_banks),
        RIG_TEST(a_line_may_not_be_too_wide_for_its_depth),
        RIG_TEST(the_simulator_wants_enough_grains_while_weights_stream),
        RIG_TEST(pools_hang_on_wide_maps_and_unread_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
