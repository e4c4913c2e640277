/* Finds LayerNorm and RMSNorm. Written out, their squares overflow fp16 and their epsilon vanishes in it. */
#include <math.h>

#include "compiler/rewrite/recognise.h"

static const struct rcc_node *base_of(const struct rcc_rewrite *r, const struct rcc_node *node,
                                      double exponent)
{
    double given;
    const struct rcc_node *base = rcc_beside_number(r, node, RCC_OP_POW, &given);
    return base && given == exponent ? rcc_uncast(base) : NULL;
}

/* If the factor is 1 / sqrt(v): v. */
static const struct rcc_node *under_inverse_root(const struct rcc_rewrite *r, struct rcc_factor factor)
{
    if (factor.node->op == (factor.divides ? RCC_OP_SQRT : RCC_OP_RSQRT))
        return rcc_uncast(factor.node->inputs[0]);
    return base_of(r, factor.node, factor.divides ? 0.5 : -0.5);
}

/* If the node is the mean of each row of a value, and lines up with those rows: that value. */
static const struct rcc_node *averaged(const struct rcc_rewrite *r, const struct rcc_node *node)
{
    double coefficient;
    const struct rcc_node *sum = rcc_multiple_of(r, node, &coefficient);
    if (!sum)
        return NULL;
    struct rcc_shape rows = sum->shape;
    if (sum->op == RCC_OP_RESHAPE)
        sum = rcc_uncast(sum->inputs[0]);
    if (sum->op != RCC_OP_REDUCE_MEAN && sum->op != RCC_OP_REDUCE_SUM)
        return NULL;
    struct rcc_shape wanted = sum->inputs[0]->shape;
    int last = wanted.rank - 1;
    double share = sum->op == RCC_OP_REDUCE_MEAN ? 1 : 1 / (double)wanted.dims[last];
    bool is_mean = coefficient == share || coefficient == rcc_round_to(sum->dtype, share);
    wanted.dims[last] = 1;
    return is_mean && sum->attrs.axis == last && rcc_shape_equal(&rows, &wanted) ? rcc_uncast(sum->inputs[0])
                                                                                 : NULL;
}

static const struct rcc_node *squared(const struct rcc_rewrite *r, const struct rcc_node *node)
{
    if (node->op == RCC_OP_MUL && rcc_uncast(node->inputs[0]) == rcc_uncast(node->inputs[1]))
        return rcc_uncast(node->inputs[0]);
    return base_of(r, node, 2);
}

/* If the node is x - mean(x): x. */
static const struct rcc_node *centred(const struct rcc_rewrite *r, const struct rcc_node *node)
{
    if (node->op != RCC_OP_SUB)
        return NULL;
    const struct rcc_node *x = rcc_uncast(node->inputs[0]);
    return averaged(r, node->inputs[1]) == x ? x : NULL;
}

static bool is_one_row(const struct rcc_node *node)
{
    return rcc_shape_elements(&node->shape) == rcc_last_dim(&node->shape, 1);
}

static struct rcc_node *norm_of(struct rcc_rewrite *r, double coefficient, const struct rcc_node *top,
                                struct rcc_factor root, const struct rcc_node *gain)
{
    const struct rcc_node *variance = under_inverse_root(r, root);
    if (!variance || coefficient != 1)
        return NULL;
    struct rcc_attrs attrs = {0};
    const struct rcc_node *mean = rcc_beside_number(r, variance, RCC_OP_ADD, &attrs.eps);
    const struct rcc_node *squares = averaged(r, mean ? mean : variance);
    const struct rcc_node *bottom = squares ? squared(r, squares) : NULL;
    if (!bottom || !isfinite(attrs.eps) || attrs.eps < 0 || !rcc_shape_equal(&squares->shape, &top->shape))
        return NULL;

    const struct rcc_node *x = centred(r, top);
    bool is_layernorm =
        x && x == centred(r, bottom) && rcc_shape_equal(&x->shape, &top->shape) && rcc_is_private(r, x, gain);
    if (!is_layernorm && (top != bottom || !rcc_is_private(r, top, gain)))
        return NULL;
    struct rcc_node *inputs[] = {rcc_copy_of(r, is_layernorm ? x : top), gain ? rcc_copy_of(r, gain) : NULL};
    return rcc_rewrite_add(r, r->node, is_layernorm ? RCC_OP_LAYERNORM : RCC_OP_RMSNORM, inputs, gain ? 2 : 1,
                           &attrs);
}

/* The product under the sum has been replaced already. */
static struct rcc_node *with_bias(struct rcc_rewrite *r)
{
    for (int i = 0; i < 2; i++) {
        const struct rcc_node *given = r->node->inputs[i], *product = rcc_uncast(given),
                              *bias = r->node->inputs[1 - i], *norm = rcc_copy_of(r, product);
        if (norm->op != RCC_OP_LAYERNORM || norm->input_count != 2 || product->op == RCC_OP_LAYERNORM ||
            r->users[given->id] > 1 || r->users[product->id] > 1 || !is_one_row(bias) ||
            !rcc_shape_equal(&norm->shape, &r->node->shape))
            continue;
        struct rcc_node *inputs[] = {norm->inputs[0], norm->inputs[1], rcc_copy_of(r, bias)};
        return rcc_rewrite_add(r, r->node, RCC_OP_LAYERNORM, inputs, 3, &norm->attrs);
    }
    return NULL;
}

struct rcc_node *rcc_recognise_norm(struct rcc_rewrite *r)
{
    return r->node->op == RCC_OP_ADD ? with_bias(r) : rcc_match_factors(r, norm_of);
}
