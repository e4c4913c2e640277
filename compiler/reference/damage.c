#include "compiler/reference/damage.h"

#include <string.h>

#include "compiler/reference/evaluate.h"
#include "ir/base/map.h"

struct float_value {
    const struct rcc_node *node;
    float *elements;
};

struct damage_watch {
    struct rcc_damage damage;
    struct rcc_arena *arena;
    const struct rcc_trial *trial;
    struct rcc_map float_values;        /* of products, by name */
    struct rcc_reference_value *values; /* by node id */
    size_t *layer_of;                   /* by node id: 1 + its place among the layers, or 0 */
};

struct squares {
    double lost, right;
};

static void add_squares(struct squares *sums, double got, double right)
{
    if (!isfinite(right))
        return;
    sums->lost += isnan(got) ? INFINITY : (got - right) * (got - right);
    sums->right += right * right;
}

static double error_of(struct squares sums)
{
    return sums.lost == 0 ? 0 : sqrt(sums.lost / sums.right);
}

static void keep_float_value(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct damage_watch *w = user;
    if (!rcc_op_has(node->op, RCC_TRAIT_PRODUCT) || !value->reals)
        return;
    int64_t count = rcc_shape_elements(&node->shape);
    struct float_value kept = {node, RCC_NEW_ARRAY(w->arena, float, count)};
    for (int64_t i = 0; i < count; i++)
        kept.elements[i] = (float)value->reals[i];
    rcc_map_put(w->arena, &w->float_values, node->name, strlen(node->name),
                rcc_copy(w->arena, &kept, 1, sizeof kept));
}

static double error_against_floats(const struct damage_watch *w, const struct rcc_node *node)
{
    const struct float_value *right = rcc_map_get(&w->float_values, node->name, strlen(node->name));
    const double *got = w->values[node->id].reals;
    if (!right || !got || !rcc_shape_equal(&right->node->shape, &node->shape))
        return NAN;
    struct squares sums = {0};
    for (int64_t i = 0, count = rcc_shape_elements(&node->shape); i < count; i++)
        add_squares(&sums, got[i], right->elements[i]);
    return error_of(sums);
}

static double error_of_held(const struct damage_watch *w, const struct rcc_node *node)
{
    const struct rcc_tensor *got = w->trial->nodes[node->id];
    const struct rcc_reference_value *right = &w->values[node->id];
    struct squares sums = {0};
    for (int64_t i = 0, count = rcc_shape_elements(&node->shape); i < count; i++)
        add_squares(&sums, rcc_load_real(got->dtype, got->data, i),
                    right->reals ? right->reals[i] : (double)right->integers[i]);
    return error_of(sums);
}

/* Quantisers drop a ReLU or a ReLU6 whose work the range does. What that cuts off is no loss. */
static bool is_activation(double kept, double scale, bool starts_at_zero)
{
    enum { RELU6_TOP = 6 };
    return starts_at_zero && (kept == 0 || fabs(kept - RELU6_TOP) < fabs(scale) / 2);
}

static void measure_rounding(const struct damage_watch *w, const struct rcc_node *node,
                             struct rcc_layer_loss *layer)
{
    const struct rcc_evaluation e = {.node = node, .count = rcc_shape_elements(&node->shape)};
    const double *x = w->values[node->inputs[0]->id].reals, *scales = w->values[node->inputs[1]->id].reals;
    const int64_t *zeros = node->input_count > 2 ? w->values[node->inputs[2]->id].integers : NULL;
    const int64_t *steps = w->values[node->id].integers;
    int64_t lowest = node->dtype == RCC_U8 ? 0 : INT8_MIN;
    struct squares sums = {0};
    for (int64_t i = 0; i < e.count; i++) {
        double scale = scales[rcc_operand_index(&e, 1, i)], right = x[rcc_operand_index(&e, 0, i)];
        int64_t zero = zeros ? zeros[rcc_operand_index(&e, 2, i)] : 0;
        double kept = (double)(steps[i] - zero) * scale;
        bool is_cut = fabs(right - kept) > fabs(scale);
        if (is_cut && is_activation(kept, scale, zero == lowest))
            right = kept;
        else
            layer->saturated += is_cut;
        add_squares(&sums, kept, right);
    }
    layer->quantised += e.count;
    layer->rounding = fmax(layer->rounding, error_of(sums));
}

static void watch_damage(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct damage_watch *w = user;
    w->values[node->id] = *value;
    size_t *place = &w->layer_of[node->id];
    for (int i = 0; i < node->input_count; i++)
        *place = w->layer_of[node->inputs[i]->id] > *place ? w->layer_of[node->inputs[i]->id] : *place;
    if (node->op == RCC_OP_INPUT || (*place && rcc_op_has(node->op, RCC_TRAIT_PRODUCT))) {
        RCC_PUSH(w->arena, &w->damage.layers,
                 (struct rcc_layer_loss){node, error_against_floats(w, node), NAN, 0, 0});
        *place = w->damage.layers.count;
    }
    if (!*place)
        return;
    struct rcc_layer_loss *layer = &w->damage.layers.items[*place - 1];
    if (node->op == RCC_OP_QUANTIZE) {
        measure_rounding(w, node, layer);
        w->damage.has_fixed_scales |= node->inputs[1]->constant != NULL;
    } else if (w->trial->nodes[node->id] && !w->damage.float_outputs && isnan(layer->error) &&
               layer->node->op != RCC_OP_INPUT) {
        layer->error = error_of_held(w, node);
    }
}

const struct rcc_damage *rcc_watch_damage(struct rcc_ctx *ctx, struct rcc_trial *trial,
                                          const struct rcc_graph *float_graph)
{
    struct rcc_arena *arena = &ctx->arena;
    size_t count = trial->graph->nodes.count;
    struct damage_watch *w = RCC_NEW(arena, struct damage_watch);
    *w = (struct damage_watch){.arena = arena,
                               .trial = trial,
                               .values = RCC_NEW_ARRAY(arena, struct rcc_reference_value, count),
                               .layer_of = RCC_NEW_ARRAY(arena, size_t, count)};
    trial->observer = (struct rcc_reference_observer){watch_damage, w};
    if (!float_graph)
        return &w->damage;
    struct rcc_tensor *outputs = RCC_NEW_ARRAY(arena, struct rcc_tensor, float_graph->outputs.count);
    w->damage.float_outputs = outputs;
    return rcc_reference_run(ctx, float_graph, trial->inputs,
                             &(struct rcc_reference_observer){keep_float_value, w}, outputs)
               ? &w->damage
               : NULL;
}
