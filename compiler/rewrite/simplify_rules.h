/* The rules that simplify.c runs, and what they share. */
#pragma once

#include "compiler/rewrite/rewrite.h"

/* The state of every rule. */
struct rcc_simplifier {
    bool optimise;
    const struct rcc_constant **values; /* by old id; see rcc_evaluate_small */
    bool *stays_wide;       /* by old id: a product that is computed once, in fp32, for all its users */
    struct rcc_node **wide; /* by old id: that product in the new graph */
    struct rcc_map constants, nodes; /* those seen so far, for merging */
    struct rcc_sibling *siblings;    /* by old id; see merge_siblings.c */
};

rcc_rule rcc_merge_repeats, rcc_drop_identities, rcc_fold_constants, rcc_scale_weights, rcc_distribute_scales,
    rcc_find_shared_products, rcc_fold_product_scales, rcc_fold_left_scales, rcc_merge_siblings,
    rcc_delay_transpose, rcc_keep_lines_in_maps, rcc_fold_convolutions, rcc_lift_faint_weights;

/* The value of r->node if it is small and depends on no input, or NULL. Like the reference, it rounds only at
 * casts: other float results are kept in f32. */
const struct rcc_constant *rcc_evaluate_small(struct rcc_rewrite *r);

/* What that gave for an old node up to r->node. */
static inline const struct rcc_constant *rcc_known_value(const struct rcc_rewrite *r,
                                                         const struct rcc_node *old)
{
    return ((const struct rcc_simplifier *)r->state)->values[old->id];
}

/* Of magnitudes. `least` leaves out zeros, and is infinite if there is nothing else. */
struct rcc_magnitudes {
    double least, largest; /* of the finite values */
    bool has_zero, all_finite;
};

struct rcc_magnitudes rcc_magnitudes_of(const struct rcc_constant *constant);

#define RCC_F16_LEAST_NORMAL 0x1p-14

/* If the old node is a float times or over a known value, and has that float's shape: the float's place among
 * its operands. Otherwise -1. */
int rcc_scaled_operand(const struct rcc_rewrite *r, const struct rcc_node *old);

/* Whether it is a reshape, a transpose or a slice. */
bool rcc_carries_factors(const struct rcc_node *node);

/* Each of the next three returns false if the factors would not lie along one axis. */
/* Multiplies `factors` by those of a node for which rcc_scaled_operand holds. */
bool rcc_factors_include(struct rcc_rewrite *r, const struct rcc_node *scale, struct rcc_factors *factors);
/* Turns factors of such a view into factors of its operand. */
bool rcc_factors_before_view(const struct rcc_node *view, struct rcc_factors *factors);
/* The factors as an f32 constant that broadcasts to `shape`, or NULL. */
struct rcc_constant *rcc_factors_constant(struct rcc_arena *arena, struct rcc_factors factors,
                                          const struct rcc_shape *shape);

struct rcc_factors rcc_unit_factors(void);

/* Whether fp16 holds each row and column of the scaled constant as well as it holds the constant. */
bool rcc_survives_fp16(struct rcc_arena *arena, const struct rcc_constant *source,
                       struct rcc_factors factors);

/* Whether the old node is a float constant behind nothing but views. */
bool rcc_is_weight(const struct rcc_node *old);
/* Such a node times `factors`, as the same views of a scaled constant. NULL if it is no weight, or fp16 would
 * not hold the scaled values well. */
struct rcc_node *rcc_scaled_weight(struct rcc_rewrite *r, const struct rcc_node *old,
                                   struct rcc_factors factors, enum rcc_dtype dtype);
