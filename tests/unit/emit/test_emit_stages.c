/* Each output stage and pooling recipe against the replay case that it rests on. Where a recipe has no case,
 * the nearest one is edited to the values that its source reports, and the test says so. */
#include "ir/base/numbers.h"
#include "tests/support/hand_task.h"
#include "tests/support/silicon_words.h"
#include "tests/support/support.h"

#define COMPARISON(list)                                          \
    {                                                             \
        .deliberate = (list), .deliberate_count = RCC_COUNT(list) \
    }

static int64_t field_of(const struct test_program *program, enum rcc_field field)
{
    return rcc_field_get(field, program->values[rcc_fields[field].reg]);
}

/* Addresses and the bank split are taken from their words. */
static void compare(struct test_comparison *comparison, const char *label, struct rcc_task task,
                    const struct test_program *theirs)
{
    const uint32_t *values = theirs->values;
    bool pools = task.kind == RCC_KIND_POOL, convolves = task.kind == RCC_KIND_CONV;
    uint32_t addresses[TEST_BUFFERS] = {
        [TEST_A] = values[pools       ? PPU_RDMA_SRC_BASE_ADDR
                          : convolves ? CNA_FEATURE_DATA_ADDR
                                      : DPU_RDMA_SRC_BASE_ADDR],
        [TEST_W] = values[CNA_DCOMP_ADDR0],
        [TEST_C] = values[pools ? PPU_DST_BASE_ADDR : DPU_DST_BASE_ADDR],
        [TEST_X] = values[convolves ? DPU_RDMA_SRC_BASE_ADDR : DPU_RDMA_EW_BASE_ADDR],
        [TEST_COLUMNS] = values[DPU_RDMA_BS_BASE_ADDR]};
    task.data_banks = (int)field_of(theirs, CNA_CBUF_CON0_DATA_BANK);
    task.weight_banks = (int)field_of(theirs, CNA_CBUF_CON0_WEIGHT_BANK);
    test_compare_task(comparison, label, &task, addresses, theirs);
}

static void compare_case(struct test_comparison *comparison, const char *name, int index,
                         struct rcc_task task)
{
    struct test_program theirs = test_case_program(&comparison->ctx, name, index);
    compare(comparison, name, task, &theirs);
}

/* Only the entries are taken from their words. */
static void compare_lut(struct test_comparison *comparison, const char *name, int index, struct rcc_task task,
                        struct rcc_lut lut)
{
    struct test_program theirs = test_case_program(&comparison->ctx, name, index);
    for (int table = 0; table < 2; table++)
        for (int i = 0; i < RCC_LUT_POINTS; i++)
            lut.tables[table][i] = (int16_t)theirs.lut_entries[table][i];
    task.epilogue.lut = &lut;
    compare(comparison, name, task, &theirs);
}

static const char *const whole = "we write every register, with the value that the vendor's programs give it";
static const char *const held_ends = "we hold the end entries, as the exp program does";
static const char *const one_column = "we declare rows as a column of pixels, and the case as a square";

static void standalone_look_ups_match(void **state)
{
    (void)state;
    const char *one_surface = "with one surface it is never added; ours is that of the rocket cases";
    struct test_difference deliberate[] = {
        {"* only ours 0x0", whole, 0},
        {"*-gate: DPU_LUT_LE_SLOPE_*UFLOW* 0 for *", held_ends, 0},
        {"allbilly-*: DPU_LUT_LO_SLOPE_*OFLOW* 0 for *", held_ends, 0},
        {"allbilly-*: DPU_DST_SURF_STRIDE.*", one_surface, 0},
        {"allbilly-*: DPU_SURFACE_ADD.*", one_surface, 0},
        {"allbilly-*_S_POINTER.*", "a task that loads its table alternates groups, as in the rocket cases",
         0},
    };
    struct test_comparison comparison = COMPARISON(deliberate);
    struct rcc_task task = test_cube_task(RCC_KIND_STREAM, RCC_F16, 1, 0, 1024);
    task.loads_lut = true;
    compare_lut(&comparison, "rocket-lut-gelu-gate", 0, task,
                (struct rcc_lut){.gain = 2596, .offset = 1, .minus_exp = 15});
    compare_lut(&comparison, "rocket-lut-exp", 0, task,
                (struct rcc_lut){.gain = 1024, .bias = 16384, .minus_exp = 15});
    compare_lut(&comparison, "allbilly-lut-silu-f16-1024", 0, task, (struct rcc_lut){.gain = 2824});
    test_end_comparison(&comparison, 3);
}

static void a_look_up_after_an_earlier_load_matches(void **state)
{
    (void)state;
    const char *one_line = "we run a dense tile as one line of atoms, as the programs that load a table do";
    struct test_difference deliberate[] = {
        {"*_DATA_CUBE_*", one_line, 0},
        {"*: DPU_WDMA_SIZE_*", one_line, 0},
        {"*: DPU_DST_SURF_STRIDE.*", one_line, 0},
        {"*: DPU_SURFACE_ADD.*", one_line, 0},
    };
    struct test_comparison comparison = COMPARISON(deliberate);
    compare_lut(&comparison, "ork-sdp-vendor-softmax-f16-256x64", 5,
                test_cube_task(RCC_KIND_STREAM, RCC_F16, 256, 0, 64),
                (struct rcc_lut){.gain = 3276, .bias = 16380, .minus_exp = 15});
    test_end_comparison(&comparison, 1);
}

static void an_int8_look_up_matches(void **state)
{
    (void)state;
    const char *one_line = "we run a dense tile as one line of atoms";
    struct test_difference deliberate[] = {
        {"*_DATA_CUBE_*", one_line, 0},
        {"*: DPU_WDMA_SIZE_*", one_line, 0},
        {"*: DPU_DST_SURF_STRIDE.*", one_line, 0},
        {"*: DPU_SURFACE_ADD.*", one_line, 0},
        {"*: DPU_LUT_LO_SLOPE_*OFLOW* 0 for *", held_ends, 0},
    };
    struct test_comparison comparison = COMPARISON(deliberate);
    compare_lut(&comparison, "ork-sdp-lut-silu-i8-16x64", 0,
                test_cube_task(RCC_KIND_STREAM, RCC_I8, 16, 0, 64),
                (struct rcc_lut){.gain = 0x411cp-8F, .bias = -0x8238p-8F});
    test_end_comparison(&comparison, 1);
}

/* The vendor's entries are one below ours, as its look-up adds 1. So its last, 32767, is lowered here. */
static void a_task_that_only_loads_a_table_matches(void **state)
{
    (void)state;
    struct test_comparison comparison = {0};
    struct test_program theirs = test_case_program(&comparison.ctx, "ork-sdp-vendor-softmax-f16-256x64", 4);
    struct rcc_lut lut = {.minus_exp = 15};
    int32_t most = INT16_MAX - 1;
    theirs.values[DPU_LUT_ACCESS_DATA] = (uint32_t)most;
    for (int table = 0; table < 2; table++)
        for (int i = 0; i < RCC_LUT_POINTS; i++) {
            theirs.lut_entries[table][i] = rcc_min(theirs.lut_entries[table][i], most);
            lut.tables[table][i] = (int16_t)(theirs.lut_entries[table][i] + 1);
        }
    struct rcc_task task = test_cube_task(RCC_KIND_STREAM, RCC_I8, 1, 0, 16);
    task.loads_lut = true;
    task.later_lut = &lut;
    compare(&comparison, "load", task, &theirs);
    test_end_comparison(&comparison, 1);
}

static void a_fused_look_up_matches(void **state)
{
    (void)state;
    struct test_difference deliberate[] = {
        {"*: DPU_LUT_LE_SLOPE_*UFLOW* 0 for *", held_ends, 0},
        {"*WIDTH* [01] for [78]", one_column, 0},
        {"*HEIGHT* 6[34] for [78]", one_column, 0},
        {"*.FEATURE_GRAINS 65 for 9", one_column, 0},
        {"*.DATA_ENTRIES 2 for 16", one_column, 0},
        {"*.LINE_STRIDE 4 for 32", one_column, 0},
        {"*.SURF_STRIDE 60 for 32", one_column, 0},
    };
    struct test_comparison comparison = COMPARISON(deliberate);
    struct rcc_task task = test_cube_task(RCC_KIND_CONV, RCC_F16, 64, 64, 64);
    task.loads_lut = true;
    compare_lut(&comparison, "rocket-mm-tanh", 0, task,
                (struct rcc_lut){.gain = 5216, .offset = -16384, .minus_exp = 14});
    test_end_comparison(&comparison, 1);
}

static void fused_operands_match(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        int64_t m;
        enum rcc_combine combine;
    } cases[] = {{"rocket-ew-mul", 64, RCC_TIMES_X},
                 {"rocket-ew-max", 12, RCC_MAX_X},
                 {"rocket-ew-min", 128, RCC_MIN_X}};
    struct test_comparison comparison = {0};
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct rcc_task task = test_cube_task(RCC_KIND_CONV, RCC_F16, cases[i].m, 32, 32);
        task.epilogue.combine = cases[i].combine;
        compare_case(&comparison, cases[i].name, 0, task);
    }
    test_end_comparison(&comparison, RCC_COUNT(cases));
}

static void flat_requantisation_matches(void **state)
{
    (void)state;
    struct test_comparison comparison = {0};
    struct rcc_task task = test_cube_task(RCC_KIND_CONV, RCC_I8, 32, 512, 64);
    task.a = (struct rcc_port){{TEST_A, 0}, RCC_FLAT, 512, 0};
    task.c = (struct rcc_port){{TEST_C, 0}, RCC_FLAT, 64, 0};
    task.epilogue.requant = (struct rcc_requant){.multiplier = 1 << 13, .shift = 14};
    compare_case(&comparison, "ork-sdp-mm-i8-out-i8-32x512x64", 0, task);
    task.out = RCC_I16;
    task.epilogue.requant = (struct rcc_requant){0};
    compare_case(&comparison, "ork-sdp-mm-i8-out-i16-32x512x64", 0, task);
    test_end_comparison(&comparison, 2);
}

/* No case has column scales, or is a plain convolution to int8. The edits are the values that
 * gregordinary/rockchip-npu-notes measured for those; the case itself vouches for the bias and the converter.
 */
static void column_requantisation_matches_the_reported_values(void **state)
{
    (void)state;
    enum { SHIFT = 13 };
    const char *depthwise =
        "the case is a 3x3 depthwise convolution; test_emit_matmul covers the engine's side";
    struct test_difference deliberate[] = {
        {"*: CNA_*", depthwise, 0},
        {"*.CONV_MODE 0 for 3", depthwise, 0},
        {"*: CORE_MISC_CFG.DW_EN 0 for 1", depthwise, 0},
        {"*WIDTH* 0 for 7", one_column, 0},
        {"*HEIGHT* 63 for 7", one_column, 0},
        {"*: DPU_BS_OW_OP.* 0 for 128", "our weights have no zero point", 0},
        {"*: DPU_OUT_CVT_OFFSET.* 0 for -123", "our results have no zero point", 0},
    };
    struct test_comparison comparison = COMPARISON(deliberate);
    struct test_program theirs = test_case_program(&comparison.ctx, "rocket-dw-i8-bias-requant", 0);
    theirs.values[DPU_BS_CFG] = 0x20140;
    theirs.values[DPU_BS_MUL_CFG] = (SHIFT << 8) + 1;
    theirs.values[DPU_DATA_FORMAT] = SHIFT << 4;
    theirs.values[DPU_RDMA_BRDMA_CFG] = 0xe;
    theirs.values[DPU_BS_OW_CFG] = 0x124;
    theirs.values[DPU_SURFACE_ADD] = 32 * 64;
    struct rcc_task task = test_cube_task(RCC_KIND_CONV, RCC_I8, 64, 64, 64);
    task.epilogue.requant = (struct rcc_requant){0x450b, 22, true, .column_shift = SHIFT};
    compare(&comparison, "columns", task, &theirs);
    test_end_comparison(&comparison, 1);
}

static const struct test_pool padded_max = {true, {6, 6}, {{3, 3}, {1, 1}, {1, 1}, {1, 1, 1, 1}}};
static const struct test_pool halving = {false, {32, 32}, {{2, 2}, {2, 2}, {1, 1}, {0}}};

static void fp16_pooling_matches(void **state)
{
    (void)state;
    static const struct test_pool global = {false, {16, 16}, {{16, 16}, {16, 16}, {1, 1}, {0}}};
    struct test_comparison comparison = {0};
    compare_case(&comparison, "rocket-pool-max-pad", 0, test_pool_task(RCC_F16, 8, &padded_max));
    compare_case(&comparison, "rocket-pool-global-avg", 0, test_pool_task(RCC_F16, 24, &halving));
    compare_case(&comparison, "rocket-pool-global-avg", 1, test_pool_task(RCC_F16, 24, &global));
    test_end_comparison(&comparison, 3);
}

static struct test_program int8_pool_from(struct rcc_ctx *ctx, const char *name, uint32_t channels)
{
    struct test_program program = test_case_program(ctx, name, 0);
    uint32_t *values = program.values;
    values[PPU_DATA_CUBE_IN_CHANNEL] = values[PPU_DATA_CUBE_OUT_CHANNEL] = channels - 1;
    values[PPU_RDMA_CUBE_IN_CHANNEL] = channels - 1;
    values[PPU_DATA_FORMAT] &= ~7U;
    values[PPU_RDMA_DATA_FORMAT] = 1;
    return program;
}

/* No case pools int8. The edits are the values that gregordinary/rockchip-npu-notes measured. */
static void int8_pooling_matches_the_reported_values(void **state)
{
    (void)state;
    struct test_comparison comparison = {0};
    struct test_program theirs = int8_pool_from(&comparison.ctx, "rocket-pool-max-pad", 16);
    theirs.values[PPU_PADDING_VALUE_1_CFG] = 0x7ff80;
    compare(&comparison, "max", test_pool_task(RCC_I8, 16, &padded_max), &theirs);
    theirs = int8_pool_from(&comparison.ctx, "rocket-pool-global-avg", 48);
    theirs.values[PPU_RECIP_KERNEL_WIDTH] = theirs.values[PPU_RECIP_KERNEL_HEIGHT] = 32768;
    compare(&comparison, "average", test_pool_task(RCC_I8, 48, &halving), &theirs);
    test_end_comparison(&comparison, 2);
}

/* The vendor's fp16 add, as one line of 128 atoms. */
static struct test_program vendor_line(struct rcc_ctx *ctx)
{
    struct test_program program = test_case_program(ctx, "ork-sdp-add-f16-16x64", 0);
    uint32_t *values = program.values;
    values[DPU_DATA_CUBE_WIDTH] = values[DPU_WDMA_SIZE_1] = values[DPU_RDMA_DATA_CUBE_WIDTH] = 127;
    values[DPU_DST_SURF_STRIDE] = values[DPU_SURFACE_ADD] = values[DPU_RDMA_EW_SURF_STRIDE] = 16 * 128;
    return program;
}

static void set_channels(struct test_program *program, uint32_t channels)
{
    program->values[DPU_DATA_CUBE_CHANNEL] = (channels - 1) * 0x10001;
    program->values[DPU_WDMA_SIZE_0] = program->values[DPU_RDMA_DATA_CUBE_CHANNEL] = channels - 1;
}

/* No case has these. The values are those that gregordinary/rockchip-npu-notes measured; for int8 min, those
 * of oRKLLM/ork-driver. */
static void other_operations_match_the_reported_values(void **state)
{
    (void)state;
    static const struct {
        enum rcc_dtype dtype;
        enum rcc_combine combine;
        uint32_t ew_cfg;
    } cases[] = {
        {RCC_F16, RCC_MIN_X, 0x108102c0},   {RCC_I8, RCC_MINUS_X, 0x104402c0},
        {RCC_I8, RCC_MIN_X, 0x904102c0},    {RCC_I16, RCC_PLUS_X, 0x108202c0},
        {RCC_I16, RCC_MINUS_X, 0x108402c0}, {RCC_I16, RCC_MAX_X, 0x10a002c0},
        {RCC_I16, RCC_MIN_X, 0x10a102c0},   {RCC_I32, RCC_PLUS_X, 0x10c203c0},
        {RCC_I32, RCC_MINUS_X, 0x10c403c0}, {RCC_I32, RCC_MAX_X, 0x10e003c0},
        {RCC_I32, RCC_MIN_X, 0x10e103c0},
    };
    static const struct {
        uint32_t data_format, erdma_cfg, read_mode, out_scale;
    } types[RCC_DTYPE_COUNT] = {[RCC_F16] = {0x48000002, 0x40000008, 0x17849, 0x10001},
                                [RCC_I8] = {0, 0x40000004, 0x7801, 1},
                                [RCC_I16] = {0x24000001, 0x40000008, 0xf821, 1},
                                [RCC_I32] = {0x90000004, 0x4000000c, 0x27881, 1}};
    struct test_comparison comparison = {0};
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        enum rcc_dtype dtype = cases[i].dtype;
        struct test_program theirs = vendor_line(&comparison.ctx);
        uint32_t *values = theirs.values;
        set_channels(&theirs, (uint32_t)rcc_lanes(dtype));
        values[DPU_EW_CFG] = cases[i].ew_cfg;
        values[DPU_DATA_FORMAT] = types[dtype].data_format;
        values[DPU_RDMA_ERDMA_CFG] = types[dtype].erdma_cfg;
        values[DPU_RDMA_FEATURE_MODE_CFG] = types[dtype].read_mode;
        values[DPU_OUT_CVT_SCALE] = types[dtype].out_scale;
        if (dtype == RCC_I8 && cases[i].combine == RCC_MIN_X) {
            values[DPU_BS_CFG] = 0x20040;
            values[DPU_BS_MUL_CFG] = 0x40000000;
            values[DPU_EW_CVT_SCALE_VALUE] = values[DPU_OUT_CVT_SCALE] = 0x4000;
            values[DPU_OUT_CVT_SHIFT] = 28;
        }
        struct rcc_task task = test_cube_task(RCC_KIND_STREAM, dtype, 128, 0, rcc_lanes(dtype));
        task.epilogue.combine = cases[i].combine;
        compare(&comparison, rcc_format(&comparison.ctx.arena, "row %zu", i), task, &theirs);
    }
    test_end_comparison(&comparison, RCC_COUNT(cases));
}

/* No case has these alone. The ReLU is the vendor's, as oRKLLM/ork-driver reports it; the clamp's bits are
 * the TRM's, and the affine form is that of allbilly/rk3588. Behind a matmul nobody has run them. */
static void affine_stages_match_the_reported_values(void **state)
{
    (void)state;
    static const struct {
        struct rcc_affine affine;
        uint32_t cfg, alu, mul, limit;
    } cases[] = {
        {{.relu = true}, 0x12, 0, 0, 0},
        {{.relu = true, .limits = true, .limit = 6}, 0x92, 0, 0, 0x40c00000},
        {{.adds = true, .multiplies = true, .addend = -1, .multiplier = 2},
         0x40040,
         0x3f800000,
         0x40000000,
         0},
    };
    struct test_comparison comparison = {0};
    struct test_program bases[] = {vendor_line(&comparison.ctx),
                                   test_case_program(&comparison.ctx, "ork-mm-f16f16-8x32x64", 0)};
    struct rcc_task tasks[] = {test_cube_task(RCC_KIND_STREAM, RCC_F16, 128, 0, 8),
                               test_cube_task(RCC_KIND_CONV, RCC_F16, 8, 32, 64)};
    set_channels(&bases[0], 8);
    bases[0].values[DPU_EW_CFG] = 0x383;
    bases[0].values[DPU_RDMA_ERDMA_CFG] = 1;
    bases[0].values[DPU_RDMA_EW_BASE_ADDR] = bases[0].values[DPU_RDMA_EW_SURF_STRIDE] = 0;
    tasks[1].a = (struct rcc_port){{TEST_A, 0}, RCC_FLAT, 32, 0};
    tasks[1].c = (struct rcc_port){{TEST_C, 0}, RCC_FLAT, 64, 0};
    for (size_t base = 0; base < RCC_COUNT(bases); base++)
        for (size_t i = 0; i < RCC_COUNT(cases); i++) {
            uint32_t *values = bases[base].values;
            values[DPU_BS_CFG] = cases[i].cfg;
            values[DPU_BS_ALU_CFG] = cases[i].alu;
            values[DPU_BS_MUL_CFG] = cases[i].mul;
            values[DPU_BS_RELUX_CMP_VALUE] = cases[i].limit;
            tasks[base].epilogue.affine = cases[i].affine;
            compare(&comparison, base ? "fused" : "standalone", tasks[base], &bases[base]);
        }
    test_end_comparison(&comparison, RCC_COUNT(bases) * RCC_COUNT(cases));
}

int main(void)
{
    test_silicon_dir();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(standalone_look_ups_match),
        cmocka_unit_test(a_look_up_after_an_earlier_load_matches),
        cmocka_unit_test(an_int8_look_up_matches),
        cmocka_unit_test(a_task_that_only_loads_a_table_matches),
        cmocka_unit_test(a_fused_look_up_matches),
        cmocka_unit_test(fused_operands_match),
        cmocka_unit_test(flat_requantisation_matches),
        cmocka_unit_test(column_requantisation_matches_the_reported_values),
        cmocka_unit_test(fp16_pooling_matches),
        cmocka_unit_test(int8_pooling_matches_the_reported_values),
        cmocka_unit_test(other_operations_match_the_reported_values),
        cmocka_unit_test(affine_stages_match_the_reported_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
