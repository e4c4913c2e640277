#include "compiler/cli/common/check_report.h"

#include <inttypes.h>
#include <math.h>

#include "compiler/cli/common/cli.h"
#include "compiler/cli/common/table.h"

enum { NAME_WIDTH = 40, NAMED_ROUNDINGS = 3 };

/* The cells of a row. Both tables start alike. */
enum { NAME, OP, TYPE, MAX_ABS, RELATIVE, COSINE };
enum { INPUT_ROUNDING = COSINE + 1, ARITHMETIC, OUTPUT_VERDICT };
enum { OWN_ERROR = COSINE + 1, NODE_VERDICT };

static const char *figure(struct rcc_arena *arena, double value)
{
    return isnan(value) ? "-" : value == 0 ? "0" : rcc_format(arena, "%.2e", value);
}

static const char *float_figure(struct rcc_arena *arena, const struct rcc_node *node, double value)
{
    return figure(arena, rcc_dtypes[node->dtype].is_float ? value : NAN);
}

static struct rcc_table_row row_of(struct rcc_arena *arena, const char *name, const struct rcc_node *node,
                                   const struct rcc_distance *distance)
{
    return (struct rcc_table_row){
        .cells = {[NAME] = rcc_table_name(arena, name, NAME_WIDTH),
                  [OP] = rcc_ops[node->op].name,
                  [TYPE] = rcc_format(arena, "%s", rcc_type_text(node->dtype, &node->shape).text),
                  [MAX_ABS] = figure(arena, distance->largest),
                  [RELATIVE] = figure(arena, distance->relative),
                  [COSINE] = isnan(distance->cosine) ? "-" : rcc_format(arena, "%.6f", distance->cosine)}};
}

static void print_outputs(struct rcc_arena *arena, const struct rcc_graph *graph,
                          const struct rcc_accuracy *accuracy)
{
    struct rcc_table table = {.alignment = "lllrrrrrl"};
    RCC_PUSH(arena, &table.rows,
             (struct rcc_table_row){.ink = RCC_BOLD,
                                    .cells = {"output", "op", "type", "max abs", "relative", "cosine",
                                              "input rounding", "arithmetic"}});
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &graph->outputs.items[i];
        const struct rcc_output_accuracy *result = &accuracy->outputs[i];
        struct rcc_table_row row = row_of(arena, output->name, output->node, &result->total);
        row.ink = result->passes ? RCC_PLAIN : RCC_YELLOW;
        row.cells[INPUT_ROUNDING] = float_figure(arena, output->node, result->input_rounding);
        row.cells[ARITHMETIC] = float_figure(arena, output->node, result->arithmetic);
        row.cells[OUTPUT_VERDICT] = result->passes ? "ok" : "FAILED";
        RCC_PUSH(arena, &table.rows, row);
    }
    rcc_table_print(&table, rcc_cli_use_colour(stdout), stdout);
}

static struct rcc_table_row judged_row(struct rcc_arena *arena, const struct rcc_node *node,
                                       const struct rcc_accuracy *accuracy)
{
    const struct rcc_node_accuracy *result = &accuracy->nodes[node->id];
    struct rcc_table_row row = row_of(arena, node->name, node, &result->total.distance);
    row.ink = node == accuracy->culprit ? RCC_YELLOW : RCC_PLAIN;
    row.cells[OWN_ERROR] = figure(arena, result->own.distance.relative);
    row.cells[NODE_VERDICT] = node == accuracy->culprit          ? "FAILED"
                              : !result->total.distance.compared ? "not compared"
                              : !result->total.is_wrong          ? "ok"
                              : result->own.is_wrong             ? "off"
                                                                 : "inherited";
    return row;
}

static struct rcc_table_row unseen_row(struct rcc_arena *arena, const struct rcc_node *node, bool varies)
{
    struct rcc_table_row row = row_of(arena, node->name, node,
                                      &(struct rcc_distance){.largest = NAN, .relative = NAN, .cosine = NAN});
    row.ink = RCC_FAINT;
    row.cells[OWN_ERROR] = "-";
    row.cells[NODE_VERDICT] = varies ? "fused away" : "constant";
    return row;
}

static void print_nodes(struct rcc_arena *arena, const struct rcc_trial *trial,
                        const struct rcc_accuracy *accuracy, struct rcc_node *const *nodes, size_t count)
{
    bool *varies = RCC_NEW_ARRAY(arena, bool, trial->graph->nodes.count);
    for (size_t id = 0; id < trial->graph->nodes.count; id++) {
        const struct rcc_node *node = trial->graph->nodes.items[id];
        varies[id] = !node->input_count && !node->constant;
        for (int i = 0; i < node->input_count; i++)
            varies[id] |= varies[node->inputs[i]->id];
    }
    struct rcc_table table = {.alignment = "lllrrrrl"};
    RCC_PUSH(
        arena, &table.rows,
        (struct rcc_table_row){
            .ink = RCC_BOLD, .cells = {"node", "op", "type", "max abs", "relative", "cosine", "own error"}});
    for (size_t i = 0; i < count; i++)
        RCC_PUSH(arena, &table.rows,
                 trial->nodes[nodes[i]->id] ? judged_row(arena, nodes[i], accuracy)
                                            : unseen_row(arena, nodes[i], varies[nodes[i]->id]));
    putchar('\n');
    rcc_table_print(&table, rcc_cli_use_colour(stdout), stdout);
}

static void report_failure(struct rcc_ctx *ctx, const struct rcc_trial *trial, size_t index,
                           const struct rcc_output_accuracy *result)
{
    const char *name = trial->graph->outputs.items[index].name;
    const struct rcc_node *node = trial->graph->outputs.items[index].node;
    const struct rcc_distance *total = &result->total;
    int64_t count = rcc_shape_elements(&node->shape);
    if (!total->compared) {
        rcc_error(ctx, node->loc, "nothing in '%s' could be compared: the reference has no finite value",
                  name);
        rcc_hint(ctx, "pass inputs that suit the graph with -i");
        return;
    }
    if (total->non_finite)
        rcc_error(ctx, node->loc,
                  "'%s' differs from the reference by an infinity or a NaN in %" PRId64 " of %" PRId64
                  " values",
                  name, total->non_finite, count);
    else if (rcc_dtypes[node->dtype].is_float)
        rcc_error(ctx, node->loc,
                  "'%s' is off by %.2e, and the tolerance is %g: element %" PRId64 " is %g in place of %g",
                  name, total->relative, trial->tolerance, total->worst,
                  rcc_load_real(node->dtype, trial->outputs[index].data, total->worst),
                  result->worst_reference);
    else
        rcc_error(ctx, node->loc, "'%s' must be exact, but %" PRId64 " of its %" PRId64 " values differ",
                  name, total->unequal, count);
    if (!trial->judges_nodes)
        rcc_hint(ctx, "--layers shows the node where the error starts");
}

/* A network has hundreds of these nodes, so only the first few are named. */
static bool report_roundings(struct rcc_ctx *ctx, const struct rcc_accuracy *accuracy)
{
    size_t wrong = 0, excused = 0;
    int64_t unnamed_values = 0, unnamed_excused = 0;
    for (size_t i = 0; i < accuracy->roundings.count; i++) {
        const struct rcc_rounding *rounding = &accuracy->roundings.items[i];
        const struct rcc_node *node = rounding->node;
        int64_t count = rcc_shape_elements(&node->shape);
        if (rounding->wrong) {
            if (wrong++ < NAMED_ROUNDINGS)
                rcc_error(ctx, node->loc,
                          "%s '%s': %" PRId64 " of %" PRId64
                          " values are further from the reference than an allowed error in '%s' explains",
                          rcc_ops[node->op].name, node->name, rounding->wrong, count, node->inputs[0]->name);
        } else if (excused++ < NAMED_ROUNDINGS) {
            printf("%s '%s' rounded %" PRId64 " of %" PRId64
                   " values another way; the reference goes on from those\n",
                   rcc_ops[node->op].name, rcc_table_name(&ctx->arena, node->name, NAME_WIDTH),
                   rounding->excused, count);
        } else {
            unnamed_excused += rounding->excused;
            unnamed_values += count;
        }
    }
    if (excused > NAMED_ROUNDINGS)
        printf("and %zu more nodes rounded %" PRId64 " of %" PRId64 " values another way\n",
               excused - NAMED_ROUNDINGS, unnamed_excused, unnamed_values);
    if (wrong > NAMED_ROUNDINGS)
        rcc_note(ctx, RCC_NOWHERE, "so are some values of %zu later nodes", wrong - NAMED_ROUNDINGS);
    return !wrong;
}

static void report_culprit(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                           const struct rcc_accuracy *accuracy)
{
    const struct rcc_node *node = accuracy->culprit;
    if (!accuracy->nodes[node->id].own.is_wrong) {
        rcc_error(ctx, node->loc,
                  "no node is wrong by itself, but small errors add up and pass the tolerance at %s '%s'",
                  rcc_ops[node->op].name, node->name);
        return;
    }
    rcc_error(ctx, node->loc, "%s '%s' is the first node that is wrong", rcc_ops[node->op].name, node->name);
    for (int i = 0; i < node->input_count; i++) {
        const struct rcc_node *operand = node->inputs[i];
        if (operand->input_count && !trial->nodes[operand->id])
            rcc_note(ctx, operand->loc, "that includes %s '%s', which the bundle does not compute apart",
                     rcc_ops[operand->op].name, operand->name);
    }
}

bool rcc_report_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                         const struct rcc_accuracy *accuracy, struct rcc_node *const *nodes,
                         size_t node_count)
{
    const struct rcc_graph *graph = trial->graph;
    print_outputs(&ctx->arena, graph, accuracy);
    if (trial->judges_nodes)
        print_nodes(&ctx->arena, trial, accuracy, nodes, node_count);
    bool outputs_pass = true, roundings_pass = report_roundings(ctx, accuracy);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &graph->outputs.items[i];
        const struct rcc_output_accuracy *result = &accuracy->outputs[i];
        if (result->reference_nans && result->passes) {
            rcc_warning(ctx, output->node->loc,
                        "the reference for '%s' is NaN in %" PRId64 " of %" PRId64 " values", output->name,
                        result->reference_nans, rcc_shape_elements(&output->node->shape));
            rcc_hint(ctx, "those say nothing about accuracy; pass inputs that suit the graph with -i");
        }
        if (!result->passes && outputs_pass)
            report_failure(ctx, trial, i, result);
        outputs_pass &= result->passes;
    }
    if (accuracy->culprit)
        report_culprit(ctx, trial, accuracy);
    return outputs_pass && roundings_pass;
}
