/* Finds the values that lie in maps, and those that are only made to be read there. */
#include "compiler/lower/int_maps.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/graph/integers.h"

static bool suits_a_map(const struct rcc_node *node)
{
    return node->shape.rank == RCC_MAP_RANK && rcc_stream_dtype(node->dtype) == rcc_map_dtype(node->dtype);
}

static bool takes_channels(const struct rcc_node *node)
{
    return node->attrs.axis == RCC_CHANNEL_AXIS &&
           (node->op == RCC_OP_CONCAT || (node->op == RCC_OP_SLICE && node->attrs.step == 1));
}

static bool follows_maps(const struct rcc_placement *placements, const struct rcc_node *node)
{
    int maps = 0, whole_maps = 0;
    for (int j = 0; j < node->input_count; j++) {
        bool is_map = placements[node->inputs[j]->id].is_map;
        maps += is_map;
        whole_maps += is_map && rcc_shape_equal(&node->inputs[j]->shape, &node->shape);
    }
    if (rcc_is_elementwise(node))
        return whole_maps && !placements[node->id].host_reason;
    return (takes_channels(node) || rcc_op_has(node->op, RCC_TRAIT_WINDOW)) && maps == node->input_count;
}

/* Gives the node its tasks, or the reason why the host computes it. */
static bool places_on_int_maps(struct rcc_lowering *l, const struct rcc_node *node)
{
    struct rcc_placement *placement = &l->placements[node->id];
    bool reads_a_map = l->placements[node->inputs[0]->id].is_map || l->placements[node->inputs[1]->id].is_map;
    if (node->inputs[0]->dtype == RCC_I32)
        placement->host_reason = rcc_place_int_layer(l, node) ? NULL : "no allowed task narrows these sums";
    else if (!reads_a_map)
        placement->host_reason = "the NPU does this only to the result of a convolution";
    else
        placement->host_reason = rcc_fuse_into_int_layer(l, node) ? NULL : rcc_int_stream_obstacle(l, node);
    return !placement->host_reason;
}

void rcc_find_maps(struct rcc_lowering *l)
{
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        struct rcc_placement *placement = &l->placements[i];
        if (suits_a_map(node))
            placement->is_map = rcc_works_on_steps(node)
                                    ? placement->is_live && places_on_int_maps(l, node)
                                    : rcc_is_convolution(node) || follows_maps(l->placements, node);
    }
}

static bool reads_as_map(const struct rcc_placement *placement, const struct rcc_node *node, int operand)
{
    if (rcc_is_convolution(node))
        return operand == 0;
    if (rcc_works_on_steps(node))
        return placement->is_map;
    if (rcc_is_elementwise(node))
        return !placement->host_reason && (placement->is_map || placement->feeds_maps);
    bool makes_one_pixel = node->op == RCC_OP_RESHAPE && node->shape.rank == RCC_MAP_RANK &&
                           node->shape.dims[RCC_HEIGHT_AXIS] * node->shape.dims[RCC_WIDTH_AXIS] == 1;
    return placement->feeds_maps && (takes_channels(node) || makes_one_pixel);
}

void rcc_find_map_feeders(struct rcc_lowering *l)
{
    int *map_uses = RCC_NEW_ARRAY(&l->ctx->arena, int, l->graph->nodes.count);
    for (size_t i = l->graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        struct rcc_placement *placement = &l->placements[i];
        placement->feeds_maps =
            (suits_a_map(node) || node->op == RCC_OP_REDUCE_MEAN) && map_uses[i] == placement->user_count;
        for (int j = 0; placement->is_live && j < node->input_count; j++)
            map_uses[node->inputs[j]->id] += reads_as_map(placement, node, j);
    }
}
