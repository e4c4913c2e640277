#include "tests/support/random_sizes.h"

#include "ir/schedule/cbuf.h"

enum { MAC_BUDGET = 6000000, ELEMENT_BUDGET = 300000, TRIES = 12 };

static int64_t around(struct test_dice *dice, int64_t edge)
{
    return rcc_max(1, rcc_min(edge + test_below(dice, 3) - 1, TEST_LARGEST_DIM));
}

static int64_t draw_small(struct test_dice *dice)
{
    static const int64_t units[] = {16, 32, 32, 64};
    if (test_one_in(dice, 4))
        return 1 + test_below(dice, 40);
    int64_t unit = TEST_PICK(dice, units);
    return around(dice, unit * (1 + test_below(dice, 4)));
}

static int64_t draw_rows(struct test_dice *dice, enum rcc_dtype dtype, int64_t k)
{
    static const int64_t edges[] = {1, 4, 4, 12, 12, 256, 512, 544, 704, 1020, 2040};
    if (test_one_in(dice, 4))
        return draw_small(dice);
    if (!k || test_one_in(dice, 2))
        return around(dice, TEST_PICK(dice, edges));
    int64_t entries = rcc_line_entries(dtype == RCC_F32 ? RCC_F16 : dtype, 1, rcc_round_up(k, RCC_K_BLOCK));
    return around(dice, RCC_BANK_ENTRIES * (1 + test_below(dice, RCC_CBUF_BANKS - 1)) / entries);
}

static int64_t draw_depth(struct test_dice *dice)
{
    static const int64_t edges[] = {384, 512, 1024, 2048, 4096, 8192, RCC_MAX_TASK_K, TEST_LARGEST_DIM};
    switch (test_below(dice, 8)) {
    case 0:
        return 1 + test_below(dice, TEST_LARGEST_DIM);
    case 1:
        return around(dice, 1024 * (1 + test_below(dice, RCC_CBUF_BANKS)));
    case 2:
    case 3:
    case 4:
        return around(dice, TEST_PICK(dice, edges));
    default:
        return draw_small(dice);
    }
}

static int64_t draw_columns(struct test_dice *dice)
{
    static const int64_t edges[] = {128, 256, 384, 2048, 4096, 8192, TEST_LARGEST_DIM};
    if (test_one_in(dice, 10))
        return 1 + test_below(dice, TEST_LARGEST_DIM);
    return test_one_in(dice, 2) ? around(dice, TEST_PICK(dice, edges)) : draw_small(dice);
}

static bool is_affordable(struct test_sizes s, double scale)
{
    int64_t m = rcc_max(s.m, 1), k = rcc_max(s.k, 1), n = rcc_max(s.n, 1);
    return (double)(m * k * n) <= MAC_BUDGET * scale &&
           (double)(m * k + k * n + 2 * m * n) <= ELEMENT_BUDGET * scale;
}

struct test_sizes test_draw_sizes(struct test_dice *dice, enum rcc_dtype dtype, struct test_sizes given,
                                  double scale)
{
    /* The size that is drawn first has the whole budget, so each takes its turn at that. */
    int64_t *axes[] = {&given.k, &given.m, &given.n};
    int64_t first = test_below(dice, 3);
    for (int64_t i = 0; i < 3; i++) {
        int64_t *size = axes[(first + i) % 3];
        for (int tries = 0; !*size; tries++) {
            *size = tries >= TRIES     ? 1 + test_below(dice, 8)
                    : size == &given.m ? draw_rows(dice, dtype, given.k)
                    : size == &given.k ? draw_depth(dice)
                                       : draw_columns(dice);
            if (tries < TRIES && !is_affordable(given, scale))
                *size = 0;
        }
    }
    return given;
}
