/* Random matmul graphs give the reference's results on the simulator. REGCC_SEEDS=N runs N seeds in place of
 * the usual ones, starting at REGCC_FIRST_SEED. With REGCC_TEST_DEVICE=driver, the kernel driver must also
 * give the simulator's bytes. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ir/schedule/cbuf.h"
#include "ir/schedule/recipes.h"
#include "tests/support/campaign.h"
#include "tests/support/expected.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_graph.h"
#include "tests/support/random_sizes.h"
#include "tests/support/support.h"

enum { USUAL_SEEDS = 500, MOST_FAILURES = 5, LEAST_COVERAGE = 3 };

/* clang-format off */
#define FEATURES(X) \
    X(F16_SLICES) X(F32_SLICES) X(I32_SLICES) X(FUSED_SLICES) \
    X(ROW_TILES) X(COLUMN_TILES) X(SEVERAL_DATA_BANKS) X(SEVERAL_WEIGHT_BANKS) \
    X(DATA_REUSE) X(WEIGHT_REUSE) X(FUSED_OPERAND) X(STREAM) \
    X(CHAIN) X(THREE_CORES) X(ACTIVATION_WEIGHTS) X(ONE_ROW) \
    X(OVER_1020_ROWS) X(SMALLEST_K) X(LARGEST_K) X(SMALLEST_N) \
    X(LARGEST_N) X(UNOPTIMISED) X(DERIVED_RECIPE)
/* clang-format on */

#define AS_ENUM(name) name,
#define AS_TEXT(name) #name,
enum feature { FEATURES(AS_ENUM) FEATURE_COUNT };
static const char *const feature_names[] = {FEATURES(AS_TEXT)};

struct campaign {
    struct rcc_ctx ctx;
    const char *text; /* of the graph in hand */
    int graphs_with[FEATURE_COUNT];
    double worst;
};

static void survey_task(bool *has, const struct rcc_task *task)
{
    has[STREAM] |= task->kind == RCC_KIND_STREAM;
    if (task->kind != RCC_KIND_CONV)
        return;
    has[task->out == RCC_F16   ? F16_SLICES
        : task->out == RCC_F32 ? F32_SLICES
                               : I32_SLICES] |= task->first_k > 0;
    has[FUSED_SLICES] |= task->first_k > 0 && task->epilogue.combine == RCC_PLUS_X;
    has[ROW_TILES] |= task->first_row > 0;
    has[COLUMN_TILES] |= task->first_col > 0;
    has[SEVERAL_DATA_BANKS] |= task->kind == RCC_KIND_CONV && rcc_data_banks_needed(task) > 1;
    has[SEVERAL_WEIGHT_BANKS] |= rcc_banks_under_a_group(rcc_k(&task->geometry)) > 2;
    has[DATA_REUSE] |= task->data_reuse;
    has[WEIGHT_REUSE] |= task->weight_reuse;
    has[FUSED_OPERAND] |= task->epilogue.combine != RCC_ALONE;
    has[DERIVED_RECIPE] |= rcc_recipes_grade(task->recipes) == RCC_DERIVED;
}

static void survey_stage(bool *has, const struct rcc_stage *stage)
{
    unsigned cores = 0;
    for (size_t j = 0; j < stage->jobs.count; j++) {
        const struct rcc_job *job = &stage->jobs.items[j];
        cores |= 1U << job->core;
        has[CHAIN] |= job->ping_pong && job->tasks.count > 1;
        for (size_t t = 0; t < job->tasks.count; t++)
            survey_task(has, &job->tasks.items[t]);
    }
    has[THREE_CORES] |= cores == 7;
}

static int64_t from_end(const struct rcc_node *node, int back)
{
    return node->shape.dims[node->shape.rank - back];
}

static void survey_matmul(bool *has, const struct rcc_node *node)
{
    int64_t m = from_end(node, 2), k = from_end(node->inputs[0], 1), n = from_end(node, 1);
    has[ACTIVATION_WEIGHTS] |= !node->inputs[1]->constant;
    has[ONE_ROW] |= m == 1;
    has[OVER_1020_ROWS] |= m > 1020;
    has[SMALLEST_K] |= k == 1;
    has[LARGEST_K] |= k == TEST_LARGEST_DIM;
    has[SMALLEST_N] |= n == 1;
    has[LARGEST_N] |= n == TEST_LARGEST_DIM;
}

static void survey(struct campaign *c, const struct test_build *build, const struct rcc_options *options)
{
    bool has[FEATURE_COUNT] = {[UNOPTIMISED] = !options->optimise};
    const struct rcc_entry *entry = build->compilation.schedule->entries.items;
    for (size_t i = 0; i < entry->stages.count; i++)
        survey_stage(has, &entry->stages.items[i]);
    for (size_t i = 0; i < build->graph->nodes.count; i++)
        if (build->graph->nodes.items[i]->op == RCC_OP_MATMUL)
            survey_matmul(has, build->graph->nodes.items[i]);
    for (int i = 0; i < FEATURE_COUNT; i++)
        c->graphs_with[i] += has[i];
}

/* The simulator counts padding too, which could hide a missing tile. So it must have done exactly the tasks'
 * MACs, and their parts that are not padding must add up to the graph's. */
static bool macs_ran_on_npu(struct rcc_ctx *ctx, const struct test_build *build,
                            const struct test_outcome *outcome)
{
    const struct rcc_bundle *bundle = build->compilation.bundle;
    long long needed = 0, issued = 0, useful = 0, counted = (long long)outcome->counters.macs;
    for (size_t i = 0; i < bundle->task_notes.count; i++) {
        const struct rcc_task_note *task = &bundle->task_notes.items[i];
        issued += (long long)task->m * task->k * task->n;
    }
    for (size_t i = 0; i < build->graph->nodes.count; i++) {
        const struct rcc_node *node = build->graph->nodes.items[i];
        if (node->op != RCC_OP_MATMUL)
            continue;
        int64_t k = from_end(node->inputs[0], 1);
        needed += rcc_shape_elements(&node->shape) * k;
        for (size_t t = 0; t < bundle->task_notes.count; t++) {
            const struct rcc_task_note *task = &bundle->task_notes.items[t];
            if (strcmp(rcc_bundle_name(bundle, task->node), node->name) == 0)
                useful +=
                    (long long)task->valid_rows * task->valid_cols * rcc_min(task->k, k - task->first_k);
        }
    }
    return (counted == issued && useful == needed && bundle->entry_notes.items->npu_macs == needed) ||
           rcc_error(
               ctx, RCC_NOWHERE,
               "the graph has %lld MACs and the tasks %lld, or %lld with padding; the simulator did %lld",
               needed, useful, issued, counted);
}

static bool passes(struct campaign *c, uint64_t seed)
{
    struct rcc_ctx *ctx = &c->ctx;
    struct test_random_case drawn = test_random_case(&ctx->arena, seed);
    c->text = drawn.text;
    const struct rcc_graph *graph = test_graph_text(ctx, "random.rcg", drawn.text);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, seed);
    struct test_build build;
    struct test_outcome outcome;
    if (!test_try_build(ctx, graph, drawn.options, &build) ||
        !test_try_run(ctx, test_strict_simulator(ctx, seed), &build, inputs, &outcome))
        return false;
    survey(c, &build, &drawn.options);
    struct rcc_options other_cores = drawn.options;
    other_cores.cores = other_cores.cores % RCC_CORES + 1;
    struct test_expected expected = test_expect(ctx, graph, inputs);
    return test_matches(ctx, &expected, outcome.outputs, &c->worst) &&
           macs_ran_on_npu(ctx, &build, &outcome) && test_counts_agree(ctx, &build, &outcome) &&
           test_device_agrees(ctx, &build, inputs, &outcome) &&
           (seed % 8 != 0 || test_options_agree(ctx, graph, other_cores, inputs, &outcome));
}

static void finish_graph(struct campaign *c, bool passed)
{
    if (!passed)
        fprintf(stderr, "%s%s\n", c->text, test_printed_diagnostics(&c->ctx, false));
    rcc_arena_free(&c->ctx.arena);
    c->ctx = (struct rcc_ctx){0};
    c->text = NULL;
}

static void random_graphs_match_the_reference(void **state)
{
    struct campaign *c = *state;
    uint64_t first = test_setting("REGCC_FIRST_SEED", 0), count = test_setting("REGCC_SEEDS", USUAL_SEEDS);
    int failures = 0, thin = 0;
    assert_true(count > 0);
    for (uint64_t i = 0; i < count && failures < MOST_FAILURES; i++) {
        bool passed = passes(c, first + i);
        failures += !passed;
        finish_graph(c, passed);
    }
    assert_int_equal(failures, 0);
    print_message("%llu graphs; the worst error is %.2f of its bound\n", (unsigned long long)count, c->worst);
    for (int i = 0; count >= USUAL_SEEDS && i < FEATURE_COUNT; i++) {
        print_message("%6d with %s\n", c->graphs_with[i], feature_names[i]);
        thin += c->graphs_with[i] < LEAST_COVERAGE;
    }
    assert_int_equal(thin, 0);
}

/* The bound is widest at the longest K, behind a second matmul. */
static void the_bound_catches_small_faults(void **state)
{
    static const char *const dtypes[] = {"f16", "f32"};
    struct rcc_ctx *ctx = &((struct campaign *)*state)->ctx;
    for (size_t i = 0; i < RCC_COUNT(dtypes); i++) {
        const char *text = rcc_format(&ctx->arena,
                                      "input x: %s[16, 20000]\n"
                                      "weight a: %s[20000, 32] = random(1, 0.012)\n"
                                      "weight b: %s[32, 32] = random(2, 0.3)\n"
                                      "output y = relu(x @ a) @ b\n",
                                      dtypes[i], dtypes[i], dtypes[i]);
        struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
        regcc_device *device = test_strict_simulator(ctx, i);
        struct rcc_tensor *x = test_random_inputs(ctx, build.graph, i);
        struct test_expected expected = test_expect(ctx, build.graph, x);
        size_t size = (size_t)rcc_dtypes[x->dtype].size;

        struct rcc_tensor *y = test_run(ctx, device, &build, x).outputs;
        assert_true(test_matches(ctx, &expected, y, NULL));
        memcpy(y->data, (char *)y->data + 8 * size, 8 * size);
        assert_false(test_matches(ctx, &expected, y, NULL)); /* one atom is misplaced */

        y = test_run(ctx, device, &build, x).outputs;
        rcc_store_real(y->dtype, y->data, 511, NAN);
        assert_false(test_matches(ctx, &expected, y, NULL));

        for (size_t row = 1; row <= 16; row++)
            memset((char *)x->data + (row * 20000 - RCC_K_BLOCK) * size, 0, RCC_K_BLOCK * size);
        y = test_run(ctx, device, &build, x).outputs;
        assert_false(test_matches(ctx, &expected, y, NULL)); /* the smallest slice of K is lost */
    }
}

static void integers_may_not_be_off_by_one(void **state)
{
    struct rcc_ctx *ctx = &((struct campaign *)*state)->ctx;
    const struct rcc_graph *graph =
        test_graph_text(ctx, "exact.rcg", "input x: i8[8, 8]\noutput y = x @ x\n");
    struct rcc_tensor *x = test_random_inputs(ctx, graph, 1), *y = test_expect(ctx, graph, x).outputs;
    struct test_expected expected = test_expect(ctx, graph, x);
    assert_true(test_matches(ctx, &expected, y, NULL));
    ((int32_t *)y->data)[63]++;
    assert_false(test_matches(ctx, &expected, y, NULL));
}

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct campaign));
    return !*state;
}

/* After a crash or a failed assertion, this prints the graph in hand. */
static int tear_down(void **state)
{
    struct campaign *c = *state;
    finish_graph(c, !c->text);
    free(c);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(random_graphs_match_the_reference, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_bound_catches_small_faults, set_up, tear_down),
        cmocka_unit_test_setup_teardown(integers_may_not_be_off_by_one, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
