/* Finds the inputs that a graph uses as masks. */
#pragma once

#include "ir/graph/graph.h"

enum rcc_mask_kind { RCC_NO_MASK, RCC_ONE_SHOWS, RCC_ZERO_SHOWS };

/* By node id; only inputs are masks. */
enum rcc_mask_kind *rcc_find_mask_inputs(struct rcc_arena *arena, const struct rcc_graph *graph);
