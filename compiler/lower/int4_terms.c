/* An int4 matmul's sums saturate at int16. The worst operands reach that in 512 terms, but known weights are
 * far from the worst, and longer slices mean fewer partial sums. */
#include "compiler/lower/products.h"
#include "ir/base/numbers.h"

enum { LONGEST_BLOCKS = 96, COLUMNS_AT_ONCE = 256 };

/* reach[block][column] is the most that the blocks up to that one can add. Features lie in -8..7, so a weight
 * w adds at most 8 |w|. */
static void accumulate(const struct rcc_view *weights, int64_t first, int64_t columns,
                       int64_t (*reach)[COLUMNS_AT_ONCE])
{
    int last = weights->shape.rank - 1;
    int8_t row[COLUMNS_AT_ONCE];
    for (int64_t k = 0; k < weights->shape.dims[last - 1]; k++) {
        rcc_constant_read_as(weights->storage->constant, first + k * weights->step[last - 1].col,
                             weights->step[last].col, columns, RCC_I8, row);
        int64_t block = k / RCC_K_BLOCK + 1;
        const int64_t *before = reach[k % RCC_K_BLOCK ? block : block - 1];
        for (int64_t n = 0; n < columns; n++)
            reach[block][n] = before[n] + 8 * (int64_t)(row[n] < 0 ? -row[n] : row[n]);
    }
}

int64_t rcc_exact_int4_terms(struct rcc_ctx *ctx, const struct rcc_view *weights)
{
    if (!weights->storage->constant)
        return 0;
    struct rcc_view distinct = rcc_view_unbroadcast(weights, weights->shape.rank - 2);
    int64_t blocks = rcc_ceil_div(rcc_last_dim(&distinct.shape, 2), RCC_K_BLOCK),
            width = rcc_last_dim(&distinct.shape, 1);
    int64_t(*reach)[COLUMNS_AT_ONCE] = rcc_alloc(&ctx->arena, (size_t)blocks + 1, sizeof *reach);
    int64_t length = rcc_min(blocks, LONGEST_BLOCKS);
    for (int64_t batch = 0; batch < rcc_batch_count(&distinct.shape); batch++) {
        for (int64_t first = 0; first < width; first += COLUMNS_AT_ONCE) {
            int64_t columns = rcc_min(width - first, COLUMNS_AT_ONCE);
            accumulate(&distinct,
                       rcc_view_matrix_start(&distinct, batch).col +
                           first * distinct.step[distinct.shape.rank - 1].col,
                       columns, reach);
            for (int64_t start = 0; start < blocks; start++)
                for (int64_t n = 0; n < columns; n++)
                    while (reach[rcc_min(start + length, blocks)][n] - reach[start][n] > INT16_MAX)
                        length--;
        }
    }
    return length * RCC_K_BLOCK;
}
