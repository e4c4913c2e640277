#include "tests/support/support.h"

#include "compiler/plan/packing.h"
#include "ir/base/numbers.h"

static struct rcc_packing pack_random(uint64_t seed, size_t count, size_t longest_life)
{
    struct rcc_arena arena = {0};
    struct rcc_lifetime **items = RCC_NEW_ARRAY(&arena, struct rcc_lifetime *, count);
    for (size_t i = 0; i < count; i++) {
        items[i] = RCC_NEW(&arena, struct rcc_lifetime);
        items[i]->size = 64 * (int64_t)(1 + rcc_random_at(seed, 3 * i) % 8);
        items[i]->first = rcc_random_at(seed, 3 * i + 1) % count;
        items[i]->last = items[i]->first + rcc_random_at(seed, 3 * i + 2) % longest_life;
    }
    struct rcc_packing packing = rcc_pack_lifetimes(&arena, items, count);
    for (size_t i = 0; i < count; i++) {
        const struct rcc_lifetime *a = items[i];
        assert_true(a->offset >= 0 && a->offset + a->size <= packing.size);
        for (size_t j = 0; j < i; j++) {
            const struct rcc_lifetime *b = items[j];
            if (a->first <= b->last && b->first <= a->last)
                assert_true(a->offset + a->size <= b->offset || b->offset + b->size <= a->offset);
        }
    }
    rcc_arena_free(&arena);
    return packing;
}

static void short_lives_pack_near_their_peak(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct rcc_packing packing = pack_random(seed, 300, 12);
        assert_in_range(packing.size, packing.peak_live, packing.peak_live * 5 / 4);
    }
}

static void crowds_still_reuse_bytes(void **state)
{
    (void)state;
    struct rcc_packing packing = pack_random(1, 3000, 900);
    assert_in_range(packing.size, packing.peak_live, packing.peak_live * 3 / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(short_lives_pack_near_their_peak),
        cmocka_unit_test(crowds_still_reuse_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
