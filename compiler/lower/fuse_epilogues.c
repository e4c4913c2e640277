/* A matmul sinks to the standalone task that alone reads its result, and takes over that task's work. */
#include <math.h>

#include "compiler/cost/work.h"
#include "compiler/lower/lower.h"

static struct rcc_kernel *sole_matmul_behind(const struct rcc_view *view)
{
    const struct rcc_storage *storage = view->storage;
    if (!storage || storage->reader_count != 1 || storage->writers.count != 1 || storage->dtype != RCC_F16)
        return NULL;
    struct rcc_kernel *writer = storage->writers.items[0];
    return writer->kind == RCC_KIND_CONV && rcc_view_equal(&writer->c, view) ? writer : NULL;
}

/* Every kernel of a group must fit one tile height. Cubes of this height are the common ground. */
static bool pays(struct rcc_search *search, const struct rcc_kernel *matmul,
                 const struct rcc_epilogue *epilogue, const struct rcc_kernel *stream)
{
    struct rcc_work apart = rcc_kernel_work(matmul, RCC_CUBE, RCC_CUBE), fused = apart;
    struct rcc_work task = rcc_kernel_work(stream, RCC_CUBE, RCC_CUBE);
    fused.epilogue = *epilogue;
    return isfinite(
               rcc_split_us(search, &fused, rcc_common_tile_rows(rcc_m(&fused.geometry)), RCC_SPLIT_NONE)) &&
           rcc_alone_us(search, &fused, NULL, 1) <
               rcc_alone_us(search, &apart, NULL, 1) + rcc_alone_us(search, &task, NULL, 1);
}

/* An addend joins the first K slice, whose EW unit is free, if no partial sum can then overflow. Anything
 * else needs the whole sum. */
static bool try_fuse(struct rcc_search *search, struct rcc_kernel *matmul, struct rcc_kernel *stream,
                     const struct rcc_view *other)
{
    struct rcc_kernel *target = matmul;
    while (stream->epilogue.combine == RCC_PLUS_X && stream->is_bounded && target->earlier_slice)
        target = target->earlier_slice;
    /* The pipeline's order is affine, table, second operand, and a task has one of them. */
    struct rcc_epilogue epilogue = target->epilogue;
    if (epilogue.combine != RCC_ALONE || epilogue.lut ||
        (rcc_has_affine(&epilogue) && rcc_has_affine(&stream->epilogue)))
        return false;
    epilogue.combine = stream->epilogue.combine;
    epilogue.lut = stream->epilogue.lut;
    if (rcc_has_affine(&stream->epilogue))
        epilogue.affine = stream->epilogue.affine;
    if (!pays(search, target, &epilogue, stream))
        return false;
    target->epilogue = epilogue;
    target->x = *other;
    if (other->storage) {
        other->storage->has_fixed_form = true;
        other->storage->form = RCC_CUBE;
    }
    matmul->c.storage->writers.count = 0;
    matmul->c = stream->c;
    for (size_t w = 0; w < matmul->c.storage->writers.count; w++)
        if (matmul->c.storage->writers.items[w] == stream)
            matmul->c.storage->writers.items[w] = matmul;
    stream->is_removed = true;
    return true;
}

/* The slices move to where the task stood, since its other operand may be computed after them. */
static void sink(struct rcc_ctx *ctx, rcc_kernel_list *order, struct rcc_kernel *matmul)
{
    for (struct rcc_kernel *slice = matmul; slice; slice = slice->earlier_slice)
        RCC_PUSH(&ctx->arena, order, NULL);
    size_t place = order->count;
    for (struct rcc_kernel *slice = matmul; slice; slice = slice->earlier_slice) {
        order->items[slice->id] = NULL;
        slice->id = --place;
        order->items[place] = slice;
    }
}

void rcc_fuse_epilogues(struct rcc_ctx *ctx, struct rcc_program *program, struct rcc_search *search)
{
    rcc_kernel_list order = {0};
    for (size_t i = 0; i < program->kernels.count; i++) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        bool is_stream = kernel->kind == RCC_KIND_STREAM && !rcc_kernel_is_on_maps(kernel);
        enum rcc_combine combine = kernel->epilogue.combine;
        bool commutes = combine != RCC_MINUS_X && combine != RCC_OVER_X && !rcc_has_affine(&kernel->epilogue);
        struct rcc_kernel *left = is_stream ? sole_matmul_behind(&kernel->a) : NULL;
        struct rcc_kernel *right = is_stream && commutes ? sole_matmul_behind(&kernel->x) : NULL;
        if (left && try_fuse(search, left, kernel, &kernel->x)) {
            sink(ctx, &order, left);
        } else if (right && try_fuse(search, right, kernel, &kernel->a)) {
            sink(ctx, &order, right);
        } else {
            kernel->id = order.count;
            RCC_PUSH(&ctx->arena, &order, kernel);
        }
    }
    program->kernels.count = 0;
    for (size_t i = 0; i < order.count; i++)
        if (order.items[i])
            program->kernels.items[program->kernels.count++] = order.items[i];
    rcc_link_kernels(ctx, program);
}
