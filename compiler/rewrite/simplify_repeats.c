/* Removes nodes whose value another node has already. */
#include <string.h>

#include "compiler/rewrite/simplify_rules.h"
#include "ir/graph/attrs.h"

struct node_key {
    enum rcc_op op;
    struct rcc_attrs attrs;
    const void *parts[]; /* the new operands, or the constant */
};

static struct rcc_node *first_with(struct rcc_rewrite *r, struct rcc_map *known, const void *key,
                                   size_t bytes)
{
    const struct rcc_node *earlier = rcc_map_get(known, key, bytes);
    if (!earlier)
        rcc_map_put(r->scratch, known, key, bytes, (void *)r->node);
    return earlier ? rcc_copy_of(r, earlier) : NULL;
}

/* Canonical attributes are equal when their bytes are. */
struct rcc_node *rcc_merge_repeats(struct rcc_rewrite *r)
{
    struct rcc_simplifier *s = r->state;
    struct rcc_arena *arena = r->scratch;
    const struct rcc_node *node = r->node;
    if (node->op == RCC_OP_LENGTH) /* no other key is text */
        return first_with(r, &s->nodes, node->length.formula->text, strlen(node->length.formula->text));
    size_t bytes =
        sizeof(struct node_key) + (size_t)(node->constant ? 1 : node->input_count) * sizeof(void *);
    struct node_key *key = rcc_alloc(arena, 1, bytes);
    key->op = node->op;
    rcc_attrs_copy(node->op, &node->attrs, &key->attrs);
    if (node->constant)
        key->parts[0] = rcc_constant_intern(arena, &s->constants, node->constant);
    for (int i = 0; i < node->input_count; i++)
        key->parts[i] = rcc_copy_of(r, node->inputs[i]);
    return first_with(r, &s->nodes, key, bytes);
}

static bool is_all(const struct rcc_rewrite *r, const struct rcc_node *node, float wanted)
{
    const struct rcc_constant *known = rcc_known_value(r, node);
    for (int64_t i = 0; known && i < rcc_shape_elements(&known->shape); i++) {
        float value;
        rcc_constant_read_floats(known, i, 1, 1, &value);
        if (value != wanted)
            return false;
    }
    return known != NULL;
}

/* A cast to a float type rounds what was computed more widely, and one to f32 asks for fp32 from there on. */
static bool cast_has_no_effect(const struct rcc_node *operand)
{
    bool is_rounded = rcc_op_has(operand->op, RCC_TRAIT_SOURCE) || operand->op == RCC_OP_CAST;
    return !rcc_dtypes[operand->dtype].is_float || (is_rounded && operand->dtype != RCC_F32);
}

/* For an operand that has the node's type and shape. Zeros of both signs count as one value. */
static bool passes_through(const struct rcc_rewrite *r, int place)
{
    const struct rcc_node *node = r->node;
    switch (node->op) {
    case RCC_OP_ADD:
    case RCC_OP_MUL:
        return is_all(r, node->inputs[1 - place], node->op == RCC_OP_MUL);
    case RCC_OP_SUB:
    case RCC_OP_DIV:
        return place == 0 && is_all(r, node->inputs[1], node->op == RCC_OP_DIV);
    case RCC_OP_WORD:
        return (node->attrs.word == RCC_WORD_WRAP_ADD || node->attrs.word == RCC_WORD_WRAP_MUL) &&
               is_all(r, node->inputs[1 - place], node->attrs.word == RCC_WORD_WRAP_MUL);
    case RCC_OP_CAST:
        return cast_has_no_effect(node->inputs[0]);
    case RCC_OP_TRANSPOSE:
        for (int d = 0; d < node->shape.rank; d++)
            if (node->attrs.perm[d] != d)
                return false;
        return true;
    case RCC_OP_SLICE:
        return node->attrs.step == 1;
    default:
        return node->op == RCC_OP_RESHAPE || node->op == RCC_OP_EXPAND || node->op == RCC_OP_CONCAT;
    }
}

struct rcc_node *rcc_drop_identities(struct rcc_rewrite *r)
{
    for (int i = 0; i < r->node->input_count; i++) {
        const struct rcc_node *operand = r->node->inputs[i];
        if (operand->dtype == r->node->dtype && rcc_shape_equal(&operand->shape, &r->node->shape) &&
            passes_through(r, i))
            return rcc_copy_of(r, operand);
    }
    return NULL;
}
