#include "compiler/cli/inspect/report_ranges.h"
#include "ir/base/numbers.h"
#include "tests/support/fresh_context.h"
#include "tests/support/support.h"

static void searches_agree_with_a_scan(void **state)
{
    enum { COUNT = 2000 };
    struct rcc_arena *arena = &((struct rcc_ctx *)*state)->arena;
    struct rcc_range_set set = {0};
    rcc_range_list found = {0};
    int64_t lows[COUNT], highs[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        lows[i] = (int64_t)(rcc_random_at(1, i) % 500);
        highs[i] = lows[i] + 1 + (int64_t)(rcc_random_at(2, i) % 40);
        size_t overlapping = 0;
        for (size_t j = 0; j < i; j++)
            overlapping += lows[j] < highs[i] && lows[i] < highs[j];
        rcc_range_set_find(arena, &set, lows[i], highs[i], &found);
        assert_int_equal(found.count, overlapping);
        if (i % 2 && found.count) {
            const struct rcc_owned_range *removed = found.items[i % found.count];
            assert_int_equal(removed->low, lows[removed->owner]);
            highs[removed->owner] = INT64_MIN;
            rcc_range_set_remove(&set, removed);
        }
        rcc_range_set_add(arena, &set, lows[i], highs[i], i);
    }
}

static int depth(const struct rcc_owned_range *tree)
{
    int left = tree ? depth(tree->left) : -1, right = tree ? depth(tree->right) : -1;
    return 1 + (left > right ? left : right);
}

static void rising_and_equal_ranges_stay_shallow(void **state)
{
    struct rcc_ctx *ctx = *state;
    for (int64_t step = 0; step < 2; step++) {
        struct rcc_range_set set = {0};
        for (int64_t i = 0; i < 65536; i++)
            rcc_range_set_add(&ctx->arena, &set, i * step, i * step + 1, 0);
        assert_in_range(depth(set.root), 17, 64);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_CTX(searches_agree_with_a_scan),
        TEST_WITH_CTX(rising_and_equal_ranges_stay_shallow),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
