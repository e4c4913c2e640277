/* Tiles of maps, emitted and run in place, against plain arithmetic; and the envelopes of their recipes. */
#include <math.h>
#include <string.h>

#include "compiler/emit/pack.h"
#include "ir/base/fp16.h"
#include "ir/schedule/cbuf.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"
#include "tests/support/emitted_run.h"
#include "tests/support/random_sizes.h"

enum { UNTOUCHED = 0x55, MOST_WEIGHTS = 64 * 64 * 25 };

static uint64_t measured(void)
{
    return rcc_allowed_recipes(RCC_MEASURED, RCC_TARGET_RKNPU);
}

static double element(const struct rig *rig, uint32_t address, int64_t span, int64_t pixel, int64_t channel)
{
    return rig_get(rig, address, TEST_F16, (channel / 8 * span + pixel) * 8 + channel % 8);
}

static void assert_rounds_to(double got, double exact)
{
    if (got != rcc_f16_to_f32(rcc_f32_to_f16((float)exact)))
        fail_msg("%.9g, not %.9g", got, exact);
}

/* A whole layer as one task, whatever its size. */
static struct rcc_task whole_task(enum rcc_kind kind, struct rcc_geometry layer)
{
    struct rcc_task task = test_map_task(kind, RCC_F16, layer);
    task.a.width = layer.width;
    task.c.width = task.x.width = rcc_output_width(&layer);
    return task;
}

static struct rcc_task tile_of(const struct rcc_task *whole, struct rcc_range rows, struct rcc_range cols)
{
    struct rcc_map_tile tile = rcc_cut_map_tile(whole->kind, &whole->geometry, rows, cols);
    struct rcc_task task = *whole;
    task.geometry = tile.geometry;
    task.a.at.offset = tile.first_input * (task.a.form == RCC_PIXELS ? 2 * tile.geometry.channels : 16);
    task.c.at.offset = task.x.at.offset = tile.first_output * 16;
    return task;
}

static void keep_filters(struct rcc_task *task, int64_t first, int64_t count)
{
    task->weights.offset = rcc_filter_offset(&task->geometry, RCC_F16, first);
    task->columns.offset = 4 * first;
    task->c.at.offset += 2 * first * task->c.span;
    task->geometry.filters = count;
    if (task->geometry.depthwise) {
        task->a.at.offset += 2 * first * task->a.span;
        task->geometry.channels = rcc_min(count, task->geometry.channels - first);
        task->geometry.filters = task->geometry.channels;
    }
}

/* The input pixel under a tap, or -1 for padding and gaps. */
static int64_t pixel_under(const struct rcc_geometry *g, int64_t result, int64_t tap)
{
    const struct rcc_window *w = &g->window;
    int64_t y = result / rcc_output_width(g) * w->stride[0] + tap / w->size[1] * w->dilation[0] - w->pad[0];
    int64_t x = result % rcc_output_width(g) * w->stride[1] + tap % w->size[1] * w->dilation[1] - w->pad[1];
    int64_t down = g->gaps[0] + 1, across = g->gaps[1] + 1;
    bool is_pixel =
        y >= 0 && x >= 0 && y % down == 0 && x % across == 0 && y / down < g->height && x / across < g->width;
    return is_pixel ? y / down * g->width + x / across : -1;
}

static double convolved(const struct rig *rig, const struct rcc_task *whole, const float *weights,
                        int64_t result, int64_t filter)
{
    const struct rcc_geometry *g = &whole->geometry;
    int64_t taps = rcc_window_taps(&g->window), depth = g->depthwise ? 1 : g->channels;
    double sum = whole->epilogue.has_bias ? rig_get(rig, RIG_X, TEST_F32, filter) : 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t pixel = pixel_under(g, result, tap);
        for (int64_t c = 0; c < depth && pixel >= 0; c++)
            sum += weights[(filter * depth + c) * taps + tap] *
                   (whole->a.form == RCC_PIXELS
                        ? rig_get(rig, RIG_A, TEST_F16, pixel * depth + c)
                        : element(rig, RIG_A, whole->a.span, pixel, g->depthwise ? filter : c));
    }
    const struct rcc_affine *clamp = &whole->epilogue.affine;
    return fmin(clamp->relu ? fmax(sum, 0) : sum, clamp->limits ? clamp->limit : INFINITY);
}

enum way { DIRECT, DEPTHWISE, PACKED, SPREAD, WAYS };

static struct rcc_task draw_layer(struct test_dice *dice, enum way way)
{
    struct rcc_geometry g = {5 + test_below(dice, 6),
                             way == PACKED ? 8 : 5 + test_below(dice, 6),
                             1 + test_below(dice, way == PACKED ? 4 : 60),
                             1 + test_below(dice, 36),
                             RCC_UNIT_WINDOW,
                             .depthwise = way == DEPTHWISE};
    struct rcc_window *w = &g.window;
    int64_t side = way == SPREAD ? 2 + test_below(dice, 3) : 3 + 2 * test_below(dice, 2);
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        w->size[axis] = way == DEPTHWISE || way == SPREAD ? side : 1 + test_below(dice, 4);
        w->stride[axis] = way == SPREAD ? 1 : 1 + test_below(dice, 2);
        w->dilation[axis] = way == DIRECT && test_below(dice, 4) == 0 && w->size[axis] < 4 ? 2 : 1;
        g.gaps[axis] = way == SPREAD;
        w->pad[axis] = way == SPREAD && side == 2 ? 1 : test_below(dice, w->size[axis]);
        w->pad[axis + 2] = way == SPREAD ? w->pad[axis] : test_below(dice, w->size[axis]);
    }
    g.filters = g.depthwise ? g.channels : g.filters;
    struct rcc_task task = whole_task(RCC_KIND_CONV, g);
    task.a.form = way == PACKED ? RCC_PIXELS : RCC_CUBE;
    int64_t clamp = way == SPREAD ? 0 : test_below(dice, 3);
    task.epilogue = (struct rcc_epilogue){.has_bias = way != SPREAD && test_below(dice, 2),
                                          .affine = {.relu = clamp > 0, .limits = clamp > 1, .limit = 0.5F}};
    return task;
}

static void pack_weights(struct rig *rig, struct test_dice *dice, const struct rcc_geometry *g,
                         float *weights)
{
    struct rcc_arena arena = {0};
    struct rcc_tensor tensor = {RCC_F32, {1, {rcc_k(g) * g->filters}}, weights};
    for (int64_t i = 0; i < rcc_k(g) * g->filters; i++)
        weights[i] = (float)(test_below(dice, 64) - 32) / 128;
    struct rcc_packed_constant constant =
        rcc_weights_by_tap(g, RCC_F16, rcc_constant_of_tensor(&arena, &tensor));
    rcc_pack(&constant, false, 0, constant.size, rig_at(rig, RIG_W),
             RCC_NEW_ARRAY(&arena, struct rcc_pack_scratch, 1));
    rcc_arena_free(&arena);
}

/* Last tile first, so that one which writes too far spoils its neighbour. */
static void run_tiles(struct rig *rig, const struct rcc_task *whole, int64_t rows, int64_t cols)
{
    const struct rcc_geometry *g = &whole->geometry;
    int64_t group = rcc_output_group(g, RCC_F16);
    for (int64_t f = rcc_written_channels(g, RCC_F16) - group; f >= 0; f -= group)
        for (int64_t y = rcc_output_height(g); y > 0; y -= rows)
            for (int64_t x = rcc_output_width(g); x > 0; x -= cols) {
                struct rcc_task task =
                    tile_of(whole, (struct rcc_range){rcc_max(y - rows, 0), rcc_min(y, rows)},
                            (struct rcc_range){rcc_max(x - cols, 0), rcc_min(x, cols)});
                keep_filters(&task, f, group);
                assert_true(rcc_share_banks(&task));
                assert_false(rcc_task_recipes(&task) & RCC_RECIPE_BIT(UNKNOWN));
                rig_run_emitted(rig, &task);
            }
}

/* Every partial sum is an integer below 2^24 times 2^-14, so only the last rounding is inexact. */
static void tiled_convolutions_match_a_direct_sum(void **state)
{
    static float weights[MOST_WEIGHTS];
    struct rig *rig = *state;
    struct test_dice dice = {.seed = 15};
    rig_fill(rig, RIG_A, TEST_F16, (int64_t)10 * 10 * 64, 0x1p-7);
    rig_fill(rig, RIG_X, TEST_F32, 64, 0x1p-7);
    for (int trial = 0; trial < 120; trial++) {
        enum way way = trial % WAYS;
        struct rcc_task whole = draw_layer(&dice, way);
        const struct rcc_geometry *g = &whole.geometry;
        int64_t height = rcc_output_height(g), width = rcc_output_width(g);
        pack_weights(rig, &dice, g, weights);
        memset(rig_at(rig, RIG_C), UNTOUCHED, RIG_W - RIG_C);
        run_tiles(rig, &whole,
                  way != SPREAD            ? 1 + test_below(&dice, height)
                  : g->window.size[0] == 2 ? 4
                                           : height,
                  way == PACKED || way == SPREAD ? width : 2 + test_below(&dice, width));
        for (int64_t pixel = 0; pixel < rcc_m(g); pixel++)
            for (int64_t filter = 0; filter < g->filters; filter++)
                assert_rounds_to(element(rig, RIG_C, rcc_m(g), pixel, filter),
                                 convolved(rig, &whole, weights, pixel, filter));
    }
}

static void standalone_tasks_take_some_lines(void **state)
{
    static const struct {
        int64_t height, width, channels;
        struct rcc_range lines;
        bool per_channel;
    } cases[] = {{9, 7, 24, {2, 5}, false},
                 {9, 7, 24, {0, 9}, false},
                 {9, 7, 8, {8, 1}, false},
                 {9, 7, 24, {2, 5}, true},
                 {100, 90, 16, {3, 95}, false}};
    struct rig *rig = *state;
    rig_fill(rig, RIG_A, TEST_F16, (int64_t)100 * 90 * 16, 0x1p-4);
    rig_fill(rig, RIG_X, TEST_F16, (int64_t)100 * 90 * 16, 0x1p-4);
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        int64_t width = cases[i].width, channels = cases[i].channels, span = cases[i].height * width;
        struct rcc_task whole =
            whole_task(RCC_KIND_STREAM, (struct rcc_geometry){cases[i].height, width, channels, channels,
                                                              RCC_UNIT_WINDOW, .depthwise = true});
        struct rcc_task task = tile_of(&whole, cases[i].lines, (struct rcc_range){0, width});
        task.x_per_channel = cases[i].per_channel;
        task.x.at.offset *= !task.x_per_channel;
        task.epilogue = (struct rcc_epilogue){.combine = task.x_per_channel ? RCC_TIMES_X : RCC_PLUS_X,
                                              .ends_in_relu = !task.x_per_channel};
        assert_int_equal(rcc_task_recipes(&task),
                         task.x_per_channel ? RCC_RECIPE_BIT(PER_CHANNEL) : RCC_RECIPE_BIT(ADD_RELU));
        memset(rig_at(rig, RIG_C), UNTOUCHED, RIG_W - RIG_C);
        rig_run_emitted(rig, &task);
        for (int64_t at = 0; at < span * channels; at++) {
            int64_t pixel = at % span, c = at / span, line = pixel / width - cases[i].lines.first;
            double a = element(rig, RIG_A, span, pixel, c);
            double result = task.x_per_channel ? a * rig_get(rig, RIG_X, TEST_F16, c)
                                               : fmax(a + element(rig, RIG_X, span, pixel, c), 0);
            assert_rounds_to(element(rig, RIG_C, span, pixel, c), line >= 0 && line < cases[i].lines.count
                                                                      ? result
                                                                      : rcc_f16_to_f32(UNTOUCHED * 0x101));
        }
    }
}

static void pools_take_lines_or_part_of_one(void **state)
{
    struct rig *rig = *state;
    struct rcc_geometry g = {8, 12, 24, 24, {{3, 3}, {2, 2}, {1, 1}, {1, 1, 1, 1}}, .depthwise = true};
    struct rcc_task whole = whole_task(RCC_KIND_POOL, g);
    whole.takes_max = true;
    rig_fill(rig, RIG_A, TEST_F16, whole.a.span * g.channels, 1);
    static const struct rcc_range tiles[][2] = {
        {{3, 1}, {4, 2}}, {{3, 1}, {0, 4}}, {{1, 2}, {0, 6}}, {{0, 1}, {0, 6}}};
    for (size_t i = 0; i < RCC_COUNT(tiles); i++) {
        struct rcc_task task = tile_of(&whole, tiles[i][0], tiles[i][1]);
        assert_int_equal(rcc_task_recipes(&task), RCC_RECIPE_BIT(POOL));
        rig_run_emitted(rig, &task);
    }
    for (int64_t at = 0; at < rcc_m(&g) * g.channels; at++) {
        int64_t pixel = at % rcc_m(&g), channel = at / rcc_m(&g);
        double largest = -INFINITY;
        for (int tap = 0; tap < 9; tap++)
            if (pixel_under(&g, pixel, tap) >= 0)
                largest =
                    fmax(largest, element(rig, RIG_A, whole.a.span, pixel_under(&g, pixel, tap), channel));
        assert_rounds_to(element(rig, RIG_C, rcc_m(&g), pixel, channel), largest);
    }
    struct rcc_task block = tile_of(&whole, (struct rcc_range){0, 2}, (struct rcc_range){0, 3});
    assert_int_equal(rcc_task_recipes(&block), RCC_RECIPE_BIT(UNKNOWN));
}

static struct rcc_geometry square_layer(int64_t side, int64_t channels, int64_t size, int64_t stride,
                                        int64_t dilation)
{
    int64_t pad = size / 2 * dilation;
    return (struct rcc_geometry){
        side, side, channels, channels,
        .window = {{size, size}, {stride, stride}, {dilation, dilation}, {pad, pad, pad, pad}}};
}

/* Where boydjohnson/iree-rocket saw one bank fewer hang. */
static void weights_get_the_banks_that_boards_needed(void **state)
{
    (void)state;
    static const int64_t points[][3] = {{3, 256, 3}, {3, 320, 4},   {3, 384, 5},  {3, 448, 5}, {3, 512, 5},
                                        {7, 72, 5},  {3, 1152, 11}, {7, 208, 11}, {7, 224, 12}};
    for (size_t i = 0; i < RCC_COUNT(points); i++) {
        struct rcc_task task = whole_task(RCC_KIND_CONV, square_layer(8, points[i][1], points[i][0], 1, 1));
        assert_int_equal(rcc_weight_banks_needed(&task), points[i][2]);
    }
}

static void layers_are_covered_by_their_evidence(void **state)
{
    (void)state;
    static const struct {
        int64_t side, channels, size, stride, dilation, gaps;
        bool depthwise;
        enum rcc_grade grade;
    } layers[] = {
        {640, 3, 3, 2, 1, 0, false, RCC_MEASURED},   {7, 1152, 3, 1, 1, 0, false, RCC_MEASURED},
        {300, 512, 1, 1, 1, 0, false, RCC_MEASURED}, {30, 64, 11, 1, 1, 0, false, RCC_MEASURED},
        {30, 64, 3, 1, 2, 0, false, RCC_MEASURED},   {14, 2000, 5, 2, 1, 0, true, RCC_MEASURED},
        {40, 64, 2, 1, 1, 1, false, RCC_MEASURED},   {20, 64, 3, 1, 1, 1, false, RCC_MEASURED},
        {224, 3, 7, 2, 1, 0, false, RCC_DERIVED},    {30, 64, 3, 1, 3, 0, false, RCC_DERIVED},
        {30, 64, 3, 5, 1, 0, false, RCC_DERIVED},    {30, 64, 7, 1, 1, 0, true, RCC_DERIVED},
        {30, 64, 3, 1, 2, 0, true, RCC_DERIVED},     {80, 32, 2, 1, 1, 1, false, RCC_DERIVED},
        {30, 256, 7, 1, 1, 0, false, RCC_NEVER},     {224, 3, 16, 16, 1, 0, false, RCC_NEVER},
        {20, 32, 3, 1, 1, 2, false, RCC_NEVER},      {20, 32, 3, 1, 1, 1, true, RCC_NEVER},
    };
    for (size_t i = 0; i < RCC_COUNT(layers); i++) {
        struct rcc_geometry g = square_layer(layers[i].side, layers[i].channels, layers[i].size,
                                             layers[i].stride, layers[i].dilation);
        g.depthwise = layers[i].depthwise;
        g.gaps[RCC_Y] = g.gaps[RCC_X] = (uint8_t)layers[i].gaps;
        enum rcc_grade grade =
            rcc_conv_is_covered(&g, RCC_F16, measured()) ? RCC_MEASURED
            : rcc_conv_is_covered(&g, RCC_F16, rcc_allowed_recipes(RCC_DERIVED, RCC_TARGET_ANY)) ? RCC_DERIVED
                                                                                                 : RCC_NEVER;
        if (grade != layers[i].grade)
            fail_msg("layer %zu has grade %d", i, grade);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(tiled_convolutions_match_a_direct_sum), RIG_TEST(standalone_tasks_take_some_lines),
        RIG_TEST(pools_take_lines_or_part_of_one), cmocka_unit_test(weights_get_the_banks_that_boards_needed),
        cmocka_unit_test(layers_are_covered_by_their_evidence)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
