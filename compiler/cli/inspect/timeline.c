#include "compiler/cli/inspect/timeline.h"

#include <math.h>

#include "compiler/cli/inspect/bundle_facts.h"
#include "compiler/cost/cost.h"
#include "ir/bundle/items.h"

struct clock {
    struct rcc_arena *arena;
    rcc_timeline events;
    double now_us[RCC_TRACK_COUNT];
    double end_us; /* of the present stage or item */
};

/* Tasks' times are stored as floats, so their sum may pass the end by a rounding error. */
static void advance(struct clock *c, enum rcc_event_kind kind, uint32_t track, uint32_t index, double us)
{
    struct rcc_event event = {kind, track, index, c->now_us[track], fmin(c->now_us[track] + us, c->end_us)};
    RCC_PUSH(c->arena, &c->events, event);
    c->now_us[track] = event.end_us;
}

static void add_job(struct clock *c, const struct rcc_bundle *bundle, uint32_t index, double submit_us,
                    double slowdown)
{
    const struct rcc_job_record *job = &bundle->jobs.items[index];
    size_t whole = c->events.count;
    advance(c, RCC_EVENT_JOB, job->core, index, 0);
    advance(c, RCC_EVENT_SUBMIT, job->core, index, slowdown * submit_us);
    RCC_EACH (t, job->tasks)
        advance(c, RCC_EVENT_TASK, job->core, t, slowdown * bundle->tasks.items[t].modelled_us);
    c->events.items[whole].end_us = c->now_us[job->core];
}

/* Beyond its syncs and its slowest place: for threads to wake, or for the DRAM. */
static double stage_wait_us(const struct rcc_bundle *bundle, uint32_t stage)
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

static void add_stage(struct clock *c, const struct rcc_bundle *bundle, uint32_t index)
{
    const struct rcc_stage_record *stage = &bundle->stages.items[index];
    const struct rcc_stage_note *note = &bundle->stage_notes.items[index];
    c->now_us[RCC_HOST] = c->end_us;
    c->end_us += note->modelled_us;
    advance(c, RCC_EVENT_STAGE, RCC_STAGE_TRACK, index, note->modelled_us);
    if (note->transfer_us > 0)
        advance(c, RCC_EVENT_SYNC, RCC_HOST, index, note->transfer_us);
    c->now_us[RCC_HOST] += stage_wait_us(bundle, index);
    for (int core = 0; core < RCC_CORES; core++)
        c->now_us[core] = c->now_us[RCC_HOST];
    RCC_EACH (s, stage->steps)
        advance(c, RCC_EVENT_STEP, RCC_HOST, s, bundle->step_notes.items[s].modelled_us);
    RCC_EACH (j, stage->jobs)
        add_job(c, bundle, j, note->submit_us, 1);
}

static void add_item(struct clock *c, const struct rcc_bundle *bundle, uint32_t first_stage, uint32_t index)
{
    const struct rcc_item *item = &bundle->items.items[index];
    const struct rcc_item_note *note = &bundle->item_notes.items[index];
    uint32_t stage = first_stage + item->stage, record = item->records.first;
    double us = note->end_us - note->start_us, submit_us = bundle->stage_notes.items[stage].submit_us;
    c->now_us[item->lane] = note->start_us;
    c->end_us = note->end_us;
    if (item->kind == RCC_ITEM_JOB) {
        double alone_us = submit_us + rcc_job_modelled_us(bundle, &bundle->jobs.items[record]);
        add_job(c, bundle, record, submit_us, alone_us > 0 ? us / alone_us : 1);
    } else if (item->kind == RCC_ITEM_STEP) {
        advance(c, RCC_EVENT_STEP, RCC_HOST, record, us);
    } else if (us > 0) {
        advance(c, RCC_EVENT_SYNC, item->lane, stage, us);
    }
}

/* Stages overlap, so each is shown from when all before it have ended. */
static void add_items(struct clock *c, const struct rcc_bundle *bundle, size_t entry)
{
    struct rcc_span stages = bundle->entries.items[entry].stages;
    double *ends_us = RCC_NEW_ARRAY(c->arena, double, stages.count);
    RCC_EACH (i, rcc_timed_items(bundle, entry)) {
        add_item(c, bundle, stages.first, i);
        ends_us[bundle->items.items[i].stage] = fmax(ends_us[bundle->items.items[i].stage], c->end_us);
    }
    ends_us[stages.count - 1] = bundle->entry_notes.items[entry].modelled_us;
    RCC_EACH (s, stages) {
        c->end_us = ends_us[s - stages.first];
        if (c->end_us > c->now_us[RCC_STAGE_TRACK])
            advance(c, RCC_EVENT_STAGE, RCC_STAGE_TRACK, s, INFINITY);
    }
}

rcc_timeline rcc_entry_timeline(struct rcc_arena *arena, const struct rcc_bundle *bundle, size_t entry)
{
    struct clock c = {.arena = arena};
    if (rcc_timed_items(bundle, entry).count)
        add_items(&c, bundle, entry);
    else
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

/* It ends when the caller has been woken after the last job. */
static double items_npu_us(const struct rcc_bundle *bundle, size_t entry)
{
    double first_us = INFINITY, last_us = 0, converting_us = 0;
    RCC_EACH (i, rcc_timed_items(bundle, entry)) {
        if (bundle->items.items[i].kind == RCC_ITEM_JOB) {
            first_us = fmin(first_us, bundle->item_notes.items[i].start_us);
            last_us = fmax(last_us, bundle->item_notes.items[i].end_us);
        }
    }
    RCC_EACH (i, rcc_timed_items(bundle, entry)) {
        const struct rcc_item *item = &bundle->items.items[i];
        const struct rcc_item_note *note = &bundle->item_notes.items[i];
        if (item->kind == RCC_ITEM_STEP && note->end_us <= first_us &&
            converts_input(bundle, bundle->entries.items[entry].inputs, item->records.first))
            converting_us += note->end_us - note->start_us;
    }
    double woken_us = last_us + rcc_machine_for(bundle->target).handoff_us / 2;
    return last_us > 0 ? fmin(woken_us, bundle->entry_notes.items[entry].modelled_us) - converting_us : 0;
}

double rcc_entry_npu_us(const struct rcc_bundle *bundle, size_t entry)
{
    if (!rcc_has_timeline(bundle))
        return 0;
    if (rcc_timed_items(bundle, entry).count)
        return items_npu_us(bundle, entry);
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

struct rcc_overheads rcc_entry_overheads(const struct rcc_bundle *bundle, size_t entry)
{
    struct rcc_overheads us = {0};
    struct rcc_span items = rcc_timed_items(bundle, entry);
    if (!items.count) {
        RCC_EACH (s, bundle->entries.items[entry].stages) {
            us.syncs += bundle->stage_notes.items[s].transfer_us;
            us.waits += stage_wait_us(bundle, s);
        }
        return us;
    }
    double busy_until = 0;
    RCC_EACH (i, items) {
        const struct rcc_item_note *note = &bundle->item_notes.items[i];
        us.syncs += bundle->items.items[i].kind == RCC_ITEM_TRANSFERS ? note->end_us - note->start_us : 0;
        us.waits += fmax(0, note->start_us - busy_until);
        busy_until = fmax(busy_until, note->end_us);
    }
    us.waits += fmax(0, bundle->entry_notes.items[entry].modelled_us - busy_until);
    return us;
}

bool rcc_has_timeline(const struct rcc_bundle *bundle)
{
    return bundle->stage_notes.count == bundle->stages.count &&
           bundle->step_notes.count == bundle->steps.count && bundle->task_notes.count == bundle->tasks.count;
}
