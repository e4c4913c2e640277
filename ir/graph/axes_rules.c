/* For each op, where its result has filler. */
#include "ir/graph/axes_rules.h"

#include <math.h>

#include "ir/base/numbers.h"

struct step {
    struct rcc_builder b;
    struct rcc_node *node;
    const char *who;
    struct rcc_axis_form axes[RCC_MAX_RANK]; /* of the result */
    bool failed;
};

/* An axis of an operand. */
struct place {
    int operand, axis;
};

static struct rcc_axis_form axis_at(const struct step *s, struct place at)
{
    return rcc_axis_of(s->node->inputs[at.operand], at.axis);
}

static struct rcc_length length_at(const struct step *s, struct place at)
{
    return rcc_length_of(s->b.graph, s->node->inputs[at.operand], at.axis);
}

static struct place from_end(const struct step *s, int operand, int back)
{
    return (struct place){operand, s->node->inputs[operand]->shape.rank - back};
}

static void replace_operand(struct step *s, int operand, struct rcc_node *node)
{
    s->failed |= !node;
    if (node)
        s->node->inputs[operand] = node;
}

static void close_up(struct step *s, struct place at)
{
    replace_operand(s, at.operand, rcc_move_filler_last(&s->b, s->node->inputs[at.operand], at.axis));
}

static void make_exact(const struct step *s, struct place at, const char *what)
{
    rcc_make_exact(s->b.graph, rcc_axis_dims(s->node->inputs[at.operand], at.axis), "%s %s", s->who, what);
}

static bool lie_alike(struct rcc_axis_form a, struct rcc_axis_form b)
{
    bool alike = a.count == b.count;
    for (int i = 0; alike && i < a.count; i++)
        alike = a.factors[i].size == b.factors[i].size && !a.factors[i].formula == !b.factors[i].formula;
    return alike;
}

/* Axes whose places pair up. Those of size 1 that are broadcast are left out. */
static struct rcc_axis_form unify(struct step *s, struct place *places, int count)
{
    int64_t size = 1;
    for (int i = 0; i < count; i++)
        size = rcc_max(size, length_at(s, places[i]).size);
    int kept = 0;
    for (int i = 0; i < count; i++) {
        struct rcc_length length = length_at(s, places[i]);
        if (length.size == size && (size > 1 || length.formula))
            places[kept++] = places[i];
        else
            rcc_require_equal(s->b.graph, length, rcc_fixed(1), s->who);
    }
    bool alike = true;
    for (int i = 1; i < kept; i++)
        alike = alike && lie_alike(axis_at(s, places[0]), axis_at(s, places[i]));
    for (int i = 0; i < kept && !alike; i++)
        close_up(s, places[i]);
    struct rcc_axis_form first = kept ? axis_at(s, places[0]) : (struct rcc_axis_form){0};
    for (int i = 1; i < kept; i++) {
        if (!alike)
            rcc_require_equal(s->b.graph, length_at(s, places[0]), length_at(s, places[i]), s->who);
        for (int j = 0; alike && j < first.count; j++)
            rcc_require_equal(s->b.graph, first.factors[j], axis_at(s, places[i]).factors[j], s->who);
        /* One of them is fixed, so all are whole. */
        if (!axis_at(s, places[i]).count)
            first.count = 0;
    }
    return first;
}

/* The axis that is `back` from the end, of each operand in the set that has one. */
static struct rcc_axis_form unify_from_end(struct step *s, unsigned operands, int back)
{
    struct place places[sizeof operands * 8];
    int count = 0;
    for (int i = 0; i < s->node->input_count && operands >> i; i++)
        if (operands >> i & 1 && s->node->inputs[i]->shape.rank >= back)
            places[count++] = from_end(s, i, back);
    return unify(s, places, count);
}

static void of_broadcast(struct step *s)
{
    int rank = s->node->shape.rank;
    for (int back = 1; back <= rank; back++)
        s->axes[rank - back] = unify_from_end(s, ~0U, back);
}

static void of_matmul(struct step *s)
{
    int a_rank = s->node->inputs[0]->shape.rank, b_rank = s->node->inputs[1]->shape.rank;
    int rank = s->node->shape.rank;
    unify(s, (struct place[]){from_end(s, 0, 1), from_end(s, 1, b_rank > 1 ? 2 : 1)}, 2);
    /* A bias and zero points go with the columns. */
    if (b_rank > 1)
        s->axes[--rank] = unify_from_end(s, ~1U, 1);
    if (a_rank > 1)
        s->axes[--rank] = axis_at(s, from_end(s, 0, 2));
    for (int back = 3; rank; back++)
        s->axes[--rank] = unify_from_end(s, 3, back);
}

static void of_attention(struct step *s)
{
    enum { Q = 1, K = 2, V = 4, MASK = 8 };
    int rank = s->node->shape.rank;
    bool shares_heads = length_at(s, from_end(s, 0, 3)).size != length_at(s, from_end(s, 1, 3)).size;
    for (int i = 0; i < 3; i++) {
        if (s->node->attrs.causal)
            close_up(s, from_end(s, i, 2));
        if (shares_heads)
            make_exact(s, from_end(s, i, 3), "shares heads along it");
    }
    unify_from_end(s, Q | K, 1);
    struct place keys[] = {from_end(s, 1, 2), from_end(s, 2, 2), {0}};
    bool mask_has_keys = s->node->input_count > 3 && s->node->inputs[3]->shape.rank;
    if (mask_has_keys)
        keys[2] = from_end(s, 3, 1);
    unify(s, keys, 2 + mask_has_keys);
    s->axes[rank - 1] = axis_at(s, from_end(s, 2, 1));
    s->axes[rank - 2] = unify_from_end(s, Q | MASK, 2);
    for (int back = 3; back <= rank; back++)
        s->axes[rank - back] =
            unify_from_end(s, back == 3 && shares_heads ? Q | MASK : Q | K | V | MASK, back);
}

static void of_reduction(struct step *s)
{
    const struct rcc_attrs *attrs = &s->node->attrs;
    if (s->node->op == RCC_OP_ARGMAX)
        close_up(s, (struct place){0, attrs->axis});
    for (int i = 0, rank = 0; i < s->node->inputs[0]->shape.rank; i++)
        if (i != attrs->axis)
            s->axes[rank++] = axis_at(s, (struct place){0, i});
        else
            rank += attrs->keepdims;
}

static void of_reshape(struct step *s)
{
    if (!rcc_reshape_axes(s->b.graph, s->node->inputs[0], &s->node->shape, false, s->axes))
        rcc_make_exact(s->b.graph, rcc_node_dims(s->node->inputs[0]), "%s cuts it into fixed parts", s->who);
}

static void of_expand(struct step *s)
{
    int rank = s->node->shape.rank;
    for (int back = 1; back <= s->node->inputs[0]->shape.rank; back++) {
        struct place at = from_end(s, 0, back);
        if (length_at(s, at).size == s->node->shape.dims[rank - back])
            s->axes[rank - back] = axis_at(s, at);
        else
            rcc_require_equal(s->b.graph, length_at(s, at), rcc_fixed(1), s->who);
    }
}

static void of_transpose(struct step *s)
{
    for (int i = 0; i < s->node->shape.rank; i++)
        s->axes[i] = axis_at(s, (struct place){0, s->node->attrs.perm[i]});
}

static void of_slice(struct step *s)
{
    for (int i = 0; i < s->node->shape.rank; i++)
        if (i == s->node->attrs.axis)
            make_exact(s, (struct place){0, i}, "takes a fixed part of it");
        else
            s->axes[i] = axis_at(s, (struct place){0, i});
}

static void of_concat(struct step *s)
{
    int count = s->node->input_count, axis = s->node->attrs.axis;
    struct place *places = RCC_NEW_ARRAY(&s->b.ctx->arena, struct place, count);
    struct rcc_length sum = rcc_fixed(0);
    for (int i = 0; i < count; i++) {
        close_up(s, (struct place){i, axis});
        sum = rcc_length_add(s->b.graph, sum, length_at(s, (struct place){i, axis}));
    }
    for (int other = 0; other < s->node->shape.rank; other++) {
        for (int i = 0; i < count; i++)
            places[i] = (struct place){i, other};
        s->axes[other] = other == axis ? rcc_axis_of_length(sum) : unify(s, places, count);
    }
}

static void of_gather(struct step *s)
{
    const struct rcc_node *table = s->node->inputs[0], *indices = s->node->inputs[1];
    int axis = s->node->attrs.axis;
    for (int i = 0, rank = 0; i < table->shape.rank; i++)
        for (int j = 0; j < (i == axis ? indices->shape.rank : 1); j++)
            s->axes[rank++] = i == axis ? rcc_axis_of(indices, j) : rcc_axis_of(table, i);
    if (rcc_has_filler(table, axis))
        replace_operand(s, 1, rcc_add_places(&s->b, table, axis, s->node->inputs[1]));
}

static struct rcc_length count_windows(const struct step *s, int side, struct rcc_length lines)
{
    const struct rcc_graph *graph = s->b.graph;
    const struct rcc_window *window = &s->node->attrs.window;
    struct rcc_length stride = rcc_fixed(window->stride[side]);
    int64_t extra = rcc_padded_lines(window, side, 0) - rcc_window_extent(window, side);
    rcc_require_at_most(graph, rcc_fixed(1), lines, s->who);
    if (s->node->op == RCC_OP_CONV_TRANSPOSE) {
        struct rcc_length count =
            rcc_length_add(graph, rcc_length_mul(graph, lines, stride),
                           rcc_fixed(s->node->shape.dims[2 + side] - lines.size * stride.size));
        rcc_require_at_most(graph, rcc_fixed(1), count, s->who);
        return count;
    }
    rcc_require_at_most(graph, rcc_fixed(-extra), lines, s->who);
    return rcc_length_div(graph, rcc_length_add(graph, lines, rcc_fixed(extra + stride.size)), stride);
}

static void of_window(struct step *s)
{
    const struct rcc_window *window = &s->node->attrs.window;
    for (int i = 1; i < s->node->input_count; i++)
        rcc_make_exact(s->b.graph, rcc_node_dims(s->node->inputs[i]), "%s has it in its filters", s->who);
    if (rcc_is_convolution(s->node))
        make_exact(s, (struct place){0, 1}, "has it as its channels");
    for (int i = 0; i < 2 - rcc_is_convolution(s->node); i++)
        s->axes[i] = axis_at(s, (struct place){0, i});
    for (int side = 0; side < RCC_MAP_AXES; side++) {
        struct place at = {0, 2 + side};
        s->axes[at.axis] = axis_at(s, at);
        bool is_unit = window->size[side] == 1 && window->stride[side] == 1 &&
                       !rcc_padded_lines(window, side, 0) && !s->node->attrs.output_pad[side];
        if (is_unit || !s->axes[at.axis].count)
            continue;
        close_up(s, at);
        s->axes[at.axis] = rcc_axis_of_length(count_windows(s, side, length_at(s, at)));
    }
}

/* A pixel's source is the same at every size only if the scale is a given whole number. */
static void of_resize(struct step *s)
{
    const struct rcc_resize *resize = &s->node->attrs.resize;
    bool is_centred = resize->coordinates == RCC_HALF_PIXEL ||
                      resize->coordinates == RCC_PYTORCH_HALF_PIXEL ||
                      resize->coordinates == RCC_HALF_PIXEL_SYMMETRIC;
    bool stays_inside =
        resize->mode == RCC_RESIZE_NEAREST &&
        (resize->rounding == RCC_ROUND_FLOOR || (is_centred && resize->rounding != RCC_ROUND_CEIL));
    for (int i = 0; i < s->node->shape.rank; i++) {
        struct place at = {0, i};
        s->axes[i] = axis_at(s, at);
        if (i < 2 || !s->axes[i].count)
            continue;
        double scale = resize->scale[i - 2];
        struct rcc_length lines = length_at(s, at);
        if (scale < 1 || scale != floor(scale) || scale * (double)lines.size != (double)resize->size[i - 2] ||
            !(is_centred || resize->coordinates == RCC_ASYMMETRIC) || resize->exclude_outside ||
            resize->antialias) {
            make_exact(s, at, "places its pixels by the whole size");
            continue;
        }
        s->node->attrs.resize.scale[i - 2] = 0; /* the same pixels, in the form that the passes know */
        rcc_require_at_most(s->b.graph, rcc_fixed(1), lines, s->who);
        close_up(s, at);
        if (!stays_inside)
            replace_operand(s, 0, rcc_repeat_last(&s->b, s->node->inputs[0], i));
        s->axes[i] = rcc_axis_of_length(rcc_length_mul(s->b.graph, lines, rcc_fixed((int64_t)scale)));
    }
}

static void of_update(struct step *s)
{
    rcc_make_exact(s->b.graph, rcc_node_dims(s->node->inputs[2]), "%s has it in its position", s->who);
    for (int i = 0; i < s->node->shape.rank; i++)
        if (i == s->node->attrs.axis)
            close_up(s, (struct place){1, i});
        else
            make_exact(s, (struct place){1, i}, "has it in the shape of its state");
}

/* Filler ranks last, so places past the length are those of filler. */
static void of_top_places(struct step *s)
{
    struct place along = {0, s->node->attrs.axis};
    close_up(s, along);
    for (int i = 0; i < s->node->shape.rank; i++)
        if (i != along.axis)
            s->axes[i] = axis_at(s, (struct place){0, i});
}

/* Scores that are filler are never taken, so their rows may have any length. */
static void of_suppress(struct step *s)
{
    enum { SCORES, BOXES, ALLOWED };
    int rank = s->node->shape.rank;
    close_up(s, from_end(s, SCORES, 1));
    make_exact(s, from_end(s, BOXES, 1), "has it as the numbers of a box");
    for (int back = 1; back <= rank; back++) {
        struct place places[3] = {from_end(s, SCORES, back)};
        int count = 1;
        for (int operand = BOXES; operand <= ALLOWED; operand++) {
            places[count] = from_end(s, operand, back + (operand == BOXES));
            count += places[count].axis >= 0;
        }
        struct rcc_axis_form axis = unify(s, places, count);
        s->axes[rank - back] = back > 1 ? axis : (struct rcc_axis_form){0};
    }
}

static void of_scatter(struct step *s)
{
    int axis = s->node->attrs.axis;
    unify(s, (struct place[]){{1, 0}, {2, axis}}, 2);
    for (int i = 0; i < s->node->shape.rank; i++)
        s->axes[i] =
            i == axis ? axis_at(s, (struct place){0, i}) : unify(s, (struct place[]){{0, i}, {2, i}}, 2);
    if (rcc_has_filler(s->node->inputs[0], axis))
        replace_operand(s, 1, rcc_add_places(&s->b, s->node->inputs[0], axis, s->node->inputs[1]));
}

typedef void rule(struct step *s);

/* A source is given its sizes, and an elementwise op broadcasts. */
static rule *const by_op[RCC_OP_COUNT] = {
    [RCC_OP_MATMUL] = of_matmul,         [RCC_OP_ATTENTION] = of_attention,
    [RCC_OP_SOFTMAX] = of_broadcast,     [RCC_OP_RMSNORM] = of_broadcast,
    [RCC_OP_LAYERNORM] = of_broadcast,   [RCC_OP_REDUCE_SUM] = of_reduction,
    [RCC_OP_REDUCE_MEAN] = of_reduction, [RCC_OP_REDUCE_MAX] = of_reduction,
    [RCC_OP_ARGMAX] = of_reduction,      [RCC_OP_RESHAPE] = of_reshape,
    [RCC_OP_EXPAND] = of_expand,         [RCC_OP_TRANSPOSE] = of_transpose,
    [RCC_OP_SLICE] = of_slice,           [RCC_OP_CONCAT] = of_concat,
    [RCC_OP_GATHER] = of_gather,         [RCC_OP_MAX_POOL] = of_window,
    [RCC_OP_AVG_POOL] = of_window,       [RCC_OP_CONV] = of_window,
    [RCC_OP_CONV_TRANSPOSE] = of_window, [RCC_OP_RESIZE] = of_resize,
    [RCC_OP_UPDATE] = of_update,         [RCC_OP_TOP_PLACES] = of_top_places,
    [RCC_OP_SUPPRESS] = of_suppress,     [RCC_OP_SCATTER] = of_scatter,
};

static rule *rule_for(enum rcc_op op)
{
    return rcc_op_has(op, RCC_TRAIT_ELEMENTWISE) ? of_broadcast : by_op[op];
}

bool rcc_has_axes_rule(enum rcc_op op)
{
    return rcc_op_has(op, RCC_TRAIT_SOURCE) || rule_for(op);
}

bool rcc_infer_axes(struct rcc_ctx *ctx, struct rcc_graph *graph, struct rcc_node *node)
{
    bool has_filler = false;
    for (int i = 0; i < node->input_count; i++)
        has_filler = has_filler || node->inputs[i]->axes;
    if (!has_filler)
        return true;
    if (!rule_for(node->op))
        return rcc_report_missing_rule(ctx, node, "rule for its axes");
    struct step s = {.b = {ctx, graph, node->name, node->loc},
                     .node = node,
                     .who = rcc_format(&ctx->arena, "%s '%s'", rcc_ops[node->op].name, node->name)};
    rule_for(node->op)(&s);
    rcc_set_axes(graph, node, s.axes);
    return !s.failed;
}
