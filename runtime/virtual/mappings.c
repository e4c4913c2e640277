/* The program's mappings of buffers. Each keeps its buffer alive. */
#include <pthread.h>
#include <stdatomic.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/internal.h"

struct mapping {
    uintptr_t first, end;
    struct rcc_virtual_buffer *buffer;
};

/* A change needs both this and the main lock, so that unmapping other memory never waits for a job. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct mapping *mappings;
static _Atomic size_t count;
static size_t capacity;

void rcc_virtual_forget_mappings(void)
{
    list_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    count = 0;
}

static uintptr_t end_of(const void *address, size_t size)
{
    return (uintptr_t)address + (uintptr_t)rcc_round_up((int64_t)size, RCC_VIRTUAL_PAGE);
}

static void add(struct mapping mapping)
{
    if (mapping.first >= mapping.end)
        return;
    rcc_virtual_buffer_hold(mapping.buffer);
    rcc_virtual_counts.mappings++;
    pthread_mutex_lock(&list_lock);
    mappings = rcc_virtual_grow(mappings, count, &capacity, sizeof *mappings);
    mappings[count++] = mapping;
    pthread_mutex_unlock(&list_lock);
}

void rcc_virtual_add_mapping(struct rcc_virtual_buffer *buffer, const void *address, size_t size)
{
    add((struct mapping){(uintptr_t)address, end_of(address, size), buffer});
}

/* Whether a mapping overlaps the range. With `out_taken`, it leaves the list. */
static bool find(uintptr_t first, uintptr_t end, struct mapping *out_taken)
{
    pthread_mutex_lock(&list_lock);
    size_t at = 0, total = count;
    while (at < total && (mappings[at].end <= first || mappings[at].first >= end))
        at++;
    if (at < total && out_taken) {
        *out_taken = mappings[at];
        mappings[at] = mappings[--count];
    }
    pthread_mutex_unlock(&list_lock);
    return at < total;
}

void rcc_virtual_unmapped(const void *address, size_t size)
{
    uintptr_t first = (uintptr_t)address, end = end_of(address, size);
    if (count == 0 || size == 0 || first % RCC_VIRTUAL_PAGE || !find(first, end, NULL))
        return;
    rcc_virtual_lock();
    for (struct mapping old; find(first, end, &old);) {
        rcc_virtual_check_unused(old.buffer, 0, (int64_t)old.buffer->size, "unmapped");
        add((struct mapping){old.first, first, old.buffer});
        add((struct mapping){end, old.end, old.buffer});
        rcc_virtual_counts.mappings--;
        rcc_virtual_buffer_release(old.buffer);
    }
    rcc_virtual_unlock();
}
