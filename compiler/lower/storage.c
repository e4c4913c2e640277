/* Makes the storages and kernels of a program. */
#include "compiler/lower/lowering.h"
#include "ir/base/numbers.h"

struct rcc_storage *rcc_new_storage(struct rcc_lowering *l, enum rcc_arrangement arrangement,
                                    enum rcc_dtype dtype, int64_t batches, int64_t rows, int64_t cols)
{
    struct rcc_storage *storage = RCC_NEW(&l->ctx->arena, struct rcc_storage);
    *storage = (struct rcc_storage){
        .id = l->program->storages.count,
        .name = l->node->name,
        .dtype = dtype,
        .arrangement = arrangement,
        .batches = batches,
        .rows = rows,
        .cols = cols,
        .stored_cols = arrangement == RCC_DENSE ? cols : rcc_round_up(cols, RCC_K_BLOCK),
        .width = 1,
        .tile_rows = 1,
        .stored_rows = rows,
    };
    RCC_PUSH(&l->ctx->arena, &l->program->storages, storage);
    return storage;
}

struct rcc_view rcc_new_dense(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape)
{
    return rcc_dense_view(rcc_add_array(&l->ctx->arena, l->program, l->node->name, dtype, shape), shape);
}

/* Batches of fp16 results lie side by side, as heads do in the tensor that attention's result becomes. */
struct rcc_view rcc_new_result(struct rcc_lowering *l, enum rcc_dtype dtype, const struct rcc_shape *shape,
                               int64_t stored_cols)
{
    int64_t heads = dtype == RCC_F16 ? rcc_batch_count(shape) : 1;
    struct rcc_storage *storage =
        rcc_new_storage(l, RCC_TILED, dtype, rcc_batch_count(shape) / heads, rcc_last_dim(shape, 2),
                        (heads - 1) * stored_cols + rcc_last_dim(shape, 1));
    storage->stored_cols = heads * stored_cols;
    struct rcc_view view = rcc_matrices_view(storage, shape);
    if (heads > 1) {
        for (int d = 0; d < shape->rank - 2; d++)
            view.step[d] = (struct rcc_position){.col = view.step[d].batch * stored_cols};
        storage->has_fixed_form = true;
        storage->form = RCC_CUBE;
    }
    return view;
}

struct rcc_view rcc_constant_view(struct rcc_lowering *l, const struct rcc_constant *constant)
{
    struct rcc_view view = rcc_new_dense(l, constant->dtype, &constant->shape);
    view.storage->home = RCC_HOME_CONSTANT;
    view.storage->constant = rcc_constant_intern(&l->ctx->arena, &l->constants, constant);
    return view;
}

bool rcc_view_scalar(const struct rcc_view *view, double *out_value)
{
    struct rcc_view distinct = rcc_view_unbroadcast(view, view->shape.rank);
    if (!view->storage->constant || rcc_shape_elements(&distinct.shape) != 1)
        return false;
    int64_t element;
    rcc_constant_read_as(view->storage->constant, view->first.col, 1, 1, view->storage->dtype, &element);
    *out_value = rcc_load_real(view->storage->dtype, &element, 0);
    return true;
}

struct rcc_kernel *rcc_new_kernel(struct rcc_lowering *l, enum rcc_kind kind)
{
    struct rcc_kernel *kernel = RCC_NEW(&l->ctx->arena, struct rcc_kernel);
    kernel->kind = kind;
    kernel->node = l->node;
    RCC_PUSH(&l->ctx->arena, &l->program->kernels, kernel);
    if (l->kernel_count++ == RCC_MAX_NODES) {
        rcc_error(l->ctx, l->node->loc,
                  "'%s' takes the graph past the limit of %d nodes, where one that is computed in parts "
                  "counts as that many",
                  l->node->name, RCC_MAX_NODES);
        rcc_hint(l->ctx, "use smaller dimensions or fewer entry points, or split the graph");
    }
    return kernel;
}

void rcc_run_last_kernel_at_load(struct rcc_lowering *l, struct rcc_storage *storage)
{
    rcc_kernel_list *kernels = &l->program->kernels;
    struct rcc_kernel *fill = kernels->items[--kernels->count];
    storage->home = RCC_HOME_PREPARED;
    RCC_PUSH(&l->ctx->arena, &l->program->setup, fill);
}

bool rcc_has_too_many_kernels(const struct rcc_lowering *l)
{
    return l->kernel_count > RCC_MAX_NODES;
}
