/* --quantize int8: each of its means, by the error of the bundle on inputs that were not among the samples.
 */
#include <math.h>
#include <string.h>

#include "compiler/files/tensor_file.h"
#include "compiler/quantize/output_error.h"
#include "compiler/reference/reference.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

#define LAYERS                                                           \
    "fn layer(x, n, size, seed, scale) {\n"                              \
    "  weight w: f32[n, size(x, 1), size, size] = random(seed, scale)\n" \
    "  weight b: f32[n] = random(seed + 50, 0.1)\n"                      \
    "  p = floor(size / 2)\n"                                            \
    "  return conv(x, w, b, pad=[p, p, p, p])\n"                         \
    "}\n"                                                                \
    "fn dense(x, n, seed) {\n"                                           \
    "  weight w: f32[size(x, -1), n] = random(seed, 0.2)\n"              \
    "  weight b: f32[n] = random(seed + 50, 0.1)\n"                      \
    "  return b + x @ w\n"                                               \
    "}\n"
#define MAP "input x: f32[1, 16, 8, 8]\n"
#define ROWS "input x: f32[M, 32]\n"

enum { SAMPLES = 8, UNSEEN = 1000 };

static const struct rcc_graph *graph_of(struct rcc_ctx *ctx, const char *text, int rows)
{
    return test_graph_text(ctx, "layers.rcg",
                           rcc_format(&ctx->arena, "dim M = %d\n" LAYERS "%s", rows, text));
}

/* Sample i is the random input of seed i. */
static struct rcc_options int8(struct rcc_ctx *ctx, const struct rcc_graph *graph, int count)
{
    const struct rcc_tensor *first = test_random_inputs(ctx, graph, 0);
    size_t bytes = test_tensor_bytes(first);
    struct rcc_tensor all = {
        first->dtype, {first->shape.rank + 1, {count}}, rcc_alloc(&ctx->arena, (size_t)count, bytes)};
    memcpy(all.shape.dims + 1, first->shape.dims, (size_t)first->shape.rank * sizeof(int64_t));
    for (size_t i = 0; i < (size_t)count; i++)
        memcpy((char *)all.data + i * bytes, test_random_inputs(ctx, graph, i)->data, bytes);
    const char *path = rcc_format(&ctx->arena, "%s/samples.npy", test_temp_dir());
    assert_true(rcc_write_npy(ctx, path, &all));
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.quantize.scheme = RCC_INT8;
    RCC_PUSH(&ctx->arena, &options.quantize.samples, (struct rcc_sample_file){"x", path});
    return options;
}

static struct test_build build(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct rcc_options options)
{
    struct test_build built;
    if (!test_try_build(ctx, graph, options, &built))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
    return built;
}

static struct test_build build_text(struct rcc_ctx *ctx, const char *text)
{
    const struct rcc_graph *graph = graph_of(ctx, text, 16);
    return build(ctx, graph, int8(ctx, graph, SAMPLES));
}

static const struct rcc_tensor *reference(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                          const struct rcc_tensor *inputs)
{
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->outputs.count);
    assert_true(rcc_reference_run(ctx, graph, inputs, NULL, outputs));
    return outputs;
}

static double worst_part(struct rcc_ctx *ctx, const struct rcc_graph *graph, const struct rcc_tensor *got,
                         const struct rcc_tensor *inputs)
{
    struct rcc_output_error *errors;
    double worst = 0;
    for (size_t i = rcc_output_errors(&ctx->arena, graph, got, reference(ctx, graph, inputs), &errors);
         i-- > 0;)
        worst = fmax(worst, errors[i].error);
    return worst;
}

static void assert_within(struct rcc_ctx *ctx, const struct test_build *built, double limit,
                          size_t int8_layers)
{
    const struct rcc_tensor *inputs = test_random_inputs(ctx, built->graph, UNSEEN);
    double error = worst_part(ctx, built->graph,
                              test_run(ctx, test_strict_simulator(ctx, 1), built, inputs).outputs, inputs);
    size_t layers = built->compilation.quantization->int8_layers;
    if (!(error <= limit) || layers != int8_layers)
        fail_msg("an error of %g with %zu int8 layers in\n%s", error, layers,
                 built->graph->source->text + sizeof LAYERS);
}

static const struct rcc_node *quantized_node(const struct test_build *built, enum rcc_op op, size_t index)
{
    const struct rcc_graph *graph = built->compilation.quantized[0].graph;
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (graph->nodes.items[id]->op == op && !index--)
            return graph->nodes.items[id];
    return NULL;
}

static double number(const struct rcc_node *constant)
{
    float value;
    rcc_constant_read_floats(constant->constant, 0, 1, 1, &value);
    return value;
}

static const struct {
    const char *text;
    size_t int8_layers;
} networks[] = {
    {MAP "a = relu(layer(x, 32, 3, 1, 0.2))\nb = layer(relu(layer(a, 16, 1, 2, 0.3)), 32, 3, 3, 0.1)\n"
         "output y = layer(max_pool(relu(a + b), kernel=[2, 2], stride=[2, 2]), 16, 1, 4, 0.2)\n",
     4},
    {MAP "weight d: f32[32, 1, 3, 3] = random(9, 0.8)\na = relu6(layer(x, 32, 1, 1, 2))\n"
         "output y = layer(relu6(conv(a, d, groups=32, pad=[1, 1, 1, 1])), 16, 1, 4, 0.2)\n",
     3},
    {MAP "a = silu(layer(x, 32, 1, 1, 0.5))\nb = slice(a, axis=1, start=16, end=32)\n"
         "c = b + silu(layer(b, 16, 3, 2, 0.2))\noutput y = layer(concat(a, c, axis=1), 16, 1, 4, 0.2)\n",
     3},
    {MAP "a = relu(layer(x, 32, 1, 1, 0.5))\np = avg_pool(a, kernel=[8, 8])\n"
         "output y = layer(a * sigmoid(layer(p, 32, 1, 2, 0.2)), 16, 1, 4, 0.2)\n",
     3},
    {MAP "a = clip(layer(x, 16, 1, 1, 0.5), min=-1, max=2)\noutput a\n"
         "output y = layer(resize(a, size=[16, 16], mode=\"nearest\"), 16, 3, 4, 0.2)\n",
     2},
    {"input x: f32[2, 16, 13, 3]\na = relu(layer(x, 32, 1, 1, 0.5))\n"
     "output y = dense(reduce_mean(reduce_mean(a, axis=3), axis=2), 20, 2)\n",
     2},
    {ROWS "output y = softmax(dense(relu(dense(x, 64, 1)), 20, 2))\n", 2},
    {ROWS
     "h = layernorm(x)\na = x + dense(softmax(dense(h, 32, 1) @ transpose(dense(h, 32, 2))) @ h, 32, 3)\n"
     "output y = a + dense(gelu(dense(layernorm(a), 64, 4)), 32, 5)\n",
     5},
    {"input x: f16[M, 32]\nweight w: f16[32, 32] = random(1, 0.3)\n"
     "output y = tanh(x @ transpose(w)) @ transpose(w)\n",
     2},
};

static void networks_of_every_kind_stay_close(void **state)
{
    for (size_t i = 0; i < RCC_COUNT(networks); i++) {
        struct test_build built = build_text(*state, networks[i].text);
        assert_within(*state, &built, 0.04, networks[i].int8_layers);
    }
}

/* Calibration runs floats that stand for the integers. The two may round a tie apart. */
static void one_sample_is_enough_and_its_error_is_that_of_the_graph(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(networks); i++) {
        const struct rcc_graph *graph = graph_of(ctx, networks[i].text, 16);
        struct test_build built = build(ctx, graph, int8(ctx, graph, 1));
        const struct rcc_calibration *report = built.compilation.quantization->calibration;
        const struct rcc_tensor *sample = test_random_inputs(ctx, graph, 0);
        double real =
            worst_part(ctx, graph, reference(ctx, built.compilation.quantized[0].graph, sample), sample);
        double told = 0;
        for (size_t p = 0; p < report->outputs.count; p++)
            told = fmax(told, report->outputs.items[p].error);
        assert_true(real > 0 && fabs(told / real - 1) < 0.1);
        assert_within(ctx, &built, 0.08, networks[i].int8_layers);
    }
}

/* With one scale, the faint half would get three steps. */
static void unequal_channels_are_equalised(void **state)
{
    struct test_build built = build_text(
        *state,
        MAP "weight k: f32[8, 1, 1] = [1, 1, 1, 1, 40, 40, 40, 40]\nweight w: f32[16, 8, 1, 1] = random(2)\n"
            "output y = conv(relu(layer(x, 8, 1, 1, 0.3) * k), w / reshape(k, shape=[1, 8, 1, 1]))\n");
    assert_within(*state, &built, 0.03, 2);
}

static void a_concat_shares_codes_while_its_parts_keep_their_sizes(void **state)
{
    struct test_build built =
        build_text(*state, MAP "weight w: f32[16, 16, 1, 1] = random(3)\nboth = concat(w, w / 100, axis=1)\n"
                               "output y = conv(concat(relu(layer(x, 16, 1, 1, 0.3)), relu(layer(x, 16, 1, "
                               "2, 30)), axis=1), both)\n");
    const struct rcc_node *concat = quantized_node(&built, RCC_OP_CONCAT, 0);
    for (int i = 1; i < 3; i++)
        assert_true(number(concat->inputs[0]->inputs[i]) == number(concat->inputs[1]->inputs[i]));
    assert_within(*state, &built, 0.03, 3);
}

static void boxes_and_scores_never_share_a_scale(void **state)
{
    struct test_build built = build_text(
        *state,
        MAP "h = relu(layer(x, 32, 3, 1, 0.2))\nboxes = layer(h, 4, 1, 2, 100)\n"
            "scores = sigmoid(layer(h, 20, 1, 3, 0.3) - 9)\noutput y = concat(boxes, scores, axis=1)\n");
    const struct rcc_calibration *report = built.compilation.quantization->calibration;
    assert_int_equal(report->outputs.count, 2);
    assert_string_equal(report->outputs.items[1].part, "scores");
    assert_non_null(quantized_node(&built, RCC_OP_QUANTIZE, 1));
    assert_null(quantized_node(&built, RCC_OP_QUANTIZE, 2));
    assert_within(*state, &built, 0.03, 3);
}

static void faint_scores_are_judged_by_their_logits(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph = graph_of(
        ctx, "input x: f32[2]\noutput y = transpose(reshape(concat(x, sigmoid(x), axis=0), shape=[2, 2]))\n",
        1);
    float want[] = {600, 1e-4F, 300, 2e-4F}, got[] = {600, 0, 301, 0};
    struct rcc_output_error *errors;
    assert_int_equal(rcc_output_errors(&ctx->arena, graph, &(struct rcc_tensor){RCC_F32, {2, {2, 2}}, got},
                                       &(struct rcc_tensor){RCC_F32, {2, {2, 2}}, want}, &errors),
                     2);
    assert_true(fabs(errors[0].error - 1 / hypot(600, 300)) < 1e-9);
    assert_true(errors[1].error > 0.5);
}

/* The layer's values reach about as far below 0 as above. */
static void no_codes_go_to_a_flat_tail(void **state)
{
    struct test_build built =
        build_text(*state, MAP "output y = layer(silu(layer(x, 16, 1, 1, 8)), 16, 1, 2, 1)\n");
    const struct rcc_node *before = quantized_node(&built, RCC_OP_QUANTIZE, 1);
    double scale = number(before->inputs[1]), zero = number(before->inputs[2]);
    assert_true((INT8_MIN - zero) * scale > -8 && (INT8_MAX - zero) * scale > 25);
    assert_within(*state, &built, 0.02, 2);
}

/* One weight in each column makes the others' codes coarse, and every value that they read is about 5. */
static void biases_undo_the_mean_error_of_weights(void **state)
{
    struct test_build built = build_text(
        *state,
        "input x: f32[M, 256]\nweight r: f32[256, 16] = random(1)\nweight big: f32[1, 16] = random(2, 3)\n"
        "w = concat(big + 20, slice(r, axis=0, start=1), axis=0)\n"
        "output y = (abs(x) * 0.1 + 5) @ w\n");
    struct rcc_ctx *ctx = *state;
    const struct rcc_tensor *x = test_random_inputs(ctx, built.graph, UNSEEN);
    const float *got = test_run(ctx, test_strict_simulator(ctx, 1), &built, x).outputs->data,
                *want = reference(ctx, built.graph, x)->data;
    assert_int_equal(built.compilation.quantization->int8_layers, 1);
    for (int i = 0; i < 16 * 16; i++) /* 4 is typical without */
        assert_true(fabsf(got[i] - want[i]) < 0.7F);
}

/* Each sample is flat, so rounding shifts all of it by an amount of its own. A correction by their mean would
 * be wrong for any other input. */
static void shifts_that_samples_do_not_share_are_left(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build built =
        build_text(ctx, "input x: f32[1, 32]\nweight w: f32[32, 64] = random(1)\n"
                        "output y = (expand(x, shape=[256, 32]) * abs(x)) @ round(w)\n");
    float zeros[32] = {0};
    const struct rcc_tensor blank = {RCC_F32, {2, {1, 32}}, zeros};
    const float *biases = reference(ctx, built.compilation.quantized[0].graph, &blank)->data;
    double square = 0;
    for (int n = 0; n < 64; n++)
        square += (double)biases[n] * biases[n] / 64;
    double step = number(quantized_node(&built, RCC_OP_QUANTIZE, 0)->inputs[1]);
    assert_true(sqrt(square) < 0.3 * step); /* their mean is 0.46 steps */
}

static void a_mean_and_its_classifier_follow_in_the_same_job(void **state)
{
    struct test_build built = build_text(
        *state, "input x: f32[1, 16, 7, 7]\na = reshape(relu(layer(x, 64, 3, 1, 0.2)), shape=[1, 64, 49])\n"
                "output y = dense(reduce_mean(a, axis=2), 20, 2)\n");
    assert_int_equal(built.compilation.bundle->jobs.count, 1);
    assert_within(*state, &built, 0.03, 2);
}

static void a_narrow_pair_of_layers_becomes_one_unless_it_is_named(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph =
        graph_of(ctx, MAP "narrow = layer(x, 8, 1, 1, 0.1)\noutput y = layer(narrow, 48, 1, 2, 0.2)\n", 1);
    struct rcc_options options = int8(ctx, graph, SAMPLES);
    struct test_build built = build(ctx, graph, options);
    assert_within(ctx, &built, 0.015, 1);
    assert_int_equal(built.compilation.quantization->kept.count, 0);
    RCC_PUSH(&ctx->arena, &options.quantize.kept_names, "narrow*");
    assert_int_equal(build(ctx, graph, options).compilation.quantization->kept.count, 1);
}

static void dead_channels_and_constant_values_do_no_harm(void **state)
{
    struct test_build built = build_text(
        *state, MAP "dead = relu(layer(x, 16, 1, 1, 0.1) - 50)\nflat = relu(layer(dead, 16, 3, 2, 0.3))\n"
                    "zero = layer(x, 16, 1, 3, 0)\nlive = relu(layer(x, 16, 1, 4, 0.3))\n"
                    "output y = layer(concat(dead, flat, zero, live, axis=1), 16, 1, 5, 0.3)\n");
    assert_within(*state, &built, 0.03, 5);
}

/* The middle layer reads a difference that is lost beside what all channels of a row share. */
#define FRAGILE                                                                                          \
    ROWS "h = layernorm(dense(x, 32, 1))\nweight w: f32[32, 32] = random(2)\n"                           \
         "fragile = (h + 100 * slice(x, axis=1, end=1)) @ (w - reduce_mean(w, axis=0, keepdims=true))\n" \
         "output y = dense(layernorm(fragile), 32, 3)\n"

static void the_costliest_layer_stays_in_fp16_to_meet_the_budget(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph = graph_of(ctx, FRAGILE, 16);
    struct rcc_options options = int8(ctx, graph, SAMPLES);
    struct test_build built = build(ctx, graph, options);
    const struct rcc_quantization *report = built.compilation.quantization;
    assert_int_equal(report->kept.count, 1);
    assert_string_equal(report->kept.items[0].name, "fragile");
    assert_true(report->calibration->layers.items[1].cost > 0.14);
    assert_within(ctx, &built, 0.14, 2);
    options.quantize.error_budget = 1;
    assert_int_equal(build(ctx, graph, options).compilation.quantization->int8_layers, 3);
    options.quantize.error_budget = 1e-5;
    assert_int_equal(build(ctx, graph, options).compilation.quantization->int8_layers, 0);
}

static void layers_are_kept_by_name_and_after_state(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph = graph_of(
        ctx,
        ROWS
        "state s: f32[M, 32]\nfirst = dense(x, 32, 1)\nnext = dense(relu(first), 32, 2) + dense(s, 32, 3)\n"
        "update(s, dense(x, 32, 5), cast(0, to=i32))\noutput y = dense(next, 32, 4)\n",
        16);
    struct rcc_options options = int8(ctx, graph, SAMPLES);
    RCC_PUSH(&ctx->arena, &options.quantize.kept_names, "first*");
    const struct rcc_quantization *report = build(ctx, graph, options).compilation.quantization;
    assert_int_equal(report->int8_layers, 1);
    assert_non_null(strstr(report->kept.items[0].reason, "first*"));
    assert_int_equal(report->kept.count, 4);
    for (size_t i = 1; i < 4; i++)
        assert_non_null(strstr(report->kept.items[i].reason, "state"));
}

/* A sum over more rows than the samples had would saturate. */
static void entry_points_share_scales_unless_their_values_differ(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *text = ROWS "h = relu(dense(x, 32, 1))\noutput y = dense(h, 32, 2)\n"
                            "output z = dense(reduce_sum(h, axis=0, keepdims=true), 32, 3)\n";
    struct rcc_named_graph graphs[] = {{"M=64", graph_of(ctx, text, 64)}, {"M=16", graph_of(ctx, text, 16)}};
    struct test_build built;
    assert_true(test_try_build_all(ctx, graphs, 2, int8(ctx, graphs[1].graph, SAMPLES), &built));
    assert_int_equal(built.compilation.quantization->kept.count, 1);
    assert_within(ctx, &built, 0.03, 3);
}

static void the_same_samples_give_the_same_bundle(void **state)
{
    struct rcc_bytes first = build_text(*state, FRAGILE).file, second = build_text(*state, FRAGILE).file;
    assert_int_equal(first.size, second.size);
    assert_memory_equal(first.data, second.data, first.size);
}

static void without_samples_it_says_what_to_supply(void **state)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.quantize.scheme = RCC_INT8;
    assert_false(test_try_build(*state, graph_of(*state, FRAGILE, 1), options, &(struct test_build){0}));
    test_assert_reported(*state, "--calibrate x=FOLDER");
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(networks_of_every_kind_stay_close),
                                       TEST_WITH_CTX(one_sample_is_enough_and_its_error_is_that_of_the_graph),
                                       TEST_WITH_CTX(unequal_channels_are_equalised),
                                       TEST_WITH_CTX(a_concat_shares_codes_while_its_parts_keep_their_sizes),
                                       TEST_WITH_CTX(boxes_and_scores_never_share_a_scale),
                                       TEST_WITH_CTX(faint_scores_are_judged_by_their_logits),
                                       TEST_WITH_CTX(no_codes_go_to_a_flat_tail),
                                       TEST_WITH_CTX(biases_undo_the_mean_error_of_weights),
                                       TEST_WITH_CTX(shifts_that_samples_do_not_share_are_left),
                                       TEST_WITH_CTX(a_mean_and_its_classifier_follow_in_the_same_job),
                                       TEST_WITH_CTX(a_narrow_pair_of_layers_becomes_one_unless_it_is_named),
                                       TEST_WITH_CTX(dead_channels_and_constant_values_do_no_harm),
                                       TEST_WITH_CTX(the_costliest_layer_stays_in_fp16_to_meet_the_budget),
                                       TEST_WITH_CTX(layers_are_kept_by_name_and_after_state),
                                       TEST_WITH_CTX(entry_points_share_scales_unless_their_values_differ),
                                       TEST_WITH_CTX(the_same_samples_give_the_same_bundle),
                                       TEST_WITH_CTX(without_samples_it_says_what_to_supply)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
