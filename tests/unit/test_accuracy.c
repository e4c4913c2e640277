/* The rules of `regcc check`, on results that are made up to be right or wrong. */
#include <math.h>

#include "compiler/reference/accuracy.h"
#include "ir/base/numbers.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

#define VECTOR(dtype, type, ...) \
    ((struct rcc_tensor){dtype, {1, {RCC_COUNT(((type[]){__VA_ARGS__}))}}, (type[]){__VA_ARGS__}})
#define FLOATS(...) VECTOR(RCC_F32, float, __VA_ARGS__)
#define BYTES(...) VECTOR(RCC_I8, int8_t, __VA_ARGS__)

static void distances_are_the_worked_ones(void **state)
{
    (void)state;
    struct rcc_distance d = rcc_distance_between(&FLOATS(4, 3, NAN, INFINITY), &FLOATS(3, 4, NAN, INFINITY));
    assert_true(d.largest == 1 && d.relative == 0.25 && d.cosine == 24. / 25);
    assert_int_equal(d.non_finite, 0);
    d = rcc_distance_between(&FLOATS(NAN, 1, INFINITY), &FLOATS(1, NAN, -INFINITY));
    assert_int_equal(d.non_finite, 3);
    assert_true(isinf(rcc_distance_between(&FLOATS(1e-9F), &FLOATS(0)).relative));
    d = rcc_distance_between(&VECTOR(RCC_I64, int64_t, INT64_MAX), &VECTOR(RCC_I64, int64_t, INT64_MAX - 1));
    assert_int_equal(d.unequal, 1);
}

/* Whether y = 2 * q passes, for x = 10.45, 20, 30, when the device gives these. */
static bool passes(const char *q_expression, struct rcc_tensor q, struct rcc_tensor y)
{
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph = test_graph_text(
        &ctx, "q.rcg", rcc_format(&ctx.arena, "input x: f32[3]\nq = %s\noutput y = q * 2\n", q_expression));
    const struct rcc_tensor **rounded =
        RCC_NEW_ARRAY(&ctx.arena, const struct rcc_tensor *, graph->nodes.count);
    rounded[graph->outputs.items[0].node->inputs[0]->id] = &q;
    struct rcc_trial trial = {graph, &FLOATS(10.45F, 20, 30), &y, rounded, 0.01, false};
    struct rcc_accuracy accuracy;
    assert_true(rcc_measure_accuracy(&ctx, &trial, &accuracy));
    bool ok = accuracy.outputs[0].passes && !(accuracy.roundings.count && accuracy.roundings.items[0].wrong);
    rcc_arena_free(&ctx.arena);
    return ok;
}

static void only_a_near_tie_may_round_the_other_way(void **state)
{
    (void)state;
    assert_true(passes("quantize(abs(x), 1)", BYTES(10, 20, 30), BYTES(20, 40, 60)));
    assert_true(passes("quantize(abs(x), 1)", BYTES(11, 20, 30), BYTES(22, 40, 60)));
    assert_false(passes("quantize(abs(x), 1)", BYTES(10, 21, 30), BYTES(20, 42, 60)));
    assert_false(passes("quantize(x, 1)", BYTES(11, 20, 30), BYTES(22, 40, 60)));
    assert_true(passes("cast(abs(x), to=i8)", BYTES(10, 19, 30), BYTES(20, 38, 60)));
    assert_false(passes("cast(x, to=i8)", BYTES(10, 19, 30), BYTES(20, 38, 60)));
}

static void integers_after_a_rounding_stay_exact(void **state)
{
    (void)state;
    assert_false(passes("quantize(abs(x), 1)", BYTES(11, 20, 30), BYTES(21, 40, 60)));
    assert_false(passes("quantize(abs(x), 1)", BYTES(11, 20, 30), BYTES(20, 40, 60)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distances_are_the_worked_ones),
        cmocka_unit_test(only_a_near_tie_may_round_the_other_way),
        cmocka_unit_test(integers_after_a_rounding_stay_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
