#include "compiler/reference/random_inputs.h"

#include "ir/base/numbers.h"

/* What the users of a value need of it. */
struct need {
    int64_t below; /* unless 0, it must lie from 0 to below - 1 */
    bool nonzero;
};

static void add_need(struct need *need, struct need more)
{
    need->nonzero |= more.nonzero;
    if (more.below && (!need->below || more.below < need->below))
        need->below = more.below;
}

static struct need need_of_operand(const struct rcc_node *node, int operand, struct need own)
{
    if (node->op == RCC_OP_GATHER && operand == 1)
        return (struct need){.below = node->inputs[0]->shape.dims[node->attrs.axis]};
    if (node->op == RCC_OP_UPDATE && operand == 2)
        return (struct need){.below = node->attrs.end - node->inputs[1]->shape.dims[node->attrs.axis] + 1};
    if ((node->op == RCC_OP_DIV || node->op == RCC_OP_MOD) && operand == 1)
        return (struct need){.nonzero = true};
    bool passes_values_on = rcc_ops[node->op].group == RCC_GROUP_SHAPE || node->op == RCC_OP_CAST ||
                            (node->op == RCC_OP_WHERE && operand > 0);
    return passes_values_on ? own : (struct need){0};
}

static double draw(enum rcc_dtype dtype, struct need need, uint64_t bits)
{
    const struct rcc_dtype_info *info = &rcc_dtypes[dtype];
    if (info->is_float)
        return (double)(bits >> 11) * 0x1p-52 - 1;
    int64_t least = need.below ? 0 : rcc_max(info->min, INT8_MIN);
    int64_t most = rcc_min(info->max, need.below ? need.below - 1 : INT8_MAX);
    int64_t value = least + (int64_t)(bits % (uint64_t)(most - least + 1));
    return (double)(value == 0 && need.nonzero ? 1 : value);
}

struct rcc_tensor *rcc_random_inputs(struct rcc_arena *arena, const struct rcc_graph *graph, uint64_t seed)
{
    struct need *needs = RCC_NEW_ARRAY(arena, struct need, graph->nodes.count);
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        for (int i = 0; i < node->input_count; i++)
            add_need(&needs[node->inputs[i]->id], need_of_operand(node, i, needs[id]));
    }
    struct rcc_tensor *inputs = RCC_NEW_ARRAY(arena, struct rcc_tensor, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const struct rcc_node *node = graph->inputs.items[i];
        int64_t count = rcc_shape_elements(&node->shape);
        void *data = rcc_alloc(arena, (size_t)count, (size_t)rcc_dtypes[node->dtype].size);
        uint64_t stream = rcc_random_at(seed, i);
        for (int64_t j = 0; j < count; j++)
            rcc_store_real(node->dtype, data, j,
                           draw(node->dtype, needs[node->id], rcc_random_at(stream, (uint64_t)j)));
        inputs[i] = (struct rcc_tensor){node->dtype, node->shape, data};
    }
    return inputs;
}
