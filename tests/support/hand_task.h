/* Single tasks as words, to be altered and shown to the verifier. */
#pragma once

#include "ir/base/numbers.h"
#include "ir/hw/regs.h"
#include "ir/schedule/task.h"
#include "ir/verify/verify.h"

#define RULE(id) (UINT64_C(1) << RCC_RULE_##id)

struct test_words {
    uint64_t items[1280];
    size_t count;
};

enum { TEST_A, TEST_W, TEST_C, TEST_X, TEST_COLUMNS, TEST_BUFFERS };

/* Whole cubes of one type, each at the start of its buffer above, with one data bank. */
struct rcc_task test_cube_task(enum rcc_kind kind, enum rcc_dtype dtype, int64_t m, int64_t k, int64_t n);
/* The same for any geometry. */
struct rcc_task test_map_task(enum rcc_kind kind, enum rcc_dtype dtype, struct rcc_geometry geometry);

struct test_pool {
    bool takes_max;
    int64_t lines[RCC_MAP_AXES];
    struct rcc_window window;
};

struct rcc_task test_pool_task(enum rcc_dtype dtype, int64_t channels, const struct test_pool *pool);

struct rcc_task test_flat_matmul(enum rcc_dtype in, int64_t m, int64_t k, int64_t n);

/* With the trailer of a last task, and 0 in each address. */
struct test_words test_emit_words(const struct rcc_task *task);

/* These change every word that writes the register, and fail the test if none does. */
void test_set_bits(uint64_t *words, size_t count, enum rcc_reg reg, uint32_t mask, uint32_t bits);
void test_set_field(uint64_t *words, size_t count, enum rcc_field field, int64_t value);

struct rcc_verdict test_verify_words(const struct test_words *words);
