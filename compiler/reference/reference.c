/* Walks a graph, holding each value only until its last use. */
#include <stdlib.h>

#include "compiler/reference/evaluate.h"

enum { READ_CHUNK = 1024 };

_Static_assert(sizeof(double) == sizeof(int64_t), "one allocation serves either kind of value");

struct slot {
    struct rcc_reference_value value;
    size_t uses; /* by outputs, and by the nodes that outputs need */
    const struct rcc_tensor *input;
};

/* Lives in the arena, so that its values are freed even if the arena runs out. */
struct slots {
    struct slot *items;
    size_t count;
};

static void release(struct rcc_reference_value *value)
{
    free(value->reals);
    free(value->integers);
    *value = (struct rcc_reference_value){0};
}

static void release_slots(void *object)
{
    struct slots *slots = object;
    for (size_t i = 0; i < slots->count; i++)
        release(&slots->items[i].value);
}

static struct slots *new_slots(struct rcc_arena *arena, size_t count)
{
    struct slots *slots = RCC_NEW(arena, struct slots);
    *slots = (struct slots){RCC_NEW_ARRAY(arena, struct slot, count), count};
    rcc_defer(arena, release_slots, slots);
    return slots;
}

void *rcc_reference_allocate(struct rcc_ctx *ctx, const struct rcc_node *node, int64_t count)
{
    void *elements = calloc((size_t)count, sizeof(double));
    if (!elements) {
        rcc_error(ctx, node->loc, "out of memory: the reference interpreter needs %.0f MiB for '%s'",
                  (double)count * sizeof(double) / (1 << 20), node->name);
        rcc_hint(ctx, "it holds 8 bytes for each element; try smaller dimensions");
    }
    return elements;
}

static bool allocate_value(struct rcc_ctx *ctx, const struct rcc_node *node,
                           struct rcc_reference_value *value)
{
    void *elements = rcc_reference_allocate(ctx, node, rcc_shape_elements(&node->shape));
    *value = rcc_dtypes[node->dtype].is_float ? (struct rcc_reference_value){.reals = elements}
                                              : (struct rcc_reference_value){.integers = elements};
    return elements != NULL;
}

static void read_constant(const struct rcc_constant *constant, const struct rcc_reference_value *value)
{
    int64_t count = rcc_shape_elements(&constant->shape);
    if (value->integers) {
        rcc_constant_read_integers(constant, 0, 1, count, value->integers);
        return;
    }
    for (int64_t first = 0; first < count; first += READ_CHUNK) {
        float chunk[READ_CHUNK];
        int64_t length = rcc_min(READ_CHUNK, count - first);
        rcc_constant_read_floats(constant, first, 1, length, chunk);
        for (int64_t i = 0; i < length; i++)
            value->reals[first + i] = chunk[i];
    }
}

static struct rcc_tensor round_value(struct rcc_arena *arena, const struct rcc_node *node,
                                     const struct rcc_reference_value *value)
{
    int64_t count = rcc_shape_elements(&node->shape);
    void *data = rcc_alloc(arena, (size_t)count, (size_t)rcc_dtypes[node->dtype].size);
    for (int64_t i = 0; i < count; i++) {
        if (value->reals)
            rcc_store_real(node->dtype, data, i, value->reals[i]);
        else
            rcc_store_integer(node->dtype, data, i, value->integers[i]);
    }
    return (struct rcc_tensor){node->dtype, node->shape, data};
}

bool rcc_evaluate_node(const struct rcc_evaluation *e)
{
    const struct rcc_node *node = e->node;
    switch (rcc_ops[node->op].group) {
    case RCC_GROUP_SOURCE:
        if (node->constant) /* state is zero, as in a first run */
            read_constant(node->constant, &e->out);
        return true;
    case RCC_GROUP_PRODUCT:
        return node->op == RCC_OP_MATMUL ? rcc_evaluate_matmul(e) : rcc_evaluate_attention(e);
    case RCC_GROUP_LOGIC:
        return rcc_evaluate_logic(e);
    case RCC_GROUP_PERIODIC:
    case RCC_GROUP_ELEMENTWISE:
    case RCC_GROUP_PIECEWISE:
    case RCC_GROUP_CURVE:
        return rcc_evaluate_elementwise(e);
    case RCC_GROUP_ROW:
        return rcc_evaluate_rows(e);
    case RCC_GROUP_STATE:
    case RCC_GROUP_SHAPE:
        return rcc_evaluate_shape(e);
    case RCC_GROUP_TYPE:
        return rcc_evaluate_conversion(e);
    case RCC_GROUP_WINDOW:
        return rcc_evaluate_pool(e);
    }
    return rcc_internal_error(e->ctx, node->loc, "%s has no reference", rcc_ops[node->op].name);
}

static bool evaluate(struct rcc_ctx *ctx, const struct rcc_node *node,
                     const struct rcc_reference_value *operands, struct rcc_reference_value out)
{
    return rcc_evaluate_node(
        &(struct rcc_evaluation){ctx, node, operands, out, rcc_shape_elements(&node->shape)});
}

static void count_uses(const struct rcc_graph *graph, struct slot *slots)
{
    for (size_t i = 0; i < graph->outputs.count; i++)
        slots[graph->outputs.items[i].node->id].uses++;
    for (size_t id = graph->nodes.count; id-- > 0;) {
        const struct rcc_node *node = graph->nodes.items[id];
        for (int i = 0; slots[id].uses && i < node->input_count; i++)
            slots[node->inputs[i]->id].uses++;
    }
}

static bool run_node(struct rcc_ctx *ctx, const struct rcc_node *node, struct slot *slots,
                     const struct rcc_reference_observer *observer)
{
    struct slot *slot = &slots[node->id];
    struct rcc_reference_value *operands =
        RCC_NEW_ARRAY(&ctx->arena, struct rcc_reference_value, node->input_count);
    for (int i = 0; i < node->input_count; i++)
        operands[i] = slots[node->inputs[i]->id].value;
    if (!allocate_value(ctx, node, &slot->value))
        return false;
    if (slot->input)
        read_constant(rcc_constant_of_tensor(&ctx->arena, slot->input), &slot->value);
    else if (!evaluate(ctx, node, operands, slot->value))
        return false;
    if (observer)
        observer->on_value(observer->user, node, &slot->value);
    for (int i = 0; i < node->input_count; i++)
        if (!--slots[node->inputs[i]->id].uses)
            release(&slots[node->inputs[i]->id].value);
    return true;
}

bool rcc_reference_run(struct rcc_ctx *ctx, const struct rcc_graph *graph, const struct rcc_tensor *inputs,
                       const struct rcc_reference_observer *observer, struct rcc_tensor *out_outputs)
{
    struct slots *slots = new_slots(&ctx->arena, graph->nodes.count);
    count_uses(graph, slots->items);
    for (size_t i = 0; i < graph->inputs.count; i++)
        slots->items[graph->inputs.items[i]->id].input = &inputs[i];
    bool ok = true;
    for (size_t id = 0; ok && id < graph->nodes.count; id++)
        ok = !slots->items[id].uses || run_node(ctx, graph->nodes.items[id], slots->items, observer);
    for (size_t i = 0; ok && i < graph->outputs.count; i++) {
        const struct rcc_node *node = graph->outputs.items[i].node;
        out_outputs[i] = round_value(&ctx->arena, node, &slots->items[node->id].value);
    }
    release_slots(slots);
    return ok;
}

struct rcc_constant *rcc_reference_fold(struct rcc_ctx *ctx, const struct rcc_node *node,
                                        const struct rcc_constant *const *operands)
{
    struct slots *slots = new_slots(&ctx->arena, (size_t)node->input_count + 1);
    struct rcc_reference_value *values =
        RCC_NEW_ARRAY(&ctx->arena, struct rcc_reference_value, node->input_count);
    struct rcc_reference_value *result = &slots->items[node->input_count].value;
    bool ok = allocate_value(ctx, node, result);
    for (int i = 0; ok && i < node->input_count; i++) {
        ok = allocate_value(ctx, node->inputs[i], &slots->items[i].value);
        values[i] = slots->items[i].value;
        if (ok)
            read_constant(operands[i], &values[i]);
    }
    struct rcc_constant *folded = NULL;
    if (ok && evaluate(ctx, node, values, *result)) {
        struct rcc_tensor tensor = round_value(&ctx->arena, node, result);
        folded = rcc_constant_of_tensor(&ctx->arena, &tensor);
    }
    release_slots(slots);
    return folded;
}
