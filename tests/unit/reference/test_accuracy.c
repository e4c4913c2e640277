/* The rules of `regcc check`, on results that are made up to be right or wrong. */
#include <math.h>
#include <string.h>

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
    d = rcc_distance_between(&FLOATS(INFINITY, 1), &FLOATS(70000, 1));
    assert_true(isinf(d.largest) && isinf(d.relative) && isnan(d.cosine));
    d = rcc_distance_between(&FLOATS(NAN, INFINITY), &FLOATS(NAN, INFINITY));
    assert_true(!d.compared && isnan(d.largest) && isnan(d.relative) && isnan(d.cosine));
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
    struct rcc_trial trial = {graph, &FLOATS(10.45F, 20, 30), &y, rounded, 0.01, false, {0}};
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

static void an_integer_layer_may_be_one_step_off_in_some_values(void **state)
{
    (void)state;
    const char *layer = "quantize(dequantize(quantize(x, 1), 1) / 10, 1)";
    assert_true(passes(layer, BYTES(1, 3, 3), BYTES(2, 6, 6)));
    assert_false(passes(layer, BYTES(1, 4, 3), BYTES(2, 8, 6)));
    assert_false(passes(layer, BYTES(2, 3, 4), BYTES(4, 6, 8)));
}

static void integers_after_a_rounding_stay_exact(void **state)
{
    (void)state;
    assert_false(passes("quantize(abs(x), 1)", BYTES(11, 20, 30), BYTES(21, 40, 60)));
    assert_false(passes("quantize(abs(x), 1)", BYTES(11, 20, 30), BYTES(20, 40, 60)));
}

/* What the device gives for a node. The last one is the output. */
struct given {
    const char *name;
    struct rcc_tensor value;
};

/* "" if the trial passes, otherwise the culprit's name or "nobody". */
static const char *verdict(struct rcc_ctx *ctx, const char *text, struct rcc_tensor x,
                           const struct given *given, size_t count)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "g.rcg", text);
    const struct rcc_tensor **nodes =
        RCC_NEW_ARRAY(&ctx->arena, const struct rcc_tensor *, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++)
        for (size_t i = 0; i < count; i++)
            if (strcmp(graph->nodes.items[id]->name, given[i].name) == 0)
                nodes[id] = &given[i].value;
    struct rcc_trial trial = {graph, &x, &given[count - 1].value, nodes, 0.01, true, {0}};
    struct rcc_accuracy accuracy;
    assert_true(rcc_measure_accuracy(ctx, &trial, &accuracy));
    return accuracy.culprit ? accuracy.culprit->name : accuracy.outputs[0].passes ? "" : "nobody";
}

#define ASSERT_VERDICT(wanted, text, x, ...)                                          \
    do {                                                                              \
        struct rcc_ctx ctx = {0};                                                     \
        const struct given given[] = {__VA_ARGS__};                                   \
        assert_string_equal(verdict(&ctx, text, x, given, RCC_COUNT(given)), wanted); \
        rcc_arena_free(&ctx.arena);                                                   \
    } while (0)

static void a_huge_value_hides_no_other_error(void **state)
{
    (void)state;
    const char *joined = "input x: f32[2]\nweight m: f32[1] = [-1e9]\noutput y = concat(sigmoid(x), m)\n";
    ASSERT_VERDICT("", joined, FLOATS(1, 0.25F), {"y", FLOATS(0.731F, 0.562F, -1e9F)});
    ASSERT_VERDICT("y", joined, FLOATS(1, 0.25F), {"y", FLOATS(0.731F, 0.55F, -1e9F)});
    const char *mostly_masked = "input x: f32[3]\nweight m: f32[3] = [0, -1e9, -1e9]\noutput y = x + m\n";
    ASSERT_VERDICT("y", mostly_masked, FLOATS(1, 2, 3), {"y", FLOATS(1.02F, -1e9F, -1e9F)});
    const char *product = "input x: f32[2]\nweight w: f32[2, 2] = [1e9, 1, 1e9, 1]\noutput y = x @ w\n";
    ASSERT_VERDICT("", product, FLOATS(1, 1), {"y", FLOATS(2.001e9F, 2.001F)});
    ASSERT_VERDICT("y", product, FLOATS(1, 1), {"y", FLOATS(2e9F, 2.1F)});
    ASSERT_VERDICT("y", "input x: f32[2]\noutput y = relu(x)\n", FLOATS(1, 1e-4F), {"y", FLOATS(1, 0)});
}

static void cancellation_and_tails_are_no_errors(void **state)
{
    (void)state;
    const char *product = "input x: f32[2]\nweight w: f32[2, 2] = [1, 1, -1, 1]\noutput y = relu(x @ w)\n";
    ASSERT_VERDICT("", product, FLOATS(1, 1.0002F), {"y", FLOATS(0.001F, 2)});
    ASSERT_VERDICT("y", product, FLOATS(1, 1.0002F), {"y", FLOATS(0.05F, 2)});
    ASSERT_VERDICT("", "input x: f32[2]\noutput y = softmax(x)\n", FLOATS(0, -20), {"y", FLOATS(1, 0)});
    ASSERT_VERDICT("", "input x: f32[2]\noutput y = sigmoid(x) * 2\n", FLOATS(0, -20),
                   {"y", FLOATS(1, 1e-4F)});
}

static void nothing_compared_is_no_pass(void **state)
{
    (void)state;
    const char *root = "input x: f32[2]\noutput y = sqrt(x)\n";
    ASSERT_VERDICT("nobody", root, FLOATS(-1, -4), {"y", FLOATS(NAN, NAN)});
    ASSERT_VERDICT("", root, FLOATS(-1, 4), {"y", FLOATS(NAN, 2)});
}

static void the_culprit_is_where_the_failure_starts(void **state)
{
    (void)state;
    /* An infinity that the relu takes away is wrong, but harmless. */
    const char *chain = "input x: f32[2]\na = x * 2\nb = relu(a)\nc = b * 3\noutput y = c + 1\n";
    struct rcc_tensor x = FLOATS(1, -1e30F), a = FLOATS(2, -INFINITY), b = FLOATS(2, 0);
    ASSERT_VERDICT("", chain, x, {"a", a}, {"b", b}, {"c", FLOATS(6, 0)}, {"y", FLOATS(7, 1)});
    ASSERT_VERDICT("c", chain, x, {"a", a}, {"b", b}, {"c", FLOATS(5, 0)}, {"y", FLOATS(6, 1)});
    ASSERT_VERDICT("y", chain, x, {"a", a}, {"b", b}, {"y", FLOATS(6, 1)});

    /* The subtraction is exact, and only brings out the error that the addition diluted. */
    const char *diluted = "input x: f32[1]\na = x * 2\nb = a + 100\noutput y = b - 100\n";
    ASSERT_VERDICT("a", diluted, FLOATS(1), {"a", FLOATS(2.5F)}, {"b", FLOATS(102.5F)}, {"y", FLOATS(2.5F)});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(distances_are_the_worked_ones),
        cmocka_unit_test(only_a_near_tie_may_round_the_other_way),
        cmocka_unit_test(an_integer_layer_may_be_one_step_off_in_some_values),
        cmocka_unit_test(integers_after_a_rounding_stay_exact),
        cmocka_unit_test(a_huge_value_hides_no_other_error),
        cmocka_unit_test(cancellation_and_tails_are_no_errors),
        cmocka_unit_test(nothing_compared_is_no_pass),
        cmocka_unit_test(the_culprit_is_where_the_failure_starts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
