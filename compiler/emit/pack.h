/* Packs constants into the layouts that a schedule gives them, any range of bytes at a time. */
#pragma once

#include "ir/schedule/schedule.h"

enum { RCC_PACK_TILE_ELEMENTS = 16384 };

/* The working memory of one thread. */
struct rcc_pack_scratch {
    int64_t read[RCC_PACK_TILE_ELEMENTS], tile[RCC_PACK_TILE_ELEMENTS];
};

/* NULL if the constant reads only inside its source and fits its size; otherwise what is wrong. */
const char *rcc_packed_constant_fault(const struct rcc_packed_constant *constant, bool in_nibbles);

/* The last place in (begin, end] where cutting the constant's bytes costs no speed, or else `end`. */
int64_t rcc_pack_cut(const struct rcc_packed_constant *constant, bool in_nibbles, int64_t begin, int64_t end);

/* Writes bytes [begin, end) of the constant, which are whole elements. With `in_nibbles`, `out` needs room
 * for twice as many. Safe on several threads. */
void rcc_pack(const struct rcc_packed_constant *constant, bool in_nibbles, int64_t begin, int64_t end,
              uint8_t *out, struct rcc_pack_scratch *scratch);
