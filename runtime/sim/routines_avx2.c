#include "ir/base/fp16.h"
#include "runtime/sim/routines.h"

#ifdef __x86_64__
#include <cpuid.h>
#include <immintrin.h>

#define TARGET __attribute__((target("avx2,fma,f16c")))
#define INLINE TARGET static inline __attribute__((always_inline))

enum { LANES = 8, ROWS = 6 };

typedef float floats __attribute__((vector_size(32)));
typedef int32_t ints __attribute__((vector_size(32)));

INLINE floats from_f16(const uint8_t *bytes)
{
    return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)bytes));
}

INLINE ints from_i8(const uint8_t *bytes)
{
    return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i_u *)bytes));
}

INLINE void to_f16(uint8_t *bytes, floats values)
{
    _mm_storeu_si128((__m128i_u *)bytes, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

INLINE floats fused_multiply_add(floats sum, floats a, floats b)
{
    return _mm256_fmadd_ps(a, b, sum);
}

INLINE ints add_pair_products(ints sum, ints a, ints b)
{
    return sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

/* Transposes the 4x4 square in each half of four vectors. */
INLINE void transpose_halves(const ints rows[4], __m256i out_columns[4])
{
    __m256i low01 = _mm256_unpacklo_epi32((__m256i)rows[0], (__m256i)rows[1]);
    __m256i high01 = _mm256_unpackhi_epi32((__m256i)rows[0], (__m256i)rows[1]);
    __m256i low23 = _mm256_unpacklo_epi32((__m256i)rows[2], (__m256i)rows[3]);
    __m256i high23 = _mm256_unpackhi_epi32((__m256i)rows[2], (__m256i)rows[3]);
    out_columns[0] = _mm256_unpacklo_epi64(low01, low23);
    out_columns[1] = _mm256_unpackhi_epi64(low01, low23);
    out_columns[2] = _mm256_unpacklo_epi64(high01, high23);
    out_columns[3] = _mm256_unpackhi_epi64(high01, high23);
}

INLINE void transpose(ints square[LANES])
{
    __m256i top[4], bottom[4];
    transpose_halves(square, top);
    transpose_halves(square + 4, bottom);
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        square[i] = (ints)_mm256_permute2x128_si256(top[i], bottom[i], 0x20);
        square[i + 4] = (ints)_mm256_permute2x128_si256(top[i], bottom[i], 0x31);
    }
}

#include "runtime/sim/routines.inc"

const struct rcc_sim_routines *rcc_sim_avx2_routines(void)
{
    unsigned eax, ebx, ecx, edx; /* clang 14's __builtin_cpu_supports does not know F16C */
    bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    return f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? &routines : NULL;
}
#else
const struct rcc_sim_routines *rcc_sim_avx2_routines(void)
{
    return NULL;
}
#endif
