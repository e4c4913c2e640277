/* Random networks of integer ops give exactly the reference's results on the simulator. REGCC_SEEDS,
 * REGCC_FIRST_SEED and REGCC_TEST_DEVICE are as for test_random_networks. */
#include "compiler/reference/accuracy.h"
#include "compiler/reference/reference.h"
#include "ir/schedule/recipes.h"
#include "tests/support/campaign.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_int8_network.h"
#include "tests/support/support.h"

enum { USUAL_SEEDS = 150, MOST_FAILURES = 5 };

static const enum rcc_recipe expected[] = {
    RCC_RECIPE_I8_CONV,      RCC_RECIPE_I8_DEPTHWISE, RCC_RECIPE_FILTER_GAINS, RCC_RECIPE_I8_CONV_SUMS,
    RCC_RECIPE_I8_RESIDUAL,  RCC_RECIPE_I8_GAINS,     RCC_RECIPE_I8_LUT,       RCC_RECIPE_I8_FUSED_LUT,
    RCC_RECIPE_NOTCHED_COPY, RCC_RECIPE_CONV_CLAMP,   RCC_RECIPE_PER_CHANNEL,  RCC_RECIPE_POOL,
    RCC_RECIPE_PACKED_INPUT, RCC_RECIPE_MAP_TILES};

static uint64_t recipes_of(const struct rcc_entry *entry)
{
    uint64_t recipes = 0;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t j = 0; j < entry->stages.items[s].jobs.count; j++) {
            const struct rcc_job *job = &entry->stages.items[s].jobs.items[j];
            for (size_t t = 0; t < job->tasks.count; t++)
                recipes |= job->tasks.items[t].recipes | rcc_task_recipes(&job->tasks.items[t]);
        }
    return recipes;
}

static bool equals_the_reference(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                 const struct rcc_tensor *inputs, const struct test_outcome *outcome)
{
    struct rcc_tensor *wanted = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->outputs.count);
    if (!rcc_reference_run(ctx, graph, inputs, NULL, wanted))
        return false;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        struct rcc_distance distance = rcc_distance_between(&outcome->outputs[i], &wanted[i]);
        if (distance.unequal)
            return rcc_error(ctx, RCC_NOWHERE, "%lld elements of '%s' are wrong, by up to %g",
                             (long long)distance.unequal, graph->outputs.items[i].name, distance.largest);
    }
    return true;
}

static bool passes(struct rcc_ctx *ctx, struct test_random_case drawn, uint64_t seed, uint64_t *used)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "random.rcg", drawn.text);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, seed);
    struct test_build build;
    struct test_outcome outcome;
    if (!test_try_build(ctx, graph, drawn.options, &build) ||
        !test_try_run(ctx, test_strict_simulator(ctx, seed), &build, inputs, &outcome))
        return false;
    uint64_t recipes = recipes_of(build.compilation.schedule->entries.items);
    *used |= recipes;
    if (rcc_recipes_grade(recipes) > drawn.options.evidence)
        return rcc_error(ctx, RCC_NOWHERE, "a task rests on less evidence than the options allow");
    return equals_the_reference(ctx, graph, inputs, &outcome) && test_counts_agree(ctx, &build, &outcome) &&
           test_device_agrees(ctx, &build, inputs, &outcome);
}

static void random_networks_equal_the_reference(void **state)
{
    (void)state;
    uint64_t first = test_setting("REGCC_FIRST_SEED", 0), count = test_setting("REGCC_SEEDS", USUAL_SEEDS),
             used = 0;
    int failures = 0;
    assert_true(count > 0);
    for (uint64_t seed = first; seed < first + count && failures < MOST_FAILURES; seed++) {
        struct rcc_ctx ctx = {0};
        struct test_random_case drawn = test_random_int8_network(&ctx.arena, seed);
        if (!passes(&ctx, drawn, seed, &used)) {
            fprintf(stderr, "%s%s\n", drawn.text, test_printed_diagnostics(&ctx, false));
            failures++;
        }
        rcc_arena_free(&ctx.arena);
    }
    assert_int_equal(failures, 0);
    for (size_t i = 0; count >= USUAL_SEEDS && i < RCC_COUNT(expected); i++)
        if (!(used >> expected[i] & 1))
            fail_msg("no network used the recipe %s", rcc_recipes[expected[i]].name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_networks_equal_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
