#include "compiler/cost/core_copies.h"

#include "ir/base/numbers.h"
#include "ir/bundle/pieces.h"

struct piece {
    int64_t bytes;
    bool npu_wrote, cpu_wrote;
};

/* One core's copy of one buffer. */
struct copy {
    struct rcc_page *pages; /* NULL for a buffer that never changes hands */
    struct piece *pieces;
    uint32_t piece_count;
};

struct copies {
    struct copy of[RCC_CORES];
};

typedef void use_visitor(struct copy *copy, struct rcc_page_range range, bool writes,
                         struct rcc_sync_counts *syncs);

static void visit_job(struct copies *buffers, const struct rcc_job *job, use_visitor *visit,
                      struct rcc_sync_counts *syncs)
{
    for (size_t t = 0; t < job->tasks.count; t++) {
        struct rcc_footprint footprint = rcc_task_footprint(&job->tasks.items[t]);
        for (int i = 0; i <= footprint.read_count; i++) {
            bool writes = i == footprint.read_count;
            const struct rcc_region *region = writes ? &footprint.write : &footprint.reads[i];
            struct copy *copy = &buffers[region->buffer].of[job->core];
            if (copy->pages)
                visit(copy,
                      rcc_pages_of(region->offset, (region->count - 1) * region->stride + region->length),
                      writes, syncs);
        }
    }
}

static void reach(struct copy *copy, struct rcc_page_range range, bool writes, struct rcc_sync_counts *syncs)
{
    (void)writes, (void)syncs;
    rcc_reach_pages(copy->pages, range);
}

static void mark_stage(struct copies *buffers, const struct rcc_stage *stage)
{
    for (size_t j = 0; j < stage->jobs.count; j++)
        visit_job(buffers, &stage->jobs.items[j], reach, NULL);
    for (size_t i = 0; i < stage->transfers.count; i++) {
        const struct rcc_transfer *transfer = &stage->transfers.items[i];
        for (uint32_t core = 0; core < RCC_CORES; core++)
            rcc_cut_pages(buffers[transfer->region.buffer].of[core].pages, core, transfer);
    }
}

static void make_pieces(struct rcc_arena *arena, struct copy *copy, size_t page_count)
{
    copy->piece_count = rcc_number_pages(copy->pages, page_count);
    copy->pieces = RCC_NEW_ARRAY(arena, struct piece, copy->piece_count);
    for (size_t page = 0; page < page_count; page++)
        if (copy->pages[page].slot)
            copy->pieces[copy->pages[page].piece].bytes += RCC_PAGE_BYTES;
}

static struct copies *lay_out(struct rcc_arena *arena, const struct rcc_schedule *schedule)
{
    const struct rcc_buffer_record *records = schedule->buffers.items;
    struct copies *buffers = RCC_NEW_ARRAY(arena, struct copies, schedule->buffers.count);
    for (size_t b = 0; b < schedule->buffers.count; b++)
        for (int core = 0; rcc_buffer_changes_hands(records[b].kind) && core < RCC_CORES; core++)
            buffers[b].of[core].pages =
                RCC_NEW_ARRAY(arena, struct rcc_page, rcc_page_count(records[b].size));
    for (size_t e = 0; e < schedule->entries.count; e++)
        for (size_t s = 0; s < schedule->entries.items[e].stages.count; s++)
            mark_stage(buffers, &schedule->entries.items[e].stages.items[s]);
    for (size_t b = 0; b < schedule->buffers.count; b++)
        for (int core = 0; buffers[b].of[0].pages && core < RCC_CORES; core++)
            make_pieces(arena, &buffers[b].of[core], rcc_page_count(records[b].size));
    return buffers;
}

static void sync_if(bool *is_due, const struct piece *piece, struct rcc_sync_counts *syncs)
{
    syncs->calls += *is_due;
    syncs->bytes += *is_due ? piece->bytes : 0;
    *is_due = false;
}

static void give_to_npu(struct copy *copy, struct rcc_page_range range, bool writes,
                        struct rcc_sync_counts *syncs)
{
    for (uint32_t i = copy->pages[range.first].piece; i <= copy->pages[range.end - 1].piece; i++) {
        sync_if(&copy->pieces[i].cpu_wrote, &copy->pieces[i], syncs);
        copy->pieces[i].npu_wrote |= writes;
    }
}

static void give_to_cpu(struct piece *piece, struct rcc_sync_counts *syncs)
{
    if (piece->npu_wrote)
        sync_if(&piece->cpu_wrote, piece, syncs);
    sync_if(&piece->npu_wrote, piece, syncs);
}

static void count_page(struct copies *buffer, const struct rcc_transfer *transfer, size_t page, int64_t bytes,
                       struct rcc_copy_counts *counts)
{
    if (transfer->from != RCC_HOST) {
        const struct copy *source = &buffer->of[transfer->from];
        if (!source->pages[page].slot)
            return;
        give_to_cpu(&source->pieces[source->pages[page].piece], &counts->before_copies);
        counts->copied_bytes += transfer->to >> RCC_HOST & 1 ? bytes : 0;
    }
    for (uint32_t core = 0; core < RCC_CORES; core++) {
        const struct copy *target = &buffer->of[core];
        if (core == transfer->from || !(transfer->to >> core & 1) || !target->pages[page].slot)
            continue;
        target->pieces[target->pages[page].piece].cpu_wrote = true;
        counts->copied_bytes += bytes;
    }
}

static void count_transfer(struct copies *buffer, const struct rcc_transfer *transfer,
                           struct rcc_copy_counts *counts)
{
    const struct rcc_region *region = &transfer->region;
    for (int64_t run = 0; transfer->to && run < region->count; run++) {
        int64_t at = region->offset + run * region->stride, end = at + region->length;
        for (int64_t next; at < end; at = next) {
            next = rcc_min(end, rcc_round_up(at + 1, RCC_PAGE_BYTES));
            count_page(buffer, transfer, (size_t)(at / RCC_PAGE_BYTES), next - at, counts);
        }
    }
}

static void count_stage(struct copies *buffers, const struct rcc_stage *stage, struct rcc_copy_counts *counts)
{
    *counts = (struct rcc_copy_counts){0};
    for (size_t i = 0; i < stage->transfers.count; i++)
        count_transfer(&buffers[stage->transfers.items[i].region.buffer], &stage->transfers.items[i], counts);
    for (size_t j = 0; j < stage->jobs.count; j++)
        visit_job(buffers, &stage->jobs.items[j], give_to_npu,
                  &counts->before_jobs[stage->jobs.items[j].core]);
}

/* A piece is synced before the next job that reaches it, which only a run of the steady stages pays for. */
static void count_steady_results(struct copies *buffer, struct rcc_copy_counts *counts)
{
    for (struct copy *copy = buffer->of; copy < buffer->of + RCC_CORES; copy++)
        for (uint32_t i = 0; i < copy->piece_count; i++)
            sync_if(&copy->pieces[i].cpu_wrote, &copy->pieces[i], &counts->before_copies);
}

static void free_arena(void *arena)
{
    rcc_arena_free(arena);
}

struct rcc_copy_counts *rcc_count_copies(struct rcc_arena *arena, const struct rcc_schedule *schedule,
                                         const struct rcc_entry *entry)
{
    /* A fit of the constants prices a schedule thousands of times. */
    struct rcc_arena *own = RCC_NEW(arena, struct rcc_arena);
    own->on_exhausted = arena->on_exhausted;
    rcc_defer(arena, free_arena, own);
    struct copies *buffers = lay_out(own, schedule);
    struct rcc_copy_counts *counts = RCC_NEW_ARRAY(arena, struct rcc_copy_counts, entry->stages.count);
    for (int run = 0; run < 2; run++)
        for (size_t s = 0; s < entry->stages.count; s++) {
            count_stage(buffers, &entry->stages.items[s], &counts[s]);
            if (s + 1 == entry->steady_stages)
                count_steady_results(&buffers[entry->steady_buffer], &counts[s]);
        }
    rcc_arena_free(own);
    return counts;
}
