#include "compiler/buckets/position.h"

#include <string.h>

#include "compiler/buckets/masks.h"

static struct rcc_node *value_of_dim(struct rcc_rewrite *r, size_t dim)
{
    const struct rcc_graph *read = r->state;
    struct rcc_length length = rcc_length_of_dim(read, dim);
    if (!(rcc_length_dims(length) & read->lengths->position_dim)) {
        const char *name = rcc_format(&r->ctx->arena, "%s.%zu", r->node->name, r->to->nodes.count);
        return rcc_add_length(&(struct rcc_builder){r->ctx, r->to, name, r->node->loc}, length);
    }
    struct rcc_node **position = r->from->inputs.items;
    while (strcmp((*position)->name, read->lengths->position) != 0)
        position++;
    struct rcc_node *copy = rcc_copy_of(r, *position);
    return rcc_rewrite_add(r, r->node, RCC_OP_CAST, &copy, 1, &(struct rcc_attrs){.dtype = RCC_I64});
}

static struct rcc_node *compute_length(struct rcc_rewrite *r)
{
    const struct rcc_graph *read = r->state;
    if (r->node->op != RCC_OP_LENGTH || !(rcc_length_dims(r->node->length) & read->lengths->position_dim))
        return NULL;
    return rcc_computed_length(&(struct rcc_masker){.r = r}, r->node->length.formula, value_of_dim);
}

const struct rcc_graph *rcc_follow_position(struct rcc_ctx *ctx, const struct rcc_graph *read,
                                            const struct rcc_graph *masked)
{
    return read->lengths->position
               ? rcc_rewrite_graph(ctx, masked, "following the position", compute_length, (void *)read)
               : masked;
}
