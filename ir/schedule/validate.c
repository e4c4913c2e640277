#include <inttypes.h>

#include "ir/schedule/recipes.h"
#include "ir/schedule/uses.h"

struct validator {
    struct rcc_ctx *ctx;
    const struct rcc_schedule *schedule;
    uint64_t allowed_recipes;
    const int64_t *buffer_sizes;
    bool failed;
};

static const char *const place_names[] = {"core 0", "core 1", "core 2", "the host"};

/* Only the first fault is reported: the rest usually follow from it. Returns false. */
RCC_PRINTF(3) static bool fail(struct validator *v, const char *node, const char *format, ...)
{
    if (v->failed)
        return false;
    v->failed = true;
    va_list arguments;
    va_start(arguments, format);
    const char *fault = rcc_vformat(&v->ctx->arena, format, arguments);
    va_end(arguments);
    return rcc_internal_error(v->ctx, RCC_NOWHERE, "in the schedule of '%s': %s", node ? node : "", fault);
}

static bool check_inside(struct validator *v, const char *node, const struct rcc_region *region)
{
    if (region->buffer >= v->schedule->buffers.count)
        return fail(v, node, "there is no buffer %" PRIu32, region->buffer);
    int64_t end = region->offset + (region->count - 1) * region->stride + region->length;
    if (region->count > 1 && region->stride < region->length)
        return fail(v, node, "the rows of a tile overlap");
    if (region->count && (region->offset < 0 || end > v->buffer_sizes[region->buffer]))
        return fail(v, node, "bytes %" PRId64 " to %" PRId64 " leave buffer %" PRIu32 ", which has %" PRId64,
                    region->offset, end, region->buffer, v->buffer_sizes[region->buffer]);
    return true;
}

static bool is_permitted(enum rcc_buffer_kind kind, const struct rcc_use *use)
{
    switch (kind) {
    case RCC_BUFFER_WEIGHTS:
        return !use->writes;
    case RCC_BUFFER_TABLES:
        return !use->writes && use->place == RCC_HOST;
    case RCC_BUFFER_PREPARED:
        return !use->writes && use->place != RCC_HOST;
    case RCC_BUFFER_HOST_SCRATCH:
        return use->place == RCC_HOST;
    default:
        return true;
    }
}

static void check_use(void *context, const struct rcc_use *use)
{
    struct validator *v = context;
    if (v->failed || !check_inside(v, use->node, &use->region))
        return;
    if (!is_permitted(v->schedule->buffers.items[use->region.buffer].kind, use))
        fail(v, use->node, "%s may not %s buffer %" PRIu32, place_names[use->place],
             use->writes ? "write" : "read", use->region.buffer);
}

static bool reuse_follows(const struct rcc_task *before, const struct rcc_task *task)
{
    if (!before || !rcc_fills_cbuf_alike(before, task) || before->data_banks != task->data_banks ||
        before->weight_banks != task->weight_banks)
        return false;
    return (rcc_reads_same_features(before, task) || !task->data_reuse) &&
           (rcc_same_place(before->weights, task->weights) || !task->weight_reuse);
}

static void check_job(struct validator *v, const struct rcc_job *job)
{
    for (size_t t = 0; t < job->tasks.count; t++) {
        const struct rcc_task *task = &job->tasks.items[t];
        if (job->core < 0 || job->core >= RCC_CORES)
            fail(v, task->node, "there is no core %d", job->core);
        uint64_t refused = (rcc_task_recipes(task) | task->recipes) & ~v->allowed_recipes;
        if (refused)
            fail(v, task->node,
                 "a %" PRId64 "x%" PRId64 "x%" PRId64 " task rests on the recipe '%s', which is not allowed",
                 rcc_m(&task->geometry), rcc_k(&task->geometry), rcc_n(&task->geometry),
                 rcc_recipes[__builtin_ctzll(refused)].name);
        if ((task->data_reuse || task->weight_reuse) && !reuse_follows(t ? task - 1 : NULL, task))
            fail(v, task->node, "a reuse bit does not follow from the task before it");
    }
}

static void check_weights_together(struct validator *v, const struct rcc_stage *stage)
{
    const struct rcc_task *first = NULL;
    for (size_t j = 0; j < stage->jobs.count; j++)
        for (size_t t = 0; t < stage->jobs.items[j].tasks.count; t++) {
            const struct rcc_task *task = &stage->jobs.items[j].tasks.items[t];
            if (task->kind != RCC_KIND_CONV)
                continue;
            first = first ? first : task;
            if (task->weights.buffer != first->weights.buffer)
                fail(v, task->node, "its stage reads weights from two buffers");
        }
}

static void check_step(struct validator *v, const struct rcc_scheduled_step *step)
{
    const char *fault = rcc_host_step_fault(&step->step, v->buffer_sizes, v->schedule->buffers.count);
    if (fault)
        fail(v, step->node, "a host step is wrong: %s", fault);
}

static void check_stage(struct validator *v, const struct rcc_stage *stage)
{
    for (size_t j = 0; j < stage->jobs.count; j++)
        check_job(v, &stage->jobs.items[j]);
    if (v->schedule->target & RCC_TARGET_RKNPU)
        check_weights_together(v, stage);
    for (size_t s = 0; s < stage->steps.count; s++)
        check_step(v, &stage->steps.items[s]);
    if (!v->failed)
        rcc_stage_visit_uses(stage, check_use, v);
}

static void check_tensors(struct validator *v, const struct rcc_io_tensor *tensors, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct rcc_region region = rcc_io_region(&tensors[i]);
        check_inside(v, tensors[i].name, &region);
    }
}

bool rcc_schedule_validate(struct rcc_ctx *ctx, const struct rcc_schedule *schedule, uint64_t allowed_recipes)
{
    struct validator v = {.ctx = ctx, .schedule = schedule, .allowed_recipes = allowed_recipes};
    int64_t *sizes = RCC_NEW_ARRAY(&ctx->arena, int64_t, schedule->buffers.count);
    for (size_t i = 0; i < schedule->buffers.count; i++)
        sizes[i] = schedule->buffers.items[i].size;
    v.buffer_sizes = sizes;

    for (size_t i = 0; i < schedule->setup_steps.count; i++)
        check_step(&v, &schedule->setup_steps.items[i]);
    for (size_t e = 0; e < schedule->entries.count; e++) {
        const struct rcc_entry *entry = &schedule->entries.items[e];
        check_tensors(&v, entry->inputs.items, entry->inputs.count);
        check_tensors(&v, entry->outputs.items, entry->outputs.count);
        for (size_t s = 0; s < entry->stages.count && !v.failed; s++)
            check_stage(&v, &entry->stages.items[s]);
    }
    return !v.failed;
}
