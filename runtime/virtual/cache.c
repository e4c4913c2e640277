/* The CPU's cache, at its worst: it holds every line, and writes one back only when told to or when that
 * does harm.
 *
 * The CPU's stores cannot be seen, so a line is dirty when its hash is not that of its last sync. That alone
 * would miss a store of the very bytes that a stale line holds. So what a job writes turns to noise in the
 * CPU's copy until it is invalidated. */
#include <inttypes.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "runtime/virtual/internal.h"

enum { LINE = RCC_VIRTUAL_LINE, NEVER_SYNCED = 0, HASH_OF_ZEROS = 1, MOST_BYTES_KEPT_TWICE = 16 << 20 };

bool rcc_virtual_shares_pages(const struct rcc_virtual_buffer *buffer)
{
    return buffer->size > MOST_BYTES_KEPT_TWICE;
}

/* Never NEVER_SYNCED. */
static uint64_t hash_line(const struct rcc_virtual_buffer *buffer, int64_t line)
{
    uint64_t hash = 0;
    for (int64_t at = line * LINE; at < (line + 1) * LINE; at += 8) {
        uint64_t word;
        memcpy(&word, buffer->cpu + at, sizeof word);
        hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash | HASH_OF_ZEROS;
}

static bool was_written(const struct rcc_virtual_buffer *buffer, int64_t line, uint64_t hash)
{
    return hash != (buffer->line_hashes[line] | HASH_OF_ZEROS);
}

static bool is_dirty(const struct rcc_virtual_buffer *buffer, int64_t line, uint64_t hash)
{
    return was_written(buffer, line, hash) ||
           (buffer->caching == RCC_VIRTUAL_CACHED_DIRTY && buffer->line_hashes[line] == NEVER_SYNCED);
}

static bool copies_agree(const struct rcc_virtual_buffer *buffer, int64_t line)
{
    return !memcmp(buffer->cpu + line * LINE, buffer->device + line * LINE, LINE);
}

/* The bounds are multiples of 8. */
static void fill_with_noise(uint8_t *copy, int64_t first, int64_t end)
{
    for (int64_t at = first; at < end; at += 8) {
        uint64_t noise = rcc_random_at(0, (uint64_t)at);
        memcpy(copy + at, &noise, sizeof noise);
    }
}

/* On a shared page the CPU's store has reached the device, and what it replaced is gone. */
static void hide_store(struct rcc_virtual_buffer *buffer, int64_t line)
{
    if (rcc_virtual_shares_pages(buffer) && copies_agree(buffer, line))
        fill_with_noise(buffer->device, line * LINE, (line + 1) * LINE);
}

/* Returns whether the CPU had written the line. */
static bool write_back(struct rcc_virtual_buffer *buffer, int64_t line)
{
    uint64_t hash = hash_line(buffer, line);
    bool written = was_written(buffer, line, hash);
    if (is_dirty(buffer, line, hash) && !copies_agree(buffer, line))
        memcpy(buffer->device + line * LINE, buffer->cpu + line * LINE, LINE);
    buffer->line_hashes[line] = hash;
    return written;
}

void rcc_virtual_evict(struct rcc_virtual_buffer *buffer, int64_t first, int64_t end)
{
    for (int64_t line = first / LINE; line * LINE < end; line++)
        write_back(buffer, line);
}

bool rcc_virtual_clean(struct rcc_virtual_buffer *buffer, uint64_t offset, uint64_t size)
{
    if (buffer->caching == RCC_VIRTUAL_UNCACHED || size == 0)
        return false;
    bool written = false;
    int64_t end = rcc_ceil_div((int64_t)(offset + size), LINE);
    for (int64_t line = (int64_t)offset / LINE; line < end; line++) {
        int64_t first = line;
        while (line < end && write_back(buffer, line))
            line++;
        written |= line > first;
        if (line > first)
            rcc_virtual_check_unused(buffer, first * LINE, line * LINE, "rewritten");
    }
    return written;
}

static void drop_line(struct rcc_virtual_buffer *buffer, int64_t line)
{
    uint64_t hash = hash_line(buffer, line);
    if (was_written(buffer, line, hash)) {
        rcc_virtual_hazard(RCC_VIRTUAL_LOST_WRITE,
                           "a sync from the device discards what the CPU wrote at byte %" PRId64
                           " of the buffer at 0x%08" PRIx32,
                           line * LINE, buffer->iova);
        hide_store(buffer, line);
    }
    if (!copies_agree(buffer, line)) {
        memcpy(buffer->cpu + line * LINE, buffer->device + line * LINE, LINE);
        hash = hash_line(buffer, line);
    }
    buffer->line_hashes[line] = hash;
}

void rcc_virtual_invalidate(struct rcc_virtual_buffer *buffer, uint64_t offset, uint64_t size)
{
    if (buffer->caching == RCC_VIRTUAL_UNCACHED || size == 0)
        return;
    int64_t first = (int64_t)offset, end = first + (int64_t)size;
    /* As arm64 Linux does, so as not to lose the bytes beside the range. */
    if (first % LINE)
        write_back(buffer, first / LINE);
    if (end % LINE)
        write_back(buffer, end / LINE);
    for (int64_t line = first / LINE; line * LINE < end; line++)
        drop_line(buffer, line);
}

static void report_dirty(const struct rcc_virtual_buffer *buffer, int64_t line, bool is_write)
{
    bool is_new = buffer->line_hashes[line] == NEVER_SYNCED && buffer->caching == RCC_VIRTUAL_CACHED_DIRTY;
    rcc_virtual_hazard(is_new ? RCC_VIRTUAL_NEVER_SYNCED : RCC_VIRTUAL_DIRTY_LINE,
                       "a job %s the line at byte %" PRId64 " of the buffer at 0x%08" PRIx32 ", which %s",
                       is_write ? "writes" : "reads", line * LINE, buffer->iova,
                       is_new ? "has never been synced" : "the CPU wrote and did not sync");
}

static void make_stale(struct rcc_virtual_buffer *buffer, int64_t line, int64_t first, int64_t end)
{
    /* A store gives the device a page of its own, which the noise then misses. */
    volatile uint8_t *device = buffer->device + line * LINE;
    *device = *device;
    fill_with_noise(buffer->cpu, rcc_max(first, line * LINE), rcc_min(end, (line + 1) * LINE));
    buffer->line_hashes[line] = hash_line(buffer, line);
}

bool rcc_virtual_device_touches(struct rcc_virtual_buffer *buffer, int64_t first, int64_t end, bool is_write)
{
    bool any_dirty = false;
    for (int64_t line = first / LINE; line * LINE < end; line++) {
        uint64_t hash = hash_line(buffer, line);
        if (is_dirty(buffer, line, hash)) {
            any_dirty = true;
            report_dirty(buffer, line, is_write);
            if (was_written(buffer, line, hash))
                hide_store(buffer, line);
        } else if (is_write) {
            make_stale(buffer, line, first, end);
        }
    }
    return any_dirty;
}
