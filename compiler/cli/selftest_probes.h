/* The small graphs with which `regcc selftest` tries recipes. */
#pragma once

#include "ir/schedule/recipes.h"

struct rcc_probe {
    enum rcc_recipe recipe;
    uint64_t needs; /* the only other recipes that it may use. Each has an earlier probe */
    const char *graph;
};

/* Safest first. The last has no graph. */
extern const struct rcc_probe rcc_probes[];
