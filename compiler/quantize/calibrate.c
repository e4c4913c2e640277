#include "compiler/quantize/calibrate.h"

#include <math.h>

#include "compiler/quantize/calibrate_parts.h"
#include "ir/base/inner_ctx.h"

static bool ask_for_samples(struct rcc_ctx *ctx, const struct rcc_graph *graph)
{
    const char *options = "";
    for (size_t i = 0; i < graph->inputs.count; i++)
        options = rcc_format(&ctx->arena, "%s --calibrate %s=FOLDER", options, graph->inputs.items[i]->name);
    rcc_error(ctx, RCC_NOWHERE, "quantize int8 needs samples of the inputs, to find its scales from");
    return rcc_hint(ctx,
                    "add%s with 20 to 100 typical inputs: .npy files, or pictures for an --image input. "
                    "--quantize w8a8 needs none",
                    options);
}

/* Floats, and short integers that become floats, as sound does. Wider ones are ids, masks or positions, which
 * samples do not bound, and any picture is a fair input. */
static bool is_a_signal(const struct rcc_graph *graph, const struct rcc_node *input)
{
    if (rcc_dtypes[input->dtype].is_float)
        return true;
    if (input->dtype != RCC_I16 && input->dtype != RCC_I8 &&
        (input->dtype != RCC_U8 || input->shape.rank > 2))
        return false;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (!node->input_count || !rcc_op_has(node->op, RCC_TRAIT_CONVERTS) ||
            !rcc_dtypes[node->dtype].is_float)
            continue;
        for (node = node->inputs[0]; node != input && (rcc_is_view(node) || rcc_is_elementwise(node));)
            node = node->inputs[0];
        if (node == input)
            return true;
    }
    return false;
}

static void start_report(struct rcc_calibrator *c)
{
    const struct rcc_graph *graph = c->g->graph;
    for (size_t id = 0; id < graph->nodes.count; id++)
        c->report->macs += rcc_macs_of(graph->nodes.items[id]);
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (is_a_signal(graph, graph->inputs.items[i]))
            RCC_PUSH(
                &c->ctx->arena, &c->report->inputs,
                (struct rcc_input_range){
                    .input = i, .name = graph->inputs.items[i]->name, .low = INFINITY, .high = -INFINITY});
}

static void drop_unrounded_inputs(struct rcc_calibrator *c)
{
    const struct rcc_graph *graph = c->g->graph;
    bool *is_rounded = RCC_NEW_ARRAY(&c->work->arena, bool, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;)
        for (int i = 0; i < graph->nodes.items[id]->input_count; i++)
            is_rounded[graph->nodes.items[id]->inputs[i]->id] |= is_rounded[id] || c->g->roles[id].is_integer;
    size_t kept = 0;
    for (size_t i = 0; i < c->report->inputs.count; i++) {
        struct rcc_input_range range = c->report->inputs.items[i];
        if (is_rounded[graph->inputs.items[range.input]->id] &&
            isfinite(range.high - range.low)) /* or it is a mask */
            c->report->inputs.items[kept++] = range;
    }
    c->report->inputs.count = kept;
}

static struct rcc_quantization *finish_report(struct rcc_calibrator *c, const double *errors)
{
    struct rcc_arena *arena = &c->ctx->arena;
    struct rcc_quantization *report = RCC_NEW(arena, struct rcc_quantization);
    *report = (struct rcc_quantization){.calibration = c->report, .samples = c->samples->runs};
    for (const struct rcc_judged_value *value = c->judged.items; value < c->judged.items + c->judged.count;
         value++)
        for (size_t p = 0; p < value->parts.count; p++)
            RCC_PUSH(arena, &c->report->outputs,
                     (struct rcc_output_error){value->output, value->parts.items[p].name, *errors++});
    for (size_t i = 0; i < c->g->layers.count; i++) {
        const struct rcc_node *layer = c->g->layers.items[i];
        const struct rcc_node_role *role = &c->g->roles[layer->id];
        int64_t weights =
            rcc_shape_elements(&layer->inputs[!c->g->roles[layer->inputs[0]->id].is_fixed]->shape);
        RCC_PUSH(arena, &c->report->layers,
                 (struct rcc_layer_damage){.name = layer->name,
                                           .macs = rcc_macs_of(layer),
                                           .is_int8 = role->is_integer,
                                           .error = role->error,
                                           .cost = role->cost});
        report->weights += weights;
        report->int8_weights += role->is_integer * weights;
        report->int8_layers += role->is_integer;
        c->report->int8_macs += role->is_integer * rcc_macs_of(layer);
        if (!role->is_integer)
            RCC_PUSH(arena, &report->kept,
                     (struct rcc_kept_layer){
                         layer->name, role->kept_reason ? role->kept_reason
                                                        : "the samples give it values that are not finite"});
    }
    drop_unrounded_inputs(c);
    return report;
}

/* Gives another entry point the scales of the calibrated one, as far as its values are the same. */
static void follow_suit(struct rcc_calibrator *c, struct rcc_calibrated_graph *g, const char *entry,
                        struct rcc_quantization *report)
{
    rcc_share_records(&c->work->arena, c->g, g);
    rcc_place_integers(g);
    rcc_choose_scales(&c->work->arena, g);
    rcc_round_weights(&c->ctx->arena, g);
    for (size_t i = 0; i < g->layers.count; i++) {
        const struct rcc_node *layer = g->layers.items[i];
        if (!g->roles[layer->id].is_integer && !g->roles[layer->id].kept_reason)
            RCC_PUSH(&c->ctx->arena, &report->kept,
                     (struct rcc_kept_layer){
                         layer->name,
                         rcc_format(&c->ctx->arena, "the samples do not show its values at %s", entry)});
    }
}

/* The executor reports to the context that it allocates from. */
static bool pass_on_errors(struct rcc_calibrator *c)
{
    for (size_t i = 0; i < c->work->diagnostics.count; i++)
        rcc_error(c->ctx, c->work->diagnostics.items[i].loc, "on a sample, %s",
                  c->work->diagnostics.items[i].message);
    return false;
}

bool rcc_calibrate(struct rcc_ctx *ctx, struct rcc_named_graph *graphs, size_t graph_count,
                   const struct rcc_quantize_options *options, const struct rcc_samples *samples,
                   const struct rcc_quantization **out_report)
{
    if (!samples->runs)
        return ask_for_samples(ctx, graphs[0].graph);
    struct rcc_calibrated_graph *entries = rcc_find_steps(ctx, graphs, graph_count, options);
    if (!entries)
        return false;
    struct rcc_calibrator c = {.ctx = ctx,
                               .work = rcc_new_inner_ctx(&ctx->arena),
                               .samples = samples,
                               .g = &entries[samples->entry],
                               .report = RCC_NEW(&ctx->arena, struct rcc_calibration)};
    c.executor = rcc_new_executor(c.work, c.g->graph);
    c.report->error_budget = options->error_budget > 0 ? options->error_budget : RCC_DEFAULT_INT8_BUDGET;
    c.report->float_graphs = rcc_copy(&ctx->arena, graphs, graph_count, sizeof *graphs);
    start_report(&c);
    if (!rcc_observe_samples(&c))
        return pass_on_errors(&c);
    double *errors = RCC_NEW_ARRAY(&c.work->arena, double, c.part_count);
    if (!rcc_meet_budget(&c, errors))
        return pass_on_errors(&c);
    struct rcc_quantization *report = finish_report(&c, errors);
    for (size_t i = 0; i < graph_count; i++) {
        if (i != samples->entry)
            follow_suit(&c, &entries[i], graphs[i].name, report);
        if (!(graphs[i].graph = rcc_write_quantized(ctx, &entries[i], c.report)))
            return false;
    }
    rcc_reset_inner_ctx(c.work);
    *out_report = report;
    return true;
}
