/* What the planner gains by seeing more than one op. */
#include "tests/support/support.h"

#include <string.h>

#include "tests/support/graph_run.h"

struct census {
    size_t npu_stages, jobs, tasks, host_steps, table_loads, per_channel_tasks, overlapped_stages;
    unsigned busy_cores;
};

static struct census census_of(const char *text, int cores)
{
    struct rcc_ctx ctx = {0};
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = cores;
    options.target = RCC_TARGET_RKNPU;
    const struct rcc_entry *entry =
        &test_build_text(&ctx, text, options).compilation.schedule->entries.items[0];
    struct census census = {0};
    for (size_t s = 0; s < entry->stages.count; s++) {
        const struct rcc_stage *stage = &entry->stages.items[s];
        census.npu_stages += stage->jobs.count > 0;
        census.overlapped_stages += stage->jobs.count && stage->steps.count;
        census.host_steps += stage->steps.count;
        for (size_t j = 0; j < stage->jobs.count; j++) {
            const struct rcc_job *job = &stage->jobs.items[j];
            size_t loads = 0;
            for (size_t t = 0; t < job->tasks.count; t++) {
                loads += job->tasks.items[t].loads_lut;
                census.per_channel_tasks += job->tasks.items[t].x_per_channel;
            }
            census.jobs++;
            census.tasks += job->tasks.count;
            census.table_loads += loads;
            census.busy_cores |= 1U << job->core;
        }
    }
    rcc_arena_free(&ctx.arena);
    return census;
}

#define WEIGHT(name, shape, seed) "weight " name ": f16[" shape "] = random(" #seed ", 0.05)\n"

static void rows_stay_on_their_core_through_many_ops(void **state)
{
    (void)state;
    const char *text = "input x: f16[600, 256]\n" WEIGHT("a", "256, 512", 1) WEIGHT("b", "512, 256", 2)
        WEIGHT("c", "256, 512",
               3) "h = x + (silu(x @ a) * (x @ c)) @ b\noutput y = h + (silu(h @ a) * (h @ c)) @ b\n";
    struct census census = census_of(text, 3);
    assert_int_equal(census.npu_stages, 1);
    assert_int_equal(census.jobs, 3);
    assert_int_equal(census.table_loads, 3);
}

static void independent_branches_take_different_cores(void **state)
{
    (void)state;
    struct census census =
        census_of("input x: f16[1, 32]\ninput z: f16[1, 32]\n" WEIGHT(
                      "a", "32, 32", 1) "output p = relu(x @ a) @ a\noutput q = relu(z @ a) @ a\n",
                  3);
    assert_int_equal(census.npu_stages, 1);
    assert_int_equal(__builtin_popcount(census.busy_cores), 2);
}

static void ops_that_share_a_table_are_grouped(void **state)
{
    (void)state;
    struct census census =
        census_of("input a: f16[4096]\ninput b: f16[4096]\noutput p = sigmoid(a)\noutput q = tanh(a)\n"
                  "output r = sigmoid(b)\noutput s = tanh(b)\n",
                  1);
    assert_int_equal(census.jobs, 1);
    assert_int_equal(census.table_loads, 2);
}

static void a_matmul_that_can_wait_runs_beside_a_host_step(void **state)
{
    (void)state;
    struct census census =
        census_of("input x: f16[512, 512]\n" WEIGHT("a", "512, 2048", 1)
                      WEIGHT("b", "512, 512", 2) "output y = (relu(x) @ b) @ softmax(x @ a)\n",
                  3);
    assert_true(census.overlapped_stages > 0);
}

static void parts_of_a_concatenation_are_written_in_place(void **state)
{
    (void)state;
    struct census census =
        census_of("input x: f16[1, 64]\n" WEIGHT("a", "64, 96", 1) WEIGHT("b", "64, 32", 2)
                      WEIGHT("c", "128, 32", 3) "output y = concat(relu(x @ a), abs(x @ b), axis=1) @ c\n",
                  1);
    assert_int_equal(census.host_steps, 0);
}

static void a_column_scale_is_read_once_for_each_column(void **state)
{
    (void)state;
    struct census census = census_of("input x: f16[100, 768]\ninput g: f16[512]\n" WEIGHT("a", "768, 512", 1)
                                         WEIGHT("b", "512, 8192", 2) "output y = ((x @ a) * g) @ b\n",
                                     1);
    assert_true(census.per_channel_tasks > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_stay_on_their_core_through_many_ops),
        cmocka_unit_test(independent_branches_take_different_cores),
        cmocka_unit_test(ops_that_share_a_table_are_grouped),
        cmocka_unit_test(a_matmul_that_can_wait_runs_beside_a_host_step),
        cmocka_unit_test(parts_of_a_concatenation_are_written_in_place),
        cmocka_unit_test(a_column_scale_is_read_once_for_each_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
