#include "compiler/reference/culprit.h"

/* Marks the nodes that a failure depends on. With `stops_at_right`, an error does not get past a node whose
 * value is right. */
static const bool *find_suspects(struct rcc_arena *arena, const struct rcc_trial *trial,
                                 const struct rcc_accuracy *accuracy, bool stops_at_right)
{
    const struct rcc_graph *graph = trial->graph;
    bool *is_suspect = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->outputs.count; i++)
        is_suspect[graph->outputs.items[i].node->id] |= !accuracy->outputs[i].passes;
    for (size_t i = 0; i < accuracy->roundings.count; i++)
        is_suspect[accuracy->roundings.items[i].node->id] |= accuracy->roundings.items[i].wrong != 0;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (stops_at_right && trial->nodes[id] && !accuracy->nodes[id].total.is_wrong)
            is_suspect[id] = false;
        for (int i = 0; is_suspect[id] && i < node->input_count; i++)
            is_suspect[node->inputs[i]->id] = true;
    }
    return is_suspect;
}

static const struct rcc_node *first_wrong(const struct rcc_graph *graph,
                                          const struct rcc_node_accuracy *nodes, const bool *is_suspect,
                                          bool by_itself)
{
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (is_suspect[id] && nodes[id].total.is_wrong && (!by_itself || nodes[id].own.is_wrong))
            return graph->nodes.items[id];
    return NULL;
}

/* A wrong value may be harmless, as a mask of -inf for -1e30 is. So an unbroken trail of wrong values to the
 * failure counts first. A large error may also be diluted and then grow again, or small ones may add up. */
const struct rcc_node *rcc_find_culprit(struct rcc_arena *arena, const struct rcc_trial *trial,
                                        const struct rcc_accuracy *accuracy)
{
    const bool *on_trail = find_suspects(arena, trial, accuracy, true);
    const struct rcc_node *culprit = first_wrong(trial->graph, accuracy->nodes, on_trail, true);
    if (!culprit)
        culprit =
            first_wrong(trial->graph, accuracy->nodes, find_suspects(arena, trial, accuracy, false), true);
    return culprit ? culprit : first_wrong(trial->graph, accuracy->nodes, on_trail, false);
}
