/* The small end of range analysis. Rounding errors follow the size of a value's terms, however they cancel,
 * so that size is what fp16 must resolve. A forward pass finds it from the constants and norms that a value
 * comes from. A backward pass then lowers it where a later op magnifies quiet channels or shows them one by
 * one, and raises it where a later sum would drown the digits anyway. */
#include "compiler/curves/extents.h"

#include "compiler/curves/row_quantised.h"
#include "ir/base/fp16.h"
#include "ir/graph/axes.h"
#include "ir/graph/scalars.h"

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
    if (node->op == RCC_OP_SLICE || node->op == RCC_OP_GATHER)
        return node->attrs.axis == last;
    if (node->op == RCC_OP_TRANSPOSE)
        return last > 0 && node->attrs.perm[last] != last;
    return node->op == RCC_OP_RESHAPE &&
           rcc_last_dim(&node->shape, 1) % rcc_last_dim(&node->inputs[0]->shape, 1) != 0;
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
    return fabs(rcc_scalars[node->op].real(&node->attrs, x, x));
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
    if (rcc_op_has(node->op, RCC_TRAIT_CURVE)) {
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

/* Such a value has only the size that its interval proves. */
static struct size of_nothing_known(const struct analysis *a, const struct rcc_node *node)
{
    (void)a;
    (void)node;
    return unknown;
}

static struct size of_first(const struct analysis *a, const struct rcc_node *node)
{
    return operand_size(a, node, 0);
}

static struct size of_any(const struct analysis *a, const struct rcc_node *node)
{
    return of_any_operand(a, node, 0, node->input_count);
}

/* Rows of filler that are cleared behind a norm are no results, so they need no digits. */
static struct size of_where(const struct analysis *a, const struct rcc_node *node)
{
    const struct rcc_node *mask = node->inputs[0];
    bool clears_rows = rcc_op_has(node->inputs[1]->op, RCC_TRAIT_NORM) && most_of(a, node->inputs[2]) == 0 &&
                       rcc_last_dim(&mask->shape, 1) == 1 && rcc_reads_length(mask);
    return of_any_operand(a, node, 1, clears_rows ? 2 : 3);
}

static struct size of_picked(const struct analysis *a, const struct rcc_node *node)
{
    return operand_size(a->quietest && parts_channels(node) ? a->quietest : a, node, 0);
}

static struct size of_attention(const struct analysis *a, const struct rcc_node *node)
{
    return or_zero(operand_size(a, node, 2));
}

static struct size of_sum(const struct analysis *a, const struct rcc_node *node)
{
    return plus(operand_size(a, node, 0), operand_size(a, node, 1));
}

/* A column of int8 weights is no shorter than its largest. Rounding to int8 has mixed loud channels' errors
 * into the quiet ones, so only a typical one counts. */
static struct size of_product(const struct analysis *a, const struct rcc_node *node)
{
    struct rcc_row_quantised product;
    if (rcc_is_row_quantised(node, &product))
        return times_number(times((a->typical ? a->typical : a)->nodes[product.x->id].size,
                                  a->nodes[product.scales->id].size),
                            most_of(a, product.weights));
    return times(operand_size(a, node, 0), operand_size(a, node, 1));
}

static struct size of_quotient(const struct analysis *a, const struct rcc_node *node)
{
    double divisor = most_of(a, node->inputs[1]);
    return divisor > 0 && isfinite(divisor) ? times_number(operand_size(a, node, 0), 1 / divisor) : unknown;
}

static struct size of_power(const struct analysis *a, const struct rcc_node *node)
{
    const struct rcc_interval *exponent = &a->intervals[node->inputs[1]->id];
    struct size x = operand_size(a, node, 0);
    return exponent->low == exponent->high && exponent->low > 0
               ? (struct size){pow(x.floor, exponent->low), pow(x.grain, exponent->low)}
               : unknown;
}

static struct size of_softmax(const struct analysis *a, const struct rcc_node *node)
{
    const struct rcc_interval *scores = &a->intervals[node->inputs[0]->id];
    double share =
        (a->typical ? exp(scores->low - scores->high) : 1) / (double)node->shape.dims[node->attrs.axis];
    return (struct size){share, share};
}

static struct size of_sine(const struct analysis *a, const struct rcc_node *node)
{
    return (struct size){0, fmin(1, operand_size(a, node, 0).grain)};
}

static struct size of_units(const struct analysis *a, const struct rcc_node *node)
{
    (void)a;
    (void)node;
    return (struct size){0, 1};
}

static double loudest_over_median(const struct rcc_line_sizes *lines)
{
    return lines && isfinite(lines->median) ? lines->loudest / lines->median : 1;
}

static double as_later(const struct analysis *a, const struct rcc_node *node, int index)
{
    (void)index;
    return a->nodes[node->id].magnified;
}

static double evenly(const struct analysis *a, const struct rcc_node *node, int index)
{
    (void)a;
    (void)node;
    (void)index;
    return 1;
}

static double without_bound(const struct analysis *a, const struct rcc_node *node, int index)
{
    (void)a;
    (void)node;
    (void)index;
    return INFINITY;
}

/* It mixes the channels on its left, and has those of its weights. */
static double by_matmul(const struct analysis *a, const struct rcc_node *node, int index)
{
    const struct rcc_line_sizes *lines = summed_lines(a, node);
    if (index)
        return as_later(a, node, index) * loudest_over_median(a->nodes[node->inputs[0]->id].columns);
    return loudest_over_median(lines) / quietest_over_median(lines);
}

static double by_attention(const struct analysis *a, const struct rcc_node *node, int index)
{
    return index == 2 ? as_later(a, node, index) : 1;
}

static double by_factor(const struct analysis *a, const struct rcc_node *node, int index)
{
    return as_later(a, node, index) * loudest_over_median(a->nodes[node->inputs[!index]->id].columns);
}

static double by_norm(const struct analysis *a, const struct rcc_node *node, int index)
{
    return node->input_count > 1 && !index ? by_factor(a, node, index) : as_later(a, node, index);
}

static double by_quotient(const struct analysis *a, const struct rcc_node *node, int index)
{
    const struct node_sizes *divisor = &a->nodes[node->inputs[1]->id];
    const struct rcc_line_sizes *columns = divisor->columns;
    if (index)
        return divisor->rows ? loudest_over_median(columns) : INFINITY;
    return as_later(a, node, index) *
           (columns && isfinite(columns->median) ? columns->median / columns->quietest : 1);
}

static double by_power(const struct analysis *a, const struct rcc_node *node, int index)
{
    return index || a->intervals[node->inputs[1]->id].low >= 1 ? as_later(a, node, index) : INFINITY;
}

static double never(const struct analysis *a, const struct rcc_node *node, int index)
{
    (void)a;
    (void)node;
    (void)index;
    return 0;
}

/* For an op whose relative error is at most its operand's absolute one. */
static double below_one(const struct analysis *a, const struct rcc_node *node, int index)
{
    (void)a;
    (void)node;
    (void)index;
    return 1;
}

static double below_result(const struct analysis *a, const struct rcc_node *node, int index)
{
    (void)index;
    return a->extents[node->id].least;
}

static double below_product(const struct analysis *a, const struct rcc_node *node, int index)
{
    return a->extents[node->id].least / most_of(a, node->inputs[!index]);
}

static double below_matmul(const struct analysis *a, const struct rcc_node *node, int index)
{
    const struct rcc_interval *other = &a->intervals[node->inputs[!index]->id];
    return a->extents[node->id].least /
           (index || node->inputs[1]->shape.rank == 1 ? other->row : other->column);
}

static double below_attention(const struct analysis *a, const struct rcc_node *node, int index)
{
    return index == 2 ? a->extents[node->id].least : 0;
}

struct rule {
    struct size (*size)(const struct analysis *a, const struct rcc_node *node);
    /* How much more the node makes of one channel of this operand than of a typical one. */
    double (*magnifies)(const struct analysis *a, const struct rcc_node *node, int index);
    /* The size below which the operand's digits cannot show in the node, whatever the operand's own size. */
    double (*drowns)(const struct analysis *a, const struct rcc_node *node, int index);
};

static const struct rule by_op[RCC_OP_COUNT] = {
    [RCC_OP_INPUT] = {of_nothing_known, as_later, never},
    [RCC_OP_CONSTANT] = {of_nothing_known, as_later, never},
    [RCC_OP_LENGTH] = {of_nothing_known, as_later, never},
    [RCC_OP_STATE] = {of_nothing_known, as_later, never},
    [RCC_OP_UPDATE] = {of_nothing_known, as_later, never},
    [RCC_OP_MATMUL] = {of_matmul, by_matmul, below_matmul},
    [RCC_OP_ATTENTION] = {of_attention, by_attention, below_attention},
    [RCC_OP_ADD] = {of_sum, as_later, below_result},
    [RCC_OP_SUB] = {of_sum, as_later, below_result},
    [RCC_OP_MUL] = {of_product, by_factor, below_product},
    [RCC_OP_DIV] = {of_quotient, by_quotient, never},
    [RCC_OP_MAX] = {of_any, as_later, below_result},
    [RCC_OP_MIN] = {of_any, as_later, below_result},
    [RCC_OP_NEG] = {of_first, as_later, below_result},
    [RCC_OP_ABS] = {of_first, as_later, below_result},
    [RCC_OP_POW] = {of_power, by_power, never},
    [RCC_OP_WHERE] = {of_where, as_later, below_result},
    [RCC_OP_ISNAN] = {of_nothing_known, as_later, never},
    [RCC_OP_NOT] = {of_nothing_known, as_later, never},
    [RCC_OP_AND] = {of_nothing_known, as_later, never},
    [RCC_OP_OR] = {of_nothing_known, as_later, never},
    [RCC_OP_MOD] = {of_nothing_known, as_later, never},
    [RCC_OP_WORD] = {of_nothing_known, as_later, never},
    [RCC_OP_FLOOR] = {of_units, as_later, never},
    [RCC_OP_ROUND] = {of_units, as_later, never},
    [RCC_OP_COS] = {of_units, as_later, never},
    [RCC_OP_SIN] = {of_sine, as_later, never},
    [RCC_OP_SIGMOID] = {of_activation, as_later, below_one},
    [RCC_OP_SOFTPLUS] = {of_activation, as_later, below_one},
    [RCC_OP_EXP] = {of_nothing_known, evenly, below_one},
    [RCC_OP_SOFTMAX] = {of_softmax, evenly, below_one},
    [RCC_OP_RMSNORM] = {of_norm, by_norm, never},
    [RCC_OP_LAYERNORM] = {of_norm, by_norm, never},
    [RCC_OP_REDUCE_SUM] = {of_first, as_later, never},
    [RCC_OP_REDUCE_MEAN] = {of_first, as_later, never},
    [RCC_OP_REDUCE_MAX] = {of_first, as_later, never},
    [RCC_OP_ARGMAX] = {of_nothing_known, as_later, never},
    [RCC_OP_TOP_PLACES] = {of_nothing_known, as_later, never},
    [RCC_OP_SUPPRESS] = {of_nothing_known, as_later, never},
    [RCC_OP_SCATTER] = {of_nothing_known, as_later, never},
    [RCC_OP_CELL] = {of_nothing_known, as_later, never},
    [RCC_OP_RESHAPE] = {of_picked, as_later, below_result},
    [RCC_OP_TRANSPOSE] = {of_picked, as_later, below_result},
    [RCC_OP_SLICE] = {of_picked, as_later, below_result},
    [RCC_OP_GATHER] = {of_picked, as_later, below_result},
    [RCC_OP_EXPAND] = {of_first, as_later, below_result},
    [RCC_OP_CONCAT] = {of_any, as_later, below_result},
    [RCC_OP_CAST] = {of_first, as_later, never},
    [RCC_OP_QUANTIZE] = {of_nothing_known, as_later, never},
    [RCC_OP_REQUANTIZE] = {of_nothing_known, as_later, never},
    [RCC_OP_INT_ADD] = {of_nothing_known, as_later, never},
    [RCC_OP_INT_MUL] = {of_nothing_known, as_later, never},
    [RCC_OP_DEQUANTIZE] = {of_product, as_later, never},
    [RCC_OP_MAX_POOL] = {of_first, as_later, never},
    [RCC_OP_AVG_POOL] = {of_first, as_later, never},
    [RCC_OP_RESIZE] = {of_first, as_later, never},
    [RCC_OP_CONV] = {of_nothing_known, as_later, never},
    [RCC_OP_CONV_TRANSPOSE] = {of_nothing_known, as_later, never},
};

/* An elementwise op with no slot follows its traits. Unless it is gentle, it is given every digit. */
static const struct rule *rule_for(enum rcc_op op)
{
    static const struct rule gentle = {of_activation, as_later, below_result};
    static const struct rule any_function = {of_nothing_known, without_bound, never};
    if (by_op[op].size)
        return &by_op[op];
    if (rcc_op_has(op, RCC_TRAIT_GENTLE))
        return &gentle;
    return rcc_op_has(op, RCC_TRAIT_ELEMENTWISE) ? &any_function : NULL;
}

bool rcc_has_extent_rule(enum rcc_op op)
{
    return rule_for(op) != NULL;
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
    return rcc_op_has(node->op, RCC_TRAIT_MOVES) ? a->nodes[node->inputs[0]->id].top : 0;
}

static void find_size(struct analysis *a, const struct rcc_node *node)
{
    struct node_sizes *sizes = &a->nodes[node->id];
    const struct rcc_interval *range = &a->intervals[node->id];
    if (range->survey) {
        sizes->rows = &range->survey->rows;
        sizes->columns = &range->survey->columns;
        sizes->is_sparse = range->survey->is_sparse;
    } else if (rcc_is_view(node)) {
        const struct node_sizes *whole = &a->nodes[node->inputs[0]->id];
        int last = node->shape.rank - 1;
        bool swaps = node->op == RCC_OP_TRANSPOSE && last > 0 && node->attrs.perm[last] != last;
        sizes->rows = swaps ? whole->columns : whole->rows;
        sizes->columns = swaps ? whole->rows : whole->columns;
        sizes->is_sparse = whole->is_sparse;
    }
    struct size size = !rcc_dtypes[node->dtype].is_float ? (struct size){0, 1}
                       : sizes->rows                     ? of_constant(a, sizes)
                                                         : rule_for(node->op)->size(a, node);
    double proved = fmax(0, fmax(range->low, -range->high));
    sizes->size = isfinite(proved) ? (struct size){fmax(size.floor, proved), fmax(size.grain, proved)} : size;
    sizes->top = top_of(a, node);
    sizes->magnified = 1;
}

/* A row's step comes from its largest term, whatever is later made of single channels. */
static bool is_row_step(const struct rcc_node *node, int index)
{
    struct rcc_row_quantised product;
    return index == 1 && rcc_is_row_quantised(node, &product);
}

static bool exposes(const struct analysis *a, const struct rcc_node *node, int index)
{
    if (node->op == RCC_OP_MATMUL && !index)
        return picks_channels(a, node);
    if ((node->op == RCC_OP_ATTENTION && index != 2) || is_row_step(node, index))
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
        double magnified = is_row_step(node, j) ? 1 : rule_for(node->op)->magnifies(a, node, j);
        bool is_exposed = exposes(a, node, j);
        double own =
            fmin(own_size(a, node, j) / magnified, is_exposed ? own_size(a->quietest, node, j) : INFINITY);
        double least = fmax(0, fmax(own, rule_for(node->op)->drowns(a, node, j)));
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
        node->op == RCC_OP_CAST || (rcc_op_has(node->op, RCC_TRAIT_MOVES) && node->op != RCC_OP_CONCAT);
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
