/* A bundle of each format, as it was written then, still gives its graph's results. */
#include "tests/support/support.h"

#include <math.h>

#include "compiler/reference/reference.h"
#include "compiler/request.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"

static void format_1_runs(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_request request = RCC_DEFAULT_REQUEST;
    size_t count;
    const struct rcc_named_graph *graphs =
        rcc_request_graphs(ctx, &request, REGCC_SOURCE_DIR "/tests/samples/format1_bundle.rcg", &count);
    assert_non_null(graphs);
    struct test_build stored = {.graph = graphs->graph};
    assert_true(rcc_read_file(ctx, RCC_NOWHERE, REGCC_SOURCE_DIR "/tests/samples/format1.rcb", &stored.file));

    struct rcc_tensor *inputs = test_random_inputs(ctx, stored.graph, 1), want[2];
    rcc_store_integer(RCC_I32, inputs[1].data, 0, 5);
    assert_true(rcc_reference_run(ctx, stored.graph, inputs, NULL, want));
    const struct rcc_tensor *got = test_run(ctx, test_device(ctx, 1), &stored, inputs).outputs;
    for (int output = 0; output < 2; output++)
        for (int64_t i = 0; i < rcc_shape_elements(&want[output].shape); i++)
            assert_true(fabs(rcc_load_real(RCC_F16, got[output].data, i) -
                             rcc_load_real(RCC_F16, want[output].data, i)) < 5e-3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(format_1_runs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
