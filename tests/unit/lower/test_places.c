/* The ops that find places or write to them: worked examples, and bundles against the reference. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/host_builder.h"

static void expect_values(const struct rcc_tensor *got, const double *wanted, int64_t count, const char *text)
{
    assert_int_equal(rcc_shape_elements(&got->shape), count);
    for (int64_t i = 0; i < count; i++) {
        double value = rcc_load_real(got->dtype, got->data, i);
        if (value != wanted[i] && !(isnan(value) && isnan(wanted[i])))
            fail_msg("element %d is %g, not %g, in\n%s", (int)i, value, wanted[i], text);
    }
}

static struct rcc_tensor *with_x(struct rcc_ctx *ctx, const struct test_build *build, const double *x)
{
    struct rcc_tensor *inputs = test_random_inputs(ctx, build->graph, 1);
    for (int64_t i = 0; i < rcc_shape_elements(&inputs->shape); i++)
        rcc_store_real(inputs->dtype, inputs->data, i, x[i]);
    return inputs;
}

static void worked_examples(void **state)
{
    static const char operands[] =
        "input x: f32[6]\nweight at: i32[6] = [0, -1, 0, 2, 2, 2]\nweight old: f32[4] = [1, 2, 3, 4]\n"
        "weight boxes: f32[6, 4] = [0,0,2,2, 2,3,0,0, 0,0,2,1, 5,5,6,6, 5,5,6,6, 9,9,9,9]\n";
    static const struct {
        const char *expression;
        double x[6];
        int count;
        double y[6];
    } examples[] = {
        {"top_places(x, count=4)", {1, 7, -2, 7, 3, 1}, 4, {1, 3, 4, 0}},
        {"top_places(x, count=6)", {-0.0, INFINITY, 0, NAN, -INFINITY, -1}, 6, {3, 1, 0, 2, 5, 4}},
        {"top_places(less(0, x), count=6)", {0, 1, 0, 1, 1, 0}, 6, {1, 3, 4, 0, 2, 5}},
        {"suppress(x, boxes, less(0, x), 0.5, count=6)", {6, 5, 4, 2, 3, 1}, 6, {0, 2, 4, 5, -1, -1}},
        {"suppress(x, boxes, less(0, x), 0.5, count=2)", {0, 5, 4, 2, 3, 1}, 2, {1, 2}},
        {"suppress(x, boxes, less(9, x), 0.5, count=2)", {6, 5, 4, 2, 3, 1}, 2, {-1, -1}},
        {"scatter(old, at, x)", {5, 6, 7, 8, 9, 10}, 4, {7, 2, 10, 6}},
        {"scatter(old, at, x, merge=\"add\")", {5, 6, 7, 8, 9, 10}, 4, {13, 2, 30, 10}},
        {"scatter(old, at, x, merge=\"mul\")", {5, 6, 7, 1, 2, 3}, 4, {35, 2, 18, 24}},
        {"scatter(old, at, x, merge=\"max\")", {5, 0, 7, 8, NAN, 10}, 4, {7, 2, NAN, 4}},
        {"scatter(old, at, x, merge=\"min\")", {5, 0, 7, 8, -9, 10}, 4, {1, 2, -9, 0}},
        {"cell(x)", {-1.5, -1, -0.25, 0, 0.75, 70000.5}, 6, {-2, -1, -1, 0, 0, 70000}},
        {"bounded(cast(x, to=i32), 7)", {-1, 0, 1, 2, 7, 7}, 6, {-1, 0, 1, 2, 7, 7}},
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(examples); i++) {
        const char *text = rcc_format(&ctx->arena, "%soutput y = %s\n", operands, examples[i].expression);
        struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
        struct rcc_tensor *inputs = with_x(ctx, &build, examples[i].x), reference;
        assert_true(rcc_reference_run(ctx, build.graph, inputs, NULL, &reference));
        expect_values(&reference, examples[i].y, examples[i].count, text);
        expect_values(test_run(ctx, test_device(ctx, i), &build, inputs).outputs, examples[i].y,
                      examples[i].count, text);
    }
}

/* Inputs are whole numbers below `kinds`, so that all is exact, and few kinds make ties. */
static void expect_reference(struct rcc_ctx *ctx, const char *text, int kinds, uint64_t seed)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.optimise = seed % 3 != 0;
    struct test_build build = test_build_text(ctx, text, options);
    struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, seed), reference;
    for (struct rcc_tensor *x = inputs; x < inputs + build.graph->inputs.count; x++)
        for (int64_t i = 0; i < rcc_shape_elements(&x->shape); i++)
            rcc_store_real(x->dtype, x->data, i,
                           fmod(floor(fabs(rcc_load_real(x->dtype, x->data, i)) * 1021), kinds));
    assert_true(rcc_reference_run(ctx, build.graph, inputs, NULL, &reference));
    int64_t count = rcc_shape_elements(&reference.shape);
    double *wanted = RCC_NEW_ARRAY(&ctx->arena, double, count);
    for (int64_t i = 0; i < count; i++)
        wanted[i] = rcc_load_real(reference.dtype, reference.data, i);
    expect_values(test_run(ctx, test_device(ctx, seed), &build, inputs).outputs, wanted, count, text);
}

static const int lengths[] = {1, 2, 7, 16, 33, 500, 5000};

static void top_places_match_the_reference(void **state)
{
    static const char *const types[] = {"f32", "f16", "i64", "i8", "bool"};
    struct rcc_ctx *ctx = *state;
    for (int i = 0; i < 70; i++) {
        int length = lengths[i % 7], count = i % 4 ? 1 + i * 37 % rcc_min(length, 40) : length;
        expect_reference(
            ctx,
            rcc_format(&ctx->arena,
                       i / 35 ? "input x: %s[2, %d, 40]\noutput y = top_places(x, axis=1, count=%d)"
                              : "input x: %s[5, %d]\noutput y = cast(top_places(x, count=%d), to=f32)",
                       types[i % 5], length, count),
            i % 3 ? 1000 : 3, (uint64_t)i);
    }
}

static void suppression_matches_the_reference(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (int i = 0; i < 21; i++)
        expect_reference(ctx,
                         rcc_format(&ctx->arena,
                                    "dim N = %d\ninput s: f32[2, 3, N]\ninput b: %s[2, %d, N, 4]\n"
                                    "output y = suppress(s, b, %s, 0.25, count=min(N, %d))",
                                    lengths[i % 7], i % 2 ? "f16" : "f32", i % 3 ? 1 : 3,
                                    i % 4 ? "less(3, s)" : "true", 1 + i * 3),
                         20, (uint64_t)i);
}

static void scatters_match_the_reference(void **state)
{
    static const char *const merges[] = {"replace", "add", "max", "min"};
    /* In the second, each place gets one value many times. In the third, the copy has another reader. */
    static const char *const forms[] = {"scatter(x, at - 3, v, axis=1, merge=\"%s\")",
                                        ("scatter(x, expand(slice(at, end=1), shape=[N]), expand(slice(v, "
                                         "axis=1, end=1), shape=[3, N, W]), axis=1, merge=\"%s\")"),
                                        "scatter(more, at, v + v, axis=1, merge=\"%s\") - more"};
    struct rcc_ctx *ctx = *state;
    for (int i = 0; i < 60; i++)
        expect_reference(ctx,
                         rcc_format(&ctx->arena,
                                    "dim N = %d\ndim W = %d\ninput x: %s[3, 6, W]\ninput at: i32[N]\ninput "
                                    "v: %s[3, N, W]\nmore = x + x\noutput y = %s",
                                    lengths[i % 7], i % 5 ? i % 5 * 9 - 8 : 1, i / 12 % 2 ? "f32" : "i64",
                                    i / 12 % 2 ? "f32" : "i64",
                                    rcc_format(&ctx->arena, forms[i % 3], merges[i % 4])),
                         6, (uint64_t)i);
}

static void expect_failure(struct rcc_ctx *ctx, const char *text, double x, const char *words)
{
    struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
    struct rcc_tensor *inputs = with_x(ctx, &build, &x), reference;
    assert_false(rcc_reference_run(ctx, build.graph, inputs, NULL, &reference));
    assert_false(test_try_run(ctx, test_device(ctx, 1), &build, inputs, &(struct test_outcome){0}));
    assert_non_null(strstr(ctx->diagnostics.items[ctx->diagnostics.count - 1].message, words));
    ctx->error_count = ctx->diagnostics.count = 0;
}

static void bad_data_names_its_node(void **state)
{
    static const char scatter[] = "input x: i32[1]\ninput v: f32[1]\nput = scatter(concat(v, v), x, v, "
                                  "merge=\"add\")\noutput y = put * 2";
    expect_failure(*state, scatter, 2, "node 'put' got the index 2 into 2 items");
    expect_failure(*state, scatter, -3, "node 'put' got the index -3 into 2 items");
    expect_failure(*state,
                   "input x: i32[1]\ninput v: f32[9]\nfound = bounded(x, 5)\noutput y = gather(v, found)", 6,
                   "node 'found' counted 6, but its bound is 5");
}

static const char *fault_of(int opcode, int dtype, int64_t integer, struct rcc_operand operand)
{
    struct builder *b = build_begin(2, (int64_t[]){1, 8});
    int real = build_load(b, build_dense(b, RCC_F32)), whole = build_load(b, build_dense(b, RCC_I32));
    operand.layout = rcc_blocked_layout(1, 8, 8);
    operand.is_written = opcode == RCC_HOST_SCATTER;
    build(b, (struct rcc_instruction){.opcode = opcode,
                                      .dtype = dtype,
                                      .operand = build_operand(b, operand),
                                      .sources = {real, operand.is_written ? whole : real, real},
                                      .integer = integer});
    const char *fault = rcc_host_step_fault(&b->step, b->sizes, b->step.operand_count);
    build_end(b);
    return fault;
}

static void steps_that_would_overrun_are_refused(void **state)
{
    (void)state;
    const struct rcc_operand four = {.dtype = RCC_F32, .index_col_step = 1, .index_count = 4},
                             three = {.dtype = RCC_F32, .index_col_step = 1, .index_count = 3},
                             halves = {.dtype = RCC_F16, .index_col_step = 1, .index_count = 4};
    for (int opcode = RCC_HOST_TOP_PLACES; opcode <= RCC_HOST_SUPPRESS; opcode++) {
        assert_null(fault_of(opcode, RCC_I32, 8, four));
        assert_non_null(fault_of(opcode, RCC_I32, 9, four));
        assert_non_null(fault_of(opcode, RCC_I32, 0, four));
        assert_non_null(fault_of(opcode, RCC_I64, 8, four));
    }
    assert_non_null(fault_of(RCC_HOST_SUPPRESS, RCC_I32, 8, three));
    assert_non_null(fault_of(RCC_HOST_SUPPRESS, RCC_I32, 8, halves));
    assert_null(fault_of(RCC_HOST_SCATTER, RCC_F32, RCC_MERGE_MIN, four));
    assert_null(fault_of(RCC_HOST_SCATTER, RCC_F32, RCC_MERGE_REPLACE, halves));
    assert_non_null(fault_of(RCC_HOST_SCATTER, RCC_F32, RCC_MERGE_ADD, halves));
    assert_non_null(fault_of(RCC_HOST_SCATTER, RCC_F32, RCC_MERGE_MIN + 1, four));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(worked_examples),
        TEST_WITH_CTX(top_places_match_the_reference),
        TEST_WITH_CTX(suppression_matches_the_reference),
        TEST_WITH_CTX(scatters_match_the_reference),
        TEST_WITH_CTX(bad_data_names_its_node),
        cmocka_unit_test(steps_that_would_overrun_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
