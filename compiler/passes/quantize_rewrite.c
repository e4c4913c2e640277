/* Writes each int8 layer as dequantize(quantize(x, row scale) @ weights, channel scales) * row scale. All
 * around the product is in f32, and in the forms that the host has single loops for. */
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
    struct operand *operands;
    struct rcc_node **weights; /* of a constant node: its int8 copy */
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

static struct operand quantize_operand(struct rcc_rewrite *r)
{
    return quantize_rows(r, as_type(r, rcc_copy_of(r, r->node->inputs[0]), RCC_F32));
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
    struct operand *x = &((struct rewriter *)r->state)->operands[node->inputs[0]->id];
    if (!x->int8)
        *x = quantize_operand(r);
    struct rcc_node *operands[] = {x->int8, int8_view(r, node->inputs[1], layer)};
    struct rcc_node *sums = rcc_graph_add(r->ctx, r->to, RCC_OP_MATMUL, node->name, node->loc, operands, 2,
                                          &(struct rcc_attrs){.dtype = RCC_I32});
    struct rcc_node *scales =
        vector(r, layer->scales + use->first, use->step, row_of(node->shape.dims[node->shape.rank - 1]),
               x->row_scales ? 1 : layer->group->static_scale);
    struct rcc_node *result = binary(r, RCC_OP_DEQUANTIZE, sums, scales);
    if (x->row_scales)
        result = binary(r, RCC_OP_MUL, result, x->row_scales);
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
    if (!use->layer || use->layer->kept_reason)
        return NULL;
    return r->node->op == RCC_OP_GATHER ? look_up(r, use->layer) : multiply(r, use);
}

const struct rcc_graph *rcc_rewrite_in_int8(const struct rcc_quantizer *q, size_t graph_index)
{
    const struct rcc_graph *graph = q->graphs[graph_index].graph;
    struct rewriter rewriter = {
        .uses = q->uses[graph_index],
        .operands = RCC_NEW_ARRAY(&q->ctx->arena, struct operand, graph->nodes.count),
        .weights = RCC_NEW_ARRAY(&q->ctx->arena, struct rcc_node *, graph->nodes.count),
    };
    return rcc_rewrite_graph(q->ctx, graph, "quantising", rewrite_node, &rewriter);
}
