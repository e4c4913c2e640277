/* The small end of range analysis. Rounding errors follow the size of a value's terms, however they cancel,
 * so that size is what fp16 must resolve. A forward pass finds it from the constants and norms that a value
 * comes from. A backward pass then lowers it where a later op magnifies quiet channels or shows them one by
 * one, and raises it where a later sum would drown the digits anyway. */
#include "compiler/curves/extents.h"

#include "compiler/reference/reference.h"
#include "ir/base/fp16.h"

/* Sizes are typical ones, so they keep this far above the subnormals. */
enum { SPARE_BINADES = 2, LEAST_BINADE = -14 + SPARE_BINADES };

/* The sum of two exponents must still give an f32 number. */
enum { LARGEST_EXPONENT = 60 };

struct rcc_exponents rcc_exponents_for(struct rcc_value_extent extent)
{
    double low =
        isnan(extent.most) ? INFINITY : fmax(ceil(log2(extent.most / RCC_F16_MAX)), -LARGEST_EXPONENT);
    double high = fmin(floor(log2(extent.least)) - LEAST_BINADE, LARGEST_EXPONENT);
    if (extent.is_fp16)
        return (struct rcc_exponents){(int)fmin(low, 0), (int)fmax(high, 0)};
    return low <= high ? (struct rcc_exponents){(int)low, (int)high} : (struct rcc_exponents){1, 0};
}

/* Of the terms of a row, as a root mean square. */
struct size {
    double floor; /* of every row */
    double grain; /* of every row that is not exactly zero; infinite if all are */
};

struct node_sizes {
    struct size size;
    const struct rcc_line_sizes *rows, *columns; /* of a constant, or a view of one */
    bool is_sparse;
    double top;       /* the largest value of a row is likely to be no lower than this, if it is negative */
    bool is_exposed;  /* a later op keeps some channels apart from the loud ones */
    double magnified; /* how much more a later op may make of one channel than of a typical one */
};

struct analysis {
    const struct rcc_interval *intervals;
    struct node_sizes *nodes;
    struct rcc_value_extent *extents;
    /* The forward pass runs twice: for typical channels, and then for the quietest, with the first at hand.
     */
    const struct analysis *typical, *quietest;
};

static const struct size unknown;

static double most_of(const struct analysis *a, const struct rcc_node *node)
{
    return rcc_largest_magnitude(&a->intervals[node->id]);
}

static struct size operand_size(const struct analysis *a, const struct rcc_node *node, int index)
{
    return a->nodes[node->inputs[index]->id].size;
}

static struct size times(struct size a, struct size b)
{
    return (struct size){a.floor * b.floor, isinf(a.grain) || isinf(b.grain) ? INFINITY : a.grain * b.grain};
}

static struct size times_number(struct size a, double factor)
{
    return times(a, (struct size){factor, factor ? factor : INFINITY});
}

static struct size plus(struct size a, struct size b)
{
    double floor = fmax(a.floor, b.floor);
    return (struct size){floor, fmax(floor, fmin(a.grain, b.grain))};
}

static struct size either(struct size a, struct size b)
{
    return (struct size){fmin(a.floor, b.floor), fmin(a.grain, b.grain)};
}

static struct size or_zero(struct size a)
{
    return (struct size){0, a.grain};
}

static struct size of_channels(const struct analysis *a, const struct rcc_line_sizes *channels)
{
    double size = a->typical ? channels->quietest : channels->median;
    bool has_floor = a->typical ? channels->zero_share == 0 : channels->zero_share < 0.5;
    return (struct size){has_floor && isfinite(size) ? size : 0, size};
}

/* Beyond what the spare binades allow for. */
static double quietest_over_median(const struct rcc_line_sizes *lines)
{
    if (!lines || isinf(lines->median))
        return 1;
    return lines->zero_share > 0 ? 0 : fmin(1, ldexp(lines->quietest / lines->median, SPARE_BINADES));
}

/* Of the right operand of a matmul: the lines that each meet one channel of the left. */
static const struct rcc_line_sizes *summed_lines(const struct analysis *a, const struct rcc_node *node)
{
    const struct node_sizes *right = &a->nodes[node->inputs[1]->id];
    return node->inputs[1]->shape.rank == 1 ? right->columns : right->rows;
}

/* The share of a product's usual size that is left if only the quietest of those lines counts. One loud line
 * is enough to make every column loud. */
static double quietest_share(const struct analysis *a, const struct rcc_node *node)
{
    const struct rcc_line_sizes *lines = summed_lines(a, node);
    if (!lines)
        return 1;
    struct rcc_line_sizes weighed = *lines;
    weighed.median =
        fmax(lines->median, lines->loudest / sqrt((double)rcc_last_dim(&node->inputs[0]->shape, 1)));
    return quietest_over_median(&weighed);
}

static bool picks_channels(const struct analysis *a, const struct rcc_node *matmul)
{
    return a->nodes[matmul->inputs[1]->id].is_sparse;
}

/* These turn channels into rows, or leave some out. */
static bool parts_channels(const struct rcc_node *node)
{
    int last = node->inputs[0]->shape.rank - 1;
    switch (node->op) {
    case RCC_OP_SLICE:
    case RCC_OP_GATHER:
        return node->attrs.axis == last;
    case RCC_OP_TRANSPOSE:
        return last > 0 && node->attrs.perm[last] != last;
    case RCC_OP_RESHAPE:
        return rcc_last_dim(&node->shape, 1) % rcc_last_dim(&node->inputs[0]->shape, 1) != 0;
    default:
        return false;
    }
}

/* A few quiet channels do not make a row quiet, but each row may be a result of its own. */
static struct size of_constant(const struct analysis *a, const struct node_sizes *node)
{
    struct size size = of_channels(a, node->columns);
    return either(size, (struct size){node->rows->zero_share ? 0 : size.floor, node->rows->quietest});
}

static struct size of_matmul(const struct analysis *a, const struct rcc_node *node)
{
    const struct rcc_node *right = node->inputs[1];
    const struct node_sizes *weights = &a->nodes[right->id];
    struct size column = weights->columns
                             ? of_channels(a, right->shape.rank == 1 ? weights->rows : weights->columns)
                             : weights->size;
    const struct analysis *mixed = picks_channels(a, node) ? a->quietest : a->typical;
    /* All of a row's size may lie in the channel that meets the quietest weights. */
    double gain = sqrt((double)rcc_last_dim(&node->inputs[0]->shape, 1)) * quietest_share(a, node);
    return times(times(operand_size(mixed ? mixed : a, node, 0), column), (struct size){gain, gain});
}

/* A row that is quieter than the root of eps stays quiet. */
static struct size of_norm(const struct analysis *a, const struct rcc_node *node)
{
    struct size x = operand_size(a, node, 0);
    double knee = sqrt(node->attrs.eps);
    if (a->typical && isfinite(x.grain))
        knee = fmax(knee, operand_size(a->typical, node, 0).grain);
    struct size size = {x.floor ? fmin(1, x.floor / knee) : 0, fmin(1, x.grain / knee)};
    if (node->input_count > 1)
        size = times(size, operand_size(a, node, 1));
    return node->input_count > 2 ? plus(size, operand_size(a, node, 2)) : size;
}

static double magnitude_at(const struct rcc_node *node, double x)
{
    return fabs(rcc_reference_scalar(node->op, &node->attrs, x, x));
}

/* For a function whose slope is about 1 at most. Its tails count as zeros only if its operand is known to
 * stay within reach of its middle. */
static struct size of_activation(const struct analysis *a, const struct rcc_node *node)
{
    const struct rcc_interval *range = &a->intervals[node->inputs[0]->id];
    struct size x = operand_size(a, node, 0);
    double at_zero = magnitude_at(node, 0);
    double at_ends = fmax(magnitude_at(node, fmax(range->low, -RCC_F16_MAX)),
                          magnitude_at(node, fmin(range->high, RCC_F16_MAX)));
    if (rcc_ops[node->op].group == RCC_GROUP_CURVE) {
        double lowest = a->typical ? fmax(range->low, -RCC_F16_MAX) : a->nodes[node->inputs[0]->id].top;
        at_ends = lowest < -1 ? fmin(at_ends, magnitude_at(node, lowest)) : at_ends;
    }
    if (at_zero > 0)
        return rcc_largest_magnitude(range) <= RCC_F16_MAX ? (struct size){0, fmin(at_zero, at_ends)}
                                                           : unknown;
    if (isinf(x.grain) || x.grain == 0)
        return or_zero(x);
    return (struct size){0, fmin(at_ends, fmax(magnitude_at(node, x.grain), magnitude_at(node, -x.grain)))};
}

static struct size of_any_operand(const struct analysis *a, const struct rcc_node *node, int first, int end)
{
    struct size size = operand_size(a, node, first);
    for (int i = first + 1; i < end; i++)
        size = either(size, operand_size(a, node, i));
    return size;
}

static bool is_activation(enum rcc_op op)
{
    bool is_steep = op == RCC_OP_EXP || op == RCC_OP_LOG || op == RCC_OP_SQRT || op == RCC_OP_RSQRT ||
                    op == RCC_OP_RECIPROCAL;
    return rcc_ops[op].group == RCC_GROUP_PIECEWISE || (rcc_ops[op].group == RCC_GROUP_CURVE && !is_steep);
}

/* Any op that is not named here has only the size that its interval proves. */
static struct size of_op(const struct analysis *a, const struct rcc_node *node)
{
    if (is_activation(node->op))
        return of_activation(a, node);
    switch (node->op) {
    case RCC_OP_MATMUL:
        return of_matmul(a, node);
    case RCC_OP_ATTENTION:
        return or_zero(operand_size(a, node, 2));
    case RCC_OP_ADD:
    case RCC_OP_SUB:
        return plus(operand_size(a, node, 0), operand_size(a, node, 1));
    case RCC_OP_MUL:
    case RCC_OP_DEQUANTIZE:
        return times(operand_size(a, node, 0), operand_size(a, node, 1));
    case RCC_OP_DIV: {
        double divisor = most_of(a, node->inputs[1]);
        return divisor > 0 && isfinite(divisor) ? times_number(operand_size(a, node, 0), 1 / divisor)
                                                : unknown;
    }
    case RCC_OP_POW: {
        const struct rcc_interval *exponent = &a->intervals[node->inputs[1]->id];
        struct size x = operand_size(a, node, 0);
        return exponent->low == exponent->high && exponent->low > 0
                   ? (struct size){pow(x.floor, exponent->low), pow(x.grain, exponent->low)}
                   : unknown;
    }
    case RCC_OP_RMSNORM:
    case RCC_OP_LAYERNORM:
        return of_norm(a, node);
    case RCC_OP_SOFTMAX: {
        const struct rcc_interval *scores = &a->intervals[node->inputs[0]->id];
        double share =
            (a->typical ? exp(scores->low - scores->high) : 1) / (double)node->shape.dims[node->attrs.axis];
        return (struct size){share, share};
    }
    case RCC_OP_SIN:
        return (struct size){0, fmin(1, operand_size(a, node, 0).grain)};
    case RCC_OP_COS:
    case RCC_OP_FLOOR:
    case RCC_OP_ROUND:
        return (struct size){0, 1};
    case RCC_OP_MAX:
    case RCC_OP_MIN:
    case RCC_OP_CONCAT:
        return of_any_operand(a, node, 0, node->input_count);
    case RCC_OP_WHERE:
        return of_any_operand(a, node, 1, 3);
    case RCC_OP_NEG:
    case RCC_OP_ABS:
    case RCC_OP_CAST:
    case RCC_OP_EXPAND:
    case RCC_OP_REDUCE_SUM:
    case RCC_OP_REDUCE_MEAN:
    case RCC_OP_REDUCE_MAX:
    case RCC_OP_MAX_POOL:
    case RCC_OP_AVG_POOL:
        return operand_size(a, node, 0);
    case RCC_OP_RESHAPE:
    case RCC_OP_TRANSPOSE:
    case RCC_OP_SLICE:
    case RCC_OP_GATHER:
        return operand_size(a->quietest && parts_channels(node) ? a->quietest : a, node, 0);
    default:
        return unknown;
    }
}

/* A product is taken to lie around 0, so only addends move whole rows into a curve's tail. */
static double top_of(const struct analysis *a, const struct rcc_node *node)
{
    if (a->intervals[node->id].survey)
        return a->intervals[node->id].high;
    if (node->op == RCC_OP_ADD)
        return a->nodes[node->inputs[0]->id].top + a->nodes[node->inputs[1]->id].top;
    if (node->op == RCC_OP_SUB && node->inputs[1]->constant)
        return a->nodes[node->inputs[0]->id].top - a->intervals[node->inputs[1]->id].low;
    return rcc_ops[node->op].group == RCC_GROUP_SHAPE ? a->nodes[node->inputs[0]->id].top : 0;
}

static void find_size(struct analysis *a, const struct rcc_node *node)
{
    struct node_sizes *sizes = &a->nodes[node->id];
    const struct rcc_interval *range = &a->intervals[node->id];
    if (range->survey) {
        sizes->rows = &range->survey->rows;
        sizes->columns = &range->survey->columns;
        sizes->is_sparse = range->survey->is_sparse;
    } else if (node->op == RCC_OP_TRANSPOSE || node->op == RCC_OP_RESHAPE || node->op == RCC_OP_SLICE ||
               node->op == RCC_OP_EXPAND) {
        const struct node_sizes *whole = &a->nodes[node->inputs[0]->id];
        int last = node->shape.rank - 1;
        bool swaps = node->op == RCC_OP_TRANSPOSE && last > 0 && node->attrs.perm[last] != last;
        sizes->rows = swaps ? whole->columns : whole->rows;
        sizes->columns = swaps ? whole->rows : whole->columns;
        sizes->is_sparse = whole->is_sparse;
    }
    struct size size = !rcc_dtypes[node->dtype].is_float ? (struct size){0, 1}
                       : sizes->rows                     ? of_constant(a, sizes)
                                                         : of_op(a, node);
    double proved = fmax(0, fmax(range->low, -range->high));
    sizes->size = isfinite(proved) ? (struct size){fmax(size.floor, proved), fmax(size.grain, proved)} : size;
    sizes->top = top_of(a, node);
    sizes->magnified = 1;
}

static double loudest_over_median(const struct rcc_line_sizes *lines)
{
    return lines && isfinite(lines->median) ? lines->loudest / lines->median : 1;
}

/* How much more the node makes of one channel of this operand than of a typical one. */
static double magnification(const struct analysis *a, const struct rcc_node *node, int index)
{
    const struct node_sizes *other = node->input_count > 1 ? &a->nodes[node->inputs[!index]->id] : NULL;
    double later = a->nodes[node->id].magnified;
    switch (node->op) {
    case RCC_OP_MATMUL: /* which mixes the channels on its left, and has those of its weights */
    {
        const struct rcc_line_sizes *lines = summed_lines(a, node);
        if (index)
            return later * loudest_over_median(other->columns);
        return loudest_over_median(lines) / quietest_over_median(lines);
    }
    case RCC_OP_ATTENTION:
        return index == 2 ? later : 1;
    case RCC_OP_MUL:
    case RCC_OP_RMSNORM:
    case RCC_OP_LAYERNORM:
        return later *
               (other && (node->op == RCC_OP_MUL || !index) ? loudest_over_median(other->columns) : 1);
    case RCC_OP_DIV:
        if (index)
            return a->nodes[node->inputs[1]->id].rows
                       ? loudest_over_median(a->nodes[node->inputs[1]->id].columns)
                       : INFINITY;
        return later * (other->columns && isfinite(other->columns->median)
                            ? other->columns->median / other->columns->quietest
                            : 1);
    case RCC_OP_POW:
        return index || a->intervals[node->inputs[1]->id].low >= 1 ? later : INFINITY;
    case RCC_OP_RECIPROCAL:
    case RCC_OP_RSQRT:
    case RCC_OP_SQRT:
    case RCC_OP_LOG:
    case RCC_OP_EQUAL:
    case RCC_OP_LESS:
    case RCC_OP_LESS_EQUAL:
        return INFINITY;
    case RCC_OP_SOFTMAX:
    case RCC_OP_EXP:
        return 1;
    default:
        return later;
    }
}

/* The size below which the operand's digits cannot show in the node, whatever the operand's own size. */
static double drowned_below(const struct analysis *a, const struct rcc_node *node, int index)
{
    double least = a->extents[node->id].least;
    switch (node->op) {
    case RCC_OP_SOFTMAX:
    case RCC_OP_EXP:
    case RCC_OP_SIGMOID:
    case RCC_OP_SOFTPLUS: /* whose relative error is at most their operand's absolute one */
        return 1;
    case RCC_OP_MUL:
        return least / most_of(a, node->inputs[!index]);
    case RCC_OP_MATMUL: {
        const struct rcc_interval *other = &a->intervals[node->inputs[!index]->id];
        return least / (index || node->inputs[1]->shape.rank == 1 ? other->row : other->column);
    }
    case RCC_OP_ATTENTION:
        return index == 2 ? least : 0;
    case RCC_OP_ADD:
    case RCC_OP_SUB:
    case RCC_OP_MAX:
    case RCC_OP_MIN:
    case RCC_OP_NEG:
    case RCC_OP_ABS:
    case RCC_OP_WHERE:
        return least;
    default:
        return is_activation(node->op) || rcc_ops[node->op].group == RCC_GROUP_SHAPE ? least : 0;
    }
}

static bool exposes(const struct analysis *a, const struct rcc_node *node, int index)
{
    if (node->op == RCC_OP_MATMUL && !index)
        return picks_channels(a, node);
    if (node->op == RCC_OP_ATTENTION && index != 2)
        return false;
    return a->nodes[node->id].is_exposed || parts_channels(node);
}

static double own_size(const struct analysis *a, const struct rcc_node *node, int index)
{
    const struct rcc_node *operand = node->inputs[index];
    const struct node_sizes *sizes = &a->nodes[operand->id];
    bool is_weights = node->op == RCC_OP_MATMUL && index == 1 && sizes->columns && operand->shape.rank > 1;
    return is_weights ? of_channels(a, sizes->columns).grain * quietest_share(a, node) : sizes->size.grain;
}

static void pass_back(struct analysis *a, const struct rcc_node *node)
{
    for (int j = 0; j < node->input_count; j++) {
        size_t id = node->inputs[j]->id;
        struct node_sizes *operand = &a->nodes[id];
        double magnified = magnification(a, node, j);
        bool is_exposed = exposes(a, node, j);
        double own =
            fmin(own_size(a, node, j) / magnified, is_exposed ? own_size(a->quietest, node, j) : INFINITY);
        double least = fmax(0, fmax(own, drowned_below(a, node, j)));
        /* A constant has no channel that is quieter than its quietest. */
        if (operand->columns)
            least = fmax(least, fmin(operand->columns->quietest, operand->rows->quietest));
        operand->is_exposed |= is_exposed;
        operand->magnified = fmax(operand->magnified, magnified);
        a->extents[id].least = fmin(a->extents[id].least, least);
    }
}

static bool is_fp16(const struct analysis *a, const struct rcc_node *node)
{
    bool keeps_values =
        node->op == RCC_OP_CAST || (rcc_ops[node->op].group == RCC_GROUP_SHAPE && node->op != RCC_OP_CONCAT);
    return node->dtype == RCC_F16 ||
           (node->dtype == RCC_F32 && keeps_values && a->extents[node->inputs[0]->id].is_fp16);
}

const struct rcc_value_extent *rcc_find_extents(struct rcc_arena *arena, const struct rcc_graph *graph,
                                                const struct rcc_interval *intervals)
{
    struct analysis a = {intervals, RCC_NEW_ARRAY(arena, struct node_sizes, graph->nodes.count),
                         RCC_NEW_ARRAY(arena, struct rcc_value_extent, graph->nodes.count), NULL, NULL};
    struct analysis quietest = {intervals, RCC_NEW_ARRAY(arena, struct node_sizes, graph->nodes.count), NULL,
                                &a, NULL};
    a.quietest = &quietest;
    for (size_t i = 0; i < graph->nodes.count; i++) {
        const struct rcc_node *node = graph->nodes.items[i];
        find_size(&a, node);
        find_size(&quietest, node);
        a.extents[i] = (struct rcc_value_extent){most_of(&a, node), INFINITY, is_fp16(&a, node)};
    }
    for (size_t i = 0; i < graph->outputs.count; i++) {
        size_t id = graph->outputs.items[i].node->id;
        a.extents[id].least = fmin(a.nodes[id].size.grain, quietest.nodes[id].size.grain);
        a.nodes[id].is_exposed = true;
    }
    for (size_t i = graph->nodes.count; i-- > 0;) {
        if (graph->nodes.items[i]->op == RCC_OP_UPDATE) /* a later run may make anything of it */
            a.extents[i].least = 0;
        pass_back(&a, graph->nodes.items[i]);
    }
    return a.extents;
}
