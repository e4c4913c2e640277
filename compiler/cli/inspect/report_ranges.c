/* A treap: a search tree by `low`, kept shallow by being a heap of random priorities too. */
#include "compiler/cli/inspect/report_ranges.h"

#include <stdbool.h>

#include "ir/base/numbers.h"

typedef struct rcc_owned_range range;

/* Ties are broken by another hash, as by the priority itself they would make a chain. */
static bool comes_before(const range *a, const range *b)
{
    return a->low != b->low ? a->low < b->low : rcc_random_at(0, a->priority) < rcc_random_at(0, b->priority);
}

static range *refreshed(range *tree)
{
    tree->highest = rcc_max(tree->high, rcc_max(tree->left ? tree->left->highest : INT64_MIN,
                                                tree->right ? tree->right->highest : INT64_MIN));
    return tree;
}

/* All of `first` comes before all of `second`. */
static range *join(range *first, range *second)
{
    if (!first || !second)
        return first ? first : second;
    if (first->priority > second->priority) {
        first->right = join(first->right, second);
        return refreshed(first);
    }
    second->left = join(first, second->left);
    return refreshed(second);
}

/* Into what comes before `at` and what comes after it. */
static void split(range *tree, const range *at, range **out_before, range **out_after)
{
    if (!tree || tree == at) {
        *out_before = tree ? tree->left : NULL;
        *out_after = tree ? tree->right : NULL;
    } else if (comes_before(tree, at)) {
        split(tree->right, at, &tree->right, out_after);
        *out_before = refreshed(tree);
    } else {
        split(tree->left, at, out_before, &tree->left);
        *out_after = refreshed(tree);
    }
}

void rcc_range_set_add(struct rcc_arena *arena, struct rcc_range_set *set, int64_t low, int64_t high,
                       size_t owner)
{
    range *added = RCC_NEW(arena, range), *before, *after;
    *added = (range){low, high, owner, .priority = rcc_random_at(0, set->added++), .highest = high};
    split(set->root, added, &before, &after);
    set->root = join(join(before, added), after);
}

void rcc_range_set_remove(struct rcc_range_set *set, const struct rcc_owned_range *removed)
{
    range *before, *after;
    split(set->root, removed, &before, &after);
    set->root = join(before, after);
}

static void collect(struct rcc_arena *arena, range *tree, int64_t low, int64_t high, rcc_range_list *found)
{
    if (!tree || tree->highest <= low)
        return;
    collect(arena, tree->left, low, high, found);
    if (tree->low >= high)
        return;
    if (tree->high > low)
        RCC_PUSH(arena, found, tree);
    collect(arena, tree->right, low, high, found);
}

void rcc_range_set_find(struct rcc_arena *arena, const struct rcc_range_set *set, int64_t low, int64_t high,
                        rcc_range_list *found)
{
    found->count = 0;
    collect(arena, set->root, low, high, found);
}
