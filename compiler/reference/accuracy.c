#include "compiler/reference/accuracy.h"

#include <stdlib.h>

#include "compiler/reference/evaluate.h"

#define F16_EPSILON 0x1p-10

static double integer_gap(int64_t a, int64_t b)
{
    return (double)((uint64_t)rcc_max(a, b) - (uint64_t)rcc_min(a, b));
}

struct rcc_distance rcc_distance_between(const struct rcc_tensor *got, const struct rcc_tensor *reference)
{
    struct rcc_distance distance = {0};
    enum rcc_dtype dtype = reference->dtype;
    double peak = 0, dot = 0, got_squares = 0, reference_squares = 0;
    for (int64_t i = 0, count = rcc_shape_elements(&reference->shape); i < count; i++) {
        double a = rcc_load_real(dtype, got->data, i), b = rcc_load_real(dtype, reference->data, i);
        if (!isfinite(a) || !isfinite(b)) {
            distance.non_finite += a != b && !(isnan(a) && isnan(b));
            continue;
        }
        double gap = rcc_dtypes[dtype].is_float ? fabs(a - b)
                                                : integer_gap(rcc_load_integer(dtype, got->data, i),
                                                              rcc_load_integer(dtype, reference->data, i));
        distance.unequal += gap != 0;
        distance.largest = fmax(distance.largest, gap);
        peak = fmax(peak, fabs(b));
        dot += a * b;
        got_squares += a * a;
        reference_squares += b * b;
    }
    distance.unequal += distance.non_finite;
    distance.relative = distance.largest == 0 ? 0 : distance.largest / peak;
    distance.cosine = distance.largest == 0 ? 1 : dot == 0 ? 0 : dot / sqrt(got_squares * reference_squares);
    return distance;
}

static bool is_source(const struct rcc_node *node)
{
    return rcc_ops[node->op].group == RCC_GROUP_SOURCE;
}

bool rcc_rounds_floats(const struct rcc_node *node)
{
    return node->op == RCC_OP_QUANTIZE ||
           (node->op == RCC_OP_CAST && !rcc_dtypes[node->dtype].is_float &&
            rcc_dtypes[node->inputs[0]->dtype].is_float && !is_source(node->inputs[0]));
}

struct watch {
    struct rcc_ctx *ctx;
    const struct rcc_trial *trial;
    struct rcc_accuracy *accuracy;
    struct rcc_reference_value *values; /* by node id */
    bool out_of_memory;
};

static double largest_finite(const struct rcc_node *node, const double *values)
{
    double largest = 0;
    for (int64_t i = 0, count = rcc_shape_elements(&node->shape); i < count; i++)
        if (isfinite(values[i]))
            largest = fmax(largest, fabs(values[i]));
    return largest;
}

/* How far the device's operand may lie from `x`. Only a division stands between a source and its result. */
static double slack(const struct watch *w, const struct rcc_node *operand, double x, double largest)
{
    if (!isfinite(x))
        return 0;
    return is_source(operand) ? fabs(x) * F16_EPSILON : largest * w->trial->tolerance;
}

/* What the node gives when its operand errs as far as it may, up (1) or down (-1). NULL after reporting. */
static int64_t *round_with_error(const struct watch *w, const struct rcc_node *node, double largest,
                                 int direction)
{
    const struct rcc_node *operand = node->inputs[0];
    const double *exact = w->values[operand->id].reals;
    int64_t operand_count = rcc_shape_elements(&operand->shape), count = rcc_shape_elements(&node->shape);
    double *moved = rcc_reference_allocate(w->ctx, node, operand_count);
    int64_t *result = moved ? rcc_reference_allocate(w->ctx, node, count) : NULL;
    if (result) {
        for (int64_t i = 0; i < operand_count; i++)
            moved[i] = exact[i] + direction * slack(w, operand, exact[i], largest);
        struct rcc_reference_value in[] = {{.reals = moved},
                                           w->values[node->inputs[node->input_count - 1]->id]};
        rcc_evaluate_conversion(&(struct rcc_evaluation){w->ctx, node, in, {.integers = result}, count});
    }
    free(moved);
    return result;
}

static struct rcc_rounding judge_rounding(struct watch *w, const struct rcc_node *node, const int64_t *exact)
{
    struct rcc_rounding rounding = {.node = node};
    const struct rcc_node *operand = node->inputs[0];
    const double *x = w->values[operand->id].reals;
    double largest = largest_finite(operand, x);
    int64_t *down = round_with_error(w, node, largest, -1), *up = round_with_error(w, node, largest, 1);
    w->out_of_memory |= !down || !up;
    for (int64_t i = 0, count = rcc_shape_elements(&node->shape); down && up && i < count; i++) {
        int64_t got = rcc_load_integer(node->dtype, w->trial->rounded[node->id]->data, i);
        if (got == exact[i])
            continue;
        if (node->dtype == RCC_BOOL ? fabs(x[i]) <= slack(w, operand, x[i], largest)
                                    : got >= rcc_min(down[i], up[i]) && got <= rcc_max(down[i], up[i]))
            rounding.excused++;
        else
            rounding.wrong++;
    }
    free(down);
    free(up);
    return rounding;
}

/* Going on from the device's integers keeps every later integer exact. */
static void adopt_rounding(const struct watch *w, const struct rcc_node *node, int64_t *integers)
{
    for (int64_t i = 0, count = rcc_shape_elements(&node->shape); i < count; i++)
        integers[i] = rcc_load_integer(node->dtype, w->trial->rounded[node->id]->data, i);
}

static bool fits_f16(double value)
{
    return isfinite(rcc_round_to(RCC_F16, value));
}

static struct rcc_overflow find_overflow(const struct watch *w, const struct rcc_node *node)
{
    if (node->dtype != RCC_F16 && node->dtype != RCC_F32)
        return (struct rcc_overflow){0};
    struct rcc_overflow found = {node, largest_finite(node, w->values[node->id].reals), false};
    if (fits_f16(found.magnitude) && node->op == RCC_OP_MATMUL) {
        found.in_partial_sum = true;
        found.magnitude = rcc_reference_largest_partial_sum(node, w->values[node->inputs[0]->id].reals,
                                                            w->values[node->inputs[1]->id].reals);
    }
    return fits_f16(found.magnitude) ? (struct rcc_overflow){0} : found;
}

static void watch_exact_run(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct watch *w = user;
    w->values[node->id] = *value;
    if (w->trial->finds_overflow && !w->accuracy->overflow.node)
        w->accuracy->overflow = find_overflow(w, node);
    if (!rcc_rounds_floats(node))
        return;
    struct rcc_rounding rounding = judge_rounding(w, node, value->integers);
    if (rounding.excused || rounding.wrong)
        RCC_PUSH(&w->ctx->arena, &w->accuracy->roundings, rounding);
    adopt_rounding(w, node, value->integers);
}

static bool is_f32_source(const struct rcc_node *node)
{
    return is_source(node) && node->dtype == RCC_F32;
}

static void watch_narrowed_run(void *user, const struct rcc_node *node,
                               const struct rcc_reference_value *value)
{
    if (rcc_rounds_floats(node))
        adopt_rounding(user, node, value->integers);
    for (int64_t i = 0, count = rcc_shape_elements(&node->shape); is_f32_source(node) && i < count; i++)
        value->reals[i] = rcc_round_to(RCC_F16, value->reals[i]);
}

static double relative_or_infinite(struct rcc_distance distance)
{
    return distance.non_finite ? INFINITY : distance.relative;
}

static struct rcc_output_accuracy judge_output(const struct rcc_tensor *got, const struct rcc_tensor *exact,
                                               const struct rcc_tensor *narrowed, double tolerance)
{
    struct rcc_output_accuracy result = {.total = rcc_distance_between(got, exact)};
    double total = relative_or_infinite(result.total);
    result.input_rounding = relative_or_infinite(rcc_distance_between(narrowed, exact));
    /* Host steps read f32 as it is, so the device may be nearer to either reference. */
    result.arithmetic = fmin(total, relative_or_infinite(rcc_distance_between(got, narrowed)));
    result.passes = rcc_dtypes[exact->dtype].is_float ? total <= tolerance : !result.total.unequal;
    for (int64_t i = 0, count = rcc_shape_elements(&exact->shape); i < count; i++)
        result.reference_nans += isnan(rcc_load_real(exact->dtype, exact->data, i)) != 0;
    return result;
}

bool rcc_measure_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                          struct rcc_accuracy *out_accuracy)
{
    const struct rcc_graph *graph = trial->graph;
    size_t count = graph->outputs.count;
    *out_accuracy =
        (struct rcc_accuracy){.outputs = RCC_NEW_ARRAY(&ctx->arena, struct rcc_output_accuracy, count)};
    struct watch w = {ctx, trial, out_accuracy,
                      RCC_NEW_ARRAY(&ctx->arena, struct rcc_reference_value, graph->nodes.count), false};
    struct rcc_tensor *exact = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, count), *narrowed = exact;
    struct rcc_reference_observer observer = {watch_exact_run, &w};
    if (!rcc_reference_run(ctx, graph, trial->inputs, &observer, exact) || w.out_of_memory)
        return false;

    bool has_f32_source = false;
    for (size_t id = 0; id < graph->nodes.count; id++)
        has_f32_source |= is_f32_source(graph->nodes.items[id]);
    if (has_f32_source) {
        narrowed = RCC_NEW_ARRAY(&ctx->arena, struct rcc_tensor, count);
        observer.on_value = watch_narrowed_run;
        if (!rcc_reference_run(ctx, graph, trial->inputs, &observer, narrowed))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        out_accuracy->outputs[i] =
            judge_output(&trial->outputs[i], &exact[i], &narrowed[i], trial->tolerance);
    return true;
}
