#include "compiler/curves/strands.h"

static bool starts_a_strand(const struct rcc_node *node, const bool *is_wide)
{
    return rcc_is_convolution(node) && node->dtype == RCC_F32 && !(is_wide && is_wide[node->id]);
}

/* Its steps are far coarser than fp16's, so what leads up to it may stay on the NPU. */
static bool fills_an_int8_map(const struct rcc_node *node)
{
    return node->op == RCC_OP_QUANTIZE && node->dtype == RCC_I8 && node->shape.rank == 4;
}

/* None of these makes much of the last digits of a small operand. */
static bool carries_a_strand(const struct rcc_node *node)
{
    if (node->dtype != RCC_F32)
        return false;
    if (node->op == RCC_OP_DIV)
        return node->inputs[1]->constant;
    if (rcc_op_has(node->op, RCC_TRAIT_ARITHMETIC))
        return node->op != RCC_OP_POW && node->op != RCC_OP_WHERE;
    return node->op == RCC_OP_REDUCE_MEAN ||
           rcc_op_has(node->op, RCC_TRAIT_GENTLE | RCC_TRAIT_MOVES | RCC_TRAIT_WINDOW);
}

const struct rcc_node *const *rcc_find_strands(struct rcc_arena *arena, const struct rcc_graph *graph,
                                               const bool *is_wide)
{
    const struct rcc_node **latest = RCC_NEW_ARRAY(arena, const struct rcc_node *, graph->nodes.count);
    bool *reaches_one = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (starts_a_strand(node, is_wide) || fills_an_int8_map(node))
            reaches_one[node->inputs[0]->id] = true;
        for (int j = 0; reaches_one[i] && carries_a_strand(node) && j < node->input_count; j++)
            reaches_one[node->inputs[j]->id] = true;
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        latest[i] = starts_a_strand(node, is_wide) ? node : NULL;
        for (int j = 0; reaches_one[i] && carries_a_strand(node) && j < node->input_count; j++) {
            const struct rcc_node *before = latest[node->inputs[j]->id];
            latest[i] = before && (!latest[i] || before->id > latest[i]->id) ? before : latest[i];
        }
    }
    return latest;
}

const struct rcc_constant *rcc_constant_in_order(const struct rcc_node *node)
{
    while (node->op == RCC_OP_RESHAPE || (node->op == RCC_OP_CAST && node->dtype == RCC_F32))
        node = node->inputs[0];
    return rcc_dtypes[node->dtype].is_float ? node->constant : NULL;
}
