/* Small helpers for numbers. */
#pragma once

#include <stdint.h>

#define RCC_COUNT(array) (sizeof(array) / sizeof((array)[0]))

static inline int64_t rcc_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t rcc_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For a >= 0 and b > 0. */
static inline int64_t rcc_ceil_div(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

static inline int64_t rcc_round_up(int64_t a, int64_t multiple)
{
    return rcc_ceil_div(a, multiple) * multiple;
}

/* For qsort: rising. */
static inline int rcc_compare_doubles(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* SplitMix64 (Steele, Lea and Flood): the index-th number of a seeded sequence, in any order. */
static inline uint64_t rcc_random_at(uint64_t seed, uint64_t index)
{
    uint64_t z = seed + (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ z >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ z >> 27) * UINT64_C(0x94d049bb133111eb);
    return z ^ z >> 31;
}
