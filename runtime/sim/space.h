/* The simulator's side of an address space. */
#pragma once

#include "runtime/sim/sim.h"

/* While held, no mapping changes. Several cores may hold one space. */
void rcc_sim_space_hold(struct rcc_sim_space *space);
void rcc_sim_space_release(struct rcc_sim_space *space);

/* The host address of `first`, if one mapping holds [first, end) and allows the access; otherwise NULL. */
uint8_t *rcc_sim_space_find(const struct rcc_sim_space *space, int64_t first, int64_t end, bool write);
