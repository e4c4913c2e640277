/* Finds the layers of all entry points, and which of them read the same tensor. */
#include "compiler/quantize/kept_names.h"
#include "compiler/quantize/quantize_parts.h"
#include "ir/base/numbers.h"

/* More products than this could overflow an i32 sum. */
enum { MOST_TERMS = INT32_MAX / (128 * 127) };

enum { MOST_VIEWS = 64 };

struct survey {
    struct rcc_quantizer *q;
    struct rcc_map constants, layers;
    struct rcc_kept_names names;
};

static bool is_float_cast(const struct rcc_node *node)
{
    return node->op == RCC_OP_CAST && rcc_dtypes[node->inputs[0]->dtype].is_float;
}

static bool is_view_or_cast(const struct rcc_node *node)
{
    return is_float_cast(node) || (rcc_op_has(node->op, RCC_TRAIT_MOVES) && node->input_count == 1);
}

/* The constant of which `node` is a view, or NULL. The limit bounds the work and the stack for each matmul.
 */
static const struct rcc_node *constant_behind(const struct rcc_node *node)
{
    for (int i = 0; i < MOST_VIEWS && is_view_or_cast(node); i++)
        node = node->inputs[0];
    return node->constant ? node : NULL;
}

/* The axis of the constant that is the view's columns, or -1 unless the view is whole channels of a matrix.
 */
static int trace_channels(const struct rcc_node *view, struct rcc_layer_use *use)
{
    int axis = 1;
    for (; view->shape.rank == 2 && !view->constant; view = view->inputs[0]) {
        if (view->op == RCC_OP_TRANSPOSE) {
            axis = view->attrs.perm[axis];
        } else if (view->op == RCC_OP_SLICE && view->attrs.axis == axis) {
            use->first = view->attrs.start + use->first * view->attrs.step;
            use->step *= view->attrs.step;
        } else if (view->op != RCC_OP_CAST) {
            return -1;
        }
    }
    return view->shape.rank == 2 ? axis : -1;
}

struct layer_key {
    const struct rcc_constant *source;
    int64_t channel_axis;
};

static struct layer_key key_of(struct survey *s, const struct rcc_node *weights, int channel_axis)
{
    return (struct layer_key){rcc_constant_intern(&s->q->ctx->arena, &s->constants, weights->constant),
                              channel_axis};
}

static struct rcc_layer *layer_of(struct survey *s, const struct rcc_node *weights, int channel_axis)
{
    struct rcc_arena *arena = &s->q->ctx->arena;
    struct layer_key key = key_of(s, weights, channel_axis);
    struct rcc_layer *layer = rcc_map_get(&s->layers, &key, sizeof key);
    if (layer)
        return layer;
    const char *stored_name = rcc_key_in_file(key.source);
    layer = RCC_NEW(arena, struct rcc_layer);
    *layer = (struct rcc_layer){.name = stored_name ? stored_name : rcc_written_name(arena, weights),
                                .source = key.source,
                                .channel_axis = channel_axis};
    layer->n = channel_axis < 0 ? 1 : weights->shape.dims[channel_axis];
    layer->k = rcc_shape_elements(&weights->shape) / layer->n;
    layer->scales = RCC_NEW_ARRAY(arena, double, layer->n);
    if (channel_axis < 0)
        layer->kept_reason = "its weights are not a matrix on the right, or whole columns of one";
    else if (layer->k > MOST_TERMS)
        layer->kept_reason = "its sums could overflow i32";
    rcc_map_put(arena, &s->layers, &key, sizeof key, layer);
    RCC_PUSH(arena, &s->q->layers, layer);
    return layer;
}

static struct rcc_layer_use find_use(struct survey *s, const struct rcc_node *node)
{
    struct rcc_layer_use use = {.step = 1};
    bool is_convolution = rcc_is_weighted_convolution(node);
    if (!is_convolution && (node->op != RCC_OP_MATMUL || !rcc_dtypes[node->dtype].is_float))
        return use;
    const struct rcc_node *right = constant_behind(node->inputs[1]);
    const struct rcc_node *weights = right ? right : constant_behind(node->inputs[0]);
    if (!weights)
        return use;
    use.layer = layer_of(s, weights, right ? trace_channels(node->inputs[1], &use) : -1);
    if (is_convolution)
        use.layer->kept_reason = rcc_why_convolution_stays(node);
    const char *named = rcc_kept_by_name(&s->names, node, weights);
    if (named)
        use.layer->kept_reason = named;
    return use;
}

/* The gather of a tied embedding reads whole channels, each of which has one scale. */
static void note_gather(struct survey *s, const struct rcc_node *gather, struct rcc_layer_use *use)
{
    const struct rcc_node *weights = constant_behind(gather->inputs[0]);
    for (int axis = 0; weights && axis < 2; axis++) {
        struct layer_key key = key_of(s, weights, axis);
        struct rcc_layer *layer = rcc_map_get(&s->layers, &key, sizeof key);
        if (!layer)
            continue;
        const struct rcc_node *table = gather->inputs[0];
        layer->is_tied = true;
        if (axis == 0 && gather->attrs.axis == 0 &&
            (is_float_cast(table) ? table->inputs[0] : table) == weights)
            use->layer = layer;
        else if (!layer->kept_reason)
            layer->kept_reason = "a gather reads its weights, and not a channel at a time";
    }
}

static void join_group(struct rcc_arena *arena, struct rcc_layer_group *group, struct rcc_layer *layer)
{
    struct rcc_layer_group *old = layer->group;
    if (old == group)
        return;
    for (size_t i = 0; i < (old ? old->layers.count : 1); i++) {
        struct rcc_layer *member = old ? old->layers.items[i] : layer;
        member->group = group;
        RCC_PUSH(arena, &group->layers, member);
    }
}

static void group_readers(struct rcc_arena *arena, const struct rcc_graph *graph,
                          const struct rcc_layer_use *uses)
{
    struct rcc_layer **first_readers = RCC_NEW_ARRAY(arena, struct rcc_layer *, graph->nodes.count);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        struct rcc_layer *layer = uses[id].layer;
        if (!rcc_is_in_int8(&uses[id]) || graph->nodes.items[id]->op != RCC_OP_MATMUL)
            continue;
        struct rcc_layer **first = &first_readers[graph->nodes.items[id]->inputs[0]->id];
        if (!*first)
            *first = layer;
        join_group(arena, (*first)->group ? (*first)->group : RCC_NEW(arena, struct rcc_layer_group), layer);
    }
}

bool rcc_find_layers(struct rcc_quantizer *q)
{
    struct rcc_arena *arena = &q->ctx->arena;
    struct survey s = {.q = q, .names = rcc_new_kept_names(q->ctx, q->options)};
    q->uses = RCC_NEW_ARRAY(arena, struct rcc_layer_use *, q->graph_count);
    for (size_t g = 0; g < q->graph_count; g++) {
        const struct rcc_graph *graph = q->graphs[g].graph;
        q->uses[g] = RCC_NEW_ARRAY(arena, struct rcc_layer_use, graph->nodes.count);
        for (size_t id = 0; id < graph->nodes.count; id++)
            q->uses[g][id] = find_use(&s, graph->nodes.items[id]);
    }
    for (size_t g = 0; g < q->graph_count; g++)
        for (size_t id = 0; id < q->graphs[g].graph->nodes.count; id++)
            if (q->graphs[g].graph->nodes.items[id]->op == RCC_OP_GATHER)
                note_gather(&s, q->graphs[g].graph->nodes.items[id], &q->uses[g][id]);
    for (size_t g = 0; g < q->graph_count; g++)
        group_readers(arena, q->graphs[g].graph, q->uses[g]);
    for (size_t i = 0; i < q->layers.count; i++) {
        struct rcc_layer_group *group = q->layers.items[i]->group;
        if (group && group->layers.items[0] == q->layers.items[i])
            RCC_PUSH(arena, &q->groups, group);
    }
    return rcc_all_globs_matched(&s.names);
}
