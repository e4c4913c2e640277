/* Seeded choices, and matmul sizes on both sides of the boundaries of tiles and CBUF banks. */
#pragma once

#include "ir/base/dtype.h"
#include "ir/base/numbers.h"

enum { TEST_LARGEST_DIM = 20000 };

struct test_dice {
    uint64_t seed, throws;
};

/* From 0 to count - 1. */
static inline int64_t test_below(struct test_dice *dice, int64_t count)
{
    return (int64_t)(rcc_random_at(dice->seed, dice->throws++) % (uint64_t)count);
}

static inline bool test_one_in(struct test_dice *dice, int64_t count)
{
    return test_below(dice, count) == 0;
}

#define TEST_PICK(dice, array) ((array)[test_below(dice, RCC_COUNT(array))])

struct test_sizes {
    int64_t m, k, n;
};

/* Draws each size that is 0. Together they keep within a budget of work that `scale` multiplies, unless the
 * given ones are beyond it already. */
struct test_sizes test_draw_sizes(struct test_dice *dice, enum rcc_dtype dtype, struct test_sizes given,
                                  double scale);
