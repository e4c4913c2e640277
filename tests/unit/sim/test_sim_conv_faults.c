/* Each convolution that hangs a board or goes wrong there is a stop, and an error of the verifier. */
#include "ir/base/numbers.h"
#include "tests/support/sim_layer.h"

struct fault {
    enum rcc_sim_reason reason;
    enum rcc_reg reg;
    enum rcc_rule rule;
};

static void expect_sound(struct rig *rig, const struct test_task *task)
{
    rig_run(rig, task, 1);
    assert_int_equal(test_verify_task(task).broken, 0);
}

static void expect_fault(struct rig *rig, const struct test_task *task, struct fault fault)
{
    rig_expect_stop(rig, task, 1, fault.reason, fault.reg);
    struct rcc_verdict verdict = test_verify_task(task);
    if (!verdict.errors || !(verdict.broken >> fault.rule & 1))
        fail_msg("'%s' is not broken by: %s", rcc_rules[fault.rule].name, rig->result.stop.text);
}

static struct test_task with_weight_banks(const struct test_layer *layer, int banks)
{
    struct test_task task = test_layer_task(layer);
    test_set_reg(&task, CNA_CBUF_CON0, banks << 4 | (12 - banks));
    return task;
}

/* The points that boydjohnson/iree-rocket measured. At 7x7 with 224 channels no count works. */
static void too_few_weight_banks_hang(void **state)
{
    static const struct {
        int size, channels, fewest;
    } points[] = {{3, 256, 3}, {3, 320, 4},   {3, 384, 5},  {3, 448, 5}, {3, 512, 5},
                  {7, 72, 5},  {3, 1152, 11}, {7, 208, 11}, {7, 224, 12}};
    for (size_t i = 0; i < RCC_COUNT(points); i++) {
        struct test_layer layer = test_square_layer(TEST_F16, 2, points[i].channels, 128, points[i].size);
        struct test_task enough = with_weight_banks(&layer, points[i].fewest),
                         too_few = with_weight_banks(&layer, points[i].fewest - 1);
        if (points[i].fewest < 12)
            expect_sound(*state, &enough);
        expect_fault(*state, &too_few,
                     (struct fault){RCC_SIM_BANK_OVERFLOW, CNA_CBUF_CON0, RCC_RULE_WEIGHT_BANKS});
    }
}

static void a_short_last_group_takes_only_its_own_bytes(void **state)
{
    struct test_layer layer = test_square_layer(TEST_F16, 2, 64, 28, 3); /* 1152 bytes a filter */
    struct test_task task = with_weight_banks(&layer, 1);
    expect_sound(*state, &task);
    layer.filters++;
    task = with_weight_banks(&layer, 1);
    expect_fault(*state, &task, (struct fault){RCC_SIM_BANK_OVERFLOW, CNA_CBUF_CON0, RCC_RULE_WEIGHT_BANKS});
}

static void depthwise_weights_stay_whole(void **state)
{
    struct test_layer layer = test_square_layer(TEST_F16, 2, 672, 672, 5);
    layer.depthwise = true;
    struct test_task enough = with_weight_banks(&layer, 2), too_few = with_weight_banks(&layer, 1);
    expect_sound(*state, &enough);
    expect_fault(*state, &too_few,
                 (struct fault){RCC_SIM_BANK_OVERFLOW, CNA_CBUF_CON0, RCC_RULE_WEIGHT_BANKS});
}

static struct test_task map_task(int channels, int height, int width, bool packed)
{
    struct test_layer layer = test_square_layer(TEST_F16, height, channels, 16, 1);
    layer.x.in = layer.x.out = width;
    layer.packed = packed;
    struct test_task task = test_layer_task(&layer);
    test_set_reg(&task, DPU_DST_BASE_ADDR, RIG_END / 2); /* RIG_C has too little room */
    return task;
}

static void a_line_may_not_be_too_wide_for_its_depth(void **state)
{
    static const int points[][2] = {{256, 292}, {768, 89}};
    for (size_t i = 0; i < RCC_COUNT(points); i++) {
        struct test_task widest = map_task(points[i][0], 1, points[i][1], false),
                         wider = map_task(points[i][0], 1, points[i][1] + 1, false);
        expect_sound(*state, &widest);
        expect_fault(*state, &wider,
                     (struct fault){RCC_SIM_BAD_PROGRAM, CNA_DATA_SIZE0, RCC_RULE_LINE_DEPTH});
    }
}

/* Three atoms take the room of four, and a packed pixel of three channels that of one. */
static void features_fit_their_banks(void **state)
{
    for (int packed = 0; packed < 2; packed++) {
        int channels = packed ? 3 : 24, width = packed ? 255 : 64;
        struct test_task full = map_task(channels, 88, width, packed),
                         overfull = map_task(channels, 89, width, packed);
        expect_sound(*state, &full);
        expect_fault(*state, &overfull,
                     (struct fault){RCC_SIM_BANK_OVERFLOW, CNA_CBUF_CON0, RCC_RULE_DATA_BANKS});
    }
}

enum base { F16, I8, F16_DEPTHWISE, I8_DEPTHWISE, PACKED, SPREAD };

static struct test_task base_task(enum base base)
{
    struct test_layer layer = test_square_layer(base == I8 || base == I8_DEPTHWISE ? TEST_I8 : TEST_F16, 8,
                                                base == PACKED ? 3 : 24, 24, 3);
    layer.depthwise = base == F16_DEPTHWISE || base == I8_DEPTHWISE;
    layer.packed = base == PACKED;
    layer.x.spread = base == SPREAD ? 2 : 1;
    return test_layer_task(&layer);
}

static void one_wrong_field_is_found(void **state)
{
#define BAD(reg, rule)                            \
    {                                             \
        RCC_SIM_BAD_PROGRAM, reg, RCC_RULE_##rule \
    }
#define UNKNOWN(reg, rule)                       \
    {                                            \
        RCC_SIM_UNMODELLED, reg, RCC_RULE_##rule \
    }
    static const struct {
        enum base base;
        enum rcc_field field;
        int value;
        struct fault fault;
    } changes[] = {
        {F16, CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL, 23, BAD(CORE_DATAOUT_SIZE_1, SIZES_AGREE)},
        {F16, CNA_CBUF_CON1_DATA_ENTRIES, 6, BAD(CNA_CBUF_CON1, SIZES_AGREE)},
        {F16, CNA_WEIGHT_SIZE1_WEIGHT_BYTES_PER_KERNEL, 9 * 48, BAD(CNA_WEIGHT_SIZE1, SIZES_AGREE)},
        {F16, DPU_DATA_CUBE_CHANNEL_ORIG_CHANNEL, 24, BAD(DPU_DATA_CUBE_CHANNEL, SIZES_AGREE)},
        {F16, DPU_BS_CFG_BS_BYPASS, 1, BAD(DPU_RDMA_BRDMA_CFG, READ_ENGINE)},
        {F16, CNA_CONV_CON3_DECONV_X_STRIDE, 1, UNKNOWN(CNA_CONV_CON3, DATAPATH)},
        {I8, CNA_WEIGHT_SIZE2_WEIGHT_KERNELS, 23, BAD(CNA_WEIGHT_SIZE2, FIELD_RANGE)},
        {I8, CNA_CONV_CON1_DECONV, 1, UNKNOWN(CNA_CONV_CON1, DATAPATH)},
        {F16_DEPTHWISE, DPU_BS_OW_CFG_SIZE_E_0, 1, BAD(DPU_BS_OW_CFG, SIZE_E)},
        {F16_DEPTHWISE, CORE_MISC_CFG_DW_EN, 0, BAD(CORE_MISC_CFG, SIZES_AGREE)},
        {F16_DEPTHWISE, CNA_CONV_CON1_DECONV, 1, UNKNOWN(CNA_CONV_CON1, DATAPATH)},
        {I8_DEPTHWISE, CORE_DATAOUT_SIZE_1_DATAOUT_CHANNEL, 31, BAD(CORE_DATAOUT_SIZE_1, SIZES_AGREE)},
        {I8_DEPTHWISE, DPU_DATA_FORMAT_OUT_PRECISION, TEST_I32, BAD(DPU_DATA_FORMAT, DATAPATH)},
        {PACKED, CNA_CONV_CON1_ARGB_IN, 12, UNKNOWN(CNA_CONV_CON1, DATAPATH)},
        {PACKED, CNA_DMA_CON1_LINE_STRIDE, 16, UNKNOWN(CNA_DMA_CON1, DATAPATH)},
        {SPREAD, CNA_PAD_CON0_PAD_LEFT, 12, BAD(CNA_PAD_CON0, FIELD_RANGE)},
        {SPREAD, CNA_CONV_CON3_CONV_Y_STRIDE, 2, UNKNOWN(CNA_CONV_CON3, DATAPATH)},
    };
    for (size_t i = 0; i < RCC_COUNT(changes); i++) {
        struct test_task task = base_task(changes[i].base);
        expect_sound(*state, &task);
        test_set(&task, changes[i].field, changes[i].value);
        expect_fault(*state, &task, changes[i].fault);
    }
}

static void floats_are_padded_only_with_zero(void **state)
{
    struct test_task task = base_task(F16);
    test_set_reg(&task, CNA_PAD_CON1, 0x3c00);
    rig_expect_stop(*state, &task, 1, RCC_SIM_UNMODELLED, CNA_PAD_CON1);
    assert_int_equal(test_verify_task(&task).broken, UINT64_C(1) << RCC_RULE_UNTRIED_VALUE);
}

static void a_spread_of_three_acts_as_one(void **state)
{
    struct test_layer layer = test_square_layer(TEST_F16, 4, 8, 16, 3), asked = layer;
    asked.x.spread = 3;
    struct test_task task = test_layer_task(&asked);
    test_layer_fill(*state, &layer);
    rig_run(*state, &task, 1);
    test_layer_compare(*state, &layer);
    assert_int_equal(test_verify_task(&task).broken, UINT64_C(1) << RCC_RULE_FIELD_RANGE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(too_few_weight_banks_hang),        RIG_TEST(a_short_last_group_takes_only_its_own_bytes),
        RIG_TEST(depthwise_weights_stay_whole),     RIG_TEST(a_line_may_not_be_too_wide_for_its_depth),
        RIG_TEST(features_fit_their_banks),         RIG_TEST(one_wrong_field_is_found),
        RIG_TEST(floats_are_padded_only_with_zero), RIG_TEST(a_spread_of_three_acts_as_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
