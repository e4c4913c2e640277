#include "ir/base/map.h"

#include <stdint.h>
#include <string.h>

#include "ir/base/hash.h"

struct rcc_map_slot {
    const void *key;
    size_t key_bytes;
    uint64_t hash;
    void *value;
};

static struct rcc_map_slot *find_slot(const struct rcc_map *map, const void *key, size_t bytes, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct rcc_map_slot *slot = &map->slots[i & (map->capacity - 1)];
        if (!slot->key || (slot->hash == hash && slot->key_bytes == bytes && !memcmp(slot->key, key, bytes)))
            return slot;
    }
}

void *rcc_map_get(const struct rcc_map *map, const void *key, size_t key_bytes)
{
    return map->count ? find_slot(map, key, key_bytes, rcc_hash(key, key_bytes))->value : NULL;
}

static void grow(struct rcc_arena *arena, struct rcc_map *map)
{
    struct rcc_map larger = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    larger.slots = RCC_NEW_ARRAY(arena, struct rcc_map_slot, larger.capacity);
    for (size_t i = 0; i < map->capacity; i++) {
        const struct rcc_map_slot *slot = &map->slots[i];
        if (slot->key)
            *find_slot(&larger, slot->key, slot->key_bytes, slot->hash) = *slot;
    }
    *map = larger;
}

void rcc_map_put(struct rcc_arena *arena, struct rcc_map *map, const void *key, size_t key_bytes, void *value)
{
    if (2 * map->count >= map->capacity)
        grow(arena, map);
    uint64_t hash = rcc_hash(key, key_bytes);
    struct rcc_map_slot *slot = find_slot(map, key, key_bytes, hash);
    if (!slot->key) {
        *slot = (struct rcc_map_slot){rcc_copy(arena, key, key_bytes, 1), key_bytes, hash, NULL};
        map->count++;
    }
    slot->value = value;
}
