/* Emitted look-ups, column requantisation and pooling, through the verifier and on the
 * simulator, against plain arithmetic. */
#include <math.h>
#include <string.h>

#include "tests/support/emitted_run.h"
#include "tests/support/random_sizes.h"

static void run(struct rig *rig, const struct rcc_task *task)
{
    memset(rig_at(rig, RIG_C), 0x55, RIG_W - RIG_C);
    rig_run_emitted(rig, task);
}

static int type_of(const struct rcc_task *task)
{
    return task->in == RCC_F16 ? TEST_F16 : TEST_I8;
}

static double cube_at(const struct rig *rig, const struct rcc_task *task, bool is_result, int64_t row,
                      int64_t col)
{
    int64_t lanes = rcc_lanes(task->in), rows = is_result ? task->c.span : task->a.span;
    return rig_get(rig, is_result ? RIG_C : RIG_A, type_of(task),
                   (col / lanes * rows + row) * lanes + col % lanes);
}

static double product_at(const struct rig *rig, const struct rcc_task *task, int row, int col)
{
    double sum = 0;
    for (int k = 0; k < rcc_k(&task->geometry); k++)
        sum += cube_at(rig, task, false, row, k) *
               rig_get(rig, RIG_W, type_of(task),
                       test_weight_index(type_of(task), (int)rcc_k(&task->geometry), k, col));
    return sum;
}

static void assert_near(double got, double expected, double tolerance)
{
    if (!(fabs(got - expected) <= tolerance))
        fail_msg("%.9g, not %.9g", got, expected);
}

/* 2 + sin(x) on [-3, 5], with entries of both signs. */
static struct rcc_lut sine_table(void)
{
    struct rcc_lut lut = {.gain = 4096, .bias = -4096, .offset = 2 << 13, .minus_exp = 13};
    for (int table = 0; table < 2; table++)
        for (int i = 0; i < RCC_LUT_POINTS; i++)
            lut.tables[table][i] = (int16_t)lround(8192 * sin(1 + 4.0 * (table - 1) + i / 128.0));
    return lut;
}

/* Half an fp16 step below 4, half an index, and two entry units for rounding and interpolation. */
static void assert_sine(double got, double x)
{
    assert_near(got, 2 + sin(fmin(fmax(x, -3), 5)), 0x1p-10 + 0x1p-13 + 0x1p-12);
}

static void look_ups_share_one_load(void **state)
{
    struct rig *rig = *state;
    struct rcc_lut lut = sine_table();
    struct rcc_task stream = test_cube_task(RCC_KIND_STREAM, RCC_F16, 20, 0, 64);
    struct rcc_task matmul = test_cube_task(RCC_KIND_CONV, RCC_F16, 20, 64, 48);
    stream.epilogue.lut = matmul.epilogue.lut = &lut;
    rig_fill(rig, RIG_A, TEST_F16, rcc_m(&stream.geometry) * rcc_n(&stream.geometry), 0x1p-4);
    rig_fill(rig, RIG_W, TEST_F16, rcc_k(&matmul.geometry) * rcc_n(&matmul.geometry), 0x1p-10);
    for (int loader = 0; loader < 2; loader++) {
        rcc_sim_end_job(rig->sim, rig->core, RCC_SIM_POISON_STATE);
        for (int turn = 0; turn < 4; turn++) {
            struct rcc_task *task = (loader + turn) % 2 ? &matmul : &stream;
            task->loads_lut = turn == 0;
            run(rig, task);
            for (int row = 0; row < rcc_m(&task->geometry); row++)
                for (int col = 0; col < rcc_n(&task->geometry); col++)
                    assert_sine(cube_at(rig, task, true, row, col),
                                task == &matmul ? product_at(rig, task, row, col)
                                                : cube_at(rig, task, false, row, col));
        }
    }
}

static void columns_have_their_own_bias_and_scale(void **state)
{
    enum { M = 13, K = 96, N = 64 };
    struct rig *rig = *state;
    struct rcc_task task = test_cube_task(RCC_KIND_CONV, RCC_I8, M, K, N);
    task.epilogue.requant = (struct rcc_requant){20000, 23, true, .column_shift = 14};
    rig_fill(rig, RIG_A, TEST_I8, rcc_m(&task.geometry) * K, 1);
    rig_fill(rig, RIG_W, TEST_I8, rcc_k(&task.geometry) * N, 1);
    double biases[N], scales[N];
    for (int col = 0; col < N; col++) {
        uint32_t group = RIG_X + col / 8 * 8 * RCC_COLUMN_TABLE_BYTES;
        rig_put(rig, group, TEST_I32, col % 8, biases[col] = 997 * (col - 30));
        rig_put(rig, group + 48, TEST_I16, col % 8, scales[col] = 1000 + 401 * col);
    }
    run(rig, &task);
    for (int row = 0; row < M; row++)
        for (int col = 0; col < N; col++) {
            double scaled = rint((product_at(rig, &task, row, col) + biases[col]) * scales[col] * 0x1p-14);
            assert_near(cube_at(rig, &task, true, row, col),
                        fmin(fmax(rint(scaled * 20000 * 0x1p-23), -128), 127), 0);
        }
}

static double pooled_at(const struct rig *rig, const struct rcc_task *task, int64_t pixel, int64_t channel)
{
    const struct rcc_geometry *g = &task->geometry;
    const struct rcc_window *w = &g->window;
    int64_t top = pixel / rcc_output_width(g) * w->stride[0] - w->pad[0],
            left = pixel % rcc_output_width(g) * w->stride[1] - w->pad[1];
    double sum = 0, largest = -INFINITY;
    for (int64_t y = rcc_max(top, 0); y < rcc_min(top + w->size[0], g->height); y++)
        for (int64_t x = rcc_max(left, 0); x < rcc_min(left + w->size[1], g->width); x++) {
            double value = cube_at(rig, task, false, y * g->width + x, channel);
            sum += value;
            largest = fmax(largest, value);
        }
    return task->takes_max ? largest : sum / (double)(w->size[0] * w->size[1]);
}

static struct test_pool draw_window(struct test_dice *dice, bool takes_max, int64_t least_side)
{
    struct test_pool pool = {.takes_max = takes_max};
    struct rcc_window w = RCC_UNIT_WINDOW;
    for (int axis = 0; axis < 2; axis++) {
        w.size[axis] = least_side + test_below(dice, 17 - least_side);
        w.stride[axis] = 1 + test_below(dice, w.size[axis]);
        pool.lines[axis] = w.size[axis] + test_below(dice, 8);
        w.pad[axis] = test_below(dice, rcc_min(w.size[axis], 8));
        w.pad[axis + 2] = test_below(dice, rcc_min(w.size[axis], 8));
    }
    pool.window = w;
    return pool;
}

/* An average has two rounded factors and a rounded result: three fp16 roundings, or in int8 two factors that
 * are each low by less than 2^-12 and half a unit. */
static double pool_tolerance(const struct rcc_task *task, double expected)
{
    if (task->takes_max)
        return 0;
    return task->in == RCC_F16 ? 3 * 0x1p-11 * fabs(expected) : 0.5 + 0x1p-11 * fabs(expected);
}

static void random_windows_pool(void **state)
{
    struct rig *rig = *state;
    struct test_dice dice = {.seed = 1};
    for (int trial = 0; trial < 80; trial++) {
        enum rcc_dtype dtype = trial % 2 ? RCC_I8 : RCC_F16;
        bool takes_max = trial / 2 % 2;
        struct test_pool w = draw_window(&dice, takes_max, dtype == RCC_F16 && !takes_max ? 2 : 1);
        struct rcc_task task = test_pool_task(dtype, 32, &w);
        rig_fill(rig, RIG_A, type_of(&task), task.a.span * rcc_n(&task.geometry), 1);
        run(rig, &task);
        for (int pixel = 0; pixel < rcc_m(&task.geometry); pixel++)
            for (int channel = 0; channel < rcc_n(&task.geometry); channel++) {
                double expected = pooled_at(rig, &task, pixel, channel);
                assert_near(cube_at(rig, &task, true, pixel, channel), expected,
                            pool_tolerance(&task, expected));
            }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {RIG_TEST(look_ups_share_one_load),
                                       RIG_TEST(columns_have_their_own_bias_and_scale),
                                       RIG_TEST(random_windows_pool)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
