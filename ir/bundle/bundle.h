/* A bundle in memory: tables of records, from the emitter or pointing into a file's bytes. */
#pragma once

#include "ir/base/arena.h"
#include "ir/bundle/records.h"

struct rcc_bundle {
    enum rcc_target target;
#define RCC_TABLE(section, type, name, required) RCC_VEC(type) name;
#include "ir/bundle/tables.def"
#undef RCC_TABLE
};

static inline const char *rcc_bundle_name(const struct rcc_bundle *bundle, uint32_t name)
{
    return bundle->strings.items + name;
}
