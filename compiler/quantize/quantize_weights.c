/* Passes over a layer's weights, which stream from their file and are never held whole. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "compiler/quantize/quantize_parts.h"
#include "ir/base/numbers.h"

enum { CHUNK = 1024, LANES = 8, MEASURED_CHANNELS = 256 };

/* Any i32 sum times this is a finite f32. */
#define LARGEST_SCALE 0x1p96

/* The bits of magnitudes are ordered as integers, with NaN above all. */
static int32_t magnitude_bits(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits & INT32_MAX;
}

static double magnitude_of(int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Fixed trip counts are what let gcc vectorise at -O2. */
static inline void raise_lanes(int32_t *restrict largest, const float *restrict values)
{
    for (int lane = 0; lane < LANES; lane++) {
        int32_t bits = magnitude_bits(values[lane]);
        largest[lane] = bits > largest[lane] ? bits : largest[lane];
    }
}

/* Fills `out` up to a multiple of LANES, with zeros past the row's end, and returns that length. */
static int64_t read_chunk(struct rcc_read_ahead *ahead, int64_t row, int64_t col, float *out)
{
    int64_t cols = ahead->constant->shape.dims[1], count = rcc_min(CHUNK, cols - col),
            stored = rcc_round_up(count, LANES);
    rcc_read_ahead_floats(ahead, row * cols + col, count, out);
    memset(out + count, 0, (size_t)(stored - count) * sizeof *out);
    return stored;
}

static void find_row_maxima(struct rcc_read_ahead *ahead, double *out)
{
    const struct rcc_constant *matrix = ahead->constant;
    for (int64_t row = 0; row < matrix->shape.dims[0]; row++) {
        int32_t largest[LANES] = {0};
        for (int64_t col = 0; col < matrix->shape.dims[1]; col += CHUNK) {
            float values[CHUNK];
            for (int64_t i = 0, count = read_chunk(ahead, row, col, values); i < count; i += LANES)
                raise_lanes(largest, values + i);
        }
        int64_t bits = 0;
        for (int lane = 0; lane < LANES; lane++)
            bits = rcc_max(bits, largest[lane]);
        out[row] = magnitude_of((int32_t)bits);
    }
}

static void find_column_maxima(struct rcc_arena *arena, struct rcc_read_ahead *ahead, double *out)
{
    int64_t cols = ahead->constant->shape.dims[1];
    int32_t *largest = RCC_NEW_ARRAY(arena, int32_t, rcc_round_up(cols, LANES));
    for (int64_t row = 0; row < ahead->constant->shape.dims[0]; row++) {
        for (int64_t col = 0; col < cols; col += CHUNK) {
            float values[CHUNK];
            for (int64_t i = 0, count = read_chunk(ahead, row, col, values); i < count; i += LANES)
                raise_lanes(largest + col + i, values + i);
        }
    }
    for (int64_t col = 0; col < cols; col++)
        out[col] = magnitude_of(largest[col]);
}

static int64_t term_stride(const struct rcc_layer *layer)
{
    return layer->channel_axis ? layer->n : 1;
}

static int64_t channel_stride(const struct rcc_layer *layer)
{
    return layer->channel_axis ? 1 : layer->k;
}

static const struct rcc_constant *smoothed(struct rcc_arena *arena, const struct rcc_layer *layer,
                                           const double *smoothing)
{
    struct rcc_factors factors = {smoothing, layer->k, term_stride(layer)};
    return smoothing ? rcc_constant_scaled(arena, layer->source, factors, RCC_F32) : layer->source;
}

bool rcc_find_weight_scales(struct rcc_arena *arena, struct rcc_layer *layer, const double *smoothing)
{
    struct rcc_read_ahead ahead;
    rcc_start_read_ahead(&ahead, smoothed(arena, layer, smoothing));
    if (layer->channel_axis)
        find_column_maxima(arena, &ahead, layer->scales);
    else
        find_row_maxima(&ahead, layer->scales);
    layer->weight_noise = 0;
    for (int64_t n = 0; n < layer->n; n++) {
        double scale = layer->scales[n] == 0 ? FLT_MIN : layer->scales[n] / INT8_MAX;
        if (!(scale >= FLT_MIN && scale <= LARGEST_SCALE))
            return false;
        layer->weight_noise += layer->scales[n] == 0 ? 0 : scale * scale * RCC_ROUNDING_VARIANCE;
        layer->scales[n] = (float)scale;
    }
    return true;
}

/* `values` has the spare lanes that read_chunk leaves. */
static double sum_of_squares(const float *values, int64_t count)
{
    double sums[LANES] = {0}, total = 0;
    for (int64_t i = 0; i < count; i += LANES)
#pragma GCC unroll 4
        for (int lane = 0; lane < LANES; lane++)
            sums[lane] += (double)values[i + lane] * values[i + lane];
    for (int lane = 0; lane < LANES; lane++)
        total += sums[lane];
    return total;
}

static void add_squares(double *restrict sums, const float *restrict values, int64_t count)
{
    for (int64_t i = 0; i < count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            sums[i + lane] += (double)values[i + lane] * values[i + lane];
}

double *rcc_weight_energies(struct rcc_arena *arena, const struct rcc_layer *layer)
{
    double *energies = RCC_NEW_ARRAY(arena, double, rcc_round_up(layer->k, LANES));
    int64_t cols = layer->source->shape.dims[1];
    struct rcc_read_ahead ahead;
    rcc_start_read_ahead(&ahead, layer->source);
    for (int64_t row = 0; row < layer->source->shape.dims[0]; row++) {
        for (int64_t col = 0; col < cols; col += CHUNK) {
            float values[CHUNK];
            int64_t count = read_chunk(&ahead, row, col, values);
            if (layer->channel_axis)
                energies[row] += sum_of_squares(values, count);
            else
                add_squares(energies + col, values, count);
        }
    }
    return energies;
}

void rcc_read_terms(struct rcc_arena *arena, const struct rcc_layer_use *use, const int32_t *terms,
                    const struct rcc_tensor *out)
{
    const struct rcc_layer *layer = use->layer;
    int64_t count = out->shape.dims[0], cols = out->shape.dims[1];
    if (layer->channel_axis) {
        for (int64_t i = 0; i < count; i++)
            rcc_constant_read_as(layer->source, terms[i] * layer->n + use->first, use->step, cols, out->dtype,
                                 (char *)out->data + i * cols * rcc_dtypes[out->dtype].size);
        return;
    }
    float *channel = RCC_NEW_ARRAY(arena, float, layer->k);
    struct rcc_read_ahead ahead;
    rcc_start_read_ahead(&ahead, layer->source);
    for (int64_t col = 0; col < cols; col++) {
        rcc_read_ahead_floats(&ahead, (use->first + col * use->step) * layer->k, layer->k, channel);
        for (int64_t i = 0; i < count; i++)
            rcc_store_real(out->dtype, out->data, i * cols + col, channel[terms[i]]);
    }
}

struct rcc_layer rcc_spread_of_channels(struct rcc_arena *arena, const struct rcc_layer *layer, int64_t most)
{
    struct rcc_layer spread = *layer;
    spread.n = rcc_min(layer->n, most);
    spread.channel_axis = 0;
    spread.scales = RCC_NEW_ARRAY(arena, double, spread.n);
    float *values = RCC_NEW_ARRAY(arena, float, spread.n * layer->k);
    if (layer->channel_axis) {
        /* A walk down each column would touch the whole file once for each. */
        float *term = RCC_NEW_ARRAY(arena, float, layer->n);
        struct rcc_read_ahead ahead;
        rcc_start_read_ahead(&ahead, layer->source);
        for (int64_t k = 0; k < layer->k; k++) {
            rcc_read_ahead_floats(&ahead, k * layer->n, layer->n, term);
            for (int64_t i = 0; i < spread.n; i++)
                values[i * layer->k + k] = term[i * layer->n / spread.n];
        }
    } else {
        for (int64_t i = 0; i < spread.n; i++)
            rcc_constant_read_floats(layer->source, i * layer->n / spread.n * layer->k, 1, layer->k,
                                     values + i * layer->k);
    }
    spread.source =
        rcc_constant_of_tensor(arena, &(struct rcc_tensor){RCC_F32, {2, {spread.n, layer->k}}, values});
    return spread;
}

void rcc_make_int8_weights(struct rcc_arena *arena, struct rcc_layer *layer)
{
    double *inverses = RCC_NEW_ARRAY(arena, double, layer->n);
    for (int64_t n = 0; n < layer->n; n++)
        inverses[n] = 1 / layer->scales[n];
    layer->int8 = rcc_constant_quantized(arena, smoothed(arena, layer, layer->group->smoothing),
                                         (struct rcc_factors){inverses, layer->n, channel_stride(layer)});
}

/* The square of that ratio for one channel. */
static double channel_error(const struct rcc_layer *layer, int64_t n)
{
    const double *smoothing = layer->group->smoothing;
    double error = 0, energy = 0;
    for (int64_t k = 0; k < layer->k; k += CHUNK) {
        float exact[CHUNK];
        int8_t rounded[CHUNK];
        int64_t first = n * channel_stride(layer) + k * term_stride(layer),
                count = rcc_min(CHUNK, layer->k - k);
        rcc_constant_read_floats(layer->source, first, term_stride(layer), count, exact);
        rcc_constant_read_as(layer->int8, first, term_stride(layer), count, RCC_I8, rounded);
        for (int64_t i = 0; i < count; i++) {
            double difference = rounded[i] * layer->scales[n] / rcc_smoothing_at(smoothing, k + i) - exact[i];
            error += difference * difference;
            energy += (double)exact[i] * exact[i];
        }
    }
    return energy > 0 ? error / energy : 0;
}

double rcc_weight_error(const struct rcc_layer *layer)
{
    int64_t count = rcc_min(layer->n, MEASURED_CHANNELS);
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += channel_error(layer, i * layer->n / count);
    return sqrt(sum / (double)count);
}
