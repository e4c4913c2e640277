/* Default bundles keep to what boards have run, and forms that none has run are graded derived. */
#include "ir/base/numbers.h"
#include "ir/schedule/recipes.h"
#include "tests/support/checked_run.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

#define BIT RCC_RECIPE_BIT
#define WEIGHT(name, shape) "weight " name ": f16[" shape "] = random(1, 0.05)\n"
/* The second add keeps the curve on the NPU. */
#define GELU_LAYER                                                        \
    "input x: f16[129, 64]\n" WEIGHT("u", "64, 2048") WEIGHT("b", "2048") \
        WEIGHT("v", "2048, 32") "output y = (gelu(x @ u + b) + b) @ v\n"

struct placed_task {
    const struct rcc_task *task;
    const struct rcc_job *job;
    size_t stage;
};

struct plan {
    struct test_build build;
    RCC_VEC(struct placed_task) tasks;
    uint64_t recipes;
};

/* Also holds the result to the reference. */
static struct plan plan_with(struct rcc_ctx *ctx, const char *text, struct rcc_options options)
{
    struct plan plan = {.build = test_build_text(ctx, text, options)};
    struct rcc_distance distance =
        test_distance_from_reference(ctx, &plan.build, test_random_inputs(ctx, plan.build.graph, 1));
    if (distance.non_finite || distance.relative > 3e-3)
        fail_msg("%sis off by %g", text, distance.relative);
    const struct rcc_entry *entry = plan.build.compilation.schedule->entries.items;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t j = 0; j < entry->stages.items[s].jobs.count; j++) {
            const struct rcc_job *job = &entry->stages.items[s].jobs.items[j];
            for (size_t t = 0; t < job->tasks.count; t++) {
                RCC_PUSH(&ctx->arena, &plan.tasks, (struct placed_task){&job->tasks.items[t], job, s});
                plan.recipes |= job->tasks.items[t].recipes;
            }
        }
    return plan;
}

static struct plan plan_for(struct rcc_ctx *ctx, const char *text, enum rcc_target target, int cores)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = target;
    options.cores = cores;
    return plan_with(ctx, text, options);
}

static int count_look_ups(const struct plan *plan)
{
    int count = 0;
    for (size_t i = 0; i < plan->tasks.count; i++) {
        const struct rcc_task *task = plan->tasks.items[i].task;
        assert_true(!task->epilogue.lut || rcc_m(&task->geometry) * rcc_n(&task->geometry) >= 4096);
        count += task->epilogue.lut != NULL;
    }
    return count;
}

static void only_rknpu_keeps_a_table_between_tasks(void **state)
{
    for (enum rcc_target target = RCC_TARGET_RKNPU; target <= RCC_TARGET_ANY; target++) {
        struct plan plan = plan_for(*state, GELU_LAYER, target, 1);
        int loads = 0, look_ups = count_look_ups(&plan);
        for (size_t i = 0; i < plan.tasks.count; i++) {
            const struct placed_task *at = &plan.tasks.items[i];
            loads += at->task->loads_lut;
            assert_false(at->job->ping_pong);
            if (!at->task->epilogue.lut)
                continue;
            assert_int_equal(at->task->loads_lut, target != RCC_TARGET_RKNPU);
            assert_int_equal(at->job->tasks.count == 1, target == RCC_TARGET_ANY);
        }
        assert_true(look_ups > 1);
        assert_int_equal(loads, target == RCC_TARGET_RKNPU ? 1 : look_ups);
    }
}

static void no_look_up_task_is_small(void **state)
{
    static const struct {
        const char *text;
        bool is_on_npu;
    } cases[] = {
        {"input x: f16[4095]\noutput y = sigmoid(x)\n", false},
        {"input x: f16[4096]\noutput y = sigmoid(x)\n", true},
        {"input x: f16[65440]\noutput y = sigmoid(x)\n", true}, /* four atoms more than a line */
        {"input x: f16[1, 64]\n" WEIGHT("w", "64, 6144") "output y = silu(x @ w)\n", true},
        {"input x: f16[300, 64]\n" WEIGHT("w", "64, 32") "output y = tanh(x @ w)\n", true},
        /* No task spans two products. */
        {"input x: f16[16, 9, 64]\n" WEIGHT("w", "16, 64, 32") "output y = tanh(x @ w)\n", false},
    };
    for (size_t i = 0; i < 2 * RCC_COUNT(cases); i++) {
        struct plan plan = plan_for(*state, cases[i / 2].text, RCC_TARGET_ANY, i % 2 ? 1 : RCC_CORES);
        if ((count_look_ups(&plan) > 0) != cases[i / 2].is_on_npu)
            fail_msg("%sis misplaced", cases[i / 2].text);
    }
}

static void a_stage_reads_weights_from_one_buffer_on_rknpu(void **state)
{
    const char *text =
        "input p: f16[384, 128]\ninput v: f16[128, 64]\n" WEIGHT("w", "64, 64") "output y = p @ v @ w\n";
    for (enum rcc_target target = RCC_TARGET_RKNPU; target <= RCC_TARGET_ANY; target++) {
        struct plan plan = plan_for(*state, text, target, RCC_CORES);
        const struct placed_task *first = plan.tasks.items, *last = first + plan.tasks.count - 1;
        assert_int_not_equal(first->task->weights.buffer, last->task->weights.buffer);
        assert_int_equal(first->stage == last->stage, target == RCC_TARGET_ROCKET);
    }
}

static void no_task_has_8192_columns(void **state)
{
    struct plan plan = plan_for(*state, "input x: f16[4, 32]\n" WEIGHT("w", "32, 8192") "output y = x @ w\n",
                                RCC_TARGET_ANY, 1);
    assert_int_equal(plan.tasks.count, 2);
}

static void untried_forms_need_derived_evidence(void **state)
{
    static const struct {
        uint64_t recipe;
        const char *text;
    } cases[] = {
        {BIT(ODD_FUSED_ADD),
         "input x: f16[43, 64]\n" WEIGHT("w", "64, 64") WEIGHT("b", "64") "output y = x @ w + b\n"},
        {BIT(WIDE_DATA_REUSE), "input x: f16[64, 128]\n" WEIGHT("w", "128, 8192") "output y = x @ w\n"},
        {BIT(LONG_INT32), "input x: i32[16, 512]\noutput y = x + x\n"},
        {BIT(INT4_CHAIN), "input x: i4[16, 64]\ninput w: i4[64, 512]\noutput y = x @ w\n"},
        {BIT(CUBE_PING_PONG), "input x: f16[2, 16, 64]\n" WEIGHT("w", "2, 64, 512") "output y = x @ w\n"},
        {BIT(MIXED_PING_PONG), "input x: i8[16, 64]\noutput y = (x + x) * x\n"},
        {BIT(OTHER_TABLE) | BIT(TABLE_IN_CHAIN),
         "input x: f16[256, 64]\n" WEIGHT("w", "64, 512") "output y = sigmoid(x @ w) - 2\n"},
    };
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.target = cases[i].recipe & BIT(TABLE_IN_CHAIN) ? RCC_TARGET_ANY : RCC_TARGET_RKNPU;
        options.cores = 1;
        struct plan plan = plan_with(*state, cases[i].text, options);
        assert_true(plan.tasks.count > 0);
        assert_int_equal(rcc_recipes_grade(plan.recipes), RCC_MEASURED);
        options.proven_recipes = cases[i].recipe;
        if ((plan_with(*state, cases[i].text, options).recipes & cases[i].recipe) != cases[i].recipe)
            fail_msg("%sdoes not use its derived recipe", cases[i].text);
    }
}

static void a_fused_add_keeps_few_rows_and_pads_others_to_fours(void **state)
{
    static const int rows[][2] = {{1, 1}, {2, 2}, {3, 3}, {7, 7}, {13, 16}, {43, 44}, {197, 200}};
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(rows); i++) {
        const char *text = rcc_format(&ctx->arena,
                                      "input x: f16[%d, 512]\n" WEIGHT("w", "512, 384")
                                          WEIGHT("b", "384") "output y = x @ w + b\n",
                                      rows[i][0]);
        struct plan plan = plan_for(ctx, text, RCC_TARGET_ANY, 1);
        const struct rcc_task *task = plan.tasks.items[0].task;
        assert_int_equal(task->epilogue.combine, RCC_PLUS_X);
        assert_int_equal(rcc_m(&task->geometry), rows[i][1]);
    }
}

static void row_major_chains_keep_ping_pong(void **state)
{
    struct plan plan =
        plan_for(*state, "input x: i8[1, 64]\ninput w: i8[64, 16384]\noutput y = x @ w\n", RCC_TARGET_ANY, 1);
    for (size_t i = 0; i < plan.tasks.count; i++)
        assert_int_equal(plan.tasks.items[i].job->ping_pong, plan.tasks.items[i].task->a.form == RCC_FLAT);
    assert_true(plan.tasks.items[0].job->ping_pong);
}

/* A board file that predates a recipe names only the one that it was part of. */
static void a_failed_recipe_takes_its_derived_forms_with_it(void **state)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = RCC_TARGET_RKNPU;
    options.evidence = RCC_DERIVED;
    options.refused_recipes = BIT(CHAIN) | BIT(FUSED_ADD) | BIT(DATA_REUSE);
    struct plan plan = plan_with(*state, GELU_LAYER, options);
    for (size_t i = 0; i < plan.tasks.count; i++) {
        const struct placed_task *at = &plan.tasks.items[i];
        assert_int_equal(at->job->tasks.count, 1);
        assert_true(at->task->kind != RCC_KIND_CONV || at->task->epilogue.combine == RCC_ALONE);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(only_rknpu_keeps_a_table_between_tasks),
        TEST_WITH_CTX(no_look_up_task_is_small),
        TEST_WITH_CTX(a_stage_reads_weights_from_one_buffer_on_rknpu),
        TEST_WITH_CTX(no_task_has_8192_columns),
        TEST_WITH_CTX(untried_forms_need_derived_evidence),
        TEST_WITH_CTX(a_fused_add_keeps_few_rows_and_pads_others_to_fours),
        TEST_WITH_CTX(row_major_chains_keep_ping_pong),
        TEST_WITH_CTX(a_failed_recipe_takes_its_derived_forms_with_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
