#include "compiler/cli/inspect/bundle_trace.h"

#include <jansson.h>
#include <math.h>

#include "compiler/cli/inspect/timeline.h"

static json_t *pack_label(const struct rcc_bundle *bundle, const struct rcc_entry_record *entry,
                          const struct rcc_event *event)
{
    json_int_t index = event->index;
    switch (event->kind) {
    case RCC_EVENT_STAGE: {
        const struct rcc_stage_record *stage = &bundle->stages.items[index];
        json_t *name = stage->jobs.count || stage->steps.count
                           ? json_sprintf("stage %u", event->index - entry->stages.first)
                           : json_string("finish");
        return json_pack("{so ss}", "name", name, "cat", "modelled,stage");
    }
    case RCC_EVENT_SYNC:
        return json_pack("{ss ss}", "name", "sync", "cat", "modelled,sync");
    case RCC_EVENT_STEP: {
        const struct rcc_step_note *note = &bundle->step_notes.items[index];
        return json_pack("{ss ss s{ss}}", "name", rcc_bundle_name(bundle, note->nodes), "cat",
                         "modelled,host_step", "args", "reason", rcc_bundle_name(bundle, note->reason));
    }
    case RCC_EVENT_JOB:
        return json_pack("{so ss}", "name", json_sprintf("job %u", event->index), "cat", "modelled,job");
    case RCC_EVENT_SUBMIT:
        return json_pack("{ss ss}", "name", "submit", "cat", "modelled,submit");
    case RCC_EVENT_TASK:
        break;
    }
    const struct rcc_task_note *note = &bundle->task_notes.items[index];
    return json_pack("{ss ss s{sI ss sI sI sI}}", "name", rcc_bundle_name(bundle, note->node), "cat",
                     "modelled,task", "args", "task", index, "operation",
                     rcc_bundle_name(bundle, note->operation), "m", (json_int_t)note->m, "k",
                     (json_int_t)note->k, "n", (json_int_t)note->n);
}

/* Viewers round a start and a length to nanoseconds separately, so ends are rounded first to keep events
 * nested. */
static json_t *pack_event(const struct rcc_bundle *bundle, int entry, const struct rcc_event *event)
{
    double start_ns = round(event->start_us * 1000), end_ns = round(event->end_us * 1000);
    json_t *object = pack_label(bundle, &bundle->entries.items[entry], event);
    json_t *place = json_pack("{ss si si sf sf}", "ph", "X", "pid", entry + 1, "tid",
                              (entry + 1) * 10 + (int)event->track, "ts", start_ns / 1000, "dur",
                              (end_ns - start_ns) / 1000);
    if (json_object_update_new(object, place) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *pack_name(const char *what, int entry, int track, json_t *name)
{
    return json_pack("{ss ss si si s{so}}", "name", what, "ph", "M", "pid", entry + 1, "tid",
                     (entry + 1) * 10 + track, "args", "name", name);
}

/* Events are written one by one, since a tree of them all would take many times the bundle's memory. */
static bool print_event(json_t *event, const char *before, FILE *out)
{
    if (!event)
        return false;
    fputs(before, out);
    json_dumpf(event, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
    return true;
}

static bool print_entry(struct rcc_arena *arena, const struct rcc_bundle *bundle, int entry, FILE *out)
{
    static const char *const tracks[RCC_TRACK_COUNT] = {"core 0", "core 1", "core 2", "host", "stages"};
    json_t *name = json_sprintf("%s (modelled)", rcc_bundle_name(bundle, bundle->entries.items[entry].name));
    bool ok = print_event(pack_name("process_name", entry, 0, name), entry ? ",\n" : "\n", out);
    for (int track = 0; ok && track < RCC_TRACK_COUNT; track++)
        ok = print_event(pack_name("thread_name", entry, track, json_sprintf("%s (modelled)", tracks[track])),
                         ",\n", out);
    rcc_timeline events = rcc_entry_timeline(arena, bundle, (size_t)entry);
    for (size_t i = 0; ok && i < events.count; i++)
        ok = print_event(pack_event(bundle, entry, &events.items[i]), ",\n", out);
    return ok;
}

bool rcc_bundle_print_trace(struct rcc_ctx *ctx, const struct rcc_bundle *bundle, FILE *out)
{
    fputs("{\"traceEvents\":[", out);
    for (int entry = 0; (size_t)entry < bundle->entries.count; entry++) {
        if (!print_entry(&ctx->arena, bundle, entry, out)) {
            rcc_error(ctx, RCC_NOWHERE, "a trace cannot hold this bundle: a name in it is not UTF-8");
            return rcc_hint(ctx, "leave out --trace to see it as text");
        }
    }
    fputs("\n]}\n", out);
    return true;
}
