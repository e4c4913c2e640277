/* Disjoint sets of the numbers below a count. Each set is named by its least member. */
#pragma once

#include "ir/base/arena.h"

struct rcc_sets {
    size_t *parents;
};

static inline struct rcc_sets rcc_sets_new(struct rcc_arena *arena, size_t count)
{
    struct rcc_sets sets = {RCC_NEW_ARRAY(arena, size_t, count)};
    for (size_t i = 0; i < count; i++)
        sets.parents[i] = i;
    return sets;
}

static inline size_t rcc_sets_find(struct rcc_sets *sets, size_t member)
{
    while (sets->parents[member] != member)
        member = sets->parents[member] = sets->parents[sets->parents[member]];
    return member;
}

static inline void rcc_sets_join(struct rcc_sets *sets, size_t a, size_t b)
{
    a = rcc_sets_find(sets, a);
    b = rcc_sets_find(sets, b);
    sets->parents[a < b ? b : a] = a < b ? a : b;
}
