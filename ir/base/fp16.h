/* IEEE half precision and bfloat16, held as their bits. Narrowing rounds to nearest even, and NaNs convert as
 * they do in F16C and NEON, so that portable and vector code give the same bytes. */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#define RCC_F16_MAX 65504.0

static inline uint32_t rcc_f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float rcc_f32_from_bits(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float rcc_f16_to_f32(uint16_t half)
{
    uint32_t sign = (uint32_t)(half & 0x8000) << 16, magnitude = half & 0x7fffU;
    if (magnitude >= 0x7c00)
        return rcc_f32_from_bits(sign | 0x7f800000 | magnitude << 13 | (magnitude > 0x7c00 ? 0x400000 : 0));
    if (magnitude < 0x400)
        return rcc_f32_from_bits(sign | rcc_f32_bits((float)magnitude * 0x1p-24F));
    return rcc_f32_from_bits(sign | ((magnitude << 13) + (112U << 23)));
}

static inline uint16_t rcc_f32_to_f16(float value)
{
    uint32_t bits = rcc_f32_bits(value), sign = bits >> 16 & 0x8000, magnitude = bits & 0x7fffffff;
    if (magnitude > 0x7f800000)
        return (uint16_t)(sign | 0x7e00 | (magnitude >> 13 & 0x3ff));
    if (magnitude >= 0x477ff000)
        return (uint16_t)(sign | 0x7c00);
    /* Adding 0.5 leaves the subnormal's bits, already rounded, at the bottom of the mantissa. */
    if (magnitude < 0x38800000)
        return (uint16_t)(sign | (rcc_f32_bits(rcc_f32_from_bits(magnitude) + 0.5F) - 0x3f000000));
    return (uint16_t)(sign | (magnitude - (112U << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13);
}

static inline float rcc_bf16_to_f32(uint16_t bits)
{
    return rcc_f32_from_bits((uint32_t)bits << 16);
}

static inline uint16_t rcc_f32_to_bf16(float value)
{
    uint32_t bits = rcc_f32_bits(value);
    return (uint16_t)(isnan(value) ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* Rounds to odd, so that narrowing the result again equals narrowing `value` once. */
static inline float rcc_f64_to_f32_odd(double value)
{
    float nearest = (float)value;
    if ((double)nearest == value || isnan(value))
        return nearest;
    return rcc_f32_from_bits((rcc_f32_bits(nearest) - (fabs((double)nearest) > fabs(value))) | 1);
}
