/* Weights spread over several address spaces, made small here, give the bytes that they give in one. With the
 * argument "one-domain" it tests a driver that has no more. */
#include <pthread.h>
#include <string.h>

#include "compiler/emit/emit.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/layers.h"
#include "tests/support/mixed_graph.h"
#include "tests/support/random_graph.h"
#include "tests/support/support.h"

static struct rcc_options with_domains_of(int64_t bytes)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.domain_bytes = bytes;
    return options;
}

static int weight_buffers(const struct rcc_bundle *bundle, int64_t *out_bytes)
{
    int count = 0;
    *out_bytes = 0;
    for (size_t i = 0; i < bundle->buffers.count; i++) {
        if (bundle->buffers.items[i].kind == RCC_BUFFER_WEIGHTS) {
            count++;
            *out_bytes += bundle->buffers.items[i].size;
        }
    }
    return count;
}

struct decoding {
    regcc_instance *instance;
    regcc_status status;
    regcc_error error;
    struct layers_result result;
};

static void *decode(void *argument)
{
    struct decoding *d = argument;
    for (int pass = 0; !d->status && pass < 2; pass++)
        d->status = layers_decode(d->instance, &d->result, &d->error);
    return NULL;
}

static void two_entry_points_decode_alike_in_one_to_three_domains_at_once(void **state)
{
    struct rcc_ctx *ctx = *state;
    static const int layers_in_a_domain[] = {6, 3, 2, 2}, domains[] = {1, 2, 3, 3};
    enum { COUNT = RCC_COUNT(domains) };
    for (uint64_t seed = 0; seed < 2; seed++) {
        regcc_device *device = test_device(ctx, seed);
        struct decoding decodings[COUNT] = {0};
        double us[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            struct test_build build = layers_build(ctx, layers_in_a_domain[i]);
            int64_t bytes;
            assert_int_equal(weight_buffers(build.compilation.bundle, &bytes), domains[i]);
            assert_int_equal(bytes, LAYERS * LAYER_BYTES);
            us[i] = build.compilation.schedule->entries.items[0].note.modelled_us;
            assert_true(!i || us[i] > us[0] + domains[i] * 1000);
            decodings[i].instance = test_try_instance(ctx, device, &build);
            if (!decodings[i].instance)
                fail_msg("%s", test_printed_diagnostics(ctx, false));
        }
        pthread_t threads[COUNT];
        for (size_t i = 0; i < COUNT; i++)
            assert_int_equal(pthread_create(&threads[i], NULL, decode, &decodings[i]), 0);
        for (size_t i = 0; i < COUNT; i++)
            pthread_join(threads[i], NULL);
        for (size_t i = 0; i < COUNT; i++) {
            if (decodings[i].status)
                fail_msg("%s", decodings[i].error.message);
            assert_memory_equal(&decodings[i].result, &decodings[0].result, sizeof decodings[0].result);
        }
        assert_memory_not_equal(decodings[0].result.y[1], decodings[0].result.y[2],
                                sizeof decodings[0].result.y[1]);
    }
}

static void the_host_reads_tied_weights_from_a_later_domain(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *text = "input id: i32[4]\n"
                       "weight table: f16[512, 128] = random(1, 0.2)\n"
                       "weight w: f16[128, 128] = random(2, 0.2)\n"
                       "output y = (gather(table, id) @ w) @ transpose(table)\n";
    struct test_build whole = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
    struct test_build parts = test_build_text(ctx, text, with_domains_of(4L * LAYER_BYTES));
    int64_t bytes;
    assert_int_equal(weight_buffers(parts.compilation.bundle, &bytes), 2);
    assert_int_equal(bytes, 5 * LAYER_BYTES);
    struct rcc_tensor *inputs = test_random_inputs(ctx, whole.graph, 0);
    memcpy(inputs->data, (int32_t[]){511, 0, 37, 200}, 4 * sizeof(int32_t));
    struct test_outcome wanted = test_run(ctx, test_strict_simulator(ctx, 0), &whole, inputs);
    struct test_outcome found = test_run(ctx, test_device(ctx, 1), &parts, inputs);
    assert_true(test_same_outputs(whole.graph, &wanted, &found));
}

static void random_graphs_give_the_same_bytes(void **state)
{
    struct rcc_ctx *ctx = *state;
    int spread = 0;
    for (uint64_t seed = 0; seed < 160; seed++) {
        rcc_arena_free(&ctx->arena);
        const char *text =
            seed / 2 % 2 ? test_mixed_graph(ctx, seed) : test_random_case(&ctx->arena, seed).text;
        struct test_build whole = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
        int64_t bytes;
        weight_buffers(whole.compilation.bundle, &bytes);
        struct test_build parts = test_build_text(ctx, text, with_domains_of(bytes / 3 + 1));
        if (weight_buffers(parts.compilation.bundle, &bytes) == 1)
            continue;
        spread++;
        const struct rcc_tensor *inputs = test_random_inputs(ctx, whole.graph, seed);
        struct test_outcome wanted = test_run(ctx, test_strict_simulator(ctx, seed), &whole, inputs);
        regcc_device *device = test_device(ctx, seed);
        struct test_outcome found = test_run(ctx, device, &parts, inputs);
        if (!test_same_outputs(whole.graph, &wanted, &found))
            fail_msg("seed %d differs:\n%s", (int)seed, text);
        if (regcc_device_driver(device) == REGCC_DRIVER_SIMULATOR)
            assert_int_equal(found.counters.macs, wanted.counters.macs);
    }
    assert_true(spread >= 10);
}

static void a_seventeenth_domain_is_refused(void **state)
{
    struct rcc_ctx *ctx = *state;
    const char *text = "input h0: f16[4, 128]\n";
    for (int i = 1; i <= RCC_MAX_DOMAINS + 1; i++)
        text = rcc_format(&ctx->arena, "%sweight w%d: f16[128, 128] = random(%d)\noutput h%d = h%d @ w%d\n",
                          text, i, i, i, i - 1, i);
    struct test_build build;
    assert_false(
        test_try_build(ctx, test_graph_text(ctx, "deep.rcg", text), with_domains_of(LAYER_BYTES), &build));
    assert_non_null(
        strstr(test_printed_diagnostics(ctx, false), "'h17' takes the weights past the limit of 16"));
}

static void a_stage_that_reads_two_domains_is_refused(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build build = layers_build(ctx, 2);
    const struct rcc_bundle *bundle = build.compilation.bundle;
    for (size_t i = 0; i < bundle->stages.count; i++)
        ((struct rcc_stage_record *)bundle->stages.items)[i].jobs =
            (struct rcc_span){i ? (uint32_t)bundle->jobs.count : 0, i ? 0 : (uint32_t)bundle->jobs.count};
    const char *path = rcc_format(&ctx->arena, "%s/merged.rcb", test_temp_dir());
    assert_true(rcc_write_bundle(ctx, bundle, build.compilation.schedule, path));
    regcc_model *model;
    regcc_error error;
    assert_int_equal(regcc_model_load(test_device(ctx, 0), path, &model, &error), REGCC_BAD_BUNDLE);
    assert_non_null(strstr(error.message, "buffers of weights"));
}

static void a_driver_with_one_domain_refuses(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build build = layers_build(ctx, 3);
    assert_null(test_try_instance(ctx, test_device(ctx, 0), &build));
    assert_non_null(strstr(test_printed_diagnostics(ctx, false), "this rknpu driver has one"));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest old_driver[] = {TEST_WITH_CTX(a_driver_with_one_domain_refuses)};
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(two_entry_points_decode_alike_in_one_to_three_domains_at_once),
        TEST_WITH_CTX(the_host_reads_tied_weights_from_a_later_domain),
        TEST_WITH_CTX(random_graphs_give_the_same_bytes),
        TEST_WITH_CTX(a_seventeenth_domain_is_refused),
        TEST_WITH_CTX(a_stage_that_reads_two_domains_is_refused),
    };
    return argc == 2 && !strcmp(argv[1], "one-domain") ? cmocka_run_group_tests(old_driver, NULL, NULL)
                                                       : cmocka_run_group_tests(tests, NULL, NULL);
}
