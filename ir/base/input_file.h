/* Files that are read piece by piece for as long as a command runs, as weights are.
 *
 * They are not mapped: touching a mapping of a file that someone has cut raises SIGBUS, which a library may
 * not catch. No read fails, either. One that the file cannot serve gives zeros and is remembered, so whatever
 * was made from a file counts only once one of the checks below has passed. */
#pragma once

#include "ir/base/diag.h"

struct rcc_bytes {
    const uint8_t *data;
    size_t size;
};

/* Bytes in a file, or in memory if there is no `file`. */
struct rcc_extent {
    struct rcc_input_file *file;
    uint64_t offset, size;
    const uint8_t *data;
};

/* What is no larger than this is read at once and kept, and not streamed. */
enum { RCC_ONE_READ_BYTES = 32768 };

/* All of a regular file, until the arena is freed. A failure is reported at `blame`. */
bool rcc_open_file(struct rcc_ctx *ctx, struct rcc_loc blame, const char *path, struct rcc_extent *out_whole);

static inline struct rcc_extent rcc_extent_part(struct rcc_extent whole, uint64_t offset, uint64_t size)
{
    return whole.file ? (struct rcc_extent){whole.file, whole.offset + offset, size, NULL}
                      : (struct rcc_extent){.size = size, .data = whole.data + offset};
}

/* These two stay inside `from`, and are safe on several threads. */
void rcc_read_bytes(const struct rcc_extent *from, uint64_t offset, size_t size, void *out);
/* `count` items of `size` bytes, which lie `stride` bytes apart. */
void rcc_read_strided(const struct rcc_extent *from, uint64_t offset, int64_t stride, size_t count,
                      size_t size, void *out);

/* The first `limit` bytes in the arena, or as many as there are. */
struct rcc_bytes rcc_read_start(struct rcc_arena *arena, struct rcc_extent from, uint64_t limit);

/* Whether every read was served and the path still names what was opened, for one file (which may be NULL) or
 * for all. Each reports a file once. A file that has passed may change freely, until it is opened or
 * read again. */
bool rcc_check_file_unchanged(struct rcc_ctx *ctx, struct rcc_input_file *file);
bool rcc_check_files_unchanged(struct rcc_ctx *ctx);
