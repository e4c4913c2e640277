/* A note for each 64-byte line of the buffers that a run writes. Memory is taken a page at a time,
 * so a buffer costs only where it is touched. */
#pragma once

#include "ir/schedule/schedule.h"

enum { RCC_SHADOW_PAGE_LINES = 4096 };

struct rcc_shadow {
    struct rcc_arena arena; /* also for whatever else lasts as long as the shadow */
    const struct rcc_schedule *schedule;
    size_t note_size;
    char ***pages; /* by buffer, then by page */
};

/* rcc_arena_free(&shadow->arena) ends it. If memory runs out first, it ends with `parent`. */
struct rcc_shadow *rcc_shadow_start(struct rcc_arena *parent, const struct rcc_schedule *schedule,
                                    size_t note_size);

/* Lines [first, first + count) of a buffer, within one page, and their notes. Notes start as zeros. */
struct rcc_lines {
    uint32_t buffer;
    int64_t first, count;
    void *notes;
    bool is_partial; /* one line, of which the region may hold only a part */
};

typedef void rcc_line_visitor(void *context, const struct rcc_lines *lines);

/* Visits the lines that a region touches, in rising order. Only IO, SCRATCH and STATE have any. */
void rcc_shadow_visit(struct rcc_shadow *shadow, const struct rcc_region *region, rcc_line_visitor *visit,
                      void *context);

/* One read or write by a core or the host. */
struct rcc_use {
    struct rcc_region region;
    int place;
    bool writes;
    bool has_gaps; /* a write that may leave bytes of the region as they were */
    const char *node;
};

typedef void rcc_use_visitor(void *context, const struct rcc_use *use);

/* Visits all that a stage reads and writes, in the order of each place. A host operand counts as its whole
 * extent. */
void rcc_stage_visit_uses(const struct rcc_stage *stage, rcc_use_visitor *visit, void *context);

struct rcc_region rcc_io_region(const struct rcc_io_tensor *tensor);
