#include "ir/bundle/pieces.h"

#include "ir/base/numbers.h"
#include "ir/bundle/syncs.h"

void rcc_reach_pages(struct rcc_page *pages, struct rcc_page_range range)
{
    for (size_t page = range.first; page < range.end; page++)
        pages[page].slot = 1;
}

void rcc_cut_pages(struct rcc_page *pages, uint32_t core, const struct rcc_transfer *transfer)
{
    const struct rcc_region *region = &transfer->region;
    bool takes_part = transfer->from == core ? transfer->to : transfer->to >> core & 1;
    for (int64_t run = 0; takes_part && region->length && run < region->count; run++) {
        struct rcc_page_range range = rcc_pages_of_run(region, run);
        pages[range.first].follows_cut = pages[range.end].follows_cut = true;
    }
}

/* Neighbours share a piece while a pass over both takes no longer than the calls for two. Any two
 * pieces in a row have more than `most_joined` pages, which bounds their number. */
uint32_t rcc_number_pages(struct rcc_page *pages, size_t count)
{
    int64_t most_joined = rcc_max(2 * RCC_SYNC_CALL_BYTES / RCC_PAGE_BYTES,
                                  rcc_ceil_div(2 * (int64_t)count, RCC_MOST_PIECES - 1));
    uint32_t pieces = 0, slots = 0, piece_start = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint32_t start = slots;
        do
            if (pages[end].slot)
                pages[end].slot = ++slots;
        while (++end < count && !pages[end].follows_cut);
        if (slots == start)
            continue;
        if (!pieces || slots - piece_start > most_joined) {
            pieces++;
            piece_start = start;
        }
        for (size_t page = first; page < end; page++)
            pages[page].piece = (pieces - 1) & INT32_MAX;
    }
    return pieces;
}
