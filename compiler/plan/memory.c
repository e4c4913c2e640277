/* Gives scratch its offsets. Time has two levels. Stages order everything; and within a stage each core's own
 * tasks are in order, so what a core keeps to itself is packed by task and then placed as one piece. */
#include <string.h>

#include "compiler/plan/packing.h"
#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"

/* What one core does with a storage. */
struct core_use {
    int64_t low, high; /* bytes; unused while high is 0 */
    struct rcc_lifetime tasks;
};

struct use {
    bool by_host, by_npu, is_private;
    struct rcc_lifetime stages, steps;
    size_t taken_until; /* a stage, or 0 */
    struct core_use cores[RCC_CORES];
};

typedef RCC_VEC(struct rcc_lifetime *) lifetime_list;

/* The private pieces of one core in one stage. */
struct workspace {
    lifetime_list pieces;
    struct rcc_lifetime stages;
};

struct memory {
    struct rcc_planner *p;
    struct use *uses;             /* by storage */
    struct workspace *workspaces; /* by stage, then core */
};

static void extend(struct rcc_lifetime *lifetime, bool is_new, size_t time)
{
    lifetime->first = is_new || time < lifetime->first ? time : lifetime->first;
    lifetime->last = is_new || time > lifetime->last ? time : lifetime->last;
}

static void note_region(struct memory *m, const struct rcc_region *region, size_t stage, int core,
                        size_t time)
{
    struct use *use = &m->uses[region->buffer];
    struct core_use *own = &use->cores[core];
    int64_t low = region->offset / RCC_LINE_BYTES * RCC_LINE_BYTES;
    int64_t high =
        rcc_round_up(region->offset + (region->count - 1) * region->stride + region->length, RCC_LINE_BYTES);
    extend(&use->stages, !use->by_host && !use->by_npu, stage);
    extend(&own->tasks, !own->high, time);
    own->low = own->high ? rcc_min(own->low, low) : low;
    own->high = rcc_max(own->high, high);
    use->by_npu = true;
}

static void for_each_task(struct memory *m, void (*visit)(struct memory *, struct rcc_task *, size_t stage,
                                                          int core, size_t time))
{
    size_t time = 0;
    for (size_t s = 0; s < m->p->entry->stages.count; s++) {
        struct rcc_stage *stage = &m->p->entry->stages.items[s];
        for (size_t j = 0; j < stage->jobs.count; j++)
            for (size_t t = 0; t < stage->jobs.items[j].tasks.count; t++)
                visit(m, &stage->jobs.items[j].tasks.items[t], s, stage->jobs.items[j].core, time++);
    }
}

static void note_task(struct memory *m, struct rcc_task *task, size_t stage, int core, size_t time)
{
    struct rcc_footprint footprint = rcc_task_footprint(task);
    for (int i = 0; i < footprint.read_count; i++)
        note_region(m, &footprint.reads[i], stage, core, time);
    note_region(m, &footprint.write, stage, core, time);
}

static void note_host_kernels(struct memory *m)
{
    rcc_kernel_list kernels = rcc_host_kernels_in_turn(m->p);
    for (size_t i = 0; i < kernels.count; i++) {
        const struct rcc_kernel *kernel = kernels.items[i];
        size_t stage = m->p->assignments[kernel->id].stage;
        for (size_t v = 0; v < kernel->host.operands.count; v++) {
            struct use *use = &m->uses[kernel->host.operands.items[v].view.storage->id];
            extend(&use->stages, !use->by_host && !use->by_npu, stage);
            extend(&use->steps, !use->by_host, i);
            use->by_host = true;
        }
    }
}

/* Reuse is safe from the next stage on, as waits follow the addresses. But it would hold up that stage until
 * the kernel had ended, so its storages stay taken for as long as it lingers. */
static void note_lingering(struct memory *m)
{
    for (size_t i = 0; i < m->p->program->kernels.count; i++) {
        const struct rcc_assignment *own = &m->p->assignments[i];
        bool is_written;
        const struct rcc_view *view;
        for (size_t v = 0;
             own->lingers && (view = rcc_kernel_view(m->p->program->kernels.items[i], v, &is_written)); v++)
            if (m->uses[view->storage->id].taken_until < own->stage + own->lingers)
                m->uses[view->storage->id].taken_until = own->stage + own->lingers;
    }
}

static bool is_private(const struct use *use)
{
    for (int a = 0; a < RCC_CORES; a++)
        for (int b = 0; b < a; b++)
            if (use->cores[a].low < use->cores[b].high && use->cores[b].low < use->cores[a].high)
                return false;
    return !use->by_host && use->stages.first == use->stages.last;
}

static struct workspace *workspace_of(const struct memory *m, size_t stage, int core)
{
    return &m->workspaces[stage * RCC_CORES + (size_t)core];
}

static void collect(struct memory *m, const struct rcc_storage *storage, lifetime_list *shared,
                    lifetime_list *host_only)
{
    struct rcc_arena *arena = &m->p->ctx->arena;
    struct use *use = &m->uses[storage->id];
    use->stages.size = use->steps.size = rcc_round_up(rcc_storage_bytes(storage), RCC_LINE_BYTES);
    use->is_private = use->by_npu && is_private(use);
    if (use->taken_until)
        extend(&use->stages, false, use->taken_until);
    for (int core = 0; use->is_private && core < RCC_CORES; core++) {
        extend(&workspace_of(m, use->stages.first, core)->stages, false, use->stages.last);
        use->cores[core].tasks.size = use->cores[core].high - use->cores[core].low;
        if (use->cores[core].high)
            RCC_PUSH(arena, &workspace_of(m, use->stages.first, core)->pieces, &use->cores[core].tasks);
    }
    if (use->by_npu && !use->is_private)
        RCC_PUSH(arena, shared, &use->stages);
    else if (use->by_host)
        RCC_PUSH(arena, host_only, &use->steps);
}

static bool is_scratch(const struct rcc_storage *storage)
{
    return storage->home == RCC_HOME_SCRATCH && !storage->alias && !storage->is_steady;
}

static void grow_buffer(struct rcc_planner *p, enum rcc_buffer_kind kind, struct rcc_packing packing)
{
    rcc_buffer(p, kind)->size = rcc_max(rcc_buffer(p, kind)->size, packing.size);
    p->entry->note.scratch_bytes += packing.size;
    p->entry->note.live_bytes += packing.peak_live;
}

static void place_scratch(struct memory *m)
{
    struct rcc_planner *p = m->p;
    struct rcc_arena *arena = &p->ctx->arena;
    lifetime_list shared = {0}, host_only = {0};
    for (size_t i = 0; i < p->program->storages.count; i++)
        if (is_scratch(p->program->storages.items[i]))
            collect(m, p->program->storages.items[i], &shared, &host_only);
    for (size_t i = 0; i < p->entry->stages.count * RCC_CORES; i++) {
        struct workspace *workspace = &m->workspaces[i];
        if (!workspace->pieces.count)
            continue;
        struct rcc_packing packing =
            rcc_pack_lifetimes(arena, workspace->pieces.items, workspace->pieces.count);
        workspace->stages.size = packing.size;
        workspace->stages.first = i / RCC_CORES;
        RCC_PUSH(arena, &shared, &workspace->stages);
    }
    grow_buffer(p, RCC_BUFFER_SCRATCH, rcc_pack_lifetimes(arena, shared.items, shared.count));
    grow_buffer(p, RCC_BUFFER_HOST_SCRATCH, rcc_pack_lifetimes(arena, host_only.items, host_only.count));
    for (size_t i = 0; i < p->program->storages.count; i++) {
        const struct use *use = &m->uses[i];
        if (is_scratch(p->program->storages.items[i]))
            p->program->storages.items[i]->at =
                use->by_npu ? (struct rcc_place){RCC_BUFFER_SCRATCH, use->stages.offset}
                            : (struct rcc_place){RCC_BUFFER_HOST_SCRATCH, use->steps.offset};
    }
}

/* Entry points that take a steady input in one shape share its bytes, so that it outlasts a change between
 * them. No task reads it. Returns NULL for the first of them. */
static const struct rcc_storage *shared_input(struct rcc_planner *p, const struct rcc_program_tensor *input)
{
    if (!input->storage->is_steady)
        return NULL;
    const char *key = rcc_format(&p->ctx->arena, "%s %s", input->name,
                                 rcc_type_text(input->storage->dtype, &input->shape).text);
    const struct rcc_storage *first = rcc_map_get(&p->placed_inputs, key, strlen(key));
    if (!first)
        rcc_map_put(&p->ctx->arena, &p->placed_inputs, key, strlen(key), input->storage);
    return first;
}

/* Entry points do not share these bytes, so the spare ones that tasks read beyond an input stay zero. */
static void place_inputs_and_outputs(struct rcc_planner *p)
{
    const struct rcc_program *program = p->program;
    int64_t *sizes = RCC_NEW_ARRAY(&p->ctx->arena, int64_t, program->storages.count);
    for (size_t i = 0; i < program->storages.count; i++) {
        const struct rcc_storage *storage = program->storages.items[i],
                                 *owner = storage->alias ? storage->alias : storage;
        sizes[owner->id] = rcc_max(sizes[owner->id], rcc_storage_bytes(storage));
    }
    struct rcc_buffer_record *buffer = rcc_buffer(p, RCC_BUFFER_IO);
    p->entry->reads_lengths = program->lengths.count;
    for (size_t i = 0; i < program->inputs.count + program->outputs.count; i++) {
        bool is_input = i < program->inputs.count;
        const struct rcc_program_tensor *tensor =
            is_input ? &program->inputs.items[i] : &program->outputs.items[i - program->inputs.count];
        const struct rcc_storage *shared = shared_input(p, tensor);
        tensor->storage->at = shared ? shared->at : (struct rcc_place){RCC_BUFFER_IO, buffer->size};
        buffer->size += shared ? 0 : rcc_round_up(sizes[tensor->storage->id], RCC_LINE_BYTES);
        struct rcc_io_tensor io = {tensor->name, tensor->storage->dtype, tensor->shape, tensor->storage->at,
                                   tensor->storage->is_steady};
        if (is_input)
            RCC_PUSH(&p->ctx->arena, &p->entry->inputs, io);
        else
            RCC_PUSH(&p->ctx->arena, &p->entry->outputs, io);
    }
    for (size_t i = 0; i < program->storages.count; i++)
        if (program->storages.items[i]->alias)
            program->storages.items[i]->at = program->storages.items[i]->alias->at;
}

static void resolve(const struct memory *m, struct rcc_place *place, size_t stage, int core)
{
    const struct use *use = &m->uses[place->buffer];
    struct rcc_place base = m->p->program->storages.items[place->buffer]->at;
    if (use->is_private)
        base.offset = workspace_of(m, stage, core)->stages.offset + use->cores[core].tasks.offset -
                      use->cores[core].low;
    *place = (struct rcc_place){base.buffer, base.offset + place->offset};
}

static void resolve_task(struct memory *m, struct rcc_task *task, size_t stage, int core, size_t time)
{
    (void)time;
    resolve(m, &task->a.at, stage, core);
    resolve(m, &task->c.at, stage, core);
    if (task->kind == RCC_KIND_CONV)
        resolve(m, &task->weights, stage, core);
    if (task->epilogue.combine != RCC_ALONE)
        resolve(m, &task->x.at, stage, core);
    if (rcc_column_bytes(&task->epilogue))
        resolve(m, &task->columns, stage, core);
}

static bool fits_address_space(struct rcc_planner *p)
{
    int64_t bytes = 0, weights = 0;
    for (size_t i = 0; i < p->schedule->buffers.count; i++) {
        const struct rcc_buffer_record *buffer = &p->schedule->buffers.items[i];
        if (buffer->kind == RCC_BUFFER_WEIGHTS)
            weights = rcc_max(weights, buffer->size);
        else if (buffer->kind != RCC_BUFFER_TABLES && buffer->kind != RCC_BUFFER_HOST_SCRATCH)
            bytes += buffer->size;
    }
    bytes += weights;
    if (bytes < INT64_C(1) << 32)
        return true;
    const struct rcc_storage *largest = p->program->storages.items[0];
    for (size_t i = 1; i < p->program->storages.count; i++)
        if (rcc_storage_bytes(p->program->storages.items[i]) > rcc_storage_bytes(largest))
            largest = p->program->storages.items[i];
    rcc_error(p->ctx, RCC_NOWHERE,
              "the graph needs %.1f GiB on the device, and the NPU addresses 4; the largest tensor is '%s'",
              (double)bytes / 0x1p30, largest->name);
    return rcc_hint(p->ctx, "use smaller dimensions, or split the graph");
}

bool rcc_plan_memory(struct rcc_planner *p)
{
    struct rcc_arena *arena = &p->ctx->arena;
    struct memory m = {p, RCC_NEW_ARRAY(arena, struct use, p->program->storages.count),
                       RCC_NEW_ARRAY(arena, struct workspace, p->entry->stages.count * RCC_CORES)};
    for_each_task(&m, note_task);
    note_host_kernels(&m);
    note_lingering(&m);
    place_scratch(&m);
    place_inputs_and_outputs(p);
    for_each_task(&m, resolve_task);
    return fits_address_space(p);
}
