#include "ir/bundle/syncs.h"

#include "ir/base/numbers.h"

static uint32_t action_of(const struct rcc_transfer *transfer)
{
    return transfer->from == RCC_HOST ? RCC_WRITE_BACK : transfer->to >> RCC_HOST & 1 ? RCC_INVALIDATE : 0;
}

/* Runs with less than a line between them leave no line out. */
static struct rcc_region without_small_gaps(struct rcc_region region)
{
    if (region.count == 1 || region.stride - region.length < RCC_LINE_BYTES) {
        region.stride = region.length += (region.count - 1) * region.stride;
        region.count = 1;
    }
    return region;
}

/* What lies at or beyond `from` of the transfer's first run that reaches there. */
static struct rcc_sync run_from(const struct rcc_transfer *transfer, int64_t from)
{
    struct rcc_region region = without_small_gaps(transfer->region);
    int64_t past = from - (region.offset + region.length), index = past < 0 ? 0 : past / region.stride + 1;
    if (index >= region.count)
        return (struct rcc_sync){0};
    int64_t begin = region.offset + index * region.stride;
    return (struct rcc_sync){region.buffer, action_of(transfer), rcc_max(begin, from), begin + region.length};
}

static bool comes_first(const struct rcc_sync *a, const struct rcc_sync *b)
{
    if (!a->actions || !b->actions)
        return a->actions;
    return a->buffer != b->buffer ? a->buffer < b->buffer : a->begin < b->begin;
}

static bool continues(const struct rcc_sync *run, const struct rcc_sync *next)
{
    return next->actions == run->actions && next->buffer == run->buffer && next->begin <= run->end;
}

/* Some of the first bytes beyond `done` that need its action. */
static struct rcc_sync piece_after(const struct rcc_sync_walk *walk, const struct rcc_sync *done)
{
    struct rcc_sync first = {0};
    for (size_t i = 0; i < walk->count; i++) {
        const struct rcc_transfer *transfer = &walk->transfers[i];
        if (action_of(transfer) != done->actions || transfer->region.buffer < done->buffer)
            continue;
        struct rcc_sync run = run_from(transfer, transfer->region.buffer == done->buffer ? done->end : 0);
        if (comes_first(&run, &first))
            first = run;
        else if (continues(&first, &run))
            first.end = rcc_max(first.end, run.end);
    }
    return first;
}

/* The tiles of several cores interleave, and together often leave no gap. */
static struct rcc_sync run_after(const struct rcc_sync_walk *walk, struct rcc_sync done)
{
    struct rcc_sync run = piece_after(walk, &done);
    while (run.actions) {
        struct rcc_sync piece = piece_after(walk, &run);
        if (!continues(&run, &piece))
            break;
        run.end = piece.end;
    }
    return run;
}

struct rcc_sync_walk rcc_walk_syncs(const struct rcc_transfer *transfers, size_t count)
{
    struct rcc_sync_walk walk = {.transfers = transfers, .count = count};
    walk.ahead[0] = run_after(&walk, (struct rcc_sync){.actions = RCC_WRITE_BACK});
    walk.ahead[1] = run_after(&walk, (struct rcc_sync){.actions = RCC_INVALIDATE});
    return walk;
}

static int64_t bytes_passed(const struct rcc_sync *sync)
{
    return (sync->end - sync->begin) * (sync->actions == (RCC_WRITE_BACK | RCC_INVALIDATE) ? 2 : 1);
}

/* A gap may hold dirty lines, so a joined sync always writes back. */
static bool join(struct rcc_sync *sync, const struct rcc_sync *next)
{
    if (!next->actions || next->buffer != sync->buffer)
        return false;
    struct rcc_sync both = {sync->buffer, sync->actions | next->actions | RCC_WRITE_BACK, sync->begin,
                            rcc_max(sync->end, next->end)};
    bool pays = bytes_passed(&both) <= bytes_passed(sync) + bytes_passed(next) + RCC_SYNC_CALL_BYTES;
    if (!pays && next->begin >= sync->end)
        return false;
    *sync = both;
    return true;
}

bool rcc_next_sync(struct rcc_sync_walk *walk, struct rcc_sync *out_sync)
{
    struct rcc_sync *next = &walk->ahead[comes_first(&walk->ahead[1], &walk->ahead[0])];
    *out_sync = *next;
    if (!next->actions)
        return false;
    do {
        *next = run_after(walk, *next);
        next = &walk->ahead[comes_first(&walk->ahead[1], &walk->ahead[0])];
    } while (join(out_sync, next));
    return true;
}

struct rcc_sync_counts rcc_count_syncs(const struct rcc_transfer *transfers, size_t count)
{
    struct rcc_sync_counts counts = {0};
    struct rcc_sync_walk walk = rcc_walk_syncs(transfers, count);
    for (struct rcc_sync sync; rcc_next_sync(&walk, &sync);) {
        counts.calls++;
        counts.bytes += bytes_passed(&sync);
    }
    return counts;
}
