/* A language model may use one matrix as its embedding and as its last layer. The host can read any layout,
 * so the gather takes its rows from the matmul's packed weights, and the matrix is stored once. */
#include "compiler/lower/products.h"

void rcc_note_tables(struct rcc_lowering *l, const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (node->op != RCC_OP_GATHER || !node->inputs[0]->constant)
            continue;
        uintptr_t key =
            (uintptr_t)rcc_constant_intern(&l->ctx->arena, &l->constants, node->inputs[0]->constant);
        rcc_map_put(&l->ctx->arena, &l->tables, &key, sizeof key, l);
    }
}

bool rcc_is_table(const struct rcc_lowering *l, const struct rcc_constant *constant)
{
    uintptr_t key = (uintptr_t)constant;
    return rcc_map_get(&l->tables, &key, sizeof key) != NULL;
}

/* True if each filter is one whole row of the constant, in order. */
static bool holds_rows(const struct rcc_storage *storage)
{
    return storage->arrangement == RCC_PACKED && storage->constant && storage->batches == 1 &&
           storage->rows * storage->cols == rcc_shape_elements(&storage->constant->shape) &&
           storage->source.row_step == storage->cols && storage->source.col_step == 1;
}

static bool gathers_rows(const struct rcc_host_access *access, const struct rcc_storage *packed)
{
    const struct rcc_storage *table = access->view.storage;
    struct rcc_view row = rcc_view_unbroadcast(&access->view, access->view.shape.rank);
    return (table->dtype == packed->dtype || table->may_narrow) && access->index_step.col == packed->cols &&
           row.first.col == 0 && rcc_shape_elements(&row.shape) == packed->cols &&
           row.step[row.shape.rank - 1].col == 1 && rcc_last_dim(&row.shape, 1) == packed->cols;
}

void rcc_tie_weights(struct rcc_lowering *l)
{
    struct rcc_map packed = {0};
    for (size_t i = 0; i < l->program->storages.count; i++) {
        struct rcc_storage *storage = l->program->storages.items[i];
        uintptr_t key = (uintptr_t)storage->constant;
        if (holds_rows(storage))
            rcc_map_put(&l->ctx->arena, &packed, &key, sizeof key, storage);
    }
    for (size_t i = 0; i < l->program->kernels.count; i++) {
        struct rcc_host_program *host = &l->program->kernels.items[i]->host;
        for (size_t j = 0; j < host->operands.count; j++) {
            struct rcc_host_access *access = &host->operands.items[j];
            uintptr_t key = (uintptr_t)access->view.storage->constant;
            struct rcc_storage *weights = access->index_count ? rcc_map_get(&packed, &key, sizeof key) : NULL;
            if (weights && gathers_rows(access, weights)) {
                access->view.storage = weights;
                access->index_step = (struct rcc_position){.row = 1};
            }
        }
    }
}
