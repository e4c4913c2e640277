/* Estimates a layer's error: the length of a row's error vector over the length of its result. The errors of
 * different terms are taken to be independent. */
#include <math.h>

#include "compiler/quantize/quantize_parts.h"
#include "ir/base/numbers.h"

/* The sum of squares that terms [first, end) of a row add to its error. The activations are really rounded.
 */
static double block_error(const struct rcc_layer *layer, const float *row, int64_t first, int64_t end)
{
    const double *smoothing = layer->group->smoothing;
    double largest = 0, error = 0;
    for (int64_t k = first; k < end; k++)
        largest = fmax(largest, fabs(row[k] * rcc_inverse_smoothing_at(smoothing, k)));
    double scale = largest / INT8_MAX;
    for (int64_t k = first; scale > 0 && k < end; k++) {
        double factor = rcc_smoothing_at(smoothing, k),
               value = row[k] * rcc_inverse_smoothing_at(smoothing, k);
        double lost = (nearbyint(value / scale) * scale - value) * factor;
        error += lost * lost * layer->weight_energies[k] + value * value * layer->weight_noise;
    }
    return error;
}

/* Each row counts alike, or one huge row would hide the errors of the rest. */
static double observed_error(const struct rcc_layer *layer, const struct rcc_activations *a)
{
    int64_t block = layer->group->block;
    double sum = 0;
    for (int64_t row = 0; row < a->kept; row++)
        for (int64_t k = 0; k < layer->k; k += block)
            sum += block_error(layer, a->rows + row * layer->k, k, rcc_min(k + block, layer->k)) /
                   a->results[row];
    return a->kept ? sqrt(sum / (double)a->kept) : 0;
}

static bool is_ignored_by_group(const struct rcc_layer_group *group, int64_t k)
{
    for (size_t i = 0; i < group->layers.count; i++)
        if (group->layers.items[i]->weight_energies[k] != 0)
            return false;
    return true;
}

/* The worst row has its largest value where the weights are least. That sets the step of a whole block, and
 * adds least to the result. A term that no layer reads is harmless once smoothing has shrunk it. */
static double worst_error(const struct rcc_layer *layer)
{
    const struct rcc_layer_group *group = layer->group;
    double worst = 0;
    for (int64_t first = 0; first < layer->k; first += group->block) {
        double sum = 0, least = INFINITY;
        for (int64_t k = first; k < rcc_min(first + group->block, layer->k); k++) {
            double factor = rcc_smoothing_at(group->smoothing, k),
                   energy = layer->weight_energies[k] * factor * factor;
            sum += energy;
            if (factor != 0 && (factor != RCC_IGNORING_FACTOR || !is_ignored_by_group(group, k)))
                least = fmin(least, energy);
        }
        if (sum > 0)
            worst = fmax(worst,
                         (sum * RCC_ROUNDING_VARIANCE / (INT8_MAX * INT8_MAX) + layer->weight_noise) / least);
    }
    return sqrt(worst);
}

void rcc_estimate_errors(struct rcc_layer *layer)
{
    layer->observed_error = fmax(observed_error(layer, &layer->activations[RCC_MADE_UP]),
                                 observed_error(layer, &layer->activations[RCC_SAMPLED]));
    layer->worst_error = layer->group->is_open ? worst_error(layer) : 0;
}
