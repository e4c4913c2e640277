/* Wherever an op would mix filler with real values, the filler is first replaced by a value that changes
 * nothing: 0 in a sum, minus infinity in a maximum. That is a selection, never a product, as 0 times NaN is
 * NaN. The result is an ordinary graph, so no later pass needs to know of lengths to be right. */
#include "compiler/buckets/filler.h"

#include <math.h>

#include "compiler/buckets/contents.h"
#include "compiler/buckets/masks.h"
#include "compiler/buckets/position.h"
#include "ir/graph/integers.h"

enum { ALL_AXES = (1 << RCC_MAX_RANK) - 1, MAP_AXES = 3 << 2 };

struct pass {
    struct rcc_masker m;
    const struct rcc_contents *contents;
    bool has_guards;
    const struct rcc_node *node;
    struct rcc_node **operands; /* of the new node; a rule replaces those that need it */
    struct rcc_attrs attrs;
    int operand_count;
};

/* 1 for the last axis, and so on. No axis if the rank is less. */
static unsigned from_end(const struct rcc_node *node, int back)
{
    return node->shape.rank >= back ? 1U << (node->shape.rank - back) : 0;
}

static struct rcc_node *with_attrs(struct pass *p, enum rcc_op op, struct rcc_node *x, struct rcc_attrs attrs)
{
    return rcc_rewrite_add(p->m.r, p->node, op, &x, 1, &attrs);
}

static struct rcc_node *as_type(struct pass *p, struct rcc_node *x, enum rcc_dtype dtype)
{
    return !x || x->dtype == dtype ? x : with_attrs(p, RCC_OP_CAST, x, (struct rcc_attrs){.dtype = dtype});
}

/* The integers of a dequantised value are filled in its place, so that its layer is still seen as quantised.
 */
static struct rcc_node *with_zero_steps(struct pass *p, const struct rcc_node *old, unsigned axes,
                                        bool is_lowest)
{
    struct rcc_node *copy = rcc_copy_of(p->m.r, old), *operands[3] = {0};
    for (int i = 0; i < copy->input_count; i++)
        operands[i] = copy->inputs[i];
    struct rcc_node *mask = rcc_real_places(&p->m, old, axes), *zero = operands[RCC_ZERO_OPERAND];
    operands[0] = zero && !is_lowest
                      ? rcc_rewrite_add(p->m.r, p->node, RCC_OP_WHERE,
                                        (struct rcc_node *[]){mask, operands[0], zero}, 3, NULL)
                      : rcc_masker_select(&p->m, mask, operands[0], is_lowest ? -INFINITY : 0);
    return rcc_rewrite_add(p->m.r, p->node, RCC_OP_DEQUANTIZE, operands, copy->input_count, &copy->attrs);
}

static bool has_fixed_steps(const struct rcc_node *old)
{
    float scale = 0;
    if (old->op != RCC_OP_DEQUANTIZE || !rcc_shape_equal(&old->inputs[0]->shape, &old->shape) ||
        !old->inputs[1]->constant || rcc_shape_elements(&old->inputs[1]->shape) != 1)
        return false;
    rcc_constant_read_floats(old->inputs[1]->constant, 0, 1, 1, &scale);
    return scale > 0 && (old->input_count <= RCC_ZERO_OPERAND ||
                         old->inputs[RCC_ZERO_OPERAND]->dtype == old->inputs[0]->dtype);
}

/* A cache's filler is zeros, or what earlier runs wrote. Attention reads it as it lies, and gives it no
 * weight. */
static bool is_cache(const struct rcc_node *node)
{
    while (rcc_is_view(node) || (node->op == RCC_OP_MUL && node->inputs[1]->constant))
        node = node->inputs[0];
    return node->op == RCC_OP_UPDATE;
}

static void fill(struct pass *p, int operand, unsigned axes, double value)
{
    const struct rcc_node *old = p->node->inputs[operand];
    bool meets_zeros = operand > 0 && (p->node->op == RCC_OP_MATMUL || p->node->op == RCC_OP_ATTENTION);
    if (!(axes & rcc_axes_with_filler(old)) ||
        (meets_zeros && (is_cache(old) || p->contents[old->id].is_only_bias)))
        return;
    bool is_layer = rcc_op_has(p->node->op, RCC_TRAIT_PRODUCT | RCC_TRAIT_WINDOW);
    p->operands[operand] = is_layer && has_fixed_steps(old)
                               ? with_zero_steps(p, old, axes, value < 0)
                               : rcc_filled(&p->m, p->operands[operand], old, axes, value);
}

static struct rcc_node *true_count(struct pass *p, int axis)
{
    return as_type(p, rcc_length_node(&p->m, rcc_length_of(p->m.r->from, p->node->inputs[0], axis)), RCC_F32);
}

/* Returns NULL if no operand was replaced. */
static struct rcc_node *rebuilt(struct pass *p)
{
    bool is_same = p->operand_count == p->node->input_count;
    for (int i = 0; is_same && i < p->operand_count; i++)
        is_same = p->operands[i] == rcc_copy_of(p->m.r, p->node->inputs[i]);
    return is_same ? NULL
                   : rcc_rewrite_add(p->m.r, p->node, p->node->op, p->operands, p->operand_count, &p->attrs);
}

static struct rcc_node *mask_elementwise(struct pass *p)
{
    if (rcc_divides_integers(p->node))
        fill(p, 1, ALL_AXES, 1);
    for (int i = 0; p->node->op == RCC_OP_BOUNDED && i < 2; i++)
        fill(p, i, ALL_AXES, i ? INFINITY : -INFINITY);
    return rebuilt(p);
}

static struct rcc_node *mask_gather(struct pass *p)
{
    fill(p, 1, ALL_AXES, 0);
    return rebuilt(p);
}

static struct rcc_node *mask_concat(struct pass *p)
{
    struct rcc_rewrite *r = p->m.r;
    if (!rcc_has_filler(p->node, p->attrs.axis))
        return NULL;
    struct rcc_node *joined =
        rcc_rewrite_add(r, p->node, RCC_OP_CONCAT, p->operands, p->operand_count, &p->attrs);
    return rcc_close_gaps(&(struct rcc_builder){r->ctx, r->to, p->node->name, p->node->loc}, r->from, p->node,
                          joined);
}

static struct rcc_node *mask_sum(struct pass *p)
{
    fill(p, 0, 1U << p->attrs.axis, 0);
    return rebuilt(p);
}

/* An argmax takes the first of equal values, which is a real one. */
static struct rcc_node *mask_maximum(struct pass *p)
{
    fill(p, 0, 1U << p->attrs.axis, -INFINITY);
    return rebuilt(p);
}

/* `x` is f32, with zeros as its filler. */
static struct rcc_node *true_mean(struct pass *p, struct rcc_node *x, int axis, bool keepdims)
{
    struct rcc_node *sum =
        with_attrs(p, RCC_OP_REDUCE_SUM, x, (struct rcc_attrs){.axis = axis, .keepdims = keepdims});
    return rcc_masker_op(&p->m, RCC_OP_DIV, sum, true_count(p, axis));
}

static struct rcc_node *mask_mean(struct pass *p)
{
    if (!rcc_has_filler(p->node->inputs[0], p->attrs.axis))
        return NULL;
    fill(p, 0, 1U << p->attrs.axis, 0);
    struct rcc_node *mean =
        true_mean(p, as_type(p, p->operands[0], RCC_F32), p->attrs.axis, p->attrs.keepdims);
    return as_type(p, mean, p->node->dtype);
}

static struct rcc_node *mask_norm(struct pass *p)
{
    struct rcc_masker *m = &p->m;
    const struct rcc_node *old = p->node->inputs[0];
    int last = old->shape.rank - 1;
    if (!rcc_has_filler(old, last))
        return NULL;
    struct rcc_node *x = rcc_filled(m, as_type(p, p->operands[0], RCC_F32), old, 1U << last, 0);
    if (p->node->op == RCC_OP_LAYERNORM)
        x = rcc_filled(m, rcc_masker_op(m, RCC_OP_SUB, x, true_mean(p, x, last, true)), old, 1U << last, 0);
    /* The zeros make the mean square too small by this share. It moves into the values, so that eps stays. */
    struct rcc_node *size = rcc_masker_number(m, RCC_F32, (double)old->shape.dims[last]);
    struct rcc_node *gain =
        rcc_masker_op(m, RCC_OP_SQRT, rcc_masker_op(m, RCC_OP_DIV, size, true_count(p, last)), NULL);
    x = with_attrs(p, RCC_OP_RMSNORM, rcc_masker_op(m, RCC_OP_MUL, x, gain),
                   (struct rcc_attrs){.eps = p->attrs.eps});
    x = rcc_masker_op(m, RCC_OP_DIV, x, gain);
    for (int i = 1; i < p->operand_count; i++)
        x = rcc_masker_op(m, i == 1 ? RCC_OP_MUL : RCC_OP_ADD, x, as_type(p, p->operands[i], RCC_F32));
    return as_type(p, x, p->node->dtype);
}

/* A softmax along the last axis has zeros as its filler, in every row that is not NaN throughout. */
static bool is_softmax_weights(const struct rcc_node *node)
{
    if (node->op == RCC_OP_SOFTMAX)
        return node->attrs.axis == node->shape.rank - 1;
    const struct rcc_node *const *in = (const struct rcc_node *const *)node->inputs;
    if (node->op == RCC_OP_CAST || node->op == RCC_OP_RESHAPE)
        return rcc_dtypes[node->dtype].is_float &&
               rcc_last_dim(&in[0]->shape, 1) == rcc_last_dim(&node->shape, 1) && is_softmax_weights(in[0]);
    if (node->op != RCC_OP_WHERE || !rcc_shape_equal(&in[2]->shape, &node->shape))
        return false;
    const struct rcc_node *test = in[0]->op == RCC_OP_CAST ? in[0]->inputs[0] : in[0];
    return test->op == RCC_OP_ISNAN && test->inputs[0] == in[2] && is_softmax_weights(in[2]);
}

/* The right operand's columns are cleared too, as its rows may get scales at run time. */
static struct rcc_node *mask_matmul(struct pass *p)
{
    const struct rcc_node *a = p->node->inputs[0], *b = p->node->inputs[1];
    if (p->contents[p->node->id].is_only_bias)
        fill(p, 0, ALL_AXES, 0);
    else if (!is_softmax_weights(a))
        fill(p, 0, from_end(a, 1), (double)p->attrs.zero);
    if (rcc_dtypes[b->dtype].is_float)
        fill(p, 1, from_end(b, 1) | from_end(b, 2), 0);
    return rebuilt(p);
}

/* NULL if the op's own `causal` hides every filler key from every real query, or there is none. */
static struct rcc_node *visible_keys(struct pass *p)
{
    const struct rcc_graph *graph = p->m.r->from;
    const struct rcc_node *q = p->node->inputs[0], *k = p->node->inputs[1];
    int tokens = q->shape.rank - 2;
    struct rcc_length queries = rcc_length_of(graph, q, tokens), keys = rcc_length_of(graph, k, tokens);
    if (!p->attrs.causal) {
        struct rcc_node *column = rcc_real_places(&p->m, k, 1U << tokens);
        struct rcc_attrs row = {.shape = {1, {keys.size}}};
        return column ? with_attrs(p, RCC_OP_RESHAPE, column, row) : NULL;
    }
    struct rcc_length earlier = rcc_length_sub(graph, keys, queries);
    if (!earlier.formula)
        return NULL;
    p->attrs.causal = false;
    struct rcc_node *offset = rcc_length_node(&p->m, earlier);
    struct rcc_node *last_key = rcc_masker_op(&p->m, RCC_OP_ADD, rcc_places(&p->m, queries.size, 1), offset);
    return rcc_masker_op(&p->m, RCC_OP_LESS_EQUAL, rcc_places(&p->m, keys.size, 0), last_key);
}

static struct rcc_node *mask_attention(struct pass *p)
{
    const struct rcc_node *q = p->node->inputs[0];
    fill(p, 0, from_end(q, 1), 0);
    fill(p, 1, from_end(q, 1) | from_end(q, 2), 0);
    fill(p, 2, from_end(q, 1) | from_end(q, 2), 0);
    struct rcc_node *visible = visible_keys(p), **mask = &p->operands[3];
    if (visible) {
        *mask = p->operand_count < 4         ? visible
                : (*mask)->dtype == RCC_BOOL ? rcc_masker_op(&p->m, RCC_OP_AND, visible, *mask)
                                             : rcc_masker_select(&p->m, visible, *mask, -INFINITY);
        p->operand_count = 4;
    }
    return rebuilt(p);
}

/* Wild filler is cleared even where no window reads it: some forms of these ops multiply neighbours by 0, and
 * a guard would take it for the caller's. */
static unsigned axes_to_clear(const struct pass *p)
{
    const struct rcc_contents *given = &p->contents[p->node->inputs[0]->id];
    return given->is_tame ? rcc_axes_read_past_end(p->node) : given->is_copy ? MAP_AXES : ALL_AXES;
}

static struct rcc_node *mask_pool(struct pass *p)
{
    fill(p, 0, axes_to_clear(p), p->node->op == RCC_OP_MAX_POOL ? -INFINITY : 0);
    return rebuilt(p);
}

static struct rcc_node *mask_convolution(struct pass *p)
{
    const struct rcc_node *x = p->node->inputs[0];
    const struct rcc_contents *given = &p->contents[x->id];
    fill(p, 0, axes_to_clear(p), (double)p->attrs.zero);
    bool is_guarded = p->has_guards && p->node->dtype == RCC_F32 && x->op != RCC_OP_DEQUANTIZE;
    if (!is_guarded || p->contents[p->node->id].reaches_window ||
        !(rcc_axes_with_filler(p->node) & MAP_AXES) || (given->is_copy && !rcc_axes_with_windows(p->node)))
        return rebuilt(p);
    /* A window across the end may overflow where no real one does. A selection checks only what it keeps. */
    struct rcc_node *result =
        rcc_rewrite_add(p->m.r, p->node, p->node->op, p->operands, p->operand_count, &p->attrs);
    struct rcc_node *cleared = rcc_filled(&p->m, result, p->node, MAP_AXES, 0);
    if (cleared)
        result->name = p->node->name;
    p->m.r->named = cleared;
    return cleared;
}

static struct rcc_node *mask_top_places(struct pass *p)
{
    fill(p, 0, 1U << p->attrs.axis, p->operands[0]->dtype == RCC_BOOL ? 0 : -INFINITY);
    return rebuilt(p);
}

static struct rcc_node *mask_suppress(struct pass *p)
{
    const struct rcc_node *scores = p->node->inputs[0];
    struct rcc_node *is_real = rcc_real_places(&p->m, scores, from_end(scores, 1));
    if (is_real)
        p->operands[2] = rcc_masker_op(&p->m, RCC_OP_AND, is_real, p->operands[2]);
    return rebuilt(p);
}

/* Filler is written to one more slice at the end. Places that are not below that move out of its way. */
static struct rcc_node *mask_scatter(struct pass *p)
{
    struct rcc_masker *m = &p->m;
    struct rcc_node *is_real = rcc_real_places(m, p->node->inputs[1], ALL_AXES);
    if (!is_real)
        return NULL;
    int axis = p->attrs.axis;
    int64_t size = p->node->shape.dims[axis];
    struct rcc_attrs part = {.axis = axis, .end = 1, .step = 1};
    struct rcc_node *parts[] = {p->operands[0], with_attrs(p, RCC_OP_SLICE, p->operands[0], part)};
    p->operands[0] = rcc_rewrite_add(m->r, p->node, RCC_OP_CONCAT, parts, 2, &part);
    struct rcc_node *places = as_type(p, p->operands[1], RCC_I64);
    struct rcc_node *is_past =
        rcc_masker_op(m, RCC_OP_LESS_EQUAL, rcc_masker_number(m, RCC_I64, (double)size), places);
    struct rcc_node *is_from_end = rcc_masker_op(m, RCC_OP_LESS, places, rcc_masker_number(m, RCC_I64, 0));
    places = rcc_masker_op(m, RCC_OP_ADD, places, as_type(p, is_past, RCC_I64));
    places = rcc_masker_op(m, RCC_OP_SUB, places, as_type(p, is_from_end, RCC_I64));
    p->operands[1] = rcc_masker_select(m, is_real, places, (double)size);
    part.end = size;
    return with_attrs(p, RCC_OP_SLICE, rebuilt(p), part);
}

/* Each returns the node's replacement, or NULL to have it copied. */
static struct rcc_node *(*const by_op[RCC_OP_COUNT])(struct pass *p) = {
    [RCC_OP_MATMUL] = mask_matmul,
    [RCC_OP_ATTENTION] = mask_attention,
    [RCC_OP_SOFTMAX] = mask_maximum,
    [RCC_OP_RMSNORM] = mask_norm,
    [RCC_OP_LAYERNORM] = mask_norm,
    [RCC_OP_REDUCE_SUM] = mask_sum,
    [RCC_OP_REDUCE_MEAN] = mask_mean,
    [RCC_OP_REDUCE_MAX] = mask_maximum,
    [RCC_OP_ARGMAX] = mask_maximum,
    [RCC_OP_TOP_PLACES] = mask_top_places,
    [RCC_OP_SUPPRESS] = mask_suppress,
    [RCC_OP_SCATTER] = mask_scatter,
    [RCC_OP_CONCAT] = mask_concat,
    [RCC_OP_GATHER] = mask_gather,
    [RCC_OP_MAX_POOL] = mask_pool,
    [RCC_OP_AVG_POOL] = mask_pool,
    [RCC_OP_RESIZE] = mask_pool,
    [RCC_OP_CONV] = mask_convolution,
    [RCC_OP_CONV_TRANSPOSE] = mask_convolution,
};

/* Any other op makes its dimensions exact. */
static bool has_rule(enum rcc_op op)
{
    return by_op[op] ||
           rcc_op_has(op, RCC_TRAIT_ELEMENTWISE | RCC_TRAIT_SOURCE | RCC_TRAIT_VIEW | RCC_TRAIT_WRITES_STATE);
}

static struct rcc_node *mask_node(struct rcc_rewrite *r)
{
    enum { ROOM_FOR_A_MASK = 1 };
    struct pass *p = r->state;
    p->m.r = r;
    p->node = r->node;
    p->attrs = r->node->attrs;
    p->operand_count = r->node->input_count;
    p->operands = RCC_NEW_ARRAY(r->scratch, struct rcc_node *, p->operand_count + ROOM_FOR_A_MASK);
    for (int i = 0; i < p->operand_count; i++)
        p->operands[i] = rcc_copy_of(r, r->node->inputs[i]);
    return by_op[r->node->op]            ? by_op[r->node->op](p)
           : rcc_is_elementwise(r->node) ? mask_elementwise(p)
                                         : NULL;
}

/* A rewrite keeps every update, in order. */
static void count_updates(const struct rcc_graph *graph, const struct rcc_graph *masked)
{
    struct rcc_node *const *copy = masked->nodes.items;
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        if (node->op != RCC_OP_UPDATE)
            continue;
        while ((*copy)->op != RCC_OP_UPDATE)
            copy++;
        (*copy++)->length = rcc_length_of(graph, node->inputs[1], node->attrs.axis);
    }
}

static bool has_loose_products(const struct rcc_graph *graph, const struct rcc_contents *contents)
{
    for (size_t id = 0; id < graph->nodes.count; id++)
        if (rcc_op_has(graph->nodes.items[id]->op, RCC_TRAIT_PRODUCT) && !contents[id].is_copy)
            return true;
    return false;
}

const struct rcc_graph *rcc_mask_filler(struct rcc_ctx *ctx, const struct rcc_graph *graph, bool has_guards)
{
    uint64_t dims = 0;
    for (size_t id = 0; id < graph->nodes.count; id++)
        dims |= rcc_node_dims(graph->nodes.items[id]);
    if (!graph->lengths || !dims)
        return graph;
    struct pass p = {.contents = rcc_find_contents(&ctx->arena, graph), .has_guards = has_guards};
    struct rcc_graph *masked =
        (struct rcc_graph *)rcc_rewrite_graph(ctx, graph, "masking filler", mask_node, &p);
    if (masked) {
        count_updates(graph, masked);
        masked->has_loose_filler = has_loose_products(graph, p.contents);
    }
    return rcc_follow_position(ctx, graph, masked);
}

static void refuse(const struct rcc_graph *graph, const struct rcc_node *node, uint64_t dims,
                   const char *what)
{
    if (dims)
        rcc_make_exact(graph, dims, "%s '%s' %s", rcc_ops[node->op].name, node->name, what);
}

static uint64_t dims_along(const struct rcc_node *node, unsigned axes)
{
    uint64_t dims = 0;
    for (int axis = 0; axis < node->shape.rank; axis++)
        dims |= axes >> axis & 1 ? rcc_axis_dims(node, axis) : 0;
    return dims;
}

static void refuse_unmaskable(const struct rcc_graph *graph, const struct rcc_node *node)
{
    for (int i = 0; !has_rule(node->op) && i < node->input_count; i++)
        refuse(graph, node, dims_along(node->inputs[i], ALL_AXES), "cannot leave filler out");
    if (node->op == RCC_OP_UPDATE)
        rcc_require_at_most(graph, rcc_fixed(1), rcc_length_of(graph, node->inputs[1], node->attrs.axis),
                            rcc_format(graph->lengths->arena, "update '%s'", node->name));
}

void rcc_refuse_unmaskable_dims(const struct rcc_graph *graph)
{
    for (size_t id = 0; graph->lengths && id < graph->nodes.count; id++)
        refuse_unmaskable(graph, graph->nodes.items[id]);
}

void rcc_refuse_dims_between_convolutions(struct rcc_arena *arena, const struct rcc_graph *graph,
                                          uint64_t dims)
{
    const struct rcc_contents *contents = rcc_find_contents(arena, graph);
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        unsigned axes = rcc_axes_read_past_end(node);
        if (axes && contents[node->inputs[0]->id].follows_convolution)
            refuse(graph, node, dims & dims_along(node->inputs[0], axes),
                   "is faster with no filler; give -D a range or several sizes to allow it");
    }
}
