/* Where the elements of a matrix lie in memory. Bundles store these structs as they are. */
#pragma once

#include <stdint.h>

enum { RCC_CORES = 3, RCC_ATOM_BYTES = 16, RCC_LINE_BYTES = 64 };

/* One formula covers row-major arrays, cubes cut into row tiles, and packed weights. All in elements. */
struct rcc_layout {
    int64_t row_block, row_block_stride, row_stride;
    int64_t col_block, col_block_stride;
};

static inline int64_t rcc_layout_row(const struct rcc_layout *layout, int64_t row)
{
    return row / layout->row_block * layout->row_block_stride + row % layout->row_block * layout->row_stride;
}

static inline int64_t rcc_layout_col(const struct rcc_layout *layout, int64_t col)
{
    return col / layout->col_block * layout->col_block_stride + col % layout->col_block;
}

static inline int64_t rcc_layout_index(const struct rcc_layout *layout, int64_t row, int64_t col)
{
    return rcc_layout_row(layout, row) + rcc_layout_col(layout, col);
}

/* Blocks of `rows` by `cols` elements, each row-major, in row-major order, for a matrix `stored_cols` wide.
 * Row-major is one row by all columns; a cube is a row tile by an atom; weights are a filter group by 32. */
static inline struct rcc_layout rcc_blocked_layout(int64_t rows, int64_t cols, int64_t stored_cols)
{
    return (struct rcc_layout){rows, rows * stored_cols, cols, cols, rows * cols};
}

/* `count` runs of `length` bytes, `stride` bytes apart. */
struct rcc_region {
    uint32_t buffer, reserved;
    int64_t offset, length, count, stride;
};
