/* Prints how often the highest score in each row of a file is at the row's label. */
#include <inttypes.h>
#include <stdlib.h>

#include "compiler/files/tensor_file.h"

static int64_t best_column(const struct rcc_tensor *scores, int64_t row)
{
    int64_t columns = scores->shape.dims[1], first = row * columns, best = 0;
    for (int64_t c = 1; c < columns; c++)
        if (rcc_load_real(scores->dtype, scores->data, first + c) >
            rcc_load_real(scores->dtype, scores->data, first + best))
            best = c;
    return best;
}

static bool print_accuracy(struct rcc_ctx *ctx, const struct rcc_tensor *labels, const char *path)
{
    struct rcc_tensor scores;
    if (!rcc_read_npy(ctx, RCC_NOWHERE, path, &scores))
        return false;
    int64_t rows = rcc_shape_elements(&labels->shape), right = 0;
    if (scores.shape.rank != 2 || scores.shape.dims[0] != rows)
        return rcc_error(ctx, rcc_file_loc(ctx, path),
                         "expected a row of scores for each of %" PRId64 " labels", rows);
    for (int64_t row = 0; row < rows; row++)
        right += best_column(&scores, row) == rcc_load_integer(labels->dtype, labels->data, row);
    printf("%s: accuracy %.2f%% (%" PRId64 " of %" PRId64 ")\n", path, 100.0 * (double)right / (double)rows,
           right, rows);
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("Usage: classifier-score LABELS.npy SCORES.npy..\n", stderr);
        return 2;
    }
    struct rcc_ctx ctx = {0};
    struct rcc_tensor labels;
    bool ok = rcc_read_npy(&ctx, RCC_NOWHERE, argv[1], &labels);
    for (int i = 2; ok && i < argc; i++)
        ok = print_accuracy(&ctx, &labels, argv[i]);
    rcc_print_diagnostics(&ctx, stderr, false);
    rcc_arena_free(&ctx.arena);
    return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
