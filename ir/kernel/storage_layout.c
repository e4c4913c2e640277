#include "ir/kernel/view.h"

struct rcc_layout rcc_storage_layout(const struct rcc_storage *storage)
{
    int64_t width = storage->stored_cols * rcc_max(storage->taps, 1);
    if (storage->arrangement == RCC_PACKED)
        return rcc_blocked_layout(storage->tile_rows, RCC_K_BLOCK, width);
    if (storage->arrangement != RCC_DENSE && storage->form == RCC_CUBE && storage->tile_rows > 1)
        return rcc_blocked_layout(storage->tile_rows, rcc_lanes(storage->dtype), width);
    return rcc_blocked_layout(1, width, width);
}

static int64_t bytes_of(const struct rcc_storage *storage, int64_t elements)
{
    return storage->arrangement == RCC_DENSE ? elements * rcc_dtypes[storage->dtype].size
                                             : rcc_npu_bytes(storage->dtype, elements);
}

int64_t rcc_storage_bytes(const struct rcc_storage *storage)
{
    return bytes_of(storage, storage->batches * storage->stored_rows * storage->stored_cols *
                                 rcc_max(storage->taps, 1));
}

int64_t rcc_storage_offset(const struct rcc_storage *storage, struct rcc_position position)
{
    struct rcc_layout layout = rcc_storage_layout(storage);
    int64_t row = storage->repeats_rows ? position.row % storage->tile_rows : position.row;
    return bytes_of(storage,
                    rcc_layout_index(&layout, position.batch * storage->stored_rows + row, position.col));
}
