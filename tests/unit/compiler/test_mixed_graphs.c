/* Small random graphs of every op and type give the reference's results, under every option. It takes the
 * same environment variables as test_random_graphs. */
#include <stdlib.h>

#include "ir/base/numbers.h"
#include "tests/support/campaign.h"
#include "tests/support/disturbed.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/mixed_graph.h"
#include "tests/support/support.h"

enum { USUAL_SEEDS = 360, MOST_FAILURES = 8, LEAST_COVERAGE = 3 };

enum feature {
    MASK,
    GROUPED_HEADS,
    CAUSAL,
    BATCHED_ACTIVATIONS,
    BROADCAST_BATCHES,
    VIEW_INTO_MATMUL,
    BROADCAST_OPERAND,
    FEATURE_COUNT
};

struct tally {
    int ops[RCC_OP_COUNT], dtypes[RCC_DTYPE_COUNT], features[FEATURE_COUNT];
    int swaps, swaps_caught;
    double worst;
};

static int64_t batches(const struct rcc_node *node)
{
    const struct rcc_shape *shape = &node->shape;
    return shape->rank < 3
               ? 1
               : rcc_shape_elements(shape) / shape->dims[shape->rank - 1] / shape->dims[shape->rank - 2];
}

static void survey(struct tally *tally, const struct rcc_node *node)
{
    struct rcc_node *const *in = node->inputs;
    int *has = tally->features;
    tally->ops[node->op]++;
    tally->dtypes[node->dtype]++;
    if (node->op == RCC_OP_ATTENTION) {
        has[MASK] += node->input_count == 4;
        has[GROUPED_HEADS] += batches(in[0]) > batches(in[1]);
        has[CAUSAL] += node->attrs.causal;
    } else if (node->op == RCC_OP_MATMUL) {
        has[BATCHED_ACTIVATIONS] +=
            in[0]->op != RCC_OP_CONSTANT && in[1]->op == RCC_OP_INPUT && batches(in[1]) > 1;
        has[BROADCAST_BATCHES] += batches(in[0]) != batches(in[1]);
        has[VIEW_INTO_MATMUL] += rcc_op_has(in[0]->op, RCC_TRAIT_MOVES);
    } else if (rcc_op_has(node->op, RCC_TRAIT_ARITHMETIC)) {
        has[BROADCAST_OPERAND] += in[0]->shape.rank && !rcc_shape_equal(&in[0]->shape, &node->shape);
    }
}

/* Measures how tight the bound is: one element takes the value of another, as after a wrong stride. */
static void plant_fault(struct tally *tally, const struct test_expected *expected, struct rcc_tensor *outputs,
                        uint64_t seed)
{
    uint64_t count = (uint64_t)rcc_shape_elements(&outputs->shape);
    int64_t to = (int64_t)(rcc_random_at(seed, 1) % count), from = (int64_t)(rcc_random_at(seed, 2) % count);
    double wrong = rcc_load_real(outputs->dtype, outputs->data, from);
    if (wrong == rcc_load_real(outputs->dtype, outputs->data, to))
        return;
    rcc_store_real(outputs->dtype, outputs->data, to, wrong);
    struct rcc_ctx quiet = {0};
    tally->swaps++;
    tally->swaps_caught += !test_matches(&quiet, expected, outputs, NULL);
    rcc_arena_free(&quiet.arena);
}

/* Twelve seeds in a row go through every combination. */
static struct rcc_options options_of(uint64_t seed)
{
    static const enum rcc_target targets[] = {RCC_TARGET_ANY, RCC_TARGET_RKNPU, RCC_TARGET_ROCKET};
    return (struct rcc_options){.cores = 1 + (int)(seed / 12 % RCC_CORES),
                                .target = targets[seed % 3],
                                .evidence = seed / 3 % 2 ? RCC_DERIVED : RCC_MEASURED,
                                .optimise = seed / 6 % 2};
}

static bool passes(struct rcc_ctx *ctx, struct tally *tally, const char *text, uint64_t seed)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "mixed.rcg", text);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, seed);
    struct test_expected expected = test_expect_by_disturbing(ctx, graph, inputs);
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (expected.error_scales[i]) /* it is live */
            survey(tally, graph->nodes.items[i]);

    struct rcc_options options = options_of(seed);
    struct test_build build;
    struct test_outcome outcome;
    if (!test_try_build(ctx, graph, options, &build) ||
        !test_try_run(ctx, test_strict_simulator(ctx, seed), &build, inputs, &outcome) ||
        !test_matches(ctx, &expected, outcome.outputs, &tally->worst) ||
        !test_counts_agree(ctx, &build, &outcome) || !test_device_agrees(ctx, &build, inputs, &outcome))
        return false;
    for (int step = 1; step < RCC_CORES; step++) {
        options.cores = options.cores % RCC_CORES + 1;
        if (!test_options_agree(ctx, graph, options, inputs, &outcome))
            return false;
    }
    plant_fault(tally, &expected, outcome.outputs, seed);
    return true;
}

static enum rcc_op rarest_op(const struct tally *tally)
{
    enum rcc_op rarest = 0;
    for (enum rcc_op op = 0; op < RCC_OP_STATE; op++) /* state has tests of its own */
        rarest = tally->ops[op] < tally->ops[rarest] ? op : rarest;
    return rarest;
}

/* One more op changes every graph, so a full run goes on for a while if chance has left an op out. */
static bool wants_more(const struct tally *tally, uint64_t done, uint64_t count)
{
    return done < count ||
           (count >= USUAL_SEEDS && done < 3 * count && tally->ops[rarest_op(tally)] < LEAST_COVERAGE);
}

static void assert_coverage(const struct tally *tally)
{
    enum rcc_op rarest = rarest_op(tally);
    if (tally->ops[rarest] < LEAST_COVERAGE)
        fail_msg("only %d nodes are %s", tally->ops[rarest], rcc_ops[rarest].name);
    for (int i = 0; i < RCC_DTYPE_COUNT; i++)
        if (tally->dtypes[i] < LEAST_COVERAGE)
            fail_msg("only %d nodes are %s", tally->dtypes[i], rcc_dtypes[i].name);
    for (int i = 0; i < FEATURE_COUNT; i++)
        if (tally->features[i] < LEAST_COVERAGE)
            fail_msg("only %d nodes have feature %d", tally->features[i], i);
    assert_true(tally->swaps_caught >= 0.9 * tally->swaps);
}

static void mixed_graphs_match_the_reference(void **state)
{
    (void)state;
    uint64_t first = test_setting("REGCC_FIRST_SEED", 0), count = test_setting("REGCC_SEEDS", USUAL_SEEDS);
    struct tally tally = {0};
    int failures = 0;
    assert_true(count > 0);
    uint64_t seed = first;
    for (; wants_more(&tally, seed - first, count) && failures < MOST_FAILURES; seed++) {
        struct rcc_ctx ctx = {0};
        const char *text = test_mixed_graph(&ctx, seed);
        if (!passes(&ctx, &tally, text, seed)) {
            fprintf(stderr, "# seed %llu: %s\n%s%s\n", (unsigned long long)seed,
                    test_flags(&ctx.arena, options_of(seed)), text, test_printed_diagnostics(&ctx, false));
            failures++;
        }
        rcc_arena_free(&ctx.arena);
    }
    print_message(
        "%llu graphs; the worst error is %.2f of its bound, which caught %d of %d misplaced elements\n",
        (unsigned long long)(seed - first), tally.worst, tally.swaps_caught, tally.swaps);
    assert_int_equal(failures, 0);
    if (count >= USUAL_SEEDS)
        assert_coverage(&tally);
}

static void seed_70262_matches_the_reference(void **state)
{
    enum { SEED = 70262 };
    struct rcc_ctx *ctx = *state;
    if (!passes(ctx, &(struct tally){0}, test_mixed_graph(ctx, SEED), SEED))
        fail_msg("%s", test_printed_diagnostics(ctx, false));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(mixed_graphs_match_the_reference),
                                       TEST_WITH_CTX(seed_70262_matches_the_reference)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
