/* When maps are in use, and what follows from that. Time counts the kernels on maps, in order. */
#pragma once

#include "compiler/plan/planner.h"

struct rcc_map_use {
    size_t first, last;
    bool is_used;
    bool is_fixed; /* no map in scratch, or the host uses it: so it stays whole, and as it was laid out */
};

/* By storage. */
struct rcc_map_use *rcc_find_map_uses(struct rcc_arena *arena, const struct rcc_program *program);

/* Adds spare lines below the maps that are not fixed, until each surface is whole cache lines. Otherwise the
 * end of one surface shares a line with the start of the next, and cores could not write rows side by side.
 */
void rcc_add_spare_lines(const struct rcc_planner *p, const struct rcc_map_use *uses);
