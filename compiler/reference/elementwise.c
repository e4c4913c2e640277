/* Ops that make each element from the matching elements of their operands. */
#include "compiler/reference/evaluate.h"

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

double rcc_reference_scalar(enum rcc_op op, const struct rcc_attrs *attrs, double a, double b)
{
    switch (op) {
    case RCC_OP_ADD:
        return a + b;
    case RCC_OP_SUB:
        return a - b;
    case RCC_OP_MUL:
        return a * b;
    case RCC_OP_DIV:
        return a / b;
    case RCC_OP_MAX:
        return rcc_larger(a, b);
    case RCC_OP_MIN:
        return smaller(a, b);
    case RCC_OP_NEG:
        return -a;
    case RCC_OP_ABS:
        return fabs(a);
    case RCC_OP_POW:
        return pow(a, b);
    case RCC_OP_FLOOR:
        return floor(a);
    case RCC_OP_ROUND:
        return nearbyint(a);
    case RCC_OP_MOD:
        return modulo(a, b);
    case RCC_OP_SIN:
        return sin(a);
    case RCC_OP_COS:
        return cos(a);
    case RCC_OP_RELU:
        return rcc_larger(a, 0);
    case RCC_OP_RELU6:
        return clip(a, 0, 6);
    case RCC_OP_LEAKY_RELU:
        return a < 0 ? attrs->alpha * a : a;
    case RCC_OP_CLIP:
        return clip(a, attrs->min, attrs->max);
    case RCC_OP_SIGMOID:
        return sigmoid(a);
    case RCC_OP_TANH:
        return tanh(a);
    case RCC_OP_SILU:
        return a * sigmoid(a);
    case RCC_OP_GELU:
        return a * gelu_gate(a, attrs->tanh_form);
    case RCC_OP_ERF:
        return erf(a);
    case RCC_OP_ELU:
        return a < 0 ? attrs->alpha * expm1(a) : a;
    case RCC_OP_HARDSIGMOID:
        return clip(attrs->alpha * a + attrs->beta, 0, 1);
    case RCC_OP_HARDSWISH:
        return a * clip(a / 6 + 0.5, 0, 1);
    case RCC_OP_SOFTPLUS:
        return softplus(a);
    case RCC_OP_MISH:
        return a * tanh(softplus(a));
    case RCC_OP_EXP:
        return exp(a);
    case RCC_OP_LOG:
        return log(a);
    case RCC_OP_SQRT:
        return sqrt(a);
    case RCC_OP_RSQRT:
        return 1 / sqrt(a);
    case RCC_OP_RECIPROCAL:
        return 1 / a;
    default:
        return NAN;
    }
}

/* Rounds toward zero and saturates. NaN gives 0. */
static int64_t to_integer(enum rcc_dtype dtype, double value)
{
    int64_t stored;
    rcc_store_real(dtype, &stored, 0, value);
    return rcc_load_integer(dtype, &stored, 0);
}

/* A negative power truncates like a division. */
static int64_t integer_power(int64_t base, int64_t exponent)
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

static __int128 integer_scalar(const struct rcc_node *node, int64_t a, int64_t b)
{
    __int128 wide = a;
    switch (node->op) {
    case RCC_OP_ADD:
        return wide + b;
    case RCC_OP_SUB:
        return wide - b;
    case RCC_OP_MUL:
        return wide * b;
    case RCC_OP_DIV:
        return wide / b;
    case RCC_OP_MOD:
        return (wide % b + b) % b;
    case RCC_OP_MAX:
        return rcc_max(a, b);
    case RCC_OP_MIN:
        return rcc_min(a, b);
    case RCC_OP_NEG:
        return -wide;
    case RCC_OP_ABS:
        return a < 0 ? -wide : wide;
    case RCC_OP_POW:
        return integer_power(a, b);
    case RCC_OP_WORD:
        return rcc_word_apply(node->attrs.word, node->dtype, a, b);
    case RCC_OP_RELU:
        return rcc_max(a, 0);
    case RCC_OP_RELU6:
        return rcc_min(rcc_max(a, 0), 6);
    default:
        return rcc_min(rcc_max(a, to_integer(RCC_I64, node->attrs.min)),
                       to_integer(RCC_I64, node->attrs.max));
    }
}

static void evaluate_where(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++) {
        int chosen = e->in[0].integers[rcc_operand_index(e, 0, i)] ? 1 : 2;
        rcc_copy_element(&e->out, i, &e->in[chosen], rcc_operand_index(e, chosen, i));
    }
}

/* The words that lead from f32 to doubles and back. */
static void convert_word(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++) {
        if (e->out.reals)
            e->out.reals[i] = (float)(union rcc_double_bits){.bits = e->in[0].integers[i]}.real;
        else
            e->out.integers[i] = (union rcc_double_bits){.real = (float)e->in[0].reals[i]}.bits;
    }
}

bool rcc_evaluate_elementwise(const struct rcc_evaluation *e)
{
    const struct rcc_node *node = e->node;
    if (node->op == RCC_OP_WHERE) {
        evaluate_where(e);
        return true;
    }
    if (node->op == RCC_OP_WORD && (e->in[0].reals || e->out.reals)) {
        convert_word(e);
        return true;
    }
    int last = node->input_count - 1;
    for (int64_t i = 0; i < e->count; i++) {
        int64_t left = rcc_operand_index(e, 0, i), right = rcc_operand_index(e, last, i);
        if (e->out.reals) {
            e->out.reals[i] =
                rcc_reference_scalar(node->op, &node->attrs, e->in[0].reals[left], e->in[last].reals[right]);
            continue;
        }
        int64_t a = e->in[0].integers[left], b = e->in[last].integers[right];
        if (b == 0 && rcc_divides_integers(node)) {
            rcc_error(e->ctx, node->loc, "%s '%s': integer division by zero at element %lld of '%s'",
                      rcc_ops[node->op].name, node->name, (long long)right, node->inputs[last]->name);
            return rcc_hint(e->ctx, "replace the zeros first, as with where(), or divide floats");
        }
        e->out.integers[i] = rcc_saturate(node->dtype, integer_scalar(node, a, b));
    }
    return true;
}

static bool holds(const struct rcc_evaluation *e, int64_t i)
{
    int last = e->node->input_count - 1;
    const struct rcc_reference_value *a = &e->in[0], *b = &e->in[last];
    int64_t left = rcc_operand_index(e, 0, i), right = rcc_operand_index(e, last, i);
    bool is_equal = a->reals ? a->reals[left] == b->reals[right] : a->integers[left] == b->integers[right];
    bool is_less = a->reals ? a->reals[left] < b->reals[right] : a->integers[left] < b->integers[right];
    switch (e->node->op) {
    case RCC_OP_EQUAL:
        return is_equal;
    case RCC_OP_LESS:
        return is_less;
    case RCC_OP_LESS_EQUAL:
        return is_less || is_equal;
    case RCC_OP_ISNAN:
        return !is_equal;
    case RCC_OP_NOT:
        return !a->integers[left];
    case RCC_OP_AND:
        return a->integers[left] && b->integers[right];
    default:
        return a->integers[left] || b->integers[right];
    }
}

bool rcc_evaluate_logic(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++)
        e->out.integers[i] = holds(e, i);
    return true;
}

static void cast_element(const struct rcc_evaluation *e, int64_t i)
{
    enum rcc_dtype to = e->node->dtype;
    const struct rcc_reference_value *x = &e->in[0];
    if (e->out.reals)
        e->out.reals[i] = rcc_round_to(to, x->reals ? x->reals[i] : (double)x->integers[i]);
    else if (x->reals)
        e->out.integers[i] = to_integer(to, x->reals[i]);
    else
        e->out.integers[i] = to == RCC_BOOL ? x->integers[i] != 0 : rcc_saturate(to, x->integers[i]);
}

static void scale_element(const struct rcc_evaluation *e, int64_t i)
{
    int64_t at = rcc_operand_index(e, 0, i);
    double scale = e->in[1].reals[rcc_operand_index(e, 1, i)];
    if (e->node->op == RCC_OP_QUANTIZE)
        e->out.integers[i] = to_integer(e->node->dtype, nearbyint(e->in[0].reals[at] / scale));
    else
        e->out.reals[i] = (double)e->in[0].integers[at] * scale;
}

bool rcc_evaluate_conversion(const struct rcc_evaluation *e)
{
    for (int64_t i = 0; i < e->count; i++)
        (e->node->op == RCC_OP_CAST ? cast_element : scale_element)(e, i);
    return true;
}
