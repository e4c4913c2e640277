/* Arithmetic that no element type has: wrapping, unsigned and in doubles. It works on the bits of integers,
 * so everything that moves or chooses integers serves these values too. */
#pragma once

#include "ir/base/dtype.h"

enum rcc_word {
#define RCC_WORD(id, ...) RCC_WORD_##id,
#include "ir/base/words.def"
#undef RCC_WORD
    RCC_WORD_COUNT
};

struct rcc_word_info {
    char name[15];
    uint8_t operands;
};

extern const struct rcc_word_info rcc_words[RCC_WORD_COUNT];

static inline bool rcc_word_wraps(enum rcc_word word)
{
    return word <= RCC_WORD_WRAP_POW || (word >= RCC_WORD_BIT_AND && word <= RCC_WORD_SHIFT_RIGHT);
}

static inline bool rcc_word_divides(enum rcc_word word)
{
    return word == RCC_WORD_U64_DIV || word == RCC_WORD_U64_MOD;
}

/* The result, cut to the bits of the integer type `dtype`. A word that divides needs a `b` other than 0. */
int64_t rcc_word_apply(enum rcc_word word, enum rcc_dtype dtype, int64_t a, int64_t b);

union rcc_double_bits {
    double real;
    int64_t bits;
};

union rcc_float_bits {
    float real;
    int32_t bits;
};
