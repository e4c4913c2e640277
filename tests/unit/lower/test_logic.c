/* Comparisons, logic, periodic ops, argmax and expand: the reference and a bundle against stated values. */
#include <math.h>

#include "compiler/reference/reference.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/graph_run.h"
#include "tests/support/support.h"

enum { LENGTH = 4 };

struct example {
    const char *type, *expression;
    double a[LENGTH], b[LENGTH], y[LENGTH];
};

static void expect(const struct example *example, const struct rcc_tensor *y, const char *source)
{
    for (int64_t i = 0; i < rcc_shape_elements(&y->shape); i++) {
        double got = rcc_load_real(y->dtype, y->data, i);
        if (!(fabs(got - example->y[i]) <= 1e-3))
            fail_msg("%s on %s: element %lld from the %s is %g, not %g", example->expression, example->type,
                     (long long)i, source, got, example->y[i]);
    }
}

static void check(struct rcc_ctx *ctx, const struct example *example)
{
    const char *text = rcc_format(&ctx->arena, "input a: %s[4]\ninput b: %s[4]\noutput y = %s\n",
                                  example->type, example->type, example->expression);
    struct test_build build = test_build_text(ctx, text, RCC_DEFAULT_OPTIONS);
    struct rcc_tensor *inputs = test_random_inputs(ctx, build.graph, 1), reference;
    for (int i = 0; i < LENGTH; i++) {
        rcc_store_real(inputs[0].dtype, inputs[0].data, i, example->a[i]);
        rcc_store_real(inputs[1].dtype, inputs[1].data, i, example->b[i]);
    }
    assert_true(rcc_reference_run(ctx, build.graph, inputs, NULL, &reference));
    expect(example, &reference, "reference");
    expect(example, test_run(ctx, test_strict_simulator(ctx, 1), &build, inputs).outputs, "bundle");
}

static void ops_give_the_stated_values(void **state)
{
    static const struct example examples[] = {
        {"f16", "equal(a, b)", {0, NAN, INFINITY, 1}, {-0.0, NAN, INFINITY, 2}, {1, 0, 1, 0}},
        {"f32", "less(a, b)", {1, NAN, 1e6, 2}, {1.000001, 1, 2e6, 2}, {1, 0, 1, 0}},
        {"i64", "less_equal(a, b)", {0x1p40 + 1, 3, -1, 0}, {0x1p40, 3, 0, -1}, {0, 1, 1, 0}},
        {"f32", "isnan(a)", {NAN, INFINITY, 0, -1}, {0}, {1, 0, 0, 0}},
        {"bool", "and(a, not(b))", {0, 0, 1, 1}, {0, 1, 0, 1}, {0, 0, 1, 0}},
        {"bool", "or(a, b)", {0, 0, 1, 1}, {0, 1, 0, 1}, {0, 1, 1, 1}},
        {"f16", "floor(a)", {-0.5, 0.5, 2, -2.5}, {0}, {-1, 0, 2, -3}},
        {"f16", "round(a)", {0.5, 1.5, -2.5, 2.6}, {0}, {0, 2, -2, 3}},
        {"f32", "mod(a, b)", {-7, 7, 1e10, 6}, {2.5, -2.5, 7, -3}, {0.5, -0.5, 4, 0}},
        {"i64", "mod(a, b)", {-7, 7, -0x1p63, -7}, {3, -3, -1, -3}, {2, -2, 0, -1}},
        {"i64", "clip(a, min=-1e30, max=1e30)", {-7, 7, -0x1p62, 0x1p62}, {0}, {-7, 7, -0x1p62, 0x1p62}},
        {"f32", "sin(a) + cos(b)", {0, M_PI_2, 1e6, 0}, {0, M_PI, M_PI_2, 1e6}, {1, 0, -0.34999, 0.93675}},
        {"f16", "argmax(a)", {1, 5, 5, 2}, {0}, {1}},
        {"f32", "argmax(a)", {INFINITY, 5, NAN, NAN}, {0}, {2}},
        {"f32", "argmax(a)", {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, {0}, {0}},
        {"i8", "argmax(reshape(a, shape=[2, 2]), axis=0)", {-3, 7, -2, 7}, {0}, {1, 0}},
        {"f16", "expand(reshape(slice(a, end=2), shape=[2, 1]), shape=[2, 2])", {3, 4}, {0}, {3, 3, 4, 4}},
    };
    for (size_t i = 0; i < RCC_COUNT(examples); i++)
        check(*state, &examples[i]);
}

/* PyTorch exports attention with this guard, for rows in which every key is masked. */
static void a_guarded_softmax_clears_only_the_masked_row(void **state)
{
    static const double masks[] = {-10000, -65504, -3.4e38, -INFINITY};
    const char *guarded = "where(isnan(softmax(a + b)), 0, softmax(a + b))";
    for (size_t i = 0; i < RCC_COUNT(masks); i++)
        check(*state, &(struct example){
                          "f32", guarded, {-20, -21, 5, 5}, {0, 0, masks[i], masks[i]}, {0.7311, 0.2689}});
    const double m = -INFINITY;
    check(*state, &(struct example){"f32", guarded, {-20, -21, 5, 5}, {m, m, m, m}, {0}});
    check(*state, &(struct example){"f16", guarded, {-20, -21, 5, 5}, {m, m, m, m}, {0}});
    const char *two_rows =
        "where(isnan(softmax(reshape(a + b, shape=[2, 2]))), 0, softmax(reshape(a + b, shape=[2, 2])))";
    check(*state, &(struct example){"f32", two_rows, {5, 5, -20, -21}, {m, m, 0, 0}, {0, 0, 0.7311, 0.2689}});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(ops_give_the_stated_values),
        TEST_WITH_CTX(a_guarded_softmax_clears_only_the_masked_row),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
