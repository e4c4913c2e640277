#include "compiler/curves/intervals.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "compiler/curves/curve_design.h"
#include "compiler/curves/row_quantised.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"
#include "ir/graph/integers.h"
#include "ir/graph/resample.h"
#include "ir/graph/scalars.h"

#define ROUNDING 0x1p-11 /* of fp16, as a share of the value */
/* Several roundings, as when a scale is folded into weights. */
#define ARITHMETIC_ERROR (4 * ROUNDING)
/* Of a softmax or a pooled average, whose weights need not add up to exactly 1. */
#define AVERAGING_ERROR 0x1p-6

/* A larger integer constant is quantised weights, which their type bounds about as well. */
enum { MOST_SURVEYED_INTEGERS = 64 * 1024 };

struct bounds {
    double low, high;
    double row, column; /* the greatest Euclidean length along the last axis, and along the one before */
    bool is_finite;
    bool may_end_table; /* a run of elementwise ops from a curve to here may become one table */
    double whole;       /* the length of all the elements of a constant together; 0 if it is not known */
    double filter;      /* likewise the greatest length of one filter, of a convolution's weights */
};

static struct bounds between(double low, double high, bool is_finite)
{
    return (struct bounds){low, high, INFINITY, INFINITY, is_finite, false, 0, 0};
}

static struct bounds anything(void)
{
    return between(-INFINITY, INFINITY, false);
}

static double magnitude(struct bounds b)
{
    return fmax(-b.low, b.high);
}

static struct bounds including(struct bounds b, double value)
{
    return between(fmin(b.low, value), fmax(b.high, value), b.is_finite);
}

static struct bounds either(struct bounds a, struct bounds b)
{
    return between(fmin(a.low, b.low), fmax(a.high, b.high), a.is_finite && b.is_finite);
}

/* Moves each bound out by `share` of its own size, or of `least` if that is more. */
static struct bounds widened(struct bounds b, double share, double least)
{
    b.low = b.low == INFINITY ? b.low : b.low - share * fmax(fabs(b.low), least);
    b.high = b.high == -INFINITY ? b.high : b.high + share * fmax(fabs(b.high), least);
    return b;
}

/* An f32 value is held in fp16 only at a scale where the subnormals are too small to matter. */
static double smallest_step(enum rcc_dtype dtype)
{
    return dtype == RCC_F16 ? 0x1p-24 : FLT_TRUE_MIN;
}

double rcc_with_sum_error(double most, int64_t terms)
{
    return most * exp((4 + (double)rcc_ceil_div(terms, RCC_K_BLOCK)) * ROUNDING);
}

/* The error of a sum follows its largest terms, however they cancel. */
static struct bounds as_sum(const struct rcc_node *node, struct bounds b, int64_t terms)
{
    return widened(b, rcc_with_sum_error(1, terms) - 1, magnitude(b) + smallest_step(node->dtype) / ROUNDING);
}

/* An f32 value may have no more digits than fp16, but it keeps its own range. */
static double rounded_up(enum rcc_dtype dtype, double value)
{
    double largest = dtype == RCC_F16 ? RCC_F16_MAX : 0x1p127;
    if (fabs(value) > largest)
        return value > 0 ? INFINITY : -largest;
    int exponent;
    frexp(value, &exponent);
    double step = fmax(ldexp(1, exponent - (dtype == RCC_BF16 ? 8 : 11)), smallest_step(dtype));
    return ceil(value / step) * step;
}

static double settled_length(const struct rcc_node *node, struct bounds b, double length, int back)
{
    double root = sqrt((double)rcc_last_dim(&node->shape, back));
    double share = node->dtype == RCC_BF16 ? 0x1p-7 : ARITHMETIC_ERROR;
    if (!rcc_dtypes[node->dtype].is_float || isinf(magnitude(b)))
        length = INFINITY;
    if (b.may_end_table)
        length += RCC_CURVE_TOLERANCE * (length + root);
    return fmin(root * magnitude(b), length * (1 + share) + root * smallest_step(node->dtype));
}

/* Allows for storing the value in the node's type. */
static struct bounds settled(const struct rcc_node *node, struct bounds b)
{
    const struct rcc_dtype_info *type = &rcc_dtypes[node->dtype];
    if (!(b.low <= b.high))
        b = anything();
    if (type->is_float) {
        b.low = -rounded_up(node->dtype, -b.low);
        b.high = rounded_up(node->dtype, b.high);
        b.is_finite &= isfinite(magnitude(b));
    } else {
        b = b.is_finite ? b : including(b, 0); /* what a NaN becomes */
        b.low = fmin(fmax(floor(b.low), (double)type->min), (double)type->max);
        b.high = fmax(fmin(ceil(b.high), (double)type->max), (double)type->min);
        b.is_finite = true;
    }
    b.row = settled_length(node, b, b.row, 1);
    b.column = settled_length(node, b, b.column, 2);
    return b;
}

static struct bounds of_constant(const struct rcc_node *node, const struct rcc_survey *survey)
{
    struct bounds b = {survey->low,       survey->high, survey->rows.longest, survey->columns.longest,
                       survey->is_finite, false,        survey->length,       0};
    /* Reading as floats rounds large integers. */
    return rcc_dtypes[node->dtype].is_float || magnitude(b) < 0x1p24 ? b : widened(b, ROUNDING, 0);
}

/* Where an infinity gives no result, as in 0 times it, the largest numbers stand in for it. */
static double limit_of(enum rcc_op op, const struct rcc_attrs *attrs, double a, double b)
{
    double value = rcc_scalars[op].real(attrs, a, b), huge = 1e100;
    return isnan(value) ? rcc_scalars[op].real(attrs, fmin(fmax(a, -huge), huge), fmin(fmax(b, -huge), huge))
                        : value;
}

/* For an op that is monotonic in each operand, apart from a turn where the first is `turn`. */
static struct bounds at_corners(enum rcc_op op, const struct rcc_attrs *attrs, struct bounds a,
                                struct bounds b, double turn)
{
    const double firsts[] = {a.low, a.high, fmin(fmax(turn, a.low), a.high)};
    struct bounds result = between(INFINITY, -INFINITY, a.is_finite && b.is_finite);
    for (size_t i = 0; i < RCC_COUNT(firsts); i++) {
        result = including(result, limit_of(op, attrs, firsts[i], b.low));
        result = including(result, limit_of(op, attrs, firsts[i], b.high));
    }
    return result;
}

static bool spans_zero(struct bounds b)
{
    return b.low <= 0 && b.high >= 0;
}

/* What a rule works from. */
struct step {
    const struct rcc_node *node;
    struct bounds a, b; /* of the first two operands; one alone is both */
    const struct bounds *all;
    const struct rcc_map *states;
    struct rcc_arena *arena;
};

static struct bounds operand(const struct step *s, int index)
{
    return s->all[s->node->inputs[index]->id];
}

static struct bounds unbounded(const struct step *s)
{
    (void)s;
    return anything();
}

/* `error` is the op's own, as a share of its result, unless it is part of a table. */
static struct bounds with_error(const struct step *s, double error, bool may_be_table)
{
    const struct rcc_node *node = s->node;
    const struct rcc_op_range *range = &rcc_ops[node->op].range;
    if (range->has_pole_at_zero && spans_zero(s->b))
        return anything();
    struct bounds r = at_corners(node->op, &node->attrs, s->a, s->b, range->turn);
    if (node->op == RCC_OP_MUL && node->inputs[0] == node->inputs[1])
        r.low = fmax(r.low, 0);
    r.is_finite &= !range->is_nan_below_zero || s->a.low >= 0;
    if (may_be_table || s->a.may_end_table || s->b.may_end_table) {
        r = widened(r, RCC_CURVE_TOLERANCE + ARITHMETIC_ERROR, 1);
        r.may_end_table = true;
        return r;
    }
    return error ? widened(r, error, 0) : r;
}

/* Any op may become a table, unless its slot says that the NPU has arithmetic for it. */
static struct bounds of_curve(const struct step *s)
{
    return with_error(s, 0, true);
}

static struct bounds of_rounded(const struct step *s)
{
    return with_error(s, ARITHMETIC_ERROR, false);
}

static struct bounds of_exact(const struct step *s)
{
    return with_error(s, 0, false);
}

static struct bounds of_fixed_range(const struct step *s)
{
    const struct rcc_op_range *range = &rcc_ops[s->node->op].range;
    return between(range->low, range->high, s->a.is_finite);
}

static struct bounds of_whole_numbers(const struct step *s)
{
    return between(floor(s->a.low), ceil(s->a.high), s->a.is_finite);
}

static struct bounds of_kept_values(const struct step *s)
{
    return between(s->a.low, s->a.high, s->a.is_finite);
}

static struct bounds of_averages(const struct step *s)
{
    return widened(including(s->a, 0), AVERAGING_ERROR, 0);
}

static struct bounds of_resize(const struct step *s)
{
    if (s->node->attrs.resize.mode == RCC_RESIZE_NEAREST)
        return of_kept_values(s);
    return widened(of_averages(s), rcc_resize_gain(s->arena, s->node) - 1, magnitude(s->a));
}

/* The length of the operand's rows once they are broadcast to the node's. */
static double row_as_operand(const struct step *s, int index)
{
    return operand(s, index).row * sqrt((double)rcc_last_dim(&s->node->shape, 1) /
                                        (double)rcc_last_dim(&s->node->inputs[index]->shape, 1));
}

/* Rounding moves each term by half a step at most, and then the bound is a float matmul's. */
static struct bounds of_row_quantised(const struct step *s, const struct rcc_row_quantised *product,
                                      struct bounds r)
{
    struct bounds steps = s->all[product->steps->id], scales = s->all[product->scales->id];
    if (!isfinite(magnitude(r)) || steps.low < 0 ||
        (product->cap && s->all[product->cap->id].low < steps.high))
        return r;
    double terms = (double)rcc_last_dim(&product->x->shape, 1);
    double sums = (s->all[product->x->id].row + sqrt(terms) * steps.high / 2) *
                  s->all[product->weights->id].column * (1 + ARITHMETIC_ERROR);
    r.low = fmax(r.low, -sums * magnitude(scales));
    r.high = fmin(r.high, sums * magnitude(scales));
    if (rcc_last_dim(&product->scales->shape, 1) == rcc_last_dim(&s->node->shape, 1))
        r.row = fmin(r.row, sums * scales.row);
    return r;
}

static struct bounds of_mul(const struct step *s)
{
    struct bounds r = of_rounded(s);
    struct rcc_row_quantised product;
    r.row = fmin(row_as_operand(s, 0) * magnitude(s->b), row_as_operand(s, 1) * magnitude(s->a));
    return rcc_is_row_quantised(s->node, &product) ? of_row_quantised(s, &product, r) : r;
}

/* A whole power turns at 0 if at all, and a positive base never does. */
static struct bounds of_pow(const struct step *s)
{
    bool is_whole = s->b.low == s->b.high && s->b.low > 0 && s->b.low == floor(s->b.low);
    return s->a.low > 0 || is_whole ? of_curve(s) : anything();
}

static struct bounds of_mod(const struct step *s)
{
    return between(fmin(s->b.low, 0), fmax(s->b.high, 0),
                   s->a.is_finite && s->b.is_finite && !spans_zero(s->b));
}

static struct bounds of_where(const struct step *s)
{
    struct bounds other = operand(s, 2), r = either(s->b, other);
    /* Clearing elements makes no row or column longer. */
    if (magnitude(other) == 0 && rcc_shape_equal(&s->node->inputs[1]->shape, &s->node->shape)) {
        r.row = s->b.row;
        r.column = s->b.column;
    }
    return r;
}

static struct bounds of_cast(const struct step *s)
{
    struct bounds r = s->a;
    r.whole = r.filter = 0;
    return s->node->dtype == RCC_BOOL ? anything() : r;
}

static struct bounds zero_point(const struct step *s)
{
    return s->node->input_count > RCC_ZERO_OPERAND ? operand(s, RCC_ZERO_OPERAND) : between(0, 0, true);
}

static struct bounds of_quantize(const struct step *s)
{
    const struct rcc_attrs *attrs = &s->node->attrs;
    if (spans_zero(s->b) || !s->a.is_finite)
        return anything();
    struct bounds steps = widened(at_corners(RCC_OP_DIV, attrs, s->a, s->b, 0), ARITHMETIC_ERROR, 0);
    return at_corners(RCC_OP_ADD, attrs, between(floor(steps.low), ceil(steps.high), steps.is_finite),
                      zero_point(s), 0);
}

static struct bounds of_dequantize(const struct step *s)
{
    const struct rcc_attrs *attrs = &s->node->attrs;
    struct bounds steps = at_corners(RCC_OP_SUB, attrs, s->a, zero_point(s), 0);
    return widened(at_corners(RCC_OP_MUL, attrs, steps, s->b, 0), ARITHMETIC_ERROR, 0);
}

/* By the Cauchy-Schwarz inequality, which holds for each partial sum too. */
static struct bounds of_matmul(const struct step *s)
{
    const struct rcc_node *node = s->node;
    struct bounds a = s->a, b = s->b;
    double most = a.row * (node->inputs[1]->shape.rank == 1 ? b.row : b.column);
    struct bounds r = as_sum(node, between(-most, most, a.is_finite && b.is_finite),
                             rcc_last_dim(&node->inputs[0]->shape, 1));
    if (b.whole > 0 && most > 0 && node->inputs[1]->shape.rank > 1)
        r.row = a.row * b.whole * (r.high / most);
    return r;
}

/* The same for a window and a filter. */
static struct bounds of_convolution(const struct step *s)
{
    const struct rcc_node *node = s->node;
    int64_t terms = rcc_shape_elements(&node->inputs[1]->shape) / node->shape.dims[1];
    double root = sqrt((double)terms), filter = root * magnitude(s->b);
    if (node->op == RCC_OP_CONV && s->b.filter > 0)
        filter = fmin(filter, s->b.filter);
    double most = root * magnitude(s->a) * filter;
    struct bounds r = between(-most, most, s->a.is_finite && s->b.is_finite);
    if (node->input_count > 2)
        r = at_corners(RCC_OP_ADD, &node->attrs, r, operand(s, 2), 0);
    return isnan(most) ? anything() : as_sum(node, r, terms);
}

static struct bounds of_attention(const struct step *s)
{
    struct bounds v = including(operand(s, 2), 0);
    v.is_finite = false; /* scores may overflow */
    return as_sum(s->node, widened(v, AVERAGING_ERROR, 0), rcc_last_dim(&s->node->inputs[2]->shape, 2));
}

static struct bounds of_softmax(const struct step *s)
{
    return between(0, 1 + AVERAGING_ERROR, s->a.is_finite);
}

/* A normalised row has a length of at most the root of its count, whatever went in. */
static struct bounds of_norm(const struct step *s)
{
    const struct rcc_node *node = s->node;
    double row = sqrt((double)rcc_last_dim(&node->shape, 1)) * (1 + ARITHMETIC_ERROR);
    if (node->input_count > 1)
        row *= magnitude(s->b);
    struct bounds r = between(-row, row, node->attrs.eps > 0);
    if (node->input_count > 2) {
        r = at_corners(RCC_OP_ADD, &node->attrs, r, operand(s, 2), 0);
        row += row_as_operand(s, 2);
    }
    for (int i = 0; i < node->input_count; i++)
        r.is_finite &= operand(s, i).is_finite;
    r.row = row;
    return r;
}

static int64_t row_length(const struct step *s)
{
    return s->node->inputs[0]->shape.dims[s->node->attrs.axis];
}

static struct bounds of_sum_or_mean(const struct step *s)
{
    double count = s->node->op == RCC_OP_REDUCE_SUM ? (double)row_length(s) : 1;
    struct bounds r =
        as_sum(s->node, between(s->a.low * count, s->a.high * count, s->a.is_finite), row_length(s));
    r.low = s->a.low >= 0 ? fmax(r.low, 0) : r.low;
    return r;
}

static struct bounds of_argmax(const struct step *s)
{
    return between(0, (double)row_length(s) - 1, true);
}

static struct bounds of_reshape(const struct step *s)
{
    struct bounds r = of_kept_values(s);
    r.whole = s->a.whole;
    if (rcc_last_dim(&s->node->inputs[0]->shape, 1) % rcc_last_dim(&s->node->shape, 1) == 0)
        r.row = s->a.row;
    return r;
}

static struct bounds of_transpose(const struct step *s)
{
    struct bounds a = s->a, r = of_kept_values(s);
    const int *perm = s->node->attrs.perm, last = s->node->shape.rank - 1;
    r.whole = a.whole;
    if (last > 0) {
        r.row = perm[last] == last ? a.row : perm[last] == last - 1 ? a.column : INFINITY;
        r.column = perm[last - 1] == last ? a.row : perm[last - 1] == last - 1 ? a.column : INFINITY;
    }
    return r;
}

static struct bounds of_slice(const struct step *s)
{
    return s->a;
}

static struct bounds of_concat(const struct step *s)
{
    struct bounds r = of_kept_values(s);
    for (int i = 1; i < s->node->input_count; i++)
        r = either(r, operand(s, i));
    return r;
}

static struct bounds of_scatter(const struct step *s)
{
    bool computes = s->node->attrs.merge == RCC_MERGE_ADD || s->node->attrs.merge == RCC_MERGE_MUL;
    return computes ? anything() : either(s->a, operand(s, 2));
}

static struct bounds of_state(const struct step *s)
{
    const char *name = (s->node->op == RCC_OP_STATE ? s->node : s->node->inputs[0])->name;
    const struct bounds *known = rcc_map_get(s->states, name, strlen(name));
    return known ? *known : anything();
}

static struct bounds of_length(const struct step *s)
{
    const struct rcc_length_formula *formula = s->node->length.formula;
    return between((double)formula->least, (double)formula->most, true);
}

typedef struct bounds rule(const struct step *s);

static rule *const by_range[RCC_RANGE_KIND_COUNT] = {
    [RCC_RANGE_UNBOUNDED] = unbounded,         [RCC_RANGE_MONOTONIC] = of_curve,
    [RCC_RANGE_BETWEEN] = of_fixed_range,      [RCC_RANGE_TO_WHOLE] = of_whole_numbers,
    [RCC_RANGE_KEEPS_VALUES] = of_kept_values, [RCC_RANGE_AVERAGES] = of_averages,
};

static rule *const by_op[RCC_OP_COUNT] = {
    /* Those whose row says OWN_RULE. */
    [RCC_OP_MATMUL] = of_matmul,
    [RCC_OP_ATTENTION] = of_attention,
    [RCC_OP_CONV] = of_convolution,
    [RCC_OP_CONV_TRANSPOSE] = of_convolution,
    [RCC_OP_RESIZE] = of_resize,
    [RCC_OP_POW] = of_pow,
    [RCC_OP_WHERE] = of_where,
    [RCC_OP_MOD] = of_mod,
    [RCC_OP_SOFTMAX] = of_softmax,
    [RCC_OP_ARGMAX] = of_argmax,
    [RCC_OP_SCATTER] = of_scatter,
    [RCC_OP_CONCAT] = of_concat,
    [RCC_OP_CAST] = of_cast,
    [RCC_OP_QUANTIZE] = of_quantize,
    [RCC_OP_DEQUANTIZE] = of_dequantize,
    [RCC_OP_RMSNORM] = of_norm,
    [RCC_OP_LAYERNORM] = of_norm,
    [RCC_OP_REDUCE_SUM] = of_sum_or_mean,
    [RCC_OP_REDUCE_MEAN] = of_sum_or_mean,
    [RCC_OP_LENGTH] = of_length,
    [RCC_OP_STATE] = of_state,
    [RCC_OP_UPDATE] = of_state,
    /* Tighter than their row alone allows. */
    [RCC_OP_ADD] = of_rounded,
    [RCC_OP_SUB] = of_rounded,
    [RCC_OP_DIV] = of_rounded,
    [RCC_OP_MAX] = of_exact,
    [RCC_OP_MIN] = of_exact,
    [RCC_OP_NEG] = of_exact,
    [RCC_OP_ABS] = of_exact,
    [RCC_OP_RELU] = of_exact,
    [RCC_OP_RELU6] = of_exact,
    [RCC_OP_CLIP] = of_exact,
    [RCC_OP_MUL] = of_mul,
    [RCC_OP_RESHAPE] = of_reshape,
    [RCC_OP_TRANSPOSE] = of_transpose,
    [RCC_OP_SLICE] = of_slice,
};

static rule *rule_for(enum rcc_op op)
{
    return by_op[op] ? by_op[op] : by_range[rcc_ops[op].range.kind];
}

bool rcc_has_interval_rule(enum rcc_op op)
{
    return rule_for(op) != NULL;
}

static struct bounds of_op(struct rcc_arena *arena, const struct rcc_node *node, const struct bounds *all,
                           const struct rcc_map *states)
{
    struct step s = {.node = node, .all = all, .states = states, .arena = arena};
    if (node->input_count) {
        s.a = operand(&s, 0);
        s.b = operand(&s, node->input_count > 1);
    }
    return rcc_is_offset_product(node) ? anything() : rule_for(node->op)(&s);
}

/* Their last two axes are short, and would make for millions of lines. */
static struct bounds of_filters(struct rcc_arena *arena, struct rcc_map *surveys, const struct rcc_node *node)
{
    struct rcc_constant *matrix = rcc_copy(arena, node->constant, 1, sizeof *matrix);
    matrix->shape =
        rcc_matrix_shape(node->shape.dims[0], rcc_shape_elements(&node->shape) / node->shape.dims[0]);
    struct bounds b = of_constant(node, rcc_survey_constant(arena, surveys, matrix));
    b.filter = b.column = b.row;
    return b;
}

static const bool *find_filters(struct rcc_arena *arena, const struct rcc_graph *graph)
{
    bool *is_filters = RCC_NEW_ARRAY(arena, bool, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (rcc_is_convolution(graph->nodes.items[i]) && graph->nodes.items[i]->inputs[1]->constant)
            is_filters[graph->nodes.items[i]->inputs[1]->id] = true;
    return is_filters;
}

const struct rcc_interval *rcc_find_intervals(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                              struct rcc_range_facts *facts)
{
    struct rcc_arena *arena = &ctx->arena;
    struct bounds *all = RCC_NEW_ARRAY(arena, struct bounds, graph->nodes.count);
    struct rcc_interval *intervals = RCC_NEW_ARRAY(arena, struct rcc_interval, graph->nodes.count);
    const bool *is_filters = find_filters(arena, graph);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        bool is_read =
            node->constant && !is_filters[i] && rcc_shape_elements(&node->shape) &&
            (rcc_shape_elements(&node->shape) <= MOST_SURVEYED_INTEGERS || rcc_dtypes[node->dtype].is_float);
        const struct rcc_survey *survey =
            is_read ? rcc_survey_constant(arena, &facts->surveys, node->constant) : NULL;
        all[i] = settled(node, survey          ? of_constant(node, survey)
                               : is_filters[i] ? of_filters(arena, &facts->surveys, node)
                                               : of_op(arena, node, all, &facts->states));
        intervals[i] = (struct rcc_interval){all[i].low,    all[i].high,      all[i].row,
                                             all[i].column, all[i].is_finite, survey};
    }
    return intervals;
}

/* A state holds zeros and what the updates of any entry point wrote, which are bounded here as if it held
 * anything. */
void rcc_bound_states(struct rcc_ctx *ctx, const struct rcc_named_graph *graphs, size_t graph_count,
                      struct rcc_range_facts *facts)
{
    struct rcc_map states = {0};
    for (const struct rcc_named_graph *entry = graphs; entry < graphs + graph_count; entry++) {
        const struct rcc_interval *intervals = NULL;
        for (size_t i = 0; i < entry->graph->nodes.count; i++) {
            const struct rcc_node *node = entry->graph->nodes.items[i];
            if (node->op != RCC_OP_UPDATE)
                continue;
            intervals = intervals ? intervals : rcc_find_intervals(ctx, entry->graph, facts);
            const struct rcc_interval *written = &intervals[node->inputs[1]->id];
            const char *name = node->inputs[0]->name;
            struct bounds *held = rcc_map_get(&states, name, strlen(name));
            if (!held) {
                held = RCC_NEW(&ctx->arena, struct bounds);
                held->is_finite = true;
                rcc_map_put(&ctx->arena, &states, name, strlen(name), held);
            }
            *held = either(*held, between(written->low, written->high, written->is_finite));
        }
    }
    facts->states = states;
}
