/* inspect --explain and --trace, on compiled graphs. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/inspect/bundle_explain.h"
#include "compiler/cli/inspect/bundle_trace.h"
#include "compiler/cli/inspect/timeline.h"
#include "compiler/cost/cost.h"
#include "ir/base/numbers.h"
#include "ir/bundle/reader.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

static const char network[] = "input x: f16[64, 512]\nweight up: f16[512, 2048] = random(1, 0.05)\n"
                              "weight down: f16[2048, 512] = random(3, 0.02)\n"
                              "h = gelu(x @ up)\noutput p = softmax(x + h @ down, axis=-1)\n";

static const struct rcc_bundle *compiled(struct rcc_ctx *ctx, const char *text, struct rcc_options options)
{
    return test_build_text(ctx, text, options).compilation.bundle;
}

static double stage_us(const struct rcc_bundle *bundle, size_t stage)
{
    return bundle->stage_notes.items[stage].modelled_us;
}

static void npu_time_leaves_out_conversions_and_later_work(void **state)
{
    static const char head[] = "weight w: f16[256, 256] = random(1, 0.05)\n",
                      tail[] = "output y = softmax(h @ w, axis=-1)\n";
    static const struct {
        const char *text;
        bool counts;
    } firsts[] = {
        {"input x: f16[256, 64]\nh = transpose(x, perm=[1, 0])\n", false},
        {"input x: f16[64, 256]\nh = softmax(x, axis=-1)\n", true},
        {"input x: f16[8, 16, 8, 16]\nh = reshape(transpose(x, perm=[0, 2, 1, 3]), shape=[64, 256])\n", true},
    };
    (void)state;
    struct rcc_ctx own = {0}, *ctx = &own;
    for (size_t i = 0; i < RCC_COUNT(firsts); i++) {
        struct rcc_bundle own_bundle =
                              *compiled(ctx, rcc_format(&ctx->arena, "%s%s%s", head, firsts[i].text, tail),
                                        RCC_DEFAULT_OPTIONS),
                          *bundle = &own_bundle;
        double by_items_us = rcc_entry_npu_us(bundle, 0);
        bundle->orders.count = 0;
        test_assert_near(by_items_us, rcc_entry_npu_us(bundle, 0), 2);
        assert_int_equal(bundle->stages.count, 3);
        test_assert_near(rcc_entry_npu_us(bundle, 0),
                         (firsts[i].counts ? stage_us(bundle, 0) : 0) + stage_us(bundle, 1), 1e-6);
        test_assert_near(rcc_entry_overheads(bundle, 0).waits, 10, 1e-3);
    }
    assert_true(
        rcc_entry_npu_us(compiled(ctx, "input x: i32[64]\noutput y = cast(x, to=i64)\n", RCC_DEFAULT_OPTIONS),
                         0) == 0);
    rcc_arena_free(&own.arena);
}

static struct rcc_node_verdict matmul_verdict(struct rcc_ctx *ctx, int m, int k, int n)
{
    const char *text = rcc_format(
        &ctx->arena, "input x: f16[%d, %d]\nweight w: f16[%d, %d] = random(1, 0.1)\noutput y = x @ w\n", m, k,
        k, n);
    const struct rcc_bundle *bundle = compiled(ctx, text, RCC_DEFAULT_OPTIONS);
    assert_int_equal(bundle->node_notes.count, 1);
    struct rcc_node_verdict verdict = rcc_node_verdict(bundle, bundle->node_notes.items);
    assert_true(verdict.has_runner_up && verdict.distance >= 1);
    assert_true(verdict.modelled_us <= bundle->entry_notes.items[0].modelled_us);
    return verdict;
}

static void a_matmul_has_its_bound_and_limit(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    double submit_us = rcc_machine_for(RCC_TARGET_ANY).submit_us;
    struct rcc_node_verdict vector = matmul_verdict(&ctx, 1, 1024, 2048),
                            square = matmul_verdict(&ctx, 1024, 1024, 1024);
    assert_int_equal(vector.bound, RCC_BOUND_WEIGHTS);
    test_assert_near(vector.note->limit_us, submit_us + 2.0 * (1024 + 1024 * 2048) / 30000, 1e-3);
    assert_int_equal(square.bound, RCC_BOUND_MACS);
    test_assert_near(square.note->limit_us, submit_us + 1024.0 * 1024 * 1024 / (3 * 512 * 1000), 1e-3);
    /* One row leaves only a single core or another K slicing, and neither is faster. */
    assert_true(vector.note->runner_up_us > vector.modelled_us);
    rcc_arena_free(&ctx.arena);
}

static void plans_within_a_quarter_are_too_close(void **state)
{
    (void)state;
    struct rcc_bundle bundle = {.strings = {.items = (char[]){"\0other"}, .count = 7}};
    struct rcc_node_note note = {.runner_up = 1, .bound_us = {60, 40}};
    const double times[] = {79, 81, 124, 126};
    for (size_t i = 0; i < RCC_COUNT(times); i++) {
        note.runner_up_us = times[i];
        assert_int_equal(rcc_node_verdict(&bundle, &note).is_too_close, i == 1 || i == 2);
    }
}

static void bad_node_notes_are_refused(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_bundle *bundle = compiled(&ctx, network, RCC_DEFAULT_OPTIONS);
    const struct rcc_node_note bad[] = {
        {.entry = 1}, {.plan = UINT32_MAX}, {.limit_us = -1}, {.bound_us = {0, NAN}}};
    for (size_t i = 0; i < RCC_COUNT(bad); i++) {
        struct rcc_bundle_fault fault;
        bundle->node_notes.items[0] = bad[i];
        assert_false(rcc_bundle_check_records(bundle, &fault));
        assert_non_null(strstr(fault.message, "node note"));
    }
    rcc_arena_free(&ctx.arena);
}

static json_t *trace_of(struct rcc_ctx *ctx, const struct rcc_bundle *bundle)
{
    FILE *file = tmpfile();
    assert_true(rcc_bundle_print_trace(ctx, bundle, file));
    rewind(file);
    json_t *root = json_loadf(file, JSON_REJECT_DUPLICATES, NULL);
    fclose(file);
    assert_non_null(root);
    return root;
}

/* Items slow each other down. */
static void check_duration(const struct rcc_bundle *bundle, double us, double alone_us)
{
    assert_true(us > alone_us - 0.01 && us < (bundle->items.count ? 2 : 1) * alone_us + 0.01);
}

static json_int_t index_of(const json_t *task, size_t *count)
{
    ++*count;
    return json_integer_value(json_object_get(json_object_get(task, "args"), "task"));
}

static void check_trace(struct rcc_ctx *ctx, const struct rcc_bundle *bundle)
{
    json_t *root = trace_of(ctx, bundle), *event;
    int64_t end[RCC_TRACK_COUNT] = {0}, inner_end[RCC_TRACK_COUNT] = {0}, last_work = 0;
    size_t i, tasks = 0, steps = 0;
    json_array_foreach(json_object_get(root, "traceEvents"), i, event)
    {
        const char *phase, *name, *category;
        int pid, tid;
        double ts, dur;
        assert_int_equal(
            json_unpack(event, "{ss ss si si}", "ph", &phase, "name", &name, "pid", &pid, "tid", &tid), 0);
        if (!strcmp(phase, "M"))
            continue;
        assert_string_equal(phase, "X");
        assert_int_equal(json_unpack(event, "{ss sF sF}", "cat", &category, "ts", &ts, "dur", &dur), 0);
        assert_non_null(strstr(category, "modelled"));
        int track = tid % 10;
        int64_t from = llround(ts * 1000), to = from + llround(dur * 1000);
        assert_true(track < RCC_TRACK_COUNT && to > from);
        if (strstr(category, "task"))
            check_duration(bundle, dur, bundle->tasks.items[index_of(event, &tasks)].modelled_us);
        if (strstr(category, "step"))
            check_duration(bundle, dur, bundle->step_notes.items[steps++].modelled_us);
        if (strstr(category, "task") || strstr(category, "submit")) {
            assert_true(from == inner_end[track] && to <= end[track]);
            inner_end[track] = to;
            continue;
        }
        assert_true(from >= end[track]);
        if (track == RCC_STAGE_TRACK)
            assert_int_equal(from, end[track]);
        else
            last_work = rcc_max(last_work, to);
        inner_end[track] = from;
        end[track] = to;
    }
    assert_int_equal(tasks, bundle->tasks.count);
    assert_int_equal(steps, bundle->steps.count);
    assert_int_equal(end[RCC_STAGE_TRACK], llround(bundle->entry_notes.items[0].modelled_us * 1000));
    assert_true(llabs(end[RCC_STAGE_TRACK] - last_work) <= 2);
    json_decref(root);
}

static void events_nest_and_end_at_the_modelled_time(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    for (options.target = RCC_TARGET_RKNPU; options.target <= RCC_TARGET_ANY; options.target++)
        check_trace(&ctx, compiled(&ctx, network, options));
    rcc_arena_free(&ctx.arena);
}

static void a_name_stays_text_in_a_trace(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct rcc_bundle *bundle = compiled(&ctx, network, RCC_DEFAULT_OPTIONS);
    memcpy(&bundle->strings.items[bundle->entries.items[0].name], "\"\n\\}", 4);
    json_t *root = trace_of(&ctx, bundle);
    const char *name;
    assert_int_equal(json_unpack(root, "{s[{s{ss}}]}", "traceEvents", "args", "name", &name), 0);
    assert_string_equal(name, "\"\n\\} (modelled)");
    json_decref(root);
    rcc_arena_free(&ctx.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(npu_time_leaves_out_conversions_and_later_work),
        cmocka_unit_test(a_matmul_has_its_bound_and_limit),
        cmocka_unit_test(plans_within_a_quarter_are_too_close),
        cmocka_unit_test(bad_node_notes_are_refused),
        cmocka_unit_test(events_nest_and_end_at_the_modelled_time),
        cmocka_unit_test(a_name_stays_text_in_a_trace),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
