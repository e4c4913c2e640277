#include "compiler/lower/steady_inputs.h"

/* By node: whether a result or a state needs it other than as attention's keys or values. */
static const bool *find_own_work(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    bool *is_own = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_own[graph->outputs.items[i].node->id] = true;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        is_own[id] |= node->op == RCC_OP_UPDATE;
        for (int i = 0; is_own[id] && i < node->input_count; i++)
            is_own[node->inputs[i]->id] |= node->op != RCC_OP_ATTENTION || (i != 1 && i != 2);
    }
    return is_own;
}

/* A decoder has state, or attends to what each run brings. */
static bool is_decoder(struct rcc_arena *arena, const struct rcc_graph *graph, const bool *is_own)
{
    bool *varies = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (node->op == RCC_OP_UPDATE || (node->op == RCC_OP_ATTENTION && varies[node->inputs[1]->id]))
            return true;
        varies[id] = node->op == RCC_OP_INPUT && is_own[id];
        for (int i = 0; i < node->input_count; i++)
            varies[id] |= varies[node->inputs[i]->id];
    }
    return false;
}

/* Those that are read by work on steady inputs alone. */
static void add_steady_lengths(struct rcc_arena *arena, const struct rcc_graph *graph, bool *is_steady)
{
    enum { STEADY = 1, CHANGING = 2 };
    unsigned char *sources = RCC_NEW_ARRAY(arena, unsigned char, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (node->op == RCC_OP_INPUT || node->op == RCC_OP_STATE)
            sources[id] = is_steady[id] ? STEADY : CHANGING;
        for (int i = 0; i < node->input_count; i++)
            sources[id] |= sources[node->inputs[i]->id];
    }
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        for (int i = 0; sources[id] == STEADY && i < node->input_count; i++)
            sources[node->inputs[i]->id] = STEADY;
        is_steady[id] |= node->op == RCC_OP_LENGTH && sources[id] == STEADY;
    }
}

const bool *rcc_find_steady_inputs(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    bool *is_steady = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    const bool *is_own = find_own_work(arena, graph);
    if (!is_decoder(arena, graph, is_own))
        return is_steady;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            is_steady[node->inputs[i]->id] =
                node->inputs[i]->op == RCC_OP_INPUT && !is_own[node->inputs[i]->id];
    }
    add_steady_lengths(arena, graph, is_steady);
    return is_steady;
}
