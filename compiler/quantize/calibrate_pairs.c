/* Makes one layer of two 1x1 convolutions with nothing between them, as in MobileNetV2's first bottleneck.
 * The NPU takes a whole block of channels in each cycle. So if the first reads no more than that, their
 * product takes no more cycles than the second alone, and a map and its rounding are saved. */
#include "compiler/quantize/calibrate_parts.h"
#include "compiler/rewrite/rewrite.h"
#include "ir/schedule/task.h"

struct pointwise {
    int64_t filters, channels;
    float *weights, *bias;
};

static bool is_pointwise(struct rcc_rewrite *r, const struct rcc_node *node)
{
    if (node->op != RCC_OP_CONV || node->dtype != RCC_F32 || node->attrs.groups != 1 ||
        !rcc_is_unit_window(&node->attrs.window))
        return false;
    for (int i = 1; i < node->input_count; i++)
        if (!node->inputs[i]->constant)
            return false;
    return !rcc_kept_by_name(r->state, node, node->inputs[1]);
}

static struct pointwise new_pointwise(struct rcc_arena *arena, int64_t filters, int64_t channels)
{
    return (struct pointwise){filters, channels, RCC_NEW_ARRAY(arena, float, filters *channels),
                              RCC_NEW_ARRAY(arena, float, filters)};
}

static struct pointwise read_pointwise(struct rcc_arena *arena, const struct rcc_node *node)
{
    const int64_t *dims = node->inputs[1]->shape.dims;
    struct pointwise layer = new_pointwise(arena, dims[0], dims[1]);
    rcc_constant_read_floats(node->inputs[1]->constant, 0, 1, dims[0] * dims[1], layer.weights);
    if (node->input_count > RCC_BIAS_OPERAND)
        rcc_constant_read_floats(node->inputs[RCC_BIAS_OPERAND]->constant, 0, 1, dims[0], layer.bias);
    return layer;
}

static float product_of(const float *row, const float *column, int64_t step, int64_t count)
{
    double sum = 0;
    for (int64_t k = 0; k < count; k++)
        sum += (double)row[k] * column[k * step];
    return (float)sum;
}

static struct rcc_node *add_floats(struct rcc_rewrite *r, struct rcc_shape shape, void *values)
{
    return rcc_rewrite_constant(
        r, r->node, rcc_constant_of_tensor(&r->ctx->arena, &(struct rcc_tensor){RCC_F32, shape, values}));
}

static struct rcc_node *join(struct rcc_rewrite *r)
{
    if (!is_pointwise(r, r->node))
        return NULL;
    const struct rcc_node *inner = r->node->inputs[0];
    if (r->users[inner->id] != 1 || !is_pointwise(r, inner) || inner->inputs[1]->shape.dims[1] > RCC_K_BLOCK)
        return NULL;
    struct pointwise first = read_pointwise(r->scratch, inner), second = read_pointwise(r->scratch, r->node),
                     both = new_pointwise(&r->ctx->arena, second.filters, first.channels);
    for (int64_t n = 0; n < both.filters; n++) {
        const float *row = second.weights + n * second.channels;
        both.bias[n] = second.bias[n] + product_of(row, first.bias, 1, second.channels);
        for (int64_t c = 0; c < both.channels; c++)
            both.weights[n * both.channels + c] =
                product_of(row, first.weights + c, first.channels, second.channels);
    }
    struct rcc_node *operands[3] = {rcc_copy_of(r, inner->inputs[0])};
    operands[1] = add_floats(r, (struct rcc_shape){4, {both.filters, both.channels, 1, 1}}, both.weights);
    operands[2] = add_floats(r, (struct rcc_shape){1, {both.filters}}, both.bias);
    return rcc_rewrite_add(r, r->node, RCC_OP_CONV, operands, 3, &r->node->attrs);
}

const struct rcc_graph *rcc_join_layer_pairs(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                             struct rcc_kept_names *names)
{
    return rcc_rewrite_graph(ctx, graph, "joining pairs of layers", join, names);
}
