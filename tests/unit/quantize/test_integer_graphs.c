/* The rewrite from QDQ graphs to integer ops: what it makes, and that the results stay. */
#include <math.h>

#include "compiler/reference/reference.h"
#include "tests/support/campaign.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

#define TEXT(...) rcc_format(&ctx->arena, __VA_ARGS__)

/* `x` and `z` are maps on unlike grids, `w` has a scale for each filter, and `m` is a matrix as Gemm has it.
 */
static const char prelude[] =
    "input a: u8[1, 4, 6, 6]\ninput b: i8[1, 4, 6, 6]\n"
    "weight wq: i8[4, 4, 3, 3] = random(1, 127)\nweight ws: f32[4, 1, 1, 1] = [0.001, 0.002, 0.0013, "
    "0.0007]\n"
    "weight mq: u8[4, 6] = random(2, 255)\nweight ms: f32[4, 1] = [0.002, 0.001, 0.003, 0.0017]\n"
    "weight mz: u8[4, 1] = [120, 131, 128, 100]\nweight bias: f32[4] = [0.3, -0.2, 0.1, 0.7]\n"
    "weight gamma: f32[4, 1, 1] = [1.5, -0.7, 0.4, 1]\nweight zeros: f32[1, 4, 1, 6] = random(3, 0)\n"
    "weight faint: f32[4, 1, 1, 1] = [0.001, 1e-12, 0, 1.5e-8]\n"
    "x = dequantize(a, 0.02, 100)\nz = dequantize(b, 0.03, -7)\nw = dequantize(wq, ws)\n"
    "m = transpose(dequantize(mq, ms, mz))\nu = cast(90, to=u8)\n";

static const struct rcc_graph *graph_of(struct rcc_ctx *ctx, const char *body)
{
    return test_graph_text(ctx, "qdq.rcg", TEXT("%s%s\n", prelude, body));
}

static const struct rcc_graph *rewritten(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                         rcc_kept_layers *unconverted)
{
    const struct rcc_graph *result =
        rcc_make_integer_graph(ctx, rcc_imply_quantizers(ctx, graph, true), true, unconverted);
    if (!result)
        fail_msg("%s", test_printed_diagnostics(ctx, false));
    return result;
}

/* Those that depend on an input, less the changes between u8 and i8. A float op has a mark. */
static const char *ops_of(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    bool *varies = RCC_NEW_ARRAY(&ctx->arena, bool, graph->nodes.count);
    const char *text = "";
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        for (int j = 0; j < node->input_count; j++)
            varies[i] |= varies[node->inputs[j]->id];
        if (varies[i] && node->op != RCC_OP_CAST && node->inputs[0]->op != RCC_OP_CAST)
            text = TEXT("%s%s%s%s", text, *text ? " " : "", rcc_ops[node->op].name,
                        rcc_dtypes[node->dtype].is_float ? "!" : "");
        varies[i] |= node->op == RCC_OP_INPUT;
    }
    return text;
}

static struct rcc_tensor result_of(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                   const struct rcc_tensor *inputs)
{
    struct rcc_tensor y;
    assert_int_equal(graph->outputs.count, 1);
    assert_true(rcc_reference_run(ctx, graph, inputs, NULL, &y));
    return y;
}

struct gap {
    double largest, rms;
};

static struct gap gap_between(const struct rcc_tensor *got, const struct rcc_tensor *wanted)
{
    struct gap gap = {0};
    int64_t count = rcc_shape_elements(&wanted->shape);
    assert_true(got->dtype == wanted->dtype && rcc_shape_equal(&got->shape, &wanted->shape));
    for (int64_t i = 0; i < count; i++) {
        double error =
            fabs(rcc_load_real(got->dtype, got->data, i) - rcc_load_real(got->dtype, wanted->data, i));
        gap.largest = error <= gap.largest ? gap.largest : error;
        gap.rms += error * error / (double)count;
    }
    gap.rms = sqrt(gap.rms);
    return gap;
}

static struct rcc_tensor simulated(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                   const struct rcc_tensor *inputs, bool optimise)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    struct test_build build;
    options.optimise = optimise;
    if (!test_try_build(ctx, graph, options, &build))
        fail_msg("%s\n%s", test_printed_graph(ctx, graph, false), test_printed_diagnostics(ctx, false));
    return *test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs).outputs;
}

static void assert_within(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_tensor got,
                          struct rcc_tensor wanted, double most)
{
    double gap = gap_between(&got, &wanted).largest;
    if (!(gap <= most))
        fail_msg("off by %g:\n%s", gap, test_printed_graph(ctx, graph, false));
}

#define QDQ(value, scale) "dequantize(quantize(" value ", " scale ", 3), " scale ", 3)"
#define CONV(x) "conv(" x ", w, bias, pad=[1, 1, 1, 1])"

static void each_pattern_becomes_its_ops(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const struct {
        const char *value, *ops;
    } cases[] = {
        {CONV("x"), "conv requantize"},
        {"relu6(conv(z, w, stride=[2, 2]) * gamma + gamma)", "conv requantize"},
        {"relu(" QDQ(CONV("x"), "0.05") ")", "conv requantize"},
        {"conv(" QDQ("concat(x, zeros, axis=2)", "0.03") ", w)", "requantize conv requantize"},
        {"conv(concat(x, expand(" QDQ("cast(0, to=f32)", "1") ", shape=[1, 4, 6, 1]), axis=3), w)",
         "conv requantize"},
        {"conv(" QDQ("concat(x, expand(" QDQ("cast(0, to=f32)", "1") ", shape=[1, 4, 6, 1]), axis=3)",
                     "0.02") ", w)",
         "requantize conv requantize"},
        {"conv(x, dequantize(wq, faint), bias)", "conv requantize"},
        {"conv(concat(zeros, x, axis=2), w)", "conv requantize"},
        {"clip(x @ m + bias, min=-1, max=2)", "matmul requantize"},
        {"x @ z", "matmul requantize"},
        {"relu(x + z)", "int_add"},
        {"x - z", "int_add"},
        {QDQ("avg_pool(slice(z, axis=3, end=5), kernel=[5, 5])", "0.01") " * slice(x, axis=2, end=2)",
         "slice conv requantize slice int_mul"},
        {"reduce_mean(reshape(slice(slice(z, axis=2, end=3), axis=3, end=3), shape=[1, 4, 9]))",
         "slice slice conv requantize reshape"},
        {"x * " QDQ("sigmoid(x)", "0.008"), "gather"},
        {"tanh(" QDQ("silu(x)", "0.03") " * 2 - 1)", "gather"},
        {"z * gamma - gamma", "conv requantize"},
        {"concat(" QDQ(CONV("x"), "0.04") ", silu(z), z, axis=1)",
         "conv requantize gather requantize concat"},
        {"concat(" QDQ(CONV("x"), "0.06") ", z, axis=1)", "conv requantize requantize requantize concat"},
        {"reshape(" QDQ(CONV("x"), "0.04") ", shape=[4, 36])", "conv requantize reshape"},
        {QDQ("transpose(" QDQ(CONV("x"), "0.04") ")", "0.04"), "conv requantize transpose"},
        {"max_pool(silu(x), kernel=[2, 2])", "gather max_pool"},
        {"resize(z, size=[12, 12])", "requantize resize"},
        {"dequantize(max_pool(quantize(x + z, 0.06, u), kernel=[2, 2]), 0.06, u)",
         "int_add max_pool requantize"},
        {"softmax(x + z)", "dequantize! dequantize! add! softmax! quantize"},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        const struct rcc_graph *graph =
            graph_of(ctx, TEXT("output y = quantize(%s, 0.05, %s)", cases[i].value, i % 2 ? "u" : "-20"));
        const struct rcc_graph *integer = rewritten(ctx, graph, &(rcc_kept_layers){0});
        if (strcmp(ops_of(ctx, integer), cases[i].ops) != 0)
            fail_msg("%s became %s", cases[i].value, ops_of(ctx, integer));
        const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, i);
        struct rcc_tensor y = result_of(ctx, integer, inputs);
        assert_within(ctx, graph, y, result_of(ctx, graph, inputs), 1);
        assert_within(ctx, graph, simulated(ctx, graph, inputs, true), y, 1);
    }
}

/* The second rounding is of whole steps, so it can be exact, and the gains are powers of two to show it. */
static void a_relu_with_a_finer_grid_takes_no_task(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const results[] = {"0.03125, -128", "0.03125, 0", "0.0625, -100"};
    for (size_t i = 0; i < RCC_COUNT(results); i++) {
        const struct rcc_graph *graph = graph_of(
            ctx, TEXT("c = conv(dequantize(b, 0.03125, -7), dequantize(wq, 0.00390625), pad=[1, 1, 1, 1])\n"
                      "output y = quantize(relu(dequantize(quantize(c, 0.125, 60), 0.125, 60)), %s)",
                      results[i]));
        assert_string_equal(ops_of(ctx, rewritten(ctx, graph, &(rcc_kept_layers){0})),
                            "conv requantize requantize");
        struct test_build build;
        assert_true(test_try_build(ctx, graph, (struct rcc_options)RCC_DEFAULT_OPTIONS, &build));
        assert_true(test_first_task(&build, RCC_KIND_CONV) && !test_first_task(&build, RCC_KIND_STREAM));
        const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, i);
        assert_within(ctx, graph, simulated(ctx, graph, inputs, true), result_of(ctx, graph, inputs), 0);
    }
}

static void a_result_may_have_a_scale_for_each_channel(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph =
        graph_of(ctx, "output y = quantize(relu(" CONV("x") "), abs(gamma) / 50, -128)");
    const struct rcc_graph *integer = rewritten(ctx, graph, &(rcc_kept_layers){0});
    assert_string_equal(ops_of(ctx, integer), "conv requantize");
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    assert_within(ctx, graph, result_of(ctx, integer, inputs), result_of(ctx, graph, inputs), 1);
}

static void a_product_with_a_float_result_has_exact_sums(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const values[] = {"x @ m", "x @ z", "conv(x, w, bias)",
                                         "reshape(slice(reshape(z, shape=[-1]), end=6), shape=[6]) @ m"};
    for (size_t i = 0; i < RCC_COUNT(values); i++) {
        const struct rcc_graph *graph = graph_of(ctx, TEXT("output y = %s", values[i]));
        const char *ops = ops_of(ctx, rewritten(ctx, graph, &(rcc_kept_layers){0}));
        assert_true(strstr(ops, "matmul dequantize!") || strstr(ops, "conv dequantize!"));
        const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, i);
        assert_within(ctx, graph, simulated(ctx, graph, inputs, true), result_of(ctx, graph, inputs), 1e-5);
    }
}

static void layers_left_in_floats_are_named(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const cases[][2] = {
        {"layer = conv_transpose(x, w, stride=[2, 2])\noutput y = quantize(layer, 0.05)", "transposes"},
        {"layer = conv(softmax(x), w)\noutput y = quantize(layer, 0.05)", "its input is not quantised"},
        {"layer = conv(x, dequantize(wq, gamma / 1000))\noutput y = quantize(layer, 0.05)", "its weights"},
        {"layer = conv(x, slice(w, axis=1, end=1), groups=4)\noutput y = quantize(softmax(layer), 0.005)",
         "needed in floats"},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        rcc_kept_layers unconverted = {0};
        const struct rcc_graph *graph = graph_of(ctx, cases[i][0]);
        rewritten(ctx, graph, &unconverted);
        assert_int_equal(unconverted.count, 1);
        assert_string_equal(unconverted.items[0].name, "layer");
        assert_non_null(strstr(unconverted.items[0].reason, cases[i][1]));
        const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, i);
        assert_within(ctx, graph, simulated(ctx, graph, inputs, true), result_of(ctx, graph, inputs), 1);
    }
}

static void a_layer_in_floats_stays_a_convolution_beside_faint_filters(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph =
        graph_of(ctx, "output y = quantize(conv(x, cast(wq, to=f32) * faint, pad=[1, 1, 1, 1]), 0.05)");
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    const struct rcc_named_graph *prepared = rcc_prepare_graphs(ctx, &(struct rcc_named_graph){"main", graph},
                                                                1, &options, &(struct rcc_compilation){0});
    assert_null(strstr(ops_of(ctx, prepared->graph), "matmul"));
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    assert_within(ctx, graph, simulated(ctx, graph, inputs, true), result_of(ctx, graph, inputs), 1);
}

/* The value goes into a layer that passes it on unchanged, so the result shows its own error. */
static const struct rcc_graph *between_layers(struct rcc_ctx *ctx, const char *statements, double scale)
{
    return graph_of(ctx, TEXT("%s\nweight ones: i8[4, 1, 1, 1] = [1, 1, 1, 1]\n"
                              "steps = dequantize(quantize(v, %g, -30), %g, -30)\n"
                              "output y = quantize(conv(steps, dequantize(ones, 1), groups=4), %g, -30)",
                              statements, scale, scale, scale));
}

static void floats_between_quantised_layers_get_grids(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const cases[] = {
        "v = relu(" CONV("x") " + z)",
        "c = " CONV("x") "\nv = c * sigmoid(c)",
        "v = silu(x) + silu(z)",
        "s = relu(x + z)\nv = relu(s + " QDQ(CONV(QDQ("s", "0.06")), "0.08") ")",
        "v = silu(x) * sigmoid(z)",
        "v = relu(z) + min(z, 0) * (gamma / 4)",
        "v = reshape(reduce_mean(reshape(silu(slice(slice(x, axis=2, end=4), axis=3, end=4)), shape=[1, 4, "
        "16])),"
        " shape=[1, 4, 1, 1])",
        "v = avg_pool(relu(x), kernel=[2, 2])",
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        const struct rcc_graph *graph = between_layers(ctx, cases[i], 0.05);
        const struct rcc_graph *integer = rewritten(ctx, graph, &(rcc_kept_layers){0});
        if (strchr(ops_of(ctx, integer), '!'))
            fail_msg("%s became %s", cases[i], ops_of(ctx, integer));
        const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, i);
        struct rcc_tensor got = result_of(ctx, integer, inputs), wanted = result_of(ctx, graph, inputs);
        assert_true(gap_between(&got, &wanted).rms < 1);
        assert_within(ctx, graph, got, wanted, 2);
    }
}

static void no_grid_is_implied_that_would_lose_accuracy(void **state)
{
    struct rcc_ctx *ctx = *state;
    /* The sum's steps are far finer than any that hold its terms. */
    const struct rcc_graph *graph = between_layers(ctx, "v = silu(x) - silu(z)", 0.001);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    assert_within(ctx, graph, result_of(ctx, rewritten(ctx, graph, &(rcc_kept_layers){0}), inputs),
                  result_of(ctx, graph, inputs), 0);

    /* The first quantiser of `s` stands for a ReLU, so its grid would lose what the sum reads below 0. */
    graph = between_layers(
        ctx,
        "s = x + z\nr = dequantize(quantize(s, 0.03, -128), 0.03, -128)\nv = s + " QDQ(CONV("r"), "0.08"),
        0.1);
    assert_within(ctx, graph, result_of(ctx, rewritten(ctx, graph, &(rcc_kept_layers){0}), inputs),
                  result_of(ctx, graph, inputs), 1);
}

static void no_grid_is_implied_for_what_could_be_a_nan(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *text = "input offset: f32[4]\nv = silu(conv(x, w, %s))";
    const struct rcc_graph *fixed = between_layers(ctx, TEXT(text, "bias"), 0.05),
                           *given = between_layers(ctx, TEXT(text, "offset"), 0.05);
    assert_non_null(
        strstr(ops_of(ctx, rcc_imply_quantizers(ctx, fixed, true)), "conv! quantize dequantize! silu!"));
    assert_non_null(strstr(ops_of(ctx, rcc_imply_quantizers(ctx, given, true)), "conv! silu!"));
}

static void the_batch_norm_of_a_dead_filter_stays_in_int8(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph =
        graph_of(ctx, "weight steep: f32[4, 1, 1] = [1, 300, 9000, 2]\n"
                      "c = dequantize(quantize(conv(x, dequantize(wq, faint)), 0.05), 0.05)\n"
                      "output y = quantize(c * steep + gamma, 0.03)");
    const struct rcc_graph *integer = rewritten(ctx, graph, &(rcc_kept_layers){0});
    assert_null(strchr(ops_of(ctx, integer), '!'));
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    assert_within(ctx, graph, result_of(ctx, integer, inputs), result_of(ctx, graph, inputs), 1);
}

static void scores_that_share_the_step_of_boxes_draw_a_warning(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *text = "scores = sigmoid(z)\noutput y = quantize(concat(x * 100, scores, axis=1), %g)";
    rewritten(ctx, graph_of(ctx, TEXT(text, 0.5)), &(rcc_kept_layers){0});
    assert_int_equal(ctx->diagnostics.count, 0);
    rewritten(ctx, graph_of(ctx, TEXT(text, 2.5)), &(rcc_kept_layers){0});
    test_assert_reported(ctx, "'scores' is always 0");
}

static void the_tap_of_a_quantize_is_its_i8_value(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_graph *graph = test_graph_text(
        ctx, "qdq.rcg", TEXT("%sq = quantize(x + z, 0.05, u)\noutput y = dequantize(q, 0.05, u)\n", prelude));
    RCC_PUSH(&ctx->arena, &graph->tapped, graph->outputs.items[0].node->inputs[0]);
    const struct rcc_node *tap = rewritten(ctx, graph, &(rcc_kept_layers){0})->tapped.items[0];
    assert_true(tap && tap->op == RCC_OP_INT_ADD && tap->attrs.out_zero == 90 - 128);
    assert_string_equal(tap->name, "q");
}

struct drawing {
    struct rcc_ctx *ctx;
    struct test_dice dice;
    const char *declarations;
    int names;
};

static double draw_scale(struct drawing *d, double about)
{
    return about * exp2((double)test_below(&d->dice, 2000) / 1000 - 1);
}

static int draw_zero(struct drawing *d, bool is_unsigned)
{
    return (test_one_in(&d->dice, 4) ? 0 : (int)test_below(&d->dice, 256) - 128) + 128 * is_unsigned;
}

static const char *declare(struct drawing *d, const char *kind, const char *rest)
{
    struct rcc_ctx *ctx = d->ctx;
    const char *name = TEXT("t%d", d->names++);
    d->declarations = TEXT("%s%s %s: %s\n", d->declarations, kind, name, rest);
    return name;
}

static const char *draw_input(struct drawing *d, const char *shape)
{
    struct rcc_ctx *ctx = d->ctx;
    bool is_unsigned = test_one_in(&d->dice, 2);
    const char *name = declare(d, "input", TEXT("%s[%s]", is_unsigned ? "u8" : "i8", shape));
    double scale = draw_scale(d, 0.02);
    return TEXT("dequantize(%s, %g, %d)", name, scale, draw_zero(d, is_unsigned));
}

/* `list` is the shape of a value for each filter. */
static const char *draw_weights(struct drawing *d, const char *shape, const char *list, int terms)
{
    struct rcc_ctx *ctx = d->ctx;
    double scale = 0.01 / sqrt(terms);
    const char *bytes = declare(d, "weight", TEXT("i8[%s] = random(%d, 127)", shape, d->names));
    list = test_one_in(&d->dice, 3) ? "1" : list;
    const char *spread = declare(d, "weight", TEXT("f32[%s] = random(%d, %g)", list, d->names, scale));
    const char *zeros = declare(d, "weight", TEXT("i8[%s] = random(%d, 30)", list, d->names));
    return TEXT("dequantize(%s, abs(%s) + %g%s)", bytes, spread, scale / 4,
                test_one_in(&d->dice, 2) ? TEXT(", %s", zeros) : "");
}

static int draw_up_to(struct drawing *d, int most)
{
    return 1 + (int)test_below(&d->dice, most);
}

static const char *draw_convolution(struct drawing *d)
{
    struct rcc_ctx *ctx = d->ctx;
    int groups = test_one_in(&d->dice, 3) ? draw_up_to(d, 6) : 1;
    int channels = groups > 1 && test_one_in(&d->dice, 2) ? 1 : draw_up_to(d, 9);
    int filters = groups * (channels == 1 ? 1 : draw_up_to(d, 9)), n[10];
    for (size_t i = 0; i < RCC_COUNT(n); i++)
        n[i] = draw_up_to(d, 3);
    const char *x =
        draw_input(d, TEXT("%d, %d, %d, %d", 1 + n[0] / 3, groups * channels, 6 + n[1], 6 + n[2]));
    const char *w = draw_weights(d, TEXT("%d, %d, %d, %d", filters, channels, n[3], n[4]),
                                 TEXT("%d, 1, 1, 1", filters), channels * n[3] * n[4]);
    const char *bias = declare(d, "weight", TEXT("i32[%d] = random(%d, 9000)", filters, d->names));
    return TEXT("conv(%s, %s, dequantize(%s, 0.0001), groups=%d, stride=[%d, %d], dilation=[%d, 1], "
                "pad=[%d, %d, %d, %d])",
                x, w, bias, groups, n[5], 1 + n[5] / 2, 1 + n[6] / 3, n[7] - 1, n[8] - 1, n[9] - 1, n[1] - 1);
}

static const char *draw_matmul(struct drawing *d)
{
    struct rcc_ctx *ctx = d->ctx;
    int k = draw_up_to(d, 70), n = draw_up_to(d, 40);
    const char *x = draw_input(d, TEXT("%d, %d", draw_up_to(d, 9), k));
    const char *w = draw_weights(d, TEXT("%d, %d", k, n), TEXT("%d", n), k);
    return TEXT("%s @ %s + %s", x, w, declare(d, "weight", TEXT("f32[%d] = random(%d, 1)", n, d->names)));
}

static const char *draw_map_op(struct drawing *d)
{
    static const char *const pairs[] = {"add", "sub", "mul"}, *const curves[] = {"silu", "hardswish", "tanh",
                                                                                 "neg"};
    struct rcc_ctx *ctx = d->ctx;
    const char *x = draw_input(d, "1, 5, 6, 7");
    switch (test_below(&d->dice, 4)) {
    case 0: {
        const char *other = draw_input(d, test_one_in(&d->dice, 3) ? "1, 5, 1, 1" : "1, 5, 6, 7");
        return TEXT("%s(%s, %s)", TEST_PICK(&d->dice, pairs), x, other);
    }
    case 1:
        return TEXT("%s(%s * 1.5)", TEST_PICK(&d->dice, curves), x);
    case 2:
        return TEXT("%s(%s, kernel=[3, 2], stride=[2, 1], pad=[1, 0, 1, 1])",
                    test_one_in(&d->dice, 2) ? "avg_pool" : "max_pool", x);
    default:
        return TEXT("concat(%s, sigmoid(%s), axis=1)", x, draw_input(d, "1, 3, 6, 7"));
    }
}

/* One op, and a clamp or a move that the same quantize covers. */
static const char *draw_graph(struct drawing *d)
{
    static const char *const tails[][2] = {{"(", ")"},          {"relu(", ")"},
                                           {"relu6(", ")"},     {"clip(", ", min=-0.7, max=1.1)"},
                                           {"transpose(", ")"}, {"relu(reshape(", ", shape=[-1]))"}};
    static const char *(*const ops[])(struct drawing *) = {draw_convolution, draw_convolution, draw_matmul,
                                                           draw_map_op, draw_map_op};
    struct rcc_ctx *ctx = d->ctx;
    const char *value = TEST_PICK(&d->dice, ops)(d), *const *tail = TEST_PICK(&d->dice, tails);
    bool is_unsigned = test_one_in(&d->dice, 2);
    double scale = draw_scale(d, 0.03);
    return TEXT("%soutput y = quantize(%s%s%s, %g, cast(%d, to=%s))\n", d->declarations, tail[0], value,
                tail[1], scale, draw_zero(d, is_unsigned), is_unsigned ? "u8" : "i8");
}

static void random_layers_stay_within_a_step(void **state)
{
    (void)state;
    enum { SIMULATED_EVERY = 3 };
    for (uint64_t seed = 0, count = test_setting("REGCC_INTEGER_GRAPHS", 600); seed < count; seed++) {
        struct rcc_ctx *ctx = &(struct rcc_ctx){0};
        const char *text = draw_graph(&(struct drawing){ctx, {seed, 0}, "", 0});
        const struct rcc_graph *graph = test_graph_text(ctx, "drawn.rcg", text);
        const struct rcc_graph *integer = rewritten(ctx, graph, &(rcc_kept_layers){0});
        if (strchr(ops_of(ctx, integer), '!'))
            fail_msg("%s became %s", text, ops_of(ctx, integer));
        const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, seed);
        struct rcc_tensor wanted = result_of(ctx, graph, inputs);
        assert_within(ctx, graph, result_of(ctx, integer, inputs), wanted, 1);
        if (seed % SIMULATED_EVERY == 0)
            assert_within(ctx, graph, simulated(ctx, graph, inputs, seed % 4 != 0), wanted, 1);
        rcc_arena_free(&ctx->arena);
    }
}

/* With i32 as the result, no task takes the zero points, and the sums must be exact. */
static void integer_products_give_exact_sums(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const values[] = {
        "conv(b, wq, add, off, zero=-7, pad=[1, 0, 2, 1], stride=[2, 1], dilation=[1, 2])",
        "conv(b, slice(wq, axis=1, end=2), add, off, zero=100, groups=2, pad=[1, 1, 1, 1])",
        "conv(b, slice(b, axis=2, end=2))",
        "matmul(b, reshape(slice(wq, axis=1, end=2), shape=[3, 1, 6, 4]), add, off, zero=5)",
        "matmul(reshape(b, shape=[4, 36]), transpose(reshape(wq, shape=[4, 36])), add, zero=-128)",
    };
    for (size_t i = 0; i < RCC_COUNT(values); i++) {
        const struct rcc_graph *graph = graph_of(
            ctx,
            TEXT(
                "weight add: i32[4] = random(5, 99999)\nweight off: i8[4] = [-128, 0, 3, 127]\noutput y = %s",
                values[i]));
        const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, i);
        assert_within(ctx, graph, simulated(ctx, graph, inputs, true), result_of(ctx, graph, inputs), 0);
        test_assert_round_trips(ctx, graph);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(each_pattern_becomes_its_ops),
        TEST_WITH_CTX(a_relu_with_a_finer_grid_takes_no_task),
        TEST_WITH_CTX(a_result_may_have_a_scale_for_each_channel),
        TEST_WITH_CTX(a_product_with_a_float_result_has_exact_sums),
        TEST_WITH_CTX(layers_left_in_floats_are_named),
        TEST_WITH_CTX(a_layer_in_floats_stays_a_convolution_beside_faint_filters),
        TEST_WITH_CTX(floats_between_quantised_layers_get_grids),
        TEST_WITH_CTX(no_grid_is_implied_that_would_lose_accuracy),
        TEST_WITH_CTX(no_grid_is_implied_for_what_could_be_a_nan),
        TEST_WITH_CTX(the_batch_norm_of_a_dead_filter_stays_in_int8),
        TEST_WITH_CTX(scores_that_share_the_step_of_boxes_draw_a_warning),
        TEST_WITH_CTX(the_tap_of_a_quantize_is_its_i8_value),
        TEST_WITH_CTX(integer_products_give_exact_sums),
        cmocka_unit_test(random_layers_stay_within_a_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
