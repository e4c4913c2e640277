/* What `regcc check` says about the layers' errors. */
#pragma once

#include "compiler/reference/damage.h"
#include "ir/bundle/bundle.h"

/* The share of values that saturated, in all and in the worst layers. Nothing without fixed scales. */
void rcc_print_saturation(struct rcc_arena *arena, const struct rcc_damage *damage);

/* A bar for each layer whose error is known. */
void rcc_plot_damage(struct rcc_arena *arena, const struct rcc_damage *damage);

/* Puts the same figures in place of those that the bundle had. */
void rcc_note_damage(struct rcc_arena *arena, struct rcc_bundle *bundle, const struct rcc_damage *damage);
