#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/inspect/bundle_json.h"
#include "compiler/cli/inspect/bundle_text.h"
#include "compiler/emit/emit.h"
#include "tests/support/small_schedule.h"
#include "tests/support/support.h"

enum form { TEXT, COLOUR, REGISTERS, JSON };

/* Two chained tasks on core 2, then a host step, then a write-back. */
static struct rcc_bundle *make_bundle(struct small_schedule *s, const char *node)
{
    small_start(s, 1 << 20);
    small_add_input(s, 0, 64 * 512 * 2);
    small_add_stage(s);
    small_add_task(s, 2, small_matmul(64, 512, 32, 0))->node = node;
    small_add_task(s, 2, small_matmul(64, 512, 32, 4096))->data_reuse = true;
    small_add_stage(s);
    small_add_copy(s, RCC_HOST, small_run(RCC_BUFFER_SCRATCH, 0, 4096),
                   small_run(RCC_BUFFER_SCRATCH, 4096, 4096));
    s->entry->stages.items[1].steps.items[0].reason = "no task can do it";
    rcc_plan_transfers(&s->ctx, &s->schedule, s->entry);
    struct rcc_bundle *bundle = rcc_emit_bundle(&s->ctx, &s->schedule);
    assert_non_null(bundle);
    return bundle;
}

static const char *show(struct small_schedule *s, const struct rcc_bundle *bundle, enum form form)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (form == JSON)
        assert_true(rcc_bundle_print_json(&s->ctx, bundle, out));
    else
        rcc_bundle_print(&s->ctx.arena, bundle, (struct rcc_text_style){form == REGISTERS, form == COLOUR},
                         out);
    assert_int_equal(fclose(out), 0);
    rcc_defer(&s->ctx.arena, free, text);
    return text;
}

static void assert_shows(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("'%s' is not in:\n%s", part, text);
}

static void check_json(const char *text, const char *node)
{
    json_t *root = json_loads(text, 0, NULL), *schedule, *task;
    int stages, submits, tasks, steps, derived, data_banks;
    double number;
    assert_int_equal(json_unpack(root, "{sF sF s[{si si si si si sF sF sF sF sF so}]}", "weight_bytes",
                                 &number, "command_bytes", &number, "entries", "stages", &stages, "submits",
                                 &submits, "tasks", &tasks, "host_steps", &steps, "derived_tasks", &derived,
                                 "macs", &number, "npu_macs", &number, "dram_bytes", &number, "scratch_bytes",
                                 &number, "modelled_us", &number, "schedule", &schedule),
                     0);
    assert_true(stages == 2 && submits == 1 && tasks == 2 && steps == 1 && derived == 0);
    assert_int_equal(json_array_size(schedule), 3);
    assert_int_equal(json_unpack(schedule, "[{s[{s[o]}]}]", "jobs", "tasks", &task), 0);
    assert_int_equal(json_unpack(task, "{si}", "data_banks", &data_banks), 0);
    assert_int_equal(data_banks, 2);
    if (node)
        assert_string_equal(json_string_value(json_object_get(task, "node")), node);
    else
        assert_null(json_object_get(task, "node"));
    json_decref(root);
}

static void names_stay_text(void **state)
{
    (void)state;
    static const char node[] = "\033[J\"\n\xc2\x9b\xc3\xa9";
    struct small_schedule s;
    const struct rcc_bundle *bundle = make_bundle(&s, node);
    const char *text = show(&s, bundle, TEXT);
    assert_null(strchr(text, '\033'));
    assert_shows(text, "0  \\x1b[J\"\\x0a\\xc2\\x9b\xc3\xa9  matmul");
    assert_shows(text, "1  product               matmul");
    assert_shows(text, "why: no task can do it");
    assert_shows(show(&s, bundle, COLOUR), "\033[1mstage 0");
    check_json(show(&s, bundle, JSON), node);
    rcc_arena_free(&s.ctx.arena);
}

static void a_long_name_keeps_both_ends(void **state)
{
    (void)state;
    struct small_schedule s;
    const struct rcc_bundle *bundle = make_bundle(&s, "encoder/layers.11/attention/query");
    assert_shows(show(&s, bundle, TEXT), "  encoder/../attention/query  ");
    rcc_arena_free(&s.ctx.arena);
    bundle = make_bundle(&s, "/model.2/cv1/conv/Conv_output_0");
    assert_shows(show(&s, bundle, TEXT), "  /model.2/cv1/conv/Conv  ");
    rcc_arena_free(&s.ctx.arena);
}

static void notes_are_optional(void **state)
{
    (void)state;
    struct small_schedule s;
    struct rcc_bundle *bundle = make_bundle(&s, "first");
    bundle->task_notes.count = bundle->step_notes.count = bundle->stage_notes.count =
        bundle->entry_notes.count = 0;
    const char *text = show(&s, bundle, REGISTERS);
    assert_shows(text, "2 stages, 1 job, 2 tasks, 1 host step");
    assert_shows(text, "core 2: job 0, 2 tasks chained, ping-pong on");
    assert_shows(text, "1  2d+10w  data");
    assert_shows(text, "buffer4+4096, writes within 4096 bytes");
    assert_shows(text, "DATA_REUSE=1");
    assert_shows(text, "store.f16");
    assert_shows(text, "finish\n  sync host -> memory: 4.0 KiB in 1 region");
    check_json(show(&s, bundle, JSON), NULL);
    rcc_arena_free(&s.ctx.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_stay_text),
        cmocka_unit_test(a_long_name_keeps_both_ends),
        cmocka_unit_test(notes_are_optional),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
