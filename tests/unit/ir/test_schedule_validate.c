#include <string.h>

#include "compiler/emit/emit.h"
#include "ir/schedule/recipes.h"
#include "ir/verify/verify.h"
#include "tests/support/graph_text.h"
#include "tests/support/small_schedule.h"
#include "tests/support/support.h"

enum { SIZE = 1 << 20 };

#define SCRATCH(offset, length) small_run(RCC_BUFFER_SCRATCH, offset, length)

static void start(struct small_schedule *s)
{
    small_start(s, SIZE);
    small_add_stage(s);
}

/* With `fault` NULL the schedule must be valid. */
static void finish(struct small_schedule *s, const char *fault)
{
    bool is_valid =
        rcc_schedule_validate(&s->ctx, &s->schedule, rcc_allowed_recipes(RCC_MEASURED, RCC_TARGET_ANY));
    const char *message = s->ctx.diagnostics.count ? s->ctx.diagnostics.items[0].message : "no fault";
    if (!strstr(message, fault ? fault : "no fault"))
        fail_msg("expected '%s', got '%s'", fault ? fault : "no fault", message);
    assert_int_equal(is_valid, !fault);
    rcc_arena_free(&s->ctx.arena);
}

/* The first 512 bytes of scratch are written. */
static void start_written(struct small_schedule *s)
{
    start(s);
    small_add_input(s, 0, 512);
    small_add_copy(s, RCC_HOST, small_run(RCC_BUFFER_IO, 0, 512), SCRATCH(0, 512));
    small_add_stage(s);
}

/* Races are left to the verifier, which finds them in the emitted words. */
static void verify(struct small_schedule *s, const char *race)
{
    rcc_plan_transfers(&s->ctx, &s->schedule, s->entry);
    const struct rcc_bundle *bundle = rcc_emit_bundle(&s->ctx, &s->schedule);
    assert_non_null(bundle);
    assert_int_equal(rcc_verify_bundle(&s->ctx, RCC_NOWHERE, bundle).broken >> RCC_RULE_RACE & 1,
                     race != NULL);
    if (race && !strstr(test_printed_diagnostics(&s->ctx, false), race))
        fail_msg("expected '%s', got %s", race, test_printed_diagnostics(&s->ctx, false));
    rcc_arena_free(&s->ctx.arena);
}

static void races_are_judged_by_line_place_and_stage(void **state)
{
    (void)state;
    /* Core 0 copies [0, 32) to [128, 160), and then: */
    static const struct {
        int place, from, to;
        bool in_next_stage;
        const char *fault;
    } cases[] = {
        {1, 0, 192, false, NULL},
        {1, 0, 160, false, "core 0 and core 1 both use the line at byte 128"},
        {2, 128, 256, false, "core 0 and core 2 both use"},
        {RCC_HOST, 256, 32, false, "core 0 and the host both use"},
        {0, 128, 0, false, NULL},
        {1, 128, 0, true, NULL},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct small_schedule s;
        start_written(&s);
        small_add_copy(&s, 0, SCRATCH(0, 32), SCRATCH(128, 32));
        if (cases[i].in_next_stage)
            small_add_stage(&s);
        small_add_copy(&s, cases[i].place, SCRATCH(cases[i].from, 32), SCRATCH(cases[i].to, 32));
        verify(&s, cases[i].fault);
    }
}

static void a_clear_counts_as_a_write(void **state)
{
    (void)state;
    struct small_schedule s;
    start_written(&s);
    small_add_copy(&s, 0, SCRATCH(0, 64), SCRATCH(64, 64));
    small_add_copy(&s, RCC_HOST, SCRATCH(128, 64), SCRATCH(192, 64));
    struct rcc_region clear = SCRATCH(0, 16);
    struct rcc_host_step *step = &s.entry->stages.items[1].steps.items[0].step;
    step->clears = &clear;
    step->clear_count = 1;
    verify(&s, "core 0 and the host both use");
}

static void uses_stay_in_buffers_of_the_right_kind(void **state)
{
    (void)state;
    const struct {
        int place;
        struct rcc_region to;
        const char *fault;
    } cases[] = {
        {0, SCRATCH(SIZE - 64, 64), NULL},
        {0, SCRATCH(SIZE - 48, 64), "leave buffer"},
        {0, SCRATCH(-64, 64), "leave buffer"},
        {0, small_run(RCC_BUFFER_KIND_COUNT, 0, 64), "there is no buffer"},
        {0, small_run(RCC_BUFFER_WEIGHTS, 0, 64), "core 0 may not write"},
        {1, small_run(RCC_BUFFER_HOST_SCRATCH, 0, 64), "core 1 may not write"},
        {RCC_HOST, small_run(RCC_BUFFER_HOST_SCRATCH, 0, 64), NULL},
        {RCC_HOST, SCRATCH(SIZE - 48, 64), "a host step is wrong"},
        {RCC_HOST + 1, SCRATCH(64, 64), "there is no core 4"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct small_schedule s;
        start(&s);
        small_add_copy(&s, cases[i].place, SCRATCH(0, 64), cases[i].to);
        finish(&s, cases[i].fault);
    }
}

static void recipes_are_found_from_the_task_itself(void **state)
{
    (void)state;
    struct small_schedule s;
    start(&s);
    small_add_task(&s, 0, small_matmul(16, 64, 32, 0))->epilogue.affine.relu = true;
    finish(&s, "'fused-affine', which is not allowed");
}

static void reuse_follows_from_the_task_before(void **state)
{
    (void)state;
    enum { SAME, OTHER_DATA, OTHER_WEIGHTS, OTHER_SIZE, OTHER_BANKS, OTHER_JOB, CHANGES };
    for (int change = SAME; change < CHANGES; change++) {
        for (int reuses_data = 0; reuses_data < 2; reuses_data++) {
            struct small_schedule s;
            start(&s);
            small_add_task(&s, 0, small_matmul(16, 64, 32, 0));
            struct rcc_task *task = small_add_task(
                &s, change == OTHER_JOB, small_matmul(16, change == OTHER_SIZE ? 32 : 64, 32, 4096));
            task->data_reuse = reuses_data;
            task->weight_reuse = !reuses_data;
            task->a.at.offset += change == OTHER_DATA ? 4096 : 0;
            task->weights.offset += change == OTHER_WEIGHTS ? 4096 : 0;
            task->data_banks += change == OTHER_BANKS;
            task->weight_banks -= change == OTHER_BANKS;
            bool follows = change == SAME || change == (reuses_data ? OTHER_WEIGHTS : OTHER_DATA);
            finish(&s, follows ? NULL : "a reuse bit");
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(races_are_judged_by_line_place_and_stage),
        cmocka_unit_test(a_clear_counts_as_a_write),
        cmocka_unit_test(uses_stay_in_buffers_of_the_right_kind),
        cmocka_unit_test(recipes_are_found_from_the_task_itself),
        cmocka_unit_test(reuse_follows_from_the_task_before),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
