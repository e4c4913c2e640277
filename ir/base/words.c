#include "ir/base/words.h"

#include <math.h>

const struct rcc_word_info rcc_words[RCC_WORD_COUNT] = {
#define RCC_WORD(id, name, operands) {name, operands},
#include "ir/base/words.def"
#undef RCC_WORD
};

/* A negative power truncates like a division. */
static uint64_t power(uint64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t result = 1;
    for (; exponent; exponent /= 2, base *= base)
        result *= exponent % 2 ? base : 1;
    return result;
}

static double real_result(enum rcc_word word, int64_t a, double x, double y)
{
    switch (word) {
    case RCC_WORD_F64_ADD:
        return x + y;
    case RCC_WORD_F64_SUB:
        return x - y;
    case RCC_WORD_F64_MUL:
        return x * y;
    case RCC_WORD_F64_DIV:
        return x / y;
    case RCC_WORD_F64_MOD:
        x = fmod(x, y);
        return x != 0 && (x < 0) != (y < 0) ? x + y : x;
    case RCC_WORD_F64_POW:
        return pow(x, y);
    case RCC_WORD_F64_MAX:
        return isnan(x) || x > y ? x : y;
    case RCC_WORD_F64_MIN:
        return isnan(x) || x < y ? x : y;
    case RCC_WORD_F64_NEG:
        return -x;
    case RCC_WORD_F64_ABS:
        return fabs(x);
    case RCC_WORD_F64_FLOOR:
        return floor(x);
    case RCC_WORD_F64_ROUND:
        return nearbyint(x);
    case RCC_WORD_F64_SQRT:
        return sqrt(x);
    case RCC_WORD_F64_EXP:
        return exp(x);
    case RCC_WORD_F64_LOG:
        return log(x);
    case RCC_WORD_F64_SIN:
        return sin(x);
    case RCC_WORD_F64_COS:
        return cos(x);
    case RCC_WORD_F64_FROM_I64:
        return (double)a;
    case RCC_WORD_F64_FROM_U64:
        return (double)(uint64_t)a;
    default:
        return (union rcc_float_bits){.bits = (int32_t)a}.real;
    }
}

static uint64_t truncated(double x, bool is_unsigned)
{
    if (is_unsigned && x > 0)
        return x < 0x1p64 ? (uint64_t)x : UINT64_MAX;
    int64_t whole;
    rcc_store_real(RCC_I64, &whole, 0, x);
    return (uint64_t)whole;
}

static uint64_t full_result(enum rcc_word word, int64_t a, int64_t b)
{
    double x = (union rcc_double_bits){.bits = a}.real, y = (union rcc_double_bits){.bits = b}.real;
    switch (word) {
    case RCC_WORD_WRAP_ADD:
        return (uint64_t)a + (uint64_t)b;
    case RCC_WORD_WRAP_SUB:
        return (uint64_t)a - (uint64_t)b;
    case RCC_WORD_WRAP_MUL:
        return (uint64_t)a * (uint64_t)b;
    case RCC_WORD_WRAP_POW:
        return power((uint64_t)a, b);
    case RCC_WORD_BIT_AND:
        return (uint64_t)(a & b);
    case RCC_WORD_BIT_OR:
        return (uint64_t)(a | b);
    case RCC_WORD_BIT_XOR:
        return (uint64_t)(a ^ b);
    case RCC_WORD_SHIFT_LEFT:
        return (uint64_t)b < 64 ? (uint64_t)a << b : 0;
    case RCC_WORD_SHIFT_RIGHT:
        return (uint64_t)(a >> ((uint64_t)b < 64 ? b : 63));
    case RCC_WORD_U64_DIV:
        return (uint64_t)a / (uint64_t)b;
    case RCC_WORD_U64_MOD:
        return (uint64_t)a % (uint64_t)b;
    case RCC_WORD_F64_EQUAL:
        return x == y;
    case RCC_WORD_F64_LESS:
        return x < y;
    case RCC_WORD_F64_LESS_EQUAL:
        return x <= y;
    case RCC_WORD_F64_TO_I64:
    case RCC_WORD_F64_TO_U64:
        return truncated(x, word == RCC_WORD_F64_TO_U64);
    case RCC_WORD_F64_TO_F32:
        return (uint64_t)(union rcc_float_bits){.real = (float)x}.bits;
    default:
        x = real_result(word, a, x, y);
        /* Processors differ in the bits of a NaN that they make. */
        return isnan(x) ? UINT64_MAX : (uint64_t)(union rcc_double_bits){.real = x}.bits;
    }
}

int64_t rcc_word_apply(enum rcc_word word, enum rcc_dtype dtype, int64_t a, int64_t b)
{
    int spare = 64 - rcc_dtypes[dtype].bits;
    return (int64_t)(full_result(word, a, b) << spare) >> spare;
}
