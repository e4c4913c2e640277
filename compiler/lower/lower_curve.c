/* Decides which runs of elementwise ops become a look-up table, and designs each function once. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "compiler/lower/lower_ops.h"
#include "compiler/lower/placement.h"
#include "compiler/lower/runs.h"
#include "ir/base/fp16.h"

/* A bound beyond this seldom saves a task, so it is dropped at first, and layers share one table. */
#define SHARED_BEYOND 64.0

/* A function over a range of inputs. Its bytes, up to the last step, are its key. */
struct domain {
    double low, high;
    struct rcc_formula formula;
};

struct study {
    bool overflows_apart; /* op by op in fp16, a result that fits would come out wrong */
    bool is_undefined;    /* somewhere the result is NaN, which no table gives */
    double least_magnitude;
    bool was_designed, has_curve;
    bool was_rounded, loses_digits_apart;
    struct rcc_curve curve;
};

/* The next power of two upward, or zero. */
static double widen_upward(double bound, double unbounded_beyond)
{
    if (!(bound <= unbounded_beyond))
        return INFINITY;
    if (bound == 0 || bound == -INFINITY)
        return 0;
    return bound > 0 ? exp2(ceil(log2(bound))) : -exp2(floor(log2(-bound)));
}

static void set_range(struct domain *domain, struct rcc_interval interval, double unbounded_beyond)
{
    domain->low = -widen_upward(-interval.low, unbounded_beyond);
    domain->high = widen_upward(interval.high, unbounded_beyond);
}

static bool is_close(double value, double wanted)
{
    return fabs(value - wanted) <= RCC_CURVE_TOLERANCE * fmax(1, fabs(wanted));
}

static bool can_occur(const struct domain *domain, double x)
{
    return x >= domain->low && x <= domain->high;
}

static double exact_result(const struct domain *domain, double x)
{
    double peak;
    return rcc_formula_result(&domain->formula, x, RCC_STEPS_EXACT, &peak);
}

/* Where the function has levelled off, it must stay level at an infinity, unless the graph itself gives a NaN
 * there, as a closed gate times an infinity does. */
static double wanted_at(const struct domain *domain, double x)
{
    double result = can_occur(domain, x) ? exact_result(domain, x) : NAN;
    if (isfinite(x) || isnan(result))
        return result;
    double edge = exact_result(domain, copysign(RCC_F16_MAX, x)),
           far = exact_result(domain, copysign(FLT_MAX, x));
    return isfinite(far) && is_close(edge, far) ? far : NAN;
}

static void survey(const struct domain *domain, struct study *study)
{
    study->least_magnitude = INFINITY;
    for (int bits = 0; bits < RCC_FP16_VALUES; bits++) {
        double x = rcc_f16_to_f32((uint16_t)bits), peak;
        if (!isfinite(x) || !can_occur(domain, x))
            continue;
        double result = rcc_formula_result(&domain->formula, x, RCC_STEPS_EXACT, &peak);
        study->is_undefined |= isnan(result) != 0;
        study->least_magnitude = fmin(study->least_magnitude, fabs(result));
        if (!study->overflows_apart && peak > RCC_F16_MAX && fabs(result) <= RCC_F16_MAX)
            study->overflows_apart =
                !is_close(rcc_formula_result(&domain->formula, x, RCC_STEPS_OVERFLOW, &peak), result);
    }
}

static struct study *study_of(struct rcc_lowering *l, const struct domain *domain)
{
    size_t key_bytes =
        (size_t)((const char *)&domain->formula.steps[domain->formula.count] - (const char *)domain);
    struct study *study = rcc_map_get(&l->curves, domain, key_bytes);
    if (!study) {
        study = RCC_NEW(&l->ctx->arena, struct study);
        survey(domain, study);
        rcc_map_put(&l->ctx->arena, &l->curves, domain, key_bytes, study);
    }
    return study;
}

static const struct rcc_curve *curve_of(struct rcc_lowering *l, const struct domain *domain)
{
    struct study *study = study_of(l, domain);
    if (!study->was_designed && !study->is_undefined) {
        if (!l->wanted)
            l->wanted = RCC_NEW_ARRAY(&l->ctx->arena, double, RCC_FP16_VALUES);
        for (int bits = 0; bits < RCC_FP16_VALUES; bits++)
            l->wanted[bits] = wanted_at(domain, rcc_f16_to_f32((uint16_t)bits));
        study->has_curve = rcc_design_curve(&l->ctx->arena, l->wanted, &study->curve);
        study->was_designed = true;
    }
    return study->has_curve ? &study->curve : NULL;
}

/* Whether fp16 between the ops would break a curve's bound, as it does in exp(x) - 1 and 1000 * silu(x). */
static bool loses_digits_apart(struct rcc_lowering *l, const struct domain *domain)
{
    struct study *study = study_of(l, domain);
    bool through_origin = exact_result(domain, 0) == 0;
    for (int bits = 0; bits < RCC_FP16_VALUES && !study->was_rounded && !study->loses_digits_apart; bits++) {
        double x = rcc_f16_to_f32((uint16_t)bits), y = wanted_at(domain, x), peak;
        if (isfinite(x) && fabs(y) <= RCC_F16_MAX)
            study->loses_digits_apart =
                !(fabs(rcc_formula_result(&domain->formula, x, RCC_STEPS_ROUND, &peak) - y) <=
                  rcc_curve_error_bound(x, y, through_origin));
    }
    study->was_rounded = true;
    return study->loses_digits_apart;
}

/* More than any curve takes, if some op has no exact tasks. A cast is no reason to give up exactness. */
static int exact_passes(const struct rcc_search *search, const struct rcc_run *run)
{
    int passes = 0;
    for (int i = 0; i < run->count; i++) {
        struct rcc_curve tasks;
        if (run->nodes[i]->op == RCC_OP_CAST)
            continue;
        passes += rcc_stream_obstacle(search, run->nodes[i])       ? RCC_MAX_CURVE_TASKS + 1
                  : rcc_exact_tasks(search, run->nodes[i], &tasks) ? tasks.task_count
                                                                   : 1;
    }
    return passes;
}

static bool needs_no_table(const struct rcc_search *search, const struct rcc_run *run)
{
    for (int i = 0; i < run->count; i++)
        if (run->nodes[i]->op != RCC_OP_CAST && rcc_stream_obstacle(search, run->nodes[i]))
            return false;
    return true;
}

static bool has_table(const struct rcc_curve *curve)
{
    for (int i = 0; i < curve->task_count; i++)
        if (curve->tasks[i].epilogue.lut)
            return true;
    return false;
}

/* Returns false if the run's ops are better placed one by one. */
static bool place_run(struct rcc_lowering *l, const struct rcc_run *run)
{
    struct rcc_placement *end = &l->placements[run->nodes[0]->id];
    struct rcc_interval interval = l->intervals[run->source->id];
    struct domain shared, narrow;
    rcc_run_formula(run, &shared.formula);
    memcpy(&narrow.formula, &shared.formula, sizeof narrow.formula);
    set_range(&shared, interval, SHARED_BEYOND);
    set_range(&narrow, interval, RCC_F16_MAX);

    const char *reason = "no table is accurate over the range of its input";
    const struct rcc_curve *curve = NULL;
    if (end->needs_relative_accuracy && study_of(l, &shared)->least_magnitude < 1)
        reason = "a later op would magnify a table's error near zero";
    else if (!(curve = curve_of(l, &shared)))
        curve = curve_of(l, &narrow);
    /* Plain arithmetic keeps the digits of small values and the ends of a clamp, and a table does not. */
    if (curve && has_table(curve) && needs_no_table(l->search, run))
        curve = NULL;
    if (!curve && run->count > 1)
        reason = "fp16 would overflow or lose digits between its ops, and no table is accurate enough";
    if (curve && !rcc_curve_is_allowed(l->search, RCC_F16, curve)) {
        curve = NULL;
        reason = RCC_RULED_OUT;
    }
    bool is_too_small = curve && has_table(curve) && !rcc_fills_table_tasks(l->search, run->nodes[0]);
    if (is_too_small) {
        curve = NULL;
        reason = "its look-up tasks would have under 4096 elements, and such tasks have timed out";
    }

    bool is_safe_apart = run->count > 1 && !is_too_small &&
                         (!study_of(l, &shared)->overflows_apart || !study_of(l, &narrow)->overflows_apart);
    if (is_safe_apart && !curve && !needs_no_table(l->search, run))
        is_safe_apart = !loses_digits_apart(l, &narrow);
    /* In a strand each op's rounding is one of many, and an overflow is caught. */
    is_safe_apart |= end->is_in_strand && run->count > 1 && !curve && !is_too_small;
    if (is_safe_apart && (!curve || exact_passes(l->search, run) <= curve->task_count))
        return false;
    for (int i = 0; i < run->count; i++) {
        struct rcc_placement *placement = &l->placements[run->nodes[i]->id];
        placement->is_absorbed = curve && i > 0;
        placement->host_reason = curve ? NULL : reason;
    }
    end->misses_table = is_too_small;
    end->curve = curve;
    end->source = curve ? run->source : NULL;
    return true;
}

static void place_alone(struct rcc_lowering *l, const struct rcc_node *node)
{
    struct rcc_run run;
    if (node->op != RCC_OP_CAST && rcc_stream_obstacle(l->search, node) &&
        rcc_find_run(l->placements, node, 1, &run))
        place_run(l, &run);
}

void rcc_place_curves(struct rcc_lowering *l)
{
    bool *is_settled = RCC_NEW_ARRAY(&l->ctx->arena, bool, l->graph->nodes.count);
    for (size_t i = l->graph->nodes.count; i-- > 0;) {
        struct rcc_run run;
        if (!l->placements[i].is_live || is_settled[i] ||
            !rcc_find_run(l->placements, l->graph->nodes.items[i], RCC_MAX_RUN, &run))
            continue;
        bool is_whole = run.count > 1 && place_run(l, &run);
        for (int j = 0; j < run.count; j++) {
            is_settled[run.nodes[j]->id] = true;
            if (!is_whole)
                place_alone(l, run.nodes[j]);
        }
    }
}
