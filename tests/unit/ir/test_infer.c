/* The type of every op, and what each refuses. Each sound case is also printed and read back. */
#include <string.h>

#include "ir/base/numbers.h"
#include "tests/support/graph_text.h"
#include "tests/support/json_schema.h"
#include "tests/support/support.h"

static const char declarations[] =
    "dim D = 8\n input x: f16[4, D]\n input w: f16[D, 3]\n input v: f16[D]\n input s: f32[]\n"
    "input left: f16[2, 1, 4, 8]\n input right: f16[5, 8, 3]\n input image: f16[1, 3, 7, 9]\n"
    "input q: f16[2, 6, 5, 8]\n input k: f16[2, 2, 7, 8]\n input values: f16[2, 2, 7, 4]\n"
    "input keep: bool[5, 7]\n input n: i8[4, 4]\n input ids: i64[2, 5]\n input huge: f16[1048576, 1]\n";

struct example {
    const char *expression, *expected;
};

static const struct example sound[] = {
    {"x @ w", "f16[4, 3]"},
    {"word(n, 3, op=\"wrap_mul\")", "i8[4, 4]"},
    {"word(word(s, op=\"f64_from_f32\"), op=\"f64_to_f32\")", "f32[]"},
    {"v @ w", "f16[3]"},
    {"x @ v", "f16[4]"},
    {"v @ v", "f16[]"},
    {"left @ right", "f16[2, 5, 4, 3]"},
    {"v @ right", "f16[5, 3]"},
    {"matmul(x, w, out=f32)", "f32[4, 3]"},
    {"n @ n", "i32[4, 4]"},
    {"matmul(n, n, out=i8)", "i8[4, 4]"},
    {"cast(v, to=bf16) @ cast(v, to=bf16)", "f32[]"},
    {"matmul(cast(n, to=i4), cast(n, to=i4), out=i16)", "i16[4, 4]"},
    {"attention(q, k, values, keep, causal=true)", "f16[2, 6, 5, 4]"},
    {"attention(q, k, k, s, scale=1 / sqrt(D + 1))", "f16[2, 6, 5, 8]"},
    {"v - left / 3", "f16[2, 1, 4, 8]"},
    {"max(min(n, 127), -128) * 2.0", "i8[4, 4]"},
    {"pow(abs(-x), D) + 1", "f16[4, 8]"},
    {"where(keep, s, -inf)", "f32[5, 7]"},
    {"where(keep, 0, cast(1, to=i16))", "i16[5, 7]"},
    {"and(equal(x, v), or(less(v, 0), not(less_equal(s, 1))))", "bool[4, 8]"},
    {"isnan(sin(cos(floor(round(v)))))", "bool[8]"},
    {"mod(n, 3)", "i8[4, 4]"},
    {"argmax(x, axis=0, keepdims=true)", "i64[1, 8]"},
    {"expand(v, shape=[3, 2, D])", "f16[3, 2, 8]"},
    {"relu(relu6(clip(n, min=-3)))", "i8[4, 4]"},
    {"leaky_relu(elu(x, alpha=0.3), alpha=0.1)", "f16[4, 8]"},
    {"sigmoid(tanh(silu(gelu(erf(hardswish(softplus(mish(v))))))))", "f16[8]"},
    {"exp(log(sqrt(rsqrt(reciprocal(hardsigmoid(s, alpha=0.2))))))", "f32[]"},
    {"softmax(gelu(x, approximate=\"tanh\"), axis=0)", "f16[4, 8]"},
    {"layernorm(rmsnorm(x, v), v, v, eps=1e-12)", "f16[4, 8]"},
    {"reduce_sum(left)", "f16[2, 1, 4]"},
    {"reduce_mean(x, axis=-2, keepdims=true)", "f16[1, 8]"},
    {"reduce_max(v)", "f16[]"},
    {"reshape(x, shape=[D / 4, -1, 2])", "f16[2, 8, 2]"},
    {"reshape(s, shape=[])", "f32[]"},
    {"transpose(right)", "f16[3, 8, 5]"},
    {"transpose(right, perm=[0, -1, 1])", "f16[5, 3, 8]"},
    {"slice(x, axis=-1, start=-3)", "f16[4, 3]"},
    {"slice(v, start=1, end=100, step=3)", "f16[3]"},
    {"slice(v, step=-1)", "f16[8]"},
    {"slice(v, start=6, end=0, step=-2)", "f16[3]"},
    {"slice(v, step=9223372036854775807)", "f16[1]"},
    {"concat(x, x, x, axis=-1)", "f16[4, 24]"},
    {"gather(w, ids)", "f16[2, 5, 3]"},
    {"gather(right, ids, axis=1)", "f16[5, 2, 5, 3]"},
    {"gather(w, -1)", "f16[3]"},
    {"quantize(x, 1e-9)", "i8[4, 8]"},
    {"quantize(x, 0.1, -3)", "i8[4, 8]"},
    {"quantize(x, 0.1, cast(200, to=u8))", "u8[4, 8]"},
    {"dequantize(n, 0.1, 7)", "f32[4, 4]"},
    {"matmul(n, n, zero=-128)", "i32[4, 4]"},
    {"requantize(n @ n, 0.01, out_zero=5, min=5)", "i8[4, 4]"},
    {"int_add(n, n, gain=0.5, other_zero=3)", "i8[4, 4]"},
    {"int_mul(n, 3)", "i8[4, 4]"},
    {"dequantize(n, 0.1)", "f32[4, 4]"},
    {"dequantize(n @ n, x @ v)", "f16[4, 4]"},
    {"max_pool(image, kernel=[2, 3])", "f16[1, 3, 3, 3]"},
    {"conv(image, image, stride=[2, 1], pad=[1, 0, 2, 3])", "f16[1, 1, 2, 4]"},
    {"conv_transpose(image, reshape(image, shape=[3, 7, 3, 3]), stride=[2, 1], output_pad=[1, 0], groups=3)",
     "f16[1, 21, 16, 11]"},
    {"resize(image, size=[3, 20], mode=\"cubic\")", "f16[1, 3, 3, 20]"},
    {"avg_pool(image, kernel=[3, 3], stride=[2, 1], pad=[1, 0, 1, 2])", "f16[1, 3, 4, 9]"},
    {"huge * transpose(huge)", "f16[1048576, 1048576]"},
};

static const struct example refused[] = {
    {"w @ x", "'w' has 3 columns but 'x' has 4 rows"},
    {"x @ x", "use transpose(x)"},
    {"n @ x", "no mixed-width matmul"},
    {"matmul(x, w, out=i32)", "out= may be f16 or f32"},
    {"(n @ n) @ (n @ n)", "no product of i32"},
    {"s @ s", "at least a vector"},
    {"q @ right", "do not broadcast"},
    {"x + s", "cast(x, to=f32)"},
    {"x + w", "do not broadcast"},
    {"keep + keep", "no arithmetic"},
    {"n * 0.5", "i8 cannot hold 0.5"},
    {"n + 128", "i8 cannot hold 128"},
    {"x - -1e6", "write -inf"},
    {"x * (1 / 0)", "no finite result"},
    {"where(x, x, x)", "not bool"},
    {"where(keep, 1, 0)", "gives this number a type"},
    {"exp(n)", "a float type is needed"},
    {"attention(k, q, q)", "not a multiple"},
    {"attention(q, values, k)", "one width"},
    {"attention(q, k, q)", "same heads and tokens"},
    {"attention(q, k, k, x)", "does not broadcast to the scores"},
    {"attention(x, x, x)", "heads, tokens, width"},
    {"clip(x, min=2, max=1)", "no value lies"},
    {"clip(n, min=0.5)", "must be whole"},
    {"elu(x, alpha=inf)", "must be finite"},
    {"gelu(x, approximate=\"fast\")", "\"tanh\" or \"none\""},
    {"softmax(x, axis=2)", "no axis 2"},
    {"softmax(x, axis=1, axis=1)", "given twice"},
    {"softmax(x, 1)", "given by name"},
    {"rmsnorm(w, v)", "have 3 values"},
    {"rmsnorm(x, eps=-1)", "cannot be negative"},
    {"reshape(x)", "needs the attribute 'shape'"},
    {"reshape(x, shape=[-1, -1])", "one -1"},
    {"reshape(x, shape=[5, -1])", "do not make"},
    {"reshape(x, shape=[4294967296, 4294967296, 32])", "do not make"},
    {"transpose(x, perm=[0])", "each axis"},
    {"transpose(x, perm=[1, -1])", "twice"},
    {"slice(v, start=3, end=3)", "nothing lies"},
    {"slice(v, step=0)", "cannot be 0"},
    {"concat(x, w)", "only on axis 0"},
    {"concat([x, x])", "no brackets"},
    {"gather(w, x)", "an integer type is needed"},
    {"word(n, n, op=\"f64_add\")", "takes i64"},
    {"word(n, op=\"wrap_add\")", "two operands"},
    {"word(x, x, op=\"wrap_add\")", "an integer type"},
    {"word(n, n, op=\"add\")", "one of the names"},
    {"quantize(n, 1)", "a float type"},
    {"quantize(x, 1, x)", "an integer type"},
    {"dequantize(n, 1, cast(0, to=u8))", "is i8 but"},
    {"matmul(x, v, zero=1)", "only a product of i8 values"},
    {"matmul(n, n, n)", "but it must be i32[4]"},
    {"matmul(n, n, zero=128)", "from -128 to 127"},
    {"requantize(x, 1)", "must be i8 or i32"},
    {"requantize(n @ n, 1, zero=1)", "only i8 values have a zero point"},
    {"requantize(n, 1, min=3, max=2)", "no value lies between"},
    {"int_add(n, n @ n)", "must be i8"},
    {"int_mul(n, n, gain=inf)", "must be finite"},
    {"dequantize(x, 1)", "an integer type"},
    {"max_pool(x, kernel=[1, 1])", "[N, C, H, W]"},
    {"conv(image, x)", "[K, C / groups, KH, KW]"},
    {"conv(image, image, groups=2)", "do not divide into 2 groups"},
    {"conv(image, left)", "has 3 channels in 1 group"},
    {"conv(image, image, v)", "there are 1 filters"},
    {"conv(image, image, dilation=[2, 1])", "the window's height is 13"},
    {"conv_transpose(image, reshape(image, shape=[3, 7, 3, 3]), pad=[4, 0, 5, 0])", "takes away all"},
    {"resize(image, size=[3, 3], mode=\"area\")", "\"linear\""},
    {"resize(image, size=[3, 3], scales=[2, 2])", "does not make"},
    {"max_pool(image, kernel=[8, 1])", "only 7"},
    {"max_pool(image, kernel=[2, 2], pad=[2, 0, 0, 0])", "only padding"},
    {"avg_pool(image, kernel=[2, 2], stride=[0, 1])", "at least 1"},
    {"concat(huge, huge) * transpose(huge)", "2^40"},
};

static const char *program(struct rcc_ctx *ctx, const char *expression)
{
    return rcc_format(&ctx->arena, "%soutput y = %s\n", declarations, expression);
}

static void every_op_infers_and_round_trips(void **state)
{
    (void)state;
    bool seen[RCC_OP_COUNT] = {0};
    for (size_t i = 0; i < RCC_COUNT(sound); i++) {
        struct rcc_ctx ctx = {0};
        const struct rcc_graph *graph = test_graph_text(&ctx, "g.rcg", program(&ctx, sound[i].expression));
        const struct rcc_node *y = graph->outputs.items[0].node;
        assert_string_equal(rcc_type_text(y->dtype, &y->shape).text, sound[i].expected);
        assert_int_equal(ctx.diagnostics.count, 0);
        test_assert_round_trips(&ctx, graph);
        assert_true(test_meets_graph_schema(test_printed_graph(&ctx, graph, true)));
        for (size_t j = 0; j < graph->nodes.count; j++)
            seen[graph->nodes.items[j]->op] = true;
        rcc_arena_free(&ctx.arena);
    }
    for (int op = 0; op < RCC_OP_STATE; op++) /* state has tests of its own */
        if (!seen[op])
            fail_msg("no example uses %s", rcc_ops[op].name);
}

static void each_fault_is_one_error(void **state)
{
    (void)state;
    for (size_t i = 0; i < RCC_COUNT(refused); i++) {
        struct rcc_ctx ctx = {0};
        assert_null(test_try_graph_text(&ctx, "g.rcg", program(&ctx, refused[i].expression)));
        const char *text = test_printed_diagnostics(&ctx, false);
        if (ctx.error_count != 1 || !strstr(text, refused[i].expected))
            fail_msg("%s gave:\n%s", refused[i].expression, text);
        rcc_arena_free(&ctx.arena);
    }
}

static struct rcc_attrs attrs_of(const char *expression)
{
    struct rcc_ctx ctx = {0};
    struct rcc_attrs attrs =
        test_graph_text(&ctx, "g.rcg", program(&ctx, expression))->outputs.items[0].node->attrs;
    rcc_arena_free(&ctx.arena);
    return attrs;
}

static void attributes_are_complete_and_canonical(void **state)
{
    (void)state;
    assert_int_equal(attrs_of("softmax(left)").axis, 3);
    assert_true(attrs_of("layernorm(x)").eps == 1e-5);
    assert_true(attrs_of("leaky_relu(x)").alpha == 0.01);
    assert_true(attrs_of("hardsigmoid(x)").alpha == 1.0 / 6);
    assert_true(attrs_of("attention(values, values, values)").scale == 0.5);
    assert_int_equal(attrs_of("slice(v, start=-3)").start, 5);
    assert_int_equal(attrs_of("slice(v, step=-2)").start, 7);
    assert_int_equal(attrs_of("max_pool(image, kernel=[2, 3])").window.stride[1], 3);
}

static void the_validator_names_the_pass_and_the_fault(void **state)
{
    (void)state;
    static const char *const faults[] = {"should be f16[4, 8]", "does not come before", "not canonical",
                                         "its id", "an output is not"};
    for (size_t i = 0; i < RCC_COUNT(faults); i++) {
        struct rcc_ctx ctx = {0};
        struct rcc_graph *graph = test_graph_text(&ctx, "g.rcg", program(&ctx, "softmax(x)"));
        struct rcc_node *y = graph->outputs.items[0].node;
        y->shape.dims[0] += i == 0;
        y->inputs[0] = i == 1 ? y : y->inputs[0];
        y->attrs.axis = i == 2 ? -1 : 1;
        y->id += i == 3;
        graph->nodes.count -= i == 4;
        assert_false(rcc_graph_validate(&ctx, graph, "meddling"));
        assert_non_null(strstr(ctx.diagnostics.items[0].message, "after meddling"));
        assert_non_null(strstr(ctx.diagnostics.items[0].message, faults[i]));
        rcc_arena_free(&ctx.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_infers_and_round_trips),
        cmocka_unit_test(each_fault_is_one_error),
        cmocka_unit_test(attributes_are_complete_and_canonical),
        cmocka_unit_test(the_validator_names_the_pass_and_the_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
