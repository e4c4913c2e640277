/* Carries the factors of a scale through views and into weights, without holding a weight in memory. */
#include <math.h>

#include "compiler/rewrite/simplify_rules.h"
#include "ir/base/fp16.h"
#include "ir/base/numbers.h"

enum { MOST_VIEWS = 8, MOST_SCALINGS = 8, CHUNK = 1024 };

struct rcc_factors rcc_unit_factors(void)
{
    static const double one = 1;
    return (struct rcc_factors){&one, 1, 1};
}

static int64_t stride_of(const struct rcc_shape *shape, int axis)
{
    int64_t stride = 1;
    for (int d = axis + 1; d < shape->rank; d++)
        stride *= shape->dims[d];
    return stride;
}

/* -1 if the factors do not follow exactly one axis. */
static int axis_of(const struct rcc_factors *factors, const struct rcc_shape *shape)
{
    for (int d = 0; d < shape->rank; d++)
        if (shape->dims[d] == factors->count && stride_of(shape, d) == factors->stride)
            return d;
    return -1;
}

int rcc_scaled_operand(const struct rcc_rewrite *r, const struct rcc_node *old)
{
    int places = old->op == RCC_OP_MUL ? 2 : old->op == RCC_OP_DIV;
    for (int i = 0; i < places && rcc_dtypes[old->dtype].is_float; i++) {
        const struct rcc_constant *by = rcc_known_value(r, old->inputs[1 - i]);
        if (!by || !rcc_shape_equal(&old->inputs[i]->shape, &old->shape))
            continue;
        struct rcc_magnitudes m = rcc_magnitudes_of(by);
        if (m.all_finite && !(m.has_zero && old->op == RCC_OP_DIV))
            return i;
    }
    return -1;
}

bool rcc_factors_include(struct rcc_rewrite *r, const struct rcc_node *scale, struct rcc_factors *factors)
{
    const struct rcc_constant *by = rcc_known_value(r, scale->inputs[1 - rcc_scaled_operand(r, scale)]);
    int64_t count = rcc_shape_elements(&by->shape);
    struct rcc_factors joint = *factors;
    if (count > 1) {
        int axis = 0;
        while (by->shape.dims[axis] == 1)
            axis++;
        joint.count = count;
        joint.stride = stride_of(&scale->shape, axis + scale->shape.rank - by->shape.rank);
        if (by->shape.dims[axis] != count ||
            (factors->count > 1 && (factors->count != count || factors->stride != joint.stride)))
            return false;
    }
    double *values = RCC_NEW_ARRAY(&r->ctx->arena, double, joint.count);
    for (int64_t i = 0; i < joint.count; i++) {
        float own;
        rcc_constant_read_floats(by, i % count, 1, 1, &own);
        double so_far = factors->values[i % factors->count];
        values[i] = scale->op == RCC_OP_DIV ? so_far / own : so_far * own;
    }
    joint.values = values;
    *factors = joint;
    return true;
}

bool rcc_factors_before_view(const struct rcc_node *view, struct rcc_factors *factors)
{
    if (factors->count == 1 || view->op == RCC_OP_RESHAPE)
        return true;
    int axis = axis_of(factors, &view->shape);
    if (axis < 0 || (view->op == RCC_OP_SLICE && axis == view->attrs.axis))
        return false;
    factors->stride =
        stride_of(&view->inputs[0]->shape, view->op == RCC_OP_SLICE ? axis : view->attrs.perm[axis]);
    return true;
}

struct rcc_constant *rcc_factors_constant(struct rcc_arena *arena, struct rcc_factors factors,
                                          const struct rcc_shape *shape)
{
    int axis = factors.count == 1 ? shape->rank : axis_of(&factors, shape);
    if (axis < 0)
        return NULL;
    float *values = RCC_NEW_ARRAY(arena, float, factors.count);
    for (int64_t i = 0; i < factors.count; i++)
        values[i] = (float)factors.values[i];
    struct rcc_tensor tensor = {RCC_F32, {.rank = shape->rank - axis}, values};
    for (int d = 0; d < tensor.shape.rank; d++)
        tensor.shape.dims[d] = d ? 1 : factors.count;
    return rcc_constant_of_tensor(arena, &tensor);
}

/* The largest magnitudes in one row or column of a weight. */
struct line {
    float before, after;
};

/* Subnormals are rounded by up to 2^-25, which is no worse than the rounding of a value of 2^-14. */
static bool line_survives(struct line line)
{
    return line.after <= RCC_F16_MAX &&
           (line.after >= 2 * RCC_F16_LEAST_NORMAL || line.after >= line.before || line.after == 0);
}

static void widen_line(struct line *line, float before, float after)
{
    line->before = before > line->before ? before : line->before;
    line->after = after > line->after ? after : line->after;
}

/* Each row and column is judged alone, since a small one may meet large activations or be a result itself. */
bool rcc_survives_fp16(struct rcc_arena *arena, const struct rcc_constant *source, struct rcc_factors factors)
{
    const struct rcc_constant *exact = rcc_constant_scaled(arena, source, factors, RCC_F32);
    int64_t width = source->shape.rank > 1 ? source->shape.dims[source->shape.rank - 1] : 1;
    int64_t elements = rcc_shape_elements(&source->shape), column = 0;
    struct line *columns = RCC_NEW_ARRAY(arena, struct line, width), row = {0};
    for (int64_t first = 0; first < elements; first += CHUNK) {
        float before[CHUNK], after[CHUNK];
        int64_t count = rcc_min(CHUNK, elements - first);
        rcc_constant_read_floats(source, first, 1, count, before);
        rcc_constant_read_floats(exact, first, 1, count, after);
        for (int64_t i = 0; i < count; i++) {
            widen_line(&row, fabsf(before[i]), fabsf(after[i]));
            widen_line(&columns[column], fabsf(before[i]), fabsf(after[i]));
            if (++column < width)
                continue;
            if (!line_survives(row))
                return false;
            row = (struct line){0};
            column = 0;
        }
    }
    for (int64_t i = 0; i < width; i++)
        if (!line_survives(columns[i]))
            return false;
    return true;
}

bool rcc_carries_factors(const struct rcc_node *node)
{
    return node->op == RCC_OP_RESHAPE || node->op == RCC_OP_TRANSPOSE || node->op == RCC_OP_SLICE;
}

bool rcc_is_weight(const struct rcc_node *old)
{
    for (int i = 0; i < MOST_VIEWS && rcc_carries_factors(old); i++)
        old = old->inputs[0];
    int scalings = 0;
    for (const struct rcc_constant *c = old->constant; c && c->source; c = c->source)
        scalings++;
    return old->constant && rcc_dtypes[old->dtype].is_float && scalings < MOST_SCALINGS;
}

struct rcc_node *rcc_scaled_weight(struct rcc_rewrite *r, const struct rcc_node *old,
                                   struct rcc_factors factors, enum rcc_dtype dtype)
{
    struct rcc_arena *arena = &r->ctx->arena;
    if (!rcc_is_weight(old))
        return NULL;
    if (old->constant)
        return rcc_survives_fp16(arena, old->constant, factors)
                   ? rcc_rewrite_constant(r, old, rcc_constant_scaled(arena, old->constant, factors, dtype))
                   : NULL;
    if (!rcc_factors_before_view(old, &factors))
        return NULL;
    return rcc_rewrite_like(r, old, rcc_scaled_weight(r, old->inputs[0], factors, dtype), NULL);
}

/* It matches on the new graph, so that a run of scales becomes one constant. */
struct rcc_node *rcc_scale_weights(struct rcc_rewrite *r)
{
    int place = rcc_scaled_operand(r, r->node);
    if (place < 0 || rcc_known_value(r, r->node))
        return NULL;
    const struct rcc_node *weight = rcc_copy_of(r, r->node->inputs[place]);
    struct rcc_factors factors = rcc_unit_factors();
    if (!rcc_is_weight(weight) || !rcc_factors_include(r, r->node, &factors))
        return NULL;
    return rcc_scaled_weight(r, weight, factors, r->node->dtype);
}
