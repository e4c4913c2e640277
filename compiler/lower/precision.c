/* Decides which f32 values stay in fp32, and so which elementwise ops the host must compute. */
#include "compiler/lower/placement.h"

static bool is_product(const struct rcc_node *node)
{
    return rcc_op_has(node->op, RCC_TRAIT_PRODUCT);
}

struct surroundings {
    bool after_product, before_product;
    bool is_widened; /* the graph made it f32 from integers or from an fp16 product, to keep more than fp16 */
};

static bool starts_widened(const struct rcc_node *node)
{
    return node->op == RCC_OP_DEQUANTIZE ||
           (node->op == RCC_OP_CAST && node->inputs[0]->dtype != RCC_F16 &&
            node->inputs[0]->dtype != RCC_F32) ||
           (node->op == RCC_OP_MATMUL && node->inputs[0]->dtype != RCC_F32);
}

static void look_forward(const struct rcc_graph *graph, struct surroundings *all)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        bool passes_on = rcc_is_elementwise(node) || rcc_op_has(node->op, RCC_TRAIT_MOVES);
        all[i] = (struct surroundings){.after_product = is_product(node), .is_widened = starts_widened(node)};
        for (int j = 0; j < node->input_count; j++) {
            all[i].after_product |= all[node->inputs[j]->id].after_product;
            all[i].is_widened |= passes_on && all[node->inputs[j]->id].is_widened;
        }
        all[i].is_widened &= node->dtype == RCC_F32;
    }
}

static void look_back(struct rcc_lowering *l, struct surroundings *all)
{
    for (size_t i = l->graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        for (int j = 0; l->placements[i].is_live && j < node->input_count; j++) {
            const struct rcc_node *operand = node->inputs[j];
            all[operand->id].before_product |= is_product(node) || all[i].before_product;
            l->placements[operand->id].is_exact |=
                operand->dtype == RCC_F32 && (rcc_needs_every_digit(node) || l->placements[i].is_exact);
        }
    }
}

static const char *reason_for_fp32(const struct rcc_lowering *l, const struct rcc_node *node,
                                   struct surroundings around)
{
    if (l->placements[node->id].is_exact)
        return "it reaches sin, cos, floor, mod or an integer, so it stays in fp32";
    if (!around.before_product)
        return "f32 values that reach no product stay in fp32";
    if (!around.after_product)
        return "f32 values stay in fp32 until the first product";
    return NULL;
}

static const char *reason_from_value(const struct rcc_lowering *l, const struct rcc_node *node,
                                     const struct surroundings *all)
{
    if (node->dtype != RCC_F32)
        return NULL;
    if (all[node->id].is_widened)
        return "an operand needs fp32, which no standalone task reads";
    return rcc_fits_unscaled(l->extents[node->id]) ? NULL : "its values are not known to fit fp16";
}

void rcc_place_precision(struct rcc_lowering *l)
{
    struct surroundings *all = RCC_NEW_ARRAY(&l->ctx->arena, struct surroundings, l->graph->nodes.count);
    look_forward(l->graph, all);
    look_back(l, all);
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        struct rcc_placement *placement = &l->placements[i];
        const char *reason = node->dtype == RCC_F32 ? reason_for_fp32(l, node, all[i]) : NULL;
        placement->stays_fp32 = reason != NULL;
        if (placement->is_in_strand && !placement->is_exact)
            continue;
        reason = reason ? reason : reason_from_value(l, node, all);
        for (int j = 0; !reason && j < node->input_count; j++)
            reason = reason_from_value(l, node->inputs[j], all);
        if (rcc_is_elementwise(node) || rcc_op_has(node->op, RCC_TRAIT_ROW))
            placement->host_reason = reason;
    }
}
