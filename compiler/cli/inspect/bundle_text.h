/* A bundle as text for people. It may come from a file or straight from the emitter. */
#pragma once

#include <stdio.h>

#include "ir/bundle/bundle.h"

struct rcc_text_style {
    bool registers; /* also each task's words and each host step's program */
    bool colour;
};

/* The whole schedule, as `regcc inspect` shows it. */
void rcc_bundle_print(struct rcc_arena *arena, const struct rcc_bundle *bundle, struct rcc_text_style style,
                      FILE *out);

/* The lines at its top: the sizes of the bundle, then the counts and modelled time of each entry point. */
void rcc_bundle_print_summary(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out);

/* Every task's words as a .regs file, with 0 in each address and no links. */
void rcc_bundle_print_words(struct rcc_arena *arena, const struct rcc_bundle *bundle, FILE *out);
