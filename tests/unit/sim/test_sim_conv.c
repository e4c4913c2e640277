/* Convolutions against a plain reference, and the verifier's account of the bytes that they move. */
#include <math.h>
#include <string.h>

#include "ir/verify/verifier.h"
#include "tests/support/sim_layer.h"

enum { CANARY = 0x7d /* a NaN in fp16 */, SEEDS = 400 };

struct dice {
    uint64_t seed, rolls;
};

static int roll(struct dice *dice, int least, int most)
{
    return least + (int)(rcc_random_at(dice->seed, dice->rolls++) % (most - least + 1));
}

/* The far padding is anything from cutting two outputs off to adding windows that hold only padding. */
static struct test_axis random_axis(struct dice *dice, bool spreads, bool may_tile)
{
    struct test_axis axis = {.in = roll(dice, 1, 9), .stride = 1, .dilation = 1, .spread = 1};
    axis.size = roll(dice, 1, 4);
    axis.pad = roll(dice, 0, 3);
    if (spreads) {
        axis.spread = 1 << roll(dice, 0, 2);
    } else {
        axis.stride = roll(dice, 1, 3);
        axis.dilation = roll(dice, 1, 2);
    }
    int reach = (axis.size - 1) * axis.dilation + 1;
    int natural = ((axis.in - 1) * axis.spread + 1 + axis.pad - reach) / axis.stride + 1;
    axis.out = (int)rcc_max(natural + roll(dice, -2, 4), 1);
    int first = roll(dice, 0, axis.out - 1), count = roll(dice, 1, axis.out - first);
    bool meets_input =
        first * axis.stride - axis.pad < axis.in && (first + count - 1) * axis.stride + reach > axis.pad;
    if (may_tile && !spreads && meets_input && roll(dice, 0, 1)) {
        axis.first = first;
        axis.count = count;
    }
    return axis;
}

static struct test_layer random_layer(uint64_t seed)
{
    enum { DIRECT, DEPTHWISE, PACKED, SPREAD };
    struct dice dice = {seed, 0};
    int mode = roll(&dice, DIRECT, SPREAD);
    struct test_layer layer = {.depthwise = mode == DEPTHWISE, .packed = mode == PACKED, .seed = seed};
    layer.type = mode != SPREAD && roll(&dice, 0, 1) ? TEST_I8 : TEST_F16;
    layer.channels = roll(&dice, 1, layer.packed ? 4 : layer.depthwise ? 180 : 60);
    layer.filters = layer.depthwise ? layer.channels : roll(&dice, 1, 40);
    layer.y = random_axis(&dice, mode == SPREAD, !layer.packed);
    layer.x = random_axis(&dice, mode == SPREAD, !layer.packed);
    layer.limit = roll(&dice, 0, 2) ? 0 : 100;
    if (layer.type == TEST_I8) {
        layer.pad_value = (uint32_t)rcc_random_at(~seed, 0) & 0x8f8f8f8f;
        layer.per_channel = roll(&dice, 0, 1);
        layer.shifts[0] = roll(&dice, 1, 3);
        layer.shifts[1] = roll(&dice, 1, 3);
        layer.output_shift = roll(&dice, 1, 6);
    }
    return layer;
}

/* The shifts are short, so that ties are common, and the pad bytes and the two shifts mostly differ. */
static void random_layers_are_exact_on_each_isa(void **state)
{
    struct rig *rig = *state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        rcc_sim_destroy(rig->sim);
        rig->sim = rcc_sim_create(
            &(struct rcc_sim_options){.isa = seed % 2 ? RCC_SIM_ISA_PORTABLE : RCC_SIM_ISA_BEST});
        struct test_layer layer = random_layer(seed);
        struct test_task task = test_layer_task(&layer);
        test_layer_fill(rig, &layer);
        rig_run(rig, &task, 1);
        test_layer_compare(rig, &layer);
        assert_int_equal(test_verify_task(&task).broken, 0);
    }
}

static void large_layers_are_exact_on_several_threads(void **state)
{
    struct rig *rig = *state;
    rcc_sim_destroy(rig->sim);
    rig->sim = rcc_sim_create(&(struct rcc_sim_options){.threads = 3});
    struct test_layer layers[] = {test_square_layer(TEST_F16, 20, 40, 40, 3),
                                  test_square_layer(TEST_F16, 30, 56, 56, 5)};
    layers[1].depthwise = true;
    for (size_t i = 0; i < RCC_COUNT(layers); i++) {
        struct test_task task = test_layer_task(&layers[i]);
        test_layer_fill(rig, &layers[i]);
        rig_run(rig, &task, 1);
        test_layer_compare(rig, &layers[i]);
    }
}

/* A flag for each byte of the first REGION of each of the rig's tensors. */
enum { REGION = 0x10000 };
static const uint32_t regions[] = {RIG_A, RIG_W, RIG_X, RIG_C};

static bool *moved_bytes(struct rcc_arena *arena, const struct test_task *task, uint32_t region)
{
    bool *moved = RCC_NEW_ARRAY(arena, bool, REGION);
    struct rcc_task_state state = {.enable = task->enable};
    for (int reg = 0; reg < RCC_REG_COUNT; reg++)
        state.values[reg] = task->values[reg];
    struct rcc_dma_list list = rcc_task_dma(&state);
    for (const struct rcc_dma *dma = list.items; dma < list.items + list.count; dma++) {
        const int64_t *counts = dma->counts, *strides = dma->strides;
        for (int64_t run = 0; run < counts[0] * counts[1] * counts[2]; run++) {
            int64_t at = task->values[dma->reg] + dma->offset + run % counts[0] * strides[0] +
                         run / counts[0] % counts[1] * strides[1] + run / counts[0] / counts[1] * strides[2] -
                         region;
            if (at >= 0 && at < REGION)
                memset(moved + at, true, rcc_min(dma->length, REGION - at));
        }
    }
    return moved;
}

/* Every byte that the verifier does not expect to be read is spoilt, and no other atom may change. */
static void the_verifier_knows_the_bytes_that_move(void **state)
{
    struct rig *rig = *state;
    for (uint64_t seed = SEEDS; seed < SEEDS + 100; seed++) {
        struct rcc_ctx ctx = {0};
        struct test_layer layer = random_layer(seed);
        struct test_task task = test_layer_task(&layer);
        test_layer_fill(rig, &layer);
        const bool *moved = NULL;
        for (size_t i = 0; i < RCC_COUNT(regions); i++) {
            moved = moved_bytes(&ctx.arena, &task, regions[i]);
            uint8_t *bytes = rig_at(rig, regions[i]);
            for (int at = 0; at < REGION; at++)
                bytes[at] = moved[at] && regions[i] != RIG_C ? bytes[at] : CANARY;
        }
        rig_run(rig, &task, 1);
        test_layer_compare(rig, &layer);
        uint8_t untouched[16];
        memset(untouched, CANARY, sizeof untouched);
        for (int at = 0; at < REGION; at += sizeof untouched)
            assert_int_equal(moved[at], memcmp(rig_at(rig, RIG_C + at), untouched, sizeof untouched) != 0);
        rcc_arena_free(&ctx.arena);
    }
}

static void what_lands_past_the_real_channels_is_poison(void **state)
{
    struct rig *rig = *state;
    const struct {
        int type, depthwise, filters, written;
    } rows[] = {{TEST_F16, false, 1, 16},
                {TEST_F16, false, 20, 32},
                {TEST_F16, true, 4, 32},
                {TEST_I8, false, 5, 32},
                {TEST_I8, true, 16, 64}};
    for (size_t i = 0; i < RCC_COUNT(rows); i++) {
        struct test_layer layer = test_square_layer(rows[i].type, 2, rows[i].filters, rows[i].filters, 1);
        layer.depthwise = rows[i].depthwise;
        struct test_task task = test_layer_task(&layer);
        memset(rig_at(rig, RIG_C), 0, REGION);
        rig_run(rig, &task, 1);
        for (int filter = 0; filter <= rows[i].written; filter++) {
            double found = test_layer_found(rig, &layer, filter, 1, 1);
            assert_int_equal(isnan(found) || found > 64, filter >= layer.filters && filter < rows[i].written);
        }
    }
}

static void weights_for_the_fourth_of_three_atoms_must_be_zero(void **state)
{
    struct rig *rig = *state;
    struct test_layer layer = test_square_layer(TEST_F16, 1, 24, 16, 1);
    struct test_task task = test_layer_task(&layer);
    test_layer_fill(rig, &layer);
    rig_put(rig, RIG_W, TEST_F16, 24, 1);
    rig_run(rig, &task, 1);
    assert_true(test_layer_found(rig, &layer, 0, 0, 0) != test_layer_expected(&layer, 0, 0, 0));
    assert_true(test_layer_found(rig, &layer, 1, 0, 0) == test_layer_expected(&layer, 1, 0, 0));
}

static void row_tiles_of_any_height_keep_their_weights(void **state)
{
    struct rig *rig = *state;
    for (int depthwise = 0; depthwise < 2; depthwise++) {
        struct test_layer whole = test_square_layer(TEST_I8, 9, 48, 48, 3);
        whole.depthwise = depthwise;
        struct test_layer top = whole, bottom = whole;
        top.y.count = bottom.y.first = 6;
        bottom.y.count = 3;
        struct test_task tasks[] = {test_layer_task(&top), test_layer_task(&bottom)};
        test_set(&tasks[1], CNA_CBUF_CON0_WEIGHT_REUSE, 1);
        test_layer_fill(rig, &whole);
        uint64_t before = rcc_sim_counters(rig->sim, 0).weight_bytes;
        rig_run(rig, tasks, 2);
        test_layer_compare(rig, &whole);
        assert_int_equal(rcc_sim_counters(rig->sim, 0).weight_bytes - before,
                         tasks[0].values[CNA_WEIGHT_SIZE0]);
        test_set_reg(&tasks[1], CNA_DCOMP_ADDR0, RIG_W + 16);
        rig_expect_stop(rig, tasks, 2, RCC_SIM_BAD_REUSE, CNA_CBUF_CON0);
    }
}

/* With all else 0, the output is the operand halved. The board's rule is not known. */
static void a_fused_residual_rounds_ties_to_even(void **state)
{
    enum { PIXELS = 16, OPERAND = RIG_X + 0x1000, ZERO_POINT = 3 };
    struct rig *rig = *state;
    struct test_layer layer = test_square_layer(TEST_I8, 4, 16, 32, 1);
    struct test_task task = test_layer_task(&layer);
    const uint32_t values[][2] = {{DPU_EW_CFG, 0x904202c0},
                                  {DPU_EW_CVT_OFFSET_VALUE, -ZERO_POINT},
                                  {DPU_EW_CVT_SCALE_VALUE, 15 << 16 | 16384},
                                  {DPU_OUT_CVT_OFFSET, 0},
                                  {DPU_OUT_CVT_SCALE, 1},
                                  {DPU_OUT_CVT_SHIFT, 0},
                                  {DPU_RDMA_SRC_BASE_ADDR, OPERAND},
                                  {DPU_RDMA_ERDMA_CFG, 0x40000004},
                                  {DPU_RDMA_EW_BASE_ADDR, OPERAND + 16 * PIXELS},
                                  {DPU_RDMA_EW_SURF_STRIDE, 16 * PIXELS},
                                  {DPU_RDMA_FEATURE_MODE_CFG, 0x7d00},
                                  {DPU_RDMA_SURF_NOTCH, 16 * PIXELS},
                                  {DPU_RDMA_EW_SURF_NOTCH, 16 * PIXELS}};
    for (size_t i = 0; i < RCC_COUNT(values); i++)
        test_set_reg(&task, values[i][0], values[i][1]);
    for (int i = 0; i < 32 * PIXELS; i++)
        rig_put(rig, OPERAND, TEST_I8, i, i % 251 - 125);
    rig_run(rig, &task, 1);
    for (int i = 0; i < 32 * PIXELS; i++)
        assert_true(rig_get(rig, RIG_C, TEST_I8, i) == rint((i % 251 - 125 - ZERO_POINT) / 2.0));
    assert_int_equal(test_verify_task(&task).broken, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(random_layers_are_exact_on_each_isa),
        RIG_TEST(large_layers_are_exact_on_several_threads),
        RIG_TEST(the_verifier_knows_the_bytes_that_move),
        RIG_TEST(what_lands_past_the_real_channels_is_poison),
        RIG_TEST(weights_for_the_fourth_of_three_atoms_must_be_zero),
        RIG_TEST(row_tiles_of_any_height_keep_their_weights),
        RIG_TEST(a_fused_residual_rounds_ties_to_even),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
