/* A set of ranges that may overlap, searched in logarithmic time. A zeroed struct is empty. */
#pragma once

#include <stdint.h>

#include "ir/base/arena.h"

/* [low, high) belongs to `owner`. The rest is the set's own. */
struct rcc_owned_range {
    int64_t low, high;
    size_t owner;
    uint64_t priority;
    int64_t highest; /* in its subtree */
    struct rcc_owned_range *left, *right;
};

struct rcc_range_set {
    struct rcc_owned_range *root;
    uint64_t added;
};

typedef RCC_VEC(struct rcc_owned_range *) rcc_range_list;

void rcc_range_set_add(struct rcc_arena *arena, struct rcc_range_set *set, int64_t low, int64_t high,
                       size_t owner);
void rcc_range_set_remove(struct rcc_range_set *set, const struct rcc_owned_range *removed);

/* Replaces the items of `found` with the ranges that overlap [low, high), lowest first. */
void rcc_range_set_find(struct rcc_arena *arena, const struct rcc_range_set *set, int64_t low, int64_t high,
                        rcc_range_list *found);
