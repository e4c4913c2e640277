#include "runtime/sim/space.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct mapping {
    int64_t first, end;
    uint8_t *memory;
    bool writable;
};

struct rcc_sim_space {
    pthread_rwlock_t lock;
    struct mapping *mappings; /* in address order */
    size_t count, capacity;
    bool joins_mappings;
};

struct rcc_sim_space *rcc_sim_space_create(void)
{
    struct rcc_sim_space *space = calloc(1, sizeof *space);
    if (space && pthread_rwlock_init(&space->lock, NULL) != 0) {
        free(space);
        return NULL;
    }
    return space;
}

void rcc_sim_space_destroy(struct rcc_sim_space *space)
{
    if (!space)
        return;
    pthread_rwlock_destroy(&space->lock);
    free(space->mappings);
    free(space);
}

void rcc_sim_join_mappings(struct rcc_sim_space *space)
{
    space->joins_mappings = true;
}

static size_t first_ending_after(const struct rcc_sim_space *space, int64_t address)
{
    size_t low = 0, high = space->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (space->mappings[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool insert(struct rcc_sim_space *space, struct mapping mapping)
{
    size_t at = first_ending_after(space, mapping.first);
    if (at < space->count && space->mappings[at].first < mapping.end)
        return false;
    if (space->count == space->capacity) {
        size_t capacity = 2 * space->capacity + 16;
        struct mapping *grown = realloc(space->mappings, capacity * sizeof *grown);
        if (!grown)
            return false;
        space->mappings = grown;
        space->capacity = capacity;
    }
    memmove(&space->mappings[at + 1], &space->mappings[at], (space->count - at) * sizeof mapping);
    space->mappings[at] = mapping;
    space->count++;
    return true;
}

bool rcc_sim_map(struct rcc_sim_space *space, uint32_t iova, void *memory, size_t size, bool writable)
{
    if (size == 0 || size > (UINT64_C(1) << 32) - iova)
        return false;
    pthread_rwlock_wrlock(&space->lock);
    bool inserted = insert(space, (struct mapping){iova, iova + (int64_t)size, memory, writable});
    pthread_rwlock_unlock(&space->lock);
    return inserted;
}

bool rcc_sim_unmap(struct rcc_sim_space *space, uint32_t iova)
{
    pthread_rwlock_wrlock(&space->lock);
    size_t at = first_ending_after(space, iova);
    bool found = at < space->count && space->mappings[at].first == iova;
    if (found) {
        space->count--;
        memmove(&space->mappings[at], &space->mappings[at + 1], (space->count - at) * sizeof(struct mapping));
    }
    pthread_rwlock_unlock(&space->lock);
    return found;
}

void rcc_sim_space_hold(struct rcc_sim_space *space)
{
    pthread_rwlock_rdlock(&space->lock);
}

void rcc_sim_space_release(struct rcc_sim_space *space)
{
    pthread_rwlock_unlock(&space->lock);
}

static bool continues(const struct mapping *mapping, const struct mapping *next)
{
    return next->first == mapping->end && next->memory == mapping->memory + (mapping->end - mapping->first) &&
           next->writable == mapping->writable;
}

uint8_t *rcc_sim_space_find(const struct rcc_sim_space *space, int64_t first, int64_t end, bool write)
{
    size_t at = first_ending_after(space, first);
    if (at == space->count)
        return NULL;
    const struct mapping *mapping = &space->mappings[at];
    const struct mapping *last = mapping;
    while (space->joins_mappings && end > last->end && ++at < space->count && continues(last, last + 1))
        last++;
    if (first < mapping->first || end > last->end || (write && !mapping->writable))
        return NULL;
    return mapping->memory + (first - mapping->first);
}
