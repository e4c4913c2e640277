/* The simulator's LUT makes the errors that were measured on a board. The tables' shapes and the sweeps are
 * those of gregordinary/rocket-userspace, and the board's figures are from gregordinary/rockchip-npu-notes.
 * They tell apart roundings that the replay tolerances let through: a fractional or floored index gives 0.58%
 * or 1.14% for the square root. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "ir/base/fp16.h"
#include "tests/support/sim_rig.h"

#define SELU_SCALE 1.0507009873554805
#define SELU_FLOOR (-SELU_SCALE * 1.6732632423543772)

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}
static double hard_sigmoid(double x)
{
    return fmin(fmax(x / 6 + 0.5, 0), 1);
}
static double gelu_gate(double x)
{
    return erfc(-x / sqrt(2)) / 2;
}
static double softplus(double x)
{
    return log1p(exp(x));
}
static double mish_gate(double x)
{
    return tanh(softplus(x));
}
static double inverse_root(double x)
{
    return 1 / sqrt(x);
}
static double reciprocal(double x)
{
    return 1 / x;
}

static double same(double x)
{
    return x;
}

/* A function times `below` for negative inputs, and the identity times `above` for the rest. */
struct two_sides {
    double below, above;
};

struct table {
    double (*function)(double);
    double floor, span;
    double split_scale; /* 0: the upper table alone covers `low` to `high` */
    double low, high;
    bool gate; /* an offset of 1 and a slope below the table */
    struct two_sides sides;
};

static double exact(const struct table *table, double x)
{
    if (!table->sides.above)
        return table->function(x);
    return x < 0 ? table->sides.below * table->function(x) : table->sides.above * x;
}

static const struct table *loading;

static int entry(int point)
{
    const struct table *table = loading;
    double x = table->split_scale ? 32 * point / table->split_scale
                                  : table->low + fmax(point, 0) * (table->high - table->low) / 512;
    double counts = round((exact(table, x) - table->floor) / table->span * 32768);
    return (int)fmin(fmax(counts, table->split_scale ? 0 : 1), 32767);
}

static double as_fp16(double x)
{
    return rcc_f16_to_f32(rcc_f32_to_f16((float)x));
}

static struct test_task load(struct rig *rig, const struct table *table, int elements)
{
    loading = table;
    rig->start =
        (struct rcc_sim_start){RIG_W, test_lut_load(rig_at(rig, RIG_W), entry, RIG_A, RIG_C), 1, true, 0};
    assert_int_equal(rig_start(rig), RCC_SIM_DONE);

    double scale = table->split_scale ? table->split_scale : 16384 / (table->high - table->low);
    float shift = table->split_scale ? -0.0F : (float)(-table->low * scale);
    struct test_task task = test_copy(TEST_F16, (elements + 7) / 8, 8, RIG_A, RIG_C);
    test_use_lut(&task);
    test_set_reg(&task, DPU_BN_CFG, 0x20040);
    test_set_reg(&task, DPU_BN_MUL_CFG, (uint32_t)rcc_f32_to_f16((float)scale) << 16);
    test_set_reg(&task, DPU_BN_ALU_CFG, rcc_f32_bits(shift));
    test_set_reg(&task, DPU_EW_CFG, 0x300);
    test_set_reg(&task, DPU_OUT_CVT_OFFSET,
                 table->gate ? 1 : (uint32_t)lround(table->floor * 32768 / table->span));
    test_set(&task, DPU_OUT_CVT_SHIFT_MINUS_EXP, 15 - ilogb(table->span));
    if (table->gate || table->function == tanh) {
        test_set_reg(&task, DPU_LUT_LE_SLOPE_SCALE, 23107);
        test_set_reg(&task, DPU_LUT_LE_SLOPE_SHIFT, 22);
    }
    return task;
}

enum {
    TIMES_X = 1,   /* a second pass multiplies by the input */
    ROUNDED = 2,   /* the exact result is rounded to fp16 */
    RELATIVE = 4,  /* the error is divided by the exact result */
    GEOMETRIC = 8, /* the inputs are evenly spaced in ratio */
    PATCHED = 16,  /* inputs within 1/64 of 0, where the zero fault lies, are recomputed on the host */
};

struct sweep {
    const char *name;
    struct table table;
    double first, last;
    int count, flags;
    double ignored_below; /* exact results of smaller size are left out */
    const char *worst;    /* to as many digits as it has */
};

static double worst_error(struct rig *rig, const struct sweep *sweep)
{
    struct test_task task = load(rig, &sweep->table, sweep->count);
    for (int i = 0; i < sweep->count; i++) {
        double along = (double)i / (sweep->count - 1);
        rig_put(rig, RIG_A, TEST_F16, i,
                sweep->flags & GEOMETRIC ? sweep->first * pow(sweep->last / sweep->first, along)
                                         : sweep->first + (sweep->last - sweep->first) * along);
    }
    rig_run(rig, &task, 1);
    double worst = 0;
    for (int i = 0; i < sweep->count; i++) {
        double x = rig_get(rig, RIG_A, TEST_F16, i), got = rig_get(rig, RIG_C, TEST_F16, i);
        double want = exact(&sweep->table, x);
        assert_false(isnan(got)); /* which fmax would drop */
        if (sweep->flags & TIMES_X) {
            got = as_fp16(x * got);
            want *= x;
        }
        if (sweep->flags & ROUNDED)
            want = as_fp16(want);
        if (fabs(want) >= sweep->ignored_below && !(sweep->flags & PATCHED && fabs(x) <= 1.0 / 64))
            worst = fmax(worst, fabs(got - want) / (sweep->flags & RELATIVE ? fabs(want) : 1));
    }
    return worst;
}

static void expect_digits(const char *name, double got, const char *want)
{
    char text[32];
    snprintf(text, sizeof text, "%.*e", (int)strcspn(want, "e") - 2, got);
    if (strcmp(text, want) != 0)
        fail_msg("%s: the worst error is %s, not %s", name, text, want);
}

#define GATE(f)                                                       \
    {                                                                 \
        .function = (f), .span = 1, .split_scale = 2596, .gate = true \
    }
#define SHIFTED(f, y0, s, lo, hi)                                              \
    {                                                                          \
        .function = (f), .floor = (y0), .span = (s), .low = (lo), .high = (hi) \
    }
#define TANH                                                          \
    {                                                                 \
        .function = tanh, .floor = -1, .span = 2, .split_scale = 5216 \
    }
#define LEAKY(a)                                                                                  \
    {                                                                                             \
        .function = same, .floor = -16 * (a), .span = 32, .split_scale = 1024, .sides = {(a), 1 } \
    }
#define ELU(a, b)                                                                                \
    {                                                                                            \
        .function = expm1, .floor = -(a), .span = 16, .low = -8, .high = 8, .sides = {(a), (b) } \
    }

static void each_sweep_has_its_known_worst_error(void **state)
{
    const struct sweep sweeps[] = {
        {"sigmoid", GATE(sigmoid), -8, 8, 1024, ROUNDED, 0, "1.46e-03"},
        {"hard sigmoid", GATE(hard_sigmoid), -8, 8, 1024, ROUNDED, 0, "4.9e-04"},
        {"silu", GATE(sigmoid), -8, 8, 1024, TIMES_X | ROUNDED, 0, "1.17e-02"},
        {"gelu", GATE(gelu_gate), -12, 12, 4096, TIMES_X, 0, "1.56e-03"},
        {"hard swish", GATE(hard_sigmoid), -8, 8, 128, TIMES_X | ROUNDED, 0, "9.8e-04"},
        {"hard swish", GATE(hard_sigmoid), -8, 8, 1024, TIMES_X | ROUNDED, 0, "1.95e-03"},
        /* The board's figure is 0.0034, over a range that is not given. */
        {"tanh", TANH, -10, 10, 1024, ROUNDED, 0, "3.9e-03"},
        {"tanh", TANH, -4, 4, 1024, ROUNDED, 0, "3.4e-03"},
        {"exp", SHIFTED(exp, 0, 1, -16, 0), -16, 0, 1024, 0, 0, "5.46e-04"},
        {"log", SHIFTED(log, log(0.25), 8, 0.25, 32), 0.3, 30, 1024, GEOMETRIC, 0, "6.61e-03"},
        {"sqrt", SHIFTED(sqrt, 0, 8, 0.25, 64), 0.3, 60, 1024, GEOMETRIC | RELATIVE, 0, "8.50e-03"},
        {"rsqrt", SHIFTED(inverse_root, 0, 2, 0.5, 64), 0.6, 60, 1024, GEOMETRIC | RELATIVE, 0, "4.43e-03"},
        {"reciprocal", SHIFTED(reciprocal, 0, 4, 0.25, 32), 0.3, 30, 1024, GEOMETRIC | RELATIVE, 0,
         "1.03e-02"},
        {"softplus", SHIFTED(softplus, 0, 32, -16, 16), -16, 16, 2048, RELATIVE, 0.5, "1.37e-03"},
        {"mish", GATE(mish_gate), -10, 10, 2048, TIMES_X | RELATIVE, 0.5, "6.0e-04"},
        {"selu", ELU(-SELU_FLOOR, SELU_SCALE), -8, 8, 2048, RELATIVE, 0.1, "6.05e-03"},
        {"softplus", SHIFTED(softplus, 0, 32, -16, 16), -0.02, 0.02, 4001, 0, 0, "7.0e-04"},
        {"abs", SHIFTED(fabs, 0, 32, -16, 16), -0.02, 0.02, 4001, 0, 0, "9.8e-04"},
        {"mish", GATE(mish_gate), -0.02, 0.02, 4001, TIMES_X, 0, "8.1e-06"},
    };
    for (size_t i = 0; i < sizeof sweeps / sizeof *sweeps; i++)
        expect_digits(sweeps[i].name, worst_error(*state, &sweeps[i]), sweeps[i].worst);
}

static void the_worst_slope_has_its_known_error(void **state)
{
    static const double leaky_slopes[] = {0.01, 0.1, 0.2, 0.5}, elu_slopes[] = {0.5, 1, 2};
    double leaky = 0, elu = 0;

    for (size_t i = 0; i < sizeof leaky_slopes / sizeof *leaky_slopes; i++)
        leaky = fmax(leaky, worst_error(*state, &(struct sweep){"leaky relu", LEAKY(leaky_slopes[i]), -15.9,
                                                                15.9, 1200, ROUNDED | PATCHED, 0, NULL}));
    for (size_t i = 0; i < sizeof elu_slopes / sizeof *elu_slopes; i++)
        elu = fmax(elu, worst_error(*state, &(struct sweep){"elu", ELU(elu_slopes[i], 1), -8, 8, 2048,
                                                            RELATIVE, 0.1, NULL}));
    expect_digits("leaky relu", leaky, "1.95e-03");
    expect_digits("elu", elu, "3.66e-03");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(each_sweep_has_its_known_worst_error),
        RIG_TEST(the_worst_slope_has_its_known_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
