/* Measures each op by compiling and running it: activations on every finite fp16 input, and the table in
 * docs/ops.md. With REGCC_WRITE_DOCS=1 it writes that table in place of checking it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/generated_text.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

#define PAGE REGCC_SOURCE_DIR "/docs/ops.md"
#define TABLE_HEAD                                                                                           \
    "| Op | Types | On the NPU | Grade | Added by `--evidence derived` | Added by `--target rknpu` | Worst " \
    "error |\n"
#define ACTIVATION_TOLERANCE 2e-3

enum { F16_INFINITY_BITS = 0x7c00, F16_SIGN_BIT = 0x8000 };

/* The operands of a sample, where they are not just `a` or `a, b`. An op with two forms has two rows. */
static const struct sample {
    enum rcc_op op;
    const char *operands, *form;
} samples[] = {
    {RCC_OP_MATMUL, "a, b", ""},
    {RCC_OP_ATTENTION, "a, b, c", ""},
    {RCC_OP_WHERE, "condition, a, b", ""},
    {RCC_OP_CLIP, "a, min=-1, max=3", ""},
    {RCC_OP_GELU, "a", ""},
    {RCC_OP_GELU, "a, approximate=\"tanh\"", ", tanh form"},
    {RCC_OP_RESHAPE, "a, shape=[-1, 32]", ""},
    {RCC_OP_EXPAND, "a, shape=[2, 8, 64, 64]", ""},
    {RCC_OP_SLICE, "a, axis=2, start=16", ""},
    {RCC_OP_CONCAT, "a, b", ""},
    {RCC_OP_GATHER, "a, index, axis=2", ""},
    {RCC_OP_CAST, "a, to=f32", ""},
    {RCC_OP_QUANTIZE, "a, 0.0078125", ""},
    {RCC_OP_DEQUANTIZE, "a, 0.0078125", ""},
    {RCC_OP_REQUANTIZE, "a, 0.3, out_zero=-5", ""},
    {RCC_OP_INT_ADD, "a, b, gain=0.3, other_gain=0.6", ""},
    {RCC_OP_INT_MUL, "a, b, gain=0.0078125", ""},
    {RCC_OP_MAX_POOL, "a, kernel=[2, 2]", ""},
    {RCC_OP_AVG_POOL, "a, kernel=[2, 2]", ""},
    {RCC_OP_RESIZE, "a, size=[96, 80]", ""},
    {RCC_OP_CONV, "a, filters, pad=[1, 1, 1, 1]", ""},
    {RCC_OP_CONV_TRANSPOSE, "a, filters, stride=[2, 2]", ""},
};

static bool is_activation(enum rcc_op op)
{
    return rcc_op_has(op, RCC_TRAIT_PIECEWISE | RCC_TRAIT_CURVE);
}

static size_t list_samples(struct sample *out)
{
    size_t count = 0;
    for (enum rcc_op op = 0; op < RCC_OP_STATE; op++) /* state has tests of its own */
    {
        size_t before = count;
        for (size_t i = 0; i < RCC_COUNT(samples); i++)
            if (samples[i].op == op)
                out[count++] = samples[i];
        if (count == before && !rcc_op_has(op, RCC_TRAIT_SOURCE))
            out[count++] = (struct sample){op, rcc_ops[op].min_inputs == 1 ? "a" : "a, b", ""};
    }
    return count;
}

/* NULL if the op does not take the type. An activation's input has room for every fp16 value. */
static const struct rcc_graph *sample_graph(struct rcc_ctx *ctx, struct sample sample, enum rcc_dtype dtype)
{
    const char *type = rcc_format(&ctx->arena, "%s[%s]", rcc_dtypes[dtype].name,
                                  is_activation(sample.op) ? "1024, 64" : "1, 8, 64, 64");
    return test_try_graph_text(ctx, "sample.rcg",
                               rcc_format(&ctx->arena,
                                          "input a: %s\ninput b: %s\ninput c: %s\ninput condition: bool[64]\n"
                                          "weight filters: f32[8, 8, 3, 3] = random(1, 0.2)\n"
                                          "weight index: i32[3] = [5, -1, 0]\noutput y = %s(%s)\n",
                                          type, type, type, rcc_ops[sample.op].name, sample.operands));
}

static void fill_with_every_finite_value(uint16_t *bits)
{
    for (int i = 0; i <= UINT16_MAX; i++)
        bits[i] = (i & ~F16_SIGN_BIT) < F16_INFINITY_BITS ? (uint16_t)i : 0;
}

static void keep_exact(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    double *exact = user;
    for (int64_t i = 0, count = strcmp(node->name, "y") == 0 ? rcc_shape_elements(&node->shape) : 0;
         i < count; i++)
        exact[i] = value->reals ? value->reals[i] : (double)value->integers[i];
}

struct measurement {
    double error, at_result; /* the first is over max(1, |result|) */
};

static struct measurement measure(struct sample sample, enum rcc_dtype dtype, struct rcc_options options)
{
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph = sample_graph(&ctx, sample, dtype);
    struct test_build build;
    if (!graph || !test_try_build(&ctx, graph, options, &build))
        fail_msg("%s", test_printed_diagnostics(&ctx, false));
    struct rcc_tensor *inputs = test_random_inputs(&ctx, graph, 1), rounded;
    if (is_activation(sample.op))
        fill_with_every_finite_value(inputs->data);
    const struct rcc_tensor *y = test_run(&ctx, test_strict_simulator(&ctx, 1), &build, inputs).outputs;
    int64_t count = rcc_shape_elements(&y->shape);
    double *exact = RCC_NEW_ARRAY(&ctx.arena, double, count);
    assert_true(rcc_reference_run(&ctx, graph, inputs, &(struct rcc_reference_observer){keep_exact, exact},
                                  &rounded));

    struct measurement worst = {0};
    for (int64_t i = 0; i < count; i++) {
        double got = rcc_load_real(y->dtype, y->data, i);
        double error = isnan(got) ? INFINITY : fabs(got - exact[i]) / fmax(1, fabs(exact[i]));
        if (isfinite(rcc_load_real(y->dtype, rounded.data, i)) && error > worst.error)
            worst = (struct measurement){error, exact[i]};
    }
    rcc_arena_free(&ctx.arena);
    return worst;
}

static void activations_are_right_on_every_input(void **state)
{
    (void)state;
    struct sample all[RCC_OP_COUNT + RCC_COUNT(samples)];
    struct rcc_options settings[] = {RCC_DEFAULT_OPTIONS, RCC_DEFAULT_OPTIONS, RCC_DEFAULT_OPTIONS};
    settings[1].optimise = false;
    settings[2].evidence = RCC_DERIVED;
    for (size_t i = 0, count = list_samples(all); i < count; i++)
        for (size_t s = 0; is_activation(all[i].op) && s < RCC_COUNT(settings); s++) {
            struct measurement worst = measure(all[i], RCC_F16, settings[s]);
            if (worst.error > ACTIVATION_TOLERANCE)
                fail_msg("%s%s is off by %g where it should be %g, in setting %zu", rcc_ops[all[i].op].name,
                         all[i].form, worst.error, worst.at_result, s);
        }
}

static void the_common_activations_run_on_the_npu(void **state)
{
    (void)state;
    struct sample all[RCC_OP_COUNT + RCC_COUNT(samples)];
    for (size_t i = 0, count = list_samples(all); i < count; i++) {
        enum rcc_op op = all[i].op;
        if (op != RCC_OP_SIGMOID && op != RCC_OP_TANH && op != RCC_OP_SILU && op != RCC_OP_GELU)
            continue;
        struct rcc_ctx ctx = {0};
        struct test_build build;
        assert_true(test_try_build(&ctx, sample_graph(&ctx, all[i], RCC_F16), RCC_DEFAULT_OPTIONS, &build));
        const struct rcc_bundle *bundle = build.compilation.bundle;
        assert_true(bundle->task_notes.count > 0);
        for (size_t s = 0; s < bundle->step_notes.count; s++) /* a layout change has no reason */
            assert_string_equal(rcc_bundle_name(bundle, bundle->step_notes.items[s].reason), "");
        rcc_arena_free(&ctx.arena);
    }
}

/* Sets of types, with a bit for each. */
struct placement {
    unsigned compiles, on_npu;
    enum rcc_grade grade;
};

static struct placement place(struct sample sample, struct rcc_options options)
{
    struct placement placement = {.grade = RCC_MEASURED};
    for (enum rcc_dtype dtype = 0; dtype < RCC_DTYPE_COUNT; dtype++) {
        struct rcc_ctx ctx = {0};
        const struct rcc_graph *graph = sample_graph(&ctx, sample, dtype);
        struct rcc_compilation compilation;
        if (graph && !rcc_compile(&ctx, &(struct rcc_named_graph){"main", graph}, 1, &options, &compilation))
            fail_msg("%s", test_printed_diagnostics(&ctx, false));
        placement.compiles |= (unsigned)(graph != NULL) << dtype;
        for (size_t t = 0; graph && t < compilation.bundle->task_notes.count; t++) {
            placement.on_npu |= 1U << dtype;
            if (compilation.bundle->task_notes.items[t].grade != RCC_MEASURED)
                placement.grade = RCC_DERIVED;
        }
        rcc_arena_free(&ctx.arena);
    }
    return placement;
}

static const char *type_names(struct rcc_arena *arena, unsigned types)
{
    if (types == (1U << RCC_DTYPE_COUNT) - 1)
        return "all";
    if (types == (1U << RCC_DTYPE_COUNT) - 1 - (1U << RCC_BOOL))
        return "all but bool";
    const char *text = "";
    for (int i = 0; i < RCC_DTYPE_COUNT; i++)
        if (types >> i & 1)
            text = rcc_format(arena, "%s%s%s", text, *text ? " " : "", rcc_dtypes[i].name);
    return text;
}

static const char *table_row(struct rcc_arena *arena, struct sample sample)
{
    struct rcc_options derived = RCC_DEFAULT_OPTIONS, rknpu = RCC_DEFAULT_OPTIONS;
    derived.evidence = RCC_DERIVED;
    rknpu.target = RCC_TARGET_RKNPU;
    struct placement usual = place(sample, RCC_DEFAULT_OPTIONS);
    enum rcc_dtype dtype = usual.compiles >> RCC_F16 & 1  ? RCC_F16
                           : usual.compiles >> RCC_I8 & 1 ? RCC_I8
                                                          : RCC_BOOL;
    double error = measure(sample, dtype, RCC_DEFAULT_OPTIONS).error;
    return rcc_format(arena, "| `%s`%s | %s | %s | %s | %s | %s | %s |\n", rcc_ops[sample.op].name,
                      sample.form, type_names(arena, usual.compiles),
                      usual.on_npu ? type_names(arena, usual.on_npu) : "none",
                      !usual.on_npu                 ? ""
                      : usual.grade == RCC_MEASURED ? "measured"
                                                    : "derived",
                      type_names(arena, place(sample, derived).on_npu & ~usual.on_npu),
                      type_names(arena, place(sample, rknpu).on_npu & ~usual.on_npu),
                      error ? rcc_format(arena, "%.4f", ceil(error * 1e4) / 1e4) : "0");
}

/* The table ends the page. */
static void the_table_is_up_to_date(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct sample all[RCC_OP_COUNT + RCC_COUNT(samples)];
    const char *table = TABLE_HEAD "| --- | --- | --- | --- | --- | --- | --- |\n";
    for (size_t i = 0, count = list_samples(all); i < count; i++)
        table = rcc_format(&ctx.arena, "%s%s", table, table_row(&ctx.arena, all[i]));

    test_generated_text(&ctx, PAGE, "| Op |", table);
    rcc_arena_free(&ctx.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(activations_are_right_on_every_input),
        cmocka_unit_test(the_common_activations_run_on_the_npu),
        cmocka_unit_test(the_table_is_up_to_date),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
