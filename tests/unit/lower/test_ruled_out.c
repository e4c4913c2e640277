/* Whatever recipes a board file rules out, a graph compiles without them and gives the reference's results.
 * The random graphs take the same environment variables as test_random_graphs. */
#include <string.h>

#include "compiler/cli/selftest/selftest_probes.h"
#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/disturbed.h"
#include "tests/support/graph_text.h"
#include "tests/support/mixed_graph.h"
#include "tests/support/support.h"

#define BIT RCC_RECIPE_BIT
#define PAIR "input x: f16[16, 64]\ninput z: f16[16, 64]\n"
#define LAYER "input x: f16[40, 500]\nweight w: f16[500, 70] = random(1, 0.1)\n"

enum { USUAL_SEEDS = 120 };

struct placement {
    uint64_t recipes;
    bool blames_board; /* a host step gives the board file as its reason */
};

static struct placement placement_of(const struct test_build *build)
{
    const struct rcc_entry *entry = build->compilation.schedule->entries.items;
    struct placement found = {0};
    for (size_t s = 0; s < entry->stages.count; s++) {
        const struct rcc_stage *stage = &entry->stages.items[s];
        for (size_t j = 0; j < stage->jobs.count; j++)
            for (size_t t = 0; t < stage->jobs.items[j].tasks.count; t++)
                found.recipes |= stage->jobs.items[j].tasks.items[t].recipes;
        for (size_t i = 0; i < stage->steps.count; i++)
            found.blames_board |= strstr(stage->steps.items[i].reason, "board file") != NULL;
    }
    return found;
}

static struct placement run_checked(struct rcc_ctx *ctx, const char *text, struct rcc_options options,
                                    uint64_t seed)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "g.rcg", text);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, seed);
    struct test_expected expected = test_expect_by_disturbing(ctx, graph, inputs);
    struct test_build build;
    struct test_outcome outcome;
    if (!test_try_build(ctx, graph, options, &build) ||
        !test_try_run(ctx, test_strict_simulator(ctx, seed), &build, inputs, &outcome) ||
        !test_matches(ctx, &expected, outcome.outputs, NULL)) {
        fprintf(stderr, "%s%s", text, test_printed_diagnostics(ctx, false));
        fail_msg("seed %llu, %s, without recipes %#llx", (unsigned long long)seed,
                 test_flags(&ctx->arena, options), (unsigned long long)options.refused_recipes);
    }
    struct placement found = placement_of(&build);
    assert_int_equal(found.recipes & options.refused_recipes, 0);
    const struct rcc_entry_note *note = build.compilation.bundle->entry_notes.items;
    if (!found.blames_board)
        assert_int_equal(note->npu_macs, note->macs);
    return found;
}

/* A probe is made to use its recipe when it may use little else. */
static void each_probe_runs_without_its_recipe(void **state)
{
    (void)state;
    for (const struct rcc_probe *probe = rcc_probes; probe->graph; probe++) {
        struct rcc_ctx ctx = {0};
        uint64_t own = UINT64_C(1) << probe->recipe;
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.cores = 1;
        options.target = rcc_recipes[probe->recipe].targets;
        options.proven_recipes = own | probe->needs;
        options.refused_recipes = ~options.proven_recipes;
        struct test_build build = test_build_text(&ctx, probe->graph, options);
        assert_true(placement_of(&build).recipes & own);

        options.refused_recipes |= own;
        struct placement bare = run_checked(&ctx, probe->graph, options, 1);
        assert_true(bare.recipes || bare.blames_board);
        options.refused_recipes = own;
        run_checked(&ctx, probe->graph, options, 1);
        rcc_arena_free(&ctx.arena);
    }
}

static void another_recipe_serves_or_else_the_host(void **state)
{
    static const struct {
        uint64_t refused, instead; /* 0 for the host */
        const char *text;
    } cases[] = {
        {BIT(F16_CUBE), BIT(F16_FLAT), LAYER "output y = x @ w\n"},
        {BIT(F16_CUBE) | BIT(F16_FLAT), 0, LAYER "output y = x @ w\n"},
        {BIT(I8_FLAT), BIT(I8_CUBE), "input x: i8[8, 64]\ninput z: i8[64, 8]\noutput y = x @ z\n"},
        {BIT(I4_CUBE), BIT(I4_ROW), "input x: i4[8, 64]\ninput z: i4[64, 8]\noutput y = x @ z\n"},
        {BIT(F16_AFFINE), BIT(F16_COMBINE), PAIR "output y = relu6(x * 9) + leaky_relu(z) - abs(z) + 1\n"},
        {BIT(F16_COMBINE), 0, PAIR "output y = abs(x) * silu(z)\n"},
        {BIT(LUT), 0, LAYER "output y = tanh(x @ w)\n"},
        {BIT(LUT), 0, PAIR "output y = softmax(clip(x, min=-1, max=1)) @ transpose(z) + 1\n"},
        {~UINT64_C(0), 0, "input x: f16[2, 9, 16]\noutput y = attention(x, x, x, causal=true)\n"},
        {~UINT64_C(0), 0, "input x: i8[2, 2, 2, 2, 2, 2, 3, 3]\noutput y = matmul(x, x, out=i8)\n"},
    };
    (void)state;
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct rcc_ctx ctx = {0};
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.refused_recipes = cases[i].refused;
        struct placement found = run_checked(&ctx, cases[i].text, options, 1);
        if (found.blames_board != !cases[i].instead || (found.recipes & cases[i].instead) != cases[i].instead)
            fail_msg("%srests on recipes %#llx", cases[i].text, (unsigned long long)found.recipes);
        rcc_arena_free(&ctx.arena);
    }
}

/* Each recipe goes in turn, the derived ones too, and with it a random quarter, half or all of the others. */
static void random_graphs_run_without_random_recipes(void **state)
{
    (void)state;
    uint64_t first = test_setting("REGCC_FIRST_SEED", 0), count = test_setting("REGCC_SEEDS", USUAL_SEEDS);
    assert_true(count > 0);
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct rcc_ctx ctx = {0};
        uint64_t half = rcc_random_at(seed, 1), choice = rcc_random_at(seed, 2);
        const uint64_t others[] = {0, half & rcc_random_at(seed, 3), half, ~UINT64_C(0)};
        struct rcc_options options = RCC_DEFAULT_OPTIONS;
        options.refused_recipes = UINT64_C(1) << seed % RCC_RECIPE_COUNT | others[choice % 4];
        options.evidence = choice & 4 ? RCC_DERIVED : RCC_MEASURED;
        options.target = choice & 8 ? RCC_TARGET_RKNPU : RCC_TARGET_ROCKET;
        options.optimise = choice & 48;
        run_checked(&ctx, test_mixed_graph(&ctx, seed), options, seed);
        rcc_arena_free(&ctx.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_probe_runs_without_its_recipe),
        cmocka_unit_test(another_recipe_serves_or_else_the_host),
        cmocka_unit_test(random_graphs_run_without_random_recipes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
