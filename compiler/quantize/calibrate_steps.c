/* Finds what could run as integer ops, before anything is known of the values. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"
#include "compiler/rewrite/forms.h"
#include "compiler/rewrite/rewrite.h"

enum {
    MOST_TERMS = 1 << 16,    /* of 255 * 127 each fit an i32, beside a bias */
    MOST_CHANNELS = 1 << 16, /* that get a record each */
    LONGEST_STEP = 32,
};

struct isolating {
    struct rcc_kept_names names;
    struct rcc_map reasons; /* by the layer's name */
};

static bool is_float(const struct rcc_node *node)
{
    return rcc_dtypes[node->dtype].is_float;
}

static const struct rcc_node *behind_views(const struct rcc_node *node)
{
    while (rcc_is_view(node) || (node->op == RCC_OP_CAST && is_float(node->inputs[0])))
        node = node->inputs[0];
    return node;
}

/* The constant that a float product's weights are a view of, or NULL. */
static const struct rcc_node *weights_of(const struct rcc_node *node)
{
    if ((node->op != RCC_OP_MATMUL && !rcc_is_convolution(node)) || !is_float(node->inputs[0]))
        return NULL;
    const struct rcc_node *left = behind_views(node->inputs[0]), *right = behind_views(node->inputs[1]);
    if (!left->constant == !right->constant)
        return NULL;
    return right->constant ? right : left;
}

static const char *fault_of_form(const struct rcc_node *node)
{
    const struct rcc_node *weights = node->inputs[1];
    if (node->op == RCC_OP_CONV_TRANSPOSE)
        return "it is a transposed convolution";
    if (!behind_views(weights)->constant || (node->op == RCC_OP_MATMUL && weights->shape.rank != 2))
        return "its weights are not a matrix on the right";
    if (rcc_macs_of(node) / rcc_shape_elements(&node->shape) > MOST_TERMS)
        return "its sums could overflow i32";
    if (behind_views(node->inputs[0])->op == RCC_OP_SOFTMAX)
        return "it reads probabilities, most of which int8 would round to 0";
    return NULL;
}

/* Layers that share weights read other values, so each rounds them in its own way. */
static struct rcc_node *isolate(struct rcc_rewrite *r)
{
    struct isolating *state = r->state;
    const struct rcc_node *node = r->node, *stored = weights_of(node);
    if ((node->op == RCC_OP_ADD || node->op == RCC_OP_MUL) &&
        node->inputs[0]->constant) /* steps look on the right */
        return rcc_rewrite_like(r, node, rcc_copy_of(r, node->inputs[1]), rcc_copy_of(r, node->inputs[0]));
    if (!stored)
        return NULL;
    const char *reason = rcc_kept_by_name(&state->names, node, stored);
    if (!reason)
        reason = fault_of_form(node);
    const struct rcc_constant *values[3] = {0};
    for (int i = 1; !reason && i < node->input_count; i++)
        if (!behind_views(node->inputs[i])->constant ||
            !(values[i] = rcc_fixed_value(r->ctx, node->inputs[i])))
            reason = "its weights or its bias are computed";
    if (reason) {
        rcc_map_put(&r->ctx->arena, &state->reasons, node->name, strlen(node->name), (void *)reason);
        return NULL;
    }
    struct rcc_node *operands[3] = {rcc_copy_of(r, node->inputs[0])};
    for (int i = 1; i < node->input_count; i++)
        operands[i] = rcc_rewrite_constant(r, node, values[i]);
    return rcc_rewrite_add(r, node, node->op, operands, node->input_count, &node->attrs);
}

struct rcc_channel_lines rcc_channels_along(const struct rcc_shape *shape, int axis)
{
    struct rcc_channel_lines channels = {axis, 1, 1, 1};
    for (int d = 0; d < shape->rank; d++)
        *(d < axis ? &channels.outer : d == axis ? &channels.count : &channels.inner) *= shape->dims[d];
    return channels;
}

static bool is_clamp(const struct rcc_node *node)
{
    return rcc_clamp_of(node, &(double){0}, &(double){0});
}

/* A steep function would magnify the rounding of its operand. */
static bool suits_a_table(const struct rcc_node *node)
{
    if (node->op == RCC_OP_ADD || node->op == RCC_OP_SUB || node->op == RCC_OP_MUL || node->op == RCC_OP_DIV)
        return node->inputs[1]->constant && rcc_shape_elements(&node->inputs[1]->shape) == 1 &&
               rcc_shape_equal(&node->shape, &node->inputs[0]->shape);
    return rcc_op_has(node->op, RCC_TRAIT_GENTLE) || node->op == RCC_OP_NEG || node->op == RCC_OP_ABS;
}

/* Whether it has the shape of `whole`, or is one pixel of it. */
static bool gates(const struct rcc_node *operand, const struct rcc_node *whole)
{
    struct rcc_shape pixel = {4, {whole->shape.dims[0], whole->shape.dims[1], 1, 1}};
    return rcc_shape_equal(&operand->shape, &whole->shape) ||
           (whole->shape.rank == 4 && rcc_shape_equal(&operand->shape, &pixel));
}

static enum rcc_step_kind kind_of(const struct rcc_node_role *roles, const struct rcc_node *node)
{
    if (suits_a_table(node))
        return RCC_STEP_TABLE;
    for (int i = 0; i < node->input_count; i++)
        if (roles[node->inputs[i]->id].is_fixed)
            return RCC_STEP_NONE;
    switch (node->op) {
    case RCC_OP_ADD:
        return rcc_shape_equal(&node->inputs[0]->shape, &node->inputs[1]->shape) ? RCC_STEP_ADD
                                                                                 : RCC_STEP_NONE;
    case RCC_OP_MUL:
        return gates(node->inputs[0], node) && gates(node->inputs[1], node) ? RCC_STEP_MUL : RCC_STEP_NONE;
    case RCC_OP_AVG_POOL:
        return rcc_is_short_average(node) ? RCC_STEP_AVERAGE : RCC_STEP_NONE;
    case RCC_OP_RESIZE:
        return rcc_picks_elements(node) ? RCC_STEP_MOVE : RCC_STEP_NONE;
    default:
        return node->op == RCC_OP_MAX_POOL || node->op == RCC_OP_CONCAT || rcc_is_view(node) ? RCC_STEP_MOVE
                                                                                             : RCC_STEP_NONE;
    }
}

static bool is_bias_of(const struct rcc_node *node, const struct rcc_node *matmul)
{
    if (node->op != RCC_OP_ADD || matmul->op != RCC_OP_MATMUL || !node->inputs[1]->constant)
        return false;
    const struct rcc_shape *bias = &node->inputs[1]->shape;
    int64_t columns = rcc_last_dim(&matmul->shape, 1);
    return rcc_shape_equal(&node->shape, &matmul->shape) && rcc_last_dim(bias, 1) == columns &&
           rcc_shape_elements(bias) == columns;
}

/* Makes the node the end of its operand's step, if that can take it. */
static bool joins_step(struct rcc_node_role *roles, const struct rcc_node *node)
{
    const struct rcc_node *x = node->inputs[0], *head = roles[x->id].head;
    enum rcc_step_kind step = roles[head->id].step;
    int length = 1;
    for (const struct rcc_node *earlier = x; earlier != head; earlier = earlier->inputs[0])
        length++;
    bool is_bias = step == RCC_STEP_LAYER && is_bias_of(node, x);
    bool is_clamped = (step == RCC_STEP_LAYER || step == RCC_STEP_ADD) && is_clamp(node) && !is_clamp(x);
    bool is_gain = step == RCC_STEP_AVERAGE && node->op == RCC_OP_MUL && suits_a_table(node);
    if (roles[x->id].readers != 1 || length == LONGEST_STEP ||
        !(is_bias || is_clamped || is_gain || (step == RCC_STEP_TABLE && suits_a_table(node))))
        return false;
    if (is_bias)
        roles[head->id].bias = node->inputs[1]->constant;
    roles[node->id].head = head;
    roles[head->id].end = roles[x->id].end = node;
    return true;
}

static bool works_on_maps(const struct rcc_node *node)
{
    return rcc_is_convolution(node) || rcc_op_has(node->op, RCC_TRAIT_WINDOW);
}

static void find_readers(struct rcc_calibrated_graph *g)
{
    struct rcc_node_role *roles = g->roles;
    for (size_t i = 0; i < g->graph->outputs.count; i++)
        roles[g->graph->outputs.items[i].node->id].readers++;
    for (size_t id = 0; id < g->graph->nodes.count; id++) {
        const struct rcc_node *node = g->graph->nodes.items[id];
        bool keeps_axes = node->shape.rank == 4 &&
                          (rcc_is_elementwise(node) || node->op == RCC_OP_SLICE || node->op == RCC_OP_CONCAT);
        roles[id].head = roles[id].end = node;
        roles[id].is_fixed = node->constant || node->input_count;
        roles[id].is_map = works_on_maps(node);
        for (int i = 0; i < node->input_count; i++) {
            struct rcc_node_role *operand = &roles[node->inputs[i]->id];
            operand->readers++;
            operand->reader = node;
            operand->is_map |= i == 0 && works_on_maps(node);
            roles[id].is_fixed &= operand->is_fixed;
            roles[id].is_map |= keeps_axes && operand->is_map;
        }
    }
}

static void give_roles(struct rcc_arena *arena, struct rcc_calibrated_graph *g, const struct rcc_map *reasons)
{
    struct rcc_node_role *roles = g->roles =
        RCC_NEW_ARRAY(arena, struct rcc_node_role, g->graph->nodes.count);
    find_readers(g);
    for (size_t id = 0; id < g->graph->nodes.count; id++) {
        const struct rcc_node *node = g->graph->nodes.items[id];
        struct rcc_node_role *role = &roles[id];
        int axis = role->is_map ? RCC_MAP_CHANNELS : node->shape.rank - 1;
        role->channels = rcc_channels_along(&node->shape,
                                            axis >= 0 && node->shape.dims[axis] <= MOST_CHANNELS ? axis : -1);
        if (role->is_fixed || !node->input_count || !is_float(node))
            continue;
        role->is_layer = weights_of(node) != NULL;
        if (role->is_layer) {
            RCC_PUSH(arena, &g->layers, node);
            role->kept_reason = rcc_map_get(reasons, node->name, strlen(node->name));
            role->step = role->kept_reason ? RCC_STEP_NONE : RCC_STEP_LAYER;
            role->bias = node->input_count > 2 ? node->inputs[2]->constant : NULL;
        } else if (!joins_step(roles, node)) {
            role->step = kind_of(roles, node);
        }
    }
    for (size_t id = g->graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = g->graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            roles[node->inputs[i]->id].leads_to_layer |=
                roles[id].leads_to_layer || roles[id].step == RCC_STEP_LAYER;
    }
}

struct rcc_calibrated_graph *rcc_find_steps(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs,
                                            size_t graph_count, const struct rcc_quantize_options *options)
{
    struct rcc_calibrated_graph *found = RCC_NEW_ARRAY(&ctx->arena, struct rcc_calibrated_graph, graph_count);
    struct isolating state = {.names = rcc_new_kept_names(ctx, options)};
    for (size_t i = 0; i < graph_count; i++) {
        state.reasons = (struct rcc_map){0};
        const struct rcc_graph *prepared =
            rcc_join_layer_pairs(ctx, rcc_shorten_means(ctx, graphs[i].graph), &state.names);
        const struct rcc_graph *isolated =
            rcc_rewrite_graph(ctx, prepared, "isolating layers", isolate, &state);
        found[i].graph = rcc_rewrite_graph(ctx, isolated, "removing dead nodes", NULL, NULL);
        if (!found[i].graph)
            return NULL;
        give_roles(&ctx->arena, &found[i], &state.reasons);
    }
    return rcc_all_globs_matched(&state.names) ? found : NULL;
}
