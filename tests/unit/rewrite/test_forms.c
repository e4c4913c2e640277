/* The forms of convolutions and resizes: each computes what the reference does, and leaves covered layers. */
#include "compiler/reference/reference.h"
#include "ir/schedule/maps.h"
#include "ir/schedule/recipes.h"
#include "tests/support/checked_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

/* Layers stay in fp16 only where the size of their values is known. */
#define KNOWN_X(dims) "input bytes: u8[" dims "]\nx = cast(bytes, to=f32) * 0.0078125 - 1\n"

static int count_ops(const struct rcc_graph *graph, enum rcc_op op)
{
    int count = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        count += graph->nodes.items[i]->op == op;
    return count;
}

static int64_t macs_of(const struct rcc_graph *graph)
{
    int64_t macs = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        macs += rcc_macs_of(graph->nodes.items[i]);
    return macs;
}

static void assert_covered(const struct rcc_node *node)
{
    const int64_t *in = node->inputs[0]->shape.dims;
    struct rcc_geometry layer = {
        in[2], in[3], in[1], node->shape.dims[1], node->attrs.window, .depthwise = node->attrs.groups > 1};
    uint64_t measured = 0;
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        measured |= (uint64_t)(rcc_recipes[i].grade == RCC_MEASURED) << i;
    assert_true(node->attrs.groups == 1 || node->attrs.groups == in[1]);
    assert_true(rcc_conv_is_covered(&layer, RCC_F16, measured));
    for (int i = 1; i < node->input_count; i++)
        assert_non_null(node->inputs[i]->constant);
}

/* The reference runs both graphs, so only the order of sums and the rounding of constants differ. */
static const struct rcc_graph *checked_forms(struct rcc_ctx *ctx, const char *text,
                                             struct rcc_options options)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "forms.rcg", text);
    struct rcc_compilation compilation;
    const struct rcc_named_graph *formed =
        rcc_prepare_graphs(ctx, &(struct rcc_named_graph){"main", graph}, 1, &options, &compilation);
    if (!formed)
        fail_msg("%s%s", text, test_printed_diagnostics(ctx, false));
    for (size_t i = 0; i < formed->graph->nodes.count; i++)
        if (formed->graph->nodes.items[i]->op == RCC_OP_CONV)
            assert_covered(formed->graph->nodes.items[i]);
    assert_int_equal(macs_of(formed->graph) - formed->graph->added_macs, macs_of(graph));
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    struct rcc_tensor expected, got;
    assert_true(rcc_reference_run(ctx, graph, inputs, NULL, &expected));
    assert_true(rcc_reference_run(ctx, formed->graph, inputs, NULL, &got));
    struct rcc_distance distance = rcc_distance_between(&got, &expected);
    if (distance.unequal && !(distance.relative < 1e-5))
        fail_msg("%sis off by %g", text, distance.relative);
    return formed->graph;
}

static const char *random_layer(struct rcc_arena *arena, struct test_dice *dice, bool is_transposed)
{
    static const int group_counts[] = {1, 1, 1, 2, 3, 20, 40}, widths[] = {1, 1, 2, 3, 4, 8, 20};
    static const int sizes[] = {1, 2, 3, 3, 4, 5, 7, 9, 13}, steps[] = {1, 1, 1, 2, 2, 3, 5, 8};
    int groups = TEST_PICK(dice, group_counts),
        channels = groups > 3 ? 1 + test_one_in(dice, 4) : TEST_PICK(dice, widths);
    int filters = groups > 3 ? 1 + test_one_in(dice, 4) : TEST_PICK(dice, widths);
    int size[2], stride[2], dilation[2], lines[2], pad[4];
    for (int i = 0; i < 2; i++) {
        bool is_square = i && test_one_in(dice, 2);
        size[i] = is_square ? size[0] : TEST_PICK(dice, sizes);
        stride[i] = is_square ? stride[0] : TEST_PICK(dice, steps);
        dilation[i] = test_one_in(dice, 3) ? TEST_PICK(dice, steps) : 1;
        int extent = (size[i] - 1) * dilation[i] + 1;
        for (int side = i; side < 4; side += 2)
            pad[side] = (int)test_below(dice, is_transposed ? (extent + 1) / 2 : extent / 2 + 3);
        lines[i] = (int)(is_transposed ? 1 + test_below(dice, 6)
                                       : rcc_max(1, extent - pad[i] - pad[i + 2]) + test_below(dice, 14));
    }
    bool is_computed = test_one_in(dice, 6), follows_a_layer = test_one_in(dice, 2),
         has_bias = test_one_in(dice, 2);
    int images = 1 + test_one_in(dice, 4), output_pad = (int)test_below(dice, stride[0]);
    return rcc_format(
        arena,
        KNOWN_X("%d, %d, %d, %d") "%s w: f32[%d, %d, %d, %d]%s\nweight b: f32[%d] = random(2, 1)\n"
                                  "weight v: f32[%d, 1, 3, 3] = random(3, 1)\n"
                                  "output y = %s(%s, w%s, stride=[%d, %d], dilation=[%d, %d], pad=[%d, %d, "
                                  "%d, %d], groups=%d%s)\n",
        images, groups * channels, lines[0], lines[1], is_computed ? "input" : "weight",
        groups * (is_transposed ? channels : filters), is_transposed ? filters : channels, size[0], size[1],
        is_computed ? "" : " = random(1, 1)", groups * filters, groups * channels,
        is_transposed ? "conv_transpose" : "conv",
        follows_a_layer ? rcc_format(arena, "conv(x, v, pad=[1, 1, 1, 1], groups=%d)", groups * channels)
                        : "x",
        has_bias ? ", b" : "", stride[0], stride[1], dilation[0], dilation[1], pad[0], pad[1], pad[2], pad[3],
        groups, is_transposed ? rcc_format(arena, ", output_pad=[%d, 0]", output_pad) : "");
}

static void random_layers_keep_their_values(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 400; seed++) {
        struct rcc_ctx ctx = {0};
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.refused_recipes = seed % 5 ? 0 : RCC_RECIPE_BIT(F16_CONV) | RCC_RECIPE_BIT(F16_DEPTHWISE);
        const char *text = random_layer(&ctx.arena, &(struct test_dice){seed, 0}, seed % 3 == 0);
        const struct rcc_graph *formed = checked_forms(&ctx, text, options);
        assert_true(!options.refused_recipes || !count_ops(formed, RCC_OP_CONV));
        rcc_arena_free(&ctx.arena);
    }
}

#define F16_TOLERANCE 3e-3

static void assert_runs_within(struct rcc_ctx *ctx, const char *text, double tolerance)
{
    struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
    struct rcc_distance distance =
        test_distance_from_reference(ctx, &build, test_random_inputs(ctx, build.graph, 2));
    if (distance.unequal && !(distance.relative < tolerance))
        fail_msg("%sis off by %g", text, distance.relative);
    assert_int_equal(build.compilation.kernels->macs, macs_of(build.graph));
}

static void assert_runs(struct rcc_ctx *ctx, const char *text)
{
    assert_runs_within(ctx, text, F16_TOLERANCE);
}

static void random_layers_run(void **state)
{
    (void)state;
    for (uint64_t seed = 1000; seed < 1100; seed++) {
        struct rcc_ctx ctx = {0};
        assert_runs(&ctx, random_layer(&ctx.arena, &(struct test_dice){seed, 0}, seed % 3 == 0));
        rcc_arena_free(&ctx.arena);
    }
}

/* Weights may be wider than their input. bf16 keeps 8 bits. */
static void narrow_layers_run(void **state)
{
    (void)state;
    static const char *const types[][2] = {{"f16", "f16"}, {"f16", "f32"}, {"bf16", "bf16"}, {"bf16", "f32"}};
    static const char *const layers[] = {"conv(x, w, b, groups=4, dilation=[3, 1])",
                                         "conv(x, w, b, groups=4, stride=[5, 6], pad=[7, 0, 0, 2])",
                                         "conv_transpose(x, w, b, groups=4, stride=[2, 3])"};
    for (size_t i = 0; i < 2 * RCC_COUNT(types) * RCC_COUNT(layers); i++) {
        struct rcc_ctx ctx = {0};
        const char *const *type = types[i / 2 % RCC_COUNT(types)];
        const char *text =
            rcc_format(&ctx.arena,
                       "input x: %s[2, 24, 15, 11]\n%s w: %s[24, 6, 3, 4]%s\n"
                       "weight b: %s[24] = random(2, 1)\noutput y = %s\n",
                       type[0], i % 2 ? "input" : "weight", type[1], i % 2 ? "" : " = random(1, 1)", type[1],
                       layers[i / 2 / RCC_COUNT(types)]);
        assert_runs_within(&ctx, text, type[0][0] == 'b' ? 0x1p-7 : F16_TOLERANCE);
        rcc_arena_free(&ctx.arena);
    }
}

/* Layers of real networks, behind a layer that leaves a map. None may go back to the host. */
static void common_layers_stay_on_the_npu(void **state)
{
    (void)state;
    static const struct {
        int channels;
        const char *weights, *attributes;
    } layers[] = {
        {128, "128, 4, 3, 3", "groups=32, pad=[1, 1, 1, 1]"},
        {32, "64, 1, 3, 3", "groups=32, pad=[1, 1, 1, 1], stride=[2, 2]"},
        {96, "96, 1, 7, 7", "groups=96, pad=[3, 3, 3, 3]"},
        {48, "48, 1, 9, 9", "groups=48, pad=[4, 4, 4, 4]"},
        {64, "64, 1, 3, 3", "groups=64, pad=[2, 2, 2, 2], dilation=[2, 2]"},
        {64, "64, 1, 1, 3", "groups=64, pad=[0, 1, 0, 1]"},
        {32, "32, 32, 3, 3", "pad=[3, 3, 3, 3], dilation=[3, 3]"},
        {32, "32, 32, 5, 5", "pad=[2, 2, 2, 2], stride=[2, 2]"},
        {32, "32, 32, 3, 3", "pad=[12, 12, 12, 12], dilation=[12, 12]"},
        {1280, "16, 1280, 3, 3", "pad=[1, 1, 1, 1]"},
    };
    for (size_t i = 0; i < RCC_COUNT(layers); i++) {
        struct rcc_ctx ctx = {0};
        const char *text = rcc_format(
            &ctx.arena,
            KNOWN_X(
                "1, 8, 10, 12") "weight v: f32[%d, 8, 1, 1] = random(1, 0.5)\n"
                                "weight w: f32[%s] = random(2, 0.2)\noutput y = conv(conv(x, v), w, %s)\n",
            layers[i].channels, layers[i].weights, layers[i].attributes);
        const struct rcc_graph *formed = checked_forms(&ctx, text, RCC_DEFAULT_OPTIONS);
        if (count_ops(formed, RCC_OP_RESHAPE))
            fail_msg("%sis stacked by the host", text);
        assert_runs(&ctx, text);
        rcc_arena_free(&ctx.arena);
    }
}

static void transposed_layers_spread_their_input(void **state)
{
    (void)state;
    static const struct {
        int size;
        const char *rest;
    } layers[] = {{2, "b"}, {4, "pad=[1, 1, 1, 1]"}, {3, "b, pad=[1, 1, 1, 1], output_pad=[1, 1]"}};
    for (size_t i = 0; i < RCC_COUNT(layers); i++) {
        struct rcc_ctx ctx = {0};
        const char *text = rcc_format(
            &ctx.arena,
            KNOWN_X(
                "1, 8, 9, 7") "weight v: f32[40, 8, 1, 1] = random(1, 0.5)\n"
                              "weight u: f32[8, 24, 1, 1] = random(3, 0.5)\nweight b: f32[24] = "
                              "random(4, 1)\n"
                              "weight w: f32[40, 24, %d, %d] = random(2, 0.3)\n"
                              "output y = conv(relu(conv_transpose(conv(x, v), w, %s, stride=[2, 2])), u)\n",
            layers[i].size, layers[i].size, layers[i].rest);
        assert_int_equal(count_ops(checked_forms(&ctx, text, RCC_DEFAULT_OPTIONS), RCC_OP_CONV_TRANSPOSE), 1);
        assert_runs(&ctx, text);
        rcc_arena_free(&ctx.arena);
    }
}

/* The offset would show at the border if the padding were normalised too. */
static void the_host_passes_once_over_an_image(void **state)
{
    (void)state;
    static const struct {
        int size, width;
    } layers[] = {{7, 96}, {3, 96}, {3, 384}, {6, 384}};
    for (size_t i = 0; i < RCC_COUNT(layers); i++) {
        struct rcc_ctx ctx = {0};
        int size = layers[i].size, pad = (size - 1) / 2;
        const char *text =
            rcc_format(&ctx.arena,
                       "input x: u8[1, 64, %d, 3]\nweight s: f32[3] = [0.01, 0.02, 0.015]\n"
                       "weight m: f32[3] = [-2, -1, -1.5]\nweight w: f32[32, 3, %d, %d] = random(1, 0.2)\n"
                       "weight v: f32[8, 32, 1, 1] = random(2, 0.2)\n"
                       "p = transpose(cast(x, to=f32) * s + m, perm=[0, 3, 1, 2])\n"
                       "output y = conv(relu(conv(p, w, stride=[2, 2], pad=[%d, %d, %d, %d])), v)\n",
                       layers[i].width, size, size, pad, pad, pad, pad);
        assert_runs(&ctx, text);
        const struct rcc_program *program =
            test_build_text(&ctx, text, RCC_DEFAULT_OPTIONS).compilation.kernels;
        assert_int_equal(program->kernels.items[0]->kind, RCC_KIND_HOST);
        assert_int_equal(program->kernels.items[1]->kind, RCC_KIND_CONV);
        rcc_arena_free(&ctx.arena);
    }
}

static void linear_doubling_stays_on_the_npu(void **state)
{
    (void)state;
    for (int aligns_corners = 0; aligns_corners < 2; aligns_corners++) {
        struct rcc_ctx ctx = {0};
        const char *text = rcc_format(&ctx.arena,
                                      KNOWN_X("1, 8, 9, 7") "weight v: f32[40, 8, 1, 1] = random(1, 0.5)\n"
                                                            "weight u: f32[8, 40, 1, 1] = random(3, 0.5)\n"
                                                            "output y = conv(resize(conv(x, v), size=[18, "
                                                            "14], mode=\"linear\", coordinates=\"%s\"), u)\n",
                                      aligns_corners ? "align_corners" : "half_pixel");
        assert_int_equal(count_ops(checked_forms(&ctx, text, RCC_DEFAULT_OPTIONS), RCC_OP_GATHER) > 0,
                         aligns_corners);
        assert_runs(&ctx, text);
        rcc_arena_free(&ctx.arena);
    }
}

static void resizes_keep_their_values(void **state)
{
    (void)state;
    static const char *const modes[] = {"nearest", "linear", "cubic"};
    static const char *const rules[] = {"half_pixel",    "half_pixel_symmetric", "pytorch_half_pixel",
                                        "align_corners", "asymmetric",           "tf_half_pixel_for_nn"};
    for (uint64_t seed = 0; seed < 72; seed++) {
        struct rcc_ctx ctx = {0};
        struct test_dice dice = {seed, 0};
        int sizes[5];
        for (size_t i = 0; i < RCC_COUNT(sizes); i++)
            sizes[i] = 1 + (int)test_below(&dice, 16);
        const char *text = rcc_format(&ctx.arena,
                                      "input x: f32[2, %d, %d, %d]\noutput y = resize(x, size=[%d, %d], "
                                      "mode=\"%s\", coordinates=\"%s\", antialias=%s)\n",
                                      sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], modes[seed % 3],
                                      rules[seed / 3 % 6], seed < 54 ? "false" : "true");
        checked_forms(&ctx, text, RCC_DEFAULT_OPTIONS);
        assert_runs(&ctx, text);
        rcc_arena_free(&ctx.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_layers_keep_their_values),
                                       cmocka_unit_test(resizes_keep_their_values),
                                       cmocka_unit_test(common_layers_stay_on_the_npu),
                                       cmocka_unit_test(transposed_layers_spread_their_input),
                                       cmocka_unit_test(linear_doubling_stays_on_the_npu),
                                       cmocka_unit_test(the_host_passes_once_over_an_image),
                                       cmocka_unit_test(narrow_layers_run),
                                       cmocka_unit_test(random_layers_run)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
