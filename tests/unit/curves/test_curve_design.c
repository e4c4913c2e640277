/* The table generator, checked on every input through the tasks that it returns. */
#include "compiler/curves/curve_design.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "tests/support/curve_bound.h"
#include "tests/support/support.h"

#define ALL -RCC_F16_MAX, RCC_F16_MAX

/* Name, value, range, and most tasks (0 if it must be refused). */
#define CASES(X)                                                                        \
    X(sigmoid, 1 / (1 + exp(-x)), ALL, 2)                                               \
    X(narrow_sigmoid, 1 / (1 + exp(-x)), -4, 4, 1)                                      \
    X(tanh, tanh(x), ALL, 4)                                                            \
    X(narrow_tanh, tanh(x), -8, 8, 2)                                                   \
    X(soft_cap, 30 * tanh(x / 30), ALL, 4)                                              \
    X(erf, erf(x), ALL, 4)                                                              \
    X(silu, x / (1 + exp(-x)), ALL, 3)                                                  \
    X(narrow_silu, x / (1 + exp(-x)), -4, 8, 2)                                         \
    X(gelu, erfc(-x / sqrt(2)) * x / 2, ALL, 3)                                         \
    X(bounded_gelu, erfc(-x / sqrt(2)) * x / 2, -32, 32, 3)                             \
    X(gelu_tanh, (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x))) * x / 2, ALL, 3) \
    X(quick_gelu, x / (1 + exp(-1.702 * x)), ALL, 3)                                    \
    X(mish, tanh(log1p(exp(x))) * x, ALL, 3)                                            \
    X(elu, x > 0 ? x : expm1(x), ALL, 3)                                                \
    X(softplus, x > 40 ? x : log1p(exp(x)), ALL, 3)                                     \
    X(hardsigmoid, fmin(1, fmax(0, x / 6 + 0.5)), ALL, 1)                               \
    X(hardswish, fmin(1, fmax(0, x / 6 + 0.5)) * x, ALL, 2)                             \
    X(leaky_relu, x > 0 ? x : 0.25 * x, ALL, 2)                                         \
    X(abs, fabs(x), ALL, 2)                                                             \
    X(clip, fmin(50, fmax(-100, x)), ALL, 2)                                            \
    X(overflowing_line, 3.3 * x + 1, ALL, 1)                                            \
    X(kink_off_zero, fabs(tanh(x) - 0.3) + 0.5, ALL, 1)                                 \
    X(constant, 0 * x + 2.5, ALL, 1)                                                    \
    X(log, log(x), 2, 32, 1)                                                            \
    X(sqrt, sqrt(x), 0.25, 64, 1)                                                       \
    X(rsqrt, 1 / sqrt(x), 0.5, 64, 1)                                                   \
    X(reciprocal, 1 / x, 0.25, 16, 1)                                                   \
    X(exp, exp(x), -RCC_F16_MAX, 2, 2)                                                  \
    X(selu, 1.0507 * (x > 0 ? x : 1.67326 * expm1(x)), ALL, 0)                          \
    X(log_through_zero, log(x), 0.5, 32, 0)                                             \
    X(unbounded_log, log(x), ALL, 0)                                                    \
    X(unbounded_sine, sin(x), ALL, 0)

#define DEFINE(name, value, ...)        \
    static double true_##name(double x) \
    {                                   \
        return value;                   \
    }
CASES(DEFINE)

static const struct curve_case {
    const char *name;
    double (*function)(double);
    double low, high;
    int most_tasks;
} cases[] = {
#define ROW(name, value, ...) {#name, true_##name, __VA_ARGS__},
    CASES(ROW)};

static double run(const struct rcc_curve *curve, double x)
{
    double values[RCC_MAX_CURVE_TASKS + 1] = {x};
    for (int i = 0; i < curve->task_count; i++) {
        const struct rcc_curve_task *task = &curve->tasks[i];
        double operand = task->x == RCC_CURVE_NUMBER ? task->number : values[task->x];
        values[i + 1] = rcc_epilogue_result(&task->epilogue, values[task->a], operand);
    }
    return values[curve->task_count];
}

/* An exponent turns a zero into a spike, and has not run with negative entries. */
static void assert_no_zero_fault(const struct rcc_lut *lut)
{
    assert_int_equal(lut->offset, 0);
    for (int point = 0; lut->minus_exp && point < RCC_LUT_POINTS; point++)
        assert_true(lut->tables[0][point] > 0 && lut->tables[1][point] > 0);
}

static void check_case(const struct curve_case *c, struct rcc_arena *arena)
{
    double *wanted = RCC_NEW_ARRAY(arena, double, RCC_FP16_VALUES);
    for (int bits = 0; bits < RCC_FP16_VALUES; bits++) {
        double x = rcc_f16_to_f32((uint16_t)bits);
        wanted[bits] = x >= c->low && x <= c->high ? c->function(x) : NAN;
    }
    struct rcc_curve curve;
    if (rcc_design_curve(arena, wanted, &curve) != (c->most_tasks > 0) || curve.task_count > c->most_tasks)
        fail_msg("%s has %d tasks", c->name, curve.task_count);
    for (int i = 0; i < curve.task_count; i++) {
        const struct rcc_epilogue *epilogue = &curve.tasks[i].epilogue;
        assert_int_equal(
            rcc_has_affine(epilogue) + (epilogue->lut != NULL) + (epilogue->combine != RCC_ALONE), 1);
        if (epilogue->lut)
            assert_no_zero_fault(epilogue->lut);
    }
    for (int bits = 0; curve.task_count && bits < RCC_FP16_VALUES; bits++) {
        double x = rcc_f16_to_f32((uint16_t)bits), y = wanted[bits], got = run(&curve, x);
        double allowed = test_curve_bound(x, y, wanted[0] == 0);
        if (fabs(y) <= RCC_F16_MAX ? !(fabs(got - y) <= allowed)
                                   : !isnan(y) && !(got * copysign(1, y) > 65000))
            fail_msg("%s(%g) is %g, not %g", c->name, x, got, y);
    }
}

static void designs_meet_the_documented_bound(void **state)
{
    (void)state;
    for (size_t i = 0; i < RCC_COUNT(cases); i++) {
        struct rcc_arena arena = {0};
        check_case(&cases[i], &arena);
        rcc_arena_free(&arena);
    }
}

/* The spikes of 4 and 128 are those that rocket-userspace saw on a board. */
static void a_table_rounds_down_and_has_the_zero_fault(void **state)
{
    (void)state;
    struct rcc_lut lut = {.gain = 1, .minus_exp = 15, .tables[1] = {0, -3}};
    struct rcc_epilogue epilogue = {.lut = &lut};
    assert_true(rcc_epilogue_result(&epilogue, 0, 0) == 4);
    lut.minus_exp = 10;
    assert_true(rcc_epilogue_result(&epilogue, 0, 0) == 128);
    lut.minus_exp = 0;
    assert_true(rcc_epilogue_result(&epilogue, 0.4, 0) == 0);
    assert_true(rcc_epilogue_result(&epilogue, 0.6, 0) == -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(designs_meet_the_documented_bound),
        cmocka_unit_test(a_table_rounds_down_and_has_the_zero_fault),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
