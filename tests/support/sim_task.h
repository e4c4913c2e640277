/* Hand-built tasks for the simulator's tests and benchmark. They owe nothing to the emitter. */
#pragma once

#include "ir/hw/regs.h"

/* Precision codes. */
enum { TEST_I8, TEST_I16, TEST_F16, TEST_BF16, TEST_I32, TEST_F32, TEST_I4, TEST_TF32 };

enum { TEST_TASK_WORDS = RCC_REG_COUNT + RCC_TRAILER_WORDS };

struct test_task {
    uint32_t values[RCC_REG_COUNT];
    bool written[RCC_REG_COUNT];
    uint32_t enable;
};

void test_set_reg(struct test_task *task, enum rcc_reg reg, uint32_t value);
void test_set(struct test_task *task, enum rcc_field field, int64_t value);

int test_type_bits(int type);
/* The index of the weight B[k][n] in a task of depth `depth`. */
int64_t test_weight_index(int type, int depth, int k, int n);

/* Row-major features and output, with as few data banks as hold the features. */
struct test_task test_matmul(int type, int output_type, int m, int k, int n, uint32_t features,
                             uint32_t weights, uint32_t output);
/* A standalone copy of a dense cube that is one line high. */
struct test_task test_copy(int type, int width, int channels, uint32_t input, uint32_t output);
/* Turns a copy into an operation with a second cube. */
void test_add_operand(struct test_task *task, uint32_t ew_cfg, uint32_t operand);

/* Writes the body, without a trailer, and returns its length. */
uint32_t test_task_body(const struct test_task *task, uint64_t *out_words);

/* Sends a task's values through the LUT. */
void test_use_lut(struct test_task *task);
/* Writes a whole task that loads the LUT and copies one atom, and returns its fetch amount. `entry` takes a
 * point from -512 to 512. */
uint32_t test_lut_load(uint64_t *out_words, int (*entry)(int), uint32_t input, uint32_t output);
