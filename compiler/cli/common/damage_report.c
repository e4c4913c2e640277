#include "compiler/cli/common/damage_report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/table.h"
#include "compiler/findings.h"
#include "compiler/quantize/output_error.h"
#include "ir/base/map.h"

enum { NAME_WIDTH = 40, WORST_LAYERS = 3, DECADES = 5, DECADE_WIDTH = 8 };

static double saturated_share(const struct rcc_layer_loss *layer)
{
    return layer->quantised ? (double)layer->saturated / (double)layer->quantised : 0;
}

static const char *percent(struct rcc_arena *arena, double share)
{
    return share > 0 && share < 1e-5 ? "<0.001%"
                                     : rcc_format(arena, share < 0.1 ? "%.2g%%" : "%.0f%%", 100 * share);
}

static int most_saturated_first(const void *left, const void *right)
{
    const struct rcc_layer_loss *a = left, *b = right;
    if (saturated_share(a) != saturated_share(b))
        return saturated_share(a) > saturated_share(b) ? -1 : 1;
    return a->node->id < b->node->id ? -1 : a->node->id > b->node->id;
}

void rcc_print_saturation(struct rcc_arena *arena, const struct rcc_damage *damage)
{
    if (!damage->has_fixed_scales)
        return;
    size_t count = damage->layers.count;
    struct rcc_layer_loss *layers = rcc_copy(arena, damage->layers.items, count, sizeof *layers), all = {0};
    qsort(layers, count, sizeof *layers, most_saturated_first);
    for (size_t i = 0; i < count; i++) {
        all.quantised += layers[i].quantised;
        all.saturated += layers[i].saturated;
    }
    printf("saturated: %s of the quantised values (%" PRId64 " of %" PRId64 ")\n",
           percent(arena, saturated_share(&all)), all.saturated, all.quantised);
    for (size_t i = 0; i < count && i < WORST_LAYERS && layers[i].saturated; i++)
        printf("  %s in %s\n", percent(arena, saturated_share(&layers[i])),
               rcc_table_name(arena, layers[i].node->name, NAME_WIDTH));
}

/* A graph that came quantised is its own reference, so only its roundings show what int8 costs. */
static bool plots_rounding(const struct rcc_damage *damage)
{
    return damage->has_fixed_scales && !damage->float_outputs;
}

static double plotted_error(const struct rcc_damage *damage, const struct rcc_layer_loss *layer)
{
    return plots_rounding(damage) || layer->node->op == RCC_OP_INPUT ? layer->rounding : layer->error;
}

static const char *bar(struct rcc_arena *arena, double error)
{
    size_t length = (size_t)lround(fmin(fmax(log10(error) + DECADES, 0), DECADES) * DECADE_WIDTH);
    char *text = RCC_NEW_ARRAY(arena, char, length + 2);
    text[0] = '|';
    memset(text + 1, '#', length);
    return text;
}

void rcc_plot_damage(struct rcc_arena *arena, const struct rcc_damage *damage)
{
    bool shows_both = damage->float_outputs && damage->has_fixed_scales;
    struct rcc_table table = {.alignment = "lrrrl"};
    RCC_PUSH(arena, &table.rows,
             (struct rcc_table_row){.ink = RCC_BOLD,
                                    .cells = {"layer", shows_both ? "rounding" : NULL,
                                              damage->has_fixed_scales ? "saturated" : NULL,
                                              plots_rounding(damage) ? "rounding" : "error",
                                              "1e-5    1e-4    0.001   0.01    0.1     1"}});
    for (size_t i = 0; i < damage->layers.count; i++) {
        const struct rcc_layer_loss *layer = &damage->layers.items[i];
        double error = plotted_error(damage, layer);
        if (isnan(error))
            continue;
        const char *rounding = layer->quantised ? rcc_format(arena, "%.2e", layer->rounding) : "-";
        const char *saturated = layer->quantised ? percent(arena, saturated_share(layer)) : "-";
        RCC_PUSH(arena, &table.rows,
                 (struct rcc_table_row){.cells = {rcc_table_name(arena, layer->node->name, NAME_WIDTH),
                                                  shows_both ? rounding : NULL,
                                                  damage->has_fixed_scales ? saturated : NULL,
                                                  rcc_format(arena, "%.2e", error), bar(arena, error)}});
    }
    if (table.rows.count == 1)
        return;
    putchar('\n');
    rcc_table_print(&table, rcc_cli_use_colour(stdout), stdout);
}

static bool is_quantised(const struct rcc_node *node)
{
    if (node->op == RCC_OP_INPUT)
        return true;
    for (node = node->inputs[1]; rcc_is_view(node);)
        node = node->inputs[0];
    return node->op == RCC_OP_DEQUANTIZE || !rcc_dtypes[node->dtype].is_float;
}

void rcc_note_damage(struct rcc_arena *arena, struct rcc_bundle *bundle, const struct rcc_damage *damage)
{
    struct rcc_map earlier = {0};
    for (size_t i = 0; i < bundle->error_notes.count; i++) {
        const char *name =
            rcc_format(arena, "%s", rcc_bundle_name(bundle, bundle->error_notes.items[i].name));
        rcc_map_put(arena, &earlier, name, strlen(name), &bundle->error_notes.items[i]);
    }
    memset(&bundle->error_notes, 0, sizeof bundle->error_notes);
    for (size_t i = 0; i < damage->layers.count; i++) {
        const struct rcc_layer_loss *layer = &damage->layers.items[i];
        const struct rcc_error_note *known =
            rcc_map_get(&earlier, layer->node->name, strlen(layer->node->name));
        struct rcc_error_note note =
            known ? *known : (struct rcc_error_note){.is_int8 = is_quantised(layer->node)};
        note.basis = plots_rounding(damage) ? RCC_ERROR_OF_ROUNDING : RCC_ERROR_IN_CHECK;
        note.error = (float)plotted_error(damage, layer);
        note.saturated = (float)saturated_share(layer);
        if (!isnan(note.error))
            rcc_note_layer_error(arena, bundle, layer->node->name, note);
    }
}

const char *rcc_output_part_text(struct rcc_arena *arena, const struct rcc_output_error *error)
{
    const char *output = rcc_table_name(arena, error->output, NAME_WIDTH);
    return error->part
               ? rcc_format(arena, "%s (part %s)", output, rcc_table_name(arena, error->part, NAME_WIDTH))
               : output;
}

bool rcc_report_loss(struct rcc_ctx *ctx, const struct rcc_graph *float_graph,
                     const struct rcc_tensor *outputs, const struct rcc_tensor *float_outputs, double allowed)
{
    struct rcc_arena *arena = &ctx->arena;
    struct rcc_output_error *errors, *worst = NULL;
    size_t count = rcc_output_errors(arena, float_graph, outputs, float_outputs, &errors);
    struct rcc_table table = {.alignment = "lrl"};
    RCC_PUSH(arena, &table.rows, (struct rcc_table_row){.ink = RCC_BOLD, .cells = {"output", "error"}});
    for (size_t i = 0; i < count; i++) {
        bool passes = errors[i].error <= allowed;
        worst = !passes && !(worst && worst->error >= errors[i].error) ? &errors[i] : worst;
        RCC_PUSH(arena, &table.rows,
                 (struct rcc_table_row){.ink = passes ? RCC_PLAIN : RCC_YELLOW,
                                        .cells = {rcc_output_part_text(arena, &errors[i]),
                                                  rcc_format(arena, "%.2e", errors[i].error),
                                                  passes ? "ok" : "FAILED"}});
    }
    puts("\nagainst the original graph:");
    rcc_table_print(&table, rcc_cli_use_colour(stdout), stdout);
    if (!worst)
        return true;
    return rcc_error(ctx, RCC_NOWHERE, "in int8, %s has an error of %.3g on this input, and %.3g is allowed",
                     rcc_output_part_text(arena, worst), worst->error, allowed);
}
