/* Gives constants and state their places, which all entry points share. */
#include <string.h>

#include "compiler/plan/planner.h"
#include "ir/base/numbers.h"

enum { SMALLEST_NARROWED_TABLE = 32768 };

static struct rcc_place reserve(struct rcc_planner *p, uint32_t index, int64_t size)
{
    struct rcc_buffer_record *buffer = &p->schedule->buffers.items[index];
    struct rcc_place at = {index, buffer->size};
    buffer->size += rcc_round_up(size, RCC_LINE_BYTES);
    return at;
}

static void pack(struct rcc_planner *p, struct rcc_storage *storage, uint32_t buffer)
{
    bool is_table = storage->arrangement == RCC_DENSE;
    struct rcc_packed_constant packed = {
        .size = rcc_storage_bytes(storage) / storage->batches,
        .dtype = storage->dtype,
        .layout = rcc_storage_layout(storage),
        .rows = storage->rows,
        .cols = storage->cols,
        .source = storage->constant,
        .row_step = storage->source.row_step,
        .col_step = is_table ? 1 : storage->source.col_step,
    };
    if (storage->taps) {
        struct rcc_geometry layer = {.channels = storage->cols,
                                     .filters = storage->tile_rows == 1 ? storage->cols : storage->rows,
                                     .window.size = {storage->taps, 1},
                                     .depthwise = storage->tile_rows == 1};
        packed = rcc_weights_by_tap(&layer, storage->dtype, storage->constant);
        packed.row_fills = layer.depthwise ? NULL : storage->weight_zeros;
    }
    storage->at = reserve(p, buffer, rcc_storage_bytes(storage));
    for (int64_t batch = 0; batch < storage->batches; batch++) {
        packed.at = (struct rcc_place){storage->at.buffer, storage->at.offset + batch * packed.size};
        packed.first = is_table ? 0 : storage->source.batch_firsts[batch];
        RCC_PUSH(&p->ctx->arena, &p->schedule->constants, packed);
    }
}

struct rcc_bytes rcc_constant_key(struct rcc_planner *p, const struct rcc_storage *storage, uint32_t buffer)
{
    const int64_t head[] = {(int64_t)(intptr_t)storage->constant,
                            buffer,
                            storage->arrangement,
                            storage->dtype,
                            storage->rows,
                            storage->cols,
                            storage->taps,
                            (int64_t)(intptr_t)storage->weight_zeros,
                            storage->source.row_step,
                            storage->source.col_step};
    size_t count = RCC_COUNT(head) + (storage->source.batch_firsts ? (size_t)storage->batches : 0);
    int64_t *key = RCC_NEW_ARRAY(&p->ctx->arena, int64_t, count);
    for (size_t i = 0; i < count; i++)
        key[i] = i < RCC_COUNT(head) ? head[i] : storage->source.batch_firsts[i - RCC_COUNT(head)];
    return (struct rcc_bytes){(const uint8_t *)key, count * sizeof *key};
}

static void place_constant(struct rcc_planner *p, struct rcc_storage *storage, uint32_t buffer)
{
    /* Large tables, such as embeddings, are stored as fp16 like the weights. */
    if (storage->may_narrow && storage->cols >= SMALLEST_NARROWED_TABLE)
        storage->dtype = RCC_F16;
    struct rcc_bytes key = rcc_constant_key(p, storage, buffer);
    const struct rcc_storage *equal = rcc_map_get(&p->placed_constants, key.data, key.size);
    if (equal) {
        storage->at = equal->at;
        return;
    }
    pack(p, storage, buffer);
    rcc_map_put(&p->ctx->arena, &p->placed_constants, key.data, key.size, storage);
}

static void place_state(struct rcc_planner *p, struct rcc_storage *storage)
{
    const struct rcc_storage *same = rcc_map_get(&p->placed_states, storage->name, strlen(storage->name));
    storage->at = same ? same->at : reserve(p, RCC_BUFFER_STATE, rcc_storage_bytes(storage));
    rcc_map_put(&p->ctx->arena, &p->placed_states, storage->name, strlen(storage->name), storage);
}

const struct rcc_storage *rcc_place_zeros(struct rcc_planner *p)
{
    struct rcc_storage *zeros = RCC_NEW(&p->ctx->arena, struct rcc_storage);
    *zeros = (struct rcc_storage){.id = p->program->storages.count,
                                  .name = "zeros",
                                  .dtype = RCC_I8,
                                  .home = RCC_HOME_PREPARED,
                                  .batches = 1,
                                  .rows = 1,
                                  .cols = RCC_LINE_BYTES,
                                  .stored_cols = RCC_LINE_BYTES,
                                  .at = reserve(p, RCC_BUFFER_PREPARED, RCC_LINE_BYTES)};
    RCC_PUSH(&p->ctx->arena, &p->program->storages, zeros);
    return zeros;
}

static void place_read_by(struct rcc_planner *p, const rcc_kernel_list *kernels)
{
    for (size_t i = 0; i < kernels->count; i++) {
        bool is_written;
        const struct rcc_view *view;
        for (size_t v = 0; (view = rcc_kernel_view(kernels->items[i], v, &is_written)); v++) {
            if (view->storage->home == RCC_HOME_CONSTANT)
                place_constant(p, view->storage,
                               kernels->items[i]->kind == RCC_KIND_HOST &&
                                       view->storage->arrangement == RCC_DENSE
                                   ? RCC_BUFFER_TABLES
                                   : rcc_weights_buffer(p, view->storage));
            else if (view->storage->home == RCC_HOME_STATE)
                place_state(p, view->storage);
            else if (view->storage->home == RCC_HOME_PREPARED && is_written)
                view->storage->at = reserve(p, RCC_BUFFER_PREPARED, rcc_storage_bytes(view->storage));
        }
    }
}

void rcc_place_constants(struct rcc_planner *p)
{
    place_read_by(p, &p->program->setup);
    place_read_by(p, &p->program->kernels);
}
