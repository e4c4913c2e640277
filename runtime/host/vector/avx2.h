/* The vector layer for AVX2 with FMA and F16C. */
#pragma once

#define LANES 8
#define QUICK_SUBNORMALS 0
#include "runtime/host/vector/types.h"

INLINE struct group load_halves(const uint8_t *low, const uint8_t *high)
{
    return (struct group){{_mm256_set_m128((__m128)load_atom(high), (__m128)load_atom(low))}};
}

INLINE void store_halves(uint8_t *low, uint8_t *high, struct group group)
{
    store_atom(low, (u16x8)_mm256_castps256_ps128(group.part[0]));
    store_atom(high, (u16x8)_mm256_extractf128_ps(group.part[0], 1));
}

INLINE floats choose(ints mask, floats yes, floats no)
{
    return _mm256_blendv_ps(no, yes, (floats)mask);
}

INLINE floats fused(floats a, floats b, floats c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE floats square_root(floats a)
{
    return _mm256_sqrt_ps(a);
}

INLINE floats loose_max(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

INLINE floats strict_max(floats a, floats b)
{
    return _mm256_or_ps(_mm256_max_ps(a, b), _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

INLINE floats strict_min(floats a, floats b)
{
    return _mm256_min_ps(b, a);
}

INLINE floats in_turn(floats a)
{
    return a;
}

INLINE floats with_exponent(floats a, words exponent)
{
    return (floats)(((words)a & 0x7fffff) | exponent << 23);
}

INLINE float largest_half(u16x8 halves)
{
    return _mm_cvtph_ps(~_mm_minpos_epu16((__m128i)~halves))[0];
}

/* The instruction gives INT32_MIN for all that does not fit. */
INLINE ints to_ints(floats a)
{
    return ((ints)_mm256_cvttps_epi32(a) ^ (a >= 0x1p31F)) & (ints)_mm256_cmp_ps(a, a, _CMP_ORD_Q);
}

INLINE ints to_nearest_ints(floats a)
{
    return (ints)_mm256_cvtps_epi32(_mm256_min_ps(a, splat(0x1p30F))) & (ints)_mm256_cmp_ps(a, a, _CMP_ORD_Q);
}

INLINE ints larger_ints(ints a, ints b)
{
    return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE u16x8 larger_i8(u16x8 a, u16x8 b)
{
    return (u16x8)_mm_max_epi8((__m128i)a, (__m128i)b);
}

INLINE u16x8 larger_i16(u16x8 a, u16x8 b)
{
    return (u16x8)_mm_max_epi16((__m128i)a, (__m128i)b);
}

INLINE u16x8 larger_u16(u16x8 a, u16x8 b)
{
    return (u16x8)_mm_max_epu16((__m128i)a, (__m128i)b);
}

INLINE u16x8 smaller_u16(u16x8 a, u16x8 b)
{
    return (u16x8)_mm_min_epu16((__m128i)a, (__m128i)b);
}

/* Blends look at the sign bit alone. */
INLINE ints add_saturating(ints a, ints b)
{
    ints sum = (ints)((words)a + (words)b);
    return (ints)choose((a ^ sum) & (b ^ sum), (floats)((a >> 31) ^ INT32_MAX), (floats)sum);
}

INLINE struct group widen_f16(u16x8 halves)
{
    return (struct group){{_mm256_cvtph_ps((__m128i)halves)}};
}

INLINE u16x8 narrow_f16(struct group group)
{
    return (u16x8)_mm256_cvtps_ph(group.part[0], _MM_FROUND_TO_NEAREST_INT);
}

INLINE struct group widen_top(u16x8 tops)
{
    return (struct group){{(floats)((words)_mm256_cvtepu16_epi32((__m128i)tops) << 16)}};
}

INLINE __m128i narrow_i16(ints a)
{
    return _mm_packs_epi32(_mm256_castsi256_si128((__m256i)a), _mm256_extracti128_si256((__m256i)a, 1));
}

INLINE u16x8 narrow_top(struct group group)
{
    return (u16x8)narrow_i16((ints)group.part[0] >> 16);
}

INLINE u16x8 round_off_13_bits(struct group group)
{
    return (u16x8)narrow_i16(((ints)group.part[0] + 0x1000) >> 13);
}

INLINE struct group widen_i8(uint64_t bytes)
{
    return (struct group){{(floats)_mm256_cvtepi8_epi32(_mm_cvtsi64_si128((int64_t)bytes))}};
}

INLINE uint64_t narrow_i8(struct group group)
{
    __m128i wide = narrow_i16((ints)group.part[0]);
    return (uint64_t)_mm_cvtsi128_si64(_mm_packs_epi16(wide, wide));
}
