#include "compiler/plan/packing.h"

#include <stdbool.h>
#include <stdlib.h>

#include "ir/base/map.h"
#include "ir/base/numbers.h"

/* Placing the largest first packs best, but looks at every pair that is alive together. */
enum { MAX_MEETINGS_PER_ITEM = 128 };

struct item {
    struct rcc_lifetime *lifetime;
    size_t order; /* breaks ties, so that any qsort gives the same result */
    bool is_placed;
    RCC_VEC(struct item *) neighbours;
};

typedef RCC_VEC(struct item *) item_list;

#define COMPARE_BY(name, key)                                                                  \
    static int name(const void *left, const void *right)                                       \
    {                                                                                          \
        const struct item *a = *(struct item *const *)left, *b = *(struct item *const *)right; \
        int64_t difference = key;                                                              \
        return difference ? (difference > 0) - (difference < 0)                                \
                          : (a->order > b->order) - (a->order < b->order);                     \
    }

COMPARE_BY(by_first, (int64_t)a->lifetime->first - (int64_t)b->lifetime->first)
COMPARE_BY(by_last, (int64_t)a->lifetime->last - (int64_t)b->lifetime->last)
COMPARE_BY(by_falling_size, b->lifetime->size - a->lifetime->size)
COMPARE_BY(by_offset, a->lifetime->offset - b->lifetime->offset)

static struct item **sorted(struct rcc_arena *arena, struct item *items, size_t count,
                            int (*compare)(const void *, const void *))
{
    struct item **list = RCC_NEW_ARRAY(arena, struct item *, count);
    for (size_t i = 0; i < count; i++)
        list[i] = &items[i];
    qsort(list, count, sizeof(struct item *), compare);
    return list;
}

static void find_neighbours(struct rcc_arena *arena, struct item **births, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count && births[j]->lifetime->first <= births[i]->lifetime->last; j++) {
            RCC_PUSH(arena, &births[i]->neighbours, births[j]);
            RCC_PUSH(arena, &births[j]->neighbours, births[i]);
        }
    }
}

static void place_in_lowest_gap(struct item *item)
{
    if (item->neighbours.count)
        qsort(item->neighbours.items, item->neighbours.count, sizeof(struct item *), by_offset);
    int64_t offset = 0;
    for (size_t i = 0; i < item->neighbours.count; i++) {
        const struct item *other = item->neighbours.items[i];
        if (other->is_placed && other->lifetime->offset < offset + item->lifetime->size)
            offset = rcc_max(offset, other->lifetime->offset + other->lifetime->size);
    }
    item->lifetime->offset = offset;
    item->is_placed = true;
}

/* With very many alive at once, an item takes the place of a dead one of its own size, or new bytes. */
static void place_by_size(struct rcc_arena *arena, struct item **births, struct item **deaths, size_t count)
{
    struct rcc_map free_lists = {0};
    int64_t end = 0;
    for (size_t born = 0, dead = 0; born < count; born++) {
        struct rcc_lifetime *lifetime = births[born]->lifetime;
        for (; deaths[dead]->lifetime->last < lifetime->first; dead++)
            RCC_PUSH(arena,
                     (item_list *)rcc_map_get(&free_lists, &deaths[dead]->lifetime->size, sizeof(int64_t)),
                     deaths[dead]);
        item_list *list = rcc_map_get(&free_lists, &lifetime->size, sizeof(int64_t));
        if (!list)
            rcc_map_put(arena, &free_lists, &lifetime->size, sizeof(int64_t),
                        list = RCC_NEW(arena, item_list));
        lifetime->offset = list->count ? list->items[--list->count]->lifetime->offset : end;
        end = rcc_max(end, lifetime->offset + lifetime->size);
    }
}

struct rcc_packing rcc_pack_lifetimes(struct rcc_arena *arena, struct rcc_lifetime *const *items,
                                      size_t count)
{
    struct item *all = RCC_NEW_ARRAY(arena, struct item, count);
    for (size_t i = 0; i < count; i++)
        all[i] = (struct item){.lifetime = items[i], .order = i};
    struct item **births = sorted(arena, all, count, by_first), **deaths = sorted(arena, all, count, by_last);

    struct rcc_packing packing = {0};
    size_t meetings = 0;
    int64_t live = 0;
    for (size_t born = 0, dead = 0; born < count; born++) {
        for (; deaths[dead]->lifetime->last < births[born]->lifetime->first; dead++)
            live -= deaths[dead]->lifetime->size;
        live += births[born]->lifetime->size;
        meetings += born - dead;
        packing.peak_live = rcc_max(packing.peak_live, live);
    }
    if (meetings > count * MAX_MEETINGS_PER_ITEM) {
        place_by_size(arena, births, deaths, count);
    } else {
        find_neighbours(arena, births, count);
        struct item **largest = sorted(arena, all, count, by_falling_size);
        for (size_t i = 0; i < count; i++)
            place_in_lowest_gap(largest[i]);
    }
    for (size_t i = 0; i < count; i++)
        packing.size = rcc_max(packing.size, items[i]->offset + items[i]->size);
    return packing;
}
