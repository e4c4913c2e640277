/* Sets apart the work that depends on steady inputs alone. It takes an entry point's first stages, and leaves
 * its results in a buffer that nothing else writes, so that a run may skip it. */
#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"

static bool is_steady(const struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    return p->assignments[kernel->id].is_steady;
}

static bool stays_the_same(const struct rcc_planner *p, const struct rcc_storage *storage)
{
    if (storage->home != RCC_HOME_SCRATCH)
        return storage->is_steady || storage->home == RCC_HOME_CONSTANT || storage->home == RCC_HOME_PREPARED;
    for (size_t i = 0; i < storage->writers.count; i++)
        if (!is_steady(p, storage->writers.items[i]))
            return false;
    /* A map may be cut into bands, which last for one stage. */
    return !storage->alias && !storage->is_map;
}

static bool may_be_steady(const struct rcc_planner *p, const struct rcc_kernel *kernel)
{
    bool is_written;
    const struct rcc_view *view;
    for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++)
        if (!stays_the_same(p, view->storage))
            return false;
    return !kernel->after || is_steady(p, kernel->after);
}

static bool has_steady_input(const struct rcc_program *program)
{
    for (size_t i = 0; i < program->inputs.count; i++)
        if (program->inputs.items[i].storage->is_steady)
            return true;
    return false;
}

void rcc_find_steady_kernels(struct rcc_planner *p)
{
    const rcc_kernel_list *kernels = &p->program->kernels;
    if (!has_steady_input(p->program))
        return;
    for (size_t i = 0; i < kernels->count; i++)
        p->assignments[i].is_steady = !kernels->items[i]->is_removed;
    /* A later writer of the same storage can rule an earlier one out. */
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (size_t i = 0; i < kernels->count; i++)
            if (p->assignments[i].is_steady && !may_be_steady(p, kernels->items[i])) {
                p->assignments[i].is_steady = false;
                has_changed = true;
            }
    }
    for (size_t i = 0; i < kernels->count; i++) {
        bool is_written;
        const struct rcc_view *view;
        for (size_t v = 0;
             !p->assignments[i].is_steady && (view = rcc_kernel_view(kernels->items[i], v, &is_written)); v++)
            view->storage->is_steady |= view->storage->writers.count && stays_the_same(p, view->storage);
    }
}

size_t rcc_count_steady_stages(const struct rcc_planner *p)
{
    size_t count = 0;
    for (size_t i = 0; i < p->program->kernels.count; i++)
        if (p->assignments[i].is_steady && p->assignments[i].stage >= count)
            count = p->assignments[i].stage + 1;
    return count;
}

void rcc_close_steady_stages(struct rcc_planner *p)
{
    size_t count = rcc_count_steady_stages(p);
    if (!count)
        return;
    for (size_t i = 0; i < p->program->kernels.count; i++)
        p->assignments[i].stage += !p->assignments[i].is_steady;
    RCC_PUSH(&p->ctx->arena, &p->entry->stages, (struct rcc_stage){0});
    p->entry->steady_stages = count + 1;
}

/* Entry points lay their results over each other's, as a change of entry point computes them again. The
 * buffer is their own because rocket syncs whole buffers. */
void rcc_place_steady_results(struct rcc_planner *p)
{
    struct rcc_schedule *schedule = p->schedule;
    if (!p->entry->steady_stages)
        return;
    if (!p->steady_buffer) {
        p->steady_buffer = (uint32_t)schedule->buffers.count;
        RCC_PUSH(&p->ctx->arena, &schedule->buffers, (struct rcc_buffer_record){.kind = RCC_BUFFER_IO});
    }
    p->entry->steady_buffer = p->steady_buffer;
    int64_t size = 0;
    for (size_t i = 0; i < p->program->storages.count; i++) {
        struct rcc_storage *storage = p->program->storages.items[i];
        if (storage->is_steady && storage->home == RCC_HOME_SCRATCH) {
            storage->at = (struct rcc_place){p->steady_buffer, size};
            size += rcc_round_up(rcc_storage_bytes(storage), RCC_LINE_BYTES);
        }
    }
    struct rcc_buffer_record *buffer = &schedule->buffers.items[p->steady_buffer];
    buffer->size = rcc_max(buffer->size, size);
}
