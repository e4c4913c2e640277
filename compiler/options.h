/* What a user may choose about a compilation. */
#pragma once

#include "ir/base/arena.h"
#include "ir/bundle/records.h"

struct rcc_sample_file {
    const char *input, *path;
};

enum rcc_scheme { RCC_UNQUANTIZED, RCC_W8A8, RCC_INT8 };

struct rcc_quantize_options {
    enum rcc_scheme scheme;
    RCC_VEC(const char *) kept_names; /* globs for the layers that stay in fp16 */
    RCC_VEC(struct rcc_sample_file) samples;
    double error_budget; /* 0 for the default */
};

struct rcc_options {
    int cores;
    enum rcc_target target;
    enum rcc_grade evidence; /* the worst grade allowed */
    bool optimise;           /* false is -O0: no fusion, reuse or chaining */
    bool avoids_overflow;    /* keep in fp32 what would otherwise be guarded in fp16 */
    enum rcc_fit fit;
    int64_t domain_bytes; /* of weights in one address space; 0 for the default. Only tests set it */
    /* Recipes that are allowed whatever their grade, and recipes that never are. */
    uint64_t proven_recipes, refused_recipes;
    const struct rcc_machine *costs; /* NULL for the target's own */
    const char *board_file;          /* that rcc_compile takes those three from, or NULL */
    struct rcc_quantize_options quantize;
};

#define RCC_DEFAULT_OPTIONS \
    ((struct rcc_options){  \
        .cores = RCC_CORES, .target = RCC_TARGET_ANY, .evidence = RCC_MEASURED, .optimise = true})
