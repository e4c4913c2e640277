/* Activations and elementwise ops as compiled: their results, and where they run. */
#include <math.h>
#include <string.h>

#include "compiler/curves/curve_design.h"
#include "compiler/reference/reference.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/checked_run.h"
#include "tests/support/curve_bound.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

#define ERF_GELU "0.5 * x * (1 + erf(x / 1.4142135))"
#define TANH_GELU "0.5 * x * (1 + tanh(0.79788456 * (x + 0.044715 * pow(x, 3))))"
#define TWO_WEIGHTS \
    "input x: f16[64, 64]\nweight u: f16[64, 64] = random(1)\nweight v: f16[64, 64] = random(2)\n"

static struct test_build build(struct rcc_ctx *ctx, const char *text)
{
    return test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
}

static struct test_build build_function(struct rcc_ctx *ctx, const char *type, const char *function)
{
    return build(ctx, rcc_format(&ctx->arena, "input x: %s\noutput y = %s\n", type, function));
}

static int count_kernels(const struct test_build *b, enum rcc_kind kind)
{
    int count = 0;
    for (size_t i = 0; i < b->compilation.kernels->kernels.count; i++)
        count += b->compilation.kernels->kernels.items[i]->kind == kind;
    return count;
}

/* The different tables, which are told apart by address. */
static int count_tables(const struct test_build *b)
{
    const rcc_kernel_list *kernels = &b->compilation.kernels->kernels;
    int count = 0;
    for (size_t i = 0; i < kernels->count; i++) {
        size_t first = 0;
        while (kernels->items[first]->epilogue.lut != kernels->items[i]->epilogue.lut)
            first++;
        count += kernels->items[i]->epilogue.lut && first == i;
    }
    return count;
}

/* How many nodes of the op the host computes; of any op for RCC_OP_COUNT. */
static int count_on_host(const struct test_build *b, enum rcc_op op)
{
    int count = 0;
    for (size_t i = 0; i < b->compilation.kernels->kernels.count; i++) {
        const struct rcc_host_program *host = &b->compilation.kernels->kernels.items[i]->host;
        for (size_t j = 0; j < host->fallbacks.count; j++)
            count += op == RCC_OP_COUNT || host->fallbacks.items[j].node->op == op;
    }
    return count;
}

static const struct rcc_tensor *run(struct rcc_ctx *ctx, const struct test_build *b,
                                    const struct rcc_tensor *inputs)
{
    return test_run(ctx, test_strict_simulator(ctx, 1), b, inputs).outputs;
}

static void assert_near(double got, double wanted, double tolerance, const char *what, int64_t index)
{
    if (!(fabs(got - wanted) <= tolerance * fmax(1, fabs(wanted))))
        fail_msg("%s: element %lld is %g, not %g", what, (long long)index, got, wanted);
}

static void assert_as_reference(struct rcc_ctx *ctx, const struct test_build *b,
                                const struct rcc_tensor *inputs, double tolerance, const char *what)
{
    struct rcc_tensor wanted;
    assert_true(rcc_reference_run(ctx, b->graph, inputs, NULL, &wanted));
    const struct rcc_tensor *got = run(ctx, b, inputs);
    for (int64_t i = 0; i < rcc_shape_elements(&wanted.shape); i++) {
        double value = rcc_load_real(wanted.dtype, wanted.data, i);
        if (isfinite(value))
            assert_near(rcc_load_real(got->dtype, got->data, i), value, tolerance, what, i);
    }
}

static struct rcc_tensor *all_fp16(struct rcc_ctx *ctx, const struct test_build *b)
{
    struct rcc_tensor *x = test_random_inputs(ctx, b->graph, 1);
    for (int bits = 0; bits < RCC_FP16_VALUES; bits++)
        ((uint16_t *)x->data)[bits] = isfinite(rcc_f16_to_f32((uint16_t)bits)) ? (uint16_t)bits : 0;
    return x;
}

static struct test_build check_on_all_fp16(struct rcc_ctx *ctx, const char *function, double tolerance)
{
    struct test_build b = build_function(ctx, "f16[256, 256]", function);
    assert_as_reference(ctx, &b, all_fp16(ctx, &b), tolerance, function);
    return b;
}

/* The reference runs in f32, so that it does not round between a function's ops. */
static struct test_build check_curve(struct rcc_ctx *ctx, const char *function)
{
    struct test_build b = build_function(ctx, "f16[256, 256]", function);
    struct test_build wide =
        build(ctx, rcc_format(&ctx->arena, "input h: f16[256, 256]\nx = cast(h, to=f32)\noutput y = %s\n",
                              function));
    struct rcc_tensor *x = all_fp16(ctx, &b), wanted;
    assert_true(rcc_reference_run(ctx, wide.graph, x, NULL, &wanted));
    const struct rcc_tensor *got = run(ctx, &b, x);
    bool through_origin = rcc_load_real(RCC_F32, wanted.data, 0) == 0;
    for (int i = 0; i < RCC_FP16_VALUES; i++) {
        double input = rcc_load_real(RCC_F16, x->data, i), y = rcc_load_real(RCC_F32, wanted.data, i);
        double result = rcc_load_real(RCC_F16, got->data, i);
        if (fabs(y) <= RCC_F16_MAX && !(fabs(result - y) <= test_curve_bound(input, y, through_origin)))
            fail_msg("%s is %g at %g, not %g", function, result, input, y);
    }
    return b;
}

static void common_activations_are_one_table(void **state)
{
    static const char *const functions[] = {"sigmoid(x)", "tanh(x)",        "silu(x)",
                                            "gelu(x)",    "x * sigmoid(x)", "x / (1 + exp(-x))",
                                            ERF_GELU,     TANH_GELU,        "tanh(x * 0.25) * 0.5 + 0.5"};
    for (size_t i = 0; i < RCC_COUNT(functions); i++) {
        struct test_build b = check_curve(*state, functions[i]);
        if (count_on_host(&b, RCC_OP_COUNT) || count_tables(&b) != 1)
            fail_msg("%s is not one table", functions[i]);
    }
}

static void other_functions_are_right_wherever_they_run(void **state)
{
    static const char *const functions[] = {"erf(x)",
                                            "elu(x)",
                                            "hardsigmoid(x)",
                                            "hardswish(x)",
                                            "softplus(x)",
                                            "mish(x)",
                                            "exp(x)",
                                            "log(x)",
                                            "sqrt(x)",
                                            "rsqrt(x)",
                                            "reciprocal(x)",
                                            "x * x * 0.001",
                                            "log(sigmoid(x / 1024))",
                                            "rsqrt(clip(x, min=1, max=4))",
                                            "x * relu6(x + 3) / 6",
                                            "elu(x, alpha=1.5)",
                                            "exp(min(x, 1)) - 1",
                                            "log(clip(x, min=0.5, max=8))",
                                            "tanh(x) - 0.25",
                                            "silu(relu6(x)) * 1000",
                                            "sigmoid(x) * 1000",
                                            "gelu(x) * 1000"};
    for (size_t i = 0; i < RCC_COUNT(functions); i++)
        check_curve(*state, functions[i]);
}

static void tails_do_not_add_up_in_a_product(void **state)
{
    static const char *const functions[] = {"softplus", "sigmoid", "silu", "gelu", "mish", "hardswish"};
    static const double xs[] = {-4.5, -9, -12, -15, -50, -1000, -65504};
    struct rcc_ctx *ctx = *state;
    for (size_t f = 0; f < RCC_COUNT(functions); f++) {
        struct test_build b =
            build(ctx, rcc_format(&ctx->arena,
                                  "input x: f16[7, 4096]\ninput w: f16[4096, 1]\noutput y = %s(x) @ w\n",
                                  functions[f]));
        struct rcc_tensor *inputs = test_random_inputs(ctx, b.graph, 1);
        for (int i = 0; i < 7 * 4096; i++) {
            rcc_store_real(RCC_F16, inputs[0].data, i, xs[i / 4096]);
            rcc_store_real(RCC_F16, inputs[1].data, i % 4096, 1);
        }
        assert_as_reference(ctx, &b, inputs, 0.005, functions[f]);
        const struct rcc_tensor *y = run(ctx, &b, inputs);
        for (int row = 4; row < 7; row++)
            assert_true(rcc_load_real(RCC_F16, y->data, row) == 0);
        assert_int_equal(count_tables(&b), strcmp(functions[f], "hardswish") != 0);
    }
}

/* A divisor is computed on the host. */
static void host_curves_keep_small_values(void **state)
{
    static const char *const functions[] = {"elu(x)",     "elu(x, alpha=0.5)", "tanh(x)", "erf(x)",
                                            "gelu(x)",    "silu(x)",           "mish(x)", "softplus(x)",
                                            "sigmoid(x)", "hardswish(x)"};
    static const double xs[] = {-1e-20, -1e-9, -1e-4, -1, -5, -8, 1e-20, 30};
    struct rcc_ctx *ctx = *state;
    for (size_t f = 0; f < RCC_COUNT(functions); f++) {
        struct test_build b = build_function(ctx, "f32[8]", rcc_format(&ctx->arena, "1 / %s", functions[f]));
        struct rcc_tensor *x = test_random_inputs(ctx, b.graph, 1);
        for (int i = 0; i < 8; i++)
            rcc_store_real(RCC_F32, x->data, i, xs[i]);
        assert_as_reference(ctx, &b, x, 2e-5, functions[f]);
    }
}

static void piecewise_ops_are_exact(void **state)
{
    static const char *const functions[] = {"relu(x)",
                                            "relu6(x)",
                                            "clip(x, min=-1.5, max=3)",
                                            "clip(x, max=-2)",
                                            "clip(x, min=0, max=0)",
                                            "-x",
                                            "abs(x)",
                                            "leaky_relu(x, alpha=0.125)",
                                            "leaky_relu(x, alpha=4)",
                                            "leaky_relu(x, alpha=-0.5)",
                                            "max(x, 0)",
                                            "max(2, x)",
                                            "min(x, -3)",
                                            "x / 4",
                                            "x / 3",
                                            "3 / x",
                                            "5 - x",
                                            "x * 2",
                                            "pow(x, 2)",
                                            "relu(x * 0.5)"};
    for (size_t i = 0; i < RCC_COUNT(functions); i++) {
        struct test_build b = check_on_all_fp16(*state, functions[i], 0);
        assert_int_equal(count_on_host(&b, RCC_OP_COUNT) + count_tables(&b), 0);
    }
}

/* Range analysis allows for a table's error only behind a curve. */
static void casts_and_plain_arithmetic_make_no_table(void **state)
{
    static const char *const functions[] = {"relu6(cast(x, to=f32))", "clip(x * -1.5, min=-0.25, max=0.5)",
                                            "relu6(x * x)", "min(abs(x), 3)"};
    for (size_t i = 0; i < RCC_COUNT(functions); i++) {
        struct test_build b = check_on_all_fp16(*state, functions[i], 0);
        assert_int_equal(count_tables(&b), 0);
    }
}

static void integer_ops_saturate(void **state)
{
    static const char *const types[] = {"i8[5, 40]", "i16[5, 40]", "i32[5, 40]"};
    static const char *const functions[] = {
        "relu(x)", "clip(x, min=-7, max=100)", "-x", "abs(x)", "max(x, 3)", "5 - x"};
    struct rcc_ctx *ctx = *state;
    for (size_t t = 0; t < RCC_COUNT(types); t++)
        for (size_t f = 0; f < RCC_COUNT(functions); f++) {
            struct test_build b = build_function(ctx, types[t], functions[f]);
            struct rcc_tensor *x = test_random_inputs(ctx, b.graph, 1);
            rcc_store_real(x->dtype, x->data, 0, rcc_round_to(x->dtype, -1e10));
            rcc_store_real(x->dtype, x->data, 1, rcc_round_to(x->dtype, 1e10));
            assert_as_reference(ctx, &b, x, 0, functions[f]);
            assert_int_equal(count_on_host(&b, RCC_OP_COUNT), 0);
        }
}

static void broadcasts_keep_the_operand_order(void **state)
{
    static const char *const shapes[][2] = {{"2, 3", "1, 3"},  {"1, 64", "40, 64"},       {"33, 1", "1, 33"},
                                            {"7, 1", "7, 50"}, {"3, 1, 5", "2, 1, 4, 1"}, {"1", "9, 9"}};
    struct rcc_ctx *ctx = *state;
    for (size_t s = 0; s < RCC_COUNT(shapes); s++)
        for (const char *op = "+-*/"; *op; op++) {
            const char *text =
                rcc_format(&ctx->arena, "input a: f16[%s]\ninput b: f16[%s]\noutput y = a %c b\n",
                           shapes[s][0], shapes[s][1], *op);
            struct test_build b = build(ctx, text);
            assert_as_reference(ctx, &b, test_random_inputs(ctx, b.graph, 1), 0, text);
            assert_int_equal(count_on_host(&b, RCC_OP_COUNT), 0);
        }
}

static void long_tensors_fit_the_size_fields(void **state)
{
    static const char *const texts[] = {"input x: f16[3840, 1, 9, 1]\noutput y = x * 2\n",
                                        "input a: f16[8400, 16]\ninput b: f16[8400, 16]\noutput y = a + b\n"};
    for (size_t i = 0; i < RCC_COUNT(texts); i++) {
        struct test_build b = build(*state, texts[i]);
        assert_as_reference(*state, &b, test_random_inputs(*state, b.graph, 1), 0, texts[i]);
        assert_int_equal(count_on_host(&b, RCC_OP_COUNT), 0);
    }
}

static void gelu_is_right_beyond_its_table(void **state)
{
    static const double xs[] = {-1500, -100, -13.25, 0, 11, 41, 1500, -65504};
    static const char *const functions[] = {"gelu(x)", "gelu(x, approximate=\"tanh\")", ERF_GELU, TANH_GELU};
    for (size_t f = 0; f < RCC_COUNT(functions); f++) {
        struct test_build b = build_function(*state, "f16[4096]", functions[f]);
        struct rcc_tensor *x = test_random_inputs(*state, b.graph, 1);
        for (int i = 0; i < 8; i++)
            rcc_store_real(RCC_F16, x->data, i, xs[i]);
        const struct rcc_tensor *y = run(*state, &b, x);
        for (int i = 0; i < 8; i++)
            assert_near(rcc_load_real(RCC_F16, y->data, i), fmax(xs[i], 0), RCC_CURVE_TOLERANCE, functions[f],
                        i);
        assert_int_equal(count_on_host(&b, RCC_OP_COUNT), 0);
    }
}

static void a_written_out_norm_does_not_square_in_fp16(void **state)
{
    static const char *const squares[] = {"pow(d, 2)", "d * d", "d * d * 0.5 * 2"};
    struct rcc_ctx *ctx = *state;
    for (size_t s = 0; s < RCC_COUNT(squares); s++) {
        struct test_build b =
            build(ctx, rcc_format(&ctx->arena,
                                  "input x: f16[1, 768]\nd = x - reduce_mean(x, axis=-1, keepdims=true)\n"
                                  "output y = d / sqrt(reduce_mean(%s, axis=-1, keepdims=true) + 1e-5)\n",
                                  squares[s]));
        struct rcc_tensor *x = test_random_inputs(ctx, b.graph, 1);
        for (int i = 0; i < 768; i++)
            rcc_store_real(RCC_F16, x->data, i, i == 0 ? 800 : i % 2 ? -1 : 1);
        const struct rcc_tensor *y = run(ctx, &b, x);
        assert_near(rcc_load_real(RCC_F16, y->data, 0), 27.678, 1e-3, squares[s], 0);
        assert_near(rcc_load_real(RCC_F16, y->data, 1), -0.0707, 1e-4, squares[s], 1);
    }
}

static void swiglu_has_only_layout_changes_on_the_host(void **state)
{
    struct test_build b = build(*state, TWO_WEIGHTS "weight w: f16[64, 64] = random(3)\n"
                                                    "output y = (silu(x @ u) * (x @ v)) @ w\n");
    assert_int_equal(count_on_host(&b, RCC_OP_COUNT), 0);
    assert_int_equal(count_kernels(&b, RCC_KIND_HOST), 2);
}

static void a_small_swiglu_takes_one_host_pass(void **state)
{
    struct test_build b = build(*state, "input x: f16[1, 64]\nweight u: f16[64, 64] = random(1)\n"
                                        "output y = (silu(x @ u) * (relu(x) @ u)) @ u\n");
    assert_int_equal(count_on_host(&b, RCC_OP_SILU), 1);
    assert_int_equal(count_on_host(&b, RCC_OP_MUL), 1);
}

static void the_host_takes_only_its_neighbours(void **state)
{
    static const struct {
        const char *function;
        enum rcc_op op;
        int on_host;
    } cases[] = {
        {"softmax(gelu(x @ u))", RCC_OP_GELU, 0},
        {"softmax(silu(x @ u) * (x @ v) + x)", RCC_OP_ADD, 1},
        {"softmax(silu(x @ u) * (x @ v) + x)", RCC_OP_MUL, 0},
        {"softmax(softmax(x) * (x @ u) + x)", RCC_OP_MUL, 1},
        {"softmax(x) * (x @ u) + x", RCC_OP_MUL, 1},
        {"gelu(softmax(x)) @ u", RCC_OP_GELU, 0},
        {"softmax(tanh(x * 3))", RCC_OP_TANH, 1},
        {"x / sigmoid(x @ u)", RCC_OP_SIGMOID, 1},
    };
    struct rcc_ctx *ctx = *state;
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct test_build b =
            build(ctx, rcc_format(&ctx->arena, TWO_WEIGHTS "output y = %s\n", cases[i].function));
        if (count_on_host(&b, cases[i].op) != cases[i].on_host)
            fail_msg("%s: %s is misplaced", cases[i].function, rcc_ops[cases[i].op].name);
    }
}

static void layers_share_a_table(void **state)
{
    struct test_build b = build(*state, TWO_WEIGHTS "output y = gelu(gelu(gelu(x @ u) @ v) @ u)\n");
    assert_int_equal(count_tables(&b), 1);
}

static void a_value_with_another_user_ends_a_run(void **state)
{
    struct rcc_ctx *ctx = *state;
    struct test_build b = build(ctx, "input x: f16[104, 40]\ninput z: f16[104, 40]\ns = sigmoid(x)\n"
                                     "output y = tanh(s) * 0.5 + s * z * 0.25\n");
    assert_as_reference(ctx, &b, test_random_inputs(ctx, b.graph, 1), RCC_CURVE_TOLERANCE, "two runs");
    assert_int_equal(count_tables(&b), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(common_activations_are_one_table),
        TEST_WITH_CTX(other_functions_are_right_wherever_they_run),
        TEST_WITH_CTX(tails_do_not_add_up_in_a_product),
        TEST_WITH_CTX(host_curves_keep_small_values),
        TEST_WITH_CTX(piecewise_ops_are_exact),
        TEST_WITH_CTX(casts_and_plain_arithmetic_make_no_table),
        TEST_WITH_CTX(integer_ops_saturate),
        TEST_WITH_CTX(broadcasts_keep_the_operand_order),
        TEST_WITH_CTX(long_tensors_fit_the_size_fields),
        TEST_WITH_CTX(gelu_is_right_beyond_its_table),
        TEST_WITH_CTX(a_written_out_norm_does_not_square_in_fp16),
        TEST_WITH_CTX(swiglu_has_only_layout_changes_on_the_host),
        TEST_WITH_CTX(a_small_swiglu_takes_one_host_pass),
        TEST_WITH_CTX(the_host_takes_only_its_neighbours),
        TEST_WITH_CTX(layers_share_a_table),
        TEST_WITH_CTX(a_value_with_another_user_ends_a_run),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
