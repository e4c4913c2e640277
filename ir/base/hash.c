#include "ir/base/hash.h"

/* Compiled in, so that the runtime needs no libxxhash on the board. */
#define XXH_INLINE_ALL
#include <xxhash.h>

_Static_assert(sizeof(XXH3_state_t) <= sizeof(struct rcc_hasher), "rcc_hasher must hold an XXH3 state");

uint64_t rcc_hash(const void *bytes, size_t count)
{
    return XXH3_64bits(bytes, count);
}

void rcc_hasher_start(struct rcc_hasher *hasher)
{
    XXH3_INITSTATE((XXH3_state_t *)hasher);
    XXH3_64bits_reset((XXH3_state_t *)hasher);
}

void rcc_hasher_add(struct rcc_hasher *hasher, const void *bytes, size_t count)
{
    XXH3_64bits_update((XXH3_state_t *)hasher, bytes, count);
}

uint64_t rcc_hasher_result(const struct rcc_hasher *hasher)
{
    return XXH3_64bits_digest((const XXH3_state_t *)hasher);
}
