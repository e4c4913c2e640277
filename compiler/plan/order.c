/* Loosens an entry point's stages into lanes and waits. Two items keep the stages' order only if they use one
 * cache line and one writes or syncs it, so the result is the stages' result, whatever shares memory. */
#include <stdlib.h>
#include <string.h>

#include "compiler/cost/simulate.h"
#include "compiler/plan/planner.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/line_notes.h"
#include "ir/base/numbers.h"
#include "ir/bundle/syncs.h"
#include "ir/schedule/uses.h"

/* Each is 1 plus an activity, or 0. A lane's jobs or steps keep their order, so its latest reader is enough.
 */
struct line {
    uint32_t writer, readers[RCC_LANES];
};

_Static_assert(sizeof(struct line) <= RCC_NOTE_BYTES, "a line's state is its note");

/* A core's latest job with weights, and the latest before it with weights from another buffer. */
struct fetches {
    uint32_t buffer, latest, other;
};

struct ordering {
    struct rcc_arena *arena;
    const struct rcc_machine *machine;
    struct rcc_line_notes **notes; /* by buffer; NULL unless a run writes it and the cores can reach it */
    RCC_VEC(struct rcc_activity) activities;
    RCC_VEC(uint32_t) needed_by; /* for each activity, 1 plus the latest that needs it */
    struct fetches fetches[RCC_CORES];
};

static struct rcc_activity *newest(const struct ordering *o)
{
    return &o->activities.items[o->activities.count - 1];
}

static void begin(struct ordering *o, enum rcc_item_kind kind, int lane, size_t stage, size_t first,
                  size_t count)
{
    struct rcc_item item = {(uint16_t)kind, (uint16_t)lane, (uint32_t)stage,
                            .records = {(uint32_t)first, (uint32_t)count}};
    RCC_PUSH(o->arena, &o->activities, (struct rcc_activity){.item = item});
    RCC_PUSH(o->arena, &o->needed_by, 0);
}

static void need(struct ordering *o, uint32_t earlier)
{
    uint32_t own = (uint32_t)o->activities.count;
    if (!earlier || earlier == own || o->needed_by.items[earlier - 1] == own)
        return;
    o->needed_by.items[earlier - 1] = own;
    RCC_PUSH(o->arena, &newest(o)->needs, earlier - 1);
}

static void read_lines(void *context, int64_t first, int64_t end, void *note)
{
    (void)first, (void)end;
    struct ordering *o = context;
    struct line *line = note;
    need(o, line->writer);
    line->readers[newest(o)->item.lane] = (uint32_t)o->activities.count;
}

static void write_lines(void *context, int64_t first, int64_t end, void *note)
{
    (void)first, (void)end;
    struct ordering *o = context;
    struct line *line = note;
    need(o, line->writer);
    for (int lane = 0; lane < RCC_LANES; lane++)
        need(o, line->readers[lane]);
    *line = (struct line){.writer = (uint32_t)o->activities.count};
}

static void touch(void *context, const struct rcc_use *use)
{
    struct ordering *o = context;
    const struct rcc_region *region = &use->region;
    for (int64_t run = 0; o->notes[region->buffer] && run < region->count; run++) {
        int64_t first = region->offset + run * region->stride;
        rcc_visit_notes(o->notes[region->buffer], first, first + region->length,
                        use->writes ? write_lines : read_lines, o);
    }
}

/* On rknpu, cores must not fetch weights from different buffers at once (stages.c). A stage has one. */
static void keep_weights_apart(struct ordering *o, int core, uint32_t buffer)
{
    for (int other = 0; other < RCC_CORES; other++)
        need(o, o->fetches[other].buffer == buffer ? o->fetches[other].other : o->fetches[other].latest);
    struct fetches *own = &o->fetches[core];
    *own = (struct fetches){buffer, (uint32_t)o->activities.count,
                            own->buffer == buffer ? own->other : own->latest};
}

static void add_job(struct ordering *o, const struct rcc_job *job)
{
    const struct rcc_task *product = NULL;
    newest(o)->us = o->machine->submit_us;
    for (size_t t = 0; t < job->tasks.count; t++) {
        const struct rcc_task *task = &job->tasks.items[t];
        newest(o)->us += task->modelled_us;
        newest(o)->memory_us += rcc_task_cost(o->machine, task, 1).memory_us;
        product = task->kind == RCC_KIND_CONV ? task : product;
    }
    if (product)
        keep_weights_apart(o, job->core, product->weights.buffer);
    rcc_job_visit_uses(job, touch, o);
}

static void add_step(struct ordering *o, const struct rcc_scheduled_step *step)
{
    newest(o)->us = step->modelled_us;
    newest(o)->memory_us = rcc_step_cost(o->machine, &step->step).memory_us;
    rcc_step_visit_uses(step, touch, o);
}

static bool needs_sync(const struct rcc_transfer *transfer)
{
    return transfer->from == RCC_HOST || transfer->to >> RCC_HOST & 1;
}

/* A sync holds all the lines that it passes over, and loads the DRAM as if it read them. */
static void add_transfers(struct ordering *o, const struct rcc_transfer *transfers, size_t count)
{
    struct rcc_sync_counts counts = rcc_count_syncs(transfers, count);
    newest(o)->us = (double)counts.calls * o->machine->sync_call_us +
                    (double)counts.bytes / o->machine->sync_bytes_per_us;
    newest(o)->memory_us = rcc_memory_us(o->machine, (double)counts.bytes, 0);
    struct rcc_sync_walk walk = rcc_walk_syncs(transfers, count);
    for (struct rcc_sync sync; rcc_next_sync(&walk, &sync);)
        touch(o,
              &(struct rcc_use){{sync.buffer, 0, sync.begin, sync.end - sync.begin, 1, 0}, .writes = true});
    for (size_t i = 0; !counts.calls && i < count; i++)
        touch(o, &(struct rcc_use){transfers[i].region, .writes = true});
}

/* Between cores nothing is synced, so the writer's lane need only pass such a transfer. */
static int lane_of(const struct rcc_transfer *transfer)
{
    return needs_sync(transfer) ? RCC_ANY_LANE : (int)transfer->from;
}

static int by_lane_and_place(const void *left, const void *right)
{
    const struct rcc_transfer *a = left, *b = right;
    if (lane_of(a) != lane_of(b))
        return lane_of(a) - lane_of(b);
    if (a->region.buffer != b->region.buffer)
        return a->region.buffer < b->region.buffer ? -1 : 1;
    return (a->region.offset > b->region.offset) - (a->region.offset < b->region.offset);
}

static int64_t end_of(const struct rcc_region *region)
{
    return region->offset + (region->count - 1) * region->stride + region->length;
}

/* How many make one item: those that interleave, or that are together too small to be worth a second call. */
static size_t count_together(const struct rcc_transfer *transfers, size_t most)
{
    const struct rcc_region *first = &transfers->region;
    size_t count = 1;
    for (int64_t end = end_of(first); count < most && lane_of(&transfers[count]) == lane_of(transfers);
         count++) {
        const struct rcc_region *next = &transfers[count].region;
        bool is_near = next->offset < end || end_of(next) - first->offset <= RCC_SYNC_CALL_BYTES;
        if (needs_sync(transfers) && (next->buffer != first->buffer || !is_near))
            break;
        end = rcc_max(end, end_of(next));
    }
    return count;
}

/* Adds what lies in [low, high) of a transfer: whole runs, and the cut ones at either end. */
static void add_part(struct rcc_arena *arena, struct rcc_stage *stage, struct rcc_transfer transfer,
                     int64_t low, int64_t high)
{
    const struct rcc_region all = transfer.region;
    for (int64_t run = 0, count; run < all.count; run += count) {
        int64_t start = all.offset + run * all.stride, first = rcc_max(start, low),
                length = rcc_min(start + all.length, high) - first;
        bool is_whole = length == all.length;
        count = is_whole ? rcc_min(all.count - run, (high - start - length) / all.stride + 1) : 1;
        transfer.region =
            (struct rcc_region){all.buffer, 0, first, length, count, count > 1 ? all.stride : length};
        if (length > 0)
            RCC_PUSH(arena, &stage->transfers, transfer);
    }
}

static void sort_transfers(struct rcc_stage *stage)
{
    if (stage->transfers.count)
        qsort(stage->transfers.items, stage->transfers.count, sizeof(struct rcc_transfer), by_lane_and_place);
}

static int64_t bytes_written_back(const struct rcc_transfer *transfers, size_t count)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += transfers[i].from == RCC_HOST ? transfers[i].region.length * transfers[i].region.count : 0;
    return bytes;
}

static int64_t count_parts(const struct rcc_search *search, int64_t bytes, int64_t least_bytes)
{
    return rcc_max(1, rcc_min(search->cores + 1, bytes / least_bytes));
}

static bool is_worth_waking_threads(const struct rcc_search *search, const struct rcc_stage *stage)
{
    int64_t bytes = bytes_written_back(stage->transfers.items, stage->transfers.count),
            saved = bytes - bytes / count_parts(search, bytes, RCC_SYNC_CALL_BYTES);
    return (double)saved / search->machine.sync_bytes_per_us > search->machine.handoff_us / 2;
}

/* A sync takes one CPU, so a long write-back is cut up for the threads of the lanes that wait for it. As a
 * stage, the parts join again into the same calls. */
static void share_write_backs(struct rcc_planner *p, struct rcc_stage *stage, bool has_idle_lanes)
{
    /* A part must be worth its call, and beside other work as long as the submit that it may hold up. */
    const struct rcc_machine *machine = &p->search->machine;
    int64_t least_bytes = rcc_max(
        RCC_SYNC_CALL_BYTES, has_idle_lanes ? 0 : (int64_t)(machine->submit_us * machine->sync_bytes_per_us));
    const struct rcc_transfer *all = stage->transfers.items;
    size_t total = stage->transfers.count;
    memset(&stage->transfers, 0, sizeof stage->transfers);
    for (size_t first = 0, count; first < total; first += count) {
        count = count_together(&all[first], total - first);
        int64_t low = all[first].region.offset, high = low;
        for (size_t i = first; i < first + count; i++)
            high = rcc_max(high, end_of(&all[i].region));
        int64_t parts = count_parts(p->search, bytes_written_back(&all[first], count), least_bytes),
                size = rcc_round_up(rcc_ceil_div(high - low, parts), RCC_LINE_BYTES);
        for (; low < high; low += size)
            for (size_t i = first; i < first + count; i++)
                if (parts > 1)
                    add_part(&p->ctx->arena, stage, all[i], low, low + size);
                else
                    RCC_PUSH(&p->ctx->arena, &stage->transfers, all[i]);
    }
    sort_transfers(stage);
}

static void add_stage(struct ordering *o, struct rcc_stage *stage, size_t index)
{
    for (size_t first = 0, count; first < stage->transfers.count; first += count) {
        const struct rcc_transfer *transfers = &stage->transfers.items[first];
        count = count_together(transfers, stage->transfers.count - first);
        begin(o, RCC_ITEM_TRANSFERS, lane_of(transfers), index, first, count);
        add_transfers(o, transfers, count);
    }
    for (size_t i = 0; i < stage->jobs.count; i++) {
        begin(o, RCC_ITEM_JOB, stage->jobs.items[i].core, index, i, 1);
        add_job(o, &stage->jobs.items[i]);
    }
    for (size_t i = 0; i < stage->steps.count; i++) {
        begin(o, RCC_ITEM_STEP, RCC_HOST, index, i, 1);
        add_step(o, &stage->steps.items[i]);
    }
}

static void keep_items(struct rcc_planner *p, const struct ordering *o, const struct rcc_booking *bookings,
                       size_t steady_count, struct rcc_entry *entry)
{
    struct seat {
        uint32_t lane, number;
    } *seats = RCC_NEW_ARRAY(o->arena, struct seat, o->activities.count);
    uint32_t listed[RCC_LANES] = {0}, steady[RCC_LANES] = {0};
    for (size_t i = 0; i < o->activities.count; i++) {
        const struct rcc_activity *activity = &o->activities.items[bookings[i].activity];
        struct rcc_item item = activity->item;
        item.lane = (uint16_t)bookings[i].lane;
        if (i == steady_count)
            memcpy(steady, listed, sizeof steady);
        memcpy(item.after, steady, sizeof steady);
        for (size_t n = 0; n < activity->needs.count; n++) {
            struct seat seat = seats[activity->needs.items[n]];
            item.after[seat.lane] = (uint32_t)rcc_max(item.after[seat.lane], seat.number);
        }
        item.after[item.lane] = 0;
        seats[bookings[i].activity] = (struct seat){item.lane, ++listed[item.lane]};
        RCC_PUSH(&p->ctx->arena, &entry->items, (struct rcc_scheduled_item){item, bookings[i].note});
    }
}

void rcc_plan_order(struct rcc_planner *p, struct rcc_entry *entry)
{
    const struct rcc_schedule *schedule = p->schedule;
    if (!p->search->optimise || p->search->machine.has_core_copies || p->domains.count > 1)
        return;
    struct ordering o = {.arena = &rcc_new_inner_ctx(&p->ctx->arena)->arena, .machine = &p->search->machine};
    o.notes = RCC_NEW_ARRAY(o.arena, struct rcc_line_notes *, schedule->buffers.count);
    for (size_t i = 0; i < schedule->buffers.count; i++) {
        uint32_t kind = schedule->buffers.items[i].kind;
        if (kind == RCC_BUFFER_IO || kind == RCC_BUFFER_SCRATCH || kind == RCC_BUFFER_STATE)
            o.notes[i] = rcc_line_notes_new(o.arena, schedule->buffers.items[i].size);
    }
    size_t steady_count = 0;
    for (size_t s = 0; s < entry->stages.count; s++) {
        struct rcc_stage *stage = &entry->stages.items[s];
        sort_transfers(stage);
        bool has_idle_lanes = !stage->steps.count || (s && !stage[-1].jobs.count);
        if (is_worth_waking_threads(p->search, stage))
            share_write_backs(p, stage, has_idle_lanes);
        add_stage(&o, stage, s);
        steady_count = s < entry->steady_stages ? o.activities.count : steady_count;
    }
    struct rcc_simulation run =
        rcc_simulate(o.arena, o.machine, o.activities.items, o.activities.count, steady_count);
    if (run.us < entry->note.modelled_us - 1) { /* it must gain a microsecond */
        keep_items(p, &o, run.bookings, steady_count, entry);
        entry->note.modelled_us = run.us;
    }
    rcc_arena_free(o.arena);
}
