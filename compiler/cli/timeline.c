#include "compiler/cli/timeline.h"

#include <math.h>

#include "compiler/cli/bundle_facts.h"

struct clock {
    struct rcc_arena *arena;
    rcc_timeline events;
    double now_us[RCC_TRACK_COUNT];
    double stage_end_us;
};

/* Tasks' times are stored as floats, so their sum may pass the stage's end by a rounding error. */
static void advance(struct clock *c, enum rcc_event_kind kind, uint32_t track, uint32_t index, double us)
{
    struct rcc_event event = {kind, track, index, c->now_us[track],
                              fmin(c->now_us[track] + us, c->stage_end_us)};
    RCC_PUSH(c->arena, &c->events, event);
    c->now_us[track] = event.end_us;
}

static void add_job(struct clock *c, const struct rcc_bundle *bundle, uint32_t index, double submit_us)
{
    const struct rcc_job_record *job = &bundle->jobs.items[index];
    size_t whole = c->events.count;
    advance(c, RCC_EVENT_JOB, job->core, index, 0);
    advance(c, RCC_EVENT_SUBMIT, job->core, index, submit_us);
    RCC_EACH (t, job->tasks)
        advance(c, RCC_EVENT_TASK, job->core, t, bundle->tasks.items[t].modelled_us);
    c->events.items[whole].end_us = c->now_us[job->core];
}

static void add_stage(struct clock *c, const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_stage_record *stage = &bundle->stages.items[index];
    const struct rcc_stage_note *note = &bundle->stage_notes.items[index];
    c->now_us[RCC_HOST] = c->stage_end_us;
    c->stage_end_us += note->modelled_us;
    advance(c, RCC_EVENT_STAGE, RCC_STAGE_TRACK, index, note->modelled_us);
    if (note->transfer_us > 0)
        advance(c, RCC_EVENT_SYNC, RCC_HOST, index, note->transfer_us);
    for (int core = 0; core < RCC_CORES; core++)
        c->now_us[core] = c->now_us[RCC_HOST];
    RCC_EACH (s, stage->steps)
        advance(c, RCC_EVENT_STEP, RCC_HOST, s, bundle->step_notes.items[s].modelled_us);
    RCC_EACH (j, stage->jobs)
        add_job(c, bundle, j, note->submit_us);
}

rcc_timeline rcc_entry_timeline(struct rcc_arena *arena, const struct rcc_bundle *bundle, size_t entry)
{
    struct clock c = {.arena = arena};
    RCC_EACH (s, bundle->entries.items[entry].stages)
        add_stage(&c, bundle, s);
    return c.events;
}

bool rcc_has_timeline(const struct rcc_bundle *bundle)
{
    return bundle->stage_notes.count == bundle->stages.count &&
           bundle->step_notes.count == bundle->steps.count && bundle->task_notes.count == bundle->tasks.count;
}
