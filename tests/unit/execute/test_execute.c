/* The float32 executor against the reference. */
#include <inttypes.h>
#include <math.h>
#include <sched.h>

#include "compiler/execute/executor.h"
#include "compiler/reference/random_inputs.h"
#include "compiler/reference/reference.h"
#include "ir/base/inner_ctx.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_text.h"
#include "tests/support/random_network.h"
#include "tests/support/support.h"

struct record {
    struct rcc_arena *arena;
    float **values; /* by id */
    const char *text;
};

static struct record new_record(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *text)
{
    return (struct record){&ctx->arena, RCC_NEW_ARRAY(&ctx->arena, float *, graph->nodes.count), text};
}

static void note_reference(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct record *r = user;
    int64_t count = rcc_shape_elements(&node->shape);
    float *noted = r->values[node->id] = RCC_NEW_ARRAY(r->arena, float, count);
    for (int64_t i = 0; i < count; i++) {
        noted[i] = value->reals ? (float)value->reals[i] : (float)value->integers[i];
        if (value->reals)
            value->reals[i] = noted[i];
    }
}

/* Each node then starts from the reference's operands, so that errors do not add up. */
static void compare_and_correct(void *user, const struct rcc_node *node, const struct rcc_float_value *value)
{
    const struct record *r = user;
    const float *wanted = r->values[node->id];
    int64_t count = wanted ? rcc_shape_elements(&node->shape) : 0; /* it skips an unused update */
    double largest = 1e-30;
    for (int64_t i = 0; i < count; i++)
        largest = isfinite(wanted[i]) ? fmax(largest, fabsf(wanted[i])) : largest;
    for (int64_t i = 0; i < count; i++) {
        float got = value->reals ? value->reals[i] : (float)value->integers[i];
        if (got != wanted[i] && !(isnan(got) && isnan(wanted[i])) &&
            !(fabsf(got - wanted[i]) <= 1e-4 * largest))
            fail_msg("%s\nelement %" PRId64 " of '%s' is %g, not %g", r->text, i, node->name, got, wanted[i]);
        if (value->reals)
            value->reals[i] = wanted[i];
    }
}

static void note_bits(void *user, const struct rcc_node *node, const struct rcc_float_value *value)
{
    struct record *r = user;
    size_t count = (size_t)rcc_shape_elements(&node->shape);
    if (value->reals && r->values[node->id])
        assert_memory_equal(value->reals, r->values[node->id], count * sizeof(float));
    else if (value->reals)
        r->values[node->id] = rcc_copy(r->arena, value->reals, count, sizeof(float));
}

static void execute(struct rcc_executor *executor, const struct rcc_tensor *inputs,
                    struct rcc_execution_observer observer)
{
    struct rcc_execution *execution = rcc_start_execution(executor, inputs);
    assert_true(rcc_execute(execution, RCC_ALL_NODES, &observer));
    rcc_end_execution(execution);
}

static void assert_agrees(struct rcc_ctx *ctx, const char *text, uint64_t seed)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "graph.rcg", text);
    const struct rcc_tensor *inputs = rcc_random_inputs(&ctx->arena, graph, seed);
    struct record record = new_record(ctx, graph, text);
    assert_true(rcc_reference_run(ctx, graph, inputs,
                                  &(struct rcc_reference_observer){note_reference, &record},
                                  RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, graph->outputs.count)));
    execute(rcc_new_executor(ctx, graph), inputs,
            (struct rcc_execution_observer){compare_and_correct, &record});
    rcc_reset_inner_ctx(ctx);
}

static void random_graphs_agree_with_the_reference(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (uint64_t seed = 0; seed < 60; seed++) {
        assert_agrees(ctx, test_random_case(&ctx->arena, seed).text, seed);
        assert_agrees(ctx, test_random_network(&ctx->arena, seed).text, seed);
    }
}

static void any_window_agrees_with_the_reference(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (uint64_t seed = 0; seed < 300; seed++) {
        int n[16];
        for (size_t i = 0; i < RCC_COUNT(n); i++)
            n[i] = 1 + (int)(rcc_random_at(seed, i) % (i < 2 ? 24 : i < 3 ? 9 : 3));
        bool is_transposed = seed % 3 == 0;
        int filters = n[2], channels = n[3], groups = n[4];
        const char *text = rcc_format(
            &ctx->arena,
            "input x: f32[%d, %d, %d, %d]\nweight w: f32[%d, %d, %d, %d] = random(1, 1)\n"
            "weight b: f32[%d] = random(2, 1)\n"
            "output y = %s(x, w, b, groups=%d, stride=[%d, %d], dilation=[%d, %d], pad=[%d, %d, %d, %d])\n",
            n[5], channels * groups, 6 + n[0], 6 + n[1], groups * (is_transposed ? channels : filters),
            is_transposed ? filters : channels, n[6], n[7], filters * groups,
            is_transposed ? "conv_transpose" : "conv", groups, n[8], n[9], n[10], n[11], n[12] - 1, n[13] - 1,
            n[14] - 1, n[15] - 1);
        assert_agrees(ctx, text, seed);
    }
}

static void every_vector_op_agrees_with_the_reference(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (int op = 0; op < RCC_OP_COUNT; op++)
        if (rcc_float_routines_baseline.each[op])
            assert_agrees(ctx,
                          rcc_format(&ctx->arena,
                                     "input x: f32[3, 1, 37]\ninput z: f32[2, 1]\noutput y = %s(x * 9%s)\n",
                                     rcc_ops[op].name,
                                     rcc_ops[op].min_inputs > 1 ? ", z"
                                     : op == RCC_OP_CLIP        ? ", min=-1, max=2"
                                                                : ""),
                          1);
    assert_agrees(ctx,
                  "input x: u8[1, 9, 11, 3]\nweight std: f32[3] = [2, 3, 5]\n"
                  "output y = transpose(cast(x, to=f32) / std, perm=[0, 3, 1, 2])\n",
                  1);
}

static const char network[] = "input x: f32[1, 5, 19, 23]\n"
                              "weight w: f32[14, 5, 3, 3] = random(1, 1)\n"
                              "weight gain: f32[1] = [2]\n"
                              "hidden = silu(conv(x, w, pad=[1, 1, 1, 1]))\n"
                              "output y = gelu(hidden) * (gain * gain)\n";

static void bits_depend_on_neither_cpu_nor_threads(void **state)
{
    struct rcc_ctx *ctx = *state;
    const struct rcc_graph *graph = test_graph_text(ctx, "graph.rcg", network);
    const struct rcc_tensor *inputs = rcc_random_inputs(&ctx->arena, graph, 1);
    struct record record = new_record(ctx, graph, network);
    struct rcc_execution_observer observer = {note_bits, &record};
    execute(rcc_new_executor(ctx, graph), inputs, observer);

    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    struct rcc_executor *plain = rcc_new_executor(ctx, graph);
    plain->routines = rcc_float_routines_baseline;
    execute(plain, inputs, observer);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(random_graphs_agree_with_the_reference),
        TEST_WITH_CTX(any_window_agrees_with_the_reference),
        TEST_WITH_CTX(every_vector_op_agrees_with_the_reference),
        TEST_WITH_CTX(bits_depend_on_neither_cpu_nor_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
