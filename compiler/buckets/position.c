#include "compiler/buckets/position.h"

#include <string.h>

#include "compiler/rewrite/rewrite.h"
#include "ir/graph/axes.h"

static struct rcc_node *binary(struct rcc_rewrite *r, enum rcc_op op, struct rcc_node *a, struct rcc_node *b)
{
    return rcc_rewrite_add(r, r->node, op, (struct rcc_node *[]){a, b}, 2, NULL);
}

static struct rcc_node *operand_of(struct rcc_rewrite *r, const struct rcc_length_step *step)
{
    const struct rcc_graph *read = r->state;
    struct rcc_length length = step->op == RCC_LENGTH_NUMBER ? rcc_fixed(step->operand)
                                                             : rcc_length_of_dim(read, (size_t)step->operand);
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
    static const enum rcc_op ops[] = {[RCC_LENGTH_ADD] = RCC_OP_ADD,
                                      [RCC_LENGTH_MUL] = RCC_OP_MUL,
                                      [RCC_LENGTH_DIV] = RCC_OP_DIV,
                                      [RCC_LENGTH_MIN] = RCC_OP_MIN,
                                      [RCC_LENGTH_MAX] = RCC_OP_MAX};
    const struct rcc_graph *read = r->state;
    if (r->node->op != RCC_OP_LENGTH || !(rcc_length_dims(r->node->length) & read->lengths->position_dim))
        return NULL;
    const struct rcc_length_formula *formula = r->node->length.formula;
    struct rcc_node *stack[RCC_LENGTH_STACK] = {0};
    size_t count = 0;
    for (const struct rcc_length_step *step = formula->steps; step < formula->steps + formula->step_count;
         step++) {
        if (step->op == RCC_LENGTH_NUMBER || step->op == RCC_LENGTH_DIMENSION) {
            stack[count++] = operand_of(r, step);
        } else if (count >= 2) {
            struct rcc_node *b = stack[--count], *a = stack[count - 1];
            /* A formula's division rounds down. */
            a = step->op == RCC_LENGTH_DIV ? binary(r, RCC_OP_SUB, a, binary(r, RCC_OP_MOD, a, b)) : a;
            stack[count - 1] = binary(r, ops[step->op], a, b);
        }
    }
    return stack[0];
}

const struct rcc_graph *rcc_follow_position(struct rcc_ctx *ctx, const struct rcc_graph *read,
                                            const struct rcc_graph *masked)
{
    return read->lengths->position
               ? rcc_rewrite_graph(ctx, masked, "following the position", compute_length, (void *)read)
               : masked;
}
