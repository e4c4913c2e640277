/* What `regcc compile` and `regcc check` say about int8. */
#pragma once

#include "compiler/compile.h"

/* How much is in int8, at what error, and which layers stay in fp16 and why. Returns false for a float graph,
 * of which it says nothing. */
bool rcc_print_int8_summary(struct rcc_arena *arena, const struct rcc_compilation *compilation, FILE *out);
