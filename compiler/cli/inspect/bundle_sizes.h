#pragma once

#include <stdio.h>

#include "ir/bundle/bundle.h"

/* A line for each dimension of the inputs: the sizes that the bundle takes, and why it takes no others. */
void rcc_bundle_print_sizes(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out);
