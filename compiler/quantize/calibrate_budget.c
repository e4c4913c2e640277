/* Leaves in fp16 the layers that take the most error off the outputs for the least time. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"

/* A unit is a few neighbouring layers, which are tried and kept together. Neighbours share their borders, so
 * runs of units are weighed too. */
enum { MOST_UNITS = 48, LONGEST_RUN = 8, GROUP = 6 };

/* Each round aims this far below the budget, as estimates err and measuring takes time. */
#define AIM 0.97

struct search {
    struct rcc_calibrator *c;
    size_t unit_count, bounds[MOST_UNITS + 1]; /* ids of nodes */
    bool is_kept[MOST_UNITS];
    double *costs; /* [unit, part]: the error that the unit alone gives */
    double
        *shares; /* [unit, part]: of the part's squared error as last measured, taking units as independent */
};

static bool quantize_and_measure(struct rcc_calibrator *c, double *errors)
{
    rcc_place_integers(c->g);
    rcc_choose_scales(&c->work->arena, c->g);
    rcc_round_weights(&c->ctx->arena, c->g);
    return rcc_measure_errors(c, errors);
}

static double largest_of(const double *values, size_t count)
{
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, values[i]);
    return largest;
}

static void cut_units(struct search *s)
{
    const struct rcc_calibrated_graph *g = s->c->g;
    size_t layers = 0, seen = 0;
    for (size_t i = 0; i < g->layers.count; i++)
        layers += g->roles[g->layers.items[i]->id].is_integer;
    size_t wanted = layers < MOST_UNITS ? layers : MOST_UNITS;
    for (size_t i = 0; i < g->layers.count; i++)
        if (g->roles[g->layers.items[i]->id].is_integer && seen++ * wanted / layers == s->unit_count)
            s->bounds[s->unit_count++] = g->layers.items[i]->id;
    s->bounds[s->unit_count] = g->graph->nodes.count;
}

/* Marks the int8 layers of units, or takes the marks away. */
static void mark_units(struct search *s, size_t first, size_t end, const char *from, const char *to)
{
    for (size_t id = s->bounds[first]; id < s->bounds[end]; id++)
        if (s->c->g->roles[id].step == RCC_STEP_LAYER && s->c->g->roles[id].kept_reason == from)
            s->c->g->roles[id].kept_reason = to;
}

static void share_out(struct search *s, const double *errors)
{
    size_t parts = s->c->part_count;
    for (size_t p = 0; p < parts; p++) {
        double total = 0;
        for (size_t u = 0; u < s->unit_count; u++) {
            /* The trials may not have shown the error at all. */
            s->shares[u * parts + p] = s->is_kept[u] ? 0 : pow(s->costs[u * parts + p], 2) + 1e-12;
            total += s->shares[u * parts + p];
        }
        for (size_t u = 0; u < s->unit_count; u++)
            s->shares[u * parts + p] *= errors[p] * errors[p] / total;
    }
}

/* How far the squared errors would be over the aim, if these units were kept too. */
static double excess_without(const struct search *s, size_t first, size_t end)
{
    double excess = 0;
    for (size_t p = 0; p < s->c->part_count; p++) {
        double square = 0;
        for (size_t u = 0; u < s->unit_count; u++)
            square += s->is_kept[u] || (u >= first && u < end) ? 0 : s->shares[u * s->c->part_count + p];
        excess += fmax(0, square - pow(AIM * s->c->report->error_budget, 2));
    }
    return excess;
}

static void keep_best_run(struct search *s, double excess)
{
    static const char on_trial[] = "";
    double price = rcc_place_integers(s->c->g), best_yield = -1;
    size_t best_first = 0, best_end = 0;
    for (size_t first = 0; first < s->unit_count; first++) {
        for (size_t end = first + 1;
             end <= s->unit_count && end <= first + LONGEST_RUN && !s->is_kept[end - 1]; end++) {
            mark_units(s, first, end, NULL, on_trial);
            double macs = 1;
            for (size_t id = s->bounds[first]; id < s->bounds[end]; id++)
                if (s->c->g->roles[id].kept_reason == on_trial)
                    macs += rcc_price_in_fp16(s->c->g->graph->nodes.items[id]);
            /* A border that goes is no reason to give up int8, which the user asked for. */
            double added = fmax(rcc_place_integers(s->c->g) - price, macs);
            mark_units(s, first, end, on_trial, NULL);
            double yield = (excess - excess_without(s, first, end)) / added;
            if (yield > best_yield) {
                best_yield = yield;
                best_first = first;
                best_end = end;
            }
        }
    }
    for (size_t u = best_first; u < best_end; u++) {
        s->is_kept[u] = true;
        mark_units(s, u, u + 1, NULL,
                   rcc_format(&s->c->ctx->arena,
                              "the outputs were over the budget of %g, and int8 here costs %.2g",
                              s->c->report->error_budget,
                              largest_of(s->costs + u * s->c->part_count, s->c->part_count)));
    }
}

/* Whether the group gives some part well over its share of the error. */
static bool stands_out(const double *costs, size_t group, size_t groups, size_t parts)
{
    for (size_t p = 0; p < parts; p++) {
        double total = 0;
        for (size_t i = 0; i < groups; i++)
            total += pow(costs[i * parts + p], 2);
        if (pow(costs[group * parts + p], 2) * (double)groups > 1.5 * total)
            return true;
    }
    return false;
}

/* Each trial runs the rest of the graph. So many units are tried in groups first, and alone only where their
 * group stands out. */
static bool try_units(struct search *s)
{
    size_t parts = s->c->part_count, groups = (s->unit_count + GROUP - 1) / GROUP, bounds[MOST_UNITS + 1];
    if (groups <= 2)
        return rcc_try_units(s->c, s->bounds, s->unit_count, s->costs);
    for (size_t i = 0; i <= groups; i++)
        bounds[i] = s->bounds[i * s->unit_count / groups];
    double *costs = RCC_NEW_ARRAY(&s->c->work->arena, double, groups *parts);
    if (!rcc_try_units(s->c, bounds, groups, costs))
        return false;
    for (size_t i = 0; i < groups; i++) {
        size_t first = i * s->unit_count / groups, count = (i + 1) * s->unit_count / groups - first;
        for (size_t k = 0; k < count * parts; k++)
            s->costs[first * parts + k] = costs[i * parts + k % parts] / sqrt((double)count);
        if (stands_out(costs, i, groups, parts) &&
            !rcc_try_units(s->c, s->bounds + first, count, s->costs + first * parts))
            return false;
    }
    return true;
}

static bool find_costs(struct search *s)
{
    struct rcc_calibrator *c = s->c;
    cut_units(s);
    s->costs = RCC_NEW_ARRAY(&c->work->arena, double, s->unit_count * c->part_count);
    s->shares = RCC_NEW_ARRAY(&c->work->arena, double, s->unit_count * c->part_count);
    if (!try_units(s))
        return false;
    for (size_t u = 0; u < s->unit_count; u++)
        for (size_t id = s->bounds[u]; id < s->bounds[u + 1]; id++)
            if (c->g->roles[id].is_integer)
                c->g->roles[id].cost = largest_of(s->costs + u * c->part_count, c->part_count);
    return true;
}

bool rcc_meet_budget(struct rcc_calibrator *c, double *out_errors)
{
    struct search s = {.c = c};
    while (quantize_and_measure(c, out_errors)) {
        if (largest_of(out_errors, c->part_count) <= c->report->error_budget)
            return true;
        if (!s.costs && !find_costs(&s))
            return false;
        if (!memchr(s.is_kept, false, s.unit_count))
            return rcc_internal_error(c->ctx, RCC_NOWHERE, "calibration changed a graph with no int8 layer");
        share_out(&s, out_errors);
        for (double excess; (excess = excess_without(&s, 0, 0)) > 0;)
            keep_best_run(&s, excess);
        c->runs_planned += (uint64_t)c->report->judged_samples;
    }
    return false;
}
