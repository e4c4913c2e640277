#include <math.h>

#include "compiler/quantize/calibrate.h"
#include "compiler/quantize/kept_names.h"
#include "compiler/quantize/quantize_parts.h"

#define DEFAULT_ERROR_BUDGET 0.05

/* An embedding's error stays in the residual stream of every layer, so it gets this share of the budget. */
#define TIED_SHARE 0.2

static void keep_if_over_budget(const struct rcc_quantizer *q, struct rcc_layer *layer)
{
    struct rcc_arena *arena = &q->ctx->arena;
    double budget = q->error_budget;
    if (!(layer->observed_error <= budget))
        layer->kept_reason =
            rcc_format(arena, "its error of %.3g is over the budget of %g", layer->observed_error, budget);
    else if (!(layer->worst_error <= budget))
        layer->kept_reason = rcc_format(arena, "with an outlier, its error of %.3g is over the budget of %g",
                                        layer->worst_error, budget);
}

static void quantize_layer(const struct rcc_quantizer *q, struct rcc_layer *layer)
{
    struct rcc_arena *arena = &q->ctx->arena;
    if (!rcc_find_weight_scales(arena, layer, layer->group->smoothing)) {
        layer->kept_reason = "a weight is not finite, or is near the limits of f32";
        return;
    }
    rcc_estimate_errors(layer);
    rcc_make_int8_weights(arena, layer);
    keep_if_over_budget(q, layer);
    layer->table_stays_float = layer->is_tied && (layer->group->float_terms ||
                                                  rcc_weight_error(layer) > q->error_budget * TIED_SHARE);
}

static const struct rcc_quantization *make_report(const struct rcc_quantizer *q,
                                                  const struct rcc_samples *samples)
{
    struct rcc_quantization *report = RCC_NEW(&q->ctx->arena, struct rcc_quantization);
    report->samples = samples->runs;
    for (size_t i = 0; i < q->layers.count; i++) {
        const struct rcc_layer *layer = q->layers.items[i];
        report->weights += layer->k * layer->n;
        if (layer->kept_reason) {
            RCC_PUSH(&q->ctx->arena, &report->kept, (struct rcc_kept_layer){layer->name, layer->kept_reason});
            continue;
        }
        report->int8_weights += (layer->k - layer->group->float_terms) * layer->n;
        report->int8_layers++;
        report->smoothed_layers += layer->group->smoothing != NULL;
        report->split_layers += layer->group->float_terms > 0;
        if (layer->table_stays_float)
            RCC_PUSH(&q->ctx->arena, &report->float_tables, layer->name);
        struct rcc_layer_errors *errors = layer->group->is_open ? &report->worst_case : &report->observed;
        errors->layers++;
        errors->largest = fmax(errors->largest, fmax(layer->observed_error, layer->worst_error));
    }
    const struct rcc_graph *graph = q->graphs[0].graph;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        const struct rcc_layer_use *use = &q->uses[0][id];
        if (rcc_is_in_int8(use) && rcc_op_has(node->op, RCC_TRAIT_PRODUCT))
            RCC_PUSH(&q->ctx->arena, &report->estimates,
                     (struct rcc_layer_damage){
                         .name = rcc_written_name(&q->ctx->arena, node),
                         .is_int8 = true,
                         .error = fmax(use->layer->observed_error, use->layer->worst_error)});
    }
    return report;
}

static bool has_no_stray_option(struct rcc_ctx *ctx, const struct rcc_quantize_options *options)
{
    const char *stray = options->kept_names.count   ? "keep-fp16"
                        : options->samples.count    ? "calibrate"
                        : options->error_budget > 0 ? "error-budget"
                                                    : NULL;
    return !stray || rcc_error(ctx, RCC_NOWHERE, "%s has no effect unless quantize is w8a8 or int8", stray) ||
           rcc_hint(ctx, "add --quantize w8a8 or --quantize int8, or leave it out");
}

bool rcc_quantize(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t graph_count,
                  const struct rcc_quantize_options *options, const struct rcc_samples *samples,
                  const struct rcc_quantization **out_report)
{
    *out_report = NULL;
    if (options->scheme == RCC_UNQUANTIZED)
        return has_no_stray_option(ctx, options);
    if (options->scheme == RCC_INT8)
        return rcc_calibrate(ctx, graphs, graph_count, options, samples, out_report);
    struct rcc_quantizer q = {.ctx = ctx, .options = options, .graphs = graphs, .graph_count = graph_count};
    q.error_budget = options->error_budget > 0 ? options->error_budget : DEFAULT_ERROR_BUDGET;
    if (!rcc_unfold_convolutions(&q, graphs) || !rcc_find_layers(&q) || !rcc_observe_activations(&q, samples))
        return false;
    rcc_open_groups_at_inputs(&q);
    for (size_t i = 0; i < q.groups.count; i++)
        rcc_choose_activation_scales(&q, q.groups.items[i]);
    for (size_t i = 0; i < q.layers.count; i++)
        if (!q.layers.items[i]->kept_reason)
            quantize_layer(&q, q.layers.items[i]);
    if (!rcc_hold_network_to_budget(&q, samples))
        return false;
    *out_report = make_report(&q, samples);
    for (size_t i = 0; i < graph_count; i++) {
        graphs[i].graph = rcc_rewrite_in_int8(&q, i);
        if (!graphs[i].graph)
            return false;
    }
    return true;
}
