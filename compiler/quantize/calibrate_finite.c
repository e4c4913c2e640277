/* Finds the values that must be checked as they are rounded, since int8 makes a number of anything. A check
 * takes time, so it is left out where only harmless ops lie between the value and something that is finite:
 * an input that the runtime holds to its range, or a value in int8. */
#include "compiler/quantize/calibrate_parts.h"

/* On operands of about the samples' sizes. A constant that would spoil these ops has spoilt the samples too.
 */
static bool keeps_finite(const struct rcc_node *node)
{
    bool has_room = node->dtype != RCC_F16;
    switch (node->op) {
    case RCC_OP_CONCAT:
    case RCC_OP_MAX_POOL:
    case RCC_OP_AVG_POOL:
    case RCC_OP_REDUCE_MEAN:
    case RCC_OP_REDUCE_MAX:
    case RCC_OP_MIN:
    case RCC_OP_MAX:
    case RCC_OP_NEG:
    case RCC_OP_ABS:
        return true;
    case RCC_OP_ADD:
    case RCC_OP_SUB:
    case RCC_OP_MUL:
    case RCC_OP_MATMUL:
    case RCC_OP_CONV:
    case RCC_OP_CONV_TRANSPOSE:
    case RCC_OP_RESIZE:
    case RCC_OP_REDUCE_SUM:
        return has_room;
    case RCC_OP_DIV:
        return has_room && node->inputs[1]->constant;
    case RCC_OP_CAST:
        return has_room || rcc_dtypes[node->inputs[0]->dtype].size == 1;
    default:
        return rcc_is_view(node) || rcc_op_has(node->op, RCC_TRAIT_GENTLE);
    }
}

/* A mask is not, as its samples hold infinities. */
static bool is_held_to_range(const struct rcc_node *node, const struct rcc_calibration *report)
{
    for (size_t i = 0; node->op == RCC_OP_INPUT && i < report->inputs.count; i++)
        if (!strcmp(report->inputs.items[i].name, node->name))
            return true;
    return false;
}

const bool *rcc_find_doubtful_values(struct rcc_arena *arena, const struct rcc_calibrated_graph *g,
                                     const struct rcc_calibration *report)
{
    bool *is_doubtful = RCC_NEW_ARRAY(arena, bool, g->graph->nodes.count);
    for (size_t id = 0; id < g->graph->nodes.count; id++) {
        const struct rcc_node *node = g->graph->nodes.items[id];
        if (g->roles[id].is_integer || g->roles[id].is_fixed || !rcc_dtypes[node->dtype].is_float)
            continue;
        is_doubtful[id] = !keeps_finite(node) && !is_held_to_range(node, report);
        for (int i = 0; i < node->input_count; i++)
            is_doubtful[id] |= is_doubtful[node->inputs[i]->id] && !g->roles[node->inputs[i]->id].is_entered;
    }
    return is_doubtful;
}
