/* The reference interpreter against values worked out by hand. */
#include <math.h>
#include <string.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/graph_text.h"
#include "tests/support/support.h"

static const char weights[] = "weight x: f32[4] = [-2, -0.5, 0, 3]\n"
                              "weight p: f32[2] = [0.25, 4]\n"
                              "weight m: f32[2, 3] = [1, 2, 3, 4, 5, 6]\n"
                              "weight col: f32[2, 1] = [10, 20]\n"
                              "weight odd: f32[3] = [nan, -inf, inf]\n"
                              "weight n: i8[4] = [-128, -7, 2, 127]\n"
                              "weight index: i32[3] = [-1, 0, 1]\n"
                              "weight flags: bool[3] = [true, false, true]\n"
                              "weight ends: i64[2] = [-4611686018427387904, 4611686018427387904]\n"
                              "weight halves: f32[5] = [0.5, 1.5, 2.5, -2.5, 300]\n"
                              "weight v: f32[2, 3, 1] = [1, 2, 6, 10, 20, 60]\n"
                              "weight ones: f32[4, 2, 1] = [1, 1, 1, 1, 1, 1, 1, 1]\n"
                              "weight rows: bool[2, 1] = [false, true]\n"
                              "image = reshape(m, shape=[1, 1, 2, 3])\n"
                              "cube = reshape(m, shape=[1, 2, 3])\n";

struct example {
    const char *expression;
    int count;
    double values[12];
};

#define GIVES(expression, ...)                            \
    {                                                     \
        expression, RCC_COUNT(((double[]){__VA_ARGS__})), \
        {                                                 \
            __VA_ARGS__                                   \
        }                                                 \
    }

static const struct example examples[] = {
    GIVES("m @ transpose(m)", 14, 32, 32, 77),
    GIVES("p @ m", 16.25, 20.5, 24.75),
    GIVES("transpose(m) @ p", 16.25, 20.5, 24.75),
    GIVES("m @ v", 23, 50, 230, 500),
    GIVES("reshape(m, shape=[2, 1, 1, 3]) @ v", 23, 230, 50, 500),
    GIVES("n @ n", 32566),
    GIVES("matmul(n, n, out=i8)", 127),
    GIVES("attention(ones, v * 0, v)", 3, 3, 3, 3, 30, 30, 30, 30),
    GIVES("attention(ones, v * 0, v, causal=true)", 1.5, 3, 1.5, 3, 15, 30, 15, 30),
    GIVES("attention(ones, v * 0, v, flags)", 3.5, 3.5, 3.5, 3.5, 35, 35, 35, 35),
    GIVES("attention(ones, v * 0, v, rows)", 0, 3, 0, 3, 0, 30, 0, 30),
    GIVES("attention(ones, v * 0, v, log(m))", 23. / 6, 50. / 15, 23. / 6, 50. / 15, 230. / 6, 500. / 15,
          230. / 6, 500. / 15),
    GIVES("attention(ones, log(v), v, scale=2)", 225. / 41, 225. / 41, 225. / 41, 225. / 41, 2250. / 41,
          2250. / 41, 2250. / 41, 2250. / 41),
    GIVES("attention(v, slice(ones, end=2), slice(v, axis=1, end=2), causal=true)", 0, 1, 1.5, 0, 10, 15),

    GIVES("or(equal(x, 3), less(x, -0.5))", 1, 0, 0, 1),
    GIVES("and(not(isnan(odd)), less_equal(odd, 0))", 0, 1, 0),
    GIVES("floor(halves) + round(halves)", 0, 3, 4, -5, 600),
    GIVES("mod(n, 5)", 2, 3, 2, 2),
    GIVES("sin(p) * cos(p)", 0.2397127693, 0.4946791233),
    GIVES("argmax(m)", 2, 2),
    GIVES("expand(col, shape=[2, 2])", 10, 10, 20, 20),
    GIVES("m + col", 11, 12, 13, 24, 25, 26),
    GIVES("col - m", 9, 8, 7, 16, 15, 14),
    GIVES("col * p", 2.5, 40, 5, 80),
    GIVES("6 / x", -3, -12, INFINITY, 2),
    GIVES("max(odd, 1)", NAN, 1, INFINITY),
    GIVES("max(1, odd)", NAN, 1, INFINITY),
    GIVES("min(odd, 1)", NAN, -INFINITY, 1),
    GIVES("min(1, odd)", NAN, -INFINITY, 1),
    GIVES("-x", 2, 0.5, 0, -3),
    GIVES("abs(x)", 2, 0.5, 0, 3),
    GIVES("pow(x, 3)", -8, -0.125, 0, 27),
    GIVES("where(flags, m, col)", 1, 10, 3, 4, 20, 6),

    GIVES("n + n", -128, -14, 4, 127),
    GIVES("n - 1", -128, -8, 1, 126),
    GIVES("n * n", 127, 49, 4, 127),
    GIVES("n / 2", -64, -3, 1, 63),
    GIVES("n / -1", 127, 7, -2, -127),
    GIVES("-n", 127, 7, -2, -127),
    GIVES("abs(n)", 127, 7, 2, 127),
    GIVES("pow(n, 3)", -128, -128, 8, 127),
    GIVES("pow(n, 101)", -128, -128, 127, 127),
    GIVES("pow(n, -1)", 0, 0, 0, 0),
    GIVES("pow(index, -3)", -1, 0, 1),
    GIVES("pow(index, 0)", 1, 1, 1),
    GIVES("min(max(n, -9), 9)", -9, -7, 2, 9),
    GIVES("ends * 4 - ends - ends", 0, -1),
    GIVES("(ends + 1) - ends", 1, 1),

    GIVES("relu(odd)", NAN, 0, INFINITY),
    GIVES("relu(n)", 0, 0, 2, 127),
    GIVES("relu6(x * 3)", 0, 0, 0, 6),
    GIVES("relu6(n)", 0, 0, 2, 6),
    GIVES("leaky_relu(x, alpha=0.25)", -0.5, -0.125, 0, 3),
    GIVES("clip(odd, min=-1, max=2)", NAN, -1, 2),
    GIVES("clip(n, max=5)", -128, -7, 2, 5),

    GIVES("sigmoid(x)", 0.11920292, 0.37754067, 0.5, 0.95257413),
    GIVES("tanh(x)", -0.96402758, -0.46211716, 0, 0.99505475),
    GIVES("silu(x)", -0.23840584, -0.18877033, 0, 2.85772238),
    GIVES("gelu(x)", -0.04550026, -0.15426877, 0, 2.99595031),
    GIVES("gelu(x, approximate=\"tanh\")", -0.04540231, -0.15428599, 0, 2.99636261),
    GIVES("gelu(odd)", NAN, NAN, INFINITY),
    GIVES("erf(x)", -0.99532227, -0.52049988, 0, 0.99997791),
    GIVES("elu(x, alpha=2)", -1.72932943, -0.78693868, 0, 3),
    GIVES("hardsigmoid(x, alpha=0.2)", 0.1, 0.4, 0.5, 1),
    GIVES("hardswish(x)", -1. / 3, -5. / 24, 0, 3),
    GIVES("softplus(x)", 0.12692801, 0.47407698, 0.69314718, 3.04858735),
    GIVES("softplus(p * 1000)", 250, 4000),
    GIVES("mish(x)", -0.25250148, -0.22074377, 0, 2.98653500),
    GIVES("exp(x)", 0.13533528, 0.60653066, 1, 20.08553692),
    GIVES("log(x)", NAN, NAN, -INFINITY, 1.09861229),
    GIVES("sqrt(p)", 0.5, 2),
    GIVES("rsqrt(p)", 2, 0.5),
    GIVES("reciprocal(p)", 4, 0.25),

    GIVES("softmax(log(m) + 1000)", 1. / 6, 2. / 6, 3. / 6, 4. / 15, 5. / 15, 6. / 15),
    GIVES("softmax(log(m), axis=0)", 1. / 5, 2. / 7, 3. / 9, 4. / 5, 5. / 7, 6. / 9),
    GIVES("softmax(p - inf)", NAN, NAN),
    GIVES("rmsnorm(x, eps=0.6875)", -1, -0.25, 0, 1.5),
    GIVES("rmsnorm(x, x, eps=0.6875)", 2, 0.125, 0, 4.5),
    GIVES("layernorm(m, col, m, eps=1 / 3)", -9, 2, 13, -16, 5, 26),
    GIVES("reduce_sum(m, axis=0)", 5, 7, 9),
    GIVES("reduce_sum(concat(n, n, n))", -18),
    GIVES("reduce_sum(abs(n))", 127),
    GIVES("reduce_mean(m)", 2, 5),
    GIVES("reduce_max(-m)", -1, -4),
    GIVES("reduce_max(odd)", NAN),
    GIVES("reduce_max(n)", 127),

    GIVES("transpose(cube, perm=[2, 0, 1])", 1, 4, 2, 5, 3, 6),
    GIVES("slice(m, axis=1, step=-2)", 3, 1, 6, 4),
    GIVES("slice(m, start=1)", 4, 5, 6),
    GIVES("concat(col, m, axis=1)", 10, 1, 2, 3, 20, 4, 5, 6),
    GIVES("gather(m, index)", 4, 5, 6, 1, 2, 3, 4, 5, 6),
    GIVES("gather(m, index, axis=1)", 3, 1, 2, 6, 4, 5),

    GIVES("cast(halves, to=i8)", 0, 1, 2, -2, 127),
    GIVES("cast(odd, to=i16)", 0, -32768, 32767),
    GIVES("cast(x, to=bool)", 1, 1, 0, 1),
    GIVES("cast(n, to=i4)", -8, -7, 2, 7),
    GIVES("cast(n, to=f16)", -128, -7, 2, 127),
    GIVES("cast(cast(p + 2049, to=f16), to=f32)", 2050, 2052),
    GIVES("cast(p, to=f16) + 2048 - 2048", 0.25, 4),
    GIVES("quantize(halves, 1)", 0, 2, 2, -2, 127),
    GIVES("quantize(halves, 1, cast(1, to=u8))", 1, 3, 3, 0, 255),
    GIVES("dequantize(quantize(halves, 1), 0.5, 2)", -1, 0, 0, -2, 62.5),
    GIVES("requantize(quantize(halves, 1), 0.5, zero=-1, out_zero=3, min=3, max=60)", 3, 5, 5, 3, 60),
    GIVES("int_add(quantize(halves, 1), 5, gain=0.25, other_gain=-2, other_zero=3)", -4, -4, -4, -4, 28),
    GIVES("int_mul(quantize(halves, 1), 5, gain=0.5, zero=1, other_zero=2)", -2, 2, 2, -4, 127),
    GIVES("quantize(col, p)", 40, 2, 80, 5),
    GIVES("dequantize(n, x)", 256, 3.5, 0, 381),

    GIVES("max_pool(-image, kernel=[2, 2], stride=[1, 2], pad=[0, 1, 1, 0])", -1, -2, -4, -5),
    GIVES("max_pool(cast(-image, to=i8), kernel=[1, 2], pad=[0, 0, 0, 1])", -1, -3, -4, -6),
    GIVES("conv(image, reshape(p, shape=[1, 1, 1, 2]), slice(x, start=3), stride=[1, 2], pad=[0, 1, 0, 0])",
          7, 15.5, 19, 28.25),
    GIVES("conv(image, reshape(p, shape=[1, 1, 1, 2]), dilation=[1, 2])", 12.25, 25),
    GIVES("conv(reshape(m, shape=[1, 2, 3, 1]), reshape(x, shape=[2, 1, 2, 1]), groups=2)", -3, -5.5, 15, 18),
    GIVES("conv_transpose(reshape(col, shape=[1, 1, 1, 2]), reshape(p, shape=[1, 1, 1, 2]), stride=[1, 3], "
          "pad=[0, 1, 0, 0], output_pad=[0, 1])",
          40, 0, 5, 80, 0),
    GIVES("conv_transpose(reshape(col, shape=[1, 2, 1, 1]), reshape(m, shape=[2, 3, 1, 1]))", 90, 120, 150),
    GIVES("resize(image, size=[1, 6])", 1, 1, 2, 2, 3, 3),
    GIVES("resize(image, size=[1, 2], coordinates=asymmetric, rounding=ceil)", 1, 3),
    GIVES("resize(image, size=[1, 6], mode=linear)", 2.5, 2.75, 3.25, 3.75, 4.25, 4.5),
    GIVES("resize(image, size=[1, 5], mode=cubic, coordinates=align_corners)", 1, 1.40625, 2, 2.59375, 3),
    GIVES("avg_pool(image, kernel=[2, 2], stride=[1, 2], pad=[0, 1, 1, 0])", 1.25, 4, 1, 2.75),
};

static struct rcc_graph *graph_of(struct rcc_ctx *ctx, const char *expression)
{
    return test_graph_text(ctx, "example.rcg",
                           rcc_format(&ctx->arena, "%soutput y = %s\n", weights, expression));
}

static void note_op(void *seen, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    (void)value;
    ((bool *)seen)[node->op] = true;
}

static void assert_gives(const struct example *example, const struct rcc_tensor *y)
{
    if (rcc_shape_elements(&y->shape) != example->count)
        fail_msg("%s is %s", example->expression, rcc_type_text(y->dtype, &y->shape).text);
    for (int i = 0; i < example->count; i++) {
        double got = rcc_load_real(y->dtype, y->data, i), want = example->values[i];
        if (!(isfinite(want) ? fabs(got - want) <= 3e-7 * fabs(want)
              : isnan(want)  ? isnan(got)
                             : got == want))
            fail_msg("%s: element %d is %.9g, not %.9g", example->expression, i, got, want);
    }
}

static void every_op_gives_its_worked_values(void **state)
{
    (void)state;
    bool seen[RCC_OP_COUNT] = {[RCC_OP_INPUT] = true};
    for (size_t i = 0; i < RCC_COUNT(examples); i++) {
        struct rcc_ctx ctx = {0};
        struct rcc_tensor y;
        assert_true(rcc_reference_run(&ctx, graph_of(&ctx, examples[i].expression), NULL,
                                      &(struct rcc_reference_observer){note_op, seen}, &y));
        assert_gives(&examples[i], &y);
        rcc_arena_free(&ctx.arena);
    }
    for (int op = 0; op < RCC_OP_STATE; op++) /* state has tests of its own */
        if (!seen[op])
            fail_msg("no example uses %s", rcc_ops[op].name);
}

/* Sizes that are not multiples of the blocks. Small integers make every sum exact. */
static void a_blocked_matmul_equals_the_plain_sums(void **state)
{
    (void)state;
    enum { M = 3, K = 70, N = 19 };
    struct rcc_ctx ctx = {0};
    const struct rcc_graph *graph =
        test_graph_text(&ctx, "blocks.rcg",
                        "input a: i8[3, 70]\ninput b: i8[70, 19]\noutput exact = a @ b\n"
                        "output real = cast(a, to=f32) @ cast(b, to=f32)\n");
    int8_t a[M * K], b[K * N];
    for (uint64_t i = 0; i < sizeof a; i++)
        a[i] = (int8_t)rcc_random_at(1, i);
    for (uint64_t i = 0; i < sizeof b; i++)
        b[i] = (int8_t)rcc_random_at(2, i);
    struct rcc_tensor inputs[] = {{RCC_I8, {2, {M, K}}, a}, {RCC_I8, {2, {K, N}}, b}}, outputs[2];
    assert_true(rcc_reference_run(&ctx, graph, inputs, NULL, outputs));
    for (int i = 0; i < M * N; i++) {
        int sum = 0;
        for (int k = 0; k < K; k++)
            sum += a[i / N * K + k] * b[k * N + i % N];
        assert_int_equal(rcc_load_integer(RCC_I32, outputs[0].data, i), sum);
        assert_true(rcc_load_real(RCC_F32, outputs[1].data, i) == sum);
    }
    rcc_arena_free(&ctx.arena);
}

static void bad_values_name_their_node(void **state)
{
    (void)state;
    static const char *const faults[][2] = {
        {"index / index", "div 'y': integer division by zero at element 1 of 'index'"},
        {"gather(m, index * 2)", "is 2, which is outside 'm'"},
        {"gather(m, index - 2)", "is -3, which is outside 'm'"},
    };
    for (size_t i = 0; i < RCC_COUNT(faults); i++) {
        struct rcc_ctx ctx = {0};
        struct rcc_tensor y;
        assert_false(rcc_reference_run(&ctx, graph_of(&ctx, faults[i][0]), NULL, NULL, &y));
        assert_non_null(strstr(test_printed_diagnostics(&ctx, false), faults[i][1]));
        rcc_arena_free(&ctx.arena);
    }
}

static void a_node_folds_to_a_constant(void **state)
{
    (void)state;
    struct rcc_ctx ctx = {0};
    const struct example example = GIVES("col - m", 9, 8, 7, 16, 15, 14);
    const struct rcc_node *node = graph_of(&ctx, example.expression)->outputs.items[0].node;
    const struct rcc_constant *operands[] = {node->inputs[0]->constant, node->inputs[1]->constant};
    const struct rcc_constant *folded = rcc_reference_fold(&ctx, node, operands);
    assert_gives(&example, &(struct rcc_tensor){folded->dtype, folded->shape, (void *)folded->data});
    rcc_arena_free(&ctx.arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_gives_its_worked_values),
        cmocka_unit_test(a_blocked_matmul_equals_the_plain_sums),
        cmocka_unit_test(bad_values_name_their_node),
        cmocka_unit_test(a_node_folds_to_a_constant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
