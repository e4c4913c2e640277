/* Memory that is freed all at once, and arrays that grow in it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

/* A zeroed struct is an empty arena. Allocation never returns NULL: when memory runs out it jumps to
 * `on_exhausted`, which every public entry point sets. With no target it aborts. */
struct rcc_arena {
    struct rcc_arena_block *blocks;
    struct rcc_arena_cleanup *cleanups;
    char *next;
    size_t left;
    jmp_buf *on_exhausted;
};

/* Zeroed, and aligned for any type. */
void *rcc_alloc(struct rcc_arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
/* Zeroed, and taking memory only where it is touched. */
void *rcc_alloc_pages(struct rcc_arena *arena, size_t bytes);
void *rcc_copy(struct rcc_arena *arena, const void *items, size_t count, size_t size);
char *rcc_strndup(struct rcc_arena *arena, const char *text, size_t length);
char *rcc_format(struct rcc_arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *rcc_vformat(struct rcc_arena *arena, const char *format, va_list arguments);

/* Calls release(object) when the arena is freed, latest first. */
void rcc_defer(struct rcc_arena *arena, void (*release)(void *), void *object);
void rcc_arena_free(struct rcc_arena *arena);

#define RCC_NEW(arena, type) ((type *)rcc_alloc(arena, 1, sizeof(type)))
#define RCC_NEW_ARRAY(arena, type, count) ((type *)rcc_alloc(arena, (size_t)(count), sizeof(type)))

#define RCC_VEC(type)           \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Returns `items`, moved if need be so that one more fits. */
void *rcc_grow(struct rcc_arena *arena, void *items, size_t count, size_t *capacity, size_t size);

/* Appends to an RCC_VEC, which may move its items. `vec` is evaluated more than once. */
#define RCC_PUSH(arena, vec, ...)                                                                            \
    do {                                                                                                     \
        (vec)->items = rcc_grow(arena, (vec)->items, (vec)->count, &(vec)->capacity, sizeof(*(vec)->items)); \
        (vec)->items[(vec)->count] = (__VA_ARGS__);                                                          \
        (vec)->count++;                                                                                      \
    } while (0)
