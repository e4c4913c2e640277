/* What the stages of a schedule read and write. */
#pragma once

#include "ir/schedule/schedule.h"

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
void rcc_job_visit_uses(const struct rcc_job *job, rcc_use_visitor *visit, void *context);
void rcc_step_visit_uses(const struct rcc_scheduled_step *scheduled, rcc_use_visitor *visit, void *context);

struct rcc_region rcc_io_region(const struct rcc_io_tensor *tensor);
