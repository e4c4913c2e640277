#include "ir/kernel/kernels.h"

#include "ir/base/numbers.h"
#include "ir/host/bounds.h"

const struct rcc_view *rcc_kernel_view(const struct rcc_kernel *kernel, size_t index, bool *out_is_written)
{
    if (kernel->kind == RCC_KIND_HOST) {
        if (index >= kernel->host.operands.count)
            return NULL;
        *out_is_written = kernel->host.operands.items[index].is_written;
        return &kernel->host.operands.items[index].view;
    }
    const struct rcc_view *views[] = {&kernel->a,       &kernel->weights, &kernel->x,
                                      &kernel->columns, &kernel->bias,    &kernel->c};
    for (size_t i = 0; i < RCC_COUNT(views); i++) {
        if (views[i]->storage && index-- == 0) {
            *out_is_written = views[i] == &kernel->c;
            return views[i];
        }
    }
    return NULL;
}

void rcc_link_kernels(struct rcc_ctx *ctx, struct rcc_program *program)
{
    for (size_t i = 0; i < program->storages.count; i++) {
        program->storages.items[i]->writers.count = 0;
        program->storages.items[i]->reader_count = 0;
    }
    size_t kept = 0;
    for (size_t i = 0; i < program->kernels.count; i++) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        if (kernel->is_removed)
            continue;
        kernel->id = kept;
        program->kernels.items[kept++] = kernel;
        bool is_written;
        const struct rcc_view *view;
        for (size_t v = 0; (view = rcc_kernel_view(kernel, v, &is_written)); v++) {
            if (is_written)
                RCC_PUSH(&ctx->arena, &view->storage->writers, kernel);
            else
                view->storage->reader_count++;
        }
    }
    program->kernels.count = kept;
}

bool rcc_host_needs_rows(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->instructions.count; i++) {
        enum rcc_opcode opcode = host->instructions.items[i].opcode;
        if (rcc_opcode_takes_rows(opcode) || opcode == RCC_HOST_POSITION || opcode == RCC_HOST_SCATTER)
            return true;
    }
    return false;
}

const struct rcc_node *rcc_guarded_node(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->operands.count; i++)
        if (host->operands.items[i].view.held.guarded)
            return host->operands.items[i].view.held.guarded;
    return host->finite_node;
}

struct rcc_kernel *rcc_host_kernel_slice(struct rcc_arena *arena, const struct rcc_kernel *kernel, int dim,
                                         struct rcc_range range)
{
    struct rcc_kernel *slice = rcc_copy(arena, kernel, 1, sizeof *kernel);
    struct rcc_host_program *host = &slice->host;
    host->shape.dims[dim] = range.count;
    memset(&host->operands, 0, sizeof host->operands);
    for (size_t i = 0; i < kernel->host.operands.count; i++) {
        struct rcc_host_access access = kernel->host.operands.items[i];
        access.view = rcc_view_slice(&access.view, dim, range.first, range.count, 1);
        RCC_PUSH(arena, &host->operands, access);
    }
    return slice;
}

struct rcc_storage *rcc_add_array(struct rcc_arena *arena, struct rcc_program *program, const char *name,
                                  enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    struct rcc_storage *array = RCC_NEW(arena, struct rcc_storage);
    *array = (struct rcc_storage){.id = program->storages.count, .name = name, .dtype = dtype};
    array->cols = array->stored_cols = rcc_shape_elements(shape);
    array->batches = array->rows = array->width = array->tile_rows = array->stored_rows = 1;
    RCC_PUSH(arena, &program->storages, array);
    return array;
}

bool rcc_has_maps(const struct rcc_program *program)
{
    for (size_t i = 0; i < program->storages.count; i++)
        if (program->storages.items[i]->is_map)
            return true;
    return false;
}
