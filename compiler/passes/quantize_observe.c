/* Runs the reference on the user's samples, and notes what each layer is given. */
#include <inttypes.h>
#include <math.h>

#include "compiler/passes/quantize_parts.h"
#include "compiler/reference/reference.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

enum { KEPT_ROWS = 128 };

struct observer {
    struct rcc_arena *arena;
    const struct rcc_layer_use *uses;
    const double **values;       /* by id */
    const struct rcc_node *wild; /* the first matmul with a result that is not finite */
};

static double sum_of_squares(const double *values, int64_t count)
{
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += values[i] * values[i];
    return sum;
}

/* Every row has the same chance of being among those kept. */
static void note_row(struct rcc_activations *a, const double *row, int64_t count, double result)
{
    double mean_square = sum_of_squares(row, count) / (double)count;
    if (mean_square == 0)
        return;
    for (int64_t k = 0; k < count; k++) {
        double square = row[k] * row[k] / mean_square;
        a->ranges[k] = fmax(a->ranges[k], fabs(row[k]));
        a->moments[k] += square * square;
    }
    if (result == 0)
        return;
    a->seen++;
    int64_t place =
        a->kept < KEPT_ROWS ? a->kept++ : (int64_t)(rcc_random_at(1, (uint64_t)a->seen) % (uint64_t)a->seen);
    if (place >= KEPT_ROWS)
        return;
    for (int64_t k = 0; k < count; k++)
        a->rows[place * count + k] = (float)row[k];
    a->results[place] = result;
}

static void on_value(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct observer *o = user;
    o->values[node->id] = value->reals;
    if (node->op != RCC_OP_MATMUL || !rcc_is_in_int8(&o->uses[node->id]))
        return;
    struct rcc_layer *layer = o->uses[node->id].layer;
    struct rcc_activations *a = &layer->activations;
    if (!a->rows)
        *a = (struct rcc_activations){.ranges = RCC_NEW_ARRAY(o->arena, double, layer->k),
                                      .moments = RCC_NEW_ARRAY(o->arena, double, layer->k),
                                      .rows = RCC_NEW_ARRAY(o->arena, float, KEPT_ROWS * layer->k),
                                      .results = RCC_NEW_ARRAY(o->arena, double, KEPT_ROWS)};
    int64_t cols = node->shape.dims[node->shape.rank - 1], rows = rcc_shape_elements(&node->shape) / cols;
    for (int64_t row = 0; row < rows && !o->wild; row++) {
        /* A slice of the channels stands for all of them. */
        double result = sum_of_squares(value->reals + row * cols, cols) * (double)layer->n / (double)cols;
        if (isfinite(result))
            note_row(a, o->values[node->inputs[0]->id] + row * layer->k, layer->k, result);
        else
            o->wild = node;
    }
}

/* The reference leaves its outputs in the arena, so each run has its own. */
static bool run_sample(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                       const struct rcc_input_samples *samples, int64_t index, struct observer *observer)
{
    struct rcc_ctx *own = rcc_new_inner_ctx(&ctx->arena);
    struct rcc_tensor *inputs = RCC_NEW_ARRAY(&own->arena, struct rcc_tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        int64_t count = rcc_shape_elements(&node->shape);
        inputs[i] =
            (struct rcc_tensor){node->dtype, node->shape,
                                rcc_alloc(&own->arena, (size_t)count, (size_t)rcc_dtypes[node->dtype].size)};
        rcc_constant_read_as(samples[i].values, index % samples[i].count * count, 1, count, node->dtype,
                             inputs[i].data);
    }
    if (!rcc_reference_run(own, graph, inputs, &(struct rcc_reference_observer){on_value, observer},
                           RCC_NEW_ARRAY(&own->arena, struct rcc_tensor, graph->outputs.count)))
        return rcc_error(ctx, own->diagnostics.items[0].loc, "in sample %" PRId64 ": %s", index,
                         own->diagnostics.items[0].message);
    rcc_reset_inner_ctx(own);
    return !observer->wild ||
           rcc_error(ctx, observer->wild->loc, "in sample %" PRId64 ": the result of '%s' is not finite",
                     index, observer->wild->name) ||
           rcc_hint(ctx, "calibrate with samples that hold no NaN or infinity, or keep that layer in fp16");
}

bool rcc_observe_samples(const struct rcc_quantizer *q, const struct rcc_samples *samples)
{
    struct rcc_arena *arena = &q->ctx->arena;
    const struct rcc_graph *graph = q->graphs[samples->entry].graph;
    struct observer observer = {arena, q->uses[samples->entry],
                                RCC_NEW_ARRAY(arena, const double *, graph->nodes.count), NULL};
    for (int64_t i = 0; i < samples->runs; i++)
        if (!run_sample(q->ctx, graph, samples->inputs, i, &observer))
            return false;
    return true;
}
