/* Reads arithmetic in a form that does not depend on how it was spelled. */
#include "compiler/rewrite/recognise.h"

enum { MOST_INNER_NODES = 48 };

const struct rcc_node *rcc_uncast(const struct rcc_node *node)
{
    for (int i = 0; i < RCC_PATTERN_DEPTH && node->op == RCC_OP_CAST && node->inputs[0]->dtype == node->dtype;
         i++)
        node = node->inputs[0];
    return node;
}

bool rcc_is_number(const struct rcc_rewrite *r, const struct rcc_node *node, double *out_value)
{
    const struct rcc_constant *known = rcc_known_value(r, node->op == RCC_OP_EXPAND ? node->inputs[0] : node);
    if (!known || !rcc_dtypes[node->dtype].is_float)
        return false;
    float first, value;
    rcc_constant_read_floats(known, 0, 1, 1, &first);
    for (int64_t i = rcc_shape_elements(&known->shape) - 1; i > 0; i--) {
        rcc_constant_read_floats(known, i, 1, 1, &value);
        if (value != first)
            return false;
    }
    *out_value = first;
    return true;
}

const struct rcc_node *rcc_beside_number(const struct rcc_rewrite *r, const struct rcc_node *node,
                                         enum rcc_op op, double *out_number)
{
    bool commutes = op == RCC_OP_ADD || op == RCC_OP_MUL;
    for (int i = 0; node->op == op && i <= commutes; i++)
        if (rcc_is_number(r, node->inputs[1 - i], out_number))
            return node->inputs[i];
    return NULL;
}

static bool add_factor(struct rcc_product *p, const struct rcc_node *node, bool divides)
{
    if (p->count == RCC_MOST_FACTORS)
        return false;
    p->factors[p->count++] = (struct rcc_factor){node, divides};
    return true;
}

static bool add_factors(const struct rcc_rewrite *r, struct rcc_product *p, const struct rcc_node *node,
                        bool divides, int depth)
{
    double number;
    if (rcc_is_number(r, node, &number)) {
        p->coefficient = divides ? p->coefficient / number : p->coefficient * number;
        return true;
    }
    bool is_shared = depth && r->users[node->id] > 1;
    node = rcc_uncast(node);
    if (is_shared || (depth && r->users[node->id] > 1) || depth == RCC_PATTERN_DEPTH)
        return add_factor(p, node, divides);
    if (node->op == RCC_OP_MUL || node->op == RCC_OP_DIV)
        return add_factors(r, p, node->inputs[0], divides, depth + 1) &&
               add_factors(r, p, node->inputs[1], divides != (node->op == RCC_OP_DIV), depth + 1);
    if (node->op == RCC_OP_RECIPROCAL)
        return add_factors(r, p, node->inputs[0], !divides, depth + 1);
    return add_factor(p, node, divides);
}

struct rcc_product rcc_product_of(const struct rcc_rewrite *r, const struct rcc_node *node)
{
    struct rcc_product p = {.coefficient = 1};
    if (!add_factors(r, &p, node, false, 0))
        p.count = 0;
    return p;
}

const struct rcc_node *rcc_multiple_of(const struct rcc_rewrite *r, const struct rcc_node *node,
                                       double *out_coefficient)
{
    struct rcc_product p = rcc_product_of(r, node);
    *out_coefficient = p.coefficient;
    return p.count == 1 && !p.factors[0].divides ? p.factors[0].node : NULL;
}

struct rcc_node *rcc_match_factors(struct rcc_rewrite *r, rcc_pair_rule *rule)
{
    if ((r->node->op != RCC_OP_MUL && r->node->op != RCC_OP_DIV) || !rcc_dtypes[r->node->dtype].is_float ||
        rcc_known_value(r, r->node))
        return NULL;
    struct rcc_product p = rcc_product_of(r, r->node);
    for (int i = 0; p.count <= 3 && i < p.count; i++) {
        if (p.factors[i].divides || !rcc_shape_equal(&p.factors[i].node->shape, &r->node->shape))
            continue;
        for (int j = 0; j < p.count; j++) {
            if (j == i)
                continue;
            struct rcc_factor other = p.count == 3 ? p.factors[3 - i - j] : (struct rcc_factor){0};
            struct rcc_node *found =
                other.divides ? NULL : rule(r, p.coefficient, p.factors[i].node, p.factors[j], other.node);
            if (found)
                return found;
        }
    }
    return NULL;
}

bool rcc_is_private(const struct rcc_rewrite *r, const struct rcc_node *x, const struct rcc_node *other)
{
    const struct rcc_node *inner[MOST_INNER_NODES] = {r->node};
    size_t uses[MOST_INNER_NODES] = {0}, count = 1;
    for (size_t i = 0; i < count; i++) {
        for (int j = 0; j < inner[i]->input_count; j++) {
            const struct rcc_node *operand = inner[i]->inputs[j];
            double number;
            if (rcc_uncast(operand) == x || rcc_uncast(operand) == other ||
                rcc_is_number(r, operand, &number))
                continue;
            size_t at = 0;
            while (at < count && inner[at] != operand)
                at++;
            if (at == MOST_INNER_NODES)
                return false;
            inner[at] = operand;
            uses[at]++;
            count += at == count;
        }
    }
    for (size_t i = 1; i < count; i++)
        if (uses[i] != r->users[inner[i]->id])
            return false;
    return true;
}
