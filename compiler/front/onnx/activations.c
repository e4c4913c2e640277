/* Converts activations and the hyperbolic functions. */
#include <math.h>
#include <string.h>

#include "compiler/front/onnx/formula.h"

static struct rcc_node *with_alpha(struct rcc_onnx_op *op, enum rcc_op kind, struct rcc_node *x, double alpha)
{
    return rcc_onnx_add(op, kind, &x, 1, &(struct rcc_attrs){.alpha = alpha});
}

static void convert_with_alpha(struct rcc_onnx_op *op)
{
    enum rcc_op kind = (enum rcc_op)op->variant;
    double alpha = rcc_onnx_attr_float(op, "alpha", kind == RCC_OP_ELU ? 1 : 0.01);
    rcc_onnx_set_output(op, 0, with_alpha(op, kind, rcc_onnx_input(op, 0), alpha));
}

/* Written without a comparison, so that the NPU can compute it. */
static void convert_prelu(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_node *below =
        rcc_onnx_binary(op, RCC_OP_MUL, rcc_onnx_with_number(op, RCC_OP_MIN, x, 0), rcc_onnx_input(op, 1));
    rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_ADD, rcc_onnx_unary(op, RCC_OP_RELU, x), below));
}

static void convert_selu(struct rcc_onnx_op *op)
{
    double alpha = rcc_onnx_attr_float(op, "alpha", 1.6732632423543772);
    double gamma = rcc_onnx_attr_float(op, "gamma", 1.0507009873554805);
    struct rcc_node *elu = with_alpha(op, RCC_OP_ELU, rcc_onnx_input(op, 0), alpha);
    rcc_onnx_set_output(op, 0, rcc_onnx_with_number(op, RCC_OP_MUL, elu, gamma));
}

static void convert_celu(struct rcc_onnx_op *op)
{
    double alpha = rcc_onnx_attr_float(op, "alpha", 1);
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_node *scaled =
        rcc_onnx_with_number(op, RCC_OP_DIV, rcc_onnx_with_number(op, RCC_OP_MIN, x, 0), alpha);
    struct rcc_node *below = with_alpha(op, RCC_OP_ELU, scaled, alpha);
    if (!(alpha > 0))
        rcc_onnx_refuse(op, "alpha is %g, but it must be above 0", alpha);
    rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_ADD, rcc_onnx_unary(op, RCC_OP_RELU, x), below));
}

static void convert_hard_sigmoid(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_attrs attrs = {.alpha = rcc_onnx_attr_float(op, "alpha", 0.2),
                              .beta = rcc_onnx_attr_float(op, "beta", 0.5)};
    rcc_onnx_set_output(op, 0, rcc_onnx_add(op, RCC_OP_HARDSIGMOID, &x, 1, &attrs));
}

static void convert_softsign(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_node *divisor = rcc_onnx_with_number(op, RCC_OP_ADD, rcc_onnx_unary(op, RCC_OP_ABS, x), 1);
    rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_DIV, x, divisor));
}

static void convert_gelu(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    const char *form = rcc_onnx_attr_string(op, "approximate", "none");
    struct rcc_attrs attrs = {.tanh_form = strcmp(form, "tanh") == 0};
    if (!attrs.tanh_form && strcmp(form, "none") != 0)
        rcc_onnx_refuse(op, "approximate is '%s', but it must be 'none' or 'tanh'", form);
    rcc_onnx_set_output(op, 0, rcc_onnx_add(op, RCC_OP_GELU, &x, 1, &attrs));
}

static void convert_swish(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    double alpha = rcc_onnx_attr_float(op, "alpha", 1);
    if (alpha == 1) {
        rcc_onnx_set_output(op, 0, rcc_onnx_unary(op, RCC_OP_SILU, x));
        return;
    }
    struct rcc_node *gate =
        rcc_onnx_unary(op, RCC_OP_SIGMOID, rcc_onnx_with_number(op, RCC_OP_MUL, x, alpha));
    rcc_onnx_set_output(op, 0, rcc_onnx_binary(op, RCC_OP_MUL, x, gate));
}

static void convert_thresholded_relu(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    struct rcc_node *is_above = rcc_onnx_number_with(op, RCC_OP_LESS, rcc_onnx_attr_float(op, "alpha", 1), x);
    rcc_onnx_set_output(op, 0, rcc_onnx_where(op, is_above, x, rcc_onnx_number_like(op, x, 0)));
}

static void convert_shrink(struct rcc_onnx_op *op)
{
    struct rcc_node *x = rcc_onnx_input(op, 0);
    double bias = rcc_onnx_attr_float(op, "bias", 0), limit = rcc_onnx_attr_float(op, "lambd", 0.5);
    if (!rcc_dtypes[x->dtype].is_float)
        rcc_onnx_refuse(op, "only floats are supported");
    struct rcc_node *is_above = rcc_onnx_number_with(op, RCC_OP_LESS, limit, x);
    struct rcc_node *is_below = rcc_onnx_with_number(op, RCC_OP_LESS, x, -limit);
    struct rcc_node *lowered = rcc_onnx_with_number(op, RCC_OP_SUB, x, bias);
    struct rcc_node *rest = rcc_onnx_where(op, is_above, lowered, rcc_onnx_number_like(op, x, 0));
    rcc_onnx_set_output(op, 0,
                        rcc_onnx_where(op, is_below, rcc_onnx_with_number(op, RCC_OP_ADD, x, bias), rest));
}

static struct rcc_node *hyperbolic_cosine(struct rcc_onnx_op *op, struct rcc_node *x)
{
    struct rcc_node *rising = rcc_onnx_unary(op, RCC_OP_EXP, rcc_onnx_with_number(op, RCC_OP_SUB, x, M_LN2));
    struct rcc_node *falling =
        rcc_onnx_unary(op, RCC_OP_EXP, rcc_onnx_number_with(op, RCC_OP_SUB, -M_LN2, x));
    return rcc_onnx_binary(op, RCC_OP_ADD, rising, falling);
}

/* A difference of exponentials would cancel near 0. */
static struct rcc_node *hyperbolic_sine(struct rcc_onnx_op *op, struct rcc_node *x)
{
    struct rcc_node *cosine = hyperbolic_cosine(op, x);
    return rcc_onnx_binary(op, RCC_OP_MUL, cosine, rcc_onnx_unary(op, RCC_OP_TANH, x));
}

static struct rcc_node *inverse_hyperbolic_cosine(struct rcc_onnx_op *op, struct rcc_node *x)
{
    struct rcc_node *below = rcc_onnx_unary(op, RCC_OP_SQRT, rcc_onnx_with_number(op, RCC_OP_SUB, x, 1));
    struct rcc_node *above = rcc_onnx_unary(op, RCC_OP_SQRT, rcc_onnx_with_number(op, RCC_OP_ADD, x, 1));
    struct rcc_node *root = rcc_onnx_binary(op, RCC_OP_MUL, below, above);
    return rcc_onnx_unary(op, RCC_OP_LOG, rcc_onnx_binary(op, RCC_OP_ADD, x, root));
}

/* The function is odd, and its formula cancels for negative values. */
static struct rcc_node *inverse_hyperbolic_sine(struct rcc_onnx_op *op, struct rcc_node *x)
{
    struct rcc_node *square = rcc_onnx_binary(op, RCC_OP_MUL, x, x);
    struct rcc_node *root = rcc_onnx_unary(op, RCC_OP_SQRT, rcc_onnx_with_number(op, RCC_OP_ADD, square, 1));
    struct rcc_node *sum = rcc_onnx_binary(op, RCC_OP_ADD, rcc_onnx_unary(op, RCC_OP_ABS, x), root);
    struct rcc_node *size = rcc_onnx_unary(op, RCC_OP_LOG, sum);
    struct rcc_node *is_negative = rcc_onnx_with_number(op, RCC_OP_LESS, x, 0);
    return rcc_onnx_where(op, is_negative, rcc_onnx_unary(op, RCC_OP_NEG, size), size);
}

static struct rcc_node *inverse_hyperbolic_tangent(struct rcc_onnx_op *op, struct rcc_node *x)
{
    struct rcc_node *above = rcc_onnx_with_number(op, RCC_OP_ADD, x, 1);
    struct rcc_node *ratio =
        rcc_onnx_binary(op, RCC_OP_DIV, above, rcc_onnx_number_with(op, RCC_OP_SUB, 1, x));
    return rcc_onnx_with_number(op, RCC_OP_MUL, rcc_onnx_unary(op, RCC_OP_LOG, ratio), 0.5);
}

enum { COSH, SINH, ACOSH, ASINH, ATANH };

static void convert_hyperbolic(struct rcc_onnx_op *op)
{
    static struct rcc_node *(*const formulas[])(struct rcc_onnx_op *, struct rcc_node *) = {
        [COSH] = hyperbolic_cosine,           [SINH] = hyperbolic_sine,
        [ACOSH] = inverse_hyperbolic_cosine,  [ASINH] = inverse_hyperbolic_sine,
        [ATANH] = inverse_hyperbolic_tangent,
    };
    struct rcc_node *x = rcc_onnx_input(op, 0);
    rcc_onnx_set_output(op, 0,
                        rcc_onnx_cast(op, formulas[op->variant](op, rcc_onnx_in_fp32(op, x)), x->dtype));
}

const struct rcc_onnx_converter rcc_onnx_activation_ops[] = {
    {"Relu", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_RELU, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Sigmoid", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_SIGMOID, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Tanh", rcc_onnx_convert_same, 6, 1, 1, RCC_OP_TANH, RCC_ONNX_FOLLOWS_LENGTHS},
    {"HardSwish", rcc_onnx_convert_same, 14, 1, 1, RCC_OP_HARDSWISH, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Softplus", rcc_onnx_convert_same, 1, 1, 1, RCC_OP_SOFTPLUS, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Mish", rcc_onnx_convert_same, 18, 1, 1, RCC_OP_MISH, RCC_ONNX_FOLLOWS_LENGTHS},
    {"LeakyRelu", convert_with_alpha, 6, 1, 1, RCC_OP_LEAKY_RELU, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Elu", convert_with_alpha, 6, 1, 1, RCC_OP_ELU, RCC_ONNX_FOLLOWS_LENGTHS},
    {"PRelu", convert_prelu, 7, 2, 2, 0, RCC_ONNX_WRAPS | RCC_ONNX_FOLLOWS_LENGTHS},
    {"Selu", convert_selu, 6, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Celu", convert_celu, 12, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"HardSigmoid", convert_hard_sigmoid, 6, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Softsign", convert_softsign, 1, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Gelu", convert_gelu, 20, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Swish", convert_swish, 24, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"ThresholdedRelu", convert_thresholded_relu, 10, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Shrink", convert_shrink, 9, 1, 1, 0, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Cosh", convert_hyperbolic, 9, 1, 1, COSH, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Sinh", convert_hyperbolic, 9, 1, 1, SINH, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Acosh", convert_hyperbolic, 9, 1, 1, ACOSH, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Asinh", convert_hyperbolic, 9, 1, 1, ASINH, RCC_ONNX_FOLLOWS_LENGTHS},
    {"Atanh", convert_hyperbolic, 9, 1, 1, ATANH, RCC_ONNX_FOLLOWS_LENGTHS},
    {0},
};
