/* Writes each int8 layer as dequantize(quantize(x, row scale) @ weights, channel scales) * row scale. All
 * around the product is in f32, and in the forms that the host has single loops for. */
#include <math.h>

#include "compiler/passes/quantize_parts.h"
#include "compiler/passes/rewrite.h"

/* Stands in for the largest magnitude of a row of zeros, which nothing may be divided by. */
#define LEAST_ROW_MAXIMUM 0x1p-100

struct operand {
    struct rcc_node *int8;
    struct rcc_node *row_scales; /* NULL with a static scale */
};

struct rewriter {
    const struct rcc_layer_use *uses; /* by old id, as is the rest */
    size_t *int8_readers;
    struct operand *operands;
    struct rcc_node **products; /* in f32 */
    struct rcc_node **weights;  /* of a constant node: its int8 copy */
};

static struct rcc_node *unary(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *x,
                              struct rcc_attrs attrs)
{
    return rcc_rewrite_add(r, r->node, op, &x, 1, &attrs);
}

static struct rcc_node *binary(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_rewrite_add(r, r->node, op, (struct rcc_node *[]){a, b}, 2, NULL);
}

static struct rcc_node *as_type(struct rcc_rewrite *r, struct rcc_node *x, enum rcc_dtype dtype)
{
    return !x || x->dtype == dtype ? x : unary(r, RCC_OP_CAST, x, (struct rcc_attrs){.dtype = dtype});
}

static struct rcc_node *number(struct rcc_rewrite *r, double value)
{
    return rcc_rewrite_constant(r, r->node, rcc_constant_scalar(&r->ctx->arena, RCC_F32, value));
}

/* Every `step`th of `values`, times `factor`. */
static struct rcc_node *vector(struct rcc_rewrite *r, const double *values, int64_t step,
                               struct rcc_shape shape, double factor)
{
    int64_t count = rcc_shape_elements(&shape);
    float *data = RCC_NEW_ARRAY(&r->ctx->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        data[i] = (float)(values[i * step] * factor);
    return rcc_rewrite_constant(
        r, r->node, rcc_constant_of_tensor(&r->ctx->arena, &(struct rcc_tensor){RCC_F32, shape, data}));
}

static struct rcc_shape row_of(int64_t count)
{
    return (struct rcc_shape){1, {count}};
}

static struct operand quantize_rows(struct rcc_rewrite *r, struct rcc_node *x)
{
    struct rcc_attrs along_rows = {.axis = r->node->inputs[0]->shape.rank - 1, .keepdims = true};
    struct rcc_node *largest =
        unary(r, RCC_OP_REDUCE_MAX, unary(r, RCC_OP_ABS, x, (struct rcc_attrs){0}), along_rows);
    largest = binary(r, RCC_OP_MAX, largest, number(r, LEAST_ROW_MAXIMUM));
    struct rcc_node *scales = binary(r, RCC_OP_DIV, largest, number(r, INT8_MAX));
    return (struct operand){binary(r, RCC_OP_QUANTIZE, x, scales), scales};
}

static struct rcc_node *divided_constant(struct rcc_rewrite *r, const struct rcc_node *old,
                                         const double *inverses)
{
    struct rcc_factors factors = {inverses, old->shape.dims[0], 1};
    return rcc_rewrite_constant(r, old, rcc_constant_scaled(&r->ctx->arena, old->constant, factors, RCC_F32));
}

/* A norm's gain and bias can take the smoothing, if only int8 layers read its result. */
static bool takes_smoothing(const struct rcc_rewrite *r, const struct rcc_node *norm, int64_t k)
{
    bool takes = (norm->op == RCC_OP_RMSNORM || norm->op == RCC_OP_LAYERNORM) && norm->input_count > 1 &&
                 ((struct rewriter *)r->state)->int8_readers[norm->id] == r->users[norm->id];
    for (int i = 1; takes && i < norm->input_count; i++)
        takes = norm->inputs[i]->constant && norm->inputs[i]->shape.rank == 1 &&
                norm->inputs[i]->shape.dims[0] == k;
    return takes;
}

static struct rcc_node *smoothed_operand(struct rcc_rewrite *r, const struct rcc_layer *layer)
{
    const struct rcc_node *old = r->node->inputs[0];
    if (!layer->group->smoothing)
        return as_type(r, rcc_copy_of(r, old), RCC_F32);
    double *inverses = RCC_NEW_ARRAY(&r->ctx->arena, double, layer->k);
    for (int64_t k = 0; k < layer->k; k++)
        inverses[k] = 1 / layer->group->smoothing[k];
    if (!takes_smoothing(r, old, layer->k)) {
        struct rcc_node *x = as_type(r, rcc_copy_of(r, old), RCC_F32);
        return binary(r, RCC_OP_MUL, x, vector(r, inverses, 1, row_of(layer->k), 1));
    }
    struct rcc_node *inputs[3] = {as_type(r, rcc_copy_of(r, old->inputs[0]), RCC_F32)};
    for (int i = 1; i < old->input_count; i++)
        inputs[i] = divided_constant(r, old->inputs[i], inverses);
    return rcc_rewrite_add(r, old, old->op, inputs, old->input_count, &old->attrs);
}

/* A task adds its bias to the sums, so the bias is rounded to their step. */
static struct rcc_node *bias_in_steps(struct rcc_rewrite *r, const struct rcc_constant *bias,
                                      const struct rcc_layer *layer)
{
    double *values = RCC_NEW_ARRAY(&r->ctx->arena, double, layer->n);
    for (int64_t n = 0; n < layer->n; n++) {
        float value, step = (float)(layer->scales[n] * layer->group->static_scale);
        rcc_constant_read_floats(bias, n % rcc_shape_elements(&bias->shape), 1, 1, &value);
        values[n] = nearbyint((double)value / step) * step;
    }
    return vector(r, values, 1, row_of(layer->n), 1);
}

/* A link is written again with no change of type inside, which is the form that lowering fuses. */
static struct rcc_node *static_operand(struct rcc_rewrite *r, const struct rcc_layer_group *group)
{
    const struct rewriter *rewriter = r->state;
    struct rcc_link link;
    if (!rcc_find_link(rewriter->uses, r->node->inputs[0], &link) ||
        rewriter->uses[link.product->id].layer->feeds != group)
        return rcc_copy_of(r, r->node->inputs[0]);
    struct rcc_node *x = rewriter->products[link.product->id];
    if (link.bias)
        x = binary(r, RCC_OP_ADD, x, bias_in_steps(r, link.bias, rewriter->uses[link.product->id].layer));
    return link.has_relu ? unary(r, RCC_OP_RELU, x, (struct rcc_attrs){0}) : x;
}

static struct operand quantize_operand(struct rcc_rewrite *r, const struct rcc_layer *layer)
{
    const struct rcc_layer_group *group = layer->group;
    if (group->static_scale == 0)
        return quantize_rows(r, smoothed_operand(r, layer));
    struct rcc_node *x = static_operand(r, group);
    struct rcc_node *scale = group->smoothing
                                 ? vector(r, group->smoothing, 1, row_of(layer->k), group->static_scale)
                                 : number(r, group->static_scale);
    return (struct operand){binary(r, RCC_OP_QUANTIZE, x, scale), NULL};
}

/* The same view of the int8 weights. */
static struct rcc_node *int8_view(struct rcc_rewrite *r, const struct rcc_node *old,
                                  const struct rcc_layer *layer)
{
    if (!old->constant) {
        struct rcc_node *inner = int8_view(r, old->inputs[0], layer);
        return old->op == RCC_OP_CAST ? inner : rcc_rewrite_like(r, old, inner, NULL);
    }
    struct rcc_node **copy = &((struct rewriter *)r->state)->weights[old->id];
    if (!*copy || (*copy)->constant != layer->int8)
        *copy = rcc_rewrite_constant(r, old, layer->int8);
    return *copy;
}

static struct rcc_node *multiply(struct rcc_rewrite *r, const struct rcc_layer_use *use)
{
    const struct rcc_node *node = r->node;
    const struct rcc_layer *layer = use->layer;
    struct rewriter *rewriter = r->state;
    struct operand *x = &rewriter->operands[node->inputs[0]->id];
    if (!x->int8)
        *x = quantize_operand(r, layer);
    struct rcc_node *operands[] = {x->int8, int8_view(r, node->inputs[1], layer)};
    struct rcc_node *sums = rcc_graph_add(r->ctx, r->to, RCC_OP_MATMUL, node->name, node->loc, operands, 2,
                                          &(struct rcc_attrs){.dtype = RCC_I32});
    struct rcc_node *scales =
        vector(r, layer->scales + use->first, use->step, row_of(node->shape.dims[node->shape.rank - 1]),
               x->row_scales ? 1 : layer->group->static_scale);
    struct rcc_node *result = binary(r, RCC_OP_DEQUANTIZE, sums, scales);
    if (x->row_scales)
        result = binary(r, RCC_OP_MUL, result, x->row_scales);
    rewriter->products[node->id] = result;
    result = as_type(r, result, node->dtype);
    r->named = result; /* tasks keep the name of the matmul that the user wrote */
    return result;
}

static struct rcc_node *look_up(struct rcc_rewrite *r, const struct rcc_layer *layer)
{
    const struct rcc_node *node = r->node;
    struct rcc_node *indices = rcc_copy_of(r, node->inputs[1]);
    struct rcc_node *rows = rcc_rewrite_like(r, node, int8_view(r, node->inputs[0], layer), indices);
    struct rcc_node *scales = vector(r, layer->scales, 1, (struct rcc_shape){2, {layer->n, 1}}, 1);
    rows = binary(r, RCC_OP_DEQUANTIZE, rows, rcc_rewrite_like(r, node, scales, indices));
    if (layer->group->smoothing)
        rows = binary(r, RCC_OP_DIV, rows, vector(r, layer->group->smoothing, 1, row_of(layer->k), 1));
    return as_type(r, rows, node->dtype);
}

static struct rcc_node *rewrite_node(struct rcc_rewrite *r)
{
    const struct rcc_layer_use *use = &((struct rewriter *)r->state)->uses[r->node->id];
    if (!rcc_is_in_int8(use))
        return NULL;
    return r->node->op == RCC_OP_GATHER ? look_up(r, use->layer) : multiply(r, use);
}

const struct rcc_graph *rcc_rewrite_in_int8(const struct rcc_quantizer *q, size_t graph_index)
{
    const struct rcc_graph *graph = q->graphs[graph_index].graph;
    struct rewriter rewriter = {
        .uses = q->uses[graph_index],
        .int8_readers = RCC_NEW_ARRAY(&q->ctx->arena, size_t, graph->nodes.count),
        .products = RCC_NEW_ARRAY(&q->ctx->arena, struct rcc_node *, graph->nodes.count),
        .operands = RCC_NEW_ARRAY(&q->ctx->arena, struct operand, graph->nodes.count),
        .weights = RCC_NEW_ARRAY(&q->ctx->arena, struct rcc_node *, graph->nodes.count),
    };
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (graph->nodes.items[id]->op == RCC_OP_MATMUL && rcc_is_in_int8(&rewriter.uses[id]))
            rewriter.int8_readers[graph->nodes.items[id]->inputs[0]->id]++;
    return rcc_rewrite_graph(q->ctx, graph, "quantising", rewrite_node, &rewriter);
}
