/* A task that the registers cannot express stops the compile. */
#include <string.h>

#include "compiler/emit/emit.h"
#include "compiler/emit/task_words.h"
#include "ir/base/numbers.h"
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
    task.epilogue.requant = (struct rcc_requant){.multiplier = 0x7fff, .shift = 15};
    assert_emitted(task);
    task.epilogue.requant.multiplier = 0x8000;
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

static struct rcc_task stream_through(const struct rcc_lut *lut, bool loads, int64_t atoms)
{
    struct rcc_task task = small_matmul(atoms, 8, 8, 0);
    task.kind = RCC_KIND_STREAM;
    task.epilogue.lut = lut;
    task.loads_lut = loads;
    return task;
}

static void look_ups_stay_within_what_has_run(void **state)
{
    (void)state;
    struct rcc_lut lut = {.gain = 1};
    assert_emitted(stream_through(&lut, true, 8176));
    assert_refused(stream_through(&lut, true, 8177), "at most 8176 atoms");
    assert_refused(stream_through(NULL, true, 8), "no look-up table to load");
    struct rcc_task task = small_matmul(16, 32, 32, 0);
    task.epilogue.lut = &lut;
    assert_emitted(task);
    task.x = task.c;
    task.epilogue.combine = RCC_PLUS_X;
    assert_refused(task, "no second operand");
    task.epilogue.combine = RCC_ALONE;
    task.c = (struct rcc_port){task.c.at, RCC_FLAT, 32, 0};
    assert_refused(task, "must write a cube");
    lut.gain = 2049;
    assert_refused(stream_through(&lut, true, 8), "not an fp16 value");
}

static void a_job_cannot_be_cut_between_a_load_and_its_users(void **state)
{
    (void)state;
    static const struct rcc_lut lut = {.gain = 1};
    enum { SAFE = RCC_TASK_PING_PONG_SAFE, TIED = SAFE | RCC_TASK_NEEDS_PREVIOUS };
    static const struct {
        bool uses, loads;
        int flags;
        const char *operation;
    } tasks[] = {{0, 0, SAFE, "copy"}, {1, 1, 0, "lut+load"}, {0, 0, TIED, "copy"}, {1, 0, TIED, "lut"},
                 {0, 0, SAFE, "copy"}, {1, 1, 0, "lut+load"}, {1, 0, TIED, "lut"},  {0, 0, SAFE, "copy"}};
    struct small_schedule s;
    small_start(&s, 1 << 20);
    small_add_stage(&s);
    for (size_t i = 0; i < RCC_COUNT(tasks); i++)
        small_add_task(&s, 0, stream_through(tasks[i].uses ? &lut : NULL, tasks[i].loads, 8));
    s.entry->stages.items[0].jobs.items[0].ping_pong = false;
    const struct rcc_bundle *bundle = rcc_emit_bundle(&s.ctx, &s.schedule);
    assert_non_null(bundle);
    for (size_t i = 0; i < RCC_COUNT(tasks); i++) {
        assert_int_equal(bundle->tasks.items[i].flags, RCC_TASK_MAY_CHAIN | tasks[i].flags);
        assert_string_equal(bundle->strings.items + bundle->task_notes.items[i].operation,
                            tasks[i].operation);
    }
    rcc_arena_free(&s.ctx.arena);
}

static void pooling_stays_within_what_has_run(void **state)
{
    (void)state;
    struct rcc_task task = small_matmul(1, 16, 16, 0);
    task.kind = RCC_KIND_POOL;
    task.geometry.depthwise = true;
    task.geometry.width = task.geometry.window.size[RCC_X] = task.a.span = 16;
    assert_refused(task, "cannot have a side of 1");
    task.in = task.out = RCC_I8;
    assert_emitted(task);
    task.geometry.window.size[RCC_X] = 17;
    assert_refused(task, "1 to 16");
    task.geometry.window.size[RCC_X] = 15;
    assert_refused(task, "does not follow from its window");
    task.geometry.window.pad[RCC_RIGHT] = 8;
    assert_refused(task, "padding is 0 to 7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_stop_at_their_fields),
        cmocka_unit_test(a_signed_field_keeps_its_sign_bit),
        cmocka_unit_test(an_unsigned_field_takes_no_negative),
        cmocka_unit_test(addresses_are_aligned_and_have_32_bits),
        cmocka_unit_test(look_ups_stay_within_what_has_run),
        cmocka_unit_test(a_job_cannot_be_cut_between_a_load_and_its_users),
        cmocka_unit_test(pooling_stays_within_what_has_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
