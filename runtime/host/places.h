/* Finds the places of a row's best elements, which are its largest values or the boxes that no better one
 * hides, and merges values into places. */
#pragma once

#include "runtime/host/transfer.h"

enum { RCC_PLACES_ROOM = 36 }; /* bytes of work space for each element of a row */

/* Element i is data[i * step]. */
struct rcc_row {
    const uint8_t *data;
    int64_t step;
};

/* `out` has `length` elements, and may be one of the rows that are read. */
struct rcc_places {
    int32_t *out;
    int64_t length, wanted;
    void *room;
};

void rcc_find_top_places(struct rcc_places places, struct rcc_row values, enum rcc_domain domain);

struct rcc_boxes {
    struct rcc_row scores, allowed;
    float most_overlap;
    float (*corner)(const void *context, int64_t box, int number);
    const void *context;
};

void rcc_suppress_boxes(struct rcc_places places, const struct rcc_boxes *boxes);

/* Merges element `at` of `values` into the first of `to`. Both are f32, or both i64. */
void rcc_merge_element(enum rcc_merge merge, const struct rcc_side *to, const void *values, int64_t at);
