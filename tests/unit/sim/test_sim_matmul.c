/* The MAC array: its values, and that they depend on neither instruction set, threads nor tiling. */
#include <math.h>
#include <pthread.h>
#include <string.h>

#include "ir/base/hash.h"
#include "ir/base/numbers.h"
#include "tests/support/sim_rig.h"

static bool is_available(enum rcc_sim_isa isa)
{
    struct rcc_sim *sim = rcc_sim_create(&(struct rcc_sim_options){1, isa});
    if (!sim)
        return false;
    rcc_sim_destroy(sim);
    return true;
}

static void use_options(struct rig *rig, enum rcc_sim_isa isa, int threads)
{
    rcc_sim_destroy(rig->sim);
    rig->sim = rcc_sim_create(&(struct rcc_sim_options){threads, isa});
    assert_non_null(rig->sim);
}

static int small_integer(int seed, int index)
{
    return (int)(rcc_random_at(seed, index) % 16) - 8;
}

static void every_type_multiplies_exactly(void **state)
{
    static const int types[][2] = {{TEST_F16, TEST_F32}, {TEST_BF16, TEST_F32}, {TEST_TF32, TEST_F32},
                                   {TEST_I8, TEST_I32},  {TEST_I16, TEST_I32},  {TEST_I4, TEST_I16}};
    enum { M = 11, K = 544, N = 128 };
    struct rig *rig = *state;
    for (size_t t = 0; t < RCC_COUNT(types); t++) {
        for (int i = 0; i < M * K; i++)
            rig_put(rig, RIG_A, types[t][0], i, small_integer(1, i));
        for (int i = 0; i < K * N; i++)
            rig_put(rig, RIG_W, types[t][0], test_weight_index(types[t][0], K, i / N, i % N),
                    small_integer(2, i));
        struct test_task task = test_matmul(types[t][0], types[t][1], M, K, N, RIG_A, RIG_W, RIG_C);
        rig_run(rig, &task, 1);
        for (int i = 0; i < M * N; i++) {
            int sum = 0;
            for (int k = 0; k < K; k++)
                sum += small_integer(1, i / N * K + k) * small_integer(2, k * N + i % N);
            assert_true(rig_get(rig, RIG_C, types[t][1], i) == sum);
        }
    }
}

/* The first output of a task whose first row and column are `a` and `b`. */
static double dot(struct rig *rig, int type, int output_type, const double a[64], const double b[64])
{
    for (int k = 0; k < 64; k++) {
        rig_put(rig, RIG_A, type, k, a[k]);
        rig_put(rig, RIG_W, type, test_weight_index(type, 64, k, 0), b[k]);
    }
    struct test_task task = test_matmul(type, output_type, 1, 64, 64, RIG_A, RIG_W, RIG_C);
    rig_run(rig, &task, 1);
    return rig_get(rig, RIG_C, output_type, 0);
}

static void sums_round_and_saturate_as_measured(void **state)
{
    /* Each 1 alone would be lost beside 2^24. Summed as a block, they are not. */
    double blocks[64] = {4096, [32] = 1, 1, 1, 1};
    assert_true(dot(*state, TEST_F16, TEST_F32, blocks, blocks) == 0x1p24 + 4);
    assert_true(dot(*state, TEST_TF32, TEST_F32, (double[64]){1 + 0x3p-11}, (double[64]){1}) == 1 + 0x1p-10);
    double large[64] = {-32768, -32768, -32768};
    assert_true(dot(*state, TEST_I16, TEST_I32, large, large) == INT32_MAX);
    double least[64] = {-128, -128};
    assert_true(dot(*state, TEST_I8, TEST_I32, least, least) == 32768);
}

static void fill_random(struct rig *rig, uint32_t address, int type, int count)
{
    for (int i = 0; i < count; i++) {
        int64_t bits = (int64_t)(rcc_random_at(address, i) >> 40) - (1 << 23);
        bool is_float = type == TEST_F16 || type == TEST_BF16 || type == TEST_TF32;
        rig_put(rig, address, type, i, is_float ? ldexp((double)bits, -22 - i % 16) : (double)(bits >> 16));
    }
}

static uint64_t output_hash(struct rig *rig, const struct test_task *tasks, int count)
{
    memset(rig_at(rig, RIG_C), 0xaa, RIG_W - RIG_C);
    rig_run(rig, tasks, count);
    return rcc_hash(rig_at(rig, RIG_C), RIG_W - RIG_C);
}

static void bytes_do_not_depend_on_isa_threads_or_tiles(void **state)
{
    static const int types[][2] = {{TEST_F16, TEST_F32},  {TEST_F16, TEST_F16}, {TEST_BF16, TEST_F32},
                                   {TEST_TF32, TEST_F32}, {TEST_I8, TEST_I32},  {TEST_I4, TEST_I16}};
    enum { M = 203, K = 352, N = 192 };
    struct rig *rig = *state;
    for (size_t t = 0; t < RCC_COUNT(types); t++) {
        int in = types[t][0], out = types[t][1];
        fill_random(rig, RIG_A, in, M * K);
        fill_random(rig, RIG_W, in, K * N);
        rig_put(rig, RIG_A, in, 5 * K, in == TEST_I4 ? 7 : INFINITY);
        rig_put(rig, RIG_A, in, 5 * K + 40, in == TEST_I4 ? -8 : -INFINITY);
        struct test_task whole = test_matmul(in, out, M, K, N, RIG_A, RIG_W, RIG_C);
        struct test_task tiles[] = {test_matmul(in, out, 1, K, N, RIG_A, RIG_W, RIG_C),
                                    test_matmul(in, out, M - 1, K, N, RIG_A + K * test_type_bits(in) / 8,
                                                RIG_W, RIG_C + N * test_type_bits(out) / 8)};
        use_options(rig, RCC_SIM_ISA_PORTABLE, 1);
        uint64_t want = output_hash(rig, &whole, 1);
        for (enum rcc_sim_isa isa = RCC_SIM_ISA_PORTABLE; isa <= RCC_SIM_ISA_NEON; isa++) {
            if (!is_available(isa))
                continue;
            use_options(rig, isa, 3);
            assert_int_equal(output_hash(rig, &whole, 1), want);
            assert_int_equal(output_hash(rig, tiles, 2), want);
        }
    }
}

static void every_fp16_value_is_the_same_on_each_isa(void **state)
{
    static const uint32_t operations[] = {0x108002c0, 0x108102c0, 0x108202c0, 0x108402c0, 0x108003c4};
    struct rig *rig = *state;
    uint16_t *a = rig_at(rig, RIG_A), *b = rig_at(rig, RIG_X);
    for (int i = 0; i < 2 << 16; i++) {
        a[i] = (uint16_t)i;
        b[i] = (uint16_t)rcc_random_at(3, i);
    }
    for (size_t i = 0; i < RCC_COUNT(operations); i++) {
        struct test_task task = test_copy(TEST_F16, 2048, 64, RIG_A, RIG_C);
        test_add_operand(&task, operations[i], RIG_X);
        use_options(rig, RCC_SIM_ISA_PORTABLE, 1);
        uint64_t want = output_hash(rig, &task, 1);
        use_options(rig, RCC_SIM_ISA_BEST, 2);
        assert_int_equal(output_hash(rig, &task, 1), want);
    }
}

static void *start_core(void *rig)
{
    for (int i = 0; i < 4; i++)
        rig_start(rig);
    return NULL;
}

static void three_cores_run_at_once(void **state)
{
    enum { M = 64, K = 512, N = 256 };
    struct rig *rig = *state, rigs[RCC_SIM_CORES];
    struct test_task tasks[RCC_SIM_CORES];
    pthread_t threads[RCC_SIM_CORES];
    use_options(rig, RCC_SIM_ISA_BEST, 3);
    fill_random(rig, RIG_A, TEST_F16, RCC_SIM_CORES * M * K);
    fill_random(rig, RIG_W, TEST_F16, K * N);
    for (int core = 0; core < RCC_SIM_CORES; core++)
        tasks[core] = test_matmul(TEST_F16, TEST_F16, M, K, N, RIG_A + core * 2 * M * K, RIG_W,
                                  RIG_C + core * 2 * M * N);
    uint64_t want = output_hash(rig, tasks, RCC_SIM_CORES);
    memset(rig_at(rig, RIG_C), 0xaa, RIG_W - RIG_C);
    for (int core = 0; core < RCC_SIM_CORES; core++) {
        rigs[core] = *rig;
        rigs[core].core = core;
        rig_link(&rigs[core], &tasks[core], 1);
        assert_int_equal(pthread_create(&threads[core], NULL, start_core, &rigs[core]), 0);
    }
    for (int core = 0; core < RCC_SIM_CORES; core++)
        pthread_join(threads[core], NULL);
    assert_int_equal(rcc_hash(rig_at(rig, RIG_C), RIG_W - RIG_C), want);
}

/* Rows 3 to 8 of cubes of 13 rows: C = A + X, through an identity. */
static void a_row_tile_of_cubes_with_a_fused_operand(void **state)
{
    enum { T = 13, FIRST = 3, M = 6, N = 32 };
    struct rig *rig = *state;
    for (int i = 0; i < T * N; i++) {
        rig_put(rig, RIG_A, TEST_F16, i, i);
        rig_put(rig, RIG_X, TEST_F16, i, 2 * i);
    }
    for (int i = 0; i < N; i++)
        rig_put(rig, RIG_W, TEST_F16, test_weight_index(TEST_F16, N, i, i), 1);
    /* 2048 + 1 is not an fp16 number, so this gives 1 only if the sum reaches the EW unit in fp32. */
    rig_put(rig, RIG_W, TEST_F16, test_weight_index(TEST_F16, N, 1, 0), 1);
    rig_put(rig, RIG_A, TEST_F16, 8 * FIRST, 2048);
    rig_put(rig, RIG_A, TEST_F16, 8 * FIRST + 1, 1);
    rig_put(rig, RIG_X, TEST_F16, 8 * FIRST, -2048);
    struct test_task task =
        test_matmul(TEST_F16, TEST_F16, M, N, N, RIG_A + 16 * FIRST, RIG_W, RIG_C + 16 * FIRST);
    test_set(&task, CNA_CONV_CON1_GROUP_LINE_OFF, 0);
    test_set_reg(&task, CNA_DMA_CON1, 4);
    test_set_reg(&task, CNA_DMA_CON2, T - 4);
    test_set_reg(&task, DPU_DATA_CUBE_NOTCH_ADDR, 0);
    test_set_reg(&task, DPU_DST_SURF_STRIDE, 16 * T);
    test_set_reg(&task, DPU_SURFACE_ADD, 32 * T);
    task.enable = 0x1d;
    test_add_operand(&task, 0x108202c0, RIG_X + 16 * (FIRST + T));
    test_set_reg(&task, DPU_RDMA_SRC_BASE_ADDR, RIG_X + 16 * FIRST);
    test_set_reg(&task, DPU_RDMA_FEATURE_MODE_CFG, 0x17d40);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_HEIGHT, M - 1);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_CHANNEL, N - 1);
    test_set_reg(&task, DPU_RDMA_SURF_NOTCH, 16 * (2 * T - M));
    test_set_reg(&task, DPU_RDMA_EW_SURF_NOTCH, 16 * (2 * T - M));
    rig_run(rig, &task, 1);
    assert_true(rig_get(rig, RIG_C, TEST_F16, 8 * FIRST) == 1);
    for (int i = 0; i < T * N; i++) {
        int row = i / 8 % T;
        if (i >= 8 * T || i % 8 > 1)
            assert_true(rig_get(rig, RIG_C, TEST_F16, i) == (row >= FIRST && row < FIRST + M ? 3 * i : 0));
    }
    test_set_reg(&task, DPU_DST_BASE_ADDR, RIG_X + 16 * FIRST);
    rig_expect_stop(rig, &task, 1, RCC_SIM_BAD_PROGRAM, DPU_DST_BASE_ADDR);
}

static void int8_takes_a_weight_offset_and_a_bias_and_scale_for_each_column(void **state)
{
    struct rig *rig = *state;
    rig_put(rig, RIG_A, TEST_I8, 0, 2);
    for (int n = 0; n < 32; n++) {
        rig_put(rig, RIG_W, TEST_I8, test_weight_index(TEST_I8, 32, 0, n), 1);
        rig_put(rig, RIG_X + 64 * (n / 8), TEST_I32, n % 8, n);
        rig_put(rig, RIG_X + 64 * (n / 8) + 48, TEST_I16, n % 8, 4 * (n % 3));
    }
    struct test_task task = test_matmul(TEST_I8, TEST_I8, 1, 32, 32, RIG_A, RIG_W, RIG_C);
    task.enable = 0x1d;
    test_set(&task, DPU_BS_OW_CFG_OD_BYPASS, 0);
    test_set(&task, DPU_BS_OW_OP_OW_OP, -4);
    test_set_reg(&task, DPU_BS_CFG, 0x20140);
    test_set_reg(&task, DPU_BS_MUL_CFG, 0x201);
    test_set(&task, DPU_DATA_FORMAT_BS_MUL_SHIFT_VALUE_NEG, 2);
    test_set_reg(&task, DPU_RDMA_BRDMA_CFG, 0xe);
    test_set_reg(&task, DPU_RDMA_BS_BASE_ADDR, RIG_X);
    test_set_reg(&task, DPU_RDMA_ERDMA_CFG, 1);
    test_set_reg(&task, DPU_RDMA_FEATURE_MODE_CFG, 0x7810);
    test_set_reg(&task, DPU_RDMA_DATA_CUBE_CHANNEL, 31);
    rig_run(rig, &task, 1);
    for (int n = 0; n < 32; n++)
        assert_true(rig_get(rig, RIG_C, TEST_I8, n) == (2 * (1 - 4) + n) * (n % 3));
    test_set(&task, DPU_RDMA_FEATURE_MODE_CFG_MRDMA_DISABLE, 0);
    rig_expect_stop(rig, &task, 1, RCC_SIM_BAD_PROGRAM, DPU_RDMA_FEATURE_MODE_CFG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(every_type_multiplies_exactly),
        RIG_TEST(sums_round_and_saturate_as_measured),
        RIG_TEST(bytes_do_not_depend_on_isa_threads_or_tiles),
        RIG_TEST(every_fp16_value_is_the_same_on_each_isa),
        RIG_TEST(three_cores_run_at_once),
        RIG_TEST(a_row_tile_of_cubes_with_a_fused_operand),
        RIG_TEST(int8_takes_a_weight_offset_and_a_bias_and_scale_for_each_column),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
