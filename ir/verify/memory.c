/* Rules for the bytes that tasks and host steps touch. Each 64-byte line that can be written has a note. */
#include <inttypes.h>

#include "ir/verify/verifier.h"

enum { ATOMS = RCC_LINE_BYTES / RCC_ATOM_BYTES, EVERYWHERE = (1 << (RCC_HOST + 1)) - 1 };

struct line {
    uint32_t stage;            /* of the latest touch, to which the next two belong */
    uint8_t readers, writers;  /* a bit for each place */
    uint8_t holders;           /* the places that have its latest bytes */
    uint8_t output_atoms;      /* a bit for each, only while a task's operands are compared with its output */
    uint8_t precisions[ATOMS]; /* 0 if unwritten, otherwise one more than the precision */
    /* Items, by their number in a lane: each lane's latest to touch it, and the latest to write it. */
    uint32_t touched[RCC_LANES], written : 30, writing_lane : 2;
};

_Static_assert(sizeof(struct line) <= RCC_NOTE_BYTES, "a line's state is its note");

/* One read or write, of which only the first fault is reported. */
struct touch {
    struct rcc_verifier *v;
    const struct rcc_tracked_buffer *buffer;
    enum rcc_precision precision;
    bool writes, has_fault;
};

static const char *const places[] = {"core 0", "core 1", "core 2", "the host"};
static const char *const precisions[] = {"int8", "int16", "fp16", "bf16", "int32", "fp32", "int4", "tf32"};

void rcc_track_writes(struct rcc_verifier *v, struct rcc_tracked_buffer *buffer)
{
    if (!buffer->notes)
        buffer->notes = rcc_line_notes_new(&v->arena, buffer->size);
}

static void visit_region(const struct rcc_verifier *v, const struct rcc_region *region,
                         rcc_note_visitor *visit, void *context)
{
    struct rcc_line_notes *notes = v->buffers[region->buffer].notes;
    for (int64_t i = 0; notes && i < region->count; i++) {
        int64_t begin = region->offset + i * region->stride;
        rcc_visit_notes(notes, begin, begin + region->length, visit, context);
    }
}

/* Forgets what the note says of other runs and stages. */
static struct line *present_line(const struct rcc_verifier *v, const struct rcc_tracked_buffer *buffer,
                                 void *note)
{
    struct line *line = note;
    if (line->stage < v->first_stage) {
        uint8_t start = buffer->starts_written ? RCC_ANY_PRECISION + 1 : 0;
        *line = (struct line){.holders = buffer->starts_with_host ? 1 << RCC_HOST : EVERYWHERE,
                              .precisions = {start, start, start, start}};
    }
    if (line->stage != v->stage)
        line->readers = line->writers = 0;
    line->stage = v->stage;
    return line;
}

/* A bit for each atom that visited bytes touch in their line, or in each of their lines. */
static unsigned atoms_of(int64_t begin, int64_t end)
{
    int64_t first = begin % RCC_LINE_BYTES / RCC_ATOM_BYTES,
            last = (end - 1) % RCC_LINE_BYTES / RCC_ATOM_BYTES;
    return (2U << last) - (1U << first);
}

static bool check_read(const struct touch *touch, uint8_t stored, int64_t byte)
{
    enum rcc_precision wanted = touch->precision == RCC_TF32 ? RCC_FP32 : touch->precision;
    if (!stored)
        return rcc_require(touch->v, false, RCC_RULE_UNWRITTEN,
                           "it reads byte %" PRId64 " of %s, which nothing has written", byte,
                           touch->buffer->name);
    if (wanted == RCC_ANY_PRECISION || stored == RCC_ANY_PRECISION + 1 || stored == wanted + 1)
        return true;
    return rcc_require(touch->v, false, RCC_RULE_TYPES,
                       "it reads byte %" PRId64 " of %s as %s, but that was written as %s", byte,
                       touch->buffer->name, precisions[wanted], precisions[stored - 1]);
}

static bool check_line(const struct touch *touch, const struct line *line, int64_t begin, int64_t end)
{
    struct rcc_verifier *v = touch->v;
    unsigned bit = 1U << v->place, rivals = (line->writers | (touch->writes ? line->readers : 0)) & ~bit;
    int64_t start = begin - begin % RCC_LINE_BYTES;
    if (rivals)
        return rcc_require(v, false, RCC_RULE_RACE,
                           "%s and %s both use the line at byte %" PRId64 " of %s, and one writes it",
                           places[__builtin_ctz(rivals)], places[v->place], start, touch->buffer->name);
    /* A line moves whole, so whoever writes a part of it must hold the rest. */
    if (v->tracks_copies && !(line->holders & bit) && (!touch->writes || end - begin < RCC_LINE_BYTES))
        return rcc_require(v, false, RCC_RULE_STALE_COPY,
                           "no transfer brings the line at byte %" PRId64 " of %s to %s", start,
                           touch->buffer->name, places[v->place]);
    unsigned read = touch->writes ? 0 : atoms_of(begin, end);
    for (int64_t atom = 0; atom < ATOMS; atom++)
        if (read >> atom & 1 && !check_read(touch, line->precisions[atom], start + atom * RCC_ATOM_BYTES))
            return false;
    return true;
}

static bool follows_earlier_items(const struct touch *touch, struct line *line, int64_t begin)
{
    const struct rcc_moment *now = touch->v->moment;
    int rival = line->written > now->seen[line->writing_lane] ? (int)line->writing_lane : -1;
    for (int lane = 0; touch->writes && lane < RCC_LANES; lane++) {
        rival = line->touched[lane] > now->seen[lane] ? lane : rival;
        line->touched[lane] = 0;
    }
    line->touched[now->lane] = now->seen[now->lane];
    if (touch->writes) {
        line->written = now->seen[now->lane] & ((1U << 30) - 1);
        line->writing_lane = now->lane & 3;
    }
    return rival < 0 || touch->has_fault ||
           rcc_require(touch->v, false, RCC_RULE_RACE,
                       "it does not wait for an item of %s, though both use the line at byte %" PRId64
                       " of %s, and one writes or syncs it",
                       places[rival], begin - begin % RCC_LINE_BYTES, touch->buffer->name);
}

static void hold_lines(void *context, int64_t begin, int64_t end, void *note)
{
    (void)end;
    struct touch *touch = context;
    touch->has_fault |= !follows_earlier_items(touch, present_line(touch->v, touch->buffer, note), begin);
}

void rcc_hold_region(struct rcc_verifier *v, const struct rcc_region *region)
{
    visit_region(v, region, hold_lines, &(struct touch){v, &v->buffers[region->buffer], .writes = true});
}

static void touch_lines(void *context, int64_t begin, int64_t end, void *note)
{
    struct touch *touch = context;
    struct line *line = present_line(touch->v, touch->buffer, note);
    uint8_t bit = (uint8_t)(1 << touch->v->place);
    touch->has_fault = touch->has_fault || !check_line(touch, line, begin, end);
    if (touch->v->moment && !follows_earlier_items(touch, line, begin))
        touch->has_fault = true;
    if (!touch->writes) {
        line->readers |= bit;
        return;
    }
    line->writers |= bit;
    line->holders = bit;
    for (unsigned atom = 0, written = atoms_of(begin, end); atom < ATOMS; atom++)
        if (written >> atom & 1)
            line->precisions[atom] = (uint8_t)(touch->precision + 1);
}

void rcc_touch_region(struct rcc_verifier *v, const struct rcc_region *region, enum rcc_precision precision,
                      bool writes)
{
    visit_region(v, region, touch_lines,
                 &(struct touch){v, &v->buffers[region->buffer], precision, writes, false});
}

struct move {
    const struct rcc_verifier *v;
    const struct rcc_transfer *transfer;
};

static void move_lines(void *context, int64_t begin, int64_t end, void *note)
{
    (void)begin, (void)end;
    const struct move *move = context;
    const struct rcc_transfer *transfer = move->transfer;
    struct line *line = present_line(move->v, &move->v->buffers[transfer->region.buffer], note);
    /* Copying from a place that lacks the latest bytes spoils those that had them. */
    line->holders = (uint8_t)(line->holders >> transfer->from & 1 ? line->holders | transfer->to
                                                                  : line->holders & ~transfer->to);
}

void rcc_apply_transfer(struct rcc_verifier *v, const struct rcc_transfer *transfer)
{
    visit_region(v, &transfer->region, move_lines, &(struct move){v, transfer});
}

struct bounds {
    int64_t low, high;
};

static struct bounds bounds_of(const struct rcc_dma *dma, const struct rcc_binding *binding)
{
    struct bounds bounds = {binding->offset + dma->offset, binding->offset + dma->offset + dma->length};
    for (int d = 0; d < 3; d++)
        *(dma->strides[d] < 0 ? &bounds.low : &bounds.high) += (dma->counts[d] - 1) * dma->strides[d];
    return bounds;
}

static bool is_inside(struct rcc_verifier *v, const struct rcc_dma *dma, const struct rcc_binding *binding)
{
    const char *name = rcc_reg_name(dma->reg);
    if (!binding->is_bound)
        return rcc_require(v, false, v->tracks_copies ? RCC_RULE_RELOCATION : RCC_RULE_DMA_RANGE,
                           "%s points into no buffer", name);
    struct bounds bounds = bounds_of(dma, binding);
    /* Runs that lie over each other could make a small task take any time to follow. */
    int64_t moved = dma->length * dma->counts[0] * dma->counts[1] * dma->counts[2];
    return rcc_require(v, binding->offset % RCC_ATOM_BYTES == 0, RCC_RULE_DMA_RANGE,
                       "%s is not a multiple of 16", name) &&
           rcc_require(v, bounds.low >= binding->low && bounds.high <= binding->high, RCC_RULE_DMA_RANGE,
                       "%s reaches bytes %" PRId64 " to %" PRId64 " of %s, outside %" PRId64 " to %" PRId64,
                       name, bounds.low, bounds.high, v->buffers[binding->buffer].name, binding->low,
                       binding->high) &&
           rcc_require(v, moved <= (bounds.high - bounds.low) * (dma->writes ? 1 : 4), RCC_RULE_DMA_RANGE,
                       "the strides of %s make its rows overlap", name);
}

static void visit_dma(const struct rcc_verifier *v, const struct rcc_dma *dma,
                      const struct rcc_binding *binding, rcc_note_visitor *visit, void *context)
{
    struct rcc_region region = {(uint32_t)binding->buffer, .length = dma->length, .count = dma->counts[0],
                                .stride = dma->strides[0]};
    for (int64_t outer = 0; outer < dma->counts[2]; outer++)
        for (int64_t middle = 0; middle < dma->counts[1]; middle++) {
            region.offset =
                binding->offset + dma->offset + middle * dma->strides[1] + outer * dma->strides[2];
            visit_region(v, &region, visit, context);
        }
}

static void touch_dma(struct rcc_verifier *v, const struct rcc_dma *dma, const struct rcc_binding *binding,
                      enum rcc_precision precision)
{
    visit_dma(v, dma, binding, touch_lines,
              &(struct touch){v, &v->buffers[binding->buffer], precision, dma->writes, false});
}

static void mark_output(void *context, int64_t begin, int64_t end, void *note)
{
    (void)context;
    ((struct line *)note)->output_atoms |= (uint8_t)atoms_of(begin, end);
}

static void meet_output(void *meets, int64_t begin, int64_t end, void *note)
{
    *(bool *)meets |= (((struct line *)note)->output_atoms & atoms_of(begin, end)) != 0;
}

static void unmark_output(void *context, int64_t begin, int64_t end, void *note)
{
    (void)context, (void)begin, (void)end;
    ((struct line *)note)->output_atoms = 0;
}

/* A standalone task may work in place. Tiles with gaps may interleave, so their bounds do not settle it. */
static void check_overlap(struct rcc_verifier *v, const struct rcc_dma *read, const struct rcc_dma *write,
                          const struct rcc_binding *bindings)
{
    const struct rcc_binding *from = &bindings[read->reg], *to = &bindings[write->reg];
    struct bounds in = bounds_of(read, from), out = bounds_of(write, to);
    bool is_in_place = in.low == out.low && in.high == out.high && !rcc_is_convolution(&v->core->task);
    if (from->buffer != to->buffer || in.high <= out.low || out.high <= in.low || is_in_place)
        return;
    bool meets = false;
    visit_dma(v, write, to, mark_output, NULL);
    visit_dma(v, read, from, meet_output, &meets);
    visit_dma(v, write, to, unmark_output, NULL);
    rcc_require(v, !meets, RCC_RULE_IN_PLACE, "its output overlaps what it reads through %s",
                rcc_reg_name(read->reg));
}

void rcc_check_task_memory(struct rcc_verifier *v, const struct rcc_binding *bindings)
{
    const struct rcc_task_state *task = &v->core->task;
    struct rcc_dma_list list = rcc_task_dma(task);
    const struct rcc_dma *end = list.items + list.count;
    for (const struct rcc_dma *dma = list.items; dma < end; dma++) {
        if (!is_inside(v, dma, &bindings[dma->reg]))
            return;
        if (dma->writes || !v->tracks_copies)
            rcc_track_writes(v, &v->buffers[bindings[dma->reg].buffer]);
    }
    /* The vendor's table load is a task that copies one atom of anything. */
    bool is_only_a_load = v->core->loads_lut && !rcc_uses_lut(task);
    for (const struct rcc_dma *dma = list.items; dma < end; dma++) {
        for (const struct rcc_dma *later = dma; later < end && !dma->writes; later++)
            if (later->writes)
                check_overlap(v, dma, later, bindings);
        bool is_kept = dma->reg == CNA_FEATURE_DATA_ADDR && rcc_task_field(task, CNA_CBUF_CON0_DATA_REUSE);
        if (!is_kept && !(is_only_a_load && !dma->writes))
            touch_dma(v, dma, &bindings[dma->reg], is_only_a_load ? RCC_ANY_PRECISION : dma->precision);
    }
}
