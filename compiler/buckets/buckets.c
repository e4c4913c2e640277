#include "compiler/buckets/buckets.h"

#include <inttypes.h>

#include "compiler/buckets/dimension_flow.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

/* In one compile. Opening a small graph's file costs about as much as NODES_FOR_A_READ nodes. */
enum { MAX_NODES_READ = 1000000, NODES_FOR_A_READ = 50 };

struct search {
    struct rcc_arena *arena;
    const struct rcc_named_graph *graphs;
    size_t graph_count;
    rcc_rereader *reread;
    double nodes_left;
};

/* How many dimensions differ, if `dim` is the first that does; otherwise SIZE_MAX. Siblings have the fewest,
 * which is more than one where later dimensions are computed from it. */
static size_t distance(const struct rcc_graph *graph, const struct rcc_graph *other, size_t dim)
{
    if (graph->dims.count != other->dims.count ||
        graph->dims.items[dim].value == other->dims.items[dim].value)
        return SIZE_MAX;
    size_t count = 0;
    for (size_t i = 0; i < graph->dims.count; i++) {
        bool differs = graph->dims.items[i].value != other->dims.items[i].value;
        if (differs && i < dim)
            return SIZE_MAX;
        count += differs;
    }
    return count;
}

/* Also gives `refusal` to each axis that differs. */
static bool inputs_differ(const struct rcc_graph *graph, const struct rcc_graph *sibling,
                          struct rcc_bucket *buckets, const char *refusal)
{
    bool differ = false;
    for (size_t i = 0; i < graph->inputs.count && i < sibling->inputs.count; i++) {
        const struct rcc_shape *own = &graph->inputs.items[i]->shape,
                               *other = &sibling->inputs.items[i]->shape;
        for (int axis = 0; axis < own->rank; axis++) {
            if (own->dims[axis] == other->dims[axis])
                continue;
            differ = true;
            buckets[i].refusals[axis] = refusal;
        }
    }
    return differ;
}

/* Reads the graph at every size that a caller could fill up from, along the first of `count` dimensions and
 * then the rest. Compiled sizes alone prove nothing: min(M, 8) is the same at 8 and at 32, but not at 5. */
static const char *obstacle_below(const struct search *s, const struct rcc_graph *graph, const size_t *dims,
                                  size_t count)
{
    const char *obstacle = count > 1 ? obstacle_below(s, graph, dims + 1, count - 1) : NULL;
    struct rcc_dim dim = graph->dims.items[*dims];
    struct rcc_ctx *scratch = rcc_new_inner_ctx(s->arena);
    while (!obstacle && --dim.value > 0) {
        const struct rcc_graph *smaller = s->reread(scratch, graph, dim);
        obstacle = !smaller ? rcc_format(&scratch->arena, "the graph has an error at %s=%" PRId64, dim.name,
                                         dim.value)
                   : count > 1 ? obstacle_below(s, smaller, dims + 1, count - 1)
                               : rcc_compare_sizes(&scratch->arena, graph, smaller, *dims).obstacle;
        if (obstacle)
            obstacle = rcc_format(s->arena, "%s", obstacle);
        rcc_reset_inner_ctx(scratch);
    }
    return obstacle;
}

/* The dimensions of one entry point that may be filled up. */
struct fillable {
    size_t *dims, count;
};

/* The last dimension is tried with every size of those before it, as a caller may fill them all up at once.
 */
static const char *obstacle_at_any_size(struct search *s, const struct rcc_graph *graph,
                                        struct fillable fillable)
{
    double nodes = (double)rcc_max((int64_t)graph->nodes.count, NODES_FOR_A_READ);
    for (size_t i = 0; i < fillable.count; i++)
        nodes *= (double)graph->dims.items[fillable.dims[i]].value;
    if (nodes > s->nodes_left)
        return "there are too many smaller sizes to check";
    s->nodes_left -= nodes;
    return obstacle_below(s, graph, fillable.dims, fillable.count);
}

static void follow_dimension(struct search *s, const struct rcc_graph *graph, size_t dim,
                             struct fillable *fillable, struct rcc_bucket *buckets)
{
    size_t nearest = graph->dims.count;
    for (size_t i = 0; i < s->graph_count; i++) {
        size_t apart = distance(graph, s->graphs[i].graph, dim);
        nearest = apart < nearest ? apart : nearest;
    }
    const struct rcc_graph *sibling = NULL;
    struct rcc_comparison found = {0};
    for (size_t i = 0; i < s->graph_count && !found.obstacle; i++) {
        const struct rcc_graph *other = s->graphs[i].graph;
        if (distance(graph, other, dim) == nearest && inputs_differ(graph, other, buckets, NULL)) {
            sibling = other;
            found = rcc_compare_sizes(s->arena, graph, sibling, dim);
        }
    }
    if (!sibling)
        return;
    const char *name = graph->dims.items[dim].name;
    fillable->dims[fillable->count] = dim;
    if (!found.obstacle)
        found.obstacle =
            obstacle_at_any_size(s, graph, (struct fillable){fillable->dims, fillable->count + 1});
    if (found.obstacle) {
        inputs_differ(graph, sibling, buckets,
                      rcc_format(s->arena, "%s cannot be padded: %s", name, found.obstacle));
        return;
    }
    fillable->count++;
    for (size_t i = 0; i < graph->inputs.count + graph->outputs.count; i++) {
        const struct rcc_node *node = i < graph->inputs.count
                                          ? graph->inputs.items[i]
                                          : graph->outputs.items[i - graph->inputs.count].node;
        if (found.flows[node->id].inner)
            buckets[i].dimensions[found.flows[node->id].axis] = name;
    }
}

static void limit_positions(const struct rcc_graph *graph, struct rcc_bucket *buckets)
{
    size_t at = 0;
    for (const struct rcc_node *update; (update = rcc_next_update(graph, &at));) {
        const struct rcc_node *position = update->inputs[2];
        while (position->op == RCC_OP_RESHAPE)
            position = position->inputs[0];
        int64_t largest = update->attrs.end - update->inputs[1]->shape.dims[update->attrs.axis];
        for (size_t i = 0; i < graph->inputs.count; i++) {
            if (graph->inputs.items[i] != position)
                continue;
            buckets[i].largest_value =
                buckets[i].is_position ? rcc_min(buckets[i].largest_value, largest) : largest;
            buckets[i].is_position = true;
        }
    }
}

void rcc_find_buckets(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, rcc_rereader *reread,
                      struct rcc_schedule *schedule)
{
    struct search s = {&ctx->arena, graphs, schedule->entries.count, reread, MAX_NODES_READ};
    for (size_t i = 0; i < s.graph_count; i++) {
        const struct rcc_graph *graph = graphs[i].graph;
        struct rcc_bucket *buckets =
            RCC_NEW_ARRAY(s.arena, struct rcc_bucket, graph->inputs.count + graph->outputs.count);
        struct fillable fillable = {RCC_NEW_ARRAY(s.arena, size_t, graph->dims.count), 0};
        for (size_t dim = 0; dim < graph->dims.count; dim++)
            if (graph->dims.items[dim].value > 1)
                follow_dimension(&s, graph, dim, &fillable, buckets);
        limit_positions(graph, buckets);
        schedule->entries.items[i].buckets = buckets;
    }
}
