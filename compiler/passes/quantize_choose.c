/* Chooses how activations are scaled, by the error that each choice gives on the rows that were observed.
 * Smoothing is that of Xiao and others, "SmoothQuant" (2023), with its exponent found for each tensor. */
#include <math.h>
#include <stdlib.h>

#include "compiler/passes/quantize_parts.h"
#include "ir/base/numbers.h"

/* How much of a channel's size moves into the weights. */
static const double strengths[] = {0.35, 0.5, 0.65, 0.8};

/* Smoothing may cost a multiplication of each element, so it must leave at most this share of the error. */
#define SMOOTHING_MUST_LEAVE 0.95
/* A channel that was quiet in the samples may not be later, so it counts as at least this share of the
 * median. */
#define QUIET_SHARE 0.5
/* Room in a static scale for values beyond those of the samples. */
#define HEADROOM 1.125
/* A static scale may have this many times the error of scales for each row. */
#define STATIC_MAY_COST 2.0

static bool is_observed(const struct rcc_layer_group *group)
{
    for (size_t i = 0; i < group->layers.count; i++)
        if (!group->layers.items[i]->activations.kept)
            return false;
    return true;
}

static int64_t terms_of(const struct rcc_layer_group *group)
{
    return group->layers.items[0]->k;
}

/* The sum of squares of a row's error. The activations are really rounded, and errors of different terms are
 * taken to be independent. `weight_noise` is the sum of the variances of one weight from each channel. */
static double row_error(const struct rcc_layer *layer, const float *row, const double *smoothing,
                        double static_scale, double weight_noise)
{
    double largest = 0, error = 0;
    for (int64_t k = 0; k < layer->k; k++)
        largest = fmax(largest, fabs(row[k] / rcc_smoothing_at(smoothing, k)));
    double scale = static_scale > 0 ? static_scale : largest / INT8_MAX;
    for (int64_t k = 0; k < layer->k; k++) {
        double factor = rcc_smoothing_at(smoothing, k), value = row[k] / factor;
        double lost = (nearbyint(value / scale) * scale - value) * factor;
        error += lost * lost * layer->activations.weight_energies[k] + value * value * weight_noise;
    }
    return error;
}

/* With layer->scales as they are. Each row counts alike, or one huge row would hide the errors of the rest.
 */
static double layer_error(const struct rcc_layer *layer, const double *smoothing, double static_scale)
{
    const struct rcc_activations *a = &layer->activations;
    double weight_noise = 0, sum = 0;
    for (int64_t n = 0; n < layer->n; n++)
        weight_noise += layer->scales[n] * layer->scales[n] / 12;
    for (int64_t row = 0; row < a->kept; row++)
        sum += row_error(layer, a->rows + row * layer->k, smoothing, static_scale, weight_noise) /
               a->results[row];
    return sqrt(sum / (double)a->kept);
}

/* Leaves each layer with the scales and the error of this smoothing. */
static double try_smoothing(struct rcc_arena *arena, const struct rcc_layer_group *group,
                            const double *smoothing)
{
    double sum = 0;
    for (size_t i = 0; i < group->layers.count; i++) {
        struct rcc_layer *layer = group->layers.items[i];
        layer->error =
            rcc_find_weight_scales(arena, layer, smoothing) ? layer_error(layer, smoothing, 0) : INFINITY;
        sum += layer->error * layer->error;
    }
    return sqrt(sum);
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

/* Raises each sum to `power`, and divides it by the median of those that are not zero. */
static void make_relative(struct rcc_arena *arena, double *sums, int64_t count, double power)
{
    double *sorted = rcc_copy(arena, sums, (size_t)count, sizeof *sums);
    qsort(sorted, (size_t)count, sizeof *sorted, ascending);
    int64_t zeros = 0;
    while (zeros < count - 1 && sorted[zeros] == 0)
        zeros++;
    for (int64_t k = 0; k < count; k++)
        sums[k] = fmax(pow(sums[k] / sorted[(zeros + count) / 2], power), QUIET_SHARE);
}

struct channel_sizes {
    double *activations, *weights;
};

static struct channel_sizes find_sizes(struct rcc_arena *arena, const struct rcc_layer_group *group)
{
    int64_t count = terms_of(group);
    struct channel_sizes sizes = {RCC_NEW_ARRAY(arena, double, count), RCC_NEW_ARRAY(arena, double, count)};
    for (size_t i = 0; i < group->layers.count; i++) {
        struct rcc_activations *a = &group->layers.items[i]->activations;
        a->weight_energies = rcc_weight_energies(arena, group->layers.items[i]);
        double total = 0;
        for (int64_t k = 0; k < count; k++)
            total += a->weight_energies[k];
        for (int64_t k = 0; k < count; k++) {
            sizes.activations[k] += a->moments[k];
            sizes.weights[k] += a->weight_energies[k] / total;
        }
    }
    make_relative(arena, sizes.activations, count, 0.25);
    make_relative(arena, sizes.weights, count, 0.5);
    return sizes;
}

static void choose_smoothing(struct rcc_arena *arena, struct rcc_layer_group *group)
{
    struct channel_sizes sizes = find_sizes(arena, group);
    double least = try_smoothing(arena, group, NULL) * SMOOTHING_MUST_LEAVE;
    for (size_t i = 0; i < RCC_COUNT(strengths); i++) {
        double *smoothing = RCC_NEW_ARRAY(arena, double, terms_of(group));
        for (int64_t k = 0; k < terms_of(group); k++)
            smoothing[k] = pow(sizes.activations[k], strengths[i]) / pow(sizes.weights[k], 1 - strengths[i]);
        double error = try_smoothing(arena, group, smoothing);
        if (error < least) {
            least = error;
            group->smoothing = smoothing;
        }
    }
    try_smoothing(arena, group, group->smoothing);
}

/* 0 if it would lose too much. */
static double harmless_static_scale(const struct rcc_quantizer *q, const struct rcc_layer_group *group)
{
    if (!is_observed(group))
        return 0;
    double largest = 0;
    for (size_t i = 0; i < group->layers.count; i++)
        for (int64_t k = 0; k < terms_of(group); k++)
            largest = fmax(largest, group->layers.items[i]->activations.ranges[k] /
                                        rcc_smoothing_at(group->smoothing, k));
    double scale = (float)(largest * HEADROOM / INT8_MAX);
    for (size_t i = 0; i < group->layers.count; i++) {
        const struct rcc_layer *layer = group->layers.items[i];
        if (!(layer_error(layer, group->smoothing, scale) <=
              fmin(layer->error * STATIC_MAY_COST, q->error_budget)))
            return 0;
    }
    return scale;
}

/* Elsewhere the host has each row in hand anyway, and a static scale would save next to nothing. */
static void fix_scales_of_links(const struct rcc_quantizer *q, const struct rcc_graph *graph,
                                const struct rcc_layer_use *uses)
{
    for (size_t id = 0; id < graph->nodes.count; id++) {
        const struct rcc_node *node = graph->nodes.items[id];
        struct rcc_link link;
        if (node->op != RCC_OP_MATMUL || !rcc_is_in_int8(&uses[id]) ||
            !rcc_find_link(uses, node->inputs[0], &link))
            continue;
        struct rcc_layer *first = uses[link.product->id].layer, *second = uses[id].layer;
        double in = first->feeds ? 0 : harmless_static_scale(q, first->group);
        double out = in > 0 ? harmless_static_scale(q, second->group) : 0;
        if (out > 0) {
            first->group->static_scale = in;
            second->group->static_scale = out;
            first->feeds = second->group;
        }
    }
}

void rcc_choose_activation_scales(const struct rcc_quantizer *q)
{
    for (size_t i = 0; i < q->groups.count; i++)
        if (is_observed(q->groups.items[i]))
            choose_smoothing(&q->ctx->arena, q->groups.items[i]);
    for (size_t g = 0; g < q->graph_count; g++)
        fix_scales_of_links(q, q->graphs[g].graph, q->uses[g]);
}
