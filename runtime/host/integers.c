/* Integer instructions that have no vector routine. */
#include "ir/base/numbers.h"
#include "ir/base/words.h"
#include "runtime/host/plan.h"

static int64_t extreme(bool is_negative)
{
    return is_negative ? INT64_MIN : INT64_MAX;
}

static int64_t subtract(int64_t a, int64_t b)
{
    int64_t difference;
    return __builtin_sub_overflow(a, b, &difference) ? extreme(a < 0) : difference;
}

static int64_t multiply(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? extreme((a < 0) != (b < 0)) : product;
}

/* A negative power truncates like a division, and is 0 for a base of 0. */
static int64_t power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    int64_t result = 1;
    for (; exponent; exponent /= 2, base = multiply(base, base)) {
        if (exponent % 2)
            result = multiply(result, base);
    }
    return result;
}

static int64_t modulo(int64_t a, int64_t b)
{
    int64_t rest = b == -1 ? 0 : a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static int64_t apply(const struct rcc_instruction *in, int64_t a, int64_t b, int64_t c)
{
    int64_t sum;
    switch (in->opcode) {
    case RCC_HOST_ADD:
        return __builtin_add_overflow(a, b, &sum) ? extreme(a < 0) : sum;
    case RCC_HOST_SUB:
        return subtract(a, b);
    case RCC_HOST_MUL:
        return multiply(a, b);
    case RCC_HOST_DIV:
        return b == -1 ? subtract(0, a) : a / b;
    case RCC_HOST_MOD:
        return modulo(a, b);
    case RCC_HOST_MAX:
        return rcc_max(a, b);
    case RCC_HOST_MIN:
        return rcc_min(a, b);
    case RCC_HOST_POW:
        return power(a, b);
    case RCC_HOST_NEG:
        return subtract(0, a);
    case RCC_HOST_ABS:
        return a < 0 ? subtract(0, a) : a;
    case RCC_HOST_EQUAL:
        return a == b;
    case RCC_HOST_LESS:
        return a < b;
    case RCC_HOST_LESS_EQUAL:
        return a <= b;
    case RCC_HOST_WORD:
        return rcc_word_apply((enum rcc_word)in->integer, in->dtype, a, b);
    case RCC_HOST_BITS:
    case RCC_HOST_BOUNDED:
        return a;
    default:
        return a ? b : c;
    }
}

static void put(uint8_t *row, int64_t col, enum rcc_dtype dtype, int64_t value)
{
    if (dtype == RCC_I64)
        ((int64_t *)row)[col] = value;
    else
        ((int32_t *)row)[col] =
            (int32_t)rcc_max(rcc_dtypes[dtype].min, rcc_min(rcc_dtypes[dtype].max, value));
}

bool rcc_integer_each(const struct rcc_instruction *in, const struct rcc_tile_value *out,
                      const struct rcc_tile_value *sources, int64_t rows, int64_t cols)
{
    bool divides = in->opcode == RCC_HOST_DIV || in->opcode == RCC_HOST_MOD ||
                   (in->opcode == RCC_HOST_WORD && rcc_word_divides((enum rcc_word)in->integer));
    enum rcc_dtype dtype = in->opcode == RCC_HOST_BITS ? RCC_I32 : in->dtype;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t col = 0; col < cols; col++) {
            int64_t x[3];
            for (int i = 0; i < 3; i++)
                x[i] = rcc_integer_at(sources[i].data + row * sources[i].pitch, col * sources[i].step,
                                      in->dtype == RCC_I64);
            if (divides && !x[1])
                return false;
            put(out->data + row * out->pitch, col, dtype, apply(in, x[0], x[1], x[2]));
        }
    }
    return true;
}

void rcc_integer_reduce(const struct rcc_instruction *in, uint8_t *out, const uint8_t *row, int64_t count)
{
    int64_t sum = 0, wraps = 0, largest = INT64_MIN;
    for (int64_t col = 0; col < count; col++) {
        int64_t value = rcc_integer_at(row, col, in->dtype == RCC_I64);
        if (__builtin_add_overflow(sum, value, &sum))
            wraps += value < 0 ? -1 : 1;
        largest = rcc_max(largest, value);
    }
    put(out, 0, in->dtype, in->opcode == RCC_HOST_ROW_MAX ? largest : wraps ? extreme(wraps < 0) : sum);
}
