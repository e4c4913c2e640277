/* Elementwise ops over the runtime's vector layer, and the table ROUTINES. */
#pragma once

#include "compiler/execute/strip.h"
#include "runtime/host/vector/curves.h"

INLINE void each(const struct rcc_float_span *span,
                 floats (*function)(const struct rcc_attrs *, floats, floats))
{
    const struct rcc_float_span s = *span;
    const struct rcc_attrs attrs = {
        .alpha = s.attrs->alpha, .beta = s.attrs->beta, .min = s.attrs->min, .max = s.attrs->max};
    floats a = splat(*s.a), b = splat(*s.b);
    int64_t i = 0;
    for (; i + LANES <= s.count; i += LANES)
        store(s.out + i, function(&attrs, s.a_moves ? load(s.a + i) : a, s.b_moves ? load(s.b + i) : b));
    if (i == s.count)
        return;
    size_t rest = (size_t)(s.count - i) * sizeof(float);
    if (s.a_moves)
        memcpy(&a, s.a + i, rest);
    if (s.b_moves)
        memcpy(&b, s.b + i, rest);
    floats last = function(&attrs, a, b);
    memcpy(s.out + i, &last, rest);
}

INLINE floats clip(floats x, double least, double most)
{
    return minimum(maximum(x, splat((float)least)), splat((float)most));
}

/* clang-format off */
#define SPANS(X)                                                                  \
    X(ADD, a + b)                                                                 \
    X(SUB, a - b)                                                                 \
    X(MUL, a * b)                                                                 \
    X(DIV, a / b)                                                                 \
    X(MAX, maximum(a, b))                                                         \
    X(MIN, minimum(a, b))                                                         \
    X(NEG, -a)                                                                    \
    X(ABS, magnitude(a))                                                          \
    X(POW, power(a, b))                                                           \
    X(ROUND, round_even(a))                                                       \
    X(RELU, maximum(a, splat(0)))                                                 \
    X(RELU6, clip(a, 0, 6))                                                       \
    X(LEAKY_RELU, choose(a < 0, a * (float)attrs->alpha, a))                      \
    X(CLIP, clip(a, attrs->min, attrs->max))                                      \
    X(SIGMOID, sigmoid(a))                                                        \
    X(TANH, hyperbolic_tangent(a))                                                \
    X(SILU, a * sigmoid(a))                                                       \
    X(ERF, error_function(a))                                                     \
    X(HARDSIGMOID, clip(a * (float)attrs->alpha + (float)attrs->beta, 0, 1))      \
    X(HARDSWISH, a * clip(a / 6 + 0.5F, 0, 1))                                    \
    X(SOFTPLUS, softplus(a))                                                      \
    X(MISH, a * hyperbolic_tangent(softplus(a)))                                  \
    X(EXP, exponential(a))                                                        \
    X(SQRT, square_root(a))
/* clang-format on */

#define DEFINE_SPAN(op, result)                                                 \
    INLINE floats lanes_##op(const struct rcc_attrs *attrs, floats a, floats b) \
    {                                                                           \
        (void)attrs, (void)b;                                                   \
        return (result);                                                        \
    }                                                                           \
    static void span_##op(const struct rcc_float_span *span)                    \
    {                                                                           \
        each(span, lanes_##op);                                                 \
    }
SPANS(DEFINE_SPAN)
DEFINE_SPAN(ERF_GELU, (a * 0.5F * complementary_error_function(a * (float)-M_SQRT1_2)))
DEFINE_SPAN(TANH_GELU, (a * sigmoid((a + a * a * a * 0.044715F) * (float)(M_2_SQRTPI * M_SQRT2))))

static void span_gelu(const struct rcc_float_span *span)
{
    (span->attrs->tanh_form ? span_TANH_GELU : span_ERF_GELU)(span);
}

#define LIST_SPAN(op, result) [RCC_OP_##op] = span_##op,
const struct rcc_float_routines ROUTINES = {multiply_strip, {[RCC_OP_GELU] = span_gelu, SPANS(LIST_SPAN)}};
