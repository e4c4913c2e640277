/* A bundle of each format, as it was written then, still gives its graph's results. */
#include "tests/support/support.h"

#include <math.h>

#include "compiler/reference/reference.h"
#include "compiler/request.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"

static struct test_build stored_sample(struct rcc_ctx *ctx, int format)
{
    const char *stem = rcc_format(&ctx->arena, REGCC_SOURCE_DIR "/tests/samples/format%d", format);
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    size_t count;
    const struct rcc_named_graph *graphs =
        rcc_request_graphs(ctx, &request, rcc_format(&ctx->arena, "%s_bundle.rcg", stem), &count);
    assert_non_null(graphs);
    struct test_build stored = {.graph = graphs->graph};
    assert_true(rcc_read_file(ctx, RCC_NOWHERE, rcc_format(&ctx->arena, "%s.rcb", stem), &stored.file));
    return stored;
}

static void assert_runs_right(struct rcc_ctx *ctx, const struct test_build *stored,
                              const struct rcc_tensor *inputs)
{
    size_t count = stored->graph->outputs.count;
    struct rcc_tensor *want = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, count);
    assert_true(rcc_reference_run(ctx, stored->graph, inputs, NULL, want));
    const struct rcc_tensor *got = test_run(ctx, test_device(ctx, 1), stored, inputs).outputs;
    for (size_t output = 0; output < count; output++)
        for (int64_t i = 0; i < rcc_shape_elements(&want[output].shape); i++)
            assert_true(fabs(rcc_load_real(want[output].dtype, got[output].data, i) -
                             rcc_load_real(want[output].dtype, want[output].data, i)) < 5e-3);
}

static void format_1_runs(void **state)
{
    struct test_build stored = stored_sample(*state, 1);
    struct rcc_tensor *inputs = test_random_inputs(*state, stored.graph, 1);
    rcc_store_integer(RCC_I32, inputs[1].data, 0, 5);
    assert_runs_right(*state, &stored, inputs);
}

static void format_2_runs(void **state)
{
    struct test_build stored = stored_sample(*state, 2);
    assert_runs_right(*state, &stored, test_random_inputs(*state, stored.graph, 1));
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(format_1_runs), TEST_WITH_CTX(format_2_runs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
