/* A hash table from bytes to pointers, in an arena. A zeroed struct is empty. */
#pragma once

#include "ir/base/arena.h"

struct rcc_map {
    struct rcc_map_slot *slots;
    size_t count, capacity;
};

/* NULL if the key is absent. */
void *rcc_map_get(const struct rcc_map *map, const void *key, size_t key_bytes);

/* Adds or replaces. The key is copied. */
void rcc_map_put(struct rcc_arena *arena, struct rcc_map *map, const void *key, size_t key_bytes,
                 void *value);
