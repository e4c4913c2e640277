/* Address spaces, and the life of a buffer. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/internal.h"

#define SPACE_BYTES (UINT64_C(1) << 32)

struct rcc_virtual_space {
    struct rcc_sim_space *sim;
    struct rcc_virtual_buffer *buffers;
    /* NULL, or the device's copies at their addresses, so that a tensor may lie across adjoining buffers. */
    uint8_t *window;
    bool from_top;
    int references;
};

struct rcc_virtual_space *rcc_virtual_space_create(bool from_top)
{
    struct rcc_virtual_space *space = malloc(sizeof *space);
    struct rcc_sim_space *sim = space ? rcc_sim_space_create() : NULL;
    if (!sim) {
        free(space);
        return NULL;
    }
    *space = (struct rcc_virtual_space){.sim = sim, .from_top = from_top, .references = 1};
    return space;
}

static void *reserve(void *address, uint64_t size)
{
    void *memory = mmap(address, size, PROT_NONE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0), -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

bool rcc_virtual_space_join_buffers(struct rcc_virtual_space *space)
{
    if (getpagesize() != RCC_VIRTUAL_PAGE)
        return true;
    space->window = reserve(NULL, SPACE_BYTES);
    rcc_sim_join_mappings(space->sim);
    return space->window;
}

void rcc_virtual_space_release(struct rcc_virtual_space *space)
{
    if (--space->references > 0)
        return;
    rcc_sim_space_destroy(space->sim);
    if (space->window)
        munmap(space->window, SPACE_BYTES);
    free(space);
}

struct rcc_sim_space *rcc_virtual_sim_space(const struct rcc_virtual_space *space)
{
    return space->sim;
}

/* Turns an address into a distance from the end at which the space starts, and back. */
static uint64_t mirror(const struct rcc_virtual_space *space, uint64_t place, uint64_t size)
{
    return space->from_top ? SPACE_BYTES - place - size : place;
}

/* The first distance from `from` on at which the buffer may lie; SPACE_BYTES if there is none. */
static uint64_t align_place(const struct rcc_virtual_buffer *buffer, uint64_t from)
{
    if (!buffer->is_size_aligned || from + buffer->size > SPACE_BYTES)
        return from;
    uint64_t alignment = RCC_VIRTUAL_PAGE;
    while (alignment < buffer->size)
        alignment *= 2;
    uint64_t address = mirror(buffer->space, from, buffer->size) / alignment * alignment;
    return address ? mirror(buffer->space, address, buffer->size) : SPACE_BYTES;
}

/* Gives the buffer the first gap that holds it. Returns its place in the list, or NULL. */
static struct rcc_virtual_buffer **find_gap(struct rcc_virtual_buffer *buffer)
{
    struct rcc_virtual_space *space = buffer->space;
    struct rcc_virtual_buffer **link = &space->buffers;
    uint64_t place = align_place(buffer, 0);
    for (; *link; link = &(*link)->next) {
        uint64_t taken_from = mirror(space, (*link)->iova, (*link)->size);
        if (place + buffer->size <= taken_from)
            break;
        place = align_place(buffer, taken_from + (*link)->size);
    }
    if (place + buffer->size > SPACE_BYTES)
        return NULL;
    buffer->iova = (uint32_t)mirror(space, place, buffer->size);
    return link;
}

/* Anywhere, if `address` is NULL. */
static void *map_pages(void *address, uint64_t size, int flags, int descriptor, uint64_t offset)
{
    void *memory = mmap(address, size, PROT_READ | PROT_WRITE,
                        flags | MAP_NORESERVE | (address ? MAP_FIXED : 0), descriptor, (off_t)offset);
    return memory == MAP_FAILED ? NULL : memory;
}

static size_t hash_bytes(const struct rcc_virtual_buffer *buffer)
{
    return buffer->size / RCC_VIRTUAL_LINE * sizeof *buffer->line_hashes;
}

static bool map_copies(struct rcc_virtual_buffer *buffer, int descriptor, uint64_t offset)
{
    buffer->cpu = buffer->device = map_pages(NULL, buffer->size, MAP_SHARED, descriptor, offset);
    if (!buffer->cpu || buffer->caching == RCC_VIRTUAL_UNCACHED)
        return buffer->cpu;
    uint8_t *place = buffer->space->window ? buffer->space->window + buffer->iova : NULL;
    buffer->device = rcc_virtual_shares_pages(buffer)
                         ? map_pages(place, buffer->size, MAP_PRIVATE, descriptor, offset)
                         : map_pages(place, buffer->size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    buffer->line_hashes = map_pages(NULL, hash_bytes(buffer), MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return buffer->device && buffer->line_hashes;
}

static void free_with_copies(struct rcc_virtual_buffer *buffer)
{
    if (buffer->line_hashes)
        munmap(buffer->line_hashes, hash_bytes(buffer));
    bool has_own_copy = buffer->device && buffer->device != buffer->cpu;
    if (has_own_copy && buffer->space->window)
        reserve(buffer->device, buffer->size);
    else if (has_own_copy)
        munmap(buffer->device, buffer->size);
    if (buffer->cpu && !buffer->is_import)
        madvise(buffer->cpu, buffer->size, MADV_REMOVE);
    if (buffer->cpu)
        munmap(buffer->cpu, buffer->size);
    free(buffer);
}

static void give_handle(struct rcc_virtual_file *file, struct rcc_virtual_buffer *buffer)
{
    size_t handle = 1, old_capacity = file->handle_capacity;
    while (handle < old_capacity && file->handles[handle])
        handle++;
    file->handles = rcc_virtual_grow(file->handles, handle, &file->handle_capacity, sizeof *file->handles);
    memset(file->handles + old_capacity, 0, (file->handle_capacity - old_capacity) * sizeof *file->handles);
    file->handles[handle] = buffer;
    buffer->handle = (uint32_t)handle;
}

/* The pages come from `descriptor` for an import, and otherwise from the end of the file's store. */
static int add_buffer(struct rcc_virtual_file *file, struct rcc_virtual_buffer wanted, int descriptor,
                      struct rcc_virtual_buffer **out_buffer)
{
    static uint64_t serial;
    int64_t cap = rcc_virtual_settings()->memory;
    if (wanted.size > SPACE_BYTES)
        return -ENOSPC;
    wanted.size = (uint64_t)rcc_round_up((int64_t)wanted.size, RCC_VIRTUAL_PAGE);
    wanted.map_offset = file->store_end;
    struct rcc_virtual_buffer **link = find_gap(&wanted);
    if (!link)
        return -ENOSPC;
    /* The host's pages may be larger than the board's. */
    uint64_t store_end = (uint64_t)rcc_round_up((int64_t)(file->store_end + wanted.size), getpagesize());
    if ((cap && rcc_virtual_counts.bytes + (int64_t)wanted.size > cap) ||
        ftruncate(file->store, (off_t)store_end))
        return -ENOMEM;
    struct rcc_virtual_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return -ENOMEM;
    *buffer = wanted;
    if (!map_copies(buffer, descriptor, buffer->is_import ? 0 : buffer->map_offset) ||
        !rcc_sim_map(buffer->space->sim, buffer->iova, buffer->device, buffer->size, true)) {
        free_with_copies(buffer);
        return -ENOMEM;
    }
    file->store_end = store_end;
    give_handle(file, buffer);
    buffer->serial = ++serial;
    buffer->references = 1;
    buffer->next = *link;
    *link = *out_buffer = buffer;
    buffer->space->references++;
    rcc_virtual_counts.buffers++;
    rcc_virtual_counts.bytes += (int64_t)buffer->size;
    return 0;
}

int rcc_virtual_buffer_create(struct rcc_virtual_file *file, struct rcc_virtual_space *space, uint64_t size,
                              bool is_size_aligned, enum rcc_virtual_caching caching,
                              struct rcc_virtual_buffer **out_buffer)
{
    struct rcc_virtual_buffer wanted = {
        .size = size, .space = space, .caching = caching, .is_size_aligned = is_size_aligned};
    return add_buffer(file, wanted, file->store, out_buffer);
}

int rcc_virtual_buffer_import(struct rcc_virtual_file *file, struct rcc_virtual_space *space, int descriptor,
                              uint64_t size, struct rcc_virtual_buffer **out_buffer)
{
    struct rcc_virtual_buffer wanted = {.size = size, .space = space, .is_import = true};
    return add_buffer(file, wanted, descriptor, out_buffer);
}

void rcc_virtual_buffer_hold(struct rcc_virtual_buffer *buffer)
{
    buffer->references++;
}

void rcc_virtual_buffer_release(struct rcc_virtual_buffer *buffer)
{
    if (--buffer->references > 0)
        return;
    rcc_virtual_forget_buffer(buffer);
    struct rcc_virtual_buffer **link = &buffer->space->buffers;
    while (*link != buffer)
        link = &(*link)->next;
    *link = buffer->next;
    rcc_sim_unmap(buffer->space->sim, buffer->iova);
    rcc_virtual_counts.buffers--;
    rcc_virtual_counts.bytes -= (int64_t)buffer->size;
    struct rcc_virtual_space *space = buffer->space;
    free_with_copies(buffer);
    rcc_virtual_space_release(space);
}

struct rcc_virtual_buffer *rcc_virtual_buffer_of(const struct rcc_virtual_file *file, uint32_t handle)
{
    return handle < file->handle_capacity ? file->handles[handle] : NULL;
}

struct rcc_virtual_buffer *rcc_virtual_buffer_at(const struct rcc_virtual_space *space, uint64_t iova)
{
    struct rcc_virtual_buffer *buffer = space->buffers;
    while (buffer && iova - buffer->iova >= buffer->size)
        buffer = buffer->next;
    return buffer;
}

struct rcc_virtual_buffer *rcc_virtual_buffer_by_serial(const struct rcc_virtual_space *space,
                                                        uint64_t serial)
{
    struct rcc_virtual_buffer *buffer = space->buffers;
    while (buffer && buffer->serial != serial)
        buffer = buffer->next;
    return buffer;
}

int rcc_virtual_handle_close(struct rcc_virtual_file *file, uint32_t handle)
{
    struct rcc_virtual_buffer *buffer = rcc_virtual_buffer_of(file, handle);
    if (!buffer)
        return -EINVAL;
    rcc_virtual_check_unused(buffer, 0, (int64_t)buffer->size, "freed");
    file->handles[handle] = NULL;
    buffer->handle = 0;
    rcc_virtual_buffer_release(buffer);
    return 0;
}
