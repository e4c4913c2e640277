/* Finds the operands that no trial can stand for. Behind a layer or a table, the weights decide which
 * channels are large. Before the first, the caller's data does: a column of prices beside one of fractions,
 * say. */
#include "compiler/quantize/quantize_parts.h"
#include "compiler/reference/mask_inputs.h"

/* Whether the node's values grow with those of this operand. */
static bool takes_sizes_from(const struct rcc_node *node, int operand)
{
    switch (node->op) {
    case RCC_OP_GATHER:
        return operand == 0;
    case RCC_OP_UPDATE:
        return operand == 1;
    case RCC_OP_ATTENTION:
        return operand == 2;
    case RCC_OP_SIN:
    case RCC_OP_COS:
        return false;
    default:
        return node->inputs[operand]->dtype != RCC_BOOL;
    }
}

void rcc_open_groups_at_inputs(const struct rcc_quantizer *q)
{
    for (size_t g = 0; g < q->graph_count; g++) {
        const struct rcc_graph *graph = q->graphs[g].graph;
        const enum rcc_mask_kind *masks = rcc_find_mask_inputs(&q->ctx->arena, graph);
        bool *is_open = RCC_NEW_ARRAY(&q->ctx->arena, bool, graph->nodes.count);
        for (size_t id = 0; id < graph->nodes.count; id++) {
            const struct rcc_node *node = graph->nodes.items[id];
            const struct rcc_layer_use *use = &q->uses[g][id];
            if (node->op == RCC_OP_MATMUL && use->layer) {
                if (rcc_is_in_int8(use))
                    use->layer->group->is_open |= is_open[node->inputs[0]->id];
                continue;
            }
            is_open[id] = node->op == RCC_OP_STATE || (node->op == RCC_OP_INPUT && !masks[id]);
            for (int i = 0; i < node->input_count; i++)
                is_open[id] |= is_open[node->inputs[i]->id] && takes_sizes_from(node, i);
        }
    }
}
