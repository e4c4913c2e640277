/* The canonical order of nodes. The walk keeps its own stack, since a graph may be one long chain. */
#include <stdlib.h>
#include <string.h>

#include "ir/base/hash.h"
#include "ir/base/numbers.h"
#include "ir/graph/attrs.h"

struct entry {
    struct rcc_node *node;
    uint64_t signature; /* of what an unused node computes */
    size_t place;
    int next_input;
    bool placed, has_user;
};

struct walk {
    struct entry *entries; /* by old id */
    struct entry **stack;
    size_t placed;
};

static void place_from(struct walk *walk, const struct rcc_node *root)
{
    size_t depth = 0;
    walk->stack[depth++] = &walk->entries[root->id];
    while (depth) {
        struct entry *top = walk->stack[depth - 1];
        if (top->placed) {
            depth--;
        } else if (top->next_input < top->node->input_count) {
            walk->stack[depth++] = &walk->entries[top->node->inputs[top->next_input++]->id];
        } else {
            top->placed = true;
            top->place = walk->placed++;
        }
    }
}

static uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t count)
{
    return rcc_random_at(hash, rcc_hash(bytes, count));
}

static uint64_t mix_constant(uint64_t hash, const struct rcc_constant *constant)
{
    if (constant->kind == RCC_CONSTANT_RANDOM)
        return mix_bytes(rcc_random_at(hash, constant->seed), &constant->scale, sizeof constant->scale);
    if (constant->key)
        return mix_bytes(hash, constant->key, strlen(constant->key));
    /* A path depends on the folder and a file may be huge, so its first values stand for it. */
    int64_t first[1024], count = rcc_shape_elements(&constant->shape);
    if (constant->path || !constant->data)
        count = rcc_min(count, RCC_COUNT(first));
    size_t bytes = (size_t)(count * rcc_dtypes[constant->stored_dtype].size);
    if (!constant->data)
        rcc_read_bytes(&constant->in_file, 0, bytes, first);
    return mix_bytes(hash, constant->data ? constant->data : first, bytes);
}

static uint64_t signature_of(const struct walk *walk, const struct rcc_node *node)
{
    uint64_t hash = mix_bytes(rcc_random_at(node->op, node->dtype), node->shape.dims,
                              (size_t)node->shape.rank * sizeof(int64_t));
    size_t count;
    const struct rcc_attr_info *attrs = rcc_attrs_of(node->op, &count);
    for (size_t i = 0; i < count; i++)
        if (attrs[i].kind != RCC_ATTR_SHAPE)
            hash = mix_bytes(hash, (const char *)&node->attrs + attrs[i].offset, attrs[i].size);
    for (int i = 0; i < node->input_count; i++) {
        const struct entry *input = &walk->entries[node->inputs[i]->id];
        hash = rcc_random_at(hash, input->placed ? input->place : input->signature);
    }
    return node->constant ? mix_constant(hash, node->constant) : hash;
}

static int by_signature(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;
    if (a->signature != b->signature)
        return a->signature < b->signature ? -1 : 1;
    return (a->node->id > b->node->id) - (a->node->id < b->node->id);
}

static void place_unused(struct rcc_ctx *ctx, struct walk *walk, size_t count)
{
    struct entry *roots = RCC_NEW_ARRAY(&ctx->arena, struct entry, count - walk->placed);
    size_t root_count = 0;
    for (size_t i = 0; i < count; i++) {
        struct entry *entry = &walk->entries[i];
        if (entry->placed)
            continue;
        entry->signature = signature_of(walk, entry->node);
        for (int j = 0; j < entry->node->input_count; j++)
            walk->entries[entry->node->inputs[j]->id].has_user = true;
    }
    for (size_t i = 0; i < count; i++)
        if (!walk->entries[i].placed && !walk->entries[i].has_user)
            roots[root_count++] = walk->entries[i];
    qsort(roots, root_count, sizeof *roots, by_signature);
    for (size_t i = 0; i < root_count; i++)
        place_from(walk, roots[i].node);
}

void rcc_graph_order(struct rcc_ctx *ctx, struct rcc_graph *graph)
{
    size_t count = graph->nodes.count;
    struct walk walk = {.entries = RCC_NEW_ARRAY(&ctx->arena, struct entry, count),
                        .stack = RCC_NEW_ARRAY(&ctx->arena, struct entry *, count)};
    for (size_t i = 0; i < count; i++)
        walk.entries[i].node = graph->nodes.items[i];
    for (size_t i = 0; i < graph->inputs.count; i++)
        place_from(&walk, graph->inputs.items[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        place_from(&walk, graph->outputs.items[i].node);
    place_unused(ctx, &walk, count);
    for (size_t i = 0; i < count; i++) {
        walk.entries[i].node->id = walk.entries[i].place;
        graph->nodes.items[walk.entries[i].place] = walk.entries[i].node;
    }
}
