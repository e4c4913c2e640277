/* Makes sure that an overflow in a strand of convolutions reaches the host as an infinity or a NaN, and has
 * the host check for it there.
 *
 * A sum that overflows becomes an infinity of the right sign, on which a clamp still gives the right number.
 * But the next product spreads it with any sign, or as a NaN, and from there on no op may make it finite. */
#include "compiler/lower/guards.h"

#include "compiler/curves/strands.h"
#include "compiler/lower/host_builder.h"
#include "compiler/lower/lower_ops.h"
#include "compiler/lower/maps.h"
#include "compiler/lower/placement.h"
#include "ir/base/fp16.h"
#include "ir/graph/scalars.h"

enum overflow { NONE, SIGNED, SPREAD };

struct rcc_guard {
    const struct rcc_node *layer; /* the latest convolution whose fp16 the value is still in, or NULL */
    enum overflow overflow;       /* that it may hold */
    bool may_show_only_below; /* a pixel that is wrong may have no infinity but negative ones, and no NaN */
    bool is_read_by_pixel;    /* whatever reads one channel of a pixel reads them all */
    bool would_hide;          /* the op could make its operand's overflow finite */
};

static bool fits(const struct rcc_lowering *l, const struct rcc_node *node)
{
    return rcc_largest_magnitude(&l->intervals[node->id]) <= RCC_F16_MAX;
}

void rcc_hold_strands(struct rcc_lowering *l)
{
    struct rcc_arena *arena = &l->ctx->arena;
    const struct rcc_node *const *strands = rcc_find_strands(arena, l->graph, NULL);
    struct rcc_value_extent *extents = rcc_copy(arena, l->extents, l->graph->nodes.count, sizeof *extents);
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        bool is_held = strands[i];
        for (int j = 0; is_held && strands[i] != node && j < node->input_count; j++)
            is_held =
                (fits(l, node) && fits(l, node->inputs[j])) ||
                (!l->search->avoids_overflow && (!node->inputs[j]->constant || fits(l, node->inputs[j])));
        l->placements[i].is_in_strand = is_held;
        extents[i].is_fp16 |= is_held;
    }
    l->extents = extents;
}

/* The one value that an elementwise op or its table is a function of, or NULL. */
static const struct rcc_node *curve_of(const struct rcc_lowering *l, const struct rcc_node *node,
                                       struct rcc_curve *out_curve)
{
    const struct rcc_placement *placement = &l->placements[node->id];
    if (!placement->curve)
        return rcc_is_elementwise(node) ? rcc_exact_tasks(l->search, node, out_curve) : NULL;
    *out_curve = *placement->curve;
    return placement->source;
}

/* A table is taken to give a number for anything. */
static double result_at(const struct rcc_curve *curve, double input)
{
    double values[RCC_MAX_CURVE_TASKS + 1] = {input};
    for (int i = 0; i < curve->task_count; i++) {
        const struct rcc_curve_task *task = &curve->tasks[i];
        double a = task->a == RCC_CURVE_NUMBER ? task->number : values[task->a];
        double x = task->epilogue.combine == RCC_ALONE ? 0
                   : task->x == RCC_CURVE_NUMBER       ? task->number
                                                       : values[task->x];
        if (task->epilogue.lut)
            a = fmin(fmax(a, -RCC_F16_MAX), RCC_F16_MAX);
        values[i + 1] = isnan(a) || isnan(x) ? NAN : rcc_epilogue_result(&task->epilogue, a, x);
    }
    return values[curve->task_count];
}

/* Whether the op gives the same for all that lies beyond fp16 on one side. */
static bool levels_off(const struct rcc_node *node, const struct rcc_node *source, double side)
{
    if (node->input_count > 1 || node->inputs[0] != source)
        return false;
    double edge = rcc_scalars[node->op].real(&node->attrs, side * RCC_F16_MAX, 0);
    return fabs(edge - rcc_scalars[node->op].real(&node->attrs, side * 0x1p127, 0)) <=
           RCC_CURVE_TOLERANCE * fabs(edge) + 0x1p-24;
}

/* Dropping negative infinities hides nothing if a positive one is left in the pixel, and gets read. */
static bool may_drop_lowest(const struct rcc_guard *own, const struct rcc_guard *x)
{
    return x->overflow != SPREAD || (!x->may_show_only_below && own->is_read_by_pixel);
}

static void follow_curve(struct rcc_lowering *l, const struct rcc_node *node, const struct rcc_node *source,
                         const struct rcc_curve *curve)
{
    struct rcc_guard *own = &l->guards[node->id], x = l->guards[source->id];
    double above = result_at(curve, INFINITY), below = result_at(curve, -INFINITY);
    bool hides_above = isfinite(above) && !(x.overflow == SIGNED && levels_off(node, source, 1));
    bool hides_below = isfinite(below) && !(levels_off(node, source, -1) && may_drop_lowest(own, &x));
    bool hides_nan = x.overflow == SPREAD && isfinite(result_at(curve, NAN));
    own->would_hide = x.overflow != NONE && (hides_above || hides_below || hides_nan);
    own->may_show_only_below =
        !own->would_hide && (above == -INFINITY || (below == -INFINITY && x.may_show_only_below));
    if (x.overflow == NONE || (!own->would_hide && isfinite(above) && isfinite(below)))
        own->overflow = fits(l, node) ? NONE : SIGNED;
    else
        own->overflow = x.overflow == SIGNED && !own->would_hide && node->op == RCC_OP_RELU ? SIGNED : SPREAD;
}

/* Whether an infinity of either sign, in any channel and under any tap, gives some filter a positive one or a
 * NaN. Filters are read only until that is clear. */
static bool has_weights_of_both_signs(struct rcc_lowering *l, const struct rcc_node *node)
{
    enum { ABOVE = 1, BELOW = 2, BOTH = 3 };
    const struct rcc_constant *weights = rcc_constant_in_order(node->inputs[1]);
    if (!weights || node->op != RCC_OP_CONV || node->attrs.groups > 1)
        return false;
    int64_t filters = node->shape.dims[RCC_CHANNEL_AXIS],
            terms = rcc_shape_elements(&weights->shape) / filters;
    int64_t open = terms;
    float *filter = RCC_NEW_ARRAY(&l->ctx->arena, float, terms);
    uint8_t *seen = RCC_NEW_ARRAY(&l->ctx->arena, uint8_t, terms);
    int unneeded = l->intervals[node->inputs[0]->id].low >= 0 ? BELOW : 0;
    for (int64_t k = 0; k < filters && open; k++) {
        rcc_constant_read_floats(weights, k * terms, 1, terms, filter);
        open = 0;
        for (int64_t i = 0; i < terms; i++) {
            seen[i] |= unneeded | (filter[i] >= -0x1p-25F ? ABOVE : 0) | (filter[i] <= 0x1p-25F ? BELOW : 0);
            open += seen[i] != BOTH;
        }
    }
    return !open;
}

static bool keeps_signs(const struct rcc_lowering *l, const struct rcc_node *node)
{
    for (int j = 0; node->op == RCC_OP_ADD && j < node->input_count; j++)
        /* A sum that overflowed may be brought back by the next addend but one. */
        if (node->inputs[j]->op == RCC_OP_ADD && l->guards[node->inputs[j]->id].overflow != NONE)
            return false;
    if (node->op == RCC_OP_RESIZE)
        return node->attrs.resize.mode != RCC_RESIZE_CUBIC;
    return node->op == RCC_OP_ADD || node->op == RCC_OP_AVG_POOL || node->op == RCC_OP_REDUCE_MEAN ||
           rcc_op_has(node->op, RCC_TRAIT_MOVES);
}

static void follow_op(struct rcc_lowering *l, const struct rcc_node *node)
{
    struct rcc_guard *own = &l->guards[node->id];
    const struct rcc_guard *first = &l->guards[node->inputs[0]->id];
    enum overflow given = NONE;
    for (int j = 0; j < node->input_count; j++) {
        const struct rcc_guard *x = &l->guards[node->inputs[j]->id];
        given = x->overflow > given ? x->overflow : given;
        own->may_show_only_below |= x->may_show_only_below;
    }
    if (given == NONE) {
        own->overflow =
            fits(l, node) || !(rcc_is_convolution(node) || rcc_is_elementwise(node)) ? NONE : SIGNED;
        return;
    }
    bool picks = node->op == RCC_OP_MAX_POOL || rcc_op_has(node->op, RCC_TRAIT_MOVES) ||
                 (node->op == RCC_OP_RESIZE && node->attrs.resize.mode == RCC_RESIZE_NEAREST);
    own->overflow = picks ? given : SPREAD;
    own->would_hide = node->op == RCC_OP_MAX_POOL
                          ? !may_drop_lowest(own, first)
                          : node->op == RCC_OP_MAX || node->op == RCC_OP_MIN || node->op == RCC_OP_DIV;
    own->would_hide &= node->op != RCC_OP_DIV || l->guards[node->inputs[1]->id].overflow != NONE;
    if (rcc_is_convolution(node))
        own->may_show_only_below = !has_weights_of_both_signs(l, node);
    else
        own->may_show_only_below =
            node->op != RCC_OP_MAX_POOL && (own->may_show_only_below || !keeps_signs(l, node));
}

/* False if the host computes the node in fp32. */
static bool may_stay_in_fp16(const struct rcc_lowering *l, const struct rcc_node *node)
{
    const struct rcc_placement *placement = &l->placements[node->id];
    if (node->dtype != RCC_F32 || !placement->is_live)
        return false;
    if (rcc_is_elementwise(node))
        return !placement->host_reason;
    return placement->is_in_strand || rcc_op_has(node->op, RCC_TRAIT_MOVES | RCC_TRAIT_WINDOW);
}

static bool reads_by_pixel(const struct rcc_lowering *l, const struct rcc_node *node)
{
    if (!may_stay_in_fp16(l, node))
        return node->op != RCC_OP_WHERE;
    if (node->op == RCC_OP_CONV && node->attrs.groups == 1)
        return true;
    bool parts_them = node->op == RCC_OP_GATHER || node->op == RCC_OP_TRANSPOSE ||
                      (node->op == RCC_OP_SLICE &&
                       (node->shape.rank != RCC_MAP_RANK || node->attrs.axis <= RCC_CHANNEL_AXIS));
    return !parts_them && l->guards[node->id].is_read_by_pixel;
}

static void find_readers(struct rcc_lowering *l)
{
    for (size_t i = 0; i < l->graph->nodes.count; i++)
        l->guards[i].is_read_by_pixel = true;
    for (size_t i = l->graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        for (int j = 0; l->placements[i].is_live && j < node->input_count; j++)
            l->guards[node->inputs[j]->id].is_read_by_pixel &= reads_by_pixel(l, node);
    }
}

void rcc_place_guards(struct rcc_lowering *l)
{
    l->guards = RCC_NEW_ARRAY(&l->ctx->arena, struct rcc_guard, l->graph->nodes.count);
    find_readers(l);
    for (size_t i = 0; i < l->graph->nodes.count; i++) {
        const struct rcc_node *node = l->graph->nodes.items[i];
        struct rcc_guard *own = &l->guards[i];
        if (!may_stay_in_fp16(l, node) || l->search->avoids_overflow)
            continue;
        own->layer = rcc_is_convolution(node) ? node : NULL;
        for (int j = 0; j < node->input_count; j++) {
            const struct rcc_node *before = l->guards[node->inputs[j]->id].layer;
            own->layer = before && (!own->layer || before->id > own->layer->id) ? before : own->layer;
        }
        if (!own->layer && l->placements[i].is_in_strand && !rcc_op_has(node->op, RCC_TRAIT_MOVES))
            own->layer = node;
        if (!own->layer)
            continue;
        struct rcc_curve curve;
        const struct rcc_node *source = curve_of(l, node, &curve);
        if (source)
            follow_curve(l, node, source, &curve);
        else
            follow_op(l, node);
    }
}

static struct rcc_view with_check(struct rcc_view view, enum rcc_guard_kind check,
                                  const struct rcc_node *blamed)
{
    if (!view.held.guarded || view.held.check == RCC_GUARD_STRAND_START)
        view.held = (struct rcc_holding){view.held.exponent, blamed, check};
    return view;
}

/* One more task, y + 0 * x, puts an overflow back after an op on a map. */
static bool can_restore(const struct rcc_lowering *l, const struct rcc_node *node)
{
    struct rcc_curve curve;
    return l->placements[node->id].is_map && curve_of(l, node, &curve) &&
           rcc_epilogue_is_allowed(l->search, RCC_F16, &(struct rcc_epilogue){.affine.multiplies = true}) &&
           rcc_epilogue_is_allowed(l->search, RCC_F16, &(struct rcc_epilogue){.combine = RCC_PLUS_X});
}

/* What the node being lowered is to see of one of the values that it reads. */
static struct rcc_view as_read(struct rcc_lowering *l, const struct rcc_node *operand)
{
    const struct rcc_guard *reader = &l->guards[l->node->id], *x = &l->guards[operand->id];
    struct rcc_view view = l->values[operand->id];
    if (x->overflow != NONE && !reader->layer)
        return with_check(view, RCC_GUARD_STRAND_END, x->layer);
    if (x->overflow != NONE && reader->would_hide && !can_restore(l, l->node)) {
        view = with_check(view, RCC_GUARD_STRAND_END, x->layer);
        struct rcc_host_builder b = rcc_host_begin(
            l, &view.shape, RCC_F32, "it could hide an overflow, so the host checks its operand");
        return rcc_host_result(&b, rcc_host_load(&b, &view), &view.shape);
    }
    bool is_proved = fits(l, operand) && l->intervals[operand->id].is_finite;
    bool enters =
        reader->layer && !x->layer && operand->dtype == RCC_F32 && !view.storage->constant && !is_proved;
    if (enters && view.held.guarded) /* the host must make that check first, and tasks would pass it on */
        view = rcc_host_scaled(l, &view, 1);
    return enters ? with_check(view, RCC_GUARD_STRAND_START, l->node) : view;
}

struct saved_value {
    size_t id;
    struct rcc_view view;
};

typedef RCC_VEC(struct saved_value) saved_values;

static void show_operands(struct rcc_lowering *l, const struct rcc_node *node, saved_values *saved)
{
    for (int j = 0; j < node->input_count; j++) {
        const struct rcc_node *operand = node->inputs[j];
        bool is_new = l->guards[l->node->id].layer || l->guards[operand->id].layer ||
                      l->placements[operand->id].is_absorbed;
        for (size_t i = 0; is_new && i < saved->count; i++)
            is_new = saved->items[i].id != operand->id;
        if (!is_new)
            continue;
        RCC_PUSH(&l->ctx->arena, saved, (struct saved_value){operand->id, l->values[operand->id]});
        if (l->placements[operand->id].is_absorbed)
            show_operands(l, operand, saved);
        else
            l->values[operand->id] = as_read(l, operand);
    }
}

static struct rcc_view restored(struct rcc_lowering *l, const struct rcc_view *result)
{
    struct rcc_curve curve;
    const struct rcc_view *x = &l->values[curve_of(l, l->node, &curve)->id];
    struct rcc_view zeros = rcc_stream_maps(l, x, NULL, &(struct rcc_epilogue){.affine.multiplies = true});
    return rcc_stream_maps(l, result, &zeros, &(struct rcc_epilogue){.combine = RCC_PLUS_X});
}

struct rcc_view rcc_lower_guarded(struct rcc_lowering *l, struct rcc_view (*lower)(struct rcc_lowering *l))
{
    const struct rcc_guard *own = &l->guards[l->node->id];
    saved_values saved = {0};
    show_operands(l, l->node, &saved);
    struct rcc_view result = lower(l);
    if (result.storage && own->would_hide && can_restore(l, l->node))
        result = restored(l, &result);
    for (size_t i = 0; i < saved.count; i++)
        l->values[saved.items[i].id] = saved.items[i].view;
    return result;
}

struct rcc_view rcc_guarded_output(const struct rcc_lowering *l, const struct rcc_node *node)
{
    const struct rcc_guard *own = &l->guards[node->id];
    struct rcc_view view = l->values[node->id];
    return own->overflow == NONE ? view : with_check(view, RCC_GUARD_STRAND_END, own->layer);
}
