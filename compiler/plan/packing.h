/* Packs things that each live for an interval of time into as few bytes as it can. */
#pragma once

#include <stdint.h>

#include "ir/base/arena.h"

struct rcc_lifetime {
    int64_t size;
    size_t first, last; /* both inside */
    int64_t offset;     /* the result */
};

struct rcc_packing {
    int64_t size, peak_live;
};

/* Leaves: items whose intervals meet have no byte in common. */
struct rcc_packing rcc_pack_lifetimes(struct rcc_arena *arena, struct rcc_lifetime *const *items,
                                      size_t count);
