/* A graph has only numbers for shapes, so a dimension shows itself where two graphs differ. One is compared,
 * node by node, with a sibling: a graph that has another value for that dimension alone. */
#include "compiler/buckets/dimension_flow.h"

#include <string.h>

#include "ir/base/numbers.h"
#include "ir/graph/attrs.h"

struct walk {
    struct rcc_arena *arena;
    struct rcc_map *constants;
    const struct rcc_graph *graph;
    int64_t size, sibling_size;
    const struct rcc_node **twins; /* by node: its match in the sibling, or NULL if no result needs it */
    struct rcc_flow *flows;        /* by node */
    const struct rcc_node *culprit;
};

/* Each rule returns NULL, or what its node does that forbids filling up. */
static const char mixes[] = "mixes values along it";
static const char changes[] = "changes with it";

static bool pair(struct walk *w, const struct rcc_node *node, const struct rcc_node *twin)
{
    if (!w->twins[node->id])
        w->twins[node->id] = twin;
    w->culprit = node;
    return w->twins[node->id] == twin && node->op == twin->op && node->dtype == twin->dtype &&
           node->input_count == twin->input_count && node->shape.rank == twin->shape.rank;
}

const struct rcc_node *rcc_next_update(const struct rcc_graph *graph, size_t *at)
{
    while (*at < graph->nodes.count)
        if (graph->nodes.items[(*at)++]->op == RCC_OP_UPDATE)
            return graph->nodes.items[*at - 1];
    return NULL;
}

static bool pair_updates(struct walk *w, const struct rcc_graph *sibling)
{
    for (size_t at = 0, sibling_at = 0;;) {
        const struct rcc_node *update = rcc_next_update(w->graph, &at),
                              *twin = rcc_next_update(sibling, &sibling_at);
        w->culprit = update ? update : twin;
        if (!update || !twin)
            return update == twin;
        if (!pair(w, update, twin))
            return false;
    }
}

static bool pair_nodes(struct walk *w, const struct rcc_graph *sibling)
{
    const struct rcc_graph *graph = w->graph;
    w->culprit = graph->outputs.items[0].node;
    if (graph->inputs.count != sibling->inputs.count || graph->outputs.count != sibling->outputs.count ||
        !pair_updates(w, sibling))
        return false;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (!pair(w, graph->inputs.items[i], sibling->inputs.items[i]))
            return false;
    for (size_t i = 0; i < graph->outputs.count; i++)
        if (!pair(w, graph->outputs.items[i].node, sibling->outputs.items[i].node))
            return false;
    for (size_t id = graph->nodes.count; id-- > 0;)
        for (int i = 0; w->twins[id] && i < w->twins[id]->input_count; i++)
            if (!pair(w, graph->nodes.items[id]->inputs[i], w->twins[id]->inputs[i]))
                return false;
    return true;
}

static struct rcc_flow operand_flow(const struct walk *w, const struct rcc_node *node, int operand)
{
    return operand < node->input_count ? w->flows[node->inputs[operand]->id] : (struct rcc_flow){0};
}

/* 1 for an operand's last axis, 2 for the one before it, and so on; 0 if it does not hold the dimension. */
static int from_end(const struct walk *w, const struct rcc_node *node, int operand)
{
    struct rcc_flow flow = operand_flow(w, node, operand);
    return flow.inner ? node->inputs[operand]->shape.rank - flow.axis : 0;
}

static const char *merge(struct rcc_flow *result, struct rcc_flow operand, int axis)
{
    if (!operand.inner)
        return NULL;
    if (result->inner && (result->axis != axis || result->inner != operand.inner))
        return "has it in two places";
    *result = (struct rcc_flow){axis, operand.inner, operand.repeats && (!result->inner || result->repeats)};
    return NULL;
}

/* Operands line up with the result at their last axes. */
static const char *follow_broadcast(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    const char *wrong = NULL;
    for (int i = 0; !wrong && i < node->input_count; i++)
        wrong = merge(flow, operand_flow(w, node, i), node->shape.rank - from_end(w, node, i));
    return wrong;
}

static const char *follow_matmul(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    int left_rank = node->inputs[0]->shape.rank, right_rank = node->inputs[1]->shape.rank;
    int left = from_end(w, node, 0), right = from_end(w, node, 1);
    if (left == 1 || right == (right_rank == 1 ? 1 : 2))
        return "sums over it";
    /* A vector operand leaves the result without its row or column. */
    const char *wrong = merge(flow, operand_flow(w, node, 0), node->shape.rank - left + (right_rank == 1));
    return wrong ? wrong
                 : merge(flow, operand_flow(w, node, 1),
                         node->shape.rank - right + (left_rank == 1 && right > 2));
}

/* No real query attends a filler key, whose score is replaced. But its value is still multiplied by 0. */
static const char *follow_causal(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    if (!node->attrs.causal)
        return "would attend to padded keys";
    for (int i = 0; i < 3; i++)
        if (from_end(w, node, i) != 2 || operand_flow(w, node, i).inner != 1 ||
            rcc_last_dim(&node->inputs[i]->shape, 2) != w->size)
            return "is causal, but its queries and keys are not both of that length";
    if (from_end(w, node, 3) > 2)
        return "has it in two places";
    if (!operand_flow(w, node, 2).repeats)
        return "may get NaN for padded values, which a weight of 0 does not hide";
    *flow = (struct rcc_flow){node->shape.rank - 2, 1, false};
    return NULL;
}

static const char *follow_attention(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    if (from_end(w, node, 0) == 1 || from_end(w, node, 1) == 1)
        return "sums over it";
    if (from_end(w, node, 1) == 2 || from_end(w, node, 2) == 2 || from_end(w, node, 3) == 1)
        return follow_causal(w, node, flow);
    if (node->attrs.causal && from_end(w, node, 0) == 2)
        return "lines its last query up with its last key";
    int64_t heads = rcc_last_dim(&node->shape, 3);
    for (int i = 1; i < 3; i++) {
        int64_t own_heads = rcc_last_dim(&node->inputs[i]->shape, 3);
        if (from_end(w, node, 0) == 3 && own_heads != heads && own_heads != 1)
            return "groups its heads along it";
    }
    return follow_broadcast(w, node, flow);
}

static const char *follow_norm(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    return from_end(w, node, 0) == 1 ? "reduces over it" : follow_broadcast(w, node, flow);
}

static const char *follow_row(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    struct rcc_flow x = operand_flow(w, node, 0);
    if (x.inner && x.axis == node->attrs.axis)
        return "reduces over it";
    bool drops_axis = node->shape.rank < node->inputs[0]->shape.rank;
    return merge(flow, x, x.axis - (drops_axis && x.axis > node->attrs.axis));
}

/* The first axis that the sibling has in another size; the rank if there is none. */
static int changed_axis(const struct walk *w, const struct rcc_node *node)
{
    int axis = 0;
    while (axis < node->shape.rank && node->shape.dims[axis] == w->twins[node->id]->shape.dims[axis])
        axis++;
    return axis;
}

static int64_t elements_after(const struct rcc_shape *shape, int axis)
{
    int64_t count = 1;
    while (++axis < shape->rank)
        count *= shape->dims[axis];
    return count;
}

static const char *follow_reshape(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    struct rcc_flow x = operand_flow(w, node, 0);
    if (!x.inner)
        return NULL;
    int axis = changed_axis(w, node);
    int64_t step = x.inner * elements_after(&node->inputs[0]->shape, x.axis),
            axis_step = elements_after(&node->shape, axis);
    if (axis == node->shape.rank || step % axis_step || node->shape.dims[axis] % (step / axis_step * w->size))
        return mixes;
    *flow = (struct rcc_flow){axis, step / axis_step, x.repeats};
    return NULL;
}

static const char *follow_expand(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    int axis = changed_axis(w, node), back = node->shape.rank - axis;
    if (operand_flow(w, node, 0).inner || !back)
        return follow_broadcast(w, node, flow);
    *flow = (struct rcc_flow){axis, 1, true};
    return node->shape.dims[axis] == w->size ? NULL : changes;
}

static const char *follow_slice(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    const struct rcc_attrs *attrs = &node->attrs, *twin = &w->twins[node->id]->attrs;
    struct rcc_flow x = operand_flow(w, node, 0);
    if (x.inner && x.axis == attrs->axis)
        return "cuts along it";
    if (attrs->axis != twin->axis || attrs->start != twin->start || attrs->step != twin->step)
        return changes;
    if (x.inner || changed_axis(w, node) != attrs->axis)
        return merge(flow, x, x.axis);
    /* The start of a table, such as one of positions. */
    *flow = (struct rcc_flow){attrs->axis, 1, false};
    return node->shape.dims[attrs->axis] == w->size ? NULL : changes;
}

static const char *follow_gather(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    struct rcc_flow table = operand_flow(w, node, 0), index = operand_flow(w, node, 1);
    int axis = node->attrs.axis;
    if (table.inner && table.axis == axis)
        return "picks along it";
    if (index.inner && !index.repeats)
        return "may get padded indices that are out of range";
    merge(flow, table, table.axis < axis ? table.axis : table.axis + node->inputs[1]->shape.rank - 1);
    return merge(flow, index, axis + index.axis);
}

static const char *follow_source(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    const struct rcc_node *twin = w->twins[node->id];
    int axis = changed_axis(w, node);
    if (node->op == RCC_OP_INPUT && axis < node->shape.rank) {
        *flow = (struct rcc_flow){axis, 1, true};
        return node->shape.dims[axis] == w->size ? NULL : "has an axis that is computed from it";
    }
    if (node->op == RCC_OP_CONSTANT && rcc_constant_intern(w->arena, w->constants, node->constant) !=
                                           rcc_constant_intern(w->arena, w->constants, twin->constant))
        return "is a constant that depends on it";
    return NULL;
}

static const char *follow_elementwise(const struct walk *w, const struct rcc_node *node,
                                      struct rcc_flow *flow)
{
    struct rcc_flow divisor = operand_flow(w, node, 1);
    if (rcc_divides_integers(node) && divisor.inner && !divisor.repeats)
        return "may get padded divisors that are 0";
    return follow_broadcast(w, node, flow);
}

static const char *follow_transpose(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    struct rcc_flow x = operand_flow(w, node, 0);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->attrs.perm[axis] == x.axis)
            merge(flow, x, axis);
    return NULL;
}

static const char *follow_concat(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    return changed_axis(w, node) == node->attrs.axis ? "joins along it" : follow_broadcast(w, node, flow);
}

static const char *follow_pool(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    int place = from_end(w, node, 0);
    return place == 1 || place == 2 ? mixes : follow_broadcast(w, node, flow);
}

static const char *follow_convolution(const struct walk *w, const struct rcc_node *node,
                                      struct rcc_flow *flow)
{
    if (from_end(w, node, 1) || from_end(w, node, 2))
        return "has it in its weights";
    int place = from_end(w, node, 0);
    if (place == 3)
        return "sums over it";
    if (place == 1 || place == 2) {
        const struct rcc_window *window = &node->attrs.window;
        int axis = RCC_MAP_AXES - place;
        if (window->size[axis] > 1 || window->stride[axis] > 1 || rcc_padded_lines(window, axis, 0))
            return mixes;
    }
    return follow_broadcast(w, node, flow);
}

static const char *follow_update(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    (void)flow;
    for (int i = 0; i < node->input_count; i++)
        if (operand_flow(w, node, i).inner)
            return "would write the padding to its state";
    return NULL;
}

static const struct rule {
    const char *(*follow)(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow);
    bool attrs_may_differ; /* between the siblings, since `follow` checks them itself */
} by_op[RCC_OP_COUNT] = {
    [RCC_OP_INPUT] = {follow_source, false},
    [RCC_OP_CONSTANT] = {follow_source, false},
    [RCC_OP_LENGTH] = {follow_source, false},
    [RCC_OP_STATE] = {follow_source, false},
    [RCC_OP_MATMUL] = {follow_matmul, false},
    [RCC_OP_ATTENTION] = {follow_attention, false},
    [RCC_OP_RMSNORM] = {follow_norm, false},
    [RCC_OP_LAYERNORM] = {follow_norm, false},
    [RCC_OP_SOFTMAX] = {follow_row, false},
    [RCC_OP_REDUCE_SUM] = {follow_row, false},
    [RCC_OP_REDUCE_MEAN] = {follow_row, false},
    [RCC_OP_REDUCE_MAX] = {follow_row, false},
    [RCC_OP_ARGMAX] = {follow_row, false},
    [RCC_OP_RESHAPE] = {follow_reshape, true},
    [RCC_OP_EXPAND] = {follow_expand, true},
    [RCC_OP_TRANSPOSE] = {follow_transpose, false},
    [RCC_OP_SLICE] = {follow_slice, true},
    [RCC_OP_CONCAT] = {follow_concat, false},
    [RCC_OP_GATHER] = {follow_gather, false},
    [RCC_OP_UPDATE] = {follow_update, false},
    [RCC_OP_MAX_POOL] = {follow_pool, false},
    [RCC_OP_AVG_POOL] = {follow_pool, false},
    [RCC_OP_RESIZE] = {follow_pool, false},
    [RCC_OP_CONV] = {follow_convolution, false},
    [RCC_OP_CONV_TRANSPOSE] = {follow_convolution, false},
};

bool rcc_has_bucket_rule(enum rcc_op op)
{
    return by_op[op].follow || rcc_op_has(op, RCC_TRAIT_ELEMENTWISE);
}

static const char *follow(const struct walk *w, const struct rcc_node *node, struct rcc_flow *flow)
{
    const struct rule *rule = &by_op[node->op];
    if (!rcc_has_bucket_rule(node->op))
        return "has no rule for it";
    if (!rule->attrs_may_differ && !rcc_attrs_equal(node->op, &node->attrs, &w->twins[node->id]->attrs))
        return "has an attribute that depends on it";
    return rule->follow ? rule->follow(w, node, flow) : follow_elementwise(w, node, flow);
}

/* The flow's axis must be in proportion to the dimension, and every other axis the same in the sibling. */
static const char *check_shapes(const struct walk *w, const struct rcc_node *node, struct rcc_flow flow)
{
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int64_t own = node->shape.dims[axis], other = w->twins[node->id]->shape.dims[axis];
        if (!flow.inner || axis != flow.axis) {
            if (own != other)
                return flow.inner ? "has it in two places" : changes;
        } else if (own % w->size || other % w->sibling_size || own / w->size != other / w->sibling_size) {
            return changes;
        }
    }
    return NULL;
}

static const char *compare(struct walk *w, const struct rcc_graph *sibling)
{
    const struct rcc_graph *graph = w->graph;
    if (!pair_nodes(w, sibling))
        return "is computed in another way at another size";
    for (size_t id = 0; id < graph->nodes.count; id++) {
        if (!w->twins[id])
            continue;
        w->culprit = graph->nodes.items[id];
        const char *wrong = follow(w, w->culprit, &w->flows[id]);
        wrong = wrong ? wrong : check_shapes(w, w->culprit, w->flows[id]);
        if (wrong)
            return wrong;
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        w->culprit = graph->outputs.items[i].node;
        struct rcc_flow flow = w->flows[w->culprit->id];
        if (flow.inner && w->culprit->shape.dims[flow.axis] != flow.inner * w->size)
            return "is an output whose padding would not be at the end of an axis";
    }
    return NULL;
}

struct rcc_comparison rcc_compare_sizes(struct rcc_arena *arena, const struct rcc_graph *graph,
                                        const struct rcc_graph *sibling, size_t dim)
{
    struct rcc_map constants = {0};
    struct walk w = {.arena = arena,
                     .constants = &constants,
                     .graph = graph,
                     .size = graph->dims.items[dim].value,
                     .sibling_size = sibling->dims.items[dim].value,
                     .twins = RCC_NEW_ARRAY(arena, const struct rcc_node *, graph->nodes.count),
                     .flows = RCC_NEW_ARRAY(arena, struct rcc_flow, graph->nodes.count)};
    const char *wrong = compare(&w, sibling);
    if (wrong)
        wrong = rcc_format(arena, "%s '%s' %s", rcc_ops[w.culprit->op].name, w.culprit->name, wrong);
    return (struct rcc_comparison){wrong, w.flows};
}
