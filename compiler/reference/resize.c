/* Resizing [N, C, H, W]. */
#include "compiler/reference/evaluate.h"
#include "ir/graph/resample.h"

static double weighted_sum(const double *plane, int64_t width, const struct rcc_resampled_line *row,
                           const struct rcc_resampled_line *col)
{
    double sum = 0;
    for (int64_t y = 0; y < row->lines.count; y++)
        for (int64_t x = 0; x < col->lines.count; x++)
            sum += row->weights[y] * col->weights[x] *
                   plane[(row->lines.first + y) * width + col->lines.first + x];
    return sum;
}

bool rcc_evaluate_resize(const struct rcc_evaluation *e)
{
    const int64_t *in = e->node->inputs[0]->shape.dims, *out = e->node->shape.dims;
    const struct rcc_resampled_line *rows = rcc_resample(&e->ctx->arena, e->node, RCC_Y);
    const struct rcc_resampled_line *cols = rcc_resample(&e->ctx->arena, e->node, RCC_X);
    for (int64_t i = 0; i < e->count; i++) {
        const struct rcc_resampled_line *row = &rows[i / out[3] % out[2]], *col = &cols[i % out[3]];
        int64_t plane = i / (out[2] * out[3]) * in[2] * in[3];
        if (e->node->attrs.resize.mode == RCC_RESIZE_NEAREST)
            rcc_copy_element(&e->out, i, &e->in[0], plane + row->lines.first * in[3] + col->lines.first);
        else
            e->out.reals[i] = weighted_sum(e->in[0].reals + plane, in[3], row, col);
    }
    return true;
}
