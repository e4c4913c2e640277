/* A bundle in memory: tables of records, from the emitter or pointing into a file's bytes. */
#pragma once

#include "ir/base/arena.h"
#include "ir/bundle/records.h"

struct rcc_bundle {
    uint32_t format; /* of the file that it was read from; 0 if it is fresh from the emitter */
    enum rcc_target target;
#define RCC_TABLE(section, type, name, required) RCC_VEC(type) name;
#include "ir/bundle/tables.def"
#undef RCC_TABLE
};

static inline const char *rcc_bundle_name(const struct rcc_bundle *bundle, uint32_t name)
{
    return bundle->strings.items + name;
}

static inline bool rcc_is_steady_input(const struct rcc_bundle *bundle, size_t tensor)
{
    for (size_t i = 0; i < bundle->steady_inputs.count; i++)
        if (bundle->steady_inputs.items[i].tensor == tensor)
            return true;
    return false;
}

/* How many of the entry point's first stages a run may skip. */
static inline uint32_t rcc_steady_stages(const struct rcc_bundle *bundle, size_t entry)
{
    for (size_t i = 0; i < bundle->steady_inputs.count; i++)
        if (bundle->steady_inputs.items[i].entry == entry)
            return bundle->steady_inputs.items[i].stages;
    return 0;
}

/* Appends a name. The empty one, or NULL, is the first of every bundle that the emitter makes. */
static inline uint32_t rcc_bundle_add_name(struct rcc_arena *arena, struct rcc_bundle *bundle,
                                           const char *name)
{
    if (!name || !*name)
        return 0;
    uint32_t place = (uint32_t)bundle->strings.count;
    do
        RCC_PUSH(arena, &bundle->strings, *name);
    while (*name++);
    return place;
}

/* A record of `steps` or `setup_steps` as a step that points into the bundle's tables. */
static inline struct rcc_host_step rcc_bundle_step(const struct rcc_bundle *bundle,
                                                   const struct rcc_step_record *record)
{
    struct rcc_host_step step = {
        .rank = (int)record->rank,
        .clears = record->clears.count ? &bundle->clears.items[record->clears.first] : NULL,
        .operands = record->operands.count ? &bundle->operands.items[record->operands.first] : NULL,
        .instructions =
            record->instructions.count ? &bundle->instructions.items[record->instructions.first] : NULL,
        .clear_count = record->clears.count,
        .operand_count = record->operands.count,
        .instruction_count = record->instructions.count,
    };
    for (int d = 0; d < RCC_MAX_STEP_RANK; d++)
        step.dims[d] = record->dims[d];
    return step;
}
