/* The self-test's programs, timed on made-up boards, give back those boards' constants. */
#include <math.h>
#include <string.h>

#include "compiler/board.h"
#include "compiler/cli/selftest/selftest_trial.h"
#include "compiler/cost/cost_fit.h"
#include "ir/base/numbers.h"
#include "runtime/commands.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

static struct rcc_ctx ctx;
static RCC_VEC(struct rcc_timing) timings;

static void add_programs(const struct rcc_probe *probe)
{
    for (; probe->graph; probe++) {
        struct rcc_probe_trial trial = {
            &ctx, .stem = rcc_format(&ctx.arena, "%s/%s", test_temp_dir(), rcc_probe_name(probe))};
        assert_true(rcc_probe_build(&trial, probe));
        assert_true(probe->workload || trial.used_recipes >> probe->recipe & 1);
        if (probe->workload || (rcc_recipes[probe->recipe].grade == RCC_MEASURED &&
                                rcc_recipes[probe->recipe].targets == RCC_TARGET_ANY))
            RCC_PUSH(&ctx.arena, &timings, (struct rcc_timing){.schedule = trial.schedule});
    }
}

static int build_programs(void **state)
{
    (void)state;
    add_programs(rcc_probes);
    add_programs(rcc_workloads);
    return 0;
}

static void test_each_recipe_has_one_probe_after_those_it_needs(void **state)
{
    (void)state;
    uint64_t probed = RCC_RECIPE_BIT(UNKNOWN);
    for (const struct rcc_probe *probe = rcc_probes; probe->graph; probe++) {
        assert_int_equal(probe->needs & ~probed, 0);
        assert_false(probed >> probe->recipe & 1);
        probed |= UINT64_C(1) << probe->recipe;
    }
    assert_int_equal(probed, UINT64_MAX >> (64 - RCC_RECIPE_COUNT));
}

/* From 1 / factor to factor. */
static double spread(uint64_t seed, uint64_t index, double factor)
{
    return pow(factor, (double)(rcc_random_at(seed, index) % 2001) / 1000 - 1);
}

/* Each constant is within a factor of 1.5 of the default, and every fourth board has rocket's stock clock. */
static struct rcc_machine made_up_board(enum rcc_target driver, uint64_t seed)
{
    struct rcc_machine board = rcc_machine_for(driver);
    for (int i = 0; i < RCC_COST_CONSTANT_COUNT; i++)
        rcc_set_cost_constant(&board, i, rcc_cost_constant(&board, i) * spread(seed, (uint64_t)i, 1.5));
    board.mhz = seed % 4 == 3 ? 200 : board.mhz;
    return board;
}

static void time_on(const struct rcc_machine *board, uint64_t seed, double noise)
{
    for (size_t i = 0; i < timings.count; i++)
        timings.items[i].us =
            rcc_timing_model_us(&ctx.arena, board, &timings.items[i]) * spread(~seed, i, noise);
}

static void assert_near(const char *what, double got, double expected, double share)
{
    if (!(fabs(got / expected - 1) <= share))
        fail_msg("%s is %g, not %g", what, got, expected);
}

static void test_exact_times_give_the_constants_back(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 8; seed++) {
        enum rcc_target driver = seed % 2 ? RCC_TARGET_ROCKET : RCC_TARGET_RKNPU;
        struct rcc_machine board = made_up_board(driver, seed), fitted = rcc_machine_for(driver);
        /* A table that keeps up with the stream leaves no trace of its rate. */
        board.lut_elements_per_cycle = fmin(board.lut_elements_per_cycle, 0.4 * board.stream_bytes_per_cycle);
        time_on(&board, seed, 1);
        assert_true(rcc_fit_costs(&ctx.arena, &fitted, timings.items, timings.count) < 0.005);
        /* rocket makes a call for each buffer, too few to tell from the submit. */
        const char *unseen = driver == RCC_TARGET_ROCKET ? "sync_call_us" : "";
        for (int i = 0; i < RCC_COST_CONSTANT_COUNT; i++) {
            const char *name = rcc_cost_constants[i].name;
            if (strcmp(name, unseen) != 0 && (board.mhz > 200 || strcmp(name, "memory_bytes_per_us") != 0))
                assert_near(name, rcc_cost_constant(&fitted, i), rcc_cost_constant(&board, i), 0.1);
        }
    }
}

static void test_noisy_times_predict_another_graph(void **state)
{
    (void)state;
    /* The add keeps the curve on the NPU, so that its tables count too. */
    static const char text[] = "input x: f16[128, 768]\nweight up: f16[768, 1536] = random(1)\n"
                               "weight down: f16[1536, 768] = random(2)\nweight b: f16[1536] = random(3)\n"
                               "output y = softmax(x + (gelu(x @ up) + b) @ down, axis=-1)\n";
    struct rcc_timing unseen = {.schedule =
                                    test_build_text(&ctx, text, RCC_DEFAULT_OPTIONS).compilation.schedule};
    for (uint64_t seed = 8; seed < 20; seed++) {
        enum rcc_target driver = seed % 2 ? RCC_TARGET_ROCKET : RCC_TARGET_RKNPU;
        struct rcc_machine board = made_up_board(driver, seed), fitted = rcc_machine_for(driver);
        time_on(&board, seed, 1.03);
        timings.items[seed].us *= 5; /* another program ran meanwhile */
        rcc_fit_costs(&ctx.arena, &fitted, timings.items, timings.count);
        assert_near("the time", rcc_timing_model_us(&ctx.arena, &fitted, &unseen),
                    rcc_timing_model_us(&ctx.arena, &board, &unseen), 0.05);
    }
}

static void test_absurd_times_stay_within_the_limits(void **state)
{
    (void)state;
    for (int slow = 0; slow < 2; slow++) {
        for (size_t i = 0; i < timings.count; i++)
            timings.items[i].us = slow ? 1e9 : 1e-3;
        struct rcc_machine fitted = rcc_machine_for(RCC_TARGET_RKNPU);
        assert_true(rcc_fit_costs(&ctx.arena, &fitted, timings.items, timings.count) > 0.5);
        for (int i = 0; i < RCC_COST_CONSTANT_COUNT; i++) {
            double value = rcc_cost_constant(&fitted, i);
            assert_true(value >= rcc_cost_constants[i].low && value <= rcc_cost_constants[i].high);
        }
    }
}

/* A file with no `sync_call_us` is from a self-test whose submit and memcpy stood for more. */
static void test_a_board_file_keeps_its_meaning(void **state)
{
    (void)state;
    static const char text[] =
        "{\"regcc_board\": 1, \"simulated\": false, \"driver\": \"rknpu\", \"recipes\": {}, "
        "\"costs\": {\"submit_us\": 60, \"memcpy_bytes_per_us\": 6700}}";
    const char *path = rcc_format(&ctx.arena, "%s/board.json", test_temp_dir());
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
    struct rcc_board board;
    assert_true(rcc_board_read(&ctx, path, &board));
    struct rcc_machine usual = rcc_machine_for(RCC_TARGET_RKNPU);
    struct rcc_host_pass pass = {8, 1024, RCC_F16, RCC_F16, 1, RCC_HOST_SOFTMAX, 1};
    assert_near("a stage of one job", rcc_barrier_us(board.costs), 60, 1e-9);
    assert_near("a sync call", board.costs->sync_call_us, usual.sync_call_us, 1e-9);
    assert_near("the host's work", rcc_host_pass_us(board.costs, pass) - usual.host_step_us,
                2 * (rcc_host_pass_us(&usual, pass) - usual.host_step_us), 1e-9);
}

static struct rcc_machine at_the_limits(bool is_fast)
{
    struct rcc_machine board = rcc_machine_for(RCC_TARGET_ROCKET);
    for (int i = 0; i < RCC_COST_CONSTANT_COUNT; i++) {
        const struct rcc_cost_constant *constant = &rcc_cost_constants[i];
        bool is_rate = strstr(constant->name, "_per_") || !strcmp(constant->name, "mhz");
        rcc_set_cost_constant(&board, i, is_rate == is_fast ? constant->high : constant->low);
    }
    return board;
}

/* Tasks that share a table or the CBUF cannot be parted, so the planner's cuts are the only ones. rocket
 * allows 500 ms, and the runtime means to stay below 300. */
static void assert_suits_a_stock_rocket(const char *text, struct rcc_machine board, uint64_t refused_recipes)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.cores = 1;
    options.costs = &board;
    options.refused_recipes = refused_recipes;
    struct rcc_compilation built = test_build_text(&ctx, text, options).compilation;
    struct rcc_commands commands;
    regcc_error error;
    if (rcc_place_commands(built.bundle, false, &commands, &error))
        fail_msg("%s%s", text, error.message);
    rcc_commands_free(&commands);

    struct rcc_machine stock = rcc_machine_for(RCC_TARGET_ROCKET);
    stock.mhz = 200;
    const struct rcc_entry *entry = built.schedule->entries.items;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t j = 0; j < entry->stages.items[s].jobs.count; j++) {
            const struct rcc_job *job = &entry->stages.items[s].jobs.items[j];
            double us = 0;
            for (size_t t = 0; t < job->tasks.count; t++)
                us += rcc_task_cost(&stock, &job->tasks.items[t], RCC_CORES).total_us;
            assert_true(us < 300000);
        }
}

static void test_fitted_costs_give_jobs_that_a_stock_rocket_ends_in_time(void **state)
{
    (void)state;
    for (int is_fast = 0; is_fast < 2; is_fast++)
        assert_suits_a_stock_rocket("input x: f16[16384, 8192]\noutput y = sigmoid(x)\n",
                                    at_the_limits(is_fast), 0);

    /* Here the 4095 tasks that a chain can hold would take just under the planner's 20 ms. */
    struct rcc_machine board = rcc_machine_for(RCC_TARGET_RKNPU);
    board.next_task_us = 3.8;
    assert_suits_a_stock_rocket("input x: i4[4200, 64]\nweight w: i4[64, 4096] = random(1, 7)\n"
                                "output y = matmul(x, w, out=i16)\n",
                                board, RCC_RECIPE_BIT(I4_CUBE));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_recipe_has_one_probe_after_those_it_needs),
        cmocka_unit_test(test_exact_times_give_the_constants_back),
        cmocka_unit_test(test_noisy_times_predict_another_graph),
        cmocka_unit_test(test_absurd_times_stay_within_the_limits),
        cmocka_unit_test(test_a_board_file_keeps_its_meaning),
        cmocka_unit_test(test_fitted_costs_give_jobs_that_a_stock_rocket_ends_in_time),
    };
    int failures = cmocka_run_group_tests(tests, build_programs, NULL);
    rcc_arena_free(&ctx.arena);
    return failures;
}
