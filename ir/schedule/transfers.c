/* Plays an entry point over notes on the lines of its buffers, listing each line that a place needs and does
 * not hold, then joins each stage's needs into regions. */
#include <stdlib.h>

#include "ir/base/line_notes.h"
#include "ir/base/numbers.h"
#include "ir/schedule/uses.h"

enum { HOST_BIT = 1 << RCC_HOST, INITIAL_WRITE = 0, OPEN_REGIONS = 8 };

struct line {
    uint32_t write;  /* the latest */
    uint8_t holders; /* a bit for each place that has the latest bytes; 0 if they are undefined */
    bool is_dirty;   /* the host's cache may still have to write it back */
    bool is_needed;  /* with `to`, only while a stage's needs are joined */
    uint8_t to;
};

_Static_assert(sizeof(struct line) <= RCC_NOTE_BYTES, "a line's state is its note");

static const struct line fresh_from_host = {INITIAL_WRITE, HOST_BIT, .is_dirty = true};

/* Everything that a write made moves in one stage, the first that needs any of it. That is safe for a line
 * needed later, which has not changed in between, and it saves a cache sync for each further piece. */
struct write {
    int place;
    bool has_moved;
    size_t stage_moved;
};

/* Whole lines. */
struct need {
    uint32_t buffer;
    uint8_t from, to;
    int64_t begin, end;
};

typedef RCC_VEC(struct need) need_list;

struct planner {
    struct rcc_arena arena; /* freed as soon as the transfers are known */
    const struct rcc_schedule *schedule;
    struct rcc_line_notes **notes; /* by buffer; NULL where a run writes nothing that the device holds */
    RCC_VEC(struct write) writes;
    need_list *needs; /* for each stage */
    size_t stage;
    uint32_t buffer; /* being visited */
    uint32_t steady_buffer;
    const struct rcc_use *use;
};

static uint32_t kind_of(const struct planner *p, uint32_t buffer)
{
    return p->schedule->buffers.items[buffer].kind;
}

static void visit_region(struct planner *p, const struct rcc_region *region, rcc_note_visitor *visit)
{
    int64_t size = p->schedule->buffers.items[region->buffer].size;
    p->buffer = region->buffer;
    for (int64_t run = 0; p->notes[p->buffer] && run < region->count; run++) {
        int64_t begin = region->offset + run * region->stride;
        rcc_visit_notes(p->notes[p->buffer], begin, rcc_min(begin + region->length, size), visit, p);
    }
}

/* With `to` 0 the lines are only written back. */
static void move_lines(struct planner *p, int64_t begin, int64_t end, struct line *line, uint8_t to)
{
    struct write *write = &p->writes.items[line->write];
    if (!write->has_moved)
        write->stage_moved = p->stage;
    write->has_moved = true;
    line->holders |= to;
    line->is_dirty = false;

    struct need need = {p->buffer, (uint8_t)write->place, to, begin - begin % RCC_LINE_BYTES,
                        rcc_round_up(end, RCC_LINE_BYTES)};
    need_list *needs = &p->needs[write->stage_moved];
    struct need *last = needs->count ? &needs->items[needs->count - 1] : NULL;
    if (last && last->buffer == need.buffer && last->from == need.from && last->to == to &&
        last->end == need.begin)
        last->end = need.end;
    else
        RCC_PUSH(&p->arena, needs, need);
}

static void give_to_host(void *context, int64_t begin, int64_t end, void *note)
{
    (void)context, (void)begin, (void)end;
    *(struct line *)note = fresh_from_host;
}

static void use_lines(void *context, int64_t begin, int64_t end, void *note)
{
    struct planner *p = context;
    struct line *line = note;
    const struct rcc_use *use = p->use;
    uint8_t bit = (uint8_t)(1 << use->place);
    uint32_t kind = kind_of(p, p->buffer);
    /* A line moves whole, so whoever writes a part of it must hold the rest. */
    bool needs_bytes = !use->writes || use->has_gaps || end - begin < RCC_LINE_BYTES;
    /* What a core reads of IO before anything wrote it is the spare zeros after an input. */
    bool starts_with_host =
        kind == RCC_BUFFER_STATE || (kind == RCC_BUFFER_IO && !use->writes && use->place != RCC_HOST);

    if (!line->holders && starts_with_host)
        *line = fresh_from_host;
    if (needs_bytes && line->holders && !(line->holders & bit))
        move_lines(p, begin, end, line, bit);
    if (use->writes && line->is_dirty && use->place != RCC_HOST)
        move_lines(p, begin, end, line, 0);
    if (use->writes)
        *line = (struct line){(uint32_t)p->writes.count - 1, bit, .is_dirty = use->place == RCC_HOST};
}

static void play_use(void *context, const struct rcc_use *use)
{
    struct planner *p = context;
    if (use->writes)
        RCC_PUSH(&p->arena, &p->writes, (struct write){.place = use->place});
    p->use = use;
    visit_region(p, &use->region, use_lines);
}

static void host_reads(struct planner *p, struct rcc_region region)
{
    play_use(p, &(struct rcc_use){.region = region, .place = RCC_HOST});
}

static void return_state(void *context, const struct rcc_use *use)
{
    if (use->writes && kind_of(context, use->region.buffer) == RCC_BUFFER_STATE)
        host_reads(context, use->region);
}

static void write_back(void *context, int64_t begin, int64_t end, void *note)
{
    struct line *line = note;
    if (line->is_dirty && line->holders)
        move_lines(context, begin, end, line, 0);
}

/* State is left dirty, since every run takes it to be so at its start. */
static void protect_later_run(void *context, const struct rcc_use *use)
{
    struct planner *p = context;
    if (use->writes && use->place != RCC_HOST && kind_of(p, use->region.buffer) != RCC_BUFFER_STATE)
        visit_region(p, &use->region, write_back);
}

static void mark_dirty(void *context, int64_t begin, int64_t end, void *note)
{
    (void)context, (void)begin, (void)end;
    ((struct line *)note)->is_dirty = true;
}

static void inherit_dirt(void *context, const struct rcc_use *use)
{
    struct planner *p = context;
    if (use->writes && use->place == RCC_HOST)
        visit_region(p, &use->region, mark_dirty);
}

static void visit_inputs(struct planner *p, const struct rcc_entry *entry, rcc_note_visitor *visit)
{
    for (size_t i = 0; i < entry->inputs.count; i++) {
        struct rcc_region region = rcc_io_region(&entry->inputs.items[i]);
        visit_region(p, &region, visit);
    }
}

static void visit_entry(struct planner *p, const struct rcc_entry *entry, rcc_use_visitor *visit)
{
    for (size_t s = 0; s < entry->stages.count; s++)
        rcc_stage_visit_uses(&entry->stages.items[s], visit, p);
}

static void read_steady_result(void *context, const struct rcc_use *use)
{
    struct planner *p = context;
    if (use->region.buffer == p->steady_buffer)
        play_use(p, use);
}

/* Steady results go at once to all who will read them. Nothing else that later stages need may move this
 * early, as a run may start after this stage. */
static void close_steady_stages(struct planner *p, const struct rcc_entry *entry)
{
    p->steady_buffer = entry->steady_buffer;
    for (size_t s = entry->steady_stages; s < entry->stages.count; s++)
        rcc_stage_visit_uses(&entry->stages.items[s], read_steady_result, p);
    for (size_t i = 0; i < p->writes.count; i++)
        p->writes.items[i].has_moved = false;
}

/* Entry points share buffers, and any may run after any other. Later ones may not be planned yet, so of each
 * pair the later one guards against dirty lines in both directions. */
static void play_entry(struct planner *p, const struct rcc_entry *entry)
{
    const struct rcc_entry *entries = p->schedule->entries.items;
    size_t earlier = 0;
    for (; earlier < p->schedule->entries.count && &entries[earlier] != entry; earlier++) {
        visit_inputs(p, &entries[earlier], mark_dirty);
        visit_entry(p, &entries[earlier], inherit_dirt);
    }
    RCC_PUSH(&p->arena, &p->writes, (struct write){.place = RCC_HOST});
    visit_inputs(p, entry, give_to_host);

    for (p->stage = 0; p->stage < entry->stages.count; p->stage++) {
        rcc_stage_visit_uses(&entry->stages.items[p->stage], play_use, p);
        if (p->stage + 1 == entry->steady_stages)
            close_steady_stages(p, entry);
    }

    for (size_t i = 0; i < entry->outputs.count; i++)
        host_reads(p, rcc_io_region(&entry->outputs.items[i]));
    visit_entry(p, entry, return_state);
    visit_entry(p, entry, protect_later_run);
    for (size_t e = 0; e < earlier; e++)
        visit_entry(p, &entries[e], protect_later_run);
}

static int compare_needs(const void *left, const void *right)
{
    const struct need *a = left, *b = right;
    if (a->buffer != b->buffer)
        return a->buffer < b->buffer ? -1 : 1;
    return (a->begin > b->begin) - (a->begin < b->begin);
}

/* Adds a run to a recent region whose stride leads to it, or else makes it the second run of one. */
static bool continue_region(struct rcc_stage *stage, const struct rcc_transfer *run, bool start_stride)
{
    size_t count = stage->transfers.count;
    for (size_t back = 1; back <= OPEN_REGIONS && back <= count; back++) {
        struct rcc_transfer *transfer = &stage->transfers.items[count - back];
        struct rcc_region *region = &transfer->region;
        if (transfer->from != run->from || transfer->to != run->to || region->buffer != run->region.buffer ||
            region->length != run->region.length)
            continue;
        if (start_stride && region->count == 1)
            region->stride = run->region.offset - region->offset;
        if (region->offset + region->count * region->stride == run->region.offset) {
            region->count++;
            return true;
        }
    }
    return false;
}

/* Joins one stage's needs, which may overlap, into runs of lines that go the same way. */
struct joiner {
    struct rcc_arena *arena;
    const struct rcc_schedule *schedule;
    struct rcc_stage *stage;
    const struct need *need;
    struct rcc_transfer run;
};

static void end_run(struct joiner *j)
{
    struct rcc_region *region = &j->run.region;
    if (!region->length)
        return;
    int64_t room = j->schedule->buffers.items[region->buffer].size - region->offset;
    region->stride = region->length = rcc_min(region->length, room);
    if (!continue_region(j->stage, &j->run, false) && !continue_region(j->stage, &j->run, true))
        RCC_PUSH(j->arena, &j->stage->transfers, j->run);
}

static void add_destination(void *context, int64_t begin, int64_t end, void *note)
{
    (void)begin, (void)end;
    struct line *line = note;
    line->is_needed = true;
    line->to |= ((struct joiner *)context)->need->to;
}

static void extend_run(void *context, int64_t begin, int64_t end, void *note)
{
    struct joiner *j = context;
    struct line *line = note;
    struct rcc_transfer *run = &j->run;
    if (!line->is_needed)
        return;
    bool adjoins = run->region.length && run->region.buffer == j->need->buffer &&
                   run->region.offset + run->region.length == begin && run->from == j->need->from;
    if (!adjoins || run->to != line->to) {
        end_run(j);
        *run = (struct rcc_transfer){{j->need->buffer, .offset = begin, .count = 1}, j->need->from, 0};
    }
    run->region.length += end - begin;
    run->to |= line->to;
    line->is_needed = false;
    line->to = 0;
}

static void visit_needs(const struct planner *p, const need_list *needs, rcc_note_visitor *visit,
                        struct joiner *j)
{
    for (j->need = needs->items; j->need < needs->items + needs->count; j->need++)
        rcc_visit_notes(p->notes[j->need->buffer], j->need->begin, j->need->end, visit, j);
}

static void join_needs(struct rcc_arena *arena, const struct planner *p, need_list *needs,
                       struct rcc_stage *stage)
{
    stage->transfers.count = 0;
    if (!needs->count)
        return;
    qsort(needs->items, needs->count, sizeof *needs->items, compare_needs);
    struct joiner j = {.arena = arena, .schedule = p->schedule, .stage = stage};
    visit_needs(p, needs, add_destination, &j);
    visit_needs(p, needs, extend_run, &j);
    end_run(&j);
}

static void free_arena(void *arena)
{
    rcc_arena_free(arena);
}

static struct planner *start_planner(struct rcc_arena *parent, const struct rcc_schedule *schedule,
                                     size_t stage_count)
{
    struct planner *p = RCC_NEW(parent, struct planner);
    p->arena.on_exhausted = parent->on_exhausted;
    rcc_defer(parent, free_arena, &p->arena);
    p->schedule = schedule;
    p->needs = RCC_NEW_ARRAY(&p->arena, need_list, stage_count);
    p->notes = RCC_NEW_ARRAY(&p->arena, struct rcc_line_notes *, schedule->buffers.count);
    for (uint32_t i = 0; i < schedule->buffers.count; i++) {
        uint32_t kind = kind_of(p, i);
        if (kind == RCC_BUFFER_IO || kind == RCC_BUFFER_SCRATCH || kind == RCC_BUFFER_STATE)
            p->notes[i] = rcc_line_notes_new(&p->arena, schedule->buffers.items[i].size);
    }
    return p;
}

void rcc_plan_transfers(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, struct rcc_entry *entry)
{
    size_t count = entry->stages.count;
    if (count && !entry->stages.items[count - 1].jobs.count && !entry->stages.items[count - 1].steps.count)
        entry->stages.count = --count;

    struct planner *p = start_planner(&ctx->arena, schedule, count + 1);
    play_entry(p, entry);
    if (p->needs[count].count)
        RCC_PUSH(&ctx->arena, &entry->stages, (struct rcc_stage){0});
    for (size_t s = 0; s < entry->stages.count; s++)
        join_needs(&ctx->arena, p, &p->needs[s], &entry->stages.items[s]);
    rcc_arena_free(&p->arena);
}
