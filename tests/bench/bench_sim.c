/* The simulator's matmul beside OpenBLAS sgemm, with the same threads. Usage: bench_sim [THREADS] */
#include <cblas.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "runtime/sim/sim.h"
#include "tests/support/sim_task.h"

enum { M = 512, K = 3072, N = 768, ROUNDS = 15, MAX_TASKS = 1024 };
enum { COMMANDS = 0x1000000, FEATURES = 0x2000000, WEIGHTS = 0x3000000, OUTPUT = 0x4000000 };

static uint64_t commands[MAX_TASKS][TEST_TASK_WORDS / 2 * 2];
static uint16_t features[M * K], weights[K * N], output[2 * M * N];
static float a[M * K], b[K * N], c[M * N];

struct bench {
    struct rcc_sim *sim;
    struct rcc_sim_space *space;
    struct rcc_sim_start start;
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Chains are built from their last task. */
static void prepend(struct bench *bench, struct test_task task)
{
    struct rcc_sim_start *start = &bench->start;
    uint64_t *words = commands[start->task_count];
    uint32_t body = test_task_body(&task, words);
    rcc_trailer(words + body, task.enable, start->regcmd_address,
                start->task_count ? 2 * (start->amount + 1) : 0);
    words[body + RCC_TRAILER_WORDS] = RCC_WORD_NOP;
    start->regcmd_address = COMMANDS + start->task_count++ * (uint32_t)sizeof *commands;
    start->amount = rcc_fetch_amount(body + RCC_TRAILER_WORDS);
}

/* As many rows a task as fit beside the three banks that a filter group needs. */
static void build_matmul(struct bench *bench, int type, int output_type, int m)
{
    int row_bytes = K * test_type_bits(type) / 8, rows = 9 * 32768 / row_bytes;
    bench->start = (struct rcc_sim_start){0};
    for (int row = 0; row < m; row += rows)
        prepend(bench,
                test_matmul(type, output_type, (int)rcc_min(rows, m - row), K, N, FEATURES + row * row_bytes,
                            WEIGHTS, OUTPUT + row * N * test_type_bits(output_type) / 8));
}

static double time_simulator(struct bench *bench)
{
    struct rcc_sim_result result;
    double start = now();
    if (!rcc_sim_run(bench->sim, 0, bench->space, &bench->start, &result)) {
        fprintf(stderr, "%s\n", result.stop.text);
        exit(1);
    }
    return now() - start;
}

static double time_openblas(void)
{
    double start = now();
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, M, N, K, 1, a, K, b, N, 0, c, N);
    double seconds = now() - start;
    /* Its threads spin for a while after a call, which would slow the simulator's turn. */
    nanosleep(&(struct timespec){.tv_nsec = 200000000}, NULL);
    return seconds;
}

static void report(struct bench *bench, const char *what)
{
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++)
        best = fmin(best, time_simulator(bench));
    printf("%-34s %8.3f ms\n", what, best * 1e3);
}

static uint16_t random_half(int seed, int index)
{
    return rcc_f32_to_f16((float)(rcc_random_at(seed, index) >> 40) * 0x1p-23F - 1);
}

static bool compare_with_openblas(struct bench *bench)
{
    for (int i = 0; i < M * K; i++)
        a[i] = rcc_f16_to_f32(features[i] = random_half(1, i));
    for (int i = 0; i < K * N; i++)
        b[i] = rcc_f16_to_f32(weights[test_weight_index(TEST_F16, K, i / N, i % N)] = random_half(2, i));
    build_matmul(bench, TEST_F16, TEST_F16, M);
    double ours = INFINITY, theirs = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        ours = fmin(ours, time_simulator(bench));
        theirs = fmin(theirs, time_openblas());
    }
    for (int i = 0; i < M * N; i++) {
        if (!(fabsf(rcc_f16_to_f32(output[i]) - c[i]) <= 1e-3F * (1 + fabsf(c[i])))) {
            fprintf(stderr, "element %d differs from OpenBLAS's\n", i);
            return false;
        }
    }
    printf("%-34s %8.3f ms\n", "OpenBLAS sgemm 512x3072x768", theirs * 1e3);
    printf("%-34s %8.3f ms: %.2f of OpenBLAS's speed (target 0.50)\n", "fp16 512x3072x768", ours * 1e3,
           theirs / ours);
    return theirs / ours >= 0.5;
}

static void report_one(struct bench *bench, struct test_task task, const char *what)
{
    bench->start = (struct rcc_sim_start){0};
    prepend(bench, task);
    report(bench, what);
}

static int ramp(int point)
{
    return 32 * point;
}

static void report_epilogues(struct bench *bench)
{
    struct test_task add = test_copy(TEST_F16, M, N, FEATURES, OUTPUT);
    test_add_operand(&add, 0x108202c0, WEIGHTS);
    report_one(bench, add, "fp16 add 512x768");
    add = test_copy(TEST_I8, M, N, FEATURES, OUTPUT);
    test_add_operand(&add, 0x104202c0, WEIGHTS);
    report_one(bench, add, "int8 add 512x768");
    struct test_task narrowed = test_matmul(TEST_I8, TEST_I8, M, 32, N, FEATURES, WEIGHTS, OUTPUT);
    test_set_reg(&narrowed, DPU_OUT_CVT_SHIFT, 8);
    report_one(bench, narrowed, "int8 to int8 512x32x768");
    bench->start = (struct rcc_sim_start){
        COMMANDS, test_lut_load((uint64_t *)commands, ramp, FEATURES, OUTPUT), 1, false, 0};
    time_simulator(bench);
    struct test_task lookup = test_copy(TEST_F16, M, N, FEATURES, OUTPUT);
    test_use_lut(&lookup);
    test_set_reg(&lookup, DPU_BN_CFG, 0x42);
    test_set(&lookup, DPU_BN_MUL_CFG_BN_MUL_OPERAND, rcc_f32_to_f16(20000));
    test_set(&lookup, DPU_OUT_CVT_SHIFT_MINUS_EXP, 10);
    report_one(bench, lookup, "fp16 LUT 512x768");
    lookup = test_copy(TEST_I16, M, N, FEATURES, OUTPUT);
    test_use_lut(&lookup);
    report_one(bench, lookup, "int16 LUT 512x768");
}

static void report_other_tasks(struct bench *bench)
{
    build_matmul(bench, TEST_I8, TEST_I32, M);
    report(bench, "int8 512x3072x768");
    build_matmul(bench, TEST_F16, TEST_F16, 1);
    report(bench, "fp16 1x3072x768");
    build_matmul(bench, TEST_I8, TEST_I32, 1);
    report(bench, "int8 1x3072x768");
    report_epilogues(bench);
    bench->start = (struct rcc_sim_start){0};
    for (int i = 0; i < 1000; i++)
        prepend(bench, test_matmul(TEST_F16, TEST_F16, 4, 32, 16, FEATURES, WEIGHTS, OUTPUT));
    report(bench, "1000 tasks of fp16 4x32x16");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        openblas_set_num_threads((int)strtol(argv[1], NULL, 10));
    int threads = openblas_get_num_threads();
    struct bench bench = {.sim = rcc_sim_create(&(struct rcc_sim_options){.threads = threads}),
                          .space = rcc_sim_space_create()};
    if (!bench.sim || !bench.space || !rcc_sim_map(bench.space, COMMANDS, commands, sizeof commands, false) ||
        !rcc_sim_map(bench.space, FEATURES, features, sizeof features, false) ||
        !rcc_sim_map(bench.space, WEIGHTS, weights, sizeof weights, false) ||
        !rcc_sim_map(bench.space, OUTPUT, output, sizeof output, true))
        return 1;
    printf("threads: %d; OpenBLAS core: %s; best of %d\n", threads, openblas_get_corename(), ROUNDS);
    bool met = compare_with_openblas(&bench);
    report_other_tasks(&bench);
    rcc_sim_space_destroy(bench.space);
    rcc_sim_destroy(bench.sim);
    return !met;
}
