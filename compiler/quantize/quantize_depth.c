/* Holds a convolutional network as a whole to the budget. It magnifies the errors of its early layers, so
 * that fifty layers which each lose a hundredth can leave its scores a third off. Those layers also have the
 * fewest weights and the largest maps, and so gain least from int8: the first ones go back to fp16. */
#include <math.h>

#include "compiler/execute/execute.h"
#include "compiler/quantize/output_error.h"
#include "compiler/quantize/quantize_parts.h"
#include "compiler/quantize/samples.h"
#include "compiler/reference/random_inputs.h"
#include "ir/base/inner_ctx.h"

enum { MOST_RUNS = 4, MADE_UP_RUNS = 2 };

struct depth_trial {
    struct rcc_ctx *own;
    const struct rcc_graph *graph;
    const struct rcc_layer_use *uses;
    RCC_VEC(const struct rcc_node *) products; /* of the convolutions in int8 */
    RCC_VEC(struct rcc_judged_value) outputs;
    struct rcc_executor *executor;
    size_t first_rounded; /* among `products`, in the executor's weights */
    int64_t runs;
    const struct rcc_tensor *inputs[MOST_RUNS];
    struct rcc_execution *exact[MOST_RUNS]; /* finished */
};

static void round_block(const double *smoothing, float *row, int64_t first, int64_t end)
{
    float largest = 0;
    for (int64_t k = first; k < end; k++) {
        float size = fabsf(row[k] * (float)rcc_inverse_smoothing_at(smoothing, k));
        largest = size > largest ? size : largest;
    }
    for (int64_t k = first; largest > 0 && k < end; k++) {
        const float past_fractions = 0x1.8p23F,
                    step = largest / INT8_MAX * (float)rcc_smoothing_at(smoothing, k);
        if (step > 0)
            row[k] = (row[k] / step + past_fractions - past_fractions) * step;
    }
}

struct rows {
    const struct rcc_layer *layer;
    float *values;
};

static void round_row(void *user, int64_t row)
{
    const struct rows *rows = user;
    const struct rcc_layer *layer = rows->layer;
    for (int64_t k = 0; k < layer->k; k += layer->group->block)
        round_block(layer->group->smoothing, rows->values + row * layer->k, k,
                    rcc_min(k + layer->group->block, layer->k));
}

static const float *rounded_weights(struct rcc_arena *arena, const struct rcc_layer *layer)
{
    float *weights = RCC_NEW_ARRAY(arena, float, layer->n * layer->k);
    int8_t *codes = RCC_NEW_ARRAY(arena, int8_t, layer->k);
    rcc_constant_read_floats(layer->source, 0, 1, layer->n * layer->k, weights);
    for (int64_t n = 0; n < layer->n; n++) {
        rcc_constant_read_as(layer->int8, n * layer->k, 1, layer->k, RCC_I8, codes);
        for (int64_t k = 0; k < layer->k; k++)
            if (rcc_smoothing_at(layer->group->smoothing, k) != 0)
                weights[n * layer->k + k] =
                    (float)(codes[k] * layer->scales[n] / rcc_smoothing_at(layer->group->smoothing, k));
    }
    return weights;
}

static void round_weights_from(struct depth_trial *t, size_t first)
{
    struct rcc_ctx *scratch = rcc_new_inner_ctx(&t->own->arena);
    for (size_t i = 0; i < t->products.count; i++) {
        if ((i >= first) == (i >= t->first_rounded))
            continue;
        const struct rcc_node *product = t->products.items[i], *weights = product->inputs[1];
        while (!weights->constant)
            weights = weights->inputs[0];
        rcc_replace_constant(t->executor, weights,
                             i >= first ? rounded_weights(&scratch->arena, t->uses[product->id].layer)
                                        : NULL);
        rcc_reset_inner_ctx(scratch);
    }
    t->first_rounded = first;
}

/* Nothing but its product reads a convolution's windows, so they can be rounded in place. */
static bool run_rounded(struct depth_trial *t, struct rcc_execution *execution)
{
    for (size_t i = t->first_rounded; i < t->products.count; i++) {
        const struct rcc_node *product = t->products.items[i];
        if (!rcc_execute(execution, product->id, NULL))
            return false;
        struct rows windows = {t->uses[product->id].layer,
                               rcc_execution_value(execution, product->inputs[0])->reals};
        if (windows.values) /* or else no judged value needs it */
            rcc_share_work(t->executor, product->shape.dims[0], round_row, &windows);
    }
    return rcc_execute(execution, RCC_ALL_NODES, NULL);
}

/* Of the worst part of any output, with the convolutions before `first` in floats. */
static double error_from(struct depth_trial *t, size_t first)
{
    round_weights_from(t, first);
    double worst = 0;
    for (int64_t run = 0; run < t->runs; run++) {
        struct rcc_execution *execution = rcc_start_execution(t->executor, t->inputs[run]);
        if (!run_rounded(t, execution))
            worst = INFINITY;
        for (size_t i = 0; worst == 0 && i < t->outputs.count; i++) {
            const struct rcc_node *node = t->outputs.items[i].node;
            rcc_add_run(&t->outputs.items[i], rcc_execution_value(execution, node)->reals,
                        rcc_execution_value(t->exact[run], node)->reals);
        }
        rcc_end_execution(execution);
    }
    for (size_t i = 0; i < t->outputs.count; i++)
        for (size_t p = 0; p < t->outputs.items[i].parts.count; p++)
            worst = fmax(worst, rcc_take_error(&t->outputs.items[i].parts.items[p]));
    return worst;
}

/* A transformer with a convolution or two in front is too large to hold in floats, and has no need to be. */
static bool is_mostly_convolutions(const struct rcc_graph *graph, const struct rcc_unfolded_graph *unfolded)
{
    double macs = 0, unfolded_macs = 0;
    for (size_t id = 0; id < graph->nodes.count; id++)
        macs += rcc_is_convolution(graph->nodes.items[id]) ? 0 : (double)rcc_macs_of(graph->nodes.items[id]);
    for (size_t i = 0; i < unfolded->convolutions.count; i++)
        unfolded_macs += (double)rcc_macs_of(unfolded->convolutions.items[i].product);
    return 2 * unfolded_macs > macs;
}

/* A class or a mask is judged by the floats that it was found from. */
static const struct rcc_graph *with_float_outputs(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    struct rcc_graph *copy = rcc_copy(arena, graph, 1, sizeof *graph);
    memset(&copy->outputs, 0, sizeof copy->outputs);
    bool *is_wanted = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_wanted[graph->outputs.items[i].node->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        struct rcc_node *node = graph->nodes.items[id];
        if (is_wanted[id] && rcc_dtypes[node->dtype].is_float)
            RCC_PUSH(arena, &copy->outputs, (struct rcc_graph_output){node->name, node});
        else
            for (int i = 0; is_wanted[id] && i < node->input_count; i++)
                is_wanted[node->inputs[i]->id] = true;
    }
    return copy;
}

static bool prepare(const struct rcc_quantizer *q, const struct rcc_samples *samples, struct depth_trial *t)
{
    struct rcc_arena *arena = &t->own->arena;
    const struct rcc_graph *judged = with_float_outputs(arena, t->graph);
    for (size_t i = 0; i < judged->outputs.count; i++)
        RCC_PUSH(arena, &t->outputs, rcc_split_into_parts(arena, NULL, judged->outputs.items[i].node));
    t->executor = rcc_new_executor(t->own, judged);
    t->first_rounded = t->products.count;
    for (int64_t run = 0, runs = samples->runs ? rcc_min(samples->runs, MOST_RUNS) : MADE_UP_RUNS; run < runs;
         run++) {
        t->inputs[t->runs] = samples->runs
                                 ? rcc_read_sample(q->ctx, arena, samples, run * samples->runs / runs)
                                 : rcc_random_inputs(arena, t->graph, (uint64_t)run + 1);
        if (!t->inputs[t->runs])
            return false;
        t->exact[t->runs] = rcc_start_execution(t->executor, t->inputs[t->runs]);
        t->runs += rcc_execute(t->exact[t->runs], RCC_ALL_NODES, NULL); /* made-up inputs may fail */
    }
    return true;
}

static void keep_first_layers(const struct rcc_quantizer *q, struct depth_trial *t)
{
    double error = error_from(t, 0);
    if (error <= q->error_budget)
        return;
    size_t too_few = 0, enough = t->products.count;
    while (enough - too_few > 1) {
        size_t middle = (too_few + enough) / 2;
        rcc_report(&q->ctx->progress, RCC_CALIBRATING, t->products.count - (enough - too_few),
                   t->products.count);
        *(error_from(t, middle) <= q->error_budget ? &enough : &too_few) = middle;
    }
    const char *reason = rcc_format(
        &q->ctx->arena, "with these first layers in int8 an output errs by %.3g, over the budget of %g",
        error, q->error_budget);
    for (size_t i = 0; i < enough; i++)
        t->uses[t->products.items[i]->id].layer->kept_reason = reason;
}

bool rcc_hold_network_to_budget(const struct rcc_quantizer *q, const struct rcc_samples *samples)
{
    size_t entry = samples->entry;
    const struct rcc_unfolded_graph *unfolded = &q->unfolded[entry];
    if (!is_mostly_convolutions(q->graphs[entry].graph, unfolded))
        return true;
    struct depth_trial t = {rcc_new_inner_ctx(&q->ctx->arena), q->graphs[entry].graph,
                            .uses = q->uses[entry]};
    for (size_t i = 0; i < unfolded->convolutions.count; i++)
        if (rcc_is_in_int8(&t.uses[unfolded->convolutions.items[i].product->id]))
            RCC_PUSH(&t.own->arena, &t.products, unfolded->convolutions.items[i].product);
    bool ok = prepare(q, samples, &t);
    if (ok)
        keep_first_layers(q, &t);
    rcc_reset_inner_ctx(t.own);
    return ok;
}
