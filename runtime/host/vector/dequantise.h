/* Scales the i32 sums of a product on their way from memory, rounding as the instructions would. */
#pragma once

#include "runtime/host/vector/moves.h"

INLINE void dequantise_strip(const struct rcc_tile_value *out, const struct rcc_track *from,
                             struct lines *lines, const struct rcc_tile_value *terms, int64_t row,
                             int64_t groups, int height)
{
    const struct rcc_tile_value gain = terms[RCC_TERM_GAIN], bias = terms[RCC_TERM_BIAS];
    const uint8_t *gains = gain.data, *biases = bias.data + row * bias.pitch;
    const int64_t pitch = out->pitch;
    uint8_t *to = out->data + row * pitch, *in[LINES_TOGETHER];
    floats scales[LINES_TOGETHER];
    UNROLLED
    for (int i = 0; i < height; i++) {
        in[i] = take_line(lines, from);
        scales[i] = load(terms[RCC_TERM_SCALE].data + (row + i) * terms[RCC_TERM_SCALE].pitch);
    }
    for (struct cursor f = first_group(from); groups > 0; groups--, next_group(&f, from)) {
        struct group results[LINES_TOGETHER];
        __builtin_prefetch(in[0] + f.at + from->ahead);
        UNROLLED
        for (int i = 0; i < height; i++) {
            struct group sums = map(get32(place_in(from, in[i] + f.at, false)), float_of_int);
            UNROLLED
            for (int part = 0; part < PARTS; part++)
                results[i].part[part] = sums.part[part] * load(gains + part * sizeof(floats)) * scales[i] +
                                        load(biases + i * bias.pitch + part * sizeof(floats));
        }
        UNROLLED
        for (int i = 0; i < height; i++) {
            UNROLLED
            for (int part = 0; part < PARTS; part++)
                store(to + i * pitch + part * sizeof(floats), results[i].part[part]);
        }
        to += sizeof(struct group);
        gains += gain.step * 4 * RCC_GROUP;
        biases += bias.step * 4 * RCC_GROUP;
    }
}

static void dequantise(const struct rcc_tile_value *out, const struct rcc_track *from,
                       const struct rcc_tile_value *terms, int64_t rows, int64_t groups)
{
    const struct rcc_track track = *from;
    struct lines lines = {0, track.lines};
    int64_t row = 0;
    for (; row + LINES_TOGETHER <= rows; row += LINES_TOGETHER)
        dequantise_strip(out, &track, &lines, terms, row, groups, LINES_TOGETHER);
    for (; row < rows; row++)
        dequantise_strip(out, &track, &lines, terms, row, groups, 1);
}
