#include "compiler/cli/check_report.h"

#include <inttypes.h>

#include "compiler/cli/cli.h"
#include "compiler/cli/table.h"
#include "ir/base/fp16.h"

enum { NAME_WIDTH = 40 };

static const char *figure(struct rcc_arena *arena, double value)
{
    return value == 0 ? "0" : rcc_format(arena, "%.2e", value);
}

static struct rcc_table_row row_of(struct rcc_arena *arena, const struct rcc_graph_output *output,
                                   const struct rcc_output_accuracy *result)
{
    const struct rcc_node *node = output->node;
    bool is_float = rcc_dtypes[node->dtype].is_float;
    return (struct rcc_table_row){
        .ink = result->passes ? RCC_PLAIN : RCC_YELLOW,
        .cells = {rcc_table_name(arena, output->name, NAME_WIDTH), rcc_ops[node->op].name,
                  rcc_format(arena, "%s", rcc_type_text(node->dtype, &node->shape).text),
                  figure(arena, result->total.largest), figure(arena, result->total.relative),
                  rcc_format(arena, "%.6f", result->total.cosine),
                  is_float ? figure(arena, result->input_rounding) : "-",
                  is_float ? figure(arena, result->arithmetic) : "-", result->passes ? "ok" : "FAILED"}};
}

static void print_table(struct rcc_arena *arena, const struct rcc_graph *graph,
                        const struct rcc_accuracy *accuracy, const char *heading)
{
    struct rcc_table table = {.alignment = "lllrrrrrl"};
    RCC_PUSH(arena, &table.rows,
             (struct rcc_table_row){.ink = RCC_BOLD,
                                    .cells = {heading, "op", "type", "max abs", "relative", "cosine",
                                              "input rounding", "arithmetic"}});
    for (size_t i = 0; i < graph->outputs.count; i++)
        RCC_PUSH(arena, &table.rows, row_of(arena, &graph->outputs.items[i], &accuracy->outputs[i]));
    rcc_table_print(&table, rcc_cli_use_colour(stdout), stdout);
}

static void report_failure(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                           const struct rcc_graph_output *output, const struct rcc_output_accuracy *result)
{
    const struct rcc_node *node = output->node;
    int64_t count = rcc_shape_elements(&node->shape);
    if (result->total.non_finite)
        rcc_error(ctx, node->loc,
                  "'%s' differs from the reference by an infinity or a NaN in %" PRId64 " of %" PRId64
                  " values",
                  output->name, result->total.non_finite, count);
    else if (rcc_dtypes[node->dtype].is_float)
        rcc_error(ctx, node->loc, "'%s' is off by %.2e of its largest value, and the tolerance is %g",
                  output->name, result->total.relative, trial->tolerance);
    else
        rcc_error(ctx, node->loc, "'%s' must be exact, but %" PRId64 " of its %" PRId64 " values differ",
                  output->name, result->total.unequal, count);
    if (rcc_dtypes[node->dtype].is_float && result->arithmetic <= trial->tolerance)
        rcc_hint(ctx, "rounding the f32 inputs and weights to fp16 explains it; centre or rescale them");
    else if (!trial->finds_overflow)
        rcc_hint(ctx, "--layers shows the node where the error starts");
}

static bool report_rounding(struct rcc_ctx *ctx, const struct rcc_rounding *rounding)
{
    const struct rcc_node *node = rounding->node;
    int64_t count = rcc_shape_elements(&node->shape);
    if (rounding->wrong)
        return rcc_error(ctx, node->loc,
                         "%s '%s': %" PRId64 " of %" PRId64
                         " values are further from the reference than an allowed error in '%s' explains",
                         rcc_ops[node->op].name, node->name, rounding->wrong, count, node->inputs[0]->name);
    printf("%s '%s' rounded %" PRId64 " of %" PRId64
           " values another way; the reference goes on from those\n",
           rcc_ops[node->op].name, rcc_table_name(&ctx->arena, node->name, NAME_WIDTH), rounding->excused,
           count);
    return true;
}

static void report_overflow(struct rcc_ctx *ctx, const struct rcc_overflow *overflow)
{
    const struct rcc_node *node = overflow->node;
    rcc_warning(ctx, node->loc, "%s '%s' is the first node that does not fit fp16: %s reaches %g, beyond %g",
                rcc_ops[node->op].name, node->name,
                overflow->in_partial_sum ? "a partial sum along K" : "a value", overflow->magnitude,
                RCC_F16_MAX);
    double factor = exp2(ceil(log2(overflow->magnitude / RCC_F16_MAX)));
    rcc_hint(ctx, "divide %s by %g or more, and undo that where the values are small again",
             node->op == RCC_OP_MATMUL ? "one operand"
             : node->input_count       ? "the values before it"
                                       : "its values",
             factor);
}

bool rcc_report_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                         const struct rcc_accuracy *accuracy, const char *heading)
{
    const struct rcc_graph *graph = trial->graph;
    print_table(&ctx->arena, graph, accuracy, heading);
    if (accuracy->overflow.node)
        report_overflow(ctx, &accuracy->overflow);
    bool outputs_pass = true, roundings_pass = true, seen_nan = false;
    for (size_t i = 0; i < accuracy->roundings.count; i++)
        roundings_pass &= report_rounding(ctx, &accuracy->roundings.items[i]);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const struct rcc_graph_output *output = &graph->outputs.items[i];
        const struct rcc_output_accuracy *result = &accuracy->outputs[i];
        if (result->reference_nans && !seen_nan) {
            rcc_warning(ctx, output->node->loc,
                        "the reference for '%s' is NaN in %" PRId64 " of %" PRId64 " values", output->name,
                        result->reference_nans, rcc_shape_elements(&output->node->shape));
            rcc_hint(ctx, "those say nothing about accuracy; pass inputs that suit the graph with -i");
        }
        if (!result->passes && outputs_pass)
            report_failure(ctx, trial, output, result);
        seen_nan |= result->reference_nans != 0;
        outputs_pass &= result->passes;
    }
    return outputs_pass && roundings_pass;
}
