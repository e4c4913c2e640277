/* The pass from a QDQ graph to an integer graph, and the borders that it leaves between floats and bytes. */
#include "compiler/quantize/integer_parts.h"

/* The quantize or dequantize that r->node is, for i8 in place of u8. NULL if its zero point varies. */
static struct rcc_node *on_signed_bytes(struct rcc_rewrite *r, struct rcc_node *x)
{
    const struct rcc_node *node = r->node, *zero = rcc_optional_operand(node, RCC_ZERO_OPERAND);
    struct rcc_node *operands[] = {x, rcc_copy_of(r, node->inputs[1]), NULL};
    for (int axis = -1; axis < node->shape.rank; axis++) {
        const double *zeros = rcc_zeros_along(r->ctx, node, axis);
        if (!zeros)
            continue;
        operands[RCC_ZERO_OPERAND] = rcc_listed(r, RCC_I8, zero ? zero->shape : (struct rcc_shape){0}, zeros);
        return rcc_rewrite_add(r, node, node->op, operands, 3, &node->attrs);
    }
    return NULL;
}

/* A product's result may have a scale for each filter or column. A ReLU commutes with those that are
 * positive. */
static struct rcc_node *on_channel_grids(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node, *x = node->inputs[0];
    const double *zero = rcc_zeros_along(r->ctx, node, -1), *scales = NULL;
    for (int axis = 0; zero && !scales && axis < node->shape.rank; axis++)
        scales = rcc_values_along(r->ctx, node->inputs[1], &node->shape, axis);
    for (int64_t i = 0; scales && i < rcc_shape_elements(&node->inputs[1]->shape); i++)
        scales = scales[i] > 0 ? scales : NULL;
    if (!scales)
        return NULL;
    bool has_relu = x->op == RCC_OP_RELU;
    struct rcc_wanted_steps wanted = {{1, (int64_t)*zero}, has_relu ? *zero : INT8_MIN, INT8_MAX};
    return rcc_requantized_sums(r, has_relu ? x->inputs[0] : x, node->inputs[1], wanted);
}

static void note_quantize(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    struct rcc_grid grid;
    struct rcc_node *bytes = NULL;
    if (!node->attrs.finite) /* integer ops would check nothing */
        bytes =
            rcc_grid_of(r->ctx, node, &grid) ? rcc_on_grid(r, node->inputs[0], grid) : on_channel_grids(r);
    if (!bytes && node->dtype == RCC_U8)
        bytes = on_signed_bytes(r, rcc_copy_of(r, node->inputs[0]));
    *rcc_known_of(r, node) = (struct rcc_known_integers){.bytes = bytes, .is_made = bytes != NULL};
}

/* The i8 value takes the name, as it is the one that stays. */
static struct rcc_node *in_own_type(struct rcc_rewrite *r, struct rcc_node *bytes)
{
    if (r->node->dtype == RCC_I8)
        return bytes;
    if (bytes->id >= r->first_added)
        bytes->name = r->node->name;
    struct rcc_node *result = rcc_as_other_bytes(r, bytes);
    r->named = result;
    return result;
}

static struct rcc_node *rewrite_product(struct rcc_rewrite *r)
{
    struct rcc_integer_rewrite *state = r->state;
    const struct rcc_node *node = r->node;
    struct rcc_node *result = rcc_dequantized_sums(r);
    if (!result && rcc_is_dequantized(node->inputs[1]))
        rcc_map_put(&r->ctx->arena, &state->reasons, node->name, strlen(node->name),
                    (void *)rcc_reason_for_floats(r));
    return result;
}

static bool is_float_product(const struct rcc_node *node)
{
    return (node->op == RCC_OP_MATMUL || rcc_is_convolution(node)) && rcc_dtypes[node->dtype].is_float;
}

static struct rcc_node *rewrite_node(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    if (is_float_product(node))
        return rewrite_product(r);
    (node->op == RCC_OP_QUANTIZE ? note_quantize : rcc_note_integers)(r);
    const struct rcc_known_integers *known = rcc_known_of(r, node);
    if (known->is_made)
        return known->bytes ? in_own_type(r, known->bytes) : NULL;
    if (node->op != RCC_OP_DEQUANTIZE || node->inputs[0]->dtype != RCC_U8)
        return NULL;
    const struct rcc_known_integers *x = rcc_known_of(r, node->inputs[0]);
    return x->is_made ? on_signed_bytes(r, x->bytes) : NULL;
}

static bool is_listed(const rcc_kept_layers *layers, const char *name)
{
    for (size_t i = 0; i < layers->count; i++)
        if (!strcmp(layers->items[i].name, name))
            return true;
    return false;
}

static void list_unconverted(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                             const struct rcc_map *reasons, rcc_kept_layers *unconverted)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        const char *reason =
            is_float_product(node) ? rcc_map_get(reasons, node->name, strlen(node->name)) : NULL;
        if (reason && !is_listed(unconverted, node->name))
            RCC_PUSH(&ctx->arena, unconverted, (struct rcc_kept_layer){node->name, reason});
    }
}

const struct rcc_graph *rcc_make_integer_graph(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                               bool optimise, rcc_kept_layers *unconverted)
{
    if (!graph || !rcc_has_dequantize(graph))
        return graph;
    struct rcc_integer_rewrite state = {
        .optimise = optimise,
        .known = RCC_NEW_ARRAY(&ctx->arena, struct rcc_known_integers, graph->nodes.count)};
    const struct rcc_graph *both = rcc_rewrite_graph(ctx, graph, "making integer ops", rewrite_node, &state);
    for (size_t i = 0; both && i < graph->tapped.count; i++) {
        const struct rcc_node *tapped = graph->tapped.items[i];
        if (tapped && state.known[tapped->id].is_made)
            both->tapped.items[i] = state.known[tapped->id].bytes;
    }
    const struct rcc_graph *result = rcc_rewrite_graph(ctx, both, "removing dead nodes", NULL, NULL);
    rcc_rewrite_release(both);
    if (result)
        list_unconverted(ctx, result, &state.reasons, unconverted);
    return result;
}
