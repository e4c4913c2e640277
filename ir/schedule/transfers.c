/* Plays an entry point over a shadow of its buffers, noting each line that a place needs and does not hold,
 * then joins each stage's needs into regions. */
#include <stdlib.h>
#include <string.h>

#include "ir/base/numbers.h"
#include "ir/schedule/shadow.h"

enum { HOST_BIT = 1 << RCC_HOST, INITIAL_WRITE = 0, OPEN_REGIONS = 8 };

struct line {
    uint32_t write;  /* the latest */
    uint8_t holders; /* a bit for each place that has the latest bytes; 0 if they are undefined */
    bool is_dirty;   /* the host's cache may still have to write it back */
    bool is_needed;  /* with `to`, only while a stage's needs are joined */
    uint8_t to;
};

/* Everything that a write made moves in one stage, the first that needs any of it. That is safe for a line
 * needed later, which has not changed in between, and it saves a cache sync for each further piece. */
struct write {
    int place;
    bool has_moved;
    size_t stage_moved;
};

struct need {
    struct rcc_lines lines;
    uint8_t from, to;
};

struct needs {
    struct need *items;
    size_t count, capacity;
};

struct planner {
    struct rcc_shadow *shadow;
    RCC_VEC(struct write) writes;
    struct needs *needs; /* for each stage */
    size_t stage;
    const struct rcc_use *use;
};

static uint32_t kind_of(const struct planner *p, uint32_t buffer)
{
    return p->shadow->schedule->buffers.items[buffer].kind;
}

/* Moves `count` lines with equal notes, but changes only the first note. With `to` 0 they are only written
 * back. */
static void move_lines(struct planner *p, const struct rcc_lines *lines, int64_t index, int64_t count,
                       uint8_t to)
{
    struct line *line = (struct line *)lines->notes + index;
    struct write *write = &p->writes.items[line->write];
    if (!write->has_moved)
        write->stage_moved = p->stage;
    write->has_moved = true;
    line->holders |= to;
    line->is_dirty = false;

    struct needs *needs = &p->needs[write->stage_moved];
    struct need *last = needs->count ? &needs->items[needs->count - 1] : NULL;
    if (index && last && last->from == write->place && last->to == to &&
        (struct line *)last->lines.notes + last->lines.count == line) {
        last->lines.count += count;
        return;
    }
    struct need need = {{lines->buffer, lines->first + index, count, line, false}, (uint8_t)write->place, to};
    RCC_PUSH(&p->shadow->arena, needs, need);
}

static void give_to_host(void *context, const struct rcc_lines *lines)
{
    (void)context;
    struct line *notes = lines->notes;
    for (int64_t i = 0; i < lines->count; i++)
        notes[i] = (struct line){INITIAL_WRITE, HOST_BIT, .is_dirty = true};
}

static void use_lines(void *context, const struct rcc_lines *lines)
{
    struct planner *p = context;
    const struct rcc_use *use = p->use;
    uint8_t bit = (uint8_t)(1 << use->place);
    uint32_t kind = kind_of(p, lines->buffer);
    /* A line moves whole, so whoever writes a part of it must hold the rest. */
    bool needs_bytes = !use->writes || use->has_gaps || lines->is_partial;
    /* What a core reads of IO before anything wrote it is the zero padding of an input. */
    bool starts_with_host =
        kind == RCC_BUFFER_STATE || (kind == RCC_BUFFER_IO && !use->writes && use->place != RCC_HOST);

    struct line *notes = lines->notes;
    for (int64_t i = 0, end; i < lines->count; i = end) {
        struct line *line = &notes[i];
        for (end = i + 1; end < lines->count && !memcmp(line, &notes[end], sizeof *line);)
            end++;
        if (!line->holders && starts_with_host)
            *line = (struct line){INITIAL_WRITE, HOST_BIT, .is_dirty = true};
        if (needs_bytes && line->holders && !(line->holders & bit))
            move_lines(p, lines, i, end - i, bit);
        if (use->writes && line->is_dirty && use->place != RCC_HOST)
            move_lines(p, lines, i, end - i, 0);
        if (use->writes)
            *line = (struct line){(uint32_t)p->writes.count - 1, bit, .is_dirty = use->place == RCC_HOST};
        const struct line result = *line;
        for (int64_t same = i + 1; same < end; same++)
            memcpy(&notes[same], &result, sizeof result);
    }
}

static void play_use(void *context, const struct rcc_use *use)
{
    struct planner *p = context;
    if (use->writes)
        RCC_PUSH(&p->shadow->arena, &p->writes, (struct write){.place = use->place});
    p->use = use;
    rcc_shadow_visit(p->shadow, &use->region, use_lines, p);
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

static void write_back(void *context, const struct rcc_lines *lines)
{
    const struct line *notes = lines->notes;
    for (int64_t i = 0; i < lines->count; i++)
        if (notes[i].is_dirty && notes[i].holders)
            move_lines(context, lines, i, 1, 0);
}

/* State is left dirty, since every run takes it to be so at its start. */
static void protect_later_run(void *context, const struct rcc_use *use)
{
    struct planner *p = context;
    if (use->writes && use->place != RCC_HOST && kind_of(p, use->region.buffer) != RCC_BUFFER_STATE)
        rcc_shadow_visit(p->shadow, &use->region, write_back, p);
}

static void mark_dirty(void *context, const struct rcc_lines *lines)
{
    (void)context;
    struct line *notes = lines->notes;
    for (int64_t i = 0; i < lines->count; i++)
        notes[i].is_dirty = true;
}

static void inherit_dirt(void *context, const struct rcc_use *use)
{
    struct planner *p = context;
    if (use->writes && use->place == RCC_HOST)
        rcc_shadow_visit(p->shadow, &use->region, mark_dirty, p);
}

static void visit_inputs(struct planner *p, const struct rcc_entry *entry, rcc_line_visitor *visit)
{
    for (size_t i = 0; i < entry->inputs.count; i++) {
        struct rcc_region region = rcc_io_region(&entry->inputs.items[i]);
        rcc_shadow_visit(p->shadow, &region, visit, p);
    }
}

static void visit_entry(struct planner *p, const struct rcc_entry *entry, rcc_use_visitor *visit)
{
    for (size_t s = 0; s < entry->stages.count; s++)
        rcc_stage_visit_uses(&entry->stages.items[s], visit, p);
}

/* Entry points share buffers, and any may run after any other. Later ones may not be planned yet, so of each
 * pair the later one guards against dirty lines in both directions. */
static void play_entry(struct planner *p, const struct rcc_entry *entry)
{
    const struct rcc_entry *entries = p->shadow->schedule->entries.items;
    size_t earlier = 0;
    for (; earlier < p->shadow->schedule->entries.count && &entries[earlier] != entry; earlier++) {
        visit_inputs(p, &entries[earlier], mark_dirty);
        visit_entry(p, &entries[earlier], inherit_dirt);
    }
    RCC_PUSH(&p->shadow->arena, &p->writes, (struct write){.place = RCC_HOST});
    visit_inputs(p, entry, give_to_host);

    for (p->stage = 0; p->stage < entry->stages.count; p->stage++)
        rcc_stage_visit_uses(&entry->stages.items[p->stage], play_use, p);

    for (size_t i = 0; i < entry->outputs.count; i++)
        host_reads(p, rcc_io_region(&entry->outputs.items[i]));
    visit_entry(p, entry, return_state);
    visit_entry(p, entry, protect_later_run);
    for (size_t e = 0; e < earlier; e++)
        visit_entry(p, &entries[e], protect_later_run);
}

static int compare_needs(const void *left, const void *right)
{
    const struct rcc_lines *a = &((const struct need *)left)->lines,
                           *b = &((const struct need *)right)->lines;
    if (a->buffer != b->buffer)
        return a->buffer < b->buffer ? -1 : 1;
    return (a->first > b->first) - (a->first < b->first);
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

static void add_run(struct rcc_arena *arena, const struct rcc_schedule *schedule, struct rcc_stage *stage,
                    struct rcc_transfer run)
{
    if (!run.region.length)
        return;
    int64_t room = schedule->buffers.items[run.region.buffer].size - run.region.offset;
    run.region.stride = run.region.length = rcc_min(run.region.length, room);
    if (!continue_region(stage, &run, false) && !continue_region(stage, &run, true))
        RCC_PUSH(arena, &stage->transfers, run);
}

static void merge_destinations(const struct needs *needs)
{
    for (size_t n = 0; n < needs->count; n++) {
        struct line *notes = needs->items[n].lines.notes;
        for (int64_t i = 0; i < needs->items[n].lines.count; i++) {
            notes[i].is_needed = true;
            notes[i].to |= needs->items[n].to;
        }
    }
}

static void join_needs(struct rcc_arena *arena, const struct rcc_schedule *schedule, struct needs *needs,
                       struct rcc_stage *stage)
{
    stage->transfers.count = 0;
    if (!needs->count)
        return;
    qsort(needs->items, needs->count, sizeof *needs->items, compare_needs);
    merge_destinations(needs);
    /* On rknpu one sync serves all cores, so neighbours for different cores are cheaper as one run. */
    bool host_serves_all = schedule->target & RCC_TARGET_RKNPU;
    struct rcc_transfer run = {0};
    for (size_t n = 0; n < needs->count; n++) {
        const struct need *need = &needs->items[n];
        for (int64_t i = 0; i < need->lines.count; i++) {
            struct line *line = (struct line *)need->lines.notes + i;
            if (!line->is_needed)
                continue;
            int64_t offset = (need->lines.first + i) * RCC_LINE_BYTES;
            bool adjoins = run.region.length && run.region.buffer == need->lines.buffer &&
                           run.region.offset + run.region.length == offset && run.from == need->from;
            if (!adjoins || (run.to != line->to && !(host_serves_all && run.from == RCC_HOST))) {
                add_run(arena, schedule, stage, run);
                run =
                    (struct rcc_transfer){{need->lines.buffer, .offset = offset, .count = 1}, need->from, 0};
            }
            run.region.length += RCC_LINE_BYTES;
            run.to |= line->to;
            line->is_needed = false;
            line->to = 0;
        }
    }
    add_run(arena, schedule, stage, run);
}

void rcc_plan_transfers(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, struct rcc_entry *entry)
{
    size_t count = entry->stages.count;
    if (count && !entry->stages.items[count - 1].jobs.count && !entry->stages.items[count - 1].steps.count)
        entry->stages.count = --count;

    struct planner p = {.shadow = rcc_shadow_start(&ctx->arena, schedule, sizeof(struct line))};
    p.needs = RCC_NEW_ARRAY(&p.shadow->arena, struct needs, count + 1);
    play_entry(&p, entry);
    if (p.needs[count].count)
        RCC_PUSH(&ctx->arena, &entry->stages, (struct rcc_stage){0});
    for (size_t s = 0; s < entry->stages.count; s++)
        join_needs(&ctx->arena, schedule, &p.needs[s], &entry->stages.items[s]);
    rcc_arena_free(&p.shadow->arena);
}
