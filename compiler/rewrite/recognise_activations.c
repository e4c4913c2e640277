/* Finds GELU and SiLU: x times a gate, which is a curve of a polynomial in x. */
#include <math.h>

#include "compiler/rewrite/recognise.h"

enum { TERMS = 4 };

/* terms[i] multiplies x^i. NaN marks what is no cubic, and spreads by itself. */
struct cubic {
    double terms[TERMS];
};

static const struct cubic no_cubic = {{NAN, NAN, NAN, NAN}};

static struct cubic times(struct cubic a, struct cubic b)
{
    struct cubic product = {{0}};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product.terms[i + j] += a.terms[i] * b.terms[j];
            else if (a.terms[i] * b.terms[j] != 0)
                return no_cubic;
        }
    }
    return product;
}

static struct cubic scaled(struct cubic a, double factor)
{
    return times(a, (struct cubic){{factor}});
}

static struct cubic plus(struct cubic a, struct cubic b)
{
    for (int i = 0; i < TERMS; i++)
        a.terms[i] += b.terms[i];
    return a;
}

/* `budget` counts the nodes that may still be visited. */
static struct cubic cubic_of(const struct rcc_rewrite *r, const struct rcc_node *node,
                             const struct rcc_node *x, int *budget)
{
    double number;
    node = rcc_uncast(node);
    if (node == x)
        return (struct cubic){{0, 1}};
    if (rcc_is_number(r, node, &number))
        return (struct cubic){{number}};
    if (!node->input_count || --*budget < 0)
        return no_cubic;
    struct cubic a = cubic_of(r, node->inputs[0], x, budget);
    if (node->op == RCC_OP_NEG)
        return scaled(a, -1);
    if (node->op == RCC_OP_ADD)
        return plus(a, cubic_of(r, node->inputs[1], x, budget));
    if (node->op == RCC_OP_MUL)
        return times(a, cubic_of(r, node->inputs[1], x, budget));
    if (rcc_beside_number(r, node, RCC_OP_DIV, &number))
        return scaled(a, 1 / number);
    if (rcc_beside_number(r, node, RCC_OP_POW, &number) && (number == 2 || number == 3))
        return times(a, number == 2 ? a : times(a, a));
    return no_cubic;
}

/* Equal but for the rounding of two constants to fp16. */
static bool is_about(double value, double wanted)
{
    return fabs(value - wanted) <= 0x1p-10 * fabs(wanted);
}

/* Whether `curve` is op(linear * x + cubed * x^3). */
static bool is_curve(const struct rcc_rewrite *r, const struct rcc_node *curve, enum rcc_op op,
                     const struct rcc_node *x, double linear, double cubed)
{
    if (curve->op != op)
        return false;
    int budget = RCC_PATTERN_DEPTH;
    struct cubic c = cubic_of(r, curve->inputs[0], x, &budget);
    return c.terms[0] == 0 && c.terms[2] == 0 && is_about(c.terms[1], linear) && is_about(c.terms[3], cubed);
}

/* If the node is height * (1 + curve), however that is multiplied out: the curve. */
static const struct rcc_node *raised_curve(const struct rcc_rewrite *r, const struct rcc_node *node,
                                           double *out_height)
{
    double slope;
    const struct rcc_node *term = rcc_beside_number(r, node, RCC_OP_ADD, out_height);
    const struct rcc_node *curve = term ? rcc_multiple_of(r, term, &slope) : NULL;
    return curve && slope == *out_height ? curve : NULL;
}

static bool is_silu(const struct rcc_rewrite *r, double coefficient, const struct rcc_node *x,
                    struct rcc_factor gate)
{
    if (!gate.divides)
        return coefficient == 1 && is_curve(r, gate.node, RCC_OP_SIGMOID, x, 1, 0);
    double height;
    const struct rcc_node *curve = raised_curve(r, gate.node, &height);
    return curve && coefficient == height && is_curve(r, curve, RCC_OP_EXP, x, -1, 0);
}

static bool is_gelu(const struct rcc_rewrite *r, double coefficient, const struct rcc_node *x,
                    struct rcc_factor gate, bool *out_tanh_form)
{
    double height, slope = sqrt(M_2_PI);
    const struct rcc_node *curve = gate.divides ? NULL : raised_curve(r, gate.node, &height);
    if (!curve || coefficient * height != 0.5)
        return false;
    *out_tanh_form = is_curve(r, curve, RCC_OP_TANH, x, slope, 0.044715 * slope);
    return *out_tanh_form || is_curve(r, curve, RCC_OP_ERF, x, M_SQRT1_2, 0);
}

static bool is_hardswish(const struct rcc_rewrite *r, double coefficient, const struct rcc_node *x,
                         struct rcc_factor gate)
{
    const struct rcc_node *ramp = gate.node;
    if (gate.divides)
        return false;
    if (ramp->op == RCC_OP_HARDSIGMOID)
        return coefficient == 1 && ramp->inputs[0] == x && is_about(ramp->attrs.alpha, 1.0 / 6) &&
               ramp->attrs.beta == 0.5;
    double shift;
    bool clamps =
        ramp->op == RCC_OP_RELU6 || (ramp->op == RCC_OP_CLIP && ramp->attrs.min == 0 && ramp->attrs.max == 6);
    return clamps && is_about(coefficient, 1.0 / 6) &&
           rcc_beside_number(r, ramp->inputs[0], RCC_OP_ADD, &shift) == x && shift == 3;
}

static struct rcc_node *activation_of(struct rcc_rewrite *r, double coefficient, const struct rcc_node *x,
                                      struct rcc_factor gate, const struct rcc_node *other)
{
    struct rcc_attrs attrs = {0};
    enum rcc_op op = is_gelu(r, coefficient, x, gate, &attrs.tanh_form) ? RCC_OP_GELU
                     : is_silu(r, coefficient, x, gate)                 ? RCC_OP_SILU
                     : is_hardswish(r, coefficient, x, gate)            ? RCC_OP_HARDSWISH
                                                                        : RCC_OP_COUNT;
    if (op == RCC_OP_COUNT || !rcc_is_private(r, x, other))
        return NULL;
    struct rcc_node *operand = rcc_copy_of(r, x);
    struct rcc_node *value = rcc_rewrite_add(r, r->node, op, &operand, 1, &attrs);
    if (!other)
        return value;
    return rcc_rewrite_add(r, r->node, RCC_OP_MUL, (struct rcc_node *[]){value, rcc_copy_of(r, other)}, 2,
                           NULL);
}

struct rcc_node *rcc_recognise_activation(struct rcc_rewrite *r)
{
    return rcc_match_factors(r, activation_of);
}
