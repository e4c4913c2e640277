#include "compiler/reference/error_scales.h"

#include <stdlib.h>

#include "compiler/reference/evaluate.h"

/* The largest of many sums is about this many times the root of the summed squares of one's terms. So a
 * tensor with no outliers is measured against its largest value throughout. */
#define SPREAD 4

/* A narrower probe would miss the corner of a relu that ordinary rounding crosses. */
#define LEAST_PROBE 0.01

/* Below this, fp16 has a fixed step. */
#define LEAST_PRECISE 0x1p-14

struct rcc_error_scales {
    struct rcc_ctx *ctx;
    size_t count;
    double **by_node;
    size_t *last_user;
    bool *is_curve; /* one table may compute the node */
    const struct rcc_node *latest;
    double probe; /* the share of its scale by which an operand is moved */
};

/* One node's scales in the making. */
struct step {
    const struct rcc_error_scales *scales;
    struct rcc_evaluation e; /* on `operands`, into `out` */
    struct rcc_reference_value *operands;
    const struct rcc_reference_value *values;
    const double *result;
    double *out;
};

static void release(void *object)
{
    struct rcc_error_scales *scales = object;
    for (size_t id = 0; id < scales->count; id++)
        free(scales->by_node[id]);
}

struct rcc_error_scales *rcc_error_scales_new(struct rcc_ctx *ctx, const struct rcc_graph *graph,
                                              double tolerance)
{
    size_t count = graph->nodes.count;
    struct rcc_error_scales *scales = RCC_NEW(&ctx->arena, struct rcc_error_scales);
    *scales = (struct rcc_error_scales){.ctx = ctx,
                                        .count = count,
                                        .by_node = RCC_NEW_ARRAY(&ctx->arena, double *, count),
                                        .last_user = RCC_NEW_ARRAY(&ctx->arena, size_t, count),
                                        .is_curve = RCC_NEW_ARRAY(&ctx->arena, bool, count),
                                        .probe = fmax(tolerance, LEAST_PROBE)};
    for (size_t id = 0; id < count; id++)
        for (int i = 0; i < graph->nodes.items[id]->input_count; i++)
            scales->last_user[graph->nodes.items[id]->inputs[i]->id] = id;
    rcc_defer(&ctx->arena, release, scales);
    return scales;
}

const double *rcc_error_scales_of(const struct rcc_error_scales *scales, const struct rcc_node *node)
{
    return scales->by_node[node->id];
}

static double finite_size(double value)
{
    return isfinite(value) ? fabs(value) : 0;
}

static double *operand_scales(const struct step *s, int operand)
{
    return s->scales->by_node[s->e.node->inputs[operand]->id];
}

static const double *operand_values(const struct step *s, int operand)
{
    return s->values[s->e.node->inputs[operand]->id].reals;
}

static int64_t operand_count(const struct step *s, int operand)
{
    return rcc_shape_elements(&s->e.node->inputs[operand]->shape);
}

/* The array that the evaluation reads in place of the operand's value. NULL after reporting. */
static double *stand_in(struct step *s, int operand)
{
    double **reals = &s->operands[operand].reals;
    if (*reals == operand_values(s, operand))
        *reals = rcc_reference_allocate(s->e.ctx, s->e.node, operand_count(s, operand));
    return *reals;
}

static bool move_with_elements(struct step *s)
{
    for (int i = 0; i < s->e.node->input_count; i++)
        s->operands[i].reals = operand_scales(s, i);
    bool ok = rcc_evaluate_node(&s->e);
    for (int i = 0; i < s->e.node->input_count; i++)
        s->operands[i].reals = NULL;
    return ok;
}

/* The op itself, given squares, sums the squares of its terms. Attention is such a sum of its values. */
static bool sum_terms(struct step *s)
{
    enum { VALUES = 2 };
    for (int i = 0; i < s->e.node->input_count; i++) {
        const double *x = operand_values(s, i), *scales = operand_scales(s, i);
        if (!x || (s->e.node->op == RCC_OP_ATTENTION && i != VALUES))
            continue;
        double *squares = stand_in(s, i);
        if (!squares)
            return false;
        for (int64_t j = 0, count = operand_count(s, i); j < count; j++) {
            double size = fmax(finite_size(x[j]), scales[j] / SPREAD);
            squares[j] = size * size;
        }
    }
    if (!rcc_evaluate_node(&s->e))
        return false;
    for (int64_t i = 0; i < s->e.count; i++)
        s->out[i] = SPREAD * sqrt(finite_size(s->out[i]));
    return true;
}

/* Bit i of `corner` says whether operand i goes up or down. */
static bool move_operands(struct step *s, unsigned corner)
{
    for (int i = 0; i < s->e.node->input_count; i++) {
        const double *x = operand_values(s, i), *scales = operand_scales(s, i);
        double *moved = x ? stand_in(s, i) : NULL;
        if (x && !moved)
            return false;
        double probe = corner >> i & 1 ? s->scales->probe : -s->scales->probe;
        for (int64_t j = 0, count = operand_count(s, i); moved && j < count; j++)
            moved[j] = x[j] + probe * scales[j];
    }
    return true;
}

/* How far the result moves when its operands do. */
static bool follow_operands(struct step *s)
{
    double *moved = s->e.out.reals = rcc_reference_allocate(s->e.ctx, s->e.node, s->e.count);
    bool ok = moved != NULL;
    for (unsigned corner = 0; ok && corner < 1U << s->e.node->input_count; corner++) {
        ok = move_operands(s, corner) && rcc_evaluate_node(&s->e);
        for (int64_t i = 0; ok && i < s->e.count; i++)
            s->out[i] = fmax(s->out[i], finite_size(moved[i] - s->result[i]) / s->scales->probe);
    }
    free(moved);
    return ok;
}

static bool take_row_peaks(struct step *s)
{
    struct rcc_axis_split split = rcc_split_at_axis(&s->e.node->shape, s->e.node->attrs.axis);
    for (int64_t row = 0; row < split.outer * split.inner; row++) {
        int64_t first = rcc_row_start(split, row);
        double peak = 0;
        for (int64_t i = 0; i < split.length; i++)
            peak = fmax(peak, s->result[first + i * split.inner]);
        for (int64_t i = 0; i < split.length; i++)
            s->out[first + i * split.inner] = peak;
    }
    return true;
}

static void normalise_row(struct step *s, int64_t first, int64_t length)
{
    const struct rcc_node *node = s->e.node;
    const double *x = operand_values(s, 0) + first, *scales = operand_scales(s, 0) + first;
    double mean = 0, mean_terms = 0, variance = 0;
    for (int64_t i = 0; node->op == RCC_OP_LAYERNORM && i < length; i++) {
        mean += x[i] / (double)length;
        mean_terms += scales[i] * scales[i];
    }
    for (int64_t i = 0; i < length; i++)
        variance += (x[i] - mean) * (x[i] - mean) / (double)length;
    double mean_scale = sqrt(mean_terms) / (double)length, deviation = sqrt(variance + node->attrs.eps);
    for (int64_t i = 0; i < length; i++) {
        double scale = finite_size((scales[i] + mean_scale) / deviation);
        if (node->input_count > 1)
            scale *= operand_scales(s, 1)[rcc_operand_index(&s->e, 1, first + i)];
        if (node->input_count > 2)
            scale += operand_scales(s, 2)[rcc_operand_index(&s->e, 2, first + i)];
        s->out[first + i] = scale;
    }
}

static bool normalise_rows(struct step *s)
{
    int64_t length = rcc_last_dim(&s->e.node->shape, 1);
    for (int64_t first = 0; first < s->e.count; first += length)
        normalise_row(s, first, length);
    return true;
}

static bool inherit_nothing(struct step *s)
{
    (void)s;
    return true;
}

typedef bool scale_rule(struct step *s);

static scale_rule *rule_for(enum rcc_op op)
{
    if (rcc_op_has(op, RCC_TRAIT_ELEMENTWISE))
        return follow_operands;
    if (rcc_op_has(op, RCC_TRAIT_MOVES | RCC_TRAIT_WRITES_STATE) || op == RCC_OP_SCATTER)
        return move_with_elements;
    if (rcc_op_has(op, RCC_TRAIT_PRODUCT | RCC_TRAIT_WINDOW | RCC_TRAIT_REDUCTION))
        return sum_terms;
    if (rcc_op_has(op, RCC_TRAIT_NORM))
        return normalise_rows;
    if (rcc_op_has(op, RCC_TRAIT_SOURCE) || op == RCC_OP_ARGMAX || op == RCC_OP_TOP_PLACES ||
        op == RCC_OP_SUPPRESS)
        return inherit_nothing;
    return op == RCC_OP_SOFTMAX ? take_row_peaks : NULL;
}

bool rcc_has_error_scale_rule(enum rcc_op op)
{
    return rule_for(op) != NULL;
}

static bool is_curve(const struct rcc_error_scales *scales, const struct rcc_node *node)
{
    bool extends_curve = rcc_op_has(node->op, RCC_TRAIT_ARITHMETIC | RCC_TRAIT_PIECEWISE);
    for (int i = 0; i < node->input_count; i++) {
        const struct rcc_node *operand = node->inputs[i];
        extends_curve &=
            scales->is_curve[operand->id] || (operand->constant && rcc_shape_elements(&operand->shape) == 1);
    }
    return rcc_op_has(node->op, RCC_TRAIT_CURVE) || extends_curve;
}

/* A curve bends at about 1 and its table errs in proportion to that, also in a tail that is almost 0. Other
 * results lose their precision among fp16's subnormals. */
static double least_scale(const struct step *s, double peak)
{
    const struct rcc_node *node = s->e.node;
    if (s->scales->is_curve[node->id])
        return 1;
    if (node->dtype == RCC_F16)
        return LEAST_PRECISE;
    return rcc_op_has(node->op, RCC_TRAIT_MOVES) ? 0 : LEAST_PRECISE * fmin(peak, 1);
}

static void bound(const struct step *s)
{
    double peak = 0;
    for (int64_t i = 0; i < s->e.count; i++)
        peak = fmax(peak, finite_size(s->result[i]));
    double least = least_scale(s, peak);
    for (int64_t i = 0; i < s->e.count; i++)
        s->out[i] = fmin(peak, fmax(fmax(least, s->out[i]), finite_size(s->result[i])));
}

static void drop_spent_operands(struct rcc_error_scales *scales, const struct rcc_node *node)
{
    for (int i = 0; node && i < node->input_count; i++) {
        size_t id = node->inputs[i]->id;
        if (scales->last_user[id] == node->id) {
            free(scales->by_node[id]);
            scales->by_node[id] = NULL;
        }
    }
}

bool rcc_error_scales_add(struct rcc_error_scales *scales, const struct rcc_node *node,
                          const struct rcc_reference_value *values)
{
    if (!rcc_has_error_scale_rule(node->op))
        return rcc_report_missing_rule(scales->ctx, node, "rule for its error scales");
    drop_spent_operands(scales, scales->latest);
    scales->latest = node;
    scales->is_curve[node->id] = is_curve(scales, node);
    if (!values[node->id].reals)
        return true;
    int64_t count = rcc_shape_elements(&node->shape);
    double *out = scales->by_node[node->id] = rcc_reference_allocate(scales->ctx, node, count);
    struct rcc_reference_value *operands =
        RCC_NEW_ARRAY(&scales->ctx->arena, struct rcc_reference_value, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = values[node->inputs[i]->id];
    struct step s = {scales,
                     {scales->ctx, node, operands, {.reals = out}, count},
                     operands,
                     values,
                     values[node->id].reals,
                     out};
    bool ok = out && rule_for(node->op)(&s);
    for (int i = 0; i < node->input_count; i++)
        if (operands[i].reals != operand_values(&s, i))
            free(operands[i].reals);
    if (ok)
        bound(&s);
    return ok;
}
