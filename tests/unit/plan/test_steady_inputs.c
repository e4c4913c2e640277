/* Work on a decoder's unchanged inputs is done once, and again whenever it must be. */
#include "tests/support/support.h"

#include <string.h>

#include "tests/support/entry_points.h"
#include "tests/support/fresh_context.h"

enum { WIDTH = 64, FRAMES = 200, STEPS = 6 };

/* The keys are only packed, and the values are a product. */
static const char decoder[] =
    "dim L = 64\ndim F = 200\ninput x: f16[1, 1, 64]\ninput position: i32[]\ninput heard: f16[1, F, 64]\n"
    "weight wv: f16[64, 64] = random(1, 0.3)\nweight wo: f16[64, 64] = random(2, 0.3)\n"
    "state cache: f16[1, 64, 64]\n"
    "past = reduce_sum(update(cache, x, position, axis=1, length=L), axis=1, keepdims=true)\n"
    "output y = attention(x + past, heard, heard @ wv) @ wo\n";

struct rig {
    regcc_instance *instance;
    int64_t frames;
    uint16_t x[WIDTH], heard[2][FRAMES * WIDTH];
};

struct result {
    uint16_t y[WIDTH];
    uint64_t tasks;
};

static struct rig *new_rig(struct rcc_ctx *ctx, uint64_t seed, enum rcc_target target)
{
    struct rcc_options options = RCC_DEFAULT_OPTIONS;
    options.target = target;
    struct test_build build = test_build_entries(ctx, decoder, "L=2,64 F=200", options);
    struct rig *rig = RCC_NEW(&ctx->arena, struct rig);
    rig->instance = test_try_instance(ctx, test_strict_simulator(ctx, seed), &build);
    assert_non_null(rig->instance);
    rig->frames = FRAMES;
    memcpy(rig->x, test_random_inputs(ctx, build.graph, 1)[0].data, sizeof rig->x);
    for (int i = 0; i < 2; i++)
        memcpy(rig->heard[i], test_random_inputs(ctx, build.graph, 2 + (uint64_t)i)[2].data,
               sizeof rig->heard[i]);
    return rig;
}

static struct result run(struct rig *rig)
{
    struct result result;
    assert_int_equal(regcc_run(rig->instance, NULL), REGCC_OK);
    assert_int_equal(regcc_get_output(rig->instance, "y", REGCC_F16, result.y, sizeof result.y, NULL),
                     REGCC_OK);
    result.tasks = regcc_simulator_last_run(rig->instance)->tasks;
    return result;
}

/* `heard` is left out if it is NULL. */
static regcc_status give(struct rig *rig, int32_t position, const uint16_t *heard)
{
    regcc_input inputs[] = {{"x", REGCC_F16, 3, (int64_t[]){1, 1, WIDTH}, rig->x},
                            {"position", REGCC_I32, 0, NULL, &position},
                            {"heard", REGCC_F16, 3, (int64_t[]){1, rig->frames, WIDTH}, heard}};
    return regcc_set_inputs(rig->instance, inputs, heard ? 3 : 2, NULL);
}

static struct result step(struct rig *rig, int32_t position, const uint16_t *heard)
{
    assert_int_equal(give(rig, position, heard), REGCC_OK);
    return run(rig);
}

/* The other instance gets another value before each step, so it never skips anything. */
static void skipping_changes_no_result(void **state)
{
    for (uint64_t seed = 0; seed < 4; seed++) {
        enum rcc_target target = seed < 2 ? RCC_TARGET_ANY : RCC_TARGET_ROCKET;
        struct rig *rig = new_rig(*state, seed | (seed > 1), target), *full = new_rig(*state, 1, target);
        for (int32_t position = 0; position < STEPS; position++) {
            int which = position == STEPS - 1;
            bool is_new = position == 0 || which, changes_entry = position == 2;
            struct result got = step(rig, position, is_new || position == 4 ? rig->heard[which] : NULL);
            assert_int_equal(give(full, position, full->heard[!which]), REGCC_OK);
            struct result expected = step(full, position, full->heard[which]);
            assert_memory_equal(got.y, expected.y, sizeof got.y);
            assert_int_equal(got.tasks == expected.tasks, is_new || changes_entry);
        }
    }
}

static void a_mapped_input_is_read_in_each_run(void **state)
{
    struct rig *rig = new_rig(*state, 1, RCC_TARGET_ANY);
    struct result second = step(rig, 0, rig->heard[1]), first = step(rig, 0, rig->heard[0]);
    assert_memory_not_equal(first.y, second.y, sizeof first.y);
    void *mapped;
    assert_int_equal(regcc_map_input(rig->instance, "heard", REGCC_F16, sizeof rig->heard[0], &mapped, NULL),
                     REGCC_OK);
    assert_memory_equal(run(rig).y, first.y, sizeof first.y);
    memcpy(mapped, rig->heard[1], sizeof rig->heard[1]);
    assert_memory_equal(step(rig, 0, NULL).y, second.y, sizeof second.y);
}

/* Every frame after the first is the same, so filler hides a change of length from a comparison of values. */
static void a_shorter_input_is_steady_until_its_length_changes(void **state)
{
    static const int64_t lengths[] = {2, FRAMES, 3, 2};
    struct rig *rig = new_rig(*state, 1, RCC_TARGET_ANY);
    for (size_t i = 2 * WIDTH; i < RCC_COUNT(rig->heard[0]); i++)
        rig->heard[0][i] = rig->heard[0][i - WIDTH];
    for (size_t i = 0; i < RCC_COUNT(lengths); i++) {
        struct rig *fresh = new_rig(*state, 1, RCC_TARGET_ANY);
        rig->frames = fresh->frames = lengths[i];
        struct result expected = step(fresh, 0, rig->heard[0]);
        assert_int_equal(regcc_reset_state(rig->instance, NULL), REGCC_OK);
        struct result first = step(rig, 0, rig->heard[0]), again = step(rig, 0, NULL);
        assert_memory_equal(first.y, expected.y, sizeof first.y);
        assert_memory_equal(again.y, expected.y, sizeof again.y);
        assert_true(again.tasks < first.tasks);
    }
}

static void it_must_be_given_once(void **state)
{
    assert_int_equal(give(new_rig(*state, 1, RCC_TARGET_ANY), 0, NULL), REGCC_BAD_ARGUMENT);
}

static void attention_alone_has_no_steady_input(void **state)
{
    struct test_build build = test_build_text(
        *state, "input q: f16[1, 8, 64]\ninput k: f16[1, 64, 64]\noutput y = attention(q, k, k)\n",
        RCC_DEFAULT_OPTIONS);
    assert_int_equal(build.compilation.bundle->steady_inputs.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(skipping_changes_no_result),
        TEST_WITH_CTX(a_mapped_input_is_read_in_each_run),
        TEST_WITH_CTX(a_shorter_input_is_steady_until_its_length_changes),
        TEST_WITH_CTX(it_must_be_given_once),
        TEST_WITH_CTX(attention_alone_has_no_steady_input),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
