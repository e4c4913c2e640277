/* Work that the host and the cores hand to each other in blocks, and what w8a8 leaves for the host. */
#include <math.h>

#include "compiler/curves/intervals.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "ir/kernel/kernels.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

static struct rcc_options in_w8a8(void)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.quantize.scheme = RCC_W8A8;
    return options;
}

static size_t count_host_kernels(const struct test_build *build, enum rcc_opcode opcode)
{
    const rcc_kernel_list *kernels = &build->compilation.kernels->kernels;
    size_t count = 0;
    for (size_t i = 0; i < kernels->count; i++) {
        bool has = false;
        for (size_t j = 0; j < kernels->items[i]->host.instructions.count; j++)
            has |= kernels->items[i]->host.instructions.items[j].opcode == opcode;
        count += has;
    }
    return count;
}

static size_t count_later_blocks(const struct test_build *build)
{
    const rcc_kernel_list *kernels = &build->compilation.kernels->kernels;
    size_t count = 0;
    for (size_t i = 0; i < kernels->count; i++)
        count += kernels->items[i]->first_col > 0;
    return count;
}

/* Every element is within `share` of the largest, and one core gives the same bytes. */
static struct test_build assert_right(struct rcc_ctx *ctx, const char *text, struct rcc_options options,
                                      double share)
{
    struct test_build build = test_build_text(ctx, text, options);
    struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1), wanted;
    assert_true(rcc_reference_run(ctx, build.compilation.quantized[0].graph, inputs, NULL, &wanted));
    struct test_outcome got = test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs);
    double largest = 0;
    for (int64_t i = 0; i < rcc_shape_elements(&wanted.shape); i++)
        largest = fmax(largest, fabs(rcc_load_real(wanted.dtype, wanted.data, i)));
    for (int64_t i = 0; i < rcc_shape_elements(&wanted.shape); i++) {
        double a = rcc_load_real(got.outputs[0].dtype, got.outputs[0].data, i),
               b = rcc_load_real(wanted.dtype, wanted.data, i);
        if (!(fabs(a - b) <= share * largest))
            fail_msg("element %lld is %g, not %g", (long long)i, a, b);
    }
    options.cores = 1;
    struct test_build alone = test_build_text(ctx, text, options);
    struct test_outcome again = test_run(ctx, test_strict_simulator(ctx, 2), &alone, inputs);
    assert_true(test_same_outputs(build.graph, &got, &again));
    return build;
}

static const char *layers(struct rcc_ctx *ctx, const char *rows, int width, int hidden, const char *between)
{
    return rcc_format(&ctx->arena,
                      "dim D = %d\ndim F = %d\ninput x: f16[%s, D]\n"
                      "weight up: f16[D, F] = random(1, 0.1)\nweight gate: f16[D, F] = random(2, 0.1)\n"
                      "weight bias: f16[F] = random(3, 0.5)\nweight down: f16[F, D] = random(4, 0.05)\n"
                      "n = layernorm(x)\nh = n @ up + bias\noutput y = (%s) @ down\n",
                      width, hidden, rows, between);
}

/* The rows leave spare ones in their last tile. */
static void a_curve_runs_in_blocks_between_matmuls(void **state)
{
    const char *const rows[] = {"197", "2, 101"};
    for (size_t i = 0; i < RCC_COUNT(rows); i++) {
        struct test_build build =
            assert_right(*state, layers(*state, rows[i], 512, 4064, "gelu(h)"), RCC_DEFAULT_OPTIONS, 2e-3);
        assert_true(count_later_blocks(&build) > 0);
    }
}

/* Alone, the second matmul would take its K whole. */
static void the_next_matmul_is_sliced_to_start_sooner(void **state)
{
    struct test_build build =
        assert_right(*state, layers(*state, "512", 384, 1536, "gelu(h)"), RCC_DEFAULT_OPTIONS, 2e-3);
    const rcc_kernel_list *kernels = &build.compilation.kernels->kernels;
    size_t later_slices = 0;
    for (size_t i = 0; i < kernels->count; i++)
        later_slices += kernels->items[i]->first_k > 0;
    assert_true(later_slices > 0);
    assert_int_equal(later_slices, count_later_blocks(&build));
}

/* The host would have to sum the slices, which costs more than they gain. */
static void unbounded_sums_are_not_sliced_for_blocks(void **state)
{
    struct test_build build =
        test_build_text(*state,
                        "input x: f16[256, 384]\nweight up: f16[384, 1024] = random(1, 0.05)\n"
                        "weight down: f16[1024, 384] = random(2, 0.05)\n"
                        "output y = x + silu(x @ up) @ down\n",
                        RCC_DEFAULT_OPTIONS);
    const rcc_kernel_list *kernels = &build.compilation.kernels->kernels;
    for (size_t i = 0; i < kernels->count; i++)
        assert_int_equal(kernels->items[i]->first_k, 0);
}

static void a_rows_scale_waits_for_the_last_block(void **state)
{
    struct test_build build =
        assert_right(*state, layers(*state, "75", 512, 4064, "silu(n @ gate) * h"), in_w8a8(), 4e-3);
    assert_true(count_later_blocks(&build) > 0);
    assert_true(count_host_kernels(&build, RCC_HOST_SIGMOID) > 1);
}

static void one_row_is_not_cut(void **state)
{
    struct test_build build = test_build_text(*state, layers(*state, "1", 512, 2048, "gelu(h)"), in_w8a8());
    assert_int_equal(count_later_blocks(&build), 0);
}

static const char attention[] =
    "input x: f32[160, 128]\n"
    "fn heads(n, seed) {\n"
    "    weight w: f32[128, 128] = random(seed, 0.1)\n"
    "    weight b: f32[128] = random(seed + 10, 0.1)\n"
    "    return transpose(reshape(n @ w + b, shape=[160, 4, 32]), perm=[1, 0, 2])\n"
    "}\n"
    "weight out: f32[128, 128] = random(4, 0.1)\n"
    "n = layernorm(x)\n"
    "mixed = attention(heads(n, 1), heads(n, 2), heads(n, 3))\n"
    "output y = reshape(transpose(mixed, perm=[1, 0, 2]), shape=[160, 128]) @ out\n";

static void attention_after_int8_layers_needs_no_scales_of_its_own(void **state)
{
    struct test_build build = assert_right(*state, attention, in_w8a8(), 1e-2);
    assert_int_equal(build.compilation.quantization->int8_layers, 4);
    assert_int_equal(count_host_kernels(&build, RCC_HOST_BINADE), 0);
}

/* Equal terms against equal weights reach the Cauchy-Schwarz bound. */
static void the_bound_of_an_int8_layer_holds_and_is_near(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *row = "0.5", *rows;
    for (int i = 1; i < 64; i++)
        row = rcc_format(&ctx->arena, "%s, 0.5", row);
    rows = rcc_format(&ctx->arena, "[%s]", row);
    for (int count = 1; count < 256; count *= 2)
        rows = rcc_format(&ctx->arena, "%s, %s", rows, rows);
    const char *text =
        rcc_format(&ctx->arena,
                   "input x: f32[4, 256]\nweight w: f32[256, 64] = [%s]\noutput y = rmsnorm(x) @ w\n", rows);
    struct test_build build = test_build_text(ctx, text, in_w8a8());
    assert_int_equal(build.compilation.quantization->int8_layers, 1);
    const struct rcc_graph *graph = build.compilation.quantized[0].graph;
    const struct rcc_interval *all = rcc_find_intervals(ctx, graph, &(struct rcc_range_facts){0});
    const struct rcc_interval *y = &all[graph->outputs.items[0].node->id];
    assert_true(y->high >= 128 && y->high < 1.1 * 128);
    assert_true(y->row >= 8 * 128 && y->row < 1.1 * 8 * 128);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(a_curve_runs_in_blocks_between_matmuls),
        TEST_WITH_CTX(the_next_matmul_is_sliced_to_start_sooner),
        TEST_WITH_CTX(unbounded_sums_are_not_sliced_for_blocks),
        TEST_WITH_CTX(a_rows_scale_waits_for_the_last_block),
        TEST_WITH_CTX(one_row_is_not_cut),
        TEST_WITH_CTX(attention_after_int8_layers_needs_no_scales_of_its_own),
        TEST_WITH_CTX(the_bound_of_an_int8_layer_holds_and_is_near),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
