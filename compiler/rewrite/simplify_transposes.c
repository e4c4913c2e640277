/* Moves an activation in front of a transpose. It then reads its operand where the NPU left it, and the
 * transpose stays a view for the next reader. Convolutions end in such a transpose. */
#include "compiler/rewrite/simplify_rules.h"

struct rcc_node *rcc_delay_transpose(struct rcc_rewrite *r)
{
    if (!rcc_op_has(r->node->op, RCC_TRAIT_CURVE | RCC_TRAIT_PIECEWISE))
        return NULL;
    const struct rcc_node *transpose = r->node->inputs[0];
    if (transpose->op != RCC_OP_TRANSPOSE || r->users[transpose->id] != 1 ||
        !transpose->inputs[0]->input_count)
        return NULL;
    struct rcc_node *activated = rcc_rewrite_like(r, r->node, rcc_copy_of(r, transpose->inputs[0]), NULL);
    return rcc_rewrite_like(r, transpose, activated, NULL);
}
