/* The vector layer for aarch64. */
#pragma once

#include <arm_neon.h>
#include <sys/auxv.h>

#define LANES 4
#define QUICK_SUBNORMALS 1
#define F16_ARITHMETIC
#include "runtime/host/vector/types.h"

INLINE floats choose(ints mask, floats yes, floats no)
{
    return vbslq_f32((uint32x4_t)mask, yes, no);
}

INLINE floats fused(floats a, floats b, floats c)
{
    return vfmaq_f32(c, a, b);
}

INLINE floats square_root(floats a)
{
    return vsqrtq_f32(a);
}

INLINE floats loose_max(floats a, floats b)
{
    return vmaxq_f32(a, b);
}

INLINE floats strict_max(floats a, floats b)
{
    return vmaxq_f32(a, b);
}

INLINE floats strict_min(floats a, floats b)
{
    return vminq_f32(a, b);
}

INLINE floats in_turn(floats a)
{
    __asm__ volatile("" : "+w"(a));
    return a;
}

INLINE floats with_exponent(floats a, words exponent)
{
    return (floats)vsliq_n_u32((words)a, exponent, 23);
}

INLINE float largest_half(u16x8 halves)
{
    return vcvt_f32_f16((float16x4_t)vdup_n_u16(vmaxvq_u16(halves)))[0];
}

INLINE ints to_ints(floats a)
{
    return vcvtq_s32_f32(a);
}

INLINE ints to_nearest_ints(floats a)
{
    return vcvtnq_s32_f32(a);
}

INLINE ints larger_ints(ints a, ints b)
{
    return vmaxq_s32(a, b);
}

INLINE u16x8 larger_i8(u16x8 a, u16x8 b)
{
    return (u16x8)vmaxq_s8((int8x16_t)a, (int8x16_t)b);
}

INLINE u16x8 larger_i16(u16x8 a, u16x8 b)
{
    return (u16x8)vmaxq_s16((int16x8_t)a, (int16x8_t)b);
}

INLINE u16x8 larger_u16(u16x8 a, u16x8 b)
{
    return vmaxq_u16(a, b);
}

/* Every core of an RK3588 has it, but the simulator also runs on older ones. */
INLINE bool has_f16_arithmetic(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDHP;
}

INLINE u16x8 larger_f16(u16x8 a, u16x8 b)
{
    __asm__(".arch_extension fp16\n\tfmax %0.8h, %0.8h, %1.8h" : "+w"(a) : "w"(b));
    return a;
}

INLINE u16x8 smaller_u16(u16x8 a, u16x8 b)
{
    return vminq_u16(a, b);
}

INLINE ints add_saturating(ints a, ints b)
{
    return vqaddq_s32(a, b);
}

INLINE struct group widen_f16(u16x8 halves)
{
    return (struct group){
        {vcvt_f32_f16(vget_low_f16((float16x8_t)halves)), vcvt_high_f32_f16((float16x8_t)halves)}};
}

INLINE u16x8 narrow_f16(struct group group)
{
    return (u16x8)vcvt_high_f16_f32(vcvt_f16_f32(group.part[0]), group.part[1]);
}

INLINE u16x8 round_off_13_bits(struct group group)
{
    return vrshrn_high_n_u32(vrshrn_n_u32((uint32x4_t)group.part[0], 13), (uint32x4_t)group.part[1], 13);
}

INLINE struct group widen_top(u16x8 tops)
{
    return (struct group){{(floats)vshll_n_u16(vget_low_u16(tops), 16), (floats)vshll_high_n_u16(tops, 16)}};
}

INLINE u16x8 narrow_top(struct group group)
{
    return vuzp2q_u16((uint16x8_t)group.part[0], (uint16x8_t)group.part[1]);
}

INLINE struct group widen_i8(uint64_t bytes)
{
    int16x8_t wide = vmovl_s8(vcreate_s8(bytes));
    return (struct group){{(floats)vmovl_s16(vget_low_s16(wide)), (floats)vmovl_high_s16(wide)}};
}

INLINE uint64_t narrow_i8(struct group group)
{
    int16x8_t wide = vqmovn_high_s32(vqmovn_s32((int32x4_t)group.part[0]), (int32x4_t)group.part[1]);
    return vget_lane_u64(vreinterpret_u64_s8(vqmovn_s16(wide)), 0);
}
