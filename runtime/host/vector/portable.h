/* The vector layer for any CPU. */
#pragma once

#define LANES 4
#define QUICK_SUBNORMALS 1 /* beside the time that the rest takes */
#include "runtime/host/vector/types.h"

#include "ir/base/fp16.h"

/* Too long to inline, and not every includer needs each. */
#define SHARED static __attribute__((unused))

/* Each lane of `mask` is all ones or all zeros. */
INLINE floats choose(ints mask, floats yes, floats no)
{
    return (floats)((mask & (ints)yes) | (~mask & (ints)no));
}

/* a * b + c, rounded once. */
SHARED floats fused(floats a, floats b, floats c)
{
    for (int i = 0; i < LANES; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

SHARED floats square_root(floats a)
{
    for (int i = 0; i < LANES; i++)
        a[i] = sqrtf(a[i]);
    return a;
}

/* Either operand if one is NaN, or if both are zeros. */
INLINE floats loose_max(floats a, floats b)
{
    return choose(a > b, a, b);
}

/* A NaN if either is one. */
INLINE floats strict_max(floats a, floats b)
{
    return choose((a > b) | (a != a), a, b); /* NOLINT(misc-redundant-expression) */
}

/* A NaN if `a` is one. `b` is neither that nor a zero. */
INLINE floats strict_min(floats a, floats b)
{
    return choose(a > b, b, a);
}

/* `a` itself, which the compiler may be told to compute just here. */
INLINE floats in_turn(floats a)
{
    return a;
}

/* The mantissa of `a`, under the low nine bits of `exponent`. */
INLINE floats with_exponent(floats a, words exponent)
{
    return (floats)(((words)a & 0x7fffff) | exponent << 23);
}

/* The half whose bits are the largest number. */
SHARED float largest_half(u16x8 halves)
{
    uint16_t top = 0;
    for (int i = 0; i < RCC_GROUP; i++)
        top = halves[i] > top ? halves[i] : top;
    return rcc_f16_to_f32(top);
}

/* Toward zero, saturating; NaN gives 0. */
SHARED ints to_ints(floats a)
{
    ints out = {0};
    for (int i = 0; i < LANES; i++)
        out[i] = isnan(a[i]) ? 0 : a[i] >= 0x1p31F ? INT32_MAX : a[i] <= -0x1p31F ? INT32_MIN : (int32_t)a[i];
    return out;
}

/* Ties to even, saturating at 2^30 or beyond; NaN gives 0. */
SHARED ints to_nearest_ints(floats a)
{
    for (int i = 0; i < LANES; i++)
        a[i] = rintf(a[i]);
    return to_ints(a);
}

INLINE ints larger_ints(ints a, ints b)
{
    return (ints)choose(a > b, (floats)a, (floats)b);
}

INLINE u16x8 larger_i8(u16x8 a, u16x8 b)
{
    typedef int8_t i8x16 __attribute__((vector_size(16)));
    return b ^ ((a ^ b) & (u16x8)((i8x16)a > (i8x16)b));
}

INLINE u16x8 larger_i16(u16x8 a, u16x8 b)
{
    return b ^ ((a ^ b) & (u16x8)((i16x8)a > (i16x8)b));
}

INLINE u16x8 larger_u16(u16x8 a, u16x8 b)
{
    return b ^ ((a ^ b) & (u16x8)(a > b));
}

INLINE u16x8 smaller_u16(u16x8 a, u16x8 b)
{
    return b ^ ((a ^ b) & (u16x8)(a < b));
}

INLINE ints add_saturating(ints a, ints b)
{
    ints sum = (ints)((words)a + (words)b);
    return (ints)choose(((a ^ sum) & (b ^ sum)) >> 31, (floats)((a >> 31) ^ INT32_MAX), (floats)sum);
}

SHARED struct group widen_f16(u16x8 halves)
{
    struct group out = {0};
    for (int i = 0; i < RCC_GROUP; i++)
        out.part[i / LANES][i % LANES] = rcc_f16_to_f32(halves[i]);
    return out;
}

SHARED u16x8 narrow_f16(struct group group)
{
    u16x8 out = {0};
    for (int i = 0; i < RCC_GROUP; i++)
        out[i] = rcc_f32_to_f16(group.part[i / LANES][i % LANES]);
    return out;
}

/* Between 16 bits and the top of each lane. */
SHARED struct group widen_top(u16x8 tops)
{
    struct group out = {0};
    for (int i = 0; i < RCC_GROUP; i++)
        out.part[i / LANES][i % LANES] = rcc_bf16_to_f32(tops[i]);
    return out;
}

SHARED u16x8 narrow_top(struct group group)
{
    u16x8 out = {0};
    for (int i = 0; i < RCC_GROUP; i++)
        out[i] = (uint16_t)(((words)group.part[i / LANES])[i % LANES] >> 16);
    return out;
}

/* Of integers below 2^28. Ties go up. */
INLINE u16x8 round_off_13_bits(struct group group)
{
    for (int i = 0; i < PARTS; i++)
        group.part[i] = (floats)(((words)group.part[i] + 0x1000) << 3);
    return narrow_top(group);
}

/* Between signed bytes and integer lanes, saturating. */
SHARED struct group widen_i8(uint64_t bytes)
{
    ints parts[PARTS] = {0};
    for (int i = 0; i < RCC_GROUP; i++)
        parts[i / LANES][i % LANES] = (int32_t)((uint32_t)(bytes >> 8 * i) << 24) >> 24;
    return (struct group){{(floats)parts[0], (floats)parts[1]}};
}

SHARED uint64_t narrow_i8(struct group group)
{
    uint64_t bytes = 0;
    for (int i = 0; i < RCC_GROUP; i++) {
        int32_t value = ((ints)group.part[i / LANES])[i % LANES];
        bytes |= (uint64_t)(uint8_t)(value < INT8_MIN   ? INT8_MIN
                                     : value > INT8_MAX ? INT8_MAX
                                                        : value)
                 << 8 * i;
    }
    return bytes;
}
