#include "compiler/cli/inspect/timeline.h"

#include <math.h>

#include "compiler/cli/inspect/bundle_facts.h"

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
    c->now_us[RCC_HOST] += rcc_stage_wait_us(bundle, index);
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

/* A copy of one whole input as batches of matrices. Windows take more dimensions, or a step for each tap. */
static bool converts_input(const struct rcc_bundle *bundle, struct rcc_span inputs, uint32_t index)
{
    struct rcc_host_step step = rcc_bundle_step(bundle, &bundle->steps.items[index]);
    if (*rcc_bundle_name(bundle, bundle->step_notes.items[index].reason) || step.operand_count != 2)
        return false;
    double elements = 1;
    int rank = 0;
    for (int d = 0; d < step.rank; d++) {
        elements *= (double)step.dims[d];
        rank += step.dims[d] > 1;
    }
    const struct rcc_operand *from = &step.operands[step.operands[0].is_written];
    RCC_EACH (i, inputs) {
        const struct rcc_tensor_record *input = &bundle->tensors.items[i];
        double whole = 1;
        for (uint32_t d = 0; d < input->rank; d++)
            whole *= (double)input->dims[d];
        if (input->buffer == from->buffer && input->offset == from->offset && whole == elements)
            return rank <= 3;
    }
    return false;
}

double rcc_entry_npu_us(const struct rcc_bundle *bundle, size_t entry)
{
    if (!rcc_has_timeline(bundle))
        return 0;
    const struct rcc_entry_record *record = &bundle->entries.items[entry];
    double us = 0, npu_us = 0;
    bool has_started = false;
    RCC_EACH (s, record->stages) {
        const struct rcc_stage_record *stage = &bundle->stages.items[s];
        us += bundle->stage_notes.items[s].modelled_us;
        has_started |= stage->jobs.count != 0;
        RCC_EACH (i, stage->steps)
            if (!has_started && converts_input(bundle, record->inputs, i))
                us -= bundle->step_notes.items[i].modelled_us;
        npu_us = stage->jobs.count ? us : npu_us;
    }
    return npu_us;
}

double rcc_stage_wait_us(const struct rcc_bundle *bundle, uint32_t stage)
{
    const struct rcc_stage_note *note = &bundle->stage_notes.items[stage];
    double place_us[RCC_HOST + 1] = {0}, slowest = 0;
    RCC_EACH (i, bundle->stages.items[stage].steps)
        place_us[RCC_HOST] += bundle->step_notes.items[i].modelled_us;
    RCC_EACH (j, bundle->stages.items[stage].jobs)
        place_us[bundle->jobs.items[j].core] +=
            note->submit_us + rcc_job_modelled_us(bundle, &bundle->jobs.items[j]);
    for (int place = 0; place <= RCC_HOST; place++)
        slowest = fmax(slowest, place_us[place]);
    return fmax(0, note->modelled_us - note->transfer_us - slowest);
}

bool rcc_has_timeline(const struct rcc_bundle *bundle)
{
    return bundle->stage_notes.count == bundle->stages.count &&
           bundle->step_notes.count == bundle->steps.count && bundle->task_notes.count == bundle->tasks.count;
}
