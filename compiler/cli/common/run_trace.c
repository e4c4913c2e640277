#include "compiler/cli/common/run_trace.h"

#include <jansson.h>
#include <math.h>

#include "ir/base/file.h"
#include "runtime/run.h"

void rcc_begin_run_trace(struct rcc_arena *arena, regcc_instance *instance)
{
    instance->item_times = rcc_alloc(arena, rcc_order_of(instance)->count + 1, sizeof *instance->item_times);
}

static json_t *name_of(const struct rcc_bundle *bundle, const struct rcc_item *item)
{
    uint32_t index = item->records.first;
    if (item->kind == RCC_ITEM_TRANSFERS)
        return json_string("sync");
    if (item->kind == RCC_ITEM_JOB)
        return json_sprintf("job %u", index);
    json_t *node = json_string(rcc_bundle_name(bundle, bundle->steps.items[index].name));
    return node ? node : json_sprintf("step %u", index);
}

static void print_event(json_t *event, const char *before, FILE *out)
{
    fputs(before, out);
    json_dumpf(event, out, JSON_COMPACT | JSON_REAL_PRECISION(15));
    json_decref(event);
}

bool rcc_write_run_trace(struct rcc_ctx *ctx, regcc_instance *instance, const char *path)
{
    static const char *const lanes[RCC_LANES] = {"core 0", "core 1", "core 2", "host"};
    static const char *const kinds[RCC_ITEM_KIND_COUNT] = {
        [RCC_ITEM_TRANSFERS] = "sync", [RCC_ITEM_JOB] = "job", [RCC_ITEM_STEP] = "host_step"};
    const struct rcc_order *order = instance->order;
    const struct rcc_item_note *times = instance->item_times;
    instance->item_times = NULL;
    struct rcc_output *output = rcc_output_open(ctx, path);
    if (!output)
        return false;
    for (int lane = 0; lane < RCC_LANES; lane++)
        print_event(json_pack("{ss ss si si s{ss}}", "name", "thread_name", "ph", "M", "pid", 1, "tid", lane,
                              "args", "name", lanes[lane]),
                    lane ? ",\n" : "{\"traceEvents\":[\n", output->stream);
    /* Skipped steady items have no times. */
    double origin = INFINITY;
    for (uint32_t i = 0; i < order->count; i++)
        origin = times[i].end_us ? fmin(origin, times[i].start_us) : origin;
    for (uint32_t i = 0; i < order->count; i++) {
        const struct rcc_item *item = &order->items[i];
        double start = round(times[i].start_us - origin), end = round(times[i].end_us - origin);
        if (times[i].end_us)
            print_event(
                json_pack("{so ss ss si si sI sI}", "name", name_of(instance->model->bundle, item), "cat",
                          kinds[item->kind], "ph", "X", "pid", 1, "tid",
                          item->lane + (item->lane == RCC_HOST ? 0 : instance->queue->work.first_core), "ts",
                          (json_int_t)start, "dur", (json_int_t)(end - start)),
                ",\n", output->stream);
    }
    fputs("\n]}\n", output->stream);
    return rcc_output_commit(ctx, output);
}
