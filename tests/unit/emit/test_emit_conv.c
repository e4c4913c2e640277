/* The emitter's convolutions against every program of the register table and of the replay cases. */
#include <glob.h>
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/schedule/cbuf.h"
#include "ir/schedule/gains.h"
#include "ir/schedule/maps.h"
#include "tests/support/silicon_words.h"
#include "tests/support/support.h"

enum { A, W, C, BIAS, X, BUFFERS };

static const char *const buffer_names[BUFFERS] = {"a", "w", "c", "bias", "x"};

#define THEIRS(reg, field) rcc_field_get(reg##_##field, theirs->values[reg])

static bool says(const json_t *op, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(op, key));
    return value && !strcmp(value, text);
}

static int64_t number_of(const json_t *op, const char *key)
{
    return json_integer_value(json_object_get(op, key));
}

static int64_t along(const json_t *op, const char *key, enum rcc_map_axis axis)
{
    const json_t *pair = json_object_get(op, key);
    return pair ? json_integer_value(json_array_get(pair, axis)) : 1;
}

/* Of one group. */
static struct rcc_geometry layer_of(const json_t *op)
{
    int64_t groups = rcc_max(number_of(op, "groups"), 1);
    struct rcc_geometry layer = {
        number_of(op, "h"),          number_of(op, "w"), number_of(op, "c") / groups,
        number_of(op, "n") / groups, RCC_UNIT_WINDOW,    .depthwise = says(op, "kind", "depthwise")};
    struct rcc_window *w = &layer.window;
    for (enum rcc_map_axis axis = RCC_Y; axis < RCC_MAP_AXES; axis++) {
        w->size[axis] = along(op, "kernel", axis);
        w->dilation[axis] = along(op, "dilation", axis);
        if (says(op, "kind", "transposed")) {
            layer.gaps[axis] = (uint8_t)(along(op, "stride", axis) - 1);
            w->pad[axis] = w->size[axis] - 1 - along(op, "pad", axis);
        } else {
            w->stride[axis] = along(op, "stride", axis);
            w->pad[axis] = along(op, "pad", axis);
        }
        int64_t reach = (along(op, "output", axis) - 1) * w->stride[axis] + rcc_window_extent(w, axis);
        w->pad[RCC_MAP_AXES + axis] = rcc_max(0, reach - w->pad[axis] - rcc_spread_lines(&layer, axis));
    }
    return layer;
}

/* The tables are theirs. */
static const struct rcc_lut *lut_of(struct rcc_arena *arena, const struct test_program *theirs)
{
    struct rcc_lut *lut = RCC_NEW_ARRAY(arena, struct rcc_lut, 1);
    for (int i = 0; i < 2 * RCC_LUT_POINTS; i++)
        lut->tables[i % 2][i / 2] = (int16_t)theirs->lut_entries[i % 2][i / 2];
    lut->gain = 5216;
    lut->offset = -16384;
    lut->minus_exp = 14;
    return lut;
}

static double real_of(const json_t *op, const char *key)
{
    return json_number_value(json_object_get(op, key));
}

/* Sources round a multiplier in ways of their own. */
static void adopt_if_adjacent(int32_t *ours, int64_t theirs)
{
    if (llabs(*ours - theirs) == 1)
        *ours = (int32_t)theirs;
}

/* A layer with one gain is fitted as the compiler would. With a gain for each filter, how the narrowing is
 * shared between the table and the converter is their choice, and so is the table. */
static struct rcc_epilogue int8_epilogue_of(struct rcc_arena *arena, const json_t *op,
                                            const struct test_program *theirs)
{
    const json_t *zeros = json_object_get(op, "zero_points"), *operand = json_object_get(op, "operand");
    double gain = real_of(op, "scale");
    int32_t weight_zero = (int32_t)number_of(zeros, "w");
    struct rcc_int8_product product = {
        .filters = 1,
        .written_filters = 1,
        .weight_zeros = &weight_zero,
        .gains = &gain,
        .input_zero = (int32_t)number_of(zeros, "x"),
        .residual = {real_of(operand, "scale"), (int32_t)number_of(operand, "zero_point")},
        .result = {(int32_t)number_of(zeros, "y"), INT8_MIN, INT8_MAX}};
    struct rcc_epilogue epilogue = rcc_fit_int8_product(arena, &product).epilogue;
    struct rcc_requant *requant = &epilogue.requant;
    adopt_if_adjacent(&requant->multiplier, THEIRS(DPU_OUT_CVT_SCALE, OUT_CVT_SCALE));
    adopt_if_adjacent(&requant->x_multiplier, THEIRS(DPU_EW_CVT_SCALE_VALUE, EW_OP_CVT_SCALE));
    if (json_is_true(json_object_get(op, "per_channel"))) {
        epilogue.has_bias = false;
        requant->has_columns = true;
        requant->has_weight_zeros = THEIRS(DPU_BS_OW_CFG, OW_SRC);
        requant->column_shift = (int32_t)THEIRS(DPU_BS_MUL_CFG, BS_MUL_SHIFT_VALUE);
    }
    requant->clamps = requant->limits = says(op, "act", "clamp");
    requant->limit = (int32_t)THEIRS(DPU_BN_RELUX_CMP_VALUE, BN_RELUX_CMP_DAT);
    return epilogue;
}

static struct rcc_epilogue f16_epilogue_of(struct rcc_arena *arena, const json_t *op,
                                           const uint32_t *addresses, const struct test_program *theirs)
{
    bool clamps = says(op, "act", "relu6");
    return (struct rcc_epilogue){
        .has_bias = addresses[BIAS] != 0,
        .affine = {.relu = clamps || says(op, "act", "relu"), .limits = clamps, .limit = 6},
        .lut = says(op, "act", "tanh") ? lut_of(arena, theirs) : NULL};
}

/* From their words come only their choices: which part of the result, the banks, and reuse. */
static struct rcc_task task_of(struct rcc_arena *arena, const json_t *op, const uint32_t *addresses,
                               const struct test_program *theirs)
{
    struct rcc_geometry layer = layer_of(op);
    int64_t atom = (theirs->values[DPU_DST_BASE_ADDR] - addresses[C]) / RCC_ATOM_BYTES;
    int64_t width = rcc_output_width(&layer), pixel = atom % rcc_m(&layer), surface = atom / rcc_m(&layer);
    struct rcc_map_tile tile = rcc_cut_map_tile(
        RCC_KIND_CONV, &layer, (struct rcc_range){pixel / width, THEIRS(DPU_DATA_CUBE_HEIGHT, HEIGHT) + 1},
        (struct rcc_range){pixel % width, THEIRS(DPU_DATA_CUBE_WIDTH, WIDTH) + 1});
    bool is_packed = says(op, "input", "packed");
    enum rcc_dtype in = says(op, "in", "i8") ? RCC_I8 : RCC_F16, out = says(op, "out", "i32") ? RCC_I32 : in;
    struct rcc_epilogue epilogue =
        out == RCC_I8 ? int8_epilogue_of(arena, op, theirs) : f16_epilogue_of(arena, op, addresses, theirs);
    int64_t filter = surface * rcc_lanes(out),
            output = (surface * rcc_m(&layer) + tile.first_output) * RCC_ATOM_BYTES;
    int64_t input = is_packed ? rcc_npu_bytes(in, tile.first_input * layer.channels)
                              : (surface * rcc_input_pixels(&layer) + tile.first_input) * RCC_ATOM_BYTES;
    return (struct rcc_task){
        .in = in,
        .out = out,
        .geometry = tile.geometry,
        .a = {{A, input}, is_packed ? RCC_PIXELS : RCC_CUBE, rcc_input_pixels(&layer), layer.width},
        .c = {{C, output}, RCC_CUBE, rcc_m(&layer), width},
        .x = {{X, output}, RCC_CUBE, rcc_m(&layer), width},
        .weights = {W, rcc_filter_offset(&layer, in, filter)},
        .columns = {BIAS, rcc_column_bytes(&epilogue) * filter},
        .data_banks = (int)THEIRS(CNA_CBUF_CON0, DATA_BANK),
        .weight_banks = (int)THEIRS(CNA_CBUF_CON0, WEIGHT_BANK),
        .weight_reuse = THEIRS(CNA_CBUF_CON0, WEIGHT_REUSE),
        .epilogue = epilogue,
        .loads_lut = epilogue.lut != NULL,
    };
}

static void compare(struct test_comparison *comparison, const char *name, const json_t *op,
                    const uint32_t *addresses, const struct test_program *theirs)
{
    struct rcc_task task = task_of(&comparison->ctx.arena, op, addresses, theirs);
    const struct rcc_geometry *g = &task.geometry;
    const char *label =
        rcc_format(&comparison->ctx.arena, "%s %s %dx%dx%d>%d size %d stride %d", name,
                   g->depthwise ? "depthwise" : "direct", (int)g->height, (int)g->width, (int)g->channels,
                   (int)g->filters, (int)g->window.size[RCC_Y], (int)g->window.stride[RCC_Y]);
    test_compare_task(comparison, label, &task, addresses, theirs);
    assert_int_equal((uint8_t)theirs->values[CNA_PAD_CON1], (uint8_t)task.epilogue.requant.input_zero);
    if (task.data_banks < rcc_data_banks_needed(&task) || task.weight_banks < rcc_weight_banks_needed(&task))
        fail_msg("%s: our rules want more banks than it has", label);
}

static uint32_t address_of(const json_t *text)
{
    return text ? (uint32_t)strtoul(json_string_value(text), NULL, 16) : 0;
}

static void compare_row(struct test_comparison *comparison, const json_t *row)
{
    const json_t *op = json_object_get(row, "op"), *words = json_object_get(row, "words");
    struct test_program theirs = {0};
    for (size_t i = 0; i < json_array_size(words); i++)
        test_program_apply(&theirs, strtoull(json_string_value(json_array_get(words, i)), NULL, 16));
    uint32_t addresses[BUFFERS];
    for (int i = 0; i < BUFFERS; i++)
        addresses[i] = address_of(json_object_get(json_object_get(row, "addresses"), buffer_names[i]));
    const json_t *source = json_object_get(row, "source");
    const char *name = says(source, "repo", "mesa/mesa")                  ? "mesa"
                       : !says(source, "repo", "boydjohnson/iree-rocket") ? "rocket"
                       : says(op, "in", "i8")                             ? "iree-i8"
                                                                          : "iree";
    compare(comparison, name, op, addresses, &theirs);
}

static void compare_case(struct test_comparison *comparison, const char *folder)
{
    json_t *root = json_load_file(rcc_format(&comparison->ctx.arena, "%s/case.json", folder), 0, NULL);
    assert_non_null(root);
    const json_t *buffers = json_object_get(root, "buffers"), *submits = json_object_get(root, "submits");
    uint32_t addresses[BUFFERS] = {0};
    for (size_t b = 0; b < json_array_size(buffers); b++)
        for (int i = 0; i < BUFFERS; i++)
            if (says(json_array_get(buffers, b), "name", buffer_names[i]))
                addresses[i] = address_of(json_object_get(json_array_get(buffers, b), "iova"));
    /* A chain's layers are like the table's, and its buffers have other names. */
    const json_t *op = json_object_get(root, "op");
    size_t tasks = 0;
    for (size_t s = 0; s < json_array_size(submits); s++)
        tasks += json_array_size(json_object_get(json_array_get(submits, s), "tasks"));
    const char *name = strrchr(folder, '/') + 1;
    for (size_t t = 0; t < tasks && !says(op, "kind", "chain"); t++) {
        struct test_program theirs = test_case_program(&comparison->ctx, name, (int)t);
        compare(comparison, name + strlen("conv-"), op, addresses, &theirs);
    }
    json_decref(root);
}

static void convolutions_match(void **state)
{
    (void)state;
    struct test_difference deliberate[] = {
        {"iree*: CNA_DATA_SIZE1.DATAIN_CHANNEL_REAL *",
         "it writes the count modulo 64, as the vendor does; we write it whole, as Mesa and rocket-userspace "
         "do",
         0},
        {"iree* stride 2: CNA_DATA_SIZE0.DATAIN_HEIGHT *",
         "its tile ends in a line that no window reads, and we do not fetch that", 0},
        {"iree* stride 2: CNA_FC_DATA_SIZE0.DMA_HEIGHT *", "the same line", 0},
        {"iree* stride 2: CNA_CONV_CON2.FEATURE_GRAINS *", "the same line", 0},
        {"mesa* stride 2: CNA_DATA_SIZE0.DATAIN_HEIGHT *", "such a line", 0},
        {"mesa* stride 2: CNA_FC_DATA_SIZE0.DMA_HEIGHT *", "such a line", 0},
        {"mesa*: CNA_CONV_CON2.FEATURE_GRAINS *", "it writes 51 plus the stride; ours is iree-rocket's", 0},
        {"mesa*: CNA_PAD_CON1.PAD_VALUE *",
         "we repeat the zero point in each byte, as rocket-userspace does; with fewer, some depthwise "
         "channels are wrong",
         0},
        {"iree-i8 *: CNA_PAD_CON1.PAD_VALUE *", "it sign-extends that byte", 0},
        {"rocket-i8-dw-s2x1 *CHANNEL* for 12[78]",
         "it rounds 80 channels up to whole blocks; our last is short, as Mesa's is", 0},
        {"rocket-i8-dw-s2x1 *: CNA_WEIGHT_SIZE[01].* 720 for 1152", "the same channels", 0},
        {"rocket-i8-dw-s2x1 *: CNA_CBUF_CON1.DATA_ENTRIES 13 for 20", "the same channels", 0},
        {"rocket*: CNA_CONV_CON2.FEATURE_GRAINS *",
         "we add the window and its padding to the lines, as iree-rocket does; it adds 1, or writes 52", 0},
        {"rocket* depthwise *: DPU_BS_OW_CFG.OD_BYPASS 1 for 0",
         "CPEND does nothing to floats, and iree-rocket bypasses it", 0},
        {"rocket* depthwise *: DPU_BS_OW_OP.OW_OP 0 for 128", "CPEND's operand", 0},
        {"rocket-f16-tanh *: DPU_LUT_LE_SLOPE_S*", "our tables hold their end values, with no slope beyond",
         0},
        {"allbilly*: * only ours *",
         "it resets the NPU and leaves most registers out; we write each block whole", 0},
        {"allbilly*: enable 0x1d for 0xd", "DPU_RDMA is among them, and we idle it by name", 0},
        {"allbilly-f16-4ch *: CNA_DATA_SIZE0.DATAIN_WIDTH 9 for 10",
         "it stores a spare pixel after an odd line of packed input; iree-rocket shows that none is needed",
         0},
        {"allbilly-f16-4ch *: CNA_DMA_CON[12].*_STRIDE *", "the same pixel", 0},
        {"allbilly-f16-4ch *: CNA_CBUF_CON1.DATA_ENTRIES 144 for 108",
         "we round a line up to 8 pixels, as iree-rocket and the vendor do", 0},
        {"allbilly-f16-4ch *: CNA_CVT_CON5.PER_CHANNEL_CVT_EN 0 for 15",
         "the converter is bypassed, and iree-rocket leaves these clear", 0},
        {"allbilly-f16-4ch *: DPU_DST_SURF_STRIDE.* 49 for 52",
         "it rounds a surface up to 4 pixels; our maps have none spare", 0},
        {"allbilly-f16-4ch *: DPU_SURFACE_ADD.* 98 for 104", "two such surfaces", 0},
    };
    struct test_comparison comparison = {.deliberate = deliberate, .deliberate_count = RCC_COUNT(deliberate)};
    FILE *file = fopen(rcc_format(&comparison.ctx.arena, "%s/tables/conv.jsonl", test_silicon_dir()), "r");
    assert_non_null(file);
    for (json_t *row; (row = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)); json_decref(row))
        compare_row(&comparison, row);
    assert_true(feof(file));
    fclose(file);
    glob_t cases;
    assert_int_equal(
        glob(rcc_format(&comparison.ctx.arena, "%s/conv-cases/*", test_silicon_dir()), 0, NULL, &cases), 0);
    for (size_t i = 0; i < cases.gl_pathc; i++)
        compare_case(&comparison, cases.gl_pathv[i]);
    globfree(&cases);
    test_end_comparison(&comparison, 221 + 46); /* rows, and tasks of the 33 cases */
}

int main(void)
{
    test_silicon_dir();
    const struct CMUnitTest tests[] = {cmocka_unit_test(convolutions_match)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
