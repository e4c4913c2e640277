/* Rules for the bytes that tasks and host steps touch. Each 64-byte line that can be written has a note. */
#include <inttypes.h>
#include <string.h>

#include "ir/verify/verifier.h"

enum { ATOMS = RCC_LINE_BYTES / RCC_ATOM_BYTES, EVERYWHERE = (1 << (RCC_HOST + 1)) - 1 };

struct rcc_line {
    uint32_t stage;            /* of the latest touch, to which the next two belong */
    uint8_t readers, writers;  /* a bit for each place */
    uint16_t holders;          /* the places that have its latest bytes */
    uint8_t precisions[ATOMS]; /* 0 if unwritten, otherwise one more than the precision */
};

struct touch {
    const struct rcc_tracked_buffer *buffer;
    enum rcc_precision precision;
    bool writes;
    bool has_example;
    struct rcc_line before, after; /* the latest whole line that it touched without fault */
};

static const char *const places[] = {"core 0", "core 1", "core 2", "the host"};
static const char *const precisions[] = {"int8", "int16", "fp16", "bf16", "int32", "fp32", "int4", "tf32"};

void rcc_track_writes(struct rcc_verifier *v, struct rcc_tracked_buffer *buffer)
{
    if (!buffer->lines)
        buffer->lines = RCC_NEW_ARRAY(&v->arena, struct rcc_line, rcc_ceil_div(buffer->size, RCC_LINE_BYTES));
}

static struct rcc_line *line_at(const struct rcc_verifier *v, const struct rcc_tracked_buffer *buffer,
                                int64_t index)
{
    struct rcc_line *line = &buffer->lines[index];
    if (line->stage < v->first_stage) {
        uint8_t start = buffer->starts_written ? RCC_ANY_PRECISION + 1 : 0;
        *line = (struct rcc_line){.holders = EVERYWHERE, .precisions = {start, start, start, start}};
    }
    if (line->stage != v->stage)
        line->readers = line->writers = 0;
    line->stage = v->stage;
    return line;
}

static bool check_read(struct rcc_verifier *v, const struct touch *touch, uint8_t stored, int64_t byte)
{
    enum rcc_precision wanted = touch->precision == RCC_TF32 ? RCC_FP32 : touch->precision;
    if (!stored)
        return rcc_require(v, false, RCC_RULE_UNWRITTEN,
                           "it reads byte %" PRId64 " of %s, which nothing has written", byte,
                           touch->buffer->name);
    if (wanted == RCC_ANY_PRECISION || stored == RCC_ANY_PRECISION + 1 || stored == wanted + 1)
        return true;
    return rcc_require(v, false, RCC_RULE_TYPES,
                       "it reads byte %" PRId64 " of %s as %s, but that was written as %s", byte,
                       touch->buffer->name, precisions[wanted], precisions[stored - 1]);
}

/* Atoms [atom, end) of one line. Only the first fault is reported, so it takes and returns `is_sound`. */
static bool touch_line(struct rcc_verifier *v, const struct touch *touch, int64_t atom, int64_t end,
                       bool is_sound)
{
    uint8_t bit = (uint8_t)(1 << v->place);
    struct rcc_line *line = line_at(v, touch->buffer, atom / ATOMS);
    unsigned rivals = (line->writers | (touch->writes ? line->readers : 0)) & ~bit;
    if (rivals && is_sound)
        is_sound = rcc_require(v, false, RCC_RULE_RACE,
                               "%s and %s both use the line at byte %" PRId64 " of %s, and one writes it",
                               places[__builtin_ctz(rivals)], places[v->place], atom / ATOMS * RCC_LINE_BYTES,
                               touch->buffer->name);
    if (!touch->writes && v->tracks_copies && !(line->holders & bit) && is_sound)
        is_sound =
            rcc_require(v, false, RCC_RULE_STALE_COPY, "no transfer brings byte %" PRId64 " of %s to %s",
                        atom * RCC_ATOM_BYTES, touch->buffer->name, places[v->place]);
    *(touch->writes ? &line->writers : &line->readers) |= bit;
    line->holders = touch->writes ? bit : line->holders;
    for (; atom < end; atom++) {
        if (touch->writes)
            line->precisions[atom % ATOMS] = (uint8_t)(touch->precision + 1);
        else if (is_sound && line->precisions[atom % ATOMS] != touch->precision + 1)
            is_sound = check_read(v, touch, line->precisions[atom % ATOMS], atom * RCC_ATOM_BYTES);
    }
    return is_sound;
}

/* Neighbouring lines mostly have one history, and equal notes change alike. Returns the first line that
 * differs. */
static int64_t follow_example(const struct touch *touch, int64_t index, int64_t end)
{
    const struct rcc_line before = touch->before, after = touch->after;
    struct rcc_line *lines = touch->buffer->lines;
    for (; index < end && !memcmp(&lines[index], &before, sizeof before); index++)
        lines[index] = after;
    return index;
}

static bool touch_run(struct rcc_verifier *v, struct touch *touch, int64_t offset, int64_t length)
{
    int64_t end = rcc_ceil_div(offset + length, RCC_ATOM_BYTES);
    bool is_sound = true;
    for (int64_t atom = offset / RCC_ATOM_BYTES, next; atom < end; atom = next) {
        if (touch->has_example && atom % ATOMS == 0)
            atom = ATOMS * follow_example(touch, atom / ATOMS, end / ATOMS);
        if (atom == end)
            break;
        next = rcc_min(end, (atom / ATOMS + 1) * ATOMS);
        const struct rcc_line *line = &touch->buffer->lines[atom / ATOMS], before = *line;
        is_sound = touch_line(v, touch, atom, next, is_sound);
        if (is_sound && next - atom == ATOMS) {
            touch->has_example = true;
            touch->before = before;
            touch->after = *line;
        }
    }
    return is_sound;
}

void rcc_touch_region(struct rcc_verifier *v, const struct rcc_region *region, enum rcc_precision precision,
                      bool writes)
{
    struct touch touch = {.buffer = &v->buffers[region->buffer], .precision = precision, .writes = writes};
    for (int64_t i = 0; touch.buffer->lines && i < region->count; i++)
        if (!touch_run(v, &touch, region->offset + i * region->stride, region->length) && !writes)
            return;
}

void rcc_apply_transfer(struct rcc_verifier *v, const struct rcc_transfer *transfer)
{
    const struct rcc_region *region = &transfer->region;
    const struct rcc_tracked_buffer *buffer = &v->buffers[region->buffer];
    for (int64_t i = 0; buffer->lines && i < region->count; i++) {
        int64_t start = region->offset + i * region->stride;
        for (int64_t index = start / RCC_LINE_BYTES; index * RCC_LINE_BYTES < start + region->length;
             index++) {
            struct rcc_line *line = line_at(v, buffer, index);
            /* Copying from a place that lacks the latest bytes spoils those that had them. */
            line->holders = (uint8_t)(line->holders >> transfer->from & 1 ? line->holders | transfer->to
                                                                          : line->holders & ~transfer->to);
        }
    }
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

static void touch_dma(struct rcc_verifier *v, const struct rcc_dma *dma, const struct rcc_binding *binding,
                      enum rcc_precision precision)
{
    struct rcc_tracked_buffer *buffer = &v->buffers[binding->buffer];
    if (dma->writes || !buffer->starts_written || !v->tracks_copies)
        rcc_track_writes(v, buffer);
    for (int64_t outer = 0; buffer->lines && outer < dma->counts[1] * dma->counts[2]; outer++) {
        int64_t offset = binding->offset + dma->offset + outer % dma->counts[1] * dma->strides[1] +
                         outer / dma->counts[1] * dma->strides[2];
        rcc_touch_region(v,
                         &(struct rcc_region){(uint32_t)binding->buffer, 0, offset, dma->length,
                                              dma->counts[0], dma->strides[0]},
                         precision, dma->writes);
    }
}

/* A standalone task may work in place. Ranges with gaps may interleave, so only solid ones are judged. */
static void check_overlap(struct rcc_verifier *v, const struct rcc_dma *read, const struct rcc_dma *write,
                          const struct rcc_binding *bindings)
{
    const struct rcc_binding *from = &bindings[read->reg], *to = &bindings[write->reg];
    struct bounds in = bounds_of(read, from), out = bounds_of(write, to);
    bool is_solid = out.high - out.low == write->length, is_same = in.low == out.low && in.high == out.high;
    if (from->buffer == to->buffer && is_solid && in.low < out.high && out.low < in.low + read->length &&
        !(is_same && !rcc_is_convolution(&v->core->task)))
        rcc_require(v, false, RCC_RULE_IN_PLACE, "its output overlaps what it reads through %s",
                    rcc_reg_name(read->reg));
}

void rcc_check_task_memory(struct rcc_verifier *v, const struct rcc_binding *bindings)
{
    const struct rcc_task_state *task = &v->core->task;
    struct rcc_dma_list list = rcc_task_dma(task);
    for (int i = 0; i < list.count; i++)
        if (!is_inside(v, &list.items[i], &bindings[list.items[i].reg]))
            return;
    /* The vendor's table load is a task that copies one atom of anything. */
    bool is_only_a_load = v->core->loads_lut && !rcc_uses_lut(task);
    for (int i = 0; i < list.count; i++) {
        const struct rcc_dma *dma = &list.items[i];
        if (!dma->writes)
            check_overlap(v, dma, &list.items[list.count - 1], bindings);
        bool is_kept = dma->reg == CNA_FEATURE_DATA_ADDR && rcc_task_field(task, CNA_CBUF_CON0_DATA_REUSE);
        if (!is_kept && !(is_only_a_load && !dma->writes))
            touch_dma(v, dma, &bindings[dma->reg], is_only_a_load ? RCC_ANY_PRECISION : dma->precision);
    }
}
