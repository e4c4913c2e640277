/* How one core's copy of a buffer is laid out on rocket. It holds only the pages that the core's tasks reach,
 * in their order. A sync there takes one of the driver's buffers whole, so the copy is made of several, the
 * pieces, at adjoining addresses, and they end where transfers do. The runtime and the cost model share this.
 */
#pragma once

#include "ir/bundle/records.h"

enum { RCC_PAGE_BYTES = 4096 };

/* Of one copy. Each is a mapping, of which Linux allows a process 65530, and a handle in its jobs' lists. */
enum { RCC_MOST_PIECES = 1024 };

/* Whether a run writes bytes of such a buffer that the device holds. */
static inline bool rcc_buffer_changes_hands(uint32_t kind)
{
    return kind == RCC_BUFFER_IO || kind == RCC_BUFFER_SCRATCH || kind == RCC_BUFFER_STATE;
}

/* Zeroed at first. */
struct rcc_page {
    uint32_t slot; /* where it lies in the copy, counted from 1; 0 if it is absent */
    uint32_t piece : 31;
    uint32_t follows_cut : 1;
};

/* With one more, for a cut at the very end. */
static inline size_t rcc_page_count(int64_t buffer_bytes)
{
    return (size_t)(buffer_bytes / RCC_PAGE_BYTES) + 2;
}

/* The pages [first, end) that hold some bytes. */
struct rcc_page_range {
    size_t first, end;
};

static inline struct rcc_page_range rcc_pages_of(int64_t offset, int64_t length)
{
    return (struct rcc_page_range){(size_t)(offset / RCC_PAGE_BYTES),
                                   (size_t)((offset + (length ? length : 1) - 1) / RCC_PAGE_BYTES) + 1};
}

static inline struct rcc_page_range rcc_pages_of_run(const struct rcc_region *region, int64_t run)
{
    return rcc_pages_of(region->offset + run * region->stride, region->length);
}

void rcc_reach_pages(struct rcc_page *pages, struct rcc_page_range range);

/* Does nothing unless the transfer is to or from `core`. */
void rcc_cut_pages(struct rcc_page *pages, uint32_t core, const struct rcc_transfer *transfer);

/* Gives each reached page its slot and piece. Returns the number of pieces. */
uint32_t rcc_number_pages(struct rcc_page *pages, size_t count);
