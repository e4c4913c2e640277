/* State over several runs and entry points, and the cache that attention reads in place. */
#include "tests/support/support.h"

#include <math.h>
#include <string.h>

#include "compiler/reference/random_inputs.h"
#include "compiler/reference/reference.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/entry_points.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"

static regcc_instance *load(struct rcc_ctx *ctx, const struct test_build *build)
{
    regcc_instance *instance = test_try_instance(ctx, test_device(ctx, 1), build);
    assert_non_null(instance);
    return instance;
}

static int32_t step(regcc_instance *instance, int32_t x)
{
    int32_t y = -1;
    assert_int_equal(regcc_set_input(instance, "x", REGCC_I32, &x, sizeof x, NULL), REGCC_OK);
    assert_int_equal(regcc_run(instance, NULL), REGCC_OK);
    assert_int_equal(regcc_get_output(instance, "y", REGCC_I32, &y, sizeof y, NULL), REGCC_OK);
    return y;
}

static void state_persists_until_a_reset(void **state)
{
    /* The update's own value is unused, and the output reads the value from before it. */
    static const char text[] = "input x: i32[1]\nstate total: i32[1]\nnext = update(total, total + x, 0)\n"
                               "output y = total * 10 + x\n";
    struct test_build build = test_build_text(*state, text, RCC_DEFAULT_OPTIONS);
    regcc_instance *instance = load(*state, &build);
    assert_int_equal(step(instance, 1), 1);
    assert_int_equal(step(instance, 2), 12);
    assert_int_equal(step(instance, 4), 34);
    assert_int_equal(regcc_reset_state(instance, NULL), REGCC_OK);
    assert_int_equal(step(instance, 5), 5);
}

enum { HEADS = 4, WIDTH = 40, TOKENS = 70 };

static const char cached_attention[] =
    "dim M = 1\ndim L = 96\ndim CAPACITY = 256\n"
    "input x: f16[M, 64]\ninput position: i32[]\ninput mask: bool[M, L]\n"
    "weight wq: f16[64, 160] = random(1, 0.3)\nweight wk: f16[64, 80] = random(2, 0.3)\nweight wv: f16[64, "
    "80] = random(3, 0.3)\n"
    "state keys: f16[2, CAPACITY, 40]\nstate values: f16[2, CAPACITY, 40]\n"
    "q = transpose(reshape(x @ wq, shape=[M, 4, 40]), perm=[1, 0, 2])\n"
    "k = update(keys, transpose(reshape(x @ wk, shape=[M, 2, 40]), perm=[1, 0, 2]), position, axis=1, "
    "length=L)\n"
    "v = update(values, transpose(reshape(x @ wv, shape=[M, 2, 40]), perm=[1, 0, 2]), position, axis=1, "
    "length=L)\n"
    "output y = transpose(attention(q, k, v, mask), perm=[1, 0, 2])\n";

static struct test_build attention_at(struct rcc_ctx *ctx, const char *dims)
{
    return test_build_entries(ctx, cached_attention, dims, RCC_DEFAULT_OPTIONS);
}

static regcc_status attend(regcc_instance *instance, size_t entry, const uint16_t *x, int32_t position,
                           size_t rows, size_t length, uint16_t *y)
{
    static bool mask[TOKENS * 96];
    for (size_t i = 0; i < rows * length; i++)
        mask[i] = i % length <= (size_t)position + i / length;
    assert_int_equal(regcc_select_entry(instance, entry, NULL), REGCC_OK);
    assert_int_equal(regcc_set_input(instance, "x", REGCC_F16, x, rows * 64 * 2, NULL), REGCC_OK);
    assert_int_equal(regcc_set_input(instance, "mask", REGCC_BOOL, mask, rows * length, NULL), REGCC_OK);
    regcc_status status = regcc_set_input(instance, "position", REGCC_I32, &position, sizeof position, NULL);
    status = status ? status : regcc_run(instance, NULL);
    return status ? status : regcc_get_output(instance, "y", REGCC_F16, y, rows * HEADS * WIDTH * 2, NULL);
}

static void decoding_through_buckets_agrees_with_one_prefill(void **state)
{
    static uint16_t x[TOKENS][64], at_once[TOKENS][HEADS * WIDTH], in_steps[TOKENS][HEADS * WIDTH];
    for (size_t i = 0; i < sizeof x / sizeof x[0][0]; i++)
        x[i / 64][i % 64] = rcc_f32_to_f16((float)(rcc_random_at(5, i) % 2001) / 1000 - 1);
    struct test_build whole = attention_at(*state, "M=70");
    assert_int_equal(attend(load(*state, &whole), 0, x[0], 0, TOKENS, 96, at_once[0]), REGCC_OK);

    /* Entries: M=1 with L=32, 50 and 96, then M=20 with the same. */
    struct test_build buckets = attention_at(*state, "M=1,20 L=32,50,96");
    regcc_instance *instance = load(*state, &buckets);
    assert_int_equal(attend(instance, 3, x[0], 0, 20, 32, in_steps[0]), REGCC_OK);
    for (int32_t t = 20; t < TOKENS; t++) {
        size_t entry = t < 32 ? 0 : t < 50 ? 1 : 2;
        assert_int_equal(attend(instance, entry, x[t], t, 1, (size_t[]){32, 50, 96}[entry], in_steps[t]),
                         REGCC_OK);
    }
    float largest = 0;
    for (int t = 0; t < TOKENS; t++) {
        for (int i = 0; i < HEADS * WIDTH; i++) {
            largest = fmaxf(largest, fabsf(rcc_f16_to_f32(at_once[t][i])));
            assert_true(fabsf(rcc_f16_to_f32(at_once[t][i]) - rcc_f16_to_f32(in_steps[t][i])) < 8e-3F);
        }
    }
    assert_true(largest > 1);
    assert_int_equal(attend(instance, 0, x[0], 32, 1, 32, in_steps[0]), REGCC_BAD_DATA);
}

static void a_first_run_matches_the_reference(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build build = test_build_text(ctx, cached_attention, RCC_DEFAULT_OPTIONS);
    struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 3), expected;
    rcc_store_integer(RCC_I32, inputs[1].data, 0, 41);
    memset(inputs[2].data, 1, 42);
    assert_true(rcc_reference_run(ctx, build.graph, inputs, NULL, &expected));
    const struct rcc_tensor *got = test_run(ctx, test_device(ctx, 1), &build, inputs).outputs;
    for (int i = 0; i < HEADS * WIDTH; i++)
        assert_true(fabs(rcc_load_real(RCC_F16, got->data, i) - rcc_load_real(RCC_F16, expected.data, i)) <
                    2e-3);
}

/* Values far beyond fp16 at either end, as the cache has a scale of its own. */
static void an_f32_cache_is_held_in_fp16_where_it_has_a_bound(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const gains[] = {"1e-9", "1", "1e9"};
    for (size_t i = 0; i < 2 * RCC_COUNT(gains); i++) {
        const char *text = rcc_format(
            &ctx->arena,
            "input x: f32[1, %d, 64]\nstate keys: f32[1, 64, 64]\nstate values: f32[1, 64, 64]\nn = "
            "layernorm(x)\n"
            "output y = attention(n, update(keys, n, 0, axis=1), update(values, n * %s, 0, axis=1))\n",
            i % 2 ? 1 : 40, gains[i / 2]);
        struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
        assert_int_equal(build.compilation.bundle->buffers.items[RCC_BUFFER_STATE].size, 2 * 64 * 64 * 2);
        struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 3), expected;
        assert_true(rcc_reference_run(ctx, build.graph, inputs, NULL, &expected));
        const struct rcc_tensor *got = test_run(ctx, test_device(ctx, 1), &build, inputs).outputs;
        for (int64_t at = 0; at < rcc_shape_elements(&expected.shape); at++)
            assert_true(fabs(rcc_load_real(RCC_F32, got->data, at) -
                             rcc_load_real(RCC_F32, expected.data, at)) < 4e-3 * strtod(gains[i / 2], NULL));
    }
}

static void a_step_costs_by_its_length_and_not_by_the_capacity(void **state)
{
    struct rcc_entry_note small =
        attention_at(*state, "CAPACITY=256").compilation.schedule->entries.items[0].note;
    struct rcc_entry_note large =
        attention_at(*state, "CAPACITY=32768").compilation.schedule->entries.items[0].note;
    assert_int_equal(small.dram_bytes, large.dram_bytes);
    /* In a small cache the heads lie near enough to share their sync calls. */
    struct rcc_entry_note medium =
        attention_at(*state, "CAPACITY=2048").compilation.schedule->entries.items[0].note;
    assert_true(large.modelled_us < 1.02 * medium.modelled_us);
}

static void what_state_cannot_do_is_an_error(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const char *const faults[][2] = {
        {"a = update(s, x, 0)\noutput y = update(s, x, 1)\n", "updated more than once"},
        {"output y = update(x, x, 0)\n", "not declared as state"},
        {"output y = update(s, x, 0, length=100)\n", "within the capacity"},
        {"output y = update(s, cast(x, to=f32), 0)\n", "may differ only along axis 0"},
        {"output y = update(s, x, 0)\n", "in one entry point"},
    };
    for (size_t i = 0; i < RCC_COUNT(faults); i++) {
        ctx->diagnostics.count = ctx->error_count = 0;
        const char *text =
            rcc_format(&ctx->arena, "dim N = 4\ninput x: f16[1, 8]\nstate s: f16[N, 8]\n%s", faults[i][0]);
        size_t count;
        const struct rcc_named_graph *graphs = test_try_graphs_at(ctx, text, "N=4,8", &count);
        struct test_build build;
        assert_false(graphs && test_try_build_all(ctx, graphs, count, RCC_DEFAULT_OPTIONS, &build));
        assert_non_null(strstr(ctx->diagnostics.items[0].message, faults[i][1]));
    }
}

static void tied_weights_are_stored_once(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build build =
        test_build_text(ctx,
                        "input i: i32[200]\nweight t: f16[512, 3072] = random(1, 0.05)\n"
                        "output e = gather(t, i)\noutput y = e @ transpose(t)\n",
                        RCC_DEFAULT_OPTIONS);
    assert_in_range(build.file.size, 512 * 3072 * 2, 512 * 3072 * 2 + 65536);
    struct rcc_tensor *inputs = rcc_random_inputs(&ctx->arena, build.graph, 1), expected[2];
    assert_true(rcc_reference_run(ctx, build.graph, inputs, NULL, expected));
    assert_memory_equal(test_run(ctx, test_device(ctx, 1), &build, inputs).outputs[0].data, expected[0].data,
                        test_tensor_bytes(&expected[0]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(state_persists_until_a_reset),
        TEST_WITH_CTX(decoding_through_buckets_agrees_with_one_prefill),
        TEST_WITH_CTX(a_first_run_matches_the_reference),
        TEST_WITH_CTX(an_f32_cache_is_held_in_fp16_where_it_has_a_bound),
        TEST_WITH_CTX(a_step_costs_by_its_length_and_not_by_the_capacity),
        TEST_WITH_CTX(what_state_cannot_do_is_an_error),
        TEST_WITH_CTX(tied_weights_are_stored_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
