/* A detector joins the pixels of several maps, and decodes them. The host decodes each map where it lies
 * instead, which saves the copies, and lets it start on one while the NPU computes the next. */
#include "compiler/lower/array_copy.h"
#include "compiler/lower/lower.h"

/* A range of one dimension of the program, and where its operand then lies. */
struct part {
    struct rcc_range range;
    struct rcc_view view;
};

static bool joins_maps(const struct rcc_storage *array)
{
    for (size_t w = 0; w < array->writers.count; w++) {
        const struct rcc_host_program *host = &array->writers.items[w]->host;
        if (!rcc_is_plain_copy(host) || !host->operands.items[0].view.storage->is_map ||
            host->operands.items[0].view.storage->dtype != array->dtype)
            return false;
    }
    return rcc_is_scratch_array(array) && array->writers.count > 1;
}

/* The longest from `first` on that one writer copies. It may be empty. */
static struct part part_from(const struct rcc_view *view, int dim, int64_t first)
{
    struct part part = {.range.first = first};
    for (size_t w = 0; w < view->storage->writers.count && !part.range.count; w++) {
        const struct rcc_host_access *operands = view->storage->writers.items[w]->host.operands.items;
        struct rcc_array_copy copy = rcc_describe_copy(&operands[1].view, &operands[0].view);
        for (int64_t most = view->shape.dims[dim] - first; part.range.count < most;) {
            int64_t count = part.range.count ? (part.range.count + most + 1) / 2 : 1;
            struct rcc_view slice = rcc_view_slice(view, dim, first, count, 1), there;
            if (rcc_follow_copy(&copy, &slice, &there))
                part = (struct part){{first, count}, there};
            else
                most = count - 1;
        }
    }
    return part;
}

/* 0 unless there is at most one for each writer. */
static size_t find_parts(const struct rcc_view *view, int dim, struct part *parts)
{
    size_t count = 0;
    for (int64_t first = 0; first < view->shape.dims[dim]; first += parts[count++].range.count) {
        if (count == view->storage->writers.count)
            return 0;
        parts[count] = part_from(view, dim, first);
    }
    return count;
}

static bool can_be_cut(const struct rcc_host_program *host)
{
    for (size_t i = 0; i < host->operands.count; i++) {
        const struct rcc_host_access *access = &host->operands.items[i];
        if (access->index_count || (access->is_written && !rcc_takes_several_writers(&access->view)))
            return false;
    }
    return !host->fills_tile && !host->keeps_its_stage;
}

static bool try_cut(struct rcc_arena *arena, const struct rcc_kernel *kernel, size_t operand,
                    rcc_kernel_list *order)
{
    const struct rcc_host_program *host = &kernel->host;
    const struct rcc_view *view = &host->operands.items[operand].view;
    if (host->operands.items[operand].is_written || !joins_maps(view->storage) || !can_be_cut(host))
        return false;
    struct part *parts = RCC_NEW_ARRAY(arena, struct part, view->storage->writers.count);
    for (int dim = 0; dim < host->shape.rank - rcc_host_needs_rows(host); dim++) {
        size_t count = find_parts(view, dim, parts);
        for (size_t i = 0; i < count; i++) {
            struct rcc_kernel *piece = rcc_host_kernel_slice(arena, kernel, dim, parts[i].range);
            piece->host.operands.items[operand].view = parts[i].view;
            RCC_PUSH(arena, order, piece);
        }
        if (count)
            return true;
    }
    return false;
}

void rcc_read_joined_maps(struct rcc_ctx *ctx, struct rcc_program *program)
{
    rcc_kernel_list order = {0};
    for (size_t k = 0; k < program->kernels.count; k++) {
        struct rcc_kernel *kernel = program->kernels.items[k];
        size_t i = 0;
        while (i < kernel->host.operands.count && !try_cut(&ctx->arena, kernel, i, &order))
            i++;
        if (i == kernel->host.operands.count) {
            RCC_PUSH(&ctx->arena, &order, kernel);
            continue;
        }
        struct rcc_storage *array = kernel->host.operands.items[i].view.storage;
        array->reader_count--;
        for (size_t w = 0; !array->reader_count && w < array->writers.count; w++)
            array->writers.items[w]->is_removed = true;
    }
    program->kernels = order;
    rcc_link_kernels(ctx, program);
}
