/* A step that takes each f16 through a costly function of it alone, to another f16. The function has only
 * 65,536 results, so the runtime computes them once and looks them up. The cost model finds it in the same
 * way.
 */
#pragma once

#include "ir/host/step.h"

enum { RCC_HALF_VALUES = 1 << 16 };

/* For a step that is well formed. If so, its first instruction is the load, and its last the store. */
bool rcc_is_half_curve(const struct rcc_host_step *step);
