/* Multiplies a few rows by weights that stream from their file. Sums are taken in one order on every host. */
#include <string.h>

#include "compiler/quantize/quantize_parts.h"
#include "ir/base/numbers.h"

/* A tile is LINES lines of the stored matrix, and stays in the first-level cache while the rows pass. */
enum { LINES = 4, CHUNK = 1024, LANES = 4 };

typedef float lanes __attribute__((vector_size(LANES * sizeof(float))));

struct tile {
    float values[LINES][CHUNK];
    int64_t lines, length;
};

static lanes load(const float *values)
{
    lanes loaded;
    memcpy(&loaded, values, sizeof loaded);
    return loaded;
}

/* Each line is a channel. */
static void add_dot_products(const struct tile *tile, const float *x, float *out)
{
    lanes sums[LINES] = {{0}};
    int64_t whole = tile->length - tile->length % LANES;
    for (int64_t i = 0; i < whole; i += LANES)
#pragma GCC unroll 4
        for (int line = 0; line < LINES; line++)
            sums[line] += load(x + i) * load(tile->values[line] + i);
    for (int64_t line = 0; line < tile->lines; line++) {
        for (int lane = 0; lane < LANES; lane++)
            out[line] += sums[line][lane];
        for (int64_t i = whole; i < tile->length; i++)
            out[line] += x[i] * tile->values[line][i];
    }
}

/* Each line is a term. */
static void add_scaled_lines(const struct tile *tile, const float *x, float *out)
{
    float factors[LINES] = {0};
    memcpy(factors, x, (size_t)tile->lines * sizeof *x);
    int64_t whole = tile->length - tile->length % LANES;
    for (int64_t i = 0; i < whole; i += LANES) {
        lanes sums = load(out + i);
#pragma GCC unroll 4
        for (int line = 0; line < LINES; line++)
            sums += factors[line] * load(tile->values[line] + i);
        memcpy(out + i, &sums, sizeof sums);
    }
    for (int64_t i = whole; i < tile->length; i++)
        for (int line = 0; line < LINES; line++)
            out[i] += factors[line] * tile->values[line][i];
}

static void read_line(const struct rcc_layer_use *use, struct rcc_read_ahead *ahead, int64_t line,
                      int64_t first, int64_t count, float *out)
{
    const struct rcc_layer *layer = use->layer;
    int64_t start = layer->channel_axis ? line * layer->n + use->first + first * use->step
                                        : (use->first + line * use->step) * layer->k + first;
    if (layer->channel_axis && use->step != 1)
        rcc_constant_read_floats(layer->source, start, use->step, count, out);
    else
        rcc_read_ahead_floats(ahead, start, count, out);
}

void rcc_multiply_by_weights(const struct rcc_layer_use *use, const float *x, int64_t rows, int64_t cols,
                             float *out)
{
    bool lines_are_terms = use->layer->channel_axis;
    int64_t k = use->layer->k, lines = lines_are_terms ? k : cols, length = lines_are_terms ? cols : k;
    struct tile tile;
    struct rcc_read_ahead ahead;
    rcc_start_read_ahead(&ahead, use->layer->source);
    for (int64_t first = 0; first < length; first += CHUNK) {
        for (int64_t line = 0; line < lines; line += LINES) {
            tile.lines = rcc_min(LINES, lines - line);
            tile.length = rcc_min(CHUNK, length - first);
            for (int64_t i = 0; i < tile.lines; i++)
                read_line(use, &ahead, line + i, first, tile.length, tile.values[i]);
            memset(tile.values + tile.lines, 0, (size_t)(LINES - tile.lines) * sizeof *tile.values);
            for (int64_t row = 0; row < rows; row++) {
                if (lines_are_terms)
                    add_scaled_lines(&tile, x + row * k + line, out + row * cols + first);
                else
                    add_dot_products(&tile, x + row * k + first, out + row * cols + line);
            }
        }
    }
}
