/* Pooling over [N, C, H, W]. */
#include "compiler/reference/evaluate.h"

struct span {
    int64_t first, end;
};

/* The part of a window that is not padding. `side` is 0 for the height and 1 for the width. */
static struct span window_span(const struct rcc_node *node, int side, int64_t place)
{
    const struct rcc_window *window = &node->attrs.window;
    int64_t first = place * window->stride[side] - window->pad[side];
    return (struct span){rcc_max(first, 0),
                         rcc_min(first + window->size[side], node->inputs[0]->shape.dims[2 + side])};
}

static void pool_window(const struct rcc_evaluation *e, int64_t index)
{
    const struct rcc_node *node = e->node;
    const int64_t *in = node->inputs[0]->shape.dims, *out = node->shape.dims;
    int64_t plane = index / (out[2] * out[3]), largest_integer = INT64_MIN;
    struct span rows = window_span(node, 0, index / out[3] % out[2]);
    struct span cols = window_span(node, 1, index % out[3]);
    double sum = 0, largest = -INFINITY;
    for (int64_t y = rows.first; y < rows.end; y++) {
        for (int64_t x = cols.first; x < cols.end; x++) {
            int64_t at = (plane * in[2] + y) * in[3] + x;
            if (e->out.reals) {
                sum += e->in[0].reals[at];
                largest = rcc_larger(largest, e->in[0].reals[at]);
            } else {
                largest_integer = rcc_max(largest_integer, e->in[0].integers[at]);
            }
        }
    }
    if (!e->out.reals)
        e->out.integers[index] = largest_integer;
    else if (node->op == RCC_OP_MAX_POOL)
        e->out.reals[index] = largest;
    else
        e->out.reals[index] = sum / ((double)node->attrs.window.size[0] * (double)node->attrs.window.size[1]);
}

bool rcc_evaluate_pool(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++)
        pool_window(e, i);
    return true;
}
