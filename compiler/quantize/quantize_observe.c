/* Runs the user's samples and inputs of its own, and notes what each layer is given. */
#include <inttypes.h>
#include <math.h>

#include "compiler/quantize/quantize_trial.h"
#include "compiler/quantize/samples.h"
#include "compiler/reference/random_inputs.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

/* Outliers sit in the same channels for nearly every token, so few show them. Each run reads all weights. */
enum { KEPT_ROWS = 128, MADE_UP_ROWS = 32, MOST_MADE_UP_RUNS = 16 };

struct observer {
    struct rcc_arena *arena;
    const struct rcc_layer_use *uses;
    enum rcc_row_source source;
    int64_t room;                /* for rows, in each layer */
    const struct rcc_node *wild; /* the first matmul with a result that is not finite */
};

/* Every row has the same chance of being among those kept. */
static void note_row(struct rcc_activations *a, const float *row, int64_t count, double result, int64_t room)
{
    if (result == 0)
        return;
    for (int64_t k = 0; k < count; k++) {
        double square = (double)row[k] * row[k] / result;
        a->moments[k] += square * square;
    }
    a->seen++;
    int64_t place =
        a->kept < room ? a->kept++ : (int64_t)(rcc_random_at(1, (uint64_t)a->seen) % (uint64_t)a->seen);
    if (place >= room)
        return;
    for (int64_t k = 0; k < count; k++)
        a->rows[place * count + k] = row[k];
    a->results[place] = result;
}

static void on_row(void *user, const struct rcc_node *matmul, const float *row, double result)
{
    struct observer *o = user;
    struct rcc_layer *layer = o->uses[matmul->id].layer;
    struct rcc_activations *a = &layer->activations[o->source];
    if (!a->rows)
        *a = (struct rcc_activations){.moments = RCC_NEW_ARRAY(o->arena, double, layer->k),
                                      .rows = RCC_NEW_ARRAY(o->arena, float, o->room * layer->k),
                                      .results = RCC_NEW_ARRAY(o->arena, double, o->room)};
    if (isfinite(result))
        note_row(a, row, layer->k, result, o->room);
    else if (!o->wild)
        o->wild = matmul;
}

static size_t end_of_convolutions(const struct rcc_quantizer *q, size_t entry)
{
    const struct rcc_unfolded_graph *unfolded = &q->unfolded[entry];
    size_t count = unfolded->convolutions.count;
    return count ? unfolded->convolutions.items[count - 1].result->id + 1 : 0;
}

static bool run_samples(const struct rcc_quantizer *q, struct rcc_arena *scratch,
                        const struct rcc_samples *samples)
{
    struct rcc_ctx *ctx = q->ctx, *own = rcc_new_inner_ctx(scratch);
    const struct rcc_graph *graph = q->graphs[samples->entry].graph;
    struct observer observer = {&ctx->arena, q->uses[samples->entry], RCC_SAMPLED, KEPT_ROWS, NULL};
    struct rcc_layer_trial *trial = rcc_new_layer_trial(
        scratch, &(struct rcc_trial_plan){graph, observer.uses, INT64_MAX,
                                          end_of_convolutions(q, samples->entry), false, on_row, &observer});
    for (int64_t i = 0; i < samples->runs; i++) {
        rcc_report(&ctx->progress, RCC_CALIBRATING, (uint64_t)i, (uint64_t)samples->runs);
        const struct rcc_tensor *inputs = rcc_read_sample(ctx, &own->arena, samples, i);
        if (!inputs)
            return false;
        const struct rcc_diagnostic *fault = rcc_run_layer_trial(trial, inputs);
        if (fault)
            return rcc_error(ctx, fault->loc, "in sample %" PRId64 ": %s", i, fault->message);
        if (observer.wild)
            return rcc_error(ctx, observer.wild->loc,
                             "in sample %" PRId64 ": the result of '%s' is not finite", i,
                             observer.wild->name) ||
                   rcc_hint(
                       ctx,
                       "calibrate with samples that hold no NaN or infinity, or keep that layer in fp16");
        rcc_reset_inner_ctx(own);
    }
    return true;
}

/* What one run of an entry point gives and takes. */
struct yield {
    size_t entry;
    int64_t rows;   /* of its tallest layer, up to those wanted */
    int64_t tokens; /* that it adds to its state */
    double elements;
};

static struct yield yield_of(const struct rcc_quantizer *q, size_t entry)
{
    const struct rcc_graph *graph = q->graphs[entry].graph;
    struct yield yield = {.entry = entry};
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        int64_t elements = rcc_shape_elements(&node->shape);
        yield.elements += (double)elements;
        if (node->op == RCC_OP_MATMUL && rcc_is_in_int8(&q->uses[entry][id]))
            yield.rows =
                rcc_max(yield.rows, rcc_min(elements / node->shape.dims[node->shape.rank - 1], MADE_UP_ROWS));
        if (node->op == RCC_OP_UPDATE)
            yield.tokens = node->inputs[1]->shape.dims[node->attrs.axis];
    }
    return yield;
}

/* That made-up inputs fail, or give a NaN, is no fault of the graph. Layers that see no rows become open. */
static void run_made_up_inputs(const struct rcc_quantizer *q, struct rcc_arena *scratch)
{
    struct yield best = {0};
    for (size_t entry = 0; entry < q->graph_count; entry++) {
        struct yield yield = yield_of(q, entry);
        if (yield.rows > best.rows || (yield.rows == best.rows && yield.elements < best.elements))
            best = yield;
    }
    if (!best.rows)
        return;
    const struct rcc_graph *graph = q->graphs[best.entry].graph;
    int64_t runs = rcc_min(rcc_ceil_div(MADE_UP_ROWS, best.rows), MOST_MADE_UP_RUNS);
    struct observer observer = {&q->ctx->arena, q->uses[best.entry], RCC_MADE_UP, MADE_UP_ROWS, NULL};
    struct rcc_layer_trial *trial = rcc_new_layer_trial(
        scratch, &(struct rcc_trial_plan){graph, observer.uses, MADE_UP_ROWS,
                                          end_of_convolutions(q, best.entry), runs > 1, on_row, &observer});
    struct rcc_ctx *own = rcc_new_inner_ctx(scratch);
    for (int64_t i = 0; i < runs; i++) {
        if (rcc_run_layer_trial(trial,
                                rcc_random_inputs_at(&own->arena, graph, (uint64_t)i, i * best.tokens)))
            return;
        rcc_reset_inner_ctx(own);
    }
}

bool rcc_observe_activations(const struct rcc_quantizer *q, const struct rcc_samples *samples)
{
    struct rcc_ctx *scratch = rcc_new_inner_ctx(&q->ctx->arena);
    if (samples->runs && !run_samples(q, &scratch->arena, samples))
        return false;
    run_made_up_inputs(q, &scratch->arena);
    rcc_reset_inner_ctx(scratch);
    return true;
}
