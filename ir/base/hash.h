/* The 64-bit XXH3 hash, of bytes at hand or of a stream. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t rcc_hash(const void *bytes, size_t count);

struct rcc_hasher {
    _Alignas(64) unsigned char state[576];
};

void rcc_hasher_start(struct rcc_hasher *hasher);
void rcc_hasher_add(struct rcc_hasher *hasher, const void *bytes, size_t count);
uint64_t rcc_hasher_result(const struct rcc_hasher *hasher);
