#include "ir/graph/infer.h"

#include "ir/graph/infer_rules.h"

static rcc_type_rule *const type_rules[RCC_OP_COUNT] = {
#define RCC_OP(id, name, least, most, traits, type_rule, ...) type_rule,
#include "ir/graph/ops.def"
#undef RCC_OP
};

bool rcc_check_input_count(struct rcc_ctx *ctx, struct rcc_loc loc, enum rcc_op op, size_t count)
{
    const struct rcc_op_info *info = &rcc_ops[op];
    if (count >= (size_t)info->min_inputs && count <= (size_t)info->max_inputs)
        return true;
    if (info->min_inputs == info->max_inputs)
        return rcc_error(ctx, loc, "%s takes %d operand%s, not %zu", info->name, info->min_inputs,
                         info->min_inputs == 1 ? "" : "s", count);
    return rcc_error(ctx, loc, "%s takes %d to %d operands, not %zu", info->name, info->min_inputs,
                     info->max_inputs, count);
}

bool rcc_infer(struct rcc_ctx *ctx, struct rcc_node *node)
{
    if (!type_rules[node->op])
        return rcc_report_missing_rule(ctx, node, "type rule");
    if (!rcc_check_input_count(ctx, node->loc, node->op, (size_t)node->input_count))
        return false;
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    return type_rules[node->op](ctx, node) && rcc_check_shape(ctx, node->loc, node->name, &node->shape);
}
