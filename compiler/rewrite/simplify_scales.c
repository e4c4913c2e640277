/* Folds a scale into the weights of a product, and moves it ahead of the rounding of an f16 product, which
 * could overflow unscaled. An f32 product needs no such care: lowering fits it to its range. */
#include <math.h>

#include "compiler/rewrite/simplify_rules.h"
#include "ir/base/fp16.h"

enum { MOST_LINKS = 16 };

/* The size of an activation is unknown, so a smaller factor could take it among the subnormals. */
#define LEAST_ACTIVATION_FACTOR 0x1p-6

enum link_kind { VIEW, SCALE, BIAS };

struct link {
    enum link_kind kind;
    const struct rcc_node *node;
    int place;                       /* of the operand that leads to the product */
    struct rcc_constant *bias_scale; /* what the links after a bias multiply it by */
};

/* From a scale back to a product. */
struct chain {
    struct link links[MOST_LINKS];
    int count;
    const struct rcc_node *product;
    bool is_shared, has_bias;
};

/* With out=f32, f16 operands give a wide result already. */
static bool is_rounded_product(const struct rcc_node *node)
{
    return node->op == RCC_OP_MATMUL && (node->dtype == RCC_F16 || node->inputs[0]->dtype == RCC_F32);
}

static bool find_link(const struct rcc_rewrite *r, const struct rcc_node *node, struct link *out_link)
{
    *out_link = (struct link){VIEW, node, 0, NULL};
    if (rcc_carries_factors(node))
        return true;
    if (node->op == RCC_OP_ADD || node->op == RCC_OP_SUB) {
        int place = rcc_known_value(r, node->inputs[0]) != NULL;
        *out_link = (struct link){BIAS, node, place, NULL};
        return rcc_known_value(r, node->inputs[1 - place]) &&
               rcc_shape_equal(&node->inputs[place]->shape, &node->shape);
    }
    *out_link = (struct link){SCALE, node, rcc_scaled_operand(r, node), NULL};
    return out_link->place >= 0;
}

static bool follow_links(const struct rcc_rewrite *r, const struct rcc_node *node, struct chain *chain)
{
    while (!is_rounded_product(node)) {
        if (chain->count == MOST_LINKS || !find_link(r, node, &chain->links[chain->count]))
            return false;
        const struct link *link = &chain->links[chain->count++];
        node = node->inputs[link->place];
        chain->is_shared |= r->users[node->id] > 1;
        chain->has_bias |= link->kind == BIAS;
    }
    chain->product = node;
    return true;
}

static bool find_chain(const struct rcc_rewrite *r, struct chain *chain)
{
    return rcc_scaled_operand(r, r->node) >= 0 && follow_links(r, r->node, chain);
}

static const struct rcc_node *other_operand(const struct link *link)
{
    return link->node->inputs[1 - link->place];
}

/* Bounds on what the chain multiplies an element of the product by. Zero hides any overflow, so it counts. */
static struct rcc_magnitudes chain_gain(const struct rcc_rewrite *r, const struct chain *chain)
{
    struct rcc_magnitudes gain = {.least = 1, .largest = 1};
    for (const struct link *link = chain->links; link < chain->links + chain->count; link++) {
        if (link->kind != SCALE)
            continue;
        struct rcc_magnitudes m = rcc_magnitudes_of(rcc_known_value(r, other_operand(link)));
        bool divides = link->node->op == RCC_OP_DIV;
        gain.least *= divides ? 1 / m.largest : m.has_zero ? 0 : m.least;
        gain.largest *= divides ? 1 / m.least : m.largest;
    }
    return gain;
}

static bool is_normal_in_fp16(const struct rcc_constant *constant)
{
    struct rcc_magnitudes m = rcc_magnitudes_of(constant);
    return m.all_finite && m.least >= RCC_F16_LEAST_NORMAL && m.largest <= RCC_F16_MAX;
}

/* False unless all the scales come to one factor for each column of the product, or one for all. */
static bool gather_factors(struct rcc_rewrite *r, struct chain *chain, struct rcc_factors *factors)
{
    for (struct link *link = chain->links; link < chain->links + chain->count; link++) {
        if (link->kind == BIAS) {
            link->bias_scale = rcc_factors_constant(&r->ctx->arena, *factors, &link->node->shape);
            if (!link->bias_scale || !is_normal_in_fp16(link->bias_scale))
                return false;
        } else if (!(link->kind == SCALE ? rcc_factors_include(r, link->node, factors)
                                         : rcc_factors_before_view(link->node, factors))) {
            return false;
        }
    }
    const struct rcc_shape *right = &chain->product->inputs[1]->shape;
    return factors->count == 1 ||
           (right->rank > 1 && factors->stride == 1 && factors->count == right->dims[right->rank - 1]);
}

static struct rcc_node *times(struct rcc_rewrite *r, struct rcc_node *value, struct rcc_constant *by)
{
    if (!value)
        return NULL;
    by->dtype = value->dtype;
    struct rcc_node *inputs[] = {value, rcc_rewrite_constant(r, r->node, by)};
    return rcc_rewrite_add(r, r->node, RCC_OP_MUL, inputs, 2, NULL);
}

static struct rcc_node *relink(struct rcc_rewrite *r, const struct link *link, struct rcc_node *value,
                               struct rcc_node *other)
{
    return link->place ? rcc_rewrite_like(r, link->node, other, value)
                       : rcc_rewrite_like(r, link->node, value, other);
}

/* Tasks and errors name the product that the user wrote, whatever was folded into it. */
static struct rcc_node *named_as(struct rcc_rewrite *r, const struct rcc_node *product, struct rcc_node *node)
{
    if (node)
        node->name = product->name;
    r->named = node;
    return node;
}

static struct rcc_node *product_with(struct rcc_rewrite *r, const struct rcc_node *product,
                                     struct rcc_node *right)
{
    return named_as(r, product, rcc_rewrite_like(r, product, rcc_copy_of(r, product->inputs[0]), right));
}

/* An f16 operand takes a power of two, which does not round it a second time. The rest, from 1 to 2, follows
 * the product, which is therefore no larger than the result. NULL if that would leave a scale for no gain. */
static struct rcc_node *scale_fp16_operand(struct rcc_rewrite *r, const struct rcc_node *product,
                                           struct rcc_factors factors, bool shrinks)
{
    struct rcc_arena *arena = &r->ctx->arena;
    double *powers = RCC_NEW_ARRAY(arena, double, factors.count),
           *rests = RCC_NEW_ARRAY(arena, double, factors.count);
    bool has_rest = false;
    for (int64_t i = 0; i < factors.count; i++) {
        double factor = factors.values[i];
        powers[i] = factor ? copysign(ldexp(1, ilogb(factor)), factor) : 0;
        rests[i] = factor ? factor / powers[i] : 1;
        has_rest |= rests[i] != 1;
    }
    if (has_rest && !shrinks)
        return NULL;
    const struct rcc_node *right = product->inputs[1];
    factors.values = powers;
    struct rcc_node *value =
        product_with(r, product,
                     rcc_is_weight(right) ? rcc_scaled_weight(r, right, factors, RCC_F16)
                                          : times(r, rcc_copy_of(r, right),
                                                  rcc_factors_constant(arena, factors, &right->shape)));
    factors.values = rests;
    return has_rest ? times(r, value, rcc_factors_constant(arena, factors, &product->shape)) : value;
}

static struct rcc_node *scale_right_operand(struct rcc_rewrite *r, struct chain *chain,
                                            struct rcc_magnitudes gain)
{
    const struct rcc_node *right = chain->product->inputs[1];
    struct rcc_factors factors = rcc_unit_factors();
    /* A product that a bias cancels could overflow if it grew first. */
    if ((chain->has_bias && gain.largest > 1) || !gather_factors(r, chain, &factors))
        return NULL;
    struct rcc_node *value = NULL;
    bool suits_activation = gain.least >= LEAST_ACTIVATION_FACTOR && gain.least < 1 && gain.largest <= 1;
    if (right->dtype != RCC_F16)
        value = product_with(r, chain->product, rcc_scaled_weight(r, right, factors, right->dtype));
    else if (rcc_is_weight(right) || suits_activation)
        value = scale_fp16_operand(r, chain->product, factors, gain.least < 1);
    for (int i = chain->count; value && i-- > 0;) {
        const struct link *link = &chain->links[i];
        if (link->kind != SCALE)
            value = relink(
                r, link, value,
                link->kind == BIAS ? times(r, rcc_copy_of(r, other_operand(link)), link->bias_scale) : NULL);
    }
    return value;
}

static struct rcc_node *cast(struct rcc_rewrite *r, const struct rcc_node *origin, struct rcc_node *value,
                             enum rcc_dtype dtype)
{
    if (!value || value->dtype == dtype)
        return value;
    return rcc_rewrite_add(r, origin, RCC_OP_CAST, &value, 1, &(struct rcc_attrs){.dtype = dtype});
}

static struct rcc_node *known_as_fp32(struct rcc_rewrite *r, const struct rcc_node *old)
{
    return rcc_rewrite_constant(
        r, old, rcc_constant_scaled(&r->ctx->arena, rcc_known_value(r, old), rcc_unit_factors(), RCC_F32));
}

static struct rcc_node *wide_product(struct rcc_rewrite *r, const struct rcc_node *product)
{
    struct rcc_node *operands[] = {rcc_copy_of(r, product->inputs[0]), rcc_copy_of(r, product->inputs[1])};
    return named_as(
        r, product,
        rcc_rewrite_add(r, product, RCC_OP_MATMUL, operands, 2, &(struct rcc_attrs){.dtype = RCC_F32}));
}

/* `value` is the product in fp32, so the host computes the chain. */
static struct rcc_node *keep_wide(struct rcc_rewrite *r, const struct chain *chain, struct rcc_node *value)
{
    for (int i = chain->count; i-- > 0;) {
        const struct link *link = &chain->links[i];
        value = relink(r, link, value, link->kind == VIEW ? NULL : known_as_fp32(r, other_operand(link)));
    }
    return cast(r, r->node, value, r->node->dtype);
}

/* `scales` holds the scales that have been passed on the way down, the outermost first. */
static struct rcc_node *scaled_term(struct rcc_rewrite *r, const struct rcc_node *term,
                                    const struct chain *scales)
{
    struct rcc_node *value = rcc_copy_of(r, term);
    for (int i = scales->count; i-- > 0;)
        value = relink(r, &scales->links[i], value, rcc_copy_of(r, other_operand(&scales->links[i])));
    return value;
}

static bool pass_through_view(const struct chain *scales, const struct rcc_node *view)
{
    for (int i = 0; i < scales->count; i++) {
        const struct rcc_shape *shape = &other_operand(&scales->links[i])->shape;
        if (rcc_shape_elements(shape) > 1 || shape->rank > view->inputs[0]->shape.rank)
            return false;
    }
    return true;
}

static bool is_private_product(const struct rcc_rewrite *r, const struct rcc_node *term)
{
    struct chain chain = {0};
    return r->users[term->id] == 1 && follow_links(r, term, &chain) && !chain.is_shared;
}

static struct rcc_node *distribute(struct rcc_rewrite *r, const struct rcc_node *node, struct chain scales,
                                   int depth);

static struct rcc_node *distribute_over_sum(struct rcc_rewrite *r, const struct rcc_node *sum,
                                            const struct chain *scales, int depth)
{
    struct rcc_node *terms[2];
    bool is_needed = false;
    for (int i = 0; i < 2; i++) {
        terms[i] = distribute(r, sum->inputs[i], *scales, depth + 1);
        is_needed |=
            terms[i] || (!rcc_known_value(r, sum->inputs[1 - i]) && is_private_product(r, sum->inputs[i]));
    }
    for (int i = 0; is_needed && i < 2; i++)
        terms[i] = terms[i] ? terms[i] : scaled_term(r, sum->inputs[i], scales);
    return is_needed ? rcc_rewrite_like(r, sum, terms[0], terms[1]) : NULL;
}

/* The node times the scales, or NULL if no sum below it stands between them and a product. A value with other
 * users ends the search, or a scale behind a residual stream would reach into every layer. */
static struct rcc_node *distribute(struct rcc_rewrite *r, const struct rcc_node *node, struct chain scales,
                                   int depth)
{
    struct link link;
    if (depth == MOST_LINKS || (depth && r->users[node->id] > 1))
        return NULL;
    if (node->op == RCC_OP_ADD || node->op == RCC_OP_SUB)
        return distribute_over_sum(r, node, &scales, depth);
    if (!find_link(r, node, &link))
        return NULL;
    const struct rcc_node *operand = node->inputs[link.place];
    if (link.kind == VIEW)
        return pass_through_view(&scales, node)
                   ? rcc_rewrite_like(r, node, distribute(r, operand, scales, depth + 1), NULL)
                   : NULL;
    scales.links[scales.count++] = link;
    /* Terms that cancel could overflow if they grew first. */
    return chain_gain(r, &(struct chain){{link}, .count = 1}).largest <= 1
               ? distribute(r, operand, scales, depth + 1)
               : NULL;
}

/* (product + x) * s becomes product * s + x * s, in which each scale has a chain to its product. */
struct rcc_node *rcc_distribute_scales(struct rcc_rewrite *r)
{
    return r->node->dtype != RCC_F16 || rcc_scaled_operand(r, r->node) < 0
               ? NULL
               : distribute(r, r->node, (struct chain){0}, 0);
}

/* A product that is needed both as it is and shrunk stays in fp32: a host step costs less than a second
 * product. */
struct rcc_node *rcc_find_shared_products(struct rcc_rewrite *r)
{
    struct rcc_simplifier *s = r->state;
    struct chain chain = {0};
    if (r->node->dtype == RCC_F16 && find_chain(r, &chain) && chain.is_shared &&
        chain_gain(r, &chain).least < 1)
        s->stays_wide[chain.product->id] = true;
    return NULL;
}

/* Only a scale that shrinks can hide an overflow, so only that is worth a host step. */
struct rcc_node *rcc_fold_product_scales(struct rcc_rewrite *r)
{
    struct rcc_simplifier *s = r->state;
    if (s->stays_wide[r->node->id]) {
        s->wide[r->node->id] = wide_product(r, r->node);
        struct rcc_node *narrow = cast(r, r->node, s->wide[r->node->id], r->node->dtype);
        r->named = narrow;
        return narrow;
    }
    struct chain chain = {0};
    if (!find_chain(r, &chain))
        return NULL;
    struct rcc_magnitudes gain = chain_gain(r, &chain);
    bool shrinks = gain.least < 1 && r->node->dtype == RCC_F16;
    if (s->stays_wide[chain.product->id])
        return shrinks ? keep_wide(r, &chain, s->wide[chain.product->id]) : NULL;
    if (!shrinks && (!s->optimise || chain.is_shared))
        return NULL;
    struct rcc_node *folded = scale_right_operand(r, &chain, gain);
    return folded || !shrinks ? folded : keep_wide(r, &chain, wide_product(r, chain.product));
}

/* Any other value may be computed in fp32 together with its scale, and not fit fp16 without it. */
static bool is_held_in_fp16(const struct rcc_node *node)
{
    return node->dtype == RCC_F16 &&
           (node->op == RCC_OP_INPUT || node->op == RCC_OP_MATMUL || node->op == RCC_OP_CAST);
}

struct rcc_node *rcc_fold_left_scales(struct rcc_rewrite *r)
{
    if (r->node->op != RCC_OP_MATMUL)
        return NULL;
    const struct rcc_node *scale = r->node->inputs[0], *right = r->node->inputs[1];
    int place = rcc_scaled_operand(r, scale);
    struct rcc_factors factors = rcc_unit_factors();
    if (place < 0 || r->users[scale->id] > 1 || !is_held_in_fp16(scale->inputs[place]) ||
        !rcc_factors_include(r, scale, &factors) || factors.count > 1)
        return NULL;
    /* A weight with other users would be stored twice. */
    if (r->users[right->id] > 1)
        return NULL;
    return rcc_rewrite_like(r, r->node, rcc_copy_of(r, scale->inputs[place]),
                            rcc_scaled_weight(r, right, factors, right->dtype));
}
