/* Lanes and waits: what the planner finds, what the model makes of it, and what a reader refuses. */
#include <math.h>
#include <string.h>

#include "compiler/cost/simulate.h"
#include "ir/base/numbers.h"
#include "ir/bundle/reader.h"
#include "ir/verify/verify.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

/* Independent chains that go to the cores, the host and the cores again. The last weights are an input. */
static struct test_build chains(struct rcc_ctx *ctx, int count, int rows, int cols)
{
    const char *text = rcc_format(
        &ctx->arena, "weight w: f16[256, %d] = random(1, 0.05)\ninput v: f16[%d, 32]\n", cols, cols);
    for (int i = 0; i < count; i++)
        text =
            rcc_format(&ctx->arena, "%sinput x%d: f16[%d, 256]\noutput y%d = softmax(x%d @ w, axis=-1) @ v\n",
                       text, i, rows, i, i);
    return test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
}

static double shared_us(const struct rcc_bundle *bundle)
{
    double us = 0;
    for (size_t a = 0; a < bundle->items.count; a++)
        for (size_t b = 0; bundle->items.items[a].kind == RCC_ITEM_STEP && b < bundle->items.count; b++) {
            const struct rcc_item_note *step = &bundle->item_notes.items[a],
                                       *job = &bundle->item_notes.items[b];
            if (bundle->items.items[b].kind == RCC_ITEM_JOB && bundle->items.items[b].lane == 0)
                us += fmax(0, fmin(step->end_us, job->end_us) - fmax(step->start_us, job->start_us));
        }
    return us;
}

static void the_host_takes_one_chain_while_the_cores_run_the_next(void **state)
{
    const struct rcc_bundle *one = chains(*state, 1, 512, 1024).compilation.bundle,
                            *eight = chains(*state, 8, 512, 1024).compilation.bundle;
    double host_us = 0, us = eight->entry_notes.items->modelled_us;
    for (size_t i = 0; i < eight->steps.count; i++)
        host_us += eight->step_notes.items[i].modelled_us;
    assert_true(shared_us(eight) > host_us / 2);
    assert_true(us < 0.8 * 8 * one->entry_notes.items->modelled_us);
    assert_true(us > host_us && us > eight->limits_us.items[0] && eight->limits_us.items[0] > 0);
}

static void items_start_after_what_they_wait_for(void **state)
{
    const struct rcc_bundle *bundle = chains(*state, 4, 256, 512).compilation.bundle;
    RCC_VEC(double) ends[RCC_LANES] = {0};
    assert_true(bundle->items.count > 0);
    for (size_t i = 0; i < bundle->items.count; i++) {
        const struct rcc_item *item = &bundle->items.items[i];
        for (int lane = 0; lane < RCC_LANES; lane++) {
            size_t ended = lane == item->lane ? ends[lane].count : item->after[lane];
            assert_true(!ended || ends[lane].items[ended - 1] <= bundle->item_notes.items[i].start_us + 1e-6);
        }
        RCC_PUSH(&((struct rcc_ctx *)*state)->arena, &ends[item->lane], bundle->item_notes.items[i].end_us);
    }
}

/* Whether the wait follows from the item's others, and from its own lane. */
static bool is_implied(const struct rcc_bundle *bundle, size_t index, int lane, uint32_t count)
{
    uint32_t known[RCC_LANES], number[RCC_LANES] = {0};
    for (size_t i = 0; i < index; i++)
        number[bundle->items.items[i].lane]++;
    memcpy(known, bundle->items.items[index].after, sizeof known);
    known[bundle->items.items[index].lane] = number[bundle->items.items[index].lane];
    for (size_t i = index; i-- > 0;) {
        const struct rcc_item *item = &bundle->items.items[i];
        bool has_ended = number[item->lane]-- <= known[item->lane];
        for (int other = 0; has_ended && other < RCC_LANES; other++)
            known[other] = (uint32_t)rcc_max(known[other], item->after[other]);
    }
    return known[lane] >= count;
}

/* So the planner waits for no more than it must, and the verifier asks for no less. */
static void the_verifier_misses_every_wait_that_is_taken_away(void **state)
{
    const struct rcc_bundle *bundle = chains(*state, 3, 256, 512).compilation.bundle;
    uint64_t all = 0;
    for (size_t i = 0; i < bundle->items.count * RCC_LANES; i++) {
        uint32_t *wait = &bundle->items.items[i / RCC_LANES].after[i % RCC_LANES];
        if (!*wait)
            continue;
        --*wait;
        struct rcc_ctx quiet = {0};
        uint64_t broken = rcc_verify_bundle(&quiet, RCC_NOWHERE, bundle).broken;
        rcc_arena_free(&quiet.arena);
        assert_int_equal(broken == 0, is_implied(bundle, i / RCC_LANES, (int)(i % RCC_LANES), *wait + 1));
        all |= broken;
        ++*wait;
    }
    assert_int_equal(all, UINT64_C(1) << RCC_RULE_RACE | UINT64_C(1) << RCC_RULE_WEIGHT_BUFFERS);
}

static void any_order_of_ending_gives_the_same_bytes(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build build = chains(ctx, 3, 96, 256);
    assert_true(build.compilation.bundle->items.count > 0);
    const struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1);
    struct test_outcome first = test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs);
    for (uint64_t seed = 2; seed < 8; seed++) {
        struct test_outcome next = test_run(ctx, test_strict_simulator(ctx, seed), &build, inputs);
        assert_true(test_same_outputs(build.graph, &first, &next));
    }
}

static void items_that_could_deadlock_or_stray_are_refused(void **state)
{
    const struct rcc_bundle *bundle = chains(*state, 3, 96, 256).compilation.bundle;
    struct rcc_item *job = bundle->items.items;
    while (job->kind != RCC_ITEM_JOB)
        job++;
    struct rcc_item sound = *job, bad[] = {sound, sound, sound, sound, sound, sound, sound, sound};
    bad[0].kind = RCC_ITEM_KIND_COUNT;
    bad[1].lane = RCC_LANES;
    bad[2].lane = RCC_HOST;
    bad[3].stage = (uint32_t)bundle->stages.count;
    bad[4].records.first = UINT32_MAX;
    bad[5].records.count = 0;
    bad[6].after[sound.lane] = (uint32_t)(job - bundle->items.items) + 1;
    bad[7].after[RCC_HOST] = UINT32_MAX;
    struct rcc_bundle_fault fault;
    for (size_t i = 0; i < RCC_COUNT(bad); i++) {
        *job = bad[i];
        assert_false(rcc_bundle_check_records(bundle, &fault));
        assert_non_null(strstr(fault.message, "order 0"));
    }
    *job = sound;
    assert_true(rcc_bundle_check_records(bundle, &fault));
    bundle->orders.items[0].count++;
    assert_false(rcc_bundle_check_records(bundle, &fault));
}

static struct rcc_activity activity(enum rcc_item_kind kind, uint16_t lane, double us, double memory_us)
{
    return (struct rcc_activity){
        .item = {.kind = (uint16_t)kind, .lane = lane}, .us = us, .memory_us = memory_us};
}

static double simulated_us(struct rcc_ctx *ctx, const struct rcc_activity *activities, size_t count,
                           size_t steady)
{
    struct rcc_machine machine = rcc_machine_for(RCC_TARGET_RKNPU);
    return rcc_simulate(&ctx->arena, &machine, activities, count, steady).us;
}

static void lanes_share_the_dram_and_the_cpu_and_pay_to_wake(void **state)
{
    struct rcc_activity work[] = {activity(RCC_ITEM_STEP, RCC_HOST, 100, 0), activity(RCC_ITEM_JOB, 0, 50, 0),
                                  activity(RCC_ITEM_TRANSFERS, RCC_ANY_LANE, 40, 0)};
    test_assert_near(simulated_us(*state, work, 2, 0), 100, 1e-9);
    /* The core's thread and then the caller are woken. */
    test_assert_near(simulated_us(*state, work, 2, 1), 100 + 5 + 50 + 5, 1e-9);
    /* A sync beside the step is a fifth thread on four CPUs. */
    test_assert_near(simulated_us(*state, work, 3, 0), 100 + 40.0 / 4, 1e-9);
    work[0].memory_us = 100;
    work[1].memory_us = 50;
    test_assert_near(simulated_us(*state, work, 2, 0), 100 + 50, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(the_host_takes_one_chain_while_the_cores_run_the_next),
        TEST_WITH_CTX(items_start_after_what_they_wait_for),
        TEST_WITH_CTX(the_verifier_misses_every_wait_that_is_taken_away),
        TEST_WITH_CTX(any_order_of_ending_gives_the_same_bytes),
        TEST_WITH_CTX(items_that_could_deadlock_or_stray_are_refused),
        TEST_WITH_CTX(lanes_share_the_dram_and_the_cpu_and_pay_to_wake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
