/* Vectors of LANES elements of 32 bits. */
#pragma once

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES)));

INLINE floats splat(float value)
{
    return value - (floats){0};
}

INLINE floats load(const void *from)
{
    floats value;
    memcpy(&value, from, sizeof value);
    return value;
}

INLINE void store(void *to, floats value)
{
    memcpy(to, &value, sizeof value);
}
