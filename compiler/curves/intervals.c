#include "compiler/curves/intervals.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "compiler/curves/curve_design.h"
#include "compiler/reference/reference.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"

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
};

static struct bounds between(double low, double high, bool is_finite)
{
    return (struct bounds){low, high, INFINITY, INFINITY, is_finite, false, 0};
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
                       survey->is_finite, false,        survey->length};
    /* Reading as floats rounds large integers. */
    return rcc_dtypes[node->dtype].is_float || magnitude(b) < 0x1p24 ? b : widened(b, ROUNDING, 0);
}

/* Where an infinity gives no result, as in 0 times it, the largest numbers stand in for it. */
static double limit_of(enum rcc_op op, const struct rcc_attrs *attrs, double a, double b)
{
    double value = rcc_reference_scalar(op, attrs, a, b), huge = 1e100;
    return isnan(value)
               ? rcc_reference_scalar(op, attrs, fmin(fmax(a, -huge), huge), fmin(fmax(b, -huge), huge))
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

/* Near enough to the lowest point that the table's margin covers the rest. */
static double turn_of(enum rcc_op op)
{
    switch (op) {
    case RCC_OP_SILU:
        return -1.2785;
    case RCC_OP_GELU:
        return -0.752;
    case RCC_OP_MISH:
        return -1.1924;
    case RCC_OP_HARDSWISH:
        return -1.5;
    default:
        return 0;
    }
}

static bool spans_zero(struct bounds b)
{
    return b.low <= 0 && b.high >= 0;
}

static bool is_monotonic(const struct rcc_node *node, struct bounds a, struct bounds b)
{
    switch (node->op) {
    case RCC_OP_DIV:
    case RCC_OP_QUANTIZE:
        return !spans_zero(b);
    case RCC_OP_RECIPROCAL:
    case RCC_OP_RSQRT:
        return !spans_zero(a);
    case RCC_OP_POW:
        return a.low > 0 || (b.low == b.high && b.low > 0 && b.low == floor(b.low));
    default:
        return true;
    }
}

static struct bounds of_elementwise(const struct rcc_node *node, struct bounds a, struct bounds b)
{
    enum rcc_op op = node->op == RCC_OP_QUANTIZE     ? RCC_OP_DIV
                     : node->op == RCC_OP_DEQUANTIZE ? RCC_OP_MUL
                                                     : node->op;
    if (!is_monotonic(node, a, b))
        return anything();
    struct bounds r = at_corners(op, &node->attrs, a, b, turn_of(op));
    if (op == RCC_OP_MUL && node->inputs[0] == node->inputs[1])
        r.low = fmax(r.low, 0);
    if (op == RCC_OP_SQRT || op == RCC_OP_RSQRT || op == RCC_OP_LOG)
        r.is_finite &= a.low >= 0;
    if (rcc_ops[op].group == RCC_GROUP_CURVE || op == RCC_OP_POW || op == RCC_OP_LEAKY_RELU ||
        a.may_end_table || b.may_end_table) {
        r = widened(r, RCC_CURVE_TOLERANCE + ARITHMETIC_ERROR, 1);
        r.may_end_table = true;
        return r;
    }
    bool rounds = op == RCC_OP_ADD || op == RCC_OP_SUB || op == RCC_OP_MUL || op == RCC_OP_DIV;
    return rounds ? widened(r, ARITHMETIC_ERROR, 0) : r;
}

/* The length of the operand's rows once they are broadcast to the node's. */
static double row_as_operand(const struct rcc_node *node, const struct bounds *all, int index)
{
    const struct rcc_node *input = node->inputs[index];
    return all[input->id].row *
           sqrt((double)rcc_last_dim(&node->shape, 1) / (double)rcc_last_dim(&input->shape, 1));
}

/* A normalised row has a length of at most the root of its count, whatever went in. */
static struct bounds of_norm(const struct rcc_node *node, const struct bounds *all)
{
    double row = sqrt((double)rcc_last_dim(&node->shape, 1)) * (1 + ARITHMETIC_ERROR);
    if (node->input_count > 1)
        row *= magnitude(all[node->inputs[1]->id]);
    struct bounds r = between(-row, row, node->attrs.eps > 0);
    if (node->input_count > 2) {
        r = at_corners(RCC_OP_ADD, &node->attrs, r, all[node->inputs[2]->id], 0);
        row += row_as_operand(node, all, 2);
    }
    for (int i = 0; i < node->input_count; i++)
        r.is_finite &= all[node->inputs[i]->id].is_finite;
    r.row = row;
    return r;
}

/* By the Cauchy-Schwarz inequality, which holds for each partial sum too. */
static struct bounds of_matmul(const struct rcc_node *node, struct bounds a, struct bounds b)
{
    double most = a.row * (node->inputs[1]->shape.rank == 1 ? b.row : b.column);
    struct bounds r = as_sum(node, between(-most, most, a.is_finite && b.is_finite),
                             rcc_last_dim(&node->inputs[0]->shape, 1));
    if (b.whole > 0 && most > 0 && node->inputs[1]->shape.rank > 1)
        r.row = a.row * b.whole * (r.high / most);
    return r;
}

static struct bounds of_reduction(const struct rcc_node *node, struct bounds a)
{
    int64_t terms = node->inputs[0]->shape.dims[node->attrs.axis];
    double count = node->op == RCC_OP_REDUCE_SUM ? (double)terms : 1;
    struct bounds r = as_sum(node, between(a.low * count, a.high * count, a.is_finite), terms);
    r.low = a.low >= 0 ? fmax(r.low, 0) : r.low;
    return r;
}

static struct bounds of_shape_op(const struct rcc_node *node, const struct bounds *all)
{
    struct bounds a = all[node->inputs[0]->id], r = between(a.low, a.high, a.is_finite);
    int last = node->shape.rank - 1;
    for (int i = 1; node->op == RCC_OP_CONCAT && i < node->input_count; i++)
        r = either(r, all[node->inputs[i]->id]);
    if (node->op == RCC_OP_RESHAPE || node->op == RCC_OP_TRANSPOSE)
        r.whole = a.whole;
    if (node->op == RCC_OP_SLICE)
        r = a;
    if (node->op == RCC_OP_RESHAPE &&
        rcc_last_dim(&node->inputs[0]->shape, 1) % rcc_last_dim(&node->shape, 1) == 0)
        r.row = a.row;
    if (node->op == RCC_OP_TRANSPOSE && last > 0) {
        const int *perm = node->attrs.perm;
        r.row = perm[last] == last ? a.row : perm[last] == last - 1 ? a.column : INFINITY;
        r.column = perm[last - 1] == last ? a.row : perm[last - 1] == last - 1 ? a.column : INFINITY;
    }
    return r;
}

static struct bounds of_state(const struct rcc_node *state, const struct rcc_map *states)
{
    const struct bounds *known = rcc_map_get(states, state->name, strlen(state->name));
    return known ? *known : anything();
}

static struct bounds of_op(const struct rcc_node *node, const struct bounds *all,
                           const struct rcc_map *states)
{
    if (node->op == RCC_OP_STATE || node->op == RCC_OP_UPDATE)
        return of_state(node->op == RCC_OP_STATE ? node : node->inputs[0], states);
    if (rcc_ops[node->op].group == RCC_GROUP_SOURCE)
        return anything();
    if (rcc_ops[node->op].group == RCC_GROUP_SHAPE)
        return of_shape_op(node, all);
    if (rcc_ops[node->op].group == RCC_GROUP_LOGIC)
        return between(0, 1, true);
    struct bounds a = all[node->inputs[0]->id], b = node->input_count > 1 ? all[node->inputs[1]->id] : a;
    switch (node->op) {
    case RCC_OP_MATMUL:
        return of_matmul(node, a, b);
    case RCC_OP_ATTENTION: {
        struct bounds v = including(all[node->inputs[2]->id], 0);
        v.is_finite = false; /* scores may overflow */
        return as_sum(node, widened(v, AVERAGING_ERROR, 0), rcc_last_dim(&node->inputs[2]->shape, 2));
    }
    case RCC_OP_WHERE:
        return either(b, all[node->inputs[2]->id]);
    case RCC_OP_FLOOR:
    case RCC_OP_ROUND:
        return between(floor(a.low), ceil(a.high), a.is_finite);
    case RCC_OP_MOD:
        return between(fmin(b.low, 0), fmax(b.high, 0), a.is_finite && b.is_finite && !spans_zero(b));
    case RCC_OP_WORD:
        return anything();
    case RCC_OP_SIN:
    case RCC_OP_COS:
        return between(-1, 1, a.is_finite);
    case RCC_OP_ARGMAX:
        return between(0, (double)node->inputs[0]->shape.dims[node->attrs.axis] - 1, true);
    case RCC_OP_SOFTMAX:
        return between(0, 1 + AVERAGING_ERROR, a.is_finite);
    case RCC_OP_RMSNORM:
    case RCC_OP_LAYERNORM:
        return of_norm(node, all);
    case RCC_OP_REDUCE_SUM:
    case RCC_OP_REDUCE_MEAN:
        return of_reduction(node, a);
    case RCC_OP_REDUCE_MAX:
    case RCC_OP_MAX_POOL:
        return either(a, a);
    case RCC_OP_AVG_POOL:
        return widened(including(a, 0), AVERAGING_ERROR, 0);
    case RCC_OP_CAST:
        a.whole = 0;
        return node->dtype == RCC_BOOL ? anything() : a;
    case RCC_OP_MUL: {
        struct bounds r = of_elementwise(node, a, b);
        r.row =
            fmin(row_as_operand(node, all, 0) * magnitude(b), row_as_operand(node, all, 1) * magnitude(a));
        return r;
    }
    default:
        return of_elementwise(node, a, b);
    }
}

const struct rcc_interval *rcc_find_intervals(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                              struct rcc_range_facts *facts)
{
    struct rcc_arena *arena = &ctx->arena;
    struct bounds *all = RCC_NEW_ARRAY(arena, struct bounds, graph->nodes.count);
    struct rcc_interval *intervals = RCC_NEW_ARRAY(arena, struct rcc_interval, graph->nodes.count);
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        bool is_read = node->constant && (rcc_shape_elements(&node->shape) <= MOST_SURVEYED_INTEGERS ||
                                          rcc_dtypes[node->dtype].is_float);
        const struct rcc_survey *survey =
            is_read ? rcc_survey_constant(arena, &facts->surveys, node->constant) : NULL;
        all[i] = settled(node, survey ? of_constant(node, survey) : of_op(node, all, &facts->states));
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
