/* Writes each int8 layer as dequantize(quantize(x, row scale) @ weights, channel scales) * row scale. All
 * around the product is in f32, and in the forms that the host has single loops for.
 * Scales are found at run time, so nothing saturates, and a NaN or an infinity in a row reaches all of its
 * results through its scale. */
#include <float.h>

#include "compiler/quantize/quantize_parts.h"
#include "ir/base/numbers.h"

/* Stands in for the largest magnitude of a row of zeros, which nothing may be divided by. */
#define LEAST_ROW_MAXIMUM (INT8_MAX * (double)FLT_TRUE_MIN)

struct operand {
    struct rcc_node *int8;
    struct rcc_node *row_scales;
};

struct rewriter {
    const struct rcc_layer_use *uses; /* by old id, as is the rest */
    size_t *int8_readers;
    struct operand **operands;                    /* one for each block of terms */
    struct rcc_node **weights;                    /* of a constant node: its int8 copy */
    const struct rcc_unfolded_convolution **kept; /* at the result of a convolution that stays in fp16 */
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

static struct rcc_node *constant(struct rcc_rewrite *r, struct rcc_tensor tensor)
{
    return rcc_rewrite_constant(r, r->node, rcc_constant_of_tensor(&r->ctx->arena, &tensor));
}

/* Every `step`th of `values`. */
static struct rcc_node *vector(struct rcc_rewrite *r, const double *values, int64_t step,
                               struct rcc_shape shape)
{
    int64_t count = rcc_shape_elements(&shape);
    float *data = RCC_NEW_ARRAY(&r->ctx->arena, float, count);
    for (int64_t i = 0; i < count; i++)
        data[i] = (float)values[i * step];
    return constant(r, (struct rcc_tensor){RCC_F32, shape, data});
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
    /* Over a finite divisor an infinity keeps its sign, and its row's scale makes the results infinite. */
    struct rcc_node *divisors = binary(r, RCC_OP_MIN, scales, number(r, FLT_MAX));
    return (struct operand){binary(r, RCC_OP_QUANTIZE, x, divisors), scales};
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
    bool takes = rcc_op_has(norm->op, RCC_TRAIT_NORM) && norm->input_count > 1 &&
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
        inverses[k] = rcc_inverse_smoothing_at(layer->group->smoothing, k);
    if (layer->group->float_terms || !takes_smoothing(r, old, layer->k)) {
        struct rcc_node *x = as_type(r, rcc_copy_of(r, old), RCC_F32);
        return binary(r, RCC_OP_MUL, x, vector(r, inverses, 1, row_of(layer->k)));
    }
    struct rcc_node *inputs[3] = {as_type(r, rcc_copy_of(r, old->inputs[0]), RCC_F32)};
    for (int i = 1; i < old->input_count; i++)
        inputs[i] = divided_constant(r, old->inputs[i], inverses);
    return rcc_rewrite_add(r, old, old->op, inputs, old->input_count, &old->attrs);
}

static struct rcc_node *block_of(struct rcc_rewrite *r, struct rcc_node *x, int axis,
                                 const struct rcc_layer *layer, int64_t index)
{
    int64_t block = layer->group->block;
    struct rcc_attrs terms = {
        .axis = axis, .start = index * block, .end = rcc_min(layer->k, (index + 1) * block), .step = 1};
    return block >= layer->k ? x : unary(r, RCC_OP_SLICE, x, terms);
}

static struct operand *quantize_blocks(struct rcc_rewrite *r, const struct rcc_layer *layer)
{
    int64_t count = rcc_ceil_div(layer->k, layer->group->block);
    struct operand *blocks = RCC_NEW_ARRAY(&r->ctx->arena, struct operand, count);
    struct rcc_node *x = smoothed_operand(r, layer);
    for (int64_t i = 0; i < count; i++)
        blocks[i] = quantize_rows(r, block_of(r, x, r->node->inputs[0]->shape.rank - 1, layer, i));
    return blocks;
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

static struct rcc_node *float_terms_product(struct rcc_rewrite *r, const struct rcc_layer_use *use)
{
    struct rcc_arena *arena = &r->ctx->arena;
    const struct rcc_layer_group *group = use->layer->group;
    const struct rcc_node *x = r->node->inputs[0];
    int64_t cols = r->node->shape.dims[r->node->shape.rank - 1];
    int32_t *terms = RCC_NEW_ARRAY(arena, int32_t, group->float_terms);
    for (int32_t k = 0, count = 0; k < use->layer->k; k++)
        if (group->smoothing[k] == 0)
            terms[count++] = k;
    struct rcc_tensor weights = {
        x->dtype,
        {2, {group->float_terms, cols}},
        rcc_alloc(arena, (size_t)(group->float_terms * cols), (size_t)rcc_dtypes[x->dtype].size)};
    rcc_read_terms(arena, use, terms, &weights);
    struct rcc_node *picked[] = {
        rcc_copy_of(r, x), constant(r, (struct rcc_tensor){RCC_I32, row_of(group->float_terms), terms})};
    struct rcc_node *operands[] = {
        rcc_rewrite_add(r, r->node, RCC_OP_GATHER, picked, 2, &(struct rcc_attrs){.axis = x->shape.rank - 1}),
        constant(r, weights)};
    return rcc_rewrite_add(r, r->node, RCC_OP_MATMUL, operands, 2, &(struct rcc_attrs){.dtype = RCC_F32});
}

static struct rcc_node *multiply(struct rcc_rewrite *r, const struct rcc_layer_use *use)
{
    const struct rcc_node *node = r->node;
    const struct rcc_layer *layer = use->layer;
    struct rewriter *rewriter = r->state;
    struct operand **x = &rewriter->operands[node->inputs[0]->id];
    if (!*x)
        *x = quantize_blocks(r, layer);
    struct rcc_node *weights = int8_view(r, node->inputs[1], layer), *result = NULL;
    struct rcc_node *scales =
        vector(r, layer->scales + use->first, use->step, row_of(node->shape.dims[node->shape.rank - 1]));
    for (int64_t i = 0; i * layer->group->block < layer->k; i++) {
        struct rcc_node *operands[] = {(*x)[i].int8, block_of(r, weights, 0, layer, i)};
        struct rcc_attrs exact = {.dtype = RCC_I32};
        struct rcc_node *sums =
            i ? rcc_rewrite_add(r, node, RCC_OP_MATMUL, operands, 2, &exact)
              : rcc_graph_add(r->ctx, r->to, RCC_OP_MATMUL, node->name, node->loc, operands, 2, &exact);
        struct rcc_node *part =
            binary(r, RCC_OP_MUL, binary(r, RCC_OP_DEQUANTIZE, sums, scales), (*x)[i].row_scales);
        result = i ? binary(r, RCC_OP_ADD, result, part) : part;
    }
    if (layer->group->float_terms)
        result = binary(r, RCC_OP_ADD, result, float_terms_product(r, use));
    result = as_type(r, result, node->dtype);
    r->named = result; /* tasks keep the name of the matmul that the user wrote */
    return result;
}

static struct rcc_node *look_up(struct rcc_rewrite *r, const struct rcc_layer *layer)
{
    const struct rcc_node *node = r->node;
    struct rcc_node *indices = rcc_copy_of(r, node->inputs[1]);
    struct rcc_node *rows = rcc_rewrite_like(r, node, int8_view(r, node->inputs[0], layer), indices);
    struct rcc_node *scales = vector(r, layer->scales, 1, (struct rcc_shape){2, {layer->n, 1}});
    rows = binary(r, RCC_OP_DEQUANTIZE, rows, rcc_rewrite_like(r, node, scales, indices));
    if (layer->group->smoothing)
        rows = binary(r, RCC_OP_DIV, rows, vector(r, layer->group->smoothing, 1, row_of(layer->k)));
    return as_type(r, rows, node->dtype);
}

static struct rcc_node *rewrite_node(struct rcc_rewrite *r)
{
    const struct rewriter *rewriter = r->state;
    const struct rcc_layer_use *use = &rewriter->uses[r->node->id];
    if (rewriter->kept[r->node->id])
        return rcc_fold_back(r, rewriter->kept[r->node->id]);
    if (!rcc_is_in_int8(use))
        return NULL;
    if (r->node->op == RCC_OP_GATHER)
        return use->layer->table_stays_float ? NULL : look_up(r, use->layer);
    return multiply(r, use);
}

const struct rcc_graph *rcc_rewrite_in_int8(const struct rcc_quantizer *q, size_t graph_index)
{
    const struct rcc_graph *graph = q->graphs[graph_index].graph;
    struct rewriter rewriter = {
        .uses = q->uses[graph_index],
        .int8_readers = RCC_NEW_ARRAY(&q->ctx->arena, size_t, graph->nodes.count),
        .operands = RCC_NEW_ARRAY(&q->ctx->arena, struct operand *, graph->nodes.count),
        .weights = RCC_NEW_ARRAY(&q->ctx->arena, struct rcc_node *, graph->nodes.count),
        .kept = RCC_NEW_ARRAY(&q->ctx->arena, const struct rcc_unfolded_convolution *, graph->nodes.count),
    };
    for (size_t i = 0; i < q->unfolded[graph_index].convolutions.count; i++) {
        const struct rcc_unfolded_convolution *conv = &q->unfolded[graph_index].convolutions.items[i];
        if (!rcc_is_in_int8(&rewriter.uses[conv->product->id]))
            rewriter.kept[conv->result->id] = conv;
    }
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (graph->nodes.items[id]->op == RCC_OP_MATMUL && rcc_is_in_int8(&rewriter.uses[id]))
            rewriter.int8_readers[graph->nodes.items[id]->inputs[0]->id]++;
    return rcc_rewrite_graph(q->ctx, graph, "quantising", rewrite_node, &rewriter);
}
