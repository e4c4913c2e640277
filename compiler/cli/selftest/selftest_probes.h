/* The graphs with which `regcc selftest` tries recipes and times a board. */
#pragma once

#include "compiler/board.h"

struct rcc_probe {
    enum rcc_recipe recipe; /* RCC_RECIPE_UNKNOWN for a workload */
    uint64_t needs;         /* the only other recipes that it may use. Each has an earlier probe */
    const char *graph;
    const char *workload; /* its name, or NULL */
    bool uses_all_cores;
    enum rcc_assumption assumption; /* with one, its inputs hold infinities, NaNs and numbers that overflow */
};

/* All are safest first, and end with one that has no graph. A probe is small and tries one recipe. A
 * workload spends most of its time on one term of the cost model. */
extern const struct rcc_probe rcc_probes[], rcc_assumption_probes[], rcc_workloads[];

const char *rcc_probe_name(const struct rcc_probe *probe);
