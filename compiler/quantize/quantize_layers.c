/* Finds the layers of all entry points, and which of them read the same tensor. */
#include <fnmatch.h>
#include <string.h>

#include "compiler/quantize/quantize_parts.h"
#include "ir/base/numbers.h"

/* More products than this could overflow an i32 sum. */
enum { MOST_TERMS = INT32_MAX / (128 * 127) };

enum { MOST_VIEWS = 64 };

struct survey {
    struct rcc_quantizer *q;
    struct rcc_map constants, layers;
    bool *has_matched; /* by glob */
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

/* Without what earlier passes added. */
static const char *written_name(struct rcc_arena *arena, const struct rcc_node *node)
{
    const char *suffix = strstr(node->name, " (part ");
    return suffix ? rcc_strndup(arena, node->name, (size_t)(suffix - node->name)) : node->name;
}

static const char *key_in_file(const struct rcc_constant *constant)
{
    while (constant->source)
        constant = constant->source;
    return constant->key;
}

/* A name may hold brackets, so it also matches itself. */
static void keep_if_named(struct survey *s, struct rcc_layer *layer, const char *name)
{
    for (size_t i = 0; name && i < s->q->options->kept_names.count; i++) {
        const char *glob = s->q->options->kept_names.items[i];
        if (strcmp(glob, name) != 0 && fnmatch(glob, name, 0) != 0)
            continue;
        s->has_matched[i] = true;
        layer->kept_reason = rcc_format(&s->q->ctx->arena, "it matches '%s'", glob);
    }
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
    const char *stored_name = key_in_file(key.source);
    layer = RCC_NEW(arena, struct rcc_layer);
    *layer = (struct rcc_layer){.name = stored_name ? stored_name : written_name(arena, weights),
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
    if (node->op != RCC_OP_MATMUL || !rcc_dtypes[node->dtype].is_float)
        return use;
    const struct rcc_node *right = constant_behind(node->inputs[1]);
    const struct rcc_node *weights = right ? right : constant_behind(node->inputs[0]);
    if (!weights)
        return use;
    use.layer = layer_of(s, weights, right ? trace_channels(node->inputs[1], &use) : -1);
    keep_if_named(s, use.layer, written_name(&s->q->ctx->arena, node));
    keep_if_named(s, use.layer, written_name(&s->q->ctx->arena, weights));
    keep_if_named(s, use.layer, key_in_file(weights->constant));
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

static bool all_globs_matched(const struct survey *s)
{
    bool ok = true;
    for (size_t i = 0; i < s->q->options->kept_names.count; i++) {
        if (s->has_matched[i])
            continue;
        ok = rcc_error(s->q->ctx, RCC_NOWHERE, "keep-fp16 '%s' matches no layer",
                       s->q->options->kept_names.items[i]);
        if (s->q->layers.count)
            rcc_hint(s->q->ctx, "it must match the whole name of a matmul or of its weights, such as '%s'",
                     s->q->layers.items[0]->name);
    }
    return ok;
}

bool rcc_find_layers(struct rcc_quantizer *q)
{
    struct rcc_arena *arena = &q->ctx->arena;
    struct survey s = {.q = q, .has_matched = RCC_NEW_ARRAY(arena, bool, q->options->kept_names.count)};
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
    return all_globs_matched(&s);
}
