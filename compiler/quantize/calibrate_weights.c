/* Rounds each int8 layer's weights, with its input's scales in them, and corrects its bias for that. */
#include <math.h>

#include "compiler/quantize/calibrate_parts.h"
#include "ir/base/inner_ctx.h"
#include "ir/schedule/gains.h"

enum { LARGEST_CODE = 127 };

#define LARGEST_BIAS 16777216.0 /* in steps of the sum */

/* Weights are [rows, columns, taps]. A row is a convolution's filter, or a channel that a matmul reads. */
struct weights {
    const struct rcc_node *layer;
    const struct rcc_node_role *input;
    int64_t rows, columns, taps, filters;
};

static struct weights weights_of(const struct rcc_calibrated_graph *g, const struct rcc_node *layer)
{
    struct rcc_channel_lines axes = rcc_channels_along(&layer->inputs[1]->shape, 1);
    return (struct weights){layer,      &g->roles[layer->inputs[0]->id],
                            axes.outer, axes.count,
                            axes.inner, layer->op == RCC_OP_MATMUL ? axes.count : axes.outer};
}

/* Along a row, the filter and the input's channel each start somewhere, and move by 0 or 1. */
struct row {
    int64_t filter, filter_step, channel, channel_step;
};

static struct row row_of(const struct weights *w, int64_t row)
{
    bool knows_channels = w->input->channels.axis == rcc_layer_axis(w->layer);
    if (w->layer->op == RCC_OP_MATMUL)
        return (struct row){0, 1, knows_channels ? row : 0, 0};
    int64_t group = row / (w->rows / w->layer->attrs.groups);
    return (struct row){row, 0, knows_channels ? group * w->columns : 0, knows_channels};
}

double *rcc_influence_of_channels(struct rcc_arena *arena, const struct rcc_calibrated_graph *g,
                                  const struct rcc_node *layer, const double *sizes)
{
    struct weights w = weights_of(g, layer);
    double *influences = RCC_NEW_ARRAY(arena, double, w.input->channels.count);
    double *energies = RCC_NEW_ARRAY(arena, double, w.filters);
    float *line = RCC_NEW_ARRAY(arena, float, w.columns *w.taps);
    for (int knows_energies = 0; knows_energies < 2; knows_energies++) {
        for (int64_t r = 0; r < w.rows; r++) {
            struct row row = row_of(&w, r);
            const float *values = line;
            rcc_constant_read_floats(layer->inputs[1]->constant, r * w.columns * w.taps, 1,
                                     w.columns * w.taps, line);
            for (int64_t c = 0; c < w.columns;
                 c++, row.filter += row.filter_step, row.channel += row.channel_step) {
                double square = 0;
                for (int64_t t = 0; t < w.taps; t++, values++)
                    square += (double)*values * *values;
                if (knows_energies)
                    influences[row.channel] += square * energies[row.filter];
                else
                    energies[row.filter] += square * sizes[row.channel] * sizes[row.channel];
            }
        }
        for (int64_t n = 0; n < w.filters; n++)
            energies[n] = energies[n] > 0 ? 1 / energies[n] : 0;
    }
    return influences;
}

/* Multiplies the weights by the scales of what they read, and finds the least units that hold them. */
static void find_units(const struct weights *w, float *values, double *units)
{
    for (int64_t r = 0; r < w->rows; r++) {
        struct row row = row_of(w, r);
        for (int64_t c = 0; c < w->columns;
             c++, row.filter += row.filter_step, row.channel += row.channel_step) {
            float largest = 0;
            for (int64_t t = 0; t < w->taps; t++, values++) {
                *values *= w->input->scales[row.channel];
                largest = fabsf(*values) > largest ? fabsf(*values) : largest;
            }
            if (largest > units[row.filter])
                units[row.filter] = largest;
        }
    }
    for (int64_t n = 0; n < w->filters; n++)
        units[n] /= LARGEST_CODE;
}

/* Widens units until the bias fits, and until the hardware's gains are exact. */
static void fit_units(const struct rcc_calibrated_graph *g, const struct weights *w, double *units)
{
    const struct rcc_node_role *role = &g->roles[w->layer->id], *end = &g->roles[role->end->id];
    double largest_gain = 0;
    for (int64_t n = 0; n < w->filters; n++) {
        float bias = 0;
        if (role->bias)
            rcc_constant_read_floats(role->bias, n, 1, 1, &bias);
        units[n] = fmax(fmax(units[n], fabsf(bias) / LARGEST_BIAS), w->input->base * 1e-15);
        if (end->is_written)
            largest_gain = fmax(largest_gain, units[n] / end->scales[end->is_uniform ? 0 : n]);
    }
    /* A task's gains share one shift, which rounding the largest up must not change. */
    double least_gain = ldexp(1, -rcc_multiplier_for(largest_gain * 1.001).shift);
    for (int64_t n = 0; end->is_written && n < w->filters; n++) {
        double grain = least_gain * end->scales[end->is_uniform ? 0 : n];
        units[n] = ceil(units[n] / grain) * grain;
    }
}

static float nearest(float value)
{
    const float past_fractions = 0x1.8p23F;
    return value + past_fractions - past_fractions;
}

/* Neighbouring pixels are alike, so a window's errors matter mostly by their sum. The taps that are nearest
 * to a tie round the other way until that is under half a step, as in SQuant (Guo and others, 2022). Leaves
 * each tap's error in `values`. */
static void round_window(float *values, int64_t taps, float inverse, int8_t *codes)
{
    float sum = 0;
    for (int64_t t = 0; t < taps; t++) {
        float exact = values[t] * inverse, code = nearest(exact);
        codes[t] = (int8_t)code;
        values[t] = code - exact;
        sum += values[t];
    }
    while (fabsf(sum) > 0.5F) {
        int way = sum > 0 ? 1 : -1;
        int64_t best = 0;
        for (int64_t t = 1; t < taps; t++)
            best = values[t] * (float)way > values[best] * (float)way ? t : best;
        if (codes[best] * way == -LARGEST_CODE)
            return;
        codes[best] = (int8_t)(codes[best] - way);
        values[best] -= (float)way;
        sum -= (float)way;
    }
}

/* The share of a convolution's windows in which each tap reads a pixel, and not padding. */
static float *find_coverage(struct rcc_arena *scratch, const struct weights *w)
{
    const struct rcc_window *window = &w->layer->attrs.window;
    float *coverage = RCC_NEW_ARRAY(scratch, float, w->taps);
    for (int64_t t = 0; t < w->taps; t++) {
        coverage[t] = 1;
        for (int axis = 0; w->layer->op == RCC_OP_CONV && axis < RCC_MAP_AXES; axis++) {
            int64_t tap = axis == RCC_Y ? t / window->size[RCC_X] : t % window->size[RCC_X], inside = 0;
            int64_t results = w->layer->shape.dims[2 + axis];
            for (int64_t i = 0; i < results; i++) {
                int64_t line = i * window->stride[axis] + tap * window->dilation[axis] - window->pad[axis];
                inside += line >= 0 && line < w->layer->inputs[0]->shape.dims[2 + axis];
            }
            coverage[t] *= (float)inside / (float)results;
        }
    }
    return coverage;
}

/* In steps, by channel; zeros if the layer's channels are not those of the record. */
static float *find_means(struct rcc_arena *scratch, const struct weights *w)
{
    const struct rcc_value_record *record = w->input->record;
    float *means = RCC_NEW_ARRAY(scratch, float, record->channels.count);
    double seen = (double)(record->runs * record->channels.outer * record->channels.inner);
    for (int64_t c = 0; record->channels.axis == rcc_layer_axis(w->layer) && c < record->channels.count; c++)
        means[c] = (float)(record->sums[c] / seen / w->input->scales[c]);
    return means;
}

static void round_layer(struct rcc_arena *arena, struct rcc_arena *scratch, struct rcc_calibrated_graph *g,
                        const struct rcc_node *layer, float *values)
{
    struct weights w = weights_of(g, layer);
    int64_t count = w.rows * w.columns * w.taps;
    struct rcc_int8_layer *int8 = &g->roles[layer->id].int8;
    if (!int8->codes)
        *int8 = (struct rcc_int8_layer){
            RCC_NEW_ARRAY(arena, int8_t, count), RCC_NEW_ARRAY(arena, double, w.filters),
            RCC_NEW_ARRAY(arena, float, w.filters), RCC_NEW_ARRAY(arena, float, w.filters)};
    memset(int8->units, 0, (size_t)w.filters * sizeof *int8->units);
    rcc_constant_read_floats(layer->inputs[1]->constant, 0, 1, count, values);
    find_units(&w, values, int8->units);
    fit_units(g, &w, int8->units);
    const float *coverage = find_coverage(scratch, &w), *means = find_means(scratch, &w);
    float *inverses = RCC_NEW_ARRAY(scratch, float, w.filters),
          *drifts = RCC_NEW_ARRAY(scratch, float, w.filters);
    for (int64_t n = 0; n < w.filters; n++)
        inverses[n] = (float)(1 / int8->units[n]);
    int8_t *codes = int8->codes;
    for (int64_t r = 0; r < w.rows; r++) {
        struct row row = row_of(&w, r);
        for (int64_t c = 0; c < w.columns;
             c++, row.filter += row.filter_step, row.channel += row.channel_step) {
            round_window(values, w.taps, inverses[row.filter], codes);
            float error = 0;
            for (int64_t t = 0; t < w.taps; t++)
                error += values[t] * coverage[t];
            drifts[row.filter] += error * means[row.channel];
            values += w.taps;
            codes += w.taps;
        }
    }
    for (int64_t n = 0; n < w.filters; n++)
        int8->correction[n] = int8->own_correction[n] = (float)(-drifts[n] * int8->units[n]);
}

void rcc_round_weights(struct rcc_arena *arena, struct rcc_calibrated_graph *g)
{
    struct rcc_arena *scratch = &rcc_new_inner_ctx(arena)->arena;
    int64_t most = 0;
    for (size_t i = 0; i < g->layers.count; i++)
        most = rcc_max(most, rcc_shape_elements(&g->layers.items[i]->inputs[1]->shape));
    float *values = RCC_NEW_ARRAY(scratch, float, most);
    for (size_t i = 0; i < g->layers.count; i++)
        if (g->roles[g->layers.items[i]->id].is_integer)
            round_layer(arena, scratch, g, g->layers.items[i], values);
    rcc_arena_free(scratch);
}

void rcc_rounded_weights(const struct rcc_calibrated_graph *g, const struct rcc_node *layer, float *out)
{
    struct weights w = weights_of(g, layer);
    const struct rcc_int8_layer *int8 = &g->roles[layer->id].int8;
    const int8_t *codes = int8->codes;
    for (int64_t r = 0; r < w.rows; r++) {
        struct row row = row_of(&w, r);
        for (int64_t c = 0; c < w.columns;
             c++, row.filter += row.filter_step, row.channel += row.channel_step) {
            float step = (float)int8->units[row.filter] / w.input->scales[row.channel];
            for (int64_t t = 0; t < w.taps; t++)
                *out++ = (float)*codes++ * step;
        }
    }
}
