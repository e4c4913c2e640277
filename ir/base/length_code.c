#include "ir/base/length_code.h"

#include "ir/base/numbers.h"

static bool combine(int32_t op, int64_t *a, int64_t b)
{
    switch (op) {
    case RCC_LENGTH_ADD:
        return !__builtin_add_overflow(*a, b, a);
    case RCC_LENGTH_MUL:
        return !__builtin_mul_overflow(*a, b, a);
    case RCC_LENGTH_DIV:
        if (b > 0)
            *a = *a / b - (*a % b < 0);
        return b > 0;
    default:
        *a = op == RCC_LENGTH_MIN ? rcc_min(*a, b) : rcc_max(*a, b);
        return op == RCC_LENGTH_MIN || op == RCC_LENGTH_MAX;
    }
}

bool rcc_length_evaluate(const struct rcc_length_step *steps, size_t count, const int64_t *dimensions,
                         size_t dimension_count, int64_t *out_value)
{
    int64_t stack[RCC_LENGTH_STACK];
    size_t depth = 0;
    for (const struct rcc_length_step *step = steps; step < steps + count; step++) {
        bool is_dimension = step->op == RCC_LENGTH_DIMENSION;
        if (is_dimension || step->op == RCC_LENGTH_NUMBER) {
            if (depth == RCC_LENGTH_STACK || (is_dimension && (size_t)step->operand >= dimension_count))
                return false;
            stack[depth++] = is_dimension ? dimensions[step->operand] : step->operand;
        } else if (depth < 2 || !combine(step->op, &stack[depth - 2], stack[depth - 1])) {
            return false;
        } else {
            depth--;
        }
    }
    *out_value = depth ? stack[0] : 0;
    return depth == 1;
}
