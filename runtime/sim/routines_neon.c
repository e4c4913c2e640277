#include "ir/base/fp16.h"
#include "runtime/sim/routines.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define TARGET
#define INLINE static inline __attribute__((always_inline))

enum { LANES = 4, ROWS = 6 };

typedef float floats __attribute__((vector_size(16)));
typedef int32_t ints __attribute__((vector_size(16)));

INLINE floats from_f16(const uint8_t *bytes)
{
    return (floats)vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(bytes)));
}

INLINE ints from_i8(const uint8_t *bytes)
{
    return (ints)vmovl_s8(vreinterpret_s8_u8(vld1_u8(bytes)));
}

INLINE void to_f16(uint8_t *bytes, floats values)
{
    vst1_u8(bytes, vreinterpret_u8_f16(vcvt_f16_f32((float32x4_t)values)));
}

INLINE floats fused_multiply_add(floats sum, floats a, floats b)
{
    return (floats)vfmaq_f32((float32x4_t)sum, (float32x4_t)a, (float32x4_t)b);
}

/* The values came from int8, so each product fits in 16 bits. */
INLINE ints add_pair_products(ints sum, ints a, ints b)
{
    return (ints)vpadalq_s16((int32x4_t)sum, vmulq_s16((int16x8_t)a, (int16x8_t)b));
}

INLINE void transpose(ints square[LANES])
{
    int64x2_t even01 = (int64x2_t)vtrn1q_s32((int32x4_t)square[0], (int32x4_t)square[1]);
    int64x2_t odd01 = (int64x2_t)vtrn2q_s32((int32x4_t)square[0], (int32x4_t)square[1]);
    int64x2_t even23 = (int64x2_t)vtrn1q_s32((int32x4_t)square[2], (int32x4_t)square[3]);
    int64x2_t odd23 = (int64x2_t)vtrn2q_s32((int32x4_t)square[2], (int32x4_t)square[3]);
    square[0] = (ints)vtrn1q_s64(even01, even23);
    square[1] = (ints)vtrn1q_s64(odd01, odd23);
    square[2] = (ints)vtrn2q_s64(even01, even23);
    square[3] = (ints)vtrn2q_s64(odd01, odd23);
}

#include "runtime/sim/routines.inc"

const struct rcc_sim_routines *rcc_sim_neon_routines(void)
{
    return &routines;
}
#else
const struct rcc_sim_routines *rcc_sim_neon_routines(void)
{
    return NULL;
}
#endif
