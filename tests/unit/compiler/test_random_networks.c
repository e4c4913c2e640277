/* Random convolutional networks give the reference's results on the simulator. REGCC_SEEDS=N runs N seeds in
 * place of the usual ones, starting at REGCC_FIRST_SEED. With REGCC_TEST_DEVICE=driver, the kernel driver
 * must also give the simulator's bytes. */
#include <stdlib.h>
#include <string.h>

#include "ir/schedule/recipes.h"
#include "tests/support/campaign.h"
#include "tests/support/graph_text.h"
#include "tests/support/own_terms.h"
#include "tests/support/random_network.h"
#include "tests/support/support.h"

enum { USUAL_SEEDS = 150, MOST_FAILURES = 5 };

/* clang-format off */
#define FEATURES(X) \
    X(DIRECT) X(DEPTHWISE) X(STRIDE) X(PADDING) X(BIAS) X(FUSED_RELU) X(LINE_TILES) X(COLUMN_TILES) \
    X(FILTER_TILES) X(WEIGHT_REUSE) X(STREAM) X(LOOK_UP) X(POOL) X(THREE_CORES)
/* clang-format on */

#define AS_ENUM(name) name,
#define AS_TEXT(name) #name,
enum feature { FEATURES(AS_ENUM) FEATURE_COUNT };
static const char *const feature_names[] = {FEATURES(AS_TEXT)};

struct campaign {
    const char *text; /* of the network in hand */
    int networks_with[FEATURE_COUNT];
};

static void survey_task(bool *has, const struct rcc_task *task)
{
    const struct rcc_geometry *geometry = &task->geometry;
    has[STREAM] |= task->kind == RCC_KIND_STREAM;
    has[LOOK_UP] |= task->epilogue.lut != NULL;
    has[POOL] |= task->kind == RCC_KIND_POOL;
    if (task->kind != RCC_KIND_CONV)
        return;
    has[geometry->depthwise ? DEPTHWISE : DIRECT] = true;
    has[STRIDE] |= geometry->window.stride[RCC_Y] > 1;
    has[PADDING] |= geometry->window.pad[RCC_TOP] > 0;
    has[BIAS] |= task->epilogue.has_bias;
    has[FUSED_RELU] |= task->epilogue.affine.relu;
    has[LINE_TILES] |= task->first_row > 0;
    has[COLUMN_TILES] |= rcc_output_width(geometry) < task->c.width;
    has[FILTER_TILES] |= task->first_col > 0;
    has[WEIGHT_REUSE] |= task->weight_reuse;
}

/* Returns the worst grade among the tasks. */
static enum rcc_grade survey(struct campaign *c, const struct rcc_entry *entry)
{
    bool has[FEATURE_COUNT] = {0};
    uint64_t recipes = 0;
    for (size_t s = 0; s < entry->stages.count; s++)
        for (size_t j = 0; j < entry->stages.items[s].jobs.count; j++) {
            const struct rcc_job *job = &entry->stages.items[s].jobs.items[j];
            for (size_t t = 0; t < job->tasks.count; t++) {
                const struct rcc_task *task = &job->tasks.items[t];
                recipes |= task->recipes | rcc_task_recipes(task);
                if (!rcc_is_on_maps(task))
                    continue;
                survey_task(has, task);
                has[THREE_CORES] |= job->core == RCC_CORES - 1;
            }
        }
    for (int i = 0; i < FEATURE_COUNT; i++)
        c->networks_with[i] += has[i];
    return rcc_recipes_grade(recipes);
}

static bool passes(struct rcc_ctx *ctx, struct campaign *c, uint64_t seed)
{
    struct test_random_case drawn = test_random_network(&ctx->arena, seed);
    c->text = drawn.text;
    const struct rcc_graph *graph = test_graph_text(ctx, "random.rcg", drawn.text);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, graph, seed);
    struct test_build build;
    struct test_outcome outcome;
    if (!test_try_build(ctx, graph, drawn.options, &build) ||
        !test_try_run(ctx, test_strict_simulator(ctx, seed), &build, inputs, &outcome))
        return false;
    if (survey(c, build.compilation.schedule->entries.items) > drawn.options.evidence)
        return rcc_error(ctx, RCC_NOWHERE, "a task rests on less evidence than the options allow");
    struct test_own_terms terms = test_find_own_terms(ctx, graph, inputs);
    /* One element may fall among the subnormals, though its channel does not. */
    terms.f32_has_f16_step = true;
    struct rcc_options other_cores = drawn.options;
    other_cores.cores = other_cores.cores % RCC_CORES + 1;
    return test_within_own_terms(ctx, &terms, outcome.outputs) && test_counts_agree(ctx, &build, &outcome) &&
           test_device_agrees(ctx, &build, inputs, &outcome) &&
           (seed % 4 != 0 || test_options_agree(ctx, graph, other_cores, inputs, &outcome));
}

static void random_networks_match_the_reference(void **state)
{
    struct campaign *c = *state;
    uint64_t first = test_setting("REGCC_FIRST_SEED", 0), count = test_setting("REGCC_SEEDS", USUAL_SEEDS);
    int failures = 0, absent = 0;
    assert_true(count > 0);
    for (uint64_t i = 0; i < count && failures < MOST_FAILURES; i++) {
        struct rcc_ctx ctx = {0};
        if (!passes(&ctx, c, first + i)) {
            fprintf(stderr, "%s%s\n", c->text, test_printed_diagnostics(&ctx, false));
            failures++;
        }
        c->text = NULL;
        rcc_arena_free(&ctx.arena);
    }
    assert_int_equal(failures, 0);
    for (int i = 0; count >= USUAL_SEEDS && i < FEATURE_COUNT; i++) {
        print_message("%6d with %s\n", c->networks_with[i], feature_names[i]);
        absent += !c->networks_with[i];
    }
    assert_int_equal(absent, 0);
}

/* One input of the 1600 under each window of the first layer is lost, two layers before the output. */
static void the_bound_catches_a_lost_term(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    struct test_build build = test_build_text(&ctx,
                                              "input x: f16[1, 64, 5, 5]\n"
                                              "weight a: f16[16, 64, 5, 5] = random(1, 0.043)\n"
                                              "weight b: f16[16, 16, 3, 3] = random(2, 0.14)\n"
                                              "output y = conv(silu(conv(x, a, pad=[2, 2, 2, 2])), b)\n",
                                              RCC_DEFAULT_OPTIONS);
    regcc_device *device = test_strict_simulator(&ctx, 1);
    struct rcc_tensor *x = test_random_inputs(&ctx, build.graph, 1);
    struct rcc_tensor *damaged = test_random_inputs(&ctx, build.graph, 1);
    rcc_store_real(RCC_F16, x->data, 12, 1);
    rcc_store_real(RCC_F16, damaged->data, 12, 0);
    struct test_own_terms terms = test_find_own_terms(&ctx, build.graph, x);
    assert_true(test_within_own_terms(&ctx, &terms, test_run(&ctx, device, &build, x).outputs));
    assert_false(test_within_own_terms(&ctx, &terms, test_run(&ctx, device, &build, damaged).outputs));
    rcc_arena_free(&ctx.arena);
}

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct campaign));
    return !*state;
}

/* After a crash or a failed assertion, this prints the network in hand. */
static int tear_down(void **state)
{
    struct campaign *c = *state;
    if (c->text)
        fputs(c->text, stderr);
    free(c);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(random_networks_match_the_reference, set_up, tear_down),
        cmocka_unit_test(the_bound_catches_a_lost_term),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
