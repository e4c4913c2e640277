/* The guards of strands of convolutions; see docs/ranges.md. */
#pragma once

#include "compiler/lower/lowering.h"

/* Before anything is placed: sets is_in_strand, and makes the extents of such nodes those of fp16 values. */
void rcc_hold_strands(struct rcc_lowering *l);
/* Once every node has its place. */
void rcc_place_guards(struct rcc_lowering *l);

/* Calls `lower` for l->node. Operands that enter or leave a strand there are checked as the host loads them.
 */
struct rcc_view rcc_lower_guarded(struct rcc_lowering *l, struct rcc_view (*lower)(struct rcc_lowering *l));
struct rcc_view rcc_guarded_output(const struct rcc_lowering *l, const struct rcc_node *node);
