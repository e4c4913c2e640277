#include "compiler/buckets/contents.h"

#include "compiler/buckets/masks.h"
#include "compiler/rewrite/recognise.h"
#include "ir/base/numbers.h"

enum { FIRST_MAP_AXIS = 2 };

static bool has_window(const struct rcc_node *node)
{
    return rcc_is_convolution(node) || node->op == RCC_OP_MAX_POOL || node->op == RCC_OP_AVG_POOL;
}

unsigned rcc_axes_read_past_end(const struct rcc_node *node)
{
    const struct rcc_window *window = &node->attrs.window;
    unsigned axes = 0;
    for (int side = 0; has_window(node) && side < RCC_MAP_AXES; side++) {
        int64_t after = window->pad[RCC_MAP_AXES + side];
        bool reads = node->op == RCC_OP_CONV_TRANSPOSE
                         ? rcc_window_extent(window, side) + node->attrs.output_pad[side] - after >
                               window->stride[side]
                         : after > 0;
        axes |= (unsigned)reads << (FIRST_MAP_AXIS + side);
    }
    return axes ? axes & rcc_axes_with_filler(node->inputs[0]) : 0;
}

unsigned rcc_axes_with_windows(const struct rcc_node *node)
{
    const struct rcc_window *window = &node->attrs.window;
    unsigned axes = 0;
    for (int side = 0; has_window(node) && side < RCC_MAP_AXES; side++)
        axes |= (unsigned)(window->size[side] > 1 || window->stride[side] > 1 ||
                           rcc_padded_lines(window, side, 0))
                << (FIRST_MAP_AXIS + side);
    return axes ? axes & rcc_axes_with_filler(node->inputs[0]) : 0;
}

/* As with the first rows of a table, whose filler is the later rows. */
static bool breaks_copies(const struct rcc_node *node)
{
    if (node->op == RCC_OP_CONSTANT)
        return true;
    if (node->op == RCC_OP_SLICE || node->op == RCC_OP_CONCAT || node->op == RCC_OP_SOFTMAX)
        return rcc_has_filler(node, node->attrs.axis);
    if (node->op == RCC_OP_RESIZE)
        return rcc_axes_with_filler(node) >> FIRST_MAP_AXIS;
    if (node->op == RCC_OP_GATHER || rcc_divides_integers(node) || node->op == RCC_OP_MATMUL)
        return rcc_axes_with_filler(node->inputs[1]);
    if (node->op == RCC_OP_ATTENTION)
        return rcc_has_filler(node, node->shape.rank - 1) ||
               (node->attrs.causal && rcc_has_filler(node, node->shape.rank - 2));
    return rcc_op_has(node->op, RCC_TRAIT_NORM) ? rcc_has_filler(node, node->shape.rank - 1)
                                                : rcc_axes_with_windows(node);
}

static bool keeps_tame(const struct rcc_node *node)
{
    if (node->op == RCC_OP_DIV)
        return node->inputs[1]->constant;
    return node->op == RCC_OP_CAST || node->op == RCC_OP_REDUCE_MEAN ||
           (node->op != RCC_OP_POW && rcc_op_has(node->op, RCC_TRAIT_ARITHMETIC | RCC_TRAIT_GENTLE |
                                                               RCC_TRAIT_MOVES | RCC_TRAIT_WINDOW));
}

static bool is_plain_weight(const struct rcc_node *node)
{
    return rcc_is_weight(node) && !rcc_axes_with_filler(node);
}

/* The operand, if the node only moves its filler, or scales or shifts it by weights. Else NULL. */
static const struct rcc_node *filler_source(const struct rcc_node *node)
{
    if (node->op == RCC_OP_SLICE)
        return rcc_has_filler(node, node->attrs.axis) ? NULL : node->inputs[0];
    if (node->op == RCC_OP_RESHAPE || node->op == RCC_OP_TRANSPOSE || node->op == RCC_OP_EXPAND)
        return rcc_node_dims(node) == rcc_node_dims(node->inputs[0]) ? node->inputs[0] : NULL;
    bool commutes = node->op == RCC_OP_ADD || node->op == RCC_OP_MUL;
    if ((commutes || node->op == RCC_OP_DIV) && is_plain_weight(node->inputs[1]))
        return node->inputs[0];
    return commutes && is_plain_weight(node->inputs[0]) ? node->inputs[1] : NULL;
}

static const struct rcc_node *first_source(const struct rcc_node *node)
{
    for (int i = 0; i < RCC_PATTERN_DEPTH && filler_source(node); i++)
        node = filler_source(node);
    return node;
}

static bool is_layer(const struct rcc_node *node)
{
    return node->op == RCC_OP_MATMUL && rcc_dtypes[node->inputs[0]->dtype].is_float &&
           is_plain_weight(node->inputs[1]);
}

/* A norm that an exporter wrote out ends by scaling each row. An f32 input is left alone, as a layer of it
 * may have a guard only while its filler is copies. */
static bool is_norm_or_input(const struct rcc_node *node)
{
    return (node->op == RCC_OP_INPUT && node->dtype == RCC_F16) || rcc_op_has(node->op, RCC_TRAIT_NORM) ||
           ((node->op == RCC_OP_DIV || node->op == RCC_OP_MUL) &&
            rcc_last_dim(&node->inputs[1]->shape, 1) == 1);
}

/* The filler of keys and values gets no weight, so it need only be finite. Where a layer makes them of a
 * norm's result or of an input, the host clears that once, in a pass that it makes anyway. */
static void clear_before_layers(const struct rcc_node *product, struct rcc_contents *all)
{
    int last = product->op == RCC_OP_ATTENTION ? 2 : product->op == RCC_OP_MATMUL;
    for (int i = 1; i <= last; i++) {
        const struct rcc_node *operand = product->inputs[i], *layer = first_source(operand);
        if (rcc_axes_with_filler(operand) >> rcc_max(operand->shape.rank - 2, 0) && is_layer(layer) &&
            is_norm_or_input(first_source(layer->inputs[0])))
            all[layer->inputs[0]->id].is_cleared_for_layers = true;
    }
}

static struct rcc_contents contents_of(const struct rcc_node *node, const struct rcc_contents *all)
{
    bool is_convolution = rcc_is_convolution(node);
    struct rcc_contents own = {!breaks_copies(node), node->input_count && keeps_tame(node), is_convolution,
                               .is_cleared_for_layers = all[node->id].is_cleared_for_layers};
    own.is_only_bias = is_layer(node) ? all[node->inputs[0]->id].is_cleared_for_layers
                                      : filler_source(node) && all[filler_source(node)->id].is_only_bias;
    own.is_copy &= !own.is_only_bias;
    bool any_has_filler = false;
    for (int i = 0; i < node->input_count; i++) {
        const struct rcc_contents *operand = &all[node->inputs[i]->id];
        own.is_copy &= operand->is_copy;
        own.is_tame &= operand->is_tame;
        own.follows_convolution |= operand->follows_convolution;
        any_has_filler |= rcc_axes_with_filler(node->inputs[i]) != 0;
    }
    own.is_tame = (own.is_tame && (any_has_filler || node->op == RCC_OP_EXPAND)) || is_convolution ||
                  node->op == RCC_OP_DEQUANTIZE || !rcc_dtypes[node->dtype].is_float;
    if (!rcc_axes_with_filler(node))
        own.is_copy = own.is_tame = true;
    return own;
}

const struct rcc_contents *rcc_find_contents(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    struct rcc_contents *all = RCC_NEW_ARRAY(arena, struct rcc_contents, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++)
        clear_before_layers(graph->nodes.items[id], all);
    for (size_t id = 0; id < graph->nodes.count; id++)
        all[id] = contents_of(graph->nodes.items[id], all);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        bool passes_on = rcc_is_convolution(node) || (all[id].reaches_window && keeps_tame(node));
        for (int i = 0; passes_on && !rcc_axes_read_past_end(node) && i < node->input_count; i++)
            all[node->inputs[i]->id].reaches_window |= all[node->inputs[i]->id].is_tame;
    }
    return all;
}
