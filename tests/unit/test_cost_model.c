/* The cost model against published timings, and the rules of its host and driver terms. */
#include "compiler/plan/cost.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/host_builder.h"
#include "tests/support/support.h"
#include "tests/support/timings.h"

static void test_model_is_near_board_timings(void **state)
{
    struct test_model_errors errors = test_model_errors(*state, test_silicon_dir());
    test_assert_near(rcc_machine_for(RCC_TARGET_RKNPU).next_task_us, 2.4, 1e-6);
    assert_true(errors.rows >= 138);
    assert_true(errors.median <= TEST_MEDIAN_ERROR_TARGET);
    assert_true(errors.ninth_decile <= TEST_NINTH_DECILE_ERROR_TARGET);
}

/* An fp16 copy, through `opcode` unless that is a load, after a clear of `cleared` bytes. */
static double step_us(int host_threads, int64_t rows, int opcode, int64_t cleared)
{
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    machine.host_threads = host_threads;
    struct builder *b = build_begin(2, (int64_t[]){rows, 1024});
    int value = build_load(b, build_dense(b, RCC_F16));
    if (opcode != RCC_HOST_LOAD)
        value = build_op(b, opcode, RCC_F32, value, value);
    build_store(b, build_dense(b, RCC_F16), value);
    struct rcc_host_step step = b->step;
    step.clears = &(struct rcc_region){.length = cleared, .count = 1};
    step.clear_count = 1;
    double us = rcc_host_step_us(&machine, &step);
    build_end(b);
    return us;
}

static void test_host_steps_are_bound_by_threads_and_memory(void **state)
{
    (void)state;
    assert_true(step_us(4, 16, RCC_HOST_EXP, 0) == step_us(1, 16, RCC_HOST_EXP, 0));
    assert_true(step_us(4, 2048, RCC_HOST_LOG, 0) < step_us(1, 2048, RCC_HOST_LOG, 0) / 3);
    assert_true(step_us(64, 8192, RCC_HOST_LOAD, 0) >= 8192.0 * 1024 * 4 / 30000);
    assert_true(step_us(1, 16, RCC_HOST_EXP, 0) > step_us(1, 16, RCC_HOST_ADD, 0));
    test_assert_near(step_us(4, 16, RCC_HOST_LOAD, 268000) - step_us(4, 16, RCC_HOST_LOAD, 0), 10, 1e-3);
}

static double transfers_us(struct rcc_ctx *ctx, enum rcc_target target)
{
    static const char text[] =
        "input a: f16[64, 256]\nweight b: f16[256, 256] = random(1)\noutput c = a @ b\n";
    struct rcc_options options = {.cores = 1, .target = target, .evidence = RCC_MEASURED, .optimise = true};
    const struct rcc_entry *entry = test_build_text(ctx, text, options).compilation.schedule->entries.items;
    double us = 0;
    for (size_t i = 0; i < entry->stages.count; i++)
        us += entry->stages.items[i].note.transfer_us;
    return us;
}

/* On rocket the input and the output are each copied, and share a lane that changes hands twice. */
static void test_rocket_pays_for_copies_and_whole_buffers(void **state)
{
    double bytes = 2 * 64 * 256 * 2;
    assert_true(transfers_us(*state, RCC_TARGET_RKNPU) >= bytes / 13400);
    assert_true(transfers_us(*state, RCC_TARGET_RKNPU) < 2 * bytes / 13400);
    assert_true(transfers_us(*state, RCC_TARGET_ROCKET) >= 0.999 * (bytes / 13400 + 2 * bytes / 12500));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_host_steps_are_bound_by_threads_and_memory),
        TEST_WITH_CTX(test_rocket_pays_for_copies_and_whole_buffers),
        TEST_WITH_CTX(test_model_is_near_board_timings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
