/* The self-test on a device whose later runs differ from its first. rcc_time_runs is wrapped at link time. */
#include "compiler/cli/common/run_times.h"
#include "compiler/cli/selftest/selftest_trial.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

static uint16_t flipped_bits;

__typeof__(rcc_time_runs) __real_rcc_time_runs, __wrap_rcc_time_runs;

regcc_status __wrap_rcc_time_runs(struct rcc_arena *arena, regcc_instance *instance, size_t runs,
                                  struct rcc_run_times *times, regcc_error *error)
{
    regcc_status status = __real_rcc_time_runs(arena, instance, runs, times, error);
    const regcc_tensor_info *info = regcc_instance_output(instance, 0);
    const void *output;
    assert_int_equal(regcc_map_output(instance, info->name, info->dtype, info->bytes, &output, error),
                     REGCC_OK);
    *(uint16_t *)output ^= flipped_bits;
    return status;
}

static enum rcc_board_verdict verdict_after_flipping(struct rcc_ctx *ctx, enum rcc_recipe recipe,
                                                     uint16_t bits)
{
    const struct rcc_probe *probe = rcc_probes;
    while (probe->recipe != recipe)
        probe++;
    struct rcc_probe_trial trial = {ctx, .stem = rcc_format(&ctx->arena, "%s/probe", test_temp_dir())};
    struct rcc_probe_result result;
    flipped_bits = bits;
    assert_true(rcc_probe_build(&trial, probe));
    assert_true(rcc_probe_run(&trial, test_strict_simulator(ctx, 2), 1, &result));
    return result.verdict;
}

static void floats_may_change_only_in_their_last_digit(void **state)
{
    assert_int_equal(verdict_after_flipping(*state, RCC_RECIPE_F16_CUBE, 1), RCC_PASSED);
    assert_int_equal(verdict_after_flipping(*state, RCC_RECIPE_F16_CUBE, 0x4000), RCC_FAILED);
}

static void integers_may_not_change(void **state)
{
    assert_int_equal(verdict_after_flipping(*state, RCC_RECIPE_I8_CUBE, 0), RCC_PASSED);
    assert_int_equal(verdict_after_flipping(*state, RCC_RECIPE_I8_CUBE, 1), RCC_FAILED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST_WITH_CTX(floats_may_change_only_in_their_last_digit),
                                       TEST_WITH_CTX(integers_may_not_change)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
