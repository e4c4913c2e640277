/* What every instruction set does alike. Each set's header then defines the
 * same few functions, which portable.h describes. */
#pragma once

#include <math.h>
#include <string.h>

#include "runtime/host/routines.h"
#include "runtime/host/vector/lanes.h"

typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef int16_t i16x8 __attribute__((vector_size(16)));
typedef uint32_t u32x4 __attribute__((vector_size(16)));
typedef uint64_t u64x2 __attribute__((vector_size(16)));

enum { PARTS = RCC_GROUP / LANES };

/* RCC_GROUP values of 32 bits. */
struct group {
    floats part[PARTS];
};

INLINE u16x8 load_atom(const void *from)
{
    u16x8 atom;
    memcpy(&atom, from, sizeof atom);
    return atom;
}

INLINE void store_atom(void *to, u16x8 atom)
{
    memcpy(to, &atom, sizeof atom);
}

#if LANES == 4
INLINE struct group load_halves(const uint8_t *low, const uint8_t *high)
{
    return (struct group){{load(low), load(high)}};
}

INLINE void store_halves(uint8_t *low, uint8_t *high, struct group group)
{
    store(low, group.part[0]);
    store(high, group.part[1]);
}
#endif
