/* Draws the borders between int8 and floats. A value is in int8 only on its way from one layer to another, so
 * what follows the last layers stays in floats, and unlike results never meet in one scale. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"

/* No task converts between the two, so a border is a host pass between two submits. Roughly, as the cost
 * model has it for three cores: a MAC takes 0.3 ps longer in fp16, a pass 0.8 ns for each element and 30 us
 * to start. */
#define MACS_PER_ELEMENT 2500.0
#define MACS_PER_BORDER 1e8

static bool can_be_rounded(const struct rcc_node_role *role)
{
    return role->record && role->record->is_finite;
}

static bool is_possible(const struct rcc_calibrated_graph *g, const struct rcc_node *head)
{
    const struct rcc_node_role *role = &g->roles[head->id];
    bool possible =
        role->step != RCC_STEP_NONE && !role->kept_reason && can_be_rounded(&g->roles[role->end->id]);
    for (int i = 0; i < rcc_step_operands(g, head); i++)
        possible &= can_be_rounded(&g->roles[head->inputs[i]->id]);
    return possible;
}

/* A value is wanted if an int8 layer reads it through integer steps. It is welcome too if it only goes into
 * the sum of two maps, which the NPU makes while it has them. */
static void find_wanted(struct rcc_calibrated_graph *g)
{
    for (size_t id = g->graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = g->graph->nodes.items[id];
        const struct rcc_node_role *role = &g->roles[id];
        struct rcc_node_role *end = &g->roles[role->end->id];
        if (!is_possible(g, node))
            continue;
        bool is_layer = role->step == RCC_STEP_LAYER;
        end->is_welcome |= role->step == RCC_STEP_ADD && end->is_map && end->leads_to_layer;
        for (int i = 0; i < rcc_step_operands(g, node); i++) {
            g->roles[node->inputs[i]->id].is_wanted |= is_layer || end->is_wanted;
            g->roles[node->inputs[i]->id].is_welcome |= is_layer || end->is_welcome;
        }
    }
}

/* The NPU gives exact sums only of a direct convolution without padding. */
static bool can_give_sums(const struct rcc_node *layer)
{
    const int64_t *pad = layer->attrs.window.pad;
    return layer->op == RCC_OP_MATMUL ||
           (layer->attrs.groups == 1 && !(pad[RCC_TOP] | pad[RCC_LEFT] | pad[RCC_BOTTOM] | pad[RCC_RIGHT]));
}

static void place_step(struct rcc_calibrated_graph *g, const struct rcc_node *head)
{
    struct rcc_node_role *role = &g->roles[head->id], *end = &g->roles[role->end->id];
    int operands = rcc_step_operands(g, head), coded = 0;
    for (int i = 0; i < operands; i++) {
        const struct rcc_node_role *operand = &g->roles[head->inputs[i]->id];
        coded += operand->is_written;
    }
    if (role->step == RCC_STEP_LAYER) {
        role->is_integer = true;
        end->is_written = end->is_welcome || !can_give_sums(head) || (end->is_map && end->leads_to_layer);
    } else {
        /* One float map must not pull a whole chain of residual sums out of int8. */
        role->is_integer = coded == operands ? end->is_welcome : coded && end->is_wanted && end->is_map;
        end->is_written = role->is_integer;
    }
    for (int i = 0; role->is_integer && i < operands; i++) {
        struct rcc_node_role *operand = &g->roles[head->inputs[i]->id];
        operand->is_entered = !operand->is_written;
    }
}

double rcc_price_in_fp16(const struct rcc_node *layer)
{
    const double macs_per_byte = 200; /* that memory delivers */
    return fmax((double)rcc_macs_of(layer),
                macs_per_byte * (double)rcc_shape_elements(&layer->inputs[1]->shape));
}

static double price_of(const struct rcc_calibrated_graph *g)
{
    double price = 0;
    for (size_t id = 0; id < g->graph->nodes.count; id++) {
        const struct rcc_node *node = g->graph->nodes.items[id];
        const struct rcc_node_role *role = &g->roles[id];
        bool gives_sums = role->is_integer && role->end == node && !role->is_written;
        int borders = role->is_entered + (role->is_written && role->is_left) + gives_sums;
        price += borders * (MACS_PER_BORDER + MACS_PER_ELEMENT * (double)rcc_shape_elements(&node->shape));
        if (role->is_layer && !role->is_integer)
            price += rcc_price_in_fp16(node);
    }
    return price;
}

double rcc_place_integers(struct rcc_calibrated_graph *g)
{
    for (struct rcc_node_role *role = g->roles; role < g->roles + g->graph->nodes.count; role++)
        role->is_integer = role->is_written = role->is_entered = role->is_wanted = role->is_welcome =
            role->is_left = false;
    find_wanted(g);
    for (size_t id = 0; id < g->graph->nodes.count; id++) {
        const struct rcc_node *node = g->graph->nodes.items[id];
        if (is_possible(g, node))
            place_step(g, node);
        g->roles[id].is_integer = g->roles[g->roles[id].head->id].is_integer;
        for (int i = 0; !g->roles[id].is_integer && i < node->input_count; i++)
            g->roles[node->inputs[i]->id].is_left = true;
    }
    for (size_t i = 0; i < g->graph->outputs.count; i++)
        g->roles[g->graph->outputs.items[i].node->id].is_left = true;
    return price_of(g);
}
