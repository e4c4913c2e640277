/* Chooses the range that a family's codes span: the one with the least error, of rounding and of saturating.
 * Where a table reads a value, the error is that of the table's result, so no codes go to a flat tail. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"
#include "ir/graph/scalars.h"

enum { BELOW, ABOVE, SIDES };
enum { BINS = 128, STEPS = 255 }; /* bins on each side of 0 */

/* Rounding errors cancel in the sums that read them. Saturation errs one way in many neighbours at once. */
#define SATURATION_WEIGHT 8.0
/* One sample's extremes are stretched by this much to stand for other inputs', and those of more by less. */
#define HEADROOM 0.5
/* Scales and their reciprocals must stay normal floats. */
#define LEAST_SPAN 1e-20

struct costs {
    double ends[SIDES];                 /* of the bins */
    double rounding;                    /* for a step of 1 */
    double saturation[SIDES][BINS + 1]; /* if the range ends after so many bins */
};

static bool is_scaled_by_channel(const struct rcc_node *node)
{
    return (node->op == RCC_OP_MUL || node->op == RCC_OP_ADD) && node->inputs[1]->constant &&
           RCC_IMAGE_CHANNELS % rcc_shape_elements(&node->inputs[1]->shape) == 0;
}

static const struct rcc_node *source_of(const struct rcc_node *node, bool may_be_scaled)
{
    while (rcc_is_view(node) || node->op == RCC_OP_CAST || (may_be_scaled && is_scaled_by_channel(node)))
        node = node->inputs[0];
    return node;
}

static bool is_picture(const struct rcc_node *node)
{
    return source_of(node, true)->op == RCC_OP_INPUT && source_of(node, true)->dtype == RCC_U8;
}

bool rcc_is_given(const struct rcc_node *node)
{
    return is_picture(node) || source_of(node, false)->op == RCC_OP_INPUT;
}

/* What `node` gives where `source` is x. Between them are only moves, casts and functions with constants. */
static double follow(const struct rcc_node *node, const struct rcc_node *source, double x, int64_t channel)
{
    if (node == source)
        return x;
    x = follow(node->inputs[0], source, x, channel);
    if (rcc_is_view(node) || node->op == RCC_OP_CAST)
        return x;
    float operand = 0;
    if (node->input_count > 1)
        rcc_constant_read_floats(node->inputs[1]->constant,
                                 channel % rcc_shape_elements(&node->inputs[1]->shape), 1, 1, &operand);
    return rcc_scalars[node->op].real(&node->attrs, x, operand);
}

/* What matters of the value x. */
static double effect_of(const struct rcc_calibrated_graph *g, const struct rcc_node *node, double x)
{
    const struct rcc_node_role *role = &g->roles[node->id];
    const struct rcc_node_role *reader =
        role->readers == 1 && role->reader ? &g->roles[role->reader->id] : NULL;
    return reader && reader->step == RCC_STEP_TABLE && role->is_uniform ? follow(reader->end, node, x, 0) : x;
}

/* The extreme of one channel in one slot, with headroom, over its factor. */
static double extreme_of(const struct rcc_calibrated_graph *g, const struct rcc_family_member *member,
                         int side, int64_t index)
{
    const struct rcc_node_role *role = &g->roles[member->node->id];
    const struct rcc_value_record *record = role->record;
    double value = (side == ABOVE ? record->highs : record->lows)[index], low, high;
    double factor = member->factors[index % record->channels.count];
    if (value == 0 || rcc_is_given(member->node))
        return value / factor;
    /* Nothing after the last layer makes up for a result that saturates. */
    value *= 1 + HEADROOM / (role->leads_to_layer ? sqrt((double)record->runs) : 1);
    rcc_clamp_of(member->node, &low, &high);
    value = (value > high ? high : value < low ? low : value) / factor;
    return !role->is_uniform && value > high ? high : value; /* there the last code does the clamping */
}

static void widen(double ends[SIDES], double value)
{
    ends[BELOW] = value < ends[BELOW] ? value : ends[BELOW];
    ends[ABOVE] = value > ends[ABOVE] ? value : ends[ABOVE];
}

static void find_ends(const struct rcc_calibrated_graph *g, const struct rcc_family_member *member,
                      double ends[SIDES])
{
    const struct rcc_node *node = member->node;
    const struct rcc_value_record *record = g->roles[node->id].record;
    for (int side = 0; side < SIDES; side++) {
        for (int64_t i = 0; i < record->slots * record->channels.count; i++)
            widen(ends, extreme_of(g, member, side, i));
        for (int c = 0; is_picture(node) && c < RCC_IMAGE_CHANNELS; c++)
            widen(ends, follow(node, source_of(node, true), side * UINT8_MAX, c) / member->factors[0]);
    }
}

/* A zero has a code of its own, and so no error. */
static void count_value(double weights[SIDES][BINS], const double ends[SIDES], double value, double weight)
{
    int side = value > 0;
    if (value != 0 && ends[side] != 0)
        weights[side][rcc_min((int64_t)(value / ends[side] * BINS), BINS - 1)] += weight;
}

/* The picks give the bulk of the values, and the extremes the tails that picks miss. */
static void fill_bins(const struct rcc_calibrated_graph *g, const struct rcc_family_member *member,
                      const double ends[SIDES], double weights[SIDES][BINS])
{
    const struct rcc_value_record *record = g->roles[member->node->id].record;
    const struct rcc_channel_lines *channels = &record->channels;
    double share =
        (double)(channels->outer * channels->count * channels->inner) / (double)record->picks_per_run;
    for (int64_t run = 0; run < record->runs; run++) {
        for (int64_t i = 0; i < record->picks_per_run; i++) {
            double factor =
                member->factors[rcc_pick_place(record, run, i) / channels->inner % channels->count];
            count_value(weights, ends, record->picks[run * record->picks_per_run + i] / factor,
                        share * factor * factor);
        }
    }
    for (int64_t i = 0; i < record->slots * channels->count; i++) {
        double factor = member->factors[i % channels->count];
        for (int side = 0; side < SIDES; side++)
            count_value(weights, ends, extreme_of(g, member, side, i), factor * factor);
    }
}

/* Each member's errors count relative to its own size. */
static void add_costs(const struct rcc_calibrated_graph *g, const struct rcc_family_member *member,
                      struct costs *costs)
{
    double weights[SIDES][BINS] = {0}, effects[SIDES][BINS + 1], energy = 0;
    fill_bins(g, member, costs->ends, weights);
    for (int side = 0; side < SIDES; side++) {
        for (int edge = 0; edge <= BINS; edge++)
            effects[side][edge] =
                effect_of(g, member->node, costs->ends[side] * edge / BINS * member->factors[0]) /
                member->factors[0];
        for (int bin = 0; bin < BINS; bin++)
            energy += weights[side][bin] * pow((effects[side][bin] + effects[side][bin + 1]) / 2, 2);
    }
    for (int side = 0; energy > 0 && side < SIDES; side++) {
        for (int bin = 0; bin < BINS; bin++) {
            const double *effect = effects[side];
            double weight = weights[side][bin] / energy, middle = (effect[bin] + effect[bin + 1]) / 2;
            if (weight == 0)
                continue;
            costs->rounding +=
                weight * pow((effect[bin + 1] - effect[bin]) * BINS / costs->ends[side], 2) / 12;
            for (int edge = 0; edge <= bin; edge++)
                costs->saturation[side][edge] +=
                    SATURATION_WEIGHT * weight * (middle - effect[edge]) * (middle - effect[edge]);
        }
    }
}

static struct rcc_coded_range cheapest_range(const struct costs *costs)
{
    struct rcc_coded_range best = {costs->ends[BELOW], costs->ends[ABOVE]};
    double least = INFINITY;
    for (int below = BINS; below > 0; below--) {
        for (int above = BINS; above > 0; above--) {
            struct rcc_coded_range range = {costs->ends[BELOW] * below / BINS,
                                            costs->ends[ABOVE] * above / BINS};
            double step = (range.high - range.low) / STEPS;
            double cost = costs->rounding * step * step + costs->saturation[BELOW][below] +
                          costs->saturation[ABOVE][above];
            if (cost < least) {
                least = cost;
                best = range;
            }
        }
    }
    return best;
}

struct rcc_coded_range rcc_least_error_range(const struct rcc_calibrated_graph *g,
                                             const struct rcc_family_member *members, size_t count)
{
    struct costs costs = {0};
    bool may_saturate = true;
    for (size_t i = 0; i < count; i++) {
        find_ends(g, &members[i], costs.ends);
        may_saturate &= !rcc_is_given(members[i].node) && g->roles[members[i].node->id].leads_to_layer;
    }
    if (costs.ends[ABOVE] - costs.ends[BELOW] < LEAST_SPAN) { /* any range holds zeros */
        double low, high;
        rcc_clamp_of(members[0].node, &low, &high);
        return (struct rcc_coded_range){low < 0 ? -1 : 0, high > 0 ? fmin(high, 1) : 1};
    }
    for (size_t i = 0; may_saturate && i < count; i++)
        add_costs(g, &members[i], &costs);
    return cheapest_range(&costs);
}
