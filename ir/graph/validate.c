#include <string.h>

#include "ir/base/inner_ctx.h"
#include "ir/base/map.h"
#include "ir/graph/attrs.h"
#include "ir/graph/infer.h"

static bool is_before(const struct rcc_graph *graph, const struct rcc_node *node, size_t end)
{
    return node && node->id < end && graph->nodes.items[node->id] == node;
}

/* The next three return the fault, or NULL. Inference reports into `scratch`. */
static const char *node_fault(struct rcc_ctx *scratch, const struct rcc_graph *graph, size_t index)
{
    const struct rcc_node *node = graph->nodes.items[index];
    if (node->id != index)
        return "its id is not its place in the graph";
    for (int i = 0; i < node->input_count; i++)
        if (!is_before(graph, node->inputs[i], index))
            return "an operand does not come before it in the graph";
    for (int i = 0; i < node->input_count; i++)
        if (!rcc_shape_elements(&node->inputs[i]->shape))
            return "an operand is empty";
    if ((node->op == RCC_OP_CONSTANT) != (node->constant != NULL))
        return "constants, and only they, must have values";

    struct rcc_node expected = *node;
    if (node->constant) {
        expected.dtype = node->constant->dtype;
        expected.shape = node->constant->shape;
    }
    if (!rcc_op_has(node->op, RCC_TRAIT_SOURCE))
        rcc_infer(scratch, &expected);
    else if (rcc_check_input_count(scratch, node->loc, node->op, (size_t)node->input_count) &&
             rcc_shape_elements(&node->shape))
        rcc_check_shape(scratch, node->loc, node->name, &node->shape);
    if (scratch->error_count)
        return scratch->diagnostics.items[0].message;
    if (expected.dtype != node->dtype || !rcc_shape_equal(&expected.shape, &node->shape))
        return rcc_format(&scratch->arena, "it is %s but should be %s",
                          rcc_type_text(node->dtype, &node->shape).text,
                          rcc_type_text(expected.dtype, &expected.shape).text);
    return rcc_attrs_equal(node->op, &expected.attrs, &node->attrs) ? NULL
                                                                    : "its attributes are not canonical";
}

static bool is_new_name(struct rcc_ctx *scratch, struct rcc_map *names, const char *name)
{
    size_t before = names->count;
    rcc_map_put(&scratch->arena, names, name, strlen(name), names);
    return names->count > before;
}

static const char *inputs_fault(struct rcc_ctx *scratch, const struct rcc_graph *graph)
{
    struct rcc_map names = {0};
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        if (!is_before(graph, node, graph->nodes.count) || node->op != RCC_OP_INPUT)
            return "the list of inputs holds something else";
        if (!is_new_name(scratch, &names, node->name))
            return "two inputs have one name";
    }
    size_t count = 0;
    for (size_t i = 0; i < graph->nodes.count; i++)
        count += graph->nodes.items[i]->op == RCC_OP_INPUT;
    return count == graph->inputs.count ? NULL : "an input is missing from the list of inputs";
}

static const char *outputs_fault(struct rcc_ctx *scratch, const struct rcc_graph *graph)
{
    struct rcc_map names = {0};
    for (size_t i = 0; i < graph->outputs.count; i++) {
        if (!is_before(graph, graph->outputs.items[i].node, graph->nodes.count))
            return "an output is not in the graph";
        if (!is_new_name(scratch, &names, graph->outputs.items[i].name))
            return "two outputs have one name";
    }
    return NULL;
}

static bool validate(struct rcc_ctx *ctx, struct rcc_ctx *scratch, const struct rcc_graph *graph,
                     const char *after_pass)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        const char *fault = node_fault(scratch, graph, i);
        if (fault)
            return rcc_internal_error(ctx, node->loc, "after %s, node '%s' is broken: %s", after_pass,
                                      node->name, fault);
    }
    const char *fault = inputs_fault(scratch, graph);
    if (!fault)
        fault = outputs_fault(scratch, graph);
    return !fault || rcc_internal_error(ctx, (struct rcc_loc){.source = graph->source}, "after %s, %s",
                                        after_pass, fault);
}

bool rcc_graph_validate(struct rcc_ctx *ctx, const struct rcc_graph *graph, const char *after_pass)
{
    struct rcc_ctx *scratch = rcc_new_inner_ctx(&ctx->arena);
    bool valid = validate(ctx, scratch, graph, after_pass);
    rcc_reset_inner_ctx(scratch);
    return valid;
}
