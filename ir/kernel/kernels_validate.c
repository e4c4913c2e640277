#include "ir/host/bounds.h"
#include "ir/kernel/kernels.h"

/* What the kernels do with a storage, found without the links. */
struct storage_use {
    size_t writes, reads;
};

static bool stays_inside(const struct rcc_view *view, struct rcc_position index_step, int64_t index_count)
{
    struct rcc_position low = view->first, high = view->first;
    for (int d = 0; d <= view->shape.rank; d++) {
        bool is_index = d == view->shape.rank;
        int64_t steps = rcc_max(is_index ? index_count : view->shape.dims[d], 1) - 1;
        struct rcc_position step = is_index ? index_step : view->step[d];
        low = rcc_position_after(
            low, (struct rcc_position){rcc_min(step.batch, 0), rcc_min(step.row, 0), rcc_min(step.col, 0)},
            steps);
        high = rcc_position_after(
            high, (struct rcc_position){rcc_max(step.batch, 0), rcc_max(step.row, 0), rcc_max(step.col, 0)},
            steps);
    }
    const struct rcc_storage *storage = view->storage;
    return low.batch >= 0 && low.row >= 0 && low.col >= 0 && high.batch < storage->batches &&
           high.row < rcc_max(storage->rows, storage->stored_rows) && high.col < storage->stored_cols;
}

static const char *view_fault(const struct rcc_program *program, const struct rcc_kernel *kernel,
                              size_t index, const struct rcc_view *view)
{
    const struct rcc_storage *storage = view->storage;
    if (!storage || storage->id >= program->storages.count || program->storages.items[storage->id] != storage)
        return "a view has no storage in this program";
    const struct rcc_host_access *access =
        kernel->kind == RCC_KIND_HOST ? &kernel->host.operands.items[index] : NULL;
    bool is_inside = access ? stays_inside(view, access->index_step, access->index_count)
                            : stays_inside(view, (struct rcc_position){0}, 0);
    return is_inside ? NULL : "a view leaves its storage";
}

static bool writes_into(const struct rcc_kernel *kernel, const struct rcc_view *read)
{
    struct rcc_range cols = rcc_view_cols(read);
    bool is_written;
    const struct rcc_view *view;
    for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++) {
        struct rcc_range own = rcc_view_cols(view);
        if (is_written && view->storage == read->storage && own.first < cols.first + cols.count &&
            cols.first < own.first + own.count)
            return true;
    }
    return false;
}

/* Some channels of a map may be read while others are still to come. */
static bool has_later_writer(const struct rcc_view *view, const struct storage_use *use)
{
    for (size_t w = use->writes; w < view->storage->writers.count; w++)
        if (!view->storage->is_map || writes_into(view->storage->writers.items[w], view))
            return true;
    return false;
}

static const char *order_fault(const struct rcc_view *view, bool is_written, const struct storage_use *use)
{
    const struct rcc_storage *storage = view->storage;
    if (is_written)
        return storage->home == RCC_HOME_INPUT || storage->home == RCC_HOME_CONSTANT
                   ? "it writes an input or a constant"
                   : NULL;
    bool is_given = storage->home == RCC_HOME_INPUT || storage->home == RCC_HOME_CONSTANT ||
                    storage->home == RCC_HOME_PREPARED || storage->home == RCC_HOME_STATE;
    return (use->writes || is_given) && !has_later_writer(view, use)
               ? NULL
               : "it reads a storage before all of that is written";
}

static const char *host_fault(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->operands.count; i++)
        if (!rcc_shape_equal(&host->operands.items[i].view.shape, &host->shape))
            return "an operand does not have the program's shape";
    for (size_t i = 0; i < host->instructions.count; i++) {
        const struct rcc_instruction *instruction = &host->instructions.items[i];
        enum rcc_opcode opcode = instruction->opcode;
        for (int s = 0; s < rcc_opcodes[opcode].sources; s++)
            if (instruction->sources[s] >= i)
                return "an instruction uses a later value";
        bool stores = rcc_opcode_stores(opcode);
        if (rcc_opcodes[opcode].class == RCC_CLASS_MEMORY &&
            (instruction->operand >= host->operands.count ||
             host->operands.items[instruction->operand].is_written != stores))
            return "a load or a store has no operand that allows it";
    }
    return NULL;
}

static bool is_matrices(const struct rcc_view *view, enum rcc_arrangement arrangement, int64_t batches,
                        int64_t rows, int64_t cols)
{
    return view->storage->arrangement == arrangement && rcc_batch_count(&view->shape) == batches &&
           rcc_last_dim(&view->shape, 2) == rows && rcc_last_dim(&view->shape, 1) == cols;
}

static bool are_weights_of(const struct rcc_kernel *kernel)
{
    const struct rcc_geometry *g = &kernel->geometry;
    const struct rcc_view *weights = &kernel->weights;
    if (!rcc_kernel_is_on_maps(kernel))
        return !weights->storage->taps &&
               is_matrices(weights, RCC_PACKED, rcc_batch_count(&kernel->c.shape), rcc_n(g), rcc_k(g));
    return weights->storage->taps == rcc_window_taps(&g->window) &&
           is_matrices(weights, RCC_PACKED, 1, g->depthwise ? 1 : g->filters, g->channels);
}

static bool keeps_maps_apart(const struct rcc_kernel *kernel)
{
    const struct rcc_view *views[] = {&kernel->a, &kernel->x, &kernel->c};
    bool is_on_maps = rcc_kernel_is_on_maps(kernel);
    for (size_t i = 0; i < RCC_COUNT(views); i++)
        if (views[i]->storage && (is_on_maps ? !rcc_view_is_map_pixels(views[i]) : views[i]->storage->is_map))
            return false;
    return true;
}

static const char *npu_fault(const struct rcc_kernel *kernel)
{
    const struct rcc_geometry *g = &kernel->geometry;
    bool convolves = kernel->kind == RCC_KIND_CONV;
    if (!kernel->a.storage || !kernel->c.storage || !kernel->weights.storage == convolves ||
        !kernel->x.storage != (kernel->epilogue.combine == RCC_ALONE) ||
        !kernel->bias.storage == kernel->epilogue.has_bias ||
        !kernel->columns.storage == kernel->epilogue.requant.has_columns)
        return "its operands are not those of its kind and its epilogue";
    if (g->window.stride[RCC_Y] < 1 || g->window.stride[RCC_X] < 1 || (!convolves && !g->depthwise) ||
        (g->depthwise && g->channels != g->filters) ||
        (kernel->kind == RCC_KIND_STREAM && !rcc_is_unit_window(&g->window) && !rcc_is_spread(g)))
        return "its geometry does not suit its kind";
    int64_t batches = rcc_batch_count(&kernel->c.shape);
    int64_t x_rows = kernel->x_per_channel && rcc_kernel_is_on_maps(kernel) ? 1 : rcc_m(g);
    if (!is_matrices(&kernel->a, RCC_TILED, batches, rcc_input_pixels(g), g->channels) ||
        !is_matrices(&kernel->c, RCC_TILED, batches, rcc_m(g), rcc_n(g)) ||
        (kernel->x.storage && !is_matrices(&kernel->x, RCC_TILED, batches, x_rows, rcc_n(g))) ||
        (convolves && !are_weights_of(kernel)) || !keeps_maps_apart(kernel) ||
        kernel->a.storage->width != g->width || kernel->c.storage->width != rcc_output_width(g))
        return "an operand does not have the layout or the sizes that its geometry gives";
    if (convolves && kernel->weights.storage->dtype != kernel->a.storage->dtype)
        return "its features and its weights differ in type";
    return rcc_view_is_plain(&kernel->a) && rcc_view_is_plain(&kernel->x)
               ? NULL
               : "it reads elements that only the host can turn into values";
}

/* `uses` counts the kernels so far. It is NULL for set-up kernels, which are not linked. */
static const char *kernel_fault(const struct rcc_program *program, const struct rcc_kernel *kernel,
                                struct storage_use *uses)
{
    const char *fault = kernel->kind == RCC_KIND_HOST ? host_fault(&kernel->host) : npu_fault(kernel);
    bool is_written;
    const struct rcc_view *view;
    for (size_t v = 0; !fault && (view = rcc_kernel_view(kernel, v, &is_written)); v++) {
        fault = view_fault(program, kernel, v, view);
        if (fault || !uses)
            continue;
        struct storage_use *use = &uses[view->storage->id];
        fault = order_fault(view, is_written, use);
        if (!is_written)
            use->reads++;
        else if (!fault && (use->writes >= view->storage->writers.count ||
                            view->storage->writers.items[use->writes++] != kernel))
            fault = "it is not linked to a storage that it writes";
    }
    return fault;
}

static const char *storage_fault(const struct rcc_storage *storage, const struct storage_use *use)
{
    if (use->writes != storage->writers.count || use->reads != storage->reader_count)
        return "its storage's links are out of date";
    return storage->home == RCC_HOME_OUTPUT && storage->cols && !use->writes ? "nothing writes this output"
                                                                             : NULL;
}

static bool refuse(struct rcc_ctx *ctx, const char *last_pass, const char *name, const char *fault)
{
    return rcc_internal_error(ctx, RCC_NOWHERE, "after %s, in the kernels of '%s': %s", last_pass, name,
                              fault);
}

bool rcc_kernels_validate(struct rcc_ctx *ctx, const struct rcc_program *program, const char *last_pass)
{
    struct storage_use *uses = RCC_NEW_ARRAY(&ctx->arena, struct storage_use, program->storages.count);
    const char *fault;
    for (size_t i = 0; i < program->setup.count; i++)
        if ((fault = kernel_fault(program, program->setup.items[i], NULL)))
            return refuse(ctx, last_pass, program->setup.items[i]->node->name, fault);
    for (size_t i = 0; i < program->kernels.count; i++) {
        const struct rcc_kernel *kernel = program->kernels.items[i];
        fault = kernel->id != i || kernel->is_removed ? "it is removed, or not in its place"
                                                      : kernel_fault(program, kernel, uses);
        if (fault)
            return refuse(ctx, last_pass, kernel->node->name, fault);
    }
    for (size_t i = 0; i < program->storages.count; i++)
        if ((fault = storage_fault(program->storages.items[i], &uses[i])))
            return refuse(ctx, last_pass, program->storages.items[i]->name, fault);
    return true;
}
