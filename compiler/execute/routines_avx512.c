/* Only products gain from the wider vectors: the other ops wait for memory. */
#include "compiler/execute/routines.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>
#include <string.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f"))), apply_to = function)
#else
#pragma GCC target("avx512f")
#endif

#define LANES 16
#include "runtime/host/vector/lanes.h"

INLINE floats fused(floats a, floats b, floats c)
{
    return _mm512_fmadd_ps(a, b, c);
}

#define TILE_VECTORS 4
#include "compiler/execute/strip.h"

void rcc_multiply_strip_avx512(const struct rcc_strip *strip, float (*sums)[RCC_STRIP_COLS])
{
    multiply_strip(strip, sums);
}

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
