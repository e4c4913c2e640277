/* The product of a strip. Its includer defines the vector layer, and TILE_VECTORS: how many vectors of sums
 * for each row fit in the registers. */
#pragma once

INLINE void multiply_tile(const struct rcc_strip *s, float (*out)[RCC_STRIP_COLS], int64_t col, int rows,
                          int vectors)
{
    floats sums[RCC_STRIP_ROWS][TILE_VECTORS];
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[row][v] = splat(s->starts[row]);
    }
    for (int64_t k = 0, at = 0; k < s->terms; k++, at += s->left_step) {
        const float *line = s->right + col + s->places[k];
        floats right[TILE_VECTORS];
        UNROLLED
        for (int v = 0; v < vectors; v++)
            right[v] = load(line + v * LANES);
        UNROLLED
        for (int row = 0; row < rows; row++) {
            floats left = splat(s->left[row][at]);
            UNROLLED
            for (int v = 0; v < vectors; v++)
                sums[row][v] = fused(left, right[v], sums[row][v]);
        }
    }
    UNROLLED
    for (int row = 0; row < rows; row++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            store(&out[row][col + v * LANES], sums[row][v]);
    }
}

INLINE void multiply_rows(const struct rcc_strip *s, float (*out)[RCC_STRIP_COLS], int rows)
{
    int64_t col = 0;
    for (; s->cols - col > (TILE_VECTORS - 1) * LANES; col += TILE_VECTORS * LANES)
        multiply_tile(s, out, col, rows, TILE_VECTORS);
    if (s->cols - col > LANES) {
        multiply_tile(s, out, col, rows, 2);
        col += 2 * LANES;
    }
    if (col < s->cols)
        multiply_tile(s, out, col, rows, 1);
}

/* A depthwise convolution has one row. */
static void multiply_strip(const struct rcc_strip *strip, float (*sums)[RCC_STRIP_COLS])
{
    if (strip->rows == 1)
        multiply_rows(strip, sums, 1);
    else
        multiply_rows(strip, sums, RCC_STRIP_ROWS);
}
