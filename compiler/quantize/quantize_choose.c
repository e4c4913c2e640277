/* Chooses how activations are scaled, by the error that each choice gives on the rows that were observed.
 * Smoothing is that of Xiao and others, "SmoothQuant" (2023), with its exponent found for each tensor.
 * An open group must also meet the budget with the worst outlier. Two things see to that: a smoothing that
 * gives every term equal weights, so that a value is large only if it matters, and short blocks. */
#include <math.h>
#include <stdlib.h>

#include "compiler/quantize/quantize_parts.h"
#include "ir/base/inner_ctx.h"
#include "ir/base/numbers.h"

/* How much of a channel's size moves into the weights. */
static const double strengths[] = {0.35, 0.5, 0.65, 0.8};

/* Smoothing may cost a multiplication of each element, so it must leave at most this share of the error. */
#define SMOOTHING_MUST_LEAVE 0.95
/* A channel that was quiet in the samples may not be later, so it counts as at least this share of the
 * median. */
#define QUIET_SHARE 0.5
/* The search sees only some channels, so it leaves a little of the budget for the rest. */
#define SEARCH_MARGIN 0.98

/* Smoothing that is fitted to fewer rows than this fits their chance values. */
enum { LEAST_ROWS = 8 };
/* The NPU rounds K up to a multiple of 32. Each block gives the host all the sums once more, so none is
 * shorter.
 */
enum { BLOCK_MULTIPLE = 32, LEAST_BLOCK = 128 };
/* One more step of K in fp16 is cheap beside a long product, and only there. */
enum { FLOAT_TERMS = 32, LEAST_TERMS_TO_SPLIT = 256 };
enum { SEARCHED_CHANNELS = 256 };

struct search {
    struct rcc_arena *arena;
    struct rcc_layer_group *group;
    struct rcc_layer
        *spreads; /* of each layer's channels, which stand for all, so that weights are read once */
    int64_t terms;
    double budget;
};

struct outcome {
    double observed_error;  /* of all layers together */
    size_t within_observed; /* layers that meet the budget on their rows */
    size_t within_worst;    /* layers that meet the budget with the worst outlier */
};

static struct outcome try_choice(const struct search *s, double *smoothing, int64_t block)
{
    struct outcome outcome = {0};
    s->group->smoothing = smoothing;
    s->group->block = block;
    for (size_t i = 0; i < s->group->layers.count; i++) {
        struct rcc_layer *spread = &s->spreads[i];
        if (!rcc_find_weight_scales(s->arena, spread, smoothing))
            return (struct outcome){.observed_error = INFINITY};
        spread->weight_noise *= (double)s->group->layers.items[i]->n / (double)spread->n;
        rcc_estimate_errors(spread);
        outcome.observed_error = hypot(outcome.observed_error, spread->observed_error);
        outcome.within_observed += spread->observed_error <= s->budget * SEARCH_MARGIN;
        outcome.within_worst += spread->worst_error <= s->budget * SEARCH_MARGIN;
    }
    return outcome;
}

/* For each term, its share of each layer's squared weights, summed over the layers. */
static double *weight_shares(const struct search *s)
{
    double *shares = RCC_NEW_ARRAY(s->arena, double, s->terms);
    for (size_t i = 0; i < s->group->layers.count; i++) {
        const double *energies = s->group->layers.items[i]->weight_energies;
        double total = 0;
        for (int64_t k = 0; k < s->terms; k++)
            total += energies[k];
        for (int64_t k = 0; total > 0 && isfinite(total) && k < s->terms; k++)
            shares[k] += energies[k] / total;
    }
    return shares;
}

/* No factor stays below 1, so smoothing cannot make an activation overflow. */
static double *from_one(double *smoothing, int64_t count)
{
    double least = RCC_IGNORING_FACTOR;
    for (int64_t k = 0; k < count; k++)
        least = fmin(least, smoothing[k]);
    for (int64_t k = 0; k < count; k++)
        smoothing[k] = fmin(smoothing[k] / least, RCC_IGNORING_FACTOR);
    return smoothing;
}

/* The plainest choice under which the most layers withstand any outlier. */
static void choose_for_outliers(const struct search *s)
{
    double *equalising = weight_shares(s), *smoothing = NULL;
    for (int64_t k = 0; k < s->terms; k++)
        equalising[k] = 1 / sqrt(equalising[k]);
    from_one(equalising, s->terms);
    int64_t block = s->terms;
    size_t most = try_choice(s, NULL, block).within_worst;
    for (int64_t next = s->terms; most < s->group->layers.count;) {
        size_t within = try_choice(s, equalising, next).within_worst;
        if (within > most) {
            most = within;
            smoothing = equalising;
            block = next;
        }
        if (next <= LEAST_BLOCK)
            break;
        int64_t count = rcc_ceil_div(s->terms, rcc_round_up(next, BLOCK_MULTIPLE) - BLOCK_MULTIPLE);
        next = rcc_max(rcc_round_up(rcc_ceil_div(s->terms, count), BLOCK_MULTIPLE), LEAST_BLOCK);
    }
    s->group->smoothing = smoothing;
    s->group->block = block;
}

/* Raises each sum to `power`, and divides it by the median of those that are not zero. */
static void make_relative(struct rcc_arena *arena, double *sums, int64_t count, double power)
{
    double *sorted = rcc_copy(arena, sums, (size_t)count, sizeof *sums);
    qsort(sorted, (size_t)count, sizeof *sorted, rcc_compare_doubles);
    int64_t zeros = 0;
    while (zeros < count - 1 && sorted[zeros] == 0)
        zeros++;
    for (int64_t k = 0; k < count; k++)
        sums[k] = fmax(pow(sums[k] / sorted[(zeros + count) / 2], power), QUIET_SHARE);
}

/* A few terms can be so large that no share between activations and weights fits both. They then stay in
 * floats, as in Dettmers and others, "LLM.int8()" (2022), if that brings a layer within the budget. */
static void split_off_outliers(const struct search *s, double *sizes, double *const *smoothings, size_t count)
{
    double *best = s->group->smoothing;
    struct outcome whole = try_choice(s, best, s->group->block);
    if (whole.within_observed == s->group->layers.count || s->terms < LEAST_TERMS_TO_SPLIT)
        return;
    for (int i = 0; i < FLOAT_TERMS; i++) {
        int64_t largest = 0;
        for (int64_t k = 1; k < s->terms; k++)
            largest = sizes[k] > sizes[largest] ? k : largest;
        sizes[largest] = 0;
    }
    double least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        double *split = RCC_NEW_ARRAY(s->arena, double, s->terms);
        for (int64_t k = 0; k < s->terms; k++)
            split[k] = sizes[k] == 0 ? 0 : rcc_smoothing_at(smoothings[i], k);
        struct outcome outcome = try_choice(s, split, s->group->block);
        if (outcome.within_observed > whole.within_observed && outcome.within_worst >= whole.within_worst &&
            outcome.observed_error < least) {
            least = outcome.observed_error;
            best = split;
            s->group->float_terms = FLOAT_TERMS;
        }
    }
    s->group->smoothing = best;
}

static void choose_for_observed_rows(const struct search *s)
{
    double *activations = RCC_NEW_ARRAY(s->arena, double, s->terms), *weights = weight_shares(s);
    for (size_t i = 0; i < s->group->layers.count; i++) {
        for (int source = 0; source < RCC_ROW_SOURCES; source++) {
            const struct rcc_activations *a = &s->group->layers.items[i]->activations[source];
            for (int64_t k = 0; a->seen && k < s->terms; k++)
                activations[k] += a->moments[k] / (double)a->seen;
        }
    }
    make_relative(s->arena, activations, s->terms, 0.25);
    make_relative(s->arena, weights, s->terms, 0.5);
    double *best = s->group->smoothing, *tried[1 + RCC_COUNT(strengths)] = {best};
    struct outcome first = try_choice(s, best, s->group->block);
    double least = first.observed_error * SMOOTHING_MUST_LEAVE;
    for (size_t i = 0; i < RCC_COUNT(strengths); i++) {
        double *smoothing = tried[1 + i] = RCC_NEW_ARRAY(s->arena, double, s->terms);
        for (int64_t k = 0; k < s->terms; k++)
            smoothing[k] = pow(activations[k], strengths[i]) / pow(weights[k], 1 - strengths[i]);
        struct outcome outcome = try_choice(s, from_one(smoothing, s->terms), s->group->block);
        if (outcome.observed_error < least && outcome.within_worst >= first.within_worst) {
            least = outcome.observed_error;
            best = smoothing;
        }
    }
    s->group->smoothing = best;
    split_off_outliers(s, activations, tried, RCC_COUNT(tried));
}

void rcc_choose_activation_scales(const struct rcc_quantizer *q, struct rcc_layer_group *group)
{
    struct rcc_ctx *own = rcc_new_inner_ctx(&q->ctx->arena);
    struct search s = {&own->arena, group, RCC_NEW_ARRAY(&own->arena, struct rcc_layer, group->layers.count),
                       group->layers.items[0]->k, q->error_budget};
    bool is_observed = true;
    for (size_t i = 0; i < group->layers.count; i++) {
        struct rcc_layer *layer = group->layers.items[i];
        is_observed &=
            layer->activations[RCC_MADE_UP].kept + layer->activations[RCC_SAMPLED].kept >= LEAST_ROWS;
        layer->weight_energies = rcc_weight_energies(&q->ctx->arena, layer);
        s.spreads[i] = rcc_spread_of_channels(s.arena, layer, SEARCHED_CHANNELS);
    }
    group->block = s.terms;
    group->is_open |= !is_observed;
    if (group->is_open)
        choose_for_outliers(&s);
    if (is_observed)
        choose_for_observed_rows(&s);
    if (group->smoothing)
        group->smoothing = rcc_copy(&q->ctx->arena, group->smoothing, (size_t)s.terms, sizeof(double));
    rcc_reset_inner_ctx(own);
}
