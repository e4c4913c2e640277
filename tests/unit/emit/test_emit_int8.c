/* int8 tasks on maps, fitted, emitted and run, against real arithmetic; and the grades of their recipes. */
#include <math.h>
#include <string.h>

#include "compiler/emit/pack.h"
#include "ir/schedule/gains.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"
#include "tests/support/emitted_run.h"
#include "tests/support/random_sizes.h"

enum { MOST_FILTERS = 80, MOST_DEPTH = 60 * 25, TABLE_OFFSET = 0x40000, MAP_BYTES = 0x10000 };

static const struct rcc_int8_result any_value = {0, INT8_MIN, INT8_MAX};

static double element(const struct rig *rig, uint32_t address, int64_t span, int64_t pixel, int64_t channel)
{
    return rig_get(rig, address, TEST_I8, (channel / 16 * span + pixel) * 16 + channel % 16);
}

static int32_t draw_int8(struct test_dice *dice)
{
    return (int32_t)test_below(dice, 256) + INT8_MIN;
}

/* From 1 down to 2^-octaves. */
static double draw_gain(struct test_dice *dice, int octaves)
{
    return exp2((double)test_below(dice, 1000) * octaves / -1000);
}

static struct rcc_int8_result draw_result(struct test_dice *dice)
{
    struct rcc_int8_result result = {draw_int8(dice), INT8_MIN, INT8_MAX};
    int64_t way = test_below(dice, 4);
    result.low = way == 0 ? result.zero : way == 1 ? draw_int8(dice) : INT8_MIN;
    if (way < 2 && test_below(dice, 2))
        result.high = result.low + (int32_t)test_below(dice, INT8_MAX + 1 - result.low);
    return result;
}

static double bounded(struct rcc_int8_result result, double steps)
{
    return fmin(fmax(steps + result.zero, result.low), result.high);
}

/* Half a step is the rounding's own. */
static void assert_within(double got, double exact, double error)
{
    if (fabs(got - exact) > 0.5 + error + 1e-9)
        fail_msg("%g, not %g within %g", got, exact, error);
}

static struct rcc_task whole_task(enum rcc_kind kind, struct rcc_geometry layer)
{
    struct rcc_task task = test_map_task(kind, RCC_I8, layer);
    task.a.width = layer.width;
    task.c.width = task.x.width = rcc_output_width(&layer);
    task.columns.offset = TABLE_OFFSET;
    return task;
}

enum way { DIRECT, DEPTHWISE, PACKED, RESIDUAL, SUM, TABLE, WAYS };

struct layer {
    struct rcc_task whole;
    struct rcc_int8_product product;
    struct rcc_int8_sum sum;
    int8_t weights[MOST_FILTERS * MOST_DEPTH], table[RCC_INT8_VALUES];
    int32_t weight_zeros[MOST_FILTERS], bias[MOST_FILTERS];
    double gains[MOST_FILTERS];
};

static struct rcc_geometry draw_geometry(struct test_dice *dice, enum way way)
{
    int64_t least = way == TABLE ? 30 : 5;
    struct rcc_geometry g = {least + test_below(dice, 6),
                             way == PACKED ? 16 : least + test_below(dice, 6),
                             1 + test_below(dice, way == PACKED || way == TABLE ? 4
                                                  : way == DEPTHWISE            ? MOST_FILTERS
                                                                                : 60),
                             1 + test_below(dice, 40),
                             RCC_UNIT_WINDOW,
                             .depthwise = way == DEPTHWISE};
    struct rcc_window *w = &g.window;
    for (int axis = 0; axis < RCC_MAP_AXES; axis++) {
        w->size[axis] = 1 + test_below(dice, 5);
        w->stride[axis] = 1 + test_below(dice, 2);
        w->pad[axis] = test_below(dice, w->size[axis]);
        w->pad[axis + 2] = test_below(dice, w->size[axis]);
    }
    g.filters = g.depthwise ? g.channels : g.filters;
    return g;
}

static void draw_layer(struct test_dice *dice, enum way way, struct layer *l)
{
    struct rcc_geometry g = draw_geometry(dice, way);
    l->whole = whole_task(RCC_KIND_CONV, g);
    l->whole.a.form = way == PACKED ? RCC_PIXELS : RCC_CUBE;
    l->product = (struct rcc_int8_product){g.filters,
                                           rcc_k(&g),
                                           rcc_written_channels(&g, RCC_I8),
                                           l->weights,
                                           l->weight_zeros,
                                           l->bias,
                                           l->gains,
                                           .result = draw_result(dice),
                                           .then_table = way == TABLE ? l->table : NULL};
    l->product.input_zero = draw_int8(dice);
    if (way == RESIDUAL) {
        l->product.residual.gain = 2 * draw_gain(dice, 3);
        l->product.residual.zero = draw_int8(dice);
        l->product.result.high = INT8_MAX;
    }
    if (way == SUM) {
        l->sum = (struct rcc_int8_sum){.gain = 2 * draw_gain(dice, 3), .result = any_value};
        l->sum.x.gain = 2 * draw_gain(dice, 3);
        l->sum.x.zero = draw_int8(dice);
        l->sum.result.zero = draw_int8(dice);
        l->sum.result.low = test_below(dice, 2) ? l->sum.result.zero : INT8_MIN;
        l->product.then_add = &l->sum;
    }
    bool gains_differ = test_below(dice, 2), zeros_differ = test_below(dice, 3) == 0;
    for (int64_t n = 0; n < g.filters; n++) {
        l->weight_zeros[n] = n && !zeros_differ ? l->weight_zeros[0] : draw_int8(dice) / 4;
        l->gains[n] = n && !gains_differ ? l->gains[0] : 0.01 * draw_gain(dice, 4) / sqrt((double)rcc_k(&g));
        l->bias[n] = 100 * draw_int8(dice);
    }
    for (int64_t i = 0; i < g.filters * rcc_k(&g); i++)
        l->weights[i] = (int8_t)draw_int8(dice);
    for (int i = 0; i < RCC_INT8_VALUES; i++)
        l->table[i] = (int8_t)draw_int8(dice);
}

static double steps_of(const struct rig *rig, const struct layer *l, int64_t result, int64_t filter)
{
    const struct rcc_geometry *g = &l->whole.geometry;
    const struct rcc_window *w = &g->window;
    int64_t taps = rcc_window_taps(w), depth = g->depthwise ? 1 : g->channels;
    double sum = l->bias[filter];
    for (int64_t tap = 0; tap < taps; tap++) {
        int64_t y = result / rcc_output_width(g) * w->stride[0] + tap / w->size[1] - w->pad[0];
        int64_t x = result % rcc_output_width(g) * w->stride[1] + tap % w->size[1] - w->pad[1],
                pixel = y * g->width + x;
        for (int64_t c = 0; c < depth && y >= 0 && y < g->height && x >= 0 && x < g->width; c++) {
            double a = l->whole.a.form == RCC_PIXELS
                           ? rig_get(rig, RIG_A, TEST_I8, pixel * depth + c)
                           : element(rig, RIG_A, l->whole.a.span, pixel, g->depthwise ? filter : c);
            sum += (a - l->product.input_zero) *
                   (l->weights[(filter * depth + c) * taps + tap] - l->weight_zeros[filter]);
        }
    }
    struct rcc_int8_term residual = l->product.residual;
    return sum * l->gains[filter] +
           residual.gain * (element(rig, RIG_X, rcc_m(g), result, filter) - residual.zero);
}

static void pack_weights(struct rig *rig, struct rcc_arena *arena, struct layer *l)
{
    const struct rcc_geometry *g = &l->whole.geometry;
    struct rcc_tensor tensor = {RCC_I8, {1, {rcc_k(g) * g->filters}}, l->weights};
    struct rcc_packed_constant constant =
        rcc_weights_by_tap(g, RCC_I8, rcc_constant_of_tensor(arena, &tensor));
    constant.row_fills = g->depthwise ? NULL : l->weight_zeros;
    rcc_pack(&constant, false, 0, constant.size, rig_at(rig, RIG_W), RCC_NEW(arena, struct rcc_pack_scratch));
}

/* A group of filters by so many lines. */
static void run_tiles(struct rig *rig, const struct rcc_task *whole, int64_t lines)
{
    const struct rcc_geometry *g = &whole->geometry;
    int64_t group = rcc_output_group(g, RCC_I8), height = rcc_output_height(g);
    for (int64_t f = 0; f < g->filters; f += group)
        for (int64_t y = 0; y < height; y += lines) {
            struct rcc_map_tile tile =
                rcc_cut_map_tile(RCC_KIND_CONV, g, (struct rcc_range){y, rcc_min(lines, height - y)},
                                 (struct rcc_range){0, whole->c.width});
            struct rcc_task task = *whole;
            task.geometry = tile.geometry;
            task.geometry.filters = g->depthwise ? rcc_min(group, g->filters - f) : group;
            task.geometry.channels = g->depthwise ? task.geometry.filters : g->channels;
            task.a.at.offset = tile.first_input * (task.a.form == RCC_PIXELS ? g->channels : 16) +
                               (g->depthwise ? f * task.a.span : 0);
            task.c.at.offset = task.x.at.offset = tile.first_output * 16 + f * task.c.span;
            task.weights.offset = rcc_filter_offset(g, RCC_I8, f);
            task.columns.offset += rcc_column_bytes(&task.epilogue) * f;
            assert_true(rcc_share_banks(&task));
            assert_false(rcc_task_recipes(&task) & RCC_RECIPE_BIT(UNKNOWN));
            rig_run_emitted(rig, &task);
        }
}

/* Returns the error that the fit promised. The spare lanes of the features are as random as the rest. */
static double check_layer(struct rig *rig, struct layer *l, int64_t lines)
{
    struct rcc_arena arena = {0};
    const struct rcc_geometry *g = &l->whole.geometry;
    struct rcc_int8_fit fit = rcc_fit_int8_product(&arena, &l->product);
    l->whole.epilogue = fit.epilogue;
    l->whole.loads_lut = fit.epilogue.lut != NULL;
    memcpy(rig_at(rig, RIG_X + TABLE_OFFSET), fit.table, (size_t)fit.table_bytes);
    pack_weights(rig, &arena, l);
    run_tiles(rig, &l->whole, lines);
    for (int64_t at = 0; at < rcc_m(g) * g->filters; at++) {
        int64_t pixel = at / g->filters, n = at % g->filters;
        double got = element(rig, RIG_C, rcc_m(g), pixel, n),
               exact = bounded(l->product.result, steps_of(rig, l, pixel, n));
        bool is_clear_of_ties = fabs(exact - nearbyint(exact)) < 0.5 - fit.filter_errors[n];
        double other = l->sum.x.gain * (element(rig, RIG_X, rcc_m(g), pixel, n) - l->sum.x.zero);
        if (!l->product.then_table && !l->product.then_add)
            assert_within(got, exact, fit.filter_errors[n]);
        else if (is_clear_of_ties && l->product.then_add)
            assert_within(
                got,
                bounded(l->sum.result, l->sum.gain * (nearbyint(exact) - l->product.result.zero) + other),
                fit.filter_errors[n]);
        else if (is_clear_of_ties)
            assert_within(got, l->table[lrint(exact) - INT8_MIN], 0);
    }
    rcc_arena_free(&arena);
    return fit.error;
}

static void fill_maps(struct rig *rig)
{
    rig_fill(rig, RIG_A, TEST_I8, MAP_BYTES, 1);
    rig_fill(rig, RIG_X, TEST_I8, MAP_BYTES, 1);
}

static void convolutions_keep_the_error_that_their_fit_states(void **state)
{
    static struct layer layer;
    struct test_dice dice = {.seed = 16};
    fill_maps(*state);
    for (int trial = 0; trial < 200; trial++) {
        enum way way = trial % WAYS;
        draw_layer(&dice, way, &layer);
        int64_t height = rcc_output_height(&layer.whole.geometry);
        assert_true(check_layer(*state, &layer, way == TABLE ? height : 1 + test_below(&dice, height)) <
                    0.15);
    }
}

static void gains_far_apart_fit_or_are_refused(void **state)
{
    static struct layer layer;
    struct test_dice dice = {.seed = 17};
    fill_maps(*state);
    do
        draw_layer(&dice, DIRECT, &layer);
    while (layer.product.filters < 3 || layer.product.depth < 200);
    layer.product.result = any_value;
    layer.product.filters = layer.whole.geometry.filters = 3;
    /* Little but a bias. */
    memcpy(layer.gains, (double[]){1e-3, 1e-11, 0}, 3 * sizeof(double));
    layer.bias[1] = 2000000000;
    for (int64_t i = 0; i < layer.product.depth; i++)
        layer.weights[layer.product.depth + i] = (int8_t)(layer.weight_zeros[1] + i % 3);
    assert_true(check_layer(*state, &layer, 4) < 0.05);

    memcpy(layer.gains, (double[]){0.9, 1e-3, 1.1e-4}, 3 * sizeof(double));
    layer.bias[1] = 0;
    assert_true(check_layer(*state, &layer, 4) > RCC_MOST_GAIN_ERROR);
    layer.gains[0] = 0;
    assert_true(check_layer(*state, &layer, 4) < 0.1);
}

static struct rcc_task stream_task(int64_t height, int64_t width, int64_t channels)
{
    return whole_task(RCC_KIND_STREAM, (struct rcc_geometry){height, width, channels, channels,
                                                             RCC_UNIT_WINDOW, .depthwise = true});
}

static void standalone_arithmetic_keeps_its_stated_error(void **state)
{
    struct rig *rig = *state;
    struct test_dice dice = {.seed = 18};
    fill_maps(rig);
    for (int trial = 0; trial < 150; trial++) {
        bool adds = trial % 3 == 0;
        struct rcc_int8_term terms[2];
        for (int i = 0; i < 2; i++) {
            terms[i].gain = (adds ? 4 : 0.2) * draw_gain(&dice, adds ? 8 : 2);
            terms[i].zero = draw_int8(&dice);
        }
        struct rcc_int8_term a = terms[0], x = terms[1];
        struct rcc_int8_result result = draw_result(&dice);
        struct rcc_int8_fit fit = adds ? rcc_fit_int8_add(a, x, result) : rcc_fit_int8_multiply(a, x, result);
        if ((result.low != result.zero && result.low > INT8_MIN) || result.high < INT8_MAX) {
            assert_true(isinf(fit.error));
            continue;
        }
        assert_true(fit.error < 0.1);
        struct rcc_task task = stream_task(5, 7, 48);
        task.epilogue = fit.epilogue;
        task.x_per_channel = trial % 3 == 2;
        assert_int_equal(rcc_recipes_grade(rcc_task_recipes(&task)),
                         fit.epilogue.requant.clamps ? RCC_DERIVED : RCC_MEASURED);
        rig_run_emitted(rig, &task);
        for (int64_t at = 0; at < task.a.span * 48; at++) {
            int64_t span = task.a.span, pixel = at % span, c = at / span;
            double left = a.gain * (element(rig, RIG_A, span, pixel, c) - a.zero);
            double right = x.gain * (element(rig, RIG_X, task.x_per_channel ? 1 : span,
                                             task.x_per_channel ? 0 : pixel, c) -
                                     x.zero);
            assert_within(element(rig, RIG_C, span, pixel, c),
                          bounded(result, adds ? left + right : left * right), fit.error);
        }
    }
}

static void a_table_is_exact(void **state)
{
    struct rig *rig = *state;
    struct rcc_arena arena = {0};
    struct test_dice dice = {.seed = 19};
    int8_t values[RCC_INT8_VALUES];
    for (int i = 0; i < RCC_INT8_VALUES; i++)
        values[i] = (int8_t)draw_int8(&dice);
    for (int i = 0; i < RCC_MIN_LUT_ELEMENTS; i++)
        rig_put(rig, RIG_A, TEST_I8, i, i % RCC_INT8_VALUES + INT8_MIN);
    struct rcc_task task = stream_task(8, 16, 32);
    task.epilogue.lut = rcc_int8_table(&arena, values);
    task.loads_lut = true;
    assert_int_equal(rcc_task_recipes(&task), RCC_RECIPE_BIT(I8_LUT));
    rig_run_emitted(rig, &task);
    for (int i = 0; i < RCC_MIN_LUT_ELEMENTS; i++)
        assert_within(rig_get(rig, RIG_C, TEST_I8, i), values[i % RCC_INT8_VALUES], 0);
    rcc_arena_free(&arena);
}

static void notched_copies_repeat_lines(void **state)
{
    enum { LINES = 9, FACTOR = 3, CHANNELS = 48 };
    struct rig *rig = *state;
    fill_maps(rig);
    for (int64_t width = 1; width < 6; width += 4) {
        struct rcc_task task = stream_task(LINES, width, CHANNELS);
        task.c.width *= FACTOR;
        task.c.span *= FACTOR;
        assert_int_equal(rcc_task_recipes(&task), RCC_RECIPE_BIT(NOTCHED_COPY));
        for (int64_t repeat = FACTOR - 1; repeat >= 0; repeat--) {
            task.c.at.offset = repeat * width * RCC_ATOM_BYTES;
            rig_run_emitted(rig, &task);
        }
        for (int64_t at = 0; at < task.c.span * CHANNELS; at++) {
            int64_t pixel = at % task.c.span, c = at / task.c.span;
            assert_within(element(rig, RIG_C, task.c.span, pixel, c),
                          element(rig, RIG_A, task.a.span, pixel / task.c.width * width + pixel % width, c),
                          0);
        }
    }
}

static void layers_are_graded_by_their_evidence(void **state)
{
    (void)state;
    enum {
        DW = 1,
        PIXELS = 2,
        SUMS = 4,
        ZERO = 8,
        GAINS = 16,
        CLAMP = 32,
        ADD = 64,
        LUT = 128,
        DILATED = 256
    };
    static const struct {
        int channels, size, stride, traits;
        enum rcc_grade grade;
    } layers[] = {
        {3, 7, 2, ZERO | GAINS | CLAMP, RCC_MEASURED},
        {1344, 1, 1, 0, RCC_MEASURED},
        {2048, 1, 1, 0, RCC_DERIVED},
        {768, 3, 1, 0, RCC_MEASURED},
        {800, 3, 1, 0, RCC_DERIVED},
        {32, 9, 1, 0, RCC_DERIVED},
        {32, 3, 3, 0, RCC_DERIVED},
        {32, 3, 1, DILATED, RCC_DERIVED},
        {96, 5, 2, DW | ZERO | GAINS, RCC_MEASURED},
        {96, 3, 1, DW | CLAMP, RCC_DERIVED},
        {96, 7, 1, DW, RCC_DERIVED},
        {3, 3, 1, PIXELS, RCC_MEASURED},
        {3, 3, 2, PIXELS, RCC_DERIVED},
        {3, 3, 1, PIXELS | ZERO, RCC_DERIVED},
        {2048, 1, 1, SUMS, RCC_MEASURED},
        {32, 3, 1, SUMS | DILATED, RCC_MEASURED},
        {32, 3, 1, SUMS | ZERO, RCC_DERIVED},
        {48, 3, 1, SUMS, RCC_DERIVED},
        {64, 3, 1, SUMS | DW, RCC_NEVER},
        {64, 1, 1, ADD, RCC_MEASURED},
        {64, 3, 1, ADD, RCC_DERIVED},
        {64, 1, 1, ADD | GAINS, RCC_DERIVED},
        {64, 1, 1, ADD | CLAMP, RCC_DERIVED},
        {64, 1, 1, LUT, RCC_DERIVED},
        {64, 1, 1, LUT | ADD, RCC_NEVER},
    };
    static const struct rcc_lut table;
    for (size_t i = 0; i < RCC_COUNT(layers); i++) {
        int traits = layers[i].traits, size = layers[i].size, stride = layers[i].stride,
            step = traits & DILATED ? 2 : 1, pad = size / 2;
        struct rcc_geometry g = {32,
                                 32,
                                 layers[i].channels,
                                 layers[i].channels,
                                 {{size, size}, {stride, stride}, {step, step}, {pad, pad, pad, pad}},
                                 .depthwise = traits & DW};
        struct rcc_conv_kind kind = {RCC_I8,
                                     traits & SUMS ? RCC_I32 : RCC_I8,
                                     traits & PIXELS ? RCC_PIXELS : RCC_CUBE,
                                     {.lut = traits & LUT ? &table : NULL,
                                      .combine = traits & ADD ? RCC_PLUS_X : RCC_ALONE,
                                      .requant = {.has_columns = traits & GAINS,
                                                  .clamps = traits & CLAMP,
                                                  .input_zero = traits & ZERO}}};
        enum rcc_grade grade = RCC_MEASURED;
        while (grade < RCC_NEVER &&
               !rcc_conv_kind_is_covered(&g, &kind, rcc_allowed_recipes(grade, RCC_TARGET_ANY)))
            grade++;
        if (grade != layers[i].grade)
            fail_msg("layer %zu has grade %d", i, grade);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(convolutions_keep_the_error_that_their_fit_states),
                                       RIG_TEST(gains_far_apart_fit_or_are_refused),
                                       RIG_TEST(standalone_arithmetic_keeps_its_stated_error),
                                       RIG_TEST(a_table_is_exact),
                                       RIG_TEST(notched_copies_repeat_lines),
                                       cmocka_unit_test(layers_are_graded_by_their_evidence)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
