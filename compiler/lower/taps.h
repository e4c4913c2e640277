/* Taps copy values out of a program as extra outputs. They are attached once all that can change a result has
 * been decided, so a tapped bundle computes what the plain one does. */
#pragma once

#include "ir/kernel/kernels.h"

struct rcc_tap {
    struct rcc_program_tensor output; /* with no name if the program never holds the value */
    const struct rcc_storage *source;
    rcc_kernel_list copy;
};

/* Writes the kernels that copy each of graph->tapped, and keeps them out of the program for now.
 * Needs: a lowered graph, not yet linked. */
struct rcc_lowering;
void rcc_prepare_taps(struct rcc_lowering *l);

/* Adds the taps whose values have survived fusion.
 * Needs: epilogues fused, and host kernels not yet. Needs and leaves: linked kernels. */
void rcc_attach_taps(struct rcc_ctx *ctx, struct rcc_program *program);
