/* Adds to an emitted bundle what was found by running its graph. */
#pragma once

#include "compiler/quantize/quantize.h"
#include "ir/bundle/bundle.h"

/* The ranges of the inputs in the samples, which runs are held to, and each layer's error. */
void rcc_note_quantization(struct rcc_arena *arena, struct rcc_bundle *bundle,
                           const struct rcc_quantization *quantization);

/* Fills in the note's name. */
void rcc_note_layer_error(struct rcc_arena *arena, struct rcc_bundle *bundle, const char *name,
                          struct rcc_error_note note);
