/* Finds grids for the float values between quantised convolutions, from the quantisers round them. */
#include <stdlib.h>

#include "compiler/quantize/integer_parts.h"
#include "compiler/rewrite/forms.h"
#include "compiler/rewrite/simplify.h"
#include "compiler/rewrite/simplify_rules.h"
#include "ir/graph/scalars.h"

/* The most that new roundings may add to a quantize's result: a root mean square, in its steps. */
#define MOST_ERROR 1.0
#define ROUNDING_ERROR 0.2887 /* of one rounding: the root of 1/12 */

/* Functions are sampled at 0 and at this many points of each binade on either side of it. */
enum { POINTS_PER_BINADE = 8, LEAST_BINADE = -12, MOST_BINADE = 16 };
enum { POINTS_PER_SIDE = (MOST_BINADE - LEAST_BINADE) * POINTS_PER_BINADE };

/* What the integer rewrite can make of a float value. */
enum form {
    NONE,
    ON_GRID,  /* it is an i8 value */
    FUNCTION, /* of one i8 value, so a table gives it on any grid */
    SUMS,     /* a product gives it on any grid, and takes scales and shifts in */
    RESULT,   /* another op gives it on any grid */
};

struct span {
    double low, high;
};

struct value {
    enum form form;
    const struct rcc_node *root; /* of ON_GRID and FUNCTION */
    bool reads_grids;            /* its operands must be on grids */
    struct span range;           /* of its values */
    struct span heeded;          /* beyond this, how far a value lies changes no result */
    double slack;                /* nor does an error this small matter */
    bool has_quantizer;          /* `grid` is that of a quantize that reads it */
    struct rcc_grid grid;
    double error;
    bool feeds_layer, is_wanted;
    struct rcc_node *rounded; /* in the new graph */
};

static const struct span everything = {-INFINITY, INFINITY};

static struct span span_of(struct rcc_grid grid)
{
    return (struct span){rcc_value_on(grid, INT8_MIN), rcc_value_on(grid, INT8_MAX)};
}

static struct span joined(struct span a, struct span b)
{
    return (struct span){fmin(a.low, b.low), fmax(a.high, b.high)};
}

static double within(struct span span, double x)
{
    return fmin(fmax(x, span.low), span.high);
}

static struct span cut_to(struct span span, struct span bounds)
{
    return (struct span){within(bounds, span.low), within(bounds, span.high)};
}

static double magnitude(struct span span)
{
    return fmax(-span.low, span.high);
}

static double point_at(int index)
{
    return index ? copysign(exp2(LEAST_BINADE + (double)abs(index) / POINTS_PER_BINADE), index) : 0;
}

static double apply(const struct rcc_node *node, double x)
{
    return rcc_scalars[node->op].real(&node->attrs, x, x);
}

static bool is_activation(const struct rcc_node *node)
{
    return rcc_op_has(node->op, RCC_TRAIT_GENTLE);
}

/* The host takes long ones, and is faster on bytes than on a curve of them. */
static bool is_average(const struct rcc_node *node)
{
    return node->op == RCC_OP_AVG_POOL || node->op == RCC_OP_REDUCE_MEAN;
}

static bool is_bound(const struct rcc_node *node)
{
    return node->op == RCC_OP_MIN || node->op == RCC_OP_MAX;
}

static int64_t averaged_terms(const struct rcc_node *node)
{
    return node->op == RCC_OP_AVG_POOL ? rcc_window_taps(&node->attrs.window)
                                       : node->inputs[0]->shape.dims[node->attrs.axis];
}

static bool is_pair(const struct rcc_node *node)
{
    return node->op == RCC_OP_ADD || node->op == RCC_OP_SUB || node->op == RCC_OP_MUL;
}

static struct span range_after(const struct rcc_node *node, struct span x)
{
    struct span y = {INFINITY, -INFINITY};
    for (int i = -POINTS_PER_SIDE; i <= POINTS_PER_SIDE; i++) {
        double value = apply(node, within(x, point_at(i)));
        y = joined(y, (struct span){value, value});
    }
    return magnitude(y) > point_at(POINTS_PER_SIDE) / 1024 ? joined(y, x) : y;
}

static double steepest_slope(const struct rcc_node *node)
{
    double slope = 0;
    for (int i = -POINTS_PER_SIDE; i < POINTS_PER_SIDE; i++)
        slope = fmax(slope, fabs(apply(node, point_at(i + 1)) - apply(node, point_at(i))) /
                                (point_at(i + 1) - point_at(i)));
    return slope;
}

/* Coming in from one end, the last point at which the heeded result is still the end's. */
static double heeded_until(const struct rcc_node *node, const struct value *y, int side)
{
    int i = side * POINTS_PER_SIDE;
    double end = within(y->heeded, apply(node, point_at(i)));
    while (i && fabs(within(y->heeded, apply(node, point_at(i - side))) - end) <= y->slack)
        i -= side;
    return i == side * POINTS_PER_SIDE ? copysign(INFINITY, side) : point_at(i);
}

static struct span at_corners(const struct rcc_node *node, struct span a, struct span b)
{
    struct span y = {INFINITY, -INFINITY};
    for (int i = 0; i < 4; i++) {
        double value =
            rcc_scalars[node->op].real(&node->attrs, i & 1 ? a.high : a.low, i & 2 ? b.high : b.low);
        y = joined(y, isnan(value) ? everything : (struct span){value, value});
    }
    return y;
}

static bool is_function(const struct value *value)
{
    return value->form == ON_GRID || value->form == FUNCTION;
}

/* A fixed operand's range is that of its values, where they are one for each channel or one for all. */
static void follow_shift(struct rcc_ctx *ctx, const struct rcc_node *node, int place, struct value *values)
{
    const struct rcc_node *by = node->inputs[!place];
    const struct value *x = &values[node->inputs[place]->id];
    struct value *y = &values[node->id];
    bool is_number = rcc_shape_elements(&by->shape) == 1, is_map = node->shape.rank == 4;
    const double *list =
        is_number || is_map ? rcc_values_along(ctx, by, &node->shape, is_number ? -1 : 1) : NULL;
    if (!list || !x->form || (!is_map && !is_function(x)))
        return;
    struct span *fixed = &values[by->id].range;
    *fixed = (struct span){list[0], list[0]};
    for (int64_t i = 1; i < rcc_shape_elements(&by->shape); i++)
        *fixed = joined(*fixed, (struct span){list[i], list[i]});
    if (node->op == RCC_OP_DIV && fixed->low <= 0 && fixed->high >= 0)
        return;
    y->form = is_number && is_function(x) ? FUNCTION : SUMS;
    y->root = x->root;
    y->reads_grids = y->form == SUMS && x->form != SUMS;
    y->range = at_corners(node, values[node->inputs[0]->id].range, values[node->inputs[1]->id].range);
}

static void follow_picked(struct rcc_ctx *ctx, const struct rcc_node *node, struct value *values)
{
    struct value *y = &values[node->id];
    const struct value *first = &values[node->inputs[0]->id];
    bool is_on_grid = true;
    y->range = (struct span){INFINITY, -INFINITY};
    for (int i = 0; i < rcc_picked_operands(node); i++) {
        const struct value *part = &values[node->inputs[i]->id];
        double filler = 0;
        if (!part->form &&
            !(node->op == RCC_OP_CONCAT && rcc_is_filled(ctx, node->inputs[i], &filler) && !isnan(filler)))
            return;
        y->range = joined(y->range, part->form ? part->range : (struct span){filler, filler});
        is_on_grid &= part->form == ON_GRID && part->grid.scale == first->grid.scale &&
                      part->grid.zero == first->grid.zero;
    }
    y->form = is_on_grid ? ON_GRID : rcc_is_view(node) && first->form == FUNCTION ? FUNCTION : RESULT;
    y->root = node;
    y->grid = is_on_grid ? first->grid : y->grid;
}

static bool is_fixed_and_finite(struct rcc_ctx *ctx, const struct rcc_node *node)
{
    const struct rcc_constant *constant = rcc_fixed_value(ctx, node);
    return constant && rcc_magnitudes_of(constant).all_finite;
}

static bool has_finite_integer_weights(struct rcc_ctx *ctx, const struct rcc_node *layer)
{
    const struct rcc_node *weights = layer->inputs[1], *bias = rcc_optional_operand(layer, RCC_BIAS_OPERAND);
    while (rcc_is_view(weights))
        weights = weights->inputs[0];
    return weights->op == RCC_OP_DEQUANTIZE && is_fixed_and_finite(ctx, weights->inputs[1]) &&
           (!bias || is_fixed_and_finite(ctx, bias));
}

/* Nothing that could be a NaN gets a form, as a rounding would make a number of it. */
static void follow(struct rcc_ctx *ctx, const struct rcc_node *node, struct value *values)
{
    struct value *y = &values[node->id];
    const struct value *a = &values[node->inputs[0]->id],
                       *b = &values[node->inputs[node->input_count - 1]->id];
    int place = rcc_shifted_operand(ctx, node);
    double low, high;
    if (rcc_grid_of(ctx, node, &y->grid)) {
        *y = (struct value){ON_GRID, node->inputs[0], .range = span_of(y->grid), .grid = y->grid};
    } else if (rcc_picks_elements(node)) {
        follow_picked(ctx, node, values);
    } else if (place >= 0) {
        follow_shift(ctx, node, place, values);
    } else if (node->op == RCC_OP_CONV) {
        y->form = a->form == ON_GRID && has_finite_integer_weights(ctx, node) ? SUMS : NONE;
        y->range = everything;
    } else if (a->form && is_average(node)) {
        y->form = rcc_is_short_average(node) ? SUMS : RESULT;
        y->reads_grids = true;
        y->range = joined(a->range, (struct span){0, 0});
    } else if (a->form && is_activation(node)) {
        bool is_fused = !is_function(a) && rcc_clamp_of(node, &low, &high);
        y->form = is_fused ? RESULT : FUNCTION;
        y->reads_grids = !is_fused && !is_function(a);
        y->root = is_function(a) ? a->root : node->inputs[0];
        y->range = range_after(node, a->range);
    } else if (is_function(a) && is_bound(node) && rcc_is_filled(ctx, node->inputs[1], &low) &&
               isfinite(low) && rcc_shape_elements(&node->inputs[1]->shape) == 1) {
        y->form = FUNCTION;
        y->root = a->root;
        y->range = at_corners(node, a->range, (struct span){low, low});
    } else if (a->form && b->form && is_pair(node)) {
        y->reads_grids = !is_function(a) || !is_function(b) || a->root != b->root;
        y->form = y->reads_grids ? RESULT : FUNCTION;
        y->root = a->root;
        y->range = at_corners(node, a->range, b->range);
    }
}

/* Whoever made a quantiser saw the values that occur, which the range only bounds. But one that leaves out
 * most of a side is there to clamp, as in place of a ReLU, and says nothing about other readers. */
static bool speaks_for_all_readers(const struct value *value)
{
    struct span held = span_of(value->grid);
    double step = value->grid.scale, width = held.high - held.low;
    double below = isinf(value->range.low) ? width : -value->range.low,
           above = isinf(value->range.high) ? width : value->range.high;
    return step - held.low >= below / 16 && step + held.high >= above / 16;
}

static void find_ranges(struct rcc_ctx *ctx, const struct rcc_graph *graph, struct value *values)
{
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        if (node->op == RCC_OP_QUANTIZE && rcc_grid_of(ctx, node, &values[i].grid)) {
            values[node->inputs[0]->id].grid = values[i].grid;
            values[node->inputs[0]->id].has_quantizer = true;
        }
    }
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        struct value *value = &values[i];
        if (node->input_count && node->dtype == RCC_F32) /* a narrower type may not hold a scale */
            follow(ctx, node, values);
        value->has_quantizer &= value->form > ON_GRID && speaks_for_all_readers(value);
        if (value->has_quantizer)
            value->range = cut_to(value->range, span_of(value->grid));
        value->heeded = (struct span){INFINITY, -INFINITY};
        value->slack = INFINITY;
    }
}

static struct span heeded_of_operand(const struct rcc_node *node, int index, const struct value *values)
{
    const struct value *y = &values[node->id];
    if (node->op == RCC_OP_QUANTIZE && y->grid.scale > 0)
        return span_of(y->grid);
    if (!y->form)
        return everything;
    if (rcc_picks_elements(node))
        return y->heeded;
    if (is_activation(node))
        return (struct span){heeded_until(node, y, -1), heeded_until(node, y, 1)};
    if (node->op != RCC_OP_ADD)
        return everything;
    struct span other = values[node->inputs[!index]->id].range;
    return (struct span){y->heeded.low - other.high, y->heeded.high - other.low};
}

static void find_heeded(const struct rcc_graph *graph, struct value *values)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        values[graph->outputs.items[i].node->id].heeded = everything;
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[i];
        struct value *y = &values[i];
        bool is_layer = node->op == RCC_OP_CONV && y->form;
        bool passes_on = y->form || node->op == RCC_OP_QUANTIZE || rcc_picks_elements(node);
        y->slack = node->op == RCC_OP_QUANTIZE ? y->grid.scale / 2 : isinf(y->slack) ? 0 : y->slack;
        for (int j = 0; j < node->input_count; j++) {
            struct value *x = &values[node->inputs[j]->id];
            x->feeds_layer |= is_layer || (passes_on && y->feeds_layer);
            x->heeded = joined(x->heeded, x->form ? heeded_of_operand(node, j, values) : everything);
            x->slack = fmin(x->slack, y->slack);
        }
    }
}

/* An infinite scale says that nothing bounds the value. */
static struct rcc_grid implied_grid(const struct value *value)
{
    struct span span = joined(cut_to(value->range, value->heeded), (struct span){0, 0});
    double scale = (float)((span.high - span.low) / UINT8_MAX);
    if (!(scale > 0 && isfinite(scale)))
        return (struct rcc_grid){INFINITY, 0};
    return (struct rcc_grid){scale, INT8_MIN - (int64_t)nearbyint(span.low / scale)};
}

static bool is_rounded_for(const struct value *reader, const struct value *operand)
{
    return reader->reads_grids && operand->form > ON_GRID;
}

static double error_of(const struct rcc_node *node, const struct value *values)
{
    const struct value *y = &values[node->id];
    double total = 0;
    for (int j = 0; y->form > ON_GRID && j < node->input_count; j++) {
        const struct value *x = &values[node->inputs[j]->id];
        double error = hypot(x->error, is_rounded_for(y, x) ? ROUNDING_ERROR * x->grid.scale : 0);
        if (error == 0)
            continue;
        if (node->op == RCC_OP_MUL)
            error *= magnitude(values[node->inputs[!j]->id].range);
        else if (node->op == RCC_OP_DIV)
            error /= fmin(fabs(values[node->inputs[1]->id].range.low),
                          fabs(values[node->inputs[1]->id].range.high));
        else if (is_average(node))
            error /= sqrt((double)averaged_terms(node));
        else if (is_activation(node))
            error *= steepest_slope(node);
        total = node->op == RCC_OP_CONCAT ? fmax(total, error) : hypot(total, error);
    }
    return total;
}

/* Returns whether any value is to be rounded. */
static bool choose(const struct rcc_graph *graph, struct value *values)
{
    bool any = false;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        if (values[i].form > ON_GRID && !values[i].has_quantizer)
            values[i].grid = implied_grid(&values[i]);
        values[i].error = error_of(graph->nodes.items[i], values);
    }
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[i];
        const struct value *y = &values[i];
        bool is_accurate = node->op == RCC_OP_QUANTIZE && y->feeds_layer &&
                           values[node->inputs[0]->id].error <= MOST_ERROR * y->grid.scale;
        for (int j = 0; (is_accurate || y->is_wanted) && j < node->input_count; j++) {
            struct value *x = &values[node->inputs[j]->id];
            x->is_wanted |= x->form > ON_GRID;
            any |= is_rounded_for(y, x);
        }
    }
    return any;
}

static struct rcc_node *rounded(struct rcc_rewrite *r, const struct rcc_node *old, struct value *value)
{
    if (value->rounded)
        return value->rounded;
    struct rcc_node *operands[] = {rcc_copy_of(r, old), rcc_number(r, RCC_F32, value->grid.scale),
                                   rcc_number(r, RCC_I8, (double)value->grid.zero)};
    operands[0] = rcc_rewrite_add(r, old, RCC_OP_QUANTIZE, operands, 3, NULL);
    value->rounded = rcc_rewrite_add(r, old, RCC_OP_DEQUANTIZE, operands, 3, NULL);
    return value->rounded;
}

static struct rcc_node *round_operands(struct rcc_rewrite *r)
{
    struct value *values = r->state;
    const struct rcc_node *node = r->node;
    if (!values[node->id].is_wanted || !values[node->id].reads_grids)
        return NULL;
    struct rcc_node *operands[2] = {0};
    for (int j = 0; j < node->input_count; j++) {
        struct value *x = &values[node->inputs[j]->id];
        operands[j] = x->form > ON_GRID ? rounded(r, node->inputs[j], x) : rcc_copy_of(r, node->inputs[j]);
    }
    return rcc_rewrite_like(r, node, operands[0], operands[1]);
}

static bool has_quantised_convolution(const struct rcc_graph *graph)
{
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->op == RCC_OP_CONV && rcc_is_dequantized(graph->nodes.items[i]->inputs[1]))
            return true;
    return false;
}

const struct rcc_graph *rcc_imply_quantizers(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                             bool optimise)
{
    if (!optimise || !has_quantised_convolution(graph))
        return graph;
    const struct rcc_graph *plain = rcc_recognise_activations(ctx, graph, optimise);
    if (!plain)
        return NULL;
    struct value *values = RCC_NEW_ARRAY(&ctx->arena, struct value, plain->nodes.count);
    find_ranges(ctx, plain, values);
    find_heeded(plain, values);
    return choose(plain, values)
               ? rcc_rewrite_graph(ctx, plain, "implying quantisers", round_operands, values)
               : plain;
}
