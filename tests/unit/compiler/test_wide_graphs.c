/* f32 networks with values of any size give the right result or an error, and keep their products on the NPU.
 * It takes the same environment variables as test_random_graphs. */
#include "tests/support/campaign.h"
#include "tests/support/graph_text.h"
#include "tests/support/own_terms.h"
#include "tests/support/support.h"
#include "tests/support/wide_graph.h"

enum { USUAL_SEEDS = 300 };

struct tally {
    int graphs, wrong, caught;
    int64_t macs, npu_macs;
};

static void try_seed(struct rcc_ctx *ctx, struct tally *tally, uint64_t seed)
{
    struct test_wide_case drawn = test_wide_case(ctx, seed);
    struct test_own_terms terms = test_find_own_terms(ctx, drawn.graph, drawn.inputs);
    if (terms.leaves_its_type) /* so f32 has no answer either */
        return;
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.optimise = seed % 8 != 0;
    struct test_build build;
    struct test_outcome outcome;
    if (!test_try_build(ctx, drawn.graph, options, &build))
        fail_msg("%s%s", drawn.text, test_printed_diagnostics(ctx, false));
    tally->graphs++;
    tally->macs += build.compilation.bundle->entry_notes.items->macs;
    tally->npu_macs += build.compilation.bundle->entry_notes.items->npu_macs;
    if (!test_try_run(ctx, test_strict_simulator(ctx, seed), &build, drawn.inputs, &outcome)) {
        test_assert_reported(ctx, "overflowed fp16");
        tally->caught++;
    } else if (!test_within_own_terms(ctx, &terms, outcome.outputs)) {
        fprintf(stderr, "# seed %llu: %s\n%s%s\n", (unsigned long long)seed, test_flags(&ctx->arena, options),
                drawn.text, test_printed_diagnostics(ctx, false));
        tally->wrong++;
    }
}

static void no_size_gives_a_wrong_result(void **state)
{
    (void)state;
    uint64_t first = test_setting("REGCC_FIRST_SEED", 0), count = test_setting("REGCC_SEEDS", USUAL_SEEDS);
    struct tally tally = {0};
    for (uint64_t seed = first; seed < first + count; seed++) {
        struct rcc_ctx ctx = {0};
        try_seed(&ctx, &tally, seed);
        rcc_arena_free(&ctx.arena);
    }
    double on_npu = (double)tally.npu_macs / (double)tally.macs;
    print_message("%d graphs fit f32; %d are wrong and %d fail; %.1f%% of their MACs are on the NPU\n",
                  tally.graphs, tally.wrong, tally.caught, 100 * on_npu);
    assert_int_equal(tally.wrong, 0);
    if (count >= USUAL_SEEDS) {
        assert_true(tally.graphs - tally.caught >= 0.9 * (double)count);
        assert_true(on_npu >= 0.95);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_size_gives_a_wrong_result)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
