/* Flattens a schedule into the tables of a bundle. */
#include "compiler/emit/emit.h"

#include <string.h>

#include "compiler/emit/task_words.h"
#include "ir/base/map.h"
#include "ir/bundle/reader.h"
#include "ir/schedule/recipes.h"

struct builder {
    struct rcc_ctx *ctx;
    struct rcc_arena *arena;
    struct rcc_bundle *bundle;
    /* Each maps to a uint32_t: a place in the strings or the words. */
    struct rcc_map names, recipe_names, bodies;
};

/* Appends `n` items to a table and sets `span` to their place. */
#define APPEND(b, table, span, source, n)                                              \
    do {                                                                               \
        (span) = (struct rcc_span){(uint32_t)(b)->bundle->table.count, (uint32_t)(n)}; \
        for (size_t item = 0; item < (n); item++)                                      \
            RCC_PUSH((b)->arena, &(b)->bundle->table, (source)[item]);                 \
    } while (0)

/* The span that the next `n` items of a table will take. */
#define NEXT(b, table, n) ((struct rcc_span){(uint32_t)(b)->bundle->table.count, (uint32_t)(n)})

static uint32_t remember(struct builder *b, struct rcc_map *map, const void *key, size_t key_bytes,
                         uint32_t place)
{
    rcc_map_put(b->arena, map, key, key_bytes, rcc_copy(b->arena, &place, 1, sizeof place));
    return place;
}

static uint32_t intern(struct builder *b, const char *name)
{
    name = name ? name : "";
    size_t size = strlen(name) + 1;
    const uint32_t *known = rcc_map_get(&b->names, name, size);
    if (known)
        return *known;
    struct rcc_span span;
    APPEND(b, strings, span, name, size);
    return remember(b, &b->names, name, size, span.first);
}

static struct rcc_span intern_body(struct builder *b, const struct rcc_task_words *task)
{
    size_t bytes = task->word_count * sizeof *task->words;
    const uint32_t *known = rcc_map_get(&b->bodies, task->words, bytes);
    if (known)
        return (struct rcc_span){*known, task->word_count};
    struct rcc_span span;
    APPEND(b, words, span, task->words, task->word_count);
    remember(b, &b->bodies, task->words, bytes, span.first);
    return span;
}

static uint32_t recipes_name(struct builder *b, uint64_t recipes)
{
    const uint32_t *known = rcc_map_get(&b->recipe_names, &recipes, sizeof recipes);
    if (known)
        return *known;
    const char *text = "";
    for (int i = 0; i < RCC_RECIPE_COUNT; i++)
        if (recipes >> i & 1)
            text = rcc_format(b->arena, "%s%s%s", text, *text ? "," : "", rcc_recipes[i].name);
    return remember(b, &b->recipe_names, &recipes, sizeof recipes, intern(b, text));
}

/* As in "+conv3x3/2". Like each later part of an operation's name, it starts with a plus. */
static const char *product_name(struct builder *b, const struct rcc_task *task)
{
    const struct rcc_geometry *geometry = &task->geometry;
    if (task->kind != RCC_KIND_CONV || !rcc_is_on_maps(task))
        return task->kind == RCC_KIND_CONV ? "+matmul" : "";
    const int64_t *size = geometry->window.size, *stride = geometry->window.stride;
    const char *kind = geometry->depthwise ? "conv_dw" : rcc_is_spread(geometry) ? "conv_up" : "conv";
    const char *name = rcc_format(b->arena, "+%s%dx%d", kind, (int)size[RCC_Y], (int)size[RCC_X]);
    if (stride[RCC_Y] != stride[RCC_X])
        return rcc_format(b->arena, "%s/%dx%d", name, (int)stride[RCC_Y], (int)stride[RCC_X]);
    return stride[RCC_Y] > 1 ? rcc_format(b->arena, "%s/%d", name, (int)stride[RCC_Y]) : name;
}

static uint32_t operation_name(struct builder *b, const struct rcc_task *task)
{
    static const char *const combines[] = {
        [RCC_ALONE] = "",      [RCC_PLUS_X] = "+add", [RCC_MINUS_X] = "+sub", [RCC_TIMES_X] = "+mul",
        [RCC_OVER_X] = "+div", [RCC_MAX_X] = "+max",  [RCC_MIN_X] = "+min"};
    if (task->kind == RCC_KIND_POOL)
        return intern(b, task->takes_max ? "max_pool" : "avg_pool");
    const struct rcc_epilogue *epilogue = &task->epilogue;
    const char *activation = epilogue->affine.limits ? "+clamp" : epilogue->affine.relu ? "+relu" : "";
    const char *bounds = epilogue->requant.limits ? "+clamp" : epilogue->requant.clamps ? "+relu" : "";
    char text[64];
    snprintf(text, sizeof text, "%s%s%s%s%s%s%s%s%s%s", product_name(b, task),
             epilogue->has_bias ? "+bias" : "", epilogue->affine.adds ? "+offset" : "",
             epilogue->affine.multiplies ? "+scale" : "", activation, epilogue->lut ? "+lut" : "",
             task->loads_lut ? "+load" : "", combines[epilogue->combine],
             epilogue->requant.multiplier || epilogue->requant.has_columns ? "+requant" : "", bounds);
    return intern(b, *text ? text + 1 : "copy");
}

static uint32_t layouts_name(struct builder *b, const struct rcc_task *task)
{
    static const char *const forms[] = {[RCC_FLAT] = "flat", [RCC_CUBE] = "cube"};
    if (rcc_is_on_maps(task))
        return intern(b, "map>map");
    char text[16];
    snprintf(text, sizeof text, "%s>%s", task->folds ? "fold" : forms[task->a.form],
             task->folds ? "fold" : forms[task->c.form]);
    return intern(b, text);
}

/* Names are interned in statements of their own: the order of an initialiser's calls differs between
 * compilers.
 */
static void add_task_note(struct builder *b, const struct rcc_task *task)
{
    bool is_flat = task->c.form == RCC_FLAT;
    uint64_t recipes = task->recipes | rcc_task_recipes(task);
    struct rcc_task_note note = {
        .grade = rcc_recipes_grade(recipes),
        .in_dtype = task->in,
        .out_dtype = task->out,
        .m = (uint32_t)rcc_m(&task->geometry),
        .k = task->kind == RCC_KIND_CONV ? (uint32_t)rcc_k(&task->geometry) : 0,
        .n = (uint32_t)rcc_n(&task->geometry),
        .valid_rows = (uint32_t)task->valid_rows,
        .valid_cols = (uint32_t)task->valid_cols,
        .row_bytes = (uint32_t)(is_flat ? rcc_npu_bytes(task->out, task->c.span) : RCC_ATOM_BYTES),
        .surface_bytes = (uint32_t)((is_flat ? 1 : task->c.span) * RCC_ATOM_BYTES),
        .first_row = task->first_row,
        .first_k = task->first_k,
        .first_col = task->first_col,
    };
    note.node = intern(b, task->node);
    note.recipes = recipes_name(b, recipes);
    note.operation = operation_name(b, task);
    note.layouts = layouts_name(b, task);
    RCC_PUSH(b->arena, &b->bundle->task_notes, note);
}

static bool add_task(struct builder *b, const struct rcc_task *task)
{
    struct rcc_task_words words;
    if (!rcc_emit_task(b->ctx, task, &words))
        return false;
    struct rcc_task_record record = {.body = intern_body(b, &words),
                                     .enable = words.enable,
                                     .flags = words.flags,
                                     .modelled_us = (float)task->modelled_us};
    APPEND(b, relocations, record.relocations, words.relocations, words.relocation_count);
    RCC_PUSH(b->arena, &b->bundle->tasks, record);
    add_task_note(b, task);
    return true;
}

/* A core keeps its LUT only within a submit, so no cut may fall between a load and a task that uses it. */
static void tie_to_lut_loads(const struct rcc_job *job, struct rcc_task_record *records)
{
    bool awaits_load = false;
    for (size_t i = job->tasks.count; i-- > 0;) {
        const struct rcc_task *task = &job->tasks.items[i];
        awaits_load = !task->loads_lut && (awaits_load || task->epilogue.lut);
        if (awaits_load)
            records[i].flags |= RCC_TASK_NEEDS_PREVIOUS;
    }
}

static bool add_job(struct builder *b, const struct rcc_job *job)
{
    struct rcc_job_record record = {NEXT(b, tasks, job->tasks.count), (uint32_t)job->core, job->ping_pong};
    RCC_PUSH(b->arena, &b->bundle->jobs, record);
    for (size_t i = 0; i < job->tasks.count; i++)
        if (!add_task(b, &job->tasks.items[i]))
            return false;
    if (job->tasks.count)
        tie_to_lut_loads(job, &b->bundle->tasks.items[record.tasks.first]);
    return true;
}

static struct rcc_step_record step_record(struct builder *b, const struct rcc_scheduled_step *scheduled)
{
    const struct rcc_host_step *step = &scheduled->step;
    struct rcc_step_record record = {.rank = (uint32_t)step->rank, .name = intern(b, scheduled->node)};
    for (int d = 0; d < step->rank && d < RCC_MAX_STEP_RANK; d++)
        record.dims[d] = step->dims[d];
    APPEND(b, clears, record.clears, step->clears, step->clear_count);
    APPEND(b, operands, record.operands, step->operands, step->operand_count);
    APPEND(b, instructions, record.instructions, step->instructions, step->instruction_count);
    return record;
}

static void add_step(struct builder *b, const struct rcc_scheduled_step *step)
{
    struct rcc_step_record record = step_record(b, step);
    struct rcc_step_note note = {.nodes = intern(b, step->nodes), .modelled_us = step->modelled_us};
    note.reason = intern(b, step->reason);
    RCC_PUSH(b->arena, &b->bundle->steps, record);
    RCC_PUSH(b->arena, &b->bundle->step_notes, note);
}

static bool add_stage(struct builder *b, const struct rcc_stage *stage)
{
    struct rcc_stage_record record = {.jobs = NEXT(b, jobs, stage->jobs.count),
                                      .steps = NEXT(b, steps, stage->steps.count)};
    APPEND(b, transfers, record.transfers, stage->transfers.items, stage->transfers.count);
    RCC_PUSH(b->arena, &b->bundle->stages, record);
    RCC_PUSH(b->arena, &b->bundle->stage_notes, stage->note);
    for (size_t i = 0; i < stage->steps.count; i++)
        add_step(b, &stage->steps.items[i]);
    for (size_t i = 0; i < stage->jobs.count; i++)
        if (!add_job(b, &stage->jobs.items[i]))
            return false;
    return true;
}

static struct rcc_span add_tensors(struct builder *b, const struct rcc_io_tensor *tensors, size_t count)
{
    struct rcc_span span = NEXT(b, tensors, count);
    for (size_t i = 0; i < count; i++) {
        const struct rcc_io_tensor *tensor = &tensors[i];
        struct rcc_tensor_record record = {.name = intern(b, tensor->name),
                                           .dtype = tensor->dtype,
                                           .rank = (uint32_t)tensor->shape.rank,
                                           .buffer = tensor->at.buffer,
                                           .offset = tensor->at.offset};
        memcpy(record.dims, tensor->shape.dims, record.rank * sizeof *record.dims);
        RCC_PUSH(b->arena, &b->bundle->tensors, record);
    }
    return span;
}

static void add_node_note(struct builder *b, const struct rcc_explained_node *node)
{
    struct rcc_node_note note = node->note;
    note.entry = (uint32_t)b->bundle->entries.count - 1;
    note.name = intern(b, node->name);
    note.reason = intern(b, node->reason);
    note.plan = intern(b, node->plan);
    note.runner_up = intern(b, node->runner_up);
    RCC_PUSH(b->arena, &b->bundle->node_notes, note);
}

static void add_items(struct builder *b, const struct rcc_entry *entry, struct rcc_span stages)
{
    RCC_PUSH(b->arena, &b->bundle->orders, NEXT(b, items, entry->items.count));
    for (size_t i = 0; i < entry->items.count; i++) {
        struct rcc_item item = entry->items.items[i].item;
        const struct rcc_stage_record *stage = &b->bundle->stages.items[stages.first + item.stage];
        item.records.first += item.kind == RCC_ITEM_JOB    ? stage->jobs.first
                              : item.kind == RCC_ITEM_STEP ? stage->steps.first
                                                           : stage->transfers.first;
        RCC_PUSH(b->arena, &b->bundle->items, item);
        RCC_PUSH(b->arena, &b->bundle->item_notes, entry->items.items[i].note);
    }
}

static bool add_entry(struct builder *b, const struct rcc_entry *entry, enum rcc_fit fit)
{
    struct rcc_entry_record record = {
        .name = intern(b, entry->name), .fit = fit, .stages = NEXT(b, stages, entry->stages.count)};
    record.inputs = add_tensors(b, entry->inputs.items, entry->inputs.count);
    record.outputs = add_tensors(b, entry->outputs.items, entry->outputs.count);
    if (entry->reads_lengths) /* the steady ones, if any, follow the others */
        record.inputs.count -= 1 + entry->inputs.items[entry->inputs.count - 1].is_steady;
    for (uint32_t i = 0; i < record.inputs.count; i++)
        if (entry->inputs.items[i].is_steady)
            RCC_PUSH(b->arena, &b->bundle->steady_inputs,
                     (struct rcc_steady_record){(uint32_t)b->bundle->entries.count, record.inputs.first + i,
                                                (uint32_t)entry->steady_stages});
    RCC_PUSH(b->arena, &b->bundle->entries, record);
    RCC_PUSH(b->arena, &b->bundle->entry_notes, entry->note);
    RCC_PUSH(b->arena, &b->bundle->int8_macs, entry->int8_macs);
    RCC_PUSH(b->arena, &b->bundle->limits_us, entry->limit_us);
    for (size_t i = 0; i < entry->nodes.count; i++)
        add_node_note(b, &entry->nodes.items[i]);
    for (size_t i = 0; i < entry->stages.count; i++)
        if (!add_stage(b, &entry->stages.items[i]))
            return false;
    add_items(b, entry, record.stages);
    return true;
}

struct rcc_bundle *rcc_emit_bundle(struct rcc_ctx *ctx, const struct rcc_schedule *schedule)
{
    struct rcc_bundle *bundle = RCC_NEW(&ctx->arena, struct rcc_bundle);
    struct builder b = {.ctx = ctx, .arena = &ctx->arena, .bundle = bundle};
    bundle->target = schedule->target;
    intern(&b, "");
    for (size_t i = 0; i < schedule->buffers.count; i++)
        RCC_PUSH(b.arena, &bundle->buffers, schedule->buffers.items[i]);
    for (size_t i = 0; i < schedule->setup_steps.count; i++) {
        struct rcc_step_record record = step_record(&b, &schedule->setup_steps.items[i]);
        RCC_PUSH(b.arena, &bundle->setup_steps, record);
    }
    for (size_t i = 0; i < schedule->entries.count; i++)
        if (!add_entry(&b, &schedule->entries.items[i], schedule->fit))
            return NULL;

    /* The loader's own checks, so that whatever compiles also loads. */
    struct rcc_bundle_fault fault;
    if (rcc_bundle_check_records(bundle, &fault))
        return bundle;
    rcc_internal_error(ctx, RCC_NOWHERE, "%s", fault.message);
    return NULL;
}
