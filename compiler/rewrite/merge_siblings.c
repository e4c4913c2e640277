/* Matmuls of one left operand with constant weights become one matmul, and a slice of it for each. */
#include "compiler/rewrite/simplify_rules.h"
#include "ir/base/numbers.h"
#include "ir/graph/integers.h"
#include "ir/schedule/task.h"

/* Merging saves a fetch of the K features for each sibling but one, and costs a little for each column, which
 * is now read through a view. With fewer than these terms saved for each column, some heights are modelled
 * slower. Products with fewer columns in all do as well side by side, on a core each. */
enum { F16_TERMS_PER_COL = 5, I8_TERMS_PER_COL = 10, FEWEST_COLS = 256, MOST_MEMBERS = 16 };

struct family {
    struct rcc_sibling *members[MOST_MEMBERS];
    size_t count;
    bool has_biases;
    struct rcc_node *merged; /* in the new graph */
};

struct rcc_sibling {
    const struct rcc_node *node;
    const struct rcc_node *user;    /* its only one, or NULL */
    bool feeds_npu, is_requantized; /* an epilogue or a later task may want it as a tensor of its own */
    struct family *family;
    int64_t first_col;
};

static bool is_transposed(const struct rcc_node *weight)
{
    return weight->op == RCC_OP_TRANSPOSE && weight->attrs.perm[0] == 1;
}

/* NULL unless the right operand is a constant matrix or the transpose of one. */
static const struct rcc_constant *weights_of(const struct rcc_node *product)
{
    const struct rcc_node *weight = product->inputs[1];
    return weight->shape.rank != 2 ? NULL : (is_transposed(weight) ? weight->inputs[0] : weight)->constant;
}

static int64_t columns(const struct rcc_node *node)
{
    return node->shape.dims[node->shape.rank - 1];
}

static const struct rcc_constant *bias_of(const struct rcc_sibling *sibling)
{
    const struct rcc_node *sum = sibling->user;
    if (!sum || sum->op != RCC_OP_ADD)
        return NULL;
    const struct rcc_node *bias = sum->inputs[sum->inputs[0] == sibling->node];
    bool is_row = bias->shape.rank == 1 && columns(bias) == columns(sibling->node);
    return is_row && bias->dtype == sibling->node->dtype ? bias->constant : NULL;
}

/* Users come after their operands, so each node is complete by the time that it passes its needs on. */
static void note_users(const struct rcc_rewrite *r, struct rcc_sibling *siblings)
{
    for (size_t id = r->from->nodes.count; id-- > 0;) {
        const struct rcc_node *node = siblings[id].node = r->from->nodes.items[id];
        bool is_on_host = rcc_op_has(node->op, RCC_TRAIT_ROW) || node->op == RCC_OP_ATTENTION;
        bool passes_on = rcc_op_has(node->op, RCC_TRAIT_MOVES | RCC_TRAIT_CONVERTS);
        for (int i = 0; r->users[id] && i < node->input_count; i++) {
            struct rcc_sibling *operand = &siblings[node->inputs[i]->id];
            operand->user = r->users[node->inputs[i]->id] == 1 ? node : NULL;
            operand->feeds_npu |= passes_on ? siblings[id].feeds_npu : !is_on_host;
            operand->is_requantized |=
                node->op == RCC_OP_QUANTIZE || node->op == RCC_OP_REQUANTIZE ||
                (siblings[id].is_requantized && !is_on_host && !rcc_op_has(node->op, RCC_TRAIT_PRODUCT));
        }
    }
}

/* Only narrow products whose results go to the host: a slice has no epilogue of its own. */
static bool may_merge(const struct rcc_sibling *siblings, const struct rcc_sibling *sibling)
{
    const struct rcc_node *node = sibling->node;
    if (node->op != RCC_OP_MATMUL || rcc_is_offset_product(node) || !weights_of(node) ||
        4 * columns(node) > columns(node->inputs[0]))
        return false;
    if (node->inputs[0]->dtype == RCC_I8)
        return node->dtype == RCC_I32 && !sibling->is_requantized;
    return node->inputs[0]->dtype == RCC_F16 &&
           !(bias_of(sibling) ? &siblings[sibling->user->id] : sibling)->feeds_npu;
}

static void join_family(struct rcc_arena *arena, struct rcc_map *families, struct rcc_sibling *sibling)
{
    const struct rcc_node *node = sibling->node;
    bool has_bias = bias_of(sibling) != NULL;
    const size_t key[] = {node->inputs[0]->id, node->inputs[1]->dtype, node->dtype,
                          is_transposed(node->inputs[1]), has_bias};
    struct family *family = rcc_map_get(families, key, sizeof key);
    if (!family || family->count == MOST_MEMBERS) {
        family = RCC_NEW(arena, struct family);
        family->has_biases = has_bias;
        rcc_map_put(arena, families, key, sizeof key, family);
    }
    sibling->family = family;
    family->members[family->count++] = sibling;
}

static struct rcc_sibling *find_siblings(const struct rcc_rewrite *r)
{
    struct rcc_sibling *siblings = RCC_NEW_ARRAY(&r->ctx->arena, struct rcc_sibling, r->from->nodes.count);
    struct rcc_map families = {0};
    note_users(r, siblings);
    for (size_t id = 0; id < r->from->nodes.count; id++)
        if (r->users[id] && may_merge(siblings, &siblings[id]))
            join_family(&r->ctx->arena, &families, &siblings[id]);
    return siblings;
}

/* The rows play no part, so that entry points choose alike and share their weights. */
static bool pays(const struct family *family)
{
    const struct rcc_node *features = family->members[0]->node->inputs[0];
    int64_t saved = (int64_t)(family->count - 1) * columns(features), cols = 0;
    for (size_t i = 0; i < family->count; i++)
        cols += rcc_round_up(columns(family->members[i]->node), RCC_K_BLOCK);
    return cols >= FEWEST_COLS &&
           saved >= cols * (features->dtype == RCC_I8 ? I8_TERMS_PER_COL : F16_TERMS_PER_COL);
}

static struct rcc_node *add_joined(struct rcc_rewrite *r, const struct rcc_constant *const *sources,
                                   size_t count, int axis)
{
    return rcc_rewrite_constant(r, r->node,
                                rcc_constant_joined(&r->ctx->arena, sources, count, axis, RCC_K_BLOCK));
}

/* Transposed weights are joined as they are stored, so that packing still reads them in order. */
static void merge(struct rcc_rewrite *r, struct family *family)
{
    const struct rcc_constant *weights[MOST_MEMBERS], *biases[MOST_MEMBERS];
    const char *name = NULL;
    int64_t first_col = 0;
    for (size_t i = 0; i < family->count; i++) {
        struct rcc_sibling *member = family->members[i];
        weights[i] = weights_of(member->node);
        biases[i] = bias_of(member);
        name = i ? rcc_format(&r->ctx->arena, "%s | %s", name, member->node->name) : member->node->name;
        member->first_col = first_col;
        first_col += rcc_round_up(columns(member->node), RCC_K_BLOCK);
    }
    const struct rcc_node *first = r->node, *old_weight = first->inputs[1];
    struct rcc_node *weight = add_joined(r, weights, family->count, !is_transposed(old_weight));
    if (is_transposed(old_weight))
        weight = rcc_rewrite_like(r, old_weight, weight, NULL);
    struct rcc_node *operands[] = {rcc_copy_of(r, first->inputs[0]), weight};
    family->merged =
        rcc_graph_add(r->ctx, r->to, RCC_OP_MATMUL, name, first->loc, operands, 2, &first->attrs);
    if (family->has_biases) {
        struct rcc_node *bias = add_joined(r, biases, family->count, 0);
        family->merged = rcc_rewrite_like(r, family->members[0]->user, family->merged, bias);
    }
}

static struct rcc_node *slice_for(struct rcc_rewrite *r, const struct rcc_sibling *sibling)
{
    struct rcc_attrs attrs = {.axis = r->node->shape.rank - 1,
                              .start = sibling->first_col,
                              .end = sibling->first_col + columns(r->node),
                              .step = 1};
    return rcc_rewrite_add(r, r->node, RCC_OP_SLICE, &sibling->family->merged, 1, &attrs);
}

/* With biases it is the sums that become slices, which leaves the old products unused. */
struct rcc_node *rcc_merge_siblings(struct rcc_rewrite *r)
{
    struct rcc_simplifier *s = r->state;
    if (!s->siblings)
        s->siblings = find_siblings(r);
    const struct rcc_sibling *siblings = s->siblings;
    for (int i = 0; i < r->node->input_count; i++) {
        const struct rcc_sibling *operand = &siblings[r->node->inputs[i]->id];
        if (operand->family && operand->family->merged && operand->family->has_biases)
            return slice_for(r, operand);
    }
    const struct rcc_sibling *sibling = &siblings[r->node->id];
    struct family *family = sibling->family;
    if (family && sibling == family->members[0] && pays(family))
        merge(r, family);
    return family && family->merged && !family->has_biases ? slice_for(r, sibling) : NULL;
}
