#include "ir/base/line_notes.h"

#include <string.h>

#include "ir/base/layout.h"
#include "ir/base/numbers.h"

/* Pages bound what an insertion has to move. */
enum { PAGE_BYTES = 1024 * RCC_LINE_BYTES };

/* It lasts until the next run of its page starts. */
struct run {
    int32_t start; /* a line's first byte, counted from the page's */
    _Alignas(uint32_t) unsigned char note[RCC_NOTE_BYTES];
};

struct page {
    struct run *items;
    size_t count, capacity;
};

struct rcc_line_notes {
    struct rcc_arena *arena;
    struct page *pages;
};

struct rcc_line_notes *rcc_line_notes_new(struct rcc_arena *arena, int64_t buffer_bytes)
{
    struct rcc_line_notes *notes = RCC_NEW(arena, struct rcc_line_notes);
    notes->arena = arena;
    notes->pages = RCC_NEW_ARRAY(arena, struct page, rcc_ceil_div(buffer_bytes, PAGE_BYTES));
    return notes;
}

/* Makes a run start at `start`, and returns its index. The run at `low` starts no later. */
static size_t split(struct rcc_arena *arena, struct page *page, size_t low, int64_t start)
{
    if (start == PAGE_BYTES)
        return page->count;
    for (size_t high = page->count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(page->items[middle].start <= start ? &low : &high) = middle;
    }
    if (page->items[low].start == start)
        return low;
    page->items = rcc_grow(arena, page->items, page->count, &page->capacity, sizeof *page->items);
    memmove(&page->items[low + 1], &page->items[low], (page->count++ - low) * sizeof *page->items);
    page->items[low + 1].start = (int32_t)start;
    return low + 1;
}

/* Drops each run from `first` to `last` whose note is that of the run before it. */
static void join_equal_runs(struct page *page, size_t first, size_t last)
{
    size_t kept = first ? first : 1, next = kept;
    for (; next <= last && next < page->count; next++)
        if (memcmp(page->items[next].note, page->items[kept - 1].note, RCC_NOTE_BYTES) != 0)
            page->items[kept++] = page->items[next];
    if (kept < next)
        memmove(&page->items[kept], &page->items[next], (page->count - next) * sizeof *page->items);
    page->count -= next - kept;
}

/* The bytes lie in one page, and are whole lines or a part of one. */
static void visit_piece(struct rcc_line_notes *notes, int64_t begin, int64_t end, rcc_note_visitor *visit,
                        void *context)
{
    struct page *page = &notes->pages[begin / PAGE_BYTES];
    int64_t base = begin - begin % PAGE_BYTES;
    if (!page->count)
        RCC_PUSH(notes->arena, page, (struct run){0});
    size_t first = split(notes->arena, page, 0, begin - begin % RCC_LINE_BYTES - base);
    size_t after = split(notes->arena, page, first, rcc_round_up(end, RCC_LINE_BYTES) - base);
    for (size_t i = first; i < after; i++)
        visit(context, i == first ? begin : base + page->items[i].start,
              i + 1 == after ? end : base + page->items[i + 1].start, page->items[i].note);
    join_equal_runs(page, first, after);
}

void rcc_visit_notes(struct rcc_line_notes *notes, int64_t begin, int64_t end, rcc_note_visitor *visit,
                     void *context)
{
    for (int64_t next; begin < end; begin = next) {
        if (begin % RCC_LINE_BYTES || end - begin < RCC_LINE_BYTES)
            next = rcc_min(end, rcc_round_up(begin + 1, RCC_LINE_BYTES));
        else
            next = rcc_min(end - end % RCC_LINE_BYTES, rcc_round_up(begin + 1, PAGE_BYTES));
        visit_piece(notes, begin, next, visit, context);
    }
}
