/* A ReLU or a clamp on a map goes into the kernels that write its operand, where a recipe allows. */
#include "compiler/lower/lower.h"
#include "ir/schedule/recipes.h"

static bool only_clamps(const struct rcc_epilogue *epilogue)
{
    return epilogue->affine.relu && !epilogue->affine.adds && !epilogue->affine.multiplies;
}

static bool can_take(const struct rcc_search *search, const struct rcc_kernel *writer,
                     const struct rcc_affine *clamp)
{
    const struct rcc_epilogue *own = &writer->epilogue;
    if (writer->kind == RCC_KIND_CONV)
        return !own->affine.relu && !rcc_is_spread(&writer->geometry) &&
               search->allowed_recipes & RCC_RECIPE_BIT(CONV_CLAMP);
    return writer->kind == RCC_KIND_STREAM && own->combine == RCC_PLUS_X && !own->ends_in_relu &&
           !clamp->limits && search->allowed_recipes & RCC_RECIPE_BIT(ADD_RELU);
}

/* The columns of its map that a kernel overwrites end here. */
static int64_t written_end(const struct rcc_kernel *writer)
{
    return writer->c.first.col + (writer->kind == RCC_KIND_CONV
                                      ? rcc_written_channels(&writer->geometry, writer->a.storage->dtype)
                                      : writer->geometry.filters);
}

static void try_fuse(struct rcc_ctx *ctx, const struct rcc_search *search, struct rcc_kernel *stream)
{
    struct rcc_storage *from = stream->a.storage, *to = stream->c.storage;
    int64_t first = stream->c.first.col;
    bool has_neighbour = first + from->cols < to->cols;
    if (from->home != RCC_HOME_SCRATCH || from->reader_count != 1 || !rcc_view_is_whole(&stream->a))
        return;
    for (size_t i = 0; i < from->writers.count; i++)
        if (!can_take(search, from->writers.items[i], &stream->epilogue.affine) ||
            (has_neighbour && written_end(from->writers.items[i]) > from->cols))
            return;
    for (size_t i = 0; i < to->writers.count; i++)
        if (to->writers.items[i] == stream)
            to->writers.items[i] = to->writers.items[--to->writers.count];
    for (size_t i = 0; i < from->writers.count; i++) {
        struct rcc_kernel *writer = from->writers.items[i];
        if (writer->kind == RCC_KIND_CONV)
            writer->epilogue.affine = stream->epilogue.affine;
        else
            writer->epilogue.ends_in_relu = true;
        writer->c.storage = to;
        writer->c.first.col += first;
        to->stored_cols = rcc_max(to->stored_cols, written_end(writer));
        RCC_PUSH(&ctx->arena, &to->writers, writer);
    }
    stream->is_removed = true;
}

void rcc_fuse_map_epilogues(struct rcc_ctx *ctx, struct rcc_program *program, const struct rcc_search *search)
{
    for (size_t i = 0; i < program->kernels.count; i++) {
        struct rcc_kernel *kernel = program->kernels.items[i];
        if (kernel->kind == RCC_KIND_STREAM && rcc_kernel_is_on_maps(kernel) &&
            only_clamps(&kernel->epilogue))
            try_fuse(ctx, search, kernel);
    }
    rcc_link_kernels(ctx, program);
}
