/* Range analysis must hold for any input, and be tight after a norm. */
#include <math.h>

#include "compiler/curves/intervals.h"
#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

/* A and B stand for earlier values, and each result is f16[8, 8]. */
static const char *const steps[] = {
    "A + B",
    "A - B",
    "A * B",
    "A * A",
    "A / B",
    "max(A, B)",
    "min(A, B)",
    "neg(A)",
    "abs(A)",
    "pow(A, B)",
    "pow(A, 2)",
    "pow(A, 3)",
    "A * -300",
    "A + 3",
    "A / 7",
    "where(cast(A, to=bool), A, B)",
    "relu(A)",
    "relu6(A)",
    "leaky_relu(A, alpha=-2)",
    "clip(A, min=-3, max=-1)",
    "clip(A, min=0.25, max=9)",
    "clip(A, min=-2, max=5)",
    "sigmoid(A)",
    "tanh(A)",
    "silu(A)",
    "gelu(A)",
    "gelu(A, approximate=\"tanh\")",
    "erf(A)",
    "elu(A, alpha=-1)",
    "hardsigmoid(A)",
    "hardswish(A)",
    "softplus(A)",
    "mish(A)",
    "exp(A)",
    "log(A)",
    "sqrt(A)",
    "rsqrt(A)",
    "reciprocal(A)",
    "softmax(A, axis=0)",
    "rmsnorm(A)",
    "rmsnorm(A, g)",
    "layernorm(A, g, B)",
    "layernorm(A, g, g, eps=0)",
    "A @ w",
    "w @ A",
    "A @ B",
    "A @ transpose(B)",
    "A + A @ g",
    "rmsnorm(A) @ transpose(w)",
    "A + reduce_sum(B)",
    "A * reduce_mean(B, axis=0)",
    "A - reduce_max(B, keepdims=true)",
    "slice(concat(A, B), start=4, end=12)",
    "gather(A, order, axis=1)",
    "reshape(transpose(reshape(A, shape=[4, 16])), shape=[8, 8])",
    "cast(cast(A, to=bf16), to=f16)",
    "cast(cast(A, to=i8) / max(cast(B, to=i8), 2), to=f16)",
    "cast(cast(A, to=i8) @ cast(B, to=i8), to=f16)",
    "cast(dequantize(quantize(A, 0.03), 0.5), to=f16)",
    "cast(dequantize(quantize(A, 0.03, -100), 0.5, 20), to=f16)",
    "reshape(attention(reshape(B, shape=[1, 8, 8]), reshape(B, shape=[1, 8, 8]), reshape(A, shape=[1, 8, "
    "8])), shape=[8, 8])",
    "reshape(avg_pool(reshape(A, shape=[1, 1, 8, 8]), kernel=[3, 3], stride=[1, 1], pad=[1, 1, 1, 1]), "
    "shape=[8, 8])",
    "reshape(conv(reshape(A, shape=[1, 1, 8, 8]), reshape(B, shape=[1, 1, 8, 8]), pad=[3, 3, 4, 4]), "
    "shape=[8, 8])",
    "reshape(conv_transpose(reshape(A, shape=[1, 8, 8, 1]), reshape(B, shape=[8, 8, 1, 1]), reduce_max(A)), "
    "shape=[8, 8])",
    "reshape(resize(reshape(A, shape=[1, 1, 4, 16]), size=[8, 8], mode=cubic), shape=[8, 8])",
    "reshape(max_pool(reshape(A, shape=[1, 1, 8, 8]), kernel=[3, 3], stride=[1, 1], pad=[1, 1, 1, 1]), "
    "shape=[8, 8])",
};

enum { GRAPHS = 600, STEPS = 12 };

static const char *random_text(struct rcc_arena *arena, uint64_t seed)
{
    const char *text = rcc_format(arena,
                                  "input v0: f16[8, 8]\nweight w: f16[8, 8] = random(%d)\n"
                                  "weight g: f16[8] = random(2, 3)\n"
                                  "weight order: i32[8] = [0, 0, 0, 0, 1, 1, 7, 7]\n",
                                  (int)seed);
    for (unsigned i = 1; i <= STEPS; i++) {
        uint64_t bits = rcc_random_at(seed, i);
        unsigned a = i - 1 - (unsigned)(bits >> 20) % (i > 1 ? 2 : 1), b = (unsigned)(bits >> 40) % i;
        const char *line = "";
        for (const char *c = steps[bits % RCC_COUNT(steps)]; *c; c++)
            line = *c == 'A' || *c == 'B' ? rcc_format(arena, "%sv%u", line, *c == 'A' ? a : b)
                                          : rcc_format(arena, "%s%c", line, *c);
        text = rcc_format(arena, "%soutput v%u = %s\n", text, i, line);
    }
    return text;
}

struct watch {
    const char *text;
    const struct rcc_interval *intervals;
    int bounded;
};

static void check_node(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct watch *watch = user;
    struct rcc_interval range = watch->intervals[node->id];
    watch->bounded += node->input_count && isfinite(range.high - range.low);
    for (int64_t i = 0; i < rcc_shape_elements(&node->shape); i++) {
        double x = value->reals ? value->reals[i] : (double)value->integers[i];
        if (x < range.low || x > range.high || (range.is_finite && !isfinite(x)))
            fail_msg("%s%s '%s' holds %g, outside [%g, %g]", watch->text, rcc_ops[node->op].name, node->name,
                     x, range.low, range.high);
    }
}

static void every_value_lies_in_its_interval(void **state)
{
    static const double extremes[] = {INFINITY, -INFINITY, NAN, 65504, -65504, 0, -0.0, 6e-8, -1.278, 900};
    struct rcc_ctx *ctx = *state;
    struct watch watch = {0};
    for (uint64_t seed = 0; seed < GRAPHS; seed++) {
        watch.text = random_text(&ctx->arena, seed);
        const struct rcc_graph *graph = test_graph_text(ctx, "ranges.rcg", watch.text);
        watch.intervals = rcc_find_intervals(ctx, graph, &(struct rcc_range_facts){0});
        for (uint64_t rarity = 1; rarity <= 256; rarity *= 4) {
            struct rcc_tensor *x = test_random_inputs(ctx, graph, seed + rarity), outputs[STEPS];
            for (int64_t i = 0; i < rcc_shape_elements(&x->shape); i++) {
                uint64_t bits = rcc_random_at(seed * rarity, (uint64_t)i);
                if (bits % rarity == 0)
                    rcc_store_real(x->dtype, x->data, i, extremes[(bits >> 32) % RCC_COUNT(extremes)]);
            }
            assert_true(rcc_reference_run(ctx, graph, x, &(struct rcc_reference_observer){check_node, &watch},
                                          outputs));
        }
    }
    assert_true(watch.bounded > GRAPHS * STEPS);
}

static struct rcc_interval first_output(struct rcc_ctx *ctx, const char *text)
{
    const struct rcc_graph *graph = test_graph_text(ctx, "ranges.rcg", text);
    return rcc_find_intervals(ctx, graph, &(struct rcc_range_facts){0})[graph->outputs.items[0].node->id];
}

#define LAYER "input x: f16[4, 768]\nweight w: f16[768, 2100] = random(1, 0.05)\n"

/* A row of length sqrt(768) can point along a column, whose length is near 0.05 * sqrt(768 / 3). */
static void a_matmul_after_a_norm_is_bounded_tightly(void **state)
{
    struct rcc_interval h = first_output(*state, LAYER "output h = layernorm(x) @ w\noutput y = gelu(h)\n");
    assert_true(h.high > 22.2 && h.high < 25 && h.low == -h.high);
    assert_false(h.is_finite);
}

static void a_state_holds_what_any_entry_point_writes(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct rcc_named_graph entries[2];
    for (int i = 0; i < 2; i++)
        entries[i].graph =
            test_graph_text(ctx, "ranges.rcg",
                            rcc_format(&ctx->arena,
                                       "input x: f16[1, 8]\ninput at: i32[]\nstate s: f16[4, 8]\n"
                                       "output y = update(s, clip(x, min=1, max=%d), at, axis=0)\n",
                                       i ? 300 : 2));
    struct rcc_range_facts facts = {0};
    rcc_bound_states(ctx, entries, 2, &facts);
    struct rcc_interval y =
        rcc_find_intervals(ctx, entries[0].graph, &facts)[entries[0].graph->outputs.items[0].node->id];
    assert_true(y.low == 0 && y.high == 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(every_value_lies_in_its_interval),
        TEST_WITH_CTX(a_matmul_after_a_norm_is_bounded_tightly),
        TEST_WITH_CTX(a_state_holds_what_any_entry_point_writes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
