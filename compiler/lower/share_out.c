/* A host kernel often fills an array that others only take apart, as into the heads of attention. Each of
 * them then gets a kernel that computes just its part, in its own shape, and fusion makes the array needless.
 */
#include <string.h>

#include "compiler/lower/array_copy.h"
#include "compiler/lower/lower.h"
#include "compiler/lower/reindex.h"

/* The kernel that fills an array, while its readers take parts that it could compute for them. */
struct array {
    struct rcc_kernel *writer;
    const struct rcc_view *stored;
    int64_t elements_read;
};

/* The view of its only store, or NULL if it cannot move to its readers. */
static const struct rcc_view *movable_result(const struct rcc_host_program *host)
{
    const struct rcc_view *result = NULL;
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_host_access *access = &host->operands.items[i];
        if ((access->is_written && result) || access->view.storage->home == RCC_HOME_STATE ||
            access->view.storage->is_map)
            return NULL;
        result = access->is_written ? &access->view : result;
    }
    bool is_free = result && !host->keeps_its_stage && !rcc_guarded_node(host);
    return is_free && rcc_is_scratch_array(result->storage) && result->storage->writers.count == 1 ? result
                                                                                                   : NULL;
}

/* The host is slow across rows and along short ones. */
static bool keeps_rows(const struct rcc_view *stored, const struct rcc_view *loaded)
{
    return stored->step[stored->shape.rank - 1].col == 1 && loaded->step[loaded->shape.rank - 1].col == 1 &&
           rcc_last_dim(&loaded->shape, 1) >= RCC_K_BLOCK;
}

static void note_reads(struct rcc_arena *arena, struct array *arrays, const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_host_access *access = &host->operands.items[i];
        struct array *array = &arrays[access->view.storage->id];
        if (access->is_written || !array->writer)
            continue;
        struct rcc_host_program part;
        array->elements_read += rcc_shape_elements(&access->view.shape);
        if (access->index_count || host->fills_tile || !keeps_rows(array->stored, &access->view) ||
            !rcc_reindex(arena, &array->writer->host, array->stored, &access->view, &part))
            array->writer = NULL;
    }
}

static struct rcc_kernel *new_part(struct rcc_arena *arena, struct rcc_program *program,
                                   const struct array *array, struct rcc_view *loaded)
{
    struct rcc_kernel *part = rcc_copy(arena, array->writer, 1, sizeof *part);
    rcc_reindex(arena, &array->writer->host, array->stored, loaded, &part->host);
    /* Fusion rewrites these lists where they lie. */
    struct rcc_host_program shared = part->host;
    memset(&part->host.instructions, 0, sizeof shared.instructions);
    memset(&part->host.fallbacks, 0, sizeof shared.fallbacks);
    for (size_t i = 0; i < shared.instructions.count; i++)
        RCC_PUSH(arena, &part->host.instructions, shared.instructions.items[i]);
    for (size_t i = 0; i < shared.fallbacks.count; i++)
        RCC_PUSH(arena, &part->host.fallbacks, shared.fallbacks.items[i]);
    struct rcc_view own = rcc_dense_view(
        rcc_add_array(arena, program, loaded->storage->name, loaded->storage->dtype, &loaded->shape),
        &loaded->shape);
    for (size_t i = 0; i < part->host.operands.count; i++)
        if (part->host.operands.items[i].is_written)
            part->host.operands.items[i].view = own;
    own.held = loaded->held;
    *loaded = own;
    return part;
}

static bool is_shared_out(const struct array *array)
{
    return array->writer && array->elements_read == array->stored->storage->cols;
}

bool rcc_share_out_arrays(struct rcc_ctx *ctx, struct rcc_program *program)
{
    struct rcc_arena *arena = &ctx->arena;
    size_t count = program->storages.count;
    struct array *arrays = RCC_NEW_ARRAY(arena, struct array, count);
    for (size_t i = 0; i < program->kernels.count; i++) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        note_reads(arena, arrays, &kernel->host);
        const struct rcc_view *result = movable_result(&kernel->host);
        if (result)
            arrays[result->storage->id] = (struct array){kernel, result, 0};
    }
    /* The parts of a kernel read their operands in new shapes, so those stay whole. */
    for (size_t i = program->kernels.count; i-- > 0;) {
        const struct rcc_host_program *host = &program->kernels.items[i]->host;
        const struct rcc_view *result = movable_result(host);
        for (size_t v = 0; result && is_shared_out(&arrays[result->storage->id]) && v < host->operands.count;
             v++)
            if (!host->operands.items[v].is_written)
                arrays[host->operands.items[v].view.storage->id].writer = NULL;
    }
    rcc_kernel_list order = {0};
    for (size_t i = 0; i < program->kernels.count; i++) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        const struct rcc_view *result = movable_result(&kernel->host);
        if (result && is_shared_out(&arrays[result->storage->id]))
            continue;
        for (size_t v = 0; v < kernel->host.operands.count; v++) {
            struct rcc_host_access *access = &kernel->host.operands.items[v];
            if (!access->is_written && is_shared_out(&arrays[access->view.storage->id]))
                RCC_PUSH(arena, &order,
                         new_part(arena, program, &arrays[access->view.storage->id], &access->view));
        }
        RCC_PUSH(arena, &order, kernel);
    }
    program->kernels = order;
    rcc_link_kernels(ctx, program);
    return program->storages.count > count;
}
