/* Rules that find norms, activations and attention written out in parts. They match on the old graph. */
#pragma once

#include "compiler/rewrite/simplify_rules.h"

rcc_rule rcc_recognise_norm, rcc_recognise_activation, rcc_recognise_attention, rcc_delay_expand;

/* No pattern is deeper, and the limit keeps matching linear in the size of the graph. */
enum { RCC_PATTERN_DEPTH = 16, RCC_MOST_FACTORS = 4 };

/* The value behind any casts to its own type. */
const struct rcc_node *rcc_uncast(const struct rcc_node *node);

/* Whether the node is a known float with one value throughout. */
bool rcc_is_number(const struct rcc_rewrite *r, const struct rcc_node *node, double *out_value);

/* If the node is of `op` and one operand is such a number: the other operand. Otherwise NULL. */
const struct rcc_node *rcc_beside_number(const struct rcc_rewrite *r, const struct rcc_node *node,
                                         enum rcc_op op, double *out_number);

/* A tree of products and quotients, in whatever order it was written. */
struct rcc_product {
    double coefficient;
    int count;
    struct rcc_factor {
        const struct rcc_node *node;
        bool divides;
    } factors[RCC_MOST_FACTORS];
};

/* Below the top, a value with several users is one factor. With too many factors, the count is 0. */
struct rcc_product rcc_product_of(const struct rcc_rewrite *r, const struct rcc_node *node);

/* If the node is a number times one value: that value. Otherwise NULL. */
const struct rcc_node *rcc_multiple_of(const struct rcc_rewrite *r, const struct rcc_node *node,
                                       double *out_coefficient);

/* Two factors of r->node that may form a pattern, and a third that multiplies it, or NULL. Returns what
 * replaces r->node, or NULL. */
typedef struct rcc_node *rcc_pair_rule(struct rcc_rewrite *r, double coefficient, const struct rcc_node *x,
                                       struct rcc_factor partner, const struct rcc_node *other);

/* Tries the rule on each order of the two or three factors of r->node. */
struct rcc_node *rcc_match_factors(struct rcc_rewrite *r, rcc_pair_rule *rule);

/* Whether nothing else uses the values that lie between r->node and these two. `other` may be NULL. */
bool rcc_is_private(const struct rcc_rewrite *r, const struct rcc_node *x, const struct rcc_node *other);
