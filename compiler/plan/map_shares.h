/* What a core's share of a kernel touches of each map. A box is a struct rcc_share in a map's own images,
 * lines and channels. */
#pragma once

#include "compiler/cost/map_tiling.h"

/* The range that a split cuts. */
static inline struct rcc_range *rcc_split_range(struct rcc_share *share, enum rcc_split split)
{
    return split == RCC_SPLIT_BATCHES ? &share->batches
           : split == RCC_SPLIT_COLS  ? &share->cols
                                      : &share->tiles;
}

static inline int64_t rcc_range_end(struct rcc_range range)
{
    return range.first + range.count;
}

/* The least range that holds both. */
static inline struct rcc_range rcc_range_hull(struct rcc_range a, struct rcc_range b)
{
    if (!a.count || !b.count)
        return a.count ? a : b;
    int64_t first = rcc_min(a.first, b.first);
    return (struct rcc_range){first, rcc_max(rcc_range_end(a), rcc_range_end(b)) - first};
}

/* Through the kernel's a, x or c, in whole surfaces and with all that a task overwrites. */
struct rcc_share rcc_touched_box(const struct rcc_kernel *kernel, const struct rcc_view *view,
                                 const struct rcc_share *share);

/* All that a host kernel may touch through a view of a map, with the spare channels that it clears. */
struct rcc_share rcc_host_box(const struct rcc_host_access *access);

/* False only if the boxes have no cache line in common. */
bool rcc_boxes_meet(const struct rcc_storage *map, const struct rcc_share *a, const struct rcc_share *b);

/* True if cores that write either side of a cut through the kernel's result share no cache line. */
bool rcc_cut_is_clean(const struct rcc_kernel *kernel, enum rcc_split split, int64_t cut);
