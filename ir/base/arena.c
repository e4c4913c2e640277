#include "ir/base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __has_feature
#define HAS_FEATURE(name) __has_feature(name)
#else
#define HAS_FEATURE(name) 0
#endif

/* Under AddressSanitizer each allocation is a block of its own, so that overruns are seen. gcc announces it
 * with a macro, and clang as a feature. */
#if defined(__SANITIZE_ADDRESS__) || HAS_FEATURE(address_sanitizer)
enum { BLOCK_BYTES = 0 };
#else
enum { BLOCK_BYTES = 64 * 1024 };
#endif

struct rcc_arena_block {
    struct rcc_arena_block *next;
    alignas(max_align_t) char bytes[];
};

struct rcc_arena_cleanup {
    struct rcc_arena_cleanup *next;
    void (*release)(void *);
    void *object;
};

static _Noreturn void exhausted(const struct rcc_arena *arena)
{
    if (arena->on_exhausted)
        longjmp(*arena->on_exhausted, 1);
    abort();
}

static char *add_block(struct rcc_arena *arena, size_t bytes)
{
    struct rcc_arena_block *block = calloc(1, sizeof *block + bytes);
    if (!block)
        exhausted(arena);
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *rcc_alloc(struct rcc_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX / 2)
        exhausted(arena);
    if (bytes >= BLOCK_BYTES / 4 + 1 || BLOCK_BYTES == 0)
        return add_block(arena, bytes);
    bytes = (bytes / alignof(max_align_t) + 1) * alignof(max_align_t);
    if (bytes > arena->left) {
        arena->next = add_block(arena, BLOCK_BYTES);
        arena->left = BLOCK_BYTES;
    }
    void *result = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return result;
}

struct pages {
    void *start;
    size_t bytes;
};

static void unmap(void *object)
{
    const struct pages *pages = object;
    munmap(pages->start, pages->bytes);
}

void *rcc_alloc_pages(struct rcc_arena *arena, size_t bytes)
{
    struct pages *pages = RCC_NEW(arena, struct pages);
    *pages =
        (struct pages){mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), bytes};
    if (pages->start == MAP_FAILED)
        exhausted(arena);
    rcc_defer(arena, unmap, pages);
    return pages->start;
}

void *rcc_copy(struct rcc_arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = rcc_alloc(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *rcc_strndup(struct rcc_arena *arena, const char *text, size_t length)
{
    return memcpy(rcc_alloc(arena, length + 1, 1), text, length);
}

char *rcc_vformat(struct rcc_arena *arena, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    if (length < 0)
        exhausted(arena);
    char *text = rcc_alloc(arena, (size_t)length + 1, 1);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *rcc_format(struct rcc_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = rcc_vformat(arena, format, arguments);
    va_end(arguments);
    return text;
}

void rcc_defer(struct rcc_arena *arena, void (*release)(void *), void *object)
{
    struct rcc_arena_cleanup *cleanup = malloc(sizeof *cleanup);
    if (!cleanup) {
        release(object);
        exhausted(arena);
    }
    *cleanup = (struct rcc_arena_cleanup){arena->cleanups, release, object};
    arena->cleanups = cleanup;
}

void rcc_arena_free(struct rcc_arena *arena)
{
    while (arena->cleanups) {
        struct rcc_arena_cleanup *cleanup = arena->cleanups;
        arena->cleanups = cleanup->next;
        cleanup->release(cleanup->object);
        free(cleanup);
    }
    while (arena->blocks) {
        struct rcc_arena_block *block = arena->blocks;
        arena->blocks = block->next;
        free(block);
    }
    arena->next = NULL;
    arena->left = 0;
}

void *rcc_grow(struct rcc_arena *arena, void *items, size_t count, size_t *capacity, size_t size)
{
    if (count < *capacity)
        return items;
    *capacity = count ? 2 * count : 4;
    void *moved = rcc_alloc(arena, *capacity, size);
    return count ? memcpy(moved, items, count * size) : moved;
}
