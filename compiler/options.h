/* What a user may choose about a compilation. */
#pragma once

#include "ir/bundle/records.h"

struct rcc_options {
    int cores;
    enum rcc_target target;
    enum rcc_grade evidence; /* the worst grade allowed */
    bool optimise;           /* false is -O0: no fusion, reuse or chaining */
};

#define RCC_DEFAULT_OPTIONS \
    ((struct rcc_options){  \
        .cores = RCC_CORES, .target = RCC_TARGET_ANY, .evidence = RCC_MEASURED, .optimise = true})
