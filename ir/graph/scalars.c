#include "ir/graph/scalars.h"

#include "ir/base/numbers.h"

static double smaller(double a, double b)
{
    return isnan(a) || a < b ? a : b;
}

static double clip(double x, double least, double most)
{
    return smaller(rcc_larger(x, least), most);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static double softplus(double x)
{
    return rcc_larger(x, 0) + log1p(exp(-fabs(x)));
}

/* Written with erfc and sigmoid, because 1 + erf and 1 + tanh cancel in the negative tail. */
static double gelu_gate(double x, bool tanh_form)
{
    return tanh_form ? sigmoid(2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)) : erfc(-x / M_SQRT2) / 2;
}

static double modulo(double a, double b)
{
    double rest = fmod(a, b);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

int64_t rcc_to_integer(enum rcc_dtype dtype, double value)
{
    int64_t stored;
    rcc_store_real(dtype, &stored, 0, value);
    return rcc_load_integer(dtype, &stored, 0);
}

/* A negative power truncates like a division. */
static int64_t whole_power(int64_t base, int64_t exponent)
{
    if (base == 1 || base == -1)
        return exponent % 2 ? base : 1;
    if (exponent < 0)
        return 0;
    /* Any other base has saturated after 64 factors; only the parity of the rest matters. */
    int64_t result = 1, factors = rcc_min(exponent, 64 + exponent % 2);
    for (int64_t i = 0; i < factors; i++)
        result = rcc_saturate(RCC_I64, (__int128)result * base);
    return result;
}

/* Each defines a function of `attrs`, `a` and `b`, for a row of ops.def to name. */
#define SCALAR(result_type, type, name, result)                            \
    static result_type name(const struct rcc_attrs *attrs, type a, type b) \
    {                                                                      \
        (void)attrs;                                                       \
        (void)b;                                                           \
        return (result);                                                   \
    }
#define REAL(name, result) SCALAR(double, double, name, result)
#define INTEGER(name, result) SCALAR(__int128, int64_t, name, result)

/* clang-format off */
REAL(real_add, a + b)
REAL(real_sub, a - b)
REAL(real_mul, a * b)
REAL(real_div, a / b)
REAL(real_max, rcc_larger(a, b))
REAL(real_min, smaller(a, b))
REAL(real_neg, -a)
REAL(real_abs, fabs(a))
REAL(real_pow, pow(a, b))
REAL(real_equal, a == b)
REAL(real_less, a < b)
REAL(real_at_most, a <= b)
REAL(real_isnan, isnan(a) != 0)
REAL(real_not, a == 0)
REAL(real_and, a != 0 && b != 0)
REAL(real_or, a != 0 || b != 0)
REAL(real_floor, floor(a))
REAL(real_round, nearbyint(a))
REAL(real_mod, modulo(a, b))
REAL(real_sin, sin(a))
REAL(real_cos, cos(a))
REAL(real_relu, rcc_larger(a, 0))
REAL(real_relu6, clip(a, 0, 6))
REAL(real_leaky, a < 0 ? attrs->alpha * a : a)
REAL(real_clip, clip(a, attrs->min, attrs->max))
REAL(real_sigmoid, sigmoid(a))
REAL(real_tanh, tanh(a))
REAL(real_silu, a * sigmoid(a))
REAL(real_gelu, a * gelu_gate(a, attrs->tanh_form))
REAL(real_erf, erf(a))
REAL(real_elu, a < 0 ? attrs->alpha * expm1(a) : a)
REAL(real_hardsigmoid, clip(attrs->alpha * a + attrs->beta, 0, 1))
REAL(real_hardswish, a * clip(a / 6 + 0.5, 0, 1))
REAL(real_softplus, softplus(a))
REAL(real_mish, a * tanh(softplus(a)))
REAL(real_exp, exp(a))
REAL(real_log, log(a))
REAL(real_sqrt, sqrt(a))
REAL(real_rsqrt, 1 / sqrt(a))
REAL(real_reciprocal, 1 / a)
REAL(real_cast, rcc_round_to(attrs->dtype, a))

INTEGER(integer_add, (__int128)a + b)
INTEGER(integer_sub, (__int128)a - b)
INTEGER(integer_mul, (__int128)a * b)
INTEGER(integer_div, (__int128)a / b)
INTEGER(integer_max, rcc_max(a, b))
INTEGER(integer_min, rcc_min(a, b))
INTEGER(integer_neg, -(__int128)a)
INTEGER(integer_abs, a < 0 ? -(__int128)a : a)
INTEGER(integer_pow, whole_power(a, b))
INTEGER(integer_equal, a == b)
INTEGER(integer_less, a < b)
INTEGER(integer_at_most, a <= b)
INTEGER(integer_not, !a)
INTEGER(integer_and, a && b)
INTEGER(integer_or, a || b)
INTEGER(integer_mod, ((__int128)a % b + b) % b)
INTEGER(integer_relu, rcc_max(a, 0))
INTEGER(integer_relu6, rcc_min(rcc_max(a, 0), 6))
INTEGER(integer_clip, rcc_min(rcc_max(a, rcc_to_integer(RCC_I64, attrs->min)),
                              rcc_to_integer(RCC_I64, attrs->max)))
/* clang-format on */

const struct rcc_scalar rcc_scalars[RCC_OP_COUNT] = {
#define RCC_OP(id, name, least, most, traits, type_rule, real, integer, ...) {real, integer},
#include "ir/graph/ops.def"
#undef RCC_OP
};
