/* Evaluates the small parts of a graph that depend on no input. */
#include <math.h>

#include "compiler/reference/reference.h"
#include "compiler/rewrite/simplify_rules.h"
#include "ir/base/numbers.h"

enum {
    MOST_ELEMENTS = 1 << 16, /* a larger constant is a weight, which stays in its file */
    FREE_ELEMENTS = 1 << 10, /* up to here, a result may be larger than its operands together */
    CHUNK = 1024,
};

struct rcc_magnitudes rcc_magnitudes_of(const struct rcc_constant *constant)
{
    struct rcc_magnitudes m = {.least = INFINITY, .all_finite = true};
    int64_t elements = rcc_shape_elements(&constant->shape);
    for (int64_t first = 0; first < elements; first += CHUNK) {
        float chunk[CHUNK];
        int64_t count = rcc_min(CHUNK, elements - first);
        rcc_constant_read_floats(constant, first, 1, count, chunk);
        for (int64_t i = 0; i < count; i++) {
            double size = fabsf(chunk[i]);
            m.all_finite &= isfinite(size) != 0;
            m.has_zero |= size == 0;
            m.least = size > 0 && size < m.least ? size : m.least;
            m.largest = size > m.largest && isfinite(size) ? size : m.largest;
        }
    }
    return m;
}

/* Where any other op gives infinity, the reference may hold a finite value that is beyond f32. */
static bool passes_on_infinities(enum rcc_op op)
{
    return rcc_op_has(op, RCC_TRAIT_MOVES) || op == RCC_OP_WHERE || op == RCC_OP_CAST || op == RCC_OP_NEG;
}

const struct rcc_constant *rcc_evaluate_small(struct rcc_rewrite *r)
{
    const struct rcc_node *node = r->node;
    int64_t elements = rcc_shape_elements(&node->shape), given = 0;
    if (elements > MOST_ELEMENTS || node->op == RCC_OP_LENGTH)
        return NULL;
    if (node->constant)
        return node->constant;
    for (int i = 0; i < node->input_count; i++) {
        if (!rcc_known_value(r, node->inputs[i]))
            return NULL;
        given += rcc_shape_elements(&node->inputs[i]->shape);
    }
    if (elements > rcc_max(given, FREE_ELEMENTS))
        return NULL;
    const struct rcc_constant **operands =
        RCC_NEW_ARRAY(&r->ctx->arena, const struct rcc_constant *, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = rcc_known_value(r, node->inputs[i]);
    struct rcc_node wide = *node;
    if (rcc_dtypes[node->dtype].is_float && node->op != RCC_OP_CAST)
        wide.dtype = RCC_F32;
    const struct rcc_constant *value = rcc_reference_fold(r->ctx, &wide, operands);
    return value && (passes_on_infinities(node->op) || rcc_magnitudes_of(value).all_finite) ? value : NULL;
}

/* A node that its type cannot hold stays, and its users are still folded from the wide value. */
struct rcc_node *rcc_fold_constants(struct rcc_rewrite *r)
{
    const struct rcc_constant *value = rcc_known_value(r, r->node);
    if (!value || r->node->constant)
        return NULL;
    if (value->dtype != r->node->dtype) {
        double largest = rcc_magnitudes_of(value).largest, rounded = rcc_round_to(r->node->dtype, largest);
        if (isinf(rounded) || (largest < RCC_F16_LEAST_NORMAL && rounded != largest))
            return NULL;
    }
    struct rcc_constant *declared = rcc_copy(&r->ctx->arena, value, 1, sizeof *value);
    declared->dtype = r->node->dtype;
    return rcc_rewrite_constant(r, r->node, declared);
}
