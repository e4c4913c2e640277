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

static bool evaluate_source(const struct rcc_evaluation *e)
{
    if (e->node->constant) /* state is zero, as in a first run */
        read_constant(e->node->constant, &e->out);
    return true;
}

static bool evaluate_length(const struct rcc_evaluation *e)
{
    e->out.integers[0] = e->node->length.size;
    return true;
}

typedef bool evaluator(const struct rcc_evaluation *e);

/* An op with a scalar function needs no slot. */
static evaluator *const evaluators[RCC_OP_COUNT] = {
    [RCC_OP_INPUT] = evaluate_source,
    [RCC_OP_CONSTANT] = evaluate_source,
    [RCC_OP_STATE] = evaluate_source,
    [RCC_OP_LENGTH] = evaluate_length,
    [RCC_OP_MATMUL] = rcc_evaluate_matmul,
    [RCC_OP_ATTENTION] = rcc_evaluate_attention,
    [RCC_OP_WHERE] = rcc_evaluate_where,
    [RCC_OP_WORD] = rcc_evaluate_word,
    [RCC_OP_CAST] = rcc_evaluate_cast,
    [RCC_OP_QUANTIZE] = rcc_evaluate_quantize,
    [RCC_OP_DEQUANTIZE] = rcc_evaluate_dequantize,
    [RCC_OP_REQUANTIZE] = rcc_evaluate_bounded_steps,
    [RCC_OP_INT_ADD] = rcc_evaluate_bounded_steps,
    [RCC_OP_INT_MUL] = rcc_evaluate_bounded_steps,
    [RCC_OP_SOFTMAX] = rcc_evaluate_softmax,
    [RCC_OP_RMSNORM] = rcc_evaluate_norm,
    [RCC_OP_LAYERNORM] = rcc_evaluate_norm,
    [RCC_OP_REDUCE_SUM] = rcc_evaluate_reduction,
    [RCC_OP_REDUCE_MEAN] = rcc_evaluate_reduction,
    [RCC_OP_REDUCE_MAX] = rcc_evaluate_reduction,
    [RCC_OP_ARGMAX] = rcc_evaluate_argmax,
    [RCC_OP_TOP_PLACES] = rcc_evaluate_top_places,
    [RCC_OP_SUPPRESS] = rcc_evaluate_suppress,
    [RCC_OP_BOUNDED] = rcc_evaluate_bounded,
    [RCC_OP_SCATTER] = rcc_evaluate_scatter,
    [RCC_OP_RESHAPE] = rcc_evaluate_reshape,
    [RCC_OP_EXPAND] = rcc_evaluate_expand,
    [RCC_OP_TRANSPOSE] = rcc_evaluate_transpose,
    [RCC_OP_SLICE] = rcc_evaluate_slice,
    [RCC_OP_CONCAT] = rcc_evaluate_concat,
    [RCC_OP_GATHER] = rcc_evaluate_gather,
    [RCC_OP_UPDATE] = rcc_evaluate_update,
    [RCC_OP_MAX_POOL] = rcc_evaluate_pool,
    [RCC_OP_AVG_POOL] = rcc_evaluate_pool,
    [RCC_OP_RESIZE] = rcc_evaluate_resize,
    [RCC_OP_CONV] = rcc_evaluate_conv,
    [RCC_OP_CONV_TRANSPOSE] = rcc_evaluate_conv_transpose,
};

bool rcc_has_reference(enum rcc_op op)
{
    return evaluators[op] || rcc_scalars[op].real;
}

bool rcc_evaluate_node(const struct rcc_evaluation *e)
{
    enum rcc_op op = e->node->op;
    if (!rcc_has_reference(op))
        return rcc_report_missing_rule(e->ctx, e->node, "reference");
    if (e->out.integers && rcc_is_offset_product(e->node))
        return rcc_evaluate_offset_product(e, evaluators[op]);
    return evaluators[op] ? evaluators[op](e) : rcc_evaluate_scalars(e);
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
