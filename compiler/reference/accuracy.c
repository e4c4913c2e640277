#include "compiler/reference/accuracy.h"

#include <stdlib.h>

#include "compiler/reference/culprit.h"
#include "compiler/reference/error_scales.h"
#include "compiler/reference/evaluate.h"

enum { F16_DIGITS = 11 };
#define F16_EPSILON 0x1p-10

static double integer_gap(int64_t a, int64_t b)
{
    return (double)((uint64_t)rcc_max(a, b) - (uint64_t)rcc_min(a, b));
}

static double largest_finite(const struct rcc_tensor *tensor)
{
    double largest = 0;
    for (int64_t i = 0, count = rcc_shape_elements(&tensor->shape); i < count; i++) {
        double value = rcc_load_real(tensor->dtype, tensor->data, i);
        largest = isfinite(value) ? fmax(largest, fabs(value)) : largest;
    }
    return largest;
}

static double gap_at(const struct rcc_tensor *got, const struct rcc_tensor *reference, int64_t i)
{
    enum rcc_dtype dtype = reference->dtype;
    if (!rcc_dtypes[dtype].is_float)
        return integer_gap(rcc_load_integer(dtype, got->data, i),
                           rcc_load_integer(dtype, reference->data, i));
    double gap = fabs(rcc_load_real(dtype, got->data, i) - rcc_load_real(dtype, reference->data, i));
    return isnan(gap) ? INFINITY : gap;
}

/* `scales` may be NULL. */
static struct rcc_distance measure(const struct rcc_tensor *got, const struct rcc_tensor *reference,
                                   const double *scales)
{
    struct rcc_distance distance = {0};
    enum rcc_dtype dtype = reference->dtype;
    double peak = largest_finite(reference), dot = 0, got_squares = 0, reference_squares = 0;
    for (int64_t i = 0, count = rcc_shape_elements(&reference->shape); i < count; i++) {
        double a = rcc_load_real(dtype, got->data, i), b = rcc_load_real(dtype, reference->data, i);
        if (!isfinite(b) && (a == b || (isnan(a) && isnan(b))))
            continue;
        double gap = gap_at(got, reference, i);
        double relative = gap == 0 ? 0 : gap / (scales ? fmin(scales[i], peak) : peak);
        distance.compared++;
        distance.unequal += gap != 0;
        distance.non_finite += !isfinite(a) || !isfinite(b);
        distance.largest = fmax(distance.largest, gap);
        if (relative > distance.relative) {
            distance.relative = relative;
            distance.worst = i;
        }
        dot += a * b;
        got_squares += a * a;
        reference_squares += b * b;
    }
    distance.cosine = distance.largest == 0 ? 1 : dot == 0 ? 0 : dot / sqrt(got_squares * reference_squares);
    if (distance.non_finite || !distance.compared)
        distance.cosine = NAN;
    if (!distance.compared)
        distance.largest = distance.relative = NAN;
    return distance;
}

struct rcc_distance rcc_distance_between(const struct rcc_tensor *got, const struct rcc_tensor *reference)
{
    return measure(got, reference, NULL);
}

static bool is_beyond(struct rcc_distance distance, enum rcc_dtype dtype, double tolerance)
{
    return rcc_dtypes[dtype].is_float ? distance.relative > tolerance : distance.unequal != 0;
}

static bool is_source(const struct rcc_node *node)
{
    return rcc_op_has(node->op, RCC_TRAIT_SOURCE);
}

bool rcc_rounds_floats(const struct rcc_node *node)
{
    return node->op == RCC_OP_QUANTIZE ||
           (node->op == RCC_OP_CAST && !rcc_dtypes[node->dtype].is_float &&
            rcc_dtypes[node->inputs[0]->dtype].is_float && !is_source(node->inputs[0]));
}

/* One run of the reference beside the device's values. */
struct watch {
    struct rcc_ctx *ctx;
    const struct rcc_trial *trial;
    struct rcc_accuracy *accuracy;
    bool follows_device;                /* it goes on from every value that the device gave */
    struct rcc_reference_value *values; /* by node id */
    struct rcc_error_scales *scales;
    const double **output_scales;
    bool *follows_integers; /* by node id: it is computed from a dequantize that is no constant */
    double *unseen_steps;   /* by node id: the step of a rounding behind it that the device did not show */
    bool has_failed;
};

/* How far an element of the device's operand may lie from the reference's. Only a division stands between a
 * source and its result. */
static double slack(const struct watch *w, const struct rcc_node *operand, int64_t i)
{
    double x = w->values[operand->id].reals[i];
    if (!isfinite(x))
        return 0;
    return is_source(operand) ? fabs(x) * F16_EPSILON
                              : rcc_error_scales_of(w->scales, operand)[i] * w->trial->tolerance;
}

/* What the node gives when its operand errs as far as it may, up (1) or down (-1). NULL after reporting. */
static int64_t *round_with_error(const struct watch *w, const struct rcc_node *node, int direction)
{
    const struct rcc_node *operand = node->inputs[0];
    const double *exact = w->values[operand->id].reals;
    int64_t operand_count = rcc_shape_elements(&operand->shape), count = rcc_shape_elements(&node->shape);
    double *moved = rcc_reference_allocate(w->ctx, node, operand_count);
    int64_t *result = moved ? rcc_reference_allocate(w->ctx, node, count) : NULL;
    if (result) {
        for (int64_t i = 0; i < operand_count; i++)
            moved[i] = exact[i] + direction * slack(w, operand, i);
        struct rcc_reference_value in[3] = {{.reals = moved}};
        for (int i = 1; i < node->input_count; i++)
            in[i] = w->values[node->inputs[i]->id];
        rcc_evaluate_node(&(struct rcc_evaluation){w->ctx, node, in, {.integers = result}, count});
    }
    free(moved);
    return result;
}

/* Of a quantize or a dequantize; 0 unless it has one scale. */
static double step_of(const struct watch *w, const struct rcc_node *node)
{
    const struct rcc_node *scale = node->inputs[1];
    return rcc_shape_elements(&scale->shape) == 1 ? fabs(w->values[scale->id].reals[0]) : 0;
}

/* A task may round twice, as for a layer and for its ReLU. The first may then go the other way unseen. */
static double unseen_step(const struct watch *w, const struct rcc_node *node)
{
    double step = 0;
    if (node->op == RCC_OP_DEQUANTIZE) {
        const struct rcc_node *steps = node->inputs[0];
        return steps->op == RCC_OP_QUANTIZE && w->follows_integers[steps->id] && !w->trial->nodes[steps->id]
                   ? step_of(w, node)
                   : 0;
    }
    for (int i = 0;
         node->op != RCC_OP_QUANTIZE && !rcc_op_has(node->op, RCC_TRAIT_PRODUCT) && i < node->input_count;
         i++)
        step = fmax(step, w->unseen_steps[node->inputs[i]->id]);
    return step;
}

/* Integer tasks hold their gains closely enough to be within one step, whatever the size of the value. That
 * moves values near a tie, so it does not explain a step in most of them. */
static struct rcc_rounding judge_rounding(struct watch *w, const struct rcc_node *node)
{
    struct rcc_rounding rounding = {.node = node};
    const struct rcc_node *operand = node->inputs[0];
    const double *x = w->values[operand->id].reals;
    int64_t *down = round_with_error(w, node, -1), *up = round_with_error(w, node, 1);
    int64_t count = rcc_shape_elements(&node->shape), single_steps = 0;
    bool may_step = node->op == RCC_OP_QUANTIZE && w->follows_integers[operand->id];
    double most_steps =
        may_step && step_of(w, node) > 0 ? 1 + w->unseen_steps[operand->id] / step_of(w, node) : 1;
    w->has_failed |= !down || !up;
    for (int64_t i = 0; down && up && i < count; i++) {
        int64_t got = rcc_load_integer(node->dtype, w->trial->nodes[node->id]->data, i);
        if (got == w->values[node->id].integers[i])
            continue;
        if (node->dtype == RCC_BOOL ? fabs(x[i]) <= slack(w, operand, i)
                                    : got >= rcc_min(down[i], up[i]) && got <= rcc_max(down[i], up[i]))
            rounding.excused++;
        else if (may_step && (double)integer_gap(got, w->values[node->id].integers[i]) <= most_steps)
            single_steps++;
        else
            rounding.wrong++;
    }
    *(single_steps > (count + 1) / 2 ? &rounding.wrong : &rounding.excused) += single_steps;
    free(down);
    free(up);
    return rounding;
}

static struct rcc_node_error judge_node(struct watch *w, const struct rcc_node *node)
{
    const struct rcc_tensor *got = w->trial->nodes[node->id];
    const struct rcc_reference_value *value = &w->values[node->id];
    int64_t count = rcc_shape_elements(&node->shape);
    struct rcc_tensor reference = {got->dtype, node->shape, rcc_reference_allocate(w->ctx, node, count)};
    if (!reference.data) {
        w->has_failed = true;
        return (struct rcc_node_error){0};
    }
    for (int64_t i = 0; i < count; i++) {
        if (value->reals)
            rcc_store_real(got->dtype, reference.data, i, value->reals[i]);
        else
            rcc_store_integer(got->dtype, reference.data, i, value->integers[i]);
    }
    struct rcc_distance distance = measure(got, &reference, rcc_error_scales_of(w->scales, node));
    free(reference.data);
    return (struct rcc_node_error){distance, is_beyond(distance, node->dtype, w->trial->tolerance)};
}

static void adopt(const struct rcc_tensor *got, const struct rcc_reference_value *value)
{
    for (int64_t i = 0, count = rcc_shape_elements(&got->shape); i < count; i++) {
        if (value->reals)
            value->reals[i] = rcc_load_real(got->dtype, got->data, i);
        else
            value->integers[i] = rcc_load_integer(got->dtype, got->data, i);
    }
}

static void keep_output_scales(const struct watch *w, const struct rcc_node *node)
{
    const double *scales = rcc_error_scales_of(w->scales, node);
    for (size_t i = 0; scales && i < w->trial->graph->outputs.count; i++)
        if (w->trial->graph->outputs.items[i].node == node)
            w->output_scales[i] =
                rcc_copy(&w->ctx->arena, scales, (size_t)rcc_shape_elements(&node->shape), sizeof *scales);
}

static void watch_node(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    struct watch *w = user;
    w->values[node->id] = *value;
    w->follows_integers[node->id] = node->op == RCC_OP_DEQUANTIZE && !node->inputs[0]->constant;
    for (int i = 0; i < node->input_count; i++)
        w->follows_integers[node->id] |= w->follows_integers[node->inputs[i]->id];
    w->unseen_steps[node->id] = unseen_step(w, node);
    w->has_failed = w->has_failed || !rcc_error_scales_add(w->scales, node, w->values);
    if (w->has_failed)
        return;
    if (!w->follows_device)
        keep_output_scales(w, node);
    if (!w->follows_device && w->trial->observer.on_value)
        w->trial->observer.on_value(w->trial->observer.user, node, value);
    const struct rcc_tensor *got = w->trial->nodes[node->id];
    if (!got)
        return;
    struct rcc_node_accuracy *judged = &w->accuracy->nodes[node->id];
    struct rcc_node_error *error = w->follows_device ? &judged->own : &judged->total;
    if (w->trial->judges_nodes)
        *error = judge_node(w, node);
    if (rcc_rounds_floats(node)) {
        struct rcc_rounding rounding = judge_rounding(w, node);
        error->is_wrong = rounding.wrong != 0;
        if (!w->follows_device && (rounding.excused || rounding.wrong))
            RCC_PUSH(&w->ctx->arena, &w->accuracy->roundings, rounding);
    }
    /* Going on from the device's roundings keeps every later integer exact. */
    if (w->follows_device || rcc_rounds_floats(node))
        adopt(got, value);
}

static bool run_watched(struct watch *w, struct rcc_tensor *out_outputs)
{
    w->scales = rcc_error_scales_new(w->ctx, w->trial->graph, w->trial->tolerance);
    return rcc_reference_run(w->ctx, w->trial->graph, w->trial->inputs,
                             &(struct rcc_reference_observer){watch_node, w}, out_outputs) &&
           !w->has_failed;
}

static bool is_f32_source(const struct rcc_node *node)
{
    return is_source(node) && node->dtype == RCC_F32;
}

/* Only the digits are cut, as the compiler scales values into fp16's range. */
static void narrow_source(void *user, const struct rcc_node *node, const struct rcc_reference_value *value)
{
    const struct watch *w = user;
    if (rcc_rounds_floats(node) && w->trial->nodes[node->id])
        adopt(w->trial->nodes[node->id], value);
    for (int64_t i = 0, count = rcc_shape_elements(&node->shape); is_f32_source(node) && i < count; i++) {
        int exponent;
        double digits = nearbyint(ldexp(frexp(value->reals[i], &exponent), F16_DIGITS));
        value->reals[i] = ldexp(digits, exponent - F16_DIGITS);
    }
}

static struct rcc_output_accuracy judge_output(const struct rcc_tensor *got, const struct rcc_tensor *exact,
                                               const struct rcc_tensor *narrowed, const double *scales,
                                               double tolerance)
{
    struct rcc_output_accuracy result = {.total = measure(got, exact, scales)};
    result.input_rounding = measure(narrowed, exact, scales).relative;
    /* Host steps read f32 as it is, so the device may be nearer to either reference. */
    result.arithmetic = fmin(result.total.relative, measure(got, narrowed, scales).relative);
    result.worst_reference = rcc_load_real(exact->dtype, exact->data, result.total.worst);
    result.passes = !rcc_shape_elements(&exact->shape) ||
                    (result.total.compared && !is_beyond(result.total, exact->dtype, tolerance));
    for (int64_t i = 0, count = rcc_shape_elements(&exact->shape); i < count; i++)
        result.reference_nans += isnan(rcc_load_real(exact->dtype, exact->data, i)) != 0;
    return result;
}

bool rcc_measure_accuracy(struct rcc_ctx *ctx, const struct rcc_trial *trial,
                          struct rcc_accuracy *out_accuracy)
{
    struct rcc_arena *arena = &ctx->arena;
    const struct rcc_graph *graph = trial->graph;
    size_t count = graph->outputs.count;
    *out_accuracy =
        (struct rcc_accuracy){.outputs = RCC_NEW_ARRAY(arena, struct rcc_output_accuracy, count),
                              .nodes = RCC_NEW_ARRAY(arena, struct rcc_node_accuracy, graph->nodes.count)};
    struct watch w = {.ctx = ctx,
                      .trial = trial,
                      .accuracy = out_accuracy,
                      .values = RCC_NEW_ARRAY(arena, struct rcc_reference_value, graph->nodes.count),
                      .output_scales = RCC_NEW_ARRAY(arena, const double *, count),
                      .unseen_steps = RCC_NEW_ARRAY(arena, double, graph->nodes.count),
                      .follows_integers = RCC_NEW_ARRAY(arena, bool, graph->nodes.count)};
    struct rcc_tensor *exact = RCC_NEW_ARRAY(arena, struct rcc_tensor, count), *narrowed = exact;
    if (!run_watched(&w, exact))
        return false;

    bool has_f32_source = false;
    for (size_t id = 0; id < graph->nodes.count; id++)
        has_f32_source |= is_f32_source(graph->nodes.items[id]);
    if (has_f32_source) {
        narrowed = RCC_NEW_ARRAY(arena, struct rcc_tensor, count);
        if (!rcc_reference_run(ctx, graph, trial->inputs, &(struct rcc_reference_observer){narrow_source, &w},
                               narrowed))
            return false;
    }
    for (size_t i = 0; i < count; i++)
        out_accuracy->outputs[i] =
            judge_output(&trial->outputs[i], &exact[i], &narrowed[i], w.output_scales[i], trial->tolerance);
    if (!trial->judges_nodes)
        return true;

    w.follows_device = true;
    if (!run_watched(&w, RCC_NEW_ARRAY(arena, struct rcc_tensor, count)))
        return false;
    out_accuracy->culprit = rcc_find_culprit(arena, trial, out_accuracy);
    return true;
}
