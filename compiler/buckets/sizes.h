/* Tells the runtime which sizes an entry point takes. */
#pragma once

#include "ir/bundle/bundle.h"
#include "ir/graph/graph.h"
#include "ir/kernel/kernels.h"

/* Appends the next entry point's sizing. `graph` is as it was read, and `program` is what it was lowered to.
 */
void rcc_record_sizes(struct rcc_arena *arena, struct rcc_bundle *bundle, const struct rcc_graph *graph,
                      const struct rcc_program *program);
