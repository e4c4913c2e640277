/* What `regcc check` says about the layers' errors. */
#pragma once

#include "compiler/quantize/quantize.h"
#include "compiler/reference/damage.h"
#include "ir/bundle/bundle.h"

/* The share of values that saturated, in all and in the worst layers. Nothing without fixed scales. */
void rcc_print_saturation(struct rcc_arena *arena, const struct rcc_damage *damage);

/* A bar for each layer whose error is known. */
void rcc_plot_damage(struct rcc_arena *arena, const struct rcc_damage *damage);

/* Puts the same figures in place of those that the bundle had. */
void rcc_note_damage(struct rcc_arena *arena, struct rcc_bundle *bundle, const struct rcc_damage *damage);

/* Prints the error of each output, or part of one, against the float graph's, as the budget measures it.
 * Returns false after reporting the worst, if that is over `allowed`. */
bool rcc_report_loss(struct rcc_ctx *ctx, const struct rcc_graph *float_graph,
                     const struct rcc_tensor *outputs, const struct rcc_tensor *float_outputs,
                     double allowed);

/* "output0 (part boxes)", or the output's name alone. */
const char *rcc_output_part_text(struct rcc_arena *arena, const struct rcc_output_error *error);
