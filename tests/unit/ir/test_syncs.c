#include "ir/base/numbers.h"
#include "ir/bundle/syncs.h"
#include "tests/support/support.h"

enum { TO_HOST = 1 << RCC_HOST, BOTH = RCC_WRITE_BACK | RCC_INVALIDATE, MIB = 1 << 20 };

static void assert_syncs(const struct rcc_transfer *transfers, size_t count, const struct rcc_sync *expected,
                         size_t calls)
{
    struct rcc_sync_walk walk = rcc_walk_syncs(transfers, count);
    struct rcc_sync sync;
    for (size_t i = 0; i < calls; i++) {
        assert_true(rcc_next_sync(&walk, &sync));
        assert_memory_equal(&sync, &expected[i], sizeof sync);
    }
    assert_false(rcc_next_sync(&walk, &sync));
    assert_int_equal(rcc_count_syncs(transfers, count).calls, calls);
}

static void interleaved_tiles_are_one_invalidation(void **state)
{
    (void)state;
    struct rcc_transfer tiles[RCC_CORES];
    for (uint32_t core = 0; core < RCC_CORES; core++)
        tiles[core] = (struct rcc_transfer){{4, 0, 256 - 128 * core, 128, 1000, 384}, core, TO_HOST};
    assert_syncs(tiles, RCC_CORES, &(struct rcc_sync){4, RCC_INVALIDATE, 0, 384000}, 1);
    assert_int_equal(rcc_count_syncs(tiles, RCC_CORES).bytes, 384000);
    /* Without the middle tile there are gaps, which may be dirty. */
    tiles[1].to = 1;
    assert_syncs(tiles, RCC_CORES, &(struct rcc_sync){4, BOTH, 0, 384000}, 1);
    assert_int_equal(rcc_count_syncs(tiles, RCC_CORES).bytes, 2 * 384000);
}

static void what_costs_more_joined_stays_apart(void **state)
{
    (void)state;
    const struct rcc_transfer transfers[] = {{{4, 0, 0, 64, 2, MIB}, RCC_HOST, 1},
                                             {{4, 0, MIB + 64, MIB, 1, MIB}, 0, TO_HOST},
                                             {{3, 0, 0, 64, 2, 4096}, RCC_HOST, 0}};
    const struct rcc_sync expected[] = {{3, RCC_WRITE_BACK, 0, 4160},
                                        {4, RCC_WRITE_BACK, 0, 64},
                                        {4, RCC_WRITE_BACK, MIB, MIB + 64},
                                        {4, RCC_INVALIDATE, MIB + 64, 2 * MIB + 64}};
    assert_syncs(transfers, RCC_COUNT(transfers), expected, RCC_COUNT(expected));
}

enum { BUFFERS = 2, UNITS = 256, MOST_TRANSFERS = 8 };

/* The actions that each unit of bytes needs, or gets. */
struct actions {
    uint8_t of[BUFFERS][UNITS];
};

static int64_t draw(uint64_t *draws, int64_t count)
{
    return (int64_t)(rcc_random_at(1, (*draws)++) % (uint64_t)count);
}

static struct rcc_transfer random_transfer(uint64_t *draws, int64_t unit, struct actions *needed)
{
    int64_t length = 1 + draw(draws, 8), count = 1 + draw(draws, 8), stride = 1 + draw(draws, 24);
    int64_t offset = draw(draws, UNITS - (count - 1) * stride - length + 1);
    uint32_t buffer = (uint32_t)draw(draws, BUFFERS), from = (uint32_t)draw(draws, RCC_HOST + 1);
    uint32_t to = (uint32_t)draw(draws, 2 * TO_HOST) & ~(1U << from);
    for (int64_t i = 0; i < count * length; i++)
        needed->of[buffer][offset + i / length * stride + i % length] |= from == RCC_HOST ? RCC_WRITE_BACK
                                                                         : to & TO_HOST   ? RCC_INVALIDATE
                                                                                          : 0;
    return (struct rcc_transfer){{buffer, 0, offset * unit, length * unit, count, stride * unit}, from, to};
}

static void syncs_do_what_is_needed_and_drop_nothing_else(void **state)
{
    (void)state;
    uint64_t draws = 0;
    for (int trial = 0; trial < 5000; trial++) {
        int64_t unit = RCC_LINE_BYTES << draw(&draws, 10);
        size_t count = (size_t)draw(&draws, MOST_TRANSFERS + 1);
        struct rcc_transfer transfers[MOST_TRANSFERS];
        struct actions needed = {0}, got = {0};
        for (size_t i = 0; i < count; i++)
            transfers[i] = random_transfer(&draws, unit, &needed);
        struct rcc_sync_walk walk = rcc_walk_syncs(transfers, count);
        for (struct rcc_sync sync; rcc_next_sync(&walk, &sync);) {
            assert_in_range(sync.end, sync.begin + 1, UNITS * unit);
            for (int64_t at = sync.begin / unit; at < sync.end / unit; at++) {
                assert_int_equal(got.of[sync.buffer][at], 0);
                got.of[sync.buffer][at] = (uint8_t)sync.actions;
            }
        }
        for (int i = 0; i < BUFFERS * UNITS; i++) {
            uint8_t need = needed.of[i / UNITS][i % UNITS], done = got.of[i / UNITS][i % UNITS];
            assert_int_equal(done & need, need);
            assert_true(done != RCC_INVALIDATE || need == RCC_INVALIDATE);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interleaved_tiles_are_one_invalidation),
        cmocka_unit_test(what_costs_more_joined_stays_apart),
        cmocka_unit_test(syncs_do_what_is_needed_and_drop_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
