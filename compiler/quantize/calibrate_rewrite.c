/* Writes the calibrated graph with quantize and dequantize round each integer step. A step reads codes at one
 * nominal scale, whatever their channels' are; only the float ops that read them get each channel's own. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"
#include "compiler/rewrite/rewrite.h"

struct writing {
    const struct rcc_calibrated_graph *g;
    struct rcc_node **codes, **floats; /* by old id: in i8, and in f32 before it is rounded */
    const bool *needs_check;           /* by old id: it might not be finite */
};

static struct rcc_node *add_tensor(struct rcc_rewrite *r, enum rcc_dtype dtype, struct rcc_shape shape,
                                   void *data)
{
    return rcc_rewrite_constant(
        r, r->node, rcc_constant_of_tensor(&r->ctx->arena, &(struct rcc_tensor){dtype, shape, data}));
}

/* One value for each place along an axis of `shape`. */
static struct rcc_node *add_along(struct rcc_rewrite *r, const struct rcc_shape *shape, int axis,
                                  const float *values)
{
    struct rcc_shape own = {shape->rank - axis, {shape->dims[axis]}};
    for (int d = 1; d < own.rank; d++)
        own.dims[d] = 1;
    return add_tensor(r, RCC_F32, own, rcc_copy(&r->ctx->arena, values, (size_t)own.dims[0], sizeof *values));
}

/* `nominal` is 0 for the value's true scales. */
static struct rcc_node *convert(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *x,
                                const struct rcc_node *old, float nominal)
{
    const struct writing *w = r->state;
    const struct rcc_node_role *role = &w->g->roles[old->id];
    struct rcc_node *scale = nominal > 0 || role->is_uniform
                                 ? rcc_number(r, RCC_F32, nominal > 0 ? nominal : role->scales[0])
                                 : add_along(r, &old->shape, role->channels.axis, role->scales);
    struct rcc_node *operands[] = {x, scale, rcc_number(r, RCC_I8, role->zero)};
    struct rcc_attrs attrs = {.finite = op == RCC_OP_QUANTIZE && w->needs_check[old->id]};
    return rcc_rewrite_add(r, r->node, op, operands, 3, &attrs);
}

static struct rcc_node *read_codes(struct rcc_rewrite *r, const struct rcc_node *old, float nominal)
{
    struct writing *w = r->state;
    if (!w->codes[old->id])
        w->codes[old->id] = convert(r, RCC_OP_QUANTIZE, rcc_copy_of(r, old), old, 0);
    return convert(r, RCC_OP_DEQUANTIZE, w->codes[old->id], old, nominal);
}

/* Whether the step's values are all at their bases: the factors of their channels pass through it. */
static bool passes_factors(const struct rcc_calibrated_graph *g, const struct rcc_node *head)
{
    const struct rcc_node_role *role = &g->roles[head->id];
    bool is_uniform = g->roles[role->end->id].is_uniform;
    for (int i = 0; i < rcc_step_operands(g, head); i++)
        is_uniform &= g->roles[head->inputs[i]->id].is_uniform;
    return role->step != RCC_STEP_LAYER && !is_uniform;
}

static struct rcc_node *add_bias(struct rcc_rewrite *r, const struct rcc_node *layer)
{
    const struct rcc_node_role *role = &((struct writing *)r->state)->g->roles[layer->id];
    int64_t filters = layer->shape.dims[rcc_layer_axis(layer)];
    float *bias = RCC_NEW_ARRAY(&r->ctx->arena, float, filters);
    if (role->bias)
        rcc_constant_read_floats(role->bias, 0, 1, filters, bias);
    for (int64_t n = 0; n < filters; n++) {
        double unit = role->int8.units[n];
        bias[n] = (float)(nearbyint((bias[n] + role->int8.correction[n]) / unit) * unit);
    }
    return add_tensor(r, RCC_F32, (struct rcc_shape){1, {filters}}, bias);
}

static struct rcc_node *add_layer(struct rcc_rewrite *r, const struct rcc_calibrated_graph *g)
{
    const struct rcc_node *layer = r->node;
    const struct rcc_shape *shape = &layer->inputs[1]->shape;
    const struct rcc_node_role *input = &g->roles[layer->inputs[0]->id], *role = &g->roles[layer->id];
    bool is_matmul = layer->op == RCC_OP_MATMUL;
    float nominal = input->is_uniform ? input->scales[0] : input->base;
    float *scales = RCC_NEW_ARRAY(r->scratch, float, shape->dims[is_matmul]);
    for (int64_t n = 0; n < shape->dims[is_matmul]; n++)
        scales[n] = (float)(role->int8.units[n] / nominal);
    struct rcc_node *stored[] = {add_tensor(r, RCC_I8, *shape, role->int8.codes),
                                 add_along(r, shape, is_matmul, scales)};
    struct rcc_node *operands[3] = {read_codes(r, layer->inputs[0], nominal)};
    operands[1] = rcc_rewrite_add(r, layer, RCC_OP_DEQUANTIZE, stored, 2, NULL);
    if (!is_matmul) {
        operands[2] = add_bias(r, layer);
        return rcc_rewrite_add(r, layer, RCC_OP_CONV, operands, 3, &layer->attrs);
    }
    operands[0] = rcc_rewrite_add(r, layer, RCC_OP_MATMUL, operands, 2, NULL);
    if (role->bias) /* the next node adds it */
        return operands[0];
    operands[1] = add_bias(r, layer);
    return rcc_rewrite_add(r, layer, RCC_OP_ADD, operands, 2, NULL);
}

/* The node's op in f32, on codes if it starts its step. */
static struct rcc_node *add_op(struct rcc_rewrite *r, const struct writing *w)
{
    const struct rcc_node *node = r->node, *head = w->g->roles[node->id].head;
    const struct rcc_node_role *roles = w->g->roles;
    struct rcc_node **operands = RCC_NEW_ARRAY(r->scratch, struct rcc_node *, node->input_count);
    bool is_at_bases = passes_factors(w->g, head);
    for (int i = 0; i < node->input_count; i++) {
        const struct rcc_node *x = node->inputs[i];
        if (!x->constant) {
            operands[i] =
                node == head ? read_codes(r, x, is_at_bases ? roles[x->id].base : 0) : w->floats[x->id];
        } else if (roles[head->id].is_layer) {
            operands[i] = add_bias(r, head);
        } else {
            float value;
            rcc_constant_read_floats(x->constant, 0, 1, 1, &value);
            operands[i] = rcc_number(r, RCC_F32, value);
        }
    }
    double low, high;
    bool ends_at_last_code = roles[node->id].is_written && !roles[node->id].is_uniform &&
                             rcc_clamp_of(node, &low, &high) && isfinite(high);
    return ends_at_last_code ? rcc_rewrite_add(r, node, RCC_OP_RELU, operands, 1, NULL)
                             : rcc_rewrite_add(r, node, node->op, operands, node->input_count, &node->attrs);
}

static struct rcc_node *write_node(struct rcc_rewrite *r)
{
    struct writing *w = r->state;
    const struct rcc_node *node = r->node;
    const struct rcc_node_role *role = &w->g->roles[node->id];
    if (!role->is_integer)
        return NULL;
    struct rcc_node *result = w->floats[node->id] = role->is_layer ? add_layer(r, w->g) : add_op(r, w);
    if (!result)
        return NULL;
    bool is_at_bases = passes_factors(w->g, role->head);
    struct rcc_node *named = is_at_bases ? NULL : result; /* the name stays with the true values */
    if (role->is_written) {
        w->codes[node->id] = convert(r, RCC_OP_QUANTIZE, result, node, is_at_bases ? role->base : 0);
        result = read_codes(r, node, 0);
    }
    result = rcc_cast_to(r, result, node->dtype);
    if (named) {
        named->name = node->name;
        r->named = result;
    }
    return result;
}

const struct rcc_graph *rcc_write_quantized(struct rcc_ctx *ctx, const struct rcc_calibrated_graph *g,
                                            const struct rcc_calibration *report)
{
    size_t count = g->graph->nodes.count;
    struct writing w = {g, RCC_NEW_ARRAY(&ctx->arena, struct rcc_node *, count),
                        RCC_NEW_ARRAY(&ctx->arena, struct rcc_node *, count),
                        rcc_find_doubtful_values(&ctx->arena, g, report)};
    const struct rcc_graph *written = rcc_rewrite_graph(ctx, g->graph, "calibrating", write_node, &w);
    return rcc_rewrite_graph(ctx, written, "removing dead nodes", NULL, NULL);
}
