/* Norms, activations and attention written out in parts: what is recognised, and that its value stays. */
#include <math.h>
#include <string.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/graph_text.h"
#include "tests/support/simplified.h"
#include "tests/support/support.h"

/* Statements that end in the output y, and the ops that they become, views and constants aside. */
struct example {
    const char *text, *ops;
};

static const char *spell(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    const char *text = "";
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (rcc_op_has(node->op, RCC_TRAIT_SOURCE | RCC_TRAIT_MOVES))
            continue;
        bool is_grouped = node->op == RCC_OP_ATTENTION && rcc_shape_elements(&node->inputs[1]->shape) <
                                                              rcc_shape_elements(&node->inputs[0]->shape);
        text = rcc_format(&ctx->arena, "%s %s%s%s%s", text, is_grouped ? "grouped-" : "",
                          node->attrs.causal ? "causal-" : "", node->attrs.tanh_form ? "tanh-" : "",
                          rcc_ops[node->op].name);
    }
    return text + 1;
}

static void assert_close(const char *text, const struct rcc_tensor *got, const struct rcc_tensor *wanted,
                         double bound)
{
    for (int64_t i = 0; i < rcc_shape_elements(&wanted->shape); i++) {
        double x = rcc_load_real(got->dtype, got->data, i), y = rcc_load_real(wanted->dtype, wanted->data, i);
        if (!(fabs(x - y) <= bound * fmax(1, fabs(y))))
            fail_msg("%s\nelement %d is %g, not %g", text, (int)i, x, y);
    }
}

/* An input named `keep` is [2, ..]. It hides the first two keys of one batch, and all keys of the other. */
static struct rcc_tensor *inputs_of(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    struct rcc_tensor *inputs = test_random_inputs(ctx, graph, 1);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        int64_t elements = rcc_shape_elements(&inputs[i].shape);
        for (int64_t j = 0; !strcmp(graph->inputs.items[i]->name, "keep") && j < elements; j++)
            rcc_store_integer(inputs[i].dtype, inputs[i].data, j, j >= 2 && j < elements / 2);
    }
    return inputs;
}

/* Ops that start with '!' name one that must be missing. The others also run, at both levels. */
static void check(struct rcc_ctx *ctx, const char *sources, const struct example *examples, size_t count)
{
    regcc_device *device = test_strict_simulator(ctx, 1);
    for (const struct example *e = examples; e < examples + count; e++) {
        const char *text = rcc_format(&ctx->arena, "%s%s\n", sources, e->text);
        const struct rcc_graph *before = test_graph_text(ctx, "g.rcg", text),
                               *after = test_simplified(ctx, before, true);
        assert_non_null(after);
        const char *made = spell(ctx, after);
        bool is_left = e->ops[0] == '!';
        if (is_left ? strstr(made, e->ops + 1) != NULL : strcmp(made, e->ops) != 0)
            fail_msg("%s\nbecame '%s', not '%s'", e->text, made, e->ops);
        const struct rcc_tensor *inputs = inputs_of(ctx, before);
        struct rcc_tensor wanted[2], got[2];
        assert_true(rcc_reference_run(ctx, before, inputs, NULL, wanted));
        assert_true(rcc_reference_run(ctx, after, inputs, NULL, got));
        assert_close(e->text, got, wanted, 0x1p-10);
        for (int level = 0; level < 2 && !is_left; level++) {
            struct rcc_options options = RCC_DEFAULT_OPTIONS;
            options.optimise = level;
            struct test_build build = test_build_text(ctx, text, options);
            assert_close(e->text, test_run(ctx, device, &build, inputs).outputs, wanted, 0x1p-8);
        }
    }
}

#define MEAN(x) "reduce_mean(" x ", axis=-1, keepdims=true)"
#define CENTRED "d = x - " MEAN("x") "\n"

static void norms(void **state)
{
    static const struct example examples[] = {
        {CENTRED "output y = d / sqrt(" MEAN("pow(d, 2)") " + 1e-12) * w + b", "layernorm"},
        {CENTRED "output y = b + w * (rsqrt(0.1 + " MEAN("d * d") ") * d)", "layernorm"},
        {CENTRED "output y = w * d / pow(" MEAN("d * d") " + 0.1, 0.5) + b", "layernorm"},
        {CENTRED "output y = d * reciprocal(sqrt(" MEAN("d * d") "))", "layernorm"},
        {CENTRED "output y = d / sqrt(" MEAN("d * d") " + 0.1) + b", "layernorm add"},
        {"u = " MEAN("x") "\noutput y = (x - u) / sqrt(" MEAN("pow(x - u, 2)") " + 0.1)", "layernorm"},
        {"c = cast(x, to=f32)\noutput y = w * cast(c * (1 / sqrt(" MEAN("pow(c, 2)") " + 0.1)), to=f32)",
         "rmsnorm"},
        {"output y = x * pow(reduce_sum(x * x, axis=1, keepdims=true) / 32 + 0.1, -0.5)", "rmsnorm"},
        {"output y = x * rsqrt(reshape(reduce_mean(x * x, axis=1, keepdims=false), shape=[32, 1]))",
         "rmsnorm"},
        /* The epsilon is all that keeps a constant row from 0 / 0, and these squares are beyond fp16. */
        {"z = max(x, 2)\nd = z - " MEAN("z") "\noutput y = d / sqrt(" MEAN("d * d") " + 1e-12)",
         "max layernorm"},
        {"z = x * 1000\noutput y = z / sqrt(" MEAN("z * z") " + 1e-6)", "mul rmsnorm"},
        {CENTRED "output y = d / sqrt(" MEAN("d * d") ")\noutput also = d", "reduce_mean sub rmsnorm"},
        {"v = " MEAN("x * x") "\noutput y = x / sqrt(v)\noutput also = v", "!norm"},
        {"output y = x / sqrt(reduce_mean(x * x, axis=0, keepdims=true))", "!norm"},
        {"output y = x / sqrt(reduce_mean(x * x, axis=1, keepdims=false))", "!norm"},
        {"output y = x / sqrt(reduce_sum(x * x, axis=1, keepdims=true) / 31)", "!norm"},
        {"output y = x / (sqrt(" MEAN("x * x") ") + 0.1)", "!norm"},
        {"output y = x * sqrt(" MEAN("x * x") ")", "!norm"},
        {CENTRED "output y = x / sqrt(" MEAN("d * d") ")", "!norm"},
    };
    check(*state, "input x: f32[32, 32]\nweight w: f32[32] = random(1)\nweight b: f32[32] = random(2)\n",
          examples, RCC_COUNT(examples));
}

static void activations(void **state)
{
    static const struct example examples[] = {
        {"output y = x * (erf(x / 1.4142135) + 1) * 0.5", "gelu"},
        {"output y = x * (0.5 * (1 + erf(0.70710678 * x)))", "gelu"},
        {"output y = (0.5 + erf(x * 0.70710678) / 2) * x", "gelu"},
        {"output y = u * (x / 2) * (1 + erf(x / 1.4142135))", "gelu mul"},
        {"output y = 0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * pow(x, 3))))", "tanh-gelu"},
        {"output y = 0.5 * x * (1 + tanh(x * 0.79788456 * (1 + 0.044715 * x * x)))", "tanh-gelu"},
        {"output y = sigmoid(x) * x", "silu"},
        {"output y = x / (1 + exp(-x)) * u", "silu mul"},
        {"output y = x * clip(x + 3, min=0, max=6) / 6", "hardswish"},
        {"output y = hardsigmoid(x) * x", "hardswish"},
        {"output y = x * relu6(x + 2) / 6", "!hardswish"},
        {"output y = x * sigmoid(u)", "!silu"},
        {"output y = x * sigmoid(1.702 * x)", "!silu"},
        {"s = sigmoid(x)\noutput y = x * s\noutput also = s", "!silu"},
        {"output y = 0.5 * x * (1 + erf(x / 1.42))", "!gelu"},
        {"output y = 0.5 * x * (2 + erf(x / 1.4142135))", "!gelu"},
        {"output y = 0.5 * x * (1 + tanh(0.79788456 * x))", "!gelu"},
    };
    check(*state, "input x: f16[4, 32]\ninput u: f16[4, 32]\n", examples, RCC_COUNT(examples));
    check(*state, "input x: f32[4, 32]\ninput u: f32[4, 32]\n", examples, RCC_COUNT(examples));
}

#define SWAP(x) "transpose(" x ", perm=[0, 1, 3, 2])"
#define FOLD(x) "reshape(" x ", shape=[8, 4, -1])"
#define REPEAT(x, before, after)                                              \
    "reshape(expand(reshape(" x ", shape=[" before ", 4, 32]), shape=[" after \
    ", 4, 32]), shape=[2, 4, 4, 32])"
#define ATTEND(scores) "output y = softmax(" scores ") @ v"
#define GUARDED(scores) "p = softmax(" scores ")\noutput y = where(isnan(p), 0, p) @ v"
#define HEADS                                                                           \
    "input q: f32[2, 4, 4, 32]\ninput k: f32[2, 4, 4, 32]\ninput v: f32[2, 4, 4, 32]\n" \
    "input keep: i64[2, 1, 1, 4]\ninput bias: f32[4, 4, 4]\ns = q @ " SWAP(             \
        "k") " * 0.25\n"                                                                \
             "shown = cast(keep, to=bool)\nfiller = (1 - cast(keep, to=f32)) * -3.4e38\n"

static void attention_operands(void **state)
{
    static const struct example examples[] = {
        {ATTEND("s"), "attention"},
        {ATTEND("(q / 4) @ " SWAP("k")), "attention"},
        {ATTEND("(q * 0.42) @ (" SWAP("k") " * 0.42)"), "attention"},
        {ATTEND("cast(cast(s, to=f32) / 2, to=f32)"), "attention"},
        {ATTEND("q @ transpose(reshape(k, shape=[2, 4, 4, 32]), perm=[0, 2, 3, 1])"), "attention"},
        {ATTEND("q @ reshape(transpose(" FOLD("k * 0.25") ", perm=[0, 2, 1]), shape=[2, 4, 32, 4])"),
         "attention"},
        {"t = reshape(" FOLD("q") " @ transpose(" FOLD("k") ", perm=[0, 2, 1]), shape=[2, 4, 4, 4])\n"
                                                            "output y = softmax(" FOLD(
                                                                "t + bias") ") @ " FOLD("v"),
         "attention"},
        {"input a: f32[4, 32]\ninput b: f32[6, 32]\noutput y = softmax(a @ transpose(b)) @ b", "attention"},
        {"input g: f32[2, 2, 4, 32]\nr = " REPEAT("g", "2, 2, 1", "2, 2, 2") "\n"
                                                                             "output y = softmax(q @ " SWAP(
                                                                                 "r") " / 4 + bias) @ r",
         "grouped-attention"},
        {"input g: f32[2, 2, 4, 32]\nr = " REPEAT("g", "2, 1, 2",
                                                  "2, 2, 2") "\n"
                                                             "output y = softmax(q @ " SWAP("r") " / 4) @ r",
         "attention"},
        {"input g: f32[2, 1, 4, 32]\noutput y = softmax(q @ " SWAP("g") " / 4) @ g", "grouped-attention"},
        {"input g: f32[2, 1, 4, 32]\n" ATTEND("q @ " SWAP("g") " / 4"), "attention"},
        {"input g: f32[4, 32]\n" ATTEND("g @ " SWAP("k") " / 4"), "attention"},
        {"output y = softmax(s, axis=2) @ v", "!attention"},
        {"p = softmax(s)\noutput y = p @ v\noutput also = p", "!attention"},
        {ATTEND("s") "\noutput also = s", "!attention"},
        {"p = softmax(s)\noutput y = where(isnan(p), 1, p) @ v", "!attention"},
    };
    check(*state, HEADS, examples, RCC_COUNT(examples));
}

#define TRIANGLE(name, type, o, x)                                                                      \
    "weight " name ": " type "[4, 4] = [" o "," x "," x "," x "," o "," o "," x "," x "," o "," o "," o \
    "," x "," o "," o "," o "," o "]\n"

static void attention_masks(void **state)
{
    static const struct example examples[] = {
        {ATTEND("s + filler"), "cast sub mul attention"},
        {ATTEND("bias + (filler + s)"), "cast sub mul add attention"},
        {ATTEND("(s + bias) / 2"), "mul attention"},
        {ATTEND("where(shown, s, -3.4e38)"), "cast where attention"},
        {ATTEND("where(shown, s, -1e4)"), "cast where attention"},
        {ATTEND("where(not(shown), -3.4e38, s + bias)"), "cast not where attention"},
        {GUARDED("where(shown, s, -inf)"), "cast attention"},
        {GUARDED("s + where(shown, cast(0, to=f32), -inf)"), "cast attention"},
        {GUARDED("s + where(not(shown), -inf, cast(0, to=f32))"), "cast not where attention"},
        {TRIANGLE("c", "bool", "1", "0") GUARDED("s + where(and(c, shown), cast(0, to=f32), -inf)"),
         "cast causal-attention"},
        {TRIANGLE("c", "bool", "1", "0") ATTEND("s + where(and(shown, c), cast(0, to=f32), -3.4e38)"),
         "cast and where attention"},
        {"m = 1 - cast(expand(keep, shape=[2, 1, 4, 4]), to=f32)\n" ATTEND(
             "s + where(cast(m, to=bool), -3.4e38, m)"),
         "cast sub cast where attention"},
        {"weight z: f32[4] = [0, 0, 0, 0]\n" ATTEND("s + expand(z, shape=[2, 1, 4, 4])"), "attention"},
        {TRIANGLE("c", "f32", "0", "-3.4e38") ATTEND("s + expand(c, shape=[2, 1, 4, 4])"),
         "causal-attention"},
        {TRIANGLE("c", "bool", "1", "0") ATTEND("where(c, s, -1e9)"), "causal-attention"},
        {TRIANGLE("c", "f32", "0", "-inf") ATTEND("s + c + filler"), "cast sub mul causal-attention"},
        /* In these, a row with nothing to attend to has weight on later keys. */
        {TRIANGLE("c", "f32", "0", "-1e38") ATTEND("s + c + where(shown, cast(0, to=f32), -1e38)"),
         "cast where add attention"},
        {TRIANGLE("c", "f32", "0", "-inf") ATTEND("where(shown, s + c, -3.4e38)"), "cast where attention"},
        {TRIANGLE("c", "f32", "0", "-2") ATTEND("s + c"), "attention"},
        {TRIANGLE("c", "f32", "-3.4e38", "0") ATTEND("s + c"), "attention"},
        {ATTEND("where(shown, s, -2)"), "!attention"},
        {ATTEND("where(shown, s, -1e4) + bias"), "!attention"},
    };
    check(*state, HEADS, examples, RCC_COUNT(examples));
}

static void attention_in_fp16(void **state)
{
    static const struct example examples[] = {
        {ATTEND("where(shown, s, -65504)"), "cast where attention"},
        {GUARDED("where(shown, s + bias, -inf)"), "cast cast where attention"},
        {"output y = cast(softmax(cast(s, to=f32) + (1 - cast(keep, to=f32)) * -3.4e38), to=f16) @ v",
         "cast sub mul attention"},
    };
    check(*state,
          "input q: f16[2, 4, 4, 32]\ninput v: f16[2, 4, 4, 32]\ninput bias: f16[4, 4]\n"
          "input keep: i64[2, 1, 1, 4]\nshown = cast(keep, to=bool)\ns = q @ " SWAP("v") " / 4\n",
          examples, RCC_COUNT(examples));
}

/* Tables this large are neither folded nor kept in fp32 as a matter of course. */
static void large_constant_masks(void **state)
{
    enum { TOKENS = 288 };
    struct rcc_ctx *ctx = *state;
    for (int hidden_row = 0; hidden_row < 2; hidden_row++) {
        const char *text = rcc_format(&ctx->arena,
                                      "input q: f32[%d, 32]\nweight m: f32[%d, %d] = random(1)\n"
                                      "output y = softmax(q @ transpose(q) / 8 + m) @ q\n",
                                      TOKENS, TOKENS, TOKENS);
        const struct rcc_graph *graph = test_graph_text(ctx, "g.rcg", text);
        float *table = RCC_NEW_ARRAY(&ctx->arena, float, (size_t)TOKENS *TOKENS);
        for (int i = 0; i < TOKENS * TOKENS; i++)
            table[i] = i % TOKENS > i / TOKENS || (hidden_row && i / TOKENS == 5) ? -3.4e38F : 0;
        for (size_t i = 0; i < graph->nodes.count; i++) {
            struct rcc_node *node = graph->nodes.items[i];
            if (!strcmp(node->name, "m"))
                node->constant =
                    rcc_constant_of_tensor(&ctx->arena, &(struct rcc_tensor){RCC_F32, node->shape, table});
        }
        assert_string_equal(spell(ctx, test_simplified(ctx, graph, true)),
                            hidden_row ? "attention" : "causal-attention");
        struct test_build build;
        struct rcc_tensor wanted, *inputs = inputs_of(ctx, graph);
        assert_true(test_try_build(ctx, graph, RCC_DEFAULT_OPTIONS, &build));
        assert_true(rcc_reference_run(ctx, graph, inputs, NULL, &wanted));
        assert_close(text, test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs).outputs, &wanted,
                     0x1p-8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(norms),           TEST_WITH_CTX(activations),       TEST_WITH_CTX(attention_operands),
        TEST_WITH_CTX(attention_masks), TEST_WITH_CTX(attention_in_fp16), TEST_WITH_CTX(large_constant_masks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
