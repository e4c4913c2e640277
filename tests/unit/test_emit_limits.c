/* A task that the registers cannot express stops the compile. */
#include <string.h>

#include "compiler/emit/emit.h"
#include "compiler/emit/task_words.h"
#include "tests/support/small_schedule.h"
#include "tests/support/support.h"

static void assert_refused(struct rcc_task task, const char *cause)
{
    struct small_schedule s;
    small_start(&s, 1 << 30);
    small_add_stage(&s);
    task.node = "wide";
    small_add_task(&s, 0, task);
    assert_null(rcc_emit_bundle(&s.ctx, &s.schedule));
    assert_int_equal(s.ctx.error_count, 1);
    const char *message = s.ctx.diagnostics.items[0].message;
    if (!strstr(message, "'wide'") || !strstr(message, cause))
        fail_msg("expected the node and '%s' in: %s", cause, message);
    rcc_arena_free(&s.ctx.arena);
}

static void assert_emitted(struct rcc_task task)
{
    struct rcc_ctx ctx = {0};
    struct rcc_task_words words;
    assert_true(rcc_emit_task(&ctx, &task, &words));
    rcc_arena_free(&ctx.arena);
}

static void sizes_stop_at_their_fields(void **state)
{
    (void)state;
    assert_emitted(small_matmul(1022, 32, 32, 0));
    assert_refused(small_matmul(1023, 32, 32, 0), "FEATURE_GRAINS cannot take the value 1024");
    assert_emitted(small_matmul(4, 32, 8192, 0));
    assert_refused(small_matmul(4, 32, 8208, 0), "CHANNEL cannot take the value 8207");
}

static void a_signed_field_keeps_its_sign_bit(void **state)
{
    (void)state;
    struct rcc_task task = small_matmul(4, 32, 32, 0);
    task.in = task.out = RCC_I8;
    task.stage.requant = (struct rcc_requant){.multiplier = 0x7fff, .shift = 15};
    assert_emitted(task);
    task.stage.requant.multiplier = 0x8000;
    assert_refused(task, "OUT_CVT_SCALE cannot take the value 32768");
}

static void an_unsigned_field_takes_no_negative(void **state)
{
    (void)state;
    struct rcc_task task = small_matmul(4, 32, 32, 0);
    task.data_banks = -1;
    assert_refused(task, "DATA_BANK cannot take the value -1");
}

static void addresses_are_aligned_and_have_32_bits(void **state)
{
    (void)state;
    assert_refused(small_matmul(4, 32, 32, 8), "DPU_DST_BASE_ADDR cannot reach");
    assert_refused(small_matmul(4, 32, 32, INT64_C(1) << 32), "DPU_DST_BASE_ADDR cannot reach");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_stop_at_their_fields),
        cmocka_unit_test(a_signed_field_keeps_its_sign_bit),
        cmocka_unit_test(an_unsigned_field_takes_no_negative),
        cmocka_unit_test(addresses_are_aligned_and_have_32_bits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
